//! Degraded mode: when it starts, when it ends, and the alerts between.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Time;
use super::agenda::Job;
use crate::cluster::Settings;

const ERROR_WINDOW: Duration = Duration::from_secs(30);

/// How serious it is that a worker is still degraded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum AlertLevel {
    /// From `alert_info` on.
    Info,
    /// From `alert_warn` on.
    Warn,
    /// From `alert_error` on.
    Error,
    /// From `alert_critical` on.
    Critical,
}

/// A reminder that a worker is degraded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Alert {
    /// How serious it has become.
    pub level: AlertLevel,
    /// How long it has lasted.
    pub degraded_for: Duration,
}

#[derive(Default)]
pub(super) struct Health {
    /// Since when each job has failed. Only the same job's success clears it.
    failing: BTreeMap<Job, Time>,
    errors: VecDeque<Time>,
    healthy_since: Time,
    degraded_since: Option<Time>,
    last_alert: Option<(Time, AlertLevel)>,
    grace_until: Time,
}

impl Health {
    pub(super) fn failed(&mut self, job: &Job, now: Time) {
        self.failing.entry(job.clone()).or_insert(now);
        self.errors.push_back(now);
    }

    /// The job succeeded, or is no longer needed.
    pub(super) fn clear(&mut self, job: &Job, now: Time) {
        if self.failing.remove(job).is_some() {
            self.healthy_since = now;
        }
    }

    pub(super) fn degraded(&self) -> bool {
        self.degraded_since.is_some()
    }

    pub(super) fn begin_grace(&mut self, now: Time, settings: &Settings) {
        self.grace_until = now + settings.recovery_grace;
    }

    pub(super) fn in_grace(&self, now: Time) -> bool {
        now < self.grace_until
    }

    pub(super) fn advance(&mut self, now: Time, settings: &Settings) -> Option<Alert> {
        while self.errors.front().is_some_and(|&at| at + ERROR_WINDOW < now) {
            self.errors.pop_front();
        }
        let Some(since) = self.degraded_since else {
            let lasting = self.failing.values().any(|&since| since + settings.degraded_enter <= now);
            if lasting || self.errors.len() >= settings.degraded_errors as usize {
                self.degraded_since = Some(now);
            }
            return None;
        };
        if self.failing.is_empty() && self.healthy_since + settings.degraded_exit <= now {
            *self = Self::default();
            self.begin_grace(now, settings);
            return None;
        }
        let degraded_for = now - since;
        let levels = [
            (settings.alert_critical, AlertLevel::Critical),
            (settings.alert_error, AlertLevel::Error),
            (settings.alert_warn, AlertLevel::Warn),
            (settings.alert_info, AlertLevel::Info),
        ];
        let (_, level) = levels.into_iter().find(|(after, _)| degraded_for >= *after)?;
        if self.last_alert.is_some_and(|(at, last)| last == level && now < at + settings.alert_repeat) {
            return None;
        }
        self.last_alert = Some((now, level));
        Some(Alert { level, degraded_for })
    }
}
