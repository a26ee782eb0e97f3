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

use super::call::{Call, parts_of};
use super::change::is_change;
use super::context::{Context, Host};
use super::dispatch;
use super::output::Output;
use super::parse::{Parsed, Syntax, parse};
use super::small::{Plans, lift_literals, parameter_in};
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

/// What a text is, apart from its literals.
#[derive(Clone)]
enum Shape {
    Small(Prepared),
    Call(Arc<Call>),
    /// It must be parsed with its literals.
    Other,
}

/// What a connection keeps of the statements that it has run.
#[derive(Default)]
pub(crate) struct Statements {
    /// By their texts with parameters for their literals.
    by_text: HashMap<String, Shape>,
    /// That of the statement in hand.
    text: String,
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
        if let Some(values) = plain_values(&parameters).and_then(|given| lift_literals(sql, given, &mut self.text)) {
            match self.shape(host) {
                Shape::Small(template) => {
                    if let Some(output) = self.plans.run(host, &template, Arc::new(values)).await? {
                        return Ok(output);
                    }
                }
                Shape::Call(call) => {
                    if let Some(values) = call.values(values) {
                        return self.execute_named(host, &call.name, values).await;
                    }
                }
                Shape::Other => {}
            }
        }
        Box::pin(self.execute_parsed(host, parse(host, sql)?, parameters)).await
    }

    fn shape(&mut self, host: &Host) -> Shape {
        if let Some(known) = self.by_text.get(&self.text) {
            return known.clone();
        }
        if self.by_text.len() == MOST_TEXTS {
            self.by_text.clear();
        }
        let shape = Prepared::parse(host, &self.text).ok().and_then(|template| match tree_of(&template.0.parsed)? {
            execute @ ast::Statement::Execute { .. } => {
                let (name, arguments) = parts_of(host, execute).ok()?;
                Call::new(name, arguments).map(Arc::new).map(Shape::Call)
            }
            _ => template.0.is_small.then(|| Shape::Small(template.clone())),
        });
        self.by_text.entry(self.text.clone()).or_insert(shape.unwrap_or(Shape::Other)).clone()
    }

    pub async fn execute_prepared(
        &mut self,
        host: &Host,
        statement: &Prepared,
        parameters: ParamValues,
    ) -> Result<Output> {
        if let Some(values) = plain_values(&parameters).filter(|_| statement.0.is_small)
            && let Some(output) = self.plans.run(host, statement, Arc::new(values)).await?
        {
            return Ok(output);
        }
        Box::pin(self.execute_parsed(host, statement.0.parsed.clone(), parameters)).await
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
            Some(execute @ ast::Statement::Execute { .. }) => {
                let (name, arguments) = parts_of(host, execute)?;
                self.named(&name, arguments.len())?;
                let ready = Call::new(name.clone(), arguments).zip(plain_values(&parameters));
                let values = match ready.and_then(|(call, given)| call.values(given)) {
                    Some(values) => values,
                    None => compute(host, arguments, parameters).await?,
                };
                self.execute_named(host, &name, values).await
            }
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

    /// `given` counts the values that it is to run with.
    fn named(&self, name: &str, given: usize) -> Result<&Arc<Named>> {
        match self.by_name.get(name).ok_or_else(|| unknown(name))? {
            named if named.parameters == given => Ok(named),
            named => plan_err!("the prepared statement {name:?} takes {} value(s), and not {given}", named.parameters),
        }
    }

    async fn execute_named(&mut self, host: &Host, name: &str, mut values: Vec<ScalarValue>) -> Result<Output> {
        let named = self.named(name, values.len())?.clone();
        if !named.types.is_empty() {
            let zone = Zone::of(host.session.state_ref().read().config_options())?;
            for (value, declared) in values.iter_mut().zip(&named.types) {
                // As in PostgreSQL, a parameter has a type but no length.
                *value = assign_scalar(value, &declared.data_type.clone().into(), &zone)?;
            }
        }
        let values = Arc::new(values);
        if named.statement.0.is_small
            && let Some(output) = self.plans.run(host, &named.statement, values.clone()).await?
        {
            return Ok(output);
        }
        Box::pin(dispatch::execute(host, named.statement.0.parsed.clone(), parameters_of(values.to_vec()))).await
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
