//! How a mark is stored in the witness.

use crate::topics::Partition;

/// Stands in place of a topic's id while a gap is being healed, so that whoever reads it heals too.
pub const GAP: &str = "gap";
const NO_ID: &str = "-";
const PAIRED: &str = "paired";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    /// None vouches for nothing.
    pub offset: Option<i64>,
    /// In epoch milliseconds.
    pub written_at: i64,
    pub topic_id: Option<String>,
    /// False in version 1 of the witness, which has one mark for a partition.
    pub is_paired: bool,
}

impl Mark {
    pub fn encode(&self) -> String {
        let (offset, topic_id) = (self.offset.unwrap_or(-1), self.topic_id.as_deref().unwrap_or(NO_ID));
        format!("{offset} {} {topic_id} {}", self.written_at, if self.is_paired { PAIRED } else { "" })
    }

    pub fn decode(text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        let (offset, written_at): (i64, _) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        let topic_id = words.next().filter(|id| *id != NO_ID).map(str::to_owned);
        Some(Self {
            offset: (offset >= 0).then_some(offset),
            written_at,
            topic_id,
            is_paired: words.next() == Some(PAIRED),
        })
    }
}

/// A partition's two marks, in the order of its [`fields`].
pub type Marks = [Option<Mark>; 2];

pub fn fields(partition: &Partition) -> [String; 2] {
    [partition.to_string(), format!("{partition}:2")]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_marks_are_read() {
        let mark =
            |offset, id: Option<&str>| Mark { offset, written_at: 7, topic_id: id.map(Into::into), is_paired: false };
        assert_eq!(Mark::decode("120 7 k3Q"), Some(mark(Some(120), Some("k3Q"))));
        assert_eq!(Mark::decode("120 7"), Some(mark(Some(120), None)));
        assert_eq!(Mark::decode("-1 7 gap"), Some(mark(None, Some(GAP))));
    }
}
