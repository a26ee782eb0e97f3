//! Either kind of name that a reader may be given.

use std::str::FromStr;

use super::coordinates::Coordinates;
use super::locator::{LegacyReference, is_legacy};
use crate::error::Error;

/// Any name by which a result can be read. Parse one from text, or convert [`Coordinates`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reference {
    /// The result's own name.
    Coordinates(Coordinates),
    /// A name given to it by [`ResultStore::register_legacy`](crate::publish::ResultStore::register_legacy).
    Legacy(LegacyReference),
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(if is_legacy(text) { Self::Legacy(text.parse()?) } else { Self::Coordinates(text.parse()?) })
    }
}

impl From<&Coordinates> for Reference {
    fn from(coordinates: &Coordinates) -> Self {
        Self::Coordinates(coordinates.clone())
    }
}

impl From<&LegacyReference> for Reference {
    fn from(legacy: &LegacyReference) -> Self {
        Self::Legacy(legacy.clone())
    }
}
