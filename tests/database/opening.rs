//! Opening files that are missing, foreign, in use, or left by a crash.

use overspill::{Database, ErrorKind, OpenMode};

use crate::support::{Place, commit, create_people, kind_of, person};

const MODES: [OpenMode; 4] = [OpenMode::Create, OpenMode::Existing, OpenMode::Verified, OpenMode::ReadOnly];

#[test]
fn only_one_mode_creates_a_missing_file() {
    let place = Place::new();
    for mode in [OpenMode::Existing, OpenMode::Verified, OpenMode::ReadOnly] {
        assert_eq!(kind_of(place.open_as(mode)), ErrorKind::NotFound);
    }
    assert_eq!(place.file_names(), [""; 0]);
    drop(place.open());
    assert_eq!(place.file_names(), ["test.db"]);
    let usual = std::fs::File::create(place.folder.path().join("usual")).unwrap();
    assert_eq!(place.path().metadata().unwrap().permissions(), usual.metadata().unwrap().permissions());
    assert_eq!(place.open_as(OpenMode::ReadOnly).unwrap().check().unwrap().commit_number(), 0);
}

#[test]
fn of_those_who_create_one_file_at_once_one_gets_it() {
    let place = Place::new();
    let results = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| place.open_as(OpenMode::Create))).map(|opener| opener.join().unwrap())
    });
    let refusals: Vec<_> = results.iter().filter_map(|result| Some(result.as_ref().err()?.kind())).collect();
    assert_eq!(refusals, [ErrorKind::Busy; 3]);
    assert_eq!(place.file_names(), ["test.db"]);
}

#[test]
fn a_file_of_another_kind_is_refused_and_left_alone() {
    let (place, text) = (Place::new(), "id,name\n1,Ada\n".repeat(100));
    std::fs::write(place.path(), &text).unwrap();
    for mode in MODES {
        assert_eq!(kind_of(place.open_as(mode)), ErrorKind::UnsupportedFormat);
    }
    assert_eq!(std::fs::read_to_string(place.path()).unwrap(), text);
    place.assert_budget_was_kept_and_returned();
}

#[test]
fn an_unknown_version_and_a_foreign_redb_file_are_refused() {
    for (table, complaint) in [("overspill", "has format version 2"), ("other", "not an Overspill database")] {
        let place = Place::new();
        let file = redb::Database::create(place.path()).unwrap();
        let write = file.begin_write().unwrap();
        let table = redb::TableDefinition::<&[u8], &[u8]>::new(table);
        write.open_table(table).unwrap().insert(&b"format"[..], &[0, 0, 0, 2][..]).unwrap();
        write.commit().unwrap();
        drop(file);
        for mode in MODES {
            let error = place.open_as(mode).unwrap_err();
            assert!(error.kind() == ErrorKind::UnsupportedFormat && error.to_string().contains(complaint), "{error:?}");
        }
    }
}

#[test]
fn a_reader_follows_a_writers_commits_and_new_fields_and_cannot_write() {
    let place = Place::new();
    let (writer, reader) = (place.open(), place.open_as(OpenMode::ReadOnly).unwrap());
    let people = commit(&writer, |transaction| create_people(transaction, 1));
    let mut early = reader.begin().unwrap();
    let read = early.collection("people").unwrap();
    assert!(read.get(&early, "p0").unwrap().is_some());

    let document = person(1, 1).with("new field", true);
    commit(&writer, |transaction| people.insert(transaction, "p1", &document));
    assert_eq!(read.get(&reader.begin().unwrap(), "p1").unwrap().unwrap().document(), &document);
    assert_eq!(read.get(&early, "p1").unwrap(), None);
    assert_eq!(kind_of(read.delete(&mut early, "p0")), ErrorKind::ReadOnly);
    assert_eq!(kind_of(early.create_keyspace("k")), ErrorKind::ReadOnly);
}

#[test]
fn readers_get_into_a_file_that_a_crash_left_and_write_nothing() {
    let (live, crashed) = (Place::new(), Place::new());
    let writer = live.open();
    commit(&writer, |transaction| create_people(transaction, 2000));
    live.budget.wait_for_background();
    std::fs::copy(live.path(), crashed.path()).unwrap();
    let read = || crashed.open_as(OpenMode::ReadOnly).as_ref().map(Database::check).unwrap().unwrap().records();
    let counts = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(read)).map(|reader| reader.join().unwrap()));
    assert_eq!(counts, [2000; 4]);
    assert!(std::fs::read(crashed.path()).unwrap() == std::fs::read(live.path()).unwrap());
}

#[test]
fn a_writer_recovers_a_file_while_readers_open_it() {
    let live = Place::new();
    let writer = live.open();
    commit(&writer, |transaction| create_people(transaction, 2000));
    live.budget.wait_for_background();
    for round in 0..12 {
        let crashed = Place::new();
        std::fs::copy(live.path(), crashed.path()).unwrap();
        std::thread::scope(|scope| {
            let readers = [(); 2].map(|()| scope.spawn(|| crashed.open_as(OpenMode::ReadOnly)));
            std::thread::sleep(std::time::Duration::from_micros(500 * round));
            let restarted = crashed.open_as(MODES[round as usize % 3]).unwrap();
            readers.into_iter().for_each(|reader| drop(reader.join().unwrap().unwrap()));
            assert_eq!(kind_of(crashed.open_as(OpenMode::Existing)), ErrorKind::Busy);
            drop(restarted);
        });
    }
}

#[cfg(unix)]
#[test]
fn a_file_that_was_deleted_moved_or_replaced_takes_no_commit_and_no_upkeep() {
    use std::fs::{copy, remove_file, rename};
    type Displace = fn(&std::path::Path, &std::path::Path) -> std::io::Result<()>;
    let displacements: [Displace; 3] = [
        |path, _| remove_file(path),
        |path, other| rename(path, other),
        |path, other| copy(path, other).and_then(|_| rename(other, path)),
    ];
    for displace in displacements {
        let place = Place::new();
        let (database, reader) = (place.open(), place.open_as(OpenMode::ReadOnly).unwrap());
        let people = commit(&database, |transaction| create_people(transaction, 1));
        let [halfway, afterward] = [1, 2].map(|number| {
            let mut transaction = database.begin().unwrap();
            people.insert(&mut transaction, &number.to_string(), &person(number, 0)).unwrap();
            transaction
        });
        let mut once = Some(|| displace(&place.path(), &place.folder.path().join("other")).unwrap());
        let refusals = [
            halfway.commit_with_progress(|_| once.take().into_iter().for_each(|displace| displace())).map(drop),
            afterward.commit().map(drop),
            database.check().map(drop),
            reader.check().map(drop),
            database.backup(place.folder.path().join("copy")),
            database.compact(),
        ];
        for error in refusals.map(Result::unwrap_err) {
            assert_eq!(error.kind(), ErrorKind::NeedsReopen);
            assert!(error.to_string().contains("test.db was deleted, moved or replaced"), "{error}");
        }
        assert_eq!(people.count(&database.begin().unwrap()).unwrap(), 1);
        assert!(place.file_names().iter().all(|name| name == "test.db" || name == "other"));
    }
}

#[test]
fn only_the_opening_that_created_a_file_removes_it_and_only_before_any_commit() {
    let place = Place::new();
    let database = place.open();
    let mut late = database.begin().unwrap();
    late.create_keyspace("late").unwrap();
    assert!(database.remove_if_unused().unwrap() && !place.path().exists());
    assert_eq!(kind_of(late.commit()), ErrorKind::NeedsReopen);

    drop(place.open());
    assert!(!place.open().remove_if_unused().unwrap() && place.path().exists());
    std::fs::remove_file(place.path()).unwrap();

    let database = place.open();
    commit(&database, |transaction| transaction.create_keyspace("kept"));
    assert!(!database.remove_if_unused().unwrap() && place.path().exists());
}
