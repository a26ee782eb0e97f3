//! Merging stored layers, a slice of their keys at a time.
//!
//! A slice reads from its first key until it has written about one run. Its output joins the oldest layer, and each
//! input run that it has read only in part is clipped: the layer keeps the run, with a new first key.
//!
//! ```text
//! before      newer   [ b d f h ]            after     newer        [ . . f h ]   draining
//!             older   [ a c e ][ g i k ]               older   [ a b c d e ][ g i k ]
//! ```
//!
//! So a merge of any size needs room for only one run, and a process can stop after any slice.

use std::ops::Range;
use std::sync::Arc;

use super::stored::StoredLayer;
use super::writing::Writing;
use crate::error::Result;
use crate::records::cursor::{Cursor, Plan, Tournament};
use crate::records::merge::{Merging, OldDeletions, Outcome, Rules};
use crate::records::range::KeyRange;
use crate::records::space::{Moment, Space};
use crate::records::spill::LayerRun;
use crate::run::Direction;

/// Which runs a slice writes again although they overlap no other. Small ones always are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rewrite {
    None,
    /// The run with this ID.
    Run(u64),
    All,
}

pub(crate) struct Slice {
    /// Adjacent positions among the stored layers.
    pub layers: Range<usize>,
    /// A flat key. No run of those layers has keys on both sides of it, and only the oldest layer has any below it.
    pub from: Vec<u8>,
    pub rewrite: Rewrite,
}

pub(crate) struct Merged {
    /// All the stored layers.
    pub layers: Vec<StoredLayer>,
    /// Where the next slice of the same merge begins, unless this one reached the end.
    pub resume: Option<Vec<u8>>,
    /// The latest moment of a deletion that was dropped.
    pub forgotten: Moment,
    pub work_bytes: u64,
}

impl Slice {
    /// The next slice of a merge of these layers, which are at least two.
    pub(crate) fn draining(stored: &[StoredLayer], layers: Range<usize>) -> Self {
        let lowest = lowest_key(&stored[layers.start + 1..layers.end]).unwrap_or_default();
        Self { from: start_of_piece(&stored[layers.start], lowest), layers, rewrite: Rewrite::None }
    }

    /// The next slice of writing all of `stored` again, which has come as far as the flat key `done`. If newer layers
    /// have since begun to drain below that, the oldest goes on alone, so that the work ends.
    pub(crate) fn rewriting(stored: &[StoredLayer], done: &[u8]) -> Self {
        let is_behind = lowest_key(&stored[1..]).is_some_and(|lowest| lowest < done);
        let layers = 0..if is_behind { 1 } else { stored.len() };
        Self { from: start_of_piece(&stored[0], done), layers, rewrite: Rewrite::All }
    }

    /// Does the slice, which ends after about `most_bytes` of output.
    pub(crate) fn merge(
        &self,
        stored: &[StoredLayer],
        writing: &Writing<'_>,
        (deletions, is_dead): (OldDeletions, &dyn Fn(Space) -> Result<bool>),
        most_bytes: u64,
    ) -> Result<Merged> {
        let (inputs, budget) = (&stored[self.layers.clone()], writing.budget);
        let newest = inputs.iter().flat_map(StoredLayer::pieces).map(|piece| piece.latest).max().unwrap_or(0);
        let range = KeyRange { start: self.from.get(Space::BYTES..).unwrap_or_default().to_vec(), end: None };
        let plan = Plan { space: Space::of(&self.from), range, direction: Direction::Forward, is_merge: true };
        let origins: Vec<_> = inputs.iter().rev().map(StoredLayer::origin).collect();
        let can_keep = |piece: &Arc<LayerRun>, _: &Cursor| {
            let is_wanted = self.rewrite == Rewrite::All || self.rewrite == Rewrite::Run(piece.run.id());
            !is_wanted && piece.bytes() >= writing.shelf.least_run_bytes()
        };
        let rules =
            Rules { outcome: Outcome::Committed { origins: &origins, deletions }, is_dead, can_keep: &can_keep };
        let mut sieve = writing.sieve(newest)?;
        let mut merging = Merging::new(rules, Tournament::open(origins.clone(), &plan, 0)?, plan, &mut sieve);
        let work_bytes =
            |merging: &Merging<'_, '_>| merging.sieve.files.written_bytes().max(merging.sieve.sifted_bytes / 8);
        // Nothing would come back for the rest of a run of the oldest layer, once the others are through.
        let can_end = |merging: &Merging<'_, '_>| {
            let mut cursors = merging.tournament.cursors().iter().rev();
            cursors.next().is_some_and(|oldest| oldest.waiting_run().is_some()) || cursors.any(|newer| !newer.is_done())
        };
        while !(work_bytes(&merging) >= most_bytes && can_end(&merging)) && merging.step()? {}

        let (work_bytes, forgotten) = (work_bytes(&merging), merging.forgotten);
        let resume = merging.tournament.leader().map(|leader| leader.at().key().to_vec());
        let cursors = merging.tournament.cursors().iter().rev();
        let rests = inputs.iter().zip(cursors).map(|(layer, cursor)| unread(layer, cursor, writing));
        let mut rests = rests.collect::<Result<Vec<_>>>()?.into_iter();
        let before = inputs[0].pieces().iter().take_while(|piece| piece.last.order(&self.from).is_lt()).cloned();
        let written = sieve.files.finish()?;
        let oldest = before.chain(written.all().iter().cloned()).chain(rests.next().into_iter().flatten()).collect();
        let merged = std::iter::once(oldest).chain(rests).filter_map(|runs| StoredLayer::new(runs, true, budget));
        let mut merged: Vec<_> = merged.collect();
        merged.iter_mut().take(1).for_each(|oldest| oldest.is_draining = inputs[0].is_draining);
        let layers = [&stored[..self.layers.start], &merged, &stored[self.layers.end..]].concat();
        Ok(Merged { layers, resume, forgotten, work_bytes })
    }
}

fn lowest_key(layers: &[StoredLayer]) -> Option<&[u8]> {
    layers.iter().map(|layer| layer.pieces()[0].first.bytes()).min()
}

/// The first key of the piece that spans `flat_key`, or that key itself if none does.
fn start_of_piece(layer: &StoredLayer, flat_key: &[u8]) -> Vec<u8> {
    let met = layer.pieces().iter().find(|piece| piece.last.order(flat_key).is_ge());
    met.map_or(flat_key, |piece| flat_key.min(piece.first.bytes())).to_vec()
}

/// What `cursor` has not yet passed of `layer`.
fn unread(layer: &StoredLayer, cursor: &Cursor, writing: &Writing<'_>) -> Result<Vec<Arc<LayerRun>>> {
    let Some(current) = cursor.run().filter(|_| !cursor.is_done()) else { return Ok(Vec::new()) };
    let mut rest: Vec<_> = layer.pieces().iter().skip_while(|piece| !Arc::ptr_eq(piece, current)).cloned().collect();
    if cursor.at().key() != current.first.bytes() {
        rest[0] = current.clipped([cursor.at().key(), current.last.bytes()], writing.budget)?;
    }
    Ok(rest)
}
