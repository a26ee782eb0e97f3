//! Merging adjacent layers into one, elsewhere called compaction.
//!
//! Three things call for a merge. Reads lose time in crossing many layers; dead records waste disk; and each
//! run takes memory to describe and to scan. A [survey] estimates what is dead, a pure function [plans](plan) the job, and a
//! [`Merge`] does it. With a savepoint at 30:
//!
//! ```text
//! newer layer, 31 to 60     a=3  b=deleted   r=5 s=6 (a run of its own)
//! older layer,  0 to 30     a=1  b=1  c=1
//! merged                    a=3 a=1  b=deleted b=1  c=1     and the run of r and s, kept as it is
//! ```
//!
//! Without the savepoint `a=1` and `b=1` would go too. The deletion stays, since it hides what lies below, unless `b`
//! was [inserted](super::Change::Insert). Snapshots and forks keep the layers that they had.

mod cost;
mod job;
mod merging;
pub(super) mod plan;
mod survey;

pub(super) use self::cost::merge_probes;
pub(super) use self::job::Merge;
pub(crate) use self::merging::OldDeletions;
pub(super) use self::merging::{Merging, Outcome, Rules};
pub(super) use self::survey::dead_bytes;
