//! The layers that a reader sees.
//!
//! A store's history is a line of moments, cut into [`Slot`]s: first a buffer, then the runs that replace it. Slots are
//! shared. A [`Layer`] is a slot with the last moment that one reader sees there, and a [`Stack`] is a reader's layers.
//!
//! ```text
//! slots       | 0 .. 400, runs | 400 .. 700, runs | 700 .. 950, buffer |
//! store         400              700                950
//! snapshot      400              520
//! ```
//!
//! The snapshot was taken at 520, when the second slot was still a buffer. Its pin there made the spill keep what was
//! visible at 520.

mod pins;
mod slot;
mod stack;
mod streak;
mod waste;

pub(super) use self::slot::{Contents, Slot, SlotWriter};
pub(super) use self::stack::{Closed, Layer, Stack};
pub(super) use self::streak::Streak;
pub(super) use self::waste::PROBES_IN_A_SEEK;
