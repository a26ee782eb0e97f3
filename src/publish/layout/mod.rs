//! From a name to a key, and back. Nothing here does I/O.
//!
//! A key may hold a date or a cell, and a name holds neither. So an execution's [`Prefix`] is worked out once, and kept
//! in a [`Registration`], whose own key follows from the name. For `noetl://acme/shop/results/7/count/0/0/1`,
//! registered in the dated layout on 15 January:
//!
//! ```text
//! acme/shop/executions/7.json  ->  "prefix":"acme/shop/results/2026/01/15/7/"
//! acme/shop/results/2026/01/15/7/count/0/0/1.overspill
//! ```
//!
//! A step that ends after midnight reads the same registration, and lands under 15 January too.

mod prefix;
mod registration;

pub use prefix::Layout;
pub(crate) use prefix::{Prefix, as_result_key, cell_folder, check_extension, parse_date, results_folder};
pub use registration::Registration;
