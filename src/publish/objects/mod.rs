//! A synchronous object store, in a local folder or on S3, whose objects are written once.
//!
//! A key is segments joined by slashes, relative to the store's address, and is checked before any I/O. No key may be
//! the folder of another. Every call may block, and is safe inside a tokio runtime.
//!
//! A write only ever creates, and asks not who came first but whose bytes are there. So it can be repeated after any
//! error, and rivals need no lock:
//!
//! ```text
//! A  create k, "x"   the object is stored, and the reply lost   an error
//! B  create k, "y"   refused; reads back "x"                    Theirs("x")
//! A  create k, "x"   refused; reads back "x"                    Ours
//! ```

mod address;
mod folder;
mod listing;
mod multipart;
mod part;
mod runtime;
mod s3;
mod store;
mod upload;
pub(crate) mod versioned;

pub(crate) use address::Address;
pub(crate) use listing::Object;
pub use s3::{S3Options, S3Role};
pub(crate) use store::{Created, ObjectStore};
pub(crate) use upload::Upload;
