//! One condition, such as `dep_delay>=120`: its parts, and whether a document meets it.

use overspill::{Document, FieldPath, Value, append_key};

use super::operand::Kind;
use super::operator::{OPERATORS, Operator};
use crate::failure::{Failure, Result};
use crate::names::FieldNames;
use crate::output::quoted;

/// Checks an argument before any file is opened.
pub fn has_operator(text: &str) -> Result<String, &'static str> {
    match text.contains(['=', '<', '>']) {
        true => Ok(text.to_owned()),
        false => Err("expected FIELD=VALUE, or a comparison in quotes, such as 'FIELD>=VALUE'"),
    }
}

/// The field, the operator and the value as written.
pub fn split<'a>(text: &'a str, fields: &FieldNames) -> Result<(FieldPath, Operator, &'a str)> {
    let split_at = |(at, _)| {
        let (name, rest) = text.split_at(at);
        OPERATORS.into_iter().find_map(|(sign, operator)| Some((name, operator, rest.strip_prefix(sign)?)))
    };
    let splits = || text.char_indices().filter_map(split_at);
    // Names and values may both hold these signs. `a>b=1` is about the field `a>b`, if there is one.
    let known = || splits().filter(|(name, ..)| fields.find(name).is_some());
    let found = known().find(|(_, operator, _)| *operator == Operator::Equal).or_else(|| known().next());
    let (name, operator, value) = found.or_else(|| splits().next()).unwrap_or((text, Operator::Equal, ""));
    if operator == Operator::Below && value.starts_with('>') {
        return Err(Failure::Usage(format!("{}: write != for <>", quoted(text))));
    }
    let field = fields.resolve(name)?;
    let is_spaced = name.ends_with(' ') && !field.as_str().ends_with(' ');
    Ok((field, operator, if is_spaced { value.trim_start() } else { value }))
}

pub struct Condition {
    pub field: FieldPath,
    pub operator: Operator,
    /// What the value can mean, each with its canonical key. A range has one, or none if nothing can meet it.
    values: Vec<(Value, Vec<u8>)>,
}

impl Condition {
    pub fn new(field: FieldPath, operator: Operator, values: Vec<Value>) -> Result<Self> {
        let with_key = |value| {
            let mut key = Vec::new();
            append_key([&value], &mut key)?;
            Ok((value, key))
        };
        Ok(Self { field, operator, values: values.into_iter().map(with_key).collect::<Result<_>>()? })
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.values.iter().map(|(value, _)| value)
    }

    /// `key` is scratch space. Comparing keys gives the answers that an index does.
    pub fn holds(&self, document: &Document, key: &mut Vec<u8>) -> bool {
        let found = document.get_path(&self.field).unwrap_or(&Value::Null);
        key.clear();
        if append_key([found], key).is_err() {
            return false;
        }
        let comparable = self.values.iter().find(|(bound, _)| Kind::of(bound) == Kind::of(found));
        let order = comparable.map(|(_, bound)| key[..].cmp(bound));
        let is_equal = || self.values.iter().any(|(_, other)| other == key);
        match self.operator {
            Operator::Equal => is_equal(),
            Operator::NotEqual => !found.is_null() && !is_equal(),
            Operator::Below => order.is_some_and(|order| order.is_lt()),
            Operator::AtMost => order.is_some_and(|order| order.is_le()),
            Operator::Above => order.is_some_and(|order| order.is_gt()),
            Operator::AtLeast => order.is_some_and(|order| order.is_ge()),
        }
    }
}
