//! Declaring constraints. One that would not be enforced is refused.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{not_impl_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    CheckConstraint, ConstraintCharacteristics, ConstraintReferenceMatchKind, ConstraintUsingIndex, DeferrableInitial,
    ForeignKeyConstraint, Ident, IndexType, NullsDistinctOption, PrimaryKeyConstraint, ReferentialAction,
    TableConstraint, UniqueConstraint,
};
use overspill::Uniqueness;

use super::draft::{Draft, has_constraint_or_index};
use super::expressions::RowExpression;
use super::keys::{Key, key_parts};
use crate::error::refuse_clauses;
use crate::format::{
    Check, Column, ForeignKey, IndexDefinition, IndexRole, Matching, OnCommit, Reaction, Timing, Validity,
};
use crate::statement::context::Context;
use crate::statement::parse::Resets;
use crate::statement::stored_sql::columns_in;
use crate::table::Store;

pub(super) fn timing(characteristics: Option<ConstraintCharacteristics>) -> Result<Timing> {
    let Some(ConstraintCharacteristics { deferrable, initially, enforced }) = characteristics else {
        return Ok(Timing::NotDeferrable);
    };
    refuse_clauses("A constraint", &[("NOT ENFORCED", enforced == Some(false))])?;
    match (deferrable, initially) {
        (Some(false), Some(DeferrableInitial::Deferred)) => {
            plan_err!("a constraint that is INITIALLY DEFERRED must be DEFERRABLE")
        }
        (_, Some(DeferrableInitial::Deferred)) => Ok(Timing::Deferred),
        (Some(true), _) => Ok(Timing::Immediate),
        (None | Some(false), _) => Ok(Timing::NotDeferrable),
    }
}

fn refuse_deferrable(key: Option<ConstraintCharacteristics>) -> Result<()> {
    refuse_clauses(
        "A key",
        &[("DEFERRABLE; it is judged when each statement ends", timing(key)? != Timing::NotDeferrable)],
    )
}

fn reaction(action: Option<ReferentialAction>) -> Reaction {
    match action {
        None | Some(ReferentialAction::NoAction) => Reaction::NoAction,
        Some(ReferentialAction::Restrict) => Reaction::Restrict,
        Some(ReferentialAction::Cascade) => Reaction::Cascade,
        Some(ReferentialAction::SetNull) => Reaction::SetNull,
        Some(ReferentialAction::SetDefault) => Reaction::SetDefault,
    }
}

/// Whether equal values of the two columns are stored as equal cells.
pub(super) fn store_alike(one: &Column, other: &Column) -> bool {
    use DataType::{Binary, BinaryView, Decimal32, Decimal64, Decimal128, Decimal256, LargeBinary};
    let scale = |data_type: &DataType| match data_type {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => Some(*scale),
        other => other.is_integer().then_some(0),
    };
    let is_binary = |data_type: &DataType| matches!(data_type, Binary | LargeBinary | BinaryView);
    let (one, other) = (&one.data_type, &other.data_type);
    one == other
        || (one.is_string() && other.is_string())
        || (is_binary(one) && is_binary(other))
        || scale(one).is_some_and(|own| Some(own) == scale(other))
}

impl Draft {
    /// Keys come first, since a foreign key may name one that is declared after it.
    pub fn add_constraints(
        &mut self,
        context: &Context<'_>,
        table: &str,
        mut constraints: Vec<TableConstraint>,
        resets: &Resets,
    ) -> Result<()> {
        constraints.sort_by_key(|constraint| matches!(constraint, TableConstraint::ForeignKey(_)));
        constraints
            .into_iter()
            .try_for_each(|constraint| self.add_constraint(context, table, constraint, Validity::Valid, resets))
    }

    pub fn add_constraint(
        &mut self,
        context: &Context<'_>,
        table: &str,
        constraint: TableConstraint,
        validity: Validity,
        resets: &Resets,
    ) -> Result<()> {
        let (role, uniqueness) = match &constraint {
            TableConstraint::Unique(key) if key.nulls_distinct == NullsDistinctOption::NotDistinct => {
                (IndexRole::UniqueConstraint, Uniqueness::UniqueNullsNotDistinct)
            }
            TableConstraint::Unique(_) => (IndexRole::UniqueConstraint, Uniqueness::Unique),
            _ => (IndexRole::PrimaryKey, Uniqueness::Unique),
        };
        let (TableConstraint::PrimaryKey(PrimaryKeyConstraint {
            name,
            index_name,
            index_type,
            columns,
            include,
            index_options,
            characteristics,
        })
        | TableConstraint::Unique(UniqueConstraint {
            index_type_display: _,
            nulls_distinct: _,
            name,
            index_name,
            index_type,
            columns,
            include,
            index_options,
            characteristics,
        })) = constraint
        else {
            return match constraint {
                TableConstraint::Check(check) => self.add_check(context, table, check, validity),
                TableConstraint::ForeignKey(key) => self.add_foreign_key(context, table, key, validity, resets),
                TableConstraint::PrimaryKeyUsingIndex(key) => self.promote(context, table, key, IndexRole::PrimaryKey),
                TableConstraint::UniqueUsingIndex(key) => {
                    self.promote(context, table, key, IndexRole::UniqueConstraint)
                }
                other => not_impl_err!("{other}"),
            };
        };
        let refused = [
            ("NOT VALID", validity == Validity::NotValid),
            ("options", !index_options.is_empty() || !matches!(index_type, None | Some(IndexType::BTree))),
        ];
        refuse_clauses("A key", &refused)?;
        refuse_deferrable(characteristics)?;
        self.check_included(context, table, &include)?;
        let name = name.or(index_name).map(|name| context.host.name(&name));
        self.add_key(context, table, Key { name, parts: key_parts(columns)?, predicate: None, role, uniqueness })
    }

    /// Puts a constraint in the place of a unique index.
    fn promote(
        &mut self,
        context: &Context<'_>,
        table: &str,
        key: ConstraintUsingIndex,
        role: IndexRole,
    ) -> Result<()> {
        let ConstraintUsingIndex { name, index_name, characteristics } = key;
        refuse_deferrable(characteristics)?;
        let (definition, index_name) = (self.table(table)?, context.host.name(&index_name));
        let suits = |index: &mut IndexDefinition| {
            index.name == index_name
                && index.role == IndexRole::Index
                && index.is_unique()
                && index.plain_columns().is_some()
        };
        let Some(index) = definition.indexes.extract_if(.., suits).next() else {
            return plan_err!("{table:?} has no index {index_name:?} that is unique, on plain columns and of all rows");
        };
        let name = Some(name.map_or(index_name, |name| context.host.name(&name)));
        let key = Key { name, role, ..Key::like(definition, &index)? };
        self.add_key(context, table, key)
    }

    fn constraint_name(
        &mut self,
        context: &Context<'_>,
        table: &str,
        given: Option<Ident>,
        columns: &[String],
        label: &str,
    ) -> Result<String> {
        match given.map(|name| context.host.name(&name)) {
            Some(name) if has_constraint_or_index(self.table(table)?, &name) => {
                plan_err!("there is already an index or a constraint {name:?}")
            }
            Some(name) => Ok(name),
            None => Ok(self.make_up_name(table, columns, label)),
        }
    }

    fn add_check(
        &mut self,
        context: &Context<'_>,
        table: &str,
        check: CheckConstraint,
        validity: Validity,
    ) -> Result<()> {
        // No table inherits from another.
        let CheckConstraint { name, expr, no_inherit: _, enforced } = check;
        refuse_clauses("CHECK", &[("NOT ENFORCED", enforced == Some(false))])?;
        let condition = RowExpression::declare(context, table, self.table(table)?, *expr)?.condition()?.sql;
        let columns = columns_in(&condition)?;
        let name =
            self.constraint_name(context, table, name, if columns.len() == 1 { &columns } else { &[] }, "check")?;
        self.table(table)?.checks.push(Check { name, condition, validity });
        self.chores(table)?.checks_rows |= validity == Validity::Valid;
        Ok(())
    }

    fn add_foreign_key(
        &mut self,
        context: &Context<'_>,
        table: &str,
        key: ForeignKeyConstraint,
        validity: Validity,
        resets: &Resets,
    ) -> Result<()> {
        let ForeignKeyConstraint {
            name,
            index_name,
            columns,
            foreign_table,
            referred_columns,
            on_delete,
            on_update,
            match_kind,
            characteristics,
        } = key;
        let names = |idents: Vec<Ident>| Vec::from_iter(idents.iter().map(|ident| context.host.name(ident)));
        let (columns, mut parent_columns, parent) =
            (names(columns), names(referred_columns), context.object_name(&foreign_table)?);
        if self.store == Store::Temporary && !self.entries.contains_key(&parent) {
            return plan_err!("there is no temporary table {parent:?}, and a temporary table can refer to no other");
        }
        let parent_table = self.table(&parent)?.clone();
        if parent_columns.is_empty() {
            let primary = parent_table.indexes.iter().find(|index| index.role.is_primary());
            let primary = primary.ok_or_else(|| plan_datafusion_err!("{parent:?} has no primary key to refer to"))?;
            parent_columns = primary.parts.iter().map(|part| parent_table.part_name(part).to_owned()).collect();
        }
        if parent != table && parent_table.on_commit != OnCommit::PreserveRows {
            return not_impl_err!("a foreign key to {parent:?}, which is emptied or dropped at each commit");
        }
        let reset_columns = names(resets.of(&foreign_table));
        if let Some(other) = reset_columns.iter().find(|column| !columns.contains(column)) {
            return plan_err!("ON DELETE can set only columns of its foreign key, and {other:?} is none");
        }
        let key = ForeignKey {
            reset_columns,
            name: self.constraint_name(context, table, name.or(index_name), &columns, "fkey")?,
            columns,
            parent,
            parent_columns,
            on_delete: reaction(on_delete),
            on_update: reaction(on_update),
            matching: match match_kind {
                None | Some(ConstraintReferenceMatchKind::Simple) => Matching::Simple,
                Some(ConstraintReferenceMatchKind::Full) => Matching::Full,
                Some(ConstraintReferenceMatchKind::Partial) => return not_impl_err!("MATCH PARTIAL"),
            },
            timing: timing(characteristics)?,
            validity,
        };
        self.check_ends(table, &key)?;
        self.rely_on(&key.parent);
        self.chores(table)?.foreign_keys_to_check.extend((validity == Validity::Valid).then(|| key.name.clone()));
        self.table(table)?.foreign_keys.push(key);
        Ok(())
    }

    /// Whether the columns at the two ends of a foreign key of `table` suit each other.
    pub fn check_ends(&mut self, table: &str, key: &ForeignKey) -> Result<()> {
        let mut positions = |table: &str, names: &[String]| {
            names.iter().map(|name| self.column(table, name)).collect::<Result<Vec<_>>>()
        };
        let (own, named) = (positions(table, &key.columns)?, positions(&key.parent, &key.parent_columns)?);
        let (child, parent) = (self.table(table)?.clone(), self.table(&key.parent)?);
        if own.len() != named.len() {
            return plan_err!(
                "the foreign key {:?} has {} column(s), and refers to {}",
                key.name,
                own.len(),
                named.len()
            );
        }
        if [&own, &named].iter().any(|columns| (1..columns.len()).any(|at| columns[..at].contains(&columns[at]))) {
            return plan_err!("the foreign key {:?} lists a column twice", key.name);
        }
        if !parent.indexes.iter().any(|index| index.role.is_declared() && index.is_key_of(&named)) {
            return plan_err!(
                "{:?} has no primary key or unique index on ({})",
                key.parent,
                key.parent_columns.join(", ")
            );
        }
        let writes_children = matches!(key.on_update, Reaction::Cascade | Reaction::SetNull | Reaction::SetDefault)
            || matches!(key.on_delete, Reaction::SetNull | Reaction::SetDefault);
        for (own, named) in own.iter().map(|&at| &child.columns[at]).zip(named.iter().map(|&at| &parent.columns[at])) {
            if !store_alike(own, named) {
                let (own_type, named_type) = (own.sql_type(), named.sql_type());
                return plan_err!(
                    "the foreign key {:?} cannot tie {:?} ({own_type}) to {:?} ({named_type}); give both one type",
                    key.name,
                    own.name,
                    named.name
                );
            }
            if writes_children && own.generated.is_some() {
                return plan_err!("the foreign key {:?} cannot set {:?}, which is generated", key.name, own.name);
            }
        }
        Ok(())
    }
}
