//! Where statements come from. Standard input is read as it is needed, so a dump of any size can be piped in.

use std::io::{self, BufRead, BufReader, IsTerminal, Write};

use datafusion::error::DataFusionError;
use datafusion::sql::parser::{DFParserBuilder, ParserInput, Statement};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, TokenizerError, Whitespace};
use encoding_rs_io::DecodeReaderBytesBuilder;
use tokio::sync::mpsc;

use crate::failure::Failure;

pub struct Step {
    /// For messages, such as `line 3`.
    pub place: String,
    pub statement: Result<Statement, Failure>,
}

pub enum Script {
    Commands(std::vec::IntoIter<Step>),
    Stdin(Lines),
}

impl Script {
    /// A mistake in the syntax of any command keeps all from running.
    pub fn from_commands(commands: &[String]) -> Result<Self, Failure> {
        let mut steps = Vec::new();
        for command in commands {
            steps.extend(parse(tokenize(command.trim_start_matches('\u{feff}'), 0).map_err(unreadable)?));
        }
        let has_several = steps.len() > 1;
        let steps = steps.into_iter().zip(1..).map(|(step, number): (Step, u64)| {
            let place = if has_several { format!("statement {number}") } else { String::new() };
            Ok(Step { statement: Ok(step.statement.map_err(|failure| failure.at(&place))?), place })
        });
        Ok(Self::Commands(steps.collect::<Result<Vec<_>, Failure>>()?.into_iter()))
    }

    pub fn from_stdin() -> Self {
        let (sender, receiver) = mpsc::channel(256);
        // Not one of the runtime's threads, which it would wait for at Ctrl-C.
        std::thread::spawn(move || {
            let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(io::stdin());
            BufReader::new(text).split(b'\n').try_for_each(|line| sender.blocking_send(line)).ok()
        });
        let is_terminal = io::stdin().is_terminal();
        Self::Stdin(Lines { receiver, is_terminal, lines_read: 0, ready: Vec::new().into_iter() })
    }

    pub fn is_interactive(&self) -> bool {
        matches!(self, Self::Stdin(lines) if lines.is_terminal)
    }

    /// Whether it is known to change nothing in the database.
    pub fn only_reads(&self) -> bool {
        let Self::Commands(steps) = self else { return false };
        steps.as_slice().iter().all(|step| step.statement.as_ref().is_ok_and(only_reads))
    }

    pub async fn next(&mut self) -> Result<Option<Step>, Failure> {
        match self {
            Self::Commands(steps) => Ok(steps.next()),
            Self::Stdin(lines) => lines.next().await,
        }
    }
}

fn only_reads(statement: &Statement) -> bool {
    use ast::SetExpr::{Delete, Insert, Merge, Update};
    use ast::Statement::{ExplainTable, Query, Set, ShowColumns, ShowTables, ShowVariable};
    let Statement::Statement(statement) = statement else { return true };
    match &**statement {
        Query(query) => !matches!(*query.body, Insert(_) | Update(_) | Delete(_) | Merge(_)),
        other => {
            matches!(other, ExplainTable { .. } | Set(_) | ShowColumns { .. } | ShowTables { .. } | ShowVariable { .. })
        }
    }
}

pub struct Lines {
    receiver: mpsc::Receiver<io::Result<Vec<u8>>>,
    is_terminal: bool,
    lines_read: u64,
    ready: std::vec::IntoIter<Step>,
}

impl Lines {
    async fn next(&mut self) -> Result<Option<Step>, Failure> {
        loop {
            if let Some(step) = self.ready.next() {
                return Ok(Some(step));
            }
            let Some(tokens) = self.read_statements().await? else { return Ok(None) };
            self.ready = parse(tokens).into_iter();
        }
    }

    /// Reads up to a line that ends a statement, or to the end.
    async fn read_statements(&mut self) -> Result<Option<Vec<TokenWithSpan>>, Failure> {
        let (mut text, lines_before, mut wasted_bytes) = (String::new(), self.lines_read, 0);
        while let Some(line) = self.read_line(if text.trim().is_empty() { "sql> " } else { "...> " }).await? {
            text.extend([&line, "\n"]);
            // In a long text with a semicolon on every line, looking each time would be quadratic.
            if !line.contains(';') || (!self.is_terminal && wasted_bytes > text.len().saturating_mul(16) + (1 << 20)) {
                continue;
            }
            match tokenize(&text, lines_before) {
                Ok(tokens) if tokens.iter().rfind(|token| !is_blank(token)).is_none_or(is_semicolon) => {
                    return Ok(Some(tokens));
                }
                _ => wasted_bytes += text.len(),
            }
        }
        (!text.is_empty()).then(|| tokenize(&text, lines_before).map_err(unreadable)).transpose()
    }

    async fn read_line(&mut self, prompt: &str) -> Result<Option<String>, Failure> {
        if self.is_terminal {
            let _ = io::stderr().write_all(prompt.as_bytes());
        }
        let Some(line) = self.receiver.recv().await else { return Ok(None) };
        let line = line.map_err(|error| Failure::Failed(format!("could not read standard input: {error}")))?;
        self.lines_read += 1;
        match String::from_utf8(line) {
            Ok(line) if !line.contains('\0') => Ok(Some(line)),
            _ => Err(Failure::Failed(format!("line {} is not UTF-8 text; save the script as UTF-8", self.lines_read))),
        }
    }
}

fn is_blank(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

fn is_semicolon(token: &TokenWithSpan) -> bool {
    token.token == Token::SemiColon
}

fn tokenize(text: &str, lines_before: u64) -> Result<Vec<TokenWithSpan>, TokenizerError> {
    let mut tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(|mut error| {
        error.location.line += lines_before;
        error
    })?;
    for token in &mut tokens {
        token.span.start.line += lines_before;
        token.span.end.line += lines_before;
    }
    // A comment ends only at LF, so it would silently take in the statements after it.
    let swallows_lines = |token: &&TokenWithSpan| match &token.token {
        Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) => comment.trim_end().contains('\r'),
        _ => false,
    };
    match tokens.iter().find(swallows_lines) {
        Some(comment) => {
            let message = "a comment ends in CR alone; save the script with LF or CRLF".to_owned();
            Err(TokenizerError { message, location: comment.span.start })
        }
        None => Ok(tokens),
    }
}

fn unreadable(error: TokenizerError) -> Failure {
    Failure::Failed(format!("sql parser error: {error}"))
}

fn parse(tokens: Vec<TokenWithSpan>) -> Vec<Step> {
    let steps = tokens.split(is_semicolon).filter_map(|tokens| {
        let place = format!("line {}", tokens.iter().find(|token| !is_blank(token))?.span.start.line);
        let parser = DFParserBuilder::new(ParserInput::Tokens(tokens.to_vec())).build();
        let statement = parser.and_then(|mut parser| parser.parse_statements()).map(|mut parsed| parsed.pop_front());
        Some(Step { place, statement: statement.transpose()?.map_err(|error: DataFusionError| error.into()) })
    });
    steps.collect()
}
