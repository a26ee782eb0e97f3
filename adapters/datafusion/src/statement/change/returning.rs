//! The RETURNING clause.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{DFSchema, TableReference, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::expressions::Column;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::sql::sqlparser::ast::{
    Expr, SelectItem, SelectItemQualifiedWildcardKind, Statement, WildcardAdditionalOptions,
};
use futures::{TryStreamExt, stream};
use parking_lot::Mutex;

use super::state::writing_state;
use super::values::{qualified, quoted, select};
use crate::blocking;
use crate::dialect::has_subquery;
use crate::session::{TARGET, run};
use crate::statement::context::Context;
use crate::statement::stored_sql::{for_each_expr, name_sql, parse_query};
use crate::table::StoredTable;
use crate::write::{Returned, Returning};

/// The list, with its wildcards spelled out.
pub(crate) struct ReturningList {
    items: Vec<(Expr, String)>,
    alias: String,
    /// The table's columns, and then those of the other tables that the list reads.
    input: DFSchema,
    own_columns: usize,
    never_null: Vec<usize>,
}

/// A list with a subquery is a query of its own, over the whole rows that the sink returns.
pub(crate) struct Afterwards {
    items: Vec<(Expr, String)>,
    alias: String,
}

impl ReturningList {
    /// `others` has the columns of the tables that are joined to `table`.
    pub fn new(
        context: &Context<'_>,
        table: &StoredTable,
        alias: &str,
        others: &DFSchema,
        list: Vec<SelectItem>,
    ) -> Result<Self> {
        let own = DFSchema::try_from_qualified_schema(TableReference::bare(alias), &table.unchecked_schema)?;
        let (all, mut items) = (own.join(others)?, Vec::new());
        let columns_of = |wanted: Option<String>| {
            let is_wanted = move |of: Option<&TableReference>| {
                wanted.as_deref().is_none_or(|name| of.is_some_and(|of| of.table() == name))
            };
            let columns = all.iter().filter(move |(of, _)| is_wanted(*of));
            Vec::from_iter(columns.map(|(of, field)| (column(of, field.name()), field.name().clone())))
        };
        let is_plain = |options: &WildcardAdditionalOptions| *options == WildcardAdditionalOptions::default();
        for item in list {
            match item {
                SelectItem::Wildcard(options) if is_plain(&options) => items.extend(columns_of(None)),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options)
                    if is_plain(&options) =>
                {
                    match columns_of(Some(context.object_name(&name)?)) {
                        columns if columns.is_empty() => {
                            return plan_err!("RETURNING {name}.* names no table of the statement");
                        }
                        columns => items.extend(columns),
                    }
                }
                SelectItem::ExprWithAlias { expr, alias } => items.push((expr, context.host.name(&alias))),
                SelectItem::UnnamedExpr(expr) => {
                    let name = match &expr {
                        Expr::Identifier(name) => context.host.name(name),
                        Expr::CompoundIdentifier(parts) if let Some(name) = parts.last() => context.host.name(name),
                        other => other.to_string(),
                    };
                    items.push((expr, name));
                }
                other => return not_impl_err!("RETURNING {other}"),
            }
        }
        let mut mentioned = BTreeSet::new();
        for (expr, _) in &mut items {
            for_each_expr(expr, |expr| match expr {
                Expr::Identifier(name) => mentioned.extend([context.host.name(name)]),
                Expr::CompoundIdentifier(parts) => mentioned.extend(parts.last().map(|name| context.host.name(name))),
                _ => {}
            });
        }
        let joined = others.iter().filter(|(_, field)| mentioned.contains(field.name()));
        let joined = joined.map(|(of, field)| (of.cloned(), Arc::new(Field::clone(field).with_nullable(true))));
        let input = own.join(&DFSchema::new_with_metadata(joined.collect(), HashMap::<String, String>::new())?)?;
        let never_null = (0..table.fields.len()).filter(|&at| !table.fields[at].is_nullable()).collect();
        Ok(Self { items, alias: alias.to_owned(), input, own_columns: table.fields.len(), never_null })
    }

    /// What the statement's query must give besides.
    pub fn joined_columns(&self) -> Vec<Expr> {
        self.input.iter().skip(self.own_columns).map(|(of, field)| column(of, field.name())).collect()
    }

    /// The joined columns start at `first_joined` in the statement's batches.
    pub fn plan(self, context: &Context<'_>, first_joined: usize) -> Result<(Arc<Returning>, Option<Afterwards>)> {
        let Self { mut items, alias, input, own_columns, never_null } = self;
        let (joined, mut afterwards) = (first_joined..first_joined + input.fields().len() - own_columns, None);
        if items.iter().any(|(expr, _)| has_subquery(expr)) {
            if !joined.is_empty() {
                return not_impl_err!("RETURNING with both a subquery and a column of a joined table");
            }
            let whole_row = input.iter().map(|(of, field)| (column(of, field.name()), field.name().clone()));
            afterwards = Some(Afterwards { items: std::mem::replace(&mut items, whole_row.collect()), alias });
        }
        let (mut values, mut fields) = (Vec::new(), Vec::new());
        for (expr, name) in items {
            let value = context.compile(expr, &input)?;
            let is_never_null =
                value.downcast_ref::<Column>().is_some_and(|column| never_null.contains(&column.index()));
            fields.push(Field::new(name, value.data_type(input.as_arrow())?, !is_never_null));
            values.push(value);
        }
        let returning =
            Returning { input: input.inner().clone(), joined, values, output: Arc::new(Schema::new(fields)) };
        Ok((Arc::new(returning), afterwards))
    }
}

fn column(table: Option<&TableReference>, name: &str) -> Expr {
    table.map_or_else(|| Expr::Identifier(quoted(name)), |table| qualified(table.table(), name))
}

impl Afterwards {
    /// The subqueries see the tables as they were before the statement, as in PostgreSQL.
    pub async fn run(
        self,
        context: &Context<'_>,
        rows: SendableRecordBatchStream,
    ) -> Result<SendableRecordBatchStream> {
        let schema = rows.schema();
        let rows = Arc::new(ReadOnce { schema: schema.clone(), rows: Mutex::new(Some(rows)) });
        context.tables.set_target(Arc::new(StreamingTable::try_new(schema, vec![rows])?));
        let (values, names): (Vec<_>, Vec<_>) = self.items.into_iter().unzip();
        let frame = parse_query(&format!("SELECT 1 FROM {TARGET} AS {}", name_sql(&self.alias)))?;
        let from = frame.body.as_select().map(|select| select.from.clone()).unwrap_or_default();
        let plan = context.plan_sql(Statement::Query(select(values, |select| select.from = from)?)).await?;
        let mut batches = run(&writing_state(context), &plan).await?;

        let given = batches.schema();
        let fields = given.fields().iter().zip(names).map(|(field, name)| Field::clone(field).with_name(name));
        let schema = Arc::new(Schema::new(fields.collect::<Fields>()));
        let mut returned = Returned::new(schema.clone());
        while let Some(batch) = batches.try_next().await? {
            let batch = datafusion::arrow::array::RecordBatch::try_new(schema.clone(), batch.columns().to_vec())?;
            let budget = context.host.database.budget().clone();
            returned = blocking::spawn(move || returned.push(batch, &budget).map(|()| returned)).await?;
        }
        blocking::spawn(move || returned.into_stream()).await
    }
}

struct ReadOnce {
    schema: SchemaRef,
    rows: Mutex<Option<SendableRecordBatchStream>>,
}

impl std::fmt::Debug for ReadOnce {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("ReadOnce")
    }
}

impl PartitionStream for ReadOnce {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.rows.lock().take().unwrap_or_else(|| {
            let failure = not_impl_err!("a subquery in RETURNING that needs the changed rows twice");
            Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), stream::iter([failure])))
        })
    }
}
