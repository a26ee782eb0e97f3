//! The row codec of documents, and canonical keys against an order that shares no code with them.
//! Also typed keys, against the order of Rust's own values.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::LazyLock;

use super::unless_damaged;
use crate::testing::Choices;
use crate::testing::splice;
use crate::{ErrorKind, Fields, FromKey, ToKey, Value, append_key, decode_key, encode_key};

static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    let mut fields = Fields::new();
    for path in ["a", "b", "", "a.a", "a.b", "a.", "a.a.a", "b.a", "b.b", "\0", r"a\.b"] {
        fields.get_or_create(path).unwrap();
    }
    fields
});

/// Takes `input` as a stored document, and compares the keys of the values in it. Takes it as typed keys too.
pub fn document(input: &[u8]) {
    typed_keys(input);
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

/// Takes `input` as a key of each of several types, and then as the choice of values of that type.
fn typed_keys(input: &[u8]) {
    check_typed(input, |choices| integer(choices) as i64);
    check_typed(input, |choices| integer(choices) as u64);
    check_typed(input, float);
    check_typed(input, |choices| float(choices) as f32);
    check_typed(input, |choices| (text(choices), Reverse(choices.key()), integer(choices) as i8));
    check_typed(input, |choices| (Reverse((choices.one_in(2), maybe(choices, text))), Reverse(float(choices))));
    check_typed(input, |choices| maybe(choices, |choices| Reverse(maybe(choices, |choices| Reverse(text(choices))))));
}

fn check_typed<T: ToKey + FromKey + PartialOrd + Debug>(input: &[u8], choose: fn(&mut Choices<'_>) -> T) {
    let is_refused_or_the_only_key_of_its_value = |bytes: &[u8]| match decode_key::<T>(bytes) {
        Ok(value) => assert_eq!(encode_key(&value), bytes, "{value:?}"),
        Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}"),
    };
    is_refused_or_the_only_key_of_its_value(input);

    let choices = &mut Choices::Bytes(input);
    let keyed = [(); 4].map(|()| choose(choices)).map(|value| (encode_key(&value), value));
    for (key, value) in &keyed {
        assert_eq!(&decode_key::<T>(key).unwrap(), value);
        for (other_key, other) in &keyed {
            assert_eq!(Some(key.cmp(other_key)), value.partial_cmp(other), "{value:?} {other:?}");
            assert_eq!(key.starts_with(other_key), value == other, "{value:?} {other:?}");
        }
        let (mut spliced, mut flipped) = (key.clone(), key.clone());
        splice(&mut spliced, choices);
        flipped[choices.below(key.len())] ^= 1 << choices.below(8);
        for changed in [&spliced, &flipped, &key[..choices.below(key.len())]] {
            is_refused_or_the_only_key_of_its_value(changed);
        }
    }
}

/// Close to a power of two, where a key's length changes.
fn integer(choices: &mut Choices<'_>) -> i128 {
    (1 << choices.below(66)) * choices.pick(&[1, -1]) + choices.pick(&[0, 1, -1, 2, -2])
}

/// Never NaN, which Rust does not order.
fn float(choices: &mut Choices<'_>) -> f64 {
    let float = match choices.below(3) {
        0 => integer(choices) as f64 + choices.pick(&[0.0, 0.5, -0.25]),
        1 => choices.pick(&[0.0, 5e-324, f64::MAX, f64::INFINITY]) * choices.pick(&[1.0, -1.0]),
        _ => f64::from_le_bytes([(); 8].map(|()| choices.below(256) as u8)),
    };
    if float.is_nan() { 0.0 } else { float }
}

fn text(choices: &mut Choices<'_>) -> String {
    (0..choices.below(4)).map(|_| choices.pick(&['\0', '\u{1}', '\u{2}', '\u{3}', 'é', char::MAX])).collect()
}

fn maybe<T>(choices: &mut Choices<'_>, choose: fn(&mut Choices<'_>) -> T) -> Option<T> {
    (!choices.one_in(3)).then(|| choose(choices))
}
