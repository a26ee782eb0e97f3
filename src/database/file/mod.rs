//! A database's one file, in format 2.
//!
//! ```text
//! | header | its copy | extents, in any order: the catalog, the log, and the parts of each run |
//! ```
//!
//! The [header] says where the [catalog] and the [log] are, and the catalog lists the runs. A small commit is one
//! record in the log. Any other change writes its runs and a whole new catalog to free [extents], and takes effect
//! when a header names that catalog. Each such state of the file is an *edition*. Nothing that the last edition uses is
//! ever written over, except the log past its last record.
//!
//! So a crash needs no repair of the layers. The next opening takes the newest header that passes its check, reads its
//! catalog, and replays the log up to a torn record. What was written for an edition that no header names is free room.
//! `Engine::recover` does that for a writer, and `Engine::follow` for a handle that only reads.
//!
//! Other processes learn from [locks] whether there is a writer, which of its commits are synced, and which editions
//! are being read.

pub(super) mod area;
pub(super) mod catalog;
pub(super) mod disk;
pub(super) mod extents;
pub(super) mod header;
pub(super) mod keys;
pub(super) mod locks;
pub(super) mod log;
pub(super) mod opened;
pub(super) mod records;
