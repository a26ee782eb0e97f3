//! The clients of one bucket.

use std::sync::Arc;

use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential, AwsCredentialProvider};
use object_store::{ClientOptions, Error as ClientError, HeaderMap, HeaderValue};
use object_store::{RetryConfig, StaticCredentialProvider};
use url::Url;

use super::options::{Keys, S3Options};
use super::setting::{check_name, check_secret, http_url};
use super::transport::{Connector, Peer};
use crate::error::{Error, Result};

#[derive(Clone)]
pub(crate) struct Clients {
    pub(crate) plain: AmazonS3,
    /// Only for completing a multipart upload.
    pub(crate) create_only: AmazonS3,
}

impl Clients {
    /// Checks the options, and makes no request.
    pub(crate) fn new(options: &S3Options, bucket: &str) -> Result<Self> {
        check_name("region", &options.region)?;
        if options.timeout.is_zero() {
            return Err(Error::invalid("the S3 timeout must be more than zero"));
        }
        let endpoint = options.endpoint.as_deref().map(|text| http_url("S3 endpoint", text)).transpose()?;
        // A client that is given no provider would call the cloud's metadata address.
        let bucket =
            builder(options, bucket, Peer::Bucket, endpoint.clone()).with_credentials(provider(options, bucket)?);
        let bucket = endpoint.into_iter().fold(bucket, AmazonS3Builder::with_endpoint);
        // object_store cannot complete a multipart upload create-only, but it signs and sends default headers.
        let mut create_only = HeaderMap::new();
        create_only.insert("if-none-match", HeaderValue::from_static("*"));
        let create_only = bucket.clone().with_client_options(ClientOptions::new().with_default_headers(create_only));
        Ok(Self { plain: bucket.build().map_err(unusable)?, create_only: create_only.build().map_err(unusable)? })
    }
}

fn builder(options: &S3Options, bucket: &str, peer: Peer, endpoint: Option<Url>) -> AmazonS3Builder {
    AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(&options.region)
        .with_http_connector(Connector { peer, endpoint, timeout: options.timeout })
        // The transport retries.
        .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
}

fn provider(options: &S3Options, bucket: &str) -> Result<AwsCredentialProvider> {
    match options.keys.clone() {
        Keys::Renewed(issuer) => {
            issuer.provider(builder(options, bucket, Peer::Issuer, issuer.endpoint())).map_err(unusable)
        }
        Keys::Fixed { id, secret, session_token: token } => {
            check_secret("access key ID", &id)?;
            check_secret("secret access key", &secret)?;
            token.iter().try_for_each(|token| check_secret("session token", token))?;
            Ok(Arc::new(StaticCredentialProvider::new(AwsCredential { key_id: id, secret_key: secret, token })))
        }
    }
}

fn unusable(error: ClientError) -> Error {
    Error::invalid(format!("could not set up the S3 client: {error}"))
}
