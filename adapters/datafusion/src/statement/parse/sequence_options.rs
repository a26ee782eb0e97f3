//! The options of a sequence or an identity, which come in any order.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{self, DataType, ObjectName};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::words::accept;

/// `None` goes back to the default.
#[derive(Clone, Debug)]
pub(crate) enum SequenceOption {
    Type(DataType),
    Increment(i64),
    Min(Option<i64>),
    Max(Option<i64>),
    Start(i64),
    Restart(Option<i64>),
    Cycle(bool),
    /// How many values to reserve at once, which is not the user's to say here.
    Cache,
    Owner(Option<ObjectName>),
    Name(ObjectName),
}

fn integer(parser: &mut Parser<'_>) -> Result<i64, ParserError> {
    let text = parser.parse_number()?.to_string();
    text.parse().map_err(|_| ParserError::ParserError(format!("{text} is no BIGINT")))
}

pub(super) fn parse_option(parser: &mut Parser<'_>) -> Result<Option<SequenceOption>, ParserError> {
    Ok(Some(if accept(parser, &["AS"]) {
        SequenceOption::Type(parser.parse_data_type()?)
    } else if accept(parser, &["INCREMENT", "BY"]) || accept(parser, &["INCREMENT"]) {
        SequenceOption::Increment(integer(parser)?)
    } else if accept(parser, &["MINVALUE"]) {
        SequenceOption::Min(Some(integer(parser)?))
    } else if accept(parser, &["MAXVALUE"]) {
        SequenceOption::Max(Some(integer(parser)?))
    } else if accept(parser, &["NO", "MINVALUE"]) {
        SequenceOption::Min(None)
    } else if accept(parser, &["NO", "MAXVALUE"]) {
        SequenceOption::Max(None)
    } else if accept(parser, &["START", "WITH"]) || accept(parser, &["START"]) {
        SequenceOption::Start(integer(parser)?)
    } else if accept(parser, &["RESTART"]) {
        let has_value =
            accept(parser, &["WITH"]) || matches!(parser.peek_token_ref().token, Token::Number(..) | Token::Minus);
        SequenceOption::Restart(has_value.then(|| integer(parser)).transpose()?)
    } else if accept(parser, &["CYCLE"]) {
        SequenceOption::Cycle(true)
    } else if accept(parser, &["NO", "CYCLE"]) {
        SequenceOption::Cycle(false)
    } else if accept(parser, &["CACHE"]) {
        integer(parser).map(|_| SequenceOption::Cache)?
    } else if accept(parser, &["OWNED", "BY", "NONE"]) {
        SequenceOption::Owner(None)
    } else if accept(parser, &["OWNED", "BY"]) {
        SequenceOption::Owner(Some(parser.parse_object_name(false)?))
    } else if accept(parser, &["SEQUENCE", "NAME"]) {
        SequenceOption::Name(parser.parse_object_name(false)?)
    } else {
        return Ok(None);
    }))
}

pub(super) fn parse_options(parser: &mut Parser<'_>) -> Result<Vec<SequenceOption>, ParserError> {
    std::iter::from_fn(|| parse_option(parser).transpose()).collect()
}

/// For a statement that the caller has parsed.
pub(crate) fn options_of_tree(options: &[ast::SequenceOptions]) -> Result<Vec<SequenceOption>> {
    let text = Vec::from_iter(options.iter().map(ToString::to_string)).join(" ");
    Ok(parse_options(&mut Parser::new(&GenericDialect).try_with_sql(&text)?)?)
}
