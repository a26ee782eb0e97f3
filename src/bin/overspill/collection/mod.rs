//! What the commands on collections share: finding one, its indexes, what loads remember, and printing documents.
//!
//! The library knows documents and indexes, and nothing of columns. After `load --id zip --index city,street --null NA`:
//!
//! ```text
//! the index "city,street"      named after its fields, so that a later load or `index` finds it again
//! the collection's metadata    a schema: IDs come from zip, each column's type, NA is null
//! ```
//!
//! So a second `load` needs no flags, and `find city=NA` looks for nulls.

mod schema;
mod selection;
mod show;

use overspill::{Collection, Document, FieldPath, IndexInfo, StoredDocument, Transaction, Uniqueness, Value};

pub use self::schema::Schema;
pub use self::show::SelectionArgs;
#[cfg(feature = "publish")]
pub use self::show::{DocumentPrinter, ShowArgs};
use crate::database::{DatabaseArgs, find_collection};
use crate::failure::{Failure, Result};
use crate::names::{FieldNames, list};
use crate::output::{cell_text, quoted};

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
