//! The one merge: scans, commits and compactions all read layers through this tournament tree.

use std::hint::select_unpredictable;

use super::cursor::{Cursor, Plan};
use crate::budget::note_steps;
use crate::error::Result;
use crate::run::{Direction, wide_key_prefix};

/// Cursors in key order. Among equal keys the cursor that was listed first comes first.
pub(super) struct Merge {
    cursors: Vec<Cursor>,
    /// For each cursor, a number that orders it against any cursor with another number.
    ranks: Vec<u128>,
    /// The same for the next 16 bytes of the keys, since the entries of an index often share their first.
    deeper_ranks: Vec<u128>,
    /// The winner at 0; elsewhere the loser of a match. Cursor `i` plays its first match at `(i + len) / 2`.
    tree: Vec<u32>,
    direction: Direction,
}

impl Merge {
    /// `cursors` are positioned, newest layer first.
    pub(super) fn new(mut cursors: Vec<Cursor>, direction: Direction) -> Self {
        const VACANT: u32 = u32::MAX;
        cursors.retain(|cursor| !cursor.is_done());
        let ranks = cursors.iter().map(|cursor| rank(cursor, direction)).collect();
        let deeper_ranks = cursors.iter().map(|cursor| deeper_rank(cursor, direction)).collect();
        let len = cursors.len();
        let mut merge = Self { cursors, ranks, deeper_ranks, tree: vec![VACANT; len], direction };
        for entrant in 0..len {
            let (mut winner, mut node) = (entrant as u32, (entrant + len) / 2);
            while merge.tree[node] != VACANT {
                if merge.beats(merge.tree[node], winner) {
                    std::mem::swap(&mut merge.tree[node], &mut winner);
                }
                node /= 2;
            }
            merge.tree[node] = winner;
        }
        merge
    }

    #[inline]
    pub(super) fn first(&self) -> Option<&Cursor> {
        Some(&self.cursors[*self.tree.first()? as usize]).filter(|cursor| !cursor.is_done())
    }

    /// Which of the cursors [`Merge::first`] is. Only for telling them apart.
    pub(super) fn first_position(&self) -> u32 {
        self.tree[0]
    }

    /// Moves past the first entry, whose key is `key`, and returns the next if it has that key too.
    #[inline]
    pub(super) fn next_of_key(&mut self, key: &[u8], plan: &Plan) -> Result<Option<&Cursor>> {
        let mut winner = self.tree[0];
        let rank_before = self.ranks[winner as usize];
        let cursor = &mut self.cursors[winner as usize];
        cursor.advance(plan)?;
        let mut winner_rank = rank(cursor, self.direction);
        self.ranks[winner as usize] = winner_rank;
        let deeper_before =
            std::mem::replace(&mut self.deeper_ranks[winner as usize], deeper_rank(cursor, self.direction));
        let mut node = (winner as usize + self.tree.len()) / 2;
        while node > 0 {
            note_steps(1);
            let rival = self.tree[node];
            let rival_rank = self.ranks[rival as usize];
            let lost = if rival_rank == winner_rank { self.wins_tie(rival, winner) } else { rival_rank < winner_rank };
            self.tree[node] = select_unpredictable(lost, winner, rival);
            winner = select_unpredictable(lost, rival, winner);
            winner_rank = select_unpredictable(lost, rival_rank, winner_rank);
            node /= 2;
        }
        self.tree[0] = winner;
        let may_be_same = winner_rank == rank_before && self.deeper_ranks[winner as usize] == deeper_before;
        Ok(if may_be_same { self.first().filter(|cursor| cursor.key() == key) } else { None })
    }

    fn beats(&self, left: u32, right: u32) -> bool {
        let (left_rank, right_rank) = (self.ranks[left as usize], self.ranks[right as usize]);
        if left_rank == right_rank { self.wins_tie(left, right) } else { left_rank < right_rank }
    }

    #[inline]
    fn wins_tie(&self, left: u32, right: u32) -> bool {
        let (left_rank, right_rank) = (self.deeper_ranks[left as usize], self.deeper_ranks[right as usize]);
        if left_rank == right_rank { self.wins_on_keys(left, right) } else { left_rank < right_rank }
    }

    fn wins_on_keys(&self, left: u32, right: u32) -> bool {
        let (left_cursor, right_cursor) = (&self.cursors[left as usize], &self.cursors[right as usize]);
        if left_cursor.is_done() || right_cursor.is_done() {
            return right_cursor.is_done();
        }
        let order = left_cursor.key().cmp(right_cursor.key());
        let order = if self.direction == Direction::Forward { order } else { order.reverse() };
        order.then(left.cmp(&right)).is_lt()
    }
}

#[inline]
fn rank(cursor: &Cursor, direction: Direction) -> u128 {
    match direction {
        _ if cursor.is_done() => u128::MAX,
        Direction::Forward => cursor.key_head(),
        Direction::Reverse => !cursor.key_head(),
    }
}

#[inline]
fn deeper_rank(cursor: &Cursor, direction: Direction) -> u128 {
    let head = || wide_key_prefix(cursor.key().get(size_of::<u128>()..).unwrap_or_default());
    match direction {
        _ if cursor.is_done() => u128::MAX,
        Direction::Forward => head(),
        Direction::Reverse => !head(),
    }
}
