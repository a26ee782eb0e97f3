//! Which settings are legal, and which are legal but unwise.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Bucket, Settings, millis, secs};
use crate::error::{Error, Result};

const LONGEST: Duration = secs(365 * 24 * 3600);
/// NATS refuses a bucket whose entries expire sooner.
const SHORTEST_LEASE: Duration = millis(100);

/// Refuses a name that NATS would reject, or would read as a wildcard or as several tokens.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if plain && (1..=100).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::invalid(format!("{what} must be 1 to 100 letters, digits, - or _, not {name:?}")))
}

impl Settings {
    /// Refuses illegal settings, and returns a warning for each that is legal but unwise. A manager does this when it
    /// is built, and logs the warnings.
    pub fn check(&self) -> Result<Vec<String>> {
        check_name("name", &self.name)?;
        check_name("id_prefix", &self.id_prefix)?;
        let buckets = BTreeSet::from(Bucket::ALL.map(|bucket| self.bucket_name(bucket)));
        buckets.iter().try_for_each(|bucket| check_name("a bucket's name", bucket))?;
        for (name, value) in self.durations() {
            let may_be_zero = matches!(name, "emergency_grace" | "recovery_grace");
            if value > LONGEST || (value < millis(1) && !may_be_zero) {
                return Err(Error::invalid(format!("{name} must be from 1ms to a year, not {value:?}")));
            }
        }
        for (name, value, floor_name, floor) in [
            ("heartbeat_expiry", self.heartbeat_expiry, "two heartbeats", self.heartbeat * 2),
            ("heartbeat_expiry", self.heartbeat_expiry, "emergency_grace", self.grace()),
            ("heartbeat_expiry", self.heartbeat_expiry, "what NATS allows", SHORTEST_LEASE),
            ("leader_lease", self.leader_lease, "what NATS allows", SHORTEST_LEASE),
            ("id_lease", self.id_lease, "three heartbeats", self.heartbeat * 3),
            ("id_lease", self.id_lease, "heartbeat_expiry", self.heartbeat_expiry),
            ("cold_window", self.cold_window, "planned_window", self.planned_window),
            ("planned_window", self.planned_window, "cooldown", self.cooldown),
            ("handoff_backoff_max", self.handoff_backoff_max, "handoff_backoff", self.handoff_backoff),
        ] {
            if value < floor {
                return Err(Error::invalid(format!("{name} ({value:?}) must be at least {floor_name} ({floor:?})")));
            }
        }
        let alerts = [self.alert_info, self.alert_warn, self.alert_error, self.alert_critical];
        let rules = [
            (self.id_first <= self.id_last, "id_first must not be above id_last"),
            ((0.0..=1.0).contains(&self.restart_ratio), "restart_ratio must be from 0 to 1"),
            ((0.0..=1.0).contains(&self.handoff_jitter), "handoff_jitter must be from 0 to 1"),
            (self.degraded_errors > 0, "degraded_errors must be at least 1"),
            ((1..=5).contains(&self.replicas), "replicas must be from 1 to 5"),
            (alerts.is_sorted_by(|a, b| a < b), "alert_info, alert_warn, alert_error and alert_critical must rise"),
            (buckets.len() == Bucket::ALL.len(), "each bucket needs a name of its own"),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(Error::invalid(rule)),
            None => Ok(self.warnings()),
        }
    }

    fn warnings(&self) -> Vec<String> {
        let warnings = [
            (
                self.heartbeat_expiry < self.heartbeat * 3,
                "heartbeat_expiry is under three heartbeats: one lost heartbeat makes a worker look missing",
            ),
            (self.grace() < self.heartbeat, "emergency_grace is under one heartbeat: a hiccup will move partitions"),
            (
                self.id_lease < self.heartbeat_expiry * 2,
                "id_lease is under two heartbeat expiries: a short pause can cost a worker its ID",
            ),
            (
                self.leader_lease > self.heartbeat_expiry * 2,
                "leader_lease is over two heartbeat expiries: a dead leader's partitions will be slow to move",
            ),
            (
                self.recovery_grace < self.heartbeat * 2,
                "recovery_grace is under two heartbeats: workers may look dead after an outage",
            ),
            (
                self.handoff_abandoned < self.heartbeat * 5,
                "handoff_abandoned is under five heartbeats: the sweep may cut healthy handoffs short",
            ),
            (self.replicas.is_multiple_of(2), "an even number of replicas survives no more failures than one fewer"),
        ];
        warnings.into_iter().filter(|(unwise, _)| *unwise).map(|(_, warning)| warning.to_owned()).collect()
    }
}
