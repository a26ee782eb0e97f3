//! The bridge from synchronous callers to object_store.

use std::sync::{OnceLock, mpsc};

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, ErrorKind, Result};

/// Runs `future` on our own runtime and waits for it. `block_on` would panic if the caller is itself inside a runtime;
/// waiting on a channel does not.
pub(super) fn wait<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::sync_channel(1);
    runtime()?.spawn(async move { drop(sender.send(future.await)) });
    receiver.recv().map_err(|_| Error::new(ErrorKind::Io, "the object store's client panicked"))
}

/// One runtime serves the process and is never dropped, since dropping one inside another panics too.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    static STARTING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _alone = STARTING.lock();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let built = Builder::new_multi_thread().worker_threads(2).thread_name("overspill-objects").enable_all().build();
    let runtime = built.map_err(|error| Error::io("start the object store's threads", error))?;
    Ok(RUNTIME.get_or_init(|| runtime))
}
