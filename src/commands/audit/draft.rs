//! Drafts `namespaces` for families of undeclared keys. Whatever the keys, the draft loads as it is.

use std::collections::HashSet;
use std::fmt::Write;
use std::time::Duration;

use serde_json::json;

use super::families::{Family, Look, Members, Token, Values};
use crate::rules::keyspace::{Keyspace, Namespace, counted, format_duration, lint};

const MOST_DRAFTS: usize = 200;
/// For keys that have no TTL to go by.
const USUAL_TTL: Duration = Duration::from_mins(15);
/// TTLs that people choose, in seconds. The longest one left on a key is a little under its TTL.
const ROUND_TTLS: [u64; 14] = [5, 10, 15, 30, 60, 120, 180, 300, 600, 900, 1200, 1800, 2700, 3600];

pub fn draft(families: &[Family], keyspace: &Keyspace) -> String {
    let mut variables: HashSet<String> = keyspace.namespaces().iter().map(Namespace::ttl_variable).collect();
    let (mut entries, mut drafted, mut left_out) = (String::new(), 0, 0);
    for family in families {
        let is_anchored = matches!(family.tokens.first(), Some(Token::Literal(_)));
        if is_anchored && drafted < MOST_DRAFTS {
            entries += &entry(family, &unused_name(family, &mut variables));
            drafted += 1;
        } else {
            left_out += family.members.keys;
        }
    }
    let mut text =
        "# Drafted from live keys. Name the parts, check the TTLs, and remove what isn't a cache of yours.\n"
            .to_owned();
    if left_out > 0 {
        _ = writeln!(text, "# Left out: {} with no literal start or a rare layout.", counted(left_out, "key"));
    }
    text + if entries.is_empty() { "namespaces: {}\n" } else { "namespaces:\n" } + &entries
}

fn unused_name(family: &Family, variables: &mut HashSet<String>) -> String {
    let pattern = family.pattern().to_ascii_lowercase();
    let words = pattern.split(|letter: char| !letter.is_ascii_alphanumeric());
    let words: Vec<&str> =
        words.filter(|word| word.starts_with(char::is_alphabetic) && !["null", "simplekey"].contains(word)).collect();
    let stem = if words.is_empty() { "keys".to_owned() } else { words.join("-") };
    first_free(&stem, '-', |name| variables.insert(Namespace::new(name, Vec::new()).ttl_variable()))
}

/// The first of `stem`, `stem-2`, `stem-3` and so on that `claim` accepts.
fn first_free(stem: &str, joint: char, claim: impl FnMut(&String) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{stem}{joint}{number}"));
    std::iter::once(stem.to_owned()).chain(numbered).find(claim).expect("numbers never end")
}

fn entry(family: &Family, name: &str) -> String {
    let (mut key, mut names, mut types, mut allow) = (String::new(), HashSet::new(), Vec::new(), Vec::new());
    let mut optional = Vec::new();
    for token in &family.tokens {
        match token {
            Token::Literal(text) => key += text,
            Token::Part(values) => {
                let (stem, kind) = guess(values);
                let part = first_free(stem, '_', |part| names.insert(part.clone()));
                key += &format!("{{{part}}}");
                types.extend(kind.map(|kind| format!("{part}: {kind}")));
                optional.extend(values.any_unset.then_some(part));
            }
        }
    }
    let Members { keys, without_ttl, longest_ttl, .. } = family.members;
    let ttl = longest_ttl.map_or(USUAL_TTL, round_up);
    let seen = match (longest_ttl, without_ttl) {
        (None, 0) => "a guess: no TTL could be read".to_owned(),
        (None, _) => "a guess: none has a TTL, and `audit --fix` would give them this one".to_owned(),
        (Some(longest), _) => {
            let lacking = if without_ttl > 0 { format!("; {without_ttl} with none") } else { String::new() };
            format!("the longest left was {}{lacking}", format_duration(Duration::from_secs(longest.as_secs().max(1))))
        }
    };
    // A JSON string is a YAML one.
    let mut entry = format!("  {name}: # {}\n    key: {}\n", counted(keys, "key"), json!(key));
    _ = writeln!(entry, "    ttl: {} # {seen}", format_duration(ttl));
    if !types.is_empty() {
        _ = writeln!(entry, "    parts: {{ {} }}", types.join(", "));
    }
    if !optional.is_empty() {
        _ = writeln!(entry, "    optional: [{}]", optional.join(", "));
    }
    let is_apart = key.split(':').all(|text| !text.contains('{') || text.rfind('{') == Some(0) && text.ends_with('}'));
    let is_usual = key.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(':')) && is_apart;
    allow.extend((!is_usual).then_some(lint::KEY_LAYOUT.name));
    allow.extend((ttl > Duration::from_hours(24)).then_some(lint::TTL_OVER_DAY.name));
    let is_personal = names.iter().any(|name| name.starts_with("email") || name.starts_with("phone"));
    allow.extend(is_personal.then_some(lint::PLAIN_SENSITIVE.name));
    if !allow.is_empty() {
        _ = writeln!(entry, "    allow: [{}] # as the keys are today", allow.join(", "));
    }
    entry
}

/// A part's name and type.
fn guess(values: &Values) -> (&'static str, Option<&'static str>) {
    let any = values.any_colon.then_some("any");
    match values.look {
        Some(Look::Email) => ("email", any),
        Some(Look::Phone) => ("phone", any),
        _ if values.any_colon => ("text", any),
        Some(Look::Int) => ("id", Some("int")),
        Some(Look::Uuid) => ("id", Some("uuid")),
        Some(Look::Date) => ("day", None),
        Some(Look::Digest) => ("digest", None),
        Some(Look::Text) | None => ("part", None),
    }
}

fn round_up(left: Duration) -> Duration {
    let seconds = left.as_millis().div_ceil(1000) as u64;
    let unit = if seconds > 86_400 { 86_400 } else { 3600 };
    let round = ROUND_TTLS.into_iter().find(|round| *round >= seconds).unwrap_or(seconds.next_multiple_of(unit));
    Duration::from_secs(round.min(3650 * 86_400))
}

#[cfg(test)]
mod tests {
    use super::super::families::Families;
    use super::super::matcher::{Matcher, Owner};
    use super::*;
    use crate::rules::mapping::{Mappings, Sources, compile};

    fn drafted(keys: &[String]) -> (String, Mappings) {
        let mut families = Families::default();
        keys.iter().for_each(|key| families.add(key.as_bytes(), key.as_bytes(), None));
        let text = draft(&families.finish(), &Keyspace::default());
        let mappings = compile(Sources::text("draft.yaml", &text)).into_mappings();
        (text, mappings.unwrap_or_else(|errors| panic!("{errors}")))
    }

    #[test]
    fn frameworks_keys_get_the_template_that_a_person_would_write() {
        let templates = |key: fn(u128) -> String| {
            let (text, mappings) = drafted(&(1..200).map(key).collect::<Vec<_>>());
            assert!(compile(Sources::text("draft.yaml", &text)).diagnostics.is_empty(), "{text}");
            let namespaces = mappings.keyspace().namespaces().iter();
            namespaces.map(|each| each.templates[0].source.clone()).collect::<Vec<_>>().join(" and ")
        };
        assert_eq!(templates(|n| format!("byEmail::u{n}@example.test")), "byEmail::{email}");
        assert_eq!(templates(|n| format!("tokens::{}", ["abc", "xyz"][n as usize % 2])), "tokens::{part}");
        assert_eq!(templates(|n| format!("orderCache{n}")), "orderCache{id}");
        assert_eq!(templates(|n| format!("orderCache{n}::{n}")), "orderCache{id}::{id_2}");
        assert_eq!(templates(|n| format!("shard{}:users:{n}", n % 3)), "shard{id}:users:{id_2}");
        assert_eq!(templates(|n| format!("oauth2:clients:{n}")), "oauth2:clients:{id}");
        let fragment = |n: u128| format!(":1:template.cache.top10.{:032x}", n.wrapping_mul(u128::MAX / 7 - 99));
        assert_eq!(templates(fragment), ":1:template.cache.top10.{digest}");
        let prefixed = |n: u128| format!("shop:1:template.cache.card.{:032x}", u128::MAX - n);
        assert_eq!(templates(prefixed), "shop:{id}:template.cache.card.{digest}");
        assert_eq!(templates(|n| format!("orders::SimpleKey [{n}, NEW]")), "orders::SimpleKey [{id}, {part}]");
        assert_eq!(templates(|n| format!("orders::SimpleKey [{n},NEW]")), "orders::SimpleKey [{id},{part}]");
        assert_eq!(templates(|n| format!("finds::SimpleKey [{n}, usb: c]")), "finds::SimpleKey [{id}, {text}]");
        assert_eq!(templates(|_| "all::SimpleKey []".to_owned()), "all::SimpleKey []");
    }

    #[test]
    fn a_part_that_is_sometimes_none_keeps_its_type() {
        let (text, _) = drafted(&["pages:7:1", "pages:7:None"].map(str::to_owned));
        assert!(text.contains("parts: { id: int, id_2: int }\n    optional: [id_2]"), "{text}");
    }

    #[test]
    fn a_draft_loads_and_fits_every_key_that_it_came_from() {
        const NAMES: [&str; 8] = ["users", "byEmail", "token", "shard", ":1:page", "v2", "app:carts", "жук"];
        const JOINTS: [&str; 11] = [":", ":", ":", "::", "/", "_", ".", "", ", ", "::SimpleKey [", ":SimpleKey []"];
        const TEXTS: [&str; 12] =
            ["", "None", "NEW", "cart", "a@example.test", "+15550102345", "{x}", "a: b", "]", "2026-03-07", "\n#", "-"];
        let value = |dice: &mut fastrand::Rng, kind: u8| match kind {
            0 => dice.u32(..300).to_string(),
            1 => format!("{:032x}", dice.u128(..)),
            2 => (0..4).map(|_| dice.lowercase()).collect(),
            _ => dice.choice(TEXTS).unwrap().to_owned(),
        };
        let mut checked = 0;
        for seed in 0..400 {
            let (dice, mut keys) = (&mut fastrand::Rng::with_seed(seed), Vec::new());
            for _ in 0..dice.usize(1..4) {
                let length = if dice.u8(..20) == 0 { 14 } else { dice.usize(1..4) };
                let layout: Vec<_> = (0..length).map(|_| (dice.choice(JOINTS).unwrap(), dice.u8(..5))).collect();
                let (name, end) = (dice.choice(NAMES).unwrap(), dice.choice(["", "", "]", ":"]).unwrap());
                for _ in 0..dice.choice([1, 3, 10, 80]).unwrap() {
                    let parts: String =
                        layout.iter().map(|(joint, kind)| joint.to_string() + &value(dice, *kind)).collect();
                    keys.push(format!("{name}{parts}{end}"));
                }
            }
            dice.shuffle(&mut keys);
            keys.push("anchor:1".to_owned());
            let (text, mappings) = drafted(&keys);
            let left_out = text.split_once("# Left out: ").map_or("0", |(_, rest)| rest.split(' ').next().unwrap());
            let matcher = Matcher::new(mappings.keyspace());
            let mut fitting = vec![0; mappings.keyspace().namespaces().len()];
            let mut is_sound = |key: &String| {
                let owner = matcher.owner(key.as_bytes(), &mut Vec::new(), |layout| fitting[layout.index] += 1);
                matches!(owner, Owner::Fits { slip: None, .. })
            };
            let strays: Vec<_> = keys.iter().filter(|key| !is_sound(key)).collect();
            assert!(strays.len() <= left_out.parse().unwrap(), "seed {seed}: {strays:?} fit none of\n{text}");
            let claimed = text.lines().filter_map(|line| line.split_once(": # ")?.1.split(' ').next()?.parse().ok());
            let claimed: Vec<u32> = claimed.collect();
            assert_eq!(claimed.len(), fitting.len(), "{text}");
            assert!(claimed.iter().zip(&fitting).all(|(claimed, fitting)| claimed <= fitting), "seed {seed}: {text}");
            checked += keys.len() - strays.len();
        }
        assert!(checked > 10_000, "only {checked} keys were drafted for, which proves little");
    }
}
