//! What the commands on collections share: finding one, its indexes, and printing its documents.

use overspill::{Collection, Document, FieldPath, IndexInfo, StoredDocument, Transaction, Uniqueness, Value};

use crate::database::{DatabaseArgs, find_collection};
use crate::failure::{Failure, Result};
use crate::names::{FieldNames, list};
use crate::output::{Format, OutputArgs, Printer, cell_text, quoted};
use crate::selection::Selection;

#[derive(clap::Args)]
pub struct CollectionArgs {
    #[command(flatten)]
    pub database: DatabaseArgs,
    /// The collection's name
    #[arg(value_name = "COLLECTION")]
    pub name: String,
}

impl CollectionArgs {
    pub fn find(&self, transaction: &Transaction) -> Result<Collection> {
        find_collection(transaction, &self.name)
    }

    pub fn read(&self) -> Result<(Transaction, Collection)> {
        let transaction = self.database.read()?;
        self.find(&transaction).map(|collection| (transaction, collection))
    }

    pub fn no_such_ids(&self, ids: &[&String]) -> Failure {
        let ids = ids.iter().map(|id| quoted(id)).collect::<Vec<_>>().join(" or ");
        Failure::new(format_args!("{} has no document with the ID {ids}", quoted(&self.name)))
    }
}

/// The fields that documents have had, and those that indexes name.
pub fn field_names(transaction: &Transaction, collection: Collection) -> Result<FieldNames> {
    let stored = collection.segment().field_paths(transaction)?;
    let indexed = collection.indexes(transaction)?.into_iter().flat_map(|index| index.fields().to_vec());
    Ok(stored.iter().map(|path| FieldPath::parse(path)).chain(indexed.map(Ok)).collect::<overspill::Result<_>>()?)
}

pub fn is_unique(index: &IndexInfo) -> bool {
    index.uniqueness() != Uniqueness::Plain
}

/// Builds an index unless there is one as strict, and says whether it did. A unique one replaces a plain one.
pub fn ensure_index(
    transaction: &mut Transaction,
    collection: Collection,
    fields: &[FieldPath],
    uniqueness: Uniqueness,
) -> Result<bool> {
    let (name, indexes) = (list(fields), collection.indexes(transaction)?);
    match indexes.iter().find(|index| index.fields() == fields) {
        Some(index) if is_unique(index) || uniqueness == Uniqueness::Plain => return Ok(false),
        Some(index) => collection.drop_index(transaction, index.index())?,
        None => {}
    }
    let Err(error) = collection.add_index(transaction, &name, uniqueness, fields) else { return Ok(true) };
    let Some(holder) = holder(transaction, collection, &error)? else { return Err(error.into()) };
    let (key, id) = (describe_key(holder.document(), fields), quoted(holder.external_id()));
    Err(Failure::new(format_args!(
        "{} is not unique: the document {id} and a later one both have {key}",
        quoted(&name)
    )))
}

/// The document that has the key, if `error` is a unique violation.
pub fn holder(
    transaction: &Transaction,
    collection: Collection,
    error: &overspill::Error,
) -> Result<Option<StoredDocument>> {
    let id = error.unique_violation().and_then(|violation| overspill::DocumentId::from_row_id(violation.holder()));
    Ok(id.map(|id| collection.get_by_id(transaction, id)).transpose()?.flatten())
}

/// "`origin=JFK dest=LAX`"
pub fn describe_key(document: &Document, fields: &[FieldPath]) -> String {
    let condition = |field| format!("{field}={}", cell_text(document.get_path(field).unwrap_or(&Value::Null)));
    quoted(&fields.iter().map(condition).collect::<Vec<_>>().join(" "))
}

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
    pub fn shows_id(&self) -> bool {
        self.with_id || self.output.format() == Format::Table
    }

    pub fn printer_for(&self, fields: &FieldNames) -> DocumentPrinter {
        let id_field = self.shows_id().then(|| fields.free_id_field());
        let printer = self.output.printer(id_field.as_deref().into_iter().chain(fields.top_level()));
        DocumentPrinter::new(printer, id_field, None)
    }
}

impl DocumentPrinter {
    pub fn new(printer: Printer, id_field: Option<String>, selection: Option<Selection>) -> Self {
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
    pub fn offering_fields(self) -> Self {
        Self { printer: self.printer.advising("--fields chooses columns, and --format jsonl shows everything"), ..self }
    }

    pub fn finish(self) -> Result<()> {
        self.printer.finish()
    }
}
