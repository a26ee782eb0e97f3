//! Reading layers in key order: the one path that scans, commits and merges all take.
//!
//! Each layer gets a [`Cursor`], and a [`Tournament`] says whose key comes next. Among equal keys the newest layer wins:
//!
//! ```text
//! newer layer    b=2   d=deleted
//! older layer    a=1   b=1   d=1          →   a=1   b=2 (b=1)   d=deleted (d=1)
//! ```
//!
//! A cursor takes a few KiB. Where there is no room for one on each layer, [`fold`] reads them one at a time.

mod batch;
mod fold;
mod layer;
mod tournament;

pub(super) use self::fold::fold;
pub(super) use self::layer::{Cursor, Origin, Plan};
pub(super) use self::tournament::Tournament;
