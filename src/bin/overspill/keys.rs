//! Keys and values of any bytes, in arguments and in the output.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal, Read, Write};

use overspill::command::output::from_hex;
use overspill::{Document, Scan, Value};

use crate::failure::{Failure, Result};
use crate::output::{cell_text, hex, print_line, printable, quoted};

#[derive(clap::Args)]
pub struct Encoding {
    /// Keys and values are written in hexadecimal, in arguments and in the output
    #[arg(long)]
    hex: bool,
}

impl Encoding {
    pub fn bytes(&self, argument: &OsStr) -> Result<Vec<u8>> {
        let bytes = argument.as_encoded_bytes();
        if !self.hex {
            return Ok(bytes.to_vec());
        }
        let problem = || format!("{} is not pairs of hexadecimal digits", quoted(&argument.to_string_lossy()));
        from_hex(bytes).ok_or_else(|| Failure::Usage(problem()))
    }

    /// A record as a row of output. A deletion has a null value.
    pub fn record(&self, key: &[u8], value: Option<&[u8]>) -> Document {
        Document::new().with("key", self.shown(key)).with("value", value.map(|value| self.shown(value)))
    }

    fn shown(&self, bytes: &[u8]) -> Value {
        if self.hex { hex(bytes).into() } else { str::from_utf8(bytes).map_or_else(|_| bytes.into(), Value::from) }
    }

    pub fn print_value(&self, mut value: Vec<u8>) -> Result<()> {
        if self.hex || io::stdout().is_terminal() {
            return print_line(printable(&cell_text(&self.shown(&value))));
        }
        value.push(b'\n');
        io::stdout().write_all(&value).map_err(Failure::output)
    }
}

#[derive(clap::Args)]
pub struct RangeArgs {
    /// Only the keys that start with this
    #[arg(long, default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    pub prefix: OsString,
    /// Start just past this key
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    pub after: Option<OsString>,
    /// Stop after this many keys
    #[arg(long, value_name = "COUNT")]
    pub limit: Option<u64>,
    /// Go from the highest key to the lowest
    #[arg(long)]
    pub reverse: bool,
}

impl RangeArgs {
    pub fn scan(&self, encoding: &Encoding) -> Result<Scan> {
        let mut scan = Scan::prefix(encoding.bytes(&self.prefix)?);
        if let Some(limit) = self.limit {
            scan = scan.limit(limit);
        }
        if self.reverse {
            scan = scan.reverse();
        }
        if let Some(key) = &self.after {
            scan = scan.after(encoding.bytes(key)?);
        }
        Ok(scan)
    }
}

/// `limit_is` says where the limit comes from.
pub fn read_standard_input(limit_bytes: usize, limit_is: &str) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    let read = io::stdin().take(limit_bytes as u64 + 1).read_to_end(&mut value);
    if read.map_err(|error| Failure::new(error).at("standard input"))? > limit_bytes {
        return Err(Failure::new(format_args!("the value is past the size limit of {limit_bytes} bytes, {limit_is}")));
    }
    Ok(value)
}
