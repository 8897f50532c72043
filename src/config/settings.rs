//! The settings and their defaults. The doc comments become the JSON Schema's descriptions.
//!
//! Whatever holds a secret has no `Debug`, so that no log line can print one.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::engine::Start;
use crate::secret::Secret;
use crate::{cache, kafka, registry};

const DEFAULT_REDIS: &str = "redis://localhost:6379/0";

/// evictd's settings. Flags beat the environment, which beats this file.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "evictd settings")]
pub struct Settings {
    /// A folder of mapping files, or one file.
    pub mappings: PathBuf,
    pub kafka: KafkaSettings,
    pub redis: RedisSettings,
    /// More caches, by name. The one under `redis` is named `default`.
    pub caches: BTreeMap<String, RedisSettings>,
    pub schema_registry: registry::Settings,
    pub http: HttpSettings,
    pub patterns: PatternSettings,
    pub recovery: RecoverySettings,
    pub log: LogSettings,
    #[serde(skip)]
    pub(super) origins: BTreeMap<String, String>,
    /// Which of `caches` has taken the place of `redis`.
    #[serde(skip)]
    pub(super) cache: Option<String>,
}

/// Where events come from.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KafkaSettings {
    /// Bootstrap brokers as `host:port`, in a list or joined by commas.
    #[schemars(extend("type" = ["string", "array"], "items" = {"type": "string"}))]
    pub brokers: String,
    /// The consumer group. Two deployments that shared one would each miss half the events.
    pub group: Option<String>,
    pub start: Start,
    /// The topic that rejected records are copied to.
    pub dead_letter_topic: Option<String>,
    pub auth: kafka::Auth,
    /// Any librdkafka property, except those that would break evictd's guarantees.
    #[schemars(extend("additionalProperties" = {"type": ["string", "number", "boolean"]}))]
    pub properties: BTreeMap<String, Secret>,
}

/// The cache.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RedisSettings {
    /// `redis://`, `rediss://` or `redis+sentinel://h1:26379,h2:26379/name`. A cluster is detected.
    #[schemars(extend("default" = DEFAULT_REDIS))]
    pub url: Secret,
    /// Text that starts every real key.
    pub key_prefix: String,
    pub auth: cache::Auth,
    /// For `auth: aws-iam`, the ARN of the ElastiCache cache or the MemoryDB cluster.
    pub aws_arn: Option<String>,
    /// The ACL user.
    pub username: Option<String>,
    /// The password, as it is: unlike one in the URL, it needs no percent-encoding.
    pub password: Option<Secret>,
    /// The ACL user on the sentinels.
    pub sentinel_username: Option<String>,
    /// The sentinels' password.
    pub sentinel_password: Option<Secret>,
    /// PEM certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM client certificate.
    pub cert_file: Option<PathBuf>,
    /// The client certificate's PEM key.
    pub key_file: Option<PathBuf>,
}

/// The worker's HTTP server.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HttpSettings {
    /// The address that serves /metrics, /healthz and /readyz.
    #[serde(deserialize_with = "listen_address")]
    pub listen: SocketAddr,
}

/// What resolving patterns may cost.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PatternSettings {
    /// The most memory that the live index may take, in all caches together, such as `256MiB`. 0 turns it off.
    #[serde(deserialize_with = "byte_size")]
    #[schemars(extend("type" = ["string", "integer"]))]
    pub index_memory: usize,
    /// The most of a primary's time that the worker's SCANs may take: above 0, at most 1.
    #[serde(deserialize_with = "share")]
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = 1))]
    pub scan_share: f64,
}

/// How fast a Redis rollback or a gap in Kafka is repaired.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RecoverySettings {
    /// Keys removed a second. Each one may become a database query.
    #[serde(deserialize_with = "rate")]
    #[schemars(range(min = 1))]
    pub rate: u32,
}

/// What is logged, and how.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogSettings {
    pub format: LogFormat,
    pub level: LogLevel,
}

/// Lines for people, or one JSON object a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// The least serious level that is logged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

impl Settings {
    /// Where a setting such as `redis.url` got its value: `--redis`, `EVICTD_REDIS__URL`, `evictd.yaml line 7` or
    /// `the default`.
    pub fn origin(&self, setting: &str) -> String {
        self.origins.get(setting).map_or("the default", String::as_str).to_owned()
    }

    pub fn is_default(&self, setting: &str) -> bool {
        !self.origins.contains_key(setting)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mappings: "mappings".into(),
            kafka: KafkaSettings::default(),
            redis: RedisSettings::default(),
            caches: BTreeMap::new(),
            cache: None,
            schema_registry: registry::Settings::default(),
            http: HttpSettings::default(),
            patterns: PatternSettings::default(),
            recovery: RecoverySettings::default(),
            log: LogSettings::default(),
            origins: BTreeMap::new(),
        }
    }
}

impl Default for KafkaSettings {
    fn default() -> Self {
        Self {
            brokers: "localhost:9092".into(),
            group: None,
            start: Start::default(),
            dead_letter_topic: None,
            auth: kafka::Auth::default(),
            properties: BTreeMap::new(),
        }
    }
}

impl Default for RedisSettings {
    fn default() -> Self {
        Self {
            url: DEFAULT_REDIS.to_owned().into(),
            auth: cache::Auth::default(),
            aws_arn: None,
            key_prefix: String::new(),
            username: None,
            password: None,
            sentinel_username: None,
            sentinel_password: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
        }
    }
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self { listen: (Ipv4Addr::LOCALHOST, 9464).into() }
    }
}

impl Default for PatternSettings {
    fn default() -> Self {
        Self { index_memory: 256 << 20, scan_share: 0.2 }
    }
}

impl Default for RecoverySettings {
    fn default() -> Self {
        Self { rate: 20_000 }
    }
}

/// Every source hands over text, so each setting that isn't text says what it expects.
fn parsed<'de, D: Deserializer<'de>, T>(
    from: D,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, D::Error> {
    let text = String::deserialize(from)?;
    parse(text.trim()).ok_or_else(|| D::Error::custom(format!("expected {expected}, found {text:?}")))
}

fn listen_address<'de, D: Deserializer<'de>>(from: D) -> Result<SocketAddr, D::Error> {
    parsed(from, "an IP address and a port, such as 127.0.0.1:9464 or 0.0.0.0:9464", |text| {
        text.replacen("localhost:", "127.0.0.1:", 1).parse().ok()
    })
}

fn byte_size<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    parsed(from, "a size such as 256MiB, or 0", |text| text.parse::<bytesize::ByteSize>().ok()?.0.try_into().ok())
}

fn share<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    parsed(from, "a number above 0 and at most 1, such as 0.2", |text| {
        text.parse().ok().filter(|share| *share > 0.0 && *share <= 1.0)
    })
}

fn rate<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    parsed(from, "a whole number above 0, such as 20000", |text| {
        text.replace('_', "").parse().ok().filter(|rate| *rate > 0)
    })
}
