//! What a caller says about S3.

use std::fmt;
use std::time::Duration;

use super::role::{Issuer, S3Role};
use super::setting::{required_variable, variable};
use crate::error::Result;

/// How to reach S3 or a compatible server. It takes keys or a role: no role is ever tried unless it is chosen.
///
/// ```
/// let options = overspill::publish::S3Options::new("KEY_ID", "SECRET").endpoint("http://127.0.0.1:9000");
/// assert!(!format!("{options:?}").contains("SECRET"));
/// ```
#[derive(Clone)]
pub struct S3Options {
    pub(super) keys: Keys,
    pub(super) region: String,
    pub(super) endpoint: Option<String>,
    pub(super) timeout: Duration,
}

#[derive(Clone)]
pub(super) enum Keys {
    Fixed { id: String, secret: String, session_token: Option<String> },
    Renewed(Issuer),
}

impl S3Options {
    /// Static keys, for Amazon's region `us-east-1`.
    pub fn new(access_key_id: impl Into<String>, secret_access_key: impl Into<String>) -> Self {
        Self::with(Keys::Fixed { id: access_key_id.into(), secret: secret_access_key.into(), session_token: None })
    }

    /// Reads `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, which must be set, and `AWS_SESSION_TOKEN`, `AWS_REGION`
    /// (or `AWS_DEFAULT_REGION`) and `AWS_ENDPOINT_URL_S3` (or `AWS_ENDPOINT_URL`, or `AWS_ENDPOINT`).
    pub fn from_env() -> Result<Self> {
        Ok(Self::placed_by_env(Keys::Fixed {
            id: required_variable("AWS_ACCESS_KEY_ID")?,
            secret: required_variable("AWS_SECRET_ACCESS_KEY")?,
            session_token: variable(&["AWS_SESSION_TOKEN"]),
        }))
    }

    /// Temporary keys of a role, which the first request fetches, and later ones renew five minutes before they expire.
    ///
    /// Reads the role's variables, and the region and endpoint as [`from_env`](Self::from_env) does.
    pub fn from_role(role: S3Role) -> Result<Self> {
        Ok(Self::placed_by_env(Keys::Renewed(Issuer::from_env(role)?)))
    }

    fn with(keys: Keys) -> Self {
        Self { keys, region: "us-east-1".into(), endpoint: None, timeout: Duration::from_secs(60) }
    }

    fn placed_by_env(keys: Keys) -> Self {
        let defaults = Self::with(keys);
        Self {
            region: variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]).unwrap_or(defaults.region),
            endpoint: variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]),
            ..defaults
        }
    }

    /// The token that comes with temporary keys. A role brings its own.
    #[must_use]
    pub fn session_token(mut self, token: impl Into<String>) -> Self {
        if let Keys::Fixed { session_token, .. } = &mut self.keys {
            *session_token = Some(token.into());
        }
        self
    }

    /// The bucket's region.
    #[must_use]
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: region.into(), ..self }
    }

    /// The `https://` or `http://` URL of a server other than Amazon's.
    #[must_use]
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { endpoint: Some(url.into()), ..self }
    }

    /// How long to wait for a reply, or for its next bytes. The default is 60 seconds.
    ///
    /// A request that times out is sent once more. One that the server is too busy for is repeated for twice this time.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

impl fmt::Debug for S3Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Options")
            .field("region", &self.region)
            .field("endpoint", &self.endpoint)
            .finish_non_exhaustive()
    }
}
