//! Respelling a SELECT once the columns of its FROM are known.
//!
//! Only DataFusion's planner knows those, and its one hook is for an item of a FROM. So such a SELECT is put in
//! brackets under a reserved alias, as in `SELECT * FROM (SELECT ...) overspill_scoped`, and the hook takes it from there.

use std::ops::{ControlFlow, Range};

use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::planner::{RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Distinct, ExceptSelectItem, Expr, GroupByExpr, Ident, JoinConstraint, JoinOperator, OrderBy,
    OrderByKind, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableFactor, TableWithJoins,
    VisitMut, WildcardAdditionalOptions, visit_expressions,
};

use super::Dialect;
use super::groups::Mention;
use super::keys::{has_position_among_stars, resolve_positions};
use super::names::{Names, is_star};
use super::nodes::{all_from, binary, call, for_each_own_expr, in_brackets, quoted, take};

const ALIAS: &str = "overspill_scoped";

fn constraint(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => Some(on),
        _ => None,
    }
}

fn merges_columns(tables: &mut TableWithJoins) -> bool {
    let inside = |table: &mut TableFactor| match table {
        TableFactor::NestedJoin { table_with_joins, alias: None } => merges_columns(table_with_joins),
        _ => false,
    };
    inside(&mut tables.relation)
        || tables.joins.iter_mut().any(|join| {
            let merges =
                matches!(constraint(&mut join.join_operator), Some(JoinConstraint::Using(_) | JoinConstraint::Natural));
            merges || inside(&mut join.relation)
        })
}

pub(super) fn sort_keys(order: &mut Option<OrderBy>) -> impl Iterator<Item = &mut Expr> {
    let keys = order.iter_mut().flat_map(|order| match &mut order.kind {
        OrderByKind::Expressions(keys) => &mut keys[..],
        OrderByKind::All(_) => &mut [],
    });
    keys.map(|key| &mut key.expr)
}

/// DataFusion would look for its columns in the select list, where `is_hidden` says that an alias has a column's name.
fn is_misread(key: &Expr, is_hidden: impl Fn(&Ident) -> bool) -> bool {
    let search = visit_expressions(key, |part| match part {
        Expr::Identifier(name) if !std::ptr::eq(part, key) && is_hidden(name) => ControlFlow::Break(()),
        Expr::CompoundIdentifier(path) if path.last().is_some_and(&is_hidden) => ControlFlow::Break(()),
        Expr::Subquery(_) | Expr::Exists { subquery: _, negated: _ } => ControlFlow::Break(()),
        Expr::InSubquery { expr: _, subquery: _, negated: _ } => ControlFlow::Break(()),
        Expr::AnyOp { left: _, compare_op: _, right, is_some: _ } | Expr::AllOp { left: _, compare_op: _, right }
            if matches!(**right, Expr::Subquery(_)) =>
        {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    search.is_break()
}

impl Dialect<'_> {
    /// Marks each SELECT of `query` that the hook must see.
    pub(super) fn mark_for_scope(&self, query: &mut Query) -> Result<()> {
        let (mut order, mut limit) = (&mut query.order_by, &mut query.limit_clause);
        let (mut no_order, mut no_limit) = (None, None);
        if !matches!(*query.body, SetExpr::Select(_)) {
            (order, limit) = (&mut no_order, &mut no_limit);
        }
        let mut bodies = vec![&mut *query.body];
        while let Some(body) = bodies.pop() {
            let is_needed = match body {
                SetExpr::SetOperation { left, op: _, set_quantifier: _, right } => {
                    bodies.extend([&mut **left, &mut **right]);
                    continue;
                }
                SetExpr::Select(select) => {
                    let aliases = self.names.aliases(&select.projection);
                    (select.projection.len() > 1 && select.projection.iter().any(is_star))
                        || select.from.iter_mut().any(merges_columns)
                        || has_position_among_stars(select)
                        || self.names.may_count_rows(select, order)?
                        || self.may_rest_on_key(select, order)
                        || sort_keys(order).any(|key| is_misread(key, |name| aliases.contains(&self.names.of(name))))
                }
                _ => false,
            };
            if is_needed {
                let mut inner = all_from(Vec::new())?;
                std::mem::swap(body, &mut inner.body);
                (inner.order_by, inner.limit_clause) = (order.take(), limit.take());
                *body = *all_from(vec![in_brackets(inner, Some(ALIAS))])?.body;
            }
        }
        Ok(())
    }
}

/// The hook.
#[derive(Debug)]
pub(crate) struct Scopes {
    /// The sets of columns that tell a table's rows apart.
    pub keys_of: fn(&LogicalPlan) -> Vec<Vec<usize>>,
}

impl RelationPlanner for Scopes {
    fn plan_relation(&self, table: TableFactor, planner: &mut dyn RelationPlannerContext) -> Result<RelationPlanning> {
        let table = match table {
            TableFactor::Derived { lateral: _, subquery, alias: Some(alias), sample: _ }
                if alias.name.value == ALIAS =>
            {
                let folds = planner.context_provider().options().sql_parser.enable_ident_normalization;
                let names = Names(IdentNormalizer::new(folds));
                let (tables, all, keys) = Default::default();
                in_brackets(Scope { hook: self, planner, names, tables, all, keys }.respell(subquery)?, None)
            }
            other => other,
        };
        Ok(RelationPlanning::Original(Box::new(table)))
    }
}

#[derive(Clone)]
struct Visible {
    /// `None` for a column that USING has merged.
    table: Option<String>,
    name: String,
    value: Expr,
}

impl Visible {
    fn item(&self) -> SelectItem {
        match self.table {
            Some(_) => SelectItem::UnnamedExpr(self.value.clone()),
            None => SelectItem::ExprWithAlias { expr: self.value.clone(), alias: quoted(&self.name) },
        }
    }
}

struct Scope<'p> {
    hook: &'p Scopes,
    planner: &'p mut dyn RelationPlannerContext,
    names: Names,
    /// Those that were met so far, which a LATERAL one may refer to.
    tables: Vec<TableFactor>,
    /// All their columns.
    all: Vec<Visible>,
    /// As places in `all`: each key, and the columns of its table.
    keys: Vec<(Vec<usize>, Range<usize>)>,
}

impl Scope<'_> {
    fn respell(mut self, mut query: Box<Query>) -> Result<Box<Query>> {
        let SetExpr::Select(select) = &mut *query.body else { return Ok(query) };
        let (mut from, mut starred) = (std::mem::take(&mut select.from), Vec::new());
        for tables in &mut from {
            starred.extend(self.joined(tables)?);
        }
        let is_merged =
            |name: &Ident| starred.iter().any(|column| column.table.is_none() && column.name == self.names.of(name));
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(Expr::Identifier(name)) = item
                && is_merged(name)
            {
                *item = SelectItem::ExprWithAlias { expr: Expr::Identifier(name.clone()), alias: name.clone() };
            }
        }
        self.unmerge(&mut **select, &starred);
        select.from = from;
        self.expand_stars(select, &starred)?;
        self.names.name_items(&mut select.projection);
        resolve_positions(select)?;
        self.names.align_distinct_keys(select, &mut query.order_by);
        self.group_by_dependents(select, &query.order_by);
        self.names.count_rows(select, &mut query.order_by, |name| self.all.iter().any(|column| column.name == name))?;
        self.names.name_respelled_items(&mut select.projection);

        let (aliases, mut hidden) = (self.names.aliases(&select.projection), Vec::new());
        let is_hidden = |name: &Ident| {
            aliases.contains(&self.names.of(name)) && self.all.iter().any(|column| column.name == self.names.of(name))
        };
        for key in sort_keys(&mut query.order_by) {
            if !matches!(key, Expr::Identifier(name) if aliases.contains(&self.names.of(name))) {
                self.unmerge(key, &starred);
            }
            if matches!(select.distinct, None | Some(Distinct::All)) && is_misread(key, is_hidden) {
                let alias = Ident::new(format!("overspill_sort_{}", hidden.len()));
                select.projection.push(SelectItem::ExprWithAlias { expr: take(key), alias: alias.clone() });
                *key = Expr::Identifier(alias.clone());
                hidden.push(alias);
            }
        }
        let Some(first_element) = hidden.pop() else { return Ok(query) };
        let mut outer = all_from(vec![in_brackets(query, None)])?;
        if let SetExpr::Select(select) = &mut *outer.body {
            let opt_except = Some(ExceptSelectItem { first_element, additional_elements: hidden });
            select.projection =
                vec![SelectItem::Wildcard(WildcardAdditionalOptions { opt_except, ..Default::default() })];
        }
        Ok(outer)
    }

    fn group_by_dependents(&self, select: &mut Select, order: &Option<OrderBy>) {
        let keys = self.names.group_keys(select, |name| self.all.iter().any(|column| column.name == name));
        let (grouped, used) = (
            Vec::from_iter(keys.into_iter().filter_map(|key| self.names.mention(key))),
            self.names.mentions(select, order, &|_| false),
        );
        let is_among =
            |column: &Visible, all: &[Mention]| all.iter().any(|one| one.may_be(column.table.as_deref(), &column.name));
        let GroupByExpr::Expressions(keys, _) = &mut select.group_by else { return };
        for (_, table) in self.keys.iter().filter(|(key, _)| key.iter().all(|at| is_among(&self.all[*at], &grouped))) {
            for column in self.all[table.clone()].iter().filter(|c| is_among(c, &used) && !is_among(c, &grouped)) {
                keys.extend((!keys.contains(&column.value)).then(|| column.value.clone()));
            }
        }
    }

    fn columns(&mut self, table: &mut TableFactor) -> Result<Vec<Visible>> {
        if let TableFactor::NestedJoin { table_with_joins, alias: None } = table {
            return self.joined(table_with_joins);
        }
        self.tables.push(table.clone());
        let (probe, known) = match table {
            TableFactor::Derived { lateral: true, subquery: _, alias: _, sample: _ } => {
                (in_brackets(all_from(self.tables.clone())?, None), self.all.len())
            }
            other => (other.clone(), 0),
        };
        let (plan, first) = (self.planner.plan(probe)?, self.all.len());
        for key in (self.hook.keys_of)(&plan) {
            self.keys.push((key.iter().map(|at| first + at).collect(), first..first + plan.schema().fields().len()));
        }
        let columns = plan.schema().columns().into_iter().skip(known).map(|column| {
            let path = column.relation.iter().flat_map(|table| table.to_vec()).chain([column.name.clone()]);
            let value = match &Vec::from_iter(path.map(|part| quoted(&part)))[..] {
                [name] => Expr::Identifier(name.clone()),
                path => Expr::CompoundIdentifier(path.to_vec()),
            };
            Visible {
                table: Some(column.relation.map_or(String::new(), |table| table.table().to_owned())),
                name: column.name,
                value,
            }
        });
        let columns = Vec::from_iter(columns);
        self.all.extend(columns.clone());
        Ok(columns)
    }

    /// Turns USING and NATURAL into ON, and gives the columns of a `*`: the merged ones first.
    fn joined(&mut self, tables: &mut TableWithJoins) -> Result<Vec<Visible>> {
        let mut left = self.columns(&mut tables.relation)?;
        for join in &mut tables.joins {
            let (mut right, kind) = (self.columns(&mut join.relation)?, join.join_operator.clone());
            let shared = match (constraint(&mut join.join_operator), &kind) {
                (Some(JoinConstraint::Natural), _) => {
                    let is_shared = |column: &&Visible| right.iter().any(|other| other.name == column.name);
                    left.iter().filter(is_shared).map(|column| column.name.clone()).collect()
                }
                (Some(JoinConstraint::Using(names)), _) => names
                    .iter()
                    .map(|name| {
                        name.0[0]
                            .as_ident()
                            .filter(|_| name.0.len() == 1)
                            .map_or(name.to_string(), |name| self.names.of(name))
                    })
                    .collect::<Vec<_>>(),
                (_, JoinOperator::LeftSemi(_) | JoinOperator::LeftAnti(_)) => continue,
                (_, JoinOperator::RightSemi(_) | JoinOperator::RightAnti(_)) => {
                    left = right;
                    continue;
                }
                (on, _) => {
                    left.extend(right);
                    on.into_iter().for_each(|on| self.unmerge(on, &left));
                    continue;
                }
            };
            let (mut merged, mut condition) =
                (Vec::new(), Expr::value(datafusion::sql::sqlparser::ast::Value::Boolean(true)));
            for name in shared {
                let (one, other) = (only(&mut left, &name)?, only(&mut right, &name)?);
                condition =
                    binary(condition, BinaryOperator::And, binary(one.clone(), BinaryOperator::Eq, other.clone()));
                let value = match kind {
                    JoinOperator::FullOuter(_) => call("coalesce", [one, other]),
                    JoinOperator::Right(_) | JoinOperator::RightOuter(_) => other,
                    _ => one,
                };
                merged.push(Visible { table: None, name, value });
            }
            constraint(&mut join.join_operator).into_iter().for_each(|on| *on = JoinConstraint::On(condition.clone()));
            left = [merged, left, right].concat();
        }
        Ok(left)
    }

    /// Puts each merged column's value in the place of its bare name.
    fn unmerge(&self, node: &mut impl VisitMut, columns: &[Visible]) {
        for_each_own_expr(node, &mut |expr| {
            let Expr::Identifier(name) = expr else { return };
            let name = self.names.of(name);
            if let [merged @ Visible { table: None, .. }] =
                Vec::from_iter(columns.iter().filter(|column| column.name == name))[..]
            {
                *expr = merged.value.clone();
            }
        });
    }

    fn expand_stars(&self, select: &mut Select, starred: &[Visible]) -> Result<()> {
        let is_plain = |options: &WildcardAdditionalOptions| options.to_string().is_empty();
        for item in std::mem::take(&mut select.projection) {
            let columns = match &item {
                SelectItem::Wildcard(options) if is_plain(options) => Vec::from_iter(starred),
                SelectItem::Wildcard(_) if starred.iter().any(|column| column.table.is_none()) => {
                    return not_impl_err!("{item} over a join with USING or NATURAL");
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options)
                    if is_plain(options) =>
                {
                    let table = self.planner.object_name_to_table_reference(table.clone())?;
                    self.all.iter().filter(|column| column.table.as_deref() == Some(table.table())).collect()
                }
                _ => Vec::new(),
            };
            match columns.is_empty() {
                true => select.projection.push(item),
                false => select.projection.extend(columns.into_iter().map(Visible::item)),
            }
        }
        Ok(())
    }
}

/// Takes the one column of that name out of `columns`.
fn only(columns: &mut Vec<Visible>, name: &str) -> Result<Expr> {
    match &Vec::from_iter(columns.extract_if(.., |column| column.name == name))[..] {
        [column] => Ok(column.value.clone()),
        found => plan_err!("a join is on the column {name:?}, and one of its sides has {} of that name", found.len()),
    }
}
