//! CREATE INDEX.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{CreateIndex, IndexType};
use overspill::Uniqueness;

use super::draft::Draft;
use super::keys::{Key, key_parts};
use crate::error::refuse_clauses;
use crate::format::IndexRole;
use crate::session::Turn;
use crate::statement::context::Context;
use crate::statement::output::Output;

pub(crate) async fn create_index(context: &Context<'_>, turn: &Turn, create: CreateIndex) -> Result<Output> {
    let CreateIndex {
        name,
        table_name,
        using,
        columns,
        unique,
        concurrently,
        r#async,
        if_not_exists,
        include,
        nulls_distinct,
        with,
        predicate,
        index_options,
        alter_options,
    } = create;
    let refused = [
        ("CONCURRENTLY", concurrently || r#async),
        // A tree serves every search that those two do.
        (
            "a method other than BTREE, HASH or BRIN",
            !matches!(using, None | Some(IndexType::BTree | IndexType::Hash | IndexType::BRIN)),
        ),
        ("options", !(with.is_empty() && index_options.is_empty() && alter_options.is_empty())),
    ];
    refuse_clauses("CREATE INDEX", &refused)?;
    let (table, name) = (context.target(&table_name).await?, name.map(|name| context.object_name(&name)).transpose()?);
    let mut draft = Draft::load(context, table.store).await?;
    if let Some(name) = name.as_ref().filter(|name| !draft.owners_of_index(name).is_empty()) {
        return if if_not_exists { Ok(Output::Done) } else { plan_err!("there is already an index {name:?}") };
    }
    draft.check_included(context, &table.name, &include)?;
    let uniqueness = match (unique, nulls_distinct) {
        (false, _) => Uniqueness::Plain,
        (true, Some(false)) => Uniqueness::UniqueNullsNotDistinct,
        (true, _) => Uniqueness::Unique,
    };
    draft.add_key(
        context,
        &table.name,
        Key { name, parts: key_parts(columns)?, predicate, role: IndexRole::Index, uniqueness },
    )?;
    draft.save(context, turn).await
}
