//! DROP and TRUNCATE.

use std::collections::BTreeSet;

use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    CascadeOption, ObjectName, ObjectType, Truncate, TruncateIdentityOption, TruncateTableTarget,
};

use super::dependents::Dependents;
use super::draft::Draft;
use crate::error::{OrSqlError, refuse_clauses};
use crate::format::IndexRole;
use crate::session::{Stored, Turn};
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::table::Store;

pub(crate) struct Dropping {
    pub kind: ObjectType,
    pub names: Vec<ObjectName>,
    pub if_exists: bool,
    pub cascade: bool,
    /// `DROP INDEX i ON t`
    pub on: Option<ObjectName>,
}

impl Draft {
    /// The draft of the store that has the index.
    pub async fn around_index(context: &Context<'_>, index: &str) -> Result<Self> {
        let temporary = Self::load(context, Store::Temporary).await?;
        if temporary.owners_of_index(index).is_empty() {
            Self::load(context, Store::Durable).await
        } else {
            Ok(temporary)
        }
    }

    pub fn owner_of_index(&self, index: &str, on: Option<&str>) -> Result<Option<String>> {
        let mut owners = self.owners_of_index(index);
        owners.retain(|owner| on.is_none_or(|on| on == owner));
        // Two transactions made them at once, or one is a constraint.
        if owners.len() > 1 {
            plan_err!("several tables have an index {index:?}; say which with ON")
        } else {
            Ok(owners.pop())
        }
    }
}

pub(crate) async fn drop_objects(context: &Context<'_>, turn: &Turn, dropping: Dropping) -> Result<Output> {
    let Dropping { kind, names, if_exists, cascade, on } = dropping;
    let names = names.iter().map(|name| context.object_name(name)).collect::<Result<BTreeSet<_>>>()?;
    let dependents = if cascade { Dependents::Drop } else { Dependents::Refuse };
    let noun = match (kind, &on) {
        (ObjectType::Index, _) => {
            let on = on.map(|name| context.object_name(&name)).transpose()?;
            for name in names {
                drop_index(&context.refreshed(turn).await?, turn, &name, on.as_deref(), if_exists, dependents).await?;
            }
            return Ok(Output::Done);
        }
        (ObjectType::Table, None) => "table",
        (ObjectType::View, None) => "view",
        (ObjectType::Sequence, None) => "sequence",
        (other, _) => return not_impl_err!("DROP {other}"),
    };
    let (externals, mut external, mut stored) = (context.externals()?, Vec::new(), Vec::new());
    for name in names {
        match context.find(&name).await? {
            Some(Stored::Collection(_)) => return context.target_if_any(&name).await.map(|_| Output::Done),
            Some(found) if found.noun() == noun => stored.push((found.store(), name)),
            Some(other) => return plan_err!("{name:?} is a {}, and no {noun}", other.noun()),
            None if kind == ObjectType::Table && externals.table_exist(&name) => external.push(name),
            None if if_exists => {}
            None => return plan_err!("there is no {noun} {name:?}"),
        }
    }
    for store in
        [Store::Temporary, Store::Durable].into_iter().filter(|store| stored.iter().any(|(own, _)| own == store))
    {
        let names = Vec::from_iter(stored.iter().filter(|(own, _)| *own == store).map(|(_, name)| name.clone()));
        let mut draft = Draft::load(context, store).await?;
        if let Some((name, owner)) = names.iter().find_map(|name| Some((name, draft.identity_of(name)?))) {
            return plan_err!("the sequence {name:?} belongs to the identity {:?} of {:?}", owner.column, owner.table);
        }
        draft.drop_relations(names, dependents)?;
        draft.save(context, turn).await?;
    }
    external.iter().try_for_each(|name| externals.deregister_table(name).map(drop)).map(|()| Output::Done)
}

async fn drop_index(
    context: &Context<'_>,
    turn: &Turn,
    name: &str,
    on: Option<&str>,
    if_exists: bool,
    dependents: Dependents,
) -> Result<Output> {
    let mut draft = Draft::around_index(context, name).await?;
    match draft.owner_of_index(name, on)? {
        Some(table)
            if draft
                .table(&table)?
                .indexes
                .iter()
                .any(|index| index.name == name && index.role != IndexRole::Index) =>
        {
            return plan_err!(
                "the index {name:?} enforces a constraint of {table:?}; use ALTER TABLE ... DROP CONSTRAINT"
            );
        }
        Some(table) => draft.drop_index(&table, name, dependents)?,
        None if if_exists => {}
        None => return plan_err!("no table has an index {name:?}"),
    }
    draft.save(context, turn).await
}

pub(crate) async fn truncate(context: &Context<'_>, turn: &Turn, truncate: Truncate) -> Result<Output> {
    let Truncate { table_names, partitions, table: _, if_exists, identity, cascade, on_cluster } = truncate;
    refuse_clauses("TRUNCATE", &[("PARTITION", partitions.is_some()), ("ON CLUSTER", on_cluster.is_some())])?;
    let mut tables = Vec::new();
    // No table inherits from another, so ONLY and * mean the same.
    for TruncateTableTarget { name, only: _, has_asterisk: _ } in table_names {
        let name = context.object_name(&name)?;
        match context.target_if_any(&name).await? {
            None if !if_exists => return plan_err!("there is no table {name:?}"),
            table => tables.extend(table),
        }
    }
    let mut next = 0;
    while let Some(table) = tables.get(next).cloned() {
        next += 1;
        for child in &table.definition.children {
            match cascade {
                _ if tables.iter().any(|known| known.store == table.store && known.name == *child) => {}
                Some(CascadeOption::Cascade) => tables.push(context.table_in(table.store, child).await?),
                Some(CascadeOption::Restrict) | None => {
                    return plan_err!(
                        "a foreign key of {child:?} refers to {:?}; truncate both, or use CASCADE",
                        table.name
                    );
                }
            }
        }
    }
    for store in [Store::Temporary, Store::Durable] {
        let own = Vec::from_iter(tables.iter().filter(|table| table.store == store).cloned());
        if identity == Some(TruncateIdentityOption::Restart) && !own.is_empty() {
            let mut draft = Draft::load(context, store).await?;
            for (_, sequence) in draft.sequences() {
                if sequence.owner.as_ref().is_some_and(|owner| own.iter().any(|table| table.name == owner.table)) {
                    sequence.restart_at(sequence.start);
                }
            }
            draft.save(context, turn).await?;
        }
        for table in own {
            turn.write(store, move |work| table.handle.clear(work.transaction).or_sql_error()).await?;
        }
    }
    Ok(Output::Done)
}
