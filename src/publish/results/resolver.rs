//! Registering executions, and the one way from an execution to its prefix: a record that the caller holds, else one
//! lookup, else the flat prefix and, given a topology, the days of its cell.

use std::sync::Arc;

use super::store::{ResultStore, date_of};
use crate::error::{Error, ErrorKind, Result};
use crate::publish::layout::{Layout, Prefix, Registration, cell_folder, parse_date};
use crate::publish::names::{Execution, Placement};
use crate::publish::objects::{Address, Created, ObjectStore};

/// What the caller is about to do, which decides what a missing record and a failed lookup mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    Delete,
}

pub(super) struct Resolved {
    pub(super) objects: ObjectStore,
    pub(super) prefix: Prefix,
    /// Why a read did without the registration.
    pub(super) lookup_error: Option<Arc<Error>>,
    /// Where else the results may be: known only if there is a topology, and no registration.
    pub(super) cell: Option<Placement>,
}

impl ResultStore {
    /// Fixes the prefix of an execution's results, in the store's layout and with today's date in UTC.
    ///
    /// If it is registered already, by any process on any day, the stored registration is returned. An execution that
    /// has results under the flat prefix stays flat. Costs one request, and up to three the first time.
    pub fn register(&self, execution: &Execution) -> Result<Registration> {
        self.register_as(execution, self.layout())
    }

    /// [`register`](Self::register) with a layout for this execution alone.
    pub fn register_as(&self, execution: &Execution, layout: Layout) -> Result<Registration> {
        let mut wanted = Registration::flat(execution);
        let today = || date_of((self.settings.clock)());
        match layout {
            Layout::Flat => {}
            Layout::Dated => wanted.prefix = Prefix::dated(execution, today()?),
            Layout::Cell => {
                let placement = self.settings.topology.clone().unwrap_or_default().place(execution);
                wanted.prefix = Prefix::cell(execution, today()?, &placement);
                let address = placement.store().map(Address::parse).transpose()?;
                wanted.store = address.filter(|address| address != self.home.address()).map(|url| url.to_string());
            }
        }
        self.objects(wanted.store.as_deref())?.check_key(&wanted.prefix.folder)?;
        self.register_once(wanted)
    }

    /// Gives the execution `child_id` its parent's prefix, so that both are listed, deleted and expired together.
    ///
    /// Fails with [`ErrorKind::AlreadyExists`] if the child has another prefix already.
    pub fn register_child(&self, parent: &Registration, child_id: i64) -> Result<Registration> {
        let wanted = Registration { execution: parent.execution.project().execution(child_id), ..parent.clone() };
        let stored = self.register_once(wanted.clone())?;
        if stored == wanted {
            return Ok(stored);
        }
        let message = format!("execution {child_id} already has the prefix {}, not its parent's", stored.prefix());
        Err(Error::new(ErrorKind::AlreadyExists, message))
    }

    /// An execution's registration, if it has one. Costs one request, or none if this handle is holding it.
    pub fn registration(&self, execution: &Execution) -> Result<Option<Registration>> {
        if let Some(held) = self.held.as_deref().filter(|held| held.execution == *execution) {
            return Ok(Some(held.clone()));
        }
        let key = Registration::key(execution);
        self.home.get(&key)?.map(|bytes| Registration::decode(&bytes, execution, &self.home.url(&key))).transpose()
    }

    pub(super) fn resolve(&self, execution: &Execution, access: Access) -> Result<Resolved> {
        let flat = || Registration::flat(execution);
        let (registration, lookup_error) = match self.registration(execution) {
            // The record keeps a later or concurrent registration from stranding what is written now.
            Ok(None) if access == Access::Write => (Some(self.create_record(flat())?), None),
            Ok(registration) => (registration, None),
            Err(error) if access == Access::Read => (None, Some(Arc::new(error))),
            Err(error) => return Err(error),
        };
        let topology = self.settings.topology.as_ref().filter(|_| registration.is_none());
        let Registration { store, prefix, .. } = registration.unwrap_or_else(flat);
        let cell = topology.map(|topology| topology.place(execution));
        Ok(Resolved { objects: self.objects(store.as_deref())?, prefix, lookup_error, cell })
    }

    /// The prefixes that an execution may have in [`Resolved::cell`], newest first. Its name gives all but the day.
    pub(super) fn cell_prefixes(&self, resolved: &Resolved) -> Result<Vec<Resolved>> {
        let Some(placement) = &resolved.cell else { return Ok(Vec::new()) };
        let (objects, execution) = (self.objects(placement.store())?, &resolved.prefix.owner);
        let folder = cell_folder(execution.project(), placement);
        // A name too long for this layout has nothing in it.
        let days = if objects.check_key(&folder).is_ok() { objects.folders(&folder)? } else { Vec::new() };
        let on = |date| Resolved {
            objects: objects.clone(),
            prefix: Prefix::cell(execution, date, placement),
            lookup_error: resolved.lookup_error.clone(),
            cell: None,
        };
        Ok(days.iter().rev().filter_map(|day| parse_date(day.strip_prefix("date=")?)).map(on).collect())
    }

    fn register_once(&self, wanted: Registration) -> Result<Registration> {
        if let Some(stored) = self.registration(&wanted.execution)? {
            return Ok(stored);
        }
        let flat = Registration::flat(&wanted.execution);
        let stays_flat = wanted != flat && self.has_results(&flat.prefix)?;
        self.create_record(if stays_flat { flat } else { wanted })
    }

    /// Another program may have written results without a record.
    fn has_results(&self, prefix: &Prefix) -> Result<bool> {
        for object in self.home.list(&prefix.folder)? {
            if prefix.result_at(&object?.key).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn create_record(&self, wanted: Registration) -> Result<Registration> {
        let key = Registration::key(&wanted.execution);
        match self.home.create(&key, format!("{wanted}\n"))? {
            Created::Ours => Ok(wanted),
            Created::Theirs(bytes) => Registration::decode(&bytes, &wanted.execution, &self.home.url(&key)),
        }
    }
}
