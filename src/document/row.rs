//! The row codec. This is a stored format.
//!
//! ```text
//! row    = object
//! object = count:varint field*
//! field  = tag [id:varint] payload
//! ```
//!
//! A tag's top bit says that the field's ID follows. Otherwise the ID is the one after the last ID met in the row, at
//! any level, starting from 0. The elements of an array are `tag payload`, with the top bit clear.
//!
//! | Low 7 bits | Value | Payload |
//! |---|---|---|
//! | 0, 1, 2 | null, false, true | |
//! | 3 | float | 8 bytes, little-endian |
//! | 4, 5 | text, bytes | varint length, then the bytes |
//! | 6 | array | varint count, then the elements |
//! | 7 | object | `object` |
//! | 8 to 15 | integer n ≥ 0 | n in 1 to 8 bytes, little-endian |
//! | 16 to 23 | integer n < 0 | -1 - n in 1 to 8 bytes, little-endian |
//! | 24 to 31 | free | |
//! | 32 to 63 | text of 0 to 31 bytes | the bytes |
//! | 64 to 127 | integer from 0 to 63 | |

use super::fields::Parent;
use super::{Depth, Document, FieldId, Fields, Integer, Value};
use crate::codec::{Reader, put_bytes, put_varint};
use crate::error::Result;

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const FLOAT: u8 = 3;
const TEXT: u8 = 4;
const BYTES: u8 = 5;
const ARRAY: u8 = 6;
const OBJECT: u8 = 7;
const POSITIVE: u8 = 8;
const NEGATIVE: u8 = 16;
const FREE: u8 = 24;
const SHORT_TEXT: u8 = 32;
const SMALL_INTEGER: u8 = 64;
const HAS_ID: u8 = 128;

/// The most elements that are allocated on a stored count's word alone.
const TRUSTED_COUNT: usize = 256;

impl Fields {
    /// Appends the row of `document` to `out`, giving IDs to its new fields.
    ///
    /// After an error, `out` and the dictionary are as they were.
    pub fn encode(&mut self, document: &Document, out: &mut Vec<u8>) -> Result<()> {
        while !self.try_encode(document, out)? {
            for path in self.new_paths(document)? {
                self.get_or_create(&path)?;
            }
        }
        Ok(())
    }

    /// Appends the row of `document` to `out` and returns true, if all its fields have IDs. Allocates nothing else.
    ///
    /// Otherwise it returns false and leaves `out` as it was; [`new_paths`](Self::new_paths) says what is missing.
    pub(crate) fn try_encode(&self, document: &Document, out: &mut Vec<u8>) -> Result<bool> {
        let start = out.len();
        let encoded = Encoder { fields: self, out, next_id: 0 }.object(document, Parent::Top, Depth::default());
        if !matches!(encoded, Ok(true)) {
            out.truncate(start);
        }
        encoded
    }

    /// The document in a row that this dictionary encoded, now or when it was smaller.
    ///
    /// Bytes that are no such row fail with [`Corrupt`](crate::ErrorKind::Corrupt).
    pub fn decode(&self, row: &[u8]) -> Result<Document> {
        let mut decoder = Decoder { fields: self, input: Reader::new(row, "a stored document"), next_id: 0 };
        let document = decoder.object(Parent::Top, Depth::default())?;
        decoder.input.finish()?;
        Ok(document)
    }

    /// Visits the ID of each field in a row, without building its document.
    pub(crate) fn visit_ids(row: &[u8], visit: impl FnMut(FieldId)) -> Result<()> {
        let mut skimmer = Skimmer { input: Reader::new(row, "a stored document"), next_id: 0, visit };
        skimmer.value(OBJECT, Depth::default())?;
        skimmer.input.finish()
    }
}

struct Skimmer<'a, V> {
    input: Reader<'a>,
    next_id: u16,
    visit: V,
}

impl<V: FnMut(FieldId)> Skimmer<'_, V> {
    fn value(&mut self, tag: u8, depth: Depth) -> Result<()> {
        let payload_bytes = match tag {
            NULL..=TRUE | SMALL_INTEGER..HAS_ID => 0,
            FLOAT => size_of::<f64>(),
            TEXT | BYTES => self.input.varint()?,
            ARRAY | OBJECT => return self.members(tag, depth),
            POSITIVE..FREE => 1 + usize::from((tag - POSITIVE) % (NEGATIVE - POSITIVE)),
            SHORT_TEXT..SMALL_INTEGER => usize::from(tag - SHORT_TEXT),
            _ => return Err(self.input.damaged("has an unknown tag")),
        };
        self.input.take(payload_bytes).map(drop)
    }

    fn members(&mut self, container: u8, depth: Depth) -> Result<()> {
        let depth = depth.deeper().map_err(|_| self.input.damaged("is nested too deeply"))?;
        for _ in 0..self.input.varint::<u64>()? {
            let tag = self.input.byte()?;
            if container == OBJECT {
                let id = if tag & HAS_ID == 0 { self.next_id } else { self.input.varint()? };
                (self.visit)(FieldId::new(id));
                self.next_id = id.wrapping_add(1);
            }
            self.value(tag & !HAS_ID, depth)?;
        }
        Ok(())
    }
}

/// Its calls return false on meeting a field without an ID.
struct Encoder<'a> {
    fields: &'a Fields,
    out: &'a mut Vec<u8>,
    next_id: usize,
}

impl Encoder<'_> {
    fn object(&mut self, document: &Document, parent: Parent, depth: Depth) -> Result<bool> {
        let depth = depth.deeper()?;
        put_varint(self.out, document.len() as u64);
        for (name, value) in document.iter() {
            let Some((id, inside)) = self.fields.resolve(parent, name, self.next_id) else { return Ok(false) };
            let stated_id = (id != self.next_id).then_some(id);
            self.next_id = id + 1;
            if !self.value(value, stated_id, inside, depth)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn array(&mut self, values: &[Value], parent: Parent, depth: Depth) -> Result<bool> {
        let depth = depth.deeper()?;
        put_varint(self.out, values.len() as u64);
        for value in values {
            if !self.value(value, None, parent, depth)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn value(&mut self, value: &Value, id: Option<usize>, inside: Parent, depth: Depth) -> Result<bool> {
        match value {
            Value::Null => self.tag(NULL, id),
            Value::Bool(value) => self.tag(if *value { TRUE } else { FALSE }, id),
            Value::Integer(integer) => self.integer(integer.get(), id),
            Value::Float(float) => {
                self.tag(FLOAT, id);
                self.out.extend_from_slice(&float.to_le_bytes());
            }
            Value::Text(text) if text.len() < usize::from(SMALL_INTEGER - SHORT_TEXT) => {
                self.tag(SHORT_TEXT + text.len() as u8, id);
                self.out.extend_from_slice(text.as_bytes());
            }
            Value::Text(text) => {
                self.tag(TEXT, id);
                put_bytes(self.out, text.as_bytes());
            }
            Value::Bytes(bytes) => {
                self.tag(BYTES, id);
                put_bytes(self.out, bytes);
            }
            Value::Array(values) => {
                self.tag(ARRAY, id);
                return self.array(values, inside, depth);
            }
            Value::Object(document) => {
                self.tag(OBJECT, id);
                return self.object(document, inside, depth);
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn integer(&mut self, integer: i128, id: Option<usize>) {
        if (0..i128::from(HAS_ID - SMALL_INTEGER)).contains(&integer) {
            return self.tag(SMALL_INTEGER + integer as u8, id);
        }
        let (first_tag, magnitude) = if integer < 0 { (NEGATIVE, !integer as u64) } else { (POSITIVE, integer as u64) };
        let extra_bytes = (magnitude | 1).ilog2() / 8;
        self.tag(first_tag + extra_bytes as u8, id);
        // A copy of fixed size and a cut are faster than a copy of variable size.
        let end = self.out.len() + 1 + extra_bytes as usize;
        self.out.extend_from_slice(&magnitude.to_le_bytes());
        self.out.truncate(end);
    }

    #[inline(always)]
    fn tag(&mut self, tag: u8, id: Option<usize>) {
        match id {
            None => self.out.push(tag),
            Some(id) => {
                self.out.push(tag | HAS_ID);
                put_varint(self.out, id as u64);
            }
        }
    }
}

struct Decoder<'a> {
    fields: &'a Fields,
    input: Reader<'a>,
    next_id: usize,
}

impl Decoder<'_> {
    fn object(&mut self, parent: Parent, depth: Depth) -> Result<Document> {
        let (count, depth) = self.open(depth)?;
        let mut fields = Vec::with_capacity(count.min(TRUSTED_COUNT));
        for _ in 0..count {
            let tag = self.input.byte()?;
            let id = if tag & HAS_ID == 0 { self.next_id } else { self.input.varint()? };
            let entry = self.fields.entry(id).filter(|entry| entry.parent == parent);
            let entry = entry.ok_or_else(|| self.input.damaged("has an unknown field"))?;
            self.next_id = id + 1;
            fields.push((entry.name.clone(), self.value(tag & !HAS_ID, entry.inside, depth)?));
        }
        Ok(Document { fields })
    }

    fn array(&mut self, parent: Parent, depth: Depth) -> Result<Vec<Value>> {
        let (count, depth) = self.open(depth)?;
        let mut values = Vec::with_capacity(count.min(TRUSTED_COUNT));
        for _ in 0..count {
            let tag = self.input.byte()?;
            values.push(self.value(tag, parent, depth)?);
        }
        Ok(values)
    }

    /// The count of an array or object, and the depth inside it.
    fn open(&mut self, depth: Depth) -> Result<(usize, Depth)> {
        let count = self.input.varint()?;
        if count > self.input.rest().len() {
            return Err(self.input.damaged("is cut short"));
        }
        Ok((count, depth.deeper().map_err(|_| self.input.damaged("is nested too deeply"))?))
    }

    #[inline(always)]
    fn value(&mut self, tag: u8, inside: Parent, depth: Depth) -> Result<Value> {
        Ok(match tag {
            NULL => Value::Null,
            FALSE => Value::Bool(false),
            TRUE => Value::Bool(true),
            FLOAT => Value::Float(f64::from_le_bytes(self.input.array()?)),
            TEXT => self.input.text()?.into(),
            BYTES => self.input.bytes()?.into(),
            ARRAY => self.array(inside, depth)?.into(),
            OBJECT => self.object(inside, depth)?.into(),
            POSITIVE..NEGATIVE => self.magnitude(tag - POSITIVE)?.into(),
            NEGATIVE..FREE => {
                let integer = Integer::new(!i128::from(self.magnitude(tag - NEGATIVE)?));
                integer.ok_or_else(|| self.input.damaged("has a number out of range"))?.into()
            }
            SHORT_TEXT..SMALL_INTEGER => {
                let text = str::from_utf8(self.input.take(usize::from(tag - SHORT_TEXT))?);
                text.map_err(|_| self.input.damaged("has invalid UTF-8"))?.into()
            }
            SMALL_INTEGER..HAS_ID => (tag - SMALL_INTEGER).into(),
            _ => return Err(self.input.damaged("has an unknown tag")),
        })
    }

    #[inline]
    fn magnitude(&mut self, extra_bytes: u8) -> Result<u64> {
        let bytes = self.input.take(1 + usize::from(extra_bytes))?;
        Ok(bytes.iter().rfold(0, |magnitude, &byte| magnitude << 8 | u64::from(byte)))
    }
}
