//! Check, backup and compaction.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use overspill::{CancelToken, Database, ErrorKind, OpenMode};

use crate::support::{Place, commit, create_people, kind_of, pairs, person, size};

#[test]
fn a_check_counts_what_it_read_within_the_least_budget() {
    let (place, count) = (Place::with_memory(4 << 20), size(20_000, 1_000_000));
    let database = place.open();
    assert_eq!(database.check().unwrap().commit_number(), 0);
    commit(&database, |transaction| {
        let files = transaction.create_keyspace("files")?;
        transaction.put(files, "large", vec![1; 500_000])?;
        create_people(transaction, count)
    });
    let open_meanwhile = database.begin().unwrap();
    let report = database.check().unwrap();
    assert_eq!((report.commit_number(), report.records(), report.index_entries()), (1, count + 1, 2 * count));
    drop((database, open_meanwhile));

    let bytes = std::fs::read(place.path()).unwrap();
    assert_eq!(place.open_as(OpenMode::ReadOnly).unwrap().check().unwrap(), report);
    assert!(std::fs::read(place.path()).unwrap() == bytes, "the check wrote to the file");
    place.assert_budget_was_kept_and_returned();
}

#[test]
fn a_backup_beside_a_writer_is_one_commit() {
    let (place, is_done) = (Place::new(), AtomicBool::new(false));
    let database = place.open();
    let people = commit(&database, |transaction| create_people(transaction, 2000));
    let copy_path = |number| place.folder.path().join(format!("copy{number}.db"));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in (2000..).take_while(|_| !is_done.load(Relaxed)) {
                commit(&database, |transaction| people.insert(transaction, &format!("p{number}"), &person(number, 0)));
            }
        });
        let backups = (0..4).try_for_each(|number| database.backup(copy_path(number)));
        is_done.store(true, Relaxed);
        backups.unwrap();
    });
    for number in 0..4 {
        let copy = Database::open(copy_path(number), &place.budget).unwrap();
        let report = copy.check().unwrap();
        assert_eq!(report.records(), 1999 + report.commit_number());
        let id = commit(&copy, |transaction| {
            transaction.collection("people")?.insert(transaction, "new", &person(u64::MAX, 0))
        });
        assert!(u64::from(id.get()) >= report.records());
    }
}

#[test]
fn a_backup_overwrites_nothing_and_leaves_nothing_partial() {
    let place = Place::new();
    let (database, target) = (place.open(), place.folder.path().join("copy.db"));
    commit(&database, |transaction| create_people(transaction, 10));
    assert_eq!(kind_of(database.backup(place.path())), ErrorKind::AlreadyExists);
    let missing_folder = database.backup(place.folder.path().join("missing/copy.db")).unwrap_err();
    assert!(missing_folder.to_string().contains("missing/copy.db"), "{missing_folder}");
    let cancelled = CancelToken::new();
    cancelled.cancel();
    assert_eq!(kind_of(database.backup_with_cancel_token(&target, &cancelled)), ErrorKind::Cancelled);
    assert_eq!(place.file_names(), ["test.db"]);

    place.open_as(OpenMode::ReadOnly).unwrap().backup(&target).unwrap();
    assert_eq!(place.file_names(), ["copy.db", "test.db"]);
    assert_eq!(target.metadata().unwrap().permissions(), place.path().metadata().unwrap().permissions());
    assert_eq!(Database::open(&target, &place.budget).unwrap().check().unwrap(), database.check().unwrap());
}

#[test]
fn compaction_returns_space_and_keeps_contents_and_handles() {
    let place = Place::new();
    let database = place.open();
    let keys = || (0..20_000_u32).map(u32::to_be_bytes);
    let keyspace = commit(&database, |transaction| transaction.create_keyspace("k"));
    commit(&database, |transaction| transaction.batch(keyspace, keys().map(|key| (key, Some([7; 200])))));
    let doomed = keys().filter(|key| key[3] % 16 != 0);
    commit(&database, |transaction| transaction.batch(keyspace, doomed.map(|key| (key, None::<&[u8]>))));

    let reader = place.open_as(OpenMode::ReadOnly).unwrap();
    assert_eq!(kind_of(reader.compact()), ErrorKind::ReadOnly);
    for handle in [&database, &reader] {
        let _open = handle.begin().unwrap();
        assert_eq!(kind_of(database.compact()), ErrorKind::Busy);
    }
    let (contents, bytes) = (pairs(&database.begin().unwrap(), keyspace), place.path().metadata().unwrap().len());
    database.compact().unwrap();
    assert!(place.path().metadata().unwrap().len() < bytes / 8);
    assert_eq!(pairs(&database.begin().unwrap(), keyspace), contents);
    assert_eq!(reader.check().unwrap().records(), 1250);
}
