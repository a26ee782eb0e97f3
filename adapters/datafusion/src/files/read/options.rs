//! The options for reading CSV and JSON: DataFusion's, and the flags of `overspill load` under their own names.

use std::sync::{Arc, LazyLock};

use datafusion::catalog::Session;
use datafusion::common::parsers::CompressionTypeVariant;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use overspill::command::input::args::{self, Format};
use overspill::command::input::{Context, InputArgs, ShortRows};
use overspill::command::types::Notation;
use regex::{Captures, Regex};

use crate::files::kind::Kind;
use crate::files::options::Options;
use crate::files::settings::FileSettings;
use crate::values::Zone;

pub(crate) struct ReadOptions {
    pub kind: Kind,
    pub args: InputArgs,
    nulls: Option<Regex>,
    /// Ends rows, in place of a line end.
    pub terminator: Option<u8>,
    pub compression: Option<CompressionTypeVariant>,
    pub surveyed_rows: usize,
    /// The most that one row may take.
    pub limit_bytes: usize,
    pub settings: Arc<FileSettings>,
    /// Of the instants that name none.
    pub zone: Zone,
}

impl ReadOptions {
    pub fn new(state: &dyn Session, kind: Kind, mut options: Options) -> Result<Self> {
        let mut args = InputArgs { encoding: options.with("encoding", args::encoding)?, ..InputArgs::default() };
        args.null.extend(["null", "null_value"].into_iter().filter_map(|key| options.text(key)));
        args.null.retain(|text| !text.is_empty());
        args.types = options.with("type", |list| list.split(',').map(args::field_type).collect())?.unwrap_or_default();
        let (mut nulls, mut terminator) = (None, None);
        if kind == Kind::Json {
            args.format = Some(Format::Json);
            args.records = options.parsed("records")?;
            // The reader tells lines from an array by itself.
            options.flag("newline_delimited")?;
        } else {
            nulls = options.with("null_regex", Regex::new)?;
            terminator = options.byte("terminator")?.filter(|byte| !b"\r\n".contains(byte));
            args.format = Some(if kind == Kind::Tsv { Format::Tsv } else { Format::Csv });
            take_dialect(&mut args, &mut options)?;
            let has_header = options.flag("has_header")?;
            args.no_header = !has_header.unwrap_or(state.config_options().catalog.has_header);
            // To say that there is a header ends the search for one.
            let first = (has_header == Some(true) && args.comment.is_none()).then_some(1);
            args.header_line = options.parsed::<std::num::NonZeroU64>("header_line")?.map(Into::into).or(first);
            if args.no_header && args.header_line.is_some() {
                return plan_err!("a file without a header has no header_line");
            }
        }
        let compression = options.parsed("compression")?;
        let surveyed_rows = options.parsed("schema_infer_max_rec")?.unwrap_or(usize::MAX);
        options.refuse_rest(format_args!("reading {}", kind.word()))?;
        let limit_bytes = row_limit_bytes(state);
        Ok(Self {
            kind,
            args,
            nulls,
            terminator,
            compression,
            surveyed_rows,
            limit_bytes,
            settings: FileSettings::of(state.config()),
            zone: Zone::of(state.config_options())?,
        })
    }

    pub fn context(&self) -> Context {
        Context::new(self.args.clone(), self.limit_bytes)
    }

    #[inline]
    pub fn is_null(&self, text: &str) -> bool {
        self.args.is_null(text) || self.nulls.as_ref().is_some_and(|nulls| nulls.is_match(text))
    }
}

/// Operators have half of the budget, and a row may take a quarter of it, as in a load.
pub(super) fn row_limit_bytes(state: &dyn Session) -> usize {
    match state.runtime_env().memory_pool.memory_limit() {
        MemoryLimit::Finite(bytes) => bytes / 2,
        _ => usize::MAX / 8,
    }
}

/// About the most that goes into one batch: a 128th of the budget.
pub(super) fn batch_bytes(row_limit_bytes: usize) -> usize {
    (row_limit_bytes / 32).min(4 << 20)
}

fn take_dialect(args: &mut InputArgs, options: &mut Options) -> Result<()> {
    (args.delimiter, args.quote) = (options.byte("delimiter")?, options.byte("quote")?);
    args.comment = options.byte("comment")?;
    let quote = args.quote.unwrap_or(b'"');
    args.escape = options.byte("escape")?.filter(|escape| *escape != quote);
    if args.delimiter.is_some_and(|delimiter| [quote, b'\r', b'\n'].contains(&delimiter)) {
        return plan_err!("the delimiter cannot be the quote or a line end");
    }
    args.no_quotes = options.flag("no_quotes")?.unwrap_or(false);
    args.decimal = options.with("decimal", |mark| match mark {
        "point" | "." => Ok(Notation::Point),
        "comma" | "," => Ok(Notation::Comma),
        _ => Err("expected point or comma"),
    })?;
    if options.flag("truncated_rows")? == Some(true) {
        args.short_rows = ShortRows::EndInNulls;
    }
    // The reader always takes a line end or a doubled quote inside quotes.
    options.flag("newlines_in_values")?;
    options.flag("double_quote")?;
    Ok(())
}

/// The reader's advice names flags of `overspill load`, such as `--null NA`. In SQL that is `OPTIONS (null 'NA')`.
pub(super) fn in_sql_terms(message: &str) -> String {
    // Text in backticks is the file's own.
    static FLAG: LazyLock<Regex> = LazyLock::new(|| {
        let flags = "comment|decimal|delimiter|encoding|escape|header-line|no-header|no-quotes|null|records|type";
        Regex::new(&format!(r"`[^`]*`|--({flags})\b(?: (and|or|if)\b| '([^']*)'| ([^ ,;:)]+))?"))
            .expect("a valid pattern")
    });
    let message = message.replace("; --on-error skip passes over it", "");
    let reworded = FLAG.replace_all(&message, |found: &Captures<'_>| {
        let Some(name) = found.get(1).map(|flag| flag.as_str().replace('-', "_")) else { return found[0].to_owned() };
        let option = match (&*name, found.get(3).or(found.get(4))) {
            ("no_header", _) => "OPTIONS (has_header 'false')".to_owned(),
            ("no_quotes", _) => "OPTIONS (no_quotes 'true')".to_owned(),
            (_, Some(value)) => format!("OPTIONS ({name} '{}')", value.as_str()),
            (_, None) => format!("OPTIONS ({name} ...)"),
        };
        found.get(2).map_or(option.clone(), |word| format!("{option} {}", word.as_str()))
    });
    reworded.into_owned()
}
