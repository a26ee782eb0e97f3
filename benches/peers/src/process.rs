//! Runs a job in a process of its own, and watches its heap from outside.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::catalog::Workload;
use crate::job::{Event, Job};
use crate::results::Outcome;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(4);

/// The outcome of each of the job's workloads.
pub fn run(job: &Job) -> Result<Vec<(Workload, Outcome)>> {
    let errors = job.dir.join("stderr");
    let mut child = Command::new(std::env::current_exe()?)
        .args(["child", &serde_json::to_string(job)?])
        .stdout(Stdio::piped())
        .stderr(File::create(&errors)?)
        .spawn()?;
    let stdout = BufReader::new(child.stdout.take().context("the child has no output")?);
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));

    // A cap is checked between calls, so it cannot stop a store that hangs inside one.
    let patience = job.cap(Workload::Stage).saturating_mul(20).saturating_add(Duration::from_secs(30));
    let (started, status_file) = (Instant::now(), format!("/proc/{}/status", child.id()));
    let (mut peak, mut peaks, mut outcomes) = (0, BTreeMap::new(), BTreeMap::new());
    let mut failure = None;
    loop {
        let line = lines.recv_timeout(SAMPLE_INTERVAL);
        peak = peak.max(proc_field(&status_file, "RssAnon:").unwrap_or(0) << 10);
        match line.map(|line| serde_json::from_str(&line)) {
            Ok(Ok(Event::Prepared)) => peak = 0,
            Ok(Ok(Event::Stopped(workload))) => drop(peaks.insert(workload, peak)),
            Ok(Ok(Event::Checked(measurement))) => {
                let workload = measurement.workload;
                outcomes.insert(workload, Outcome::Measured { measurement, peak_heap_bytes: peaks[&workload] });
            }
            Ok(Err(_)) => {} // A library's own chatter.
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) if started.elapsed() > patience => {
                child.kill()?;
                failure = Some(format!("stopped after {} s", patience.as_secs()));
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
    let status = child.wait()?;
    let said = String::from_utf8_lossy(&fs::read(errors)?).split_whitespace().collect::<Vec<_>>().join(" ");
    if status.success() && !said.is_empty() {
        eprintln!("{said}");
    }
    let failure = failure.unwrap_or_else(|| match said.strip_prefix("Error: ") {
        Some(message) => message.to_owned(),
        None => format!("{said} ({status})"),
    });
    let mut outcome = |workload| outcomes.remove(workload).unwrap_or_else(|| Outcome::Failed(failure.clone()));
    Ok(job.workloads.iter().map(|workload| (*workload, outcome(workload))).collect())
}

/// Bytes that this process has written: through calls, or by dirtying mapped pages if that is more.
pub fn written_bytes() -> u64 {
    let field = |name| proc_field("/proc/self/io", name).unwrap_or(0);
    field("wchar:").max(field("write_bytes:"))
}

/// Bytes that this process has had the disk read.
pub fn read_bytes() -> u64 {
    proc_field("/proc/self/io", "read_bytes:").unwrap_or(0)
}

/// Touches and frees as many pages as a job will need, since a virtual machine's first use of a page is many times
/// slower than the next. Reading a hole fills the page cache and gives the disk nothing to do.
pub fn warm_page_cache(dir: &Path, bytes: u64) -> Result<()> {
    let file = tempfile::tempfile_in(dir)?;
    let available = proc_field("/proc/meminfo", "MemAvailable:").map_or(u64::MAX, |kib| kib << 10);
    file.set_len(bytes.min(available / 2))?;
    let mut hole = BufReader::with_capacity(1 << 20, file);
    io::copy(&mut hole, &mut io::sink())?;
    Ok(())
}

fn proc_field(path: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}
