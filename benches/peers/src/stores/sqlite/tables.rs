//! Real tables and indexes, and each statement as one piece of SQL.
//!
//! The byte that `update` changes is a column, so SQLite rewrites it in place. The two tables of `copy` are alike, so it
//! copies each index in order, without a search. `OR FAIL` spares an insert a journal of its own.

use anyhow::Result;
use rusqlite::{CachedStatement, Connection, params};

use crate::rows::{INDEXES, TableRow, flat_entry, flat_row_key};
use crate::stores::{OnRecord, Rows, Statement};

pub fn create(connection: &Connection, table: u8) -> Result<()> {
    Ok(connection.execute_batch(&format!(
        "CREATE TABLE IF NOT EXISTS t{table} (id INTEGER PRIMARY KEY, k0 BLOB, k1 BLOB, k2 BLOB, head INT, tail BLOB);
         CREATE UNIQUE INDEX IF NOT EXISTS t{table}_k0 ON t{table} (k0);
         CREATE INDEX IF NOT EXISTS t{table}_k1 ON t{table} (k1);
         CREATE INDEX IF NOT EXISTS t{table}_k2 ON t{table} (k2);"
    ))?)
}

pub fn insert_sql(table: u8) -> String {
    format!("INSERT OR FAIL INTO t{table} VALUES (?, ?, ?, ?, ?, ?)")
}

pub fn insert(statement: &mut CachedStatement, row: &TableRow) -> Result<()> {
    let [unique, first, second] = row.keys.each_ref().map(|key| &key[..]);
    statement.execute(params![row.id as i64, unique, first, second, row.data[0], &row.data[1..]])?;
    Ok(())
}

pub fn execute(connection: &Connection, statement: Statement) -> Result<()> {
    let run = |sql: &str| Ok(connection.execute_batch(sql)?);
    match statement {
        Statement::Load(rows) => {
            // Indexes that are built afterwards have full pages.
            run("DROP INDEX t0_k0; DROP INDEX t0_k1; DROP INDEX t0_k2")?;
            insert_all(connection, &insert_sql(0), rows)?;
            create(connection, 0)
        }
        Statement::Copy => run("INSERT INTO t1 SELECT * FROM t0"),
        Statement::Update => run("UPDATE t0 SET head = (head + 1) & 255"),
        Statement::DeleteBelow(end) => run(&format!("DELETE FROM t0 WHERE id < {end}")),
        Statement::Upsert(rows) => {
            let action = "ON CONFLICT (k0) DO UPDATE SET head = excluded.head, tail = excluded.tail";
            insert_all(connection, &format!("{} {action}", insert_sql(0)), rows)
        }
    }
}

fn insert_all(connection: &Connection, sql: &str, rows: Rows) -> Result<()> {
    connection.execute_batch("BEGIN")?;
    let mut statement = connection.prepare_cached(sql)?;
    for row in rows {
        insert(&mut statement, &row)?;
    }
    Ok(connection.execute_batch("COMMIT")?)
}

/// Visits a table's rows, and the entries that its indexes really hold, in their flat form.
pub fn scan(connection: &Connection, table: u8, visit: OnRecord) -> Result<()> {
    let mut query = connection.prepare(&format!("SELECT id, head, tail FROM t{table}"))?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let data = [&[row.get::<_, u8>(1)?], row.get_ref(2)?.as_blob()?].concat();
        visit(&flat_row_key(table, row.get::<_, i64>(0)? as u64), &data);
    }
    for index in 0..INDEXES {
        let sql = format!("SELECT k{index}, id FROM t{table} INDEXED BY t{table}_k{index} ORDER BY k{index}");
        let mut query = connection.prepare(&sql)?;
        let mut entries = query.query([])?;
        while let Some(entry) = entries.next()? {
            let (key, value) = flat_entry(table, index, entry.get_ref(0)?.as_blob()?, entry.get::<_, i64>(1)? as u64);
            visit(&key, &value);
        }
    }
    Ok(())
}
