//! Finding the columns of CSV or JSON files, and reading their rows.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use overspill::command::input::Opened;

use super::header::Header;
use super::layout::{Columns, Part, Surveyed, TextTable};
use super::options::ReadOptions;
use super::source::{Source, produce};
use super::{csv, json};
use crate::blocking::{self, CancelOnDrop};
use crate::files::kind::Kind;
use crate::memory::Batches;

impl TextTable {
    pub fn declared(options: ReadOptions, schema: SchemaRef) -> Self {
        Self { options, schema, columns: Columns::Declared, rows: Precision::Absent }
    }

    pub fn filling(options: ReadOptions, schema: SchemaRef, header: Header) -> Self {
        Self { columns: Columns::Filled(header), ..Self::declared(options, schema) }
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
