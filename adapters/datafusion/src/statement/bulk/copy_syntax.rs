//! The text of COPY ... FROM, in PostgreSQL's two forms and in DataFusion's.
//!
//! ```sql
//! COPY t (a, b) FROM 'in.csv' WITH (FORMAT csv, HEADER, DELIMITER ';');
//! COPY t (a, b) FROM 'in.csv' CSV HEADER DELIMITER AS ';';
//! COPY t (a, b) FROM 'in.csv' STORED AS CSV OPTIONS (delimiter ';');
//! ```

use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::ObjectName;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{IsOptional, Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::files::Options;
use crate::statement::scanner::pieces;

pub(crate) struct CopyFrom {
    pub table: ObjectName,
    pub columns: Vec<ObjectName>,
    /// `None` for STDIN.
    pub file: Option<String>,
    /// After STORED AS. PostgreSQL's FORMAT is among the options.
    pub stored_as: Option<String>,
    pub options: Options,
}

impl CopyFrom {
    /// `None` for COPY ... TO.
    pub fn parse(sql: &str) -> Result<Option<Self>> {
        let mut words = pieces(sql).map(|(_, word)| word).skip(1).peekable();
        if words.peek() == Some(&"(") || !words.any(|word| word.eq_ignore_ascii_case("from")) {
            return Ok(None);
        }
        let parser = &mut Parser::new(&GenericDialect).try_with_sql(sql)?;
        parser.expect_keyword_is(Keyword::COPY)?;
        let table = parser.parse_object_name(false)?;
        let columns = parser.parse_parenthesized_column_list(IsOptional::Optional, false)?;
        parser.expect_keyword_is(Keyword::FROM)?;
        if parser.parse_keyword(Keyword::PROGRAM) {
            return not_impl_err!("COPY ... FROM PROGRAM; pipe its output into COPY ... FROM STDIN");
        }
        let file = if parser.parse_keyword(Keyword::STDIN) { None } else { Some(parser.parse_literal_string()?) };

        let (mut stored_as, mut options) = (None, Vec::new());
        let _ = parser.parse_keyword(Keyword::WITH);
        loop {
            match parser.next_token().token {
                Token::EOF => break,
                Token::SemiColon => break drop(parser.expect_token(&Token::EOF)?),
                Token::LParen => {
                    options.extend(parser.parse_comma_separated(|parser| Ok((text(parser)?, value(parser)?)))?);
                    parser.expect_token(&Token::RParen)?;
                }
                Token::Word(word) => match &*word.value.to_lowercase() {
                    "options" if parser.peek_token_ref().token == Token::LParen => {}
                    "stored" if stored_as.is_none() && parser.parse_keyword(Keyword::AS) => {
                        stored_as = Some(text(parser)?)
                    }
                    format @ ("csv" | "binary") => options.push(("format".to_owned(), format.to_owned())),
                    "header" => options.push(("header".to_owned(), "true".to_owned())),
                    key @ ("delimiter" | "null" | "quote" | "escape" | "encoding") => {
                        let _ = parser.parse_keyword(Keyword::AS);
                        options.push((key.to_owned(), parser.parse_literal_string()?));
                    }
                    _ => return not_impl_err!("COPY ... FROM with {word}"),
                },
                _ => return Ok(parser.expected_ref("an option of COPY", parser.get_current_token())?),
            }
        }
        let columns = columns.into_iter().map(|column| ObjectName::from(vec![column])).collect();
        Ok(Some(Self { table, columns, file, stored_as, options: Options::new(options)? }))
    }
}

type Parsed<T> = Result<T, ParserError>;

fn text(parser: &mut Parser<'_>) -> Parsed<String> {
    match parser.next_token().token {
        Token::Word(word) => Ok(word.value),
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) | Token::Number(text, _) => Ok(text),
        _ => parser.expected_ref("a word, a number or a text", parser.get_current_token()),
    }
}

/// An option without one is switched on.
fn value(parser: &mut Parser<'_>) -> Parsed<String> {
    if matches!(parser.peek_token_ref().token, Token::Comma | Token::RParen) {
        Ok("true".to_owned())
    } else {
        text(parser)
    }
}
