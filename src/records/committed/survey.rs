//! Estimating how much of the stored layers no reader can see, from a sample of records at evenly spread bytes.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Break;

use super::layers::CommittedLayers;
use super::slice::{Rewrite, Slice};
use crate::error::Result;
use crate::records::lookup::Probe;
use crate::records::space::{Space, SpaceKind};
use crate::records::spill::{LayerRun, Value};
use crate::run::{Block, ValueKind};

const SAMPLES: u64 = 48;
/// Less is not worth a merge, whatever its share.
const LEAST_DEAD_BYTES: u64 = 1 << 20;
/// A run that range deletions have cut into more pieces is written again, since each piece takes memory.
const MOST_PIECES: usize = 32;

/// What would free the most disk.
pub(crate) enum DeadRecords {
    Little,
    /// A third of the bytes lie under newer versions, so all layers should become one.
    Hidden,
    /// One run holds dropped spaces, deletions that hide nothing, or bytes that were clipped off.
    InRun(Slice),
}

impl CommittedLayers {
    pub(crate) fn survey(&self, is_dead: &dyn Fn(Space) -> Result<bool>) -> Result<DeadRecords> {
        let total_bytes = self.stored_bytes();
        let (step, mut block, mut key) = ((total_bytes / SAMPLES).max(1), Block::default(), Vec::new());
        let (mut next, mut hidden_bytes, mut runs) = (step / 2, 0, BTreeMap::<u64, RunUse<'_>>::new());
        for (position, layer) in self.stored.iter().enumerate() {
            for piece in layer.pieces() {
                let new = || RunUse { position, piece, pieces: 0, live_bytes: 0, is_draining: false };
                let run = runs.entry(piece.run.id()).or_insert_with(new);
                (run.pieces, run.live_bytes) = (run.pieces + 1, run.live_bytes + piece.bytes());
                run.is_draining |=
                    layer.is_draining || self.stored.get(position + 1).is_some_and(|above| above.is_draining);
                while next < piece.bytes() && total_bytes >= LEAST_DEAD_BYTES {
                    let fraction = (piece.span().start + next) as f64 / piece.run.layout().stored_bytes as f64;
                    let entry = piece.run.sample(fraction, &mut block)?;
                    block.read_key(&entry, &mut key);
                    let is_deletion = entry.kind == ValueKind::Deleted;
                    if is_dead(Space::of(&key))? || is_deletion && position == 0 {
                        run.live_bytes = run.live_bytes.saturating_sub(step);
                    } else if is_deletion || self.is_hidden(&key, position)? {
                        hidden_bytes += step;
                    }
                    next += step;
                }
                next = next.saturating_sub(piece.bytes());
            }
        }
        if hidden_bytes >= LEAST_DEAD_BYTES.max(total_bytes / 3) {
            return Ok(DeadRecords::Hidden);
        }
        let settled = || runs.values().filter(|run| !run.is_draining);
        let is_much = settled().map(RunUse::dead_bytes).sum::<u64>() >= LEAST_DEAD_BYTES.max(total_bytes / 6);
        let worst = settled().max_by_key(|run| run.dead_bytes()).filter(|_| is_much);
        Ok(worst.or_else(|| settled().find(|run| run.pieces > MOST_PIECES)).map_or(DeadRecords::Little, |run| {
            let (from, rewrite) = (run.piece.first.bytes().to_vec(), Rewrite::Run(run.piece.run.id()));
            DeadRecords::InRun(Slice { layers: run.position..run.position + 1, from, rewrite })
        }))
    }

    /// Whether a layer above the stored one at `position` has the key too.
    fn is_hidden(&self, flat_key: &[u8], position: usize) -> Result<bool> {
        let (probe, mut is_found) =
            (Probe::new(Space::of(flat_key), flat_key.get(Space::BYTES..).unwrap_or_default()), false);
        self.find(&probe, position + 1, |_, _: Value<'_>| {
            is_found = true;
            Ok(Break(()))
        })?;
        Ok(is_found && (probe.space.kind() != SpaceKind::Counts || self.stored.len() > position + 1))
    }
}

struct RunUse<'a> {
    /// Of the oldest layer that has a piece of it, and that layer's first.
    position: usize,
    piece: &'a LayerRun,
    pieces: usize,
    live_bytes: u64,
    /// Whether a merge is on its way through it.
    is_draining: bool,
}

impl RunUse<'_> {
    fn dead_bytes(&self) -> u64 {
        self.piece.run.layout().stored_bytes.saturating_sub(self.live_bytes)
    }
}
