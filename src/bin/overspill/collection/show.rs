//! Printing a collection's documents, with their IDs and only some fields if the flags ask.

use overspill::{Collection, StoredDocument, Transaction};

use super::field_names;
use super::selection::Selection;
use crate::failure::Result;
use crate::names::FieldNames;
use crate::output::{Format, OutputArgs, Printer};

#[derive(clap::Args)]
pub struct ShowArgs {
    #[command(flatten)]
    pub output: OutputArgs,
    /// Put each document's ID first, as the field _id; a table always does
    #[arg(long, help_heading = "Output")]
    with_id: bool,
}

pub struct DocumentPrinter {
    printer: Printer,
    /// The name under which IDs are shown, which no field of the collection has.
    id_field: Option<String>,
    selection: Option<Selection>,
}

impl ShowArgs {
    fn shows_id(&self) -> bool {
        self.with_id || self.output.format() == Format::Table
    }

    pub fn printer_for(&self, fields: &FieldNames) -> DocumentPrinter {
        let id_field = self.shows_id().then(|| fields.free_id_field());
        let printer = self.output.printer(id_field.as_deref().into_iter().chain(fields.top_level()));
        DocumentPrinter::new(printer, id_field, None)
    }
}

impl DocumentPrinter {
    fn new(printer: Printer, id_field: Option<String>, selection: Option<Selection>) -> Self {
        Self { printer, id_field, selection }
    }

    pub fn print(&mut self, stored: &StoredDocument) -> Result<()> {
        let part = self.selection.as_ref().map(|selection| selection.apply(stored.document()));
        let document = part.as_ref().unwrap_or(stored.document());
        let Some(id_field) = &self.id_field else { return self.printer.print(document) };
        let fields = document.iter().map(|(name, value)| (name, value.clone()));
        self.printer.print(&std::iter::once((&**id_field, stored.external_id().into())).chain(fields).collect())
    }

    /// For a command that has `--fields`, which a table that is too wide then names.
    fn offering_fields(self) -> Self {
        Self { printer: self.printer.advising("--fields chooses columns, and --format jsonl shows everything"), ..self }
    }

    pub fn finish(self) -> Result<()> {
        self.printer.finish()
    }
}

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
        let columns = id_field.iter().chain(selection.columns());
        let printer = self.show.output.printer(columns).named_by_paths();
        Ok(DocumentPrinter::new(printer, id_field, Some(selection)).offering_fields())
    }
}
