//! The clauses that DataFusion's parser does not know.

use std::collections::VecDeque;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast::{self, Expr, Ident};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::sequence_options::{SequenceOption, parse_options};
use super::words::{Words, accept};
use crate::statement::depth::check_depth;

#[derive(Clone, Debug, Default)]
pub(crate) struct Extras {
    /// `INSERT INTO t AS alias`
    pub alias: Option<Ident>,
    pub overriding: Option<Overriding>,
    pub arbiter: Option<Arbiter>,
    /// The options of each `AS IDENTITY`, in order.
    pub identities: VecDeque<Vec<SequenceOption>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overriding {
    SystemValue,
    UserValue,
}

/// `ON CONFLICT (lower(email)) WHERE NOT closed`
#[derive(Clone, Debug)]
pub(crate) struct Arbiter {
    pub parts: Vec<Expr>,
    pub predicate: Option<Expr>,
}

type MakeParser<'a, 'p> = &'a dyn Fn(Vec<TokenWithSpan>) -> Result<DFParser<'p>>;

impl Extras {
    pub(super) fn take(words: &mut Words, parser: MakeParser<'_, '_>) -> Result<Self> {
        let (mut extras, is_definition) = (Self::default(), words.are(0, &["CREATE"]) || words.are(0, &["ALTER"]));
        for at in 0..words.len() {
            match (words.token(at), words.token(at + 1)) {
                // A sequence is named by plain text here.
                (Token::DoubleColon, _) if words.are(at + 1, &["regclass"]) => drop(words.take(at..at + 2)),
                (_, Token::Period) if words.are(at, &["pg_catalog"]) && *words.token(at + 3) == Token::LParen => {
                    drop(words.take(at..at + 2));
                }
                // A mere hint, since a WITH query that could give other rows a second time always runs once.
                (_, Token::LParen) if words.are(at, &["MATERIALIZED"]) && at >= 2 => {
                    let start = at - usize::from(words.are(at - 1, &["NOT"]));
                    if words.are(start - 1, &["AS"]) {
                        drop(words.take(start..at + 1));
                    }
                }
                _ if is_definition
                    && ["ALWAYS", "DEFAULT"].iter().any(|kind| words.are(at, &[kind, "AS", "IDENTITY"])) =>
                {
                    let tokens = words.closing(at + 3).map(|end| words.take(at + 3..end + 1));
                    extras
                        .identities
                        .push_back(tokens.map_or(Ok(Vec::new()), |tokens| identity_options(parser(tokens)?))?);
                }
                _ => {}
            }
        }
        if let Some(insert) = words.find(0, &["INSERT", "INTO"]) {
            extras.take_from_insert(words, words.after_name(insert + 2), parser)?;
        }
        Ok(extras)
    }

    fn take_from_insert(&mut self, words: &mut Words, after_table: usize, parser: MakeParser<'_, '_>) -> Result<()> {
        if words.are(after_table, &["AS"])
            && let Some(alias) = words.ident(after_table + 1)
        {
            words.take(after_table..after_table + 2);
            self.alias = Some(alias);
        }
        for (word, overriding) in [("SYSTEM", Overriding::SystemValue), ("USER", Overriding::UserValue)] {
            if let Some(at) = words.find(after_table, &["OVERRIDING", word, "VALUE"]) {
                words.take(at..at + 3);
                if self.overriding.replace(overriding).is_some() {
                    return plan_err!("INSERT takes one OVERRIDING clause");
                }
            }
        }
        let target = words.find(after_table, &["ON", "CONFLICT"]).map(|at| at + 2);
        if let Some(start) = target.filter(|&at| *words.token(at) == Token::LParen)
            && let Some(end) = words.find(start, &["DO"])
        {
            self.arbiter = Some(arbiter(parser(words.take(start..end))?)?);
        }
        Ok(())
    }
}

fn identity_options(outer: DFParser<'_>) -> Result<Vec<SequenceOption>> {
    let mut parser = outer.parser;
    parser.expect_token(&Token::LParen)?;
    let options = parse_options(&mut parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(options)
}

fn arbiter(mut outer: DFParser<'_>) -> Result<Arbiter> {
    let (parser, mut parts) = (&mut outer.parser, Vec::new());
    parser.expect_token(&Token::LParen)?;
    while parts.is_empty() || parser.consume_token(&Token::Comma) {
        parts.push(measured(parser.parse_expr()?)?);
    }
    parser.expect_token(&Token::RParen)?;
    let predicate = accept(parser, &["WHERE"]).then(|| measured(parser.parse_expr()?)).transpose()?;
    parser.expect_token(&Token::EOF)?;
    Ok(Arbiter { parts, predicate })
}

fn measured(condition: Expr) -> Result<Expr> {
    let mut carrier = Statement::Statement(Box::new(ast::Statement::Assert { condition, message: None }));
    check_depth(&mut carrier)?;
    match &carrier {
        Statement::Statement(statement) if let ast::Statement::Assert { condition, message: _ } = &**statement => {
            Ok(condition.clone())
        }
        other => plan_err!("{other} is no expression"),
    }
}
