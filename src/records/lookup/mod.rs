//! Looking keys up in a stack of layers.
//!
//! Nearly all the time goes to cache misses, so a lookup rules out as much as it can before each of them:
//!
//! | Step | Rules out | Costs |
//! |---|---|---|
//! | The store's [`Ceilings`] | Everything, for a key above all others in its space | Nothing |
//! | A gate | All but one or two of 62 layers | One cache line |
//! | Fences, and then filters | All but the run that has the key | A line for each run, loaded together |
//! | The run's outline, or else its index | All but one block | That block, and without an outline one or two more |
//!
//! Say that 16 spills stand behind one gate, and the fifth has `figs`. The gate's line admits the fifth, and by chance
//! the thirteenth. The filter of the thirteenth says no, that of the fifth says yes, and one run is read.
//!
//! A [`Search`](search::Search) takes these one wait at a time, so that the waits of many keys can overlap.

mod ceilings;
mod dated;
mod probe;
mod search;

pub(super) use self::ceilings::Ceilings;
pub(super) use self::dated::{Filtering, Visit, find_in};
pub(super) use self::probe::{Hashes, Probe};
pub(super) use self::search::LOOKED_UP_TOGETHER;
