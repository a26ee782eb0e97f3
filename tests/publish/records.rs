//! Sealed private records read back exactly as their source does.

use std::ops::Bound;

use fastrand::Rng;
use overspill::ErrorKind::{AlreadyExists, Cancelled, Corrupt};
use overspill::publish::{ResultKind, ResultReader};
use overspill::{CancelToken, Lookup, Page, Records, Result, Scan, Snapshot};

use crate::network::behind_proxy;
use crate::place::{Place, assert_fails, budget, name, noise};
use crate::proxy::Fate;

on_both_stores! {
    lookups_and_pages_equal_those_of_the_source,
    equal_contents_succeed_and_others_are_refused,
}

pub fn snapshot<K: AsRef<[u8]>, V: AsRef<[u8]>>(pairs: impl IntoIterator<Item = (K, Option<V>)>) -> Snapshot {
    let mut records = Records::new(&budget()).unwrap();
    for (key, value) in pairs {
        match value {
            Some(value) => records.put(key, value).unwrap(),
            None => records.delete(key).unwrap(),
        }
    }
    records.snapshot().unwrap()
}

/// Keys from 0 to `count` with values that do not compress.
pub fn numbered(count: u64, value_bytes: usize) -> Snapshot {
    snapshot((0..count).map(|id| (id.to_be_bytes(), Some(noise(id, value_bytes)))))
}

pub fn pages(pages: impl Iterator<Item = Result<Page>>) -> Vec<Page> {
    pages.map(Result::unwrap).collect()
}

fn sealed(place: &Place, row: u64, source: &Snapshot) -> ResultReader {
    let name = name(1, "a").with_row(row);
    place.open().publish_records(&name, source).unwrap();
    place.open().read(&name).unwrap()
}

fn random_key(random: &mut Rng) -> Vec<u8> {
    let long_start = if random.u8(..) < 4 { vec![7; (16 << 10) - 7] } else { Vec::new() };
    let end = (0..random.usize(..8)).map(|_| [0, 1, b'a', 0xff][random.usize(..4)]);
    long_start.into_iter().chain(end).collect()
}

fn random_value(random: &mut Rng) -> Option<Vec<u8>> {
    match random.u16(..500) {
        0 => Some(noise(random.u64(..), random.usize(8000..300_000))),
        1..100 => None,
        _ => Some(vec![random.u8(..); random.usize(..400)]),
    }
}

fn random_scan(random: &mut Rng) -> Scan {
    let mut bound = || match random.u8(..3) {
        0 => Bound::Unbounded,
        1 => Bound::Included(random_key(random)),
        _ => Bound::Excluded(random_key(random)),
    };
    let mut scan = Scan::bounds::<Vec<u8>>((bound(), bound()));
    if random.bool() {
        scan = scan.reverse();
    }
    if random.bool() {
        scan = scan.after(random_key(random));
    }
    if random.bool() { scan.limit([0, 1, 256, 700][random.usize(..4)]) } else { scan }
}

fn lookups_and_pages_equal_those_of_the_source(place: &Place) {
    for count in [0, 1, 300, 12_000] {
        let mut random = Rng::with_seed(count);
        let source = snapshot((0..count).map(|_| (random_key(&mut random), random_value(&mut random))));
        let result = sealed(place, count, &source);
        assert_eq!(result.kind(), ResultKind::Records);
        let scans: Vec<_> = (0..40).map(|_| random_scan(&mut random)).collect();
        for scan in scans.into_iter().chain([Scan::all(), Scan::all().reverse()]) {
            assert!(pages(result.scan(scan.clone())) == pages(source.scan(scan.clone())), "{count} records, {scan:?}");
            let [published, staged] = [result.scan(scan.clone()).pairs(), source.scan(scan.clone()).pairs()];
            assert!(published.map(Result::unwrap).eq(staged.map(Result::unwrap)), "{count} records, {scan:?}");
        }
        for key in (0..150).map(|_| random_key(&mut random)) {
            assert!(result.get(&key).unwrap() == source.get(&key).unwrap(), "{count} records, {key:?}");
        }
    }
}

fn equal_contents_succeed_and_others_are_refused(place: &Place) {
    let (store, name) = (place.open(), name(1, "a"));
    let first = store.publish_records(&name, &snapshot([("ab", Some("")), ("k", Some("v"))])).unwrap();
    let bytes = place.read(first.key());
    let same = snapshot([("k", Some("old")), ("k", Some("v")), ("ab", Some(""))]);
    assert_eq!(store.publish_records(&name, &same).unwrap().size_bytes(), first.size_bytes());
    for other in [("ab", None), ("a", Some("b")), ("ab", Some("c"))] {
        assert_fails(
            store.publish_records(&name, &snapshot([other, ("k", Some("v"))])),
            AlreadyExists,
            "other contents",
        );
    }
    assert_eq!(place.read(first.key()), bytes);

    place.write(first.key(), [&[!bytes[0]], &bytes[1..]].concat());
    assert_fails(store.publish_records(&name, &same), Corrupt, first.key());
    place.write(first.key(), "a file of the caller's own");
    assert_fails(store.publish_records(&name, &same), Corrupt, "no sealed result");
}

#[test]
fn the_extension_is_the_publishers_alone() {
    let place = Place::folder();
    let store = place.builder().extension("run").open(&budget()).unwrap();
    assert!(store.publish_records(&name(1, "a"), &numbered(1, 1)).unwrap().key().ends_with("/1.run"));
    assert_eq!(pages(place.open().read(&name(1, "a")).unwrap().scan(Scan::all()))[0].len(), 1);
}

#[test]
fn a_lookup_fetches_little_and_a_scan_takes_few_requests() {
    let (place, proxy, store) = behind_proxy();
    let size_bytes = place.open().publish_records(&name(1, "a"), &numbered(40_000, 100)).unwrap().size_bytes();
    let result = store.read(&name(1, "a")).unwrap();
    assert!(result.get(20_000_u64.to_be_bytes()).unwrap() == Lookup::Found(noise(20_000, 100)));
    let (requests, bytes) = proxy.take_traffic();
    assert!(requests.len() <= 5 && bytes < size_bytes / 100, "{bytes} of {size_bytes} bytes in {requests:?}");
    assert!(result.fetched_bytes() < bytes);

    for scan in [Scan::all(), Scan::all().reverse()] {
        assert_eq!(pages(result.scan(scan)).iter().map(Page::len).sum::<usize>(), 40_000);
        let (requests, bytes) = proxy.take_traffic();
        assert!(requests.len() < 60 && bytes < size_bytes * 6 / 5, "{bytes} bytes in {} requests", requests.len());
    }
}

#[test]
fn a_sealed_result_survives_the_loss_of_its_reply() {
    let (place, proxy, store) = behind_proxy();
    proxy.set_rule(|request| if request.starts_with("PUT") { Fate::LoseReply } else { Fate::Pass });
    let source = numbered(100, 10);
    store.publish_records(&name(1, "a"), &source).unwrap();
    assert_eq!(pages(place.open().read(&name(1, "a")).unwrap().scan(Scan::all())), pages(source.scan(Scan::all())));
}

#[test]
fn a_cancelled_scan_ends() {
    let (place, token) = (Place::folder(), CancelToken::new());
    let mut scan = sealed(&place, 0, &numbered(1000, 1)).scan(Scan::all());
    scan.set_cancel_token(token.clone());
    scan.next().unwrap().unwrap();
    token.cancel();
    assert_fails(scan.next().unwrap(), Cancelled, "cancelled");
    assert!(scan.next().is_none());
}
