#![doc = include_str!("../README.md")]

// Each module uses only those that are named before it here.
mod error;

mod blocking;

mod memory;

mod values;

mod text;

mod series;

mod typing;

mod dialect;

mod format;

mod scan;

mod table;

mod collection;

mod files;

mod session;

mod subquery;

mod optimizer;
mod union_order;

mod write;

mod statement;

mod connection;

mod engine;

#[doc(hidden)]
pub mod command;

pub use connection::Connection;
pub use datafusion;
pub use engine::Engine;
pub use error::error_kind;
pub use files::FileSettings;
pub use memory::runtime_env;
pub use statement::{Output, Prepared, SchemaScript};
pub use table::{Constraint, Violation, violation};
pub use text::{as_text, has_own_text};
