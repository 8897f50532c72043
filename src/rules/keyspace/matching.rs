//! Matches keys against a shape, and decides about one with more colons than its template: the namespace's own,
//! someone else's, or in doubt.

use memchr::memmem;
use smallvec::SmallVec;

use super::pattern::VALUE_END;
use super::wildcard::Stretch;
use super::{Accepts, Pattern, Piece, Shape, Wildcard};

/// What to do about keys that patterns spare for their colons.
pub const SPARED_CURE: &str = "if such keys belong to the namespace, give the part that holds the colon the type \
    `any`; if they are someone else's, add `allow: [foreign-keys]`";

/// How many ways of splitting one key are tried before [`Shape::each_binding`] gives up. Each costs a pass over the key,
/// so a key of many kilobytes gets fewer.
const MOST_SPLITS: usize = 4096;
const FEWEST_SPLITS: usize = 32;
/// A UUID or a listed value is the longest text that needs a start further back than the nearest.
const STARTS_TRIED: usize = 64;

/// How well a key matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    /// Only if an open part swallowed a colon, and nothing says whose the key is. It is spared, and reported.
    AcrossColon,
    Yes,
}

/// How well a key matches, before other namespaces have their say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    No,
    AcrossColon,
    /// Text parts hold colons, between a bound part and an end that can't be mistaken.
    Pinned,
    Exact,
}

/// What text an open part takes.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Expected,
    Matching,
    /// What matches, or would if it ended at its first colon.
    UpToColon,
    Anything,
}

impl Shape {
    /// Matches `key`, with bound parts given by `values` as [`Pattern::values`] holds them: empty
    /// for a shape whose parts are all open.
    pub fn fit(&self, values: &[u8], key: &[u8]) -> Fit {
        let first_bound = self.pieces().iter().position(|piece| *piece == Piece::Bound);
        self.judge(self.reach(values, key, first_bound), key)
    }

    /// For a shape whose parts are all open: matches `key` as a pattern that binds the key's own first part would.
    pub fn fit_whole(&self, key: &[u8]) -> Fit {
        self.judge(self.whole_reach(key), key)
    }

    fn whole_reach(&self, key: &[u8]) -> Reach {
        self.reach(&[], key, self.pieces().iter().position(|piece| matches!(piece, Piece::Open(_))))
    }

    /// Gives the other declared templates their say.
    fn judge(&self, reach: Reach, key: &[u8]) -> Fit {
        let is_foreign = |other: &Self| other.namespace() != self.namespace();
        let declared = self.colons.declared.0.starting(key);
        let mut others = declared.filter(|other| is_foreign(other) || other.colons.layout != self.colons.layout);
        match reach {
            Reach::Exact => Fit::Yes,
            Reach::Pinned if !others.any(|other| is_foreign(other) && other.whole_reach(key) == Reach::Exact) => {
                Fit::Yes
            }
            Reach::AcrossColon if others.all(|other| other.whole_reach(key) < Reach::Pinned) => Fit::AcrossColon,
            _ => Fit::No,
        }
    }

    /// `first_bound` is the piece that pins those after it.
    fn reach(&self, values: &[u8], key: &[u8], first_bound: Option<usize>) -> Reach {
        let is_pinned = |first_bound: usize| {
            self.reaches_end(values, key, |index, wildcard| match wildcard.accepts {
                Accepts::Text if index > first_bound => Takes::Anything,
                _ if index + 1 == self.pieces().len() => Takes::Expected,
                _ => Takes::Matching,
            })
        };
        if !key.starts_with(self.prefix().as_bytes()) {
            Reach::No
        } else if self.reaches_end(values, key, |_, _| Takes::Matching) {
            Reach::Exact
        } else if self.colons.are_foreign || !self.reaches_end(values, key, |_, _| Takes::UpToColon) {
            Reach::No
        } else if self.colons.has_pinned_end && first_bound.is_some_and(is_pinned) {
            Reach::Pinned
        } else {
            Reach::AcrossColon
        }
    }

    /// Follows every position that the pieces so far can reach, so no key makes it backtrack.
    fn reaches_end(&self, values: &[u8], key: &[u8], takes: impl Fn(usize, &Wildcard) -> Takes) -> bool {
        let mut values = Pattern::split_values(values);
        let mut reached = SmallVec::<[usize; 8]>::from_slice(&[0]);
        for (index, piece) in self.pieces().iter().enumerate() {
            let text = match piece {
                Piece::Literal(text) => text.as_bytes(),
                Piece::Bound => values.next().unwrap_or_default(),
                Piece::Open(wildcard) => {
                    let Some(&first) = reached.first() else { return false };
                    let is_end = end_test(key, &reached, wildcard, takes(index, wildcard));
                    reached = self.ends(index, key, first).filter(is_end).collect();
                    continue;
                }
            };
            reached.retain_mut(|at| key[*at..].starts_with(text).then(|| *at += text.len()).is_some());
        }
        reached.last() == Some(&key.len())
    }

    /// The positions from `start` on at which the part at `index` can end.
    fn ends<'a>(&'a self, index: usize, key: &'a [u8], start: usize) -> impl Iterator<Item = usize> + 'a {
        let following = match self.pieces().get(index + 1) {
            Some(Piece::Literal(text)) => text.as_bytes(),
            _ => b"",
        };
        let mut from = if index + 1 == self.pieces().len() { key.len() } else { start };
        std::iter::from_fn(move || {
            let rest = key.get(from..)?;
            let end = from
                + match following {
                    [byte] => memchr::memchr(*byte, rest)?,
                    _ => memmem::find(rest, following)?,
                };
            from = end + 1;
            Some(end)
        })
    }

    /// Calls `visit` with the values of each pattern of this shape that may match `key`, so that one hash lookup
    /// stands in for trying every pattern; [`Self::fit`] then decides. Returns false if the key splits in too many
    /// ways to list them all.
    pub fn each_binding(&self, key: &[u8], scratch: &mut Vec<u8>, mut visit: impl FnMut(&[u8])) -> bool {
        scratch.clear();
        let budget = (MOST_SPLITS / (1 + key.len() / 1024)).max(FEWEST_SPLITS);
        let mut search = Search { shape: self, key, values: scratch, budget, visit: &mut visit };
        search.from(0, 0);
        search.budget > 0
    }
}

/// Tells whether a part that begins at one of `starts` can end at a position. Ask in rising order.
fn end_test<'a>(
    key: &'a [u8],
    starts: &'a [usize],
    wildcard: &'a Wildcard,
    takes: Takes,
) -> impl FnMut(&usize) -> bool {
    let mut stretches = Stretches { key, starts, scanned: starts[0], last_colon: None, last_non_digit: None };
    let free_from = match takes {
        Takes::Anything => Some(0),
        Takes::UpToColon => {
            let mut stretches = stretches;
            let mut colons = memchr::memchr_iter(b':', key).skip_while(|colon| *colon < starts[0]);
            colons.find(|colon| stretches.ending_at(*colon).any(|text| !text.has_colon && text.is_matched_by(wildcard)))
        }
        Takes::Expected | Takes::Matching => None,
    };
    let is_taken = move |text: Stretch| match takes {
        Takes::Expected => text.is_expected_by(wildcard),
        _ => text.is_matched_by(wildcard),
    };
    move |&end| free_from.is_some_and(|from| end >= from) || stretches.ending_at(end).any(is_taken)
}

/// The stretches of a key from some starts to ever later ends. Each byte is scanned once, however many hold it.
#[derive(Clone, Copy)]
struct Stretches<'a> {
    key: &'a [u8],
    starts: &'a [usize],
    scanned: usize,
    last_colon: Option<usize>,
    last_non_digit: Option<usize>,
}

impl<'a> Stretches<'a> {
    fn ending_at(&mut self, end: usize) -> impl Iterator<Item = Stretch<'a>> + use<'a> {
        let from = std::mem::replace(&mut self.scanned, end);
        let last = |is_it: fn(&u8) -> bool| self.key[from..end].iter().rposition(is_it).map(|at| from + at);
        self.last_colon = last(|byte| *byte == b':').or(self.last_colon);
        self.last_non_digit = last(|byte| !byte.is_ascii_digit()).or(self.last_non_digit);
        let Self { key, starts, last_colon, last_non_digit, .. } = *self;
        let starts = &starts[..starts.partition_point(|start| *start <= end)];
        starts.iter().rev().take(STARTS_TRIED).map(move |&start| Stretch {
            text: &key[start..end],
            has_colon: last_colon >= Some(start),
            has_only_digits_after_first: last_non_digit <= Some(start),
        })
    }
}

struct Search<'a, Visit> {
    shape: &'a Shape,
    key: &'a [u8],
    values: &'a mut Vec<u8>,
    budget: usize,
    visit: &'a mut Visit,
}

impl<Visit: FnMut(&[u8])> Search<'_, Visit> {
    fn from(&mut self, index: usize, start: usize) {
        let (shape, key) = (self.shape, self.key);
        let wildcard = match shape.pieces().get(index) {
            None if start == key.len() => return (self.visit)(self.values),
            Some(Piece::Literal(text)) if key[start..].starts_with(text.as_bytes()) => {
                return self.from(index + 1, start + text.len());
            }
            None | Some(Piece::Literal(_)) => return,
            Some(Piece::Bound) => None,
            Some(Piece::Open(wildcard)) => Some(wildcard),
        };
        for end in shape.ends(index, key, start) {
            if self.budget == 0 {
                return;
            }
            self.budget -= 1;
            let text = &key[start..end];
            let up_to_colon = || &text[..memchr::memchr(b':', text).unwrap_or(text.len())];
            match wildcard {
                Some(wildcard) if wildcard.matches(up_to_colon()) || wildcard.matches(text) => {
                    self.from(index + 1, end)
                }
                Some(_) => {}
                None if text.contains(&VALUE_END) => return,
                None => {
                    let kept = self.values.len();
                    Pattern::push_value(self.values, text);
                    self.from(index + 1, end);
                    self.values.truncate(kept);
                }
            }
        }
    }
}
