//! What the worker needs of Redis, tried on keys that nobody has.

use std::collections::{BTreeMap, BTreeSet};

use super::Trials;
use super::namespaces::{Uses, try_namespace};
use crate::cache::patterns::tracked_prefixes;
use crate::cache::{Endpoint, Error, Map, SPREAD, Topology, Trackers, Witness};
use crate::config::Settings;
use crate::rules::keyspace::Level;
use crate::rules::mapping::{Mappings, OpenParts};

/// Returns whether every primary can be scanned.
pub async fn try_redis(trials: &mut Trials, settings: &Settings, mappings: &Mappings) -> anyhow::Result<bool> {
    let topology = Topology::new(settings.redis_access()?);
    let access = topology.access();
    let links = async {
        let (map, mut links) = (topology.refresh().await?, BTreeMap::new());
        for address in &map.primaries {
            links.insert(address.clone(), access.connect(address).await?);
        }
        Ok::<_, Error>((map, links))
    };
    let help = "check redis.url, the credentials and the certificates";
    let Some((map, links)) = trials.note(format!("Redis answers at {access}"), links.await, Level::Error, help) else {
        return Ok(false);
    };

    trials.pass(describe(&map));

    let nobodys = format!("evictd-check-{}", jiff::Timestamp::now().as_nanosecond());
    let shadow_rules = mappings.rules().iter().filter(|rule| rule.is_shadow());
    let shadowed = BTreeSet::from_iter(shadow_rules.flat_map(|rule| rule.namespaces()));
    for (index, (namespace, open)) in mappings.keyspace().namespaces().iter().zip(mappings.open_parts()).enumerate() {
        let has_patterns = open.iter().any(|open| matches!(open, OpenParts::Pattern(_)));
        let uses = Uses { has_patterns, has_shadow_rule: shadowed.contains(&index) };
        try_namespace(trials, namespace, uses, (&map, &links), &nobodys).await;
    }

    let witness = Witness { key_prefix: settings.redis.key_prefix.clone(), group: nobodys };
    let (shapes, mut may_scan) = (mappings.pattern_shapes(), true);
    for (address, link) in &links {
        let level = if shapes.is_empty() { Level::Warning } else { Level::Error };
        let help =
            "patterns, and healing a gap in Kafka, need it: give the user +scan, or go round a proxy that lacks it";
        let scanned = async { map.check_scannable().map(|()| link.attempt("SCAN", &["0", "COUNT", "1"]))?.await }.await;
        may_scan &= trials.note(format!("SCAN on {address}"), scanned, level, help).is_some();
        if let Some(key) = witness.keys(&map, address).first() {
            let mut outcome = Ok(());
            for (command, rest) in [("HMGET", &["check"][..]), ("HSET", &["check", "-1"]), ("PEXPIRE", &["1000"])] {
                outcome = outcome.and(link.attempt(command, &[&[key.as_str()], rest].concat()).await);
            }
            link.attempt(map.unlink(), &[key]).await.ok();
            let help =
                "give the user +hmget +hset +pexpire and the keys under evictd:, or each restart replays a whole TTL";
            trials.note(format!("the witness on {address}"), outcome, Level::Warning, help);
        }
    }
    if may_scan && !shapes.is_empty() && settings.patterns.index_memory > 0 {
        let prefixes = tracked_prefixes(&shapes);
        let tracked =
            async { Trackers::start(access, &map, &witness.key_prefix, &prefixes, |_| ()).await?.barrier().await };
        let help = "give the user +client|tracking +subscribe +ping &evictd:*, or patterns will be swept";
        trials.note("client tracking, for the live index", tracked.await, Level::Warning, help);
    }
    Ok(may_scan)
}

/// What kind of endpoint it is, and what that costs.
fn describe(map: &Map) -> String {
    let kind = match (map.endpoint, map.primaries.len()) {
        (Endpoint::Plain, _) => "one plain Redis".into(),
        (Endpoint::Cluster, 1) => "a cluster of one shard".into(),
        (Endpoint::Cluster, shards) => format!("a cluster of {shards} shards"),
        (Endpoint::Unknown, _) => "a proxy, or a Redis that forbids CLUSTER SLOTS and ASKING".into(),
        (Endpoint::Twemproxy, _) => "a proxy like twemproxy, for exact keys only".into(),
    };
    if map.hides_shards() {
        format!(
            "the endpoint is {kind}, and may hide shards: evictd spreads {SPREAD} more witnesses over them, never skips a second \
             delete, and uses the live index only while every shard announces its writes"
        )
    } else {
        format!("the endpoint is {kind}: evictd keeps one witness on each primary")
    }
}
