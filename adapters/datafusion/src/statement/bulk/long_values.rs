//! An INSERT with a long list of VALUES. Its tokens, tree and plan would take over a hundred times the memory of its
//! text, so the rows are planned a piece at a time. All go into one sink, and so it is still one statement.

use std::ops::Range;

use datafusion::common::{internal_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::parser::Statement;
use futures::channel::mpsc;
use futures::future::join;
use futures::{SinkExt, StreamExt};

use super::check_length;
use crate::memory::with_schema;
use crate::session::{Turn, run};
use crate::statement::change::{Change, writing_state};
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::statement::parse::{Parsed, Syntax, parse};
use crate::statement::scanner::pieces;

/// The words and marks in one piece, which then takes about 2 MiB to plan.
const PIECE_WORDS: usize = 5000;

pub(crate) struct LongValues<'s> {
    sql: &'s str,
    /// Whole rows. What stands before the first and after the last goes with each.
    pieces: Vec<Range<usize>>,
}

impl<'s> LongValues<'s> {
    /// `None` unless `sql` has more than one piece of VALUES, with at most ON CONFLICT and RETURNING after them.
    pub fn of(sql: &'s str) -> Option<Self> {
        if sql.len() < 2 * PIECE_WORDS {
            return None;
        }
        let (mut words, mut depth) = (pieces(sql), 0_usize);
        let is_among = |known: &[&str], word: &str| known.iter().any(|known| word.eq_ignore_ascii_case(known));
        let (_, source) = words.find(|(_, word)| {
            depth = (depth + usize::from(*word == "(")).saturating_sub(usize::from(*word == ")"));
            depth == 0 && is_among(&["values", "select", "with", "union", "except", "intersect"], word)
        })?;
        let (mut ranges, mut count) = (Vec::<Range<usize>>::new(), PIECE_WORDS);
        is_among(&["values"], source).then_some(())?;
        loop {
            let (start, _) = words.next().filter(|(_, word)| *word == "(")?;
            if count >= PIECE_WORDS {
                ranges.push(start..start);
                count = 0;
            }
            depth = 1;
            let (end, _) = words.find(|(_, word)| {
                (count, depth) = (count + 1, depth + usize::from(*word == "(") - usize::from(*word == ")"));
                depth == 0
            })?;
            ranges.last_mut()?.end = end + 1;
            match words.next() {
                Some((_, ",")) => {}
                Some((_, word)) if !is_among(&[";", "on", "returning"], word) => return None,
                _ => return (ranges.len() > 1).then_some(Self { sql, pieces: ranges }),
            }
        }
    }

    async fn plan(&self, context: &Context<'_>, rows: &Range<usize>) -> Result<Change> {
        let (first, last) = (self.pieces[0].start, self.pieces[self.pieces.len() - 1].end);
        let text = |gap: &str| [&self.sql[..first], gap, &self.sql[rows.clone()], &self.sql[last..]].concat();
        check_length(context.host, &text(""))?;
        // With the lines of the earlier pieces left blank, the parser's error names the right one.
        let blank_lines = || "\n".repeat(self.sql[first..rows.start].matches('\n').count());
        match parse(context.host, &text("")).or_else(|_| parse(context.host, &text(&blank_lines())))? {
            Parsed { syntax: Syntax::DataFusion(Statement::Statement(insert)), extras } => {
                Change::plan(context, *insert, extras).await
            }
            _ => internal_err!("a piece of an INSERT is no INSERT"),
        }
    }

    pub async fn run(self, context: &Context<'_>, turn: &Turn) -> Result<Output> {
        let (change, state) = (self.plan(context, &self.pieces[0]).await?, writing_state(context));
        let (first, schema) = (change.query.clone(), change.query.schema().inner().clone());
        let ((mut sender, batches), width) = (mpsc::channel(0), schema.fields().len());
        let feed = async move {
            let mut feed_all = async || {
                for (number, rows) in self.pieces.iter().enumerate() {
                    let query = if number == 0 { first.clone() } else { self.plan(context, rows).await?.query };
                    if query.schema().fields().len() != width {
                        return plan_err!("the rows of VALUES differ in length");
                    }
                    // If the sink has failed, its error is the one that counts.
                    if sender.send_all(&mut run(&state, &query).await?.map(Ok)).await.is_err() {
                        break;
                    }
                }
                Ok(())
            };
            if let Err(error) = feed_all().await {
                let _ = sender.send(Err(error)).await;
            }
        };
        join(feed, change.take(context, turn, with_schema(schema, batches.boxed()))).await.1
    }
}
