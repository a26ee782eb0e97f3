//! Formats, by the names of their files.

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Csv,
    Tsv,
    Json,
    Parquet,
    Arrow,
}

impl Kind {
    /// What may follow `STORED AS`, or end a file's name.
    pub const WORDS: [(&str, Self); 8] = [
        ("csv", Self::Csv),
        ("tsv", Self::Tsv),
        ("json", Self::Json),
        ("jsonl", Self::Json),
        ("ndjson", Self::Json),
        ("parquet", Self::Parquet),
        ("arrow", Self::Arrow),
        ("feather", Self::Arrow),
    ];

    pub fn of_word(word: &str) -> Option<Self> {
        Self::WORDS.into_iter().find_map(|(known, kind)| word.eq_ignore_ascii_case(known).then_some(kind))
    }

    /// `b.CSV.gz` is CSV.
    pub fn of_file(name: &str) -> Option<Self> {
        let (stem, last) = name.rsplit_once('.')?;
        Self::of_word(if compression_of(name).is_compressed() { stem.rsplit_once('.')?.1 } else { last })
    }

    pub fn word(self) -> &'static str {
        Self::WORDS.into_iter().find(|(_, kind)| *kind == self).map_or("", |(word, _)| word)
    }

    /// Whether one reader takes both.
    pub fn is_like(self, other: Self) -> bool {
        self == other || [self, other].iter().all(|kind| matches!(kind, Self::Csv | Self::Tsv))
    }
}

pub(crate) fn compression_of(name: &str) -> FileCompressionType {
    match name.rsplit_once('.').map(|(_, last)| last.to_ascii_lowercase()).as_deref() {
        Some("gz") => FileCompressionType::GZIP,
        Some("zst" | "zstd") => FileCompressionType::ZSTD,
        Some("bz2") => FileCompressionType::BZIP2,
        Some("xz") => FileCompressionType::XZ,
        _ => FileCompressionType::UNCOMPRESSED,
    }
}
