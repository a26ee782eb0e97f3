//! Spill throughput, in rows and bytes a second: `cargo bench`.
//!
//! These are the workloads of `benches/peers` at an eighth of the rows in an eighth of the memory, so they spill about
//! as often. The budget has its defaults, encryption included.

mod data;

use std::hint::black_box;
use std::time::Duration;

use criterion::{BatchSize, Bencher, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use overspill::{Budget, IndexKey, Lookup, Records, Result, Row, RowId, Scan, Table, Uniqueness};

use data::{Values, absent_key, ascending_key, plain_key, random_key, random_row, statements, unique_key};

const MEMORY_BYTES: u64 = 8 << 20;
const PUTS: u64 = 500_000;
const STAGED_ROWS: u64 = 250_000;
const GETS: u64 = 25_000;

type Load = fn(&mut Records, Values) -> Result<()>;

fn append(records: &mut Records, values: Values) -> Result<()> {
    in_statements(records, PUTS, |records, row| records.put(ascending_key(row), values.long(row)))
}

fn scatter(records: &mut Records, values: Values) -> Result<()> {
    in_statements(records, PUTS, |records, row| records.put(random_key(row), values.short(row)))
}

fn stage(records: &mut Records, values: Values) -> Result<()> {
    let table = Table::stage(records)?;
    let by_unique = table.add_index(records, "unique", Uniqueness::Unique)?;
    let by_plain = table.add_index(records, "plain", Uniqueness::Plain)?;
    in_statements(records, STAGED_ROWS, |records, row| {
        let (unique, plain) = (unique_key(row), plain_key(row));
        let keys = [IndexKey::new(by_unique, &unique), IndexKey::new(by_plain, &plain)];
        table.put(records, RowId::new(row), Row::new(values.long(row)).with_keys(&keys))
    })?;
    assert_eq!(table.count(records)?, STAGED_ROWS);
    Ok(())
}

fn in_statements(records: &mut Records, rows: u64, write: impl Fn(&mut Records, u64) -> Result<()>) -> Result<()> {
    statements(0..rows)
        .try_for_each(|mut rows| records.transact(|records| rows.try_for_each(|row| write(records, row))))
}

/// Loads a new store, and returns it when its background work has ended.
fn spilled(budget: &Budget, load: Load, values: Values) -> Records {
    let mut records = Records::new(budget).unwrap();
    load(&mut records, values).unwrap();
    budget.wait_for_background();
    assert!(budget.usage().temp_bytes() > 4 * MEMORY_BYTES, "most of the rows should be on disk");
    records
}

fn new_budget() -> Budget {
    Budget::builder().memory(MEMORY_BYTES).build().unwrap()
}

/// `row_bytes` is what the caller hands over or gets back for one row: its keys and its value.
fn measure(criterion: &mut Criterion, name: &str, rows: u64, row_bytes: usize, routine: impl FnMut(&mut Bencher)) {
    let mut group = criterion.benchmark_group("spill");
    group.sampling_mode(SamplingMode::Flat);
    group.throughput(Throughput::ElementsAndBytes { elements: rows, bytes: rows * row_bytes as u64 });
    group.bench_function(name, routine);
    group.finish();
}

fn spill(criterion: &mut Criterion) {
    let pool = data::word_pool();
    let values = Values(&pool);
    let scatter_bytes = random_key(0).len() + values.short(0).len();
    let append_bytes = ascending_key(0).len() + values.long(0).len();
    let stage_bytes = size_of::<RowId>() + unique_key(0).len() + plain_key(0).len() + values.long(0).len();

    let loads: [(_, Load, _, _); 3] = [
        ("append", append, PUTS, append_bytes),
        ("scatter", scatter, PUTS, scatter_bytes),
        ("stage", stage, STAGED_ROWS, stage_bytes),
    ];
    for (name, load, rows, row_bytes) in loads {
        measure(criterion, name, rows, row_bytes, |bencher| {
            // One store at a time, dropped after the clock stops.
            bencher.iter_batched_ref(new_budget, |budget| spilled(budget, load, values), BatchSize::PerIteration);
        });
    }

    let records = spilled(&new_budget(), scatter, values);
    // Every iteration draws new keys, so that none finds its blocks in a cache.
    let mut draws = 0_u64..;
    measure(criterion, "hit", GETS, scatter_bytes, |bencher| {
        bencher.iter(|| {
            for row in draws.by_ref().take(GETS as usize).map(|draw| random_row(draw, PUTS)) {
                assert_eq!(records.get(random_key(row)).unwrap().found().as_deref(), Some(values.short(row)));
            }
        });
    });
    measure(criterion, "miss", GETS, absent_key(0).len(), |bencher| {
        bencher.iter(|| {
            for draw in draws.by_ref().take(GETS as usize) {
                assert!(matches!(records.get(absent_key(draw)).unwrap(), Lookup::Absent));
            }
        });
    });
    measure(criterion, "scan", PUTS, scatter_bytes, |bencher| {
        bencher.iter(|| {
            let mut bytes = 0;
            for page in records.scan(Scan::all()) {
                for record in page.unwrap().iter().map(black_box) {
                    bytes += record.key().len() + record.value().map_or(0, <[u8]>::len);
                }
            }
            assert_eq!(bytes, PUTS as usize * scatter_bytes);
        });
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20).measurement_time(Duration::from_secs(10));
    targets = spill
}
criterion_main!(benches);
