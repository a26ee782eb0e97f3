//! Lays a snapshot's tables over the default schema of a connection's own catalog, which has its files.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, CatalogProviderList, SchemaProvider, TableProvider};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;

use super::relations::Stored;
use super::tables::{TARGET, Tables};
use crate::blocking;
use crate::table::Store;

pub(crate) fn overlay(state: &mut SessionState, tables: Arc<Tables>) {
    let options = &state.config_options().catalog;
    let place = Arc::new(Place { catalog: options.default_catalog.clone(), schema: options.default_schema.clone() });
    state.register_catalog_list(Arc::new(Overlay { base: state.catalog_list().clone(), tables, place }));
}

#[derive(Debug)]
struct Place {
    catalog: String,
    schema: String,
}

#[derive(Debug)]
struct Overlay<T: ?Sized> {
    base: Arc<T>,
    tables: Arc<Tables>,
    place: Arc<Place>,
}

impl<T: ?Sized> Overlay<T> {
    fn over<U: ?Sized>(&self, base: Arc<U>) -> Arc<Overlay<U>> {
        Arc::new(Overlay { base, tables: self.tables.clone(), place: self.place.clone() })
    }
}

impl CatalogProviderList for Overlay<dyn CatalogProviderList> {
    fn register_catalog(&self, name: String, catalog: Arc<dyn CatalogProvider>) -> Option<Arc<dyn CatalogProvider>> {
        self.base.register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        self.base.catalog_names()
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        let base = self.base.catalog(name)?;
        Some(if name == self.place.catalog { self.over(base) } else { base })
    }
}

impl CatalogProvider for Overlay<dyn CatalogProvider> {
    fn schema_names(&self) -> Vec<String> {
        self.base.schema_names()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let base = self.base.schema(name)?;
        Some(if name == self.place.schema { self.over(base) } else { base })
    }
}

#[async_trait]
impl SchemaProvider for Overlay<dyn SchemaProvider> {
    /// This call cannot fail, so a catalog that cannot be read is listed as one name, whose lookup gives the error.
    fn table_names(&self) -> Vec<String> {
        let mut names = blocking::in_place(|| self.tables.names()).unwrap_or_else(|_| vec![UNREADABLE.to_owned()]);
        names.extend(self.base.table_names());
        names.sort_unstable();
        names.dedup();
        names
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if let Some(target) = self.tables.target().filter(|_| name == TARGET) {
            return Ok(Some(target));
        }
        self.fail_if_unreadable(name).await?;
        match self.tables.open(name).await? {
            Some(provider) => Ok(Some(provider)),
            None => self.base.table(name).await,
        }
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        self.fail_if_unreadable(name).await?;
        let (tables, owned_name) = (self.tables.clone(), name.to_owned());
        match blocking::spawn(move || tables.find(&owned_name)).await? {
            Some(Stored::View(..)) => Ok(Some(TableType::View)),
            Some(stored) if stored.store() == Store::Temporary => Ok(Some(TableType::Temporary)),
            Some(_) => Ok(Some(TableType::Base)),
            None => self.base.table_type(name).await,
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        self.base.table_exist(name) || blocking::in_place(|| !matches!(self.tables.find(name), Ok(None)))
    }
}

const UNREADABLE: &str = "overspill_unreadable";

impl Overlay<dyn SchemaProvider> {
    async fn fail_if_unreadable(&self, name: &str) -> Result<()> {
        let tables = self.tables.clone();
        if name == UNREADABLE { blocking::spawn(move || tables.names().map(drop)).await } else { Ok(()) }
    }
}
