//! The witness: a hash on each primary that is written on the connection that deletes, and so rolls back with the data.
//!
//! It holds the engine's marks, which say how far back a rollback went, and *receipts*, which show that there was one.
//! Every pipeline ends by writing a receipt and then reading the one before. They take turns at two fields, so no
//! receipt is overwritten before it has been read.
//!
//! Where a primary may hide shards there are many more witnesses, spread over them. Those get a receipt only with their
//! marks, so a rollback that loses nothing but the deletes since the last marks is left to the second delete.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::Duration;

use memchr::memmem::Finder;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use redis::{Pipeline, Value};
use tokio::sync::oneshot;

use super::spread::spread;
use super::{Address, Error, Map, is_forbidden};

const STEM: &str = "evictd:witness:v1:";
/// Braces in a group's name would pin every primary's witness to one slot.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'{').add(b'}').add(b':');
/// Long, so that a worker that was down for days can still tell that its topic was recreated.
const TTL: Duration = Duration::from_secs(7 * 24 * 3600);
/// Each link picks one pair of fields from this many, which caps what dead workers leave behind. Two that pick the
/// same take it for a rollback, and pick again.
const PAIRS: u64 = 1024;

pub fn is_witness(key: &[u8]) -> bool {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(STEM));
    FINDER.find(key).is_some()
}

/// Whose witness it is.
pub struct Witness {
    pub key_prefix: String,
    pub group: String,
}

impl Witness {
    /// The primary's witness, and then one for each shard that it may hide.
    pub fn keys(&self, map: &Map, primary: &Address) -> Vec<String> {
        let stem = format!("{}{STEM}{}", self.key_prefix, utf8_percent_encode(&self.group, ESCAPED));
        let hidden = if map.hides_shards() { spread(&stem) } else { Vec::new() };
        map.key_on(primary, &stem).into_iter().chain(hidden).collect()
    }

    pub(super) fn probe_key(&self, map: &Map, primary: &Address) -> Option<String> {
        map.key_on(primary, &format!("{}evictd:probe", self.key_prefix))
    }
}

/// One link's receipts, apart from how they reach Redis.
pub struct Chain {
    first: u64,
    last: u64,
    /// The latest that has been answered, if it was written.
    written: Option<u64>,
}

impl Chain {
    /// `seed` sets it apart from every other link's.
    pub fn new(seed: u64) -> Self {
        Self { first: seed >> 1, last: seed >> 1, written: None }
    }

    /// The next receipt, the field to write it to, and the field to read after that.
    pub fn issue(&mut self) -> (u64, [String; 2]) {
        self.last += 1;
        (self.last, [self.last, self.last - 1].map(|number| format!("receipt/{}/{}", self.first % PAIRS, number % 2)))
    }

    /// Takes the answers to receipts, in order. Returns false if the one before had been undone.
    pub fn check(&mut self, number: u64, was_written: bool, found: Option<u64>) -> bool {
        let is_ours = (self.first + 1..=self.last).contains(&number);
        !is_ours
            || std::mem::replace(&mut self.written, was_written.then_some(number))
                .is_none_or(|last| found == Some(last))
    }
}

/// One witness, for as long as the data that holds it has one unbroken history.
pub(super) struct Link {
    /// A reconnect or a rollback changes it.
    pub id: u64,
    pub key: String,
    chain: Chain,
    is_refused: bool,
    /// The last receipt couldn't be read, as when a proxy's shard is down.
    was_unreadable: bool,
}

impl Link {
    pub fn new(id: u64, key: String) -> Self {
        Self { id, key, chain: Chain::new(RandomState::new().hash_one(())), is_refused: false, was_unreadable: false }
    }

    /// Ends the pipeline with a receipt, and gives its number. While Redis refuses them, only an exchange tries.
    pub fn append(&mut self, pipeline: &mut Pipeline, is_exchange: bool) -> Option<u64> {
        let (number, [ours, previous]) = (is_exchange || !self.is_refused).then(|| self.chain.issue())?;
        pipeline.cmd("HSET").arg(&self.key).arg(ours).arg(number).cmd("HMGET").arg(&self.key).arg(previous);
        if is_exchange {
            // It comes last, since the receipt may be what made the hash.
            pipeline.cmd("PEXPIRE").arg(&self.key).arg(TTL.as_millis() as u64);
        }
        Some(number)
    }

    pub fn check(&mut self, number: u64, Receipt { written, read }: &Receipt) -> bool {
        let [is_written, is_read] = [written, read].map(|reply| !matches!(reply, Value::ServerError(_)));
        self.is_refused = !(is_written && is_read);
        let found = redis::from_redis_value_ref::<(Option<u64>,)>(read).ok().and_then(|(found,)| found);
        // A receipt that can't be read proves nothing either way, so the marks must be read again once it can.
        let was_unreadable = std::mem::replace(&mut self.was_unreadable, !is_read);
        self.chain.check(number, !self.is_refused, found) && !was_unreadable || !is_read
    }
}

/// The replies to a receipt's commands.
pub(super) struct Receipt {
    written: Value,
    read: Value,
}

impl Receipt {
    pub fn take(replies: &mut Vec<Value>, is_exchange: bool) -> Self {
        replies.pop_if(|_| is_exchange);
        let (read, written) = (replies.pop().unwrap_or_default(), replies.pop().unwrap_or_default());
        Self { written, read }
    }

    pub fn refusal(&self, address: &Address) -> Option<Error> {
        Error::check(address, "HSET", &self.written).and(Error::check(address, "HMGET", &self.read)).err()
    }
}

/// Reads some fields of a witness, then writes others. If it fails it is dropped, which tells its sender.
pub struct Exchange {
    pub read: Vec<String>,
    pub write: Vec<(String, String)>,
    pub done: oneshot::Sender<Exchanged>,
}

pub struct Exchanged {
    /// A witness that we may not read holds nothing.
    pub found: Vec<Option<String>>,
    /// Why nothing was written.
    pub refusal: Option<Error>,
}

impl Exchange {
    pub(super) fn pipeline(&self, key: &str) -> Pipeline {
        let mut pipeline = redis::pipe();
        if !self.read.is_empty() {
            pipeline.cmd("HMGET").arg(key).arg(&self.read);
        }
        if !self.write.is_empty() {
            pipeline.cmd("HSET").arg(key).arg(&self.write);
        }
        pipeline
    }

    /// `refused_receipt` is Redis's refusal of the receipt that followed, if it refused that.
    pub(super) fn finish(self, address: &Address, replies: Vec<Value>, refused_receipt: Option<Error>) {
        let mut replies = replies.into_iter();
        let found = match (!self.read.is_empty()).then(|| replies.next()).flatten() {
            Some(Value::ServerError(refused)) if !is_forbidden(Some(refused.code())) || is_shard_down(&refused) => {
                return;
            }
            Some(Value::Array(values)) => values.into_iter().map(|value| redis::from_redis_value(value).ok()).collect(),
            _ => Vec::new(),
        };
        let refusal =
            replies.next().and_then(|written| Error::check(address, "HSET", &written).err()).or(refused_receipt);
        self.done.send(Exchanged { found, refusal }).ok();
    }
}

/// twemproxy says so with the code of a refusal that is for good.
fn is_shard_down(refusal: &redis::ServerError) -> bool {
    refusal.details().is_some_and(|text| text.starts_with("Connection "))
}
