//! The names of a select list. SQL lets them repeat and DataFusion does not, so a second `a` becomes `a:1`.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, SelectItem, SetExpr, UnaryOperator, Value, ValueWithSpan, visit_expressions_mut,
};

use super::Dialect;
use super::operators::take;

/// What an item of a select list is known by.
struct Label {
    name: String,
    /// DataFusion tells `t.a` from `u.a`.
    table: Option<String>,
}

impl Dialect<'_> {
    pub(super) fn name_items(&self, items: &mut [SelectItem]) {
        let mut seen = HashMap::<String, Vec<Option<String>>>::new();
        if items.iter().any(is_star) {
            seen.extend(self.taken_names.iter().map(|name| (name.clone(), vec![None])));
        }
        let is_alone = items.len() == 1;
        for item in items {
            // As in PostgreSQL, a cast of a column keeps its name.
            if let SelectItem::UnnamedExpr(expr) = item
                && let Some(alias) = cast_column(expr).cloned()
            {
                *item = SelectItem::ExprWithAlias { expr: take(expr), alias };
            }
            let Some(Label { name, table }) = (!is_alone).then(|| self.label(item)).flatten() else { continue };
            let earlier = seen.entry(name.clone()).or_default();
            let repeats = earlier.iter().any(|other| other.is_none() || table.is_none() || *other == table);
            if let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, alias: _ }, true) =
                (&mut *item, repeats)
            {
                let alias = Ident::with_quote('"', format!("{name}:{}", earlier.len()));
                *item = SelectItem::ExprWithAlias { expr: take(expr), alias };
            }
            earlier.push(table);
        }
    }

    fn label(&self, item: &SelectItem) -> Option<Label> {
        let unqualified = |name| Some(Label { name, table: None });
        match item {
            SelectItem::ExprWithAlias { expr: _, alias } => unqualified(self.name(alias)),
            SelectItem::UnnamedExpr(expr) => match bare(expr) {
                Expr::Identifier(name) => unqualified(self.name(name)),
                Expr::CompoundIdentifier(path) if let [.., table, name] = &path[..] => {
                    Some(Label { name: self.name(name), table: Some(self.name(table)) })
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
                Expr::CompoundIdentifier(path) if let Some(name) = path.last() => *expr = word(&self.name(name)),
                Expr::Identifier(name) => *expr = word(&self.name(name)),
                Expr::Function(function) => function.name = Ident::new(self.function_name(function)).into(),
                Expr::Subquery(_) | Expr::Exists { subquery: _, negated: _ } => *expr = word("subquery"),
                Expr::InSubquery { expr: _, subquery: _, negated: _ } => *expr = word("subquery"),
                Expr::Value(ValueWithSpan { value: Value::Number(digits, _), span: _ }) => {
                    *digits = digits.parse::<u64>().map_or(digits.clone(), |number| number.to_string());
                }
                _ => {}
            }
            ControlFlow::Continue(())
        });
        outline.to_string().replace("(ALL ", "(")
    }
}

pub(crate) fn is_star(item: &SelectItem) -> bool {
    matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(_, _))
}

fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => bare(inner),
        other => other,
    }
}

fn cast_column(expr: &Expr) -> Option<&Ident> {
    let Expr::Cast { kind: _, expr, data_type: _, format: _ } = bare(expr) else { return None };
    match bare(expr) {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(path) => path.last(),
        other => cast_column(other),
    }
}

/// The name that was given twice, if that is why planning failed.
pub(crate) fn taken_name(error: &DataFusionError) -> Option<String> {
    match error.find_root() {
        DataFusionError::SchemaError(error, _) => match &**error {
            SchemaError::AmbiguousReference { field } => Some(field.name.clone()),
            SchemaError::DuplicateQualifiedField { qualifier: _, name }
            | SchemaError::DuplicateUnqualifiedField { name } => Some(name.clone()),
            _ => None,
        },
        DataFusionError::Plan(message) if message.starts_with("Projections require unique expression names") => Some(
            datafusion::common::Column::from_qualified_name(message.split_once('"')?.1.split_once("\" at position")?.0)
                .name,
        ),
        _ => None,
    }
}
