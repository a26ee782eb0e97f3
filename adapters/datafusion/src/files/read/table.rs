//! The columns of CSV or JSON files, and their rows.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use overspill::command::input::Opened;
use overspill::command::input::csv::Column;

use super::options::ReadOptions;
use super::source::{Source, produce};
use super::{csv, json};
use crate::blocking::{self, CancelOnDrop};
use crate::files::kind::Kind;
use crate::memory::Batches;

pub(crate) struct TextTable {
    pub(super) options: ReadOptions,
    pub(super) schema: SchemaRef,
    pub(super) columns: Columns,
    rows: Precision<usize>,
}

pub(super) enum Columns {
    /// By a survey. For CSV, how each is read.
    Found(Vec<Column>),
    /// A CSV file has them in this order, and a JSON file by name among others.
    Declared,
    /// Those of a table that is being filled. A header names them, and nothing in the file may be left over.
    Filled,
}

pub(super) struct Surveyed {
    pub schema: SchemaRef,
    pub columns: Vec<Column>,
    pub rows: usize,
}

impl TextTable {
    pub fn declared(options: ReadOptions, schema: SchemaRef) -> Self {
        Self { options, schema, columns: Columns::Declared, rows: Precision::Absent }
    }

    #[expect(dead_code)]
    pub fn filling(options: ReadOptions, schema: SchemaRef) -> Self {
        Self { columns: Columns::Filled, ..Self::declared(options, schema) }
    }

    pub async fn survey(options: ReadOptions, sources: Vec<Source>) -> Result<Self> {
        let guard = CancelOnDrop::default();
        let cancel = guard.token();
        blocking::spawn(move || {
            let survey = if options.kind == Kind::Json { json::survey } else { csv::survey };
            let Surveyed { schema, columns, rows } = survey(&options, &sources, &cancel)?;
            Ok(Self { options, schema, columns: Columns::Found(columns), rows: Precision::Inexact(rows) })
        })
        .await
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn rows(&self) -> Precision<usize> {
        self.rows
    }

    pub fn read(self: &Arc<Self>, source: Source, columns: Arc<[usize]>, batch_rows: usize) -> Batches {
        let table = self.clone();
        produce(move |cancel, emit| {
            let mut context = table.options.context();
            if let Columns::Found(columns) = &table.columns {
                context.known = columns.iter().map(|column| column.path.clone()).collect();
            }
            let part = Part { table: &table, source: &source, columns: &columns, batch_rows };
            let outcome = match source.open(&table.options, &mut context, cancel)? {
                Some(Opened::Csv(rows)) => csv::read(&part, rows, &mut context, emit),
                Some(Opened::Json(reader)) => json::read(&part, reader, &mut context, emit),
                None => Ok(()),
            };
            // A survey has told them already.
            if !matches!(table.columns, Columns::Found(_)) {
                source.pass_notes(&table.options, &mut context);
            }
            outcome
        })
    }
}

/// Some columns of one file.
pub(super) struct Part<'a> {
    pub table: &'a TextTable,
    pub source: &'a Source,
    pub columns: &'a [usize],
    pub batch_rows: usize,
}

impl Part<'_> {
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(Arc::new(self.table.schema.project(self.columns)?))
    }

    /// About the most that goes into one batch: a 128th of the budget.
    pub fn batch_bytes(&self) -> usize {
        (self.table.options.limit_bytes / 32).min(4 << 20)
    }
}

impl fmt::Debug for TextTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextTable").field("schema", &self.schema).finish_non_exhaustive()
    }
}
