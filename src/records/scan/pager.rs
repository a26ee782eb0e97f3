//! Cutting what the cursors give into pages. Every scan of a store, whatever it returns, is bounded here.

use std::sync::Arc;

use super::direct::page_from_buffers;
use super::page::Page;
use super::request::Scan;
use super::skipping::{NextCut, Passed};
use super::stem::origins_with_stem;
use crate::budget::sync::Mutex;
use crate::budget::{CancelToken, Offer, Purpose, Reclaim, Reservation, Urgency};
use crate::error::{Error, Result};
use crate::records::committed::CommittedLayers;
use crate::records::cursor::{Cursor, Origin, Plan, Tournament, fold};
use crate::records::layers::PROBES_IN_A_SEEK;
use crate::records::range::KeyRange;
use crate::records::space::{Moment, Space, SpaceKind, decode_count};
use crate::records::view::{Frozen, View};
use crate::run::{Direction, ValueKind};

/// A block holds about so many.
const RECORDS_FOR_A_SEEK: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deletions {
    Returned,
    Hidden,
}

/// Appends, for a record's key and value, what its page holds in place of the value.
pub(crate) type Join = Box<dyn Fn(&View, &[u8], &[u8], &mut Vec<u8>) -> Result<()> + Send + Sync>;

pub(crate) type Completion = Box<dyn Fn(&View, Page) -> Result<Page> + Send + Sync>;

pub(crate) enum Values {
    Copied,
    Skipped,
    Joined(Join),
    /// Copied, and then each page is replaced.
    Completed(Completion),
}

/// Turns a range of the keys that a caller knows into the keys of the space.
pub(crate) type Translation = Box<dyn Fn(&KeyRange) -> KeyRange + Send + Sync>;

/// The cursors of a scan between two pages. Anyone may take their memory: the scan then seeks again.
#[derive(Default)]
struct Parked(Mutex<Option<(Tournament, Reservation)>>);

impl Reclaim for Parked {
    fn offer(&self) -> Option<Offer> {
        self.0.try_lock()?.as_ref().map(|(_, charge)| Offer { urgency: Urgency::Free, bytes: charge.bytes() })
    }

    fn reclaim(self: Arc<Self>, _: &CancelToken) -> Result<()> {
        drop(self.0.lock().take());
        Ok(())
    }
}

pub(crate) struct Pager {
    parked: Option<Arc<Parked>>,
    /// Its range is what no page has covered yet.
    plan: Plan,
    /// The bounds of the whole scan.
    bounds: KeyRange,
    translation: Option<Translation>,
    /// The one that all keys within the bounds have, if that is known.
    stem: Option<Vec<u8>>,
    /// Whether a seek has left the parked cursors behind.
    has_sought: bool,
    /// Whether the budget once had no room for a cursor on each layer.
    was_refused: bool,
    /// Whether the base is told what each page covers.
    is_noted: bool,
    passed: Passed,
    pub(super) deletions: Deletions,
    /// Those that committed layers alone hide, which every transaction of the database can then jump.
    passed_committed: Passed,
    next_cut: NextCut,
    values: Values,
    remaining: u64,
    /// Where the scan resumes if it returns nothing at all.
    after: Option<Vec<u8>>,
    last_page_bytes: usize,
    frozen: Arc<Frozen>,
    /// Those that its cursors are on, whose pins keep what the cursors see.
    committed: Option<Arc<CommittedLayers>>,
    /// Last, since it holds the scan's tenancy.
    pub(super) view: View,
}

impl View {
    /// Over a database nothing lies below, so a deletion is the same as no record.
    pub(crate) fn deletions(&self) -> Deletions {
        if self.base().is_some() { Deletions::Hidden } else { Deletions::Returned }
    }

    pub(crate) fn pager(&self, space: Space, scan: Scan, deletions: Deletions, values: Values) -> Result<Pager> {
        let (view, range) = (self.freeze()?, scan.remaining_range());
        Ok(Pager {
            parked: None,
            plan: Plan { space, range, direction: scan.direction, is_merge: false },
            bounds: scan.range,
            translation: None,
            stem: None,
            has_sought: false,
            was_refused: false,
            is_noted: self.notes_scans(),
            passed: Passed::default(),
            passed_committed: Passed::default(),
            next_cut: if self.base().is_some() && self.may_hide_keys() { NextCut::Unknown } else { NextCut::None },
            deletions,
            values,
            remaining: scan.limit.unwrap_or(u64::MAX),
            after: scan.after,
            last_page_bytes: 0,
            frozen: view.frozen(),
            committed: None,
            view,
        })
    }
}

impl Pager {
    /// For a scan whose caller seeks by other keys than the space's.
    pub(crate) fn translating(self, translation: impl Fn(&KeyRange) -> KeyRange + Send + Sync + 'static) -> Self {
        Self { translation: Some(Box::new(translation)), ..self }
    }

    /// For a scan of an index whose bounds hold only the entries that begin with `stem` and go on with a row ID.
    pub(crate) fn of_stem(self, stem: Vec<u8>) -> Self {
        Self { stem: Some(stem).filter(|_| self.plan.space.kind() == SpaceKind::Entries), ..self }
    }

    /// For a scan on which no answer depends.
    pub(crate) fn unnoted(self) -> Self {
        Self { is_noted: false, ..self }
    }

    pub(super) fn has_reached_limit(&self) -> bool {
        self.remaining == 0
    }

    pub(super) fn seek(&mut self, key: &[u8]) {
        let from_key = KeyRange::from_key(key, self.plan.direction);
        let range =
            self.bounds.within(self.translation.as_ref().map_or(from_key.clone(), |translate| translate(&from_key)));
        let (old, new) = (&self.plan.range, &range);
        let goes_back = match self.plan.direction {
            Direction::Forward => new.start < old.start,
            Direction::Reverse => old.end.as_ref().is_some_and(|end| new.ends_after(end)),
        };
        self.parked.take_if(|_| goes_back);
        (self.plan.range, self.has_sought, self.passed) = (range, true, Passed::default());
        self.passed_committed.end();
        if self.view.base().is_some() && self.view.may_hide_keys() {
            self.next_cut = NextCut::Unknown;
        }
    }

    pub(super) fn next_page(&mut self) -> Result<Page> {
        self.view.cancel.check()?;
        if self.remaining == 0 {
            return Ok(Page { resume: self.after.take(), ..Page::default() });
        }
        if self.plan.range.is_empty() {
            return Ok(Page::default());
        }
        let expected = self.remaining.min(Page::MAX_RECORDS as u64) as usize;
        // Filling moves the range past the gaps that it jumps, and those were read too.
        let uncovered = self.is_noted.then(|| self.plan.range.clone());
        let (parked, has_sought) =
            (self.parked.as_ref().and_then(|parked| parked.0.lock().take()), std::mem::take(&mut self.has_sought));
        let page = match parked {
            Some((mut tournament, charge)) => {
                if has_sought {
                    tournament.catch_up(&self.plan)?;
                }
                self.page_from(tournament, Some(charge), expected)?
            }
            None => self.first_page(expected)?,
        };
        if let (Some(base), Some(uncovered)) = (self.view.base(), uncovered) {
            base.note_scanned(self.plan.space, &uncovered.as_far_as(page.resume(), self.plan.direction));
        }
        if let Values::Completed(complete) = &self.values { complete(&self.view, page) } else { Ok(page) }
    }

    /// A page for which no cursors are open.
    fn first_page(&mut self, expected: usize) -> Result<Page> {
        self.committed = self.view.base().map(|base| base.layers());
        let all = self.frozen.origins(self.committed.as_deref());
        let (origins, bytes) = match &self.stem {
            None => Origin::for_plan(all, &self.plan),
            Some(stem) => {
                let committed_key = self.committed.as_ref().map(|layers| layers.filter_key).unwrap_or_default();
                let with_stem = origins_with_stem(all.collect(), (self.plan.space, stem), committed_key)?;
                Origin::for_plan(with_stem.into_iter(), &self.plan)
            }
        };
        if matches!(self.values, Values::Copied | Values::Completed(_))
            && let Some(page) =
                page_from_buffers(&origins, &self.plan, self.remaining, self.deletions == Deletions::Hidden)
        {
            self.remaining -= page.len() as u64;
            return Ok(page);
        }
        let (tournament, charge) = self.open_cursors(origins, bytes, expected)?;
        let filter_probes = self.stem.as_ref().map_or(0, |_| self.frozen.stack.closed.layers.len() as u64);
        let probes = filter_probes + tournament.opening_probes();
        let page = self.page_from(tournament, charge, expected)?;
        // One seek is needed in any case, and the others are no waste as far as their blocks were used.
        let closed = &self.frozen.stack.closed;
        closed.note_waste(probes.saturating_sub(PROBES_IN_A_SEEK * (1 + page.len() as u64 / RECORDS_FOR_A_SEEK)));
        if closed.calls_for_merge() {
            self.view.call_for_merge()?;
        }
        Ok(page)
    }

    fn page_from(&mut self, mut tournament: Tournament, charge: Option<Reservation>, expected: usize) -> Result<Page> {
        let page = self.fill(&mut tournament, expected)?;
        if let Some(key) = page.resume().filter(|_| self.remaining > 0) {
            self.plan.range.skip_past(key, self.plan.direction);
            self.last_page_bytes = page.bytes.len().min(Page::MAX_BYTES);
            charge.into_iter().zip([tournament]).for_each(|(charge, tournament)| self.park(tournament, charge));
        } else {
            drop((tournament, charge));
        }
        Ok(page)
    }

    fn park(&mut self, tournament: Tournament, charge: Reservation) {
        let parked = self.parked.get_or_insert_with(|| {
            let parked = Arc::new(Parked::default());
            self.view.budget().register(Arc::downgrade(&parked) as _);
            parked
        });
        *parked.0.lock() = Some((tournament, charge));
    }

    /// A cursor on each layer with their charge, or else one that folds them all and lasts for this page only.
    fn open_cursors(
        &mut self,
        mut origins: Vec<Origin>,
        bytes: usize,
        expected: usize,
    ) -> Result<(Tournament, Option<Reservation>)> {
        let (budget, plan, stack) = (self.view.budget(), &self.plan, &self.frozen.stack);
        let own = origins.iter().take_while(|origin| !origin.is_committed()).count();
        if let (Some(base), extra @ 1..) = (self.view.base(), (origins.len() - own).saturating_sub(1)) {
            base.note_passed_layers(extra as u64);
        }
        let charge = match self.was_refused || bytes > budget.capacity_bytes() / 2 {
            true => budget.try_reserve(bytes),
            false => budget.reserve_for(Purpose::Optional, bytes, &self.view.cancel).ok(),
        };
        self.view.cancel.check()?;
        self.was_refused |= charge.is_none();
        if charge.is_none() && origins.len() > 1 {
            let committed = origins.split_off(own);
            let sides = [(origins, stack.moment()), (committed, 0)].into_iter().filter(|(side, _)| !side.is_empty());
            origins = sides.map(|(side, bound)| fold(side, bound)).collect();
        }
        // One more than its share, since a cursor is always one record ahead.
        let share = expected.div_ceil(origins.len().max(1)) + 1;
        Ok((Tournament::open(origins, plan, share)?, charge))
    }

    fn fill(&mut self, tournament: &mut Tournament, expected: usize) -> Result<Page> {
        let mut page = Page::default();
        if tournament.first(&self.plan)?.is_some() {
            page.ends.reserve_exact(expected);
            page.bytes.reserve((self.last_page_bytes + self.last_page_bytes / 8).max(128 * expected));
        }
        let (mut covered_records, mut covered_bytes) = (0, 0);
        while let Some(cursor) = tournament.first(&self.plan)? {
            let (start, is_committed) = (page.bytes.len(), cursor.is_committed());
            if is_committed
                && !matches!(self.next_cut, NextCut::None)
                && let Some(rest) = self.next_cut.plan_past(cursor.key(), &self.plan, &self.view)?
            {
                // A gap that spanned the cut would outlive its rollback.
                (self.passed, self.passed_committed) = Default::default();
                tournament.catch_up_committed(&rest)?;
                continue;
            }
            let moment = (self.deletions == Deletions::Hidden).then(|| if is_committed { 0 } else { cursor.moment() });
            let key_end = start + cursor.key().len();
            let is_deleted = self.take_record(tournament, &mut page.bytes)?;
            let hidden_since = moment.filter(|_| is_deleted);
            // Whether a committed deletion is still there depends on merges, and where pages end must not.
            if hidden_since.is_none() || !is_committed {
                covered_records += 1;
                covered_bytes += page.bytes.len() - start;
                self.passed_committed.end();
            }
            self.remaining -= u64::from(hidden_since.is_none());
            if Page::is_full_at(covered_records, covered_bytes) || self.remaining == 0 {
                page.resume = Some(page.bytes[start..key_end].to_vec());
            }
            if let Some(moment) = hidden_since {
                self.pass_deletion(&page.bytes[start..key_end], moment, is_committed, tournament)?;
                page.bytes.truncate(start);
            } else {
                self.passed.end();
                page.close_record(key_end, is_deleted);
            }
            if page.resume.is_some() {
                break;
            }
        }
        Ok(page)
    }

    #[inline(never)]
    fn pass_deletion(
        &mut self,
        key: &[u8],
        moment: Moment,
        is_committed: bool,
        cursors: &mut Tournament,
    ) -> Result<()> {
        let (flat_key, direction) = (self.plan.space.flatten(key), self.plan.direction);
        if let Some(base) = self.view.base().filter(|_| is_committed) {
            self.view.cancel.check()?;
            let known = base.gap_around(&flat_key, direction);
            let far_edge = self.passed_committed.pass((&flat_key, 0), direction, known, |gap| base.note_gap(gap));
            // The store's own layers may have records there.
            far_edge
                .map_or(Ok(()), |edge| cursors.catch_up_committed(&self.plan.starting_at(&edge[Space::BYTES..])))?;
        }
        let (known, budget) = (self.frozen.gap_around(&flat_key, direction), self.view.budget());
        let note = |gap| self.frozen.note_gap(gap, budget);
        let Some(far_edge) = self.passed.pass((&flat_key, moment), direction, known, note) else { return Ok(()) };
        self.plan = self.plan.starting_at(&far_edge[Space::BYTES..]);
        self.passed_committed.end();
        cursors.catch_up(&self.plan)
    }

    /// Appends the next key and its value, and moves past that key in every layer. Says whether it is deleted.
    #[inline(always)]
    fn take_record(&self, tournament: &mut Tournament, out: &mut Vec<u8>) -> Result<bool> {
        let cursor = tournament.leader().expect("the caller has seen a record");
        let (key, value, kind) = (cursor.key(), cursor.at().value(), cursor.at().entry.kind);
        let key_range = out.len()..out.len() + key.len();
        out.extend_from_slice(key);
        if self.plan.space.kind() == SpaceKind::Counts {
            let mut sum = decode_count(value)?;
            while let Some(older) = tournament.next_of_key(&out[key_range.clone()], &self.plan)? {
                sum = sum.wrapping_add(decode_count(older.at().value())?);
            }
            out.extend_from_slice(&sum.to_le_bytes());
            return Ok(sum == 0);
        }
        match (&self.values, kind) {
            (Values::Copied | Values::Completed(_), ValueKind::Inline) => out.extend_from_slice(value),
            (Values::Copied | Values::Completed(_), ValueKind::Large | ValueKind::Packed) => {
                self.append_other_value(cursor, out)?
            }
            (Values::Joined(join), ValueKind::Inline) => join(&self.view, key, value, out)?,
            _ => {}
        }
        while tournament.next_of_key(&out[key_range.clone()], &self.plan)?.is_some() {}
        Ok(kind == ValueKind::Deleted)
    }

    /// For a value that is large or packed.
    #[inline(never)]
    fn append_other_value(&self, cursor: &Cursor, out: &mut Vec<u8>) -> Result<()> {
        match cursor.run() {
            Some(run) => run.run.append_value(&cursor.at().block, &cursor.at().entry, out),
            None => {
                let found = self.view.get(self.plan.space, cursor.key(), Some(out))?.found();
                found.ok_or_else(|| Error::corrupt("a key is listed but cannot be found"))
            }
        }
    }
}
