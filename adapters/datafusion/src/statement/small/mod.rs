//! Small statements, which do without DataFusion's planner.
//!
//! Planning a query takes about a millisecond, and writing a row a few microseconds. So an `INSERT ... VALUES`, or a
//! `SELECT`, `UPDATE` or `DELETE` that finds its rows by equalities on an index, is planned once and kept:
//!
//! | File | Does, for `UPDATE t SET n = n + 5 WHERE id = 7` |
//! |---|---|
//! | `literals` | Makes the text `UPDATE t SET n = n + $1 WHERE id = $2`, under which the plan is kept |
//! | `bindings` | Lets the compiled `n + $1` read each run's values |
//! | `plan` | Chooses the index, and takes the same sink as any `UPDATE`, with its conversions and constraints |
//! | `run` | Looks the row up, and hands it to the sink |
//! | `plans` | Keeps the plan while the definitions that it rests on stay the same |
//!
//! Whatever does not fit, or fails to plan, is left to the planner, which also reports any error in it.

mod bindings;
mod literals;
mod plan;
mod plans;
mod run;

pub(super) use bindings::{Bindings, parameter_in};
pub(super) use literals::lift_literals;
pub(super) use plan::is_small;
pub(super) use plans::Plans;
