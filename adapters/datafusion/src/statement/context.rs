//! What every statement plans with.

use std::sync::Arc;

use datafusion::catalog::SchemaProvider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ParamValues, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::{IdentNormalizer, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName};
use overspill::{Database, ErrorKind};

use super::ignored::refuse_ignored_clauses;
use super::subqueries::aggregate_scalar_subqueries;
use crate::blocking;
use crate::collection::ColumnCache;
use crate::error::refusal;
use crate::memory::batch_bytes;
use crate::session::{ExactDecimals, Stored, Tables, TransactionSlot, Turn, overlay};
use crate::table::StoredTable;

/// What lasts from one statement of a connection to the next.
pub(crate) struct Host {
    pub database: Database,
    pub session: SessionContext,
    pub slot: TransactionSlot,
    pub columns: Arc<ColumnCache>,
}

impl Host {
    /// Folds `ident` to lower case, unless it is quoted or the session says not to.
    pub(super) fn name(&self, ident: &Ident) -> String {
        IdentNormalizer::new(self.normalizes()).normalize(ident.clone())
    }

    fn normalizes(&self) -> bool {
        self.session.enable_ident_normalization()
    }
}

pub(crate) struct Context<'h> {
    pub(super) host: &'h Host,
    pub state: SessionState,
    pub(super) tables: Arc<Tables>,
    parameters: ParamValues,
}

impl<'h> Context<'h> {
    pub async fn start(host: &'h Host, parameters: ParamValues) -> Result<(Self, Turn)> {
        let (turn, snapshot) = Turn::take(&host.slot, &host.database).await?;
        let tables = Arc::new(Tables::new(snapshot, host.columns.clone(), batch_bytes(host.database.budget())));
        let mut state = host.session.state();
        overlay(&mut state, tables.clone());
        Ok((Self { host, state, tables, parameters }, turn))
    }

    /// The bare name of a table or an index.
    pub(super) fn object_name(&self, name: &ObjectName) -> Result<String> {
        let reference = object_name_to_table_reference(name.clone(), self.host.normalizes())?;
        let options = &self.state.config_options().catalog;
        let resolved = reference.resolve(&options.default_catalog, &options.default_schema);
        if *resolved.catalog != options.default_catalog || *resolved.schema != options.default_schema {
            return not_impl_err!(
                "{name} is outside the schema {}, which has all stored tables",
                options.default_schema
            );
        }
        Ok(resolved.table.to_string())
    }

    /// The files and other tables that only this connection has.
    pub(super) fn externals(&self) -> Result<Arc<dyn SchemaProvider>> {
        self.host.session.state().schema_for_ref("")
    }

    /// Runs `work`, which reads the snapshot, on a blocking thread.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tables) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let tables = self.tables.clone();
        blocking::spawn(move || work(&tables)).await
    }

    /// The table that a statement is to change, if nothing else has its name.
    pub(super) async fn target_if_any(&self, name: &str) -> Result<Option<Arc<StoredTable>>> {
        let (name, externals) = (name.to_owned(), self.externals()?);
        let read_only = |message| Err(refusal(ErrorKind::ReadOnly, message));
        self.read(move |tables| match tables.find(&name)? {
            Some(Stored::Table(handle)) => Ok(Some(Arc::new(StoredTable::open(&tables.snapshot, &name, handle)?))),
            Some(Stored::Collection(_)) => {
                read_only(format!("{name:?} is a collection, and so read-only; CREATE TABLE ... AS SELECT copies it"))
            }
            None if externals.table_exist(&name) => {
                read_only(format!("{name:?} is an external table, and so read-only; COPY ... TO writes files"))
            }
            None => Ok(None),
        })
        .await
    }

    pub(super) async fn target(&self, name: &ObjectName) -> Result<Arc<StoredTable>> {
        let name = self.object_name(name)?;
        self.target_if_any(&name).await?.map_or_else(|| plan_err!("there is no table {name:?}"), Ok)
    }

    pub(super) async fn plan(&self, mut statement: Statement) -> Result<LogicalPlan> {
        refuse_ignored_clauses(&mut statement)?;
        let plan = self.state.statement_to_plan(statement).await?;
        aggregate_scalar_subqueries(match &self.parameters {
            ParamValues::List(values) if values.is_empty() => plan,
            parameters => plan.replace_params_with_values(parameters)?,
        })
    }

    pub(super) async fn plan_sql(&self, statement: ast::Statement) -> Result<LogicalPlan> {
        self.plan(Statement::Statement(Box::new(statement))).await
    }

    /// For an expression that a sink computes, outside any plan.
    pub(super) fn compile(&self, expr: ast::Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
        let expr = self.state.create_logical_expr_from_sql_expr(ast::ExprWithAlias { expr, alias: None }, schema)?;
        let bound = expr.transform(|expr| {
            let Expr::Placeholder(placeholder) = &expr else { return Ok(Transformed::no(expr)) };
            let (value, metadata) = self.parameters.get_placeholders_with_values(&placeholder.id)?.into_inner();
            Ok(Transformed::yes(Expr::Literal(value, metadata)))
        })?;
        // Some functions, such as `now` and `coalesce`, exist only to be simplified.
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(schema.clone()))
            .with_config_options(self.state.config_options().clone())
            .with_query_execution_start_time(self.state.execution_props().query_execution_start_time);
        let simplifier = ExprSimplifier::new(context.build());
        let coerced = ExactDecimals::apply(simplifier.coerce(bound.data, schema)?)?;
        self.state.create_physical_expr(simplifier.simplify(coerced)?, schema)
    }
}
