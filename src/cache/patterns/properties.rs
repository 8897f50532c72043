//! A seeded property test of the whole promise: a key that a template can build is deleted by every pattern that
//! should cover it, or is reported, by the sweep and the index alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::PatternSet;
use super::tests::seeded;
use crate::rules::keyspace::{Evictions, Fit, Keyspace};
use crate::rules::mapping::{Mappings, Sources, compile};

const FREE_TEXT: &[&str] = &["a", "42", "16:9", "usb: c", ":", "a::b:", "x, y]", "*", "é", "1:None", "None"];
const UUIDS: &[&str] = &["0B7E6C52-3F1A-4D8E-9A60-5C2F7D410000", "C35sUj8aTY6aYFwvfUEAAA==", "None"];

/// A part's type, its filters, values that it accepts, and whether it pins a key's end.
const PARTS: [(&str, &str, &[&str], bool); 13] = [
    ("text", "", FREE_TEXT, false),
    ("text", "", FREE_TEXT, false),
    ("text", "|upper", FREE_TEXT, false),
    ("text", "|sorted", &["b,a", "a:b,c", "", "None"], false),
    ("text", "|md5:6", FREE_TEXT, true),
    ("text", "|date", &["2026-03-07T09:30:00Z", "1772877600000", "None"], true),
    ("text", "|uuid", UUIDS, true),
    ("any", "", FREE_TEXT, false),
    ("int", "", &["7", "-7", "4.2e1", "None"], true),
    ("int", "|lower", &["7", "None"], true),
    ("uuid", "", UUIDS, true),
    ("uuid", "|upper", UUIDS, true),
    ("[NEW, 'a:b']", "", &["NEW", "a:b", "None"], true),
];
const LITERALS: [&str; 7] = [":", ":", ":", "::", ", ", ":v2:", ""];

fn mappings(text: &str) -> Mappings {
    compile(Sources::text("m.yaml", text)).into_mappings().unwrap_or_else(|errors| panic!("{errors}"))
}

/// What becomes of the key, which the sweep and the index must agree on.
fn fate(evictions: &Evictions, key: &str) -> Fit {
    if evictions.keys.iter().any(|exact| exact == key.as_bytes()) {
        return Fit::Yes;
    }
    let shapes = Vec::from_iter(evictions.patterns.iter().map(|(shape, _)| shape.clone()));
    let (mut sweep, index) = (PatternSet::default(), seeded(1 << 20, &shapes, [key.as_bytes()]));
    evictions.patterns.iter().for_each(|(shape, values)| sweep.insert(shape, values));
    let looked_up = evictions.each_pattern().filter_map(|pattern| {
        index.lookup(&pattern.shape).unwrap().resolve(&pattern.values, None).map(|found| found.fit).max()
    });
    let swept = sweep.find(key.as_bytes(), &mut Vec::new()).map_or(Fit::No, |(_, fit)| fit);
    assert_eq!(looked_up.max().unwrap_or(Fit::No), swept, "{key}");
    swept
}

fn evicting(keyspace: &Keyspace, parts: &[(&str, &str)]) -> Evictions {
    let parts: Vec<_> = parts.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    keyspace.evictions_by_hand(0, &parts).unwrap()
}

#[test]
fn every_key_that_can_be_built_is_deleted_or_reported() {
    const NAMES: [&str; 4] = ["a", "b", "c", "d"];
    let mut seen = BTreeMap::new();
    for seed in 0..1000 {
        let dice = &mut Rng::with_seed(seed);
        let parts: Vec<_> =
            NAMES[..dice.usize(1..=4)].iter().map(|name| (*name, dice.choice(PARTS).unwrap())).collect();
        let (mut key, mut types, end) = ("n".to_owned(), String::new(), dice.choice(["", "", ":end", "]"]).unwrap());
        for (name, (kind, filters, ..)) in &parts {
            key += &format!("{}{{{name}{filters}}}", dice.choice(LITERALS).unwrap());
            types += &format!("{name}: {kind}, ");
        }
        let optional = NAMES[..parts.len()].join(", ");
        let text = format!(
            "namespaces: {{ n: {{ key: '{key}{end}', ttl: 1m, parts: {{ {types} }}, optional: [{optional}] }} }}"
        );
        let mappings = mappings(&text);
        let has_pinned_end = !end.is_empty() || parts[parts.len() - 1].1.3;
        for _ in 0..8 {
            let values: Vec<_> = parts.iter().map(|(name, part)| (*name, *dice.choice(part.2).unwrap())).collect();
            let built = evicting(mappings.keyspace(), &values);
            let key = str::from_utf8(built.keys.get(0)).unwrap();
            let bound: Vec<_> = values.iter().copied().filter(|_| dice.bool()).collect();
            let is_in_doubt = |(at, value): (usize, &(&str, &str))| {
                let (kind, _, _, is_typed) = parts[at].1;
                let is_pinned = has_pinned_end && values[..at].iter().any(|earlier| bound.contains(earlier));
                kind == "text" && !is_typed && value.1.contains(':') && !bound.contains(value) && !is_pinned
            };
            let least = if values.iter().enumerate().any(is_in_doubt) { Fit::AcrossColon } else { Fit::Yes };
            let fate = fate(&evicting(mappings.keyspace(), &bound), key);
            assert!(fate >= least, "seed {seed}: {fate:?} for {key} with {bound:?} in {text}");
            let is_known = |keyspace: &Keyspace, key| keyspace.owner(key).is_some() != keyspace.spared(key).is_some();
            assert!(is_known(mappings.keyspace(), key.as_bytes()), "seed {seed}: {key} in {text}");
            *seen.entry(fate).or_insert(0) += 1;
        }
    }
    assert!(seen.len() == 2 && seen.values().all(|count| *count > 300), "{seen:?}");
}

#[test]
fn an_extra_colon_is_deleted_only_where_it_can_be_no_one_elses() {
    use Fit::{AcrossColon, No, Yes};
    const SEARCH: &str = "key: 's:{owner}:{query}:{page}', parts: { page: int }";
    let owner = &[("owner", "42")][..];
    for (fields, other, bound, key, expected) in [
        (SEARCH, "", owner, "s:42:lamp 16:9:1", Yes),
        (SEARCH, "", owner, "s:42:lamp 16:9:None", Yes),
        (SEARCH, "", owner, "s:43:lamp 16:9:1", No),
        (SEARCH, "", owner, "s:42:lamp:1:lock", AcrossColon),
        (SEARCH, "", &[], "s:42:lamp 16:9:1", AcrossColon),
        (SEARCH, "", &[("page", "1")], "s:42:lamp 16:9:1", AcrossColon),
        (SEARCH, "s:{owner}:saved:{name}:{n}", owner, "s:42:saved:x:1", No),
        (SEARCH, "s:{owner}:saved:{name}:{n}", owner, "s:42:other:x:1", Yes),
        (&format!("{SEARCH}, allow: [foreign-keys]"), "", owner, "s:42:lamp 16:9:1", No),
        ("key: 's:{owner}:{query}:{lang}'", "", owner, "s:42:a:b:en", AcrossColon),
        ("key: 's:{owner}:{query}:{day|date}'", "", owner, "s:42:a:2026-03-07:lock", AcrossColon),
        ("key: 's:{owner}:{query}:{who|md5:4}'", "", owner, "s:42:a:0a1f:lock", AcrossColon),
        ("key: 's:{owner}:{query}:{by}', parts: { by: [asc] }", "", owner, "s:42:a:asc:lock", AcrossColon),
        ("key: 's::SimpleKey [{owner}, {query}]'", "", owner, "s::SimpleKey [42, usb: c]", Yes),
        ("key: 's:{id}:profile'", "", &[], "s:42:oauth:profile", AcrossColon),
        ("key: 's:{id}'", "", &[], "s:42:session", AcrossColon),
        ("key: 's:{id}'", "s:{id}:session", &[], "s:42:session", No),
        ("key: 's:{id}', allow: [foreign-keys]", "", &[], "s:42:session", No),
        ("key: 's:{id}', parts: { id: any }, allow: [foreign-keys]", "", &[], "s:42:session", Yes),
        ("key: ['s:v2:{id}', 's:{id}']", "", &[], "s:v2:42", Yes),
    ] {
        let other = if other.is_empty() { "unrelated:{id}" } else { other };
        let mappings =
            mappings(&format!("namespaces: {{ s: {{ {fields}, ttl: 1m }}, o: {{ key: '{other}', ttl: 1m }} }}"));
        assert_eq!(fate(&evicting(mappings.keyspace(), bound), key), expected, "{key} for {bound:?} in {fields}");
    }
}

#[test]
fn an_open_part_matches_what_rules_give_it() {
    let mappings = mappings(
        "namespaces: { s: { key: 's:{owner}:{page}', ttl: 1m, parts: { page: int } } }
rules:
  first: { topic: t, evict: [s: { owner: data.id, page: { const: all } }] }
  second: { topic: t, evict: [s: { owner: data.id, page: { path: data.page, default: 'null' } }] }",
    );
    let evictions = evicting(mappings.keyspace(), &[("owner", "7")]);
    assert_eq!(["s:7:all", "s:7:null", "s:7:lock"].map(|key| fate(&evictions, key)), [Fit::Yes, Fit::Yes, Fit::No]);
}

#[test]
fn an_index_built_before_a_reload_spares_the_keys_of_a_new_namespace() {
    let pattern_with = |other: &str| {
        let text = format!("namespaces: {{ s: {{ key: 's:{{owner}}:{{query}}:end', ttl: 1m }}, {other} }}");
        evicting(mappings(&text).keyspace(), &[("owner", "7")]).patterns.remove(0)
    };
    let (before, values) = pattern_with("");
    let (after, _) = pattern_with("o: { key: 's:{owner}:saved:{name}:end', ttl: 1m }");
    let (key, mut sweep) = (&b"s:7:saved:x:end"[..], PatternSet::default());
    let index = seeded(1 << 20, std::slice::from_ref(&before), [key]);
    assert!(before.has_same_neighbours(&pattern_with("").0) && !before.has_same_neighbours(&after));
    let mut fits = |shape: &Arc<_>| {
        sweep.insert(shape, &values);
        let looked_up = index.lookup(shape).unwrap().resolve(values.get(0), None).next().unwrap().fit;
        (looked_up, sweep.find(key, &mut Vec::new()).is_some())
    };
    assert_eq!([fits(&before), fits(&after)], [(Fit::Yes, true), (Fit::No, false)]);
}

#[test]
fn a_whole_key_has_an_owner_or_names_the_part_that_spares_it() {
    let mappings = mappings(
        "namespaces:
  s: { key: 's:{owner}:{query}:{page}', ttl: 1m, parts: { page: int } }
  tags: { key: 'tags:{name}:{page}', ttl: 1m, parts: { page: int } }",
    );
    let keyspace = mappings.keyspace();
    assert_eq!((keyspace.owner(b"s:7:16:9:1"), keyspace.spared(b"s:7:16:9:1")), (Some(0), None));
    let spared = |key: &str| keyspace.spared(key.as_bytes()).map(|spared| (spared.namespace, spared.part));
    assert_eq!([spared("tags:a:b:1"), spared("tags:a:1:lock")], [Some((1, "name".into())), Some((1, "page".into()))]);
    assert_eq!(keyspace.split(b"tags:a:1.5"), Some((1, 0, vec![&b"a"[..], b"1.5"])));
}
