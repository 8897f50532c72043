//! One pipeline of multi-key deletes to one primary, and what its replies mean.

use std::sync::Arc;

use redis::{Cmd, Pipeline, Value};

use super::{Found, Target};
use crate::cache::{Address, Error, needs_reconnect};
use crate::rules::keyspace::KeyList;

/// Past this, Redis spends more on a command's arguments than it saves on commands.
const KEYS_PER_COMMAND: usize = 128;
/// More redirects than this mean that the nodes disagree, which is worth a pause.
const MAX_HOPS: u8 = 6;

/// Whose keys these are: a deletion, and a list within it.
#[derive(Clone, Copy)]
pub struct Owner {
    pub deletion: u64,
    pub list: usize,
    /// Keys share a command only within a group, since a reply counts them together.
    pub group: usize,
    pub target: Target,
}

/// How keys are put into commands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grouping {
    Together,
    /// While a slot migrates, only a command with one key gets a sure answer.
    Singly,
    /// Singly, to the node that is importing the slot.
    Asking,
}

/// Keys bound for one primary.
pub struct Chunk {
    pub owner: Owner,
    pub keys: Arc<KeyList>,
    /// Each key's slot, in a cluster.
    pub slots: Vec<u16>,
    pub grouping: Grouping,
    pub hops: u8,
}

impl Chunk {
    pub fn new(owner: Owner, keys: Arc<KeyList>) -> Self {
        Self { owner, keys, slots: Vec::new(), grouping: Grouping::Together, hops: 0 }
    }

    pub fn size(&self) -> usize {
        self.keys.size() + size_of::<Self>()
    }

    pub fn push(&mut self, key: &[u8], slot: Option<u16>) {
        Arc::make_mut(&mut self.keys).push(key);
        self.slots.extend(slot);
    }
}

/// Where keys go that Redis didn't delete.
#[derive(Clone, PartialEq, Eq)]
pub enum Resend {
    Redirect { to: Address, grouping: Grouping },
    Later(Error),
}

pub struct Response {
    /// Each chunk's owner, how many of its keys were acknowledged, and what was found. The rest are in `resends`.
    pub deleted: Vec<(Owner, usize, Found)>,
    pub resends: Vec<(Resend, Chunk)>,
    pub size: usize,
    /// The connection is dead, silent, or leads to a node that is no longer a primary.
    pub must_reconnect: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    slot: u16,
    chunk: u16,
    key: u32,
}

impl Entry {
    fn key<'a>(&self, chunks: &'a [Chunk]) -> &'a [u8] {
        chunks[usize::from(self.chunk)].keys.get(self.key as usize)
    }
}

/// Puts together the entries that can share a command, and adds each command's length.
fn divide<Shared: Ord>(entries: &mut [Entry], shared: impl Fn(&Entry) -> Shared, most: usize, commands: &mut Vec<u32>) {
    entries.sort_unstable_by_key(&shared);
    let lists = entries.chunk_by(|a, b| shared(a) == shared(b)).flat_map(|alike| alike.chunks(most));
    commands.extend(lists.map(|list| list.len() as u32));
}

/// One pipeline.
pub struct Request {
    verb: &'static str,
    chunks: Vec<Chunk>,
    entries: Vec<Entry>,
    /// How many entries each command takes, in order.
    commands: Vec<u32>,
}

impl Request {
    pub const MAX_CHUNKS: usize = u16::MAX as usize;

    pub fn new(verb: &'static str, mut chunks: Vec<Chunk>) -> Self {
        let kind = |chunk: &Chunk| (chunk.grouping, chunk.owner.group, chunk.owner.target);
        chunks.sort_by_key(kind);
        let mut entries = Vec::with_capacity(chunks.iter().map(|chunk| chunk.keys.len()).sum());
        let (mut commands, mut number) = (Vec::new(), 0);
        for alike in chunks.chunk_by(|a, b| kind(a) == kind(b)) {
            let start = entries.len();
            for chunk in alike {
                let slot = |key: usize| chunk.slots.get(key).copied().unwrap_or(0);
                entries.extend((0..chunk.keys.len()).map(|key| Entry {
                    slot: slot(key),
                    chunk: number,
                    key: key as u32,
                }));
                number += 1;
            }
            let (entries, target) = (&mut entries[start..], alike[0].owner.target);
            let is_together = alike[0].grouping == Grouping::Together && target.is_variadic(verb);
            let most = if is_together { KEYS_PER_COMMAND } else { 1 };
            if target == Target::Field {
                divide(entries, |entry| target.arguments(entry.key(&chunks)).0, most, &mut commands);
            } else {
                divide(entries, |entry| entry.slot, most, &mut commands);
            }
        }
        Self { verb, chunks, entries, commands }
    }

    pub fn size(&self) -> usize {
        self.chunks.iter().map(Chunk::size).sum()
    }

    /// Each command's entries, and the chunk that speaks for them.
    fn commands(&self) -> impl Iterator<Item = (&Chunk, &[Entry])> {
        let mut rest = &self.entries[..];
        self.commands.iter().filter_map(move |length| {
            let entries = rest.split_off(..*length as usize)?;
            Some((&self.chunks[usize::from(entries[0].chunk)], entries))
        })
    }

    pub fn pipeline(&self) -> Pipeline {
        let mut pipeline = Pipeline::with_capacity(self.commands.len() + 2);
        for (chunk, entries) in self.commands() {
            if chunk.grouping == Grouping::Asking {
                pipeline.cmd("ASKING");
            }
            let (target, first) = (chunk.owner.target, entries[0].key(&self.chunks));
            let (name, (shared, _)) = (target.command(self.verb), target.arguments(first));
            let mut command = Cmd::with_capacity(entries.len() + 2, name.len() + (first.len() + 2) * entries.len());
            command.arg(name).arg(shared);
            for entry in entries {
                redis::RedisWrite::write_arg(&mut command, target.arguments(entry.key(&self.chunks)).1);
            }
            pipeline.add_command(command);
        }
        pipeline
    }

    pub fn respond(self, address: &Address, replies: Result<Vec<Value>, Error>) -> Response {
        let size = self.size();
        let mut replies = match replies {
            Ok(replies) => replies.into_iter(),
            Err(error) => {
                let resends = self.chunks.into_iter().map(|chunk| (Resend::Later(error.clone()), chunk)).collect();
                return Response { deleted: Vec::new(), resends, size, must_reconnect: true };
            }
        };
        let deleted = self.chunks.iter().map(|chunk| (chunk.owner, chunk.keys.len(), Found::default())).collect();
        let mut response = Response { deleted, resends: Vec::new(), size, must_reconnect: false };
        // For each chunk, the place of its latest resend, which the next refused key usually shares.
        let mut latest: Vec<Option<usize>> = vec![None; self.chunks.len()];
        for (first, entries) in self.commands() {
            let asked = if first.grouping == Grouping::Asking { replies.next() } else { None };
            let (reply, target) = (replies.next(), first.owner.target);
            let (name, found) = (target.command(self.verb), &mut response.deleted[usize::from(entries[0].chunk)].2);
            let resend = match (asked, reply) {
                (_, Some(Value::Int(count))) => {
                    found.existed += count.unsigned_abs();
                    continue;
                }
                // No retry would cure it, and a key that isn't a hash has no stale field.
                (_, Some(Value::ServerError(refusal))) if target == Target::Field && refusal.code() == "WRONGTYPE" => {
                    found.not_in_hashes += entries.len() as u64;
                    continue;
                }
                (Some(Value::ServerError(refusal)), _) => Resend::Later(Error::refused(address, "ASKING", &refusal)),
                (_, Some(Value::ServerError(refusal))) => {
                    response.must_reconnect |= needs_reconnect(&refusal);
                    let keys = if target == Target::Key { entries.len() } else { 1 };
                    let redirect = redirect(address, &refusal, keys).filter(|_| first.hops < MAX_HOPS);
                    redirect.unwrap_or_else(|| Resend::Later(Error::refused(address, name, &refusal)))
                }
                _ => Resend::Later(Error::at(address, format_args!("{name} got an unexpected reply"))),
            };
            for entry in entries {
                let (from, latest) = (&self.chunks[usize::from(entry.chunk)], &mut latest[usize::from(entry.chunk)]);
                let place = latest.filter(|place| response.resends[*place].0 == resend).unwrap_or_else(|| {
                    let chunk = Chunk { hops: from.hops + 1, ..Chunk::new(from.owner, Arc::default()) };
                    response.resends.push((resend.clone(), chunk));
                    response.resends.len() - 1
                });
                *latest = Some(place);
                response.deleted[usize::from(entry.chunk)].1 -= 1;
                response.resends[place].1.push(entry.key(&self.chunks), from.slots.get(entry.key as usize).copied());
            }
        }
        response
    }
}

fn redirect(from: &Address, refusal: &redis::ServerError, keys: usize) -> Option<Resend> {
    let (to, grouping) = match refusal.code() {
        "MOVED" => (from.redirect(refusal)?, Grouping::Together),
        "ASK" if keys == 1 => (from.redirect(refusal)?, Grouping::Asking),
        // Before Redis 7, ASK could mean that only some of the keys had left. A proxy may say CROSSSLOT.
        "ASK" | "TRYAGAIN" | "CROSSSLOT" if keys > 1 => (from.clone(), Grouping::Singly),
        _ => return None,
    };
    Some(Resend::Redirect { to, grouping })
}
