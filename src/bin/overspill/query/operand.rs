//! What the value in a condition means, given what its field holds.

use overspill::{Collection, FieldPath, Scan, Transaction, Value};

use super::operator::Operator;
use crate::collection::Schema;
use crate::failure::Result;
use crate::output::quoted;
use crate::types::{Notation, Type, number};

/// A field that no CSV file gave a type is judged by its first values, within its first documents.
const SAMPLED_VALUES: usize = 100;
const SAMPLED_DOCUMENTS: u64 = 1000;

/// Values that a range can compare with each other.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Bool,
    Number,
    Text,
}

impl Kind {
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Bool(_) => Some(Self::Bool),
            Value::Float(float) if float.is_nan() => None,
            Value::Integer(_) | Value::Float(_) => Some(Self::Number),
            Value::Text(_) => Some(Self::Text),
            _ => None,
        }
    }
}

/// Why a condition may not mean what was meant.
pub struct Doubt {
    pub message: String,
    /// It may then match documents that were not meant, and not only miss those that were.
    pub may_match_more: bool,
}

pub struct Column<'a> {
    field: &'a FieldPath,
    /// `None` if it holds several types, or nothing is known.
    kind: Option<Type>,
    nulls: &'a [String],
}

impl<'a> Column<'a> {
    pub fn of(
        transaction: &Transaction,
        collection: Collection,
        field: &'a FieldPath,
        schema: &'a Schema,
    ) -> Result<Self> {
        let kind = match schema.types.get(field.as_str()) {
            Some(kind) => Some(*kind),
            None => sampled_type(transaction, collection, field)?,
        };
        Ok(Self { field, kind, nulls: &schema.null })
    }

    /// The values that `text` can stand for.
    pub fn read(&self, operator: Operator, text: &str) -> (Vec<Value>, Option<Doubt>) {
        let is_null = matches!(text, "" | "null");
        match operator.is_range() {
            true if is_null => {
                let message = format!("{} stands for null, which no range holds; see = and !=", quoted(text));
                (Vec::new(), Some(Doubt { message, may_match_more: false }))
            }
            true => {
                let (bound, message) = self.bound(text);
                (vec![bound], message.map(|message| Doubt { message, may_match_more: true }))
            }
            false if is_null || self.nulls.iter().any(|null| null == text) => {
                ([Value::Null].into_iter().chain(self.equals(text).0).collect(), None)
            }
            false => {
                let (values, message) = self.equals(text);
                (values, message.map(|message| Doubt { message, may_match_more: operator == Operator::NotEqual }))
            }
        }
    }

    /// Any column can hold text, since a cell that does not fit is kept so. `00501` is never a number, as in a load.
    fn equals(&self, text: &str) -> (Vec<Value>, Option<String>) {
        let flag = || Type::Bool.convert(text, Notation::Plain).filter(|_| self.kind == Some(Type::Bool));
        let typed = flag().or_else(|| natural(text));
        let fits = match (self.kind, &typed) {
            (None | Some(Type::Text), _) => true,
            (Some(Type::Integer), Some(Value::Float(float))) => float.fract() == 0.0,
            (Some(Type::Integer | Type::Float), Some(value)) => Kind::of(value) == Some(Kind::Number),
            (Some(Type::Bool), Some(value)) => Kind::of(value) == Some(Kind::Bool),
            (Some(_), None) => false,
        };
        (typed.into_iter().chain([text.into()]).collect(), (!fits).then(|| self.misfit(text)))
    }

    fn bound(&self, text: &str) -> (Value, Option<String>) {
        if let Some(inner) = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            return (inner.into(), None);
        }
        let convert = |kind: Type| kind.convert(text, Notation::Plain);
        let (typed, problem) = match self.kind {
            None => return (natural(text).unwrap_or_else(|| text.into()), None),
            Some(Type::Text) if number(text.trim()).is_none() => return (text.into(), None),
            Some(Type::Text) => (None, format!("{} holds text, in which 9 sorts above 10", self.name())),
            Some(Type::Bool) => (convert(Type::Bool), self.misfit(text)),
            Some(Type::Integer | Type::Float) => {
                (convert(Type::Integer).or_else(|| convert(Type::Float)), self.misfit(text))
            }
        };
        match typed {
            Some(value) => (value, None),
            None => {
                let in_quotes = quoted(&format!("\"{text}\""));
                (text.into(), Some(format!("{problem}; the bound is text, and if that is meant, write {in_quotes}")))
            }
        }
    }

    fn misfit(&self, text: &str) -> String {
        let values = match self.kind {
            Some(Type::Integer) => "integers",
            Some(Type::Bool) => "true and false",
            _ => "numbers",
        };
        format!("{} does not fit {}, which holds {values}", quoted(text), self.name())
    }

    fn name(&self) -> String {
        quoted(self.field.as_str())
    }
}

fn natural(text: &str) -> Option<Value> {
    number(text.trim()).or_else(|| Type::Bool.read(text, Notation::Plain))
}

fn sampled_type(transaction: &Transaction, collection: Collection, field: &FieldPath) -> Result<Option<Type>> {
    let mut kinds = Vec::new();
    for page in collection.scan(transaction, Scan::all().limit(SAMPLED_DOCUMENTS)) {
        kinds.extend(page?.iter().filter_map(|found| Kind::of(found.document().get_path(field)?)));
        if kinds.len() >= SAMPLED_VALUES {
            break;
        }
    }
    kinds.truncate(SAMPLED_VALUES);
    kinds.dedup();
    Ok(match kinds[..] {
        [Kind::Bool] => Some(Type::Bool),
        [Kind::Number] => Some(Type::Float),
        [Kind::Text] => Some(Type::Text),
        _ => None,
    })
}
