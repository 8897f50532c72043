//! Turns settings into the means of reaching Kafka and Redis. Nothing connects yet.

use std::path::PathBuf;

use super::{Error, Settings};
use crate::{kafka, redis};

impl Settings {
    fn error(&self, name: &str, problem: impl ToString) -> Error {
        Error::Setting { name: name.into(), origin: self.origin(name), problem: problem.to_string() }
    }

    pub fn group(&self) -> Result<&str, Error> {
        let why = "it isn't set; give each deployment its own with --group, as two that shared one would each miss half the events";
        self.kafka.group.as_deref().ok_or_else(|| self.error("kafka.group", why))
    }

    pub fn kafka_access(&self) -> Result<kafka::Access, Error> {
        for (name, value) in &self.kafka.properties {
            let checked = kafka::check_property(name, value);
            checked.map_err(|problem| self.error(&format!("kafka.properties.{name}"), problem))?;
        }
        Ok(kafka::Access::new(&self.kafka.brokers, &self.kafka.properties))
    }

    pub fn redis_access(&self) -> Result<redis::Access, Error> {
        let given = self.redis.clone();
        let read = |name, file: Option<PathBuf>| {
            let unreadable =
                |file: &PathBuf, error| self.error(name, format!("can't read {}: {error}", file.display()));
            file.map(|file| std::fs::read(&file).map_err(|error| unreadable(&file, error))).transpose()
        };
        let identity = match (read("redis.cert_file", given.cert_file)?, read("redis.key_file", given.key_file)?) {
            (Some(_), None) => return Err(self.error("redis.cert_file", "it needs redis.key_file too")),
            (None, Some(_)) => return Err(self.error("redis.key_file", "it needs redis.cert_file too")),
            (certificate, key) => certificate.zip(key),
        };
        let tls = redis::Tls { ca: read("redis.ca_file", given.ca_file)?, identity };
        let user = redis::Credentials { username: given.username, password: given.password };
        let sentinel = redis::Credentials { username: given.sentinel_username, password: given.sentinel_password };
        redis::Access::new(&given.url, user, sentinel, tls).map_err(|problem| self.error("redis.url", problem))
    }
}
