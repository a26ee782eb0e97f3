//! `--fields`: the part of each document that is printed.

use overspill::{Document, FieldPath, Value};

use crate::names::FieldNames;
use crate::output::Format;

pub struct Selection {
    /// Each with the name of its column.
    fields: Vec<(String, FieldPath)>,
    format: Format,
}

impl Selection {
    pub fn new(chosen: &FieldNames, format: Format) -> Self {
        let column = |path: &FieldPath| {
            // CSV heads a column as its file did, unless `a\.b` must be told from `a.b`.
            let bare = path.names().collect::<Vec<_>>().join(".");
            let is_clear = format == Format::Csv && chosen.iter().all(|other| other.as_str() != bare);
            (if is_clear { bare } else { path.to_string() }, path.clone())
        };
        Self { fields: chosen.iter().map(column).collect(), format }
    }

    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().map(|(name, _)| name)
    }

    /// JSON keeps the document's nesting, and lacks what it lacks. The other formats have a column for each field.
    pub fn apply(&self, document: &Document) -> Document {
        let mut part = Document::new();
        for (column, path) in &self.fields {
            match (self.format, document.get_path(path).cloned()) {
                (Format::Jsonl, Some(value)) => insert(&mut part, &path.names().collect::<Vec<_>>(), value),
                (Format::Jsonl, None) => {}
                (Format::Csv | Format::Table, value) => drop(part.insert(&**column, value)),
            }
        }
        part
    }
}

fn insert(document: &mut Document, names: &[&str], value: Value) {
    let Some((&name, rest)) = names.split_first() else { return };
    match document.get_mut(name) {
        _ if rest.is_empty() => drop(document.insert(name, value)),
        Some(Value::Object(nested)) => insert(nested, rest, value),
        _ => {
            let mut nested = Document::new();
            insert(&mut nested, rest, value);
            document.insert(name, nested);
        }
    }
}
