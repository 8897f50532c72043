//! Pieces of messages: counts, and did-you-mean for misspelled names.

use std::fmt::Display;

/// How many names a hint lists before it stops.
const LISTED: usize = 16;

/// `1 key`, `2 keys`.
pub fn counted<Count: Display + PartialEq + From<u8>>(count: Count, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1.into() { "" } else { "s" })
}

/// The candidate that `word` is most likely a misspelling of.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let word = fold(word);
    let tolerated = (word.chars().count() / 3).max(1);
    let distances = candidates.into_iter().map(|candidate| (strsim::osa_distance(&word, &fold(candidate)), candidate));
    distances.filter(|(distance, _)| *distance <= tolerated).min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

/// A hint for an unknown name: the nearest candidate, or else the choices.
pub fn suggest_or_list<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    if let Some(near) = suggest(word, candidates.iter().copied()) {
        return format!("did you mean `{near}`?");
    }
    let quoted = candidates.iter().map(|name| format!("`{name}`"));
    match candidates.len() {
        0 => "there are none".to_owned(),
        1 => format!("the only one is {}", listed(quoted, 1)),
        _ => format!("the choices are {}", listed(quoted, LISTED)),
    }
}

/// `a, b and 7 more`.
pub fn listed(mut items: impl Iterator<Item: Display>, most: usize) -> String {
    let shown = Vec::from_iter(items.by_ref().take(most).map(|item| item.to_string())).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_near_names_only() {
        assert_eq!(suggest("tll", ["key", "ttl"]), Some("ttl"));
        assert_eq!(suggest("orderId", ["order_id", "customer_id"]), Some("order_id"));
        assert_eq!(suggest("colour", ["key", "ttl"]), None);
        assert_eq!(suggest_or_list("colour", ["key", "ttl"]), "the choices are `key`, `ttl`");
    }
}
