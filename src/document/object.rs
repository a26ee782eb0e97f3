//! Reading and changing a document's fields.

use std::fmt;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::{Document, FieldPath, Value};

impl Document {
    /// How deep arrays and objects may nest, counting the document itself. Encoding or converting anything deeper
    /// fails with [`TooLarge`](crate::ErrorKind::TooLarge).
    pub const MAX_DEPTH: usize = 128;

    /// An empty document. Allocates nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of fields.
    pub fn len(&self) -> usize {
        self.fields.len()
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// The value of the field with exactly this name; a dot in it is just a dot. Linear in the number of fields.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.position(name).map(|at| &self.fields[at].1)
    }

    /// Like [`get`](Self::get), for changing the value.
    pub fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        self.position(name).map(|at| &mut self.fields[at].1)
    }

    /// The value at a path through nested objects. A path does not lead into arrays.
    #[inline]
    pub fn get_path(&self, path: &FieldPath) -> Option<&Value> {
        let mut names = path.names();
        let first = self.get(names.next()?)?;
        names.try_fold(first, |value, name| value.as_object()?.get(name))
    }

    /// Adds a field at the end, or replaces its value in place and returns the old one. Linear in the number of
    /// fields; `collect` builds a wide document faster.
    pub fn insert(&mut self, name: impl Into<Arc<str>>, value: impl Into<Value>) -> Option<Value> {
        let name = name.into();
        if let Some(old) = self.get_mut(&name) {
            return Some(std::mem::replace(old, value.into()));
        }
        self.fields.push((name, value.into()));
        None
    }

    /// [`insert`](Self::insert), for chaining.
    #[must_use]
    pub fn with(mut self, name: impl Into<Arc<str>>, value: impl Into<Value>) -> Self {
        self.insert(name, value);
        self
    }

    /// Takes a field out, keeping the order of the others.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.position(name).map(|at| self.fields.remove(at).1)
    }

    /// Names and values, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> + Clone {
        self.fields.iter().map(|(name, value)| (&**name, value))
    }

    /// Like [`iter`](Self::iter), for changing the values.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (&str, &mut Value)> {
        self.fields.iter_mut().map(|(name, value)| (&**name, value))
    }

    #[inline]
    fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|(other, _)| **other == *name)
    }
}

/// A repeated name keeps its first place and its last value. Takes linear time.
impl<N: Into<Arc<str>>, V: Into<Value>> FromIterator<(N, V)> for Document {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(fields: I) -> Self {
        /// Up to this many fields, comparing names is faster than hashing them.
        const NARROW: usize = 32;

        let mut fields = fields.into_iter();
        let mut document = Self { fields: Vec::with_capacity(fields.size_hint().0) };
        for (name, value) in fields.by_ref() {
            document.insert(name, value);
            if document.len() == NARROW {
                break;
            }
        }
        if document.len() == NARROW {
            let mut places = HashMap::new();
            places.extend(document.fields.iter().enumerate().map(|(at, (name, _))| (name.clone(), at)));
            for (name, value) in fields {
                let name: Arc<str> = name.into();
                let at = *places.entry(name.clone()).or_insert(document.len());
                match document.fields.get_mut(at) {
                    Some(field) => field.1 = value.into(),
                    None => document.fields.push((name, value.into())),
                }
            }
        }
        document
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
