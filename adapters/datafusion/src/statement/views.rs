//! What the names in a view's query mean.
//!
//! `SELECT * FROM sales` is stored with the columns that `sales` had. If `amount` has since become `cents`, or a column
//! has been added, the query is read as `SELECT * FROM (SELECT shop, cents AS amount FROM sales) AS sales`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use datafusion::common::{Column, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{self, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, Statement, TableAlias,
    TableFactor, TableWithJoins, VisitMut, VisitorMut,
};

use super::context::Context;
use super::stored_sql::{for_each_expr, for_each_sequence, ident, name_sql, parse_query, query_text};
use crate::format::{Binding, ViewDefinition, ViewSource};
use crate::session::{Stored, Tables, name_in_text};

fn name_of(ident: &Ident) -> String {
    IdentNormalizer::default().normalize(ident.clone())
}

fn last_name(name: &ObjectName) -> Option<String> {
    name.0.last()?.as_ident().map(name_of)
}

/// Calls `visit` for each table in a query that is not one of its `WITH` queries, with its name.
struct Relations<F> {
    /// For each query that is open, the names in its `WITH`, and how many of those are in sight.
    scopes: Vec<(Vec<String>, usize)>,
    visit: F,
}

impl<F: FnMut(String, &mut TableFactor)> VisitorMut for Relations<F> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let names =
            Vec::from_iter(query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| name_of(&cte.alias.name)));
        let in_sight = if query.with.as_ref().is_some_and(|with| with.recursive) { names.len() } else { 0 };
        self.scopes.push((names, in_sight));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.scopes.pop();
        // The `WITH` queries are visited first, and in order.
        self.scopes.last_mut().into_iter().for_each(|(_, in_sight)| *in_sight += 1);
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name: written, args: None, .. } = factor
            && let Some(name) = last_name(written)
        {
            let mut ctes = self.scopes.iter().flat_map(|(names, in_sight)| names.iter().take(*in_sight));
            if written.0.len() > 1 || !ctes.any(|cte| *cte == name) {
                (self.visit)(name, factor);
            }
        }
        ControlFlow::Continue(())
    }
}

fn for_each_relation(query: &mut Query, visit: impl FnMut(String, &mut TableFactor)) {
    let _ = query.visit(&mut Relations { scopes: Vec::new(), visit });
}

/// Which columns a query may mean. It errs toward too many, where a bare name could be that of several tables' columns.
#[derive(Default)]
struct Mentions {
    /// For each table, the names that it goes by.
    aliases: BTreeMap<String, BTreeSet<String>>,
    bare: BTreeSet<String>,
    qualified: BTreeSet<(String, String)>,
    /// The aliases whose columns are all taken, as by `*`.
    whole: BTreeSet<String>,
}

fn alias_of(factor: &TableFactor) -> Option<String> {
    let TableFactor::Table { name, alias, .. } = factor else { return None };
    alias.as_ref().map_or_else(|| last_name(name), |alias| Some(name_of(&alias.name)))
}

impl Mentions {
    fn of(query: &mut Query) -> Self {
        let mut mentions = Self::default();
        for_each_relation(query, |name, factor| {
            mentions.aliases.entry(name).or_default().extend(alias_of(factor));
            if matches!(factor, TableFactor::Table { alias: Some(alias), .. } if !alias.columns.is_empty()) {
                mentions.whole.extend(alias_of(factor));
            }
        });
        let _ = query.visit(&mut mentions);
        mentions
    }

    fn add_joins(&mut self, from: &TableWithJoins, takes_all: bool) {
        let mut takes_all = takes_all;
        // The parser has a kind for each sort of join, and prints their constraints alike.
        for join in from.joins.iter().map(ToString::to_string) {
            takes_all |= join.trim_start().starts_with("NATURAL ");
        }
        for names in from.joins.iter().filter_map(|join| using_columns(&join.join_operator)) {
            self.bare.extend(names.iter().filter_map(last_name));
        }
        for factor in [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation)) {
            match factor {
                TableFactor::NestedJoin { table_with_joins, alias } => {
                    self.add_joins(table_with_joins, takes_all || alias.is_some())
                }
                _ => self.whole.extend(alias_of(factor).filter(|_| takes_all)),
            }
        }
    }

    fn uses(&self, table: &str, column: &str) -> bool {
        let by_alias =
            |alias: &String| self.whole.contains(alias) || self.qualified.contains(&(alias.clone(), column.to_owned()));
        self.bare.contains(column) || self.aliases.get(table).is_some_and(|aliases| aliases.iter().any(by_alias))
    }
}

fn using_columns(join: &datafusion::sql::sqlparser::ast::JoinOperator) -> Option<&[ObjectName]> {
    use datafusion::sql::sqlparser::ast::JoinConstraint::Using;
    use datafusion::sql::sqlparser::ast::JoinOperator::*;
    match join {
        Join(Using(names))
        | Inner(Using(names))
        | FullOuter(Using(names))
        | Semi(Using(names))
        | Anti(Using(names)) => Some(names),
        Left(Using(names)) | LeftOuter(Using(names)) | LeftSemi(Using(names)) | LeftAnti(Using(names)) => Some(names),
        Right(Using(names)) | RightOuter(Using(names)) | RightSemi(Using(names)) | RightAnti(Using(names)) => {
            Some(names)
        }
        _ => None,
    }
}

impl VisitorMut for Mentions {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        for item in &select.projection {
            if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) = item {
                self.whole.extend(last_name(name));
            }
        }
        let takes_all = select.projection.is_empty()
            || select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
        select.from.iter().for_each(|from| self.add_joins(from, takes_all));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match expr {
            Expr::Identifier(column) => self.bare.extend([name_of(column)]),
            Expr::CompoundIdentifier(parts) if let [.., table, column] = &parts[..] => {
                self.qualified.insert((name_of(table), name_of(column)));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn columns_of(stored: &Stored) -> Vec<String> {
    match stored {
        Stored::Table(table) => table.definition.columns.iter().map(|column| column.name.clone()).collect(),
        Stored::View(_, view) => view.columns.clone(),
        Stored::Sequence(..) | Stored::Collection(_) => Vec::new(),
    }
}

/// The names of the tables and sequences that `query` uses, with what each means in the database. It blocks.
pub(super) fn bind(tables: &Tables, query: &mut Query) -> Result<Vec<(ViewSource, Option<Stored>)>> {
    // `public.t.c` would not find a table that is read under an alias.
    for_each_expr(query, |expr| match expr {
        Expr::CompoundIdentifier(parts) if parts.len() == 3 && name_of(&parts[0]) == "public" => drop(parts.remove(0)),
        _ => {}
    });
    let mentions = Mentions::of(query);
    let mut names = BTreeSet::from_iter(mentions.aliases.keys().cloned());
    for_each_sequence(query, |text| names.extend([name_in_text(text)]));
    let sources = names.iter().map(|name| {
        let stored = tables.find(name)?;
        let used = stored.iter().flat_map(columns_of).filter(|column| mentions.uses(name, column));
        Ok((
            ViewSource { relation: Binding::new(name), columns: used.map(|column| Binding::new(&column)).collect() },
            stored,
        ))
    });
    sources.collect()
}

/// The view's query, in terms of the names that its sources have now. It blocks.
pub(super) fn current_query(tables: &Tables, view: &ViewDefinition) -> Result<Box<Query>> {
    let mut query = parse_query(&view.query)?;
    let (mentions, mut stand_ins) = (Mentions::of(&mut query), BTreeMap::new());
    for ViewSource { relation, columns } in &view.sources {
        let is_new = |column: &String| !columns.iter().any(|used| used.current == *column);
        let mut added = tables.find(&relation.current)?.iter().flat_map(columns_of).filter(is_new).collect::<Vec<_>>();
        added.retain(|column| mentions.uses(&relation.written, column));
        if added.is_empty() && [relation].into_iter().chain(columns).all(|name| name.written == name.current) {
            continue;
        }
        let items = columns.iter().map(|column| match (name_sql(&column.current), name_sql(&column.written)) {
            (current, written) if current == written => current,
            (current, written) => format!("{current} AS {written}"),
        });
        let items = if columns.is_empty() { "1 AS overspill_row".to_owned() } else { Vec::from_iter(items).join(", ") };
        stand_ins.insert(
            &relation.written,
            parse_query(&format!("SELECT {items} FROM public.{}", name_sql(&relation.current)))?,
        );
    }
    for_each_sequence(&mut query, |text| {
        let mut names = view.sources.iter().map(|source| &source.relation);
        if let Some(renamed) = names.find(|name| name.written != name.current && name.written == name_in_text(text)) {
            *text = name_sql(&renamed.current);
        }
    });
    for_each_relation(&mut query, |name, factor| {
        if let (Some(subquery), TableFactor::Table { alias, .. }) = (stand_ins.get(&name), &mut *factor) {
            let own_name = TableAlias { explicit: true, name: ident(&name), columns: Vec::new(), at: None };
            let alias = Some(alias.take().unwrap_or(own_name));
            *factor = TableFactor::Derived { lateral: false, subquery: subquery.clone(), alias, sample: None };
        }
    });
    Ok(query)
}

/// It blocks.
pub(super) fn current_sql(tables: &Tables, view: &ViewDefinition) -> Result<String> {
    query_text(&*current_query(tables, view)?)
}

pub(super) async fn plan(context: &Context<'_>, view: &ViewDefinition) -> Result<LogicalPlan> {
    let owned = view.clone();
    let query = context.read(move |tables| current_query(tables, &owned)).await?;
    let plan = context.plan_sql(Statement::Query(query)).await?;
    let given: Vec<Column> = plan.schema().columns();
    if given.len() != view.columns.len() {
        return plan_err!(
            "a view has {} column(s), and its query now gives {}: {}",
            view.columns.len(),
            given.len(),
            view.query
        );
    }
    let named =
        given.into_iter().zip(&view.columns).map(|(column, name)| logical_expr::Expr::Column(column).alias(name));
    LogicalPlanBuilder::from(plan).project(named)?.build()
}
