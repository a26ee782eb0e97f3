//! Which of a commit's keys are committed already.
//!
//! They are asked for in order. A few are looked up. If they are many, it takes less time to walk beside them through
//! all the committed keys.

use std::sync::Arc;

use super::layers::CommittedLayers;
use crate::budget::{Budget, Reservation, Share};
use crate::error::Result;
use crate::records::cursor::{Origin, Plan, Tournament};
use crate::records::layers::Contents;
use crate::records::range::KeyRange;
use crate::records::space::Space;
use crate::run::{Direction, ValueKind, compare_keys};

/// The unit of cost is a step from one key to the next. These each take about as long as so many.
const STEPS_IN_A_LOOKUP: u64 = 6;
const STEPS_TO_OPEN_CURSORS: u64 = 1000;
const BYTES_FOR_A_STEP: u64 = 128;

pub(crate) struct Presence {
    layers: Arc<CommittedLayers>,
    space: Space,
    /// `None` if each key is looked up.
    walk: Option<Walk>,
}

struct Walk {
    /// Opened at the first key.
    cursors: Option<(Tournament, Plan)>,
    _charge: Reservation,
}

impl Presence {
    /// For about `keys` keys of `space`. It never waits for memory.
    pub(crate) fn new(layers: Arc<CommittedLayers>, space: Space, keys: u64, budget: &Budget) -> Self {
        let saved_steps = (keys * STEPS_IN_A_LOOKUP).checked_sub(STEPS_TO_OPEN_CURSORS);
        let walk = saved_steps.and_then(|saved_steps| {
            let (origins, bytes) = Origin::for_plan(layers.origins(), &plan_from(space, &[]));
            let steps: u64 = origins.iter().map(|origin| steps_through(origin, space)).sum();
            let _charge = (steps <= saved_steps).then(|| budget.try_reserve_within(bytes, Share::Notes))??;
            Some(Walk { cursors: None, _charge })
        });
        Self { layers, space, walk }
    }

    /// `key` is not below any that was asked for before.
    #[inline]
    pub(crate) fn holds(&mut self, key: &[u8]) -> Result<bool> {
        let Some(Walk { cursors, .. }) = &mut self.walk else { return self.layers.holds(self.space, key) };
        let (tournament, plan) = match cursors {
            Some(cursors) => cursors,
            None => {
                let plan = plan_from(self.space, key);
                cursors.insert((Tournament::open(Origin::for_plan(self.layers.origins(), &plan).0, &plan, 64)?, plan))
            }
        };
        while let Some(newest) = tournament.first(plan)? {
            let order = compare_keys(newest.key(), key);
            if order.is_ge() {
                return Ok(order.is_eq() && newest.at().entry.kind != ValueKind::Deleted);
            }
            tournament.move_leader(|cursor| cursor.advance(plan))?;
        }
        Ok(false)
    }
}

fn plan_from(space: Space, key: &[u8]) -> Plan {
    Plan { space, range: KeyRange::from_key(key, Direction::Forward), direction: Direction::Forward, is_merge: false }
}

/// At most.
fn steps_through(origin: &Origin, space: Space) -> u64 {
    origin.slot().map_or(0, |slot| match slot.contents() {
        Contents::Buffer(buffer) => buffer.keys_in(space),
        Contents::Runs(runs) => {
            let pieces = runs.all()[runs.overlapping(&space.flatten(&[]), &space.flat_end())].iter();
            pieces.map(|piece| piece.keys_in(piece.bytes()) + piece.bytes() / BYTES_FOR_A_STEP).sum()
        }
    })
}
