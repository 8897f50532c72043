//! Where settings come from, which source wins, and what a mistake looks like.

use crate::support::{Cache, Evictd, Redis};

const MAPPINGS: &str = "namespaces:\n  users: { key: 'users:{id}', ttl: 5m }\n";

fn with_settings(yaml: &str) -> Evictd {
    let evictd = Evictd::offline(MAPPINGS);
    evictd.write("evictd.yaml", yaml);
    evictd
}

#[track_caller]
fn key(evictd: &Evictd, flags: &[&str]) -> String {
    evictd.run(&[&["key", "users", "id=1"], flags].concat()).exits(0).stdout.trim_end().to_owned()
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let mut evictd = with_settings("mappings: file.yaml");
    for source in ["file", "environment", "flag"] {
        evictd.write(&format!("{source}.yaml"), MAPPINGS.replace("{id}", &format!("{source}:{{id}}")));
    }
    assert_eq!(key(&evictd, &[]), "users:file:1");
    evictd.env("EVICTD_MAPPINGS", "environment.yaml");
    assert_eq!(key(&evictd, &[]), "users:environment:1");
    assert_eq!(key(&evictd, &["--mappings", "flag.yaml"]), "users:flag:1");
}

#[test]
fn the_key_prefix_is_shared_with_the_services_and_keeps_its_spelling() {
    let mut evictd = with_settings("redis: { key_prefix: 007 }");
    assert_eq!(key(&evictd, &[]), "007users:1");
    assert_eq!(key(evictd.env("CACHE_KEY_PREFIX", "1.10"), &[]), "1.10users:1");
    assert_eq!(key(evictd.env("EVICTD_REDIS__KEY_PREFIX", ""), &[]), "users:1");
}

#[test]
fn paths_start_from_the_settings_file() {
    let evictd = Evictd::bare();
    evictd.write("etc/mappings/users.yaml", MAPPINGS);
    evictd.write("etc/default.yaml", "");
    evictd.write("etc/deeper/named.yaml", "mappings: ../mappings");
    assert_eq!(key(&evictd, &["--config", "etc/default.yaml"]), "users:1");
    assert_eq!(key(&evictd, &["--config", "etc/deeper/named.yaml"]), "users:1");
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let evictd = with_settings("\u{feff}redis:\r\n  key_prefix: 'a:'\r\nlog:\r\n  level: INFO\r\n");
    assert_eq!(key(&evictd, &[]), "a:users:1");
}

#[test]
fn a_mistake_in_the_file_names_the_setting_and_its_line() {
    for (yaml, message) in [
        (
            "kafka:\n  brokres: a:1",
            "kafka.brokres (from evictd.yaml line 2): there is no such setting; did you mean kafka.brokers?",
        ),
        ("kafka:\n\u{a0}\u{a0}group: a", "the line has a no-break space"),
        ("kafka:\n  group:a", "with a plain space after the colon, at line 2"),
        ("group: a", "did you mean kafka.group?"),
        ("kafka.group: a", "on a level of its own"),
        ("namespaces: {}", "it belongs in a mapping file"),
        ("kafka: { start: soon }", "kafka.start (from evictd.yaml line 1): expected one of ttl, earliest, latest"),
        ("\nhttp: { listen: 9464 }", "http.listen (from evictd.yaml line 2): expected an IP address and a port"),
        ("patterns: { index_memory: lots }", "expected a size such as 256MiB"),
        ("patterns: { scan_share: 20 }", "expected a number above 0 and at most 1"),
        ("patterns: { scan_share: NaN }", "expected a number above 0 and at most 1"),
        ("recovery: { rate: 0 }", "expected a whole number above 0"),
        ("redis:\n  password: a\n  password_file: b", "evictd.yaml line 2 sets it too"),
        ("kafka: { properties: { enable.auto.offset.store: true } }", "enable.auto.offset.store"),
        ("redis: { url: 'http://cache' }", "redis.url (from evictd.yaml line 1)"),
        ("kafka: [", "can't read the settings in evictd.yaml"),
    ] {
        with_settings(yaml).run(&["check"]).exits(1).says(message);
    }
    with_settings(&"#".repeat(2 << 20)).run(&["check"]).exits(1).says("larger than 1 MiB");
    with_settings("").run(&["check", "--config", "absent.yaml"]).exits(1).says("absent.yaml");
}

#[test]
fn a_mistake_in_the_environment_names_the_variable() {
    for (variable, value, message) in [
        ("EVICTD_KAFKA__BROKRES", "a:1", "did you mean EVICTD_KAFKA__BROKERS?"),
        ("EVICTD_KAFKA_BROKERS", "a:1", "did you mean EVICTD_KAFKA__BROKERS?"),
        ("EVICTD_KAFAK__GROUP", "a", "did you mean EVICTD_KAFKA__GROUP?"),
        ("EVICTD_REDIS", "redis://cache", "did you mean EVICTD_REDIS__URL?"),
        ("EVICTD_REDIS__PORT", "6379", "there is no such setting"),
        ("EVICTD_REDIS__URL", "", "it is empty"),
        ("EVICTD_RECOVERY__RATE", "fast", "expected a whole number"),
        ("EVICTD_KAFKA__PROPERTIES__ENABLE_AUTO_OFFSET_STORE", "true", "enable.auto.offset.store"),
    ] {
        with_settings("").env(variable, value).run(&["check"]).exits(1).says(variable).says(message);
    }
}

#[test]
fn a_bad_flag_is_bad_usage() {
    with_settings("").run(&["check", "--listen", "everywhere"]).exits(2).says("http.listen (from --listen)");
}

#[test]
fn variables_that_kubernetes_sets_for_services_are_ignored() {
    let mut evictd = with_settings("");
    for service in ["EVICTD", "EVICTD_REDIS", "EVICTD_KAFKA", "EVICTD_A__B"] {
        for link in ["PORT", "SERVICE_HOST", "SERVICE_PORT_HTTP", "PORT_9464_TCP_ADDR"] {
            evictd.env(&format!("{service}_{link}"), "tcp://127.0.0.1:9464");
        }
    }
    evictd.run(&["check"]).exits(0);
}

#[test]
fn a_command_ignores_settings_that_it_does_not_need() {
    let evictd =
        with_settings("redis: { password_file: absent }\nkafka: { property_files: { sasl.password: absent } }");
    evictd.run(&["check"]).exits(0);
    let evict = evictd.run(&["evict", "users", "id=1", "--redis", &Redis::start().url()]);
    evict.exits(1).says("redis.password (from evictd.yaml line 1): can't read the file");
    assert_eq!(key(&with_settings("recovery: { rate: 0 }"), &[]), "users:1");
    with_settings("kafka: [").run(&["completions", "bash"]).exits(0);
}

#[test]
fn a_password_reaches_redis_as_it_was_written() {
    for password in ["007", "p@ss:/#", " [1.10] "] {
        let redis = Redis::start();
        let mut admin = redis.connect().unwrap();
        redis::cmd("ACL")
            .arg(&["SETUSER", "evictd", "on", "~*", "+@all", &format!(">{password}")])
            .exec(&mut admin)
            .unwrap();
        redis.run("ACL SETUSER default -unlink -del");
        let keys = ["users:1".to_owned()];
        let evicts = |evictd: &Evictd| {
            redis.fill(&keys);
            evictd.run(&["evict", "users", "id=1", "--redis", &redis.url()]).exits(0);
            redis.assert_gone(&keys);
        };

        let mut from_file = with_settings("redis: { username: evictd, password_file: secret }");
        from_file.write("secret", format!("\u{feff}{password}\r\n"));
        evicts(&from_file);

        from_file.write("secret", "wrong");
        evicts(from_file.env("EVICTD_REDIS__PASSWORD", password));
    }
}

#[test]
fn no_error_shows_a_password() {
    for (variable, value) in [
        ("EVICTD_REDIS__PASWORD", "hunter2"),
        ("EVICTD_REDIS__PASSWORD_FILE", "hunter2"),
        ("EVICTD_REDIS__URL", "redsi://:hunter2@SERVER"),
        ("EVICTD_REDIS__URL", "redis://:hunter2@SERVER/first"),
        ("EVICTD_SCHEMA_REGISTRY__URL", "htp://user:hunter2@SERVER"),
        ("EVICTD_KAFKA__PROPERTIES__SASL_PASWORD", "hunter2"),
    ] {
        let nowhere = format!("127.0.0.1:{}", crate::support::free_port());
        let mut evictd = with_settings(&format!("redis: {{ url: 'redis://{nowhere}' }}"));
        let arguments = ["run", "--group", "g", "--brokers", &nowhere, "--listen", "127.0.0.1:0"];
        let output = evictd.env(variable, &value.replace("SERVER", &nowhere)).run(&arguments).exits(1).says(variable);
        assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
    }
}
