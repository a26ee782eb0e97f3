//! Ctrl-C, as a cancel token.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use overspill::CancelToken;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::failure::{Failure, Result};

static SIGNALLED: AtomicBool = AtomicBool::new(false);

/// A token that Ctrl-C or SIGTERM triggers from now on, in place of ending the process.
pub fn cancel_token() -> Result<CancelToken> {
    let token = CancelToken::new();
    watch(token.clone()).map_err(unwatched)?;
    Ok(token)
}

/// Gives `work` such a token. Afterwards either signal ends the process again.
pub fn only_during<T>(work: impl FnOnce(CancelToken) -> Result<T>) -> Result<T> {
    static ENDS_PROCESS: AtomicBool = AtomicBool::new(false);
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, &ENDS_PROCESS).map_err(unwatched)?;
    }
    let outcome = work(cancel_token()?);
    ENDS_PROCESS.store(true, Ordering::SeqCst);
    check().and(outcome)
}

/// Fails if the signal has come. A token learns of it a moment later.
pub fn check() -> Result<()> {
    if SIGNALLED.load(Ordering::SeqCst) { Err(Failure::Interrupted) } else { Ok(()) }
}

fn unwatched(error: io::Error) -> Failure {
    Failure::new(format_args!("could not watch for Ctrl-C: {error}"))
}

fn watch(token: CancelToken) -> io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, &SIGNALLED)?;
    }
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || {
        while check().is_ok() {
            std::thread::sleep(Duration::from_millis(25));
        }
        token.cancel();
    })?;
    Ok(())
}
