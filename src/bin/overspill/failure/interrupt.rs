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
    watch(token.clone()).map_err(|error| Failure::new(format_args!("could not watch for Ctrl-C: {error}")))?;
    Ok(token)
}

/// Fails if the signal has come. A token learns of it a moment later.
pub fn check() -> Result<()> {
    if SIGNALLED.load(Ordering::SeqCst) { Err(Failure::Interrupted) } else { Ok(()) }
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
