//! A throwaway Kafka and Redis, on loopback.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::Context;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::{PATIENCE, wait_for};

pub(super) fn free_address() -> anyhow::Result<SocketAddr> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|socket| socket.local_addr()).context("can't find a free port")
}

/// librdkafka's in-process broker, which lives as long as the producer that made it.
pub(super) struct Broker {
    producer: BaseProducer,
    pub address: String,
}

impl Broker {
    pub fn start(topics: &[String]) -> anyhow::Result<Self> {
        let producer: BaseProducer = ClientConfig::new()
            .set("test.mock.num.brokers", "1")
            .set("linger.ms", "0")
            .set_log_level(RDKafkaLogLevel::Error)
            .create()?;
        let cluster = producer.client().mock_cluster().context("this build of librdkafka has no in-process broker")?;
        for topic in topics {
            cluster.create_topic(topic, 1, 1).with_context(|| format!("can't create the topic {topic}"))?;
        }
        let address = cluster.bootstrap_servers();
        drop(cluster);
        crate::kafka::prepare_mock_cluster(producer.client());
        Ok(Self { producer, address })
    }

    /// Has the producer find the topic, so that no timing includes the look-up.
    pub fn look_up(&self, topic: &str) -> anyhow::Result<()> {
        Ok(self.producer.client().fetch_metadata(Some(topic), PATIENCE).map(drop)?)
    }

    pub fn publish(&self, topic: &str, value: &str) -> anyhow::Result<()> {
        Ok(self.producer.send(BaseRecord::<(), _>::to(topic).payload(value)).map_err(|(error, _)| error)?)
    }
}

pub(super) struct RedisServer {
    shell: Child,
    pub port: u16,
}

impl RedisServer {
    pub fn start(folder: &Path) -> anyhow::Result<Self> {
        let port = free_address()?.port();
        // The shell stops Redis when our end of its stdin closes, which happens even on `kill -9`. In a process group
        // of its own, Redis doesn't hear a Ctrl-C before the worker does.
        let shell = Command::new("sh")
            .args(["-c", r#""$@" & read _; kill $! 2>/dev/null; wait"#, "sh"])
            .arg(program()?)
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", "", "--loglevel", "warning"])
            .args(["--logfile", "redis.log"])
            .current_dir(folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .context("can't start Redis")?;
        let server = Self { shell, port };
        let log = || std::fs::read_to_string(folder.join("redis.log")).unwrap_or_default();
        wait_for("Redis to start", || Ok(server.connect().is_ok())).with_context(log)?;
        Ok(server)
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}/0", self.port)
    }

    pub fn connect(&self) -> redis::RedisResult<redis::Connection> {
        redis::Client::open(self.url())?.get_connection()
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        // `wait` closes the shell's stdin first.
        let _ = self.shell.wait();
    }
}

fn program() -> anyhow::Result<OsString> {
    let runs =
        |program: &OsString| Command::new(program).arg("--version").output().is_ok_and(|run| run.status.success());
    if let Some(chosen) = std::env::var_os("REDIS_SERVER").filter(|chosen| !chosen.is_empty()) {
        return Some(chosen).filter(runs).context("REDIS_SERVER doesn't name a Redis server that runs");
    }
    ["redis-server".into(), "valkey-server".into()]
        .into_iter()
        .find(runs)
        .context("the demo needs redis-server: install it with `apt install redis-server` or `brew install redis`")
}
