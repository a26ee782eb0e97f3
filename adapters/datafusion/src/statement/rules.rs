//! Compiling a table's definition, for a statement that writes to it or reads its indexes.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::Field;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, ident};

use super::change::value_for;
use super::context::{Context, Host, Moment};
use super::stored_sql::parse_expr;
use super::views;
use crate::format::{ForeignKey, Reaction, ViewDefinition};
use crate::scan::ComputedIndex;
use crate::session::{StoredSql, Tables};
use crate::table::{Link, StoredTable};
use crate::values::Zone;
use crate::write::{Cascade, LinkRule, Rules, Target};

/// What a statement may do to the rows that a table has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    /// It only adds rows, so no child loses its parent.
    Inserts,
    Changes,
}

pub(super) fn row_schema(table: &StoredTable) -> Result<DFSchema> {
    DFSchema::try_from(table.unchecked_schema.clone())
}

pub(super) fn target(context: &Context<'_>, table: Arc<StoredTable>) -> Result<Target> {
    let (schema, definition) = (row_schema(&table)?, &table.definition);
    let compile = |sql: &str| context.compile(parse_expr(sql)?, &schema);
    let generated =
        definition.columns.iter().enumerate().filter_map(|(at, column)| Some((at, column.generated.as_ref()?)));
    let checks = definition.checks.iter().map(|check| Ok((check.name.clone(), compile(&check.condition)?)));
    Ok(Target {
        zone: Zone::of(context.state.config_options())?,
        generated: generated.map(|(at, sql)| Ok((at, compile(sql)?))).collect::<Result<_>>()?,
        checks: checks.collect::<Result<_>>()?,
        derived: table.derived.iter().map(|field| compile(field.name())).collect::<Result<_>>()?,
        table: table.clone(),
    })
}

/// The table at the other end of a foreign key of `table`, or to it.
pub(super) async fn linked(context: &Context<'_>, table: &Arc<StoredTable>, name: &str) -> Result<Arc<StoredTable>> {
    if name == table.name { Ok(table.clone()) } else { context.table_in(table.store, name).await }
}

pub(super) async fn rules(context: &Context<'_>, table: Arc<StoredTable>, reach: Reach) -> Result<Arc<Rules>> {
    let (mut targets, mut links) = (vec![target(context, table)?], Vec::<LinkRule>::new());
    // A cascade adds its table to the targets, whose own keys are then followed in turn.
    let mut next = 0;
    while let Some(table) = targets.get(next).map(|target| target.table.clone()) {
        next += 1;
        for key in &table.definition.foreign_keys {
            link_at(&mut links, key, &table, &linked(context, &table, &key.parent).await?)?;
        }
        for name in table.definition.children.iter().filter(|_| reach == Reach::Changes) {
            let child = linked(context, &table, name).await?;
            for key in child.definition.foreign_keys.iter().filter(|key| key.parent == table.name) {
                let rule = link_at(&mut links, key, &child, &table)?;
                let reactions = [key.on_delete, key.on_update];
                if reactions.iter().all(|reaction| matches!(reaction, Reaction::NoAction | Reaction::Restrict)) {
                    continue;
                }
                let position =
                    targets.iter().position(|target| target.table.name == child.name).unwrap_or(targets.len());
                if position == targets.len() {
                    targets.push(target(context, child.clone())?);
                }
                let columns = rule.link.children.columns.iter().filter(|_| reactions.contains(&Reaction::SetDefault));
                let defaults = columns
                    .map(|&at| context.compile(value_for(&child.definition.columns[at], None)?, &DFSchema::empty()));
                rule.cascade = Some(Cascade { target: position, defaults: defaults.collect::<Result<_>>()? });
            }
        }
    }
    Ok(Arc::new(Rules { targets, links, budget: context.host.database.budget().clone() }))
}

/// Adds the link of `key`, unless it has been met from its other end.
fn link_at<'l>(
    links: &'l mut Vec<LinkRule>,
    key: &ForeignKey,
    child: &Arc<StoredTable>,
    parent: &Arc<StoredTable>,
) -> Result<&'l mut LinkRule> {
    let is_it = |rule: &LinkRule| rule.link.key.name == key.name && rule.link.children.table.name == child.name;
    let position = links.iter().position(is_it).unwrap_or(links.len());
    if position == links.len() {
        links.push(LinkRule { link: Link::new(key, child, parent)?, cascade: None });
    }
    Ok(&mut links[position])
}

/// Plans stored SQL on behalf of the catalog, which has no statement's context at hand.
#[derive(Debug)]
struct Planner {
    host: Host,
    moment: Moment,
}

pub(crate) fn stored_sql_planner(host: Host, moment: Moment) -> Arc<dyn StoredSql> {
    Arc::new(Planner { host, moment })
}

#[async_trait]
impl StoredSql for Planner {
    async fn view(&self, tables: Arc<Tables>, view: &ViewDefinition) -> Result<LogicalPlan> {
        views::plan(&Context::over(&self.host, tables, self.moment)?, view).await
    }

    fn computed_indexes(&self, tables: Arc<Tables>, table: &StoredTable) -> Result<Vec<ComputedIndex>> {
        let (context, schema) = (Context::over(&self.host, tables, self.moment)?, row_schema(table)?);
        let cell = |position: usize| match table.cell_field(position).name() {
            column if position < table.fields.len() => Ok(ident(column)),
            sql => context.simplify(context.analyze(parse_expr(sql)?, &schema)?, &schema),
        };
        let indexes = table.indexes.iter().zip(&table.definition.indexes);
        let computed = indexes.filter(|(_, declared)| declared.plain_columns().is_none()).map(|(index, _)| {
            let parts = index.shape.columns.iter().map(|&at| Ok((cell(at)?, Field::clone(table.cell_field(at)))));
            let mut shape = index.shape.clone();
            // The position just past the columns is the row ID's.
            shape.columns.iter_mut().filter(|at| **at >= table.fields.len()).for_each(|at| *at += 1);
            Ok(ComputedIndex {
                shape,
                parts: parts.collect::<Result<_>>()?,
                predicate: index.predicate.map(cell).transpose()?,
            })
        });
        computed.collect()
    }
}
