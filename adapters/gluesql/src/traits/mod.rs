//! GlueSQL's storage traits, each as calls on the connection's transaction. Outside `BEGIN`, an `INSERT` is:
//!
//! ```text
//! begin(true)                    transaction    begins one, at the level that `foreign_keys` chooses
//! fetch_schema, fetch_data       read           finds the table, and looks for the primary key
//! insert_data                    write          puts each row, with its index keys
//! commit                         transaction    commits
//! ```

mod alter;
mod foreign_keys;
pub(crate) mod functions;
mod index_scan;
mod read;
pub(crate) mod transaction;
mod write;
