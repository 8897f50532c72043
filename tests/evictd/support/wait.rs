use std::fmt::Display;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Far longer than anything should take, so that a loaded machine fails no test.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Tries until it gets an `Ok`, and panics with the last error if none comes.
#[track_caller]
pub fn eventually<T, E: Display>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(why) if start.elapsed() > PATIENCE => panic!("gave up waiting until {what}: {why}"),
            // Quick at first; a long wait leaves the cores to the servers.
            Err(_) => sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200))),
        }
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()).ok_or("it never happened"));
}
