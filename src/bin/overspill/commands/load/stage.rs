//! Putting the rows in the transaction, and accounting for each.

use std::collections::BTreeMap;
use std::fmt::Write;

use overspill::{Collection, DocumentId, ErrorKind, FieldPath, Transaction, Uniqueness};

use super::origins::Origins;
use super::{Args, OnConflict, replace};
use crate::collection::{Schema, describe_key, ensure_index, field_names, holder};
use crate::database::Writing;
use crate::failure::{Failure, Result};
use crate::input::{BadRows, Context, Declared, Destination, OnEmptyFile, Row, feed, file_name};
use crate::names::{list, unknown};
use crate::output::{Progress, quoted};
use crate::types::Type;

/// Each row that was read is loaded, skipped or rejected.
#[derive(Default)]
pub struct Tally {
    pub loaded: u64,
    /// Of the loaded rows, those that took another document's place.
    pub replaced: u64,
    pub skipped: u64,
    pub rejected: u64,
    /// The documents that `--replace-all` removed.
    pub removed: Option<u64>,
}

pub fn stage(
    args: &Args,
    writing: &mut Writing,
    bad_rows: BadRows<'_>,
    progress: &Progress,
    input_bytes: u64,
) -> Result<Tally> {
    let transaction = &mut writing.transaction;
    let mut collection = transaction.get_or_create_collection(&args.collection.name)?;
    let remembered = Schema::read(transaction, collection)?;
    let id_is_settled = remembered.is_some() && collection.segment().next_document_id(transaction)? > 0;
    let mut tally = Tally::default();
    if args.replace_all {
        tally.removed = Some(collection.count(transaction)?);
        collection = replace::start_again(transaction, collection)?;
    }
    let documents_before = collection.count(transaction)?;
    let first_new = collection.segment().next_document_id(transaction)?;
    let mut schema = remembered.unwrap_or_else(|| Schema::new(first_new));
    let forgotten_types = if args.replace_all { replace::forget_rows(&mut schema) } else { BTreeMap::new() };

    let mut input = args.input.clone();
    if tally.removed.is_some_and(|removed| removed > 0) {
        input.on_empty_file = OnEmptyFile::Stop;
    }
    if input.null.is_empty() {
        input.null.clone_from(&schema.null);
    }
    schema.null = input.null.iter().filter(|text| !text.is_empty()).cloned().collect();
    let id = paths(&schema.id)?;
    let stored = field_names(transaction, collection)?;
    let context = Context {
        args: input,
        limit_bytes: writing.database.budget().record_limit_bytes() as usize,
        keeps_text: bad_rows.has_rejects_file(),
        known: stored.iter().chain(&id).cloned().chain(paths(schema.types.keys())?).collect(),
        types: schema.types.clone(),
        declared: Declared::with_id(id),
        notes: Vec::new(),
    };
    let origins = Origins::new(writing.database.budget())?;
    let mut stage = Stage {
        args,
        transaction,
        collection,
        schema,
        id_is_settled,
        forgotten_types,
        first_new,
        origins,
        bad_rows,
        progress,
        tally,
    };
    let context = feed(&args.files, input_bytes, context, &mut stage, progress)?;
    stage.finish(context, documents_before)
}

fn paths<'a>(texts: impl IntoIterator<Item = &'a String>) -> overspill::Result<Vec<FieldPath>> {
    texts.into_iter().map(|text| FieldPath::parse(text)).collect()
}

struct Stage<'a> {
    args: &'a Args,
    transaction: &'a mut Transaction,
    collection: Collection,
    schema: Schema,
    /// Whether earlier loads have fixed how IDs are made.
    id_is_settled: bool,
    /// What the rows that `--replace-all` removed had shown.
    forgotten_types: BTreeMap<String, Type>,
    /// Document numbers from this one up have not been given out.
    first_new: u64,
    origins: Origins,
    bad_rows: BadRows<'a>,
    progress: &'a Progress,
    tally: Tally,
}

impl Destination for Stage<'_> {
    fn declare(&mut self, declared: Declared) -> Result<()> {
        let id: Vec<_> = declared.id.iter().map(ToString::to_string).collect();
        if self.id_is_settled && id != self.schema.id {
            let (name, old) = (quoted(&self.args.collection.name), &self.schema.id);
            let has =
                if old.is_empty() { "numbered rows".to_owned() } else { format!("IDs from {}", quoted(&list(old))) };
            return Err(Failure::new(format_args!(
                "{name} has {has}; leave out --id, or load into another collection"
            )));
        }
        self.schema.id = id;
        for (indexes, uniqueness) in [(&declared.unique, Uniqueness::Unique), (&declared.indexes, Uniqueness::Plain)] {
            for fields in indexes {
                ensure_index(self.transaction, self.collection, fields, uniqueness)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, file: usize, row: &mut Row) -> Result<()> {
        if let Some(problem) = &row.problem {
            return self.reject(file, row, problem);
        }
        let is_numbered = self.schema.id.is_empty();
        if is_numbered {
            let _ = write!(row.id, "{}", self.schema.last_row_number + 1);
        }
        let written = match self.args.on_conflict {
            OnConflict::Replace if !is_numbered => self.collection.put(self.transaction, &row.id, &row.document),
            _ => self.collection.insert(self.transaction, &row.id, &row.document),
        };
        match written {
            Ok(number) => {
                self.tally.loaded += 1;
                self.schema.last_row_number += u64::from(is_numbered);
                let number = u64::from(number.get());
                if number >= self.first_new {
                    self.first_new = number + 1;
                    self.origins.add(number, file, row.line)?;
                }
                Ok(())
            }
            // Another program has stored a document under this number.
            Err(error) if is_numbered && error.kind() == ErrorKind::AlreadyExists => {
                self.schema.last_row_number += 1;
                row.id.clear();
                self.add(file, row)
            }
            Err(error) => self.refused(file, row, error),
        }
    }

    fn rows_taken(&self) -> u64 {
        self.tally.loaded
    }
}

impl Stage<'_> {
    #[cold]
    fn refused(&mut self, file: usize, row: &Row, error: overspill::Error) -> Result<()> {
        match error.kind() {
            ErrorKind::AlreadyExists | ErrorKind::UniqueViolation if self.args.on_conflict == OnConflict::Skip => {
                self.tally.skipped += 1;
                if self.bad_rows.has_rejects_file() {
                    let cause = self.describe_conflict(file, row, &error)?;
                    self.bad_rows.report(file, row, &cause)?;
                }
                Ok(())
            }
            ErrorKind::AlreadyExists => {
                self.reject(file, row, &format!("{}; see --on-conflict", self.describe_conflict(file, row, &error)?))
            }
            ErrorKind::UniqueViolation => self.reject(file, row, &self.describe_conflict(file, row, &error)?),
            ErrorKind::TooLarge | ErrorKind::FieldIdsExhausted => self.reject(file, row, &error.to_string()),
            _ => Err(error.into()),
        }
    }

    fn describe_conflict(&self, file: usize, row: &Row, error: &overspill::Error) -> Result<String> {
        let transaction = &*self.transaction;
        let Some(holder) = holder(transaction, self.collection, error)? else {
            let number = self.collection.segment().document_id(transaction, &row.id)?;
            return Ok(match number.map(|number| self.origin(number, file)).transpose()?.flatten() {
                Some(origin) => format!("the ID {} repeats that of {origin}", quoted(&row.id)),
                None => format!("the ID {} is already in the collection", quoted(&row.id)),
            });
        };
        let indexes = self.collection.indexes(transaction)?;
        let violated = error.unique_violation().map(|violation| violation.index());
        let fields =
            indexes.iter().find(|index| Some(index.index()) == violated).map_or(&[][..], |index| index.fields());
        let origin = self.origin(holder.id(), file)?.map_or_else(String::new, |origin| format!(" from {origin}"));
        let (key, id) = (describe_key(&row.document, fields), quoted(holder.external_id()));
        Ok(format!("{key} must be unique, and the document {id}{origin} has it too"))
    }

    /// Where this load met a document, for a message about `file`.
    fn origin(&self, number: DocumentId, file: usize) -> Result<Option<String>> {
        Ok(self.origins.find(number.get().into())?.map(|(other, line)| match other == file {
            true => format!("line {line}"),
            false => format!("line {line} of {}", file_name(&self.args.files[other])),
        }))
    }

    fn reject(&mut self, file: usize, row: &Row, cause: &str) -> Result<()> {
        self.tally.rejected += 1;
        self.bad_rows.reject(file, row, cause, self.progress)
    }

    fn finish(mut self, context: Context, documents_before: u64) -> Result<Tally> {
        let fields = self.collection.segment().field_paths(self.transaction)?;
        let never_seen = context.declared.unseen.iter().find(|field| !fields.iter().any(|path| path == field.as_str()));
        if let Some(field) = never_seen.filter(|_| self.tally.loaded > 0) {
            return Err(unknown("field", field.as_str(), fields));
        }
        self.bad_rows.flush()?;

        let stated =
            context.declared.types.iter().filter(|(path, kind)| context.types.get(path.as_str()) == Some(kind));
        self.schema.stated_types.extend(stated.map(|(path, _)| path.to_string()));
        self.schema.types = context.types;
        if self.args.replace_all && self.tally.loaded > 0 {
            let indexes = self.collection.indexes(self.transaction)?;
            replace::changed_types(&self.forgotten_types, &self.schema)
                .chain(replace::idle_indexes(&indexes, &fields))
                .for_each(|warning| self.progress.say(format_args!("warning: {warning}")));
        }
        if !self.schema.write(self.transaction, self.collection)? {
            self.progress.say(
                "warning: another program's metadata is in the way, so the ID fields and types are not remembered",
            );
        }
        self.tally.replaced = documents_before + self.tally.loaded - self.collection.count(self.transaction)?;
        Ok(self.tally)
    }
}
