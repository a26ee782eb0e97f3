//! Scans: from the [`Scan`] that a caller asks for to the [`Pages`] that it gets.
//!
//! A scan freezes its view, opens a cursor on each layer, and cuts what they give into pages. Between two pages its
//! cursors are parked, and any thread that needs their memory may take it: the scan then seeks again from its last key.
//! Long stretches of deletions are jumped over, once some scan has passed them. With keys 1 to 1,000 deleted:
//!
//! ```text
//! first scan    passes each deletion: three empty pages, and then 1,001 and on. It notes the gap
//! next scan     meets the deletion of 1, jumps the gap, and has 1,001 on its first page
//! ```

mod direct;
mod page;
mod pager;
mod pages;
mod request;
mod skipping;
mod staged;
mod stem;

pub use self::page::{Page, Record};
pub(crate) use self::pager::{Deletions, Pager, Values};
pub use self::pages::Pages;
pub use self::request::Scan;
