//! Sorts keys that no namespace declares into families with one layout, in bounded memory.
//!
//! Keys go into a trie of their segments. A segment that looks like a word is kept, and any other is a part. Where
//! words turn out to be many, as user names are, they become a part too.

use std::time::Duration;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::segments::{Role, SPRING_LIST, Segments, name_before_number};
use super::text::{KEPT_BYTES, is_sensitive_word};
use crate::cache::Expiry;
use crate::rules::keyspace::{Accepts, UNSET};

const MAX_NODES: usize = 4096;
const MAX_FIRST_WORDS: usize = 1000;
const MAX_LATER_WORDS: usize = 64;
/// Stands for a part's text in the trie. No word has it, as words are UTF-8.
const PART: u8 = 0xFF;

/// What a value looks like. Values that differ look like text, unless one of them is personal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Look {
    Int,
    Uuid,
    Date,
    Digest,
    Text,
    Phone,
    Email,
}

/// What a part's values have been like.
#[derive(Clone, Copy, Debug, Default)]
pub struct Values {
    /// None if all were unset.
    pub look: Option<Look>,
    pub any_unset: bool,
    pub any_colon: bool,
}

impl Values {
    fn of(text: &[u8]) -> Self {
        let look = match text {
            _ if text == UNSET.as_bytes() => None,
            _ if text.contains(&b'@') => Some(Look::Email),
            [b'+', number @ ..] if Accepts::Int.admits(number) => Some(Look::Phone),
            _ if [32, 40, 64].into_iter().any(|digits| Accepts::Digest(digits).admits(text)) => Some(Look::Digest),
            _ if Accepts::Int.admits(text) => Some(Look::Int),
            _ if text.len() == 36 && Accepts::Uuid.admits(text) => Some(Look::Uuid),
            _ if Accepts::Date.admits(text) => Some(Look::Date),
            _ => Some(Look::Text),
        };
        Self { look, any_unset: look.is_none(), any_colon: text.contains(&b':') }
    }

    fn merge(&mut self, other: Self) {
        let differ = self.look.zip(other.look).is_some_and(|(ours, theirs)| ours != theirs);
        self.look = self.look.max(other.look).max(differ.then_some(Look::Text));
        self.any_unset |= other.any_unset;
        self.any_colon |= other.any_colon;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Members {
    pub keys: u64,
    pub without_ttl: u64,
    pub longest_ttl: Option<Duration>,
    /// Unmasked, and cut one byte after [`KEPT_BYTES`].
    pub example: Vec<u8>,
}

impl Members {
    fn add(&mut self, key: &[u8], expiry: Option<Expiry>) {
        if self.keys == 0 {
            self.example = key[..key.len().min(KEPT_BYTES + 1)].to_vec();
        }
        self.keys += 1;
        match expiry {
            Some(Expiry::Never) => self.without_ttl += 1,
            Some(Expiry::In(ttl)) => self.longest_ttl = self.longest_ttl.max(Some(ttl)),
            Some(Expiry::Gone) | None => {}
        }
    }

    fn merge(&mut self, other: Self) {
        if self.keys == 0 {
            self.example = other.example;
        }
        self.keys += other.keys;
        self.without_ttl += other.without_ttl;
        self.longest_ttl = self.longest_ttl.max(other.longest_ttl);
    }
}

#[derive(Clone, Debug)]
pub enum Token {
    Literal(String),
    Part(Values),
}

#[derive(Debug)]
pub struct Family {
    /// Empty for the keys that start with no word, or that came after the trie was full.
    pub tokens: Vec<Token>,
    pub members: Members,
}

#[derive(Default)]
struct Node {
    /// By a word or [`PART`], then the separator after it if there is one.
    children: HashMap<Box<[u8]>, Node>,
    /// Whether whatever comes next is a value, even if it looks like a word.
    refuses_words: bool,
    values: Values,
    members: Members,
}

impl Node {
    fn size(&self) -> usize {
        1 + self.children.values().map(Self::size).sum::<usize>()
    }

    fn keys(&self) -> u64 {
        self.members.keys + self.children.values().map(Self::keys).sum::<u64>()
    }

    fn merge(&mut self, other: Self) {
        self.values.merge(other.values);
        self.members.merge(other.members);
        for (edge, child) in other.children {
            self.children.entry(edge).or_default().merge(child);
        }
        if self.refuses_words || other.refuses_words || self.children.len() > MAX_LATER_WORDS {
            self.turn_words_into_a_part();
        }
    }

    fn turn_words_into_a_part(&mut self) {
        self.refuses_words = true;
        self.turn_into_a_part(|_| true);
    }

    fn turn_into_a_part(&mut self, is_chosen: impl Fn(&[u8]) -> bool) {
        let chosen: Vec<_> =
            self.children.extract_if(|edge, child| may_be_value(edge, child) && is_chosen(edge)).collect();
        chosen.into_iter().for_each(|(edge, child)| self.adopt_as_part(&edge, child));
    }

    fn adopt_as_part(&mut self, edge: &[u8], mut child: Self) {
        let (word, separator) = split_edge(edge);
        child.values = Values::of(word);
        self.children.entry([&[PART], separator].concat().into()).or_default().merge(child);
    }

    /// Makes `shard1:`, `shard2:` and `shard3:` one name with a number glued to it.
    fn join_numbered_words(&mut self) {
        let name_of = |edge: &[u8]| name_before_number(split_edge(edge).0).map(|length| Box::from(&edge[..length]));
        let mut counts: HashMap<Box<[u8]>, usize> = HashMap::default();
        self.children.keys().filter_map(|edge| name_of(edge)).for_each(|name| *counts.entry(name).or_default() += 1);
        counts.retain(|name, count| *count > 2 || self.children.contains_key(name));
        let is_numbered = |edge: &[u8]| name_of(edge).is_some_and(|name| counts.contains_key(&name));
        let numbered: Vec<_> = self.children.extract_if(|edge, _| is_numbered(edge)).collect();
        for (edge, child) in numbered {
            let name: Box<[u8]> = name_of(&edge).unwrap_or_default();
            let number = &edge[name.len()..];
            self.children.entry(name).or_default().adopt_as_part(number, child);
        }
    }

    fn collect(mut self, path: &mut Vec<Token>, families: &mut Vec<Family>) {
        // Several words with a key or two each are values, though too few to have filled the node.
        let is_named =
            path.iter().any(|segment| matches!(segment, Token::Literal(text) if text.contains(char::is_alphabetic)));
        if !is_named {
            self.join_numbered_words();
        }
        let words: Vec<&Self> =
            self.children.iter().filter(|(edge, child)| may_be_value(edge, child)).map(|(_, child)| child).collect();
        let after_part = path.iter().any(|segment| matches!(segment, Token::Part(_)));
        if is_named && !after_part && words.len() > 2 && words.iter().all(|word| word.keys() <= 2) {
            self.turn_words_into_a_part();
        }
        // `country:de` is more often one of many than a key of its own.
        if is_named && !after_part {
            self.turn_into_a_part(|edge| split_edge(edge).1.is_empty());
        }
        if self.members.keys > 0 {
            families.push(Family { tokens: path.clone(), members: self.members });
        }
        for (edge, child) in self.children {
            let ((word, separator), depth) = (split_edge(&edge), path.len());
            let literal = |text| Token::Literal(String::from_utf8_lossy(text).into_owned());
            path.push(if word == [PART] { Token::Part(child.values) } else { literal(word) });
            path.push(literal(separator));
            child.collect(path, families);
            path.truncate(depth);
        }
    }
}

#[derive(Default)]
pub struct Families {
    root: Node,
    /// How many there are below the root.
    nodes: usize,
    unsorted: Members,
}

impl Families {
    /// `text` is the end of `key` that is sorted by.
    pub fn add(&mut self, key: &[u8], text: &[u8], expiry: Option<Expiry>) {
        let (mut node, mut segments) = (&mut self.root, Segments::new(text));
        while !segments.is_done {
            let is_named = segments.is_named;
            let segment = segments.next(|edge| {
                let is_crowded = is_named && node.children.len() >= MAX_LATER_WORDS;
                if !node.refuses_words && is_crowded && !node.children.contains_key(edge) {
                    let before = node.size();
                    node.turn_words_into_a_part();
                    self.nodes -= before - node.size();
                }
                !node.refuses_words
            });
            let part: SmallVec<[u8; 3]> = [PART].iter().chain(segment.separator()).copied().collect();
            let edge = if segment.role == Role::Value { &part } else { segment.with_separator };
            if !node.children.contains_key(edge) {
                let is_nameless = segment.role != Role::Word && segments.is_done && !is_named;
                if self.nodes >= MAX_NODES || node.children.len() >= MAX_FIRST_WORDS || is_nameless {
                    return self.unsorted.add(key, expiry);
                }
                let refuses_words = match segment.role {
                    Role::Syntax => node.refuses_words,
                    Role::Word => is_sensitive_word(segment.text()),
                    Role::Value => false,
                };
                node.children.insert(edge.into(), Node { refuses_words, ..Node::default() });
                self.nodes += 1;
            }
            node = node.children.get_mut(edge).expect("it was there, or was just added");
            if segment.role == Role::Value {
                node.values.merge(Values::of(segment.text()));
            }
        }
        node.members.add(key, expiry);
    }

    /// The largest first.
    pub fn finish(self) -> Vec<Family> {
        let mut families = Vec::new();
        self.root.collect(&mut Vec::new(), &mut families);
        if self.unsorted.keys > 0 {
            families.push(Family { tokens: Vec::new(), members: self.unsorted });
        }
        families.sort_by_cached_key(|family| (std::cmp::Reverse(family.members.keys), family.pattern()));
        families
    }
}

impl Family {
    /// With `*` for each part.
    pub fn pattern(&self) -> String {
        let text = self.tokens.iter().map(|segment| match segment {
            Token::Literal(text) => text,
            Token::Part(_) => "*",
        });
        if self.tokens.is_empty() { "*".to_owned() } else { text.collect() }
    }
}

fn split_edge(edge: &[u8]) -> (&[u8], &[u8]) {
    match edge {
        [PART, ..] => edge.split_at(1),
        [.., b':' | b'/'] => edge.split_at(edge.len() - 1),
        _ => (edge, b""),
    }
}

/// Whether the edge's word could be a value. Punctuation can't, nor can a name that has its value glued to it.
fn may_be_value(edge: &[u8], child: &Node) -> bool {
    let (word, separator) = split_edge(edge);
    let is_glued = separator.is_empty() && !child.children.is_empty();
    !(word.is_empty() || word == [PART] || word.starts_with(SPRING_LIST) || is_glued)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(keys: impl IntoIterator<Item = Vec<u8>>) -> Families {
        let mut families = Families::default();
        keys.into_iter().for_each(|key| families.add(&key, &key, None));
        families
    }

    fn word(rng: &mut fastrand::Rng, length: usize) -> String {
        (0..length).map(|_| rng.char('g'..='z')).collect()
    }

    #[test]
    fn words_stay_and_values_become_parts() {
        let mut rng = fastrand::Rng::with_seed(7);
        let keys = (0..200).flat_map(|id| {
            let name = word(&mut rng, 8);
            [
                format!("app:users:{id}"),
                format!("app:orders:{id}:NEW"),
                format!("app:users:{id}:cart"),
                format!("friends:{name}:list"),
                format!(":1:page:{name}"),
                format!("posts/{id}"),
                format!("spring::{id}"),
                format!("{id}"),
                format!("user_{id}"),
                format!("ann.lee{id}@example.test"),
            ]
        });
        let keys = keys.chain(["token:abc:uses".to_owned()]).map(String::into_bytes);
        let patterns: Vec<String> = sorted(keys).finish().iter().map(Family::pattern).collect();
        let expected = "* :1:page:* app:orders:*:* app:users:* app:users:*:cart friends:*:list posts/* spring::* user_* token:*:uses";
        assert_eq!(patterns.join(" "), expected);
    }

    #[test]
    fn no_keys_can_outgrow_it_and_none_goes_uncounted() {
        let mut rng = fastrand::Rng::with_seed(7);
        let keys = (0..50_000).map(|_| {
            let segments =
                (0..rng.usize(1..20)).map(|at| if rng.u8(..9) == 0 { "7".into() } else { word(&mut rng, 2 + at % 2) });
            segments.collect::<Vec<_>>().join(":").into_bytes()
        });
        let families = sorted(keys);
        assert_eq!(families.nodes + 1, families.root.size());
        assert!(families.nodes <= MAX_NODES);
        assert_eq!(families.finish().iter().map(|family| family.members.keys).sum::<u64>(), 50_000);
    }
}
