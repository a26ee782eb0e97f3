//! Values and documents, each of which can hold the other.

use std::fmt;
use std::sync::Arc;

/// A value in a [`Document`].
///
/// `==` compares structure, so `1` differs from `1.0`. [Keys](crate::append_key) compare by value.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// An explicit null, which is not the same as a missing field.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// Any `i64` or `u64`.
    Integer(Integer),
    /// Any `f64`, infinities and NaN included.
    Float(f64),
    /// UTF-8 text.
    Text(String),
    /// Any bytes.
    Bytes(Vec<u8>),
    /// Values in order.
    Array(Vec<Value>),
    /// A nested document.
    Object(Document),
}

pub(super) type Field = (Arc<str>, Value);

/// Named values, in the order in which they were added. No two have the same name.
///
/// Names are `Arc<str>`, so that documents can share them. The cheapest way to make many documents of one shape is to
/// keep one and overwrite its values through [`iter_mut`](Self::iter_mut).
///
/// ```
/// use overspill::{Document, FieldPath};
///
/// let plane = Document::new().with("tailnum", "N725MQ");
/// let flight = Document::new().with("flight", 4401).with("plane", plane);
///
/// assert_eq!(flight.get("flight"), Some(&4401.into()));
/// assert_eq!(flight.get_path(&FieldPath::parse("plane.tailnum")?), Some(&"N725MQ".into()));
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Document {
    pub(super) fields: Vec<Field>,
}

impl Value {
    /// Whether this is [`Value::Null`].
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The text, if this is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The integer, if this is one that fits `i64`.
    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Integer(integer) = self { integer.as_i64() } else { None }
    }

    /// The integer, if this is one that fits `u64`.
    pub fn as_u64(&self) -> Option<u64> {
        if let Self::Integer(integer) = self { integer.as_u64() } else { None }
    }

    /// The nested document, if this is an object.
    pub fn as_object(&self) -> Option<&Document> {
        if let Self::Object(document) = self { Some(document) } else { None }
    }
}

/// A whole number from `i64::MIN` to `u64::MAX`. It does not remember which Rust type it came from.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Integer(i128);

impl Integer {
    /// `None` outside `i64::MIN..=u64::MAX`.
    #[inline]
    pub fn new(value: i128) -> Option<Self> {
        (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(&value).then_some(Self(value))
    }

    /// The number, in a type that always holds it.
    #[inline]
    pub fn get(self) -> i128 {
        self.0
    }

    /// The number, if it fits `i64`.
    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        self.0.try_into().ok()
    }

    /// The number, if it fits `u64`.
    #[inline]
    pub fn as_u64(self) -> Option<u64> {
        self.0.try_into().ok()
    }
}

impl fmt::Display for Integer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Integer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

macro_rules! integer_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Integer {
            #[inline]
            fn from(value: $source) -> Self {
                Self(value.into())
            }
        }
    )*};
}

integer_from!(i8, i16, i32, i64, u8, u16, u32, u64);

macro_rules! value_from {
    ($($variant:ident: $($source:ty),*;)*) => {$($(
        impl From<$source> for Value {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

value_from! {
    Bool: bool;
    Integer: Integer, i8, i16, i32, i64, u8, u16, u32, u64;
    Float: f32, f64;
    Text: &str, String;
    Bytes: &[u8], Vec<u8>;
    Array: Vec<Value>;
    Object: Document;
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
