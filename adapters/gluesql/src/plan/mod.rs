//! Changes to GlueSQL's plans, so that an index never changes an answer.
//!
//! With an index on `x`, GlueSQL would round the number in `x = 10000000000000000001` before it asks for the rows.
//! `walk` finds that comparison in the plan, and `literals` keeps its digits.

pub(crate) mod literals;
mod walk;
