//! Checking a joining worker against those that already run.

use std::collections::BTreeMap;
use std::time::Duration;

use super::tie::vacant;
use crate::cluster::nats::Link;
use crate::cluster::shard::{Probe, Root};
use crate::cluster::status::{ProbeReply, Report, ask, gather, probe_subject};
use crate::cluster::{Settings, State};
use crate::error::{Error, Result};
use crate::publish::objects::ObjectStore;

/// How long a worker that listens but is silent, as a paused one is, holds up the start.
const SILENCE_LIMIT: Duration = Duration::from_secs(2);

pub(super) struct Peers<'a> {
    pub(super) link: &'a Link,
    pub(super) settings: &'a Settings,
    pub(super) shared_settings: &'a BTreeMap<String, String>,
    pub(super) store: &'a ObjectStore,
}

/// One that has not started may be about to be refused itself.
fn is_member(report: &Report) -> bool {
    !matches!(report.status.state, State::Init | State::Shutdown)
}

impl Peers<'_> {
    /// Compares with a running worker, if one answers, and says whether one did. It creates no store.
    pub(super) fn check_members(&self) -> Result<bool> {
        let shared = self.shared_settings.clone();
        let enough = move |report: &Report| is_member(report) || report.settings == shared;
        let reports = gather(self.link, &self.settings.name, SILENCE_LIMIT, enough)?;
        let Some(member) = reports.into_iter().find(is_member) else { return Ok(false) };
        self.compare(&member, Root::read(self.store)?.as_ref())?;
        // A copy of the store has the same ID, but not what was just written here.
        let (subject, wait) = (probe_subject(&self.settings.name), SILENCE_LIMIT);
        match Probe::during(self.store, |probe| ask(self.link, subject, &probe, wait))? {
            Some(ProbeReply { found: false }) => Err(Error::invalid(format!(
                "{} is a copy of the store that the running workers of the cluster {:?} use{}; stop them all first",
                self.store.address(),
                self.settings.name,
                member.address.map_or(String::new(), |address| format!(", {address}"))
            ))),
            _ => Ok(true),
        }
    }

    /// Compares with those that start at the same time. Each answers before it asks, so of two at least one sees the
    /// other.
    pub(super) fn check_starters(&self, root: &Root) -> Result<()> {
        let reports = gather(self.link, &self.settings.name, self.settings.heartbeat / 8, |_| false)?;
        reports.iter().try_for_each(|report| self.compare(report, Some(root)))
    }

    fn compare(&self, other: &Report, root: Option<&Root>) -> Result<()> {
        let name = &self.settings.name;
        if Some(&other.root) != root {
            let theirs = other.root.name_at(other.address.as_deref().unwrap_or("at an unknown address"));
            let ours = root.map_or_else(|| vacant(self.store), |root| root.name_at(self.store.address()).to_string());
            return Err(Error::invalid(format!(
                "the running workers of the cluster {name:?} use another store, {theirs}, than {ours}; correct the \
                 store, or stop them all and give --start-afresh"
            )));
        }
        let difference = |(setting, ours): (&String, &String)| {
            let theirs = other.settings.get(setting).filter(|theirs| *theirs != ours)?;
            Some(format!("{setting} is {theirs} there and {ours} here"))
        };
        let differences: Vec<_> = self.shared_settings.iter().filter_map(difference).collect();
        if differences.is_empty() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the settings differ from those of the running workers of the cluster {name:?}: {}; to change them, \
             stop every worker first",
            differences.join(", ")
        )))
    }
}
