//! Removing old date buckets.
//!
//! Results go first, then the legacy references to them, and registrations last. A registration is what leads to a
//! cell's store and to the references, so whatever a crash leaves is found by the next run.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use jiff::civil::Date;

use super::legacy;
use super::store::{ResultStore, date_of};
use crate::error::Result;
use crate::publish::layout::{Layout, Prefix, Registration, as_result_key, parse_date, results_folder};
use crate::publish::names::{Execution, Project};
use crate::publish::objects::ObjectStore;

const BATCH_OBJECTS: usize = 1000;

/// Which results to remove: those of one project whose day ended at least a given time ago.
///
/// ```
/// use overspill::publish::{Layout, Project, ResultStore, Retention};
/// use std::time::{Duration, SystemTime};
///
/// # let folder = tempfile::tempdir()?;
/// # let (url, budget) = (folder.path().to_str().unwrap(), overspill::Budget::default());
/// let long_ago = ResultStore::builder(url).layout(Layout::Dated).clock(|| SystemTime::UNIX_EPOCH).open(&budget)?;
/// let execution = Project::default().execution(1);
/// long_ago.register(&execution)?;
/// long_ago.publish_file(&execution.result("report")?, "txt", "old news".as_bytes())?;
///
/// let thirty_days = Retention::new(&Project::default(), Duration::from_secs(30 * 86_400));
/// assert_eq!(ResultStore::open(url, &budget)?.expire(&thirty_days)?.results, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Retention {
    project: Project,
    age: Duration,
    dry_run: bool,
}

impl Retention {
    /// With an age of 30 days, any run on 31 January keeps 1 January and removes 31 December.
    pub fn new(project: &Project, age: Duration) -> Self {
        Self { project: project.clone(), age, dry_run: false }
    }

    /// Reports what would be removed, and removes nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What [`ResultStore::expire`] removed, or in a dry run would have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expired {
    /// The paths or URLs of the date buckets that held anything.
    pub buckets: Vec<String>,
    /// The number of results.
    pub results: u64,
    /// Their total size.
    pub result_bytes: u64,
    /// The number of interrupted uploads.
    pub interrupted_uploads: u64,
    /// The number of legacy references.
    pub legacy_references: u64,
    /// The number of registrations.
    pub registrations: u64,
    /// The paths or URLs of registrations that could not be understood, and were kept.
    pub unreadable: Vec<String>,
}

impl ResultStore {
    /// Removes the old date buckets of the dated and cell layouts, with their registrations, legacy references and
    /// interrupted uploads. It touches only keys of exactly those shapes, and can be repeated after any failure.
    ///
    /// Reads each of the project's registrations and, if any has expired, each legacy reference in the store.
    pub fn expire(&self, retention: &Retention) -> Result<Expired> {
        let now = (self.settings.clock)();
        date_of(now)?;
        let first_kept = now.checked_sub(retention.age).and_then(|time| date_of(time).ok()).unwrap_or(Date::MIN);
        let topology = self.settings.topology.clone().unwrap_or_default();
        let environments = topology.environments().map(|env| format!("env={env}")).collect();
        let mut sweep = Sweep { home: &self.home, retention, first_kept, environments, report: Expired::default() };

        let mut urls: BTreeSet<_> = topology.stores().map(str::to_owned).collect();
        let executions = sweep.old_executions(&mut urls)?;
        sweep.dated_buckets()?;
        let mut stores = vec![self.home.clone()];
        for url in &urls {
            let store = self.objects(Some(url))?;
            if stores.iter().all(|known| known.address() != store.address()) {
                stores.push(store);
            }
        }
        stores.iter().try_for_each(|store| sweep.cell_buckets(store))?;
        if !executions.is_empty() {
            sweep.legacy_references(&executions)?;
            sweep.registrations(&executions)?;
        }
        Ok(sweep.report)
    }
}

struct Sweep<'a> {
    home: &'a ObjectStore,
    retention: &'a Retention,
    first_kept: Date,
    /// The `env=` folders to sweep. Another environment may share a store, and keep its results longer.
    environments: BTreeSet<String>,
    report: Expired,
}

impl Sweep<'_> {
    fn is_old(&self, date: Option<Date>) -> bool {
        date.is_some_and(|date| date < self.first_kept)
    }

    /// Also adds the stores that hold their results to `urls`.
    fn old_executions(&mut self, urls: &mut BTreeSet<String>) -> Result<HashSet<Execution>> {
        let (home, project) = (self.home, &self.retention.project);
        let mut old = HashSet::new();
        read_all(
            home,
            &Registration::folder(project),
            |key| Registration::execution_at(project, key),
            |key, id, bytes| match Registration::decode(bytes, &id, key) {
                Ok(record) if self.is_old(record.prefix.date) => {
                    urls.extend(record.store);
                    if record.prefix.layout == Layout::Cell {
                        self.environments.extend(record.prefix.folder.split('/').nth(1).map(str::to_owned));
                    }
                    old.insert(id);
                }
                Ok(_) => {}
                Err(_) => self.report.unreadable.push(home.url(key)),
            },
        )?;
        self.report.unreadable.sort();
        Ok(old)
    }

    fn dated_buckets(&mut self) -> Result<()> {
        let (home, results) = (self.home, results_folder(&self.retention.project));
        let digits = |len| move |name: &str| name.len() == len && name.bytes().all(|byte| byte.is_ascii_digit());
        let last_year = self.first_kept.year();
        let is_year = |name: &str| digits(4)(name) && name.parse().is_ok_and(|year: i16| year <= last_year);
        let years = subfolders(home, std::slice::from_ref(&results), is_year)?;
        let months = subfolders(home, &years, digits(2))?;
        for day in subfolders(home, &months, digits(2))? {
            if self.is_old(parse_date(&day[results.len() + 1..].replace('/', "-"))) {
                self.bucket(home, &day)?;
            }
        }
        Ok(())
    }

    fn cell_buckets(&mut self, store: &ObjectStore) -> Result<()> {
        let mut folders = subfolders(store, &["noetl".to_owned()], |name| self.environments.contains(name))?;
        for label in ["region=", "cell=", "shard="] {
            folders = subfolders(store, &folders, |name| name.starts_with(label))?;
        }
        let (tenant, name) = (self.retention.project.tenant(), self.retention.project.name());
        folders.iter_mut().for_each(|shard| *shard = format!("{shard}/tenant={tenant}/project={name}"));
        // A name too long for this layout has nothing in it.
        folders.retain(|folder| store.check_key(folder).is_ok());
        let days = subfolders(store, &folders, |name| self.is_old(name.strip_prefix("date=").and_then(parse_date)))?;
        days.iter().try_for_each(|day| self.bucket(store, day))
    }

    fn bucket(&mut self, store: &ObjectStore, folder: &str) -> Result<()> {
        let (project, first_kept) = (&self.retention.project, self.first_kept);
        let has_expired = |key: &str| {
            let prefix = Prefix::of_key(project, &as_result_key(key));
            prefix.and_then(|prefix| prefix.date).is_some_and(|date| date < first_kept)
        };
        let uploads_before = self.report.interrupted_uploads;
        self.leftovers(store, folder, has_expired)?;
        let (mut batch, mut held_anything) = (Vec::new(), uploads_before != self.report.interrupted_uploads);
        for object in store.list(folder)? {
            let object = object?;
            if has_expired(&object.key) {
                held_anything = true;
                if as_result_key(&object.key) == object.key {
                    self.report.results += 1;
                    self.report.result_bytes += object.size_bytes;
                }
                batch.push(object.key);
            }
            if batch.len() == BATCH_OBJECTS {
                self.delete(store, &std::mem::take(&mut batch))?;
            }
        }
        self.delete(store, &batch)?;
        if held_anything {
            self.report.buckets.push(store.url(folder));
            if !self.retention.dry_run {
                store.prune(folder);
            }
        }
        Ok(())
    }

    fn legacy_references(&mut self, old: &HashSet<Execution>) -> Result<()> {
        let mut keys = Vec::new();
        read_all(
            self.home,
            legacy::FOLDER,
            |key| legacy::is_key(key).then_some(()),
            |key, (), bytes| {
                if legacy::decode(bytes, key).is_ok_and(|name| old.contains(name.execution())) {
                    keys.push(key.to_owned());
                }
            },
        )?;
        self.report.legacy_references = keys.len() as u64;
        self.delete(self.home, &keys)
    }

    fn registrations(&mut self, old: &HashSet<Execution>) -> Result<()> {
        let project = &self.retention.project;
        let is_old = |key: &str| Registration::execution_at(project, key).is_some_and(|id| old.contains(&id));
        self.leftovers(self.home, &Registration::folder(project), is_old)?;
        self.report.registrations = old.len() as u64;
        self.delete(self.home, &old.iter().map(Registration::key).collect::<Vec<_>>())
    }

    fn leftovers(&mut self, store: &ObjectStore, folder: &str, is_old: impl Fn(&str) -> bool) -> Result<()> {
        for leftover in store.leftovers(folder)?.iter().filter(|leftover| is_old(leftover.target())) {
            self.report.interrupted_uploads += 1;
            if !self.retention.dry_run {
                store.discard(leftover)?;
            }
        }
        Ok(())
    }

    fn delete(&self, store: &ObjectStore, keys: &[String]) -> Result<()> {
        if self.retention.dry_run { Ok(()) } else { store.delete(keys) }
    }
}

/// The folders directly below any of `parents` whose names are `wanted`.
fn subfolders(store: &ObjectStore, parents: &[String], wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for parent in parents {
        found.extend(store.folders(parent)?.iter().filter(|name| wanted(name)).map(|name| format!("{parent}/{name}")));
    }
    Ok(found)
}

/// Reads each small object below `folder` whose key `recognise` accepts.
fn read_all<T>(
    store: &ObjectStore,
    folder: &str,
    recognise: impl Fn(&str) -> Option<T>,
    mut visit: impl FnMut(&str, T, &[u8]),
) -> Result<()> {
    let mut objects = store.list(folder)?.peekable();
    while objects.peek().is_some() {
        let batch = objects.by_ref().take(BATCH_OBJECTS).collect::<Result<Vec<_>>>()?;
        let (meanings, keys): (Vec<_>, Vec<_>) =
            batch.into_iter().filter_map(|object| Some((recognise(&object.key)?, object.key))).unzip();
        for ((key, meaning), bytes) in keys.iter().zip(meanings).zip(store.get_each(&keys)?) {
            if let Some(bytes) = bytes {
                visit(key, meaning, &bytes);
            }
        }
    }
    Ok(())
}
