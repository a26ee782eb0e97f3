//! Reading many layers with one cursor at a time, so that what was accepted can be read however full the budget is.
//!
//! For each batch, every layer in turn offers its next keys, and only the first few of all are kept. That costs a seek
//! in each layer for each batch, but needs no disk and the same memory for any number of layers.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::batch::Batch;
use super::layer::{Cursor, Origin, Plan};
use crate::error::Result;
use crate::records::space::{Moment, SpaceKind, decode_count};
use crate::run::{Direction, ValueKind};

/// `origins`, newest first and seen up to `bound`, as one.
pub(in crate::records) fn fold(origins: Vec<Origin>, bound: Moment) -> Origin {
    let is_committed = origins.iter().all(Origin::is_committed);
    let fill = move |plan: &Plan, batch: &mut Batch| {
        let mut first =
            FirstKeys { records: BTreeMap::new(), bytes: 0, wanted: batch.wanted(), direction: plan.direction };
        origins
            .iter()
            .try_for_each(|origin| first.take_from(Cursor::open(origin.clone(), plan, batch.wanted())?, plan))?;
        while !batch.is_full()
            && let Some((key, record)) = first.near_end().map(|entry| entry.remove_entry())
        {
            batch.push_aged(&key, bound.saturating_sub(record.moment), record.kind, &record.value);
        }
        Ok(())
    };
    Origin::Folded { fill: Arc::new(fill), bound, is_committed }
}

struct Kept {
    moment: Moment,
    kind: ValueKind,
    value: Vec<u8>,
}

/// Just enough of the first keys to fill a batch.
struct FirstKeys {
    records: BTreeMap<Vec<u8>, Kept>,
    bytes: usize,
    wanted: usize,
    direction: Direction,
}

type End<'a> = Option<std::collections::btree_map::OccupiedEntry<'a, Vec<u8>, Kept>>;

impl FirstKeys {
    fn near_end(&mut self) -> End<'_> {
        if self.direction == Direction::Forward { self.records.first_entry() } else { self.records.last_entry() }
    }

    fn far_end(&mut self) -> End<'_> {
        if self.direction == Direction::Forward { self.records.last_entry() } else { self.records.first_entry() }
    }

    fn take_from(&mut self, mut cursor: Cursor, plan: &Plan) -> Result<()> {
        while !cursor.is_done() && !plan.range.is_left_at(cursor.key(), plan.direction) {
            if cursor.waiting_run().is_some() {
                cursor.enter_run(plan)?;
                continue;
            }
            let (kind, value) = (cursor.at().entry.kind, cursor.at().value());
            match self.records.entry(cursor.key().to_vec()) {
                Entry::Vacant(entry) => {
                    let value = if kind == ValueKind::Inline { value.to_vec() } else { Vec::new() };
                    self.bytes += entry.key().len() + value.len();
                    entry.insert(Kept { moment: cursor.moment(), kind, value });
                }
                Entry::Occupied(mut newer) if plan.space.kind() == SpaceKind::Counts => {
                    let sum = decode_count(&newer.get().value)?.wrapping_add(decode_count(value)?);
                    newer.get_mut().value.copy_from_slice(&sum.to_le_bytes());
                }
                Entry::Occupied(_) => {}
            }
            self.drop_surplus();
            if !self.records.contains_key(cursor.key()) {
                break;
            }
            cursor.advance(plan)?;
        }
        Ok(())
    }

    /// Drops keys from the far end for as long as the others would fill a batch without them.
    fn drop_surplus(&mut self) {
        let first_key_bytes = self.near_end().map_or(0, |first| first.key().len());
        loop {
            let (len, bytes, wanted) = (self.records.len(), self.bytes, self.wanted);
            let Some(last) = self.far_end().filter(|_| len > 1) else { return };
            let rest_bytes = bytes - last.key().len() - last.get().value.len();
            if len <= wanted && rest_bytes - first_key_bytes < Batch::FULL_BYTES {
                return;
            }
            last.remove();
            self.bytes = rest_bytes;
        }
    }
}
