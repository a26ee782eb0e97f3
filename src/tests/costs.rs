//! Speed, guarded without clocks: by the bytes written, the blocks read and the steps taken.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::support::{scattered, total};
use crate::budget::steps_of;
use crate::io::Source;
use crate::run::{Block, BlockSize, FrameReader, FrameWriter, Lifetime, Run, RunBuilder};
use crate::testing::memory_run::{MemoryFile, fixed_cipher};
use crate::testing::{Operation, churning_budget, count, throttle_writes};
use crate::{Budget, Compression, IndexKey, Lookup, Records, Result, Row, RowId, Scan, SpillReads, Table, Uniqueness};

/// With no thread, all work is on this one, and the same on every run.
fn budget(buffer_bytes: usize) -> Budget {
    let builder = Budget::builder().memory(4 << 20).background_threads(0).compression(Compression::None);
    churning_budget(builder, buffer_bytes, 32)
}

fn scatter(budget: &Budget, keys: u64) -> Records {
    let mut records = Records::new(budget).unwrap();
    (0..keys).for_each(|number| records.put(scattered(number), [7; 40]).unwrap());
    records
}

#[test]
fn at_most_one_miss_in_twenty_reads_a_block() {
    // Some fifty layers, and more keys than the budget has room for filters of.
    let budget = budget(32 << 10);
    let records = scatter(&budget, 200_000);
    assert!(budget.usage().merges() >= 16, "{:?}", budget.usage());
    let reads_a_block = |&number: &u64| {
        let before = count(&budget, Operation::Read);
        assert_eq!(records.get(scattered(number)).unwrap(), Lookup::Absent);
        count(&budget, Operation::Read) > before
    };
    let reading = (1_000_000..1_010_000).filter(reads_a_block).count();
    assert!(reading <= 500, "{reading} of 10,000 misses read a block");
}

#[test]
fn layers_merge_once_reads_have_wasted_enough_on_them_and_not_before() {
    for (is_by_snapshot, background_threads) in [(false, 0), (true, 1)] {
        let read = |records: &Records, number| {
            let scan = Scan::all().after(scattered(number)).limit(5);
            assert!(
                total(if is_by_snapshot { records.snapshot().unwrap().scan(scan) } else { records.scan(scan) }) <= 5
            );
        };
        let budget = Budget::builder().memory(16 << 20).background_threads(background_threads).build().unwrap();
        let mut records = Records::new(&budget).unwrap();
        for layer in 0..70 {
            (0..1000).for_each(|number| records.put(scattered(1000 * layer + number), [7; 40]).unwrap());
            records.spill().unwrap();
        }
        let merges_after = |reads: std::ops::Range<u64>| {
            for number in reads {
                read(&records, number);
                budget.wait_for_background();
            }
            budget.usage().merges()
        };
        assert_eq!((total(records.scan(Scan::all())), merges_after(0..10), records.layer_count()), (70_000, 0, 70));
        let written_bytes = budget.usage().written_bytes();
        assert!(merges_after(10..1000) > 0 && records.layer_count() <= 2, "{} layers", records.layer_count());
        assert!(budget.usage().written_bytes() < 4 * written_bytes, "{:?}", budget.usage());
        assert_eq!(total(records.scan(Scan::all())), 70_000);
    }
}

#[test]
fn gates_that_outgrow_their_memory_go_on_answering_from_files() {
    const KEYS: u64 = 900_000;
    // A gate moves to a file only if that can be mapped.
    let [mapped, plain] = [SpillReads::Mapped, SpillReads::Plain].map(|reads| {
        let budget = Budget::builder().memory(4 << 20).background_threads(0).spill_reads(reads).build().unwrap();
        let mut records = Records::new(&budget).unwrap();
        (0..KEYS).for_each(|number| records.put(scattered(number), "").unwrap());
        records.spill().unwrap();
        let is_found = |number| records.get(scattered(number)).unwrap().is_found();
        let steps = steps_of(|| assert!(!(KEYS..KEYS + 1000).any(is_found)));
        assert!((0..KEYS).step_by(997).all(is_found));
        steps
    });
    assert!(2 * mapped < plain, "{mapped} steps for misses, and {plain} with no gate in a file");
}

#[test]
fn a_hit_reads_two_blocks() {
    let budget = budget(512 << 10);
    let records = scatter(&budget, 100_000);
    let before = count(&budget, Operation::Read);
    (0..1000).for_each(|number| assert!(records.get(scattered(number)).unwrap().is_found()));
    assert!((1000..=2100).contains(&(count(&budget, Operation::Read) - before)));
}

#[test]
fn a_hit_in_a_large_run_reads_three_small_blocks() {
    struct Metered(MemoryFile, Arc<AtomicUsize>);

    impl Source for Metered {
        fn read<'a>(&'a self, offset: u64, len: usize, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
            self.1.fetch_add(len, Relaxed);
            self.0.read(offset, len, scratch)
        }
    }

    const KEYS: u32 = 40_000;
    let (budget, read_bytes) = (Budget::default(), Arc::<AtomicUsize>::default());
    let mut out = FrameWriter::new(MemoryFile::default(), fixed_cipher(), &budget, Compression::None);
    let mut builder = RunBuilder::spilled(u64::from(KEYS) * 1024, 0, 0);
    builder.set_block_size(BlockSize::ForLookups);
    for key in 0..KEYS {
        builder.add(&mut out, &key.to_be_bytes(), Lifetime::default(), Some(&[7; 1020])).unwrap();
    }
    let (layout, _) = builder.finish(&mut out).unwrap();
    let file = FrameReader::new(Box::new(Metered(out.finish().unwrap(), read_bytes.clone())), fixed_cipher());
    let run = Run::open(file, layout, &budget);
    run.find(&[], 0, &mut Block::default()).unwrap();
    for key in (0..KEYS).step_by(97) {
        read_bytes.store(0, Relaxed);
        assert!(run.find(&key.to_be_bytes(), 0, &mut Block::default()).unwrap().is_some());
        assert!(read_bytes.load(Relaxed) <= 3 * 1100, "{read_bytes:?} bytes for the key {key}");
    }
}

#[test]
fn a_writer_that_runs_ahead_of_a_slow_disk_spills_little_more_often() {
    let spills = [0, 20 << 20].map(|bytes_per_second| {
        let budget = Budget::builder().memory(4 << 20).compression(Compression::None).build().unwrap();
        throttle_writes(&budget, bytes_per_second);
        let mut records = Records::new(&budget).unwrap();
        let is_kept = |number: u64| number % 900 < 600;
        for start in (0..60_000).step_by(300) {
            let mut statement = records.statement().unwrap();
            (start..start + 300).for_each(|number| statement.put(scattered(number), [7; 200]).unwrap());
            if is_kept(start) {
                statement.finish().unwrap();
            }
        }
        records.check_invariants();
        assert!((0..60_000).all(|number| records.get(scattered(number)).unwrap().is_found() == is_kept(number)));
        budget.wait_for_background();
        budget.usage().spills()
    });
    assert!(spills[0] > 4 && spills[1] <= spills[0] * 3 / 2 + 2, "{spills:?}");
}

#[test]
fn ascending_rows_are_written_once_beside_an_index_that_merges() {
    const ROWS: u64 = 30_000;
    const ROW_BYTES: u64 = 1000;
    let budget = budget(256 << 10);
    let mut records = Records::new(&budget).unwrap();
    let table = Table::stage(&mut records).unwrap();
    let index = table.add_index(&mut records, "unique", Uniqueness::Unique).unwrap();
    for number in 0..ROWS {
        let keys = [IndexKey::owned(index, scattered(number))];
        table.put(&mut records, RowId::new(number), Row::new(&[7; ROW_BYTES as usize]).with_keys(&keys)).unwrap();
    }
    let usage = budget.usage();
    assert!(usage.merges() >= 3, "{usage:?}");
    assert!(usage.written_bytes() < ROWS * ROW_BYTES * 6 / 5, "{usage:?}");
}

#[test]
fn rows_that_came_in_order_are_spilled_without_sorting() {
    const ROWS: u64 = 5000;
    let steps_to_spill = |id_of: fn(u64) -> u64| {
        let mut records = Records::new(&budget(1 << 20)).unwrap();
        let table = Table::stage(&mut records).unwrap();
        records.spill().unwrap();
        (0..ROWS).for_each(|number| table.put(&mut records, RowId::new(id_of(number)), Row::new("row")).unwrap());
        steps_of(|| records.spill().unwrap())
    };
    let (rising, falling) = (steps_to_spill(|number| number), steps_to_spill(|number| ROWS - number));
    assert!(rising + ROWS < falling, "{rising} steps against {falling}");
}

#[test]
fn a_row_that_is_written_back_with_its_keys_writes_no_entry() {
    let budget = budget(1 << 20);
    let mut records = Records::new(&budget).unwrap();
    let table = Table::stage(&mut records).unwrap();
    let index = table.add_index(&mut records, "plain", Uniqueness::Plain).unwrap();
    for (id, key) in [(1, [1; 4000]), (2, [2; 4000])] {
        table.put(&mut records, RowId::new(id), Row::new("old").with_keys(&[IndexKey::new(index, &key)])).unwrap();
    }
    let first = table.get(&records, RowId::new(1)).unwrap().found().unwrap();
    let mut written_by_putting_it_at = |id| {
        records.spill().unwrap();
        let before = budget.usage().written_bytes();
        table.put(&mut records, RowId::new(id), first.row().with_data("new").with_xmin(Some(7))).unwrap();
        records.spill().unwrap();
        let row = table.get(&records, RowId::new(id)).unwrap().found().unwrap();
        assert_eq!((row.data(), row.row().xmin(), row.row().keys().count()), (&b"new"[..], Some(7), 1));
        (budget.usage().written_bytes() - before, index.count(&records, [1; 4000]).unwrap())
    };
    let [same, again, other_keys, new_row] = [1, 1, 2, 3].map(&mut written_by_putting_it_at);
    assert!(same.0 < 5000 && again.0 < 5000, "{same:?} and {again:?}");
    assert_eq!([same.1, again.1, other_keys.1, new_row.1], [1, 1, 2, 3]);
}

#[test]
fn a_new_highest_row_probes_no_run() {
    let budget = budget(64 << 10);
    let mut records = Records::new(&budget).unwrap();
    let table = Table::stage(&mut records).unwrap();
    (0..5000).for_each(|number| table.put(&mut records, RowId::new(number), Row::new(&[7; 200])).unwrap());
    assert!(budget.usage().spills() >= 16);
    let steps = steps_of(|| assert!(!table.holds(&records, RowId::new(5000)).unwrap()));
    assert!(steps <= 2, "{steps} steps");
}

#[test]
fn scattered_records_are_written_once_for_each_level_of_merging() {
    let budget = budget(64 << 10);
    let _records = scatter(&budget, 100_000);
    let usage = budget.usage();
    assert!((64..1024).contains(&usage.spills()) && usage.written_bytes() < 2 * usage.temp_bytes(), "{usage:?}");
}

/// Steps, blocks read and bytes written.
type Cost = (u64, u64, u64);

/// What `measured` costs on top of a small transaction and of one 33 times its size, with as many layers.
fn costs_at_two_sizes<T>(prepare: impl Fn(&mut Records, u64) -> T, measured: impl Fn(&mut Records, T)) -> [Cost; 2] {
    [4, 4 * 33].map(|spills| {
        let budget = budget(1 << 20);
        let mut records = Records::new(&budget).unwrap();
        for number in 0..spills * 1000 + 500 {
            records.put(scattered(number), [7; 40]).unwrap();
            if number % 1000 == 999 {
                records.spill().unwrap();
            }
        }
        let prepared = prepare(&mut records, spills * 1000);
        let (reads, written) = (count(&budget, Operation::Read), budget.usage().written_bytes());
        let steps = steps_of(|| measured(&mut records, prepared));
        (steps, count(&budget, Operation::Read) - reads, budget.usage().written_bytes() - written)
    })
}

#[test]
fn a_rollback_costs_the_same_however_much_it_undoes() {
    let write_as_much_again = |records: &mut Records, keys: u64| {
        let savepoint = records.savepoint().unwrap();
        (0..keys).for_each(|number| records.put(scattered(number), [8; 40]).unwrap());
        savepoint
    };
    for (steps, reads, written) in
        costs_at_two_sizes(write_as_much_again, |records, to| records.rollback_to(to).unwrap())
    {
        assert!(steps <= 16 && reads == 0 && written == 0, "{steps} steps, {reads} reads, {written} bytes");
    }
}

#[test]
fn a_snapshot_and_a_fork_take_one_step_each() {
    let costs =
        costs_at_two_sizes(|_, _| (), |records, ()| drop((records.snapshot().unwrap(), records.fork().unwrap())));
    assert_eq!(costs, [(2, 0, 0); 2]);
}

#[test]
fn a_chain_of_forks_still_merges_its_layers() {
    let budget = churning_budget(Budget::builder().memory(4 << 20).background_threads(1), 1 << 20, 4);
    let mut records = Records::new(&budget).unwrap();
    for number in 0..400 {
        records.put(scattered(number), [7; 40]).unwrap();
        records.spill().unwrap();
        records = records.fork().unwrap();
    }
    assert_eq!(total(records.scan(Scan::all())), 400);
    // Closing a buffer takes a step for each layer.
    records.put(scattered(400), [7; 40]).unwrap();
    let steps = steps_of(|| records.spill().unwrap());
    assert!(steps < 100, "{steps} steps");
}

#[test]
fn a_short_scan_costs_a_seek_in_each_layer() {
    let write_and_scan = |records: &mut Records, ()| {
        // Too few to call for a merge.
        for number in 1_000_000..1_000_010 {
            records.put(scattered(number), [7; 40]).unwrap();
            for scan in [Scan::all(), Scan::all().reverse()] {
                records.scan(scan.after(scattered(number)).limit(10)).next().unwrap().unwrap();
            }
        }
    };
    // The large store has twice the layers.
    let [small, large] = costs_at_two_sizes(|_, _| (), write_and_scan);
    assert!(large.0 < 3 * small.0 && large.1 < 4 * small.1 && large.2 == 0, "{small:?} and {large:?}");
}

#[test]
fn a_scan_after_each_write_does_not_sort_the_buffer_again() {
    let steps_on_top_of = |keys: u64| {
        let mut records = scatter(&Budget::default(), keys);
        records.scan(Scan::all().limit(1)).next().unwrap().unwrap();
        steps_of(|| {
            for number in keys..keys + 2000 {
                let statement = records.savepoint().unwrap();
                records.put(scattered(number), [7; 40]).unwrap();
                records
                    .snapshot()
                    .unwrap()
                    .scan(Scan::all().after(scattered(number)).limit(10))
                    .next()
                    .unwrap()
                    .unwrap();
                if number % 3 == 0 {
                    records.rollback_to(statement).unwrap();
                }
                records.release(statement).unwrap();
            }
        })
    };
    let (small, large) = (steps_on_top_of(10_000), steps_on_top_of(160_000));
    assert!(large < 2 * small, "{small} steps on a small buffer and {large} on one 16 times as large");
}
