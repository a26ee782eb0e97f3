//! Documents as JSON.

use std::io::{self, Write};

use crate::{Document, Value};
use serde::{Serialize, Serializer};

use super::escape::{hex, is_unsafe};

pub fn write_line(out: &mut impl Write, value: &impl Serialize, terminal: bool) -> io::Result<()> {
    if terminal {
        // JSON itself escapes only the controls below the space.
        for c in serde_json::to_string(value)?.chars() {
            if is_unsafe(c) { write!(out, "\\u{:04x}", u32::from(c))? } else { write!(out, "{c}")? }
        }
    } else {
        serde_json::to_writer(&mut *out, value)?;
    }
    out.write_all(b"\n")
}

pub(super) fn to_string(value: &Value) -> String {
    serde_json::to_string(&Json(value)).expect("every value has a JSON form")
}

/// The text that stands for a value that JSON lacks.
pub(super) fn stand_in(value: &Value) -> Option<String> {
    match value {
        Value::Bytes(bytes) => Some(format!("\\x{}", hex(bytes))),
        Value::Float(float) if !float.is_finite() => Some(float.to_string()),
        _ => None,
    }
}

pub struct Json<'a, T>(pub &'a T);

impl Serialize for Json<'_, Document> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, Json(value))))
    }
}

impl Serialize for Json<'_, Value> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.0, stand_in(self.0)) {
            (_, Some(text)) => serializer.serialize_str(&text),
            (Value::Array(values), _) => serializer.collect_seq(values.iter().map(Json)),
            (Value::Object(document), _) => Json(document).serialize(serializer),
            (other, _) => other.serialize(serializer),
        }
    }
}
