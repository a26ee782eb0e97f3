//! The statements that DataFusion's parser does not know.

use datafusion::sql::sqlparser::ast::{ConstraintCharacteristics, Ident, ObjectName};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::sequence_options::{SequenceOption, parse_option, parse_options};
use super::words::{Words, accept};
use crate::format::{Identity, Timing};
use crate::table::Store;

#[derive(Clone, Debug)]
pub(crate) enum OwnStatement {
    CreateSequence {
        name: ObjectName,
        store: Store,
        if_not_exists: bool,
        options: Vec<SequenceOption>,
    },
    AlterSequence {
        name: ObjectName,
        if_exists: bool,
        options: Vec<SequenceOption>,
    },
    Rename {
        kind: RenamedKind,
        name: ObjectName,
        if_exists: bool,
        new_name: Ident,
    },
    AlterIdentity {
        table: ObjectName,
        if_exists: bool,
        column: Ident,
        change: IdentityChange,
    },
    AlterConstraint {
        table: ObjectName,
        if_exists: bool,
        name: Ident,
        timing: Option<ConstraintCharacteristics>,
    },
    /// No names stand for `ALL`.
    SetConstraints {
        names: Vec<ObjectName>,
        timing: Timing,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RenamedKind {
    Index,
    Sequence,
    View,
}

#[derive(Clone, Debug)]
pub(crate) enum IdentityChange {
    Set {
        identity: Option<Identity>,
        options: Vec<SequenceOption>,
    },
    Drop {
        if_exists: bool,
    },
    /// Makes a generated column a plain one.
    DropExpression {
        if_exists: bool,
    },
}

const STARTS: [&[&str]; 7] = [
    &["CREATE", "SEQUENCE"],
    &["CREATE", "TEMP", "SEQUENCE"],
    &["CREATE", "TEMPORARY", "SEQUENCE"],
    &["ALTER", "SEQUENCE"],
    &["ALTER", "INDEX"],
    &["ALTER", "VIEW"],
    &["SET", "CONSTRAINTS"],
];
const COLUMN_CHANGES: [&[&str]; 11] = [
    &["RESTART"],
    &["DROP", "IDENTITY"],
    &["DROP", "EXPRESSION"],
    &["SET", "GENERATED"],
    &["SET", "INCREMENT"],
    &["SET", "START"],
    &["SET", "MINVALUE"],
    &["SET", "MAXVALUE"],
    &["SET", "CYCLE"],
    &["SET", "CACHE"],
    &["SET", "NO"],
];

impl OwnStatement {
    pub(super) fn starts(words: &Words) -> bool {
        let past = |at: usize, optional: &[&str]| if words.are(at, optional) { at + optional.len() } else { at };
        let action = words.after_name(past(past(2, &["IF", "EXISTS"]), &["ONLY"]));
        let changes_identity = COLUMN_CHANGES.iter().any(|change| words.are(past(action + 1, &["COLUMN"]) + 1, change));
        let alters = words.are(0, &["ALTER", "TABLE"]) && words.are(action, &["ALTER"]);
        (alters && (changes_identity || words.are(action + 1, &["CONSTRAINT"])))
            || STARTS.iter().any(|start| words.are(0, start))
    }

    pub(super) fn parse(parser: &mut Parser<'_>) -> Result<Self, ParserError> {
        let statement = if accept(parser, &["CREATE"]) {
            let is_temporary = accept(parser, &["TEMP"]) || accept(parser, &["TEMPORARY"]);
            expect(parser, &["SEQUENCE"])?;
            let (if_not_exists, name) = (accept(parser, &["IF", "NOT", "EXISTS"]), parser.parse_object_name(false)?);
            let store = if is_temporary { Store::Temporary } else { Store::Durable };
            Self::CreateSequence { name, store, if_not_exists, options: parse_options(parser)? }
        } else if accept(parser, &["SET", "CONSTRAINTS"]) {
            let listed = !accept(parser, &["ALL"]);
            let names = if listed {
                parser.parse_comma_separated(|parser| parser.parse_object_name(false))?
            } else {
                Vec::new()
            };
            match accept(parser, &["DEFERRED"]) {
                true => Self::SetConstraints { names, timing: Timing::Deferred },
                false => expect(parser, &["IMMEDIATE"])
                    .map(|()| Self::SetConstraints { names, timing: Timing::Immediate })?,
            }
        } else if accept(parser, &["ALTER", "TABLE"]) {
            let if_exists = accept(parser, &["IF", "EXISTS"]);
            accept(parser, &["ONLY"]);
            let table = parser.parse_object_name(false)?;
            expect(parser, &["ALTER"])?;
            if accept(parser, &["CONSTRAINT"]) {
                let name = parser.parse_identifier()?;
                Self::AlterConstraint { table, if_exists, name, timing: parser.parse_constraint_characteristics()? }
            } else {
                accept(parser, &["COLUMN"]);
                let column = parser.parse_identifier()?;
                Self::AlterIdentity { table, if_exists, column, change: identity_change(parser)? }
            }
        } else {
            let kinds =
                [("INDEX", RenamedKind::Index), ("VIEW", RenamedKind::View), ("SEQUENCE", RenamedKind::Sequence)];
            let Some((_, kind)) = kinds.into_iter().find(|(word, _)| accept(parser, &["ALTER", word])) else {
                return parser.expected("ALTER", parser.peek_token());
            };
            let (if_exists, name) = (accept(parser, &["IF", "EXISTS"]), parser.parse_object_name(false)?);
            let options = if kind == RenamedKind::Sequence { parse_options(parser)? } else { Vec::new() };
            if options.is_empty() {
                expect(parser, &["RENAME", "TO"])?;
                Self::Rename { kind, name, if_exists, new_name: parser.parse_identifier()? }
            } else {
                Self::AlterSequence { name, if_exists, options }
            }
        };
        while parser.consume_token(&Token::SemiColon) {}
        match parser.peek_token() {
            end if end.token == Token::EOF => Ok(statement),
            other => parser.expected("the end of the statement", other),
        }
    }
}

fn expect(parser: &mut Parser<'_>, keywords: &[&str]) -> Result<(), ParserError> {
    if accept(parser, keywords) { Ok(()) } else { parser.expected(&keywords.join(" "), parser.peek_token()) }
}

fn identity_change(parser: &mut Parser<'_>) -> Result<IdentityChange, ParserError> {
    if accept(parser, &["DROP", "IDENTITY"]) {
        return Ok(IdentityChange::Drop { if_exists: accept(parser, &["IF", "EXISTS"]) });
    }
    if accept(parser, &["DROP", "EXPRESSION"]) {
        return Ok(IdentityChange::DropExpression { if_exists: accept(parser, &["IF", "EXISTS"]) });
    }
    let (mut identity, mut options) = (None, Vec::new());
    loop {
        if accept(parser, &["SET", "GENERATED", "ALWAYS"]) {
            identity = Some(Identity::Always);
        } else if accept(parser, &["SET", "GENERATED", "BY", "DEFAULT"]) {
            identity = Some(Identity::ByDefault);
        } else {
            let needs_option = accept(parser, &["SET"]);
            match parse_option(parser)? {
                Some(option) => options.push(option),
                None if needs_option => return parser.expected("an option of a sequence", parser.peek_token()),
                None => return Ok(IdentityChange::Set { identity, options }),
            }
        }
    }
}
