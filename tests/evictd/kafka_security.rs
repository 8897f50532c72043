//! Kafka behind TLS and SASL. Every test here runs under exactly the permissions that docs/security.md asks for.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::json;

use crate::support::{
    Certificates, Kafka, Redis, Shop, Topic, Worker, free_port, jars, java, plugins, run_to_success, serve_json,
    unique, wait_until,
};

const PASSWORD: &str = "p@ss:/#007";

struct Secured {
    kafka: Kafka,
    certificates: Certificates,
    tls_port: u16,
    sasl_port: u16,
    msk_port: u16,
}

/// The tests themselves use the plain listener, as a superuser.
static SECURED: LazyLock<Secured> = LazyLock::new(|| {
    let (certificates, tls_port, sasl_port) = (Certificates::issue(), free_port(), free_port());
    let (keystore, ca) = (certificates.path("server.pem"), certificates.path("ca.crt"));
    let key_and_certificate = ["server.key", "server.crt"].map(|file| fs::read(certificates.path(file)).unwrap());
    fs::write(&keystore, key_and_certificate.concat()).unwrap();
    let (msk_port, mut javac) = (free_port(), Command::new("javac"));
    javac.args(["-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-cp"]).arg(jars("kafka").join("*"));
    run_to_success(
        javac.arg("-d").arg(plugins()).arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/services/MskTokens.java")),
    );
    let security = "org.apache.kafka.common.security";
    let settings = format!(
        r#"ssl.keystore.type=PEM
        ssl.keystore.location={keystore}
        ssl.truststore.type=PEM
        ssl.truststore.location={ca}
        ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
        listener.name.tls.ssl.client.auth=required
        sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
        listener.name.sasl.plain.sasl.jaas.config={security}.plain.PlainLoginModule required user_evictd="{PASSWORD}" user_stranger="{PASSWORD}";
        listener.name.sasl.scram-sha-256.sasl.jaas.config={security}.scram.ScramLoginModule required;
        listener.name.sasl.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
        listener.name.sasl.oauthbearer.sasl.jaas.config={security}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
        listener.name.msk.sasl.enabled.mechanisms=OAUTHBEARER
        listener.name.msk.oauthbearer.sasl.jaas.config={security}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
        listener.name.msk.oauthbearer.sasl.server.callback.handler.class=MskTokens
        connections.max.reauth.ms=8000
        authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
        super.users=User:ANONYMOUS"#
    );
    let [scram_256, scram_512] = [256, 512].map(|bits| format!("SCRAM-SHA-{bits}=[name=evictd,password={PASSWORD}]"));
    let listeners = [("TLS", "SSL", tls_port), ("SASL", "SASL_SSL", sasl_port), ("MSK", "SASL_SSL", msk_port)];
    let kafka = Kafka::start_with(&listeners, &settings, &["--add-scram", &scram_256, "--add-scram", &scram_512]);

    for grant in
        ["--operation Read --operation Describe --topic topic- --group group-", "--operation Write --topic dead-"]
    {
        let mut acls = java(&[], "org.apache.kafka.tools.AclCommand");
        acls.args([
            "--bootstrap-server",
            &kafka.brokers,
            "--add",
            "--allow-principal",
            "User:evictd",
            "--allow-principal",
            "User:rotating",
        ]);
        run_to_success(acls.args(["--resource-pattern-type", "prefixed"]).args(grant.split(' ')));
    }
    Secured { kafka, certificates, tls_port, sasl_port, msk_port }
});

fn secured_shop(protocol: &str, port: u16) -> Shop {
    let mut shop = Shop::with(SECURED.kafka.clone(), Redis::start());
    shop.evictd.set("kafka.brokers", format!("127.0.0.1:{port}")).property("security.protocol", protocol);
    shop.evictd.property("ssl.ca.location", &SECURED.certificates.path("ca.crt"));
    shop
}

fn with_sasl(mechanism: &str) -> Shop {
    let mut shop = secured_shop("SASL_SSL", SECURED.sasl_port);
    shop.evictd.property("sasl.mechanism", mechanism);
    shop
}

#[cfg_attr(not(feature = "cloud"), expect(dead_code))]
pub fn with_msk() -> Shop {
    let mut shop = secured_shop("SASL_SSL", SECURED.msk_port);
    shop.evictd.set("kafka.auth", "aws-iam");
    shop
}

fn with_password(mechanism: &str) -> Shop {
    let mut shop = with_sasl(mechanism);
    shop.evictd.property("sasl.username", "evictd").env("EVICTD_KAFKA__PROPERTIES__SASL_PASSWORD", PASSWORD);
    shop
}

fn does_everything(shop: Shop) {
    does_everything_after(shop, |_| ());
}

/// Returns the worker's log. Uses every kind of client that evictd has: the group's consumer, the dead letters' producer and a replay's reader.
pub fn does_everything_after(mut shop: Shop, change: impl FnOnce(&Worker)) -> String {
    let dead = Topic::named(&shop.kafka, &unique("dead"), 1);
    dead.create(&[]);
    shop.evictd.set("kafka.dead_letter_topic", dead.name.as_str()).set("log.level", "debug");
    shop.evictd.run(&["check", "--live"]).exits(0);

    let worker = shop.evictd.worker();
    change(&worker);
    shop.round_trip(0..9);
    shop.fill(0..9);
    shop.evictd.run(&["replay", "--from", "1h"]).exits(0);
    shop.assert_evicted(0..9);
    shop.topic.publish(["not JSON"]);
    worker.wait_metric(r#"evictd_dead_letters_total{outcome="written"}"#, 1);
    worker.stop();

    assert!(!worker.log().contains(PASSWORD));
    worker.log()
}

#[test]
fn tls_with_a_client_certificate() {
    let mut shop = secured_shop("SSL", SECURED.tls_port);
    shop.evictd.property("ssl.certificate.location", &SECURED.certificates.path("client.crt"));
    shop.evictd.property("ssl.key.location", &SECURED.certificates.path("client.key"));
    does_everything(shop);
}

#[test]
fn sasl_plain() {
    does_everything(with_password("PLAIN"));
}

#[test]
fn sasl_scram_sha_256() {
    does_everything(with_password("SCRAM-SHA-256"));
}

#[test]
fn sasl_scram_sha_512() {
    does_everything(with_password("SCRAM-SHA-512"));
}

#[test]
fn sasl_oauthbearer() {
    let mut shop = with_sasl("OAUTHBEARER");
    shop.evictd.property("enable.sasl.oauthbearer.unsecure.jwt", "true");
    shop.evictd.property("sasl.oauthbearer.config", "principal=evictd");
    does_everything(shop);
}

#[test]
fn sasl_oauthbearer_with_a_token_from_an_oidc_provider() {
    let mut shop = with_sasl("OAUTHBEARER");
    shop.evictd.property("sasl.oauthbearer.method", "oidc").env("no_proxy", "127.0.0.1");
    shop.evictd.property("sasl.oauthbearer.token.endpoint.url", &start_token_endpoint());
    shop.evictd.property("sasl.oauthbearer.client.id", "evictd").property("sasl.oauthbearer.client.secret", PASSWORD);
    does_everything(shop);
}

/// Serves an unsigned token, which the broker accepts, to a client with the right secret.
fn start_token_endpoint() -> String {
    let now = jiff::Timestamp::now().as_second();
    let parts = [json!({ "alg": "none" }), json!({ "sub": "evictd", "iat": now - 60, "exp": now + 3600 })];
    let [header, claims] = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    let credentials = STANDARD.encode(format!("evictd:{PASSWORD}"));
    serve_json(move |request| {
        request.contains(&credentials).then(|| json!({ "access_token": format!("{header}.{claims}.") }))
    })
}

#[test]
fn live_clients_take_a_new_password_from_its_file() {
    let (mut shop, user) = (with_sasl("SCRAM-SHA-256"), "rotating");
    let set_password = |password: &str| {
        let mut configs = java(&[], "kafka.admin.ConfigCommand");
        configs.args([
            "--bootstrap-server",
            &SECURED.kafka.brokers,
            "--alter",
            "--entity-type",
            "users",
            "--entity-name",
            user,
        ]);
        run_to_success(configs.args(["--add-config", &format!("SCRAM-SHA-256=[password={password}]")]));
    };
    set_password("old");
    let file = shop.evictd.write("password", "old");
    shop.evictd.property("sasl.username", user).env("EVICTD_KAFKA__PROPERTY_FILES__SASL_PASSWORD", &file);

    let log = does_everything_after(shop, |worker| {
        set_password(PASSWORD);
        worker.wait_log("invalid credentials");
        fs::write(&file, PASSWORD).unwrap();
    });

    assert_eq!(log.matches(" started").count(), 1);
}

#[test]
fn a_worker_takes_a_new_client_certificate_from_its_files() {
    let (mut shop, stranger) = (secured_shop("SSL", SECURED.tls_port), Certificates::issue());
    let files = [("ssl.certificate.location", "client.crt"), ("ssl.key.location", "client.key")];
    files.iter().for_each(|(property, file)| _ = shop.evictd.property(property, &stranger.path(file)));
    let worker = shop.evictd.spawn_worker();
    worker.wait_log("Kafka isn't answering");

    // A certificate without its key is of no use, and does no harm.
    fs::copy(SECURED.certificates.path("client.crt"), stranger.path("client.crt")).unwrap();
    worker.wait_log("new files can't be used");
    fs::copy(SECURED.certificates.path("client.key"), stranger.path("client.key")).unwrap();
    worker.wait_ready();

    shop.under_load(|| {
        fs::write(stranger.path("client.crt"), fs::read_to_string(stranger.path("client.crt")).unwrap() + "\n")
            .unwrap();
        wait_until("it has new clients again", || worker.log().matches(" started").count() == 3);
    });
    assert!(!worker.log().contains("ERROR"), "{}", worker.log());
}

#[test]
fn dead_letters_are_compressed_with_the_one_codec_that_event_hubs_takes() {
    let mut shop = Shop::open();
    let dead = shop.kafka.topic(1);
    shop.evictd.set("kafka.dead_letter_topic", dead.name.as_str()).set("log.level", "debug").property("debug", "msg");
    let worker = shop.evictd.worker();

    shop.topic.publish(["not JSON ".repeat(100)]);

    worker.wait_log(", gzip)");
}

#[test]
fn check_live_names_a_wrong_password_without_showing_it() {
    let mut shop = with_password("PLAIN");
    shop.evictd.env("EVICTD_KAFKA__PROPERTIES__SASL_PASSWORD", "wrong-secret");

    let output = shop.evictd.run(&["check", "--live"]).exits(1).says("uthentication");

    assert!(!format!("{output:?}").contains("wrong-secret"));
}

#[test]
fn check_live_names_each_missing_permission() {
    let mut shop = with_password("PLAIN");
    shop.evictd.set("kafka.group", "forbidden-group");
    shop.evictd.run(&["check", "--live"]).exits(1).says("Read on group forbidden-group: it isn't allowed");

    let group = shop.evictd.group.clone();
    shop.evictd.set("kafka.group", group);
    // Write implies Describe, so this topic can be seen but not read.
    shop.topic = Topic::named(&shop.kafka, &unique("dead"), 1);
    shop.topic.create(&[]);
    shop.set_again_after("1s");
    shop.evictd.run(&["check", "--live"]).exits(1).says(&shop.topic.name).says("Read");
}

#[test]
fn a_worker_without_permission_says_so_and_is_not_ready() {
    let mut shop = with_password("PLAIN");
    shop.evictd.property("sasl.username", "stranger");

    let worker = shop.evictd.spawn_worker();

    worker.wait_log("uthoriz");
    assert!(!worker.is_ready());
}
