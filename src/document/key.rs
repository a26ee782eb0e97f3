//! Canonical keys: bytes that sort as values do. This is a stored format.
//!
//! A tuple's key is the keys of its values, end to end. No value's key is a prefix of another's.
//!
//! | Tag | Value | Then |
//! |---|---|---|
//! | 0x03, 0x04 | `None` and `Some`, in [typed keys](super::typed_key) alone | for `Some`, its value |
//! | 0x10, 0x11 | false, true | |
//! | 0x20 | number below -2^63 | float |
//! | 0x21 to 0x28 | step < 0 | its low 8 down to 1 bytes, big-endian |
//! | 0x29 to 0x68 | step from 0 to 63 | |
//! | 0x69 to 0x71 | step ≥ 64 | its low 1 to 9 bytes, big-endian |
//! | 0x72 | number from 2^64 up | float |
//! | 0x73 | NaN | |
//! | 0x80, 0x90 | text, bytes | the bytes, with each b ≤ 2 as (2, b + 1); then 1 |
//! | 0xa0 | array | its elements; then 1 |
//! | 0xb0 | object | name and value for each field, by name; then 1 |
//! | 0xf0 | null | |
//!
//! The *step* of a number is twice its floor, plus 1 if it has a fraction; the float then follows. So integers and
//! floats share one order without either being rounded. A *float* is 2^63 plus or minus its bits without the sign, in
//! groups of seven from the top, each shifted left with the low bit set while non-zero groups remain.
//!
//! Zero bytes, which an index must escape, appear only inside a step.

use std::ops::Range;

use super::{Depth, Document, FieldPath, Integer, Value};
use crate::error::Result;

const END: u8 = 0x01;
const ESCAPE: u8 = 0x02;
pub(super) const FALSE: u8 = 0x10;
pub(super) const TRUE: u8 = 0x11;
const BELOW_INTEGERS: u8 = 0x20;
const STEP_ZERO: u8 = 0x29;
const LAST_SMALL_STEP: u8 = 0x68;
const ABOVE_INTEGERS: u8 = 0x72;
const NAN: u8 = 0x73;
pub(super) const TEXT: u8 = 0x80;
pub(super) const BYTES: u8 = 0x90;
const ARRAY: u8 = 0xa0;
const OBJECT: u8 = 0xb0;
pub(super) const NULL: u8 = 0xf0;
/// Above every tag. It is never stored.
pub(super) const ABOVE_ALL: u8 = 0xff;

/// What an index must know about a key besides its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyInfo {
    complete: bool,
    has_null: bool,
}

impl KeyInfo {
    /// Whether no field was missing. An explicit null is not missing.
    pub fn is_complete(self) -> bool {
        self.complete
    }

    /// Whether any value of the tuple is null or missing. Nulls inside an array or object do not count.
    pub fn has_null(self) -> bool {
        self.has_null
    }
}

/// Appends the canonical key of a tuple of values to `out`. After an error, `out` is as it was.
///
/// Keys are equal exactly when the values are: 1 = 1.0, 0 = -0.0 and NaN = NaN, but 1, "1" and true all differ, and
/// the order of an object's fields does not matter. As bytes they sort bool < number (NaN last) < text < bytes < array
/// < object < null, and tuples value by value. The key of a tuple's leading values is a prefix of its key.
///
/// ```
/// use overspill::{Value, append_key};
///
/// let (mut origin, mut route) = (Vec::new(), Vec::new());
/// append_key(&[Value::from("JFK")], &mut origin)?;
/// append_key(&[Value::from("JFK"), Value::from("LAX")], &mut route)?;
/// assert!(route.starts_with(&origin));
/// # Ok::<(), overspill::Error>(())
/// ```
pub fn append_key<'a>(values: impl IntoIterator<Item = &'a Value>, out: &mut Vec<u8>) -> Result<KeyInfo> {
    put_tuple(values.into_iter().map(Some), out)
}

impl Document {
    /// Appends the [canonical key](append_key) of the values at `paths`. A missing field is keyed as null.
    pub fn append_key(&self, paths: &[FieldPath], out: &mut Vec<u8>) -> Result<KeyInfo> {
        put_tuple(paths.iter().map(|path| self.get_path(path)), out)
    }
}

/// The first bytes of the keys of every value of this one's type. Null and NaN have no type to range over.
pub(super) fn tags_of_type(value: &Value) -> Option<Range<u8>> {
    Some(match value {
        Value::Null => return None,
        Value::Float(float) if float.is_nan() => return None,
        Value::Bool(_) => FALSE..BELOW_INTEGERS,
        Value::Integer(_) | Value::Float(_) => BELOW_INTEGERS..NAN,
        Value::Text(_) => TEXT..BYTES,
        Value::Bytes(_) => BYTES..ARRAY,
        Value::Array(_) => ARRAY..OBJECT,
        Value::Object(_) => OBJECT..NULL,
    })
}

fn put_tuple<'a>(values: impl Iterator<Item = Option<&'a Value>>, out: &mut Vec<u8>) -> Result<KeyInfo> {
    let (start, mut info) = (out.len(), KeyInfo { complete: true, has_null: false });
    for value in values {
        info.complete &= value.is_some();
        let value = value.unwrap_or(&Value::Null);
        info.has_null |= value.is_null();
        put_value(value, Depth::default(), out).inspect_err(|_| out.truncate(start))?;
    }
    Ok(info)
}

fn put_value(value: &Value, depth: Depth, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::Null => out.push(NULL),
        Value::Bool(value) => out.push(if *value { TRUE } else { FALSE }),
        Value::Integer(integer) => put_step(2 * integer.get(), out),
        Value::Float(float) => put_number(*float, out),
        Value::Text(text) => put_string(TEXT, text.as_bytes(), out),
        Value::Bytes(bytes) => put_string(BYTES, bytes, out),
        Value::Array(values) => {
            let depth = depth.deeper()?;
            out.push(ARRAY);
            values.iter().try_for_each(|value| put_value(value, depth, out))?;
            out.push(END);
        }
        Value::Object(document) => {
            let depth = depth.deeper()?;
            let mut fields: Vec<_> = document.iter().collect();
            fields.sort_unstable_by_key(|(name, _)| *name);
            out.push(OBJECT);
            for (name, value) in fields {
                put_string(TEXT, name.as_bytes(), out);
                put_value(value, depth, out)?;
            }
            out.push(END);
        }
    }
    Ok(())
}

pub(super) fn put_number(float: f64, out: &mut Vec<u8>) {
    if float.is_nan() {
        return out.push(NAN);
    }
    let floor = float.floor();
    match Integer::new(floor as i128) {
        Some(integer) if floor == float => return put_step(2 * integer.get(), out),
        Some(integer) => put_step(2 * integer.get() + 1, out),
        None => out.push(if float < 0.0 { BELOW_INTEGERS } else { ABOVE_INTEGERS }),
    }
    let magnitude = float.abs().to_bits();
    let mut rest = if float < 0.0 { (1 << 63) - magnitude } else { (1 << 63) + magnitude };
    while rest != 0 {
        let group = (rest >> 57) as u8;
        rest <<= 7;
        out.push(group << 1 | u8::from(rest != 0));
    }
}

/// Reads what [`put_number`] wrote. Like the other readers here, it gives `None` for any other bytes.
pub(super) fn take_number(key: &mut &[u8]) -> Option<f64> {
    let mut rest = *key;
    let number = match *key.first()? {
        NAN => f64::NAN,
        BELOW_INTEGERS | ABOVE_INTEGERS => float_at(&key[1..]),
        _ => take_step(&mut rest).map(|step| if step % 2 == 0 { (step / 2) as f64 } else { float_at(rest) })?,
    };
    // This refuses an integer that was rounded, and a float that is cut short or disagrees with its step.
    let mut written = Vec::new();
    put_number(number, &mut written);
    *key = key.strip_prefix(&written[..])?;
    Some(number)
}

fn float_at(groups: &[u8]) -> f64 {
    let mut ordered = 0;
    for (position, &group) in groups.iter().take(u64::BITS.div_ceil(7) as usize).enumerate() {
        ordered |= u64::from(group >> 1) << 57 >> (7 * position);
        if group & 1 == 0 {
            break;
        }
    }
    let magnitude = f64::from_bits(ordered.abs_diff(1 << 63));
    if ordered < 1 << 63 { -magnitude } else { magnitude }
}

/// How many bytes follow a step's tag.
fn step_len(step: i128) -> u8 {
    let is_in_tag = (0..=i128::from(LAST_SMALL_STEP - STEP_ZERO)).contains(&step);
    if is_in_tag { 0 } else { ((if step < 0 { !step } else { step } | 1).ilog2() / 8 + 1) as u8 }
}

pub(super) fn put_step(step: i128, out: &mut Vec<u8>) {
    let len = step_len(step);
    if len == 0 {
        return out.push(STEP_ZERO + step as u8);
    }
    out.push(if step < 0 { STEP_ZERO - len } else { LAST_SMALL_STEP + len });
    out.extend_from_slice(&step.to_be_bytes()[size_of::<i128>() - usize::from(len)..]);
}

pub(super) fn take_step(key: &mut &[u8]) -> Option<i128> {
    let (high_bits, len) = match *key.split_off_first()? {
        ..=BELOW_INTEGERS | ABOVE_INTEGERS.. => return None,
        tag @ ..STEP_ZERO => (-1, STEP_ZERO - tag),
        tag @ ..=LAST_SMALL_STEP => (i128::from(tag - STEP_ZERO), 0),
        tag => (0, tag - LAST_SMALL_STEP),
    };
    let step = key.split_off(..usize::from(len))?.iter().fold(high_bits, |step, &byte| step << 8 | i128::from(byte));
    (step_len(step) == len).then_some(step)
}

pub(super) fn put_string(tag: u8, mut bytes: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    while let Some(at) = bytes.iter().position(|&byte| byte <= ESCAPE) {
        out.extend_from_slice(&bytes[..at]);
        out.extend_from_slice(&[ESCAPE, bytes[at] + 1]);
        bytes = &bytes[at + 1..];
    }
    out.extend_from_slice(bytes);
    out.push(END);
}

pub(super) fn take_string(tag: u8, key: &mut &[u8]) -> Option<Vec<u8>> {
    *key = key.strip_prefix(&[tag])?;
    let mut bytes = Vec::new();
    loop {
        let (plain, rest) = key.split_at(key.iter().position(|&byte| byte <= ESCAPE)?);
        bytes.extend_from_slice(plain);
        match rest {
            [END, after @ ..] => {
                *key = after;
                return Some(bytes);
            }
            [ESCAPE, escaped, after @ ..] => {
                bytes.push(escaped.checked_sub(1).filter(|&byte| byte <= ESCAPE)?);
                *key = after;
            }
            _ => return None,
        }
    }
}
