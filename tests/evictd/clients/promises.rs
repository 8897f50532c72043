//! The promises of docs/clients.md, while Redis is well.

use std::time::{Duration, Instant};

use evictd::rules::lease;
use serde_json::{Value, json};

use super::driver::{CLIENTS, Call, Client, Key, Session, for_each_client, key};
use super::{ask, lease_in, shop_on, stored};
use crate::support::{Cache, Cluster, Redis, Sentinel, Shop, eventually, repeat_during, wait_until};

const TAKEOVER: Duration = Duration::from_secs(3);

pub fn user(id: impl Into<Value>) -> Key {
    key("users", json!({ "id": id.into() }))
}

/// A load begins, the row changes, and a second caller comes. Only that one's value may be stored, or given to it.
fn race(shop: &Shop<impl Cache>, first: &Session, second: &Session, entry: &Key, event: Value) {
    let text = first.text_of(entry);
    let slow = first.get_or_load(entry).loading();
    lease_in(&shop.cache, &text);
    shop.topic.publish([event.to_string()]);
    shop.cache.wait_gone(std::slice::from_ref(&text));

    let late = second.get_or_load(entry).loading();
    let lease = lease_in(&shop.cache, &text);
    slow.finish("old");
    assert_eq!(stored(&shop.cache, &text), Some(lease));
    late.finish("new");
    assert_eq!(first.get_or_load(entry).without_loading(), "new");
}

/// On an exact key and a pattern, within one process and across languages.
fn race_every_way(shop: &Shop<impl Cache>, sessions: &[Session], round: u64) {
    for_each_client(|client| {
        let (ours, theirs) = (&sessions[client as usize], &sessions[client.next() as usize]);
        for (id, second) in [(client.id() + 1000 * round, ours), (client.id() + 1000 * round + 10, theirs)] {
            race(shop, ours, second, &user(id), json!({ "user": id }));
            let search = key("searches", json!({ "owner": id, "query": "lamp 16:9", "page": 1 }));
            race(shop, ours, second, &search, json!({ "owner": id }));
        }
    });
}

fn sessions(cache: &impl Cache) -> [Session; 4] {
    CLIENTS.map(|client| client.connect(cache))
}

#[test]
fn fresh_when_a_key_is_deleted_or_swept() {
    let shop = shop_on(Redis::start());
    let worker = shop.evictd.worker();
    race_every_way(&shop, &sessions(&shop.cache), 0);
    worker.wait_metric(r#"evictd_patterns_total{via="sweep"}"#, 8);
}

#[test]
fn fresh_when_the_index_finds_the_lease() {
    let shop = shop_on(Redis::start());
    crate::index::make_large(&shop);
    let worker = shop.evictd.worker();
    for namespace in ["searches", "notes", "files"] {
        worker.wait_metric(&format!(r#"evictd_index_ready{{namespace="{namespace}"}}"#), 1);
    }
    race_every_way(&shop, &sessions(&shop.cache), 0);
    worker.wait_metric(r#"evictd_patterns_total{via="index"}"#, 8);
    assert_eq!(worker.metric(r#"evictd_patterns_total{via="sweep"}"#), 0.0);
}

#[test]
fn fresh_on_a_cluster() {
    let shop = shop_on(Cluster::start());
    let _worker = shop.evictd.worker();
    race_every_way(&shop, &sessions(&shop.cache), 0);
}

#[test]
fn fresh_behind_sentinel_and_after_a_failover() {
    let shop = shop_on(Sentinel::start());
    let (_worker, sessions) = (shop.evictd.worker(), sessions(&shop.cache));
    race_every_way(&shop, &sessions, 0);

    let old = shop.cache.primary();
    shop.cache.fail_over();
    old.kill();
    for (session, client) in sessions.iter().zip(CLIENTS) {
        wait_until("the client caches on the new primary", || {
            let call = session.get_or_load(&user(format!("{client:?}")));
            wait_until("it has a value or loads one", || call.has_loaded() || call.has_ended());
            if call.has_loaded() {
                call.finish("Ann");
            }
            !call.has_loaded()
        });
        assert_eq!(stored(&shop.cache, &format!("users:{client:?}")).unwrap(), r#""Ann""#);
    }
}

/// Waits until callers that wait for a lease have asked about it so many more times.
pub fn wait_asked(redis: &Redis, before: u64, more: u64) {
    wait_until("callers ask about the lease", || redis.calls("eval") >= before + more);
}

#[test]
fn one_load_serves_callers_in_every_language() {
    let redis = Redis::start();
    let sessions = sessions(&redis);
    for (holder, session) in CLIENTS.into_iter().zip(&sessions) {
        let (entry, began, asked) = (user(holder.id()), Instant::now(), redis.calls("eval"));
        let first = session.get_or_load_profile(&entry).loading();
        let waiters: Vec<Call> = sessions.iter().cycle().take(80).map(|it| it.get_or_load_profile(&entry)).collect();
        wait_asked(&redis, asked, 80);
        first.finish(json!({ "name": "Zoë" }));

        wait_until("all have a value", || waiters.iter().all(|call| call.has_ended() || call.has_loaded()));
        let (loaders, served): (Vec<Call>, _) = waiters.iter().partition(|call| call.has_loaded());
        // Only a machine that stalls for a takeover's time lets another load.
        assert!(loaders.len() as u32 * TAKEOVER <= began.elapsed(), "{} more loaded", loaders.len());
        served.iter().for_each(|call| assert_eq!(call.value(), json!({ "name": "Zoë" })));
    }
}

#[test]
fn one_load_a_loader_that_fails_frees_the_key() {
    for_each_client(|client| {
        let redis = Redis::start();
        let (ours, theirs) = (client.connect(&redis), client.next().connect(&redis));
        ours.get_or_load(&user(1)).fail();
        assert_eq!(stored(&redis, "users:1"), None);

        for (id, session) in [(2, &ours), (3, &theirs)] {
            let (first, asked) = (ours.get_or_load(&user(id)).loading(), redis.calls("eval"));
            let (lease, waiter) = (lease_in(&redis, &format!("users:{id}")), session.get_or_load(&user(id)));
            wait_asked(&redis, asked, 1);
            first.fail();
            waiter.loading();
            assert_ne!(stored(&redis, &format!("users:{id}")), Some(lease));
            waiter.finish("Ann");
        }
    });
}

/// Waits until one more of the calls loads, and takes it out.
#[track_caller]
fn next_loader<'a>(calls: &mut Vec<Call<'a>>) -> Call<'a> {
    let at = eventually("a waiter loads", || calls.iter().position(Call::has_loaded).ok_or("none does"));
    calls.remove(at)
}

#[test]
fn one_load_every_three_seconds_one_waiter_also_loads_and_the_first_to_finish_stores() {
    let redis = Redis::start();
    for_each_client(|client| {
        let (entry, text) = (user(client.id()), format!("users:{}", client.id()));
        let (ours, theirs, began) = (client.connect(&redis), client.next().connect(&redis), Instant::now());
        let first = ours.get_or_load(&entry).loading();
        let lease = lease_in(&redis, &text);
        let mut waiters: Vec<Call> = [&ours, &theirs].repeat(6).iter().map(|it| it.get_or_load(&entry)).collect();

        let [second, third] = [1, 2].map(|turn| {
            let loader = next_loader(&mut waiters);
            let (waited, warnings) = (began.elapsed(), [client, client.next()].map(|it| it.shared().logged("failed")));
            assert!(waited >= turn * TAKEOVER - Duration::from_millis(10), "turn {turn}, {waited:?}: {warnings:?}");
            assert_eq!(stored(&redis, &text).as_ref(), Some(&lease));
            loader
        });
        second.finish("second");
        first.finish("first");
        third.finish("third");
        assert_eq!(stored(&redis, &text).unwrap(), r#""second""#);
        wait_until("all have a value", || waiters.iter().all(|call| call.has_ended() || call.has_loaded()));
        assert!((2 + waiters.iter().filter(|call| call.has_loaded()).count() as u32) * TAKEOVER <= began.elapsed());
    });
}

#[test]
fn one_load_a_key_that_is_evicted_again_and_again_starves_no_reader() {
    for_each_client(|client| {
        let redis = Redis::start();
        let session = client.connect(&redis);
        // An eviction, and at once another process's new lease: this reader never gets one of its own.
        let lose = || {
            let token: String = (0..64).map(|_| fastrand::choice([' ', '\t', '\n', '\r']).unwrap()).collect();
            let mut both = redis::pipe();
            both.atomic()
                .del("users:1")
                .cmd("EVAL")
                .arg(lease::SCRIPT)
                .arg(1)
                .arg(&["users:1", "claim", &token, "60000"]);
            both.exec(&mut redis.connect().unwrap()).unwrap();
        };
        repeat_during(vec![Box::new(lose)], || session.get_or_load(&user(1)).finish("Ann"));

        // Callers who came before the eviction share the load that it voided.
        let (first, asked) = (session.get_or_load(&user(2)).loading(), redis.calls("eval"));
        let mut waiters: Vec<Call> = (0..10).map(|_| session.get_or_load(&user(2))).collect();
        wait_asked(&redis, asked, 30);
        redis.run("DEL users:2");
        let _hung = next_loader(&mut waiters);
        first.finish("old");
        wait_until("all have a value", || waiters.iter().all(|call| call.has_ended() || call.has_loaded()));
        assert!(waiters.iter().filter(|call| call.has_ended() && call.value() == "old").count() >= 5);
        lease_in(&redis, "users:2");
    });
}

#[test]
fn cached_null_is_a_value_and_a_hit_costs_one_get() {
    for_each_client(|client| {
        let redis = Redis::start();
        let (ours, theirs) = (client.connect(&redis), client.next().connect(&redis));
        // The last is as long as a lease.
        let values = [json!(null), json!(false), json!(""), json!({ "a": [1, "é😀"] }), json!(" ".repeat(98))];
        for (id, value) in values.into_iter().enumerate() {
            ours.get_or_load(&user(id)).finish(value.clone());
            assert_eq!(theirs.get_or_load(&user(id)).without_loading(), value);
            redis.run("CONFIG RESETSTAT");
            assert_eq!(ours.get_or_load(&user(id)).without_loading(), value);
            assert_eq!(["get", "eval", "set"].map(|command| redis.calls(command)), [1, 0, 0]);
        }
        assert_eq!(stored(&redis, "users:0").unwrap(), "null");
        assert_eq!(ours.get_or_load_profile(&user(0)).without_loading(), Value::Null);
    });
}

#[test]
fn bounded_by_the_namespace_s_ttl() {
    let redis = Redis::start();
    for_each_client(|client| {
        let (session, text) = (client.connect(&redis), format!("balances:{}", client.id()));
        let balance = key("balances", json!({ "id": client.id() }));
        let assert_left = |most: i64, since: Instant| {
            let left: i64 = ask(&redis, "PTTL", &text);
            assert!((most - since.elapsed().as_millis() as i64 - 1..=most).contains(&left), "{left} of {most} ms");
        };
        let (began, call) = (Instant::now(), session.get_or_load(&balance).loading());
        assert_left(30_000, began);
        let began = Instant::now();
        call.finish(1);
        assert_left(30_000, began);
        for (asked, given) in
            [(Some(20_000), 20_000), (None, 30_000), (Some(1_800_000), 30_000), (Some(40_000), 30_000)]
        {
            let (began, more) =
                (Instant::now(), asked.map_or(json!({ "value": 2 }), |ms| json!({ "value": 2, "ttl_ms": ms })));
            session.call("set", &balance, more).value();
            assert_left(given, began);
        }
        assert_eq!(client.shared().logged("balances: a TTL above the namespace's").len(), 1);
        session.call("set", &balance, json!({ "value": 2, "ttl_ms": 0 })).outcome().unwrap_err();
        assert_eq!(session.call("get", &balance, json!({})).value(), 2);
        session.call("delete", &balance, json!({})).value();
        assert_eq!(stored(&redis, &text), None);

        // The lease expires with the TTL, and a load that takes longer isn't stored.
        let slow = session.get_or_load(&key("quotes", json!({ "id": client.id() }))).loading();
        redis.wait_gone(&[format!("quotes:{}", client.id())]);
        slow.finish(1);
        assert_eq!(stored(&redis, &format!("quotes:{}", client.id())), None);
    });
}

#[test]
fn reachable_a_client_stores_just_what_the_worker_evicts() {
    let shop = shop_on(Redis::start());
    let _worker = shop.evictd.worker();
    for_each_client(|client| {
        let (session, owner) = (client.connect(&shop.cache), client.id());
        let search = |query| key("searches", json!({ "owner": owner, "query": query, "page": 1 }));
        let entry = |namespace, part: &str, value: Value| key(namespace, json!({ "owner": owner, part: value }));
        let cases = [
            (search("lamp"), true),
            (search("lamp 16:9"), true),
            (search("pinned:lamps"), false),
            (entry("notes", "title", json!("plans")), true),
            (entry("notes", "title", json!("re: plans")), false),
            (entry("notes", "title", json!("re: re: plans")), false),
            (entry("files", "path", json!("c:/plans")), true),
            (entry("offers", "tier", json!("GOLD")), true),
            (entry("offers", "tier", json!(null)), true),
            (entry("offers", "tier", json!("TIN")), false),
        ];
        let (mut reachable, mut missed) = (Vec::new(), Vec::new());
        for (entry, is_reachable) in &cases {
            let text = session.text_of(entry);
            session.get_or_load(entry).finish("loaded");
            assert_eq!(stored(&shop.cache, &text).is_some(), *is_reachable, "{text}");
            session.call("set", entry, json!({ "value": "set" })).value();
            assert_eq!(stored(&shop.cache, &text).is_some(), *is_reachable, "{text}");
            if *is_reachable { reachable.push(text) } else { missed.push(text) }
        }
        for namespace in ["searches", "notes", "offers"] {
            let warnings = client.shared().logged(&format!(r#"{namespace}: an entry that a rule's "*" would miss"#));
            assert_eq!(warnings.len(), 1, "{warnings:?}");
        }

        // Had they been stored, the worker would have left them. Nor is one served that someone else has stored.
        missed.iter().for_each(|text| shop.cache.try_query::<()>(&["SET", text, "1"]).unwrap());
        shop.topic.publish([json!({ "owner": owner }).to_string()]);
        shop.cache.wait_gone(&reachable);
        shop.wait_committed();
        shop.cache.assert_cached(&missed);
        session.get_or_load(&cases[4].0).finish("loaded");
    });
}

#[test]
fn the_released_client_reads_a_lease_as_a_miss_and_shares_values() {
    let redis = Redis::start();
    let old = Client::Released.connect(&redis);
    for_each_client(|client| {
        let (new, entry) = (client.connect(&redis), user(client.id()));
        let slow = new.get_or_load(&entry).loading();
        for session in [&old, &new] {
            assert_eq!(session.call("get", &entry, json!({})).value(), Value::Null);
        }
        old.call("set", &entry, json!({ "value": { "name": "Zoë" }, "ttl_ms": 60_000 })).value();
        slow.finish("overtaken");
        assert_eq!(new.get_or_load_profile(&entry).without_loading(), json!({ "name": "Zoë" }));

        old.call("delete", &entry, json!({})).value();
        new.get_or_load_profile(&entry).finish(json!({ "name": "Zoé" }));
        assert_eq!(old.call("get", &entry, json!({})).value(), json!({ "name": "Zoé" }));
    });
}
