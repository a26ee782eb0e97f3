//! The handle to a store of results, and its settings.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use parking_lot::Mutex;

use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::publish::layout::{Layout, Registration, check_extension};
use crate::publish::names::Topology;
use crate::publish::objects::{Address, ObjectStore, S3Options};

const DATED_VARIABLE: &str = "STORAGE_DATE_LAYOUT_ENABLED";

type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;

/// Published results in a local folder or on S3. Clones share their connections.
///
/// Calls block, and are safe to make from inside a tokio runtime. See the [module](crate::publish) for an example.
#[derive(Clone, Debug)]
pub struct ResultStore {
    /// Holds the registrations, and every result that is not in a cell with a store of its own.
    pub(super) home: ObjectStore,
    pub(super) settings: Arc<Settings>,
    pub(super) held: Option<Arc<Registration>>,
}

pub(super) struct Settings {
    pub(super) layout: Layout,
    pub(super) topology: Option<Topology>,
    pub(super) clock: Clock,
    pub(super) extension: String,
    pub(super) budget: Budget,
    s3: Option<S3Options>,
    cell_stores: Mutex<HashMap<String, ObjectStore>>,
}

impl ResultStore {
    /// Opens the store at `url` with default settings. See [`builder`](Self::builder).
    pub fn open(url: &str, budget: &Budget) -> Result<Self> {
        Self::builder(url).open(budget)
    }

    /// Settings for the store at `url`: a folder's path, `file:///PATH` or `s3://BUCKET[/PREFIX]`.
    pub fn builder(url: &str) -> ResultStoreBuilder {
        ResultStoreBuilder {
            url: url.to_owned(),
            layout: None,
            topology: None,
            s3: None,
            clock: Arc::new(SystemTime::now),
            extension: "overspill".to_owned(),
        }
    }

    /// A handle that trusts `registration` for its execution, and so makes no lookup for it.
    #[must_use]
    pub fn holding(&self, registration: &Registration) -> Self {
        Self { held: Some(Arc::new(registration.clone())), ..self.clone() }
    }

    /// The layout that [`register`](Self::register) gives a new execution.
    pub fn layout(&self) -> Layout {
        self.settings.layout
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.settings.budget
    }

    /// A cell's store, or the home store for `None`.
    pub(super) fn objects(&self, url: Option<&str>) -> Result<ObjectStore> {
        let Some(url) = url else { return Ok(self.home.clone()) };
        let mut stores = self.settings.cell_stores.lock();
        if !stores.contains_key(url) {
            stores.insert(url.to_owned(), ObjectStore::open(url, self.settings.s3.as_ref())?);
        }
        Ok(stores[url].clone())
    }
}

/// The day in UTC.
pub(super) fn date_of(time: SystemTime) -> Result<Date> {
    let date = Timestamp::try_from(time).map(|time| Offset::UTC.to_datetime(time).date());
    date.ok().filter(|date| date.year() >= 0).ok_or_else(|| Error::invalid("the clock is outside the years 0 to 9999"))
}

/// Settings for a [`ResultStore`].
#[derive(Clone)]
#[must_use]
pub struct ResultStoreBuilder {
    url: String,
    layout: Option<Layout>,
    topology: Option<Topology>,
    s3: Option<S3Options>,
    clock: Clock,
    extension: String,
}

impl ResultStoreBuilder {
    /// The layout of executions registered from now on. The default is cell if there is a topology, else dated if the
    /// environment has `STORAGE_DATE_LAYOUT_ENABLED=true`, else flat. Readers need not know it.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// Where the cell layout puts each shard. Readers need it only for an execution that has no registration: they then
    /// search its cell too, at the cost of a listing for each day on which its shard has results of the project.
    pub fn topology(self, topology: Topology) -> Self {
        Self { topology: Some(topology), ..self }
    }

    /// How to reach S3. The default is [`S3Options::from_env`].
    pub fn s3(self, options: S3Options) -> Self {
        Self { s3: Some(options), ..self }
    }

    /// The clock that dates registrations and measures age for retention. The default is the system's.
    pub fn clock(self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// The extension of the files that are sealed from now on. The default is `overspill`. Readers need not know it.
    pub fn extension(self, extension: &str) -> Self {
        Self { extension: extension.to_owned(), ..self }
    }

    /// Checks the settings, S3's credentials included. Makes no request; a folder is created by the first write.
    pub fn open(self, budget: &Budget) -> Result<ResultStore> {
        let Self { url, layout, topology, s3, clock, extension } = self;
        check_extension(&extension)?;
        let layout = match (layout, &topology) {
            (Some(layout), _) => layout,
            (None, Some(_)) => Layout::Cell,
            (None, None) => layout_from_env()?,
        };
        topology.iter().flat_map(Topology::stores).try_for_each(|url| Address::parse(url).map(drop))?;
        let home = ObjectStore::open(&url, s3.as_ref())?;
        let (budget, cell_stores) = (budget.clone(), Mutex::default());
        let settings = Arc::new(Settings { layout, topology, clock, extension, budget, s3, cell_stores });
        Ok(ResultStore { home, settings, held: None })
    }
}

fn layout_from_env() -> Result<Layout> {
    let value = std::env::var_os(DATED_VARIABLE).unwrap_or_default();
    match value.to_string_lossy().to_ascii_lowercase().trim() {
        "true" | "1" => Ok(Layout::Dated),
        "false" | "0" | "" => Ok(Layout::Flat),
        _ => Err(Error::invalid(format!("{DATED_VARIABLE} is {value:?}, and must be true or false"))),
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("layout", &self.layout).finish_non_exhaustive()
    }
}

impl fmt::Debug for ResultStoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultStoreBuilder")
            .field("url", &self.url)
            .field("layout", &self.layout)
            .finish_non_exhaustive()
    }
}
