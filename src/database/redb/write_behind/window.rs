//! Pages on their way to the file, gathered by where in it they go.
//!
//! redb evicts pages only roughly in order, and the system takes many times longer over single pages than over
//! *streaks* of adjacent ones.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;
use redb::{BackendError, StorageBackend};

use crate::budget::Slab;

pub(super) const PAGE_BYTES: usize = 4 << 10;
const STRIPE_PAGES: u64 = u64::BITS as u64;
pub(super) const STRIPE_BYTES: usize = STRIPE_PAGES as usize * PAGE_BYTES;
pub(super) const LEAST_STRIPES: usize = 5;

/// A bit for each page of a stripe.
type PageMask = u64;

/// The pages of each stripe that one commit has written.
pub(super) type Written = HashMap<u64, PageMask>;

/// An aligned piece of the file, of which some pages are here.
pub(super) struct Stripe {
    number: u64,
    present: PageMask,
    bytes: Slab<u8>,
}

/// The streaks in `mask`, as ranges of a stripe's bytes.
fn streaks(mut mask: PageMask) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = (mask != 0).then(|| mask.trailing_zeros())?;
        let end = start + (mask >> start).trailing_ones();
        mask &= PageMask::MAX.unbounded_shl(end);
        Some(start as usize * PAGE_BYTES..end as usize * PAGE_BYTES)
    })
}

/// A page's stripe, its bit, and its bytes within the stripe.
fn locate(page: u64) -> (u64, PageMask, Range<usize>) {
    let start = (page % STRIPE_PAGES) as usize * PAGE_BYTES;
    (page / STRIPE_PAGES, 1 << (page % STRIPE_PAGES), start..start + PAGE_BYTES)
}

impl Stripe {
    /// Writes the pages that the file does not have yet, and returns how many bytes that was.
    ///
    /// Only a page that this commit has `written` may be skipped: after a failed sync, the system can show bytes that
    /// the disk does not have.
    pub(super) fn write(
        &self,
        file: &dyn StorageBackend,
        written: &mut Written,
        stored: &mut [u8],
    ) -> Result<u64, BackendError> {
        let (offset, written) = (self.number * STRIPE_BYTES as u64, written.entry(self.number).or_default());
        let mut changed = self.present;
        for streak in streaks(self.present & *written) {
            file.read(offset + streak.start as u64, &mut stored[streak.clone()])?;
            for start in streak.step_by(PAGE_BYTES) {
                let is_same = stored[start..][..PAGE_BYTES] == self.bytes[start..][..PAGE_BYTES];
                changed ^= PageMask::from(is_same) << (start / PAGE_BYTES);
            }
        }
        streaks(changed).try_for_each(|streak| file.write(offset + streak.start as u64, &self.bytes[streak]))?;
        *written |= changed;
        Ok(u64::from(changed.count_ones()) * PAGE_BYTES as u64)
    }
}

/// Stripes pass from open to closed, to the writing thread, and back to spare. Each list has its oldest first.
#[derive(Default)]
pub(super) struct Window {
    most_stripes: usize,
    open: VecDeque<Stripe>,
    closed: VecDeque<Stripe>,
    being_written: Option<(u64, PageMask)>,
    spare: Vec<Slab<u8>>,
}

impl Window {
    pub(super) fn new(memory_bytes: usize) -> Self {
        // One stripe's worth is for comparing.
        Self { most_stripes: (memory_bytes / STRIPE_BYTES).max(LEAST_STRIPES) - 1, ..Self::default() }
    }

    fn stripes(&self) -> usize {
        self.open.len() + self.closed.len() + usize::from(self.being_written.is_some())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.stripes() == 0
    }

    /// Whether enough is closed to be worth waking the writing thread for.
    pub(super) fn has_backlog(&self) -> bool {
        self.closed.len() >= (self.most_stripes / 8).max(1)
    }

    /// Takes a page, unless that has to wait until a closed stripe has been written.
    pub(super) fn try_put(&mut self, page: u64, bytes: &[u8]) -> bool {
        let (number, bit, range) = locate(page);
        let position = match self.open.iter().rposition(|stripe| stripe.number == number) {
            Some(position) => position,
            None if self.stripes() == self.most_stripes => return false,
            None => {
                if self.open.len() >= self.most_stripes * 3 / 4 {
                    self.closed.extend(self.open.pop_front());
                }
                let bytes = self.spare.pop().unwrap_or_else(|| Slab::zeroed(STRIPE_BYTES));
                self.open.push_back(Stripe { number, present: 0, bytes });
                self.open.len() - 1
            }
        };
        let stripe = &mut self.open[position];
        stripe.bytes[range].copy_from_slice(bytes);
        stripe.present |= bit;
        if stripe.present == PageMask::MAX {
            self.closed.extend(self.open.remove(position));
        }
        true
    }

    /// The latest bytes of a page, if they are at hand.
    pub(super) fn get(&self, page: u64) -> Option<&[u8]> {
        let (number, bit, range) = locate(page);
        let mut newest_first = self.closed.iter().chain(&self.open).rev();
        newest_first
            .find(|stripe| stripe.number == number && stripe.present & bit != 0)
            .map(|found| &found.bytes[range])
    }

    /// Whether the file may not have the page's latest bytes yet.
    pub(super) fn holds(&self, page: u64) -> bool {
        let (number, bit, _) = locate(page);
        self.being_written.is_some_and(|written| written.0 == number && written.1 & bit != 0)
            || self.get(page).is_some()
    }

    pub(super) fn close_all(&mut self) {
        self.closed.append(&mut self.open);
    }

    /// The next stripe to write, which must be given back with [`Window::recycle`].
    pub(super) fn take(&mut self) -> Option<Stripe> {
        self.closed.pop_front().inspect(|stripe| self.being_written = Some((stripe.number, stripe.present)))
    }

    pub(super) fn recycle(&mut self, stripe: Stripe) {
        self.being_written = None;
        self.spare.push(stripe.bytes);
    }
}

#[cfg(test)]
mod tests {
    use redb::backends::InMemoryBackend;

    use super::*;

    const PAGES: u64 = 20 * STRIPE_PAGES;

    /// Writes one stripe, and returns how many bytes that took.
    fn write_one(window: &mut Window, file: &InMemoryBackend, written: &mut Written) -> Option<u64> {
        let stripe = window.take()?;
        let bytes = stripe.write(file, written, &mut vec![0; STRIPE_BYTES]).unwrap();
        window.recycle(stripe);
        Some(bytes)
    }

    #[test]
    fn the_last_bytes_of_each_page_are_read_and_reach_the_file() {
        let (file, mut written, mut window) = (InMemoryBackend::new(), Written::default(), Window::new(0));
        file.set_len(PAGES * PAGE_BYTES as u64).unwrap();
        let (mut random, mut model, mut page) = (fastrand::Rng::with_seed(1), vec![0; PAGES as usize], 0);
        let mut stored = [0; PAGE_BYTES];
        for _ in 0..20_000 {
            page = if random.u8(..100) == 0 { random.u64(..PAGES) } else { (page + 1) % PAGES };
            model[page as usize] = random.u8(..3);
            while !window.try_put(page, &[model[page as usize]; PAGE_BYTES]) {
                assert!(window.has_backlog() && write_one(&mut window, &file, &mut written).is_some());
            }
            let asked = random.u64(..PAGES);
            file.read(asked * PAGE_BYTES as u64, &mut stored).unwrap();
            assert!(window.get(asked).unwrap_or(&stored) == [model[asked as usize]; PAGE_BYTES]);
        }
        window.close_all();
        while write_one(&mut window, &file, &mut written).is_some() {}
        for (page, &filling) in model.iter().enumerate() {
            file.read((page * PAGE_BYTES) as u64, &mut stored).unwrap();
            assert!(stored == [filling; PAGE_BYTES]);
        }
    }

    #[test]
    fn a_page_is_skipped_only_if_this_commit_wrote_the_same_bytes() {
        let (file, mut written, mut window) = (InMemoryBackend::new(), Written::default(), Window::new(0));
        file.set_len(STRIPE_BYTES as u64).unwrap();
        let mut pages_written = |fillings: [u8; 3]| {
            (0..3).for_each(|page| assert!(window.try_put(page, &[fillings[page as usize]; PAGE_BYTES])));
            window.close_all();
            write_one(&mut window, &file, &mut written).unwrap() / PAGE_BYTES as u64
        };
        assert_eq!([[0, 0, 0], [0, 1, 0], [0, 1, 0]].map(&mut pages_written), [3, 1, 0]);
    }
}
