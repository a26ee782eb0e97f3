//! Settings as text, from a file or a command line.

use std::time::Duration;

use crate::error::{Error, Result};

pub(crate) trait FromText: Sized {
    /// Completes "must be".
    const EXPECTED: &str;

    fn parse(text: &str) -> Option<Self>;

    /// Equal only for equal values. Workers compare it, so it never changes.
    fn text(&self) -> String;

    fn named(name: &str, text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| Error::invalid(format!("{name} must be {}, not {text:?}", Self::EXPECTED)))
    }

    fn duration(&self) -> Option<Duration> {
        None
    }
}

macro_rules! from_str {
    ($($type:ty: $expected:literal),*) => {$(
        impl FromText for $type {
            const EXPECTED: &str = $expected;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn text(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

from_str!(String: "text", u32: "a whole number", f64: "a number", bool: "true or false");

impl FromText for Duration {
    const EXPECTED: &str = "a duration such as 500ms, 30s or 2min";

    fn parse(text: &str) -> Option<Self> {
        text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
    }

    fn text(&self) -> String {
        format!("{self:?}")
    }

    fn duration(&self) -> Option<Duration> {
        Some(*self)
    }
}

impl FromText for Option<Duration> {
    const EXPECTED: &str = Duration::EXPECTED;

    fn parse(text: &str) -> Option<Self> {
        Duration::parse(text).map(Some)
    }

    fn text(&self) -> String {
        self.as_ref().map(Duration::text).unwrap_or_default()
    }

    fn duration(&self) -> Option<Duration> {
        *self
    }
}

/// The names and values of a flat TOML file, with any preset first.
pub(crate) fn parse_toml(text: &str) -> Result<Vec<(String, String)>> {
    // The parser's own message quotes the line, which may hold a password.
    let table = text.parse::<toml::Table>().map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        Error::invalid(format!("line {} of the settings: {}", before.matches('\n').count() + 1, error.message()))
    })?;
    let mut pairs = Vec::new();
    for (name, value) in table {
        let value = match value {
            toml::Value::String(text) => text,
            toml::Value::Integer(_) | toml::Value::Float(_) | toml::Value::Boolean(_) => value.to_string(),
            _ => return Err(Error::invalid(format!("the setting {name:?} must be text, a number, true or false"))),
        };
        pairs.push((name, value));
    }
    pairs.sort_by_key(|(name, _)| name != "preset");
    Ok(pairs)
}
