//! What was written to a buffer after some moment: reading it again as writes, or dropping it in a rollback.

use super::record::Head;
use super::{Buffer, order, total_of};
use crate::records::change::{Change, Parts, Write};
use crate::records::space::{Moment, SpaceKind};

impl Buffer {
    /// The writes that took effect after `after` and up to `bound`, each with its moment.
    pub(in crate::records) fn writes(&self, after: Moment, bound: Moment) -> impl Iterator<Item = (Moment, Write<'_>)> {
        let (mut offset, end) = (self.offset_of(after), self.offset_of(bound));
        let records = std::iter::from_fn(move || self.arena.next(&mut offset));
        records.take_while(move |record| record.offset < end).map(|record| {
            let (space, Head { links, is_fresh, .. }) = (self.lanes[record.head.lane as usize].space, record.head);
            let change = match record.value {
                Some(_) if space.kind() == SpaceKind::Counts => {
                    let before = links.map_or(0, |links| total_of(&self.arena.get(links.previous)));
                    Change::Add(total_of(&record).wrapping_sub(before))
                }
                Some(value) if is_fresh && links.is_none() => Change::Insert(Parts(&[], value)),
                value => Change::to(value),
            };
            (self.moment_of(&record), Write { space, key: record.key, change, hash: None })
        })
    }

    /// Drops what was written after `bound`, in time that follows how much that is.
    pub(in crate::records) fn truncate(&mut self, bound: Moment) {
        let end = self.offset_of(bound);
        let mut offset = end;
        while let Some(record) = self.arena.next(&mut offset) {
            let Head { lane, links, .. } = record.head;
            self.lanes[lane as usize].total = None;
            // Each key has one record that is the first to go.
            if links.is_some_and(|links| links.previous >= end) {
                continue;
            }
            let bytes = record.key.len() + record.value.map_or(0, <[u8]>::len);
            let hash = self.lanes[lane as usize].is_hashed.then(|| self.hash_of(&record));
            let cell = hash.map(|hash| (self.find(hash, lane, record.key).0, hash));
            if let Some((links, (position, hash))) = links.zip(cell) {
                self.table.set(position, hash, links.previous);
                self.arena.set_replaced(links.previous, false);
            } else {
                cell.into_iter().for_each(|(position, _)| self.table.remove(position));
                self.keys -= 1;
                self.funds.refund(order::BYTES_PER_KEY);
                let lane = &mut self.lanes[lane as usize];
                (lane.keys, lane.bytes) = (lane.keys - 1, lane.bytes.saturating_sub(bytes as u64));
            }
        }
        self.order.get_mut().truncate(end, self.keys, &self.arena);
        self.arena.truncate(end, &mut self.funds);
        // What a large statement no longer needs is for others to use.
        let surplus = self.funds.credit.saturating_sub(2 * self.budget().settings().chunk_bytes);
        self.funds.credit -= self.funds.charge.split(surplus).bytes();
    }
}
