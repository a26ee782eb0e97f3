//! The key of an encrypted database, from a file or the environment.
//!
//! Other users can read a process's arguments, so no flag takes the key itself. No message quotes what was read either:
//! a key with one wrong digit is still a secret.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::command::failure::{Failure, Result};
use crate::command::output::from_hex;
use crate::{Budget, Database, DatabaseBuilder, ErrorKind, SecretKey};

const VARIABLE: &str = "OVERSPILL_KEY";
const DIGITS: usize = 64;
/// Ample for a key with spaces in UTF-16, and quick to refuse if the file is the database itself.
const MOST_FILE_BYTES: u64 = 4096;

#[derive(clap::Args)]
pub struct KeyArgs {
    /// The file with the database's key; a new database is encrypted under it [default: the key in OVERSPILL_KEY, if any]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

impl KeyArgs {
    /// Opens the database with the key, if one was given.
    pub fn open(&self, builder: DatabaseBuilder, path: &Path, budget: &Budget) -> Result<Database> {
        let builder = self.read()?.into_iter().fold(builder, DatabaseBuilder::key);
        let source = if self.key_file.is_some() { "--key-file" } else { VARIABLE };
        builder.open(path, budget).map_err(|error| match error.kind() {
            ErrorKind::MissingKey => {
                Failure::new(format_args!("{error}; give its key with --key-file or in {VARIABLE}"))
            }
            ErrorKind::WrongKey => Failure::new(format_args!(
                "{error}; the key came from {source}: give the database's own key, or none if it is not encrypted"
            )),
            _ => error.into(),
        })
    }

    /// An empty variable is an error, or a script that failed to fetch its key would create a plain database.
    pub fn read(&self) -> Result<Option<SecretKey>> {
        match (&self.key_file, std::env::var_os(VARIABLE)) {
            (Some(path), _) => read_key_file(path).map(Some),
            (None, Some(text)) => parse(text.as_encoded_bytes()).map(Some).map_err(|failure| failure.at(VARIABLE)),
            (None, None) => Ok(None),
        }
    }
}

pub fn read_key_file(path: &Path) -> Result<SecretKey> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes));
    let key = match read {
        Err(_) if may_hold_a_key(path) => {
            return Err(Failure::new(format_args!(
                "could not read the key file, whose name looks like a key; put the key in a file or in {VARIABLE}"
            )));
        }
        Err(error) => Err(Failure::new(error)),
        Ok(len) if len as u64 > MOST_FILE_BYTES => Err(no_key("is far too long")),
        Ok(_) => parse(&bytes),
    };
    key.map_err(|failure| failure.at(format_args!("the key file {}", path.display())))
}

fn may_hold_a_key(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().split(|byte| !byte.is_ascii_hexdigit()).any(|digits| digits.len() > DIGITS / 2)
}

fn parse(bytes: &[u8]) -> Result<SecretKey> {
    let digits: String = encoding_rs::UTF_8.decode(bytes).0.split_whitespace().collect();
    match from_hex(digits.as_bytes()).and_then(|bytes| bytes.try_into().ok()) {
        Some(bytes) => Ok(SecretKey::new(bytes)),
        None if digits.is_empty() => Err(no_key("is empty")),
        None if digits.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            Err(no_key(&format!("has {} digits", digits.len())))
        }
        None => Err(no_key("has other characters")),
    }
}

fn no_key(fault: &str) -> Failure {
    Failure::new(format_args!("a key is {DIGITS} hexadecimal digits, as `overspill key new` writes, and this {fault}"))
}
