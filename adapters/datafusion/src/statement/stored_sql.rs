//! SQL that is kept as text in a definition: defaults, checks, generated columns, keys and views.

use std::fmt::Display;
use std::ops::ControlFlow;

use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query, Value, ValueWithSpan, VisitMut, VisitorMut,
    visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::ALL_KEYWORDS;
use datafusion::sql::sqlparser::parser::Parser;

use crate::session::name_in_text;

/// Words that PostgreSQL reserves, and that the parser here does not know.
const OTHER_KEYWORDS: [&str; 8] =
    ["ANALYSE", "FREEZE", "ISNULL", "NOTNULL", "PLACING", "VARIADIC", "COLLATION", "CONCURRENTLY"];

pub(super) fn parse_expr(text: &str) -> Result<Expr> {
    Ok(Parser::new(&GenericDialect).try_with_sql(text)?.parse_expr()?)
}

pub(super) fn parse_query(text: &str) -> Result<Box<Query>> {
    Ok(Parser::new(&GenericDialect).try_with_sql(text)?.parse_query()?)
}

/// `name`, in quotes unless it reads the same without.
pub(super) fn ident(name: &str) -> Ident {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
    let word = name.to_ascii_uppercase();
    let is_keyword = ALL_KEYWORDS.binary_search(&word.as_str()).is_ok() || OTHER_KEYWORDS.contains(&word.as_str());
    if is_plain && !is_keyword { Ident::new(name) } else { Ident::with_quote('"', name) }
}

fn enclosed(text: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)))
}

pub(crate) fn name_sql(name: &str) -> String {
    if ident(name).quote_style.is_some() { enclosed(name, "\"") } else { name.to_owned() }
}

/// A sequence's name as `nextval` and `setval` take it.
pub(super) fn sequence_literal(name: &str) -> String {
    enclosed(&name_sql(name), "'")
}

/// The parser's own printing takes two quotes in a row for one that is escaped already, so this writes them all.
struct Escaper;

impl VisitorMut for Escaper {
    type Break = ();

    fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<()> {
        if let Some(quote @ ('"' | '`' | '\'')) = ident.quote_style {
            *ident = Ident::new(enclosed(&ident.value, &quote.to_string()));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<()> {
        match &value.value {
            Value::Placeholder(_) => return ControlFlow::Break(()),
            Value::SingleQuotedString(text) => value.value = Value::Placeholder(enclosed(text, "'")),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Text from which `parse` makes `tree` again.
fn text_of<T: VisitMut + Display + Clone + PartialEq>(tree: &T, parse: impl Fn(&str) -> Result<T>) -> Result<String> {
    let mut printable = tree.clone();
    if printable.visit(&mut Escaper).is_break() {
        return plan_err!("a definition takes no parameters, as in {tree}");
    }
    let text = printable.to_string();
    if parse(&text).is_ok_and(|parsed| parsed == *tree) { Ok(text) } else { not_impl_err!("storing {text}") }
}

pub(super) fn expr_text(expr: &Expr) -> Result<String> {
    text_of(expr, parse_expr)
}

pub(super) fn query_text(query: &Query) -> Result<String> {
    text_of(query, |text| parse_query(text).map(|query| *query))
}

pub(super) fn for_each_expr(tree: &mut impl VisitMut, mut visit: impl FnMut(&mut Expr)) {
    let _: ControlFlow<()> = visit_expressions_mut(tree, |expr| {
        visit(expr);
        ControlFlow::Continue(())
    });
}

/// The columns that a stored expression reads, each once. Their names are stored exactly.
pub(super) fn columns_in(text: &str) -> Result<Vec<String>> {
    let mut columns = Vec::new();
    for_each_expr(&mut parse_expr(text)?, |expr| match expr {
        Expr::Identifier(name) if !columns.contains(&name.value) => columns.push(name.value.clone()),
        _ => {}
    });
    Ok(columns)
}

pub(super) fn rename_column(text: &mut String, old: &str, new: &str) -> Result<()> {
    let mut tree = parse_expr(text)?;
    for_each_expr(&mut tree, |expr| match expr {
        Expr::Identifier(name) if name.value == old => *name = ident(new),
        _ => {}
    });
    expr_text(&tree).map(|renamed| *text = renamed)
}

/// Shows `visit` the text that names each.
pub(super) fn for_each_sequence(tree: &mut impl VisitMut, mut visit: impl FnMut(&mut String)) {
    for_each_expr(tree, |expr| {
        if let Expr::Function(call) = expr
            && ["nextval", "currval", "setval"].iter().any(|name| call.name.to_string().eq_ignore_ascii_case(name))
            && let FunctionArguments::List(list) = &mut call.args
            && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(value))), ..] = &mut list.args[..]
            && let Value::SingleQuotedString(text) = &mut value.value
        {
            visit(text);
        }
    });
}

/// The sequences that a default draws on.
pub(super) fn sequences_in(text: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for_each_sequence(&mut parse_expr(text)?, |text| names.push(name_in_text(text)));
    Ok(names)
}

pub(super) fn rename_sequence(text: &mut String, old: &str, new: &str) -> Result<()> {
    let mut tree = parse_expr(text)?;
    for_each_sequence(&mut tree, |text| {
        if name_in_text(text) == old {
            *text = name_sql(new);
        }
    });
    expr_text(&tree).map(|renamed| *text = renamed)
}
