//! Looking many committed keys up at once, on several threads.
//!
//! Most of a random lookup is the read of its leaf from the file. Threads overlap those reads, and in key order the
//! pages above the leaves stay in the cache.

use std::num::NonZero;
use std::ops::Range;
use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use super::redb::chunks;
use super::redb::failure::Fallible;
use super::redb::format::{Payload, Stored, TableId};
use super::redb::reading::Reading;
use super::redb::table::{ReadTable, Tables};
use super::shared::Shared;
use crate::error::Result;
use crate::records::Space;

/// Starting a thread costs about as much as a quarter of this many lookups.
const KEYS_FOR_A_THREAD: usize = 96;
/// Each thread takes this many keys at a time, so that one which starts late holds nobody up.
const KEYS_TAKEN_TOGETHER: usize = 16;

static MOST_THREADS: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(4));

/// What a helper found, for the caller's thread to visit.
#[derive(Default)]
struct Found {
    bytes: Vec<u8>,
    values: Vec<(usize, Range<usize>)>,
}

struct Lookups<'a> {
    reading: &'a Reading,
    table: &'a ReadTable,
    keys: &'a [&'a [u8]],
    next: AtomicUsize,
}

/// Visits each key that is there, with its position and its value.
pub(super) fn lookup_all(
    database: &Shared,
    reading: &Reading,
    space: Space,
    keys: &[&[u8]],
    visit: &mut dyn FnMut(usize, &[u8]) -> Result<()>,
) -> Fallible<()> {
    let table = reading.table(TableId::Records(space))?;
    let lookups = Lookups { reading, table: &table, keys, next: AtomicUsize::new(0) };
    let threads = if database.may_use_threads() { (keys.len() / KEYS_FOR_A_THREAD).min(*MOST_THREADS) } else { 1 };
    thread::scope(|scope| {
        let start = |_| thread::Builder::new().name("overspill-get".into()).spawn_scoped(scope, || lookups.collect());
        let helpers: Vec<_> = (1..threads).flat_map(start).collect();
        lookups.take_turns(visit)?;
        for helper in helpers {
            let Found { bytes, values } = helper.join().unwrap_or_else(|panic| resume_unwind(panic))?;
            values.into_iter().try_for_each(|(position, value)| visit(position, &bytes[value]))?;
        }
        Ok(())
    })
}

impl Lookups<'_> {
    fn collect(&self) -> Fallible<Found> {
        let mut found = Found::default();
        self.take_turns(&mut |position, value| {
            found.values.push((position, found.bytes.len()..found.bytes.len() + value.len()));
            found.bytes.extend_from_slice(value);
            Ok(())
        })?;
        Ok(found)
    }

    fn take_turns(&self, visit: &mut dyn FnMut(usize, &[u8]) -> Result<()>) -> Fallible<()> {
        loop {
            let first = self.next.fetch_add(KEYS_TAKEN_TOGETHER, Relaxed);
            let Some(rest) = self.keys.get(first..) else { return Ok(()) };
            for (position, key) in (first..).zip(rest.iter().take(KEYS_TAKEN_TOGETHER)) {
                self.table.lookup(key, |stored| self.visit_value(stored, |value| visit(position, value)))?;
            }
        }
    }

    fn visit_value(&self, stored: Stored<'_>, visit: impl FnOnce(&[u8]) -> Result<()>) -> Fallible<()> {
        if let Payload::Whole(value) = stored.payload {
            return Ok(visit(value)?);
        }
        let mut value = Vec::new();
        chunks::append(self.reading, self.table.id().space(), stored, &mut value)?;
        Ok(visit(&value)?)
    }
}
