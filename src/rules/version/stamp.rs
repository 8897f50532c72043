//! What a key's latest event says of it.

use std::cmp::Ordering;

use super::Version;
use crate::rules::key_list::KeyList;

/// What an event did to the row behind a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    Written,
    Created,
    Deleted,
    /// The row may have left this key: the key comes from an update's old row, or the event has no version.
    #[default]
    MayBeGone,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// With none, the event starts no recheck. It can still [advance](Self::advance) an earlier stamp.
    pub version: Option<Version>,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Absent,
    Fresh,
    Stale,
    Unreadable,
}

impl Freshness {
    pub fn name(self) -> &'static str {
        ["absent", "fresh", "stale", "unreadable"][self as usize]
    }
}

impl Stamp {
    /// Takes in the key's next event. A lower version came out of order, unless the row may have been created anew.
    pub fn advance(&mut self, later: &Self) {
        let keeps_version = match (self.effect, later.effect, &later.version) {
            (_, Effect::Created, _) => false,
            (Effect::Deleted, effect, None) => effect == Effect::Deleted,
            (_, _, None) => true,
            (Effect::Deleted | Effect::MayBeGone, ..) => false,
            (_, _, Some(next)) => {
                self.version.as_ref().and_then(|known| known.compare(next)) == Some(Ordering::Greater)
            }
        };
        self.effect = later.effect;
        if !keeps_version {
            self.version.clone_from(&later.version);
        }
    }
}

/// Keys with their stamps, in record order.
#[derive(Clone, Debug, Default)]
pub struct Stamps {
    keys: KeyList,
    stamps: Vec<Stamp>,
}

impl Stamps {
    pub fn push(&mut self, key: &[u8], stamp: &Stamp) {
        match self.stamps.last_mut() {
            // An update's old row and its new one mostly give the same key.
            Some(last)
                if last.effect == Effect::MayBeGone
                    && last.version == stamp.version
                    && self.keys.get(self.keys.len() - 1) == key =>
            {
                last.effect = stamp.effect;
            }
            _ => {
                self.keys.push(key);
                self.stamps.push(stamp.clone());
            }
        }
    }

    pub fn append(&mut self, other: &Self) {
        self.keys.append(&other.keys);
        self.stamps.extend_from_slice(&other.stamps);
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &Stamp)> {
        self.keys.iter().zip(&self.stamps)
    }

    pub fn len(&self) -> usize {
        self.stamps.len()
    }

    pub fn is_empty(&self) -> bool {
        self.stamps.is_empty()
    }

    pub fn size(&self) -> usize {
        self.keys.size() + size_of_val(self.stamps.as_slice())
    }
}
