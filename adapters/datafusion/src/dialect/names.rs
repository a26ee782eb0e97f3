//! The names of a select list. SQL lets them repeat and DataFusion does not, so a second `a` becomes `a:1`.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, Ident, SelectItem, SetExpr, UnaryOperator, Value, ValueWithSpan, Visit,
    visit_expressions, visit_expressions_mut,
};

use super::brackets::enclose_operands;
use super::nodes::{SERIES, bare, call, has_subquery, nested, quoted, take};

/// What an item of a select list is known by.
struct Label {
    name: String,
    /// DataFusion tells `t.a` from `u.a`.
    table: Option<String>,
}

/// Folds names to lower case, unless they are quoted or the session says not to.
pub(super) struct Names(pub IdentNormalizer);

impl Names {
    pub fn of(&self, ident: &Ident) -> String {
        self.0.normalize(ident.clone())
    }

    pub fn of_function(&self, function: &Function) -> String {
        let parts = function.name.0.iter().map(|part| part.as_ident().map_or(String::new(), |ident| self.of(ident)));
        let name = Vec::from_iter(parts).join(".");
        name.strip_prefix("pg_catalog.").map_or(name.clone(), str::to_owned)
    }

    pub fn aliases(&self, items: &[SelectItem]) -> Vec<String> {
        let alias = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { expr: _, alias } => Some(self.of(alias)),
            _ => None,
        };
        items.iter().filter_map(alias).collect()
    }

    /// The name of each column that `node` mentions, without its table's.
    pub fn columns_in(&self, node: &impl Visit) -> HashSet<String> {
        let mut names = HashSet::new();
        let _: ControlFlow<()> = visit_expressions(node, |expr| {
            match expr {
                Expr::Identifier(name) => names.extend([self.of(name)]),
                Expr::CompoundIdentifier(path) => names.extend(path.last().map(|name| self.of(name))),
                _ => {}
            }
            ControlFlow::Continue(())
        });
        names
    }

    /// Of the item that `key` stands for: as a position, as an alias, or else as `is_item` says.
    pub fn position(&self, key: &Expr, items: &[SelectItem], is_item: impl Fn(&Expr, &Expr) -> bool) -> Option<usize> {
        let is_named = |item: &SelectItem| match (item, key) {
            (SelectItem::ExprWithAlias { expr: _, alias }, Expr::Identifier(name)) => self.of(alias) == self.of(name),
            _ => false,
        };
        let is_equal = |item: &SelectItem| value_of(item).is_some_and(|item| is_item(item, key));
        position_in(key).or_else(|| items.iter().position(is_named)).or_else(|| items.iter().position(is_equal))
    }

    /// Whether they differ only in brackets, in letter case, or in that one names a column's table.
    pub fn is_same(&self, one: &Expr, other: &Expr) -> bool {
        if has_subquery(one) || has_subquery(other) {
            return bare(one) == bare(other);
        }
        let (mut both, mut unqualified) = (vec![one.clone(), other.clone()], HashSet::new());
        let _: ControlFlow<()> = visit_expressions(&both, |expr| {
            if let Expr::Identifier(name) = expr {
                unqualified.insert(self.of(name));
            }
            ControlFlow::Continue(())
        });
        let _: ControlFlow<()> = visit_expressions_mut(&mut both, |expr| {
            match expr {
                Expr::Nested(inner) => *expr = take(inner),
                Expr::Function(function) => function.name = quoted(&self.of_function(function)).into(),
                Expr::Identifier(name) => *name = quoted(&self.of(name)),
                Expr::CompoundIdentifier(path) => match path.last().map(|name| self.of(name)) {
                    Some(name) if unqualified.contains(&name) => *expr = Expr::Identifier(quoted(&name)),
                    _ => path.iter_mut().for_each(|part| *part = quoted(&self.of(part))),
                },
                _ => {}
            }
            ControlFlow::Continue(())
        });
        both[0] == both[1]
    }

    /// PostgreSQL names a call after its function, as in `SELECT count(*) ... ORDER BY count`. So do we, where that
    /// name `is_used` and no other item has it.
    pub fn name_calls(&self, items: &mut [SelectItem], is_used: impl Fn(&str) -> bool) {
        let called = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(expr) if let Expr::Function(call) = bare(expr) => Some(self.of_function(call)),
            _ => None,
        };
        if items.iter().any(is_star) || !items.iter().filter_map(called).any(|name| is_used(&name)) {
            return;
        }
        let names = Vec::from_iter(items.iter().map(|item| called(item).or_else(|| Some(self.label(item)?.name))));
        for item in items {
            if let Some(name) = called(item).filter(|name| is_used(name))
                && names.iter().flatten().filter(|other| **other == name).count() == 1
                && let SelectItem::UnnamedExpr(expr) = item
            {
                *item = SelectItem::ExprWithAlias { expr: take(expr), alias: quoted(&name) };
            }
        }
    }

    /// Gives a subquery the name of its column as an alias, which it keeps whatever becomes of it.
    pub fn name_subqueries(&self, items: &mut [SelectItem]) {
        for item in items {
            if let Some(Label { name, table: _ }) = self.label(item)
                && let SelectItem::UnnamedExpr(expr) = item
                && matches!(bare(expr), Expr::Subquery(_))
            {
                *item = SelectItem::ExprWithAlias { expr: take(expr), alias: quoted(&name) };
            }
        }
    }

    pub fn name_items(&self, items: &mut [SelectItem]) {
        let (mut seen, mut aliases) = (HashMap::<String, Vec<Option<String>>>::new(), self.aliases(items));
        let is_alone = items.len() == 1;
        for item in items {
            // As in PostgreSQL, a cast of a column keeps its name, and a series has its function's.
            if let SelectItem::UnnamedExpr(expr) = item
                && let Some(alias) = cast_column(expr).cloned().or_else(|| self.series_name(expr))
            {
                *item = SelectItem::ExprWithAlias { expr: take(expr), alias };
            }
            let Some(Label { name, table }) = (!is_alone).then(|| self.label(item)).flatten() else { continue };
            let earlier = seen.entry(name.clone()).or_default();
            let repeats = earlier.iter().any(|other| other.is_none() || table.is_none() || *other == table);
            if let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, alias: _ }, true) =
                (&mut *item, repeats)
            {
                let unused =
                    (earlier.len()..).map(|count| format!("{name}:{count}")).find(|name| !aliases.contains(name));
                let alias = Ident::with_quote('"', unused.unwrap_or_default());
                aliases.push(alias.value.clone());
                *item = SelectItem::ExprWithAlias { expr: take(expr), alias };
            }
            earlier.push(table);
        }
    }

    /// Items that were written differently may be one now, as `ceiling(a)` and `ceil(a)` are.
    pub fn name_respelled_items(&self, items: &mut [SelectItem]) {
        let (mut seen, is_alone) = (HashSet::new(), items.len() == 1);
        for (item, position) in items.iter_mut().zip(1..).filter(|_| !is_alone) {
            if let SelectItem::UnnamedExpr(expr) = item
                && !matches!(bare(expr), Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Subquery(_))
                && !seen.insert(self.outline(expr))
            {
                *item = SelectItem::ExprWithAlias {
                    expr: take(expr),
                    alias: Ident::with_quote('"', format!("column:{position}")),
                };
            }
        }
    }

    fn series_name(&self, item: &Expr) -> Option<Ident> {
        matches!(bare(item), Expr::Function(call) if self.of_function(call) == SERIES).then(|| Ident::new(SERIES))
    }

    fn label(&self, item: &SelectItem) -> Option<Label> {
        let unqualified = |name| Some(Label { name, table: None });
        match item {
            SelectItem::ExprWithAlias { expr: _, alias } => unqualified(self.of(alias)),
            SelectItem::UnnamedExpr(expr) => match bare(expr) {
                Expr::Identifier(name) => unqualified(self.of(name)),
                Expr::CompoundIdentifier(path) if let [.., table, name] = &path[..] => {
                    Some(Label { name: self.of(name), table: Some(self.of(table)) })
                }
                Expr::Subquery(query) => {
                    let inner = query.body.as_select().and_then(|select| self.label(select.projection.first()?));
                    unqualified(
                        inner
                            .filter(|_| matches!(*query.body, SetExpr::Select(_)))
                            .map_or("subquery".to_owned(), |inner| inner.name),
                    )
                }
                other => unqualified(self.outline(other)),
            },
            _ => None,
        }
    }

    /// Leaves out all that DataFusion may leave out of an expression's name.
    fn outline(&self, expr: &Expr) -> String {
        let mut outline = expr.clone();
        let _: ControlFlow<()> = visit_expressions_mut(&mut outline, |expr| {
            let word = |word: &str| Expr::Identifier(Ident::new(word));
            match expr {
                Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => *expr = take(inner),
                Expr::CompoundIdentifier(path) if let Some(name) = path.last() => *expr = word(&self.of(name)),
                Expr::Identifier(name) => *expr = word(&self.of(name)),
                Expr::Function(function) => function.name = Ident::new(self.of_function(function)).into(),
                Expr::Subquery(_) | Expr::Exists { subquery: _, negated: _ } => *expr = word("subquery"),
                Expr::InSubquery { expr: _, subquery: _, negated: _ } => *expr = word("subquery"),
                Expr::Ceil { expr: value, field: _ } => *expr = call("ceil", [take(value)]),
                Expr::Floor { expr: value, field: _ } => *expr = call("floor", [take(value)]),
                Expr::BinaryOp { left, op: BinaryOperator::BitwiseXor, right } => {
                    *expr = call("power", [take(left), take(right)])
                }
                Expr::Value(constant) if let Some(text) = constant.value.clone().into_string() => {
                    constant.value = Value::SingleQuotedString(text);
                }
                Expr::Value(ValueWithSpan { value: Value::Number(digits, _), span: _ }) => {
                    *digits = digits.parse::<u64>().map_or(digits.clone(), |number| number.to_string());
                }
                Expr::Substring { special, shorthand, .. } => (*special, *shorthand) = (true, true),
                _ => enclose_operands(expr, nested),
            }
            ControlFlow::Continue(())
        });
        outline.to_string().replace("(ALL ", "(")
    }
}

pub(super) fn value_of(item: &SelectItem) -> Option<&Expr> {
    match item {
        SelectItem::UnnamedExpr(value) | SelectItem::ExprWithAlias { expr: value, alias: _ } => Some(value),
        _ => None,
    }
}

pub(super) fn is_column(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

pub(super) fn is_star(item: &SelectItem) -> bool {
    matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(_, _))
}

fn cast_column(expr: &Expr) -> Option<&Ident> {
    let Expr::Cast { kind: _, expr, data_type: _, format: _ } = bare(expr) else { return None };
    match bare(expr) {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(path) => path.last(),
        other => cast_column(other),
    }
}

pub(super) fn position_in(key: &Expr) -> Option<usize> {
    let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), span: _ }) = key else { return None };
    digits.parse::<usize>().ok()?.checked_sub(1)
}
