//! Finding, listing and deleting results, whatever their format.

use std::sync::Arc;

use super::resolver::{Access, Resolved};
use super::store::ResultStore;
use crate::error::{Error, ErrorKind, Result};
use crate::publish::layout::{Registration, as_result_key};
use crate::publish::names::{Coordinates, Execution, Project, Reference};
use crate::publish::objects::{Object, ObjectStore};

/// A published result, and where its bytes are.
#[derive(Clone, Debug)]
pub struct Location {
    name: Coordinates,
    pub(super) objects: ObjectStore,
    pub(super) object: Object,
    lookup_error: Option<Arc<Error>>,
}

impl Location {
    /// The result's name.
    pub fn name(&self) -> &Coordinates {
        &self.name
    }

    /// Its key within its store.
    pub fn key(&self) -> &str {
        &self.object.key
    }

    /// Its path or `s3://` URL, for other programs to read.
    pub fn url(&self) -> String {
        self.objects.url(&self.object.key)
    }

    /// The size of its file.
    pub fn size_bytes(&self) -> u64 {
        self.object.size_bytes
    }

    /// Why the execution's registration could not be read, if this was found without it.
    pub fn lookup_error(&self) -> Option<&Error> {
        self.lookup_error.as_deref()
    }
}

/// The results of one execution.
#[derive(Clone, Debug)]
pub struct Listing {
    results: Vec<Location>,
    lookup_error: Option<Arc<Error>>,
}

impl Listing {
    /// The results, in the order of their coordinates.
    pub fn results(&self) -> &[Location] {
        &self.results
    }

    /// Why the execution's registration could not be read, if the listing did without it. It may then be missing
    /// results.
    pub fn lookup_error(&self) -> Option<&Error> {
        self.lookup_error.as_deref()
    }
}

impl Resolved {
    pub(super) fn location(&self, name: Coordinates, object: Object) -> Location {
        Location { name, objects: self.objects.clone(), object, lookup_error: self.lookup_error.clone() }
    }

    /// The results at or below `folder`, in no order.
    fn results(&self, folder: &str) -> Result<Vec<Location>> {
        let mut results = Vec::new();
        for object in self.objects.list(folder)? {
            let object = object?;
            results.extend(self.prefix.result_at(&object.key).map(|name| self.location(name, object)));
        }
        Ok(results)
    }

    /// A child's folder can also hold its parent's results, of a step named `children`.
    fn covers(&self, execution: &Execution, name: &Coordinates) -> bool {
        *execution == self.prefix.owner || execution == name.execution()
    }

    /// A name does not say its file's extension, so finding the file takes a listing.
    pub(super) fn files_of(&self, name: &Coordinates) -> Result<Vec<Location>> {
        let mut results = self.results(&self.prefix.attempts_folder(name))?;
        results.retain(|result| result.name == *name);
        sort(&mut results);
        Ok(results)
    }

    fn file_of(&self, name: &Coordinates) -> Result<Option<Location>> {
        Ok(self.files_of(name)?.into_iter().next())
    }

    fn delete(&self, name: &Coordinates) -> Result<bool> {
        let files = self.files_of(name)?;
        self.objects.delete(files.iter().map(Location::key).chain([&*self.prefix.extension_key(name)]))?;
        Ok(!files.is_empty())
    }

    fn delete_execution(&self, execution: &Execution) -> Result<u64> {
        let folder = self.prefix.folder_of(execution);
        let is_ours =
            |key: &str| self.prefix.result_at(&as_result_key(key)).is_some_and(|name| self.covers(execution, &name));
        for leftover in self.objects.leftovers(&folder)?.iter().filter(|leftover| is_ours(leftover.target())) {
            self.objects.discard(leftover)?;
        }
        let mut keys = self.objects.list(&folder)?.map(|object| Ok(object?.key)).collect::<Result<Vec<_>>>()?;
        keys.retain(|key| is_ours(key));
        self.objects.delete(&keys)?;
        Ok(keys.iter().filter_map(|key| self.prefix.result_at(key)).count() as u64)
    }
}

fn sort(results: &mut [Location]) {
    results.sort_by(|a, b| (&a.name, &a.object).cmp(&(&b.name, &b.object)));
}

impl ResultStore {
    /// Finds a result, or fails with [`ErrorKind::NotFound`]. Costs a lookup and one small listing.
    ///
    /// Without a registration, it tries the flat prefix, and then the cell if there is a
    /// [topology](super::ResultStoreBuilder::topology). If the lookup fails it does the same, and what it finds has a
    /// [`Location::lookup_error`]. If that is nothing, the error has the lookup's kind: the result may well exist.
    pub fn locate(&self, name: impl Into<Reference>) -> Result<Location> {
        let name = self.coordinates(name.into())?;
        let resolved = self.resolve(name.execution(), Access::Read)?;
        let first = resolved.file_of(&name);
        // Also after an error, since a cell's store may be up while the home store is down.
        if !matches!(first, Ok(Some(_))) {
            for day in self.cell_prefixes(&resolved)? {
                if let Some(location) = day.file_of(&name)? {
                    return Ok(location);
                }
            }
        }
        first?.ok_or_else(|| {
            let cell = resolved.cell.map_or(String::new(), |place| format!(" or in the cell {:?}", place.cell()));
            let (kind, message) = match &resolved.lookup_error {
                None => (ErrorKind::NotFound, format!("there is no result {name} in {}{cell}", self.home.address())),
                Some(error) => {
                    (error.kind(), format!("{name} is not under the flat prefix{cell}, and its lookup failed: {error}"))
                }
            };
            Error::new(kind, message)
        })
    }

    /// Lists an execution's results. Those of its children are included, unless it is itself a child.
    /// Costs a lookup, and one request for each thousand objects.
    pub fn list(&self, execution: &Execution) -> Result<Listing> {
        let resolved = self.resolve(execution, Access::Read)?;
        let mut results = Vec::new();
        for place in self.cell_prefixes(&resolved)?.iter().chain([&resolved]) {
            results.extend(place.results(&place.prefix.folder_of(execution))?);
        }
        results.retain(|result| resolved.covers(execution, &result.name));
        sort(&mut results);
        Ok(Listing { results, lookup_error: resolved.lookup_error })
    }

    /// Lists a project's registered executions, in order. Costs one request for each thousand.
    pub fn executions(&self, project: &Project) -> Result<Vec<Execution>> {
        let mut executions = Vec::new();
        for object in self.home.list(&Registration::folder(project))? {
            executions.extend(Registration::execution_at(project, &object?.key));
        }
        executions.sort();
        Ok(executions)
    }

    /// Deletes a result, and says whether it existed. Fails if the lookup does. Costs a lookup, a small listing and one
    /// deletion.
    pub fn delete(&self, name: &Coordinates) -> Result<bool> {
        let resolved = self.resolve(name.execution(), Access::Delete)?;
        let days = self.cell_prefixes(&resolved)?;
        days.iter().chain([&resolved]).try_fold(false, |existed, place| Ok(place.delete(name)? || existed))
    }

    /// Deletes the results that [`list`](Self::list) gives and what their interrupted uploads left, and returns how
    /// many results there were. The registration stays. Fails if the lookup does. Costs three
    /// requests for each thousand objects.
    pub fn delete_execution(&self, execution: &Execution) -> Result<u64> {
        let resolved = self.resolve(execution, Access::Delete)?;
        self.cell_prefixes(&resolved)?.iter().chain([&resolved]).map(|place| place.delete_execution(execution)).sum()
    }
}
