//! A database's records, made of the same buffers and runs as a store's own.
//!
//! What is in the database's log is also in the [`Tail`]: buffers, which spill like any others if memory is short.
//! Everything older is in [stored layers](stored), whose runs lie in the database's file. A transaction reads its own
//! layers and these with one tournament of cursors.
//!
//! ```text
//! tail, moments 41 to 55        pears=5
//! stored layer                  apples=4 (at 40)   pears=deleted (at 31)
//! stored layer                  apples=3   pears=4   plums=9
//! ```
//!
//! Committed layers never roll back, and each reader keeps the layers that it began with. So a run has only the newest
//! version of each key. It still has that version's moment, for as long as an older transaction is open: one that
//! began at 35 and wrote `apples` [conflicts](since). Moments mean nothing once the database is closed.
//!
//! Nothing here knows of files. The database supplies a [`Shelf`](super::Shelf) for new runs, and decides when a
//! change to the layers takes effect.

mod layers;
mod listing;
mod plan;
mod presence;
mod recent_cuts;
mod since;
mod slice;
mod stored;
mod survey;
mod tail;
mod writing;

pub(crate) use self::layers::CommittedLayers;
pub(crate) use self::listing::{decode_layers, encode_layers};
pub(crate) use self::plan::{layers_due, layers_worth_merging_for_reads};
pub(crate) use self::presence::Presence;
pub(crate) use self::recent_cuts::RecentCuts;
pub(crate) use self::since::Since;
pub(crate) use self::slice::{Merged, Rewrite, Slice};
pub(crate) use self::stored::StoredLayer;
pub(crate) use self::survey::DeadRecords;
pub(crate) use self::tail::Tail;
pub(crate) use self::writing::{LayerWriter, Sources, Watcher, Writing};
