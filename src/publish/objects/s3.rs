//! Credentials for S3, and the clients built from them.

use std::time::Duration;
use std::{env, fmt};

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{BackoffConfig, ClientOptions, HeaderMap, HeaderValue, RetryConfig};
use url::Url;

use crate::error::{Error, Result};

/// How to reach S3 or a compatible server. Keys are always required: no instance role is ever asked for any.
///
/// ```
/// let options = overspill::publish::S3Options::new("KEY_ID", "SECRET").endpoint("http://127.0.0.1:9000");
/// assert!(!format!("{options:?}").contains("SECRET"));
/// ```
#[derive(Clone)]
pub struct S3Options {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    region: String,
    endpoint: Option<String>,
    timeout: Duration,
}

impl S3Options {
    /// Static keys, for Amazon's region `us-east-1`.
    pub fn new(access_key_id: impl Into<String>, secret_access_key: impl Into<String>) -> Self {
        Self {
            access_key_id: access_key_id.into(),
            secret_access_key: secret_access_key.into(),
            session_token: None,
            region: "us-east-1".into(),
            endpoint: None,
            timeout: Duration::from_secs(60),
        }
    }

    /// Reads `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, which must be set, and `AWS_SESSION_TOKEN`, `AWS_REGION`
    /// (or `AWS_DEFAULT_REGION`) and `AWS_ENDPOINT_URL_S3` (or `AWS_ENDPOINT_URL`, or `AWS_ENDPOINT`).
    pub fn from_env() -> Result<Self> {
        let first = |names: &[&str]| names.iter().find_map(|name| env::var(name).ok().filter(|text| !text.is_empty()));
        let required =
            |name| first(&[name]).ok_or_else(|| Error::invalid(format!("S3 credentials are missing: set {name}")));
        let keys = Self::new(required("AWS_ACCESS_KEY_ID")?, required("AWS_SECRET_ACCESS_KEY")?);
        Ok(Self {
            session_token: first(&["AWS_SESSION_TOKEN"]),
            region: first(&["AWS_REGION", "AWS_DEFAULT_REGION"]).unwrap_or(keys.region),
            endpoint: first(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]),
            ..keys
        })
    }

    /// The token that comes with temporary keys.
    #[must_use]
    pub fn session_token(self, token: impl Into<String>) -> Self {
        Self { session_token: Some(token.into()), ..self }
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

    /// The longest that one request may take, retries included. The default is 60 seconds.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub(super) fn connect(&self, bucket: &str) -> Result<Clients> {
        self.check()?;
        // object_store cannot complete a multipart upload create-only, but it signs and sends default headers.
        let mut create_only = HeaderMap::new();
        create_only.insert("if-none-match", HeaderValue::from_static("*"));
        Ok(Clients {
            plain: self.client(bucket, ClientOptions::new())?,
            create_only: self.client(bucket, ClientOptions::new().with_default_headers(create_only))?,
        })
    }

    /// Without keys, the client would call the cloud's metadata address. With odd ones, it would panic on a header.
    fn check(&self) -> Result<()> {
        let fields = [
            ("access key ID", Some(&self.access_key_id)),
            ("secret access key", Some(&self.secret_access_key)),
            ("session token", self.session_token.as_ref()),
        ];
        for (name, text) in fields.into_iter().filter_map(|(name, text)| Some((name, text?))) {
            if text.is_empty() {
                return Err(Error::invalid(format!("S3 credentials are missing: the {name} is empty")));
            } else if text.contains(char::is_control) {
                return Err(Error::invalid(format!("the S3 {name} holds a control character")));
            }
        }
        check_name("region", &self.region)
    }

    fn client(&self, bucket: &str, options: ClientOptions) -> Result<AmazonS3> {
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_region(&self.region)
            .with_access_key_id(&self.access_key_id)
            .with_secret_access_key(&self.secret_access_key)
            .with_retry(RetryConfig { backoff, max_retries: 3, retry_timeout: self.timeout })
            .with_client_options(options.with_timeout(self.timeout));
        if let Some(token) = &self.session_token {
            builder = builder.with_token(token);
        }
        if let Some(endpoint) = &self.endpoint {
            let url = Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url.ok_or_else(|| Error::invalid(format!("the S3 endpoint {endpoint:?} is not an HTTP URL")))?;
            builder = builder.with_allow_http(url.scheme() == "http").with_endpoint(url);
        }
        builder.build().map_err(|error| Error::invalid(format!("could not set up the S3 client: {error}")))
    }
}

/// Refuses a bucket or region that would not stay one part of a URL.
pub(super) fn check_name(what: &str, name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_');
    if name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(allowed) {
        return Ok(());
    }
    Err(Error::invalid(format!("{name:?} is not the name of an S3 {what}")))
}

impl fmt::Debug for S3Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Options")
            .field("region", &self.region)
            .field("endpoint", &self.endpoint)
            .finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub(super) struct Clients {
    pub(super) plain: AmazonS3,
    /// Only for completing a multipart upload.
    pub(super) create_only: AmazonS3,
}
