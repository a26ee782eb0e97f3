//! A tournament tree, which says whose key comes next among any number of cursors.

use std::hint::select_unpredictable;

use super::layer::{Cursor, Origin, Plan};
use crate::budget::note_steps;
use crate::error::Result;
use crate::records::layers::PROBES_IN_A_SEEK;
use crate::records::space::Space;
use crate::run::Direction;

/// Cursors in key order. Among equal keys the cursor that was listed first comes first.
pub(in crate::records) struct Tournament {
    cursors: Vec<Cursor>,
    /// For each cursor, a number that orders it against any cursor with another number.
    ranks: Vec<u128>,
    /// The winner at 0; elsewhere the loser of a match. Cursor `i` plays its first match at `(i + len) / 2`.
    tree: Vec<u32>,
    /// Where in a flat key the ranks begin: after its space, unless the walk goes through many.
    pub rank_start: usize,
    /// All ones going back, which turns the ranks round.
    flip: u128,
}

impl Tournament {
    fn new(cursors: Vec<Cursor>, plan: &Plan) -> Self {
        let (len, rank_start) = (cursors.len(), if plan.is_merge { 0 } else { Space::BYTES });
        let flip = if plan.direction == Direction::Forward { 0 } else { u128::MAX };
        let mut tournament = Self { cursors, ranks: vec![0; len], tree: vec![0; len], rank_start, flip };
        tournament.play_all();
        tournament
    }

    /// With a cursor on each of `origins`, which are newest first. About `expected` entries will be read of each.
    pub(in crate::records) fn open(origins: Vec<Origin>, plan: &Plan, expected: usize) -> Result<Self> {
        let (edge, mut cursors) = (plan.flat_edge(), Vec::with_capacity(origins.len()));
        let mut origins = origins.into_iter();
        while let Some(origin) = origins.next() {
            // A later layer's block comes from memory while this one's is decrypted.
            origins.as_slice().get(1).inspect(|later| later.prefetch(&edge));
            cursors.push(Cursor::open(origin, plan, expected)?);
        }
        Ok(Self::new(cursors, plan))
    }

    /// What it took to open the cursors on the store's own runs, in probes of a filter.
    pub(in crate::records) fn opening_probes(&self) -> u64 {
        let on_runs = self.cursors.iter().filter(|cursor| cursor.run().is_some() && !cursor.is_committed());
        on_runs.map(|cursor| if cursor.waiting_run().is_some() { 2 } else { PROBES_IN_A_SEEK }).sum()
    }

    fn play_all(&mut self) {
        const VACANT: u32 = u32::MAX;
        let len = self.cursors.len();
        note_steps(len);
        self.tree.fill(VACANT);
        for entrant in 0..len {
            self.rank(entrant);
            let (mut winner, mut node) = (entrant as u32, (entrant + len) / 2);
            while self.tree[node] != VACANT {
                if self.beats(self.tree[node], winner) {
                    std::mem::swap(&mut self.tree[node], &mut winner);
                }
                node /= 2;
            }
            self.tree[node] = winner;
        }
    }

    #[inline(always)]
    fn rank(&mut self, position: usize) -> u128 {
        let bytes = self.cursors[position].key_bytes_at(self.rank_start);
        self.ranks[position] = bytes.map_or(u128::MAX, |bytes| bytes ^ self.flip);
        self.ranks[position]
    }

    /// The first cursor, which may still stand before a run.
    #[inline(always)]
    pub(in crate::records) fn leader(&self) -> Option<&Cursor> {
        Some(&self.cursors[*self.tree.first()? as usize]).filter(|cursor| !cursor.is_done())
    }

    /// Which of the cursors the leader is, from 0 for the newest layer's.
    #[inline]
    pub(in crate::records) fn leader_position(&self) -> usize {
        self.tree[0] as usize
    }

    /// The cursors other than the leader that have anything left.
    pub(in crate::records) fn followers(&self) -> impl Iterator<Item = &Cursor> {
        self.tree.iter().skip(1).map(|&position| &self.cursors[position as usize]).filter(|cursor| !cursor.is_done())
    }

    /// Moves the leader, and finds the next.
    #[inline(always)]
    pub(in crate::records) fn move_leader(&mut self, step: impl FnOnce(&mut Cursor) -> Result<()>) -> Result<()> {
        let mut winner = self.tree[0];
        step(&mut self.cursors[winner as usize])?;
        let mut winner_rank = self.rank(winner as usize);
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
        Ok(())
    }

    #[inline(never)]
    pub(in crate::records) fn enter_leaders_run(&mut self, plan: &Plan) -> Result<()> {
        self.move_leader(|cursor| cursor.enter_run(plan))
    }

    /// The cursor with the first entry. Runs that begin beyond the plan's range are left unread.
    #[inline(always)]
    pub(in crate::records) fn first(&mut self, plan: &Plan) -> Result<Option<&Cursor>> {
        loop {
            match self.leader().filter(|cursor| !plan.range.is_left_at(cursor.key(), plan.direction)) {
                Some(cursor) if cursor.waiting_run().is_some() => self.enter_leaders_run(plan)?,
                Some(_) => return Ok(Some(&self.cursors[self.leader_position()])),
                None => return Ok(None),
            }
        }
    }

    /// Moves past the first entry, and returns the next if it has the same key.
    ///
    /// `key` is that key, from [`Tournament::rank_start`] on.
    #[inline(always)]
    pub(in crate::records) fn next_of_key(&mut self, key: &[u8], plan: &Plan) -> Result<Option<&Cursor>> {
        let before = self.ranks[self.leader_position()];
        self.move_leader(
            #[inline(always)]
            |cursor| cursor.advance(plan),
        )?;
        while self.ranks[self.leader_position()] == before {
            match self.leader().filter(|cursor| cursor.at().key()[self.rank_start..] == *key) {
                Some(cursor) if cursor.waiting_run().is_some() => self.enter_leaders_run(plan)?,
                Some(_) => return Ok(self.leader()),
                None => break,
            }
        }
        Ok(None)
    }

    /// Moves the cursors that are short of where the plan now begins.
    pub(in crate::records) fn catch_up(&mut self, plan: &Plan) -> Result<()> {
        self.cursors.iter_mut().try_for_each(|cursor| cursor.catch_up(plan))?;
        self.play_all();
        Ok(())
    }

    /// As [`Tournament::catch_up`], for the cursors of committed layers alone.
    pub(in crate::records) fn catch_up_committed(&mut self, plan: &Plan) -> Result<()> {
        self.cursors.iter_mut().filter(|cursor| cursor.is_committed()).try_for_each(|cursor| cursor.catch_up(plan))?;
        self.play_all();
        Ok(())
    }

    /// In the order in which they were given.
    pub(in crate::records) fn cursors(&self) -> &[Cursor] {
        &self.cursors
    }

    fn beats(&self, left: u32, right: u32) -> bool {
        let (left_rank, right_rank) = (self.ranks[left as usize], self.ranks[right as usize]);
        if left_rank == right_rank { self.wins_tie(left, right) } else { left_rank < right_rank }
    }

    #[inline(never)]
    fn wins_tie(&self, left: u32, right: u32) -> bool {
        let (left_cursor, right_cursor) = (&self.cursors[left as usize], &self.cursors[right as usize]);
        if left_cursor.is_done() || right_cursor.is_done() {
            return right_cursor.is_done();
        }
        // The entries of an index often share their first 16 bytes, and seldom the next.
        let ([left_at, right_at], deeper) = ([left_cursor.at(), right_cursor.at()], self.rank_start + 16);
        let order = left_at.key_bytes_at(deeper).cmp(&right_at.key_bytes_at(deeper));
        let order = order.then_with(|| left_at.key().cmp(right_at.key()));
        (if self.flip == 0 { order } else { order.reverse() }).then(left.cmp(&right)).is_lt()
    }
}
