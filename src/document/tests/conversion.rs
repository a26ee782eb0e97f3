use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{document, nested};
use crate::{Document, ErrorKind, Value};

#[derive(Serialize, Deserialize, Debug, PartialEq)]
enum Shape {
    Unit,
    Newtype(u128),
    Tuple(i64, char),
    Struct { side: Option<f32> },
}

#[derive(Serialize, Deserialize, Debug, PartialEq)]
struct Everything<'a> {
    name: &'a str,
    shapes: Vec<Shape>,
    by_number: BTreeMap<i16, (bool, ())>,
}

#[test]
fn serde_types_take_the_shapes_of_json() {
    let shapes = vec![
        Shape::Unit,
        Shape::Newtype(u64::MAX.into()),
        Shape::Tuple(i64::MIN, 'é'),
        Shape::Struct { side: Some(0.5) },
    ];
    let everything = Everything { name: "all", shapes, by_number: [(-1, (true, ()))].into() };
    let (converted, json) = (Document::from_serde(&everything).unwrap(), serde_json::to_string(&everything).unwrap());
    assert_eq!(converted, document(&json));
    assert_eq!(serde_json::to_string(&converted).unwrap(), json);
    assert_eq!(converted.to_serde::<Everything>().unwrap(), everything);

    let bytes = Value::from(vec![0_u8, 255]);
    assert_eq!(Value::from_serde(&bytes).unwrap().to_serde::<Value>().unwrap(), bytes);
}

#[test]
fn what_does_not_fit_is_refused() {
    assert_eq!(Value::from_serde(&u128::MAX).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(Document::from_serde(&[1]).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(Value::from(256).to_serde::<u8>().unwrap_err().kind(), ErrorKind::InvalidInput);

    assert_eq!(Document::from_serde(&nested(128)).unwrap().to_serde::<Document>().unwrap(), nested(128));
    assert_eq!(Document::from_serde(&nested(129)).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(nested(129).to_serde::<Document>().unwrap_err().kind(), ErrorKind::TooLarge);
}
