//! `worker --metrics`: Prometheus metrics and a health check over HTTP.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use metrics::{counter, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use overspill::cluster::{State, Worker, WorkerStatus};

use crate::failure::{Failure, Result};

/// Each has a thread, so that a client which says nothing keeps no other waiting.
const CONNECTION_LIMIT: usize = 32;
const PATIENCE: Duration = Duration::from_secs(5);
const REQUEST_LIMIT_BYTES: usize = 8 << 10;
/// Shown from the start, since Prometheus sees no rise in a counter that begins at 1.
const COUNTERS: [&str; 7] =
    ["assignment_changes", "errors", "alerts", "commits", "takeovers", "shards_closed", "checkpoints"];

pub struct Monitor {
    metrics: PrometheusHandle,
    worker: OnceLock<Weak<Worker>>,
}

impl Monitor {
    /// Serves until the process ends.
    pub fn start(address: &str) -> Result<Arc<Self>> {
        let failed = |error: &dyn std::fmt::Display| {
            Failure::new(format_args!("could not serve --metrics at {address}: {error}"))
        };
        let listener = TcpListener::bind(address).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput => Failure::Usage("--metrics takes HOST:PORT, such as 127.0.0.1:9464".into()),
            _ => failed(&error),
        })?;
        let address = listener.local_addr().map_err(|error| failed(&error))?;
        let metrics = PrometheusBuilder::new().install_recorder().map_err(|error| failed(&error))?;
        COUNTERS.iter().for_each(|name| counter!(format!("overspill_cluster_{name}_total")).increment(0));
        let monitor = Arc::new(Self { metrics, worker: OnceLock::new() });
        let serving = monitor.clone();
        thread::Builder::new().spawn(move || serving.accept(&listener)).map_err(|error| failed(&error))?;
        tracing::info!(%address, "serving /metrics and /health");
        Ok(monitor)
    }

    pub fn show(&self, worker: &Arc<Worker>) {
        let _ = self.worker.set(Arc::downgrade(worker));
    }

    fn accept(self: Arc<Self>, listener: &TcpListener) {
        for stream in listener.incoming() {
            match stream {
                Ok(stream) if Arc::strong_count(&self) <= CONNECTION_LIMIT => {
                    let monitor = self.clone();
                    let _ = thread::Builder::new().spawn(move || monitor.answer(stream));
                }
                Ok(_) => {}
                // Out of descriptors, for one.
                Err(_) => thread::sleep(Duration::from_millis(100)),
            }
        }
    }

    fn answer(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_write_timeout(Some(PATIENCE))?;
        let request = read_request(&mut stream)?;
        let worker = self.worker.get().and_then(Weak::upgrade).map(|worker| worker.status());
        let (status, body) = match request.as_ref().map(|(method, path)| (&**method, &**path)) {
            Some(("GET" | "HEAD", "/metrics")) => ("200 OK", self.render(worker.as_ref())),
            Some(("GET" | "HEAD", "/health")) => match ailment(worker.as_ref()) {
                None => ("200 OK", "ok\n".into()),
                Some(ailment) => ("503 Service Unavailable", format!("{ailment}\n")),
            },
            Some(_) => ("404 Not Found", "GET /metrics or /health\n".into()),
            None => ("400 Bad Request", String::new()),
        };
        let (kind, length) = ("text/plain; version=0.0.4; charset=utf-8", body.len());
        let head =
            format!("HTTP/1.1 {status}\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\nconnection: close");
        let body = if request.is_some_and(|(method, _)| method == "HEAD") { "" } else { &body };
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())
    }

    fn render(&self, worker: Option<&WorkerStatus>) -> String {
        gauge!("overspill_cluster_healthy").set(u8::from(ailment(worker).is_none()));
        gauge!("overspill_cluster_store_failing").set(u8::from(worker.is_some_and(|it| it.store_error.is_some())));
        gauge!("overspill_cluster_leader").set(u8::from(worker.is_some_and(|it| it.is_leader)));
        gauge!("overspill_cluster_shards").set(worker.map_or(0, |it| it.shards.len()) as f64);
        self.metrics.render()
    }
}

/// Why the worker is not healthy, if it is not.
fn ailment(worker: Option<&WorkerStatus>) -> Option<String> {
    let Some(worker) = worker else { return Some("starting".into()) };
    let is_out = matches!(worker.state, State::Init | State::ClaimingId | State::Degraded | State::Shutdown);
    worker.store_error.clone().or_else(|| is_out.then(|| worker.state.to_string()))
}

/// The method and the path without its query, or none if it is not HTTP.
fn read_request(stream: &mut TcpStream) -> io::Result<Option<(String, String)>> {
    let (mut bytes, mut len, deadline) = ([0; REQUEST_LIMIT_BYTES], 0, Instant::now() + PATIENCE);
    loop {
        // A time of zero is an error, which ends the connection.
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        let more = stream.read(&mut bytes[len..])?;
        len += more;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..len]) {
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|target| target.split('?').next());
                return Ok(request.method.zip(path).map(|(method, path)| (method.into(), path.into())));
            }
            Ok(httparse::Status::Partial) if more > 0 => {}
            _ => return Ok(None),
        }
    }
}
