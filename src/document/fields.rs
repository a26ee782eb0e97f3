//! The field dictionary: a tree of names, so that a document's fields resolve without building their paths.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::path::push_name;
use super::{Depth, Document, FieldPath, Value};
use crate::error::{Error, ErrorKind, Result};

const ID_COUNT: usize = 1 << 16;

/// The number that stands for a field path in stored rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldId(u16);

impl FieldId {
    /// The ID with this number.
    pub const fn new(number: u16) -> Self {
        Self(number)
    }

    /// The number.
    pub const fn get(self) -> u16 {
        self.0
    }
}

/// A dictionary of [dotted paths](FieldPath) and their IDs, which encodes and decodes rows.
///
/// IDs rise from 0 and never change. To persist a dictionary, store its [`paths`](Self::paths); to rebuild it, pass
/// them to [`get_or_create`](Self::get_or_create) in the same order. An array adds nothing to a path: in
/// `{"a": [{"b": 1}]}` the fields are `a` and `a.b`.
///
/// ```
/// use overspill::{Document, Fields};
///
/// let flight = Document::new().with("plane", Document::new().with("seats", 55));
/// let (mut fields, mut row) = (Fields::new(), Vec::new());
/// fields.encode(&flight, &mut row)?;
///
/// assert!(fields.paths().eq(["plane", "plane.seats"]));
/// assert_eq!(fields.decode(&row)?, flight);
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Fields {
    top: Children,
    /// Every path, and every leading part of one, whether or not it has an ID.
    nodes: Vec<Node>,
    by_id: Vec<Entry>,
    text_bytes: usize,
    /// IDs below the highest that no path has. Only a database's dictionaries have any.
    vacant: BTreeSet<FieldId>,
    /// How many paths have lost their IDs, and left their nodes behind.
    vacated: usize,
}

type Children = HashMap<Arc<str>, usize>;

#[derive(Clone, Default)]
struct Node {
    id: Option<FieldId>,
    children: Children,
}

/// The path of the object that holds a field.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parent {
    Top,
    Node(usize),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) name: Arc<str>,
    pub(super) parent: Parent,
    /// The parent of the fields nested in this one.
    pub(super) inside: Parent,
    path: Box<str>,
}

impl Entry {
    /// No object has this path, so no row can use a vacant ID.
    const NOWHERE: Parent = Parent::Node(usize::MAX);

    fn vacant() -> Self {
        Self { name: Arc::default(), parent: Self::NOWHERE, inside: Self::NOWHERE, path: Box::default() }
    }
}

impl Fields {
    /// An empty dictionary. Allocates nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of fields, which is also the next ID.
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// The ID of a dotted path, if it has one.
    pub fn get(&self, path: &str) -> Option<FieldId> {
        self.find(&FieldPath::parse(path).ok()?)
    }

    /// The ID of a dotted path, which takes the next one if it has none. Creating `a.b` does not create `a`.
    ///
    /// The 65,537th field fails with [`FieldIdsExhausted`](ErrorKind::FieldIdsExhausted).
    pub fn get_or_create(&mut self, path: &str) -> Result<FieldId> {
        let path = FieldPath::parse(path)?;
        if let Some(id) = self.find(&path) {
            return Ok(id);
        }
        let next = self.vacant.first().copied().or(self.len().try_into().ok().map(FieldId));
        let id = next.ok_or_else(|| exhausted(path.as_str()))?;
        self.create_at(id, &path);
        Ok(id)
    }

    /// Gives `id` to `path`. Both must be free.
    pub(crate) fn create_at(&mut self, id: FieldId, path: &FieldPath) {
        debug_assert!(self.path(id).is_none() && self.find(path).is_none());
        while self.len() <= id.0.into() {
            self.vacant.insert(FieldId(self.len() as u16));
            self.by_id.push(Entry::vacant());
        }
        self.vacant.remove(&id);
        let (mut parent, mut inside, mut leaf) = (Parent::Top, Parent::Top, Arc::default());
        for name in path.names() {
            leaf = Arc::from(name);
            (parent, inside) = (inside, Parent::Node(self.node_or_create(inside, &leaf)));
        }
        if let Parent::Node(node) = inside {
            self.nodes[node].id = Some(id);
        }
        self.text_bytes += path.as_str().len() + leaf.len();
        self.by_id[usize::from(id.0)] = Entry { name: leaf, parent, inside, path: path.as_str().into() };
    }

    /// Takes an ID from its path, for another to have. Amortised, it costs what giving it did.
    pub(crate) fn vacate(&mut self, id: FieldId) {
        let Entry { inside: Parent::Node(node), .. } =
            std::mem::replace(&mut self.by_id[usize::from(id.0)], Entry::vacant())
        else {
            unreachable!("a field has a node");
        };
        self.nodes[node].id = None;
        self.vacant.insert(id);
        while self.vacant.last().is_some_and(|last| usize::from(last.0) + 1 == self.len()) {
            self.vacant.pop_last();
            self.by_id.pop();
        }
        self.vacated += 1;
        if self.vacated > self.len() {
            let old = std::mem::take(self);
            for (id, path) in old.ids_and_paths() {
                self.create_at(id, &FieldPath::parse(path).expect("it was parsed once before"));
            }
        }
    }

    /// The lowest ID that no path has, which is 65,536 if there is none.
    pub(crate) fn first_free_id(&self) -> usize {
        self.vacant.first().map_or(self.len(), |id| id.0.into())
    }

    pub(crate) fn ids_and_paths(&self) -> impl Iterator<Item = (FieldId, &str)> {
        (0..=u16::MAX).take(self.len()).map(FieldId).filter_map(|id| Some((id, self.path(id)?)))
    }

    /// The dotted path that has this ID.
    pub fn path(&self, id: FieldId) -> Option<&str> {
        self.entry(id.0.into()).filter(|entry| entry.parent != Entry::NOWHERE).map(|entry| &*entry.path)
    }

    /// All dotted paths, in ID order.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &str> {
        self.by_id.iter().map(|entry| &*entry.path)
    }

    /// The paths that [`encode`](Self::encode) would create for `document`, each once, in order.
    ///
    /// Fails as `encode` would if the document is too deep, a path is too long, or too few IDs are left.
    pub(crate) fn new_paths(&self, document: &Document) -> Result<Vec<String>> {
        let mut search = NewPaths { fields: self, path: String::new(), seen: HashSet::default(), found: Vec::new() };
        search.object(document, Some(Parent::Top), Depth::default())?;
        Ok(search.found)
    }

    /// An upper estimate of the heap in use.
    pub(crate) fn memory_bytes(&self) -> usize {
        // Vectors are at least half full; a map has up to four slots a key; each string has a header.
        const NODE_BYTES: usize = 2 * size_of::<Node>() + 4 * size_of::<(Arc<str>, usize)>() + 64;
        const ENTRY_BYTES: usize = 2 * size_of::<Entry>() + 64;
        self.nodes.len() * NODE_BYTES + self.len() * ENTRY_BYTES + self.text_bytes
    }

    #[inline]
    pub(super) fn entry(&self, id: usize) -> Option<&Entry> {
        self.by_id.get(id)
    }

    /// The ID and the inside of the field `name` of `parent`. Trying `likely_id` first spares most fields a hash.
    #[inline]
    pub(super) fn resolve(&self, parent: Parent, name: &str, likely_id: usize) -> Option<(usize, Parent)> {
        match self.entry(likely_id) {
            Some(entry) if entry.parent == parent && *entry.name == *name => Some((likely_id, entry.inside)),
            _ => {
                let node = self.child(parent, name)?;
                Some((self.nodes[node].id?.0.into(), Parent::Node(node)))
            }
        }
    }

    fn child(&self, parent: Parent, name: &str) -> Option<usize> {
        let children = match parent {
            Parent::Top => &self.top,
            Parent::Node(node) => &self.nodes[node].children,
        };
        children.get(name).copied()
    }

    fn find(&self, path: &FieldPath) -> Option<FieldId> {
        let mut names = path.names();
        let first = self.child(Parent::Top, names.next()?)?;
        self.nodes[names.try_fold(first, |node, name| self.child(Parent::Node(node), name))?].id
    }

    fn node_or_create(&mut self, parent: Parent, name: &Arc<str>) -> usize {
        let next = self.nodes.len();
        let children = match parent {
            Parent::Top => &mut self.top,
            Parent::Node(node) => &mut self.nodes[node].children,
        };
        let node = *children.entry(name.clone()).or_insert(next);
        if node == next {
            self.nodes.push(Node::default());
            self.text_bytes += name.len();
        }
        node
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.paths()).finish()
    }
}

fn exhausted(path: &str) -> Error {
    Error::new(ErrorKind::FieldIdsExhausted, format!("no ID is left for the field `{path}`: all {ID_COUNT} are used"))
}

/// A walk over a document that collects the paths without an ID.
struct NewPaths<'a> {
    fields: &'a Fields,
    /// The path of the object in hand, with a final dot unless it is the top.
    path: String,
    seen: HashSet<String>,
    found: Vec<String>,
}

impl NewPaths<'_> {
    /// `parent` is `None` below a name that the tree lacks.
    fn object(&mut self, document: &Document, parent: Option<Parent>, depth: Depth) -> Result<()> {
        let (depth, start) = (depth.deeper()?, self.path.len());
        for (name, value) in document.iter() {
            push_name(&mut self.path, name)?;
            let node = parent.and_then(|parent| self.fields.child(parent, name));
            if node.is_none_or(|node| self.fields.nodes[node].id.is_none()) && self.seen.insert(self.path.clone()) {
                if self.fields.len() - self.fields.vacant.len() + self.found.len() == ID_COUNT {
                    return Err(exhausted(&self.path));
                }
                self.found.push(self.path.clone());
            }
            self.path.push('.');
            self.value(value, node.map(Parent::Node), depth)?;
            self.path.truncate(start);
        }
        Ok(())
    }

    fn value(&mut self, value: &Value, parent: Option<Parent>, depth: Depth) -> Result<()> {
        match value {
            Value::Object(document) => self.object(document, parent, depth),
            Value::Array(values) => {
                let depth = depth.deeper()?;
                values.iter().try_for_each(|value| self.value(value, parent, depth))
            }
            _ => Ok(()),
        }
    }
}
