//! What every statement plans with.

use std::sync::Arc;

use datafusion::catalog::SchemaProvider;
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
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, VisitMut};
use overspill::{Database, ErrorKind};

use super::syntax::{has_items_beside_star, visit};
use crate::blocking;
use crate::collection::ColumnCache;
use crate::dialect::{Dialect, taken_name};
use crate::error::refusal;
use crate::memory::batch_bytes;
use crate::session::{Stored, Tables, TransactionSlot, Turn, overlay};
use crate::subquery::make_runnable;
use crate::table::StoredTable;
use crate::typing::{Origin, Typer};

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

    /// The plan is typed, has its parameters' values, and may be made part of another.
    pub(super) async fn plan(&self, statement: Statement) -> Result<LogicalPlan> {
        let plan = self.untyped_plan(statement).await?;
        make_runnable(self.typer()?.plan(plan)?)
    }

    /// Only planning tells which names a `*` gives, so an item that repeats one is renamed on a later try.
    async fn untyped_plan(&self, mut statement: Statement) -> Result<LogicalPlan> {
        let mut taken_names = Vec::new();
        loop {
            let original = has_items_beside_star(&mut statement).then(|| statement.clone());
            visit(&mut statement, &mut Dialect::new(&self.state, &taken_names)).break_value().map_or(Ok(()), Err)?;
            let error = match self.state.statement_to_plan(statement).await {
                Ok(plan) => return Ok(plan),
                Err(error) => error,
            };
            let name = taken_name(&error).filter(|name| !taken_names.contains(name));
            let (name, original) = name.zip(original).ok_or(error)?;
            taken_names.push(name);
            statement = original;
        }
    }

    fn typer(&self) -> Result<Typer<'_>> {
        Typer::new(Origin::Sql(&self.parameters), self.state.config_options())
    }

    pub(super) async fn plan_sql(&self, statement: ast::Statement) -> Result<LogicalPlan> {
        self.plan(Statement::Statement(Box::new(statement))).await
    }

    /// For an expression that a sink computes, outside any plan.
    pub(super) fn compile(&self, expr: ast::Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
        self.state.create_physical_expr(self.simplify(self.analyze(expr, schema)?, schema)?, schema)
    }

    /// Checks and types `expr`, and gives it its parameters' values.
    pub(super) fn analyze(&self, mut expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        expr.visit(&mut Dialect::new(&self.state, &[])).break_value().map_or(Ok(()), Err)?;
        let expr = self.state.create_logical_expr_from_sql_expr(ast::ExprWithAlias { expr, alias: None }, schema)?;
        self.typer()?.alone(expr, schema)
    }

    /// The form in which an analyzed expression reaches a scan. Some functions, such as `now`, run only after this.
    pub(super) fn simplify(&self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(schema.clone()))
            .with_config_options(self.state.config_options().clone())
            .with_query_execution_start_time(self.state.execution_props().query_execution_start_time);
        let simplifier = ExprSimplifier::new(context.build());
        simplifier.simplify(simplifier.coerce(expr, schema)?)
    }
}
