//! The [`ResultStore`]: publishing, finding, reading and removing results by name.
//!
//! Every call first resolves the name's execution to a store and a prefix, and then works on keys below it. Nothing is
//! ever overwritten, so each step can be repeated. Publishing `7/count/0/0/1` as a CSV file, and reading it:
//!
//! ```text
//! publish  get     executions/7.json         the prefix is P
//!          list    P/count/0/0               no file with another extension has the name
//!          create  P/count/0/0/_1.json       nor can one take it from now on
//!          create  P/count/0/0/1.csv         the result appears, whole
//! read     get     executions/7.json
//!          list    P/count/0/0               the extension is csv
//!          get     P/count/0/0/1.csv         by ranges
//! ```

mod catalog;
mod download;
mod legacy;
mod publishing;
mod reading;
mod resolver;
mod retention;
mod store;

pub use catalog::{Listing, Location};
pub(crate) use publishing::copy;
pub use reading::ResultReader;
pub use retention::{Expired, Retention};
pub use store::{ResultStore, ResultStoreBuilder};
