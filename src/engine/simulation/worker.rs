//! Stands in for the driver: feeds one real engine, and carries out its commands in the made-up world.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::kafka::place_of;
use super::redis::{Link, Pipeline};
use super::{EPOCH, Fault, Row, World, millis};
use crate::engine::{Batch, Checks, Command, CursorId, Engine, Fact, Job, JobId, Notice, Options, Run, Start, Stream};
use crate::rules::cached::ValueReader;
use crate::rules::decode::{Record, SchemaId};
use crate::rules::keyspace::KeyList;
use crate::rules::mapping::Evaluator;
use crate::rules::operation::{Action, Operation};
use crate::rules::plan::Plan;
use crate::rules::version::{Freshness, Stamp};
use crate::topics::{FetchError, Partition, Range, Search};

pub struct Worker {
    pub engine: Engine,
    /// Tells it from the other workers that have had its place.
    pub life: u64,
    started_at: u64,
    pub is_member: bool,
    is_stopping: bool,
    pub links: Vec<Link>,
    pub prompt_since: u64,
    evaluator: Evaluator,
    schemas: Vec<SchemaId>,
    /// By stream: what is left of each range, and how many of its log's cuts came before it began.
    fetches: [Vec<(CursorId, Range, usize)>; 3],
    /// How many pipelines each job waits for, and what it then announces.
    jobs: BTreeMap<JobId, (usize, Vec<String>)>,
    alarms: BTreeSet<u64>,
    is_poll_due: bool,
    /// The changes that it has read on its present shares. Once one has settled, no older version may be cached.
    pub promises: Vec<(Partition, i64, Row, u32)>,
}

fn id_in(item: &[u8]) -> String {
    item.iter().filter(|byte| byte.is_ascii_digit()).map(|digit| char::from(*digit)).collect()
}

impl World {
    pub(super) fn worker(&mut self, place: usize) -> &mut Worker {
        self.workers[place].as_mut().expect("it is running")
    }

    /// As [`Self::after`], unless the worker has ended by then.
    pub(super) fn later(&mut self, place: usize, delay: u64, action: impl FnOnce(&mut Self) + 'static) {
        let life = self.worker(place).life;
        self.after(delay, move |world| {
            if world.workers[place].as_ref().is_some_and(|worker| worker.life == life) {
                action(world);
            }
        });
    }

    pub(super) fn start_worker(&mut self, place: usize) {
        if self.workers[place].is_some() {
            return;
        }
        let (commit_interval, started_at) = (Duration::from_millis(500), EPOCH + self.now as i64);
        self.workers[place] = Some(Worker {
            engine: Engine::new(
                self.mappings.clone(),
                Options { is_member: true, start: Start::Ttl, commit_interval, started_at },
            ),
            life: self.next_id(),
            started_at: self.now,
            is_member: false,
            is_stopping: false,
            links: self.primaries.iter().map(|_| Link::new()).collect(),
            prompt_since: self.now,
            evaluator: Evaluator::new(self.mappings.clone()),
            schemas: Vec::new(),
            fetches: Default::default(),
            jobs: BTreeMap::new(),
            alarms: BTreeSet::new(),
            is_poll_due: false,
            promises: Vec::new(),
        });
        (0..self.primaries.len()).for_each(|primary| self.connect(place, primary));
        self.tick(place);
    }

    fn tick(&mut self, place: usize) {
        self.later(place, 200, move |world| world.tick(place));
        self.step(place, Fact::Tick { is_cache_full: [false; 2] });
        self.poll_soon(place);
        if self.worker(place).is_stopping && self.worker(place).engine.is_finished() {
            self.end_worker(place, 0);
        }
    }

    pub(super) fn stop_worker(&mut self, place: usize) {
        self.worker(place).is_stopping = true;
        self.step(place, Fact::Stop);
        self.later(place, 3000, move |world| world.end_worker(place, 0));
    }

    pub(super) fn crash(&mut self, place: usize) {
        if self.workers[place].is_some() {
            let session = self.random.u64(..1500);
            self.end_worker(place, session);
        }
    }

    /// Its partitions are free, and its successor starts, once its session has ended.
    fn end_worker(&mut self, place: usize, session: u64) {
        self.tell(|| format!("worker {place} ends"));
        self.workers[place] = None;
        let theirs = self.kafka.disown(place);
        // An owner that no worker is holds them meanwhile.
        let ghost = self.next_id() as usize + super::WORKERS;
        theirs
            .into_iter()
            .for_each(|at| _ = self.kafka.logs.entry(at).and_modify(|log| log.owner = Some((ghost, false))));
        self.after(session, move |world| {
            world.kafka.disown(ghost);
            world.start_worker(place);
        });
    }

    pub(super) fn expel(&mut self, place: usize) {
        if self.workers[place].as_mut().is_some_and(|worker| std::mem::take(&mut worker.is_member)) {
            let (partitions, delay) = (self.kafka.disown(place), self.random.u64(..2000));
            self.later(place, delay, move |world| {
                world.step(place, Fact::Revoked { partitions, is_lost: true });
                world.later(place, 1100, move |world| world.worker(place).is_member = true);
            });
        }
    }

    pub(super) fn step(&mut self, place: usize, fact: Fact) {
        if !matches!(
            fact,
            Fact::Tick { .. }
                | Fact::Ends(_)
                | Fact::Topics(_)
                | Fact::Reloaded(_)
                | Fact::Read(..)
                | Fact::Rechecked(_)
        ) {
            self.tell(|| format!("worker {place} <- {fact:?}"));
        }
        let (now, Some(worker)) = (self.now, &mut self.workers[place]) else { return };
        if let Fact::Reloaded(mappings) = &fact {
            (worker.evaluator, worker.schemas) = (Evaluator::new(mappings.clone()), Vec::new());
        }
        if let Fact::Assigned(partitions) = &fact {
            worker.promises.retain(|(partition, ..)| !partitions.contains(partition));
        }
        let may_settle = matches!(fact, Fact::Tick { .. } | Fact::Read(..) | Fact::Acknowledged { .. });
        let commands = worker.engine.step(Duration::from_millis(now - worker.started_at), fact);
        let wake_at = worker.engine.wake_at().map(|at| worker.started_at + millis(at));
        if let Some(at) = wake_at.filter(|at| worker.alarms.insert(*at)) {
            self.later(place, at - now, move |world| world.step(place, Fact::Woken));
        }
        if may_settle {
            self.check_promises(place);
        }
        commands.into_iter().for_each(|command| self.carry_out(place, command));
    }

    /// Kafka acts on a question after one delay, and the answer arrives after another.
    fn ask(&mut self, place: usize, question: impl FnOnce(&mut Self) -> Fact + 'static) {
        let [there, back] = [self.latency(), self.latency()];
        self.later(place, there, move |world| {
            let fact = question(world);
            world.later(place, back, move |world| world.step(place, fact));
        });
    }

    fn coordinator(&self) -> Result<(), String> {
        if self.now < self.kafka.coordinator_down_until { Err("no coordinator".into()) } else { Ok(()) }
    }

    fn carry_out(&mut self, place: usize, command: Command) {
        if !matches!(command, Command::AskTopics | Command::AskEnds(_) | Command::Evict(_) | Command::Recheck(_)) {
            self.tell(|| format!("worker {place} -> {command:?}"));
        }
        match command {
            Command::AskTopics => self.ask(place, |world| Fact::Topics(Ok(world.kafka.topics()))),
            Command::Subscribe(_) => self.worker(place).is_member = true,
            Command::Release(partitions) => {
                for partition in partitions {
                    self.kafka.logs.get_mut(&partition).unwrap().owner.take_if(|(owner, _)| *owner == place);
                }
            }
            Command::AskCommits(cursors, partitions) => self.ask(place, move |world| {
                let commits = partitions.into_iter().filter_map(|at| Some((at.clone(), world.kafka.logs[&at].commit?)));
                Fact::Commits(cursors, world.coordinator().map(|()| commits.collect()))
            }),
            Command::Commit(commits) => self.ask(place, move |world| {
                let outcome =
                    world.coordinator().and(world.worker(place).is_member.then_some(()).ok_or("expelled".into()));
                for (partition, commit) in commits.into_iter().filter(|_| outcome.is_ok()) {
                    world.kafka.logs.get_mut(&partition).unwrap().commit = Some(commit);
                }
                Fact::Committed(outcome)
            }),
            Command::AskBounds(searches) => {
                for (cursor, search) in searches {
                    self.ask(place, move |world| Fact::Bounds(vec![(cursor, world.kafka.bounds(&search, world.now))]));
                }
            }
            Command::AskEnds(cursors) => self.ask(place, move |world| {
                let search = |cursor: &CursorId| Search { partition: cursor.partition.clone(), time: 0, needed: None };
                let end = |cursor: CursorId| {
                    (cursor.clone(), world.kafka.bounds(&search(&cursor), world.now).map(|at| at.end))
                };
                Fact::Ends(cursors.into_iter().map(end).collect())
            }),
            Command::Fetch(stream, wanted) => {
                let before = std::mem::take(&mut self.worker(place).fetches[stream as usize]);
                let fetches = wanted.into_iter().map(|(cursor, range)| {
                    let cuts = self.kafka.logs[&range.partition].cuts.len();
                    before.iter().find(|(other, ..)| *other == cursor).cloned().unwrap_or((cursor, range, cuts))
                });
                self.worker(place).fetches[stream as usize] = fetches.collect::<Vec<_>>();
                self.poll_soon(place);
            }
            Command::ResetReaders => self.worker(place).fetches = Default::default(),
            Command::AskSchema(id, _) => {
                let delay = self.latency();
                self.later(place, delay, move |world| {
                    let outcome =
                        if world.now < world.registry_down_until { Err("no registry".into()) } else { Ok(()) };
                    world.worker(place).schemas.extend(outcome.is_ok().then(|| id.clone()));
                    world.step(place, Fact::Schema(id, outcome));
                });
            }
            Command::Evict(job) => {
                let has_patterns = job.operations.iter().any(|operation| operation.action != Action::Delete);
                let delay = if has_patterns && self.random.u8(..4) == 0 { self.random.u64(..1200) } else { 0 };
                self.later(place, delay, move |world| world.evict(place, job));
            }
            Command::Witness { link, read, write } => {
                match self.worker(place).links.iter().position(|at| at.id == Some(link)) {
                    Some(primary) => self.send(place, primary, Pipeline::Witness { link, read, write }),
                    None => self.later(place, 0, move |world| world.step(place, Fact::Witness(link, None))),
                }
            }
            Command::Recheck(checks) => {
                let delay = self.latency();
                self.later(place, delay, move |world| world.recheck(place, checks));
            }
            Command::Report(Notice::Gap(partition, _)) => drop(self.emptied.insert(place_of(&partition.topic))),
            Command::Report(Notice::RangeLost(_)) => panic!("only a replay has fixed ranges"),
            Command::Report(Notice::GroupIsShared(_)) => panic!("every worker here has the same Redis"),
            Command::Report(_) => {}
        }
    }

    fn check_promises(&mut self, place: usize) {
        let Worker { engine, promises, .. } = self.worker(place);
        let is_settled = |(partition, offset, ..): &mut (Partition, i64, _, _)| {
            engine.standings(Stream::Live).any(|at| at.settled > Some(*offset) && at.partition == partition)
        };
        for (partition, offset, row, version) in Vec::from_iter(promises.extract_if(.., is_settled)) {
            if let Some(key) = self.stale_key(row, version).filter(|_| !self.faults.contains(&Fault::VerySlowReaders)) {
                self.broken_promise.get_or_insert(format!("{partition}:{offset} settled while {key} was stale"));
            }
        }
    }

    fn recheck(&mut self, place: usize, checks: Checks) {
        if self.is_any_stalled() {
            return self.later(place, 100, move |world| world.recheck(place, checks));
        }
        let stale = checks.into_iter().filter_map(|(namespace, stamps)| {
            let mut reader = ValueReader::of(&namespace);
            let is_stale = |(item, stamp): &(&[u8], &Stamp)| {
                let cached = self.cached(&format!("{}/{}/", namespace.name, id_in(item)));
                let value = cached.map(|version| reader.read(format!(r#"{{"v":{version}}}"#).as_bytes()));
                stamp.judge(value) == Some(Freshness::Stale)
            };
            let items = Arc::new(KeyList::from_iter(stamps.iter().filter(is_stale).map(|(item, _)| item)));
            (!items.is_empty()).then_some(Operation { namespace, action: Action::Delete, items })
        });
        self.step(place, Fact::Rechecked(stale.collect()));
    }

    fn evict(&mut self, place: usize, job: Job) {
        let (mut keys, mut announced) = (Vec::new(), Vec::new());
        for Operation { namespace, action, items } in &job.operations {
            // Finding what a pattern or a tag stands for takes every primary.
            let is_lookup = *action != Action::Delete || namespace.lists_keys;
            if is_lookup && (self.worker(place).links.iter().any(|link| link.id.is_none()) || self.is_any_stalled()) {
                self.worker(place).prompt_since = self.now + 100;
                return self.later(place, 100, move |world| world.evict(place, job));
            }
            for item in items.iter() {
                let id = id_in(item);
                self.emptied.extend(id.is_empty().then(|| usize::from(namespace.name == "prices")));
                let entry = format!("{}/{id}{}", namespace.name, if id.is_empty() { "" } else { "/" });
                announced.extend(namespace.announce.as_ref().map(|_| entry.clone()));
                keys.extend(if is_lookup { self.keys_under(&entry) } else { vec![entry] });
            }
        }
        self.tell(|| format!("worker {place} -> {:?}, repeat {}: {keys:?}", job.id, job.is_repeat));
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        keys.into_iter().for_each(|key| shares.entry(self.primary_of(&key)).or_default().push(key));
        self.worker(place).jobs.insert(job.id, (shares.len() + 1, announced));
        shares.into_iter().for_each(|(primary, keys)| self.send(place, primary, Pipeline::Delete(job.id, keys)));
        self.deleted(place, job.id);
    }

    pub(super) fn deleted(&mut self, place: usize, job: JobId) {
        let worker = self.worker(place);
        let (left, announced) = worker.jobs.get_mut(&job).expect("it is under way");
        *left -= 1;
        if *left == 0 {
            let (announced, prompt_since) =
                (announced.clone(), Duration::from_millis(worker.prompt_since - worker.started_at));
            announced.iter().for_each(|prefix| self.local_copies.retain(|key, _| !key.starts_with(prefix)));
            self.step(place, Fact::Acknowledged { job, prompt_since });
        }
    }

    pub(super) fn poll_soon(&mut self, place: usize) {
        let Some(worker) = self.workers[place].as_mut().filter(|worker| !worker.is_poll_due) else { return };
        let logs = &self.kafka.logs;
        let has_news = |(_, range, cuts): &(_, Range, usize)| {
            let log = &logs[&range.partition];
            log.leaderless_until <= self.now && (range.from != log.end().min(range.to) || log.cuts.len() > *cuts)
        };
        if worker.fetches.iter().flatten().any(has_news) {
            worker.is_poll_due = true;
            let delay = if self.now < self.kafka.slow_until { self.random.u64(50..400) } else { self.latency() };
            self.later(place, delay, move |world| {
                world.worker(place).is_poll_due = false;
                Stream::ALL.into_iter().for_each(|stream| world.read(place, stream));
                world.poll_soon(place);
            });
        }
    }

    fn read(&mut self, place: usize, stream: Stream) {
        let worker = self.workers[place].as_mut().expect("it is running");
        let (is_silent, is_slow) = (self.now < self.kafka.silent_until, self.now < self.kafka.slow_until);
        let is_promise = stream == Stream::Live && !worker.links.iter().any(|link| link.has_rolled_back);
        let (mut batch, mut plan, mut refused) = (Batch::default(), Plan::default(), Vec::new());
        for (cursor, range, cuts) in &mut worker.fetches[stream as usize] {
            let (log, topic) = (&self.kafka.logs[&range.partition], &*range.partition.topic);
            if self.now < log.leaderless_until || is_silent {
                continue;
            }
            if !(log.low..=log.end()).contains(&range.from) || log.cuts.iter().skip(*cuts).any(|cut| *cut < range.from)
            {
                refused.push(cursor.clone());
                continue;
            }
            *cuts = log.cuts.len();
            let most = self.random.i64(if is_slow { 0..2 } else { 1..6 });
            let (from, to) = (range.from, range.to.min(log.end()).min(range.from + most));
            let mut run = Run { cursor: cursor.clone(), from, to, lacks: Vec::new() };
            // As in Kafka, what has been delivered isn't delivered again unasked.
            range.from = to;
            for (offset, entry) in
                (from..to).filter_map(|offset| Some((offset, log.entries[offset as usize].as_ref()?)))
            {
                let lacking = entry.schema.map(|number| SchemaId::of_value(topic, number));
                run.lacks.extend(lacking.filter(|id| !worker.schemas.contains(id)));
                if run.lacks.is_empty() {
                    let (route, value) =
                        (worker.evaluator.route(topic), format!(r#"{{"id":{},"v":{}}}"#, entry.row.1, entry.version));
                    worker.evaluator.apply(
                        route,
                        &Record { topic, value: Some(value.as_bytes()), ..Record::default() },
                        &mut plan,
                    );
                    worker
                        .promises
                        .extend(is_promise.then(|| (range.partition.clone(), offset, entry.row, entry.version)));
                    if stream != Stream::Replay {
                        batch.stamp(&mut plan, worker.evaluator.mappings(), cursor, offset, entry.timestamp);
                    }
                } else {
                    run.to = run.to.min(offset);
                }
            }
            batch.runs.extend((from < to).then_some(run));
        }
        let mappings = worker.evaluator.mappings();
        batch
            .operations
            .extend(plan.take().into_iter().flat_map(|(index, what)| Operation::all(mappings, index, what)));
        if !batch.runs.is_empty() {
            self.tell(|| format!("worker {place} <- {:?}", batch.runs));
            self.step(place, Fact::Read(stream, batch));
        }
        refused.into_iter().for_each(|cursor| self.step(place, Fact::FetchFailed(cursor, FetchError::OutOfRange)));
    }
}
