//! SQLite, giving answers in the adapter's words.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result};

use crate::support::{Answer, Rows};

pub struct Sqlite(Connection);

impl Sqlite {
    pub fn new() -> Self {
        Self(Connection::open_in_memory().unwrap())
    }

    pub fn run(&self, sql: &str) -> Result<Answer> {
        match sql.split(' ').next() {
            Some("SELECT") => self.rows(sql).map(Answer::Rows),
            Some("INSERT" | "UPDATE" | "DELETE") => self.0.execute(sql, []).map(|rows| Answer::Changed(rows as u64)),
            _ => self.0.execute_batch(sql).map(|()| Answer::Done),
        }
    }

    pub fn rows(&self, sql: &str) -> Result<Rows> {
        let mut statement = self.0.prepare(sql)?;
        let columns = statement.column_count();
        let rows = statement.query_map([], |row| (0..columns).map(|column| row.get_ref(column).map(text)).collect())?;
        rows.collect()
    }

    /// Runs `change` on a copy of `table`, named `loose`, and judges only what it leaves.
    pub fn by_end_state(&self, table: &str, change: impl FnOnce() -> Result<Answer>) -> Result<Answer> {
        self.run(&format!("SAVEPOINT whole; CREATE TABLE loose AS SELECT * FROM {table}")).unwrap();
        let refill = format!("DELETE FROM {table}; INSERT INTO {table} SELECT * FROM loose; DROP TABLE loose");
        let answer = change().and_then(|answer| self.0.execute_batch(&refill).map(|()| answer));
        self.run(if answer.is_ok() { "RELEASE whole" } else { "ROLLBACK TO whole; RELEASE whole" }).unwrap();
        answer
    }
}

fn text(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => "NULL".to_owned(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8(bytes.to_vec()).unwrap(),
    }
}
