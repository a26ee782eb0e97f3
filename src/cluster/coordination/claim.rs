//! A partition's claim, and the rules by which it moves.
//!
//! ```text
//! stable(A) --B is ready--> prepare(A, B) --A has let go--> commit(A, B) --B takes it--> stable(B), next epoch
//! ```

use serde::{Deserialize, Serialize};

use super::{Plan, Stamp};
use crate::cluster::WorkerId;

/// How far a handoff has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClaimState {
    /// No handoff is under way.
    #[default]
    Stable,
    /// The pending owner is ready, and the owner still serves.
    Prepare,
    /// The owner has let go, and the pending owner has yet to take over.
    Commit,
}

/// Who holds a partition under two-phase handoff.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claim {
    /// The partition's ID.
    pub partition: String,
    /// None if the last owner gave it up with no successor waiting.
    pub owner: Option<WorkerId>,
    /// Who is taking over.
    pub pending: Option<WorkerId>,
    /// How far the handoff has come.
    pub state: ClaimState,
    /// Rises each time that the partition is taken over.
    pub epoch: u64,
    /// The plan that its last writer followed. A worker with an older plan leaves it alone.
    pub(crate) stamp: Stamp,
}

/// What a worker should do next about one partition.
#[derive(Debug, PartialEq)]
pub(super) enum Move {
    /// The claim is settled in its favour.
    Hold,
    /// Get ready to take over.
    Prepare,
    /// It is another worker's turn.
    Wait,
    /// Stop serving, and then write this.
    Release(Claim),
    Write(Claim),
    /// The claim is not its business.
    Forget,
}

/// One worker's position on one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Interest {
    /// It is assigned the partition, and has not got ready.
    Wants,
    Ready,
    /// It serves the partition until a successor is ready.
    Lingers,
    None,
}

impl Claim {
    pub(super) fn is_held_by(&self, worker: &WorkerId) -> bool {
        self.owner.as_ref() == Some(worker) && self.state != ClaimState::Commit
    }

    pub(super) fn names(&self, worker: &WorkerId) -> bool {
        self.owner.as_ref() == Some(worker) || self.pending.as_ref() == Some(worker)
    }

    fn moved(&self, plan: &Plan, state: ClaimState, pending: Option<&WorkerId>) -> Self {
        Self { state, pending: pending.cloned(), stamp: plan.stamp, ..self.clone() }
    }

    fn taken(&self, plan: &Plan, worker: &WorkerId) -> Self {
        let epoch = self.epoch.saturating_add(1);
        Self { owner: Some(worker.clone()), epoch, ..self.moved(plan, ClaimState::Stable, None) }
    }

    fn vacated(&self, plan: &Plan) -> Self {
        Self { owner: None, ..self.moved(plan, ClaimState::Stable, None) }
    }

    fn undone(&self, plan: &Plan) -> Self {
        match self.state {
            ClaimState::Commit => self.vacated(plan),
            _ => self.moved(plan, ClaimState::Stable, None),
        }
    }

    /// An abandoned handoff is finished if the plan still wants it, and otherwise undone.
    pub(super) fn swept(&self, plan: &Plan) -> Self {
        match &self.pending {
            Some(pending) if plan.owner(&self.partition) == Some(pending) => self.taken(plan, pending),
            _ => self.undone(plan),
        }
    }

    pub(super) fn next_move(&self, plan: &Plan, me: &WorkerId, interest: Interest) -> Move {
        let (mine, stable) = (self.is_held_by(me), self.state == ClaimState::Stable);
        let pending = self.pending.as_ref() == Some(me);
        let free = self.state == ClaimState::Commit || !self.owner.as_ref().is_some_and(|owner| plan.has(owner));
        match interest {
            Interest::Wants | Interest::Ready if mine && stable => Move::Hold,
            // The partition was on its way to another, and has come back.
            Interest::Wants | Interest::Ready if mine => Move::Write(self.undone(plan)),
            Interest::Wants | Interest::Ready if free => Move::Write(self.taken(plan, me)),
            Interest::Wants => Move::Prepare,
            Interest::Ready if pending => Move::Wait,
            Interest::Ready => Move::Write(self.moved(plan, ClaimState::Prepare, Some(me))),
            Interest::Lingers if mine && stable => Move::Wait,
            Interest::None if mine && stable => Move::Release(self.vacated(plan)),
            _ if mine => Move::Release(self.moved(plan, ClaimState::Commit, self.pending.as_ref())),
            _ if pending => Move::Write(self.undone(plan)),
            _ => Move::Forget,
        }
    }
}
