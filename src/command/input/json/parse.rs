//! One JSON record as a document, with its numbers exact.
//!
//! serde_json hands over a number only after rounding it. Numbers come in the order of the text, so a cursor that runs
//! beside the parser finds the digits of each.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use crate::{Document, FieldPath, Value};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::syntax::string_len;
use crate::command::input::{Context, Row};
use crate::command::output::{cell_text, quoted};
use crate::command::types::{Notation, Type, number};

/// Fields beyond this many get no warning of their own.
const MOST_WARNINGS: usize = 100;

/// What Python and others write for the floats that JSON lacks.
const NOT_JSON: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// Fills `row` from `text`. `warned` has the fields that have had their warning.
pub fn parse(text: &str, row: &mut Row, warned: &mut HashSet<String>, context: &mut Context) -> Result<(), String> {
    if !text.starts_with('{') {
        return Err(format!("a record must be a JSON object, and this is {}", quoted(text.trim_end())));
    }
    let id = vec![None; context.declared.id.len()];
    let mut parser = Parser { unread: text, path: Vec::new(), id, line: row.line, values: 0, warned, context };
    let mut json = serde_json::Deserializer::from_str(text.trim_end());
    // serde_json's own limit is one level less than a document's. SQL stores no documents, and so can keep that.
    #[cfg(feature = "cli")]
    json.disable_recursion_limit();
    let value = (&mut parser).deserialize(&mut json).and_then(|value| json.end().map(|()| value));
    row.weight += parser.values * Row::BYTES_A_VALUE;
    match value {
        Ok(Value::Object(document)) => row.document = document,
        Ok(_) => {}
        Err(error)
            if error.is_syntax()
                && let Some(mended) = quote_nulls(text, parser.context)? =>
        {
            return parse(&mended, row, warned, context);
        }
        Err(error) => return Err(describe(&error, text, row.line)),
    }
    parser.id.iter().enumerate().try_for_each(|(part, text)| row.push_id(part, text.as_deref(), parser.context))
}

/// `text` with quotes around each bare `NaN` or infinity, so that `--null` finds them. `None` if it has none.
fn quote_nulls(text: &str, context: &Context) -> Result<Option<String>, String> {
    let (mut mended, mut rest) = (String::new(), text);
    while let Some(next) = rest.chars().next() {
        let word = NOT_JSON.into_iter().find(|word| rest.starts_with(word));
        if let Some(word) = word.filter(|word| !context.args.is_null(word)) {
            return Err(format!("`{word}` is not JSON; to load it as null, pass --null {word}"));
        }
        let len = if next == '"' { string_len(rest.as_bytes()).unwrap_or(rest.len()) } else { next.len_utf8() };
        let (piece, after) = rest.split_at(word.map_or(len, str::len));
        mended.extend(if word.is_some() { ["\"", piece, "\""] } else { ["", piece, ""] });
        rest = after;
    }
    Ok((mended.len() > text.len()).then_some(mended))
}

/// The message without its place, which serde_json counts from where it started.
pub fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
}

fn describe(error: &serde_json::Error, text: &str, first_line: u64) -> String {
    let cause = cause(error);
    let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or("");
    let near = quoted(line[line.floor_char_boundary(error.column().saturating_sub(20))..].trim());
    match error.line() as u64 {
        _ if error.is_data() => cause,
        _ if error.is_eof() => "the JSON ends too early; the line may be cut".to_owned(),
        0 | 1 => format!("invalid JSON near {near}: {cause}"),
        line => format!("invalid JSON on line {}, near {near}: {cause}", first_line + line - 1),
    }
}

struct Parser<'a> {
    /// What follows the last number.
    unread: &'a str,
    /// The names that lead to the value in hand, with `None` for an array.
    path: Vec<Option<Arc<str>>>,
    id: Vec<Option<String>>,
    line: u64,
    values: usize,
    warned: &'a mut HashSet<String>,
    context: &'a mut Context,
}

impl<'a> Parser<'a> {
    fn next_number(&mut self) -> &'a str {
        let (bytes, mut start) = (self.unread.as_bytes(), 0);
        while let Some(byte) = bytes.get(start).filter(|byte| !matches!(byte, b'-' | b'0'..=b'9')) {
            start += if *byte == b'"' { string_len(&bytes[start..]).unwrap_or(1) } else { 1 };
        }
        let len = bytes[start..]
            .iter()
            .take_while(|byte| matches!(byte, b'-' | b'+' | b'.' | b'e' | b'E' | b'0'..=b'9'))
            .count();
        let (digits, unread) = self.unread[start..].split_at(len);
        self.unread = unread;
        digits
    }

    fn is_at(&self, field: &FieldPath) -> bool {
        field.names().len() == self.path.len()
            && field.names().zip(&self.path).all(|(name, at)| Some(name) == at.as_deref())
    }

    fn field(&self) -> String {
        quoted(&self.path.iter().flatten().map(|name| &**name).collect::<Vec<_>>().join("."))
    }

    /// The value of a string, number or bool that is `written` so: as its flags say, or else `natural`.
    fn scalar<E: de::Error>(&mut self, written: &str, natural: impl FnOnce(&mut Self) -> Value) -> Result<Value, E> {
        if self.context.args.is_null(written) {
            return Ok(Value::Null);
        }
        if let Some(part) = self.context.declared.id.iter().position(|field| self.is_at(field)) {
            self.id[part] = Some(written.to_owned());
        }
        match self.context.declared.types.iter().rfind(|(field, _)| self.is_at(field)) {
            None => Ok(natural(self)),
            Some((_, kind)) if written.is_empty() && *kind != Type::Text => Ok(Value::Null),
            Some((_, kind)) => kind.convert(written, Notation::Plain).ok_or_else(|| {
                E::custom(format_args!("{} does not fit the {} field {}", quoted(written), kind.name(), self.field()))
            }),
        }
    }

    fn number<E: de::Error>(&mut self) -> Result<Value, E> {
        let written = self.next_number();
        self.scalar(written, |parser| {
            let is_id = || parser.context.declared.id.iter().any(|field| parser.is_at(field));
            let respells_id =
                |value: &Value| matches!(value, Value::Float(_)) && is_id() && cell_text(value) != written;
            number(written).filter(|value| !respells_id(value)).unwrap_or_else(|| {
                let (field, line) = (parser.field(), parser.line);
                if parser.warned.len() < MOST_WARNINGS && parser.warned.insert(field.clone()) {
                    let change = if number(written).is_some() { "respelled" } else { "rounded" };
                    let problem = format!("{} in field {field} would be {change}", quoted(written));
                    parser
                        .context
                        .notes
                        .push(format!("line {line}: {problem}; such numbers are kept as text (see --type)"));
                }
                written.into()
            })
        })
    }

    fn enter<E: de::Error>(&mut self) -> Result<(), E> {
        if self.path.len() == Document::MAX_DEPTH {
            return Err(E::custom(format_args!("nesting is past the depth limit of {} levels", Document::MAX_DEPTH)));
        }
        self.path.push(None);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Parser<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.values += 1;
        if (self.values * size_of::<Value>()) as u64 > self.context.memory_bytes() {
            return Err(de::Error::custom(format_args!(
                "the record is past the size limit of {} values; raise --memory",
                self.values - 1
            )));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Parser<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        self.scalar(if value { "true" } else { "false" }, |_| value.into())
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<Value, E> {
        self.number()
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<Value, E> {
        self.number()
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Value, E> {
        self.number()
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.scalar(text, |_| text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        self.enter()?;
        let mut values = Vec::new();
        while let Some(value) = seq.next_element_seed(&mut *self)? {
            values.push(value);
        }
        self.path.pop();
        Ok(values.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        self.enter()?;
        let (mut fields, level) = (Vec::new(), self.path.len() - 1);
        while let Some(Name(name)) = map.next_key()? {
            let name = Arc::<str>::from(&*name);
            self.path[level] = Some(name.clone());
            fields.push((name, map.next_value_seed(&mut *self)?));
        }
        self.path.pop();
        let mut names: Vec<&str> = fields.iter().map(|(name, _)| &**name).collect();
        names.sort_unstable_by_key(|name| (name.len(), *name));
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(de::Error::custom(format_args!("an object has the key {} twice", quoted(pair[0]))));
        }
        Ok(Value::Object(fields.into_iter().collect()))
    }
}

/// A key, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);
