//! Files as tables, and tables as files.
//!
//! ```text
//! location   'sales/'  ->  sales/a.csv, sales/b.CSV.gz
//! table      their columns, and a scan of them
//! read       CSV and JSON, through the reader of `overspill load`; Parquet and Arrow are DataFusion's
//! write      rows as CSV or JSON, and a draft that takes a local target's place once it is whole
//! ```

mod factory;
mod kind;
mod location;
mod options;
mod parquet;
pub(crate) mod read;
mod settings;
mod table;
pub(crate) mod write;

pub(crate) use factory::with_files;
pub(crate) use kind::{Kind, compression_of};
pub(crate) use location::Location;
pub(crate) use options::Options;
pub(crate) use parquet::is_for_reading;
pub use settings::FileSettings;
pub(crate) use table::{FileTable, Request, files_to_read};
