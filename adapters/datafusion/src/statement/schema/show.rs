//! SHOW INDEXES.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use datafusion::error::Result;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use overspill::Uniqueness;

use super::keys::all_tables;
use crate::error::OrSqlError;
use crate::session::Tables;
use crate::statement::context::Context;
use crate::statement::output::Output;

struct Listed {
    table: String,
    index: String,
    columns: Vec<String>,
    is_unique: bool,
}

pub(crate) async fn show_indexes(context: &Context<'_>) -> Result<Output> {
    let listed = context.read(list).await?;
    let texts =
        |text: fn(&Listed) -> String| Arc::new(StringArray::from_iter_values(listed.iter().map(text))) as ArrayRef;
    let batch = RecordBatch::try_from_iter([
        ("table_name", texts(|row| row.table.clone())),
        ("index_name", texts(|row| row.index.clone())),
        ("columns", texts(|row| row.columns.join(", "))),
        ("is_unique", Arc::new(listed.iter().map(|row| Some(row.is_unique)).collect::<BooleanArray>())),
    ])?;
    Ok(Output::Rows(Box::pin(RecordBatchStreamAdapter::new(batch.schema(), futures::stream::iter([Ok(batch)])))))
}

fn list(tables: &Tables) -> Result<Vec<Listed>> {
    let (snapshot, mut listed) = (&tables.snapshot, Vec::new());
    for table in all_tables(tables)? {
        listed.extend(table.indexes.iter().map(|index| Listed {
            table: table.name.clone(),
            index: index.name.clone(),
            columns: index.columns.iter().map(|&column| table.fields[column].name().clone()).collect(),
            is_unique: index.is_unique,
        }));
    }
    for name in snapshot.collection_names().or_sql_error()? {
        let indexes = snapshot.collection(&name).and_then(|collection| collection.indexes(snapshot)).or_sql_error()?;
        listed.extend(indexes.iter().map(|index| Listed {
            table: name.clone(),
            index: index.name().to_owned(),
            columns: index.fields().iter().map(ToString::to_string).collect(),
            is_unique: index.uniqueness() != Uniqueness::Plain,
        }));
    }
    listed.sort_by(|one, other| one.table.cmp(&other.table));
    Ok(listed)
}
