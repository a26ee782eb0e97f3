//! Reading values out: to any serde format, and into any serde type.

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde::ser::{self, Serialize, Serializer};

use super::{Depth, Document, SerdeError, Value};
use crate::error::Result;

impl Value {
    /// Converts to any serde type, which may borrow text and bytes. The reverse of [`from_serde`](Self::from_serde).
    pub fn to_serde<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        T::deserialize(Nested(self, Depth::default())).map_err(|error| error.0)
    }
}

impl Document {
    /// Converts to a struct or a map, as [`Value::to_serde`] does.
    pub fn to_serde<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        T::deserialize(Nested(self, Depth::default())).map_err(|error| error.0)
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Nested(self, Depth::default()).serialize(serializer)
    }
}

impl Serialize for Document {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Nested(self, Depth::default()).serialize(serializer)
    }
}

/// A value or a document at a depth.
struct Nested<'a, T>(&'a T, Depth);

impl Serialize for Nested<'_, Value> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(value) => serializer.serialize_bool(*value),
            Value::Integer(integer) => match integer.as_i64() {
                Some(signed) => serializer.serialize_i64(signed),
                None => serializer.serialize_u64(integer.get() as u64),
            },
            Value::Float(float) => serializer.serialize_f64(*float),
            Value::Text(text) => serializer.serialize_str(text),
            Value::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Value::Array(values) => {
                let depth = self.1.deeper().map_err(ser::Error::custom)?;
                serializer.collect_seq(values.iter().map(|value| Nested(value, depth)))
            }
            Value::Object(document) => Nested(document, self.1).serialize(serializer),
        }
    }
}

impl Serialize for Nested<'_, Document> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let depth = self.1.deeper().map_err(ser::Error::custom)?;
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, Nested(value, depth))))
    }
}

type Read<T> = Result<T, SerdeError>;

impl<'de> Deserializer<'de> for Nested<'de, Value> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Integer(integer) => match integer.as_u64() {
                Some(unsigned) => visitor.visit_u64(unsigned),
                None => visitor.visit_i64(integer.get() as i64),
            },
            Value::Float(float) => visitor.visit_f64(*float),
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Value::Array(values) => {
                let depth = self.1.deeper()?;
                SeqDeserializer::new(values.iter().map(|value| Nested(value, depth))).deserialize_any(visitor)
            }
            Value::Object(document) => Nested(document, self.1).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Read<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, name: &'static str, variants: Variants, visitor: V) -> Read<V::Value> {
        match self.0 {
            Value::Text(text) => Name(text).deserialize_enum(name, variants, visitor),
            Value::Object(document) => Nested(document, self.1).deserialize_enum(name, variants, visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

type Variants = &'static [&'static str];

impl<'de> Nested<'de, Document> {
    fn entries(self) -> Read<MapDeserializer<'de, impl Iterator<Item = (Name<'de>, Nested<'de, Value>)>, SerdeError>> {
        let depth = self.1.deeper()?;
        Ok(MapDeserializer::new(self.0.iter().map(move |(name, value)| (Name(name), Nested(value, depth)))))
    }
}

impl<'de> Deserializer<'de> for Nested<'de, Document> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.entries()?.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Read<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &'static str, _: Variants, visitor: V) -> Read<V::Value> {
        if self.0.len() != 1 {
            return Err(de::Error::invalid_length(self.0.len(), &"one field, named after an enum's variant"));
        }
        visitor.visit_enum(MapAccessDeserializer::new(self.entries()?))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, SerdeError> for Nested<'de, Value> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// A field's name, which stands for an integer or a bool where a map has such keys.
struct Name<'a>(&'a str);

macro_rules! parse_name {
    ($($method:ident => $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
            match self.0.parse() {
                Ok(parsed) => visitor.$visit(parsed),
                Err(_) => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Name<'de> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Read<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &'static str, _: Variants, visitor: V) -> Read<V::Value> {
        visitor.visit_enum(self.0.into_deserializer())
    }

    parse_name! {
        deserialize_bool => visit_bool, deserialize_i8 => visit_i8, deserialize_i16 => visit_i16,
        deserialize_i32 => visit_i32, deserialize_i64 => visit_i64, deserialize_i128 => visit_i128,
        deserialize_u8 => visit_u8, deserialize_u16 => visit_u16, deserialize_u32 => visit_u32,
        deserialize_u64 => visit_u64, deserialize_u128 => visit_u128
    }

    forward_to_deserialize_any! {
        f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple tuple_struct map struct identifier
        ignored_any
    }
}

impl<'de> IntoDeserializer<'de, SerdeError> for Name<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
