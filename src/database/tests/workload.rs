//! A series of commits, each of which changes every kind of record, and whose results are known in advance.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::testing::churning_budget;
use crate::{Budget, BudgetBuilder, Database, Document, IndexKey, Result, Row, RowId, Scan, Transaction, Uniqueness};

const KEYS: u64 = 40;

/// Each thing that a reader can see, as a line of text.
pub type Facts = BTreeSet<String>;

/// Each generation spills and merges under it.
pub fn spilling(builder: BudgetBuilder) -> Budget {
    churning_budget(builder.memory(8 << 20), 8 << 10, 2)
}

/// Each generation goes to the log under it, and runs are so small that a merge takes several slices.
pub fn logging() -> Budget {
    Budget::builder()
        .memory(4 << 20)
        .background_threads(0)
        .build_with(|settings| settings.own_file_bytes = 1 << 10)
        .unwrap()
}

fn values(generation: u64) -> impl Iterator<Item = (String, Option<Vec<u8>>)> {
    (0..KEYS).map(move |key| {
        let mut value = vec![0; if key == 0 { 33_000 } else { 120 }];
        fastrand::Rng::with_seed(generation * KEYS + key).fill(&mut value);
        (format!("key{key}"), (!(key + generation).is_multiple_of(3)).then_some(value))
    })
}

/// Each row's number and, if it is present, its data and index key.
fn rows(generation: u64) -> impl Iterator<Item = (u64, Option<(String, String)>)> {
    (0..KEYS).map(move |id| {
        let row = (format!("{id} of {generation}"), format!("k{}", (id + generation) % 5));
        (id, (!(id + generation).is_multiple_of(4)).then_some(row))
    })
}

/// Half are new in each generation, and half are replaced.
fn people(generation: u64) -> Range<u64> {
    generation * KEYS / 2..generation * KEYS / 2 + KEYS
}

fn person(number: u64, generation: u64) -> Document {
    Document::new()
        .with("email", format!("{number}.{generation}"))
        .with("team", generation)
        .with(format!("f{generation}"), 1)
}

/// Stages the change from the generation before. The first is 1, and is commit number 1.
pub fn stage(transaction: &mut Transaction, generation: u64) -> Result<()> {
    if generation == 1 {
        transaction.create_keyspace("values")?;
        transaction.create_table("rows")?.add_index(transaction, "key", Uniqueness::Plain)?;
        let collection = transaction.create_collection("people")?;
        collection.add_index(transaction, "email", Uniqueness::Unique, &["email".parse()?])?;
        collection.add_index(transaction, "team", Uniqueness::Plain, &["team".parse()?])?;
    } else {
        transaction.drop_keyspace(transaction.keyspace(&format!("only in {}", generation - 1))?)?;
    }
    let passing = transaction.create_keyspace(&format!("only in {generation}"))?;
    transaction.put(passing, "", "")?;
    transaction.batch(transaction.keyspace("values")?, values(generation))?;

    let table = transaction.table("rows")?;
    let index = table.index(transaction, "key")?;
    for (id, row) in rows(generation) {
        match row {
            Some((data, key)) => table.put(
                transaction,
                RowId::new(id),
                Row::new(&data).with_keys(&[IndexKey::new(index, key.as_bytes())]),
            )?,
            None => drop(table.delete(transaction, RowId::new(id))?),
        }
    }
    let collection = transaction.collection("people")?;
    for number in people(generation - 1).start..people(generation).start {
        collection.delete(transaction, &format!("p{number}"))?;
    }
    people(generation).try_for_each(|number| {
        collection.put(transaction, &format!("p{number}"), &person(number, generation)).map(drop)
    })
}

pub fn commit(database: &Database, generation: u64) -> Result<()> {
    let mut transaction = database.begin()?;
    stage(&mut transaction, generation)?;
    transaction.commit().map(drop)
}

pub fn expected(generation: u64) -> Facts {
    let mut facts = Facts::new();
    if generation == 0 {
        return facts;
    }
    facts.extend(["keyspace values".into(), format!("keyspace only in {generation}")]);
    facts.extend(values(generation).filter_map(|(key, value)| Some(format!("{key} = {}", crc32fast::hash(&value?)))));
    for (id, (data, key)) in rows(generation).filter_map(|(id, row)| Some((id, row?))) {
        facts.extend([format!("row {id} = {data}"), format!("entry {key} of {id}")]);
    }
    facts.extend(people(generation).map(|number| format!("p{number} = {:?}", person(number, generation))));
    facts
}

/// Adds facts until there is an error.
pub fn observe(transaction: &Transaction, facts: &mut Facts) -> Result<()> {
    facts.extend(transaction.keyspace_names()?.iter().map(|name| format!("keyspace {name}")));
    if facts.is_empty() {
        return Ok(());
    }
    let keyspace = transaction.keyspace("values")?;
    for (key, _) in values(1) {
        facts.extend(transaction.get(keyspace, &key)?.map(|value| format!("{key} = {}", crc32fast::hash(&value))));
    }
    let table = transaction.table("rows")?;
    for page in table.scan(transaction, Scan::all()) {
        facts.extend(page?.iter().map(|(id, row)| format!("row {id} = {}", row.unwrap().data().escape_ascii())));
    }
    for page in table.index(transaction, "key")?.scan(transaction, Scan::all().reverse()) {
        facts.extend(page?.iter().map(|entry| format!("entry {} of {}", entry.key().escape_ascii(), entry.row_id())));
    }
    let collection = transaction.collection("people")?;
    for page in collection.find(transaction, collection.index(transaction, "team")?, &[], Scan::all()) {
        facts.extend(page?.iter().map(|found| format!("{} = {:?}", found.external_id(), found.document())));
    }
    Ok(())
}

/// The generation that the transaction sees, which must be whole.
pub fn seen_by(transaction: &Transaction) -> u64 {
    let mut facts = Facts::new();
    observe(transaction, &mut facts).unwrap();
    let generation = facts.iter().find_map(|fact| fact.strip_prefix("keyspace only in ")?.parse().ok()).unwrap_or(0);
    assert_eq!(facts, expected(generation));
    generation
}

/// The generation that the database holds, which must be whole and pass the full check.
pub fn verify(database: &Database) -> u64 {
    let generation = database.check().unwrap().commit_number();
    assert_eq!(seen_by(&database.begin().unwrap()), generation);
    generation
}
