//! A cut or altered file is an error, and the files of version 1 stay readable.

use std::io::Read;

use overspill::ErrorKind::{Corrupt, UnsupportedFormat};
use overspill::publish::ResultStore;
use overspill::{Error, Page, Result, Scan, Snapshot};

use crate::place::{Place, assert_fails, name, noise};
use crate::records::{numbered, pages, snapshot};

/// What the first release wrote for [`version_1_source`]. It must never be regenerated.
const VERSION_1: &[u8] = include_bytes!("records-v1.overspill");
pub const KEY: &str = "t_acme/p_gen/results/1/a/0/0/1.overspill";

on_both_stores! {
    a_file_that_changes_under_a_reader_is_an_error,
    a_file_of_version_1_is_read,
    a_file_that_is_cut_while_it_is_copied_is_an_error,
}

/// Has deletions, an empty key, a value in several pieces, and keys long enough for two levels of index.
fn version_1_source() -> Snapshot {
    let small = (0..40).map(|id| (format!("key {id:02}"), (id % 7 != 3).then(|| "v".repeat(id))));
    let long = (0..12).map(|id| (format!("{}{id:02}", "long".repeat(1500)), Some(id.to_string())));
    snapshot(small.chain(long).chain([(String::new(), Some("large".repeat(15_000)))]))
}

fn read_all(store: &ResultStore) -> Result<Vec<Page>> {
    store.read(&name(1, "a"))?.scan(Scan::all()).collect()
}

fn a_file_of_version_1_is_read(place: &Place) {
    place.write(KEY, VERSION_1);
    assert!(read_all(&place.open()).unwrap() == pages(version_1_source().scan(Scan::all())));
    // The digest of the contents is part of the format too.
    place.open().publish_records(&name(1, "a"), &version_1_source()).unwrap();
}

#[test]
fn every_altered_byte_and_every_cut_is_an_error() {
    let place = Place::folder();
    let store = place.open();
    for position in 0..VERSION_1.len() {
        let mut altered = VERSION_1.to_vec();
        altered[position] ^= 1 << (position % 8);
        let (before, after) = VERSION_1.split_at(position);
        for damaged in [&altered, before, &after[1..], &[before, &[0], after].concat()] {
            place.write(KEY, damaged);
            assert_fails(read_all(&store), Corrupt, KEY);
        }
    }
}

#[test]
fn a_later_version_is_refused_as_such() {
    let mut file = VERSION_1.to_vec();
    let words = file.len() - 20;
    let summary = words - usize::from(file[words]);
    file[words + 4] = 2;
    let checksum = crc32fast::hash(&file[summary..words + 8]);
    file[words + 8..words + 12].copy_from_slice(&checksum.to_le_bytes());
    let place = Place::folder();
    place.write(KEY, file);
    assert_fails(read_all(&place.open()), UnsupportedFormat, "format version 2");
}

fn a_file_that_changes_under_a_reader_is_an_error(place: &Place) {
    let (store, source) = (place.open(), numbered(1000, 100));
    store.publish_records(&name(1, "a"), &source).unwrap();
    let (result, bytes) = (store.read(&name(1, "a")).unwrap(), place.read(KEY));
    store.publish_records(&name(1, "twin"), &source).unwrap();
    let twin = place.read(&KEY.replace("/a/", "/twin/"));
    for replacement in [&twin[..], &bytes[..bytes.len() / 2], &bytes[..10], &[]] {
        place.write(KEY, replacement);
        assert_fails(result.verify(), Corrupt, KEY);
        assert_fails(result.get(700_u64.to_be_bytes()), Corrupt, KEY);
    }
}

fn a_file_that_is_cut_while_it_is_copied_is_an_error(place: &Place) {
    let (store, bytes) = (place.open(), noise(1, 1 << 20));
    let location = store.publish_file(&name(1, "a"), "bin", &bytes[..]).unwrap();
    let (mut file, mut copy) = (store.read_file(&location).unwrap(), Vec::new());
    place.write(location.key(), &bytes[..bytes.len() / 2]);
    assert_eq!(file.read_to_end(&mut copy).unwrap_err().downcast::<Error>().unwrap().kind(), Corrupt);
    place.write(location.key(), &bytes);
    file.read_to_end(&mut copy).unwrap();
    assert!(copy == bytes);
}
