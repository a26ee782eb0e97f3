//! `SET TIME ZONE`, and results in that zone.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, ContextModifier, Set, UnaryOperator, Value};

use super::context::Context;
use crate::values::Zone;

const SETTING: &str = "datafusion.execution.time_zone";

/// Says whether `statement` was one that sets the zone.
pub(super) fn set(context: &Context<'_>, statement: &Statement) -> Result<bool> {
    let Statement::Statement(statement) = statement else { return Ok(false) };
    let (is_local, value) = match &**statement {
        ast::Statement::Set(Set::SetTimeZone { local, value }) => (*local, value),
        ast::Statement::Set(Set::SingleAssignment { scope, hivevar: false, variable, values })
            if variable.to_string().eq_ignore_ascii_case("timezone") && values.len() == 1 =>
        {
            (*scope == Some(ContextModifier::Local), &values[0])
        }
        _ => return Ok(false),
    };
    if is_local {
        return not_impl_err!("SET LOCAL TIME ZONE");
    }
    let zone = match value {
        ast::Expr::Identifier(word) if ["default", "local"].contains(&&*word.value.to_lowercase()) => Zone::default(),
        ast::Expr::Identifier(word) => Zone::named(&word.value)?,
        ast::Expr::Value(constant) if let Value::SingleQuotedString(name) = &constant.value => named_or_hours(name)?,
        ast::Expr::Value(_) | ast::Expr::UnaryOp { op: UnaryOperator::Minus | UnaryOperator::Plus, expr: _ } => {
            named_or_hours(&value.to_string())?
        }
        other => return not_impl_err!("SET TIME ZONE {other}"),
    };
    context.host.session.state_ref().write().config_mut().options_mut().set(SETTING, &zone.label()).map(|()| true)
}

/// A bare number counts hours to the east.
fn named_or_hours(text: &str) -> Result<Zone> {
    match text.parse::<f64>() {
        Ok(hours) if hours.abs() < 24.0 => Zone::east_by((hours * 3600.0).round() as i64),
        _ => Zone::named(text),
    }
}

/// Once a session has a zone, the instants that it gets print in that zone.
pub(super) fn shown_in_session(context: &Context<'_>, query: LogicalPlan) -> Result<LogicalPlan> {
    let options = context.state.config_options();
    let is_instant = |data_type: &DataType| matches!(data_type, DataType::Timestamp(_, Some(_)));
    if options.execution.time_zone.is_none()
        || !query.schema().fields().iter().any(|field| is_instant(field.data_type()))
    {
        return Ok(query);
    }
    let zone = Zone::of(options)?;
    let list = query.schema().iter().map(|(table, field)| match (Expr::from((table, field)), field.data_type()) {
        (column, DataType::Timestamp(unit, Some(_))) => {
            cast(column, zone.instant_type(*unit)).alias_qualified(table.cloned(), field.name())
        }
        (column, _) => column,
    });
    let list = Vec::from_iter(list);
    LogicalPlanBuilder::from(query).project(list)?.build()
}
