//! The laws of committed data, in bytes, steps and layers. Law 9 is in `damage`, and a part of law 12 in `faults`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::disk::Disk;
use crate::budget::steps_of;
use crate::testing::assert_unused;
use crate::{Budget, Database, Document, ErrorKind, Keyspace, OpenMode, Row, Scan, Transaction};

const MIB: u64 = 1 << 20;
/// A key and its value.
const RECORD_BYTES: u64 = 108;

struct Place {
    folder: tempfile::TempDir,
    disk: Arc<Disk>,
    budget: Budget,
}

impl Place {
    /// Each law holds in the least budget, with and without a thread.
    fn each(test: impl Fn(&Self)) {
        for threads in [0, 1] {
            let budget = Budget::builder().memory(4 * MIB).background_threads(threads).build().unwrap();
            let place = Self { folder: tempfile::tempdir().unwrap(), disk: Arc::default(), budget };
            test(&place);
            assert!(place.budget.usage().peak_memory_bytes() <= 4 * MIB);
            assert_unused(&place.budget);
        }
    }

    fn open_as(&self, mode: OpenMode) -> Database {
        self.disk.open_with(Database::builder().mode(mode), &self.folder.path().join("laws.db"), &self.budget).unwrap()
    }

    fn open(&self) -> (Database, Keyspace) {
        let database = self.open_as(OpenMode::Create);
        let keyspace =
            database.transact(|transaction| transaction.keyspace("k").or_else(|_| transaction.create_keyspace("k")));
        (database, keyspace.unwrap())
    }

    fn file_bytes(&self) -> u64 {
        self.folder.path().join("laws.db").metadata().unwrap().len()
    }

    fn written_bytes(&self) -> u64 {
        self.budget.wait_for_background();
        self.disk.take_counts().0
    }
}

fn key(number: u64) -> [u8; 8] {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes()
}

fn stage(transaction: &mut Transaction, keyspace: Keyspace, numbers: impl Iterator<Item = u64>) -> crate::Result<()> {
    let mut value = [0; 100];
    numbers.into_iter().try_for_each(|number| {
        fastrand::Rng::with_seed(number).fill(&mut value);
        transaction.put(keyspace, key(number), value)
    })
}

fn put(database: &Database, keyspace: Keyspace, numbers: impl Iterator<Item = u64> + Clone) {
    database.transact(|transaction| stage(transaction, keyspace, numbers.clone())).unwrap();
}

fn layer_count(database: &Database) -> usize {
    database.budget().wait_for_background();
    database.shared.engine.versions.latest().layers().stored.len()
}

#[test]
fn law_7_what_is_aborted_or_dropped_leaves_nothing_behind() {
    Place::each(|place| {
        let (database, keyspace) = place.open();
        put(&database, keyspace, 0..100_000);
        let round = |commits: bool| {
            let mut transaction = database.begin().unwrap();
            let (table, collection) =
                (transaction.create_table("t").unwrap(), transaction.create_collection("c").unwrap());
            table.append(&mut transaction, Row::new("")).unwrap();
            collection.put(&mut transaction, "a", &Document::new().with("field", 1)).unwrap();
            if commits {
                transaction.commit().unwrap();
                database
                    .transact(|transaction| transaction.drop_table(table).and(transaction.drop_collection(collection)))
                    .unwrap();
            }
        };
        (0..1000).for_each(|number| round(number % 10 == 0));
        assert!(database.shared.family.next_row_ids.lock().is_empty());
        assert_eq!(database.shared.registry.next_collection(), 100);
        let (_, before) = (place.budget.wait_for_background(), place.budget.usage().memory_bytes());
        (0..1000).for_each(|_| round(false));
        assert!(place.budget.usage().memory_bytes() <= before + (64 << 10));
    });
}

#[test]
fn law_7_a_reader_of_a_dropped_collection_keeps_its_fields() {
    Place::each(|place| {
        let (database, document) = (place.open().0, Document::new().with("salary", 1));
        let people = database.transact(|transaction| transaction.create_collection("people")).unwrap();
        let mut older = database.begin().unwrap();
        database.transact(|transaction| people.put(transaction, "b", &document)).unwrap();
        let reader = database.begin().unwrap();
        database.transact(|transaction| transaction.drop_collection(people)).unwrap();
        people.put(&mut older, "x", &Document::new().with("age", 2)).unwrap();
        assert_eq!(people.get(&reader, "b").unwrap().unwrap().document(), &document);
        assert_eq!(older.commit().unwrap_err().kind(), ErrorKind::Conflict);
    });
}

#[test]
fn law_8_small_commits_go_on_at_every_step_of_a_large_one_which_writes_little_in_its_turn() {
    Place::each(|place| {
        let ((database, keyspace), mut small_commits) = (place.open(), 0);
        let mut transaction = database.begin().unwrap();
        stage(&mut transaction, keyspace, 0..200_000).unwrap();
        let mut stored_bytes = 0;
        let beside = |_| {
            small_commits += 1;
            put(&database, keyspace, std::iter::once(u64::MAX - small_commits));
            stored_bytes = database.shared.engine.storage.room.lock().free.used_bytes();
        };
        assert_eq!(transaction.commit_with_progress(beside).unwrap().commit_number(), small_commits + 2);
        // All its runs were there at the last report, which comes before it takes the journal.
        assert!(small_commits >= 4 && stored_bytes > 200_000 * RECORD_BYTES);
    });
}

#[test]
fn law_10_opening_reads_little_after_a_crash_too_and_a_reader_writes_nothing() {
    Place::each(|place| {
        let (database, keyspace) = place.open();
        put(&database, keyspace, 0..150_000);
        (0..100).for_each(|number| put(&database, keyspace, number..number + 5));
        let (copy, _) = (place.folder.path().join("crashed.db"), place.written_bytes());
        std::fs::copy(database.path(), &copy).unwrap();
        for mode in [OpenMode::ReadOnly, OpenMode::Existing] {
            place.disk.read_bytes.store(0, Relaxed);
            let reader = place
                .disk
                .open_with(place.disk.builder().mode(mode), &copy, &place.budget)
                .unwrap()
                .begin_read()
                .unwrap();
            assert_eq!(reader.count(reader.keyspace("k").unwrap()).unwrap(), 150_000);
            assert!(place.disk.read_bytes.load(Relaxed) < 400 << 10);
            drop(reader);
            assert!(mode != OpenMode::ReadOnly || place.disk.take_counts() == (0, 0));
        }
    });
}

#[test]
fn law_10_a_reader_in_the_least_budget_follows_a_log_that_was_written_in_a_large_one() {
    Place::each(|place| {
        let path = place.folder.path().join("laws.db");
        let database = place.disk.open(&path, &Budget::builder().memory(256 * MIB).build().unwrap()).unwrap();
        let keyspace = database.transact(|transaction| transaction.create_keyspace("k")).unwrap();
        let mut keys = 0;
        while database.shared.engine.journal.lock().tail_items < 50_000 {
            put(&database, keyspace, keys..keys + 2000);
            keys += 2000;
        }
        let reader = place.open_as(OpenMode::ReadOnly).begin_read().unwrap();
        assert_eq!(
            reader.scan(reader.keyspace("k").unwrap(), Scan::all()).pairs().map(Result::unwrap).count() as u64,
            keys
        );
    });
}

#[test]
fn law_11_the_file_follows_live_data_and_an_old_reader_holds_only_what_it_sees() {
    const KEYS: u64 = 60_000;
    Place::each(|place| {
        let (database, keyspace) = place.open();
        put(&database, keyspace, 0..KEYS);
        assert!(place.file_bytes() < KEYS * RECORD_BYTES / 10 * 12);
        let readers = [database.begin_read().unwrap(), place.open_as(OpenMode::ReadOnly).begin_read().unwrap()];
        for round in 0..150 {
            put(&database, keyspace, (0..4000).map(|at| (round * 7919 + at * 13) % KEYS));
            assert!(place.file_bytes() < 4 * KEYS * RECORD_BYTES + 32 * MIB, "round {round}");
            place.disk.take_counts();
        }
        for reader in readers {
            assert_eq!(
                reader.scan(reader.keyspace("k").unwrap(), Scan::all()).pairs().map(Result::unwrap).count() as u64,
                KEYS
            );
        }
    });
}

#[test]
fn law_11_what_is_deleted_comes_back_without_a_compaction_however_few_records_say_so() {
    Place::each(|place| {
        let (database, keyspace) = place.open();
        let mut value = vec![0; 500_000];
        fastrand::Rng::with_seed(0).fill(&mut value);
        database
            .transact(|transaction| transaction.batch(keyspace, (0..100_u8).map(|key| ([key], Some(&value)))))
            .unwrap();
        database
            .transact(|transaction| transaction.batch(keyspace, (0..98_u8).map(|key| ([key], None::<&[u8]>))))
            .unwrap();
        for _ in 0..12 {
            let (database, keyspace) = (&database, keyspace);
            put(database, keyspace, 0..5000);
            place.written_bytes();
        }
        drop(database);
        assert!(place.file_bytes() < 25 * MIB, "{}", place.file_bytes());
    });
}

#[test]
fn law_12_on_a_full_disk_reads_go_on_and_a_drop_makes_room() {
    Place::each(|place| {
        let (database, keyspace) = place.open();
        let other = database.transact(|transaction| transaction.create_keyspace("other")).unwrap();
        put(&database, keyspace, 0..100_000);
        place.budget.wait_for_background();
        *place.disk.capacity.lock() = Some(place.file_bytes());
        let fill =
            |numbers: std::ops::Range<u64>| database.transact(|transaction| stage(transaction, other, numbers.clone()));
        assert_eq!(fill(0..40_000).unwrap_err().kind(), ErrorKind::DiskFull);
        let refusal = (0..100_000).find_map(|number| fill(number..number + 1).err());
        assert_eq!(refusal.map(|error| error.kind()), Some(ErrorKind::DiskFull));
        assert!(database.begin().unwrap().get(keyspace, key(7)).unwrap().is_some());
        database.transact(|transaction| transaction.drop_keyspace(keyspace)).unwrap();
        fill(0..40_000).unwrap();
        assert_eq!(database.check().unwrap().records(), 40_000);
    });
}

#[test]
fn law_13_layers_stay_few_after_many_commits_and_after_many_short_openings() {
    Place::each(|place| {
        // The worst case: the thread never gets to a merge before the database closes.
        let (release, released) = std::sync::mpsc::channel::<()>();
        if place.budget.settings().background_threads > 0 {
            place.budget.submit_unawaited(move || _ = released.recv());
        }
        for opening in 0..120 {
            let (database, keyspace) = place.open();
            put(&database, keyspace, opening * 700..(opening + 1) * 700);
            assert!(database.shared.engine.versions.latest().layers().stored.len() <= 8, "opening {opening}");
        }
        drop(release);
        let (database, keyspace) = place.open();
        for commit in 0..40 {
            put(&database, keyspace, commit * 3000..(commit + 1) * 3000);
            assert!(layer_count(&database) <= 8, "commit {commit}");
        }
    });
}

#[test]
fn law_13_reads_that_keep_passing_layers_get_them_merged_even_for_the_open_reader() {
    let (folder, budget) = (tempfile::tempdir().unwrap(), Budget::default());
    let database = Arc::<Disk>::default().open(&folder.path().join("laws.db"), &budget).unwrap();
    let keyspace = database.transact(|transaction| transaction.create_keyspace("k")).unwrap();
    put(&database, keyspace, 0..60_000);
    database.compact().unwrap();
    put(&database, keyspace, 60_000..70_000);
    let reader = database.begin_read().unwrap();
    let steps = || {
        steps_of(|| {
            (0..20_000).for_each(|number| {
                assert!(reader.scan(keyspace, Scan::all().after(key(number)).limit(1)).all(|page| page.is_ok()))
            })
        })
    };
    assert!(layer_count(&database) > 1);
    let before = steps();
    (0..4).for_each(|_| _ = steps());
    assert!(layer_count(&database) == 1 && steps() < before / 4 * 3);
}

#[test]
fn law_13_a_queue_does_not_pass_its_committed_deletions_again() {
    Place::each(|place| {
        let (database, queue) = place.open();
        database
            .transact(|transaction| {
                transaction.batch(queue, (0..40_000_u64).map(|job| (job.to_be_bytes(), Some("job"))))
            })
            .unwrap();
        let mut steps = 0;
        for round in 0..600_u64 {
            let mut transaction = database.begin().unwrap();
            let mut first = None;
            steps += steps_of(|| first = transaction.scan(queue, Scan::all().limit(1)).pairs().next());
            assert_eq!(first.unwrap().unwrap().0, (round * 50).to_be_bytes());
            (round * 50..(round + 1) * 50).for_each(|job| transaction.delete(queue, job.to_be_bytes()).unwrap());
            transaction.commit().unwrap();
        }
        assert!(steps < 600 * 2000, "{steps} steps, where passing them all takes nine million");
    });
}

#[test]
fn law_14_a_commit_writes_its_own_bytes_and_a_drop_or_a_clear_next_to_none() {
    Place::each(|place| {
        let (database, keyspace) = place.open();
        put(&database, keyspace, 0..150_000);
        place.written_bytes();
        put(&database, keyspace, 0..1);
        assert!(place.written_bytes() < 256);
        put(&database, keyspace, 0..1000);
        assert!(place.written_bytes() < 2 * 1000 * RECORD_BYTES + 2 * MIB, "the first run may meet the definitions");
        (0..200).for_each(|commit| put(&database, keyspace, commit * 200..(commit + 1) * 200));
        assert!(place.written_bytes() < 12 * 40_000 * RECORD_BYTES);
        database.transact(|transaction| transaction.clear(keyspace)).unwrap();
        assert!(place.written_bytes() < 128 << 10);
        put(&database, keyspace, 0..50_000);
        place.written_bytes();
        database.transact(|transaction| transaction.drop_keyspace(keyspace)).unwrap();
        assert!(place.written_bytes() < 128 << 10);
    });
}

#[test]
fn a_temporary_database_has_no_name_and_writes_nothing_until_memory_is_short() {
    let folder = tempfile::tempdir().unwrap();
    let budget = Budget::builder().memory(4 * MIB).temp_dir(folder.path()).build().unwrap();
    let database = Database::temporary(&budget).unwrap();
    let (keyspace, file) =
        (database.transact(|transaction| transaction.create_keyspace("k")).unwrap(), database.shared.engine.file());
    put(&database, keyspace, 0..100);
    assert_eq!(file.len().unwrap(), 0);
    database
        .transact(|transaction| {
            transaction.batch(keyspace, (0..50_000_u32).map(|key| (key.to_be_bytes(), Some("confidential"))))
        })
        .unwrap();
    let (_, mut bytes) = (budget.wait_for_background(), vec![0; file.len().unwrap() as usize]);
    file.read(0, &mut bytes).unwrap();
    assert!(bytes.len() > 500_000 && !bytes.windows(12).any(|bytes| bytes == b"confidential"));
    assert_eq!((folder.path().read_dir().unwrap().count(), database.check().unwrap().records()), (0, 50_100));
}

#[test]
fn law_14_a_range_deletion_writes_next_to_nothing_however_wide() {
    Place::each(|place| {
        let (database, keyspace) = place.open();
        put(&database, keyspace, 0..150_000);
        place.written_bytes();
        database.transact(|transaction| transaction.delete_range(keyspace, Scan::range([1], [255]))).unwrap();
        assert!(place.written_bytes() < MIB);
    });
}

#[test]
fn counting_after_every_put_is_linear_even_with_rollbacks() {
    let steps = |puts: u64| {
        let database = Database::temporary(&Budget::default()).unwrap();
        let keyspace = database.transact(|transaction| transaction.create_keyspace("k")).unwrap();
        put(&database, keyspace, 0..100);
        let mut transaction = database.begin().unwrap();
        steps_of(|| {
            for number in 0..puts {
                stage(&mut transaction, keyspace, number..=number).unwrap();
                let savepoint = transaction.savepoint().unwrap();
                transaction.put(keyspace, "undone", "").and_then(|()| transaction.rollback_to(savepoint)).unwrap();
                transaction.release(savepoint).unwrap();
                assert_eq!(transaction.count(keyspace).unwrap(), (number + 1).max(100));
            }
        })
    };
    assert!(steps(4000) < 6 * steps(1000));
}

#[test]
fn law_7_a_large_commit_that_is_refused_at_the_end_gives_its_disk_back() {
    Place::each(|place| {
        let (database, keyspace) = place.open();
        let mut loser = database.begin().unwrap();
        stage(&mut loser, keyspace, 0..150_000).unwrap();
        let refused = loser.commit_with_progress(|progress| {
            if progress.done() == progress.total() {
                put(&database, keyspace, 0..1);
            }
        });
        assert!(refused.unwrap_err().kind() == ErrorKind::Conflict && place.file_bytes() < 6 * MIB);
    });
}
