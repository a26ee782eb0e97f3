//! Which spaces are dead: those that the definition of their owner no longer names. No space ever comes back.

use std::cell::RefCell;

use crate::error::Result;
use crate::records::{CommittedLayers, Family, OwnerId, Space, StoreId};
use crate::table::{Definition, Handle};

pub(crate) fn stored_definition(layers: &CommittedLayers, handle: Handle) -> Result<Option<Definition>> {
    let bytes = layers.value(Space::DEFINITIONS, &handle.owner.0.to_be_bytes())?;
    bytes.map(|bytes| Definition::decode(handle, &bytes)).transpose()
}

pub(crate) struct Liveness<'a> {
    layers: &'a CommittedLayers,
    family: StoreId,
    /// The owner that was last asked about, and its spaces.
    last: RefCell<(OwnerId, Vec<Space>)>,
}

impl<'a> Liveness<'a> {
    pub(crate) fn new(layers: &'a CommittedLayers) -> Self {
        Self { layers, family: Family::new(0).id, last: RefCell::new((OwnerId::SYSTEM, Vec::new())) }
    }

    pub(crate) fn is_dead(&self, space: Space) -> Result<bool> {
        self.are_dead(space, space)
    }

    /// Of all spaces from `first` to `last`. Across several owners the answer is no.
    pub(crate) fn are_dead(&self, first: Space, last: Space) -> Result<bool> {
        let (owner, known) = (first.owner(), &mut *self.last.borrow_mut());
        if owner == OwnerId::SYSTEM || owner != last.owner() {
            return Ok(false);
        }
        if known.0 != owner {
            let definition = stored_definition(self.layers, Handle { family: self.family, owner })?;
            *known = (owner, definition.iter().flat_map(Definition::spaces).collect());
        }
        Ok(!known.1.iter().any(|space| (first..=last).contains(space)))
    }
}
