//! Rows on their way out, for `COPY` and for the command's output.

mod draft;
mod encode;
mod options;
mod sink;

pub(crate) use draft::Draft;
pub use encode::{CsvEncoder, JsonEncoder, for_each_row};
pub(crate) use options::TextFormat;
pub(crate) use sink::TextSink;
