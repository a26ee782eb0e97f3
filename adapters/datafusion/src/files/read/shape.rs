//! The one type that holds all the values of a JSON field whole. Where there is none, it is text.

use std::collections::HashMap;

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use overspill::command::types::not_finite;
use overspill::{Document, Value};

/// Holds the integers past `BIGINT`, up to 2^64.
pub(super) const WIDE_INTEGER: DataType = DataType::Decimal128(20, 0);

/// An object inside a row with more keys than this is a map by ID or the like, and stays JSON.
const MOST_NESTED_FIELDS: usize = 1024;

pub(super) fn as_bool(value: &Value) -> Option<bool> {
    if let Value::Bool(flag) = value { Some(*flag) } else { None }
}

pub(super) fn as_float(value: &Value) -> Option<f64> {
    match value {
        Value::Float(float) => Some(*float),
        Value::Integer(integer) => Some(integer.get() as f64),
        other => not_finite(other.as_str()?),
    }
}

#[derive(Default)]
pub(super) enum Shape {
    #[default]
    Null,
    Bool,
    /// Also the texts `"NaN"` and `"inf"`, which stand for the floats that JSON lacks.
    Number {
        has_floats: bool,
        greatest_integer: u128,
        is_past_bigint: bool,
    },
    Text,
    List(Box<Shape>),
    Object(Object),
    /// From this line on, no type but text holds all.
    Mixed(u64),
}

#[derive(Default)]
pub(super) struct Object {
    fields: Vec<(String, Shape)>,
    places: HashMap<String, usize>,
}

impl Object {
    pub fn len(&self) -> usize {
        self.fields.len()
    }

    pub fn add(&mut self, document: &Document, line: u64) {
        for (likely, (name, value)) in document.iter().enumerate() {
            let known = self.fields.get(likely).filter(|(other, _)| other == name).map(|_| likely);
            let place = known.or_else(|| self.places.get(name).copied()).unwrap_or_else(|| {
                self.places.insert(name.to_owned(), self.fields.len());
                self.fields.push((name.to_owned(), Shape::Null));
                self.fields.len() - 1
            });
            self.fields[place].1.add(value, line);
        }
    }

    /// In the order in which they first came. `on_mixed` hears of each field that became text, and of the line.
    pub fn fields(&self, on_mixed: &mut dyn FnMut(&str, u64)) -> Fields {
        self.fields.iter().map(|(name, shape)| Field::new(name, shape.data_type(name, on_mixed), true)).collect()
    }
}

impl Shape {
    fn add(&mut self, value: &Value, line: u64) {
        let is_float = match value {
            Value::Text(text) => not_finite(text).is_some(),
            other => matches!(other, Value::Float(_)),
        };
        if matches!(self, Self::Null) {
            *self = match value {
                Value::Null => return,
                Value::Bool(_) => Self::Bool,
                Value::Array(_) => Self::List(Box::default()),
                Value::Object(_) => Self::Object(Object::default()),
                Value::Text(_) if !is_float => Self::Text,
                _ => Self::Number { has_floats: false, greatest_integer: 0, is_past_bigint: false },
            };
        }
        match (&mut *self, value) {
            (_, Value::Null) | (Self::Mixed(_), _) | (Self::Bool, Value::Bool(_)) | (Self::Text, Value::Text(_)) => {}
            (Self::Number { has_floats, .. }, _) if is_float => *has_floats = true,
            (Self::Number { greatest_integer, is_past_bigint, .. }, Value::Integer(integer)) => {
                *greatest_integer = integer.get().unsigned_abs().max(*greatest_integer);
                *is_past_bigint |= integer.as_i64().is_none();
            }
            (Self::List(item), Value::Array(values)) => values.iter().for_each(|value| item.add(value, line)),
            (Self::Object(object), Value::Object(document)) => object.add(document, line),
            _ => *self = Self::Mixed(line),
        }
        match self {
            Self::Number { has_floats: true, greatest_integer, .. }
                if *greatest_integer > 1 << f64::MANTISSA_DIGITS =>
            {
                *self = Self::Mixed(line);
            }
            Self::Object(object) if object.len() > MOST_NESTED_FIELDS => *self = Self::Mixed(line),
            _ => {}
        }
    }

    fn data_type(&self, name: &str, on_mixed: &mut dyn FnMut(&str, u64)) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Number { has_floats: true, .. } => DataType::Float64,
            Self::Number { is_past_bigint: true, .. } => WIDE_INTEGER,
            Self::Number { .. } => DataType::Int64,
            Self::List(item) => DataType::new_list(item.data_type(name, on_mixed), true),
            Self::Object(object) if object.len() > 0 => DataType::Struct(object.fields(on_mixed)),
            Self::Mixed(line) => {
                on_mixed(name, *line);
                DataType::Utf8View
            }
            Self::Null | Self::Text | Self::Object(_) => DataType::Utf8View,
        }
    }
}
