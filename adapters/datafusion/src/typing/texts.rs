//! Functions of texts that look at NULL, or that compile a pattern once for many rows.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, StringViewArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{exec_datafusion_err, exec_err, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};
use regex::{Captures, Regex, RegexBuilder};

use super::Typer;
use super::operators::{ANY_ARGUMENTS, invoke};
use super::typed::Typed;
use crate::values::{TEXT, format, quoted_literal, quoted_name, with_usual_escapes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Texts {
    Format,
    /// Quotes its text for SQL.
    Literal,
    Name,
    /// Takes a text and a regular expression.
    Match,
    /// The same, but gives only the first group if there are any.
    FirstGroup,
    /// Also takes the replacement, and perhaps flags.
    Replace,
}

impl Typer<'_> {
    pub(super) fn of_texts(&self, function: Texts, args: Vec<Typed>) -> Result<Expr> {
        let args = args.into_iter().map(|arg| Ok(self.cast(arg, &TEXT)?.expr));
        Ok(ScalarUDF::from(function).call(args.collect::<Result<_>>()?))
    }
}

impl ScalarUDFImpl for Texts {
    fn name(&self) -> &str {
        match self {
            Self::Format => "format",
            Self::Literal => "quote_literal",
            Self::Name => "quote_ident",
            Self::Match => "regexp_substr",
            Self::FirstGroup => "substring",
            Self::Replace => "regexp_replace",
        }
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(TEXT)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        invoke(&call, |rows| {
            let columns = call.args.iter().map(|arg| arg.to_array(rows)).collect::<Result<Vec<_>>>()?;
            let (columns, mut last) = (Vec::from_iter(columns.iter().map(|c| c.as_string_view())), Compiled(None));
            let results = (0..rows).map(|row| {
                let args = columns.iter().map(|column| column.is_valid(row).then(|| column.value(row)));
                self.of(&Vec::from_iter(args), &mut last)
            });
            Ok(Arc::new(results.collect::<Result<StringViewArray>>()?))
        })
    }
}

impl Texts {
    fn of<'a>(self, args: &[Option<&'a str>], last: &mut Compiled<'a>) -> Result<Option<Cow<'a, str>>> {
        Ok(match (self, args) {
            (Self::Format, [Some(template), values @ ..]) => Some(format(template, values)?.into()),
            _ if args.contains(&None) => None,
            (Self::Literal, [Some(text)]) => Some(quoted_literal(text).into()),
            (Self::Name, [Some(name)]) => Some(quoted_name(name).into()),
            (Self::Match | Self::FirstGroup, [Some(text), Some(pattern)]) => {
                let regex = last.of(pattern, "")?;
                let group = usize::from(self == Self::FirstGroup && regex.captures_len() > 1);
                regex.captures(text).and_then(|found| found.get(group)).map(|found| found.as_str().into())
            }
            (Self::Replace, [Some(text), Some(pattern), Some(replacement), flags @ ..]) => {
                let flags = flags.first().copied().flatten().unwrap_or_default();
                let (regex, most) = (last.of(pattern, flags)?, usize::from(!flags.contains('g')));
                Some(regex.replacen(text, most, |found: &Captures<'_>| expanded(replacement, found)))
            }
            _ => return internal_err!("{self:?} of {args:?}"),
        })
    }
}

/// The last pattern, with its flags.
struct Compiled<'a>(Option<([&'a str; 2], Regex)>);

impl<'a> Compiled<'a> {
    fn of(&mut self, pattern: &'a str, flags: &'a str) -> Result<&Regex> {
        let known = match self.0.take().filter(|(source, _)| *source == [pattern, flags]) {
            Some(known) => known,
            None => ([pattern, flags], compiled(pattern, flags)?),
        };
        Ok(&self.0.insert(known).1)
    }
}

fn compiled(pattern: &str, flags: &str) -> Result<Regex> {
    let mut builder = RegexBuilder::new(&with_usual_escapes(pattern));
    builder.dot_matches_new_line(true);
    for flag in flags.chars() {
        match flag {
            'g' => &mut builder,
            'i' | 'c' => builder.case_insensitive(flag == 'i'),
            'm' | 'n' | 'p' | 'w' | 's' => {
                builder.multi_line(!matches!(flag, 'p' | 's')).dot_matches_new_line(matches!(flag, 'w' | 's'))
            }
            'x' => builder.ignore_whitespace(true),
            // These two are DataFusion's.
            'R' => builder.crlf(true),
            'U' => builder.swap_greed(true),
            _ => return exec_err!("a regular expression has no flag {flag:?}"),
        };
    }
    builder.build().map_err(|error| exec_datafusion_err!("{pattern:?} is no regular expression: {error}"))
}

/// `\1` is a group, `\&` the whole match and `\\` a backslash. All else, such as `$1`, is itself.
fn expanded(replacement: &str, found: &Captures<'_>) -> String {
    let (mut text, mut rest) = (String::new(), replacement);
    while let Some((before, after)) = rest.split_once('\\') {
        let group = |at: u8| found.get(at.into()).map_or("", |group| group.as_str());
        let (meant, read) = match after.bytes().next() {
            Some(digit @ b'1'..=b'9') => (group(digit - b'0'), 1),
            Some(b'&') => (group(0), 1),
            other => ("\\", usize::from(other == Some(b'\\'))),
        };
        text.extend([before, meant]);
        rest = &after[read..];
    }
    text + rest
}
