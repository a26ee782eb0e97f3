//! Rows and their cells. This is a stored format.
//!
//! ```text
//! row  = version:u8  cell*
//! cell = 00                          NULL
//!      | len + 1:u8  bytes           up to 253 bytes
//!      | ff  len:u32le  bytes
//! ```
//!
//! Booleans, integers, decimals and times are little-endian two's complement in the fewest bytes, so zero has none.
//! Floats are their 4 or 8 bytes, little-endian. Text and binary are their bytes. An interval is its months, days and
//! nanoseconds, as `i32le i32le i64le`.

use datafusion::arrow::datatypes::IntervalMonthDayNano;
use datafusion::error::{DataFusionError, Result};
use overspill::ErrorKind;

use crate::error::refusal;

pub(super) const ROW_VERSION: u8 = 1;
const NULL: u8 = 0;
const LONG: u8 = 0xff;

/// A value's bytes, or `None` for NULL.
pub(crate) type Cell<'a> = Option<&'a [u8]>;

pub(crate) fn damaged_row() -> DataFusionError {
    refusal(ErrorKind::Corrupt, "a stored row does not match its table's columns")
}

#[inline]
pub(super) fn append_cell(cell: Cell<'_>, row: &mut Vec<u8>) {
    let Some(bytes) = cell else { return row.push(NULL) };
    if bytes.len() + 1 < usize::from(LONG) {
        row.push(bytes.len() as u8 + 1);
    } else {
        row.push(LONG);
        // A longer value makes a row that is over Overspill's limit, and so is never stored.
        row.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    }
    row.extend_from_slice(bytes);
}

/// Makes `row` a row of `cells`.
pub(crate) fn write_row<'a>(cells: impl IntoIterator<Item = Cell<'a>>, row: &mut Vec<u8>) {
    row.clear();
    row.push(ROW_VERSION);
    cells.into_iter().for_each(|cell| append_cell(cell, row));
}

/// `row` without its version.
#[inline]
pub(super) fn row_cells(row: &[u8]) -> Result<&[u8]> {
    match row {
        [ROW_VERSION, rest @ ..] => Ok(rest),
        [] => Err(damaged_row()),
        [version, ..] => {
            let message = format!("a row is stored in version {version}, and this release reads {ROW_VERSION}");
            Err(refusal(ErrorKind::UnsupportedFormat, message))
        }
    }
}

/// `None` if `rest` does not start with a whole cell.
#[inline]
pub(super) fn take_cell<'a>(rest: &mut &'a [u8]) -> Option<Cell<'a>> {
    let (len, tail) = match *rest {
        [NULL, tail @ ..] => {
            *rest = tail;
            return Some(None);
        }
        [LONG, a, b, c, d, tail @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, tail),
        [head, tail @ ..] => (usize::from(*head) - 1, tail),
        [] => return None,
    };
    let (bytes, tail) = tail.split_at_checked(len)?;
    *rest = tail;
    Some(Some(bytes))
}

/// Appends all the cells of `row` to `cells`.
#[inline]
pub(crate) fn split_row<'a>(row: &'a [u8], cells: &mut Vec<Cell<'a>>) -> Result<()> {
    let mut rest = row_cells(row)?;
    while !rest.is_empty() {
        cells.push(take_cell(&mut rest).ok_or_else(damaged_row)?);
    }
    Ok(())
}

#[inline]
pub(super) fn is_negative(number: &[u8]) -> bool {
    number.last().is_some_and(|byte| byte & 0x80 != 0)
}

/// `number` without the high bytes that only repeat its sign.
#[inline]
pub(super) fn shortest(mut number: &[u8]) -> &[u8] {
    while let [rest @ .., high] = number
        && *high == if is_negative(rest) { 0xff } else { 0 }
    {
        number = rest;
    }
    number
}

/// Undoes [`shortest`].
#[inline]
pub(super) fn widened<const BYTES: usize>(number: &[u8]) -> Option<[u8; BYTES]> {
    let mut wide = [if is_negative(number) { 0xff } else { 0 }; BYTES];
    wide.get_mut(..number.len())?.copy_from_slice(number);
    Some(wide)
}

/// The number in a cell, if it has at most 16 bytes.
#[inline]
pub(crate) fn integer(number: &[u8]) -> Option<i128> {
    if number.len() > size_of::<i64>() {
        return widened(number).map(i128::from_le_bytes);
    }
    let sign = -i64::from(is_negative(number));
    Some(number.iter().rfold(sign, |high, &byte| high << 8 | i64::from(byte)).into())
}

#[inline]
pub(super) fn append_integer(number: i128, row: &mut Vec<u8>) {
    let magnitude_bits = i128::BITS - (number ^ (number >> (i128::BITS - 1))).leading_zeros();
    let len = if number == 0 { 0 } else { magnitude_bits as usize / 8 + 1 };
    // Copying all the bytes and cutting the rest off is faster than a copy of unknown length.
    let end = row.len() + 1 + len;
    row.push(len as u8 + 1);
    row.extend_from_slice(&number.to_le_bytes());
    row.truncate(end);
}

pub(super) fn append_interval(span: IntervalMonthDayNano, row: &mut Vec<u8>) {
    let parts = [&span.months.to_le_bytes()[..], &span.days.to_le_bytes(), &span.nanoseconds.to_le_bytes()];
    append_cell(Some(&parts.concat()), row);
}

pub(super) fn interval(cell: &[u8]) -> Option<IntervalMonthDayNano> {
    let bits = u128::from_le_bytes(cell.try_into().ok()?);
    Some(IntervalMonthDayNano::new(bits as i32, (bits >> 32) as i32, (bits >> 64) as i64))
}
