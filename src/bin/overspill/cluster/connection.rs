//! The flags that say how to reach NATS. Secrets come from the environment, since other users can read a command line.

use std::env;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use overspill::cluster::{Client, NatsOptions};

use crate::failure::{Failure, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "NATS")]
pub struct NatsArgs {
    /// The servers, with commas between. To log in, set NATS_USER and NATS_PASSWORD, NATS_TOKEN or NATS_NKEY
    /// [default: $NATS_URL]
    #[arg(long, value_name = "URL")]
    nats: Option<String>,
    /// The cluster's name
    #[arg(long, default_value = "overspill")]
    pub name: String,
    /// Log in with this .creds file
    #[arg(long, value_name = "FILE")]
    credentials: Option<PathBuf>,
    /// Require TLS, and trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Require TLS, and present this certificate
    #[arg(long, value_name = "FILE")]
    tls_certificate: Option<PathBuf>,
    /// The certificate's key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl NatsArgs {
    pub fn build(&self) -> Result<NatsOptions> {
        let usage = |message: &str| Failure::Usage(message.into());
        let url = self.nats.clone().or_else(|| variable("NATS_URL"));
        let nats =
            NatsOptions::new(url.ok_or_else(|| usage("give --nats or set NATS_URL, such as nats://127.0.0.1:4222"))?);
        let login = ["NATS_USER", "NATS_PASSWORD", "NATS_TOKEN", "NATS_NKEY"].map(variable);
        let nats = match (&self.credentials, login) {
            (Some(file), _) => nats.credentials_file(file),
            (None, [None, None, None, None]) => nats,
            (None, [Some(user), Some(password), None, None]) => nats.user_and_password(user, password),
            (None, [None, None, Some(token), None]) => nats.token(token),
            (None, [None, None, None, Some(seed)]) => nats.nkey(seed),
            _ => return Err(usage("set NATS_USER with NATS_PASSWORD, or NATS_TOKEN, or NATS_NKEY, and no more")),
        };
        let nats = self.tls_ca.iter().fold(nats, NatsOptions::tls_ca);
        match (&self.tls_certificate, &self.tls_key) {
            (Some(certificate), Some(key)) => Ok(nats.tls_certificate(certificate, key)),
            (None, None) => Ok(nats),
            _ => Err(usage("--tls-certificate and --tls-key go together")),
        }
    }
}

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// How long to keep trying, connecting included; in a scan or a load, for each request
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    nats: NatsArgs,
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<jiff::SignedDuration>().ok().and_then(|duration| duration.try_into().ok());
    parsed.ok_or("expected a duration such as 500ms, 30s or 2min")
}

impl ClusterArgs {
    pub fn connect(&self) -> Result<Client> {
        Ok(Client::connect(&self.nats.build()?, &self.nats.name, self.timeout)?)
    }

    /// The call gets the time that connecting has left.
    pub fn connect_for_one_call(&self) -> Result<Client> {
        let (start, client) = (Instant::now(), self.connect()?);
        let left_millis = self.timeout.saturating_sub(start.elapsed()).as_millis().max(1);
        Ok(client.with_timeout(Duration::from_millis(left_millis as u64))?)
    }
}
