//! Running subqueries.
//!
//! The fast way is a join, which DataFusion makes of the shapes that `shape` lists. Any other subquery gets the general
//! way: an [`apply::Apply`] below its place runs it for each row, with that row's values as constants. So the subquery's
//! own scan can use an index.
//!
//! ```text
//! SELECT (SELECT x.a FROM t x WHERE x.b > t.b ORDER BY x.b LIMIT 1) FROM t
//!
//! Projection: checked(value, failure)
//!   Apply: SELECT x.a FROM t x WHERE x.b > $t.b ORDER BY x.b LIMIT 1
//!     Scan: t
//! ```

mod apply;
mod checked;
mod exec;
mod keys;
mod place;
mod references;
mod shape;

pub(crate) use apply::is_volatile;
pub(crate) use exec::Planner;
pub(crate) use keys::BareCorrelations;
pub(crate) use place::make_runnable;
