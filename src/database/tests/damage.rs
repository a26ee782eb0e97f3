//! Files damaged at random, and files whose checksums hold but whose records disagree.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::disk::{Disk, replace_file};
use super::size;
use super::workload::{self, Facts};
use crate::database::redb::format::TableId;
use crate::records::{HasView, Space};
use crate::registry::mapping;
use crate::testing::assert_unused;
use crate::{Budget, Database, ErrorKind, OpenMode};

const GENERATIONS: u64 = 2;

fn damage(file: &mut Vec<u8>, used: &[usize], random: &mut fastrand::Rng) {
    let page = *random.choice(used).unwrap();
    // A page's structure is at its start.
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

#[test]
fn damage_never_yields_a_value_that_was_not_committed_and_the_check_finds_the_rest() {
    let (folder, budget, disk) = (tempfile::tempdir().unwrap(), Budget::default(), Arc::<Disk>::default());
    let path = folder.path().join("damaged.db");
    let database = disk.open(&path, &budget).unwrap();
    (1..=GENERATIONS).for_each(|generation| workload::commit(&database, generation).unwrap());
    drop(database);
    let (sound, right) = (std::fs::read(&path).unwrap(), workload::expected(GENERATIONS));
    let ever_committed: Facts = (1..=GENERATIONS).flat_map(workload::expected).collect();
    let is_used = |&page: &usize| sound[page..page + 4096].iter().any(|&byte| byte != 0);
    let used: Vec<_> = (0..sound.len()).step_by(4096).filter(is_used).collect();

    let mut outcomes = BTreeMap::<_, u64>::new();
    for seed in 0..size(1500, 50_000) {
        println!("seed {seed}");
        let (mut file, mut facts) = (sound.clone(), Facts::new());
        damage(&mut file, &used, &mut fastrand::Rng::with_seed(seed));
        replace_file(&path, &file);
        let open = || Database::builder().mode(OpenMode::ReadOnly).open(&path, &budget);
        let read = open().and_then(|database| workload::observe(&database.begin()?, &mut facts));
        assert!(facts.is_subset(&ever_committed), "{:?}", facts.difference(&ever_committed));
        let is_right = read.is_ok() && facts == right;
        let outcome = match open().and_then(|database| database.check()) {
            Ok(_) => {
                assert!(is_right, "the check passed, and reading gave {read:?}");
                "harmless"
            }
            Err(error) => {
                assert!(is_about_damage(&error), "{error:?}");
                if read.is_err() {
                    "an error"
                } else if is_right {
                    "not read"
                } else {
                    "missing or old"
                }
            }
        };
        *outcomes.entry(outcome).or_default() += 1;
        if seed % 4 == 0 {
            match Database::builder().mode(OpenMode::Verified).open(&path, &budget) {
                Ok(database) => {
                    workload::commit(&database, GENERATIONS + 1).unwrap();
                    assert_eq!(workload::verify(&database), GENERATIONS + 1);
                }
                Err(error) => assert!(is_about_damage(&error), "{error:?}"),
            }
        }
        assert_unused(&budget);
    }
    println!("{outcomes:?}");
    assert!(outcomes["an error"] > 0 && outcomes["not read"] > 0);
}

#[test]
fn a_damaged_file_is_neither_copied_nor_compacted_though_its_pages_are_cached() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.db");
    let database = Database::open(&path, &Budget::default()).unwrap();
    workload::commit(&database, 1).unwrap();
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
    /// With a good checksum.
    Put(&'static [u8], &'static [u8]),
    ReplaceFirstValue(&'static [u8]),
    /// The first value goes under another key as it is.
    Transplant(&'static [u8]),
}

fn edit(database: &Database, id: TableId, edit: Edit) {
    let engine = &database.shared.engine;
    let apply = || {
        let writing = engine.begin_write()?;
        let mut table = writing.open(id)?;
        let first = table.walk_from(&[])?.step()?.map(|(key, value)| (key.to_vec(), value.to_vec()));
        let (first_key, first_value) = first.unwrap_or_default();
        match edit {
            Edit::RemoveFirst => table.remove(&first_key)?,
            Edit::Put(key, value) => table.put(key, 1, value)?,
            Edit::ReplaceFirstValue(value) => table.put(&first_key, 1, value)?,
            Edit::Transplant(key) => table.replace(key, Some(&first_value), &mut Vec::new()).map(drop)?,
        }
        drop(table);
        writing.commit()
    };
    engine.guard(apply).unwrap();
}

#[test]
fn the_check_names_each_disagreement_between_records() {
    use Edit::{Put, RemoveFirst, ReplaceFirstValue, Transplant};
    use TableId::{Chunks, Records};
    const NINE: &[u8] = &9_i64.to_le_bytes();
    let open = || {
        let folder = tempfile::tempdir().unwrap();
        let database = Arc::<Disk>::default().open(&folder.path().join("edited.db"), &Budget::default()).unwrap();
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
        (Records(values.rows()), Transplant(b"moved"), "\"moved\" fails its checksum, in the keyspace \"values\""),
        (Records(values.rows()), RemoveFirst, "chunks belong to no value"),
        (Chunks(values.rows()), RemoveFirst, "chunks do not add up"),
        (Records(rows.rows()), RemoveFirst, "29 rows are counted as 30, in the table \"rows\""),
        (Records(rows.indexes[0].entries()), RemoveFirst, "the index \"key\" disagrees with the rows"),
        (Records(rows.indexes[0].entries()), ReplaceFirstValue(&[0]), "the index \"key\" disagrees with the rows"),
        (Records(rows.indexes[0].counts()), ReplaceFirstValue(NINE), "the index \"key\" has a wrong count"),
        (Records(people.indexes[0].entries()), ReplaceFirstValue(&[1, 0, 0, 0, 0, 0, 0, 0, 9]), "\"email\" disagrees"),
        (Records(people.indexes[1].counts()), Put(b"extra", NINE), "\"team\" has a wrong count"),
        (Records(mapping::forward(&people)), RemoveFirst, "do not lead back to each other"),
        (Records(mapping::backward(&people)), ReplaceFirstValue(b"other"), "do not lead back to each other"),
        (Records(mapping::total(&people)), ReplaceFirstValue(NINE), "the count of external IDs is wrong"),
        (Records(people.properties()), Put(b"c", &[5, 3]), "a document ID could be given out again"),
        (Records(people.properties()), Put(b"c", &[40, 4]), "a field dictionary has the wrong length"),
        (Records(Space::HISTORY), Put(b"c", &[2, 1]), "an ID could be given out again"),
        (Records(Space::HISTORY), Put(b"c", &[99, 0]), "an ID could be given out again, in the collection"),
        (Records(Space::NAMES), RemoveFirst, "the name is not listed"),
        (Records(Space::DIRECTORY), RemoveFirst, "the collection's ID is not listed"),
        (Records(Space::DEFINITIONS), RemoveFirst, "a name leads nowhere"),
        (Records(Space(99 << 32)), Put(b"stray", b""), "belong to nothing"),
    ];
    for (table, change, complaint) in cases {
        let (database, _folder) = open();
        edit(&database, table, change);
        let error = database.check().expect_err(complaint);
        assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains(complaint), "{complaint}: {error:?}");
    }
}
