//! A buffer's keys in order: a B-tree of their first records, brought up to date only when a scan or a spill asks.
//!
//! Many new keys are sorted together, and a few are inserted. Each node knows its oldest record, so a reader of an
//! earlier moment passes over whole subtrees of newer keys.

use std::ops::ControlFlow;

use super::arena::{Arena, LaneId, Offset};
use super::lane::Lane;
use super::sort::{Place, first_records, sort_all};
use crate::budget::note_steps;
use crate::run::{Direction, compare_keys};

/// What every key pays in advance, so that sorting never has to reserve: its [`Place`], and its share of the tree.
pub(super) const BYTES_PER_KEY: usize = size_of::<Place>() + 5;

const LEAF_KEYS: usize = 128;
const BRANCH_NODES: usize = 32;

/// A place between two keys: just before this one. Lanes are in the order of their numbers.
#[derive(Clone, Copy)]
pub(super) struct Edge<'a> {
    pub lane: LaneId,
    pub key: &'a [u8],
}

impl Edge<'_> {
    #[inline]
    fn order_of(self, offset: Offset, arena: &Arena) -> std::cmp::Ordering {
        let record = arena.get(offset);
        record.head.lane.cmp(&self.lane).then_with(|| compare_keys(record.key, self.key))
    }

    /// The node that holds the key, or would.
    fn position_in(self, nodes: &[Node], arena: &Arena) -> usize {
        nodes.partition_point(|node| self.order_of(node.first, arena).is_le()).saturating_sub(1)
    }

    fn keys_before(self, keys: &[Offset], arena: &Arena) -> usize {
        keys.partition_point(|&offset| self.order_of(offset, arena).is_lt())
    }
}

/// Never empty.
struct Node {
    first: Offset,
    oldest: Offset,
    items: Items,
}

enum Items {
    Keys(Vec<Offset>),
    Nodes(Vec<Node>),
}

impl Node {
    fn new(items: Items) -> Self {
        let mut node = Self { first: 0, oldest: 0, items };
        node.summarize();
        node
    }

    fn summarize(&mut self) {
        (self.first, self.oldest) = match &self.items {
            Items::Keys(keys) => (keys[0], keys.iter().fold(Offset::MAX, |oldest, &key| oldest.min(key))),
            Items::Nodes(nodes) => {
                (nodes[0].first, nodes.iter().fold(Offset::MAX, |oldest, node| oldest.min(node.oldest)))
            }
        };
    }

    /// Returns this node's upper half, if it had to split. `offset` is newer than all others.
    fn insert(&mut self, edge: Edge<'_>, offset: Offset, arena: &Arena) -> Option<Node> {
        let upper = match &mut self.items {
            Items::Keys(keys) => {
                keys.reserve_exact(if keys.len() == keys.capacity() { 16 } else { 0 });
                keys.insert(edge.keys_before(keys, arena), offset);
                self.first = keys[0];
                Items::Keys(split_past(keys, 2 * LEAF_KEYS)?)
            }
            Items::Nodes(nodes) => {
                let position = edge.position_in(nodes, arena);
                let upper = nodes[position].insert(edge, offset, arena);
                self.first = nodes[0].first;
                nodes.insert(position + 1, upper?);
                Items::Nodes(split_past(nodes, 2 * BRANCH_NODES)?)
            }
        };
        self.summarize();
        Some(Node::new(upper))
    }

    /// Returns false if that was this node's last key.
    fn remove(&mut self, edge: Edge<'_>, arena: &Arena) -> bool {
        let len = match &mut self.items {
            Items::Keys(keys) => {
                keys.remove(edge.keys_before(keys, arena).min(keys.len() - 1));
                keys.len()
            }
            Items::Nodes(nodes) => {
                let position = edge.position_in(nodes, arena);
                if !nodes[position].remove(edge, arena) {
                    nodes.remove(position);
                }
                nodes.len()
            }
        };
        if len > 0 {
            self.summarize();
        }
        len > 0
    }

    fn walk<B>(
        &self,
        walk: &Walk<'_>,
        edge: Option<Edge<'_>>,
        visit: &mut impl FnMut(&[Offset]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        note_steps(1);
        if self.oldest >= walk.end {
            return ControlFlow::Continue(());
        }
        match (&self.items, edge, walk.direction) {
            (Items::Keys(keys), None, _) => visit(keys),
            (Items::Keys(keys), Some(edge), Direction::Forward) => visit(&keys[edge.keys_before(keys, walk.arena)..]),
            (Items::Keys(keys), Some(edge), Direction::Reverse) => visit(&keys[..edge.keys_before(keys, walk.arena)]),
            (Items::Nodes(nodes), mut edge, direction) => {
                let start = edge.map(|edge| edge.position_in(nodes, walk.arena));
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

/// Which way a walk goes, and that it wants no key that came at or after `end`.
pub(super) struct Walk<'a> {
    pub direction: Direction,
    pub end: Offset,
    pub arena: &'a Arena,
}

#[derive(Default)]
pub(super) struct Order {
    root: Option<Node>,
    keys: usize,
    /// Removals leave room unused, so after many the tree is made anew.
    removed_keys: usize,
    /// The tree has the keys that came before this offset.
    end: Offset,
}

impl Order {
    #[inline]
    pub(super) fn is_current(&self, arena: &Arena) -> bool {
        self.end == arena.end()
    }

    /// Sorting a key among all others costs about a sixteenth of finding its place alone.
    fn is_cheaper_anew(&self, changed_keys: usize) -> bool {
        changed_keys > 16 + self.keys / 16
    }

    /// Takes in what was written since the last call. The arena now holds `keys` keys.
    pub(super) fn update(&mut self, arena: &Arena, lanes: &[Lane], keys: usize) {
        if self.root.is_none() || self.is_cheaper_anew(keys - self.keys) {
            *self = Self::default();
            self.root = build(&sort_all(lanes, arena));
        } else {
            for record in first_records(arena, self.end) {
                let edge = Edge { lane: record.head.lane, key: record.key };
                if let Some(upper) = self.root.as_mut().and_then(|root| root.insert(edge, record.offset, arena)) {
                    self.root = self.root.take().map(|lower| Node::new(Items::Nodes(vec![lower, upper])));
                }
            }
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
        for record in first_records(arena, end).take(self.keys - keys) {
            self.root.take_if(|root| !root.remove(Edge { lane: record.head.lane, key: record.key }, arena));
        }
        (self.keys, self.end) = (keys, end);
    }

    /// Visits stretches of first records from `edge` on. Each stretch is in rising order, whatever the direction.
    #[inline]
    pub(super) fn walk<B>(
        &self,
        walk: &Walk<'_>,
        edge: Edge<'_>,
        mut visit: impl FnMut(&[Offset]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.root.as_ref().map_or(ControlFlow::Continue(()), |root| root.walk(walk, Some(edge), &mut visit))
    }
}

fn build(places: &[Place]) -> Option<Node> {
    let leaf = |places: &[Place]| Node::new(Items::Keys(places.iter().map(|&place| place as Offset).collect()));
    let mut nodes: Vec<_> = places.chunks(LEAF_KEYS).map(leaf).collect();
    while nodes.len() > 1 {
        let (branches, mut below) = (nodes.len().div_ceil(BRANCH_NODES), nodes.into_iter());
        nodes = (0..branches).map(|_| Node::new(Items::Nodes(below.by_ref().take(BRANCH_NODES).collect()))).collect();
    }
    nodes.pop()
}
