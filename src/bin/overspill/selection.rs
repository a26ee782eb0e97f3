//! `--fields`: the part of each document that is printed.

use overspill::{Collection, Document, FieldPath, Transaction, Value};

use crate::collection::{DocumentPrinter, ShowArgs, field_names};
use crate::failure::Result;
use crate::names::FieldNames;
use crate::output::Format;

#[derive(clap::Args)]
pub struct SelectionArgs {
    #[command(flatten)]
    show: ShowArgs,
    /// Print only these fields, separated by commas, in this order
    #[arg(long, value_name = "FIELDS", help_heading = "Output")]
    fields: Vec<String>,
}

impl SelectionArgs {
    pub fn printer(&self, transaction: &Transaction, collection: Collection) -> Result<DocumentPrinter> {
        let known = field_names(transaction, collection)?;
        if self.fields.is_empty() {
            return Ok(self.show.printer_for(&known).offering_fields());
        }
        let id_field = known.free_id_field();
        let (ids, words): (Vec<_>, Vec<_>) =
            self.fields.iter().flat_map(|list| known.split(list)).partition(|word| word.trim() == id_field);
        let chosen: FieldNames = words.into_iter().map(|word| known.resolve(word)).collect::<Result<_>>()?;
        let id_field = (self.show.shows_id() || !ids.is_empty()).then_some(id_field);
        let selection = Selection::new(&chosen, self.show.output.format());
        let columns = id_field.iter().chain(selection.fields.iter().map(|(name, _)| name));
        let printer = self.show.output.printer(columns).named_by_paths();
        Ok(DocumentPrinter::new(printer, id_field, Some(selection)).offering_fields())
    }
}

pub struct Selection {
    /// Each with the name of its column.
    fields: Vec<(String, FieldPath)>,
    format: Format,
}

impl Selection {
    fn new(chosen: &FieldNames, format: Format) -> Self {
        let column = |path: &FieldPath| {
            // CSV heads a column as its file did, unless `a\.b` must be told from `a.b`.
            let bare = path.names().collect::<Vec<_>>().join(".");
            let is_clear = format == Format::Csv && chosen.iter().all(|other| other.as_str() != bare);
            (if is_clear { bare } else { path.to_string() }, path.clone())
        };
        Self { fields: chosen.iter().map(column).collect(), format }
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
