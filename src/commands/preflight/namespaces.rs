//! The Redis commands that one namespace needs, tried on keys that nobody has.

use std::collections::BTreeMap;

use super::Trials;
use crate::cache::{Address, Connection, Map};
use crate::rules::keyspace::{Level, Namespace, Piece, Shape};

/// Each primary has permissions of its own. The search is bounded, since a hash tag can pin a namespace to one.
const KEYS_TO_REACH_A_PRIMARY: usize = 2000;

/// What the rules do in a namespace.
pub struct Uses {
    /// One leaves a part open.
    pub has_patterns: bool,
    pub has_shadow_rule: bool,
}

/// `nobodys` is a text that no key or field holds.
pub async fn try_namespace(
    trials: &mut Trials,
    namespace: &Namespace,
    uses: Uses,
    (map, links): (&Map, &BTreeMap<Address, Connection>),
    nobodys: &str,
) {
    let (first_page, mut commands) = (["0", "COUNT", "1"], Vec::new());
    if let Some(field) = &namespace.field {
        commands.push(("HDEL", vec![nobodys], Level::Error));
        // With no pattern, only healing a gap needs it.
        let level = if uses.has_patterns { Level::Error } else { Level::Warning };
        commands.extend((!field.parts.is_empty()).then(|| ("HSCAN", first_page.to_vec(), level)));
    }
    if namespace.lists_keys {
        commands.extend(["SSCAN", "ZSCAN"].map(|command| (command, first_page.to_vec(), Level::Error)));
    }
    let read = |of_key, of_field, level| match namespace.field {
        Some(_) => (of_field, vec![nobodys], level),
        None => (of_key, Vec::new(), level),
    };
    if namespace.version.is_some() || !namespace.holds.is_empty() {
        commands.extend([read("STRLEN", "HSTRLEN", Level::Error), read("GET", "HGET", Level::Error)]);
    }
    if uses.has_shadow_rule {
        commands.push(read("EXISTS", "HEXISTS", Level::Warning));
    }
    if namespace.field.is_none() && !namespace.lists_keys {
        commands.push(("UNLINK", Vec::new(), Level::Error));
    }
    for (command, rest, level) in commands {
        let (sent, advice) = match command {
            "UNLINK" => (map.unlink(), "point redis.url at a primary, and "),
            _ => (command, ""),
        };
        let mut outcome = Ok(());
        for shape in namespace.shapes() {
            for (address, link) in links {
                // A key with no part is somebody's, so it can be tried only as a hash, on a field that is nobody's.
                let is_here = map.primary_of(shape.prefix().as_bytes()) == Some(address);
                let real = (namespace.field.is_some() && matches!(shape.pieces(), [Piece::Literal(_)]) && is_here)
                    .then(|| shape.prefix().to_owned());
                if let Some(key) = real.or_else(|| unused_key_on(map, address, shape, nobodys)) {
                    outcome = outcome.and(link.attempt(sent, &[&[key.as_str()], &rest[..]].concat()).await);
                }
            }
        }
        let help = format!("{advice}give the user +{} and this namespace's keys", command.to_lowercase());
        trials.note(format!("{command} in {}", namespace.name), outcome, level, &help);
    }
    if let Some(announce) = &namespace.announce {
        // Subscribers hear it, so it has the form that they expect.
        let key = format!("{}{nobodys}", namespace.shapes()[0].prefix());
        let (message, mut outcome) = (String::from_utf8_lossy(&announce.of_item(key.as_bytes())).into_owned(), Ok(()));
        for link in links.values() {
            outcome = outcome.and(link.attempt("PUBLISH", &[&announce.channel, &message]).await);
        }
        let help = format!("give the user +publish &{}", announce.channel);
        trials.note(format!("PUBLISH for {}", namespace.name), outcome, Level::Error, &help);
    }
}

fn unused_key_on(map: &Map, primary: &Address, shape: &Shape, nobodys: &str) -> Option<String> {
    let mut keys = (0..KEYS_TO_REACH_A_PRIMARY).map_while(|n| unused_key(shape, &format!("{nobodys}-{n}")));
    keys.find(|key| map.primary_of(key.as_bytes()) == Some(primary))
}

fn unused_key(shape: &Shape, filler: &str) -> Option<String> {
    let text = shape.pieces().iter().map(|piece| if let Piece::Literal(text) = piece { text.as_str() } else { filler });
    Some(text.collect::<String>()).filter(|key| key.contains(filler))
}
