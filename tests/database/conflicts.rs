//! Which changes to one collection can commit side by side, in pairs and from many threads.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use overspill::{Collection, Database, Document, ErrorKind, Result, Row, RowId, Scan, Transaction, Uniqueness, Value};

use crate::support::{Place, add_index, commit, create_people, in_memory_and_spilled, person, size};

type Change = fn(&mut Transaction, Collection) -> Result<()>;

const INSERT: Change = |transaction, people| people.put(transaction, "new", &person(100, 0)).map(drop);
const UPDATE: Change = |transaction, people| people.put(transaction, "p0", &person(101, 1)).map(drop);
const DELETE: Change = |transaction, people| people.delete(transaction, "p0").map(drop);
const REDEFINITIONS: [Change; 5] = [
    |transaction, people| add_index(transaction, people, "age", Uniqueness::Plain).map(drop),
    |transaction, people| people.drop_index(transaction, people.index(transaction, "team")?),
    |transaction, people| people.clear(transaction),
    |transaction, people| transaction.rename_collection(people, "staff"),
    |transaction, people| transaction.drop_collection(people),
];

/// Stages both changes on three people, and commits them in each order.
#[track_caller]
fn race(one: Change, other: Change, second_gets: Option<ErrorKind>) {
    for changes in [[one, other], [other, one]] {
        in_memory_and_spilled(|place, after_write| {
            let database = place.open();
            let people = commit(&database, |transaction| create_people(transaction, 3));
            let [first, second] = changes.map(|change| {
                let mut transaction = database.begin().unwrap();
                change(&mut transaction, people).unwrap();
                after_write(&mut transaction);
                transaction
            });
            first.commit().unwrap();
            assert_eq!(second.commit().err().map(|error| error.kind()), second_gets);
            assert_eq!(database.check().unwrap().commit_number(), if second_gets.is_some() { 2 } else { 3 });
        });
    }
}

#[test]
fn different_rows_under_one_plain_key_or_a_null_unique_key_both_commit() {
    race(INSERT, |transaction, people| people.put(transaction, "other", &person(102, 0)).map(drop), None);
    race(INSERT, DELETE, None);
    race(
        |transaction, people| people.put(transaction, "a", &Document::new().with("only in a", 1)).map(drop),
        |transaction, people| people.put(transaction, "b", &Document::new().with("only in b", 1)).map(drop),
        None,
    );
}

#[test]
fn a_unique_key_an_external_id_a_row_and_a_name_go_to_the_first() {
    let conflict = Some(ErrorKind::Conflict);
    race(INSERT, |transaction, people| people.put(transaction, "other", &person(100, 5)).map(drop), conflict);
    race(
        INSERT,
        |transaction, people| people.segment().get_or_create_document_id(transaction, "new").map(drop),
        conflict,
    );
    race(UPDATE, DELETE, conflict);
    race(DELETE, DELETE, conflict);
    race(|transaction, _| transaction.create_collection("staff").map(drop), REDEFINITIONS[3], conflict);
}

#[test]
fn a_change_of_definition_conflicts_with_writers_of_that_collection_alone() {
    for redefine in REDEFINITIONS {
        for other in [INSERT, DELETE, REDEFINITIONS[0]] {
            race(redefine, other, Some(ErrorKind::Conflict));
        }
        race(redefine, |transaction, _| transaction.create_table("people").map(drop), None);
    }
}

#[test]
fn a_conflict_names_what_was_lost_early_and_at_the_commit() {
    const KEY: Change = |transaction, _| transaction.put(transaction.keyspace("stock")?, "apples", "1");
    const ROW: Change = |transaction, _| transaction.table("rows")?.put(transaction, RowId::new(7), Row::new(""));
    const NAME: Change = |transaction, _| transaction.create_table("new").map(drop);
    const SAME_EMAIL: Change = |transaction, people| people.put(transaction, "other", &person(100, 5)).map(drop);
    let mut email = Vec::new();
    overspill::append_key(&["100@example.com".into()], &mut email).unwrap();
    let cases = [
        (KEY, KEY, ("stock", None, Some(&b"apples"[..]), None), r#"wrote the key "apples" of the keyspace "stock""#),
        (ROW, ROW, ("rows", None, None, Some(7)), r#"wrote row 7 of the table "rows", which this one writes"#),
        (UPDATE, DELETE, ("people", None, Some(b"p0"), Some(0)), r#"the document "p0" of the collection "people""#),
        (INSERT, INSERT, ("people", None, Some(b"new"), Some(3)), r#"the document "new""#),
        (INSERT, SAME_EMAIL, ("people", Some("email"), Some(&email), Some(3)), r#"of row 3 in the index "email" of"#),
        (NAME, NAME, ("new", None, None, None), r#"created, renamed or dropped the table "new""#),
        (REDEFINITIONS[4], INSERT, ("people", None, None, None), r#"cleared or dropped the collection "people""#),
        (INSERT, REDEFINITIONS[3], ("people", None, None, None), r#"wrote to the collection "people""#),
    ];
    for (winner, loser, expected, message) in cases {
        let place = Place::new();
        let database = place.open();
        let people = commit(&database, |transaction| {
            transaction.create_keyspace("stock")?;
            transaction.create_table("rows")?;
            create_people(transaction, 3)
        });
        let [mut first, mut second] = [(); 2].map(|()| database.begin().unwrap());
        winner(&mut first, people).and_then(|()| loser(&mut second, people)).unwrap();
        second.validate().and_then(|()| first.commit()).unwrap();
        for error in [second.validate().unwrap_err(), second.commit().unwrap_err()] {
            let conflict = error.conflict().unwrap();
            let row = conflict.row_id().map(RowId::get);
            assert_eq!((conflict.name(), conflict.index(), conflict.key(), row), expected);
            assert!(error.kind() == ErrorKind::Conflict && error.to_string().contains(message), "{error:?}");
        }
    }
}

/// Runs `work` until it commits. Returns false if a unique key or an ID was taken.
fn retry(database: &Database, spills: bool, mut work: impl FnMut(&mut Transaction) -> Result<()>) -> bool {
    loop {
        let mut transaction = database.begin().unwrap();
        let staged = work(&mut transaction).and_then(|()| if spills { transaction.spill() } else { Ok(()) });
        match staged.and_then(|()| transaction.commit()) {
            Ok(_) => return true,
            Err(error) if error.kind() == ErrorKind::Conflict => {}
            Err(error) if matches!(error.kind(), ErrorKind::UniqueViolation | ErrorKind::AlreadyExists) => {
                return false;
            }
            Err(error) => panic!("{error:?}"),
        }
    }
}

fn balance_of(document: &Document) -> i64 {
    document.get("balance").and_then(Value::as_i64).unwrap_or(0)
}

#[test]
fn threads_that_transfer_claim_and_index_keep_every_invariant() {
    const ACCOUNTS: u64 = 8;
    let (place, rounds, is_done) = (Place::new(), size(60, 3000), AtomicBool::new(false));
    let database = &place.open();
    let people = commit(database, |transaction| create_people(transaction, ACCOUNTS));
    let add = |transaction: &mut Transaction, account: u64, amount: i64| {
        let name = format!("p{account}");
        let balance = balance_of(people.get(transaction, &name)?.unwrap().document()) + amount;
        people.put(transaction, &name, &person(account, 0).with("balance", balance)).map(drop)
    };
    let work = |thread: u64| {
        let (mut random, mut claims, mut gains) = (fastrand::Rng::with_seed(thread), 0, [0; ACCOUNTS as usize]);
        for round in 0..rounds {
            let (from, to, amount) = (random.u64(..ACCOUNTS), random.u64(..ACCOUNTS), random.i64(1..100));
            assert!(retry(database, random.bool(), |t| add(t, from, -amount).and_then(|()| add(t, to, amount))));
            gains[from as usize] -= amount;
            gains[to as usize] += amount;
            // All threads want one email under their own IDs, and then one ID under their own emails.
            let own = person(1_000_000 * (thread + 1) + round, 2).with(format!("field of {thread}"), round);
            for (id, document) in [(format!("{thread}-{round}"), person(100 + round, 1)), (format!("{round}"), own)] {
                claims += u64::from(retry(database, false, |t| people.insert(t, &id, &document).map(drop)));
            }
            if round % 20 == 5 * thread {
                assert!(retry(database, true, |transaction| match people.index(transaction, "balance") {
                    Ok(index) => people.drop_index(transaction, index),
                    Err(_) => add_index(transaction, people, "balance", Uniqueness::Plain).map(drop),
                }));
            }
        }
        (claims, gains)
    };
    let results: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                let pages = people.scan(&database.begin().unwrap(), Scan::all());
                let documents = pages.flat_map(|page| page.unwrap().into_documents());
                assert_eq!(documents.map(|stored| balance_of(stored.document())).sum::<i64>(), 0);
                database.check().unwrap();
            }
        });
        let results = [0, 1, 2, 3].map(|thread| scope.spawn(move || work(thread))).map(|worker| worker.join());
        is_done.store(true, Relaxed);
        results.into_iter().map(|result| result.unwrap()).collect()
    });

    assert_eq!(results.iter().map(|(claims, _)| claims).sum::<u64>(), 2 * rounds);
    assert_eq!(database.check().unwrap().records(), ACCOUNTS + 2 * rounds);
    for account in 0..ACCOUNTS as usize {
        let stored = people.get(&database.begin().unwrap(), &format!("p{account}")).unwrap().unwrap();
        assert_eq!(balance_of(stored.document()), results.iter().map(|(_, gains)| gains[account]).sum::<i64>());
    }
}
