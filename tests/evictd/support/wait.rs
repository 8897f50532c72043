use std::fmt::Display;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, sleep};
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

pub const fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

/// Repeats each step on a thread of its own, at a gentle pace, from before `during` starts until after it has ended.
pub fn repeat_during(steps: Vec<Box<dyn FnMut() + Send + '_>>, during: impl FnOnce()) {
    thread::scope(|scope| {
        let mut running = Vec::new();
        for mut step in steps {
            // Dropping the sender stops the thread, so a panic does too.
            let (keep_going, stopped) = mpsc::channel::<()>();
            step();
            running.push(keep_going);
            scope.spawn(move || {
                while stopped.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
                    step();
                }
                step();
            });
        }
        during();
    });
}
