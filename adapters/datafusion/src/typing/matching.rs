//! The functions that look for a regular expression. Each compiles a pattern once for the rows that share it.

use std::cell::RefCell;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ListBuilder, StringViewBuilder};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{exec_err, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use super::Typer;
use super::operators::{ANY_ARGUMENTS, invoke};
use super::typed::Typed;
use crate::values::{Groups, Pattern, TEXT, Value, each_row, map_rows};

/// Each takes a text and a pattern, and then perhaps what is named here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Matching {
    /// Flags.
    Test,
    /// A start, and flags.
    Count,
    /// A start, and which match is meant.
    Position,
    Whole,
    /// Or the whole match, if there are no groups.
    FirstGroup,
    /// Flags.
    AllGroups,
    /// The replacement, and flags.
    Replace,
}

impl Typer<'_> {
    pub(super) fn matching(&self, function: Matching, args: &[Typed]) -> Result<Expr> {
        let args = args.iter().enumerate().map(|(at, arg)| {
            let is_count = matches!((function, at), (Matching::Count, 2) | (Matching::Position, 2 | 3));
            Ok(self.cast(arg.clone(), if is_count { &DataType::Int32 } else { &TEXT })?.expr)
        });
        Ok(ScalarUDF::from(function).call(args.collect::<Result<_>>()?))
    }
}

impl ScalarUDFImpl for Matching {
    fn name(&self) -> &str {
        match self {
            Self::Test => "regexp_like",
            Self::Count => "regexp_count",
            Self::Position => "regexp_instr",
            Self::Whole => "regexp_substr",
            Self::FirstGroup => "substring",
            Self::AllGroups => "regexp_match",
            Self::Replace => "regexp_replace",
        }
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(match self {
            Self::Test => DataType::Boolean,
            Self::Count | Self::Position => DataType::Int64,
            Self::Whole | Self::FirstGroup | Self::Replace => TEXT,
            Self::AllGroups => DataType::new_list(TEXT, true),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        invoke(&call, |rows| {
            let columns = call.args.iter().map(|arg| arg.to_array(rows)).collect::<Result<Vec<_>>>()?;
            let last = RefCell::new(Compiled(None));
            match self {
                Self::AllGroups => all_groups(&columns, &last),
                _ => map_rows(&columns, call.return_type(), &|row| self.of(row, &mut last.borrow_mut())),
            }
        })
    }
}

impl Matching {
    /// Ours in the place of DataFusion's function `name`, for a call with so many arguments.
    pub fn named(name: &str, arguments: usize) -> Option<Self> {
        match (name, arguments) {
            ("regexp_like", 3) => Some(Self::Test),
            ("regexp_count", 2..=4) => Some(Self::Count),
            ("regexp_instr", 2..=4) => Some(Self::Position),
            ("regexp_match", 2..=3) => Some(Self::AllGroups),
            ("regexp_replace", 3..=4) => Some(Self::Replace),
            _ => None,
        }
    }

    fn of<'a>(self, row: &[Value<'_>], last: &mut Compiled) -> Result<Option<Value<'a>>> {
        let (text, pattern) = self.text_and_pattern(row, last)?;
        let number = |at: usize| match row.get(at) {
            Some(Value::Integer(number @ ..1)) => exec_err!("{} takes {number}, which must be at least 1", self.name()),
            Some(Value::Integer(number)) => Ok(*number as usize - 1),
            _ => Ok(0),
        };
        let from = text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(number(2)?);
        let mut matches = from.map(|from| pattern.matches(text, from)).into_iter().flatten();
        let part = |groups: Groups, at: usize| Some(Value::Text(text[groups[at].clone()?].to_owned().into()));
        Ok(match (self, row) {
            (Self::Test, _) => Some(Value::Boolean(matches.next().is_some())),
            (Self::Count, _) => Some(Value::Integer(matches.count() as i128)),
            (Self::Position, _) => {
                let found = matches.nth(number(3)?).and_then(|mut groups| groups.swap_remove(0));
                Some(Value::Integer(found.map_or(0, |found| text[..found.start].chars().count() as i128 + 1)))
            }
            (Self::Whole, _) => matches.next().and_then(|groups| part(groups, 0)),
            (Self::FirstGroup, _) => matches.next().and_then(|groups| {
                let at = usize::from(groups.len() > 1);
                part(groups, at)
            }),
            (Self::Replace, [_, _, Value::Text(replacement), ..]) => {
                let (mut replaced, mut end) = (String::new(), 0);
                for groups in matches.take(if self.flags(row).contains('g') { usize::MAX } else { 1 }) {
                    let found = groups[0].clone().unwrap_or_default();
                    replaced += &text[std::mem::replace(&mut end, found.end)..found.start];
                    replaced += &expanded(replacement, text, &groups);
                }
                Some(Value::Text((replaced + &text[end..]).into()))
            }
            _ => return internal_err!("{self:?} of {row:?}"),
        })
    }

    fn flags<'r>(self, row: &'r [Value<'_>]) -> &'r str {
        let at = if matches!(self, Self::Test | Self::AllGroups) { 2 } else { 3 };
        if let Some(Value::Text(flags)) = row.get(at) { flags } else { "" }
    }

    fn text_and_pattern<'r>(self, row: &'r [Value<'_>], last: &'r mut Compiled) -> Result<(&'r str, &'r mut Pattern)> {
        let [Value::Text(text), Value::Text(pattern), ..] = row else { return internal_err!("{self:?} of {row:?}") };
        let source = [&**pattern, self.flags(row)];
        if self != Self::Replace && source[1].contains('g') {
            return exec_err!("{} does not take the flag g", self.name());
        }
        let known = match last.0.take().filter(|(known, _)| *known == source) {
            Some(known) => known,
            None => (source.map(str::to_owned), Box::new(Pattern::new(source[0], source[1])?)),
        };
        Ok((text, &mut last.0.insert(known).1))
    }
}

/// The last pattern, with its text and its flags.
struct Compiled(Option<([String; 2], Box<Pattern>)>);

fn all_groups(columns: &[ArrayRef], last: &RefCell<Compiled>) -> Result<ArrayRef> {
    let found = each_row(columns, |row| {
        let last = &mut last.borrow_mut();
        let (text, pattern) = Matching::AllGroups.text_and_pattern(row, last)?;
        Ok(pattern.matches(text, 0).next().map(|groups| {
            let wanted = &groups[usize::from(groups.len() > 1)..];
            Vec::from_iter(wanted.iter().map(|group| Some(text[group.clone()?].to_owned())))
        }))
    });
    let mut lists = ListBuilder::new(StringViewBuilder::new());
    lists.extend(found?.into_iter().map(Option::flatten));
    Ok(Arc::new(lists.finish()))
}

/// `\1` is a group, `\&` the whole match and `\\` a backslash. All else, such as `$1`, is itself.
fn expanded(replacement: &str, text: &str, groups: &Groups) -> String {
    let (mut expanded, mut rest) = (String::new(), replacement);
    while let Some((before, after)) = rest.split_once('\\') {
        let group = |at: u8| groups.get(usize::from(at)).cloned().flatten().map_or("", |group| &text[group]);
        let (meant, read) = match after.bytes().next() {
            Some(digit @ b'1'..=b'9') => (group(digit - b'0'), 1),
            Some(b'&') => (group(0), 1),
            other => ("\\", usize::from(other == Some(b'\\'))),
        };
        expanded.extend([before, meant]);
        rest = &after[read..];
    }
    expanded + rest
}
