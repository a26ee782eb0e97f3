//! Why a command stopped.
//!
//! Every command returns a [`Failure`], and only `main` prints it. Ctrl-C during a load triggers the token in
//! [`interrupt`], the library's next call is cancelled, the transaction is dropped, and the status is 130.

pub mod interrupt;

pub use overspill::command::failure::{Failure, Result};
pub use overspill::command::panics;
