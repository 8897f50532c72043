//! Finds templates of different namespaces that fit the same key in the same cache, or the same field of it.
//!
//! All templates go into one trie, which is walked in step with itself. Two templates are compared only for as long
//! as some key could fit both, so the work follows the size of the schema and not the number of pairs.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::SHARED_NAMESPACE;
use crate::rules::diagnostic::Problems;
use crate::rules::keyspace::item::FIELD_MARK;
use crate::rules::keyspace::{Accepts, Namespace, Piece, Shape, Span, item_text};

/// A set of bytes. After `Byte`, each holds those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ByteSet {
    Byte(u8),
    Digit,
    Hex,
    NotColon,
    Any,
}

impl ByteSet {
    fn holds(self, byte: u8) -> bool {
        match self {
            Self::Byte(only) => byte == only,
            _ if byte == FIELD_MARK => false,
            Self::Digit => byte.is_ascii_digit(),
            Self::Hex => byte.is_ascii_hexdigit(),
            Self::NotColon => byte != b':',
            Self::Any => true,
        }
    }

    fn shared_with(self, other: Self) -> Option<u8> {
        let byte = if let Self::Byte(byte) = self.min(other) { byte } else { b'1' };
        self.max(other).holds(byte).then_some(byte)
    }
}

#[derive(Default)]
struct TrieNode {
    /// An edge to the node itself stands for a part that goes on.
    edges: Vec<(ByteSet, usize)>,
    /// The templates that end here, each with its namespace.
    ends: Vec<(usize, Span)>,
    /// Likewise for the keys of hashes, which may be shared with one another, but with nothing else.
    hashes: Vec<(usize, Span)>,
}

struct Trie(Vec<TrieNode>);

impl Trie {
    fn step(&mut self, from: usize, bytes: ByteSet) -> usize {
        if let Some(&(_, to)) = self.0[from].edges.iter().find(|edge| edge.0 == bytes && edge.1 != from) {
            return to;
        }
        let to = self.0.len();
        let repeats = !matches!(bytes, ByteSet::Byte(_) | ByteSet::Hex);
        self.0.push(TrieNode { edges: repeats.then_some((bytes, to)).into_iter().collect(), ..TrieNode::default() });
        self.0[from].edges.push((bytes, to));
        to
    }

    fn add_shape(&mut self, shape: &Shape, owner: (usize, Span)) {
        let mut end = shape.pieces().iter().fold(0, |at, piece| self.add(at, piece));
        if let Some(field) = shape.field() {
            self.0[end].hashes.push(owner);
            let start = self.step(end, ByteSet::Byte(FIELD_MARK));
            end = field.pieces().iter().fold(start, |at, piece| self.add(at, piece));
        }
        self.0[end].ends.push(owner);
    }

    fn add(&mut self, from: usize, piece: &Piece) -> usize {
        let accepts = match piece {
            Piece::Literal(text) => return text.bytes().fold(from, |at, byte| self.step(at, ByteSet::Byte(byte))),
            Piece::Open(wildcard) => &wildcard.accepts,
            Piece::Bound => &Accepts::Text,
        };
        match accepts {
            Accepts::Uuid => (0..36).fold(from, |at, place| {
                self.step(at, if matches!(place, 8 | 13 | 18 | 23) { ByteSet::Byte(b'-') } else { ByteSet::Hex })
            }),
            Accepts::Int => self.step(from, ByteSet::Digit),
            Accepts::Any => self.step(from, ByteSet::Any),
            _ => self.step(from, ByteSet::NotColon),
        }
    }
}

/// Two nodes that one text leads to: the text of the visit at `before`, then `byte`.
struct NodePair {
    nodes: (usize, usize),
    before: usize,
    byte: u8,
}

/// Reports each namespace once, against one that is declared before it.
pub(super) fn check(namespaces: &[Namespace], problems: &mut Problems) {
    let mut reported = HashSet::default();
    for cache in namespaces.iter().flat_map(|namespace| &namespace.caches).collect::<BTreeSet<_>>() {
        let is_linted = |each: &Namespace| each.lives_in(cache) && !each.allow.contains(&SHARED_NAMESPACE.name);
        let mut trie = Trie(vec![TrieNode::default()]);
        for (index, namespace) in namespaces.iter().enumerate().filter(|(_, each)| is_linted(each)) {
            for (layout, template) in namespace.templates.iter().enumerate() {
                trie.add_shape(&namespace.shape(layout, u64::MAX), (index, template.span));
            }
        }
        report_overlaps(&trie, namespaces, &mut reported, problems);
    }
}

fn report_overlaps(trie: &Trie, namespaces: &[Namespace], reported: &mut HashSet<usize>, problems: &mut Problems) {
    let (mut visits, mut seen) = (vec![NodePair { nodes: (0, 0), before: 0, byte: 0 }], HashSet::default());
    let mut at = 0;
    while let Some(&NodePair { nodes: (left, right), .. }) = visits.get(at) {
        let (left, right) = (&trie.0[left], &trie.0[right]);
        let pairs = [(left, right), (right, left)]
            .map(|(one, other)| [(&one.ends, &other.ends), (&one.ends, &other.hashes), (&one.hashes, &other.ends)]);
        for (one, other) in pairs.into_iter().flatten() {
            let Some(&(first, first_span)) = one.first() else { continue };
            for &(later, span) in other.iter().filter(|(later, _)| *later > first && reported.insert(*later)) {
                let (first, later, key) = (&namespaces[first].name, &namespaces[later].name, text_of(&visits, at));
                let message = format!("`{later}` and `{first}` both fit the key `{key}`");
                problems
                    .add(SHARED_NAMESPACE.level, SHARED_NAMESPACE.name, Some(span), message)
                    .related(first_span, "the other template")
                    .note("evicting one can delete the other's keys, and `audit` can't tell which TTL applies")
                    .help("give each its own literal text, or narrow a part to `int` or `uuid` under `parts`");
            }
        }
        for (left_bytes, left_next) in &left.edges {
            for (right_bytes, right_next) in &right.edges {
                let nodes = (*left_next.min(right_next), *left_next.max(right_next));
                if let Some(byte) = left_bytes.shared_with(*right_bytes).filter(|_| seen.insert(nodes)) {
                    visits.push(NodePair { nodes, before: at, byte });
                }
            }
        }
        at += 1;
    }
}

fn text_of(visits: &[NodePair], mut at: usize) -> String {
    let mut bytes = Vec::new();
    while at != 0 {
        bytes.push(visits[at].byte);
        at = visits[at].before;
    }
    bytes.reverse();
    item_text(&bytes)
}
