//! Seeded random statements, run here and on SQLite or PostgreSQL. `OVERSPILL_SQL_SEEDS=100..200` runs other seeds, or more.
//!
//! Where SQLite lacks a statement or checks keys row by row, it runs the statements that mean the same. For
//! `UPDATE t SET k = k + 1` that is: update a copy that has no constraints, empty `t`, and insert the copy's rows.

mod generator;
mod merge;
mod postgresql;
mod sqlite;
mod statements;

pub fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("OVERSPILL_SQL_SEEDS") else { return usual };
    let (first, end) = range.split_once("..").expect("a range such as 100..200");
    first.parse().unwrap()..end.parse().unwrap()
}
