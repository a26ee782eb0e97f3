//! Reaching S3: settings, keys, and what happens to a request on its way.
//!
//! object_store forms and signs each request, and our transport sends it. The transport knows what object_store cannot:
//! every request of ours may be sent twice, since writes are create-only and a refused one is read back.
//!
//! ```text
//! PUT a  ->  503 SlowDown    pause, and send it again
//! PUT a  ->  silence         after the timeout, send it once more
//! PUT a  ->  412             the silent one did arrive: the caller reads `a` back, and finds its own bytes
//! ```

mod clients;
mod options;
mod refusal;
mod renewal;
mod role;
mod setting;
mod transport;

pub(super) use clients::Clients;
pub use options::S3Options;
pub use role::S3Role;
pub(super) use setting::check_name;
pub(super) use transport::explain;
