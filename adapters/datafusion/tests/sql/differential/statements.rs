//! Every statement gives SQLite's answer or refusal, and leaves SQLite's tables.

use std::collections::BTreeMap;

use super::generator::{Generator, TABLES};
use super::seeds;
use super::sqlite::Sqlite;
use crate::support::{Answer, Client, Fixture, Staging};

const STATEMENTS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Indexes {
    KeysOnly,
    Many,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Refusal {
    Duplicate,
    Null,
    NoSavepoint,
}

impl Refusal {
    fn of(message: &str) -> Option<Self> {
        let words = [
            (Self::Duplicate, ["duplicate key", "UNIQUE constraint"]),
            (Self::Null, ["is NOT NULL", "NOT NULL constraint"]),
            (Self::NoSavepoint, ["no savepoint", "no such savepoint"]),
        ];
        words.into_iter().find(|(_, words)| words.iter().any(|word| message.contains(word))).map(|(kind, _)| kind)
    }
}

struct Pair {
    ours: Client,
    sqlite: Sqlite,
    /// For a failure's message.
    history: String,
    refusals: BTreeMap<Refusal, u64>,
    changed_rows: u64,
}

impl Pair {
    fn run(&mut self, sql: &str) {
        self.history += &format!("{sql};\n");
        let expected = match sql.strip_prefix("UPDATE ").and_then(|rest| rest.split_once(' ')) {
            Some((table, rest)) => self.sqlite.by_end_state(table, || self.sqlite.run(&format!("UPDATE loose {rest}"))),
            None => self.sqlite.run(sql),
        };
        match (self.ours.try_run(sql), expected) {
            (Ok(answer), Ok(expected)) => {
                assert_eq!(answer, expected, "{}", self.history);
                self.changed_rows += if let Answer::Changed(rows) = answer { rows } else { 0 };
            }
            (Err(error), Err(expected)) => {
                let (kind, expected_kind) = (Refusal::of(&error.to_string()), Refusal::of(&expected.to_string()));
                // Of several faults in one statement, either may be met first.
                let has_both = kind.is_some() && sql.starts_with(['U', 'I']) && !is_one_new_row(sql);
                let agree = expected_kind.is_some() && (kind == expected_kind || has_both);
                assert!(agree, "{}{error}\nSQLite: {expected}", self.history);
                *self.refusals.entry(kind.unwrap()).or_default() += 1;
            }
            (answer, expected) => panic!("{}{answer:?}\nSQLite: {expected:?}", self.history),
        }
    }

    fn compare(&mut self, table: &str) {
        let sql = format!("SELECT * FROM {table}");
        let (mut rows, mut expected) = (self.ours.rows(&sql), self.sqlite.rows(&sql).unwrap());
        rows.sort();
        expected.sort();
        assert_eq!(rows, expected, "{}{sql}", self.history);
    }
}

fn is_one_new_row(sql: &str) -> bool {
    sql.contains("VALUES") && !sql.contains("), (")
}

fn run(usual_seeds: std::ops::Range<u64>, indexes: Indexes, staging: Staging) {
    let (mut refusals, mut changed_rows) = (BTreeMap::new(), 0);
    for seed in seeds(usual_seeds) {
        let (fixture, mut generator) = (Fixture::staging(staging), Generator::new(seed));
        let history = format!("-- seed {seed}\n");
        let mut pair = Pair { ours: fixture.connect(), sqlite: Sqlite::new(), history, refusals, changed_rows };
        (0..2).for_each(|table| pair.run(&generator.create_table(table)));
        (0..10).for_each(|round| pair.run(&generator.insert(round % 2)));
        for step in 0..STATEMENTS {
            if indexes == Indexes::Many && (step < 8 || step % 8 == 0) {
                pair.run(&generator.plain_index());
            }
            let sql = generator.statement();
            pair.run(&sql);
            let written = TABLES.into_iter().filter(|table| match sql.split(' ').collect::<Vec<_>>()[..] {
                ["INSERT" | "DELETE", _, name, ..] | ["UPDATE", name, ..] => name == *table,
                [first, ..] => first == "ROLLBACK" || first == "COMMIT",
                [] => false,
            });
            written.for_each(|table| pair.compare(table));
        }
        fixture.database().check().unwrap();
        assert!(staging == Staging::InMemory || fixture.budget().usage().spills() > 0);
        (refusals, changed_rows) = (pair.refusals, pair.changed_rows);
    }
    assert!(changed_rows > 100 && refusals.contains_key(&Refusal::Duplicate) && refusals.contains_key(&Refusal::Null));
}

#[test]
fn without_indexes_in_memory() {
    run(0..4, Indexes::KeysOnly, Staging::InMemory);
}

#[test]
fn without_indexes_spilled() {
    run(4..8, Indexes::KeysOnly, Staging::Spilled);
}

#[test]
fn with_indexes_in_memory() {
    run(8..12, Indexes::Many, Staging::InMemory);
}

#[test]
fn with_indexes_spilled() {
    run(12..16, Indexes::Many, Staging::Spilled);
}
