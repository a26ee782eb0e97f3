//! Prepared statements, and the way from a statement's text to the plan that is kept for it.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::metadata::ScalarAndMetadata;
use datafusion::common::{DFSchema, ParamValues, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, Ident, ValueWithSpan, VisitMut, VisitorMut};

use super::change::is_change;
use super::context::{Context, Host};
use super::dispatch;
use super::output::Output;
use super::parse::{Parsed, Syntax, parse};
use super::small::{Plans, lift_literals, parameter_in, parameter_of};
use super::template::{Prepared, tree_of};
use crate::values::{SqlType, Zone, assign_scalar};
use crate::write::{empty_row, evaluate};

/// A connection forgets the texts that it has parsed when they are this many.
const MOST_TEXTS: usize = 256;

/// From `PREPARE`.
struct Named {
    statement: Prepared,
    /// Of the first parameters.
    types: Vec<SqlType>,
    parameters: usize,
}

/// What a connection keeps of the statements that it has run.
#[derive(Default)]
pub(crate) struct Statements {
    /// By their texts with parameters for their literals. `None` is a text that only DataFusion can run.
    by_text: HashMap<String, Option<Prepared>>,
    by_name: HashMap<String, Arc<Named>>,
    plans: Plans,
}

fn plain_values(parameters: &ParamValues) -> Option<Vec<ScalarValue>> {
    let ParamValues::List(values) = parameters else { return None };
    values.iter().map(|value| value.metadata().is_none().then(|| value.value().clone())).collect()
}

fn parameters_of(values: Vec<ScalarValue>) -> ParamValues {
    ParamValues::List(values.into_iter().map(ScalarAndMetadata::from).collect())
}

impl Statements {
    /// For when the session's settings or functions may have changed.
    pub fn forget_plans(&mut self) {
        (self.by_text, self.plans) = Default::default();
    }

    pub async fn execute(&mut self, host: &Host, sql: &str, parameters: ParamValues) -> Result<Output> {
        if let Some((text, values)) = plain_values(&parameters).and_then(|given| lift_literals(sql, given))
            && let Some(template) = self.template(host, text)
        {
            match tree_of(&template.0.parsed) {
                Some(execute @ ast::Statement::Execute { .. }) => {
                    return self.execute_named(host, execute, parameters_of(values)).await;
                }
                _ if let Some(output) = self.plans.run(host, &template, values).await? => return Ok(output),
                _ => {}
            }
        }
        self.execute_parsed(host, parse(host, sql)?, parameters).await
    }

    fn template(&mut self, host: &Host, text: String) -> Option<Prepared> {
        if let Some(known) = self.by_text.get(&text) {
            return known.clone();
        }
        if self.by_text.len() == MOST_TEXTS {
            self.by_text.clear();
        }
        let is_of_use = |template: &Prepared| match tree_of(&template.0.parsed) {
            Some(ast::Statement::Execute { parameters, .. }) => {
                parameters.iter().all(|value| parameter_of(value).is_some())
            }
            _ => template.0.is_small,
        };
        let template = Prepared::parse(host, &text).ok().filter(is_of_use);
        self.by_text.insert(text, template.clone());
        template
    }

    pub async fn execute_prepared(
        &mut self,
        host: &Host,
        statement: &Prepared,
        parameters: ParamValues,
    ) -> Result<Output> {
        if let Some(values) = plain_values(&parameters).filter(|_| statement.0.is_small)
            && let Some(output) = self.plans.run(host, statement, values).await?
        {
            return Ok(output);
        }
        self.execute_parsed(host, statement.0.parsed.clone(), parameters).await
    }

    pub async fn execute_parsed(&mut self, host: &Host, parsed: Parsed, parameters: ParamValues) -> Result<Output> {
        match tree_of(&parsed) {
            Some(ast::Statement::Prepare { name, data_types, statement }) => {
                let inner = Parsed {
                    syntax: Syntax::DataFusion(Statement::Statement(statement.clone())),
                    extras: parsed.extras.clone(),
                };
                self.prepare(host, name, data_types, inner).map(|()| Output::Done)
            }
            Some(execute @ ast::Statement::Execute { .. }) => self.execute_named(host, execute, parameters).await,
            Some(ast::Statement::Deallocate { name, prepare: _ })
                if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("all") =>
            {
                self.by_name.clear();
                Ok(Output::Done)
            }
            Some(ast::Statement::Deallocate { name, prepare: _ }) => {
                let name = host.name(name);
                self.by_name.remove(&name).map(|_| Output::Done).ok_or_else(|| unknown(&name))
            }
            tree => {
                if matches!(tree, Some(ast::Statement::Set(_)))
                    || matches!(parsed.syntax, Syntax::DataFusion(Statement::Reset(_)))
                {
                    self.forget_plans();
                }
                Box::pin(dispatch::execute(host, parsed, parameters)).await
            }
        }
    }

    fn prepare(&mut self, host: &Host, name: &Ident, types: &[ast::DataType], inner: Parsed) -> Result<()> {
        struct Highest(usize);
        impl VisitorMut for Highest {
            type Break = ();

            fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<()> {
                self.0 = self.0.max(parameter_in(&value.value).map_or(0, |position| position + 1));
                ControlFlow::Continue(())
            }
        }
        let Some(tree) = tree_of(&inner).filter(|tree| is_change(tree) || matches!(tree, ast::Statement::Query(_)))
        else {
            return not_impl_err!("PREPARE of anything but a query or a change of rows");
        };
        let (name, mut highest) = (host.name(name), Highest(types.len()));
        if self.by_name.contains_key(&name) {
            return plan_err!("there is already a prepared statement {name:?}");
        }
        let _ = tree.clone().visit(&mut highest);
        let types = types.iter().map(SqlType::from_sql).collect::<Result<_>>()?;
        self.by_name.insert(name, Arc::new(Named { statement: Prepared::new(inner), types, parameters: highest.0 }));
        Ok(())
    }

    async fn execute_named(&mut self, host: &Host, execute: &ast::Statement, given: ParamValues) -> Result<Output> {
        let (name, arguments) = match execute {
            ast::Statement::Execute {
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
                (host.name(name), parameters)
            }
            other => return not_impl_err!("the options in {other}"),
        };
        let named = self.by_name.get(&name).ok_or_else(|| unknown(&name))?.clone();
        if arguments.len() != named.parameters {
            return plan_err!(
                "the prepared statement {name:?} takes {} value(s), and not {}",
                named.parameters,
                arguments.len()
            );
        }
        let ready = plain_values(&given)
            .and_then(|values| arguments.iter().map(|argument| values.get(parameter_of(argument)?).cloned()).collect());
        let mut values = match ready {
            Some(values) => values,
            None => Box::pin(compute(host, arguments, given)).await?,
        };
        let zone = Zone::of(host.session.state_ref().read().config_options())?;
        for (value, declared) in values.iter_mut().zip(&named.types) {
            // As in PostgreSQL, a parameter has a type but no length.
            *value = assign_scalar(value, &declared.data_type.clone().into(), &zone)?;
        }
        if let Some(output) = if named.statement.0.is_small {
            self.plans.run(host, &named.statement, values.clone()).await?
        } else {
            None
        } {
            return Ok(output);
        }
        Box::pin(dispatch::execute(host, named.statement.0.parsed.clone(), parameters_of(values))).await
    }
}

fn unknown(name: &str) -> datafusion::error::DataFusionError {
    plan_datafusion_err!("there is no prepared statement {name:?}")
}

async fn compute(host: &Host, arguments: &[Expr], given: ParamValues) -> Result<Vec<ScalarValue>> {
    let (context, turn) = Context::start(host, given).await?;
    let values = arguments
        .iter()
        .map(|argument| context.compile(argument.clone(), &DFSchema::empty()))
        .collect::<Result<Vec<_>>>();
    let values = async {
        let values = values?;
        context
            .read(move |_| {
                values.iter().map(|value| ScalarValue::try_from_array(&evaluate(value, &empty_row()?)?, 0)).collect()
            })
            .await
    };
    turn.finish(values.await).await
}
