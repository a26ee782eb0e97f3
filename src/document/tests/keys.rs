use std::cmp::Ordering;

use fastrand::Rng;

use super::{document, nested, random_value};
use crate::{Document, ErrorKind, FieldPath, Value, append_key};

fn key(values: &[Value]) -> Vec<u8> {
    let mut out = Vec::new();
    append_key(values, &mut out).unwrap();
    out
}

#[test]
fn keys_have_exact_bytes() {
    let cases: [(Value, &[u8]); 19] = [
        (false.into(), &[0x10]),
        (true.into(), &[0x11]),
        (f64::NEG_INFINITY.into(), &[0x20, 0x01, 0x08]),
        (i64::MIN.into(), &[0x21, 0, 0, 0, 0, 0, 0, 0, 0]),
        ((-1).into(), &[0x28, 0xfe]),
        ((-0.5).into(), &[0x28, 0xff, 0x41, 0x10]),
        ((-0.0).into(), &[0x29]),
        (2.5.into(), &[0x2e, 0xc1, 0x02]),
        (31.into(), &[0x67]),
        (32.into(), &[0x69, 0x40]),
        (2013.0.into(), &[0x6a, 0x0f, 0xba]),
        (u64::MAX.into(), &[0x71, 1, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xfe]),
        (f64::INFINITY.into(), &[0x72, 0xff, 0xf8]),
        (f64::NAN.into(), &[0x73]),
        ("a\0".into(), &[0x80, b'a', 2, 1, 1]),
        (vec![2_u8, 3].into(), &[0x90, 2, 3, 3, 1]),
        (Value::Array(vec![Value::Null]), &[0xa0, 0xf0, 1]),
        (document(r#"{"b":0,"a":1}"#).into(), &[0xb0, 0x80, b'a', 1, 0x2b, 0x80, b'b', 1, 0x29, 1]),
        (Value::Null, &[0xf0]),
    ];
    for (value, bytes) in cases {
        assert_eq!(key(std::slice::from_ref(&value)), bytes, "{value:?}");
    }
}

fn rank(value: &Value) -> u8 {
    match value {
        Value::Bool(_) => 0,
        Value::Float(float) if float.is_nan() => 2,
        Value::Integer(_) | Value::Float(_) => 1,
        Value::Text(_) => 3,
        Value::Bytes(_) => 4,
        Value::Array(_) => 5,
        Value::Object(_) => 6,
        Value::Null => 7,
    }
}

fn compare(a: &Value, b: &Value) -> Ordering {
    let by_name = |document: &Document| {
        let mut fields: Vec<_> = document.iter().collect();
        fields.sort_by_key(|(name, _)| *name);
        fields.into_iter().flat_map(|(name, value)| [name.into(), value.clone()]).collect::<Vec<_>>()
    };
    rank(a).cmp(&rank(b)).then_with(|| match (a, b) {
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::Integer(a), Value::Integer(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b).unwrap_or(Ordering::Equal),
        (Value::Integer(a), Value::Float(b)) => {
            (a.get() as f64).partial_cmp(b).unwrap().then_with(|| a.get().cmp(&(*b as i128)))
        }
        (Value::Float(_), Value::Integer(_)) => compare(b, a).reverse(),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
        (Value::Array(a), Value::Array(b)) => compare_tuples(a, b),
        (Value::Object(a), Value::Object(b)) => compare_tuples(&by_name(a), &by_name(b)),
        _ => Ordering::Equal,
    })
}

fn compare_tuples(a: &[Value], b: &[Value]) -> Ordering {
    a.iter().zip(b).map(|(a, b)| compare(a, b)).find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
}

#[test]
fn order_equality_and_prefixes_follow_the_values() {
    let mut rng = Rng::with_seed(1);
    let tuples: Vec<Vec<Value>> =
        (0..1500).map(|_| (0..rng.u32(1..3)).map(|_| random_value(&mut rng, 2)).collect()).collect();
    let keys: Vec<_> = tuples.iter().map(|tuple| key(tuple)).collect();
    for (a, key_a) in tuples.iter().zip(&keys) {
        for (b, key_b) in tuples.iter().zip(&keys) {
            assert_eq!(key_a.cmp(key_b), compare_tuples(a, b), "{a:?} {b:?}");
            let leads = b.get(..a.len()).is_some_and(|start| compare_tuples(a, start).is_eq());
            assert_eq!(key_b.starts_with(key_a), leads, "{a:?} {b:?}");
        }
    }
}

#[test]
fn a_missing_field_is_null_but_not_complete() {
    let document = document(r#"{"a":{"b":1},"a.b":2,"none":null,"list":[{"b":null}]}"#);
    let check = |paths: &[&str], values: &[Value], complete, has_null| {
        let paths: Vec<FieldPath> = paths.iter().map(|path| path.parse().unwrap()).collect();
        let mut out = Vec::new();
        let info = document.append_key(&paths, &mut out).unwrap();
        assert_eq!((out, info.is_complete(), info.has_null()), (key(values), complete, has_null), "{paths:?}");
    };
    check(&["a.b", r"a\.b"], &[1.into(), 2.into()], true, false);
    check(&["none", "a.b"], &[Value::Null, 1.into()], true, true);
    check(&["a.c", "a.b"], &[Value::Null, 1.into()], false, true);
    check(&["list.b"], &[Value::Null], false, true);
}

#[test]
fn a_value_too_deep_leaves_no_key() {
    let mut out = vec![9];
    let error = append_key(&[1.into(), nested(129).into()], &mut out).unwrap_err();
    assert_eq!((error.kind(), out), (ErrorKind::TooLarge, vec![9]));
}
