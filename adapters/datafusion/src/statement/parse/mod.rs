//! From text to a statement.
//!
//! DataFusion's parser lacks some of PostgreSQL's grammar. A few whole statements, such as `ALTER SEQUENCE`, are parsed
//! here. A few clauses, such as `OVERRIDING SYSTEM VALUE`, are taken out of the tokens before it sees them, and travel
//! beside its tree as [`Extras`]. Others are only another spelling of what it knows, and are respelled.

mod extras;
mod own;
mod sequence_options;
mod spellings;
mod words;

use datafusion::common::{not_impl_err, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::sql::parser::{DFParserBuilder, ParserInput, Statement};
use datafusion::sql::sqlparser::dialect::{PostgreSqlDialect, dialect_from_str};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::Tokenizer;

pub(crate) use extras::{Arbiter, Extras, Like, LikePart, Overriding, Resets};
pub(crate) use own::{IdentityChange, OwnStatement, RenamedKind};
pub(crate) use sequence_options::{SequenceOption, options_of_tree};

use super::context::Host;
use super::depth::check_depth;
use words::Words;

#[derive(Clone, Debug)]
pub(crate) struct Parsed {
    pub syntax: Syntax,
    pub extras: Extras,
}

#[derive(Clone, Debug)]
pub(crate) enum Syntax {
    DataFusion(Statement),
    Own(OwnStatement),
}

impl Parsed {
    pub fn from_tree(mut statement: Statement, extras: Extras) -> Result<Self> {
        check_depth(&mut statement).map(|()| Self { syntax: Syntax::DataFusion(statement), extras })
    }
}

pub(crate) fn parse(host: &Host, sql: &str) -> Result<Parsed> {
    let options = host.session.state_ref().read().config_options().sql_parser.clone();
    let dialect = dialect_from_str(options.dialect);
    let dialect = dialect.ok_or_else(|| plan_datafusion_err!("there is no SQL dialect {}", options.dialect))?;
    let tokens = Tokenizer::new(&*dialect, sql).tokenize_with_location().map_err(ParserError::from)?;
    let mut words = spellings::respell(Words::new(tokens));
    // The usual dialect lacks these two.
    let needs_postgresql = words.are(0, &["ALTER", "TABLE"])
        && (words.find(0, &["USING"]).is_some() || words.find(0, &["RENAME", "CONSTRAINT"]).is_some());
    let dialect = if needs_postgresql { Box::new(PostgreSqlDialect {}) } else { dialect };
    let parser = |tokens| {
        let builder = DFParserBuilder::new(ParserInput::Tokens(tokens)).with_dialect(&*dialect);
        builder.with_recursion_limit(options.recursion_limit.get()).build()
    };
    let extras = Extras::take(&mut words, &parser)?;
    let is_own = OwnStatement::starts(&words);
    let mut parser = parser(words.into_tokens())?;
    if is_own {
        return Ok(Parsed { syntax: Syntax::Own(OwnStatement::parse(&mut parser.parser)?), extras });
    }
    // Each is measured, since a tree that is too deep cannot even be dropped as it is.
    let statements =
        parser.parse_statements()?.into_iter().map(|statement| Parsed::from_tree(statement, extras.clone()));
    let mut statements = Vec::from_iter(statements);
    match statements.pop() {
        Some(only) if statements.is_empty() => only,
        Some(_) => not_impl_err!("several statements in one call; run them one at a time"),
        None => Err(plan_datafusion_err!("the text has no statement")),
    }
}
