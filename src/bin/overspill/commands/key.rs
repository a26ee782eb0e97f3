use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use overspill::command::key::read_key_file;
use overspill::{ErrorKind, OpenMode, SecretKey};

use crate::database::DatabaseArgs;
use crate::failure::{Failure, Result};
use crate::output::{hex, say};

/// Make or change the key of an encrypted database
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a random key to a new file that only its owner can read
    New {
        /// The file to create, which must not exist
        file: PathBuf,
    },
    /// Put an encrypted database under another key, without rewriting its data
    Change {
        #[command(flatten)]
        database: DatabaseArgs,
        /// The file with the key that opens it from now on
        #[arg(long, value_name = "FILE")]
        new_key_file: PathBuf,
    },
}

pub fn run(args: Args) -> Result<()> {
    match args.action {
        Action::New { file } => new(&file),
        Action::Change { database, new_key_file } => change(&database, &new_key_file),
    }
}

fn new(path: &Path) -> Result<()> {
    if path == "-" {
        return Err(Failure::Usage("a key is never printed; for a file named -, write ./-".to_owned()));
    }
    let line = hex(SecretKey::generate()?.reveal()) + "\n";
    create_secret(path, line.as_bytes()).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => {
            Failure::new(format_args!("{} already exists, and a new key never replaces a file", path.display()))
        }
        _ => Failure::new(format_args!("could not write {}: {error}", path.display())),
    })?;
    say(format_args!("Wrote a key to {}. Keep a copy: without it, nothing can read its databases.", path.display()));
    Ok(())
}

/// The file is durable on return, so that no commit outlives its key in a power cut.
fn create_secret(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    file.write_all(contents).and_then(|()| file.sync_all()).inspect_err(|_| _ = fs::remove_file(path))?;
    if cfg!(unix) { File::open(path.with_file_name("."))?.sync_all() } else { Ok(()) }
}

fn change(database: &DatabaseArgs, new_key_file: &Path) -> Result<()> {
    let (new_key, path) = (read_key_file(new_key_file)?, database.path.display());
    // With no key, only a plain file opens. A reader finds that out without upgrading one of version 1.
    if database.key.read()?.is_none() {
        database.open(OpenMode::ReadOnly)?;
        return Err(Failure::new(format_args!(
            "{path} is not encrypted; `overspill backup --new-key-file` makes an encrypted copy"
        )));
    }
    database.open(OpenMode::Existing)?.change_key(new_key).map_err(|error| match error.kind() {
        ErrorKind::Io | ErrorKind::DiskFull => {
            Failure::new(format_args!("{error}; keep both keys, since either may now be the one that opens it"))
        }
        _ => error.into(),
    })?;
    say(format_args!("{path} now opens with the key in {}. Earlier backups keep their key.", new_key_file.display()));
    Ok(())
}
