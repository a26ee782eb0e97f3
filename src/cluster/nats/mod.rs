//! The thin adapter to NATS: a connection, the buckets, and the built-in consumers.
//!
//! A [`Link`] has a runtime of its own, so its callers need none. Each request of the state machine becomes a message:
//!
//! ```text
//! write the key `worker-0` of the IDs, if it is at revision 7
//!     ->  $KV.overspill-ids.worker-0      Nats-Expected-Last-Subject-Sequence: 7
//! ```

mod buckets;
mod consumer;
mod options;
mod setup;
mod tls;

use std::fmt::{self, Write};
use std::sync::{Arc, mpsc};
use std::time::Duration;

pub(crate) use self::buckets::Buckets;
pub use self::consumer::{Message, StreamConsumer};
pub use self::options::NatsOptions;
use crate::error::{Error, ErrorKind, Result};

/// A connection, and the thread that drives it.
#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) client: async_nats::Client,
    runtime: Arc<Runtime>,
}

/// Unlike tokio's own, it may be waited on and dropped inside the user's async code.
struct Runtime {
    handle: tokio::runtime::Handle,
    owned: Option<tokio::runtime::Runtime>,
}

impl Runtime {
    fn new() -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let built = builder.worker_threads(1).thread_name("overspill-nats").enable_all().build();
        let runtime = built.map_err(|error| Error::io("start a thread for NATS", error))?;
        Ok(Self { handle: runtime.handle().clone(), owned: Some(runtime) })
    }

    fn wait<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.handle.spawn(async move { sender.send(work.await).is_ok() });
        receiver.recv().map_err(|error| failure("finish a call to NATS", error))?
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if let Some(runtime) = self.owned.take() {
            runtime.shutdown_background();
        }
    }
}

impl Link {
    /// Keeps trying for `limit` while no server can be reached. A server's refusal ends it at once.
    pub(crate) fn connect(nats: &NatsOptions, limit: Duration) -> Result<Self> {
        let runtime = Arc::new(Runtime::new()?);
        Ok(Self { client: runtime.wait(nats.clone().connect(limit))?, runtime })
    }

    /// Blocks until `work` is done.
    pub(crate) fn wait<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        self.runtime.wait(work)
    }

    /// The task ends, at the latest, with the last clone of the link, so it must not hold one.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<()> {
        self.runtime.handle.spawn(work)
    }
}

/// Gives up on `work` after `limit`.
pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::new(ErrorKind::Io, format!("NATS did not answer within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

/// `action` completes "could not".
pub(crate) fn failure(action: impl fmt::Display, cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format!("could not {action}: {cause}"))
}

/// Any text as one token of a subject, key or consumer name: other bytes than letters, digits, `-` and `_` become `=XX`.
fn escape(text: &str) -> String {
    let mut token = String::new();
    for byte in text.bytes() {
        match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' => token.push(byte.into()),
            _ => _ = write!(token, "={byte:02X}"),
        }
    }
    token
}

fn unescape(token: &str) -> Option<String> {
    let mut pieces = token.split('=');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (hex, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(hex, 16).ok()?);
        bytes.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_one_token_and_comes_back() {
        assert_eq!(escape("a.b >*=é"), "a=2Eb=20=3E=2A=3D=C3=A9");
        assert_eq!(unescape("a=2Eb=20=3E=2A=3D=C3=A9").as_deref(), Some("a.b >*=é"));
        assert_eq!([unescape("=2"), unescape("=zz"), unescape("=FF")], [None, None, None]);
    }
}
