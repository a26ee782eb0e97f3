//! Files damaged at random, and files whose checksums hold but whose records disagree.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::disk::{Disk, replace_file};
use super::size;
use super::workload::{self, Facts};
use crate::database::engine::NextLog;
use crate::database::engine::versions::WrittenKeys;
use crate::database::file::header::Header;
use crate::database::file::records::{LogItems, apply, group_head};
use crate::records::{Deletions, HasView, Scan, Space};
use crate::registry::mapping;
use crate::testing::assert_unused;
use crate::{Budget, Database, ErrorKind, OpenMode};

/// Enough for runs in several layers, and commits in the log.
const GENERATIONS: u64 = 5;

fn damage(file: &mut Vec<u8>, used: &[usize], random: &mut fastrand::Rng) {
    let page = *random.choice(used).unwrap();
    // A header, a catalog or a log begins with a page.
    let reach = random.choice([16, 128, 320, 4096]).unwrap();
    let at = page + random.usize(..reach);
    match random.u8(..16) {
        0 => file.truncate(at),
        1 => file[page..page + 4096].fill(random.choice([0, 0xff]).unwrap()),
        2 => random.fill(&mut file[at..(at + 64).min(page + 4096)]),
        3 => file.copy_within(page..page + 4096, *random.choice(used).unwrap()),
        4..8 => file[at] = random.u8(..),
        _ => file[at] ^= 1 << random.u8(..8),
    }
}

fn is_about_damage(error: &crate::Error) -> bool {
    matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::UnsupportedFormat)
}

/// The file after a clean close.
fn sound_file(disk: &Arc<Disk>, path: &std::path::Path) -> Vec<u8> {
    let database = disk.open(path, &workload::logging()).unwrap();
    (1..=GENERATIONS).for_each(|generation| workload::commit(&database, generation).unwrap());
    let layers = database.shared.engine.versions.latest().layers();
    assert!(layers.has_tail() && !layers.stored.is_empty());
    drop((layers, database));
    std::fs::read(path).unwrap()
}

/// What a reader and the check make of the file. Neither may be wrong in silence.
fn outcome(disk: &Disk, path: &std::path::Path, budget: &Budget) -> &'static str {
    let (open, mut facts) = (|| disk.builder().mode(OpenMode::ReadOnly).open(path, budget), Facts::new());
    let read = open().and_then(|database| workload::observe(&database.begin()?, &mut facts));
    let (checked, right) = (open().and_then(|database| database.check()), workload::expected(GENERATIONS));
    for error in read.as_ref().err().into_iter().chain(checked.as_ref().err()) {
        assert!(is_about_damage(error) && error.to_string().contains("damaged.db"), "{error:?}");
    }
    assert!(facts.is_subset(&right) && (read.is_err() || facts == right), "{:?}", facts.symmetric_difference(&right));
    match (read, checked) {
        (Ok(()), Ok(_)) => "harmless",
        (Ok(()), Err(_)) => "not read",
        (Err(_), Err(_)) => "an error",
        (Err(error), Ok(_)) => panic!("the check passed, and reading gave {error:?}"),
    }
}

#[test]
fn damage_is_an_error_that_names_the_file_and_never_a_wrong_answer() {
    let (folder, budget, mut outcomes) = (tempfile::tempdir().unwrap(), Budget::default(), BTreeMap::<_, u64>::new());
    for is_encrypted in [false, true] {
        let (disk, path) = (Arc::new(Disk::encrypted_if(is_encrypted)), folder.path().join("damaged.db"));
        let _ = std::fs::remove_file(&path);
        let mut sound = sound_file(&disk, &path);
        sound.resize(sound.len().next_multiple_of(4096), 0);
        let is_used = |&page: &usize| sound[page..page + 4096].iter().any(|&byte| byte != 0);
        let used: Vec<_> = (0..sound.len()).step_by(4096).filter(is_used).collect();
        let log_end = log_end(&sound);
        for seed in 0..size(750, 25_000) {
            println!("seed {seed}");
            let mut file = sound.clone();
            damage(&mut file, &used, &mut fastrand::Rng::with_seed(seed));
            // Losing the last commit together with the record that closed the log is what a crash does. And an empty
            // file is an empty database.
            let is_changed = |range: std::ops::Range<usize>| file.get(range.clone()) != sound.get(range);
            if file.is_empty()
                || file.len() == sound.len()
                    && is_changed(log_end.0..log_end.1)
                    && is_changed(log_end.1..log_end.1 + 28)
            {
                continue;
            }
            replace_file(&path, &file);
            *outcomes.entry(outcome(&disk, &path, &budget)).or_default() += 1;
            if seed % 4 == 0 {
                match disk.open_with(disk.builder().mode(OpenMode::Verified), &path, &budget) {
                    Ok(database) => {
                        workload::commit(&database, GENERATIONS + 1).unwrap();
                        assert_eq!(workload::verify(&database), GENERATIONS + 1);
                    }
                    Err(error) => assert!(is_about_damage(&error), "{error:?}"),
                }
            }
            assert_unused(&budget);
        }
    }
    assert_eq!(outcomes.len(), 3, "{outcomes:?}");
}

/// Where the last commit of a closed file's log begins, and where the closing record does.
fn log_end(file: &[u8]) -> (usize, usize) {
    let header = Header::decode(file).unwrap();
    let (mut starts, trailer_bytes) =
        (vec![header.log.offset as usize], if header.wrapped_key.is_some() { 16 } else { 4 });
    loop {
        let start = starts[starts.len() - 1];
        match u32::from_le_bytes(*file[start..].first_chunk().unwrap()) as usize {
            0 => return (starts[starts.len() - 2], start),
            body_len => starts.push(start + (28 + body_len + trailer_bytes).next_multiple_of(8)),
        }
    }
}

#[test]
fn any_flipped_bit_in_a_header_or_in_the_head_of_a_record_is_harmless_or_an_error() {
    let (folder, budget, disk) = (tempfile::tempdir().unwrap(), Budget::default(), Arc::<Disk>::default());
    let path = folder.path().join("damaged.db");
    let sound = sound_file(&disk, &path);
    let (last, closing) = log_end(&sound);
    let places = [
        (0..179, "harmless"),
        (4096..4275, "harmless"),
        (last..last + 28, "an error"),
        (closing..closing + 32, "harmless"),
    ];
    for (bytes, expected) in places {
        for at in bytes {
            let mut file = sound.clone();
            file[at] ^= 1 << (at % 8);
            replace_file(&path, &file);
            assert_eq!(outcome(&disk, &path, &budget), expected, "byte {at}");
        }
    }
}

#[test]
fn a_damaged_file_is_neither_copied_nor_compacted_though_its_blocks_are_cached() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.db");
    let database = Database::open(&path, &Budget::default()).unwrap();
    workload::commit(&database, 1).unwrap();
    database.shared.engine.empty_log(NextLog::AsNeeded).unwrap();
    workload::verify(&database);
    let mut file = std::fs::read(&path).unwrap();
    let at = file.windows(7).position(|bytes| bytes == b"10 of 1").unwrap();
    file[at] ^= 1;
    std::fs::write(&path, file).unwrap();

    assert_eq!(database.check().unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(database.compact().unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(database.backup(folder.path().join("copy.db")).unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[derive(Clone, Copy, Debug)]
enum Edit {
    RemoveFirst,
    Put(&'static [u8], &'static [u8]),
    ReplaceFirstValue(&'static [u8]),
    Counters(u32, u32),
}

/// Stores the change as no commit would.
fn edit(database: &Database, space: Space, edit: Edit) {
    let page = database.begin().unwrap().view().scan(space, Scan::all(), Deletions::Hidden).next().unwrap().unwrap();
    let (first_key, engine) = (page.iter().next().map_or(&[][..], |record| record.key()), &database.shared.engine);
    let (mut journal, mut state, mut items) =
        (engine.journal.lock(), engine.versions.latest().state(), LogItems::default());
    match edit {
        Edit::RemoveFirst => items.push(space, first_key, None),
        Edit::Put(key, value) => items.push(space, key, Some(value)),
        Edit::ReplaceFirstValue(value) => items.push(space, first_key, Some(value)),
        Edit::Counters(next_id, next_collection) => {
            (state.counters.next_id, state.counters.next_collection) = (next_id, next_collection)
        }
    }
    state.commit += 1;
    journal.log.append(engine.file(), &[&group_head(state.commit, state.counters), &items.bytes]).unwrap();
    journal.sync_log(&engine.storage, state.commit).unwrap();
    apply(&items.bytes, &mut journal.tail).unwrap();
    state.layers = journal.tail.over(&state.layers);
    engine.versions.publish(state, WrittenKeys::Unknown, engine.budget());
}

#[test]
fn the_check_names_each_disagreement_between_records() {
    use Edit::{Counters, Put, RemoveFirst, ReplaceFirstValue};
    const NINE: &[u8] = &9_i64.to_le_bytes();
    let open = || {
        let folder = tempfile::tempdir().unwrap();
        let database = Arc::<Disk>::default().open(&folder.path().join("edited.db"), &workload::logging()).unwrap();
        workload::commit(&database, 1).unwrap();
        (database, folder)
    };
    let (model, _folder) = open();
    let transaction = model.begin().unwrap();
    let definition = |kind, name| {
        let handle = crate::registry::directory::get(transaction.view(), kind, name).unwrap();
        handle.definition(transaction.view()).unwrap()
    };
    let values = definition(crate::table::Kind::Keyspace, "values");
    let rows = definition(crate::table::Kind::Table, "rows");
    let people = definition(crate::table::Kind::Collection, "people");
    let cases = [
        (values.rows(), RemoveFirst, "26 rows are counted as 27, in the keyspace \"values\""),
        (rows.rows(), RemoveFirst, "29 rows are counted as 30, in the table \"rows\""),
        (rows.indexes[0].entries(), RemoveFirst, "the index \"key\" disagrees with the rows"),
        (rows.indexes[0].entries(), ReplaceFirstValue(&[0]), "the index \"key\" disagrees with the rows"),
        (rows.indexes[0].counts(), ReplaceFirstValue(NINE), "the index \"key\" has a wrong count"),
        (people.indexes[0].entries(), ReplaceFirstValue(&[1, 0, 0, 0, 0, 0, 0, 0, 9]), "\"email\" disagrees"),
        (people.indexes[1].counts(), Put(b"extra", NINE), "\"team\" has a wrong count"),
        (mapping::forward(&people), RemoveFirst, "do not lead back to each other"),
        (mapping::backward(&people), ReplaceFirstValue(b"other"), "do not lead back to each other"),
        (mapping::total(&people), ReplaceFirstValue(NINE), "the count of external IDs is wrong"),
        (people.properties(), Put(b"c", &[5, 3]), "a document ID could be given out again"),
        (people.properties(), Put(b"c", &[40, 4]), "a field dictionary has the wrong length"),
        (Space::HISTORY, Counters(2, 1), "an ID could be given out again"),
        (Space::HISTORY, Counters(99, 0), "an ID could be given out again, in the collection"),
        (Space::NAMES, RemoveFirst, "the name is not listed"),
        (Space::DIRECTORY, RemoveFirst, "the collection's ID is not listed"),
        (Space::DEFINITIONS, RemoveFirst, "a name leads nowhere"),
        (Space(99 << 32), Put(b"stray", b""), "belong to nothing"),
    ];
    for (space, change, complaint) in cases {
        let (database, _folder) = open();
        edit(&database, space, change);
        let error = database.check().expect_err(complaint);
        assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains(complaint), "{complaint}: {error:?}");
    }
}
