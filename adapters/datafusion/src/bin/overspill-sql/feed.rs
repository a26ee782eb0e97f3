//! The rows of COPY ... FROM STDIN, on their way from the script to the statement.

use std::io::{self, Read};

use datafusion_overspill::{Connection, Output};
use futures::future::join;
use tokio::sync::mpsc;

use crate::failure::{OrFailure, Result};
use crate::script::Script;

const CHUNK_BYTES: usize = 64 << 10;

/// The script goes on after the rows, whether or not the statement has taken them.
pub async fn copy_from(connection: &mut Connection, sql: &str, script: &mut Script) -> Result<Output> {
    let (sender, chunks) = mpsc::channel(2);
    let copy = connection.copy_from(sql, Rows { chunks, chunk: io::Cursor::default(), has_ended: false });
    if script.is_from_flags() {
        // Not one of the runtime's threads, which it would wait for at Ctrl-C.
        let relay = sender.downgrade();
        std::thread::spawn(move || relay_stdin(&relay));
        return copy.await.or_failure();
    }
    let feed = async move {
        let mut chunk = Vec::new();
        while let Some(line) = script.row_line().await? {
            chunk.extend(line.bytes());
            if chunk.len() >= CHUNK_BYTES {
                let _ = sender.send(Ok(std::mem::take(&mut chunk))).await;
            }
        }
        for last in [chunk, Vec::new()] {
            let _ = sender.send(Ok(last)).await;
        }
        Ok(())
    };
    let (output, fed) = join(copy, feed).await;
    fed.and(output.or_failure())
}

/// The sender is weak, so that the statement's reader wakes when the statement is dropped.
fn relay_stdin(relay: &mpsc::WeakSender<io::Result<Vec<u8>>>) {
    loop {
        let mut chunk = Vec::new();
        let read = io::stdin().take(CHUNK_BYTES as u64).read_to_end(&mut chunk);
        let is_last = !matches!(read, Ok(1..));
        if relay.upgrade().is_none_or(|sender| sender.blocking_send(read.map(|_| chunk)).is_err()) || is_last {
            return;
        }
    }
}

/// Only an empty chunk ends the rows. If they just stop, the statement fails and keeps none.
struct Rows {
    chunks: mpsc::Receiver<io::Result<Vec<u8>>>,
    chunk: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Read for Rows {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.has_ended && self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let chunk = self.chunks.blocking_recv().ok_or_else(|| io::Error::other("the rows stopped"))??;
            (self.has_ended, self.chunk) = (chunk.is_empty(), io::Cursor::new(chunk));
        }
        self.chunk.read(buffer)
    }
}
