//! Tables through the public API: the calls and edges that the random models in the library do not reach.

mod durable;
mod staged;

use overspill::{Budget, Index, IndexKey, Readable, Row, RowId, Scan, Table, Writable};

fn least_budget() -> Budget {
    Budget::builder().memory(4 << 20).build().unwrap()
}

fn put_keyed(table: Table, store: &mut impl Writable, id: u64, index: Index, key: impl AsRef<[u8]>) {
    let keys = [IndexKey::new(index, &key)];
    table.put(store, RowId::new(id), Row::new(&id.to_string()).with_keys(&keys)).unwrap();
}

fn ids_by(table: Table, store: &impl Readable, index: Index, scan: Scan) -> Vec<u64> {
    let pages = table.scan_by(store, index, scan).map(Result::unwrap);
    pages.flat_map(|page| page.iter().map(|(id, _)| id.get()).collect::<Vec<_>>()).collect()
}
