//! One small case for each way in which a law can be broken. They count steps, bytes, layers and files, never time.

mod accepted;
mod charges;
mod disk;
mod failures;
mod room;
mod steps;

use super::support::{noise, scattered, small};
use crate::{
    Budget, BudgetBuilder, Compression, ErrorKind, Index, IndexKey, Records, Result, Row, RowId, Table, Uniqueness,
    Writable,
};

const MIB: u64 = 1 << 20;

/// The least budget. Bytes on disk are the bytes written, and all work is on this thread.
fn least() -> BudgetBuilder {
    small(0).compression(Compression::None)
}

/// The least budget without a background thread, and with one.
fn with_and_without_threads(quota_bytes: Option<u64>) -> [Budget; 2] {
    let builder = || quota_bytes.into_iter().fold(least(), BudgetBuilder::temp_limit);
    [0, 1].map(|threads| builder().background_threads(threads).build().unwrap())
}

struct Indexed {
    table: Table,
    indexes: Vec<Index>,
}

impl Indexed {
    fn stage(records: &mut Records, indexes: usize) -> Self {
        let table = Table::stage(records).unwrap();
        let add = |number| table.add_index(records, &format!("i{number}"), Uniqueness::Plain).unwrap();
        Self { table, indexes: (0..indexes).map(add).collect() }
    }

    fn put(&self, store: &mut impl Writable, id: u64, bytes: usize) -> Result<()> {
        let keys: Vec<_> = self.indexes.iter().map(|&index| IndexKey::owned(index, scattered(id))).collect();
        self.table.put(store, RowId::new(id), Row::new(&noise(id, bytes)).with_keys(&keys))
    }
}

/// Writes until the quota refuses, and says how many writes were accepted.
fn fill_quota(mut write: impl FnMut(u64) -> Result<()>) -> u64 {
    let (accepted, refusal) = (0..1_000_000).find_map(|number| Some((number, write(number).err()?))).unwrap();
    assert_eq!(refusal.kind(), ErrorKind::TempQuota, "{refusal}");
    accepted
}
