//! GlueSQL's own suite, twice, and what it leaves untested.

mod alter;
mod foreign_keys;
mod indexes;
mod spilling;
mod suite;
mod transactions;

use gluesql_core::prelude::{Glue, Payload, Value};
use gluesql_overspill_storage::OverspillStorage;
use overspill::Budget;
use tempfile::TempDir;

fn open(dir: &TempDir) -> OverspillStorage {
    OverspillStorage::open(dir.path().join("sql.db"), &Budget::builder().memory(4 << 20).build().unwrap()).unwrap()
}

struct Connection(Glue<OverspillStorage>);

impl Connection {
    fn open(dir: &TempDir) -> Self {
        Self(Glue::new(open(dir)))
    }

    fn another(&self) -> Self {
        Self(Glue::new(OverspillStorage::new(self.0.storage.database().clone())))
    }

    /// Runs statements that are separated by "; ", and gives the rows of the last as "1 a, 2 b".
    #[track_caller]
    fn run(&mut self, statements: &str) -> String {
        let mut last = None;
        for statement in statements.split("; ") {
            last = self.0.execute(statement).unwrap().pop();
        }
        let Some(Payload::Select { rows, .. }) = last else { return String::new() };
        let show = |row: &Vec<Value>| row.iter().map(String::from).collect::<Vec<_>>().join(" ");
        rows.iter().map(show).collect::<Vec<_>>().join(", ")
    }

    #[track_caller]
    fn fails(&mut self, statement: &str, expected: &str) {
        let message = self.0.execute(statement).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
