//! Private records: ordered maps with savepoints and snapshots that spill within a budget.
//!
//! A store's history is a line of moments. The newest records are in a [buffer], and older ones have been [spilled](spill)
//! to runs; both are [layers]. So a savepoint is one number, a snapshot is one pointer and one number, and a rollback
//! shortens the list of layers.
//!
//! ```text
//! put ──▶ buffer ──spill──▶ runs ──merge──▶ larger runs
//!           ▲                ▲                 ▲
//!           └──── get: lookup · scan: cursor ──┘ ──▶ the database, in a transaction
//! ```
//!
//! Each part uses only those before it in this list: [space], [range], [change], [buffer], [spill], [layers], [lookup],
//! [cursor], [merge], [committed], [history], [view], [scan], [store].

mod buffer;
mod change;
mod committed;
mod cursor;
mod history;
mod layers;
mod lookup;
mod merge;
mod range;
mod scan;
mod space;
mod spill;
mod store;
mod view;

pub use change::Lookup;
pub(crate) use change::{Change, Parts};
pub(crate) use committed::{
    CommittedLayers, DeadRecords, LayerWriter, Merged, Presence, RecentCuts, Rewrite, Since, Slice, Sources,
    StoredLayer, Tail, Watcher, Writing, decode_layers, encode_layers, layers_due, layers_worth_merging_for_reads,
};
pub(crate) use history::{Gap, Gaps, Standpoint};
pub(crate) use merge::OldDeletions;
pub(crate) use range::KeyRange;
pub use range::MAX_KEY_BYTES;
pub(crate) use scan::{Deletions, Pager, Values};
pub use scan::{Page, Pages, Record, Scan};
pub(crate) use space::{Moment, OwnerId, Space, SpaceKind, decode_count};
pub(crate) use spill::{Density, Shelf};
pub(crate) use store::{Action, HasRecords, HasView, WriteSet};
pub use store::{Readable, Records, Savepoint, Snapshot, Statement, Writable};
pub use view::Estimate;
pub(crate) use view::{Base, Cut, Family, Memo, StoreId, View};
