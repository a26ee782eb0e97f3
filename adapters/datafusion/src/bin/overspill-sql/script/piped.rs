//! The lines of standard input, where that is a file or a pipe.

use std::io::{self, BufRead, BufReader, Read};

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use encoding_rs_io::DecodeReaderBytesBuilder;
use tokio::sync::mpsc;

use super::Line;
use crate::failure::{Failure, Result};

const CHUNK_BYTES: usize = 64 << 10;

pub struct Piped {
    chunks: mpsc::Receiver<io::Result<Vec<u8>>>,
    chunk: io::Cursor<Vec<u8>>,
    lines_read: u64,
}

impl Piped {
    pub fn start() -> Self {
        let (sender, chunks) = mpsc::channel(4);
        // Not one of the runtime's threads, which it would wait for at Ctrl-C.
        std::thread::spawn(move || {
            if let Err(error) = send_all(&sender) {
                let _ = sender.blocking_send(Err(error));
            }
        });
        Self { chunks, chunk: io::Cursor::default(), lines_read: 0 }
    }

    pub async fn line(&mut self) -> Result<Line> {
        let unreadable = |error| Failure::new(format_args!("could not read standard input: {error}"));
        let mut line = Vec::new();
        loop {
            self.chunk.read_until(b'\n', &mut line).map_err(unreadable)?;
            if line.ends_with(b"\n") {
                break;
            }
            match self.chunks.recv().await {
                Some(chunk) => self.chunk = io::Cursor::new(chunk.map_err(unreadable)?),
                None if line.is_empty() => return Ok(Line::End),
                None => break,
            }
        }
        self.lines_read += 1;
        match String::from_utf8(line) {
            Ok(line) if !line.contains('\0') => Ok(Line::Text(line)),
            _ => {
                Err(Failure::new(format_args!("line {} is not UTF-8 text; save the script as UTF-8", self.lines_read)))
            }
        }
    }
}

/// Each chunk goes as soon as it has come, since whoever writes may wait for an answer.
fn send_all(sender: &mpsc::Sender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let mut bytes = BufReader::new(io::stdin());
    let compression = match bytes.fill_buf()? {
        [0x1f, 0x8b, ..] => FileCompressionType::GZIP,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => FileCompressionType::ZSTD,
        [b'P', b'G', b'D', b'M', b'P', ..] => {
            return Err(io::Error::other("it is an archive of pg_dump's; `pg_restore -f - FILE` prints it as SQL"));
        }
        _ => FileCompressionType::UNCOMPRESSED,
    };
    let bytes = compression.convert_read(bytes)?;
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let len = text.read(&mut buffer)?;
        if len == 0 || sender.blocking_send(Ok(buffer[..len].to_vec())).is_err() {
            return Ok(());
        }
    }
}
