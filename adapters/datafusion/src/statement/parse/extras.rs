//! The clauses that DataFusion's parser does not know.

use std::collections::VecDeque;

use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast::{self, Expr, Ident, ObjectName};
use datafusion::sql::sqlparser::parser::IsOptional;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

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
    pub resets: Resets,
    pub like: Option<Like>,
}

/// The columns of each `ON DELETE SET NULL (a, b)`, by where its key names its parent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resets(Vec<(Span, Vec<Ident>)>);

impl Resets {
    pub fn of(&self, parent: &ObjectName) -> Vec<Ident> {
        let place = parent.0.first().and_then(|part| part.as_ident()).map(|name| name.span);
        self.0.iter().find(|(own, _)| Some(*own) == place).map(|(_, columns)| columns.clone()).unwrap_or_default()
    }
}

/// `CREATE TABLE copy (LIKE original INCLUDING DEFAULTS, ...)`
#[derive(Clone, Debug)]
pub(crate) struct Like {
    pub table: ObjectName,
    pub included: Vec<LikePart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LikePart {
    Constraints,
    Defaults,
    Generated,
    Identity,
    Indexes,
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
        let mut parent = None;
        for at in 0..words.len() {
            match (words.token(at), words.token(at + 1)) {
                (_, Token::Word(_)) if is_definition && words.are(at, &["REFERENCES"]) => {
                    parent = words.ident(at + 1).map(|name| name.span);
                }
                (_, Token::Word(_))
                    if ["NULL", "DEFAULT"].iter().any(|value| words.are(at, &["ON", "DELETE", "SET", value])) =>
                {
                    if let Some((parent, end)) = parent.zip(words.closing(at + 4)) {
                        let mut list = parser(words.take(at + 4..end + 1))?.parser;
                        let columns = list.parse_parenthesized_column_list(IsOptional::Mandatory, false)?;
                        extras.resets.0.push((parent, columns));
                    }
                }
                // The parser would drop the number.
                (_, Token::LParen)
                    if words.are(at, &["INTERVAL"])
                        && matches!(words.token(at + 2), Token::Number(..))
                        && matches!(words.token(at + 4), Token::SingleQuotedString(_)) =>
                {
                    return not_impl_err!("INTERVAL with a precision");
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
        let list = (0..words.len()).find(|&at| *words.token(at) == Token::LParen);
        if let Some(start) = list.filter(|&at| words.are(0, &["CREATE"]) && words.are(at + 1, &["LIKE"]))
            && words.find(0, &["TABLE"]).is_some_and(|table| table < start)
            && let Some(end) = words.closing(start)
        {
            let comma = (start..end).find(|&at| *words.token(at) == Token::Comma);
            extras.like = Some(like(parser(words.take(start + 2..comma.unwrap_or(end)))?)?);
            words.take(start + 1..comma.map_or(end, |comma| comma + 1));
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

fn like(outer: DFParser<'_>) -> Result<Like> {
    use LikePart::{Constraints, Defaults, Generated, Identity, Indexes};
    let options: [(_, &[_]); 10] = [
        ("ALL", &[Constraints, Defaults, Generated, Identity, Indexes]),
        ("CONSTRAINTS", &[Constraints]),
        ("DEFAULTS", &[Defaults]),
        ("GENERATED", &[Generated]),
        ("IDENTITY", &[Identity]),
        ("INDEXES", &[Indexes]),
        // No table here has these.
        ("COMMENTS", &[]),
        ("COMPRESSION", &[]),
        ("STATISTICS", &[]),
        ("STORAGE", &[]),
    ];
    let mut parser = outer.parser;
    let (table, mut included) = (parser.parse_object_name(false)?, Vec::new());
    while let Some(verb) = ["INCLUDING", "EXCLUDING"].into_iter().find(|verb| accept(&mut parser, &[verb])) {
        let Some((_, parts)) = options.iter().find(|(word, _)| accept(&mut parser, &[word])) else {
            return Ok(parser.expected("ALL, or a part such as DEFAULTS", parser.peek_token())?);
        };
        included.retain(|part| !parts.contains(part));
        included.extend(parts.iter().filter(|_| verb == "INCLUDING"));
    }
    parser.expect_token(&Token::EOF)?;
    Ok(Like { table, included })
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
