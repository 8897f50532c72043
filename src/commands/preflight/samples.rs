//! Holds the keys that recent events give against the keys that are cached. Deleting a wrong key succeeds, so nothing
//! else would show that they are spelled differently. No value is ever printed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Trials;
use super::fields::Hashes;
use super::slots::{Slot, each_value, values_of_key};
use super::spelling::{LEAST_VALUES, Spellings};
use super::versions::Versions;
use crate::cache::{Inspector, Page, Topology};
use crate::commands::history::{BlockingEvaluator, History};
use crate::commands::survey::{LONGEST_KEY, Survey, UNREADABLE_CURE, UNSEEN_CURE, ValueSample};
use crate::config::Settings;
use crate::rules::decode::Record;
use crate::rules::keyspace::{Keyspace, Level, Spared, counted};
use crate::rules::mapping::{Mappings, Outcome, Rejection};
use crate::rules::plan::Plan;

/// SCAN gives keys in no order of their names, so the start of a pass is a fair sample of a huge cache.
const SCAN_TIME: Duration = Duration::from_secs(3);
const READ_TIME: Duration = Duration::from_secs(5);

/// What the latest records and a short scan have shown.
#[derive(Default)]
struct Samples {
    topics: BTreeMap<String, Rejections>,
    /// By rule too, since one wrong rule among several is a mistake.
    in_events: BTreeMap<Slot, BTreeMap<String, Spellings>>,
    in_cache: BTreeMap<Slot, Spellings>,
    /// By namespace: how many keys it spares for an extra colon, and the first of them.
    spared: BTreeMap<usize, (usize, Spared)>,
    versions: Versions,
}

#[derive(Default)]
struct Rejections {
    read: usize,
    rejected: usize,
    last: Option<Rejection>,
}

/// `topics` are those that can be read, each with its number of partitions.
pub async fn try_samples(
    trials: &mut Trials,
    settings: &Settings,
    mappings: &Mappings,
    topics: &[(String, i32)],
    may_scan: bool,
) -> anyhow::Result<()> {
    let (keyspace, mut samples) = (mappings.keyspace(), Samples::default());
    if !topics.is_empty() {
        let history = History::open(settings, mappings.clone(), READ_TIME)?;
        let mut evaluator = BlockingEvaluator::new(settings, history.mappings.clone(), Duration::ZERO)?;
        if let Err(error) = history.each_recent_record(topics, |it| samples.add_record(keyspace, &mut evaluator, it)) {
            trials.fail("the latest records", error, Level::Warning, "try again when Kafka is well");
        }
    }
    samples.report_rejections(trials);
    let inspector = Inspector::new(Topology::new(settings.redis_access()?), settings.patterns.scan_share);
    if may_scan {
        samples.scan(trials, keyspace, &inspector).await;
    }
    samples.report_spellings(trials, keyspace);
    samples.versions.report(trials, keyspace, &inspector).await;
    for (namespace, (count, spared)) in &samples.spared {
        let what = format!("the keys of {}", keyspace.namespaces()[*namespace].name);
        let problem = format!("patterns spare {} with an extra colon", counted(*count, "sampled key"));
        trials.fail(what, problem, Level::Error, &spared.cure());
    }
    Ok(())
}

impl Samples {
    fn add_record(&mut self, keyspace: &Keyspace, evaluator: &mut BlockingEvaluator, record: &Record) {
        let outcome = evaluator.apply(record, &mut Plan::default(), |rule, plan| {
            self.versions.add_events(plan);
            each_value(keyspace, plan, |slot, value| {
                self.in_events.entry(slot).or_default().entry(rule.name().to_owned()).or_default().add(value);
            });
        });
        // The registry's own trial says what is wrong with it.
        let Ok(outcome) = outcome else { return };
        let topic = self.topics.entry(record.topic.to_owned()).or_default();
        topic.read += 1;
        if outcome == Outcome::Rejected {
            topic.rejected += 1;
            topic.last = evaluator.rejections().first().cloned();
        }
    }

    async fn scan(&mut self, trials: &mut Trials, keyspace: &Keyspace, inspector: &Arc<Inspector>) {
        let (survey, mut hashes) = (Survey::new(keyspace), Hashes::new(keyspace));
        // Each primary's pages come on their own.
        let add = RefCell::new(|key: &Vec<u8>| {
            hashes.offer(key);
            self.add_key(keyspace, key);
        });
        let visit = async |page: Page| {
            page.keys.iter().for_each(&mut *add.borrow_mut());
            survey.add(&page).await
        };
        let pass = inspector.pass(keyspace.key_prefix().as_bytes(), visit);
        if let Ok(Err(error)) = tokio::time::timeout(SCAN_TIME, pass).await {
            trials.fail("a sample of the cached keys", error, Level::Warning, "try again when Redis is well");
        }
        survey.finish().for_each(|(at, sample)| report_holds(trials, &keyspace.namespaces()[at].name, &sample));
        let add = |slot, value: &[u8]| self.in_cache.entry(slot).or_default().add(value);
        if let Err(error) = hashes.sample(inspector, add).await {
            trials.fail("a sample of the cached fields", error, Level::Warning, "give the user +hscan");
        }
    }

    fn add_key(&mut self, keyspace: &Keyspace, key: &[u8]) {
        if key.len() > LONGEST_KEY {
            return;
        }
        self.versions.add_key(keyspace, key);
        if let Some(spared) = keyspace.spared(key) {
            self.spared.entry(spared.namespace).or_insert((0, spared)).0 += 1;
        } else {
            values_of_key(keyspace, key).for_each(|(slot, value)| self.in_cache.entry(slot).or_default().add(value));
        }
    }

    /// A part with a type rejects a value that is spelled otherwise, and so gives no key to compare. Some junk on a
    /// topic is no fault of the mappings.
    fn report_rejections(&self, trials: &mut Trials) {
        for (name, Rejections { read, rejected, last }) in &self.topics {
            if let Some(Rejection { rule, reason }) = last
                && *rejected >= LEAST_VALUES
                && rejected * 2 > *read
            {
                let problem = format!("{rejected} of {read} are rejected, the last by rule {rule}: {reason}");
                let help = format!("`evictd explain --topic {name} --from ttl` shows each");
                trials.fail(format!("the latest records of {name}"), problem, Level::Error, &help);
            }
        }
    }

    fn report_spellings(&self, trials: &mut Trials, keyspace: &Keyspace) {
        for (slot @ &(namespace, layout, place), by_rule) in &self.in_events {
            let Some(cached) = self.in_cache.get(slot) else { continue };
            let namespace = &keyspace.namespaces()[namespace];
            let Some(template) = namespace.templates.get(layout).or(namespace.field.as_ref()) else { continue };
            let part = &template.parts[template.placeholders[place].part].name;
            let verdicts =
                Vec::from_iter(by_rule.iter().filter_map(|(rule, given)| Some((rule, given.compare(cached)?))));
            if !verdicts.is_empty() && verdicts.iter().all(|(_, verdict)| verdict.is_ok()) {
                trials.pass(format!("events and the cached keys of {} spell `{part}` alike", namespace.name));
            }
            for (rule, verdict) in verdicts {
                let Err((given, held)) = verdict else { continue };
                let problem = format!("events give {given} for `{part}`; the cached keys have {held}");
                let help = "its deletes miss: bind another field, or give the part the type or filter that spells it as your services do";
                trials.fail(format!("rule {rule}, in {}", namespace.name), problem, Level::Error, help);
            }
        }
    }
}

/// Whether `holds` can judge the values that were sampled.
fn report_holds(trials: &mut Trials, name: &str, sample: &ValueSample) {
    let (what, read) = (format!("the values of {name} are JSON"), sample.readable + sample.unreadable);
    if sample.unreadable > 0 {
        let problem = format!("{} of {} can't be read as JSON", sample.unreadable, counted(read, "sampled value"));
        trials.fail(what, problem, Level::Error, UNREADABLE_CURE);
    } else if read > 0 {
        trials.pass(what);
    }
    if sample.readable > 0 {
        let outcome = sample.unseen_paths().map_or(Ok(()), Err);
        trials.note(format!("the values of {name} have the paths in `holds`"), outcome, Level::Error, UNSEEN_CURE);
    }
}
