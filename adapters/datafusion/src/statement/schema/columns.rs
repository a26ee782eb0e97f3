//! Declaring a column.

use std::collections::VecDeque;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{not_impl_datafusion_err, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    self, CheckConstraint, ColumnDef, ColumnOption, ColumnOptionDef, Expr, ForeignKeyConstraint, GeneratedAs,
    GeneratedExpressionMode, IndexColumn, PrimaryKeyConstraint, TableConstraint, UniqueConstraint,
};

use super::draft::Draft;
use super::expressions::{RowExpression, set_default};
use crate::format::{Column, Identity, storable_type};
use crate::statement::context::Context;
use crate::statement::parse::{SequenceOption, options_of_tree};
use crate::statement::stored_sql::{columns_in, sequences_in};
use crate::table::ROW_ID_COLUMN;
use crate::values::{SqlType, check_assignable};

/// The options of each identity in the statement, in order. They are in the tree only if the caller parsed it.
pub(super) struct Identities(pub VecDeque<Vec<SequenceOption>>);

impl Identities {
    pub fn next(&mut self, in_tree: Option<Vec<ast::SequenceOptions>>) -> Result<Vec<SequenceOption>> {
        self.0.pop_front().map_or_else(|| options_of_tree(&in_tree.unwrap_or_default()), Ok)
    }
}

fn serial_type(declared: &ast::DataType) -> Option<DataType> {
    let ast::DataType::Custom(name, modifiers) = declared else { return None };
    match name.to_string().to_ascii_lowercase().as_str() {
        _ if !modifiers.is_empty() => None,
        "smallserial" | "serial2" => Some(DataType::Int16),
        "serial" | "serial4" => Some(DataType::Int32),
        "bigserial" | "serial8" => Some(DataType::Int64),
        _ => None,
    }
}

pub(super) fn storable(column: &str, SqlType { data_type, modifier }: SqlType) -> Result<SqlType> {
    let refusal = || not_impl_datafusion_err!("storing the type {data_type}, of the column {column:?}");
    Ok(SqlType { data_type: storable_type(&data_type).ok_or_else(refusal)?, modifier })
}

impl Draft {
    pub fn push_column(&mut self, table: &str, name: String, sql_type: SqlType) -> Result<()> {
        let table = self.table(table)?;
        match table.position(&name) {
            _ if name == ROW_ID_COLUMN => plan_err!("the name {name} is reserved"),
            Some(_) => plan_err!("two columns are named {name:?}; rename one with AS"),
            None => storable(&name, sql_type).map(|sql_type| table.columns.push(Column::new(name, sql_type))),
        }
    }

    /// Adds the columns with their defaults, and gives the constraints that were declared on them.
    pub fn add_columns(
        &mut self,
        context: &Context<'_>,
        table: &str,
        columns: Vec<ColumnDef>,
        identities: &mut Identities,
    ) -> Result<Vec<TableConstraint>> {
        let (first, mut constraints) = (self.table(table)?.columns.len(), Vec::new());
        // A generated column may read one that is declared after it.
        for ColumnDef { name, data_type, options: _ } in &columns {
            let sql_type =
                serial_type(data_type).map_or_else(|| SqlType::from_sql(data_type), |serial| Ok(serial.into()))?;
            self.push_column(table, context.host.name(name), sql_type)?;
        }
        for (at, ColumnDef { name: column, data_type, options }) in (first..).zip(columns) {
            if serial_type(&data_type).is_some() {
                self.add_own_sequence(context, table, at, Vec::new())?;
            }
            let says = |wanted: ColumnOption| options.iter().any(|given| given.option == wanted);
            let (is_declared_null, own) = (says(ColumnOption::Null), || vec![IndexColumn::from(column.clone())]);
            for ColumnOptionDef { name, option } in options {
                let constraint = match option {
                    ColumnOption::PrimaryKey(key) => PrimaryKeyConstraint { name, columns: own(), ..key }.into(),
                    ColumnOption::Unique(key) => UniqueConstraint { name, columns: own(), ..key }.into(),
                    ColumnOption::Check(check) => CheckConstraint { name: name.or(check.name), ..check }.into(),
                    ColumnOption::ForeignKey(key) => {
                        ForeignKeyConstraint { name, columns: vec![column.clone()], ..key }.into()
                    }
                    other => {
                        self.apply_option(context, table, at, other, identities)?;
                        continue;
                    }
                };
                constraints.push(constraint);
            }
            if is_declared_null && !self.table(table)?.columns[at].nullable {
                return plan_err!("the column {column} is declared both NULL and NOT NULL");
            }
        }
        let definition = self.table(table)?;
        let generated = definition.columns.iter().filter_map(|column| column.generated.as_deref());
        for read in generated.map(columns_in).collect::<Result<Vec<_>>>()?.concat() {
            if definition.columns.iter().any(|column| column.name == read && column.generated.is_some()) {
                return plan_err!("a generated column cannot read {read:?}, which is generated too");
            }
        }
        Ok(constraints)
    }

    fn apply_option(
        &mut self,
        context: &Context<'_>,
        table: &str,
        at: usize,
        option: ColumnOption,
        identities: &mut Identities,
    ) -> Result<()> {
        let column = &mut self.table(table)?.columns[at];
        let gives_values = matches!(option, ColumnOption::Default(_) | ColumnOption::Generated { .. });
        if gives_values && (column.default.is_some() || column.generated.is_some()) {
            return plan_err!(
                "the column {:?} has more than one of DEFAULT, SERIAL, an identity and GENERATED",
                column.name
            );
        }
        match option {
            ColumnOption::Null => Ok(()),
            ColumnOption::NotNull => {
                column.nullable = false;
                Ok(())
            }
            ColumnOption::Default(default) => self.set_default(context, table, at, &default),
            ColumnOption::Generated {
                generated_as: GeneratedAs::ExpStored,
                sequence_options: None,
                generation_expr: Some(expr),
                generation_expr_mode: Some(GeneratedExpressionMode::Stored),
                generated_keyword: _,
            } => {
                let definition = self.table(table)?;
                let value = RowExpression::declare(context, table, definition, expr)?.immutable()?;
                check_assignable(&value.data_type, &definition.columns[at].sql_type())?;
                definition.columns[at].generated = Some(value.sql);
                Ok(())
            }
            ColumnOption::Generated {
                generated_as,
                sequence_options,
                generation_expr: None,
                generation_expr_mode: None,
                generated_keyword: _,
            } => {
                column.nullable = false;
                self.add_identity(context, table, at, generated_as, identities.next(sequence_options)?)
            }
            other @ ColumnOption::Generated { .. } => not_impl_err!("{other} without STORED"),
            other => not_impl_err!("{other}, on the column {:?}", column.name),
        }
    }

    pub fn set_default(&mut self, context: &Context<'_>, table: &str, at: usize, default: &Expr) -> Result<()> {
        let column = &mut self.table(table)?.columns[at];
        set_default(context, column, default)?;
        for sequence in sequences_in(column.default.as_deref().unwrap_or_default())? {
            if self.store == crate::table::Store::Durable {
                self.sequence(&sequence)?;
            }
            self.rely_on(&sequence);
        }
        Ok(())
    }

    pub fn add_identity(
        &mut self,
        context: &Context<'_>,
        table: &str,
        at: usize,
        kind: GeneratedAs,
        options: Vec<SequenceOption>,
    ) -> Result<()> {
        let column = &mut self.table(table)?.columns[at];
        if column.nullable || column.default.is_some() || column.generated.is_some() {
            return plan_err!(
                "to become an identity, the column {:?} must be NOT NULL and have no default",
                column.name
            );
        }
        column.identity = Some(if kind == GeneratedAs::ByDefault { Identity::ByDefault } else { Identity::Always });
        self.add_own_sequence(context, table, at, options)
    }
}
