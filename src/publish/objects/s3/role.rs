//! Temporary keys, and who issues them.

use std::fs;
use std::sync::Arc;

use object_store::Error as ClientError;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredentialProvider};
use url::Url;

use super::renewal::RoleKeys;
use super::setting::{check_secret, http_url, required_variable, variable};
use crate::error::{Error, Result};

/// Where [`S3Options::from_role`](super::S3Options::from_role) gets its keys. The variables are those of Amazon's SDKs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum S3Role {
    /// An EC2 instance's role, from its metadata service or from `AWS_EC2_METADATA_SERVICE_ENDPOINT`.
    Instance,
    /// An ECS task's role, from `AWS_CONTAINER_CREDENTIALS_RELATIVE_URI`. Or else an EKS pod's, from
    /// `AWS_CONTAINER_CREDENTIALS_FULL_URI` with `AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE`.
    Container,
    /// The role `AWS_ROLE_ARN`, in exchange for the token in `AWS_WEB_IDENTITY_TOKEN_FILE`. `AWS_ROLE_SESSION_NAME`
    /// names the session, and `AWS_ENDPOINT_URL_STS` (or `AWS_ENDPOINT_URL`) replaces the region's token service.
    WebIdentity,
}

/// Each variant has all that the client needs for it. With a part missing, it would try the instance's role.
#[derive(Clone, Debug)]
pub(super) enum Issuer {
    Instance { endpoint: Option<Url> },
    Task { path: String },
    Pod { url: Url, token_file: String },
    WebIdentity { role: String, token_file: String, session: String, endpoint: Option<Url> },
}

impl Issuer {
    pub(super) fn from_env(role: S3Role) -> Result<Self> {
        let url = |what, names: &[&str]| variable(names).map(|text| http_url(what, &text)).transpose();
        Ok(match role {
            S3Role::Instance => {
                Self::Instance { endpoint: url("metadata endpoint", &["AWS_EC2_METADATA_SERVICE_ENDPOINT"])? }
            }
            S3Role::Container => Self::container_from_env()?,
            S3Role::WebIdentity => Self::WebIdentity {
                role: required_variable("AWS_ROLE_ARN")?,
                token_file: required_variable("AWS_WEB_IDENTITY_TOKEN_FILE")?,
                session: variable(&["AWS_ROLE_SESSION_NAME"]).unwrap_or_else(|| "overspill".to_owned()),
                endpoint: url("STS endpoint", &["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"])?,
            },
        })
    }

    fn container_from_env() -> Result<Self> {
        const PATH: &str = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI";
        const URL: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.?=&%".contains(c);
        match (variable(&[PATH]), variable(&[URL])) {
            (Some(path), _) if path.starts_with('/') && path.chars().all(is_plain) => Ok(Self::Task { path }),
            (Some(path), _) => Err(Error::invalid(format!("{PATH} is {path:?}, which is not the path of a URL"))),
            (None, Some(url)) => {
                let token_file = required_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")?;
                let token = fs::read_to_string(&token_file);
                let token = token.map_err(|error| Error::io(format_args!("read the token in {token_file}"), error))?;
                check_secret(&format!("token in {token_file}"), &token)?;
                Ok(Self::Pod { url: http_url("container's endpoint", &url)?, token_file })
            }
            (None, None) => Err(Error::invalid(format!("S3 credentials are missing: set {PATH} or {URL}"))),
        }
    }

    pub(super) fn endpoint(&self) -> Option<Url> {
        match self {
            Self::Instance { endpoint } | Self::WebIdentity { endpoint, .. } => endpoint.clone(),
            Self::Pod { url, .. } => Some(url.clone()),
            Self::Task { .. } => None,
        }
    }

    /// object_store has a provider for each issuer, and hands it out only as part of a client.
    pub(super) fn provider(&self, client: AmazonS3Builder) -> Result<AwsCredentialProvider, ClientError> {
        let base = |url: &Url| url.as_str().trim_end_matches('/').to_owned();
        let (role, settings) = match self.clone() {
            Self::Instance { endpoint } => {
                ("the instance's role", vec![(Key::MetadataEndpoint, endpoint.as_ref().map(base))])
            }
            Self::Task { path } => ("the task's role", vec![(Key::ContainerCredentialsRelativeUri, Some(path))]),
            Self::Pod { url, token_file } => (
                "the pod's role",
                vec![
                    (Key::ContainerCredentialsFullUri, Some(url.into())),
                    (Key::ContainerAuthorizationTokenFile, Some(token_file)),
                ],
            ),
            Self::WebIdentity { role, token_file, session, endpoint } => (
                "the web identity",
                vec![
                    (Key::RoleArn, Some(role)),
                    (Key::WebIdentityTokenFile, Some(token_file)),
                    (Key::RoleSessionName, Some(session)),
                    (Key::StsEndpoint, endpoint.map(String::from)),
                ],
            ),
        };
        let given = settings.into_iter().filter_map(|(key, value)| Some((key, value?)));
        let client = given.fold(client, |client, (key, value)| client.with_config(key, value)).build()?;
        Ok(Arc::new(RoleKeys::new(role, client.credentials().clone())))
    }
}
