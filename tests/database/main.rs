//! The database, through its public API. Faults, crashes and damage are tested from inside, in `src/database/tests`.

mod conflicts;
mod deferred;
mod estimates;
mod fields;
mod index_lookups;
mod isolation;
mod maintenance;
mod opening;
mod range_deletion;
mod ranges;
mod registry;
mod serializable;
#[path = "../../src/testing/size.rs"]
mod size;
mod support;
mod transactions;
mod validated;
mod version1;
