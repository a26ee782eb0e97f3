//! Typed keys: Rust's own values as [canonical keys](super::key), and back. This is a stored format.
//!
//! A tuple's key is the keys of its parts, end to end. Booleans, numbers, text and bytes have their canonical keys. Two
//! forms are added, so that keys sort as Rust compares the values:
//!
//! ```text
//! Option     None = 03        Some = 04  part
//! Reverse    the part, with every bit inverted
//!
//! ("JFK", Reverse(5), Some(true))    80 "JFK" 01    cc    04 11
//! ```
//!
//! No part's key is a prefix of another's of that type. So the first part that differs decides the order, inverting a
//! part reverses its order, and the key of some leading parts is a prefix of just the keys that have those parts.

use std::any::type_name;
use std::cmp::Reverse;
use std::ops::{Bound, RangeBounds};

use super::key::{BYTES, FALSE, TEXT, TRUE, put_number, put_step, put_string, take_number, take_step, take_string};
use crate::error::{Error, Result};
use crate::records::{KeyRange, Scan};

const NONE: u8 = 0x03;
const SOME: u8 = 0x04;

/// A value that can be a key, or a part of one. See [`encode_key`].
///
/// A type of your own passes its fields on as a tuple:
///
/// ```
/// use overspill::{FromKey, Result, ToKey, decode_key, encode_key};
///
/// #[derive(Debug, PartialEq)]
/// struct Seat {
///     row: u16,
///     letter: String,
/// }
///
/// impl ToKey for Seat {
///     fn append_to(&self, key: &mut Vec<u8>) {
///         (self.row, &self.letter).append_to(key);
///     }
/// }
///
/// impl FromKey for Seat {
///     fn take_from(key: &mut &[u8]) -> Result<Self> {
///         FromKey::take_from(key).map(|(row, letter)| Self { row, letter })
///     }
/// }
///
/// let seat = Seat { row: 12, letter: "C".into() };
/// assert_eq!(decode_key::<(u32, Seat)>(encode_key((714, &seat)))?, (714, seat));
/// # Ok::<(), overspill::Error>(())
/// ```
pub trait ToKey {
    /// Appends this value's bytes to `key`. They must not be a prefix of those of another value of its type.
    fn append_to(&self, key: &mut Vec<u8>);
}

/// A value that can be read from a key. See [`decode_key`], and [`ToKey`] for a type of your own.
pub trait FromKey: Sized {
    /// Reads a value from the front of `key`, and leaves `key` at the parts that follow it.
    fn take_from(key: &mut &[u8]) -> Result<Self>;
}

/// The key of a value or of a tuple. As bytes, keys sort as Rust compares their values.
///
/// | A part is | Order |
/// |---|---|
/// | An integer of up to 64 bits, `f32` or `f64` | By value. Equal numbers have one key whatever their types, and so have `0.0` and `-0.0`. All NaNs have one key, which is last |
/// | `bool` | `false` first |
/// | `str` or `String`; `[u8]`, `[u8; N]` or `Vec<u8>` | By bytes |
/// | `Option<T>` | `None` first |
/// | [`Reverse<T>`] | Descending |
/// | A tuple of up to 12 parts | Part by part |
///
/// The bytes are the same in every release. Without `Option` and `Reverse`, they are those that
/// [`append_key`](crate::append_key) gives for the same values.
///
/// ```
/// use overspill::{Budget, Records, Scan, decode_key, encode_key};
/// use std::cmp::Reverse;
///
/// let mut scores = Records::new(&Budget::default())?;
/// for (game, points, player) in [("go", 7, "Ada"), ("go", 12, "Bo"), ("golf", 90, "Cy")] {
///     scores.put(encode_key((game, Reverse(points), player)), "")?;
/// }
/// let (best, _) = scores.scan(Scan::key_prefix("go")).pairs().next().expect("a score")?;
/// let (_game, Reverse(points), player): (String, Reverse<u32>, String) = decode_key(best)?;
/// assert_eq!((points, &player[..]), (12, "Bo"));
/// # Ok::<(), overspill::Error>(())
/// ```
pub fn encode_key(parts: impl ToKey) -> Vec<u8> {
    let mut key = Vec::with_capacity(32);
    parts.append_to(&mut key);
    key
}

/// What [`encode_key`] was given. A number can be read as any type that holds it exactly.
///
/// Bytes that are not the whole key of a `T` are [`InvalidInput`](crate::ErrorKind::InvalidInput).
pub fn decode_key<T: FromKey>(key: impl AsRef<[u8]>) -> Result<T> {
    let mut rest = key.as_ref();
    let parts = T::take_from(&mut rest)?;
    if rest.is_empty() { Ok(parts) } else { Err(Error::invalid("the key has more parts than the type to decode")) }
}

impl Scan {
    /// The [typed keys](encode_key) whose first parts are `parts`. Parts match whole: `"go"` does not find `"golf"`.
    pub fn key_prefix(parts: impl ToKey) -> Self {
        Self::prefix(encode_key(parts))
    }

    /// The [typed keys](encode_key) whose first parts are `prefix`, and whose next are within `bounds`.
    ///
    /// The parts after those do not matter, and the prefix may be `()`. The bounds are in the order of the keys, so a
    /// descending part starts at its highest value.
    ///
    /// ```
    /// use overspill::Scan;
    /// use std::cmp::Reverse;
    ///
    /// let spring_at_jfk = Scan::key_range(("JFK", 2013), 3..=5);
    /// let from_march_on = Scan::key_range("JFK", (2013, 3)..);
    /// let ten_points_or_more = Scan::key_range("go", ..=Reverse(10));
    /// ```
    pub fn key_range<K: ToKey>(prefix: impl ToKey, bounds: impl RangeBounds<K>) -> Self {
        let whole = KeyRange::prefix(&encode_key(&prefix));
        let keys_with = |next: &K| KeyRange::prefix(&encode_key((&prefix, next)));
        let start = match bounds.start_bound() {
            Bound::Included(next) => Some(keys_with(next).start),
            Bound::Excluded(next) => keys_with(next).end,
            Bound::Unbounded => Some(whole.start),
        };
        let end = match bounds.end_bound() {
            Bound::Included(next) => keys_with(next).end,
            Bound::Excluded(next) => Some(keys_with(next).start),
            Bound::Unbounded => whole.end,
        };
        Self { range: start.map_or(KeyRange::EMPTY, |start| KeyRange { start, end }), ..Self::all() }
    }
}

/// `expected` completes "the next part of the key is not".
#[cold]
fn mismatch(expected: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the next part of the key is not {expected}"))
}

#[cold]
fn no_number_of<T>() -> Error {
    mismatch(format_args!("a number that {} holds exactly", type_name::<T>()))
}

impl<T: ToKey + ?Sized> ToKey for &T {
    fn append_to(&self, key: &mut Vec<u8>) {
        (**self).append_to(key);
    }
}

impl ToKey for bool {
    fn append_to(&self, key: &mut Vec<u8>) {
        key.push(if *self { TRUE } else { FALSE });
    }
}

impl FromKey for bool {
    fn take_from(key: &mut &[u8]) -> Result<Self> {
        match key.split_off_first() {
            Some(&FALSE) => Ok(false),
            Some(&TRUE) => Ok(true),
            _ => Err(mismatch("a bool")),
        }
    }
}

macro_rules! integer_keys {
    ($($integer:ty),*) => {$(
        impl ToKey for $integer {
            fn append_to(&self, key: &mut Vec<u8>) {
                put_step(2 * *self as i128, key);
            }
        }

        impl FromKey for $integer {
            fn take_from(key: &mut &[u8]) -> Result<Self> {
                let whole = take_step(key).filter(|step| step % 2 == 0);
                whole.and_then(|step| (step / 2).try_into().ok()).ok_or_else(no_number_of::<Self>)
            }
        }
    )*};
}

integer_keys!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl ToKey for f64 {
    fn append_to(&self, key: &mut Vec<u8>) {
        put_number(*self, key);
    }
}

impl FromKey for f64 {
    fn take_from(key: &mut &[u8]) -> Result<Self> {
        take_number(key).ok_or_else(no_number_of::<Self>)
    }
}

impl ToKey for f32 {
    fn append_to(&self, key: &mut Vec<u8>) {
        put_number(f64::from(*self), key);
    }
}

impl FromKey for f32 {
    fn take_from(key: &mut &[u8]) -> Result<Self> {
        let exact = take_number(key).filter(|&wide| wide.is_nan() || f64::from(wide as f32) == wide);
        exact.map(|wide| wide as f32).ok_or_else(no_number_of::<Self>)
    }
}

impl ToKey for str {
    fn append_to(&self, key: &mut Vec<u8>) {
        put_string(TEXT, self.as_bytes(), key);
    }
}

impl ToKey for String {
    fn append_to(&self, key: &mut Vec<u8>) {
        self.as_str().append_to(key);
    }
}

impl FromKey for String {
    fn take_from(key: &mut &[u8]) -> Result<Self> {
        take_string(TEXT, key).and_then(|bytes| Self::from_utf8(bytes).ok()).ok_or_else(|| mismatch("text"))
    }
}

impl ToKey for [u8] {
    fn append_to(&self, key: &mut Vec<u8>) {
        put_string(BYTES, self, key);
    }
}

impl ToKey for Vec<u8> {
    fn append_to(&self, key: &mut Vec<u8>) {
        self.as_slice().append_to(key);
    }
}

impl FromKey for Vec<u8> {
    fn take_from(key: &mut &[u8]) -> Result<Self> {
        take_string(BYTES, key).ok_or_else(|| mismatch("bytes"))
    }
}

impl<const N: usize> ToKey for [u8; N] {
    fn append_to(&self, key: &mut Vec<u8>) {
        self.as_slice().append_to(key);
    }
}

impl<const N: usize> FromKey for [u8; N] {
    fn take_from(key: &mut &[u8]) -> Result<Self> {
        Vec::take_from(key)?.try_into().map_err(|_| mismatch(format_args!("{N} bytes")))
    }
}

impl<T: ToKey> ToKey for Option<T> {
    fn append_to(&self, key: &mut Vec<u8>) {
        let Some(part) = self else { return key.push(NONE) };
        key.push(SOME);
        part.append_to(key);
    }
}

impl<T: FromKey> FromKey for Option<T> {
    fn take_from(key: &mut &[u8]) -> Result<Self> {
        match key.split_off_first() {
            Some(&NONE) => Ok(None),
            Some(&SOME) => T::take_from(key).map(Some),
            _ => Err(mismatch("an Option")),
        }
    }
}

impl<T: ToKey> ToKey for Reverse<T> {
    fn append_to(&self, key: &mut Vec<u8>) {
        let start = key.len();
        self.0.append_to(key);
        key[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

impl<T: FromKey> FromKey for Reverse<T> {
    fn take_from(key: &mut &[u8]) -> Result<Self> {
        // Only the part knows where it ends, so all that is left is inverted.
        let inverted: Vec<u8> = key.iter().map(|byte| !byte).collect();
        let mut rest = &inverted[..];
        let part = T::take_from(&mut rest)?;
        *key = &key[key.len() - rest.len()..];
        Ok(Self(part))
    }
}

impl ToKey for () {
    fn append_to(&self, _: &mut Vec<u8>) {}
}

impl FromKey for () {
    fn take_from(_: &mut &[u8]) -> Result<Self> {
        Ok(())
    }
}

/// For the tuple of these parts, and for each shorter one.
macro_rules! tuple_keys {
    () => {};
    ($first:ident: $First:ident $(, $part:ident: $Part:ident)*) => {
        impl<$First: ToKey, $($Part: ToKey),*> ToKey for ($First, $($Part),*) {
            fn append_to(&self, key: &mut Vec<u8>) {
                let ($first, $($part),*) = self;
                $first.append_to(key);
                $($part.append_to(key);)*
            }
        }

        impl<$First: FromKey, $($Part: FromKey),*> FromKey for ($First, $($Part),*) {
            fn take_from(key: &mut &[u8]) -> Result<Self> {
                Ok(($First::take_from(key)?, $($Part::take_from(key)?),*))
            }
        }

        tuple_keys!($($part: $Part),*);
    };
}

tuple_keys!(a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H, i: I, j: J, k: K, l: L);
