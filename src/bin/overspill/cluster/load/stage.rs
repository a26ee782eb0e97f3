//! Sorting the rows by shard in private records, and accounting for each.
//!
//! ```text
//! shard:u16be  ID  ->  file:u32be  line:u64be  JSON
//! ```

use std::collections::BTreeMap;

use overspill::cluster::Client;
use overspill::{Budget, CancelToken, ErrorKind, FieldPath, Lookup, Records};

use super::super::VALUE_LIMIT_BYTES;
use super::{Args, OnConflict};
use crate::failure::Result;
use crate::input::{BadRows, Context, Declared, Destination, Row, feed, file_name};
use crate::names::FieldNames;
use crate::output::{Progress, quoted, write_json};

const SHARD_BYTES: usize = size_of::<u16>();
const ORIGIN_BYTES: usize = size_of::<u32>() + size_of::<u64>();

/// Each row that was read counts once.
#[derive(Default)]
pub struct Tally {
    pub documents: u64,
    pub replaced: u64,
    pub skipped: u64,
    pub rejected: u64,
}

/// A staged record, taken apart.
pub struct Staged<'a> {
    pub shard: usize,
    pub id: &'a [u8],
    pub json: &'a [u8],
}

impl<'a> Staged<'a> {
    pub fn new(key: &'a [u8], value: &'a [u8]) -> Self {
        let shard = u16::from_be_bytes([key[0], key[1]]).into();
        Self { shard, id: &key[SHARD_BYTES..], json: &value[ORIGIN_BYTES..] }
    }
}

pub struct Stage<'a> {
    args: &'a Args,
    client: &'a Client,
    progress: &'a Progress,
    row_limit_bytes: usize,
    records: Records,
    bad_rows: BadRows<'a>,
    /// The fields that --type names and that no row has had yet.
    unseen: Vec<FieldPath>,
    tally: Tally,
}

impl<'a> Stage<'a> {
    pub fn new(
        args: &'a Args,
        client: &'a Client,
        budget: &Budget,
        cancel: CancelToken,
        bad_rows: BadRows<'a>,
        progress: &'a Progress,
    ) -> Result<Self> {
        let (mut records, row_limit_bytes) = (Records::new(budget)?, budget.record_limit_bytes() as usize);
        records.set_cancel_token(cancel);
        Ok(Self {
            args,
            client,
            progress,
            row_limit_bytes,
            records,
            bad_rows,
            unseen: Vec::new(),
            tally: Tally::default(),
        })
    }

    pub fn read(mut self, input_bytes: Option<u64>) -> Result<(Records, Tally)> {
        let context = Context {
            args: self.args.input.clone(),
            limit_bytes: self.row_limit_bytes,
            keeps_text: self.bad_rows.has_rejects_file(),
            known: FieldNames::from_iter([]),
            types: BTreeMap::new(),
            declared: Declared::default(),
            notes: Vec::new(),
        };
        let (args, progress) = (self.args, self.progress);
        let context = feed(&args.files, input_bytes.unwrap_or(0), context, &mut self, progress)?;
        if let Some(field) = self.unseen.first().filter(|_| self.tally.documents > 0) {
            context.known.resolve(field.as_str())?;
        }
        self.bad_rows.flush()?;
        Ok((self.records, self.tally))
    }

    fn repeat(&self, file: usize, row: &Row, earlier: &[u8]) -> String {
        let number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
        let (other, line) = earlier[..ORIGIN_BYTES].split_at(size_of::<u32>());
        let other = Some(number(other) as usize).filter(|other| *other != file);
        let other = other.map_or(String::new(), |other| format!(" of {}", file_name(&self.args.files[other])));
        format!("the ID {} repeats that of line {}{other}", quoted(&row.id), number(line))
    }

    fn reject(&mut self, file: usize, row: &Row, cause: &str) -> Result<()> {
        self.tally.rejected += 1;
        self.bad_rows.reject(file, row, cause, self.progress)
    }
}

impl Destination for Stage<'_> {
    fn declare(&mut self, declared: Declared) -> Result<()> {
        self.unseen = declared.unseen;
        Ok(())
    }

    fn add(&mut self, file: usize, row: &mut Row) -> Result<()> {
        if let Some(problem) = &row.problem {
            return self.reject(file, row, problem);
        }
        self.unseen.retain(|field| row.document.get_path(field).is_none());
        let shard = self.client.shard(&row.id).shard().get() as u16;
        let key = [&shard.to_be_bytes(), row.id.as_bytes()].concat();
        let mut value = [&(file as u32).to_be_bytes()[..], &row.line.to_be_bytes()].concat();
        write_json(&mut value, &row.document);
        let json_bytes = value.len() - ORIGIN_BYTES;
        if json_bytes > VALUE_LIMIT_BYTES {
            let cause = format!("its JSON has {json_bytes} bytes, past a shard's limit of {VALUE_LIMIT_BYTES}");
            return self.reject(file, row, &cause);
        }
        let earlier = match self.records.get(&key) {
            Ok(Lookup::Found(earlier)) => Some(earlier),
            Err(error) if error.kind() != ErrorKind::TooLarge => return Err(error.into()),
            _ => None,
        };
        match (&earlier, self.args.on_conflict) {
            (Some(earlier), OnConflict::Error) => {
                return self.reject(file, row, &format!("{}; see --on-conflict", self.repeat(file, row, earlier)));
            }
            (Some(earlier), OnConflict::Skip) => {
                self.tally.skipped += 1;
                let cause = self.repeat(file, row, earlier);
                return self.bad_rows.report(file, row, &cause);
            }
            _ => {}
        }
        match self.records.put(key, value) {
            Ok(()) if earlier.is_some() => self.tally.replaced += 1,
            Ok(()) => self.tally.documents += 1,
            Err(error) if error.kind() == ErrorKind::TooLarge => {
                return self.reject(file, row, &format!("its ID of {} bytes is too long for a key", row.id.len()));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn rows_taken(&self) -> u64 {
        self.tally.documents
    }
}
