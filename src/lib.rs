//! An embedded key-value engine for query executors.

#[cfg(feature = "cluster")]
pub mod cluster;
mod codec;
mod document;
mod error;
#[cfg(feature = "publish")]
pub mod publish;

pub use document::*;
pub use error::{Error, ErrorKind, Result};
