//! An EXECUTE, taken apart.

use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, Statement, Value};

use super::context::Host;
use super::small::parameter_in;

/// The name of the prepared statement, and its arguments.
pub(super) fn parts_of<'s>(host: &Host, execute: &'s Statement) -> Result<(String, &'s [Expr])> {
    match execute {
        Statement::Execute {
            name: Some(name),
            parameters,
            has_parentheses: _,
            immediate: false,
            into,
            using,
            output: false,
            default: false,
        } if into.is_empty()
            && using.is_empty()
            && let [part] = &name.0[..]
            && let Some(name) = part.as_ident() =>
        {
            Ok((host.name(name), parameters))
        }
        other => not_impl_err!("the options in {other}"),
    }
}

/// One whose arguments need no computing.
pub(super) struct Call {
    pub name: String,
    arguments: Vec<Argument>,
}

enum Argument {
    Parameter(usize),
    Constant(ScalarValue),
}

impl Call {
    pub fn new(name: String, arguments: &[Expr]) -> Option<Self> {
        let argument = |expr: &Expr| match if let Expr::Value(value) = expr { &value.value } else { return None } {
            Value::Null => Some(Argument::Constant(ScalarValue::Null)),
            Value::Boolean(truth) => Some(Argument::Constant((*truth).into())),
            other => parameter_in(other).map(Argument::Parameter),
        };
        Some(Self { name, arguments: arguments.iter().map(argument).collect::<Option<_>>()? })
    }

    /// The values of its arguments. `None` if one names a parameter that is not `given`.
    pub fn values(&self, given: Vec<ScalarValue>) -> Option<Vec<ScalarValue>> {
        let is_in_place =
            |(at, argument): (usize, &Argument)| matches!(argument, Argument::Parameter(own) if *own == at);
        if given.len() == self.arguments.len() && self.arguments.iter().enumerate().all(is_in_place) {
            return Some(given);
        }
        let values = self.arguments.iter().map(|argument| match argument {
            Argument::Parameter(position) => given.get(*position).cloned(),
            Argument::Constant(value) => Some(value.clone()),
        });
        values.collect()
    }
}
