//! Where the NATS servers are, and how to get in.

use std::error::Error as _;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use async_nats::{ConnectError, ConnectErrorKind, ConnectOptions, ServerAddr};

use super::failure;
use super::tls::TlsFiles;
use crate::error::{Error, Result};

const RETRY_WAIT: Duration = Duration::from_millis(100);

/// How to reach NATS. It holds no connection, and its `Debug` form shows no secret.
///
/// ```
/// use overspill::cluster::NatsOptions;
///
/// let nats = NatsOptions::new("tls://nats.example.com:4222").user_and_password("orders", "hunter2").tls_ca("ca.pem");
/// assert!(!format!("{nats:?}").contains("hunter2"));
/// ```
#[derive(Clone)]
pub struct NatsOptions {
    urls: String,
    login: Login,
    tls: TlsFiles,
}

#[derive(Clone)]
enum Login {
    Anonymous,
    Password(String, String),
    Token(String),
    Nkey(String),
    File(PathBuf),
}

impl NatsOptions {
    /// One or more server URLs, with commas between: `nats://HOST:PORT`, or `tls://HOST:PORT` to require TLS.
    pub fn new(urls: impl Into<String>) -> Self {
        Self { urls: urls.into(), login: Login::Anonymous, tls: TlsFiles::default() }
    }

    /// Logs in with a user and password.
    #[must_use]
    pub fn user_and_password(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { login: Login::Password(user.into(), password.into()), ..self }
    }

    /// Logs in with a token.
    #[must_use]
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { login: Login::Token(token.into()), ..self }
    }

    /// Logs in with an NKey seed.
    #[must_use]
    pub fn nkey(self, seed: impl Into<String>) -> Self {
        Self { login: Login::Nkey(seed.into()), ..self }
    }

    /// Logs in with a `.creds` file, which holds a JWT and its seed.
    #[must_use]
    pub fn credentials_file(self, path: impl Into<PathBuf>) -> Self {
        Self { login: Login::File(path.into()), ..self }
    }

    /// Requires TLS, and trusts the certificates in this PEM file instead of the system's.
    #[must_use]
    pub fn tls_ca(self, path: impl Into<PathBuf>) -> Self {
        Self { tls: TlsFiles { ca: Some(path.into()), ..self.tls }, ..self }
    }

    /// Requires TLS, and presents this certificate and key, both PEM files.
    #[must_use]
    pub fn tls_certificate(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { tls: TlsFiles { certificate: Some((certificate.into(), key.into())), ..self.tls }, ..self }
    }

    fn servers(&self) -> Result<Vec<ServerAddr>> {
        if self.urls.contains('@') {
            return Err(Error::invalid("a NATS URL must not hold a user, password or token: give them separately"));
        }
        let parse = |url: &str| url.trim().parse().ok().filter(|server: &ServerAddr| !server.host().is_empty());
        let servers: Option<Vec<_>> = self.urls.split(',').map(parse).collect();
        servers.ok_or_else(|| Error::invalid("a NATS URL must look like nats://HOST:PORT or tls://HOST:PORT"))
    }

    /// The hosts and ports alone, which are safe to show.
    fn places(&self) -> String {
        let servers = self.servers().unwrap_or_default();
        servers.iter().map(|server| format!("{}:{}", server.host(), server.port())).collect::<Vec<_>>().join(", ")
    }

    pub(super) async fn connect(self, limit: Duration) -> Result<async_nats::Client> {
        let (servers, places) = (self.servers()?, self.places());
        // Callers set their own time limits. Frequent pings find a dead link, which can look connected for minutes.
        let mut options = ConnectOptions::new()
            .name("overspill")
            .request_timeout(None)
            .ping_interval(Duration::from_secs(5))
            .reconnect_delay_callback(|attempts| Duration::from_millis(50 * attempts.saturating_sub(1).min(10) as u64));
        options = match self.login {
            Login::Anonymous => options,
            Login::Password(user, password) => options.user_and_password(user, password),
            Login::Token(token) => options.token(token),
            Login::Nkey(seed) => options.nkey(seed),
            Login::File(path) => {
                let loaded = options.credentials_file(&path).await;
                loaded
                    .map_err(|error| Error::io(format_args!("read NATS credentials from {}", path.display()), error))?
            }
        };
        // A server may ask for TLS although we do not, so the configuration is always given.
        let requires_tls = self.tls.names_any() || servers.iter().any(ServerAddr::tls_required);
        options = options.tls_client_config(self.tls.into_config()?);
        options = if requires_tls { options.require_tls(true) } else { options.tls_optional() };
        let mut absence = None;
        let attempts = async {
            loop {
                match options.clone().connect(&servers[..]).await {
                    Err(error) if is_absence(&error) => {
                        if absence.replace(error.to_string()).is_none() {
                            tracing::warn!(%error, "waiting for NATS at {places}");
                        }
                        tokio::time::sleep(RETRY_WAIT).await;
                    }
                    outcome => return outcome,
                }
            }
        };
        let (outcome, action) = (tokio::time::timeout(limit, attempts).await, format!("connect to NATS at {places}"));
        let late = |_| failure(format_args!("{action} within {limit:?}"), absence.as_deref().unwrap_or("no answer"));
        outcome.map_err(late)?.map_err(|error| failure(&action, error))
    }
}

/// Whether no server was there, as while one restarts.
fn is_absence(error: &ConnectError) -> bool {
    use io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable};
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
    error.kind() == ConnectErrorKind::TimedOut
        || matches!(cause, Some(ConnectionRefused | HostUnreachable | NetworkUnreachable))
}

impl fmt::Debug for NatsOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NatsOptions").field("servers", &self.places()).finish_non_exhaustive()
    }
}
