//! The tables, views and collections of one snapshot, as DataFusion's planner takes them.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::{internal_datafusion_err, plan_err};
use datafusion::datasource::ViewTable;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use overspill::TransactionSnapshot;
use parking_lot::Mutex;

use super::provider::Provider;
use super::relations::{Relations, Stored};
use crate::blocking::{self, CancelOnDrop};
use crate::collection::{CollectionSource, ColumnCache};
use crate::error::OrSqlError;
use crate::format::ViewDefinition;
use crate::scan::{ComputedIndex, Source};
use crate::table::{Store, StoredTable, TableSource, View};

/// The name under which a statement's query finds the table that the statement changes.
pub(crate) const TARGET: &str = "overspill_target";
/// Each view within a view is planned further down the stack.
const MOST_NESTED_VIEWS: usize = 32;

/// Plans the SQL that is stored in a definition.
#[async_trait]
pub(crate) trait StoredSql: Debug + Send + Sync {
    async fn view(&self, tables: Arc<Tables>, view: &ViewDefinition) -> Result<LogicalPlan>;

    fn computed_indexes(&self, tables: Arc<Tables>, table: &StoredTable) -> Result<Vec<ComputedIndex>>;
}

/// Calls that are not `async` and return a `Result` may block.
#[derive(Debug)]
pub(crate) struct Tables {
    pub relations: Arc<Relations>,
    planner: Arc<dyn StoredSql>,
    columns: Arc<ColumnCache>,
    batch_bytes: usize,
    target: Mutex<Option<Arc<dyn TableProvider>>>,
    /// So that a view which is named twice is planned once.
    views: Mutex<HashMap<String, Arc<dyn TableProvider>>>,
    enclosing_views: usize,
}

impl Tables {
    pub fn new(
        relations: Arc<Relations>,
        planner: Arc<dyn StoredSql>,
        columns: Arc<ColumnCache>,
        batch_bytes: usize,
    ) -> Self {
        Self {
            relations,
            planner,
            columns,
            batch_bytes,
            target: Mutex::default(),
            views: Mutex::default(),
            enclosing_views: 0,
        }
    }

    fn over(&self, relations: Arc<Relations>) -> Self {
        Self::new(relations, self.planner.clone(), self.columns.clone(), self.batch_bytes)
    }

    /// As a durable view sees them, to which a temporary table means nothing.
    pub fn only_durable(&self) -> Self {
        self.over(Arc::new(self.relations.only_durable()))
    }

    pub fn find(&self, name: &str) -> Result<Option<Stored>> {
        self.relations.find(name)
    }

    pub fn snapshot(&self, store: Store) -> Result<&TransactionSnapshot> {
        self.relations.snapshots.of(store).ok_or_else(|| internal_datafusion_err!("there are no temporary tables"))
    }

    /// Of all that a query can read.
    pub fn names(&self) -> Result<Vec<String>> {
        let mut names = self.relations.snapshots.durable.collection_names().or_sql_error()?;
        let readable = self.relations.all()?.into_iter().filter(|(_, stored)| !matches!(stored, Stored::Sequence(..)));
        names.extend(readable.map(|(name, _)| name));
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    pub async fn open(self: &Arc<Self>, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let (tables, owned_name) = (self.clone(), name.to_owned());
        Ok(Some(match blocking::spawn(move || tables.find(&owned_name)).await? {
            None => return Ok(None),
            Some(Stored::Table(table)) => self.table(table, View::Query)?,
            Some(Stored::View(store, view)) => self.view(name, store, &view).await?,
            Some(Stored::Sequence(..)) => return plan_err!("{name:?} is a sequence; read it with nextval or currval"),
            Some(Stored::Collection(handle)) => {
                let (snapshot, columns) = (self.relations.snapshots.durable.clone(), self.columns.clone());
                let (name, cancel) = (name.to_owned(), CancelOnDrop::default());
                let token = cancel.token();
                let source = blocking::spawn(move || CollectionSource::open(snapshot, &name, handle, columns, token));
                self.provider(Arc::new(source.await?))
            }
        }))
    }

    /// It does not block.
    pub fn table(self: &Arc<Self>, table: Arc<StoredTable>, view: View) -> Result<Arc<dyn TableProvider>> {
        let computed =
            if table.derived.is_empty() { Vec::new() } else { self.planner.computed_indexes(self.clone(), &table)? };
        let snapshot = self.snapshot(table.store)?.clone();
        Ok(self.provider(Arc::new(TableSource::new(table, snapshot, view, computed))))
    }

    async fn view(&self, name: &str, store: Store, view: &ViewDefinition) -> Result<Arc<dyn TableProvider>> {
        if let Some(planned) = self.views.lock().get(name) {
            return Ok(planned.clone());
        }
        if self.enclosing_views == MOST_NESTED_VIEWS {
            return plan_err!("views are nested more than {MOST_NESTED_VIEWS} deep, at {name:?}");
        }
        let inner = if store == Store::Durable { self.only_durable() } else { self.over(self.relations.clone()) };
        let inner = Arc::new(Self { enclosing_views: self.enclosing_views + 1, ..inner });
        let plan = self.planner.view(inner, view).await?;
        let provider: Arc<dyn TableProvider> = Arc::new(ViewTable::new(plan, Some(view.query.clone())));
        self.views.lock().insert(name.to_owned(), provider.clone());
        Ok(provider)
    }

    fn provider(&self, source: Arc<dyn Source>) -> Arc<dyn TableProvider> {
        Arc::new(Provider { source, batch_bytes: self.batch_bytes })
    }

    /// For what is planned from now on.
    pub fn set_target(&self, provider: Arc<dyn TableProvider>) {
        *self.target.lock() = Some(provider);
    }

    pub(super) fn target(&self) -> Option<Arc<dyn TableProvider>> {
        self.target.lock().clone()
    }
}
