//! Sending a request until it is answered, and saying in words why it was not.

use std::error::Error as StdError;
use std::time::{Duration, Instant};
use std::{fmt, iter};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse};
use object_store::client::{HttpService, ReqwestConnector};
use object_store::{ClientOptions, Error as ClientError};
use url::Url;

use super::refusal::{Refusal, without_alarming_words};
use crate::error::{Error, ErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Few, so that a mistyped address or a server that is down is reported within seconds.
const RETRIES_AFTER_FAULTS: u32 = 5;
/// A request is signed once, with keys that may have only this long to live.
const LONGEST_BUSY_SPELL: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Peer {
    Bucket,
    /// Whoever gives out a role's keys.
    Issuer,
}

#[derive(Debug)]
pub(super) struct Connector {
    pub(super) peer: Peer,
    /// The address that replaces Amazon's. Only an `http://` here lets S3 or STS be reached in the clear.
    pub(super) endpoint: Option<Url>,
    pub(super) timeout: Duration,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient, ClientError> {
        let mut options = options.clone().with_timeout_disabled();
        if self.endpoint.as_ref().is_some_and(|url| url.scheme() == "http") {
            options = options.with_allow_http(true);
        }
        let client = ReqwestConnector::default().connect(&options)?;
        Ok(HttpClient::new(Transport { client, peer: self.peer, timeout: self.timeout }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    peer: Peer,
    timeout: Duration,
}

/// Why one try failed.
struct Setback {
    trouble: Trouble,
    /// Follows the server's name.
    words: String,
}

#[derive(Clone, Copy)]
enum Trouble {
    /// The server asks for patience.
    Busy,
    /// Nothing came for the whole timeout.
    Stall,
    /// The connection or the server broke.
    Fault,
    /// Another try would end the same way.
    Lasting,
}

impl Trouble {
    fn of(status: u16, refusal: &Refusal) -> Self {
        match (status, refusal.code.as_str()) {
            (429 | 503, _) | (_, "SlowDown" | "ServiceUnavailable" | "Throttling") => Self::Busy,
            (408 | 500 | 502 | 504, _) | (_, "InternalError" | "RequestTimeout") => Self::Fault,
            _ => Self::Lasting,
        }
    }

    fn because(self, words: impl fmt::Display) -> Setback {
        Setback { trouble: self, words: words.to_string() }
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (start, patience) = (Instant::now(), self.timeout.saturating_mul(2).min(LONGEST_BUSY_SPELL));
        let (mut tries, mut stalls, mut faults, mut pause) = (0, 0, 0, FIRST_PAUSE);
        loop {
            let Setback { trouble, words } = match self.try_once(&request).await {
                Ok(reply) => return Ok(reply),
                Err(setback) => setback,
            };
            tries += 1;
            stalls += u32::from(matches!(trouble, Trouble::Stall));
            faults += u32::from(matches!(trouble, Trouble::Fault));
            let goes_on = match trouble {
                Trouble::Busy => start.elapsed() < patience,
                Trouble::Stall => stalls == 1,
                Trouble::Fault => faults <= RETRIES_AFTER_FAULTS,
                Trouble::Lasting => false,
            };
            if !goes_on {
                let server = request.uri().authority().and_then(|name| name.as_str().rsplit('@').next());
                let tried = if tries == 1 { String::new() } else { format!(" (tried {tries} times)") };
                let error = Error::new(ErrorKind::Io, format!("{} {words}{tried}", server.unwrap_or("the server")));
                return Err(HttpError::new(HttpErrorKind::Unknown, error));
            }
            // At random, so that clients that were turned away together do not return together.
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }
}

impl Transport {
    /// Reads the reply to its end, so that one that breaks off is retried too. None of ours is larger than a range.
    async fn try_once(&self, request: &HttpRequest) -> Result<HttpResponse, Setback> {
        let (head, body) = self.in_time(self.client.execute(request.clone())).await?.into_parts();
        let (mut stream, mut chunks) = (body.bytes_stream(), Vec::new());
        while let Some(chunk) = self.in_time(stream.try_next()).await? {
            chunks.push(chunk);
        }
        let body = Bytes::from(chunks.concat());

        let status = head.status;
        let refused = |refusal: Refusal| {
            Trouble::of(status.as_u16(), &refusal).because(format_args!("answered {status}{refusal}"))
        };
        let body = match (self.peer, status.as_u16()) {
            // These can fail after their status has been sent.
            (Peer::Bucket, 200..300) if request.method() == "POST" => match Refusal::find(&body) {
                Some(refusal) => return Err(refused(refusal)),
                None => without_alarming_words(&String::from_utf8_lossy(&body)).into(),
            },
            (Peer::Issuer, 200..300) if !fits_next_request(request.uri().path(), &body) => {
                return Err(Trouble::Lasting.because("did not answer as a metadata service does"));
            }
            (_, 200..300) => body,
            // These say whether an object exists, and are for the caller. A missing bucket does not.
            (Peer::Bucket, 304 | 404 | 409 | 412) => match Refusal::find(&body).unwrap_or_default() {
                refusal if refusal.code == "NoSuchBucket" => return Err(refused(refusal)),
                refusal => refusal.code.into(),
            },
            _ => return Err(refused(Refusal::find(&body).unwrap_or_default())),
        };
        Ok(HttpResponse::from_parts(head, body.into()))
    }

    async fn in_time<T>(&self, step: impl Future<Output = Result<T, HttpError>>) -> Result<T, Setback> {
        match tokio::time::timeout(self.timeout, step).await {
            Ok(Ok(done)) => Ok(done),
            Ok(Err(error)) => {
                let cause = causes(&error).last().unwrap_or(&error);
                Err(Trouble::Fault.because(format_args!("could not be reached: {cause}")))
            }
            Err(_) => Err(Trouble::Stall.because(format_args!("did not answer within {:?}", self.timeout))),
        }
    }
}

/// The client copies two replies of the metadata service into a header and a URL, and panics if they do not fit.
fn fits_next_request(path: &str, reply: &[u8]) -> bool {
    let is_copied = path.ends_with("/api/token") || path.ends_with("/security-credentials/");
    !is_copied || reply.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+=,.@_-/".contains(byte))
}

fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |error| (*error).source())
}

/// Our own words for a failure where it has any, without what the client wrapped around them.
pub(crate) fn explain(error: &ClientError) -> String {
    match (causes(error).find(|cause| cause.is::<Error>()), error) {
        (Some(ours), _) => ours.to_string(),
        (None, ClientError::Generic { source, .. }) => source.to_string(),
        (None, _) => error.to_string(),
    }
}
