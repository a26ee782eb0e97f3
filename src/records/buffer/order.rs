//! A buffer's keys in order: for each lane a B-tree of first records, updated only when a scan or a spill asks.
//!
//! Many new keys are sorted together, and a few are inserted. Each node knows its oldest record, so a reader of an
//! earlier moment passes over whole subtrees of newer keys.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use super::arena::Arena;
use super::lane::Lane;
use super::record::{LaneId, Offset};
use super::sort::{SortKey, sort_all};
use crate::budget::note_steps;
use crate::run::{Direction, compare_keys, key_prefix, wide_key_prefix};

/// What every key pays in advance, so that sorting never has to reserve: its [`SortKey`], and its share of a tree.
pub(super) const BYTES_PER_KEY: usize = size_of::<SortKey>() + size_of::<Item>() + 1;

const LEAF_KEYS: usize = 64;
const BRANCH_NODES: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Item {
    /// Where two of these differ they order their keys, which saves a search from touching the records.
    digest: u32,
    pub offset: Offset,
}

/// A key to search for.
#[derive(Clone, Copy)]
struct Edge<'a> {
    digest: u32,
    key: &'a [u8],
    arena: &'a Arena,
}

impl Edge<'_> {
    #[inline]
    fn order_of(self, item: Item) -> Ordering {
        note_steps(1);
        item.digest.cmp(&self.digest).then_with(|| compare_keys(self.arena.get(item.offset).key, self.key))
    }

    /// The node that holds the key, or would.
    fn position_in(self, nodes: &[Node]) -> usize {
        nodes.partition_point(|node| self.order_of(node.first).is_le()).saturating_sub(1)
    }

    fn keys_before(self, keys: &[Item]) -> usize {
        keys.partition_point(|&item| self.order_of(item).is_lt())
    }
}

/// Never empty.
struct Node {
    first: Item,
    oldest: Offset,
    below: Below,
}

enum Below {
    Keys(Vec<Item>),
    Nodes(Vec<Node>),
}

impl Below {
    fn first_and_oldest(&self) -> (Item, Offset) {
        match self {
            Self::Keys(keys) => (keys[0], keys.iter().fold(Offset::MAX, |oldest, key| oldest.min(key.offset))),
            Self::Nodes(nodes) => {
                (nodes[0].first, nodes.iter().fold(Offset::MAX, |oldest, node| oldest.min(node.oldest)))
            }
        }
    }
}

impl Node {
    fn new(below: Below) -> Self {
        let (first, oldest) = below.first_and_oldest();
        Self { first, oldest, below }
    }

    /// Returns this node's upper half, if it had to split. `offset` is newer than all others.
    fn insert(&mut self, edge: Edge<'_>, offset: Offset) -> Option<Node> {
        let upper = match &mut self.below {
            Below::Keys(keys) => {
                keys.reserve_exact(if keys.len() == keys.capacity() { 16 } else { 0 });
                keys.insert(edge.keys_before(keys), Item { digest: edge.digest, offset });
                self.first = keys[0];
                Below::Keys(split_past(keys, 2 * LEAF_KEYS)?)
            }
            Below::Nodes(nodes) => {
                let position = edge.position_in(nodes);
                let upper = nodes[position].insert(edge, offset);
                self.first = nodes[0].first;
                nodes.insert(position + 1, upper?);
                Below::Nodes(split_past(nodes, 2 * BRANCH_NODES)?)
            }
        };
        (self.first, self.oldest) = self.below.first_and_oldest();
        Some(Node::new(upper))
    }

    /// Returns false if that was this node's last key.
    fn remove(&mut self, edge: Edge<'_>) -> bool {
        let len = match &mut self.below {
            Below::Keys(keys) => {
                keys.remove(edge.keys_before(keys).min(keys.len() - 1));
                keys.len()
            }
            Below::Nodes(nodes) => {
                let position = edge.position_in(nodes);
                if !nodes[position].remove(edge) {
                    nodes.remove(position);
                }
                nodes.len()
            }
        };
        if len > 0 {
            (self.first, self.oldest) = self.below.first_and_oldest();
        }
        len > 0
    }

    fn walk<B>(
        &self,
        walk: &Walk<'_>,
        mut edge: Option<Edge<'_>>,
        visit: &mut impl FnMut(&[Item]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        note_steps(1);
        if self.oldest >= walk.end {
            return ControlFlow::Continue(());
        }
        match (&self.below, edge, walk.direction) {
            (Below::Keys(keys), None, _) => visit(keys),
            (Below::Keys(keys), Some(edge), Direction::Forward) => visit(&keys[edge.keys_before(keys)..]),
            (Below::Keys(keys), Some(edge), Direction::Reverse) => visit(&keys[..edge.keys_before(keys)]),
            (Below::Nodes(nodes), _, direction) => {
                let start = edge.map(|edge| edge.position_in(nodes));
                let enter = |node: &Node| node.walk(walk, edge.take(), visit);
                match direction {
                    Direction::Forward => nodes[start.unwrap_or(0)..].iter().try_for_each(enter),
                    Direction::Reverse => nodes[..=start.unwrap_or(nodes.len() - 1)].iter().rev().try_for_each(enter),
                }
            }
        }
    }
}

fn split_past<T>(items: &mut Vec<T>, most: usize) -> Option<Vec<T>> {
    let upper = (items.len() > most).then(|| items.split_off(most / 2))?;
    items.shrink_to_fit();
    Some(upper)
}

/// One lane's keys.
#[derive(Default)]
struct Tree {
    root: Option<Node>,
    /// What its keys began with when it was built, and how many bytes that is. A digest is the four that follow.
    prefix: [u8; 16],
    depth: u8,
}

impl Tree {
    fn of(lane: &Lane, places: &[SortKey]) -> Self {
        let item = |&place: &SortKey| Item { digest: (place >> 96) as u32, offset: place as Offset };
        let leaf = |places: &[SortKey]| Node::new(Below::Keys(places.iter().map(item).collect()));
        let mut nodes: Vec<_> = places.chunks(LEAF_KEYS).map(leaf).collect();
        while nodes.len() > 1 {
            let (branches, mut below) = (nodes.len().div_ceil(BRANCH_NODES), nodes.into_iter());
            nodes =
                (0..branches).map(|_| Node::new(Below::Nodes(below.by_ref().take(BRANCH_NODES).collect()))).collect();
        }
        Self { root: nodes.pop(), prefix: lane.highest.to_be_bytes(), depth: lane.shared_bytes() as u8 }
    }

    #[inline]
    fn edge<'a>(&self, key: &'a [u8], arena: &'a Arena) -> Edge<'a> {
        let start_of = |prefix: u128| prefix.unbounded_shr(128 - 8 * u32::from(self.depth));
        let digest = match start_of(wide_key_prefix(key)).cmp(&start_of(u128::from_be_bytes(self.prefix))) {
            Ordering::Less => 0,
            Ordering::Equal => (key_prefix(key.get(self.depth.into()..).unwrap_or_default()) >> 32) as u32,
            Ordering::Greater => u32::MAX,
        };
        Edge { digest, key, arena }
    }

    fn insert(&mut self, key: &[u8], offset: Offset, arena: &Arena) {
        let edge = self.edge(key, arena);
        let Some(root) = &mut self.root else {
            self.root = Some(Node::new(Below::Keys(vec![Item { digest: edge.digest, offset }])));
            return;
        };
        if let Some(upper) = root.insert(edge, offset) {
            self.root = self.root.take().map(|lower| Node::new(Below::Nodes(vec![lower, upper])));
        }
    }
}

/// Which way a walk goes from where, and that it wants no key that came at or after `end`.
pub(super) struct Walk<'a> {
    pub lane: LaneId,
    /// It begins just before this key, or else at the lane's first or last.
    pub from: Option<&'a [u8]>,
    pub direction: Direction,
    pub end: Offset,
}

#[derive(Default)]
pub(super) struct Order {
    trees: Vec<Tree>,
    keys: usize,
    /// How many there were when the trees were built.
    sorted_keys: usize,
    /// Removals leave room unused, so after many the trees are made anew.
    removed_keys: usize,
    /// The trees have the keys that came before this offset.
    end: Offset,
}

impl Order {
    #[inline]
    pub(super) fn is_current(&self, arena: &Arena) -> bool {
        self.end == arena.end()
    }

    /// Sorting a key among all others costs about an eighth of finding its place alone.
    fn is_cheaper_anew(&self, changed_keys: usize) -> bool {
        changed_keys > 16 + self.keys / 8
    }

    /// Takes in what was written since the last call. The arena now holds `keys` keys.
    pub(super) fn update(&mut self, arena: &Arena, lanes: &[Lane], keys: usize) {
        // Also each time that they grow fourfold, so that the digests follow what the keys have come to share.
        if self.is_cheaper_anew(keys - self.keys) || keys > 64 + 4 * self.sorted_keys {
            *self = Self::default();
            let places = sort_all(lanes, arena);
            let mut rest = &places[..];
            self.sorted_keys = keys;
            self.trees = lanes
                .iter()
                .map(|lane| Tree::of(lane, rest.split_off(..lane.keys as usize).unwrap_or_default()))
                .collect();
        } else {
            self.trees.resize_with(lanes.len(), Tree::default);
            arena.for_each_first(self.end, |offset, lane, key| self.trees[lane as usize].insert(key, offset, arena));
        }
        (self.keys, self.end) = (keys, arena.end());
    }

    /// Forgets the keys that came at or after `end`, which leaves `keys`. The arena still holds them.
    pub(super) fn truncate(&mut self, end: Offset, keys: usize, arena: &Arena) {
        if self.end <= end {
            return;
        }
        self.removed_keys += self.keys - keys;
        if self.is_cheaper_anew(self.keys - keys) || self.removed_keys > 16 + keys {
            *self = Self::default();
            return;
        }
        let _ = arena.try_for_each_first(end, |offset, lane, key| {
            let tree = self.trees.get_mut(lane as usize).filter(|_| offset < self.end).ok_or(())?;
            let edge = tree.edge(key, arena);
            tree.root.take_if(|root| !root.remove(edge));
            Ok::<_, ()>(())
        });
        (self.keys, self.end) = (keys, end);
    }

    /// Visits stretches of first records. Each stretch is in rising order, whatever the direction.
    #[inline]
    pub(super) fn walk<B>(
        &self,
        walk: &Walk<'_>,
        arena: &Arena,
        mut visit: impl FnMut(&[Item]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let Some(tree @ Tree { root: Some(root), .. }) = self.trees.get(walk.lane as usize) else {
            return ControlFlow::Continue(());
        };
        root.walk(walk, walk.from.map(|key| tree.edge(key, arena)), &mut visit)
    }
}
