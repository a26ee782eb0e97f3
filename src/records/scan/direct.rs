//! A short scan of records that are all in memory, copied straight into its one page.
//!
//! Cursors would copy each record twice, and cost more to set up than ten records do to read.

use super::page::{Page, Record};
use crate::records::cursor::{Origin, Plan};
use crate::records::space::SpaceKind;
use crate::run::{Direction, INLINE_VALUE_BYTES, compare_keys};

const MOST_RECORDS: u64 = 64;
/// Each further buffer copies the page once more.
const MOST_BUFFERS: usize = 3;

/// The first `limit` records of `origins`, which are newest first. `None` if that takes cursors after all: for a run,
/// for counts that must be added, for deletions to be hidden, or for more than one page.
pub(super) fn page_from_buffers(origins: &[Origin], plan: &Plan, limit: u64, hides_deletions: bool) -> Option<Page> {
    let is_in_memory = |origin: &Origin| origin.slot().is_some_and(|slot| slot.runs().is_none());
    let is_short = limit <= MOST_RECORDS && origins.len() <= MOST_BUFFERS && plan.space.kind() != SpaceKind::Counts;
    if !is_short || !origins.iter().all(is_in_memory) {
        return None;
    }
    let merge_in = |newer: Page, origin| merge(&newer, origin, plan, limit as usize, hides_deletions);
    let mut page = origins.iter().try_fold(Page::default(), merge_in)?;
    page.resume = (page.len() as u64 == limit).then(|| page.record(page.len() - 1).key().to_vec());
    Some(page)
}

/// The first records of `newer` and of the buffer below it. Only one buffer is locked at a time.
fn merge(newer: &Page, origin: &Origin, plan: &Plan, limit: usize, hides_deletions: bool) -> Option<Page> {
    let (mut page, mut newer, mut is_plain) = (Page::default(), newer.iter().peekable(), true);
    let is_before = |record: &Record<'_>, key: &[u8]| match plan.direction {
        Direction::Forward => compare_keys(record.key(), key).is_le(),
        Direction::Reverse => compare_keys(record.key(), key).is_ge(),
    };
    origin.slot()?.with_buffer(|buffer| {
        buffer.scan((plan.space, &plan.range, plan.direction), origin.bound(), |key, version| {
            let mut is_hidden = false;
            while let Some(record) = newer.next_if(|record| page.len() < limit && is_before(record, key)) {
                is_hidden = record.key() == key;
                push(&mut page, record.key(), record.value(), limit);
            }
            if !is_hidden && page.len() < limit {
                is_plain = version.value.map_or(!hides_deletions, |value| value.len() <= INLINE_VALUE_BYTES);
                push(&mut page, key, version.value.filter(|_| is_plain), limit);
            }
            is_plain && page.len() < limit && page.bytes.len() < Page::MAX_BYTES
        })
    })?;
    newer.take(limit - page.len()).for_each(|record| push(&mut page, record.key(), record.value(), limit));
    (is_plain && page.bytes.len() < Page::MAX_BYTES).then_some(page)
}

#[inline(always)]
fn push(page: &mut Page, key: &[u8], value: Option<&[u8]>, limit: usize) {
    if page.is_empty() {
        page.ends.reserve_exact(limit);
        page.bytes.reserve_exact((limit * (key.len() + value.map_or(0, <[u8]>::len))).min(Page::MAX_BYTES / 8));
    }
    page.bytes.extend_from_slice(key);
    let key_end = page.bytes.len();
    page.bytes.extend_from_slice(value.unwrap_or_default());
    page.close_record(key_end, value.is_none());
}
