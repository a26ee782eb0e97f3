//! The stored formats: a table's definition, its rows and its index keys. Nothing here does I/O.
//!
//! A row is a version and one *cell* for each column. A cell has its own length, so a scan passes over the columns
//! that it does not want without knowing their types. Index keys are made from cells, and sort as the values do.
//!
//! ```text
//! (id = 300, city = 'Rome', age = NULL)
//! row               01   03 2c 01   05 R o m e   00
//! key (city, id)    40 R o m e 01   42 01 2c
//! ```

mod cell;
mod decode;
mod definition;
mod encode;
mod key;

pub(crate) use cell::{damaged_row, integer, split_row};
pub(crate) use decode::{BLOCK_BYTES, RowDecoder};
pub(crate) use definition::{Column, Definition, IndexDefinition, IndexRole, is_definition, storable_type};
pub(crate) use encode::{EncodedRows, encode_rows};
pub(crate) use key::{KeyKind, append_cell_key};
