//! Crashes on request, for the tests of recovery.

/// In a debug build, `HUBRUN_CRASH_AT=N` kills the process at the Nth call of this. The tests use it to show that a
/// run survives a crash on either side of every write.
pub(super) fn crash_point() {
    #[cfg(debug_assertions)]
    {
        use std::sync::atomic::{AtomicU32, Ordering};
        static POINTS_REACHED: AtomicU32 = AtomicU32::new(0);

        let Ok(crash_at) = std::env::var("HUBRUN_CRASH_AT") else { return };
        let this_point = POINTS_REACHED.fetch_add(1, Ordering::Relaxed) + 1;
        if crash_at.parse() == Ok(this_point) {
            _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
        }
    }
}
