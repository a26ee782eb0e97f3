use std::ffi::{OsStr, OsString};

use overspill::{ErrorKind, OpenMode};

use crate::database::{DatabaseArgs, find_keyspace};
use crate::failure::{Failure, Result};
use crate::keys::{Encoding, RangeArgs, read_standard_input};
use crate::output::{OutputArgs, counted, quoted, say};

/// Work on a keyspace: ordered keys and values of any bytes
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Set a key's value, creating the database and the keyspace if needed
    Put {
        #[command(flatten)]
        key: RecordArgs,
        /// [default: the bytes of standard input]
        #[arg(allow_negative_numbers = true)]
        value: Option<OsString>,
    },
    /// Print a key's value and a newline
    Get(RecordArgs),
    /// Remove a key
    Delete(RecordArgs),
    /// Remove the keys that `scan` prints with the same bounds
    DeleteRange(DeleteRangeArgs),
    /// Print keys and values in the order of the keys
    Scan(ScanArgs),
}

#[derive(clap::Args)]
struct KeyspaceArgs {
    #[command(flatten)]
    database: DatabaseArgs,
    /// The keyspace's name
    keyspace: String,
    #[command(flatten)]
    encoding: Encoding,
}

#[derive(clap::Args)]
struct RecordArgs {
    #[command(flatten)]
    space: KeyspaceArgs,
    /// The key
    #[arg(allow_negative_numbers = true)]
    key: OsString,
}

#[derive(clap::Args)]
struct ScanArgs {
    #[command(flatten)]
    space: KeyspaceArgs,
    #[command(flatten)]
    range: RangeArgs,
    #[command(flatten)]
    output: OutputArgs,
}

/// Unlike those of `scan`, these bounds take no value that looks like a flag: after an unset variable, it is one.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("bounds").args(["prefix", "after", "all"]).required(true).multiple(true))]
struct DeleteRangeArgs {
    #[command(flatten)]
    space: KeyspaceArgs,
    /// Only the keys that start with this
    #[arg(long, allow_negative_numbers = true)]
    prefix: Option<OsString>,
    /// Only the keys above this one
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    after: Option<OsString>,
    /// Take the keys below that of --after instead
    #[arg(long, requires = "after")]
    reverse: bool,
    /// Every key; the keyspace stays
    #[arg(long, conflicts_with_all = ["prefix", "after", "reverse"])]
    all: bool,
}

pub fn run(args: Args) -> Result<()> {
    match args.action {
        Action::Put { key, value } => put(&key, value.as_deref()),
        Action::Get(key) => get(&key),
        Action::Delete(key) => delete(&key),
        Action::DeleteRange(args) => delete_range(args),
        Action::Scan(args) => scan(&args),
    }
}

fn put(RecordArgs { space, key }: &RecordArgs, value: Option<&OsStr>) -> Result<()> {
    let key = space.encoding.bytes(key)?;
    let value = value.map_or_else(
        || read_standard_input(space.database.budget.build()?.record_limit_bytes() as usize, "a quarter of --memory"),
        |value| space.encoding.bytes(value),
    )?;
    space.database.write(OpenMode::Create, |writing| {
        let transaction = &mut writing.transaction;
        let keyspace = match transaction.keyspace(&space.keyspace) {
            Err(error) if error.kind() == ErrorKind::NotFound => transaction.create_keyspace(&space.keyspace),
            found => found,
        }?;
        Ok(transaction.put(keyspace, key, value)?)
    })
}

fn get(args: &RecordArgs) -> Result<()> {
    let (space, key) = (&args.space, args.space.encoding.bytes(&args.key)?);
    let transaction = space.database.read()?;
    let value = transaction.get(find_keyspace(&transaction, &space.keyspace)?, key)?.ok_or_else(|| args.missing())?;
    space.encoding.print_value(value)
}

fn delete(args: &RecordArgs) -> Result<()> {
    let (space, key) = (&args.space, args.space.encoding.bytes(&args.key)?);
    space.database.write(OpenMode::Existing, |writing| {
        let keyspace = find_keyspace(&writing.transaction, &space.keyspace)?;
        writing.transaction.get(keyspace, &key)?.ok_or_else(|| args.missing())?;
        Ok(writing.transaction.delete(keyspace, &key)?)
    })
}

fn delete_range(DeleteRangeArgs { space, prefix, after, reverse, all }: DeleteRangeArgs) -> Result<()> {
    if prefix.iter().chain(&after).any(|bound| bound.is_empty()) {
        return Err(Failure::Usage("a bound is empty, so nothing was deleted; --all deletes every key".to_owned()));
    }
    let scan = RangeArgs { prefix: prefix.unwrap_or_default(), after, reverse, limit: None }.scan(&space.encoding)?;
    let deleted = space.database.write(OpenMode::Existing, |writing| {
        let transaction = &mut writing.transaction;
        let keyspace = find_keyspace(transaction, &space.keyspace)?;
        let before = transaction.count(keyspace)?;
        if all { transaction.clear(keyspace) } else { transaction.delete_range(keyspace, scan) }?;
        Ok(before - transaction.count(keyspace)?)
    })?;
    say(format_args!("Deleted {}", counted(deleted, "key")));
    Ok(())
}

fn scan(args: &ScanArgs) -> Result<()> {
    let space = &args.space;
    let scan = args.range.scan(&space.encoding)?;
    let transaction = space.database.read()?;
    let mut printer = args.output.printer(["key", "value"]);
    for page in transaction.scan(find_keyspace(&transaction, &space.keyspace)?, scan) {
        for record in page?.iter() {
            printer.print(&space.encoding.record(record.key(), record.value()))?;
        }
    }
    printer.finish()
}

impl RecordArgs {
    fn missing(&self) -> Failure {
        Failure::new(format_args!(
            "{} has no key {}",
            quoted(&self.space.keyspace),
            quoted(&self.key.to_string_lossy())
        ))
    }
}
