//! SHOW INDEXES and SHOW CREATE.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{ObjectName, ShowCreateObject};
use overspill::Uniqueness;

use super::script::{sequence_script, table_script, view_sql};
use crate::error::OrSqlError;
use crate::session::{Stored, Tables};
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::statement::stored_sql::sequences_in;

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
    Ok(Output::of_batch(batch))
}

/// One row, whose `definition` has every statement that the table needs, but for those of the tables that it refers to.
pub(crate) async fn show_create(context: &Context<'_>, kind: ShowCreateObject, name: &ObjectName) -> Result<Output> {
    if !matches!(kind, ShowCreateObject::Table | ShowCreateObject::View) {
        return not_impl_err!("SHOW CREATE {kind}");
    }
    let name = context.object_name(name)?;
    let row = context.read(move |tables| {
        let definition =
            statements_of(tables, &name)?.iter().map(|sql| format!("{sql};")).collect::<Vec<_>>().join("\n");
        let text = |text: String| Arc::new(StringArray::from(vec![text])) as ArrayRef;
        Ok(RecordBatch::try_from_iter([("table_name", text(name)), ("definition", text(definition))])?)
    });
    row.await.map(Output::of_batch)
}

fn statements_of(tables: &Tables, name: &str) -> Result<Vec<String>> {
    let table = match tables.find(name)? {
        Some(Stored::Table(table)) => table,
        Some(Stored::View(store, view)) => return Ok(vec![view_sql(tables, name, store, &view)?]),
        Some(other) => return plan_err!("{name:?} is a {}, and no table or view", other.noun()),
        None => return plan_err!("the database has no table or view {name:?}"),
    };
    let (script, mut before, mut after) = (table_script(tables, &table, &mut BTreeSet::new())?, Vec::new(), Vec::new());
    let defaults = table
        .definition
        .columns
        .iter()
        .filter(|column| column.identity.is_none())
        .filter_map(|column| column.default.as_deref());
    for used in BTreeSet::from_iter(defaults.map(sequences_in).collect::<Result<Vec<_>>>()?.concat()) {
        if let Some(Stored::Sequence(store, sequence)) = tables.relations.find_in(table.store, &used)?
            && sequence.owner.as_ref().is_some_and(|owner| owner.table == name)
        {
            let (create, owner) = sequence_script(&used, store, &sequence);
            before.push(create);
            after.extend(owner);
        }
    }
    Ok([before, vec![script.create], after, script.indexes, script.constraints].concat())
}

fn list(tables: &Tables) -> Result<Vec<Listed>> {
    let (snapshot, mut listed) = (&tables.relations.snapshots.durable, Vec::new());
    for (name, stored) in tables.relations.all()? {
        let Stored::Table(table) = stored else { continue };
        listed.extend(table.definition.indexes.iter().filter(|index| index.role.is_declared()).map(|index| Listed {
            table: name.clone(),
            index: index.name.clone(),
            columns: index.parts.iter().map(|part| table.definition.part_name(part).to_owned()).collect(),
            is_unique: index.is_unique(),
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
