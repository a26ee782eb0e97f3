//! The stored formats: the definitions of tables, views and sequences, rows, and index keys. Nothing here does I/O.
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
mod json;
mod key;
mod layout;
mod metadata;
mod sequence;
mod view;

pub(crate) use cell::{Cell, damaged_row, integer, split_row, write_row};
pub(crate) use decode::{BLOCK_BYTES, RowDecoder};
pub(crate) use definition::{
    Check, Column, Definition, Fill, ForeignKey, Identity, IndexDefinition, IndexRole, KeyPart, Matching, OnCommit,
    Reaction, Timing, Validity, storable_type,
};
pub(crate) use encode::{EncodedRows, append_converted, append_unconverted, encode_rows};
pub(crate) use key::{KeyKind, append_cell_key};
pub(crate) use layout::Layout;
pub(crate) use metadata::{Relation, is_definition};
pub(crate) use sequence::{CounterId, Owner, Position, Sequence};
pub(crate) use view::{Binding, ViewDefinition, ViewSource};
