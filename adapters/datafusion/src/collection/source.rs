//! A collection, for scans.

use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayBuilder, ArrayRef, BinaryBuilder, BooleanBuilder, Float64Builder, Int64Builder, StringViewBuilder,
    UInt64Builder,
};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use overspill::{CancelToken, Collection, DocumentPage, Pages, Scan, TransactionSnapshot, Uniqueness, Value};

use super::columns::{Column, ColumnCache, Kind};
use crate::error::OrSqlError;
use crate::scan::{IndexShape, PageSize, Path, Reader, Source};

#[derive(Clone, Debug)]
pub(crate) struct CollectionSource {
    name: String,
    collection: Collection,
    snapshot: TransactionSnapshot,
    cache: Arc<ColumnCache>,
    columns: Arc<[Column]>,
    schema: SchemaRef,
    indexes: Vec<IndexShape>,
}

impl CollectionSource {
    pub fn open(
        snapshot: TransactionSnapshot,
        name: &str,
        collection: Collection,
        cache: Arc<ColumnCache>,
        cancel: CancelToken,
    ) -> Result<Self> {
        let columns = cache.get(&snapshot, collection, cancel)?;
        let fields: Vec<_> =
            columns.iter().map(|column| Field::new(&column.name, column.kind.data_type(), true)).collect();
        let indexes = collection.indexes(&snapshot).or_sql_error()?.into_iter().filter_map(|index| {
            let positions = index.fields().iter().map_while(|path| columns.iter().position(|c| c.path == *path));
            let columns: Vec<_> = positions.collect();
            let is_unique = index.uniqueness() != Uniqueness::Plain && columns.len() == index.fields().len();
            let (name, path) = (index.name().to_owned(), Path::Index(index.index()));
            (!columns.is_empty()).then_some(IndexShape { name, path, columns, is_unique, has_bare_keys: false })
        });
        let (indexes, schema) = (indexes.collect(), Arc::new(Schema::new(fields)));
        Ok(Self { name: name.to_owned(), collection, snapshot, cache, columns, schema, indexes })
    }

    fn pages(&self, path: Path, scan: Scan) -> Pages<DocumentPage> {
        match path {
            Path::RowIds => self.collection.scan(&self.snapshot, scan),
            Path::Index(index) => self.collection.find(&self.snapshot, index, &[], scan),
        }
    }
}

impl Source for CollectionSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn indexes(&self) -> &[IndexShape] {
        &self.indexes
    }

    fn key(&self, _: Path, column: usize, value: &ScalarValue) -> Option<Vec<u8>> {
        let value: Value = match value {
            _ if self.columns[column].kind == Kind::Mixed => return None,
            ScalarValue::Boolean(value) => (*value).into(),
            ScalarValue::Int64(value) => (*value).into(),
            ScalarValue::UInt64(value) => (*value).into(),
            ScalarValue::Float64(value) if !value.is_some_and(f64::is_nan) => (*value).into(),
            ScalarValue::Utf8View(value) => value.clone().into(),
            ScalarValue::Binary(value) => value.clone().into(),
            _ => return None,
        };
        let mut key = Vec::new();
        overspill::append_key([&value], &mut key).ok().map(|_| key)
    }

    fn count(&self) -> Result<u64> {
        self.collection.count(&self.snapshot).or_sql_error()
    }

    fn count_in(&self, path: Path, scan: Scan) -> Result<u64> {
        let count = match path {
            Path::RowIds => self.pages(path, scan).map(|page| Ok(page?.len() as u64)).sum(),
            Path::Index(index) => index.count_in(&self.snapshot, scan),
        };
        count.or_sql_error()
    }

    fn estimate_in(&self, path: Path, scan: Scan) -> Result<u64> {
        match path {
            // Documents are numbered without gaps, but for those that were deleted.
            Path::RowIds => Ok(self.row_id_span(scan)?.map_or(0, |span| span.end() - span.start() + 1)),
            Path::Index(index) => index.estimate(&self.snapshot, scan).map(|estimate| estimate.rows()).or_sql_error(),
        }
    }

    fn row_id_span(&self, scan: Scan) -> Result<Option<RangeInclusive<u64>>> {
        let first_id = |scan: Scan| {
            let id_in = |page: DocumentPage| page.iter().next().map(|stored| u64::from(stored.id().get()));
            let first = self.pages(Path::RowIds, scan.limit(1)).find_map(|page| page.map(id_in).transpose());
            first.transpose().or_sql_error()
        };
        Ok(first_id(scan.clone())?.zip(first_id(scan.reverse())?).map(|(lowest, highest)| lowest..=highest))
    }

    fn reader(&self, columns: &[usize]) -> Result<Box<dyn Reader>> {
        let builders = columns.iter().map(|&column| (column, Builder::new(self.columns[column].kind))).collect();
        Ok(Box::new(CollectionReader { source: self.clone(), pages: None, builders }))
    }
}

enum Builder {
    Bool(BooleanBuilder),
    Signed(Int64Builder),
    Unsigned(UInt64Builder),
    Float(Float64Builder),
    Text(StringViewBuilder),
    Bytes(BinaryBuilder),
}

impl Builder {
    fn new(kind: Kind) -> Self {
        match kind {
            Kind::Bool => Self::Bool(BooleanBuilder::new()),
            Kind::Signed => Self::Signed(Int64Builder::new()),
            Kind::Unsigned => Self::Unsigned(UInt64Builder::new()),
            Kind::Float => Self::Float(Float64Builder::new()),
            Kind::Text | Kind::Mixed => {
                Self::Text(StringViewBuilder::new().with_fixed_block_size(crate::format::BLOCK_BYTES))
            }
            Kind::Bytes => Self::Bytes(BinaryBuilder::new()),
        }
    }

    /// Takes a value that its kind holds, and says about how many bytes that took.
    fn append(&mut self, value: &Value) -> usize {
        let mut bytes = size_of::<u128>();
        match (self, value) {
            (Self::Bool(builder), Value::Bool(value)) => builder.append_value(*value),
            (Self::Bool(builder), _) => builder.append_null(),
            (Self::Signed(builder), _) => builder.append_option(value.as_i64()),
            (Self::Unsigned(builder), _) => builder.append_option(value.as_u64()),
            // The index has one NaN, above all numbers.
            (Self::Float(builder), Value::Float(x)) => builder.append_value(if x.is_nan() { f64::NAN } else { *x }),
            (Self::Float(builder), _) => builder.append_option(value.as_i64().map(|number| number as f64)),
            (Self::Bytes(builder), Value::Bytes(value)) => {
                bytes += value.len();
                builder.append_value(value);
            }
            (Self::Bytes(builder), _) => builder.append_null(),
            (Self::Text(builder), Value::Null) => builder.append_null(),
            (Self::Text(builder), _) => {
                let json = value.as_str().is_none().then(|| serde_json::json!(value).to_string());
                let text = value.as_str().or(json.as_deref()).unwrap_or_default();
                bytes += text.len();
                builder.append_value(text);
            }
        }
        bytes
    }

    fn finish(&mut self) -> ArrayRef {
        let builder: &mut dyn ArrayBuilder = match self {
            Self::Bool(builder) => builder,
            Self::Signed(builder) => builder,
            Self::Unsigned(builder) => builder,
            Self::Float(builder) => builder,
            Self::Text(builder) => builder,
            Self::Bytes(builder) => builder,
        };
        builder.finish()
    }
}

struct CollectionReader {
    source: CollectionSource,
    pages: Option<Pages<DocumentPage>>,
    builders: Vec<(usize, Builder)>,
}

impl Reader for CollectionReader {
    fn open(&mut self, path: Path, scan: Scan, cancel: CancelToken) {
        self.pages.insert(self.source.pages(path, scan)).set_cancel_token(cancel);
    }

    fn read_page(&mut self) -> Result<Option<PageSize>> {
        let Some(page) = self.pages.as_mut().and_then(Iterator::next).transpose().or_sql_error()? else {
            return Ok(None);
        };
        let (source, mut bytes) = (&self.source, 0);
        for (position, builder) in &mut self.builders {
            let Column { name, path, kind } = &source.columns[*position];
            for stored in page.iter() {
                let value = stored.document().get_path(path).unwrap_or(&Value::Null);
                if !kind.holds(value) {
                    source.cache.forget(source.collection);
                    return exec_err!(
                        "the field {name:?} of {:?} has changed its type; run the query again",
                        source.name
                    );
                }
                bytes += builder.append(value);
            }
        }
        Ok(Some(PageSize { rows: page.len(), bytes }))
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(self.builders.iter_mut().map(|(_, builder)| builder.finish()).collect())
    }
}
