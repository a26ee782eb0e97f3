//! The options for writing CSV and JSON.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::arrow::util::display::FormatOptions;
use datafusion::catalog::Session;
use datafusion::common::parsers::{CompressionTypeVariant, CsvQuoteStyle};
use datafusion::common::plan_err;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::Result;
use overspill::command::output::sheet::{Quoting, Style, guard_note};

use crate::files::kind::{Kind, compression_of};
use crate::files::options::Options;
use crate::files::settings::FileSettings;

#[derive(Debug)]
pub(crate) struct TextFormat {
    pub compression: FileCompressionType,
    pub(super) compression_level: Option<u32>,
    /// `None` for JSON.
    pub(super) csv: Option<CsvFormat>,
    /// In all files so far.
    pub(super) guarded_cells: AtomicU64,
}

#[derive(Debug)]
pub(super) struct CsvFormat {
    pub style: Style,
    pub has_header: bool,
    pub trims_start: bool,
    pub trims_end: bool,
    /// For dates, dates with times, timestamps without and with a zone, and times.
    patterns: [Option<String>; 5],
}

impl TextFormat {
    pub fn new(state: &dyn Session, kind: Kind, target: &str, mut options: Options) -> Result<Self> {
        let compression = options.parsed::<CompressionTypeVariant>("compression")?;
        let compression = compression.map_or_else(|| compression_of(target), Into::into);
        let compression_level = options.parsed("compression_level")?;
        if compression_level.is_some() && !compression.is_compressed() {
            return plan_err!("the option compression_level needs a compression");
        }
        let csv = match kind {
            Kind::Json if options.flag("newline_delimited")? == Some(false) => {
                return plan_err!("COPY writes JSON with one object a line");
            }
            Kind::Json => None,
            _ => Some(CsvFormat::new(state, kind, &mut options)?),
        };
        options.refuse_rest(format_args!("writing {}", kind.word()))?;
        Ok(Self { compression, compression_level, csv, guarded_cells: AtomicU64::new(0) })
    }

    /// After the last file, tells the host what a reader of them would not expect.
    pub fn report(&self, state: &dyn Session) {
        guard_note(self.guarded_cells.load(Relaxed)).inspect(|note| FileSettings::of(state.config()).note(note));
    }
}

impl CsvFormat {
    fn new(state: &dyn Session, kind: Kind, options: &mut Options) -> Result<Self> {
        let mut style = Style::new(FileSettings::of(state.config()).formulas);
        style.delimiter = options.byte("delimiter")?.unwrap_or(if kind == Kind::Tsv { b'\t' } else { b',' });
        style.quote = options.byte("quote")?.unwrap_or(style.quote);
        style.line_end = options.byte("terminator")?.unwrap_or(style.line_end);
        style.escape = match (options.byte("escape")?, options.flag("double_quote")?) {
            (Some(_), Some(true)) => return plan_err!("a quote is either doubled or escaped, and not both"),
            (None, Some(false)) => b'\\',
            (escape, _) => escape.unwrap_or(style.quote),
        };
        if [style.quote, style.escape, style.line_end].contains(&style.delimiter) {
            return plan_err!("the delimiter cannot be the quote, the escape or the terminator");
        }
        style.null = options.text("null_value").or_else(|| options.text("null")).unwrap_or_default();
        style.quoting = match options.parsed("quote_style")?.unwrap_or_default() {
            CsvQuoteStyle::Necessary => Quoting::WhereNeeded,
            CsvQuoteStyle::Always => Quoting::Always,
            CsvQuoteStyle::NonNumeric => Quoting::AllText,
            CsvQuoteStyle::Never => Quoting::Never,
        };
        let patterns = ["date_format", "datetime_format", "timestamp_format", "timestamp_tz_format", "time_format"];
        Ok(Self {
            style,
            has_header: options
                .flag("has_header")?
                .or(options.flag("header")?)
                .unwrap_or(state.config_options().catalog.has_header),
            trims_start: options.flag("ignore_leading_whitespace")?.unwrap_or(false),
            trims_end: options.flag("ignore_trailing_whitespace")?.unwrap_or(false),
            patterns: patterns.map(|key| options.text(key)),
        })
    }

    pub fn formats(&self) -> FormatOptions<'_> {
        let [date, datetime, timestamp, timestamp_tz, time] = self.patterns.each_ref().map(Option::as_deref);
        FormatOptions::new()
            .with_date_format(date)
            .with_datetime_format(datetime)
            .with_timestamp_format(timestamp)
            .with_timestamp_tz_format(timestamp_tz)
            .with_time_format(time)
    }
}
