//! What may lie below a store's layers.

use std::any::Any;

use super::batch::Batch;
use crate::error::Result;
use crate::records::range::KeyRange;
use crate::records::space::Space;
use crate::run::Direction;

/// Committed records, which never change under a reader. It is called with no lock held.
pub(crate) trait Base: Any + Send + Sync {
    /// Whether the key is there. Its value is appended to `out`.
    fn get(&self, space: Space, key: &[u8], out: Option<&mut Vec<u8>>) -> Result<bool>;

    /// Pushes records, from where `range` begins, until the batch is full.
    fn fill(&self, space: Space, range: &KeyRange, direction: Direction, batch: &mut Batch) -> Result<()>;

    /// Whether it wants [`Base::note_scanned`].
    fn notes_scans(&self) -> bool;

    /// Told which keys a page has covered. That is less than [`Base::fill`] was asked for, which reads ahead.
    fn note_scanned(&self, space: Space, covered: &KeyRange);
}
