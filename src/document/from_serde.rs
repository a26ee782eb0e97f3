//! Making values: from any serde format, and from any serde type.

use std::fmt;
use std::sync::Arc;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, Serialize, Serializer};

use super::value::Field;
use super::{Depth, Document, Integer, SerdeError, Value};
use crate::error::{Error, Result};

impl Value {
    /// Converts any serde type, in the shapes that JSON would give it, except that bytes stay bytes and floats stay
    /// floats. A map's keys must be text, integers or bools, and become text.
    pub fn from_serde<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        value.serialize(Maker(Depth::default())).map_err(|error| error.0)
    }
}

impl Document {
    /// Converts a struct or a map, as [`Value::from_serde`] does.
    ///
    /// ```
    /// #[derive(serde::Serialize, serde::Deserialize, Debug, PartialEq)]
    /// struct Plane {
    ///     tailnum: String,
    ///     seats: Option<u16>,
    /// }
    ///
    /// let plane = Plane { tailnum: "N725MQ".into(), seats: Some(55) };
    /// let document = overspill::Document::from_serde(&plane)?;
    /// assert_eq!(document.get("seats"), Some(&55.into()));
    /// assert_eq!(document.to_serde::<Plane>()?, plane);
    /// # Ok::<(), overspill::Error>(())
    /// ```
    pub fn from_serde<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        into_document(Value::from_serde(value)?)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Maker(Depth::default()).deserialize(deserializer)
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        into_document(deserializer.deserialize_map(Maker(Depth::default()))?).map_err(de::Error::custom)
    }
}

fn into_document(value: Value) -> Result<Document> {
    match value {
        Value::Object(document) => Ok(document),
        _ => Err(Error::invalid("a document must be a struct or a map")),
    }
}

fn wide_integer(value: impl TryInto<i128> + fmt::Display + Copy) -> Result<Value> {
    let integer = value.try_into().ok().and_then(Integer::new);
    integer.map(Value::Integer).ok_or_else(|| Error::invalid(format!("{value} fits neither i64 nor u64")))
}

fn into_name(key: Value) -> Result<Arc<str>> {
    match key {
        Value::Text(text) => Ok(text.into()),
        Value::Integer(integer) => Ok(integer.to_string().into()),
        Value::Bool(value) => Ok(value.to_string().into()),
        _ => Err(Error::invalid("a field name must be text, an integer or a bool")),
    }
}

/// Makes one value at a depth.
#[derive(Clone, Copy)]
struct Maker(Depth);

impl<'de> DeserializeSeed<'de> for Maker {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit {
    ($($method:ident($source:ty)),*) => {$(
        fn $method<E>(self, value: $source) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Maker {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a document or a value in one")
    }

    visit!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str), visit_string(String));
    visit!(visit_bytes(&[u8]), visit_byte_buf(Vec<u8>));

    fn visit_i128<E: de::Error>(self, value: i128) -> Result<Value, E> {
        wide_integer(value).map_err(E::custom)
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Value, E> {
        wide_integer(value).map_err(E::custom)
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.deserialize(deserializer)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.deserialize(deserializer)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let inner = Self(self.0.deeper().map_err(de::Error::custom)?);
        std::iter::from_fn(|| seq.next_element_seed(inner).transpose()).collect::<Result<_, _>>().map(Value::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let inner = Self(self.0.deeper().map_err(de::Error::custom)?);
        let mut fields = Vec::new();
        while let Some((key, value)) = map.next_entry_seed(inner, inner)? {
            fields.push((into_name(key).map_err(de::Error::custom)?, value));
        }
        Ok(Value::Object(fields.into_iter().collect()))
    }
}

type Made<T = Value> = Result<T, SerdeError>;

macro_rules! serialize {
    ($($method:ident($source:ty)),*) => {$(
        fn $method(self, value: $source) -> Made {
            Ok(value.into())
        }
    )*};
}

impl Maker {
    /// Starts an array or an object, inside `{variant: ...}` if it is an enum's.
    fn open<T>(self, variant: Option<&'static str>) -> Made<Compound<T>> {
        let depth = if variant.is_some() { self.0.deeper()? } else { self.0 };
        Ok(Compound { inner: Self(depth.deeper()?), variant, items: Vec::new() })
    }
}

impl Serializer for Maker {
    type Ok = Value;
    type Error = SerdeError;
    type SerializeSeq = Compound<Value>;
    type SerializeTuple = Compound<Value>;
    type SerializeTupleStruct = Compound<Value>;
    type SerializeTupleVariant = Compound<Value>;
    type SerializeMap = Compound<Field>;
    type SerializeStruct = Compound<Field>;
    type SerializeStructVariant = Compound<Field>;

    serialize!(serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_f32(f32));
    serialize!(serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64), serialize_f64(f64));
    serialize!(serialize_bool(bool), serialize_str(&str), serialize_bytes(&[u8]));

    fn serialize_i128(self, value: i128) -> Made {
        Ok(wide_integer(value)?)
    }

    fn serialize_u128(self, value: u128) -> Made {
        Ok(wide_integer(value)?)
    }

    fn serialize_char(self, value: char) -> Made {
        Ok(value.to_string().into())
    }

    fn serialize_none(self) -> Made {
        Ok(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Made {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Made {
        Ok(Value::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Made {
        Ok(Value::Null)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Made {
        Ok(variant.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Made {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, variant: &str, value: &T) -> Made {
        Ok(Document::new().with(variant, value.serialize(Self(self.0.deeper()?))?).into())
    }

    fn serialize_seq(self, _: Option<usize>) -> Made<Compound<Value>> {
        self.open(None)
    }

    fn serialize_tuple(self, _: usize) -> Made<Compound<Value>> {
        self.open(None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Made<Compound<Value>> {
        self.open(None)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &'static str, _: usize) -> Made<Compound<Value>> {
        self.open(Some(variant))
    }

    fn serialize_map(self, _: Option<usize>) -> Made<Compound<Field>> {
        self.open(None)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Made<Compound<Field>> {
        self.open(None)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &'static str, _: usize) -> Made<Compound<Field>> {
        self.open(Some(variant))
    }
}

/// An array or an object in the making.
struct Compound<T> {
    inner: Maker,
    variant: Option<&'static str>,
    items: Vec<T>,
}

impl<T> Compound<T> {
    fn finish<C: FromIterator<T> + Into<Value>>(self) -> Made {
        let value = self.items.into_iter().collect::<C>().into();
        Ok(match self.variant {
            Some(variant) => Document::new().with(variant, value).into(),
            None => value,
        })
    }
}

macro_rules! compound {
    ($trait:ident, $item:ty => $whole:ty, $method:ident($($name:ident)?)) => {
        impl ser::$trait for Compound<$item> {
            type Ok = Value;
            type Error = SerdeError;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Made<()> {
                self.items.push(($($name.into(),)? value.serialize(self.inner)?));
                Ok(())
            }

            fn end(self) -> Made {
                self.finish::<$whole>()
            }
        }
    };
}

compound!(SerializeSeq, Value => Vec<Value>, serialize_element());
compound!(SerializeTuple, Value => Vec<Value>, serialize_element());
compound!(SerializeTupleStruct, Value => Vec<Value>, serialize_field());
compound!(SerializeTupleVariant, Value => Vec<Value>, serialize_field());
compound!(SerializeStruct, Field => Document, serialize_field(name));
compound!(SerializeStructVariant, Field => Document, serialize_field(name));

impl ser::SerializeMap for Compound<Field> {
    type Ok = Value;
    type Error = SerdeError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Made<()> {
        self.items.push((into_name(key.serialize(self.inner)?)?, Value::Null));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Made<()> {
        let field = self.items.last_mut().ok_or_else(|| Error::invalid("a map gave a value before its key"))?;
        field.1 = value.serialize(self.inner)?;
        Ok(())
    }

    fn end(self) -> Made {
        self.finish::<Document>()
    }
}
