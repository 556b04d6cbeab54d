//! Frees a large set's trees on another thread, since the result of a run need not wait for that.

/// For fewer objects, a thread costs more than it saves.
const WORTH_A_THREAD: usize = 200;

pub(crate) fn free(objects: usize, trees: impl Send + 'static) {
    if objects >= WORTH_A_THREAD {
        // Without a thread, they are freed here.
        let _ = std::thread::Builder::new().spawn(move || drop(trees));
    }
}
