//! The expressions in a definition, checked when they are declared and not at some later INSERT.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{self, Volatility};
use datafusion::sql::sqlparser::ast::Expr;

use crate::dialect::has_subquery;
use crate::format::{Column, Definition};
use crate::statement::change::value_for;
use crate::statement::context::Context;
use crate::statement::stored_sql::{expr_text, for_each_expr, ident, parse_expr};
use crate::values::{Zone, assign, check_assignable};
use crate::write::{empty_row, evaluate};

/// An expression over a table's row.
pub(super) struct RowExpression {
    pub sql: String,
    pub data_type: DataType,
    /// Whether a row gives the same value at any time, in any connection.
    pub is_immutable: bool,
}

impl RowExpression {
    /// Each column is stored by its exact name alone, so that a rename can find it.
    pub fn declare(context: &Context<'_>, name: &str, table: &Definition, mut expr: Expr) -> Result<Self> {
        if has_subquery(&expr) {
            return plan_err!("a definition takes no subquery, as in {expr}");
        }
        for_each_expr(&mut expr, |expr| match expr {
            Expr::Identifier(column) => *column = ident(&context.host.name(column)),
            Expr::CompoundIdentifier(parts)
                if let [of, column] = &parts[..]
                    && context.host.name(of) == name =>
            {
                *expr = Expr::Identifier(ident(&context.host.name(column)));
            }
            _ => {}
        });
        Self::of(context, table, expr_text(&expr)?)
    }

    pub fn of(context: &Context<'_>, table: &Definition, sql: String) -> Result<Self> {
        let fields: Fields = table.fields().iter().map(|field| Field::clone(field).with_nullable(true)).collect();
        let schema = DFSchema::try_from(Schema::new(fields))?;
        let data_type = context.compile(parse_expr(&sql)?, &schema)?.data_type(schema.as_arrow())?;
        let meaning = context.analyze(parse_expr(&sql)?, &schema)?;
        let varies = meaning.exists(|expr| {
            Ok(matches!(expr, logical_expr::Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable))
        })?;
        // An expression that depends on the time zone has that zone in it.
        let (mut elsewhere, zone) = (context.sibling()?, Zone::of(context.state.config_options())?);
        let other_zone = if zone == Zone::default() { "+05:45" } else { "+00:00" };
        elsewhere.state.config_mut().options_mut().set("datafusion.execution.time_zone", other_zone)?;
        let is_immutable = !varies && elsewhere.analyze(parse_expr(&sql)?, &schema)? == meaning;
        Ok(Self { sql, data_type, is_immutable })
    }

    /// For what is stored once and relied on later.
    pub fn immutable(self) -> Result<Self> {
        match self.is_immutable {
            true => Ok(self),
            false => {
                plan_err!("{} can change with the time, the time zone or by chance, so it cannot be stored", self.sql)
            }
        }
    }

    pub fn condition(self) -> Result<Self> {
        match self.data_type {
            DataType::Boolean | DataType::Null => Ok(self),
            _ => plan_err!("{} is no condition", self.sql),
        }
    }
}

/// Gives `column` a default, or none for NULL.
pub(super) fn set_default(context: &Context<'_>, column: &mut Column, default: &Expr) -> Result<()> {
    if has_subquery(default) {
        return plan_err!("a DEFAULT takes no subquery");
    }
    column.default = Some(expr_text(default)?);
    default_value(context, column).map(drop)
}

/// What every row would get now, unless each gets its own.
pub(super) fn default_value(context: &Context<'_>, column: &Column) -> Result<Option<ArrayRef>> {
    let attempt = || {
        let (default, schema) = (value_for(column, None)?, DFSchema::empty());
        let is_volatile = context.analyze(default.clone(), &schema)?.is_volatile();
        let value = context.compile(default, &schema)?;
        if is_volatile {
            return check_assignable(&value.data_type(schema.as_arrow())?, &column.sql_type()).map(|()| None);
        }
        assign(&evaluate(&value, &empty_row()?)?, &column.sql_type(), &Zone::of(context.state.config_options())?)
            .map(Some)
    };
    attempt().map_err(|error| {
        let default = column.default.as_deref().unwrap_or("NULL");
        plan_datafusion_err!("the column {:?} cannot have DEFAULT {default}: {}", column.name, error.message())
    })
}
