//! The statements of bulk loads and dumps, which are told by their text before any parser sees them.

mod copy_from;
mod copy_syntax;
mod long_values;
mod no_effect;

use std::io::Read;

use datafusion::common::{ParamValues, plan_err, resources_err};
use datafusion::error::Result;

use self::copy_syntax::CopyFrom;
use self::long_values::LongValues;
use super::context::{Context, Host};
use super::output::Output;
use super::scanner::pieces;
use crate::files::FileSettings;

pub(crate) type Input = Box<dyn Read + Send>;

pub(crate) enum Bulk<'s> {
    CopyFrom(Box<CopyFrom>),
    LongValues(LongValues<'s>),
    /// Something that pg_dump writes and that means nothing here, with a note if that may surprise.
    NoEffect(Option<&'static str>),
}

impl<'s> Bulk<'s> {
    /// `None` for any other statement.
    pub fn of(sql: &'s str) -> Result<Option<Self>> {
        let first = pieces(sql).next().map_or("", |(_, word)| word);
        Ok(if first.eq_ignore_ascii_case("insert") {
            LongValues::of(sql).map(Self::LongValues)
        } else if first.eq_ignore_ascii_case("copy") {
            CopyFrom::parse(sql)?.map(|copy| Self::CopyFrom(Box::new(copy)))
        } else {
            no_effect::recognize(first, sql)?.map(Self::NoEffect)
        })
    }

    pub fn reads_input(&self) -> bool {
        matches!(self, Self::CopyFrom(copy) if copy.file.is_none())
    }

    pub async fn run(self, host: &Host, parameters: ParamValues, input: Option<Input>) -> Result<Output> {
        if self.reads_input() && input.is_none() {
            return plan_err!("COPY ... FROM STDIN takes its rows through Connection::copy_from");
        }
        if let Self::NoEffect(note) = self {
            note.inspect(|note| FileSettings::of(&host.session.copied_config()).note(note));
            return Ok(Output::Done);
        }
        let (context, turn) = Context::start(host, parameters).await?;
        let outcome = match self {
            Self::CopyFrom(copy) => Box::pin(copy_from::run(&context, &turn, *copy, input)).await,
            Self::LongValues(insert) => Box::pin(insert.run(&context, &turn)).await,
            Self::NoEffect(_) => Ok(Output::Done),
        };
        drop(context);
        turn.finish(outcome).await
    }
}

/// Refuses a statement whose tokens, tree and plan alone would pass the memory limit.
pub(crate) fn check_length(host: &Host, sql: &str) -> Result<()> {
    /// As measured on lists of constants.
    const BYTES_A_PIECE: u64 = 400;
    /// What any budget allows, as it does for the program itself.
    const LEAST_BYTES: u64 = 32 << 20;
    let most = host.database.budget().memory_limit_bytes().max(LEAST_BYTES) / BYTES_A_PIECE;
    if sql.len() as u64 > most && pieces(sql).count() as u64 > most {
        return resources_err!(
            "planning more than {most} words and marks would pass the memory limit; put long lists into a table with \
             INSERT ... VALUES, which may be of any length"
        );
    }
    Ok(())
}
