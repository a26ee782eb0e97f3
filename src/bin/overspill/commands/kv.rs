use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal, Read, Write};

use overspill::{Document, ErrorKind, OpenMode, Scan, Value};

use crate::database::{DatabaseArgs, find_keyspace};
use crate::failure::{Failure, Result};
use crate::output::{OutputArgs, cell_text, hex, print_line, printable, quoted};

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
        key: KeyArgs,
        /// [default: the bytes of standard input]
        #[arg(allow_negative_numbers = true)]
        value: Option<OsString>,
    },
    /// Print a key's value and a newline
    Get(KeyArgs),
    /// Remove a key
    Delete(KeyArgs),
    /// Print keys and values in the order of the keys
    Scan(ScanArgs),
}

#[derive(clap::Args)]
struct KeyspaceArgs {
    #[command(flatten)]
    database: DatabaseArgs,
    /// The keyspace's name
    keyspace: String,
    /// Keys and values are written in hexadecimal, in arguments and in the output
    #[arg(long)]
    hex: bool,
}

#[derive(clap::Args)]
struct KeyArgs {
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
    /// Only the keys that start with this
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: OsString,
    /// Start just past this key
    #[arg(long, value_name = "KEY")]
    after: Option<OsString>,
    /// Stop after this many keys
    #[arg(long, value_name = "COUNT")]
    limit: Option<u64>,
    /// Go from the highest key to the lowest
    #[arg(long)]
    reverse: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<()> {
    match args.action {
        Action::Put { key, value } => put(&key, value.as_deref()),
        Action::Get(key) => get(&key),
        Action::Delete(key) => delete(&key),
        Action::Scan(args) => scan(&args),
    }
}

fn put(KeyArgs { space, key }: &KeyArgs, value: Option<&OsStr>) -> Result<()> {
    let key = space.bytes(key)?;
    let value = value.map_or_else(
        || read_standard_input(space.database.budget.build()?.record_limit_bytes() as usize),
        |value| space.bytes(value),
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

fn read_standard_input(limit_bytes: usize) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    let read = io::stdin().take(limit_bytes as u64 + 1).read_to_end(&mut value);
    if read.map_err(|error| Failure::new(error).at("standard input"))? > limit_bytes {
        return Err(Failure::new(format_args!(
            "the value is past the size limit of {limit_bytes} bytes, a quarter of --memory"
        )));
    }
    Ok(value)
}

fn get(args: &KeyArgs) -> Result<()> {
    let (space, key) = (&args.space, args.space.bytes(&args.key)?);
    let transaction = space.database.read()?;
    let mut value =
        transaction.get(find_keyspace(&transaction, &space.keyspace)?, key)?.ok_or_else(|| args.missing())?;
    if space.hex || io::stdout().is_terminal() {
        return print_line(printable(&cell_text(&space.shown(&value))));
    }
    value.push(b'\n');
    io::stdout().write_all(&value).map_err(Failure::output)
}

fn delete(args: &KeyArgs) -> Result<()> {
    let (space, key) = (&args.space, args.space.bytes(&args.key)?);
    space.database.write(OpenMode::Existing, |writing| {
        let keyspace = find_keyspace(&writing.transaction, &space.keyspace)?;
        writing.transaction.get(keyspace, &key)?.ok_or_else(|| args.missing())?;
        Ok(writing.transaction.delete(keyspace, &key)?)
    })
}

fn scan(args: &ScanArgs) -> Result<()> {
    let space = &args.space;
    let mut scan = Scan::prefix(space.bytes(&args.prefix)?).limit(args.limit.unwrap_or(u64::MAX));
    if args.reverse {
        scan = scan.reverse();
    }
    if let Some(key) = &args.after {
        scan = scan.after(space.bytes(key)?);
    }
    let transaction = space.database.read()?;
    let mut printer = args.output.printer(["key", "value"]);
    for page in transaction.scan(find_keyspace(&transaction, &space.keyspace)?, scan) {
        for record in page?.iter() {
            let value = record.value().map(|value| space.shown(value));
            printer.print(&Document::new().with("key", space.shown(record.key())).with("value", value))?;
        }
    }
    printer.finish()
}

impl KeyspaceArgs {
    fn bytes(&self, argument: &OsStr) -> Result<Vec<u8>> {
        let bytes = argument.as_encoded_bytes();
        if !self.hex {
            return Ok(bytes.to_vec());
        }
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        let decoded = bytes.chunks(2).map(|pair| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8));
        let problem = || format!("{} is not pairs of hexadecimal digits", quoted(&argument.to_string_lossy()));
        decoded.collect::<Option<_>>().ok_or_else(|| Failure::Usage(problem()))
    }

    fn shown(&self, bytes: &[u8]) -> Value {
        if self.hex { hex(bytes).into() } else { str::from_utf8(bytes).map_or_else(|_| bytes.into(), Value::from) }
    }
}

impl KeyArgs {
    fn missing(&self) -> Failure {
        Failure::new(format_args!(
            "{} has no key {}",
            quoted(&self.space.keyspace),
            quoted(&self.key.to_string_lossy())
        ))
    }
}
