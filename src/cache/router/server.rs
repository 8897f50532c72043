//! The deletes that wait for one server, and the state of its connection.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::request::{Chunk, Request};
use crate::cache::witness::Link;
use crate::cache::{Connection, Error};

/// While less than this is unanswered, whatever waits is sent at once. Past it, only full requests are.
const EAGER_BYTES: usize = 64 << 10;
const REQUEST_BYTES: usize = 128 << 10;
/// Keys share a command only if they share a slot, which takes a large request.
const CLUSTER_REQUEST_BYTES: usize = 2 << 20;
/// A primary deletes fewer bytes of keys than this in a millisecond.
const BYTES_PER_MILLISECOND: f64 = 200_000.0;
/// This much beyond a round trip's worth keeps a primary busy while we wait for a core, or for a fetch to be
/// decompressed. More would only wait in memory.
const RESERVE_BYTES: usize = 2 << 20;
const LONGEST_ROUND_TRIP: Duration = Duration::from_millis(40);
/// A server that takes this much longer than usual to say anything has stalled, and so have its other clients' writes.
const STALL: Duration = Duration::from_millis(250);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Of a server's connection.
#[derive(Default)]
pub enum State {
    #[default]
    Down,
    Opening,
    Up(Open),
}

pub struct Open {
    pub id: u64,
    pub connection: Arc<Connection>,
    /// One for each witness that is kept on this server. The first one's receipts follow the deletes.
    pub links: Vec<Link>,
}

#[derive(Default)]
pub struct Server {
    pub state: State,
    pub is_cluster: bool,
    queue: VecDeque<Chunk>,
    queued: usize,
    unanswered: usize,
    /// None until the primary has answered or failed to.
    pub verdict: Option<Result<(), Error>>,
    /// The quickest that anything has been answered.
    round_trip: Option<Duration>,
    answered_at: Option<Instant>,
    pub paused_until: Option<Instant>,
    pause: Duration,
    /// Lets a request tell whether anything has failed since it left.
    pub failures: u64,
}

impl Server {
    fn request_bytes(&self) -> usize {
        if self.is_cluster { CLUSTER_REQUEST_BYTES } else { REQUEST_BYTES }
    }

    pub fn links(&self) -> &[Link] {
        if let State::Up(open) = &self.state { &open.links } else { &[] }
    }

    pub fn is_hungry(&self) -> bool {
        self.queued < self.request_bytes()
    }

    pub fn held(&self) -> usize {
        self.queued + self.unanswered
    }

    pub fn push(&mut self, chunk: Chunk) {
        self.queued += chunk.size();
        self.queue.push_back(chunk);
    }

    pub fn take_queue(&mut self) -> VecDeque<Chunk> {
        self.queued = 0;
        std::mem::take(&mut self.queue)
    }

    pub fn next_request(&mut self, verb: &'static str) -> Option<Request> {
        let distance =
            self.round_trip.unwrap_or_default().min(LONGEST_ROUND_TRIP).as_secs_f64() * 1000.0 * BYTES_PER_MILLISECOND;
        let window = distance as usize + RESERVE_BYTES.max(2 * self.request_bytes());
        let may_send =
            self.unanswered < EAGER_BYTES + distance as usize / 8 || !self.is_hungry() && self.unanswered < window;
        if self.queue.is_empty() || !may_send {
            return None;
        }
        let (mut chunks, mut size) = (Vec::new(), 0);
        while size < self.request_bytes() && chunks.len() < Request::MAX_CHUNKS {
            let Some(chunk) = self.queue.pop_front() else { break };
            size += chunk.size();
            chunks.push(chunk);
        }
        self.queued -= size;
        self.unanswered += size;
        Some(Request::new(verb, chunks))
    }

    pub fn answered(&mut self, size: usize) {
        self.unanswered -= size;
    }

    /// Notes an answer to something sent at this time. Returns whether the server had stalled.
    pub fn heard(&mut self, sent_at: Instant) -> bool {
        let now = Instant::now();
        let silence = now - self.answered_at.replace(now).map_or(sent_at, |before| before.max(sent_at));
        let usual = self.round_trip.replace((now - sent_at).min(self.round_trip.unwrap_or(Duration::MAX)));
        silence > usual.unwrap_or_default() + STALL
    }

    pub fn succeeded(&mut self) {
        (self.verdict, self.pause) = (Some(Ok(())), Duration::ZERO);
    }

    pub fn failed(&mut self, error: Error) {
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.paused_until = Some(Instant::now() + self.pause);
        self.verdict = Some(Err(error));
        self.failures += 1;
    }
}
