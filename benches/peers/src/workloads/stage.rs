//! Rows with a unique and a plain index, staged and perhaps committed.

use anyhow::Result;

use super::{Bench, Clock};
use crate::catalog::Workload;
use crate::data::{Values, ascending_key, plain_key, random_key};
use crate::stores::{End, Reader, Store, plain_entry};
use crate::tally::Tally;

pub fn stage(bench: &mut Bench, store: &mut dyn Store) -> Result<()> {
    store.create_table()?;
    let end = if bench.job.wants(Workload::StageCommit) { End::Keep } else { End::Undo };
    let (values, mut clock, mut staged) = (bench.values, bench.start(Workload::Stage), None);
    store.transaction(end, &mut |transaction| {
        clock.in_statements(transaction, |statement, mut rows| {
            rows.try_for_each(|row| statement.stage(row, values.long(row)))
        })?;
        if bench.job.wants(Workload::Stage) {
            staged = Some(bench.stop_settled(&clock, transaction)?);
        }
        if end == End::Undo { verify(transaction, values, clock.done) } else { Ok(()) }
    })?;
    if end == End::Keep {
        store.settle()?;
        let committed = bench.stop(&Clock { workload: Workload::StageCommit, ..clock }, || store.usage())?;
        store.read(&mut |reader| verify(reader, values, clock.done))?;
        bench.submit(committed)?;
    }
    staged.map_or(Ok(()), |measurement| bench.submit(measurement))
}

/// Checks every row and every entry of both indexes.
fn verify(reader: &mut dyn Reader, values: Values, rows: u64) -> Result<()> {
    let mut tally = Tally::default();
    reader.scan_table(&mut |key, value| tally.add(key, value))?;
    tally.check((0..rows).flat_map(|row| {
        [
            (ascending_key(row).to_vec(), values.long(row).to_vec()),
            (random_key(row).to_vec(), row.to_be_bytes().to_vec()),
            (plain_entry(&plain_key(row), row).to_vec(), Vec::new()),
        ]
    }))
}
