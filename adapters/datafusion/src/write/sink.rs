//! Feeding a stream to a sink.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::future::{poll_immediate, try_join};
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt};
use overspill::Transaction;

use super::changes::{Action, ChangeRules, Changes};
use super::inserts::InsertRules;
use super::returning::{Returned, Returning};
use super::rules::Rules;
use super::table_writer::Writer;
use super::tally::Tally;
use super::target::Rows;
use crate::memory::batch_bytes;
use crate::session::{Turn, Work};
use crate::table::Store;
use crate::values::check_assignable;

enum Kind {
    Inserts(Arc<InsertRules>),
    Changes(Box<Changes>),
}

/// Takes all the batches of one statement. Calls that return a `Result` block.
pub(crate) struct Sink {
    kind: Kind,
    writer: Writer,
    rows: u64,
    returning: Option<(Arc<Returning>, Returned)>,
}

pub(crate) struct Written {
    pub rows: u64,
    pub returned: Option<SendableRecordBatchStream>,
}

/// All that a sink is made from. One serves any number of statements.
#[derive(Debug)]
pub(crate) struct SinkPlan {
    pub kind: SinkKind,
    pub rules: Arc<Rules>,
    pub returning: Option<Arc<Returning>>,
}

#[derive(Debug)]
pub(crate) enum SinkKind {
    Inserts(Arc<InsertRules>),
    Changes(Arc<ChangeRules>),
}

impl SinkPlan {
    /// Refuses batches of this schema if a value of theirs could never be assigned, as a number to a date.
    pub fn check_types(&self, schema: &Schema) -> Result<()> {
        let makers = match &self.kind {
            SinkKind::Inserts(rules) => vec![&rules.maker],
            SinkKind::Changes(rules) => Vec::from_iter(rules.actions.iter().filter_map(|action| match action {
                Action::Insert(maker) | Action::Update(maker) => Some(maker),
                Action::Delete | Action::Nothing => None,
            })),
        };
        let columns = &self.rules.target().table.definition.columns;
        let mut values = makers.into_iter().flat_map(|maker| maker.values.iter().zip(columns));
        values.try_for_each(|(value, column)| check_assignable(&value.data_type(schema)?, &column.sql_type()))
    }

    pub fn sink(&self) -> Sink {
        Sink {
            kind: match &self.kind {
                SinkKind::Inserts(rules) => Kind::Inserts(rules.clone()),
                SinkKind::Changes(rules) => Kind::Changes(Box::new(Changes::new(rules.clone()))),
            },
            writer: Writer::new(self.rules.clone()),
            rows: 0,
            returning: self
                .returning
                .clone()
                .map(|returning| (returning.clone(), Returned::new(returning.output.clone()))),
        }
    }
}

impl Sink {
    pub fn store(&self) -> Store {
        self.writer.rules.target().table.store
    }

    pub fn write(&mut self, transaction: &mut Transaction, batch: &RecordBatch) -> Result<()> {
        let mut tally = self.tally();
        match &mut self.kind {
            Kind::Inserts(rules) => rules.apply(&mut self.writer, transaction, batch, &mut tally)?,
            Kind::Changes(changes) => changes.apply(&mut self.writer, transaction, batch, &mut tally)?,
        }
        self.record(tally, batch.columns())
    }

    /// For an INSERT whose rows come from [`Target::rows_of_values`](super::Target::rows_of_values).
    pub fn insert(&mut self, transaction: &mut Transaction, rows: &Rows) -> Result<()> {
        let (mut tally, Kind::Inserts(rules)) = (self.tally(), &self.kind) else {
            return internal_err!("the sink is no INSERT's");
        };
        rules.insert(&mut self.writer, transaction, rows, None, &mut tally)?;
        self.record(tally, &[])
    }

    fn tally(&self) -> Tally {
        Tally { rows: 0, affected: self.returning.as_ref().map(|_| Vec::new()) }
    }

    /// `given` has the columns of the statement's query.
    fn record(&mut self, tally: Tally, given: &[ArrayRef]) -> Result<()> {
        self.rows += tally.rows;
        let Some(((returning, returned), affected)) = self.returning.as_mut().zip(tally.affected) else {
            return Ok(());
        };
        let rules = &self.writer.rules;
        returned.push(returning.rows(&rules.target().table, given, affected)?, &rules.budget)
    }

    pub fn finish(self, work: &mut Work<'_>) -> Result<Written> {
        self.writer.finish(work)?;
        Ok(Written {
            rows: self.rows,
            returned: self.returning.map(|(_, returned)| returned.into_stream()).transpose()?,
        })
    }
}

/// The query goes on while its earlier rows are written.
pub(crate) async fn drain(turn: &Turn, batches: SendableRecordBatchStream, mut sink: Sink) -> Result<Written> {
    let (mut batches, store, most_bytes) = (batches.fuse(), sink.store(), batch_bytes(&sink.writer.rules.budget) / 2);
    let mut next = ready_batches(&mut batches, most_bytes).await?;
    while !next.is_empty() {
        let writing = turn.write(store, move |work| {
            next.iter().try_for_each(|batch| sink.write(work.transaction, batch)).map(|()| sink)
        });
        (sink, next) = try_join(writing, ready_batches(&mut batches, most_bytes)).await?;
    }
    turn.write(store, move |work| sink.finish(work)).await
}

/// The next batch and those that are ready behind it, which then share one trip to a blocking thread.
async fn ready_batches(batches: &mut Fuse<SendableRecordBatchStream>, most_bytes: usize) -> Result<Vec<RecordBatch>> {
    const MOST_BATCHES: usize = 16;
    let (mut ready, mut bytes, mut next) = (Vec::new(), 0, batches.try_next().await?);
    while let Some(batch) = next.take() {
        bytes += batch.get_array_memory_size();
        ready.push(batch);
        if bytes < most_bytes && ready.len() < MOST_BATCHES {
            next = poll_immediate(batches.try_next()).await.transpose()?.flatten();
        }
    }
    Ok(ready)
}
