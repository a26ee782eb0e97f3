//! How SQL is stored. `CREATE TABLE fruit (name TEXT PRIMARY KEY, price INT)` and one `INSERT` give:
//!
//! ```text
//! table "fruit"    metadata: the schema                      table, codec
//! row 0            ["fig", 3]                                codec
//! a unique index   the key of "fig"  ->  row 0               key
//! ```

pub(crate) mod codec;
pub(crate) mod key;
pub(crate) mod table;
