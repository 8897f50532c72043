//! Real Debezium on real PostgreSQL, through real Kafka.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, os};

use crate::support::shop::strings;
use crate::support::{
    Cache, Evictd, Kafka, Process, Redis, Topic, folder, free_port, jars, java, run_to_success, unique, wait_until,
};

const NOBODY: u32 = 65534;

/// Two tables that differ only in their replica identity: `full` gives whole old rows, `plain` only the key.
const MAPPINGS: &str = r#"
namespaces:
  full-ids: { key: "full-ids:{id}", ttl: 5m, again_after: off }
  full-names: { key: "full-names:{name}", ttl: 5m, again_after: off }
  plain-ids: { key: "plain-ids:{id}", ttl: 5m, again_after: off }
  plain-names: { key: "plain-names:{name}", ttl: 5m, again_after: off }
rules:
  full-changed:
    topic: SERVER.public.full_rows
    envelope: debezium
    evict: [full-ids: { id: data.id }, full-names: { name: data.name }]
  plain-changed:
    topic: SERVER.public.plain_rows
    envelope: debezium
    evict: [plain-ids: { id: data.id }, plain-names: { name: data.name }]
"#;

struct Postgres {
    port: u16,
    process: Process,
}

impl Postgres {
    fn start() -> Self {
        let (home, port) = (folder(), free_port());
        // PostgreSQL refuses to run as root.
        let is_root = home.metadata().unwrap().uid() == 0;
        if is_root {
            fs::set_permissions(home.parent().unwrap(), fs::Permissions::from_mode(0o711)).unwrap();
            os::unix::fs::chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let server_program = |name: &str| {
            let mut command = Command::new(program(name));
            command.current_dir(&home).env("LC_ALL", "C").args(["-D", "data"]);
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        run_to_success(server_program("initdb").args(["--username=postgres", "--auth=trust", "--no-sync", "-EUTF8"]));
        let mut server = server_program("postgres");
        server.args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", "", "-F", "--wal_level=logical"]);
        let postgres = Self { port, process: Process::start(server) };
        wait_until("PostgreSQL is up", || postgres.psql("SELECT 1").output().unwrap().status.success());
        postgres
    }

    fn psql(&self, sql: &str) -> Command {
        let mut psql = Command::new(program("psql"));
        psql.args(["-XAt", "-h", "127.0.0.1", "-p", &self.port.to_string(), "-U", "postgres", "-c", sql]);
        psql
    }

    fn run(&self, sql: &str) -> String {
        run_to_success(&mut self.psql(sql))
    }
}

impl Drop for Postgres {
    /// A kill would leave its shared memory behind.
    fn drop(&mut self) {
        if self.process.is_running() {
            self.process.signal("QUIT");
            self.process.wait();
        }
    }
}

/// Debian and Homebrew keep PostgreSQL's programs off the path.
fn program(name: &str) -> PathBuf {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|version| version.path());
    let homebrew = ["/opt/homebrew", "/usr/local"].map(|prefix| Path::new(prefix).join("opt/postgresql@17"));
    let mut homes = debian.chain(homebrew).filter(|home| home.join("bin/initdb").exists());
    homes.next().map_or(name.into(), |home| home.join("bin").join(name))
}

fn start_debezium(kafka: &Kafka, postgres: &Postgres, server: &str) -> Process {
    let home = folder();
    fs::create_dir(home.join("plugins")).unwrap();
    os::unix::fs::symlink(jars("debezium"), home.join("plugins/debezium")).unwrap();
    let connect = format!(
        "bootstrap.servers={}
        listeners=http://127.0.0.1:{}
        plugin.path={}
        plugin.discovery=service_load
        offset.storage.file.filename=offsets
        key.converter=org.apache.kafka.connect.json.JsonConverter
        value.converter=org.apache.kafka.connect.json.JsonConverter",
        kafka.brokers,
        free_port(),
        home.join("plugins").display()
    );
    let connector = format!(
        "name={server}
        connector.class=io.debezium.connector.postgresql.PostgresConnector
        plugin.name=pgoutput
        database.hostname=127.0.0.1
        database.port={}
        database.user=postgres
        database.dbname=postgres
        topic.prefix={server}
        skipped.operations=none
        poll.interval.ms=20",
        postgres.port
    );
    fs::write(home.join("connect.properties"), connect).unwrap();
    fs::write(home.join("connector.properties"), connector).unwrap();
    let mut command = java(&[], "org.apache.kafka.connect.cli.ConnectStandalone");
    command.args(["connect.properties", "connector.properties"]).current_dir(home);
    Process::start(command)
}

/// A statement, how many records it causes, the ids it makes stale, the names, and those names that the default
/// replica identity reveals.
type Step = (&'static str, i64, &'static [&'static str], &'static [&'static str], &'static [&'static str]);

const IDS: &[&str] = &["0", "1", "2", "3", "9"];
const NAMES: &[&str] = &["ann", "bob", "bea", "zed", "null"];
const STEPS: [Step; 5] = [
    ("INSERT INTO {} VALUES (2, 'bob')", 1, &["2"], &["bob"], &["bob"]),
    ("UPDATE {} SET name = 'bea' WHERE id = 2", 1, &["2"], &["bob", "bea"], &["bea"]),
    ("UPDATE {} SET id = 3 WHERE id = 2", 3, &["2", "3"], &["bea"], &["bea"]),
    ("DELETE FROM {} WHERE id = 3", 2, &["3"], &["bea"], &[]),
    ("TRUNCATE {}", 1, IDS, NAMES, NAMES),
];

#[test]
fn every_kind_of_change_under_both_replica_identities() {
    let (kafka, redis, postgres, server) = (Kafka::shared(), Redis::start(), Postgres::start(), unique("shop"));
    let keys = |table: &str, ids: &[&str], names: &[&str]| -> Vec<String> {
        let ids = ids.iter().map(|id| format!("{table}-ids:{id}"));
        ids.chain(names.iter().map(|name| format!("{table}-names:{name}"))).collect()
    };
    let all = [keys("full", IDS, NAMES), keys("plain", IDS, NAMES), strings(&["full-ids:2:lock", "other:2"])].concat();
    let gone = || -> Vec<String> {
        let present = redis.present(&all);
        all.iter().filter(|key| !present.contains(key)).cloned().collect()
    };
    let tables = ["full", "plain"].map(|table| {
        postgres.run(&format!("CREATE TABLE {table}_rows (id int PRIMARY KEY, name text NOT NULL)"));
        postgres.run(&format!("INSERT INTO {table}_rows VALUES (1, 'ann')"));
        let topic = Topic::named(&kafka, &format!("{server}.public.{table}_rows"), 1);
        topic.create(&[]);
        (table, topic)
    });
    postgres.run("ALTER TABLE full_rows REPLICA IDENTITY FULL");
    let evictd = Evictd::new(&kafka, &redis.url(), &MAPPINGS.replace("SERVER", &server));
    let worker = evictd.worker();
    let wait_handled = |topic: &Topic, end: i64| {
        wait_until("Debezium has published the change", || topic.ends() == [end]);
        topic.wait_committed(&evictd.group);
    };

    redis.fill(&all);
    let _debezium = start_debezium(&kafka, &postgres, &server);
    tables.iter().for_each(|(_, topic)| wait_handled(topic, 1));
    assert_eq!(gone(), [keys("full", &["1"], &["ann"]), keys("plain", &["1"], &["ann"])].concat(), "the snapshot");

    // With the default identity, the update, the key change and the delete each hide an old name.
    for ((table, topic), rejected) in tables.iter().zip([0.0, 3.0]) {
        for (statement, records, ids, names, revealed) in STEPS {
            redis.fill(&all);
            let end = topic.ends()[0] + records;
            postgres.run(&statement.replace("{}", &format!("{table}_rows")));
            wait_handled(topic, end);
            assert_eq!(
                gone(),
                keys(table, ids, if *table == "full" { names } else { revealed }),
                "{table}: {statement}"
            );
        }
        assert_eq!(worker.metric(r#"evictd_records_total{outcome="rejected"}"#), rejected, "{table}");
    }
    worker.wait_log("REPLICA IDENTITY FULL");
}
