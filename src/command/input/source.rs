//! From a file's bytes to UTF-8: decompression and decoding.

use std::io::{self, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Context, unreadable, unzstd};

type Stream = Box<dyn Read>;

const IS_DATABASE: &str = "this is a database; the order of the arguments is DB COLLECTION FILE";

/// Files that are not text, by their first bytes.
const FOREIGN: [(&[u8], &str); 10] = [
    (b"PK\x03\x04", "this is a ZIP archive or a workbook; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "this is an Excel workbook; save it as CSV"),
    (b"PAR1\x15", "this is Parquet; export it as CSV or JSON Lines"),
    (b"SQLite format 3\0", "this is an SQLite database; export it as CSV or JSON"),
    (b"redb\x1a", IS_DATABASE),
    (b"overspill\x1a", IS_DATABASE),
    (b"\xfd7zXZ\0", "this is compressed with xz; pipe it through `xz -dc` and load `-`"),
    (b"BZh91AY", "this is compressed with bzip2; pipe it through `bzip2 -dc` and load `-`"),
    (b"\xff\xfe\0\0", "this is UTF-32; convert it to UTF-8"),
    (b"\0\0\xfe\xff", "this is UTF-32; convert it to UTF-8"),
];

/// The bytes of a file as text without a byte-order mark.
pub(super) fn open(file: Stream, context: &Context) -> io::Result<(Stream, Decoded)> {
    let (head, stream) = peek(file)?;
    let (head, stream) = peek(match head[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(stream)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(unzstd::open(stream, context.memory_bytes())?)
        }
        _ => stream,
    })?;
    if let Some((_, advice)) = FOREIGN.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(io::Error::other(*advice));
    }
    let marked = Encoding::for_bom(&head).map(|(encoding, _)| encoding);
    let encoding = marked.or(context.args.encoding).unwrap_or_else(|| guess_unmarked(&head));
    let decoded = Decoded(Some(encoding).filter(|encoding| *encoding != UTF_8));
    let text = DecodeReaderBytesBuilder::new().encoding(decoded.0).utf8_passthru(true).strip_bom(true).build(stream);
    Ok((Box::new(text), decoded))
}

/// The encoding that a file was decoded from. UTF-8 passes through, and is checked a row at a time.
#[derive(Clone, Copy)]
pub struct Decoded(Option<&'static Encoding>);

impl Decoded {
    #[inline]
    pub fn text(self, row: &[u8]) -> Result<&str, String> {
        let text = str::from_utf8(row).map_err(|error| {
            let place = format!("invalid text at byte {} of the row", error.valid_up_to() + 1);
            format!("{place}; if the file is not UTF-8, name its encoding, such as --encoding windows-1252")
        })?;
        // The decoder puts this character for what it cannot read.
        match self.0.filter(|_| text.contains(char::REPLACEMENT_CHARACTER)).map(Encoding::name) {
            Some(name) => {
                Err(format!("invalid text for {name}, or U+FFFD; see --encoding, or convert the file to UTF-8"))
            }
            None => Ok(text),
        }
    }
}

/// The first bytes, and the stream with them put back.
fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    let read = stream.by_ref().take(512).read_to_end(&mut head);
    read.map_err(|error| io::Error::other(unreadable(1, &error)))?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// In UTF-16, the delimiters and digits leave zeros in every other byte.
fn guess_unmarked(head: &[u8]) -> &'static Encoding {
    let zeros = |offset| head.iter().skip(offset).step_by(2).filter(|&&byte| byte == 0).count();
    let mostly = |these: usize, those: usize| these * 8 > head.len() && these > those * 8;
    match (zeros(0), zeros(1)) {
        (even, odd) if mostly(odd, even) => UTF_16LE,
        (even, odd) if mostly(even, odd) => UTF_16BE,
        _ => UTF_8,
    }
}
