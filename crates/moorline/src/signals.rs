//! SIGINT and SIGTERM. They are taken on a thread of their own, so that they work whatever the
//! main thread is blocked on.

use std::io;
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

#[derive(Clone, Default)]
pub(crate) struct Interruption(Arc<OnceLock<i32>>);

/// For a command that has nothing to wind up. If this fails, a signal still ends the process.
pub(crate) fn exit_at_once() {
    for signal in [SIGINT, SIGTERM] {
        let _ = signal_hook::flag::register_conditional_shutdown(
            signal,
            128 + signal,
            Arc::new(true.into()),
        );
    }
}

impl Interruption {
    /// The first signal calls `stop`; a second one ends the process at once.
    pub(crate) fn watch(&self, stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        let first = Arc::clone(&self.0);
        std::thread::Builder::new().spawn(move || {
            let mut signals = signals.forever();
            if let Some(signal) = signals.next() {
                first.get_or_init(|| signal);
                stop();
            }
            if let Some(signal) = signals.next() {
                signal_hook::low_level::exit(128 + signal);
            }
        })?;
        Ok(())
    }

    /// `None` unless a signal has come.
    pub(crate) fn exit_code(&self) -> Option<u8> {
        self.0
            .get()
            .and_then(|signal| u8::try_from(128 + signal).ok())
    }
}
