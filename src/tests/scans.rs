//! Pages at their bounds, and while the store changes under them.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use super::support::{Place, in_both_tiers};
use crate::testing::{Listed, read_all};
use crate::{Page, Pages, Records, Scan};

#[test]
fn paging_through_a_snapshot_gives_its_rows_once_while_they_are_deleted_and_others_come_ahead() {
    let key = |number: u32| number.to_be_bytes().to_vec();
    let original: Listed = (0..2000).map(|number| (key(2 * number), Some(key(number)))).collect();
    in_both_tiers(|budget, tier| {
        let mut records = Records::new(budget).unwrap();
        records.batch(original.clone()).unwrap();
        let (snapshot, mut seen) = (records.snapshot().unwrap(), Listed::new());
        let mut resumed = Scan::all();
        for page in records.scan(Scan::all()) {
            let page = read_all([page]);
            assert_eq!(read_all(snapshot.scan(resumed).take(1)), page);
            resumed = Scan::all().after(&page.last().unwrap().0);
            for number in (seen.len()..seen.len() + page.len()).map(|number| 2 * number as u32) {
                let changes = [(0, None), (600, None), (601, Some("new")), (1202, Some("same"))];
                records.batch(changes.map(|(ahead, value)| (key(number + ahead), value))).unwrap();
            }
            tier.settle(&mut records);
            seen.extend(page);
        }
        assert_eq!(seen, original);
    });
}

/// Reads a scan page by page, each time with a new scan from the last resume key.
fn resume_each_page(scan_with: &impl Fn(Scan) -> Pages, scan: &Scan) -> Listed {
    let (mut listed, mut next) = (Listed::new(), Some(scan.clone()));
    while let Some(from) = next {
        let page = scan_with(from).next().unwrap().unwrap();
        assert!(page.len() <= Page::MAX_RECORDS && (page.len() < Page::MAX_RECORDS || page.resume().is_some()));
        next = page.resume().map(|key| scan.clone().after(key));
        listed.extend(read_all([Ok(page)]));
    }
    listed
}

/// Prefixes with 0, 255, 256 and 257 keys, and the keys that lie on and beside their edges.
const PREFIXES: [(&[u8], u16); 5] = [(b"a", 0), (b"b", 255), (b"c\xff", 256), (b"e", 257), (b"\xff\xff", 256)];
const EDGES: [&[u8]; 8] = [b"", b"\0", b"c\xfe\xff", b"d", b"d\0", b"f", b"\xff", b"\xff\xfe\xff"];

/// Three rounds of writes. `shift` changes in which round each key is last written, and whether as a deletion.
fn rounds(shift: usize) -> [Listed; 3] {
    let inner =
        PREFIXES.into_iter().flat_map(|(prefix, keys)| (0..keys).map(move |n| [prefix, &n.to_be_bytes()].concat()));
    let keys: Vec<_> = EDGES.map(<[u8]>::to_vec).into_iter().chain(inner).collect();
    [0, 1, 2].map(|round| {
        let written = keys.iter().zip(shift..).filter(|(_, turn)| round <= turn % 3);
        written.map(|(key, turn)| (key.clone(), ((turn + round) % 4 < 2).then(|| vec![round as u8]))).collect()
    })
}

fn check_every_bound(model: &BTreeMap<Vec<u8>, Option<Vec<u8>>>, scan_with: impl Fn(Scan) -> Pages) {
    let check = |scan: Scan, matches: &dyn Fn(&Vec<u8>) -> bool| {
        let mut expected: Listed = model.clone().into_iter().filter(|(key, _)| matches(key)).collect();
        for scan in [scan.clone(), scan.reverse()] {
            assert!(read_all(scan_with(scan.clone())) == expected, "{scan:?}");
            assert!(resume_each_page(&scan_with, &scan) == expected, "{scan:?}");
            expected.reverse();
        }
    };
    for prefix in PREFIXES.map(|(prefix, _)| prefix).into_iter().chain(EDGES) {
        check(Scan::prefix(prefix), &|key| key.starts_with(prefix));
    }
    let edges = [&b""[..], b"d", b"\xff"].map(|key| [Bound::Included(key.to_vec()), Bound::Excluded(key.to_vec())]);
    let edges = [edges.as_flattened(), &[Bound::Unbounded]].concat();
    for bounds in edges.iter().flat_map(|start| edges.iter().map(|end| (start.clone(), end.clone()))) {
        check(Scan::bounds(bounds.clone()), &|key| bounds.contains(key));
    }
}

#[test]
fn pages_join_up_at_every_bound_in_every_tier_and_both_ways() {
    in_both_tiers(|budget, tier| {
        for shift in [0, 1, 2, 6, 7, 8] {
            let (mut records, mut model) = (Records::new(budget).unwrap(), BTreeMap::new());
            for changes in rounds(shift).iter().flat_map(|round| round.chunks(400)) {
                tier.settle(&mut records);
                records.batch(changes.to_vec()).unwrap();
                model.extend(changes.to_vec());
            }
            check_every_bound(&model, |scan| records.scan(scan));
        }
    });
}

#[test]
fn pages_join_up_at_every_bound_over_committed_records() {
    in_both_tiers(|budget, tier| {
        for shift in 0..3 {
            let (place, [committed, spilled, fresh]) = (Place::new(), rounds(shift));
            let mut model: BTreeMap<_, _> = [&committed[..], &spilled, &fresh].concat().into_iter().collect();
            model.retain(|_, value| value.is_some());
            let database = place.open(budget);
            let mut transaction = database.begin().unwrap();
            let keyspace = transaction.create_keyspace("k").unwrap();
            transaction.batch(keyspace, committed).unwrap();
            transaction.commit().unwrap();
            let mut transaction = database.begin().unwrap();
            for half in spilled.chunks(400) {
                transaction.batch(keyspace, half.to_vec()).unwrap();
                tier.settle(&mut transaction);
            }
            transaction.batch(keyspace, fresh).unwrap();
            check_every_bound(&model, |scan| transaction.scan(keyspace, scan));
        }
    });
}
