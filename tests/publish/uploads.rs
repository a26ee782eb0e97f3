//! A name is given once, to a whole file.

use std::io::{self, Read};
use std::sync::Barrier;
use std::thread;

use overspill::ErrorKind::{AlreadyExists, InvalidInput, Io, NotFound, OutOfMemory};
use overspill::publish::ResultStore;
use overspill::{Budget, Encryption, SpillReads};

use crate::place::{Place, assert_fails, budget, execution, name, names, noise, publish};

/// More than one part of a multipart upload.
pub const LARGE_BYTES: usize = 6 << 20;

on_both_stores! {
    the_same_contents_succeed_and_others_are_refused,
    one_of_several_rivals_wins,
    a_rival_with_another_extension_loses_although_it_saw_no_file,
    a_failing_source_leaves_nothing,
    calls_are_safe_inside_a_tokio_runtime,
}

fn the_same_contents_succeed_and_others_are_refused(place: &Place) {
    let store = place.open();
    for len in [0, 100, 5 << 20, LARGE_BYTES] {
        let (name, bytes) = (name(1, "a").with_row(len as u64), noise(1, len));
        let first = store.publish_file(&name, "csv.gz", &bytes[..]).unwrap();
        assert_eq!(store.publish_file(&name, "csv.gz", &bytes[..]).unwrap().key(), first.key());
        assert_fails(store.publish_file(&name, "csv.gz", &noise(2, len.max(1))[..]), AlreadyExists, "other contents");
        assert_fails(store.publish_file(&name, "parquet", &bytes[..]), AlreadyExists, "1.csv.gz");
        assert!(place.read(first.key()) == bytes && first.size_bytes() == len as u64);
    }
    for extension in ["", ".csv", "a/b", "a#1", &"x".repeat(65)] {
        assert_fails(store.publish_file(&name(2, "a"), extension, &b""[..]), InvalidInput, "extension");
    }
    assert_eq!(place.keys().len(), 1 + 2 * 4);
}

fn one_of_several_rivals_wins(place: &Place) {
    /// Ends only when every rival has sent its bytes.
    struct Together<'a>(Option<&'a Barrier>);
    impl Read for Together<'_> {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            self.0.take().map(Barrier::wait);
            Ok(0)
        }
    }
    /// A rival that fails early must not keep the others waiting.
    impl Drop for Together<'_> {
        fn drop(&mut self) {
            self.0.map(Barrier::wait);
        }
    }
    let (store, barrier) = (place.open(), Barrier::new(3));
    for len in [100, LARGE_BYTES] {
        let name = name(1, "a").with_row(len as u64);
        let rival = |seed| store.publish_file(&name, "bin", noise(seed, len).chain(Together(Some(&barrier))));
        let outcomes = thread::scope(|scope| {
            [0, 1, 2].map(|seed| scope.spawn(move || rival(seed))).map(|thread| thread.join().unwrap())
        });
        let stored = place.read(store.locate(&name).unwrap().key());
        for (seed, outcome) in (0..).zip(outcomes) {
            let expected = if stored == noise(seed, len) { Ok(()) } else { Err(AlreadyExists) };
            assert_eq!(outcome.map(drop).map_err(|error| error.kind()), expected);
        }
    }
    assert_eq!(place.keys().len(), 1 + 2 * 2);
}

fn a_rival_with_another_extension_loses_although_it_saw_no_file(place: &Place) {
    /// The other publisher runs from start to end while this one is reading.
    struct Overtaken<'a>(&'a ResultStore);
    impl Read for Overtaken<'_> {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            publish(self.0, &name(1, "a"));
            Ok(0)
        }
    }
    let store = place.open();
    assert_fails(store.publish_file(&name(1, "a"), "csv", Overtaken(&store)), AlreadyExists, "extension \"txt\"");
    let [file, record] = ["1.txt", "_1.json"].map(|file| format!("t_acme/p_gen/results/1/a/0/0/{file}"));
    assert_eq!(place.keys(), ["t_acme/p_gen/executions/1.json", &file, &record]);
    assert_eq!(place.read(&record), br#"{"version":1,"extension":"txt"}"#);

    assert!(store.delete(&name(1, "a")).unwrap());
    assert!(store.publish_file(&name(1, "a"), "csv", io::empty()).unwrap().key().ends_with("/1.csv"));
}

fn a_failing_source_leaves_nothing(place: &Place) {
    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("the pipe broke"))
        }
    }
    let store = place.open();
    assert_fails(store.publish_file(&name(1, "a"), "bin", noise(1, LARGE_BYTES).chain(Failing)), Io, "the pipe broke");
    assert_fails(store.locate(&name(1, "a")), NotFound, "there is no result");
    assert_eq!(place.keys(), ["t_acme/p_gen/executions/1.json"]);
}

fn calls_are_safe_inside_a_tokio_runtime(place: &Place) {
    use tokio::runtime::Builder;
    for (id, mut builder) in [(1, Builder::new_current_thread()), (2, Builder::new_multi_thread())] {
        builder.build().unwrap().block_on(async {
            let store = place.open();
            publish(&store, &name(id, "a"));
            assert_eq!(names(store.list(&execution(id))), [name(id, "a")]);
        });
    }
}

#[test]
fn a_budget_that_maps_no_files_holds_a_part_in_memory() {
    let place = Place::minio();
    let publish = |memory_bytes| {
        let budget =
            Budget::builder().memory(memory_bytes).spill_reads(SpillReads::Plain).temp_limit(0).build().unwrap();
        place.builder().open(&budget).unwrap().publish_file(&name(1, "a"), "bin", &noise(1, LARGE_BYTES)[..])
    };
    assert_fails(publish(4 << 20), OutOfMemory, "memory budget");
    assert!(place.read(publish(8 << 20).unwrap().key()) == noise(1, LARGE_BYTES));
}

#[test]
fn a_budget_that_encrypts_keeps_a_part_off_the_disk_if_a_third_of_it_can() {
    let place = Place::minio();
    for (id, encryption, uses_disk) in [(1, Encryption::Aes256Gcm, false), (2, Encryption::None, true)] {
        let budget = Budget::builder().memory(15 << 20).encryption(encryption).build().unwrap();
        let store = place.builder().open(&budget).unwrap();
        let location = store.publish_file(&name(id, "a"), "bin", &noise(1, LARGE_BYTES)[..]).unwrap();
        assert!(place.read(location.key()) == noise(1, LARGE_BYTES));
        assert_eq!(budget.usage().written_bytes() > 0, uses_disk);
    }
}

#[test]
fn a_folder_is_made_by_the_first_write() {
    let place = Place::folder();
    let store = ResultStore::open(&format!("{}/none/../new 100%", place.url), &budget()).unwrap();
    assert_fails(store.locate(&name(1, "a")), NotFound, "there is no result");
    assert_eq!(std::fs::read_dir(&place.url).unwrap().count(), 0);
    let key = format!("new 100%/{}", publish(&store, &name(1, "a")).key());
    assert!(place.keys().contains(&key));
    let by_url = ResultStore::open(&format!("file://{}/new%20100%25", place.url), &budget()).unwrap();
    assert_eq!(names(by_url.list(&execution(1))), [name(1, "a")]);
    assert_fails(ResultStore::open(&format!("{}/{key}", place.url), &budget()), InvalidInput, "is not a folder");
}
