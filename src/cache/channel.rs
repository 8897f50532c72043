//! A kept connection for reading from one server, which takes no more than its share of that server's time.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use redis::{Cmd, Pipeline, Value};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Access, Address, Connection, Error};

/// Shorter rests are put off, since timers are no finer than a millisecond.
const LEAST_REST: Duration = Duration::from_millis(3);
/// This much of an idle spell counts as rest for what is sent after it.
const MOST_SAVED: Duration = Duration::from_millis(250);
/// A server that stalled for longer was not busy with our commands all that time.
const MOST_BUSY: Duration = Duration::from_millis(100);

static OPENED: AtomicU64 = AtomicU64::new(0);

/// It never reconnects, since a SCAN cursor is good only on the process that issued it.
pub struct Channel {
    pub id: u64,
    pub connection: Connection,
    share: f64,
    clock: Mutex<Clock>,
}

struct Clock {
    /// The quickest that anything has been answered.
    round_trip: Duration,
    answered_at: Instant,
    /// When the server will have had its rest for all that was sent. Everyone who uses the channel waits for that.
    rested_at: Instant,
}

impl Channel {
    pub async fn open(access: &Access, address: &Address, share: f64) -> Result<Self, Error> {
        let connection = access.connect(address).await?;
        let clock = Clock { round_trip: Duration::MAX, answered_at: Instant::now(), rested_at: Instant::now() };
        let channel = Self { id: OPENED.fetch_add(1, Ordering::Relaxed), connection, share, clock: Mutex::new(clock) };
        for _ in 0..3 {
            channel.ask(redis::cmd("PING")).await?;
        }
        Ok(channel)
    }

    pub fn round_trip(&self) -> Duration {
        self.clock.lock().unwrap().round_trip
    }

    /// The end of the rest that the server is owed, if it is owed one.
    fn rest_due(&self) -> Option<Instant> {
        Some(self.clock.lock().unwrap().rested_at).filter(|rested_at| *rested_at > Instant::now() + LEAST_REST)
    }

    /// If a rest is due, makes it up to this much longer, so that many commands can then go without one. It gives up
    /// once others have used what was saved.
    pub async fn save_up(&self, longest: Duration) {
        let Some(rested_at) = self.rest_due() else { return };
        sleep_until(rested_at).await;
        while rested_at.elapsed() < longest.min(MOST_SAVED) && self.rest_due().is_none() {
            sleep(LEAST_REST).await;
        }
    }

    pub async fn ask(&self, command: Cmd) -> Result<Value, Error> {
        Ok(self.send(redis::pipe().add_command(command)).await?.pop().unwrap_or_default())
    }

    pub async fn send(&self, pipeline: &Pipeline) -> Result<Vec<Value>, Error> {
        if let Some(rested_at) = self.rest_due() {
            sleep_until(rested_at).await;
        }
        let sent = Instant::now();
        let replies = self.connection.send(pipeline).await;
        let (now, mut clock) = (Instant::now(), self.clock.lock().unwrap());
        clock.round_trip = clock.round_trip.min(now - sent);
        // Time spent queueing behind another of our pipelines has been paid for.
        let started = std::mem::replace(&mut clock.answered_at, now).max(sent + clock.round_trip);
        if self.share < 1.0 {
            let from = clock.rested_at.max(sent - MOST_SAVED);
            clock.rested_at = from + (now - started).min(MOST_BUSY).div_f64(self.share);
        }
        replies
    }
}
