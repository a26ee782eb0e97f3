use std::collections::BTreeMap;

use indicatif::HumanBytes;
use overspill::Transaction;
use serde::Serialize;

use crate::collection::{Schema, is_unique};
use crate::database::{DatabaseArgs, file_bytes};
use crate::failure::Result;
use crate::names::list;
use crate::output::{counted, print_json, print_line, printable};
use crate::types::Type;

/// Describe a database's collections, tables and keyspaces
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    database: DatabaseArgs,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Stats {
    file_bytes: u64,
    collections: Vec<CollectionStats>,
    tables: Vec<TableStats>,
    keyspaces: Vec<KeyspaceStats>,
}

#[derive(Serialize)]
struct CollectionStats {
    name: String,
    documents: u64,
    /// `None` if no load has written to it.
    id: Option<Vec<String>>,
    fields: Vec<String>,
    types: BTreeMap<String, Type>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    null: Vec<String>,
    indexes: Vec<IndexStats>,
}

#[derive(Serialize)]
struct IndexStats {
    fields: Vec<String>,
    unique: bool,
}

#[derive(Serialize)]
struct TableStats {
    name: String,
    rows: u64,
}

#[derive(Serialize)]
struct KeyspaceStats {
    name: String,
    keys: u64,
}

pub fn run(args: Args) -> Result<()> {
    let transaction = &args.database.read()?;
    let table = |name: String| Ok(TableStats { rows: transaction.table(&name)?.count(transaction)?, name });
    let keyspace = |name: String| Ok(KeyspaceStats { keys: transaction.count(transaction.keyspace(&name)?)?, name });
    let stats = Stats {
        file_bytes: file_bytes(&args.database.path)?,
        collections: transaction
            .collection_names()?
            .into_iter()
            .map(|name| collection(transaction, name))
            .collect::<Result<_>>()?,
        tables: transaction.table_names()?.into_iter().map(table).collect::<Result<_>>()?,
        keyspaces: transaction.keyspace_names()?.into_iter().map(keyspace).collect::<Result<_>>()?,
    };
    if args.json {
        return print_json(&stats);
    }
    print_line(format_args!("{}: {}", printable(&args.database.path.to_string_lossy()), HumanBytes(stats.file_bytes)))?;
    stats.lines().iter().try_for_each(|line| print_line(printable(line)))
}

fn collection(transaction: &Transaction, name: String) -> Result<CollectionStats> {
    let collection = transaction.collection(&name)?;
    let schema = Schema::read(transaction, collection)?;
    let (id, rest) = schema.map(|schema| (schema.id, (schema.types, schema.null))).unzip();
    let (types, null) = rest.unwrap_or_default();
    let indexes = collection.indexes(transaction)?.into_iter();
    Ok(CollectionStats {
        name,
        documents: collection.count(transaction)?,
        id,
        fields: collection.segment().field_paths(transaction)?,
        types,
        null,
        indexes: indexes
            .map(|index| IndexStats {
                fields: index.fields().iter().map(ToString::to_string).collect(),
                unique: is_unique(&index),
            })
            .collect(),
    })
}

impl Stats {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for collection in &self.collections {
            lines.push(format!("collection {}: {}", collection.name, counted(collection.documents, "document")));
            lines.extend(
                collection
                    .id
                    .iter()
                    .map(|id| format!("  id      {}", if id.is_empty() { "row numbers".to_owned() } else { list(id) })),
            );
            lines.extend(collection.null.iter().map(|text| format!("  null    {text}")));
            for index in &collection.indexes {
                lines.push(format!("  {:<7} {}", if index.unique { "unique" } else { "index" }, list(&index.fields)));
            }
            for field in &collection.fields {
                let kind = collection.types.get(field).map_or_else(String::new, |kind| format!(" ({})", kind.name()));
                lines.push(format!("  field   {field}{kind}"));
            }
        }
        lines.extend(self.tables.iter().map(|table| format!("table {}: {}", table.name, counted(table.rows, "row"))));
        lines.extend(
            self.keyspaces.iter().map(|space| format!("keyspace {}: {}", space.name, counted(space.keys, "key"))),
        );
        lines
    }
}
