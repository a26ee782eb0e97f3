//! Records that are built in place and then written together, such as a row with its entries.
//!
//! Each record will wait for memory once or twice. So the waits begin as the records are pushed, and overlap.

use super::Records;
use crate::error::Result;
use crate::records::buffer::{Action, Encoded, TableHint};
use crate::records::change::table_hash;
use crate::records::history::Claim;
use crate::records::lookup::Hashes;
use crate::records::space::{Space, SpaceKind};
use crate::records::spill::GateHint;
use crate::records::view::View;
use crate::run::KeyHash;

/// A larger set is written a record at a time, so that it need not fit in memory twice.
const WRITTEN_TOGETHER_BYTES: usize = 64 << 10;
/// A set's memory is used again only while it is too small to be worth charging.
const KEPT_BYTES: usize = 4 << 10;
/// A write is wasted if its key turns out to be taken. After one that was, so many sets ask before they write.
const WARY_SETS: u8 = 16;

/// Is shown the space and the value of a key that was asked about and has one, and may refuse the write.
type Judge<'a> = &'a dyn Fn(Space, &[u8]) -> Result<()>;

#[derive(Default)]
pub(crate) struct WriteSet {
    encoded: Encoded,
    claims: Vec<Claim>,
    wary_sets: u8,
    table: TableHint,
    gate: Option<GateHint>,
}

impl WriteSet {
    /// `key` and then `value` append their bytes.
    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        space: Space,
        action: Action,
        key: impl FnOnce(&mut Vec<u8>),
        value: impl FnOnce(&mut Vec<u8>),
    ) {
        self.encoded.push(space, action, key, value);
        // A new value is seldom looked for in the hash table, or else it has just been.
        if action == Action::Delete {
            self.locate_last();
        }
    }

    #[inline]
    pub(crate) fn push_bytes(&mut self, space: Space, action: Action, key: &[u8], value: &[u8]) {
        self.push(space, action, |out| out.extend_from_slice(key), |out| out.extend_from_slice(value));
    }

    /// Changes a count.
    #[inline(always)]
    pub(crate) fn add(&mut self, space: Space, key: &[u8], change: i64) {
        // A buffer knows where its totals are.
        let hash = if key.is_empty() { None } else { Some(self.locate(space, key)) };
        self.encoded.push_addition(space, key, hash, change);
    }

    /// A key's hash, whose place in the table starts to load.
    #[inline(always)]
    fn locate(&self, space: Space, key: &[u8]) -> u32 {
        let hash = table_hash(space, key);
        self.table.prefetch(hash);
        hash
    }

    #[inline(always)]
    fn locate_last(&mut self) -> u32 {
        let position = self.encoded.records.len() - 1;
        let last = &self.encoded.records[position];
        let hash = self.locate(last.space, self.encoded.key(last));
        self.encoded.records[position].hash = Some(hash);
        hash
    }

    /// Starts to look up the key that was put last. [`WriteSet::answer`] or the write finishes that.
    #[inline]
    pub(crate) fn ask_about_last(&mut self) {
        let position = self.encoded.records.len() - 1;
        let last = &self.encoded.records[position];
        let (space, filter) = (last.space, self.gate.map(|_| KeyHash::of(last.space.0, self.encoded.key(last))));
        self.gate.zip(filter).into_iter().for_each(|(gate, hash)| gate.prefetch(hash));
        let table = self.locate_last();
        self.claims.push(Claim { space, position, hashes: Hashes { table, filter } });
    }

    /// Shows `judge` what `view` has under each key that was asked about.
    #[inline]
    pub(crate) fn answer(&mut self, view: &View, judge: Judge<'_>) -> Result<()> {
        self.wary_sets = self.wary_sets.saturating_sub(1);
        for claim in self.claims.drain(..) {
            let mut value = Vec::new();
            if view.look_up(&claim.probe(&self.encoded), Some(&mut value))?.is_found() {
                self.wary_sets = WARY_SETS;
                judge(claim.space, &value)?;
            }
        }
        Ok(())
    }
}

impl Records {
    /// Starts loading what a lookup of the key will need, so that other work can be done meanwhile.
    #[inline]
    pub(crate) fn prepare_lookup(&self, space: Space, key: &[u8]) {
        self.writer.table.prefetch(table_hash(space, key));
        self.writer.gate.inspect(|gate| gate.prefetch(KeyHash::of(space.0, key)));
    }

    /// Lets `build` read the store and push records, then writes them all, or none.
    #[inline]
    pub(crate) fn write_set<T>(
        &mut self,
        tail: &[u8],
        build: impl FnOnce(&View, &mut WriteSet) -> Result<T>,
    ) -> Result<T> {
        self.write_set_unless(tail, build, &|_, _| Ok(()))
    }

    /// As [`Records::write_set`], with a `judge` for the keys that `build` asked about and left unanswered.
    #[inline]
    pub(crate) fn write_set_unless<T>(
        &mut self,
        tail: &[u8],
        build: impl FnOnce(&View, &mut WriteSet) -> Result<T>,
        judge: Judge<'_>,
    ) -> Result<T> {
        let mut set = self.scratch.take().unwrap_or_default();
        (set.table, set.gate) = (self.writer.table, self.writer.gate);
        let written =
            build(&self.view, &mut set).and_then(|built| self.write_built(&mut set, tail, judge).map(|()| built));
        if set.encoded.memory_bytes() <= KEPT_BYTES {
            set.encoded.clear();
            set.claims.clear();
            self.scratch = Some(set);
        }
        written
    }

    fn write_built(&mut self, set: &mut WriteSet, tail: &[u8], judge: Judge<'_>) -> Result<()> {
        if set.encoded.len() == 0 {
            return Ok(());
        }
        self.view.cancel.check()?;
        for gate in &self.writer.older_gates {
            set.claims.iter().filter_map(|claim| claim.hashes.filter).for_each(|hash| gate.prefetch(hash));
        }
        if set.wary_sets > 0 || self.is_any_committed(set)? {
            set.answer(&self.view, judge)?;
        }
        // A key above all others, such as the next number or a time, is free.
        set.claims.retain(|claim| !self.view.ceilings.is_below(claim.space, claim.key(&set.encoded)));
        if !set.encoded.has_deletions() && self.history.stream(&mut set.encoded, tail, &set.claims)? {
            for record in set.encoded.records.iter().filter(|record| record.space.kind() == SpaceKind::Values) {
                self.view.ceilings.raise(record.space, set.encoded.key(record));
            }
            return Ok(());
        }
        set.answer(&self.view, judge)?;
        self.write_ordinarily(&set.encoded, tail)
    }

    /// Whether the database below has a key that was asked about.
    #[inline(always)]
    fn is_any_committed(&self, set: &WriteSet) -> Result<bool> {
        let Some(base) = self.view.base() else { return Ok(false) };
        for claim in &set.claims {
            if base.get(claim.space, claim.key(&set.encoded), None)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline(never)]
    fn write_ordinarily(&mut self, set: &Encoded, tail: &[u8]) -> Result<()> {
        if set.size_bytes() <= WRITTEN_TOGETHER_BYTES {
            return self.write(set.writes(tail));
        }
        self.transact(|records| set.writes(tail).try_for_each(|write| records.write(std::iter::once(write))))
    }
}
