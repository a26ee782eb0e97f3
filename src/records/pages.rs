//! Cutting a merged scan into pages. Every scan, in every layer, is bounded here.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;

use parking_lot::Mutex;

use super::cursor::{Plan, Versions};
use super::merge::Merge;
use super::{Page, Scan, Space, SpaceKind, View, decode_count};
use crate::budget::{CancelToken, Offer, Reclaim, Reservation, Urgency};
use crate::error::Result;
use crate::run::ValueKind;

/// The pages of one scan, over a frozen view that later writes and rollbacks do not change.
///
/// It yields at least one page, and ends after a page with no resume key, at the scan's limit, or after an error.
/// The first page costs a seek in each spilled layer; after that, a page costs about as much as it holds.
#[must_use]
pub struct Pages<P = Page> {
    /// `None` once the scan has ended.
    pager: Option<Result<Pager>>,
    convert: Box<dyn Fn(Page) -> Result<P> + Send + Sync>,
}

impl<P> Pages<P> {
    /// `convert` turns each page of raw records into what the layer returns.
    pub(crate) fn new(pager: Result<Pager>, convert: impl Fn(Page) -> Result<P> + Send + Sync + 'static) -> Self {
        Self { pager: Some(pager), convert: Box::new(convert) }
    }

    pub(crate) fn failed(error: crate::Error) -> Self {
        Self::new(Err(error), |_| unreachable!("a failed scan has no pages"))
    }

    /// Replaces the token that stops this scan. A scan starts with its store's token; one of a snapshot has none.
    pub fn set_cancel_token(&mut self, token: CancelToken) {
        if let Some(Ok(pager)) = &mut self.pager {
            pager.view.cancel = token;
        }
    }
}

impl<P> Iterator for Pages<P> {
    type Item = Result<P>;

    fn next(&mut self) -> Option<Result<P>> {
        let result = self.pager.take()?.and_then(|mut pager| {
            let page = pager.next_page()?;
            let more = page.resume.is_some() && pager.remaining > 0;
            let page = (self.convert)(page)?;
            self.pager = more.then_some(Ok(pager));
            Ok(page)
        });
        Some(result)
    }
}

impl<P> FusedIterator for Pages<P> {}

impl<P> fmt::Debug for Pages<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pages").field("ended", &self.pager.is_none()).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deletions {
    Returned,
    Hidden,
}

/// Appends, for a record's key and value, what its page holds in place of the value.
pub(crate) type Join = Box<dyn Fn(&View, &[u8], &[u8], &mut Vec<u8>) -> Result<()> + Send + Sync>;

pub(crate) enum Values {
    Copied,
    Skipped,
    Joined(Join),
}

pub(crate) struct Pager {
    /// Declared before the view, which must be the last to go.
    parked: Option<Arc<Parked>>,
    plan: Plan,
    deletions: Deletions,
    values: Values,
    remaining: u64,
    /// Where the scan resumes if it returns nothing at all.
    after: Option<Vec<u8>>,
    last_page_bytes: usize,
    is_noted: bool,
    view: View,
}

/// The cursors of a scan between two pages. Anyone may take their memory: the scan then seeks again.
#[derive(Default)]
struct Parked(Mutex<Option<(Merge, Reservation)>>);

impl Reclaim for Parked {
    fn offer(&self) -> Option<Offer> {
        self.0.try_lock()?.as_ref().map(|(_, charge)| Offer { urgency: Urgency::Free, bytes: charge.bytes() })
    }

    fn reclaim(self: Arc<Self>, _: &CancelToken) -> Result<()> {
        drop(self.0.lock().take());
        Ok(())
    }
}

impl Pager {
    /// `view` must be frozen.
    pub(crate) fn new(view: View, space: Space, scan: Scan, deletions: Deletions, values: Values) -> Self {
        let Scan { mut range, after, direction, limit } = scan;
        if let Some(key) = &after {
            range.skip_past(key, direction);
        }
        let plan = Plan { space, range, direction, versions: Versions::Visible };
        let remaining = limit.unwrap_or(u64::MAX);
        Self { parked: None, plan, deletions, values, remaining, after, last_page_bytes: 0, is_noted: true, view }
    }

    /// For a scan on which no answer depends: the base is not told what it covers.
    pub(crate) fn unnoted(self) -> Self {
        Self { is_noted: false, ..self }
    }

    fn next_page(&mut self) -> Result<Page> {
        self.view.cancel.check()?;
        if self.remaining == 0 {
            return Ok(Page { resume: self.after.take(), ..Page::default() });
        }
        if self.plan.range.is_empty() {
            return Ok(Page::default());
        }
        let expected = self.remaining.min(Page::MAX_RECORDS as u64) as usize;
        let (mut merge, charge) = match self.parked.as_ref().and_then(|parked| parked.0.lock().take()) {
            Some(cursors) => cursors,
            None => self.view.open_merge(&self.plan, expected)?,
        };
        let _passing = self.view.budget().passing();
        let page = self.fill(&mut merge, expected)?;
        drop(_passing);
        if let Some(base) = self.view.base().filter(|_| self.is_noted) {
            base.note_scanned(self.plan.space, &self.plan.range.as_far_as(page.resume(), self.plan.direction));
        }
        if let Some(key) = page.resume().filter(|_| self.remaining > 0) {
            self.plan.range.skip_past(key, self.plan.direction);
            self.last_page_bytes = page.bytes.len().min(Page::MAX_BYTES);
            let parked = self.parked.get_or_insert_with(|| {
                let parked = Arc::new(Parked::default());
                self.view.budget().register(Arc::downgrade(&parked) as _);
                parked
            });
            *parked.0.lock() = Some((merge, charge));
        }
        Ok(page)
    }

    fn fill(&mut self, merge: &mut Merge, expected: usize) -> Result<Page> {
        let mut page = Page::default();
        if merge.first().is_some() {
            page.ends.reserve_exact(expected);
            page.bytes.reserve((self.last_page_bytes + self.last_page_bytes / 8).max(128 * expected));
        }
        let (mut covered_records, mut covered_bytes) = (0, 0);
        while let Some(cursor) = merge.first() {
            if self.plan.range.is_left_at(cursor.key(), self.plan.direction) {
                break;
            }
            let start = page.bytes.len();
            let key_end = start + cursor.key().len();
            let deleted = self.take_record(merge, &mut page.bytes)?;
            covered_records += 1;
            covered_bytes += page.bytes.len() - start;
            let returned = !deleted || self.deletions == Deletions::Returned;
            self.remaining -= u64::from(returned);
            if Page::is_full_at(covered_records, covered_bytes) || self.remaining == 0 {
                page.resume = Some(page.bytes[start..key_end].to_vec());
            }
            if returned {
                page.close_record(key_end, deleted);
            } else {
                page.bytes.truncate(start);
            }
            if page.resume.is_some() {
                break;
            }
        }
        Ok(page)
    }

    /// Appends the next key and its value, and moves past that key in every layer. Says whether it is deleted.
    #[inline]
    fn take_record(&self, merge: &mut Merge, out: &mut Vec<u8>) -> Result<bool> {
        let cursor = merge.first().expect("the caller has seen a record");
        let (start, key, kind) = (out.len(), cursor.key(), cursor.kind());
        let key_range = start..start + key.len();
        if self.plan.space.kind() == SpaceKind::Counts {
            let mut sum = decode_count(cursor.inline_value())?;
            out.extend_from_slice(key);
            while let Some(older) = merge.next_of_key(&out[key_range.clone()], &self.plan)? {
                sum = sum.wrapping_add(decode_count(older.inline_value())?);
            }
            out.extend_from_slice(&sum.to_le_bytes());
            return Ok(sum == 0);
        }
        match (&self.values, kind) {
            (Values::Copied, ValueKind::Inline) => out.extend_from_slice(cursor.key_and_inline_value()),
            _ => out.extend_from_slice(key),
        }
        match (&self.values, kind) {
            (Values::Copied, ValueKind::Large) => cursor.append_large_value(self.plan.space, out)?,
            (Values::Joined(join), ValueKind::Inline) => join(&self.view, key, cursor.inline_value(), out)?,
            _ => {}
        }
        while merge.next_of_key(&out[key_range.clone()], &self.plan)?.is_some() {}
        Ok(kind == ValueKind::Deleted)
    }
}
