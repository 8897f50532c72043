//! A set of entries: a shape, and a value for each of its bound parts.

use std::fmt;
use std::sync::Arc;

use super::item::FIELD_WORD;
use super::{Accepts, KeyList, Piece, Shape, Wildcard};

/// Ends each bound value. Values are UTF-8, in which this byte never occurs.
pub(super) const VALUE_END: u8 = 0xFF;
/// Past this many keys, finding those that exist is cheaper than trying each.
const MAX_EXACT_KEYS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub shape: Arc<Shape>,
    /// The bound parts' text in template order, the key's and then the field's, and last the held values.
    /// Each is written by [`Pattern::push_value`].
    pub values: Vec<u8>,
}

impl Pattern {
    /// Appends one bound value, which must be UTF-8.
    pub fn push_value(values: &mut Vec<u8>, value: &[u8]) {
        values.extend_from_slice(value);
        values.push(VALUE_END);
    }

    pub fn split_values(values: &[u8]) -> impl Iterator<Item = &[u8]> {
        values.split(|byte| *byte == VALUE_END)
    }
}

impl Shape {
    /// A pattern's values for its [key half](Self::key_half), and the rest.
    pub fn split<'v>(&self, values: &'v [u8]) -> (&'v [u8], &'v [u8]) {
        values.split_at(self.stem(values, 0).len())
    }

    /// A pattern's values for its key, and the first `held` of those that an entry must hold.
    pub fn stem<'v>(&self, values: &'v [u8], held: usize) -> &'v [u8] {
        let bound = self.pieces().iter().filter(|piece| **piece == Piece::Bound).count();
        &values[..memchr::memchr_iter(VALUE_END, values).take(bound + held).last().map_or(0, |end| end + 1)]
    }

    /// A pattern's keys, if they needn't be searched for: each part is bound, or lists its values.
    pub fn exact_keys(&self, values: &[u8]) -> Option<KeyList> {
        let (mut keys, mut values) = (vec![Vec::new()], Pattern::split_values(values));
        for piece in self.pieces() {
            let texts: Vec<&[u8]> = match piece {
                Piece::Literal(text) => vec![text.as_bytes()],
                Piece::Bound => vec![values.next().unwrap_or_default()],
                Piece::Open(Wildcard { accepts: Accepts::Listed(listed), given })
                    if keys.len() * (listed.len() + given.len()) <= MAX_EXACT_KEYS =>
                {
                    listed.iter().chain(given).map(String::as_bytes).collect()
                }
                Piece::Open(_) => return None,
            };
            keys = keys.iter().flat_map(|key| texts.iter().map(move |text| [&key[..], text].concat())).collect();
        }
        Some(keys.into_iter().collect())
    }

    /// A pattern's keys as Redis's glob. It may match more than they: a `*` takes any text.
    pub fn glob(&self, values: &[u8]) -> Vec<u8> {
        let (mut glob, mut values) = (Vec::new(), Pattern::split_values(values));
        for piece in self.pieces() {
            match piece {
                Piece::Literal(text) => glob.extend(escape_glob(text.as_bytes())),
                Piece::Bound => glob.extend(escape_glob(values.next().unwrap_or_default())),
                Piece::Open(_) => glob.push(b'*'),
            }
        }
        glob
    }
}

/// The glob that matches just this text.
pub fn escape_glob(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().flat_map(|byte| br"*?[]\".contains(byte).then_some(b'\\').into_iter().chain([*byte]))
}

/// As mapping tests spell it: `*` for an open part, `**` for one of type `any`.
impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut values = Self::split_values(&self.values).map(String::from_utf8_lossy);
        let mut write_pieces = |f: &mut fmt::Formatter<'_>, shape: &Shape| {
            shape.pieces().iter().try_for_each(|piece| match piece {
                Piece::Literal(text) => f.write_str(text),
                Piece::Bound => f.write_str(&values.next().unwrap_or_default()),
                Piece::Open(Wildcard { accepts: Accepts::Any, .. }) => f.write_str("**"),
                Piece::Open(_) => f.write_str("*"),
            })
        };
        write_pieces(f, &self.shape)?;
        if let Some(field) = self.shape.field() {
            f.write_str(FIELD_WORD)?;
            write_pieces(f, field)?;
        }
        if !self.shape.held().is_empty() {
            f.write_str(" holding")?;
        }
        self.shape.held().iter().zip(values).try_for_each(|(held, value)| write!(f, " {}={value}", held.name))
    }
}
