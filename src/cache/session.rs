//! The live index, for as long as one set of tracking connections has heard every write.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::outlet::MOST_AT_ONCE;
use super::patterns::{Candidate, Index, Place};
use super::queue::Queue;
use super::reading::Reader;
use super::{Heard, Inspector, Location};
use crate::rules::keyspace::{KeyList, Shape};
use crate::trouble::Trouble;

const GROWTH_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// How long a namespace that didn't fit waits for another try.
const TOO_LARGE_PAUSE: Duration = Duration::from_secs(600);
/// The same for values that couldn't be read in time. It doubles, up to that, if it keeps happening.
const FIRST_READING_PAUSE: Duration = Duration::from_secs(2);
/// Writes have outrun the reader when the keys that wait for it take this share of the index's memory.
const WRITTEN_SHARE: usize = 64;
const LEAST_WRITTEN_BYTES: usize = 256 << 10;
/// Unless an eviction is waiting, written keys gather for this long, since reading many at once costs Redis less.
const LINGER: Duration = Duration::from_millis(10);
/// Scanned keys are read this many at a time, or as many as the written keys that come in between.
const SCANNED_AT_ONCE: usize = 500;

pub struct Session {
    state: Mutex<State>,
    /// Keys whose values have changed since they were read.
    pub written: Queue,
    most_written: usize,
    /// Why it can no longer be trusted.
    pub lost: watch::Sender<Option<String>>,
    /// Told whenever the shapes that it serves or is seeding may have changed.
    changed: watch::Sender<bool>,
}

pub struct State {
    pub index: Index,
    /// Slots that aren't to be built until then.
    left_out: HashMap<usize, Instant>,
    /// When reading was last given up, and for how long.
    stopped: Option<(Instant, Duration)>,
}

/// How far a list of patterns has been resolved.
#[derive(Default)]
pub struct Progress {
    pub pattern: usize,
    /// The last key tried for that pattern, and the generation that it is in.
    last: Option<(Place, u64)>,
}

impl Session {
    pub fn new(cap: usize, shapes: &[Arc<Shape>], changed: watch::Sender<bool>) -> Self {
        let mut index = Index::new(cap, shapes);
        // Patterns wait for it from the start.
        index.start_building(&index.due());
        let state = Mutex::new(State { index, left_out: HashMap::new(), stopped: None });
        let most_written = (cap / WRITTEN_SHARE).max(LEAST_WRITTEN_BYTES);
        Self { state, written: Queue::default(), most_written, lost: watch::Sender::default(), changed }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Index) -> T) -> T {
        let State { index, left_out, .. } = &mut *self.state();
        let (generation, outcome) = (index.generation(), change(index));
        if index.generation() != generation {
            for (slot, namespace) in index.take_too_large() {
                tracing::warn!(
                    namespace,
                    "this namespace doesn't fit in patterns.index_memory, so its patterns are swept"
                );
                left_out.insert(slot, Instant::now() + TOO_LARGE_PAUSE);
            }
            self.changed.send_modify(|_| ());
        }
        outcome
    }

    pub fn hear(&self, heard: Heard<'_>) {
        match heard {
            Heard::Key(key) => {
                if self.change(|index| index.heard(key)) && self.written.push(key) > self.most_written {
                    self.stop_reading("they are written faster than they can be read within patterns.scan_share");
                }
            }
            Heard::Deaf(reason) => self.lose(reason),
        }
    }

    pub fn lose(&self, reason: impl ToString) {
        self.lost.send_if_modified(|lost| lost.is_none() && lost.replace(reason.to_string()).is_none());
    }

    fn stop_reading(&self, cause: &str) {
        let slots = self.change(Index::stop_reading);
        let (mut state, now) = (self.state(), Instant::now());
        let recent = state.stopped.filter(|(at, _)| now - *at < TOO_LARGE_PAUSE * 2);
        let pause = recent.map_or(FIRST_READING_PAUSE, |(_, pause)| (pause * 2).min(TOO_LARGE_PAUSE));
        if !slots.is_empty() {
            tracing::warn!(
                cause,
                seconds = pause.as_secs(),
                "the index can't keep up with values, so `holds` is swept for now"
            );
            state.left_out.extend(slots.into_iter().map(|slot| (slot, now + pause)));
            state.stopped = Some((now, pause));
        }
    }

    /// Shows `visit` the next candidates. It does a few milliseconds' work at most, and lets other tasks go first each
    /// time that it goes on, so that deletes and announcements never wait long. None if the index can't tell.
    pub async fn resolve(
        &self,
        shape: &Shape,
        patterns: &KeyList,
        progress: &mut Progress,
        mut visit: impl FnMut(Candidate),
    ) -> Option<()> {
        if progress.pattern > 0 || progress.last.is_some() {
            tokio::task::yield_now().await;
        }
        let index = &self.state().index;
        let (lookup, mut steps) = (index.lookup(shape).filter(|_| self.lost.borrow().is_none())?, 0);
        while progress.pattern < patterns.len() && steps < MOST_AT_ONCE {
            let after = progress.last.take().filter(|(_, generation)| *generation == index.generation());
            for candidate in lookup.resolve(patterns.get(progress.pattern), after.map(|(place, _)| place)) {
                let place = candidate.place;
                visit(candidate);
                steps += 1;
                if steps == MOST_AT_ONCE {
                    progress.last = Some((place, index.generation()));
                    return Some(());
                }
            }
            (progress.pattern, steps) = (progress.pattern + 1, steps + 1);
        }
        Some(())
    }

    /// Builds generation after generation: SCAN, read, swap. Returns why it can't go on.
    pub async fn keep_pruned(&self, inspector: &Arc<Inspector>, trouble: &mut Trouble) -> String {
        let mut changed = self.changed.subscribe();
        loop {
            let (started, due) = (Instant::now(), self.state().due());
            if due.is_empty() {
                sleep(GROWTH_CHECK_INTERVAL).await;
                continue;
            }
            let prefix = self.change(|index| index.start_building(&due));
            let scanned = inspector.pass(&prefix, |page| {
                self.change(|index| page.keys.iter().for_each(|key| index.scanned(key)));
                std::future::ready(Ok(()))
            });
            if let Err(error) = scanned.await {
                return error.to_string();
            }
            self.change(Index::finish_scan);
            self.written.stirred.notify_one();
            while self.state().index.is_building() {
                changed.changed().await.ok();
            }
            metrics::counter!("evictd_index_builds_total").increment(1);
            trouble.report(None::<&str>);
            // However fast keys churn, seeding gets at most half of the time that SCANs are allowed.
            sleep(started.elapsed()).await;
        }
    }

    /// Reads the values of written and of scanned keys. One task does both, so that readings are noted in order.
    pub async fn keep_read(&self, inspector: &Inspector, shapes: &[Arc<Shape>]) -> String {
        let mut reader = Reader::new(shapes);
        loop {
            let written = self.written.take();
            let most = written.len().max(SCANNED_AT_ONCE);
            self.read(inspector, &mut reader, written).await;
            self.written.finish();
            let scanned = self.change(|index| index.unread(most));
            if scanned.is_empty() {
                self.written.stirred.notified().await;
                timeout(LINGER, self.written.hurried.notified()).await.ok();
            } else {
                self.read(inspector, &mut reader, scanned).await;
            }
        }
    }

    async fn read(&self, inspector: &Inspector, reader: &mut Reader, keys: KeyList) {
        let locations: Vec<Location> = keys.iter().map(|key| (key, None)).collect();
        let (mut values, stopped) = (inspector.values(&locations), self.state().stopped);
        for (key, _) in &locations {
            let reading = match values.next().await {
                Ok(stored) => reader.read(stored).await,
                Err(error) => return self.stop_reading(&error.to_string()),
            };
            // What is built after a stop is read afresh.
            if self.state().stopped != stopped {
                return;
            }
            self.change(|index| index.note(key, &reading));
        }
    }
}

impl State {
    fn due(&mut self) -> Vec<usize> {
        self.left_out.retain(|_, until| *until > Instant::now());
        self.index.due().into_iter().filter(|slot| !self.left_out.contains_key(slot)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::rules::keyspace::{Accepts, Pattern, Piece};
    use crate::task::Task;

    const STEPS: usize = 5;

    /// How many turns another task gets while these owners' patterns are resolved. Owner 0 has all the keys.
    async fn turns_while_resolving(owners: std::ops::Range<usize>, keys: usize) -> usize {
        let literal = |text: &str| Piece::Literal(text.into());
        let shape =
            Arc::new(Shape::new("n", [literal("n:"), Piece::Bound, literal(":"), Piece::Open(Accepts::Text.into())]));
        let session = Session::new(usize::MAX, std::slice::from_ref(&shape), watch::Sender::default());
        session.change(|index| (0..keys).for_each(|page| index.scanned(format!("n:0:{page}").as_bytes())));
        session.change(Index::finish_scan);
        let mut patterns = KeyList::default();
        for owner in owners {
            Pattern::push_value(patterns.start_key(), owner.to_string().as_bytes());
            patterns.end_key();
        }
        let turns = Arc::new(AtomicUsize::new(0));
        let counted = turns.clone();
        let _other = Task::spawn(async move {
            loop {
                counted.fetch_add(1, Ordering::Relaxed);
                tokio::task::yield_now().await;
            }
        });

        let (mut progress, mut found) = (Progress::default(), 0);
        while progress.pattern < patterns.len() {
            session.resolve(&shape, &patterns, &mut progress, |_| found += 1).await.unwrap();
        }

        assert_eq!(found, keys);
        turns.load(Ordering::Relaxed)
    }

    #[tokio::test]
    async fn other_tasks_get_turns_during_one_pattern_with_many_keys() {
        assert!(turns_while_resolving(0..1, STEPS * MOST_AT_ONCE).await >= STEPS - 1);
    }

    #[tokio::test]
    async fn other_tasks_get_turns_during_many_patterns_with_no_keys() {
        assert!(turns_while_resolving(0..STEPS * MOST_AT_ONCE, 0).await >= STEPS - 1);
    }
}
