//! Merging a large commit's pages on another thread, while this one writes them to redb.

use std::sync::mpsc::sync_channel;

use crate::error::Result;
use crate::records::{Page, Pages};

/// A store with a larger record is read without help, since several pages exist at once.
pub(super) const MOST_RECORD_BYTES: usize = 64 << 10;
/// One group being made, one waiting and one in use.
pub(super) const MEMORY_BYTES: usize = 3 * (2 * Page::MAX_BYTES + MOST_RECORD_BYTES);

/// Gives `consume` the same pages as `pages` would.
pub(super) fn read_ahead<T>(pages: Pages, consume: impl FnOnce(&mut dyn Iterator<Item = Result<Page>>) -> T) -> T {
    let pages = parking_lot::Mutex::new(pages);
    let (sender, groups) = sync_channel(1);
    let produce = || {
        let (mut pages, sender) = (pages.lock(), sender);
        loop {
            // Small pages travel together, since waking a thread costs as much as merging one.
            let (mut group, mut bytes) = (Vec::new(), 0);
            while bytes < Page::MAX_BYTES
                && let Some(page) = pages.next()
            {
                bytes += page.as_ref().map_or(0, |page| page.bytes.capacity() + 16 * Page::MAX_RECORDS);
                group.push(page);
            }
            if group.is_empty() || sender.send(group).is_err() {
                return;
            }
        }
    };
    // If the thread panics its pages end early, and the scope then raises the panic before anything is committed.
    std::thread::scope(|scope| {
        match std::thread::Builder::new().name("overspill-read".into()).spawn_scoped(scope, produce) {
            Ok(_) => consume(&mut groups.into_iter().flatten()),
            Err(_) => consume(&mut *pages.lock()),
        }
    })
}
