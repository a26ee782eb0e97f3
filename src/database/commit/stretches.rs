//! A space's staged records in *stretches*: as many pages as are worth writing together.

use std::sync::mpsc::sync_channel;

use parking_lot::Mutex;

use super::changes::page_bytes;
use crate::error::Result;
use crate::records::Page;

/// A stretch ends with the page that brings it to this size.
const FULL_BYTES: usize = 128 << 10;
/// What a record takes beside its key and value, in its page and in the writer's list.
const RECORD_BYTES: usize = 48;
/// Only a stretch with a very large value has more.
pub(super) const STRETCH_BYTES: usize = FULL_BYTES + Page::MAX_BYTES + (32 << 10);

#[derive(Default)]
pub(super) struct Stretch {
    pub pages: Vec<Page>,
    bytes: usize,
}

pub(super) type Stretches<'a> = dyn Iterator<Item = Result<Stretch>> + 'a;

pub(super) fn stretches(mut pages: impl Iterator<Item = Result<Page>>) -> impl Iterator<Item = Result<Stretch>> {
    std::iter::from_fn(move || {
        let mut stretch = Stretch::default();
        while stretch.bytes < FULL_BYTES {
            match pages.next() {
                Some(Ok(page)) if page.is_empty() => {}
                Some(Ok(page)) => {
                    stretch.bytes += page_bytes(&page) + page.len() * RECORD_BYTES;
                    stretch.pages.push(page);
                }
                Some(Err(error)) => return Some(Err(error)),
                None => break,
            }
        }
        (!stretch.pages.is_empty()).then_some(Ok(stretch))
    })
}

/// Gives `consume` the same stretches, which another thread reads ahead of it. Three exist at a time: one being made,
/// one waiting and one in use.
pub(super) fn read_ahead<T>(
    stretches: impl Iterator<Item = Result<Stretch>> + Send,
    consume: impl FnOnce(&mut Stretches<'_>) -> T,
) -> T {
    let (stretches, (sender, receiver)) = (Mutex::new(stretches), sync_channel(1));
    let produce = || {
        let sender = sender;
        stretches.lock().try_for_each(|stretch| {
            // No second very large value is read before the first is written. Two empty stretches fit through the
            // channel only by then.
            let spacers = if stretch.as_ref().is_ok_and(|stretch| stretch.bytes > STRETCH_BYTES) { 2 } else { 0 };
            let spacers = (0..spacers).map(|_| Ok(Stretch::default()));
            std::iter::once(stretch).chain(spacers).try_for_each(|stretch| sender.send(stretch).ok())
        });
    };
    // If the thread panics its stretches end early, and the scope then raises the panic before anything is committed.
    std::thread::scope(|scope| {
        match std::thread::Builder::new().name("overspill-read".into()).spawn_scoped(scope, produce) {
            Ok(_) => consume(&mut receiver.into_iter()),
            Err(_) => consume(&mut *stretches.lock()),
        }
    })
}
