//! The flags that say how to reach S3. Secrets come from the environment, since other users can read a command line.

use std::time::Duration;

use overspill::publish::{S3Options, S3Role};

use crate::failure::Result;

#[derive(clap::Args)]
pub struct S3Args {
    /// Use a role's keys, and renew them [default: the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY]
    #[arg(long, value_name = "ROLE", ignore_case = true, help_heading = "S3")]
    s3_role: Option<RoleName>,
    /// How long to wait for a reply before trying once more. A busy server gets twice as long
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_timeout, help_heading = "S3")]
    s3_timeout: Duration,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RoleName {
    Instance,
    Container,
    WebIdentity,
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let positive = text.parse::<jiff::SignedDuration>().ok().filter(jiff::SignedDuration::is_positive);
    positive.map(jiff::SignedDuration::unsigned_abs).ok_or("expected a duration above zero, such as 500ms, 30s or 2min")
}

impl S3Args {
    /// `None` without a role or keys. A folder needs neither, and a store on S3 says what is missing.
    pub fn options(&self) -> Result<Option<S3Options>> {
        let role = self.s3_role.map(|name| match name {
            RoleName::Instance => S3Role::Instance,
            RoleName::Container => S3Role::Container,
            RoleName::WebIdentity => S3Role::WebIdentity,
        });
        let options = role.map(S3Options::from_role).transpose()?.or_else(|| S3Options::from_env().ok());
        Ok(options.map(|options| options.timeout(self.s3_timeout)))
    }
}
