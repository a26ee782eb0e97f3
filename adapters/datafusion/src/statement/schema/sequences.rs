//! CREATE SEQUENCE and ALTER SEQUENCE, and the sequences of identities and SERIAL columns.

use std::ops::RangeInclusive;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::ObjectName;

use super::draft::Draft;
use crate::format::{CounterId, Owner, Relation, Sequence};
use crate::session::Turn;
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::statement::parse::SequenceOption;
use crate::statement::stored_sql::{sequence_literal, sequences_in};
use crate::table::Store;
use crate::values::SqlType;

pub(super) fn range_of(data_type: &DataType) -> Result<RangeInclusive<i64>> {
    match data_type {
        DataType::Int16 => Ok(i16::MIN.into()..=i16::MAX.into()),
        DataType::Int32 => Ok(i32::MIN.into()..=i32::MAX.into()),
        DataType::Int64 => Ok(i64::MIN..=i64::MAX),
        other => plan_err!(
            "a sequence or an identity is a SMALLINT, an INT or a BIGINT, and no {}",
            SqlType::from(other.clone())
        ),
    }
}

/// Bounds that were those of the old type become those of the new one.
pub(super) fn set_type(sequence: &mut Sequence, data_type: DataType) -> Result<()> {
    let (old, new) = (range_of(&sequence.data_type)?, range_of(&data_type)?);
    if sequence.min == *old.start() {
        sequence.min = *new.start();
    }
    if sequence.max == *old.end() {
        sequence.max = *new.end();
    }
    sequence.data_type = data_type;
    Ok(())
}

fn check(sequence: &Sequence) -> Result<()> {
    let range = range_of(&sequence.data_type)?;
    match range.contains(&sequence.min) && range.contains(&sequence.max) {
        true => sequence.check(),
        false => plan_err!("a sequence from {} to {} does not fit its type", sequence.min, sequence.max),
    }
}

impl Draft {
    fn add_sequence(
        &mut self,
        context: &Context<'_>,
        name: &str,
        data_type: DataType,
        owner: Option<Owner>,
        options: Vec<SequenceOption>,
    ) -> Result<()> {
        let counter = CounterId::random();
        let blank =
            Sequence { data_type, start: 1, increment: 1, min: 1, max: 1, cycles: false, counter, first: 1, owner };
        self.add(name, Relation::Sequence(blank))?;
        let has_start = options.iter().any(|option| matches!(option, SequenceOption::Start(_)));
        let defaults = [SequenceOption::Min(None), SequenceOption::Max(None), SequenceOption::Restart(None)];
        self.apply_options(context, name, defaults.into_iter().chain(options).collect(), !has_start)
    }

    pub fn alter_sequence(&mut self, context: &Context<'_>, name: &str, options: Vec<SequenceOption>) -> Result<()> {
        self.apply_options(context, name, options, false)
    }

    fn apply_options(
        &mut self,
        context: &Context<'_>,
        name: &str,
        options: Vec<SequenceOption>,
        starts_at_its_end: bool,
    ) -> Result<()> {
        let mut sequence = self.sequence(name)?.clone();
        // The defaults of these depend on the others.
        let (mut min, mut max, mut restart) = (None, None, None);
        for option in options {
            match option {
                SequenceOption::Type(declared) => set_type(&mut sequence, SqlType::from_sql(&declared)?.data_type)?,
                SequenceOption::Increment(increment) => sequence.increment = increment,
                SequenceOption::Min(value) => min = Some(value),
                SequenceOption::Max(value) => max = Some(value),
                SequenceOption::Start(start) => sequence.start = start,
                SequenceOption::Restart(value) => restart = Some(value),
                SequenceOption::Cycle(cycles) => sequence.cycles = cycles,
                SequenceOption::Cache => {}
                SequenceOption::Owner(_) if self.identity_of(name).is_some() => {
                    return plan_err!("the sequence {name:?} belongs to an identity");
                }
                SequenceOption::Owner(column) => {
                    sequence.owner = column.map(|column| self.owner(context, column)).transpose()?
                }
                SequenceOption::Name(_) => return plan_err!("SEQUENCE NAME is for a new identity"),
            }
        }
        let range = range_of(&sequence.data_type)?;
        let (lowest, highest) = if sequence.increment > 0 { (1, *range.end()) } else { (*range.start(), -1) };
        sequence.min = min.map_or(sequence.min, |min| min.unwrap_or(lowest));
        sequence.max = max.map_or(sequence.max, |max| max.unwrap_or(highest));
        if starts_at_its_end {
            sequence.start = if sequence.increment > 0 { sequence.min } else { sequence.max };
        }
        match restart {
            Some(first) => sequence.restart_at(first.unwrap_or(sequence.start)),
            None => sequence.first = sequence.first.max(sequence.min).min(sequence.max),
        }
        check(&sequence)?;
        self.sequence(name).map(|stored| *stored = sequence)
    }

    fn owner(&mut self, context: &Context<'_>, ObjectName(mut parts): ObjectName) -> Result<Owner> {
        let column = parts.pop().and_then(|part| part.as_ident().map(|column| context.host.name(column)));
        let Some(column) = column.filter(|_| !parts.is_empty()) else {
            return plan_err!("OWNED BY takes table.column");
        };
        let table = context.object_name(&ObjectName(parts))?;
        self.column(&table, &column)?;
        self.rely_on(&table);
        Ok(Owner { table, column })
    }

    /// Makes a sequence for a column, and makes that its default.
    pub fn add_own_sequence(
        &mut self,
        context: &Context<'_>,
        table: &str,
        at: usize,
        mut options: Vec<SequenceOption>,
    ) -> Result<()> {
        let column = self.table(table)?.columns[at].clone();
        let name = match options.extract_if(.., |option| matches!(option, SequenceOption::Name(_))).last() {
            Some(SequenceOption::Name(name)) => context.object_name(&name)?,
            _ => self.make_up_name(table, std::slice::from_ref(&column.name), "seq"),
        };
        let own = &mut self.table(table)?.columns[at];
        (own.nullable, own.default) = (false, Some(format!("nextval({})", sequence_literal(&name))));
        self.add_sequence(
            context,
            &name,
            column.data_type,
            Some(Owner { table: table.to_owned(), column: column.name }),
            options,
        )
    }

    /// The identity that draws on `sequence`.
    pub fn identity_of(&mut self, sequence: &str) -> Option<Owner> {
        let owner = self.sequence(sequence).ok()?.owner.clone()?;
        let at = self.column(&owner.table, &owner.column).ok()?;
        self.identity_sequence(&owner.table, at).is_ok_and(|name| name == sequence).then_some(owner)
    }

    pub fn identity_sequence(&mut self, table: &str, at: usize) -> Result<String> {
        let column = &self.table(table)?.columns[at];
        let default = column.default.as_deref().filter(|_| column.identity.is_some());
        match default.map(sequences_in).transpose()?.and_then(|mut names| names.pop()) {
            Some(name) => Ok(name),
            None => plan_err!("the column {:?} of {table:?} is no identity", column.name),
        }
    }
}

pub(crate) async fn create_sequence(
    context: &Context<'_>,
    turn: &Turn,
    name: &ObjectName,
    store: Store,
    if_not_exists: bool,
    options: Vec<SequenceOption>,
) -> Result<Output> {
    let (name, mut draft) = (context.new_name(name, store).await?, Draft::load(context, store).await?);
    if !(if_not_exists && draft.entries.contains_key(&name)) {
        draft.add_sequence(context, &name, DataType::Int64, None, options)?;
    }
    draft.save(context, turn).await
}

pub(crate) async fn alter_sequence(
    context: &Context<'_>,
    turn: &Turn,
    name: &ObjectName,
    if_exists: bool,
    options: Vec<SequenceOption>,
) -> Result<Output> {
    let name = context.object_name(name)?;
    let mut draft = Draft::around(context, &name).await?;
    if !if_exists || draft.entries.contains_key(&name) {
        draft.alter_sequence(context, &name, options)?;
    }
    draft.save(context, turn).await
}
