//! The settings of coordination. Each is declared once, which gives it a field, a builder call and a name in files.
//!
//! So `.cold_window(Duration::from_secs(60))`, `cold_window = "1min"` in a file and `--set cold_window=1min` are one
//! setting. Settings are checked only together, since `cold_window` must be at least `planned_window`.

mod buckets;
mod rules;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use self::buckets::Bucket;
pub(crate) use self::rules::check_name;
use self::text::{FromText, parse_toml};
use crate::error::{Error, Result};

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $stored:ty = $default:expr, from $given:ty;)*) => {
        /// How workers coordinate. Every worker of a cluster needs the same settings.
        ///
        /// ```
        /// use std::time::Duration;
        /// use overspill::cluster::Settings;
        ///
        /// let built = Settings::default().name("orders").cold_window(Duration::from_secs(60));
        /// assert_eq!(built, Settings::from_toml("name = 'orders'\ncold_window = '1min'")?);
        /// assert!(built.heartbeat(Duration::from_secs(5)).check().is_err());
        /// # Ok::<(), overspill::Error>(())
        /// ```
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $(pub(crate) $name: $stored,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Settings {
            $(
                $(#[$doc])*
                #[must_use]
                pub fn $name(mut self, value: $given) -> Self {
                    self.$name = value.into();
                    self
                }
            )*

            fn set_field(mut self, name: &str, value: &str) -> Result<Self> {
                match name {
                    $(stringify!($name) => self.$name = FromText::named(name, value)?,)*
                    _ => return Err(Error::invalid(format!("there is no setting called {name:?}"))),
                }
                Ok(self)
            }

            fn texts(&self) -> impl Iterator<Item = (&'static str, String)> {
                [$((stringify!($name), self.$name.text()),)*].into_iter()
            }

            fn durations(&self) -> impl Iterator<Item = (&'static str, Duration)> {
                [$((stringify!($name), self.$name.duration()),)*].into_iter().filter_map(|(name, value)| Some((name, value?)))
            }
        }
    };
}

settings! {
    /// The cluster's name, which starts its subjects and default bucket names. Default `overspill`.
    name: String = "overspill".into(), from &str;
    /// What worker IDs start with. Default `worker`.
    id_prefix: String = "worker".into(), from &str;
    /// The lowest number in a worker ID. Default 0.
    id_first: u32 = 0, from u32;
    /// The highest number in a worker ID. Default 999.
    id_last: u32 = 999, from u32;
    /// How long a silent worker keeps its ID. Default 30 s; at least three heartbeats and the heartbeat expiry.
    id_lease: Duration = secs(30), from Duration;
    /// How often a worker reports, and polls for changes. Default 2 s.
    heartbeat: Duration = secs(2), from Duration;
    /// How long a heartbeat counts. Default 6 s; at least two heartbeats.
    heartbeat_expiry: Duration = secs(6), from Duration;
    /// How long a worker is missing before its partitions move. Default 1.5 heartbeats; at most the expiry.
    emergency_grace: Option<Duration> = None, from Duration;
    /// The wait for workers at a cold start or mass restart. Default 30 s; at least the planned window.
    cold_window: Duration = secs(30), from Duration;
    /// The wait for more workers after one joins. Default 10 s; at least the cooldown.
    planned_window: Duration = secs(10), from Duration;
    /// The least time between rebalances, emergencies and refreshes aside. Default 10 s.
    cooldown: Duration = secs(10), from Duration;
    /// When more than this share of the workers is missing, the leader waits out the cold window. Default 0.5.
    restart_ratio: f64 = 0.5, from f64;
    /// How long a silent leader stays leader. It renews every third of this. Default 6 s.
    leader_lease: Duration = secs(6), from Duration;
    /// The limit on one NATS operation. A renewal gets at most half of its lease. Default 10 s.
    operation_timeout: Duration = secs(10), from Duration;
    /// The limit on one step of an election. Default 5 s.
    election_timeout: Duration = secs(5), from Duration;
    /// The limit on starting, not counting the waiting window. Default 30 s.
    start_timeout: Duration = secs(30), from Duration;
    /// The limit on stopping. A worker hands its shards over for up to three quarters of it. Default 10 s.
    stop_timeout: Duration = secs(10), from Duration;
    /// How long an operation keeps failing before the worker is degraded. Default 10 s.
    degraded_enter: Duration = secs(10), from Duration;
    /// How long nothing fails before it no longer is. Default 5 s.
    degraded_exit: Duration = secs(5), from Duration;
    /// This many errors within 30 s also make it degraded. Default 5.
    degraded_errors: u32 = 5, from u32;
    /// How long after recovery a leader declares no emergency. Default 15 s.
    recovery_grace: Duration = secs(15), from Duration;
    /// Time degraded until the first alert. Default 30 s.
    alert_info: Duration = secs(30), from Duration;
    /// Time degraded until alerts are warnings. Default 2 min.
    alert_warn: Duration = secs(120), from Duration;
    /// Time degraded until alerts are errors. Default 5 min.
    alert_error: Duration = secs(300), from Duration;
    /// Time degraded until alerts are critical. Default 10 min.
    alert_critical: Duration = secs(600), from Duration;
    /// How often an alert is repeated. Default 1 min.
    alert_repeat: Duration = secs(60), from Duration;
    /// Whether partitions move by two-phase handoff. Default false; shards always do.
    handoff: bool = false, from bool;
    /// How often claims are checked, and abandoned ones settled. Default 30 s.
    handoff_sweep: Duration = secs(30), from Duration;
    /// How long a handoff stands still before the sweep settles it. Default 2 min.
    handoff_abandoned: Duration = secs(120), from Duration;
    /// Quick retries of a claim's write, before it falls back to once a heartbeat. Default 3.
    handoff_retries: u32 = 3, from u32;
    /// The wait before the first retry; it doubles. Default 50 ms.
    handoff_backoff: Duration = millis(50), from Duration;
    /// The longest wait before a retry. Default 500 ms.
    handoff_backoff_max: Duration = millis(500), from Duration;
    /// The share of a wait that is random. Default 0.2.
    handoff_jitter: f64 = 0.2, from f64;
    /// The bucket of ID leases. Default `NAME-ids`.
    id_bucket: String = String::new(), from &str;
    /// The bucket of heartbeats. Default `NAME-heartbeats`.
    heartbeat_bucket: String = String::new(), from &str;
    /// The bucket of the leader's lease. Default `NAME-election`.
    election_bucket: String = String::new(), from &str;
    /// The bucket of the assignment record. Default `NAME-assignment`.
    assignment_bucket: String = String::new(), from &str;
    /// The bucket of handoff claims. Default `NAME-claims`.
    claim_bucket: String = String::new(), from &str;
    /// How many NATS servers keep each new bucket, from 1 to 5. Default 1.
    replicas: u32 = 1, from u32;
}

impl Settings {
    /// Short times, for tests and trials on one machine: a dead worker is replaced in about 3 s.
    #[must_use]
    pub fn fast(self) -> Self {
        self.id_lease(secs(4))
            .heartbeat(millis(300))
            .heartbeat_expiry(secs(2))
            .cold_window(secs(1))
            .planned_window(millis(500))
            .cooldown(millis(300))
            .leader_lease(secs(2))
            .degraded_enter(secs(1))
            .degraded_exit(millis(600))
            .recovery_grace(secs(2))
            .handoff_sweep(secs(3))
            .handoff_abandoned(secs(10))
    }

    /// Slow to enter and to leave degraded mode: after 30 s or 10 errors, and after 10 s.
    #[must_use]
    pub fn conservative(self) -> Self {
        self.degraded_enter(secs(30)).degraded_exit(secs(10)).degraded_errors(10)
    }

    /// The default between the two: degraded after 10 s or 5 errors, and no longer after 5 s.
    #[must_use]
    pub fn balanced(self) -> Self {
        let Self { degraded_enter, degraded_exit, degraded_errors, .. } = Self::default();
        Self { degraded_enter, degraded_exit, degraded_errors, ..self }
    }

    /// Quick to enter and to leave degraded mode: after 5 s or 3 errors, and after 3 s.
    #[must_use]
    pub fn aggressive(self) -> Self {
        self.degraded_enter(secs(5)).degraded_exit(secs(3)).degraded_errors(3)
    }

    /// Changes the setting that has the same name as a builder call, from text such as `30s`. The name `preset` takes
    /// `fast`, `conservative`, `balanced` or `aggressive`, or several with commas.
    pub fn set(self, name: &str, value: &str) -> Result<Self> {
        if name != "preset" {
            return self.set_field(name, value);
        }
        value.split(',').try_fold(self, |settings, preset| match preset.trim() {
            "fast" => Ok(settings.fast()),
            "conservative" => Ok(settings.conservative()),
            "balanced" => Ok(settings.balanced()),
            "aggressive" => Ok(settings.aggressive()),
            other => {
                Err(Error::invalid(format!("the preset {other:?} is not fast, conservative, balanced or aggressive")))
            }
        })
    }

    /// The defaults, changed by a TOML file of the names that [`set`](Self::set) takes. A preset applies first.
    pub fn from_toml(text: &str) -> Result<Self> {
        parse_toml(text)?.iter().try_fold(Self::default(), |settings, (name, value)| settings.set(name, value))
    }

    /// What all workers must agree on, by name: everything but how long one of them may take to start and stop.
    pub(crate) fn shared(&self) -> BTreeMap<String, String> {
        let spelt_out = Self {
            emergency_grace: Some(self.grace()),
            id_bucket: self.bucket_name(Bucket::Ids),
            heartbeat_bucket: self.bucket_name(Bucket::Heartbeats),
            election_bucket: self.bucket_name(Bucket::Election),
            assignment_bucket: self.bucket_name(Bucket::Assignment),
            claim_bucket: self.bucket_name(Bucket::Claims),
            ..self.clone()
        };
        let shared = spelt_out.texts().filter(|(name, _)| !matches!(*name, "start_timeout" | "stop_timeout"));
        shared.map(|(name, text)| (name.to_owned(), text)).collect()
    }

    pub(crate) fn grace(&self) -> Duration {
        self.emergency_grace.unwrap_or(self.heartbeat * 3 / 2)
    }
}
