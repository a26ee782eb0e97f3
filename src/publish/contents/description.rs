//! What a published collection holds besides its documents. This is a stored format.
//!
//! ```text
//! description = documents:varint  metadata:bytes  paths  count:varint index*
//! index       = name:bytes  uniqueness:u8  paths
//! paths       = count:varint path:bytes*
//! ```

use crate::codec::{Reader, put_bytes, put_varint};
use crate::{Collection, FieldPath, Fields, Readable, Result, Transaction, Uniqueness};

pub(super) struct Description {
    pub documents: u64,
    pub metadata: Vec<u8>,
    pub fields: Fields,
    indexes: Vec<(String, Uniqueness, Vec<FieldPath>)>,
}

impl Description {
    /// With no documents or fields yet.
    pub(super) fn of(source: &impl Readable, collection: Collection) -> Result<Self> {
        let indexes = collection.indexes(source)?.into_iter().map(|index| (index.name, index.uniqueness, index.fields));
        Ok(Self {
            documents: 0,
            metadata: collection.metadata(source)?,
            fields: Fields::new(),
            indexes: indexes.collect(),
        })
    }

    /// Gives an empty collection these indexes and this metadata.
    pub(super) fn apply(&self, transaction: &mut Transaction, collection: Collection) -> Result<()> {
        for (name, uniqueness, paths) in &self.indexes {
            collection.add_index(transaction, name, *uniqueness, paths)?;
        }
        collection.set_metadata(transaction, &self.metadata)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_varint(&mut out, self.documents);
        put_bytes(&mut out, &self.metadata);
        put_paths(&mut out, self.fields.paths());
        put_varint(&mut out, self.indexes.len() as u64);
        for (name, uniqueness, paths) in &self.indexes {
            put_bytes(&mut out, name.as_bytes());
            out.push(*uniqueness as u8);
            put_paths(&mut out, paths.iter().map(FieldPath::as_str));
        }
        out
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes, "the description of its collection");
        let (documents, metadata) = (reader.varint()?, reader.bytes()?.to_vec());
        let mut fields = Fields::new();
        for (position, path) in read_paths(&mut reader)?.iter().enumerate() {
            if !fields.get_or_create(path.as_str()).is_ok_and(|id| usize::from(id.get()) == position) {
                return Err(reader.damaged("has a bad list of fields"));
            }
        }
        let mut indexes = Vec::new();
        for _ in 0..reader.varint::<u32>()? {
            let (name, uniqueness) = (reader.text()?.to_owned(), reader.choice(&Uniqueness::STORED)?);
            indexes.push((name, uniqueness, read_paths(&mut reader)?));
        }
        reader.finish().map(|()| Self { documents, metadata, fields, indexes })
    }
}

fn put_paths<'a>(out: &mut Vec<u8>, paths: impl ExactSizeIterator<Item = &'a str>) {
    put_varint(out, paths.len() as u64);
    paths.for_each(|path| put_bytes(out, path.as_bytes()));
}

fn read_paths(reader: &mut Reader<'_>) -> Result<Vec<FieldPath>> {
    (0..reader.varint::<u32>()?)
        .map(|_| reader.text()?.parse().map_err(|_| reader.damaged("has a bad field path")))
        .collect()
}
