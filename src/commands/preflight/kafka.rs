//! What the worker needs of Kafka.

use std::time::Duration;

use anyhow::Context;

use super::Trials;
use crate::config::Settings;
use crate::kafka::Group;
use crate::rules::keyspace::Level;
use crate::rules::mapping::Mappings;
use crate::runtime::subscriptions::describe_topics;
use crate::topics::{Topic, TopicState};
use crate::trouble::patiently;

/// A Kafka on which no group has ever worked makes its group coordinators only when it is first asked for one.
const COORDINATOR_PATIENCE: Duration = Duration::from_secs(10);

/// Returns the topics that can be read, each with its number of partitions.
pub fn try_kafka(trials: &mut Trials, settings: &Settings, mappings: &Mappings) -> anyhow::Result<Vec<(String, i32)>> {
    let (access, letters) = (settings.kafka_access()?, settings.kafka.dead_letter_topic.as_deref());
    let metadata = settings.metadata()?;
    let topics = metadata.topic_names().and_then(|_| describe_topics(&metadata, mappings, letters));
    let help = "check kafka.brokers, and the security settings in kafka.properties";
    let Some(topics) = trials.note(format!("Kafka answers at {}", settings.kafka.brokers), topics, Level::Error, help)
    else {
        return Ok(Vec::new());
    };
    let readable = topics.iter().filter_map(|(name, state)| match state {
        TopicState::Found(topic) if topic.may_read => Some((name.clone(), topic.partitions)),
        _ => None,
    });
    let readable = readable.collect();
    for (name, state) in &topics {
        try_topic(trials, name, state, "Read", |topic| topic.may_read);
    }
    for regex in mappings.subscriptions().iter().filter(|topic| topic.starts_with('^')) {
        let matched = regex::Regex::new(regex).is_ok_and(|regex| topics.keys().any(|name| regex.is_match(name)));
        let help = "check the regex, and that this user may Describe the topics";
        trials.note(format!("a topic matches {regex}"), matched.then_some(()).ok_or("none does"), Level::Warning, help);
    }
    for (name, state) in metadata.describe(&Vec::from_iter(letters.map(str::to_owned)))? {
        try_topic(trials, &name, &state, "Write", |topic| topic.may_write);
    }
    let Some(group) = trials.note("kafka.group is set", settings.group(), Level::Warning, "`evictd run` needs it")
    else {
        return Ok(readable);
    };
    if let Some((topic, _)) = topics.iter().find(|(_, state)| matches!(state, TopicState::Found(_))) {
        let allowed = patiently(COORDINATOR_PATIENCE, || Group::check_permission(&access, group, topic));
        let allowed = allowed.and_then(|is_allowed| is_allowed.then_some(()).context("it isn't allowed"));
        trials.note(format!("Read on group {group}"), allowed, Level::Error, "allow this user Read on the group");
    }
    Ok(readable)
}

fn try_topic(trials: &mut Trials, name: &str, state: &TopicState, operation: &str, may: fn(&Topic) -> bool) {
    let grant = format!("allow this user Describe and {operation} on the topic");
    let (outcome, level, help) = match state {
        TopicState::Found(topic) => (may(topic).then_some(()).ok_or("it isn't allowed"), Level::Error, grant.as_str()),
        TopicState::Unavailable(cause) => (Err(cause.as_str()), Level::Error, grant.as_str()),
        TopicState::Missing => (Err("it doesn't exist"), Level::Warning, "create it, or correct its name"),
    };
    trials.note(format!("{operation} on topic {name}"), outcome, level, help);
}
