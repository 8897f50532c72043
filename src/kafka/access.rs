//! Client configuration: our defaults, the user's properties, and the few that nobody may change.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Error;
use super::login::Login;
use crate::cloud::{Service, Tokens};
use crate::secret::Secret;

/// Each property that the guarantees rest on, its value, and what another value would do.
const FIXED: [(&str, &str, &str); 7] = [
    ("enable.auto.offset.store", "false", "offsets would be committed before Redis has acknowledged their deletes"),
    ("enable.auto.commit", "true", "evictd always commits, once Redis has acknowledged the deletes"),
    ("auto.offset.reset", "error", "a gap would be skipped in silence; kafka.start says where a new group begins"),
    ("isolation.level", "read_committed", "keys would be deleted before the transaction that changes them commits"),
    ("check.crcs", "false", "a batch with a bad checksum would be skipped"),
    ("allow.auto.create.topics", "false", "a misspelt topic would be created, and nothing ever read from it"),
    ("enable.partition.eof", "false", "evictd sets it where it needs it"),
];

/// Properties that a setting replaces, and older names for those in [`FIXED`].
const REPLACED: [(&str, &str); 6] = [
    ("group.id", "set kafka.group instead"),
    ("bootstrap.servers", "set kafka.brokers instead"),
    ("metadata.broker.list", "set kafka.brokers instead"),
    ("auto.commit.enable", "evictd decides what is committed"),
    ("offset.store.method", "offsets are kept in Kafka"),
    ("transactional.id", "dead letters aren't written in transactions"),
];

const DEFAULTS: [(&str, &str); 6] = [
    ("client.id", "evictd"),
    ("socket.keepalive.enable", "true"),
    ("socket.timeout.ms", "15000"),
    ("reconnect.backoff.max.ms", "1000"),
    // New partitions are noticed this soon.
    ("topic.metadata.refresh.interval.ms", "5000"),
    ("metadata.max.age.ms", "300000"),
];

const COMMIT_INTERVAL: Duration = Duration::from_millis(500);

const CONSUMER_DEFAULTS: [(&str, &str); 6] = [
    ("group.protocol", "classic"),
    // At the default of a second, a consumer that empties its queue idles for most of it.
    ("fetch.queue.backoff.ms", "1"),
    // A partition that starts waits out the fetch that is under way.
    ("fetch.wait.max.ms", "100"),
    // A fetch takes many times its size once decompressed. From a distant broker, one fetch a round trip is the most that can arrive.
    ("fetch.max.bytes", "1048576"),
    // Records reach us a partition's share at a time, and the queue must last while the next is decompressed.
    ("max.partition.fetch.bytes", "262144"),
    ("queued.min.messages", "4000"),
];

/// The newer group protocol leaves these to the broker, and refuses them.
const CLASSIC_DEFAULTS: [(&str, &str); 3] = [
    ("partition.assignment.strategy", "cooperative-sticky"),
    // A replica that dies holds its partitions for this long.
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
];

/// What MSK's IAM login runs over. librdkafka has two names for the mechanism.
const MSK: [(&str, &str); 3] =
    [("security.protocol", "SASL_SSL"), ("sasl.mechanism", "OAUTHBEARER"), ("sasl.mechanisms", "OAUTHBEARER")];

/// Refuses a property that librdkafka doesn't know, or that would break a guarantee.
pub fn check_property(name: &str, value: &str) -> Result<(), String> {
    let bare = name.strip_prefix("topic.").unwrap_or(name);
    if let Some((_, fixed, harm)) = FIXED.iter().find(|(fixed, ..)| *fixed == bare)
        && !value.eq_ignore_ascii_case(fixed)
    {
        return Err(format!("it can't be changed: {harm}"));
    }
    if let Some((_, advice)) = REPLACED.iter().find(|(replaced, _)| *replaced == bare) {
        return Err(format!("it can't be set: {advice}"));
    }
    if name == "auto.commit.interval.ms" && value.trim().parse() == Ok(0) {
        return Err("it can't be 0: nothing would be committed".into());
    }
    ClientConfig::new().set(name, value).create_native_config().map(drop).map_err(|error| match error {
        // The crate's own text always quotes the value, and a misspelt property may hold a password.
        KafkaError::ClientConfig(_, problem, ..) => problem,
        _ => "librdkafka refuses its value".into(),
    })
}

pub(super) fn is_classic(config: &ClientConfig) -> bool {
    config.get("group.protocol").is_some_and(|protocol| protocol.eq_ignore_ascii_case("classic"))
}

/// How to log in.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Auth {
    /// As `kafka.properties` says.
    #[default]
    Properties,
    /// To Amazon MSK, with the AWS credentials that the process has.
    AwsIam,
}

#[derive(Clone)]
pub struct Access {
    brokers: String,
    pub(super) properties: BTreeMap<String, Secret>,
    pub(super) login: Login,
}

impl Access {
    /// Each property must have passed [`check_property`].
    pub fn new(brokers: &str, properties: &BTreeMap<String, Secret>) -> Self {
        Self { brokers: brokers.to_owned(), properties: properties.clone(), login: Login::of(properties) }
    }

    pub fn with_auth(mut self, auth: Auth) -> Result<Self, String> {
        if auth == Auth::AwsIam {
            for (name, needed) in MSK {
                let given = self.properties.entry(name.into()).or_insert_with(|| needed.to_owned().into());
                if !given.current().eq_ignore_ascii_case(needed) {
                    return Err(format!("aws-iam sets {name} to {needed}; take it out of kafka.properties"));
                }
            }
            self.login = Login::Token(Tokens::new(Service::Msk { brokers: self.brokers.clone() })?);
        }
        Ok(self)
    }

    pub(super) fn client(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        for (name, value) in DEFAULTS.iter().chain(defaults) {
            config.set(*name, *value);
        }
        config.extend(self.properties.iter().map(|(name, value)| (name.clone(), value.current())));
        config.set("bootstrap.servers", &self.brokers).set("allow.auto.create.topics", "false");
        config.set_log_level(RDKafkaLogLevel::Debug);
        config
    }

    /// A consumer that joins no group and commits nothing, until it is told to.
    pub(super) fn consumer(&self) -> ClientConfig {
        let mut config = self.client(&CONSUMER_DEFAULTS);
        for (name, value, _) in FIXED {
            config.set(name, value);
        }
        // A fetch may not be capped below the largest message that the user allows.
        if self.properties.contains_key("message.max.bytes") && !self.properties.contains_key("fetch.max.bytes") {
            config.remove("fetch.max.bytes");
        }
        config.set("enable.auto.commit", "false").remove("group.instance.id");
        config
    }

    pub(super) fn member(&self, group: &str) -> ClientConfig {
        let mut config = self.consumer();
        config.set("group.id", group);
        if is_classic(&config) {
            CLASSIC_DEFAULTS.iter().for_each(|(name, value)| _ = config.set(*name, *value));
        }
        for (name, value) in self.properties.iter().filter(|(name, _)| !FIXED.iter().any(|fixed| fixed.0 == *name)) {
            config.set(name, value.current());
        }
        config
    }

    /// The engine commits, at the interval that librdkafka's property sets.
    pub fn commit_interval(&self) -> Duration {
        let given =
            self.properties.get("auto.commit.interval.ms").and_then(|millis| millis.current().trim().parse().ok());
        given.map_or(COMMIT_INTERVAL, Duration::from_millis)
    }

    pub(super) fn unusable(error: KafkaError) -> Error {
        match error {
            KafkaError::ClientConfig(_, _, name, _) => Error(format!("librdkafka refuses the value of {name}")),
            other => Error(format!("kafka.properties can't be used: {other}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(name: &str, value: &str) -> Option<String> {
        check_property(name, value).err()
    }

    #[test]
    fn properties_that_would_lose_a_delete_are_refused_under_every_name() {
        for (name, value) in [
            ("enable.auto.offset.store", "true"),
            ("topic.auto.offset.reset", "latest"),
            ("isolation.level", "read_uncommitted"),
            ("auto.commit.enable", "true"),
        ] {
            assert!(refusal(name, value).expect(name).starts_with("it can't be"));
        }
        assert_eq!(refusal("isolation.level", "read_committed"), None);
    }

    #[test]
    fn a_misspelt_property_is_named_and_its_value_is_not() {
        let refusal = refusal("sasl.pasword", "hunter2").unwrap();
        assert!(refusal.contains("sasl.pasword") && !refusal.contains("hunter2"), "{refusal}");
    }
}
