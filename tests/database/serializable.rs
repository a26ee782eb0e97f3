//! Serializable transactions: what they remember, and that they commit only in a serial order.

use std::collections::BTreeMap;

use overspill::{
    Budget, Database, ErrorKind, Index, IndexKey, Isolation, Keyspace, Result, Row, RowId, Scan, Table, Transaction,
    TransactionOptions, Uniqueness,
};

use crate::support::{Place, commit, create_people, in_memory_and_spilled, kind_of, pairs, person, size};

fn begin(database: &Database) -> Transaction {
    database.begin_with(TransactionOptions::new().isolation(Isolation::Serializable)).unwrap()
}

/// A keyspace of the even numbers below 2,000, a table of 10 rows by parity, and a keyspace that nobody reads.
#[derive(Clone, Copy)]
struct World {
    numbers: Keyspace,
    rows: Table,
    parity: Index,
    log: Keyspace,
}

impl World {
    fn create(transaction: &mut Transaction) -> Result<Self> {
        let (numbers, log) = (transaction.create_keyspace("numbers")?, transaction.create_keyspace("log")?);
        transaction.batch(numbers, (0..2000).step_by(2).map(|number| (key(number), Some("old"))))?;
        let rows = transaction.create_table("rows")?;
        let world = Self { numbers, rows, parity: rows.add_index(transaction, "parity", Uniqueness::Plain)?, log };
        (0..10).try_for_each(|id| world.put_row(transaction, id)).map(|()| world)
    }

    fn put_row(self, transaction: &mut Transaction, id: u64) -> Result<()> {
        let keys = [IndexKey::owned(self.parity, [id as u8 % 2])];
        self.rows.put(transaction, RowId::new(id), Row::new("row").with_keys(&keys))
    }
}

fn key(number: u16) -> [u8; 2] {
    number.to_be_bytes()
}

type Step = fn(&mut Transaction, World) -> Result<()>;

/// Whether a transaction that did `read`, and wrote elsewhere, loses to one that did `write` and committed first.
#[track_caller]
fn loses(read: Step, write: Step) -> bool {
    let place = Place::new();
    let database = place.open();
    let world = commit(&database, World::create);
    let [mut reader, mut idle] = [begin(&database), begin(&database)];
    let mut unchecked = database.begin().unwrap();
    for transaction in [&mut reader, &mut idle, &mut unchecked] {
        read(transaction, world).unwrap();
    }
    reader.put(world.log, "reader", "").unwrap();
    unchecked.put(world.log, "unchecked", "").unwrap();
    reader.validate().unwrap();
    commit(&database, |transaction| write(transaction, world));

    let early = reader.validate().err();
    let late = reader.commit().err();
    assert_eq!(early.as_ref().map(|error| error.conflict().unwrap()), late.as_ref().map(|e| e.conflict().unwrap()));
    idle.validate().and_then(|()| idle.commit()).unwrap();
    unchecked.commit().unwrap();
    late.is_some()
}

fn first_page(transaction: &Transaction, world: World, scan: Scan) -> Result<()> {
    transaction.scan(world.numbers, scan).next().unwrap().map(drop)
}

#[test]
fn a_key_that_was_read_must_stay_as_it_was_whether_or_not_it_was_there() {
    let [present, absent]: [Step; 2] =
        [|t, w| t.get(w.numbers, key(4)).map(drop), |t, w| t.get(w.numbers, key(5)).map(drop)];
    assert!(loses(present, |t, w| t.put(w.numbers, key(4), "new")));
    assert!(loses(present, |t, w| t.delete(w.numbers, key(4))));
    assert!(loses(present, |t, w| t.clear(w.numbers)));
    assert!(loses(present, |t, w| t.drop_keyspace(w.numbers)));
    assert!(loses(absent, |t, w| t.put(w.numbers, key(5), "new")));
    assert!(!loses(present, |t, w| t.put(w.numbers, key(5), "new")));
    assert!(!loses(absent, |t, w| t.delete(w.numbers, key(5))));

    let longest: Step = |t, w| t.get(w.numbers, [7; overspill::MAX_KEY_BYTES]).map(drop);
    assert!(loses(longest, |t, w| t.put(w.numbers, [7; overspill::MAX_KEY_BYTES], "")));
    assert!(!loses(longest, |t, w| t.put(w.numbers, [7; 100], "")));
}

#[test]
fn the_first_entries_of_a_key_have_no_claim_on_the_later_ones() {
    let first: Step = |t, w| w.parity.first(t, [0]).map(drop);
    let two: Step = |t, w| w.parity.entries(t, [0], Scan::all().limit(2)).try_for_each(|page| page.map(drop));
    for read in [first, two] {
        assert!(loses(read, |t, w| w.rows.delete(t, RowId::new(0)).map(drop)));
        assert!(!loses(read, |t, w| w.put_row(t, 20)));
    }
    let absent: Step = |t, w| w.parity.first(t, [7]).map(drop);
    assert!(loses(absent, |t, w| w.rows.append(t, Row::new("").with_keys(&[IndexKey::new(w.parity, &[7])])).map(drop)));
}

#[test]
fn a_scan_has_no_phantoms_in_the_part_that_was_read_and_no_claim_on_the_rest() {
    let range: Step = |t, w| first_page(t, w, Scan::range(key(10), key(20)));
    assert!(loses(range, |t, w| t.put(w.numbers, key(19), "")));
    assert!(loses(range, |t, w| t.delete(w.numbers, key(10))));
    assert!(!loses(range, |t, w| t.batch(w.numbers, [(key(9), Some("")), (key(20), None)])));

    let one_page: Step = |t, w| first_page(t, w, Scan::all());
    assert!(loses(one_page, |t, w| t.put(w.numbers, key(510), "")));
    assert!(!loses(one_page, |t, w| t.put(w.numbers, key(511), "")));

    let highest_two: Step = |t, w| first_page(t, w, Scan::all().reverse().limit(2));
    assert!(loses(highest_two, |t, w| t.put(w.numbers, key(9999), "")));
    assert!(loses(highest_two, |t, w| t.put(w.numbers, key(1996), "")));
    assert!(!loses(highest_two, |t, w| t.put(w.numbers, key(1995), "")));

    let nothing: Step = |t, w| t.scan(w.numbers, Scan::all().limit(0)).try_for_each(|page| page.map(drop));
    assert!(!loses(nothing, |t, w| t.put(w.numbers, key(0), "")));
}

#[test]
fn counts_probes_and_names_are_reads() {
    let keys: Step = |t, w| t.count(w.numbers).map(drop);
    assert!(loses(keys, |t, w| t.put(w.numbers, key(1), "")));
    assert!(!loses(keys, |t, w| t.put(w.numbers, key(2), "")));

    let [rows, odd]: [Step; 2] = [|t, w| w.rows.count(t).map(drop), |t, w| w.parity.count(t, [1]).map(drop)];
    assert!(loses(rows, |t, w| w.put_row(t, 20)));
    assert!(!loses(rows, |t, w| w.put_row(t, 2)));
    assert!(loses(odd, |t, w| w.put_row(t, 21)));
    assert!(!loses(odd, |t, w| w.put_row(t, 20)));

    let joined: Step = |t, w| w.rows.scan_by(t, w.parity, Scan::prefix([1])).try_for_each(|page| page.map(drop));
    assert!(loses(joined, |t, w| w.put_row(t, 3)));
    assert!(loses(joined, |t, w| w.put_row(t, 21)));
    assert!(!loses(joined, |t, w| w.put_row(t, 2)));

    let missing: Step = |t, _| t.table("new").map(drop).or(Ok(()));
    assert!(loses(missing, |t, _| t.create_table("new").map(drop)));
    assert!(!loses(missing, |t, _| t.create_table("other").map(drop)));
    assert!(loses(|t, _| t.table_names().map(drop), |t, _| t.create_table("other").map(drop)));
}

#[test]
fn reads_through_a_snapshot_and_in_a_statement_that_was_rolled_back_count() {
    let write: Step = |t, w| t.put(w.numbers, key(4), "new");
    assert!(loses(|t, w| t.snapshot()?.get(w.numbers, key(4)).map(drop), write));
    assert!(loses(|t, w| t.snapshot()?.scan(w.numbers, Scan::all()).next().unwrap().map(drop), write));
    let undone: Step = |t, w| {
        let savepoint = t.savepoint()?;
        t.put(w.log, "undone", t.get(w.numbers, key(4))?.unwrap())?;
        t.rollback_to(savepoint)
    };
    assert!(loses(undone, write));
}

#[test]
fn readers_of_one_row_and_appends_to_one_table_or_collection_do_not_conflict() {
    in_memory_and_spilled(|place, after_write| {
        let database = place.open();
        let (world, people) = commit(&database, |t| Ok((World::create(t)?, create_people(t, 3)?)));
        let transactions = [0, 1, 2].map(|number| {
            let mut transaction = begin(&database);
            assert!(world.rows.get(&transaction, RowId::new(1)).unwrap().is_found());
            let keys = [IndexKey::owned(world.parity, [0])];
            world.rows.append(&mut transaction, Row::new("child").with_keys(&keys)).unwrap();
            let document = person(100 + number, 0).with(format!("own {number}"), true);
            people.insert(&mut transaction, &format!("new {number}"), &document).unwrap();
            after_write(&mut transaction);
            transaction
        });
        transactions.into_iter().rev().for_each(|transaction| _ = transaction.commit().unwrap());
        assert_eq!(database.check().unwrap().records(), 1000 + 13 + 6);
    });
}

#[test]
fn write_skew_and_the_read_only_anomaly_are_refused() {
    in_memory_and_spilled(|place, after_write| {
        let database = place.open();
        let accounts = commit(&database, |transaction| transaction.create_keyspace("accounts"));
        commit(&database, |transaction| transaction.batch(accounts, [("x", Some([1])), ("y", Some([1]))]));
        let withdraw_from = |account| {
            let mut transaction = begin(&database);
            assert_eq!(pairs(&transaction, accounts).len(), 2);
            transaction.put(accounts, account, [0]).unwrap();
            after_write(&mut transaction);
            transaction
        };
        let (first, second) = (withdraw_from("x"), withdraw_from("y"));
        first.commit().unwrap();
        assert_eq!(kind_of(second.commit()), ErrorKind::Conflict);

        // The withdrawal missed the deposit, so it must come before it. But a reader saw the deposit without it.
        let withdrawal = withdraw_from("x");
        let mut deposit = begin(&database);
        deposit.put(accounts, "y", [20]).unwrap();
        deposit.commit().unwrap();
        let reader = begin(&database);
        assert_eq!(reader.get(accounts, "y").unwrap(), Some(vec![20]));
        reader.commit().unwrap();
        assert_eq!(kind_of(withdrawal.commit()), ErrorKind::Conflict);
    });
}

#[test]
fn reads_spill_within_the_budget_and_become_coarse_when_the_disk_is_full() {
    let long_key = |number: u32| [&number.wrapping_mul(0x9e37_79b9).to_be_bytes()[..], &[number as u8; 296]].concat();
    for quota_is_tiny in [false, true] {
        let place = Place::new();
        let database = place.open();
        let world = commit(&database, World::create);
        let own =
            Budget::builder().memory(4 << 20).temp_limit(if quota_is_tiny { 1 } else { 1 << 30 }).build().unwrap();
        let options = TransactionOptions::new().isolation(Isolation::Serializable).budget(&own);
        let mut reader = database.begin_with(options).unwrap();
        reader.put(world.log, "reader", "").unwrap();
        let outliving = reader.snapshot().unwrap();
        (0..20_000).for_each(|number| assert_eq!(reader.get(world.numbers, long_key(number)).unwrap(), None));
        assert!(own.usage().peak_memory_bytes() <= 4 << 20 && (quota_is_tiny || own.usage().spills() > 0));
        assert_eq!(place.budget.usage().spills(), 0);

        commit(&database, |transaction| world.put_row(transaction, 0));
        reader.validate().unwrap();
        commit(&database, |transaction| transaction.put(world.numbers, "not read", ""));
        assert_eq!(reader.validate().is_err(), quota_is_tiny);
        commit(&database, |transaction| transaction.put(world.numbers, long_key(7), ""));
        assert_eq!(kind_of(reader.commit()), ErrorKind::Conflict);
        assert_eq!(outliving.get(world.numbers, long_key(7)).unwrap(), None);
    }
}

type Model = BTreeMap<u8, u64>;

#[derive(Clone, Copy, Debug)]
enum Operation {
    Get(u8),
    Count,
    Scan { from: u8, limit: u64, is_reverse: bool },
    Set(u8, Option<u64>),
}

impl Operation {
    fn random(random: &mut fastrand::Rng) -> Self {
        let key = random.u8(..24);
        match random.u8(..10) {
            0..4 => Self::Get(key),
            4 => Self::Count,
            5 | 6 => Self::Scan { from: key, limit: random.u64(1..4), is_reverse: random.bool() },
            _ => Self::Set(key, (random.u8(..3) > 0).then(|| random.u64(..))),
        }
    }

    fn on_model(self, model: &mut Model) -> Vec<u64> {
        match self {
            Self::Get(key) => model.get(&key).copied().into_iter().collect(),
            Self::Count => vec![model.len() as u64],
            Self::Scan { from, limit, is_reverse: false } => {
                model.range(from..).map(|p| *p.1).take(limit as _).collect()
            }
            Self::Scan { from, limit, .. } => model.range(..=from).rev().map(|p| *p.1).take(limit as _).collect(),
            Self::Set(key, value) => {
                model.remove(&key);
                model.extend(value.map(|value| (key, value)));
                Vec::new()
            }
        }
    }

    fn on_database(self, transaction: &mut Transaction, keyspace: Keyspace) -> Result<Vec<u64>> {
        let number = |value: &[u8]| u64::from_be_bytes(value.try_into().unwrap());
        Ok(match self {
            Self::Get(key) => transaction.get(keyspace, [key])?.iter().map(|value| number(value)).collect(),
            Self::Count => vec![transaction.count(keyspace)?],
            Self::Scan { from, limit, is_reverse } => {
                let scan = if is_reverse { Scan::bounds(..=[from]).reverse() } else { Scan::bounds([from]..) };
                let pages = transaction.scan(keyspace, scan.limit(limit)).collect::<Result<Vec<_>>>()?;
                pages.iter().flat_map(|page| page.iter()).map(|record| number(record.value().unwrap())).collect()
            }
            Self::Set(key, value) => {
                transaction.batch(keyspace, [([key], value.map(u64::to_be_bytes))])?;
                Vec::new()
            }
        })
    }
}

/// A transaction that committed: its place in the order, and what it did and saw. A reader goes after its snapshot.
type Committed = ((u64, bool), Vec<(Operation, Vec<u64>)>);

/// One connection that keeps three transactions open, so that they overlap however the threads are scheduled.
fn run_connection(database: &Database, keyspace: Keyspace, seed: u64) -> (Vec<Committed>, u64) {
    let (mut random, mut committed, mut conflicts) = (fastrand::Rng::with_seed(seed), Vec::new(), 0);
    let mut open = [(); 3].map(|()| (begin(database), Vec::new()));
    for _ in 0..size(600, 20_000) {
        let slot = &mut open[random.usize(..3)];
        if random.u8(..5) > 0 {
            let operation = Operation::random(&mut random);
            slot.1.push((operation, operation.on_database(&mut slot.0, keyspace).unwrap()));
            continue;
        }
        let (transaction, steps) = std::mem::replace(slot, (begin(database), Vec::new()));
        let is_reader = !steps.iter().any(|(operation, _)| matches!(operation, Operation::Set(..)));
        match transaction.commit() {
            Ok(receipt) => committed.push(((receipt.commit_number(), is_reader), steps)),
            Err(error) => {
                assert!(error.kind() == ErrorKind::Conflict && !is_reader, "{error:?}");
                conflicts += 1;
            }
        }
    }
    (committed, conflicts)
}

#[test]
fn concurrent_histories_equal_their_commits_run_one_by_one() {
    let place = Place::new();
    let database = &place.open();
    let keyspace = commit(database, |transaction| transaction.create_keyspace("k"));
    let results = std::thread::scope(|scope| {
        let connections = [0, 1, 2, 3].map(|seed| scope.spawn(move || run_connection(database, keyspace, seed)));
        connections.map(|connection| connection.join().unwrap())
    });
    assert!(results.iter().all(|(_, conflicts)| *conflicts > 0));
    let mut history: Vec<_> = results.into_iter().flat_map(|(committed, _)| committed).collect();
    history.sort_by_key(|(place, _)| *place);
    assert!(history.iter().filter(|((_, is_reader), _)| !is_reader).count() > 10);

    let mut model = Model::new();
    for (place, steps) in history {
        for (operation, seen) in steps {
            assert_eq!(operation.on_model(&mut model), seen, "{operation:?} at {place:?}");
        }
    }
    let expected = model.iter().map(|(&key, value)| (vec![key], value.to_be_bytes().to_vec()));
    assert_eq!(pairs(&database.begin().unwrap(), keyspace), Vec::from_iter(expected));
}
