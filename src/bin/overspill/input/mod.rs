//! The rows of a load, from the reader that both commands share.
//!
//! ```text
//! feed       batches of rows, from the reading thread to the command's
//! bad_rows   a row that cannot be loaded stops the load, or is reported
//! rejects    the file that takes those reports
//! ```

mod bad_rows;
mod feed;
mod rejects;

pub use overspill::command::input::{Context, Declared, InputArgs, OnEmptyFile, Row};

pub use self::bad_rows::{BadRowArgs, BadRows};
pub use self::feed::{Destination, feed, file_name, input_bytes};
