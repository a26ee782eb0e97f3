//! A role's keys while their issuer is down.
//!
//! object_store caches keys until five minutes before they expire. From then on it asks the issuer for every request,
//! one after another, and fails each that gets no answer. Here all requests share one fetch, and once the issuer is
//! known to be down they go on with the keys in hand:
//!
//! ```text
//! 0 s    a request waits for a renewal, which fails     it uses the keys in hand
//! 1 s    a request                                      uses them at once
//! 6 s    a request, after the pause of 5 s              uses them at once, and starts a fetch in the background
//! 4 min  the keys in hand may have expired              each request waits for a fetch, and fails if that does
//! ```

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::{BoxFuture, FutureExt, Shared};
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use object_store::{CredentialProvider, Error as ClientError};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::transport::explain;
use crate::error::{Error, ErrorKind};

/// Keys are renewed five minutes before they expire, so those that were current this long ago still work.
const GRACE: Duration = Duration::from_mins(4);
/// How long a fetch may hold up requests that have keys in hand.
const PATIENCE: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

type Keys = Arc<AwsCredential>;

/// Bridges a short failure of the issuer, names it in a longer one, and refuses keys that the client would panic on.
#[derive(Debug)]
pub(super) struct RoleKeys {
    role: &'static str,
    provider: AwsCredentialProvider,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    /// The last keys that the provider gave, and until when they can be relied on.
    held: Option<(Keys, Instant)>,
    under_way: Option<Fetch>,
    /// Set while the last fetch has failed.
    outage: Option<Outage>,
}

#[derive(Clone, Debug)]
struct Fetch {
    started: Instant,
    /// The keys, or why there are none.
    outcome: Shared<BoxFuture<'static, Result<Keys, String>>>,
}

#[derive(Clone, Copy, Debug)]
struct Outage {
    pause: Duration,
    retry_at: Instant,
}

impl State {
    fn keys_in_hand(&self) -> Option<Keys> {
        self.held.clone().filter(|(_, until)| Instant::now() < *until).map(|(keys, _)| keys)
    }

    fn end_fetch(&mut self, outcome: &Result<Keys, String>) {
        let now = Instant::now();
        self.under_way = None;
        if let Ok(keys) = outcome {
            (self.held, self.outage) = (Some((keys.clone(), now + GRACE)), None);
        } else {
            let pause = self.outage.map_or(FIRST_PAUSE, |outage| (2 * outage.pause).min(LONGEST_PAUSE));
            self.outage = Some(Outage { pause, retry_at: now + pause });
        }
    }
}

impl RoleKeys {
    /// `role` completes "got no keys for".
    pub(super) fn new(role: &'static str, provider: AwsCredentialProvider) -> Self {
        Self { role, provider, state: Arc::default() }
    }

    /// The fetch that is under way, or a new one. It runs to its end even if nobody waits for it.
    fn fetch(&self, state: &mut State) -> Fetch {
        let start = || {
            let (provider, state) = (self.provider.clone(), self.state.clone());
            let work = async move { ask(provider).inspect(|outcome| state.lock().end_fetch(outcome)).await };
            let outcome = work.boxed().shared();
            tokio::spawn(outcome.clone());
            Fetch { started: Instant::now(), outcome }
        };
        state.under_way.get_or_insert_with(start).clone()
    }
}

async fn ask(provider: AwsCredentialProvider) -> Result<Keys, String> {
    // A fetch must end even after a panic, or no other could ever start.
    let answer = AssertUnwindSafe(provider.get_credential()).catch_unwind().await;
    let keys = answer.map_err(|_| "the object store's client panicked")?.map_err(|error| explain(&error))?;
    if keys.token.iter().chain([&keys.key_id]).any(|text| text.contains(char::is_control)) {
        return Err("they hold a control character".to_owned());
    }
    Ok(keys)
}

#[async_trait]
impl CredentialProvider for RoleKeys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> Result<Keys, ClientError> {
        let fetch = {
            let mut state = self.state.lock();
            if let (Some(keys), Some(outage)) = (state.keys_in_hand(), state.outage) {
                if outage.retry_at <= Instant::now() {
                    self.fetch(&mut state);
                }
                return Ok(keys);
            }
            self.fetch(&mut state)
        };
        // A fetch that succeeds in time leaves its keys in hand.
        let _ = timeout_at(fetch.started + PATIENCE, fetch.outcome.clone()).await;
        if let Some(keys) = self.state.lock().keys_in_hand() {
            return Ok(keys);
        }
        fetch.outcome.await.map_err(|problem| {
            let error = Error::new(ErrorKind::Io, format!("got no keys for {}: {problem}", self.role));
            ClientError::Generic { store: "S3", source: error.into() }
        })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    /// Gives keys of the name that it is set to, and is down while it has none.
    #[derive(Debug, Default)]
    struct Issuer {
        name: Mutex<Option<&'static str>>,
        calls: Mutex<usize>,
    }

    #[async_trait]
    impl CredentialProvider for Issuer {
        type Credential = AwsCredential;

        async fn get_credential(&self) -> Result<Keys, ClientError> {
            *self.calls.lock() += 1;
            tokio::time::sleep(Duration::from_millis(1)).await;
            let name = self.name.lock().ok_or(ClientError::Generic { store: "S3", source: "it is down".into() })?;
            Ok(Arc::new(AwsCredential { key_id: name.into(), secret_key: String::new(), token: None }))
        }
    }

    #[test]
    fn an_outage_is_bridged_with_growing_pauses_until_it_ends_or_the_keys_may_have_expired() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let issuer = Arc::new(Issuer::default());
        let keys = RoleKeys::new("the role", issuer.clone());
        // What eight requests at once all get, and how many calls of the issuer they lead to.
        let requests = || {
            runtime.block_on(async {
                let answers = join_all([(); 8].map(|()| keys.get_credential())).await.into_iter();
                let mut answers: Vec<_> = answers
                    .map(|answer| answer.map_or_else(|error| explain(&error), |keys| keys.key_id.clone()))
                    .collect();
                let background = keys.state.lock().under_way.clone();
                join_all(background.map(|fetch| fetch.outcome)).await;
                answers.dedup();
                (answers.join(", "), std::mem::take(&mut *issuer.calls.lock()))
            })
        };
        let end_pause = || {
            let mut state = keys.state.lock();
            let outage = state.outage.as_mut().unwrap();
            outage.retry_at = Instant::now();
            outage.pause.as_secs()
        };

        *issuer.name.lock() = Some("first");
        assert_eq!(requests(), ("first".into(), 1));
        *issuer.name.lock() = None;
        for pause in [5, 10, 20, 30, 30] {
            assert_eq!([requests(), requests()], [("first".into(), 1), ("first".into(), 0)]);
            assert_eq!(end_pause(), pause);
        }

        // Nobody waits for the fetch that finds the issuer back.
        *issuer.name.lock() = Some("second");
        assert_eq!([requests(), requests()], [("first".into(), 1), ("second".into(), 1)]);

        *issuer.name.lock() = None;
        assert_eq!(requests(), ("second".into(), 1));
        keys.state.lock().held.as_mut().unwrap().1 = Instant::now();
        assert_eq!(requests(), ("got no keys for the role: it is down".into(), 1));
        *issuer.name.lock() = Some("third");
        assert_eq!(requests(), ("third".into(), 1));
    }
}
