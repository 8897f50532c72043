//! The marks in each primary's witness: what is written there, and what is made of them after a rollback.
//!
//! A mark says that every delete below an offset is in the data that holds it. It can land just after a rollback that
//! nobody has noticed yet, and then it lies. So a partition has two, of which the lower counts, and one is overwritten
//! only after Redis has shown that the other was written on an unbroken link. The true one thus outlives any crash.

use std::time::Duration;

use super::mark::{GAP, Mark, Marks, fields};
use super::share::{Claim, Share, Trust};
use super::{Command, Engine, GapCause, LinkId, Moment, Notice, Stream, WitnessReply};
use crate::topics::Partition;

/// The pause after an exchange, if a partition has moved since.
const BUSY_INTERVAL: Duration = Duration::from_millis(150);
/// An exchange with nothing new to say still renews the witness's TTL, and finds out about a rollback.
const IDLE_INTERVAL: Duration = Duration::from_millis(900);

/// What an exchange does for one partition.
enum Part {
    Read {
        epoch: u64,
    },
    Write {
        epoch: u64,
        claim: Claim,
    },
    /// Reads the marks of another member, whose commit has just been seen.
    Watch {
        commit: Option<i64>,
    },
}

pub struct Link {
    pub id: LinkId,
    /// One at a time, so that each knows what the last one left.
    exchange: Option<Vec<(Partition, Part)>>,
    answered_at: Option<Moment>,
    /// The last exchange wrote nothing. Commits don't wait for such a link.
    is_failing: bool,
    pub refusal: Option<String>,
}

impl Engine {
    pub(super) fn take_links(&mut self, ids: Vec<LinkId>, hides_shards: bool) {
        let is_unchanged = self.links.len() == ids.len() && self.links.iter().all(|link| ids.contains(&link.id));
        for deletes in &mut self.deletes {
            deletes.hides_shards = hides_shards;
        }
        if is_unchanged {
            return;
        }
        self.deletes.iter_mut().for_each(|deletes| deletes.coverage.forget());
        if self.links.iter().any(|link| !ids.contains(&link.id)) {
            self.neighbours.forget(self.now);
        }
        self.links.retain(|link| ids.contains(&link.id));
        for &id in &ids {
            if self.links.iter().all(|link| link.id != id) {
                self.links.push(Link { id, exchange: None, answered_at: None, is_failing: false, refusal: None });
            }
        }
        for (partition, share) in &mut self.shares {
            let Some(trust) = &mut share.trust else { continue };
            let until = self.cursors[&(Stream::Live, partition.clone())].ledger.read_to();
            trust.retain(|link, _| ids.contains(link));
            ids.iter().for_each(|id| _ = trust.entry(*id).or_insert(Trust::Unread { until }));
        }
    }

    fn claim(&self, partition: &Partition) -> Claim {
        let settled = self.cursor(Stream::Live, partition).and_then(|cursor| cursor.ledger.settled());
        Claim { settled, vouched: self.repair(partition).map_or(settled, |repair| settled.min(repair.vouched())) }
    }

    fn trust(&self, link: &Link, partition: &Partition) -> Option<&Trust> {
        self.shares.get(partition)?.trust.as_ref()?.get(&link.id)
    }

    /// Whether the link takes writes, and its marks are unread or out of date.
    pub(super) fn is_witness_due(&self, link: &Link, partition: &Partition) -> bool {
        self.trust(link, partition).filter(|_| !link.is_failing).is_some_and(|trust| match trust {
            Trust::Unread { .. } => true,
            Trust::Read { claims, .. } => *claims != [Some(self.claim(partition)); 2],
        })
    }

    /// Whether each link's marks have been read, or can't be.
    pub(super) fn are_witnesses_read(&self, partition: &Partition) -> bool {
        let is_read = |link: &Link| matches!(self.trust(link, partition), Some(Trust::Read { .. }));
        !self.links.is_empty() && self.links.iter().all(|link| link.is_failing || is_read(link))
    }

    /// The settled offset that both marks were written from, on every link that takes writes.
    pub(super) fn witnessed(&self, partition: &Partition) -> Option<i64> {
        let each = self.links.iter().map(|link| match self.trust(link, partition)? {
            _ if link.is_failing => self.claim(partition).settled,
            Trust::Read { claims: [one, other], .. } => (*one)?.settled.min((*other)?.settled),
            Trust::Unread { .. } => None,
        });
        each.min().flatten()
    }

    pub(super) fn write_witnesses(&mut self) {
        for place in 0..self.links.len() {
            let link = &self.links[place];
            let rest = link.answered_at.map_or(Duration::MAX, |at| self.now - at);
            let is_due = |partition| {
                let is_unread = matches!(self.trust(link, partition), Some(Trust::Unread { .. }));
                (rest >= BUSY_INTERVAL || is_unread || self.is_hurried()) && self.is_witness_due(link, partition)
            };
            if link.exchange.is_none() {
                let is_due = rest >= IDLE_INTERVAL || self.shares.keys().any(is_due);
                let watched = if place == 0 && rest >= BUSY_INTERVAL { self.neighbours_to_read() } else { Vec::new() };
                if is_due || !watched.is_empty() {
                    self.exchange(place, watched);
                }
            }
        }
    }

    fn exchange(&mut self, place: usize, watched: Vec<(Partition, Option<i64>)>) {
        let mut parts =
            Vec::from_iter(watched.into_iter().map(|(partition, commit)| (partition, Part::Watch { commit })));
        let (link, mut write) = (&self.links[place], Vec::new());
        for (partition, &Share { epoch, .. }) in &self.shares {
            let part = match self.trust(link, partition) {
                None => continue,
                Some(Trust::Unread { .. }) => Part::Read { epoch },
                Some(Trust::Read { next, .. }) => {
                    let claim = self.claim(partition);
                    let topic_id =
                        claim.settled.map_or(Some(GAP.into()), |_| self.group.topic_id(&partition.topic).cloned());
                    let mark =
                        Mark { offset: claim.vouched, written_at: self.time_of_day(), topic_id, is_paired: true };
                    write.push((fields(partition)[*next].clone(), mark.encode()));
                    Part::Write { epoch, claim }
                }
            };
            parts.push((partition.clone(), part));
        }
        let read = parts.iter().filter(|(_, part)| !matches!(part, Part::Write { .. })).flat_map(|(at, _)| fields(at));
        self.commands.push(Command::Witness { link: link.id, read: read.collect(), write });
        self.links[place].exchange = Some(parts);
    }

    fn trust_mut(&mut self, link: LinkId, partition: &Partition, epoch: u64) -> Option<&mut Trust> {
        self.shares.get_mut(partition).filter(|share| share.epoch == epoch)?.trust.as_mut()?.get_mut(&link)
    }

    pub(super) fn take_witness(&mut self, id: LinkId, reply: Option<WitnessReply>) {
        let Some(link) = self.links.iter_mut().find(|link| link.id == id) else { return };
        let parts = link.exchange.take().unwrap_or_default();
        link.answered_at = Some(self.now);
        link.is_failing = reply.as_ref().is_none_or(|reply| reply.refusal.is_some());
        let Some(WitnessReply { found, refusal }) = reply else { return };
        link.refusal.clone_from(&refusal);
        let (mut found, is_writable, mut behind) = (found.into_iter(), refusal.is_none(), 0);
        let mut next_marks = || [(); 2].map(|()| Mark::decode(&found.next()??));
        for (partition, part) in parts {
            match part {
                // Where the witness is refused, the other members leave no marks either.
                Part::Watch { commit } => {
                    self.take_neighbours_marks(partition, commit.filter(|_| is_writable), next_marks())
                }
                Part::Write { epoch, claim } => {
                    if is_writable && let Some(Trust::Read { claims, next }) = self.trust_mut(id, &partition, epoch) {
                        (claims[*next], *next) = (Some(claim), 1 - *next);
                    }
                }
                Part::Read { epoch } => {
                    let marks = next_marks();
                    if let Some(&mut Trust::Unread { until }) = self.trust_mut(id, &partition, epoch) {
                        behind += usize::from(self.judge(id, &partition, marks, until, is_writable));
                    }
                }
            }
        }
        if behind > 0 {
            self.report(Notice::Rollback(behind));
        }
    }

    /// Acts on a first reading of the marks. Returns whether they are behind.
    ///
    /// Marks that can't be written go out of date with no rollback at all, so they are no reason to empty anything.
    fn judge(&mut self, link: LinkId, partition: &Partition, marks: Marks, until: i64, is_writable: bool) -> bool {
        let (share, ours) = (&self.shares[partition], self.group.topic_id(&partition.topic));
        let shows_gap = |mark: &Mark| {
            let is_of_another_topic = mark.topic_id.as_ref().zip(ours).is_some_and(|(theirs, ours)| theirs != ours);
            mark.topic_id.as_deref() == Some(GAP)
                || is_of_another_topic && (is_writable || share.fresh_start.is_some())
                || is_writable && share.heal.was_after(mark.written_at)
        };
        let counted = if marks[0].as_ref().is_some_and(|mark| !mark.is_paired) { &marks[..1] } else { &marks[..] };
        let standings = counted.iter().map(|mark| mark.as_ref().map_or((true, None), |at| (!shows_gap(at), at.offset)));
        let (worst, (is_continuous, offset)) =
            standings.enumerate().min_by_key(|(_, at)| *at).expect("there are marks");

        let share = self.shares.get_mut(partition).expect("it was just read");
        share.trust.get_or_insert_default().insert(link, Trust::Read { claims: [None; 2], next: 1 - worst });
        if share.heal.is_waiting() {
            // It will sweep the data as it is now, which makes good whatever these marks say.
            return false;
        }
        if !is_continuous {
            self.begin_heal(partition, GapCause::Witnessed);
            return false;
        }
        self.begin_repair(partition, offset, until, is_writable)
    }
}
