//! A SQL table on an Overspill `Table`.
//!
//! `CREATE TABLE users (id INT PRIMARY KEY, email TEXT UNIQUE)` makes a table with one index, `users_email_key`. The
//! primary key needs none: it is one integer, so it serves as the row's ID, and the rows themselves are in its order.
//! With any other primary key, or none, rows get the next free ID, and the key is a unique index like the others.

mod link;
mod source;
mod spool;
mod stored;
mod violation;

pub(crate) use link::{KeyLookup, Link};
pub(crate) use source::{TableSource, View};
pub(crate) use spool::Spool;
pub(crate) use stored::{ROW_ID_COLUMN, Store, StoredTable};
pub use violation::{Constraint, Violation, violation};
