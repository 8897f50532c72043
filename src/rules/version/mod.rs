//! Versions: numbers and instants that compare by value, however an event or a cached entry spells them.

mod stamp;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::fmt;

use jiff::Timestamp;
use num_bigint::BigInt;

use super::decimal::{self, MAX_DIGITS};
use super::decode::{Kind, Node, mongo};
use super::time::{Instant, TimeUnit};
pub use stamp::{Effect, Freshness, Stamp, Stamps};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(Value);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Value {
    /// Its digits, and how many of them follow the point.
    Number(i64, i16),
    LongNumber(Box<BigInt>, i16),
    /// An [`Instant`], in fields that pack with the enum's tag.
    Instant(i64, i32, TimeUnit),
    Unreadable,
}

impl Version {
    /// Text that is neither a number nor an instant gives a version that compares with none.
    pub fn parse(text: &str) -> Self {
        let value = text.parse().ok().map(|whole| Value::Number(whole, 0)).or_else(|| parse_decimal(text));
        value.map_or_else(|| Self::at(Instant::of_text(text)), Self)
    }

    /// None if there is no value.
    pub(super) fn of(value: Node) -> Option<Self> {
        let node = value.plain();
        Some(match (mongo::time(value), node.kind()) {
            (Some(("", _)), _) | (_, Kind::Null) => return None,
            _ if node.is_placeholder() => return None,
            (Some((count, Some(unit))), _) => Self::at(Instant::of_count(count, unit)),
            (Some((text, None)), _) => Self::parse(text),
            (None, Kind::List) => {
                Self::at(Instant::of_list(&node.children().take(8).map(|item| item.text()).collect::<Vec<_>>()))
            }
            _ => Self(Value::Unreadable),
        })
    }

    fn at(instant: Option<Instant>) -> Self {
        let packed = |Instant { at, precision }| Value::Instant(at.as_second(), at.subsec_nanosecond(), precision);
        Self(instant.map_or(Value::Unreadable, packed))
    }

    pub fn is_readable(&self) -> bool {
        self.0 != Value::Unreadable
    }

    /// None if they can't be compared. Instants compare at the coarser of their precisions, so this is no total order.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self.instant().zip(other.instant()), &self.0, &other.0) {
            (Some((ours, theirs)), ..) => Some(ours.compare(theirs)),
            (_, Value::Number(ours, scale), Value::Number(theirs, other)) if scale == other => Some(ours.cmp(theirs)),
            _ => {
                let (ours, theirs) = (self.number()?, other.number()?);
                let most = ours.1.max(theirs.1);
                let aligned = |(digits, scale): (BigInt, i16)| digits * BigInt::from(10).pow((most - scale) as u32);
                Some(aligned(ours).cmp(&aligned(theirs)))
            }
        }
    }

    fn instant(&self) -> Option<Instant> {
        match self.0 {
            Value::Instant(seconds, nanos, precision) => {
                Some(Instant { at: Timestamp::new(seconds, nanos).ok()?, precision })
            }
            Value::Number(digits, scale) => Instant::of_epoch(digits, scale),
            _ => None,
        }
    }

    fn number(&self) -> Option<(BigInt, i16)> {
        match &self.0 {
            Value::Number(digits, scale) => Some(((*digits).into(), *scale)),
            Value::LongNumber(digits, scale) => Some((BigInt::clone(digits), *scale)),
            _ => None,
        }
    }
}

fn parse_decimal(text: &str) -> Option<Value> {
    let (sign, digits, scale) = decimal::parse(text)?;
    let is_short = digits.len() <= MAX_DIGITS && scale.unsigned_abs() <= MAX_DIGITS as u64;
    let (digits, scale) = is_short.then(|| ([sign, &digits].concat(), scale as i16))?;
    Some(match digits.parse() {
        Ok(digits) => Value::Number(digits, scale),
        Err(_) => Value::LongNumber(Box::new(digits.parse().ok()?), scale),
    })
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.number(), self.instant()) {
            (Some((digits, scale)), _) => f.write_str(&decimal::spell(&digits, scale.into())),
            (None, Some(instant)) => instant.at.fmt(f),
            (None, None) => f.write_str("unreadable"),
        }
    }
}
