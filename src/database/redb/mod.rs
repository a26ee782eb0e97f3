//! The file, as redb holds it. No other folder names a type of redb's.
//!
//! Each space is one redb table of plain bytes, and each value says which commit wrote it. After commit 7 has put
//! `apples = 3` in the keyspace whose rows are space `0000_0001_0000_000c`:
//!
//! ```text
//! table "s000000010000000c"   "apples"     ->  00  07  "3"  crc      the key's stamp is 7
//! table "s0000000000000010"   "w" owner 1  ->  00  07       crc      so is that of the keyspace's last write
//!                             "c"          ->  00  07  ...  crc      and that of the last commit
//! ```
//!
//! redb checks no checksum on an ordinary read, and may panic on a damaged page. So every call into it goes through
//! [`failure::call`], which turns such a panic into an error. Our own code runs outside those calls, and its panics
//! stay panics.

pub(super) mod chunks;
pub(super) mod engine;
pub(super) mod failure;
pub(super) mod format;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
pub(super) mod history;
mod opening_turn;
pub(super) mod reading;
pub(super) mod table;
#[cfg(feature = "cluster")]
mod unsynced;
pub(super) mod write_behind;
pub(super) mod writing;
