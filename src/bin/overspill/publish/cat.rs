use std::io::{self, IsTerminal, Read, Write};

use overspill::Budget;

use super::store::ResultArgs;
use crate::failure::{Failure, Result};

const COPY_BYTES: usize = 64 << 10;

/// Write a result's file to standard output, byte for byte
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    result: ResultArgs,
}

pub fn run(Args { result }: &Args) -> Result<()> {
    let store = result.search.open(&Budget::default())?;
    let mut file = store.read_file(&result.locate(&store)?)?;
    let (mut out, mut buffer, mut last_byte) = (io::stdout().lock(), vec![0; COPY_BYTES], 0);
    let is_terminal = out.is_terminal();
    loop {
        let len = file.read(&mut buffer).map_err(Failure::new)?;
        let bytes = &buffer[..len];
        let Some(&last) = bytes.last() else { return out.flush().map_err(Failure::output) };
        if is_terminal && holds_controls(last_byte, bytes) {
            return Err(Failure::new("the file is not plain text; send the output to a file or a pipe"));
        }
        out.write_all(bytes).map_err(Failure::output)?;
        last_byte = last;
    }
}

/// Whether a terminal would obey any of `bytes`, which follow `before`, beyond tabs and the ends of lines.
fn holds_controls(before: u8, bytes: &[u8]) -> bool {
    let mut pairs = [before].into_iter().chain(bytes.iter().copied()).zip(bytes);
    pairs.any(|pair| match pair {
        (_, b'\t' | b'\n' | b'\r') => false,
        (0xc2, 0x80..0xa0) => true,
        (_, byte) => byte.is_ascii_control(),
    })
}

#[cfg(test)]
mod tests {
    use super::holds_controls;

    #[test]
    fn only_plain_text_is_fit_for_a_terminal() {
        assert!(!holds_controls(0, "a\tb\r\n£ naïve 雪 ś".as_bytes()));
        for text in ["\0", "a\x1b[2J", "\x7f", "\u{9b}2J"] {
            assert!(holds_controls(0, text.as_bytes()), "{text:?}");
        }
        assert!(holds_controls(0xc2, b"\x9b2J"));
    }
}
