//! Names, handles, receipts, large values and cancellation.

use std::panic::{AssertUnwindSafe, catch_unwind};

use overspill::{
    Budget, CancelToken, Database, ErrorKind, IndexKey, Page, Progress, Result, Row, RowId, Scan, Transaction,
    Uniqueness,
};

use crate::support::{Place, add_index, commit, create_people, in_memory_and_spilled, kind_of, pairs, size};

#[test]
fn creating_renaming_clearing_and_dropping_roll_back() {
    in_memory_and_spilled(|place, after_write| {
        let database = place.open();
        let (keyspace, table, people) = commit(&database, |transaction| {
            let keyspace = transaction.create_keyspace("same")?;
            transaction.put(keyspace, "k", vec![1; 100_000])?;
            Ok((keyspace, transaction.create_table("same")?, create_people(transaction, 2)?))
        });
        let change = |transaction: &mut Transaction| -> Result<_> {
            assert_eq!(kind_of(transaction.create_table("same")), ErrorKind::AlreadyExists);
            transaction.rename_table(table, "renamed")?;
            let new = transaction.create_table("same")?;
            assert_eq!(kind_of(transaction.rename_table(new, "renamed")), ErrorKind::AlreadyExists);
            transaction.clear(keyspace)?;
            transaction.rename_keyspace(keyspace, "emptied")?;
            transaction.drop_collection(people)?;
            after_write(transaction);
            assert_eq!(database.begin()?.table_names()?, ["same"]);
            Ok(new)
        };
        commit(&database, |transaction| {
            let savepoint = transaction.savepoint()?;
            let new = change(transaction)?;
            transaction.rollback_to(savepoint)?;
            assert_ne!(transaction.create_table("later")?, new);
            assert_eq!(kind_of(new.count(transaction)), ErrorKind::InvalidHandle);
            transaction.drop_table(transaction.table("later")?)
        });
        assert_eq!(database.check().unwrap().records(), 3);

        commit(&database, change);
        let transaction = database.begin().unwrap();
        assert_eq!(transaction.table_names().unwrap(), ["renamed", "same"]);
        assert_eq!(transaction.table("renamed").unwrap(), table);
        assert_eq!(transaction.keyspace("emptied").unwrap(), keyspace);
        assert_eq!(kind_of(transaction.collection("people")), ErrorKind::NotFound);
        assert_eq!(kind_of(people.count(&transaction)), ErrorKind::InvalidHandle);
        assert_eq!(database.check().unwrap().records(), 0);
    });
}

#[test]
fn a_handle_of_another_database_is_refused() {
    let places = [Place::new(), Place::new()];
    let [one, other] = [0, 1].map(|number| places[number].open());
    let [keyspace, _] = [&one, &other].map(|database| commit(database, |transaction| transaction.create_keyspace("k")));
    assert_eq!(kind_of(other.begin().unwrap().put(keyspace, "k", "v")), ErrorKind::InvalidHandle);
}

#[test]
fn a_keyspace_is_counted_with_the_transactions_own_writes() {
    in_memory_and_spilled(|place, after_write| {
        let database = place.open();
        let keyspace = commit(&database, |transaction| transaction.create_keyspace("k"));
        commit(&database, |transaction| transaction.batch(keyspace, ["a", "b", "c"].map(|key| (key, Some("")))));
        let mut transaction = database.begin().unwrap();
        let before = transaction.snapshot().unwrap();
        let changes = [("a", Some("1")), ("b", None), ("d", Some("")), ("e", Some("")), ("never", None)];
        transaction.batch(keyspace, changes).unwrap();
        after_write(&mut transaction);
        assert_eq!((before.count(keyspace).unwrap(), transaction.count(keyspace).unwrap()), (3, 4));
        transaction.clear(keyspace).unwrap();
        assert_eq!(transaction.count(keyspace).unwrap(), 0);
    });
}

#[test]
fn a_transaction_that_wrote_nothing_takes_no_commit_number() {
    in_memory_and_spilled(|place, after_write| {
        let database = place.open();
        let keyspace = commit(&database, |transaction| transaction.create_keyspace("k"));
        let mut undone = database.begin().unwrap();
        let savepoint = undone.savepoint().unwrap();
        undone.put(keyspace, "k", "v").unwrap();
        after_write(&mut undone);
        undone.rollback_to(savepoint).unwrap();
        assert_eq!(undone.commit().unwrap().commit_number(), 1);
        assert_eq!(database.begin().unwrap().commit().unwrap().commit_number(), 1);
    });
}

#[test]
fn large_values_are_compressed_replaced_and_read_under_a_smaller_budget() {
    let place = Place::with_memory(64 << 20);
    let mut noise = vec![0; 300_000];
    fastrand::Rng::with_seed(0).fill(&mut noise);
    let largest = vec![7; place.budget.record_limit_bytes() as usize - 1];
    let values = [&noise[..32 << 10], &noise[..(32 << 10) + 1], &noise, &largest];
    for shift in 0..2 {
        commit(&place.open(), |transaction| {
            let keyspace = transaction.keyspace("k").or_else(|_| transaction.create_keyspace("k"))?;
            transaction.batch(keyspace, (0..4).map(|key| ([key as u8], Some(values[(key + 1 - shift) % 4]))))
        });
    }
    assert!(place.path().metadata().unwrap().len() < 4 << 20);

    let database = Database::open(place.path(), &Budget::builder().memory(4 << 20).build().unwrap()).unwrap();
    let transaction = database.begin().unwrap();
    assert!(pairs(&transaction, transaction.keyspace("k").unwrap()).iter().map(|(_, value)| &value[..]).eq(values));
    assert_eq!(database.check().unwrap().records(), 4);
}

#[test]
fn a_page_after_deleting_nearly_everything_is_bounded_and_resumes() {
    let (place, keys) = (Place::with_memory(4 << 20), size(100_000, 1_000_000));
    let database = place.open();
    let keyspace = commit(&database, |transaction| transaction.create_keyspace("k"));
    commit(&database, |transaction| transaction.batch(keyspace, (0..keys).map(|key| (key.to_be_bytes(), Some("v")))));
    let mut transaction = database.begin().unwrap();
    (0..keys - 1).for_each(|key| transaction.delete(keyspace, key.to_be_bytes()).unwrap());

    let first_page = |transaction: &Transaction, scan| transaction.scan(keyspace, scan).next().unwrap().unwrap();
    let page = first_page(&transaction, Scan::all());
    assert!(page.is_empty());
    assert_eq!(page.resume().unwrap(), (Page::MAX_RECORDS as u64 - 1).to_be_bytes());
    let next = first_page(&transaction, Scan::all().after(page.resume().unwrap()));
    assert_eq!(next.resume().unwrap(), (2 * Page::MAX_RECORDS as u64 - 1).to_be_bytes());
    assert_eq!(pairs(&transaction, keyspace), [((keys - 1).to_be_bytes().to_vec(), b"v".to_vec())]);
    transaction.commit().unwrap();
    let page = first_page(&database.begin().unwrap(), Scan::all());
    assert_eq!((page.len(), page.resume()), (1, None));
}

#[test]
fn a_cancelled_index_build_stops_at_once_and_leaves_no_index() {
    in_memory_and_spilled(|place, after_write| {
        let database = place.open();
        let mut transaction = database.begin().unwrap();
        let (people, table) = (create_people(&mut transaction, 10).unwrap(), transaction.create_table("t").unwrap());
        (0..2000).for_each(|id| table.put(&mut transaction, RowId::new(id), Row::new("row")).unwrap());
        after_write(&mut transaction);

        let (token, mut last_visited) = (CancelToken::new(), 0);
        transaction.set_cancel_token(token.clone());
        let built = table.build_index(&mut transaction, "late", Uniqueness::Plain, |index, id, row| {
            last_visited = id.get();
            if last_visited == 700 {
                token.cancel();
            }
            Ok(Some(IndexKey::new(index, row.data())))
        });
        assert_eq!((kind_of(built), last_visited), (ErrorKind::Cancelled, 700));
        assert_eq!(kind_of(add_index(&mut transaction, people, "age", Uniqueness::Plain)), ErrorKind::Cancelled);

        transaction.set_cancel_token(CancelToken::new());
        assert!(table.indexes(&transaction).unwrap().is_empty());
        transaction.commit().unwrap();
        assert_eq!(database.check().unwrap().index_entries(), 20);
    });
}

#[test]
fn a_commit_cancelled_at_any_report_stops_there_and_changes_nothing() {
    in_memory_and_spilled(|place, after_write| {
        let database = place.open();
        for cancelled_at in 0.. {
            let (mut transaction, token, mut reports) = (database.begin().unwrap(), CancelToken::new(), Vec::new());
            create_people(&mut transaction, 300).unwrap();
            for name in 0..12 {
                let keyspace = transaction.create_keyspace(&name.to_string()).unwrap();
                transaction.batch(keyspace, (0..100_u8).map(|key| ([key], Some([key; 6000])))).unwrap();
            }
            after_write(&mut transaction);
            transaction.set_cancel_token(token.clone());
            let result = transaction.commit_with_progress(|progress| {
                if reports.len() == cancelled_at {
                    token.cancel();
                }
                reports.push(progress);
            });
            if !token.is_cancelled() {
                assert_eq!(result.unwrap().commit_number(), 1);
                assert!(cancelled_at > 1 && reports.is_sorted_by_key(Progress::done));
                assert_eq!(reports[cancelled_at - 1].done(), reports[0].total());
                break;
            }
            assert_eq!(kind_of(result), ErrorKind::Cancelled);
            assert!(reports.len() <= cancelled_at + 2);
            assert_eq!(database.check().unwrap().commit_number(), 0);
        }
    });
}

#[test]
fn a_cancel_that_races_the_commit_point_is_reported_truthfully() {
    let place = Place::new();
    let database = place.open();
    for round in 0..30 {
        let (mut transaction, token) = (database.begin().unwrap(), CancelToken::new());
        transaction.create_keyspace(&round.to_string()).unwrap();
        transaction.set_cancel_token(token.clone());
        let result = std::thread::scope(|scope| {
            transaction.commit_with_progress(|progress| {
                if progress.done() == progress.total() {
                    scope.spawn(|| token.cancel());
                }
            })
        });
        let is_there = database.begin().unwrap().keyspace(&round.to_string()).is_ok();
        assert_eq!(result.err().map(|error| error.kind()), (!is_there).then_some(ErrorKind::Cancelled));
    }
}

#[test]
fn a_report_holds_up_no_other_commit_and_one_that_panics_breaks_nothing() {
    for value_bytes in [1, 3 << 20] {
        let place = Place::new();
        let database = place.open();
        let mut first = database.begin().unwrap();
        let keyspace = first.create_keyspace("first").unwrap();
        first.put(keyspace, "key", vec![0; value_bytes]).unwrap();
        let report = |_| std::panic::panic_any(commit(&database, |transaction| transaction.create_keyspace("other")));
        let panic = catch_unwind(AssertUnwindSafe(|| first.commit_with_progress(report))).unwrap_err();
        assert!(panic.is::<overspill::Keyspace>());
        commit(&database, |transaction| transaction.create_keyspace("next"));
        assert_eq!(database.begin().unwrap().keyspace_names().unwrap(), ["next", "other"]);
    }
}

#[test]
fn a_snapshot_finds_names_as_they_were() {
    let place = Place::new();
    let mut transaction = place.open().begin().unwrap();
    let (keyspace, table) = (transaction.create_keyspace("k").unwrap(), transaction.create_table("t").unwrap());
    let people = create_people(&mut transaction, 0).unwrap();
    let snapshot = transaction.snapshot().unwrap();
    transaction.rename_table(table, "renamed").and_then(|()| transaction.drop_keyspace(keyspace)).unwrap();
    transaction.drop_collection(people).unwrap();

    assert_eq!((snapshot.keyspace("k").unwrap(), snapshot.table("t").unwrap()), (keyspace, table));
    let id = people.segment().collection_id(&snapshot).unwrap();
    assert_eq!([snapshot.collection("people").unwrap(), snapshot.collection_by_id(id).unwrap()], [people; 2]);
    let names = [snapshot.keyspace_names(), snapshot.table_names(), snapshot.collection_names()];
    assert_eq!(names.map(Result::unwrap), [["k"], ["t"], ["people"]]);
    assert_eq!(kind_of(snapshot.table("renamed")), ErrorKind::NotFound);
}

#[test]
fn a_transaction_on_a_budget_of_its_own_spills_and_commits_within_it() {
    let (place, own) = (Place::new(), Budget::builder().memory(4 << 20).build().unwrap());
    let database = place.open();
    let mut transaction = database.begin_with(overspill::TransactionOptions::new().budget(&own)).unwrap();
    let keyspace = transaction.create_keyspace("k").unwrap();
    transaction.batch(keyspace, (0..25_000_u32).map(|key| (key.to_le_bytes(), Some([7; 200])))).unwrap();
    transaction.commit().unwrap();
    assert_eq!(database.check().unwrap().records(), 25_000);
    assert!(own.usage().spills() > 0 && own.usage().peak_memory_bytes() <= 4 << 20);
    assert_eq!((own.usage().memory_bytes(), own.usage().temp_bytes(), place.budget.usage().spills()), (0, 0, 0));
}
