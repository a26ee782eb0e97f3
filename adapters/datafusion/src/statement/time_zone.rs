//! `SET TIME ZONE`, and results in that zone.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, ContextModifier, Set, UnaryOperator, Value};
use futures::StreamExt;

use super::context::{Context, Host};
use super::output::Output;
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
pub(crate) fn in_session_zone(host: &Host, output: Output) -> Result<Output> {
    let is_instant = |field: &FieldRef| matches!(field.data_type(), DataType::Timestamp(_, Some(_)));
    let rows = match output {
        Output::Rows(rows) if rows.schema().fields().iter().any(is_instant) => rows,
        other => return Ok(other),
    };
    let options = host.session.state_ref().read().config_options().clone();
    if options.execution.time_zone.is_none() {
        return Ok(Output::Rows(rows));
    }
    let (zone, given) = (Zone::of(&options)?, rows.schema());
    let fields = given.fields().iter().map(|field| match field.data_type() {
        DataType::Timestamp(unit, Some(_)) => Field::clone(field).with_data_type(zone.instant_type(*unit)),
        _ => Field::clone(field),
    });
    let schema = Arc::new(Schema::new_with_metadata(Vec::from_iter(fields), given.metadata().clone()));
    let shown = schema.clone();
    let batches = rows.map(move |batch| {
        let batch = batch?;
        let columns = batch.columns().iter().zip(shown.fields()).map(|(column, field)| cast(column, field.data_type()));
        Ok(RecordBatch::try_new(shown.clone(), columns.collect::<Result<_, _>>()?)?)
    });
    Ok(Output::Rows(Box::pin(RecordBatchStreamAdapter::new(schema, batches))))
}
