//! The reads that joins and aggregates need, and what they cost in blocks and steps.

use crate::budget::steps_of;
use crate::testing::{Operation, count};
use crate::tests::support::{Tier, in_both_tiers, small};
use crate::{Budget, Compression, ErrorKind, IndexKey, Records, Row, RowId, Scan, Table, Uniqueness};

fn blocks_read(budget: &Budget, work: impl FnOnce()) -> u64 {
    let before = count(budget, Operation::Read);
    work();
    count(budget, Operation::Read) - before
}

#[test]
fn a_seek_reads_only_in_the_layers_that_it_moves_in() {
    let blocks_for_seeks = |other_layers: u64| {
        let budget = small(0).memory(32 << 20).compression(Compression::None).build().unwrap();
        let mut records = Records::new(&budget).unwrap();
        (0..40_000_u64).for_each(|number| records.put((2 * number).to_be_bytes(), [7; 100]).unwrap());
        records.spill().unwrap();
        // These span the keys that are sought, but have none among them.
        for layer in 0..other_layers {
            records.put((2 * layer + 1).to_be_bytes(), [7; 100]).unwrap();
            (0..500).for_each(|number| records.put((100_000 + 50 * number + layer).to_be_bytes(), [7; 100]).unwrap());
            records.spill().unwrap();
        }
        assert_eq!(budget.usage().merges(), 0);
        let mut pages = records.scan(Scan::all());
        pages.next().unwrap().unwrap();
        blocks_read(&budget, || {
            for sought in (1..10).map(|step| 8000 * step + 1_u64) {
                pages.seek(sought.to_be_bytes());
                assert_eq!(pages.next().unwrap().unwrap().iter().next().unwrap().key(), (sought + 1).to_be_bytes());
            }
        })
    };
    let (alone, among_many) = (blocks_for_seeks(0), blocks_for_seeks(20));
    assert!((9..=9 * 40).contains(&alone) && among_many <= alone + 9, "{alone} blocks, and {among_many}");
}

#[test]
fn a_seek_goes_either_way_within_the_bounds_of_a_scan_in_either_direction() {
    for tier in [Tier::Memory, Tier::Disk] {
        let mut records = Records::new(&Budget::default()).unwrap();
        let table = Table::stage(&mut records).unwrap();
        for half in [0, 2] {
            (0..1000).for_each(|id| table.put(&mut records, RowId::new(4 * id + half), Row::new("row")).unwrap());
            tier.settle(&mut records);
        }
        let (range, mut rng) = (Scan::range(RowId::new(100), RowId::new(3900)), fastrand::Rng::with_seed(1));
        let (mut rising, mut falling) = (table.scan(&records, range.clone()), table.scan(&records, range.reverse()));
        for sought in [0, 4000, 100, 3900].into_iter().chain((0..100).map(|_| rng.u64(0..4000))) {
            let mut ids = (100..3900_u32).step_by(2).map(u64::from);
            let expected = [ids.clone().find(|&id| id >= sought), ids.rfind(|&id| id <= sought)];
            let found = [&mut rising, &mut falling].map(|pages| {
                pages.seek(RowId::new(sought));
                pages.next().unwrap().unwrap().iter().next().map(|(id, _)| id.get())
            });
            assert_eq!(found, expected, "{sought}");
        }
    }
}

#[test]
fn a_count_costs_as_much_as_its_distinct_keys() {
    for (uniqueness, has_null) in [(Uniqueness::Plain, false), (Uniqueness::Unique, true)] {
        let cost = |rows_for_each_key: u64| {
            let budget = small(0).memory(32 << 20).compression(Compression::None).build().unwrap();
            let mut records = Records::new(&budget).unwrap();
            let table = Table::stage(&mut records).unwrap();
            let index = table.add_index(&mut records, "i", uniqueness).unwrap();
            for id in 0..5 * rows_for_each_key {
                let keys = [IndexKey::owned(index, [(id % 5) as u8]).with_null(has_null)];
                table.put(&mut records, RowId::new(id), Row::new("").with_keys(&keys)).unwrap();
            }
            records.spill().unwrap();
            let count = || assert_eq!(index.count_in(&records, Scan::range([1], [4])).unwrap(), 3 * rows_for_each_key);
            let mut steps = 0;
            [blocks_read(&budget, || steps = steps_of(count)), steps]
        };
        let (few, many) = (cost(500), cost(10_000));
        assert!(few[0] > 0 && many[0] <= 2 * few[0] + 6 && many[1] <= 2 * few[1], "{uniqueness:?} {few:?} {many:?}");
    }
}

#[test]
fn a_count_agrees_with_the_rows_for_any_bounds_and_limit() {
    in_both_tiers(|budget, tier| {
        let (mut records, mut rng) = (Records::new(budget).unwrap(), fastrand::Rng::with_seed(2));
        let table = Table::stage(&mut records).unwrap();
        let plain = table.add_index(&mut records, "plain", Uniqueness::Plain).unwrap();
        let unique = table.add_index(&mut records, "unique", Uniqueness::Unique).unwrap();
        // Every tenth key holds a null, and has more rows than a page does.
        let mut rows = Vec::new();
        for key in 0..40_u8 {
            for _ in 0..if key % 10 == 0 { 400 } else { 1 } {
                let keys = [plain, unique].map(|index| IndexKey::owned(index, [key]).with_null(key % 10 == 0));
                rows.push((table.append(&mut records, Row::new("").with_keys(&keys)).unwrap(), key));
            }
        }
        tier.settle(&mut records);
        rows.retain(|&(id, _)| rng.u8(0..5) > 0 || !table.delete(&mut records, id).unwrap());
        tier.settle(&mut records);
        for _ in 0..100 {
            let (start, end, limit) = (rng.u8(0..42), rng.u8(0..42), rng.u64(1..2000));
            let expected = rows.iter().filter(|(_, key)| (start..end).contains(key)).count() as u64;
            for index in [plain, unique] {
                let scan = Scan::range([start], [end]);
                assert_eq!(index.count_in(&records, scan.clone().limit(limit)).unwrap(), expected.min(limit));
                assert_eq!(index.count_in(&records, scan.reverse()).unwrap(), expected);
            }
        }
        assert_eq!(plain.count_in(&records, Scan::all().after([1])).unwrap_err().kind(), ErrorKind::InvalidInput);
    });
}

#[test]
fn a_resume_id_continues_a_scan_of_rows_or_of_presence() {
    in_both_tiers(|budget, tier| {
        let mut records = Records::new(budget).unwrap();
        let table = Table::stage(&mut records).unwrap();
        let ids: Vec<_> = (0..700).map(|id| RowId::new(3 * id)).collect();
        for half in ids.chunks(350) {
            half.iter().for_each(|&id| table.put(&mut records, id, Row::new("row")).unwrap());
            tier.settle(&mut records);
        }
        let page_of_rows = |scan| {
            let page = table.scan(&records, scan).next().unwrap().unwrap();
            (page.iter().map(|(id, _)| id).collect(), page.resume_id())
        };
        let page_of_presence = |scan| {
            let page = table.scan_presence(&records, scan).next().unwrap().unwrap();
            (page.iter().map(|(id, _)| id).collect(), page.resume_id())
        };
        for page_of in [&page_of_rows as &dyn Fn(Scan) -> (Vec<RowId>, Option<RowId>), &page_of_presence] {
            let (mut found, mut resume) = page_of(Scan::all().limit(100));
            assert_eq!(resume, Some(ids[99]));
            while let Some(id) = resume {
                let (more, next) = page_of(Scan::all().after(id));
                found.extend(more);
                resume = next;
            }
            assert_eq!(found, ids);
        }
    });
}
