//! Seeded property tests: matching keys must agree with building them, or a pattern would miss or overreach.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

const LITERALS: [&str; 7] = [":", ":", "::", "-", ":v2:", "", "{{*"];
const TEXTS: [&str; 8] = ["a", "ab", "42", "-", "a-b", "*", "é", "v2"];

struct Case {
    keyspace: Keyspace,
    /// A value for each part.
    values: Vec<(String, String)>,
}

fn value_for(dice: &mut Rng, kind: &PartType) -> String {
    match kind {
        PartType::Text => dice.choice(TEXTS).unwrap().to_owned(),
        PartType::Int => dice.i32(-50..50).to_string(),
        PartType::Uuid => format!("{:08x}-0000-4000-8000-{:012x}", dice.u32(..), dice.u32(..)),
        PartType::Any => format!("{}:{}", dice.choice(TEXTS).unwrap(), dice.choice(TEXTS).unwrap()),
        PartType::Listed(values) => dice.choice(values).unwrap().clone(),
    }
}

fn case(dice: &mut Rng) -> Case {
    let listed = PartType::Listed(vec!["NEW".into(), "a:b".into()]);
    let types = [PartType::Text, PartType::Text, PartType::Int, PartType::Uuid, PartType::Any, listed];
    let kinds: BTreeMap<String, PartType> =
        (0..dice.usize(1..5)).map(|part| (format!("p{part}"), dice.choice(&types).unwrap().clone())).collect();
    let mut source = "ns:".to_owned();
    for name in kinds.keys() {
        source += &format!(
            "{{{name}{}}}{}",
            dice.choice(["", "", "|upper", "|md5:6"]).unwrap(),
            dice.choice(LITERALS).unwrap()
        );
    }
    let prefix = dice.choice(["", "app:"]).unwrap();
    let template = Template::parse(&source, Span::default(), prefix, |name| kinds[name].clone()).unwrap();
    let values = kinds.iter().map(|(name, kind)| (name.clone(), value_for(dice, kind))).collect();
    Case { keyspace: Keyspace::new(vec![Namespace::new("ns", vec![template])], prefix), values }
}

impl Case {
    fn key(&self) -> Vec<u8> {
        self.keyspace.key(0, &self.values).unwrap().into_bytes()
    }

    /// What evicting by some of the values plans.
    fn some_of_it(&self, dice: &mut Rng) -> Evictions {
        let given: Vec<_> = self.values.iter().filter(|_| dice.bool()).cloned().collect();
        self.keyspace.evictions_by_hand(0, &given).unwrap()
    }
}

#[test]
fn a_built_key_is_covered_whichever_parts_are_left_open() {
    for seed in 0..3000 {
        let mut dice = Rng::with_seed(seed);
        let case = case(&mut dice);
        let (key, evictions) = (case.key(), case.some_of_it(&mut dice));
        assert_eq!(case.keyspace.owner(&key), Some(0), "seed {seed}: {}", key.escape_ascii());
        let by_pattern = evictions.each_pattern().any(|pattern| pattern.shape.fit(&pattern.values, &key) == Fit::Yes);
        assert!(by_pattern || evictions.keys.iter().any(|exact| exact == key), "seed {seed}: {}", key.escape_ascii());
    }
}

/// Matches by trying every split: too slow for use, and too simple to be wrong.
/// `pinned` is None if the template's end pins nothing, and otherwise whether a bound part has gone by.
fn fits(pieces: &[Piece], values: &[&[u8]], key: &[u8], pinned: Option<bool>) -> bool {
    match pieces {
        [] => key.is_empty(),
        [Piece::Literal(text), rest @ ..] => {
            key.strip_prefix(text.as_bytes()).is_some_and(|key| fits(rest, values, key, pinned))
        }
        [Piece::Bound, rest @ ..] => {
            key.strip_prefix(values[0]).is_some_and(|key| fits(rest, &values[1..], key, pinned.map(|_| true)))
        }
        [Piece::Open(wildcard), rest @ ..] => {
            let takes = |text| match pinned {
                Some(_) if rest.is_empty() => wildcard.expects(text),
                Some(true) if wildcard.accepts == Accepts::Text => true,
                _ => wildcard.matches(text),
            };
            (0..=key.len()).any(|end| takes(&key[..end]) && fits(rest, values, &key[end..], pinned))
        }
    }
}

#[test]
fn matching_and_splitting_agree_with_brute_force_on_keys_that_nearly_fit() {
    let mut seen = BTreeMap::new();
    for seed in 0..4000 {
        let mut dice = Rng::with_seed(seed);
        let case = case(&mut dice);
        let Some(pattern) = case.some_of_it(&mut dice).each_pattern().next() else { continue };
        let mut key = case.key();
        for _ in 0..dice.usize(..3) {
            let at = dice.usize(3..=key.len());
            key.splice(at..key.len().min(at + dice.usize(..2)), dice.choice([":", ":x", "1", ""]).unwrap().bytes());
        }
        let context = format!("seed {seed}: {pattern} on {}", key.escape_ascii());
        let fit = pattern.shape.fit(&pattern.values, &key);
        let values: Vec<&[u8]> = pattern.values.split(|byte| *byte == 0xFF).collect();
        let fits = |pinned| fits(pattern.shape.pieces(), &values, &key, pinned);
        let has_pinned_end = case.keyspace.namespaces()[0].templates[0].has_pinned_end();
        assert_eq!(fit == Fit::Yes, fits(None) || has_pinned_end && fits(Some(false)), "{context}");

        let mut is_listed = false;
        let complete =
            pattern.shape.each_binding(&key, &mut Vec::new(), |values| is_listed |= values == pattern.values);
        assert!(is_listed == (fit != Fit::No) || !complete, "{context}: {fit:?}");
        *seen.entry(fit).or_insert(0) += 1;
    }
    assert!(seen.len() == 3 && seen.values().all(|count| *count > 100), "{seen:?}");
}

/// Scanning back from each separator would take these some 10¹¹ steps.
#[test]
fn a_huge_key_full_of_separators_is_matched_in_linear_time() {
    let long = "1".repeat(400_000);
    for (source, key, expected) in [
        ("n:{int}:x", format!("n:{long}{}", ":x".repeat(200_000)), Fit::AcrossColon),
        ("n:{int}-x", format!("n:{long}{}", "-x".repeat(200_000)), Fit::No),
        ("n:{int}1{text}", format!("n:{long}"), Fit::Yes),
        ("n:{text}-{int}", format!("n:{}7", "a-".repeat(400_000)), Fit::Yes),
    ] {
        let type_of = |name: &str| if name == "int" { PartType::Int } else { PartType::Text };
        let template = Template::parse(source, Span::default(), "", type_of).unwrap();
        let keyspace = Keyspace::new(vec![Namespace::new("n", vec![template])], "");
        assert_eq!(keyspace.namespaces()[0].shapes()[0].fit(&[], key.as_bytes()), expected, "{source}");
    }
}
