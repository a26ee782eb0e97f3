//! Random expressions, queries and changes give PostgreSQL's answer, over all types, their extremes and NULL.
//!
//! A statement is a template whose holes are filled at random: `{i} + {d}` may become `x.small + (x.price * 1.5)`.
//! Whether an error is met can depend on the order of evaluation, so what can fail is tried on one row with no filter.

mod columns;
mod expressions;
mod pair;
mod queries;
mod repeats;
mod writer;

use super::seeds;
use crate::postgres::Server;
use crate::support::Staging;
use columns::COLUMNS;
use pair::{Errors, Pair};
use queries::QUERIES;
use repeats::REPEATS;
use writer::Writer;

const ROWS: usize = 14;
const ZONES: [&str; 4] = ["UTC", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe"];

/// Fills the tables `t` and `u`. The seed decides on indexes, spills and the time zone.
fn load(pair: &mut Pair, writer: &mut Writer, seed: u64) {
    pair.set_up(&format!("SET TIME ZONE '{}'", ZONES[(seed / 4) as usize % ZONES.len()]));
    let columns = Vec::from_iter(COLUMNS.iter().map(|column| format!("{} {}", column.name, column.declared)));
    for table in ["t", "u"] {
        pair.set_up(&format!("CREATE TABLE {table} (id INT PRIMARY KEY, {})", columns.join(", ")));
        let rows = Vec::from_iter((1..=ROWS).map(|id| format!("({id}, {})", writer.row())));
        pair.set_up(&format!("INSERT INTO {table} VALUES {}", rows.join(", ")));
        for column in COLUMNS.iter().filter(|_| seed % 2 == 1) {
            let second = writer.pick(&COLUMNS).name;
            let key = if second == column.name || writer.random.bool() {
                column.name.to_owned()
            } else {
                format!("{}, {second}", column.name)
            };
            pair.set_up(&format!("CREATE INDEX ON {table} ({key})"));
        }
    }
    pair.set_up("CREATE VIEW some_rows AS SELECT * FROM u WHERE id % 7 > 0");
}

fn for_each_seed(usual: std::ops::Range<u64>, run: impl Fn(&mut Pair, &mut Writer)) {
    let (server, mut faults, mut answers) = (Server::start(), Vec::new(), 0);
    for seed in seeds(usual) {
        let staging = if seed % 4 < 2 { Staging::InMemory } else { Staging::Spilled };
        let (mut pair, mut writer) = (Pair::new(&server, staging), Writer::new(seed));
        load(&mut pair, &mut writer, seed);
        // Rows spill only while they are not committed.
        if staging == Staging::Spilled {
            pair.begin_ours();
            pair.set_up("UPDATE t SET id = id");
        }
        run(&mut pair, &mut writer);
        answers += pair.answers;
        faults.extend(pair.finish(seed));
    }
    println!("{answers} answers agree");
    assert!(faults.is_empty(), "{} fault(s):\n\n{}", faults.len(), faults.join("\n\n"));
    assert!(answers > 0);
}

#[test]
fn expressions_give_its_values_and_fail_where_it_does() {
    for_each_seed(4..6, |pair, writer| {
        for _ in 0..300 {
            let (sql, errors) = writer.computation();
            pair.compare(&sql, errors);
        }
    });
}

#[test]
fn queries_give_its_rows() {
    for_each_seed(0..4, |pair, writer| {
        for _ in 0..60 {
            pair.compare(&writer.query(QUERIES), Errors::Never);
        }
    });
}

#[test]
fn queries_that_repeat_an_expression_give_its_rows() {
    for_each_seed(0..4, |pair, writer| {
        for _ in 0..60 {
            pair.compare(&writer.query(REPEATS), Errors::Never);
        }
    });
}

#[test]
fn changes_store_its_values() {
    for_each_seed(5..7, |pair, writer| {
        for _ in 0..60 {
            let (sql, errors) = writer.change();
            if !pair.compare(&sql, errors) || !pair.compare("SELECT * FROM t ORDER BY id", Errors::Never) {
                return;
            }
        }
    });
}
