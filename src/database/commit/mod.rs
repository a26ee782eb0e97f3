//! Commit: a transaction's records, streamed in key order into one redb transaction.
//!
//! Validation and writing are one pass. A conflict found halfway aborts the redb transaction, which leaves no trace.

mod apply;
mod read_ahead;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;

use self::apply::{SpaceWriter, Stream, conflict};
use self::read_ahead::read_ahead;
use crate::budget::{CancelToken, Reservation};
use crate::database::committed::Committed;
use crate::database::redb::engine::{Fallible, table_named};
use crate::database::redb::format::{CommitNumber, TableId, write_version};
use crate::database::redb::history::{self, CommitToken, Counters, Receipt};
use crate::database::redb::write_behind::CommitPages;
use crate::error::{ErrorKind, Result};
use crate::records::{Base, Deletions, HasView, OwnerId, Page, Records, Scan, Space, SpaceKind, View};
use crate::registry::{self, directory::decode_owner};
use crate::table::{Definition, Handle};

/// For fewer, starting threads costs more than they save.
pub(super) const HELPED_RECORDS: u64 = 20_000;

/// How far a commit has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    done: u64,
    total: u64,
}

impl Progress {
    /// The records written so far, index entries included. It reaches the total just before the final sync.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// At least as many records as there are to write.
    pub fn total(&self) -> u64 {
        self.total
    }
}

pub(super) fn commit(records: &Records, report: &mut dyn FnMut(Progress)) -> Result<Receipt> {
    let snapshot = Committed::under(records.view())?;
    let (database, staged) = (&snapshot.database, records.view().freeze_without_base()?);
    let engine = &database.engine;
    let seen = engine.guard(|| snapshot.stamp(Space::HISTORY, history::COUNTERS_KEY))?.unwrap_or(0);
    let mut spaces = staged.written_spaces();
    if spaces.is_empty() && !snapshot.registry.gave_field_id.load(Relaxed) {
        return Ok(Receipt(seen));
    }
    let retired = dead_spaces(records.view(), &staged)?;
    for owner in spaces.keys().map(|space| space.owner()).collect::<BTreeSet<_>>() {
        if owner != OwnerId::SYSTEM {
            let named = named_spaces(records.view(), owner)?;
            let written = spaces.range(Space::new(owner, 0, SpaceKind::Values)..).map(|(&space, _)| space);
            let unnamed = written.take_while(|space| space.owner() == owner).filter(|space| !named.contains(space));
            unnamed.collect::<Vec<_>>().iter().for_each(|space| _ = spaces.remove(space));
        }
    }

    let mut has_committed = loop {
        staged.cancel.check()?;
        if let Some(turn) = database.commit_turn.try_lock_for(CancelToken::POLL) {
            break turn;
        }
    };
    // Only now, since memory that cannot spill must not be held while waiting.
    let _page = staged.budget().reserve(Page::MAX_BYTES + records.largest_record_bytes(), &staged.cancel)?;
    let mut helpers = reserve_for_helpers(records, spaces.values().sum());
    // A panic in the caller's callback must not be taken for one of redb's, so it is set aside and raised again.
    let mut callback_panic = None;
    let mut report = |progress| {
        catch_unwind(AssertUnwindSafe(|| report(progress))).map_err(|panic| {
            callback_panic = Some(panic);
            CancelToken::error()
        })
    };
    let prepared = engine.guard(|| {
        let mut write = engine.begin_write()?;
        write.set_quick_repair(staged.has_spilled());
        let mut commit = Commit::begin(&write, snapshot, &staged, seen)?;
        let mut progress = Progress { done: 0, total: spaces.values().sum() };
        commit.check_redefinitions()?;
        let is_helped = helpers.is_some();
        let mut write_spaces = || {
            spaces.iter().try_for_each(|(&space, &records)| {
                let pace = if is_helped && records >= HELPED_RECORDS { Pace::Helped } else { Pace::Alone };
                commit.write_space(space, pace, &mut |records| {
                    progress.done += records;
                    report(progress)
                })
            })
        };
        match &mut helpers {
            Some((pages, _)) => engine.write_behind(pages, write_spaces)?,
            None => write_spaces()?,
        }
        // Every write may have been rolled back.
        if commit.written.is_empty() && !snapshot.registry.gave_field_id.load(Relaxed) {
            return Ok(None);
        }
        for &space in &retired {
            write.delete_table(table_named(&TableId::Records(space).name()))?;
            write.delete_table(table_named(&TableId::Chunks(space).name()))?;
        }
        commit.write_segments()?;
        let (number, dropped) = commit.finish(!*has_committed)?;
        report(Progress { done: progress.total, ..progress })?;
        staged.cancel.check()?;
        Ok(Some((write, number, dropped)))
    });
    if let Some(panic) = callback_panic {
        resume_unwind(panic);
    }
    let Some((write, number, dropped)) = prepared? else { return Ok(Receipt(seen)) };

    let finish = || Ok(write.commit()?);
    let finished = engine.guard(|| match &mut helpers {
        Some((pages, _)) => engine.write_behind(pages, finish),
        None => finish(),
    });
    finished.map_err(|cause| {
        engine.mark_broken();
        CommitToken { opening: database.opening, commit: number }.into_error(cause)
    })?;
    *has_committed = true;
    dropped.into_iter().for_each(|owner| database.registry.forget(owner));
    Ok(Receipt(number))
}

fn named_spaces(view: &View, owner: OwnerId) -> Result<BTreeSet<Space>> {
    match Handle::of(view, owner).definition(view) {
        Err(error) if error.kind() == ErrorKind::InvalidHandle => Ok(BTreeSet::new()),
        definition => Ok(definition?.spaces().collect()),
    }
}

/// The spaces that a committed definition names, and the staged one does not.
fn dead_spaces(view: &View, staged: &View) -> Result<Vec<Space>> {
    let (snapshot, mut dead) = (Committed::under(view)?, Vec::new());
    for page in staged.scan(Space::DEFINITIONS, Scan::all(), Deletions::Returned) {
        for record in page?.iter() {
            let (owner, mut old) = (decode_owner(record.key())?, Vec::new());
            if snapshot.get(Space::DEFINITIONS, record.key(), Some(&mut old))? {
                let kept = named_spaces(view, owner)?;
                dead.extend(
                    Definition::decode(Handle::of(view, owner), &old)?.spaces().filter(|old| !kept.contains(old)),
                );
            }
        }
    }
    Ok(dead)
}

/// The memory for reading ahead and writing behind, if they are worth it and the budget can spare it.
fn reserve_for_helpers(records: &Records, staged_records: u64) -> Option<(CommitPages, Reservation)> {
    let (view, budget) = (records.view(), records.view().budget());
    let settings = budget.settings();
    let is_worth_it = staged_records >= HELPED_RECORDS
        && records.largest_record_bytes() <= read_ahead::MOST_RECORD_BYTES
        && settings.background_threads > 0
        && settings.memory_bytes >= 8 * read_ahead::MEMORY_BYTES;
    if !is_worth_it {
        return None;
    }
    // Left over are the commit's own cursors, and room for another store's largest record.
    let headroom = read_ahead::MEMORY_BYTES + settings.memory_bytes / 16;
    let (free, has_spilled) = (budget.free_bytes(), view.has_spilled());
    let spare = (free + budget.reclaimable_bytes()).saturating_sub(headroom + settings.record_bytes);
    // A transaction that fits in memory causes no spill.
    let spare = if has_spilled { spare } else { spare.min(free.saturating_sub(headroom)) };
    // The window should be a few times as large as the half of redb's cache that holds unwritten pages.
    let window_bytes = spare.min(settings.memory_bytes / 4).min(CommitPages::MOST_BYTES);
    let bytes = window_bytes + read_ahead::MEMORY_BYTES;
    let charge = match window_bytes {
        ..CommitPages::LEAST_BYTES => None,
        _ if has_spilled => budget.reserve(bytes, &view.cancel).ok(),
        _ => budget.try_reserve(bytes),
    };
    Some((CommitPages::new(window_bytes), charge?))
}

#[derive(Clone, Copy)]
enum Pace {
    Alone,
    Helped,
}

struct Commit<'t> {
    write: &'t redb::WriteTransaction,
    snapshot: &'t Committed,
    staged: &'t View,
    /// The last commit that the snapshot includes.
    seen: CommitNumber,
    number: CommitNumber,
    history: SpaceWriter<'t>,
    written: BTreeSet<OwnerId>,
    dropped: Vec<OwnerId>,
}

fn never_stop() -> Result<()> {
    Ok(())
}

impl<'t> Commit<'t> {
    fn begin(
        write: &'t redb::WriteTransaction,
        snapshot: &'t Committed,
        staged: &'t View,
        seen: CommitNumber,
    ) -> Fallible<Self> {
        let mut history = SpaceWriter::open(write, Space::HISTORY, 0, None, &never_stop)?;
        let number = history.stamp(history::COUNTERS_KEY)?.unwrap_or(0) + 1;
        history.set_commit(number);
        Ok(Self { write, snapshot, staged, seen, number, history, written: BTreeSet::new(), dropped: Vec::new() })
    }

    fn open(&self, space: Space) -> Fallible<SpaceWriter<'t>> {
        SpaceWriter::open(self.write, space, self.number, None, &never_stop)
    }

    fn others_committed(&self) -> bool {
        self.number > self.seen + 1
    }

    fn others_wrote_to(&self, owner: OwnerId) -> Fallible<bool> {
        Ok(self.others_committed()
            && (owner == OwnerId::SYSTEM || self.history.stamp(&history::last_write_key(owner))? > Some(self.seen)))
    }

    /// A new index, a clear or a drop would miss what others have written meanwhile.
    fn check_redefinitions(&mut self) -> Fallible<()> {
        for page in self.staged.scan(Space::DEFINITIONS, Scan::all(), Deletions::Returned) {
            for record in page?.iter() {
                let owner = decode_owner(record.key())?;
                if self.others_wrote_to(owner)? {
                    return Err(conflict("wrote to a table that this one redefines, clears or drops,").into());
                }
                self.dropped.extend(record.value().is_none().then_some(owner));
            }
        }
        Ok(())
    }

    /// And the other way round. Our own change of a definition is written first, and was checked as a key.
    fn check_definition_stands(&self, owner: OwnerId) -> Fallible<()> {
        if owner == OwnerId::SYSTEM || !self.others_committed() {
            return Ok(());
        }
        let key = owner.0.to_be_bytes();
        let now = self.open(Space::DEFINITIONS)?.stamp(&key)?;
        if now == Some(self.number) || now == self.snapshot.stamp(Space::DEFINITIONS, &key)? {
            return Ok(());
        }
        Err(conflict("redefined, cleared or dropped a table that this one writes to,").into())
    }

    fn write_space(&mut self, space: Space, pace: Pace, report: &mut dyn FnMut(u64) -> Result<()>) -> Fallible<()> {
        // Changes to a count that cancel out are no change.
        let deletions = if space.kind() == SpaceKind::Counts { Deletions::Hidden } else { Deletions::Returned };
        let mut pages = self.staged.scan(space, Scan::all(), deletions);
        match pace {
            Pace::Alone => self.write_pages(space, &mut pages, report),
            Pace::Helped => read_ahead(pages, |pages| self.write_pages(space, pages, report)),
        }
    }

    fn write_pages(
        &mut self,
        space: Space,
        pages: &mut dyn Iterator<Item = Result<Page>>,
        report: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Fallible<()> {
        let mut pages = pages.map(|page| page.and_then(|page| report(page.len() as u64).map(|()| page)));
        let mut stream = Stream::new(&mut pages);
        if stream.peek()?.is_none() {
            return Ok(());
        }
        if self.written.insert(space.owner()) {
            self.check_definition_stands(space.owner())?;
        }
        let contested = self.others_wrote_to(space.owner())?.then_some(self.snapshot);
        SpaceWriter::open(self.write, space, self.number, contested, &|| self.staged.cancel.check())?
            .write_all(&mut stream)
    }

    fn write_segments(&self) -> Fallible<()> {
        for segment in self.snapshot.registry.used_segments() {
            if self.open(Space::DEFINITIONS)?.stamp(&segment.properties.owner().0.to_be_bytes())?.is_none() {
                continue;
            }
            let mut properties = self.open(segment.properties)?;
            let counters = properties.lookup(registry::COUNTERS_KEY, |stored| Ok(stored.whole()?.to_vec()))?;
            for (key, value) in segment.unsaved(counters.as_deref())? {
                properties.write(&key, Some(&value))?;
            }
        }
        Ok(())
    }

    /// Returns the commit's number, and the owners that it drops.
    fn finish(mut self, is_first_since_open: bool) -> Fallible<(CommitNumber, Vec<OwnerId>)> {
        let database = &self.snapshot.database;
        for &owner in self.written.iter().filter(|&&owner| owner != OwnerId::SYSTEM) {
            self.history.write(&history::last_write_key(owner), Some(&[]))?;
        }
        for &owner in &self.dropped {
            self.history.write(&history::last_write_key(owner), None)?;
        }
        if is_first_since_open {
            self.history.write(&history::opening_key(self.number), Some(&database.opening))?;
        }
        if self.number == 1 {
            write_version(self.write)?;
        }
        let counters =
            Counters { next_id: database.family.next_id(), next_collection: database.registry.next_collection() };
        self.history.write(history::COUNTERS_KEY, Some(&counters.encode()))?;
        Ok((self.number, self.dropped))
    }
}
