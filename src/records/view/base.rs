//! What may lie below a store's layers.

use std::any::Any;
use std::sync::Arc;

use crate::error::Result;
use crate::records::committed::CommittedLayers;
use crate::records::history::Gap;
use crate::records::range::KeyRange;
use crate::records::space::Space;
use crate::run::Direction;

/// One commit of a database, whose records never change under a reader. It is called with no lock held.
pub(crate) trait Base: Any + Send + Sync {
    /// Whether the key is there. Its value is appended to `out`.
    fn get(&self, space: Space, key: &[u8], out: Option<&mut Vec<u8>>) -> Result<bool>;

    /// For a scan. Merges may have made them fewer since the last call.
    fn layers(&self) -> Arc<CommittedLayers>;

    /// Told that a scan had to seek in so many more layers than one.
    fn note_passed_layers(&self, layers: u64);

    /// The stretch of committed deletions around `flat_key`, if a scan in any transaction has found one.
    fn gap_around(&self, flat_key: &[u8], direction: Direction) -> Option<Gap>;

    fn note_gap(&self, gap: Gap);

    /// Whether it wants [`Base::note_scanned`].
    fn notes_scans(&self) -> bool;

    /// Told which keys a page has covered, however far its cursors have read ahead.
    fn note_scanned(&self, space: Space, covered: &KeyRange);
}
