//! Index keys, which sort as DataFusion compares values, with NULL last. This is a stored format.
//!
//! A key is the keys of its cells, end to end. None is a prefix of another, and none starts with `ff`.
//!
//! ```text
//! integer = 40 + len, or 40 - len if it is negative; the cell's bytes, highest first
//! float   = 40; its bits, highest first: all inverted if it is negative, else the sign alone. -0.0 is 0.0
//! bytes   = 40; the bytes, with each b <= 2 as (2, b + 1); 01
//! span    = the key of an interval's nanoseconds as an integer, where a month has 30 days
//! NULL    = f0
//! ```

use datafusion::arrow::datatypes::DataType;

use super::cell::{Cell, interval, is_negative, shortest};

const VALUE: u8 = 0x40;
const NULL: u8 = 0xf0;
const END: u8 = 1;
const ESCAPE: u8 = 2;
const DAY_NANOS: i128 = 86_400_000_000_000;

/// How a column's cells are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyKind {
    Integer,
    Float,
    Bytes,
    Span,
}

impl KeyKind {
    pub fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Float32 | DataType::Float64 => Self::Float,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Bytes,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
                Self::Bytes
            }
            DataType::Interval(_) => Self::Span,
            _ => Self::Integer,
        }
    }

    /// Whether equal values always have equal cells. -0.0 equals 0.0, and one day equals 24 hours.
    pub fn has_one_cell_a_value(self) -> bool {
        matches!(self, Self::Integer | Self::Bytes)
    }
}

#[inline]
pub(crate) fn append_cell_key(kind: KeyKind, cell: Cell<'_>, key: &mut Vec<u8>) {
    let Some(bytes) = cell else { return key.push(NULL) };
    match kind {
        KeyKind::Integer => {
            let len = bytes.len() as u8;
            key.push(if is_negative(bytes) { VALUE.wrapping_sub(len) } else { VALUE.wrapping_add(len) });
            key.extend(bytes.iter().rev());
        }
        KeyKind::Float => {
            key.push(VALUE);
            let Some((&high, low)) = bytes.split_last() else { return };
            let is_zero = high & 0x7f == 0 && low.iter().all(|&byte| byte == 0);
            let inversion = if is_negative(bytes) && !is_zero { 0xff } else { 0 };
            key.push((high | 0x80) ^ inversion);
            key.extend(low.iter().rev().map(|byte| byte ^ inversion));
        }
        KeyKind::Span => {
            let span = interval(bytes).unwrap_or_default();
            let days = i128::from(span.months) * 30 + i128::from(span.days);
            let nanos = days * DAY_NANOS + i128::from(span.nanoseconds);
            append_cell_key(KeyKind::Integer, Some(shortest(&nanos.to_le_bytes())), key);
        }
        KeyKind::Bytes => {
            key.push(VALUE);
            for &byte in bytes {
                if byte <= ESCAPE { key.extend([ESCAPE, byte + 1]) } else { key.push(byte) }
            }
            key.push(END);
        }
    }
}
