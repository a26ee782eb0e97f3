//! The row codec of documents, and canonical keys against an order that shares no code with them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::unless_damaged;
use crate::{Fields, Value, append_key};

static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    let mut fields = Fields::new();
    for path in ["a", "b", "", "a.a", "a.b", "a.", "a.a.a", "b.a", "b.b", "\0", r"a\.b"] {
        fields.get_or_create(path).unwrap();
    }
    fields
});

/// Takes `input` as a stored document, and compares the keys of the values in it.
pub fn document(input: &[u8]) {
    let Some(document) = unless_damaged(FIELDS.decode(input)) else { return };
    let mut row = Vec::new();
    assert!(FIELDS.try_encode(&document, &mut row).unwrap());
    // As text, since NaN is not equal to itself.
    assert_eq!(format!("{:?}", FIELDS.decode(&row).unwrap()), format!("{document:?}"));

    let elements = document.iter().flat_map(|(_, value)| match value {
        Value::Array(values) => &values[..],
        _ => std::slice::from_ref(value),
    });
    let keyed: Vec<_> = elements.take(12).filter_map(|value| Some((Rank::of(value)?, key_of(value)))).collect();
    for (left, left_key) in &keyed {
        for (right, right_key) in &keyed {
            assert_eq!(left_key.cmp(right_key), left.cmp(right), "{left:?} {right:?}");
            assert_eq!(left_key.starts_with(right_key), left == right, "{left:?} {right:?}");
        }
    }
}

fn key_of(value: &Value) -> Vec<u8> {
    let mut key = Vec::new();
    append_key([value], &mut key).unwrap();
    key
}

/// A value in a form whose derived order is the promised one.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank<'a> {
    Bool(bool),
    /// The nearest float's place among floats, and how far the number is from that float.
    Number(i64, i128),
    NotANumber,
    Text(&'a str),
    Bytes(&'a [u8]),
    Array(Vec<Self>),
    Object(BTreeMap<&'a str, Self>),
    Null,
}

impl<'a> Rank<'a> {
    /// `None` if an object repeats a name, which only damage can bring about.
    fn of(value: &'a Value) -> Option<Self> {
        let place = |float: f64| float.abs().to_bits() as i64 * if float < 0.0 { -1 } else { 1 };
        Some(match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Integer(integer) => {
                let nearest = integer.get() as f64;
                Self::Number(place(nearest), integer.get() - nearest as i128)
            }
            Value::Float(float) if float.is_nan() => Self::NotANumber,
            Value::Float(float) => Self::Number(place(*float), 0),
            Value::Text(text) => Self::Text(text),
            Value::Bytes(bytes) => Self::Bytes(bytes),
            Value::Array(values) => Self::Array(values.iter().map(Self::of).collect::<Option<_>>()?),
            Value::Object(document) => {
                let fields = document.iter().map(|(name, value)| Some((name, Self::of(value)?)));
                Self::Object(fields.collect::<Option<BTreeMap<_, _>>>().filter(|map| map.len() == document.len())?)
            }
        })
    }
}
