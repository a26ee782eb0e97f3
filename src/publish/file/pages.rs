//! Scanning a result file.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;

use parking_lot::Mutex;

use super::FileReader;
use crate::budget::{CancelToken, Offer, Reclaim, Reservation, Urgency};
use crate::database::{DocumentPage, StoredDocument};
use crate::error::{Error, Result};
use crate::items::Items;
use crate::records::{KeyRange, Page, Scan};
use crate::run::{BlockCursor, BlockWalk, Direction, Run, Sight, ValueKind};

/// The pages of one scan of a published result, with the same bounds and resume keys as [`Pages`](crate::Pages).
///
/// It yields at least one page, and nothing after an error. Its requests grow as it goes on, up to a 32nd of the
/// budget or 2 MiB, and an idle scan gives that memory to whoever needs it.
#[must_use]
pub struct ResultPages<P = Page> {
    /// `None` once the scan has ended.
    pager: Option<Result<Pager>>,
    convert: Box<dyn Fn(Page) -> Result<P> + Send + Sync>,
}

impl FileReader {
    /// Pages of records, deletions included.
    pub(crate) fn scan(&self, scan: Scan) -> ResultPages {
        ResultPages::new(self, scan, Ok)
    }

    /// Reads and checks every block.
    pub(crate) fn verify(&self) -> Result<()> {
        self.scan(Scan::all()).try_for_each(|page| page.map(drop))
    }
}

impl<P> ResultPages<P> {
    /// `convert` turns each page of raw records into what the caller gets.
    pub(crate) fn new(
        file: &FileReader,
        scan: Scan,
        convert: impl Fn(Page) -> Result<P> + Send + Sync + 'static,
    ) -> Self {
        let parked = Arc::new(Parked::default());
        file.budget().register(Arc::downgrade(&parked) as _);
        let (range, remaining) = (scan.remaining_range(), scan.limit.unwrap_or(u64::MAX));
        let Scan { direction, after, .. } = scan;
        let (cancel, file) = (CancelToken::new(), file.clone());
        let pager = Pager { parked, range, direction, remaining, counts_deletions: true, after, cancel, file };
        Self { pager: Some(Ok(pager)), convert: Box::new(convert) }
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self { pager: Some(Err(error)), convert: Box::new(|_| unreachable!("a failed scan has no pages")) }
    }

    /// Sets the token that stops this scan before its next page.
    pub fn set_cancel_token(&mut self, token: CancelToken) {
        if let Some(Ok(pager)) = &mut self.pager {
            pager.cancel = token;
        }
    }
}

impl ResultPages {
    /// Each key with its value.
    pub fn pairs(mut self) -> Items<(Vec<u8>, Vec<u8>)> {
        if let Some(Ok(pager)) = &mut self.pager {
            pager.counts_deletions = false;
        }
        Items::new(self, Page::into_pairs)
    }
}

impl ResultPages<DocumentPage> {
    /// Each document.
    pub fn documents(self) -> Items<StoredDocument> {
        Items::new(self, DocumentPage::into_documents)
    }
}

impl<P> Iterator for ResultPages<P> {
    type Item = Result<P>;

    fn next(&mut self) -> Option<Result<P>> {
        let mut pager = match self.pager.take()? {
            Ok(pager) => pager,
            Err(error) => return Some(Err(error)),
        };
        let page = pager.next_page();
        let more = pager.remaining > 0 && page.as_ref().is_ok_and(|page| page.resume().is_some());
        let page = page.and_then(&self.convert).map_err(|error| pager.file.naming(error));
        self.pager = (more && page.is_ok()).then_some(Ok(pager));
        Some(page)
    }
}

impl<P> FusedIterator for ResultPages<P> {}

impl<P> fmt::Debug for ResultPages<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultPages").field("ended", &self.pager.is_none()).finish_non_exhaustive()
    }
}

struct Pager {
    parked: Arc<Parked>,
    /// The keys that no page has covered yet.
    range: KeyRange,
    direction: Direction,
    remaining: u64,
    /// Whether a deletion counts toward the limit.
    counts_deletions: bool,
    /// Where the scan resumes if its limit is 0.
    after: Option<Vec<u8>>,
    cancel: CancelToken,
    /// Last, so that the cursor's memory is back when the file's tenancy ends.
    file: FileReader,
}

impl Pager {
    fn next_page(&mut self) -> Result<Page> {
        self.cancel.check()?;
        let mut page = Page::default();
        if self.remaining == 0 {
            page.resume = self.after.take();
            return Ok(page);
        } else if self.range.is_empty() || self.file.records() == 0 {
            return Ok(page);
        }
        let parked = self.parked.0.lock().take();
        let mut cursor = parked.map_or_else(|| Cursor::seek(self), Ok)?;
        while cursor.advance(self.direction)? {
            let (key, entry) = (cursor.walk.key(), cursor.walk.entry);
            if self.range.is_left_at(key, self.direction) {
                break;
            } else if !self.range.contains(key) {
                return Err(Error::corrupt("its keys are out of order"));
            }
            page.bytes.extend_from_slice(key);
            let (key_end, deleted) = (page.bytes.len(), entry.kind == ValueKind::Deleted);
            if !deleted {
                cursor.run.append_value(&cursor.walk.block, &entry, &mut page.bytes)?;
            }
            page.close_record(key_end, deleted);
            self.remaining -= u64::from(self.counts_deletions || !deleted);
            if Page::is_full_at(page.len(), page.bytes.len()) || self.remaining == 0 {
                page.resume = Some(key.to_vec());
                self.range.skip_past(key, self.direction);
                *self.parked.0.lock() = Some(cursor);
                break;
            }
        }
        Ok(page)
    }
}

struct Cursor {
    run: Run,
    blocks: BlockCursor,
    walk: BlockWalk,
    charge: Reservation,
}

impl Cursor {
    fn seek(Pager { file, range, direction, cancel, .. }: &Pager) -> Result<Self> {
        let window_bytes = (file.budget().settings().memory_bytes / 32).min(2 << 20);
        let (run, charge) = file.open_run(window_bytes, cancel)?;
        let (mut blocks, mut walk) = (BlockCursor::default(), BlockWalk::default());
        match if *direction == Direction::Forward { Some(&range.start) } else { range.end.as_ref() } {
            Some(key) => blocks.seek(&run, key, &mut walk.block).and_then(|()| walk.seek(key, *direction))?,
            None => blocks.rewind(&run, *direction, &mut walk.block).map(|()| walk.rewind(*direction))?,
        }
        Ok(Self { run, blocks, walk, charge })
    }

    /// False at the end of the file.
    fn advance(&mut self, direction: Direction) -> Result<bool> {
        while !self.walk.advance(Sight::default())? {
            if !self.blocks.step(&self.run, direction, Sight::default(), &mut self.walk.block)? {
                return Ok(false);
            }
            self.walk.rewind(direction);
        }
        Ok(true)
    }
}

/// The cursor between two pages. If its memory is taken, the scan seeks again.
#[derive(Default)]
struct Parked(Mutex<Option<Cursor>>);

impl Reclaim for Parked {
    fn offer(&self) -> Option<Offer> {
        // The least urgent, because getting it back costs requests.
        self.0
            .try_lock()?
            .as_ref()
            .map(|cursor| Offer { urgency: Urgency::Spill, bytes: cursor.charge.bytes() + cursor.run.cached_bytes() })
    }

    fn reclaim(self: Arc<Self>, _: &CancelToken) -> Result<()> {
        drop(self.0.lock().take());
        Ok(())
    }
}
