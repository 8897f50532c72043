//! The items of one kind that have been seen. Whole items are compared, never hashes alone.
//!
//! A backlog looks up millions of items a second among more than the processor's caches hold, so the time goes on
//! waiting for memory. Hence each item is stored small, and a whole list's items are fetched before any is compared.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::rules::keyspace::KeyList;

/// An entry is a flag for whether its item has come again, the length of its text in two bytes, and the text.
const HEADER: usize = 3;
/// About what an entry takes in the table.
const START_BYTES: usize = 8;

pub struct Seen {
    /// What the items start with, which isn't stored.
    lead: Vec<u8>,
    entries: Vec<u8>,
    /// Where each entry starts.
    starts: HashTable<u32>,
    hasher: RandomState,
}

fn text_at(entries: &[u8], start: usize) -> &[u8] {
    let length = u16::from_le_bytes([entries[start + 1], entries[start + 2]]);
    &entries[start + HEADER..][..length.into()]
}

impl Seen {
    pub fn new(lead: &[u8]) -> Self {
        Self { lead: lead.into(), entries: Vec::new(), starts: HashTable::new(), hasher: RandomState::default() }
    }

    pub fn size(&self) -> usize {
        self.entries.len() + self.starts.len() * START_BYTES
    }

    /// Gives the items that are new, and hands the others to `repeated`. One that can't be stored is always new.
    pub fn sift(&mut self, items: &KeyList, mut repeated: impl FnMut(&[u8])) -> KeyList {
        if self.starts.len() + items.len() > self.starts.capacity() {
            self.index(self.starts.len() + items.len());
        }
        let Self { lead, entries, starts, hasher } = self;
        let hashes = Vec::from_iter(items.iter().map(|item| hasher.hash_one(item.get(lead.len()..).unwrap_or(item))));
        // No read in these two passes depends on the one before it, so their waits overlap.
        let likely = Vec::from_iter(hashes.iter().map(|hash| starts.find(*hash, |_| true).map_or(0, |start| *start)));
        let byte = |at: u32| entries.get(at as usize).copied().unwrap_or_default();
        std::hint::black_box(likely.iter().fold(0, |sum, start| sum ^ byte(*start) ^ byte(*start + 32)));

        let mut new = KeyList::default();
        for (item, hash) in items.iter().zip(hashes) {
            let Some(text) = item.strip_prefix(&lead[..]).filter(|text| text.len() <= u16::MAX.into()) else {
                new.push(item);
                continue;
            };
            let stored = |start: &u32| text_at(entries, *start as usize);
            match starts.entry(hash, |start| stored(start) == text, |start| hasher.hash_one(stored(start))) {
                Entry::Occupied(start) => {
                    entries[*start.get() as usize] = true.into();
                    repeated(item);
                }
                Entry::Vacant(vacant) => {
                    vacant.insert(u32::try_from(entries.len()).expect("callers cap the size far below this"));
                    let [low, high] = (text.len() as u16).to_le_bytes();
                    entries.extend_from_slice(&[false.into(), low, high]);
                    entries.extend_from_slice(text);
                    new.push(item);
                }
            }
        }
        new
    }

    /// Keeps only the items that have come again since it was last thinned.
    pub fn thin(&mut self) {
        // It is likely to need as much room again, but no more.
        self.entries.shrink_to_fit();
        let (mut start, mut kept) = (0, 0);
        while start < self.entries.len() {
            let size = HEADER + text_at(&self.entries, start).len();
            if std::mem::take(&mut self.entries[start]) != 0 {
                self.entries.copy_within(start..start + size, kept);
                kept += size;
            }
            start += size;
        }
        self.entries.truncate(kept);
        self.index(self.starts.len());
    }

    /// Whether most of its memory is left over from a busier time.
    pub fn is_oversized(&self) -> bool {
        self.entries.capacity() >= 16 * self.entries.len() || self.starts.capacity() >= 16 * self.starts.len()
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.starts.clear();
    }

    /// Makes the table afresh, with room for `count` items. If it grew by itself, it would read the entries out of order.
    fn index(&mut self, count: usize) {
        let Self { entries, starts, hasher, .. } = self;
        let hash = |start: &u32| hasher.hash_one(text_at(entries, *start as usize));
        *starts = HashTable::with_capacity(count);
        let mut start = 0;
        while (start as usize) < entries.len() {
            starts.insert_unique(hash(&start), start, hash);
            start += (HEADER + text_at(entries, start as usize).len()) as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_through_growth_thinning_and_clearing() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut seen, mut has_come_again) = (Seen::new(b"k:"), BTreeMap::new());
        for round in 1..400 {
            let items = (0..random.usize(..200)).map(|_| format!("k:{}", "7".repeat(random.usize(..300))));
            let items = KeyList::from_iter(items.chain([format!("k:{round}")]));
            let is_new = |item: &&[u8]| !*has_come_again.entry(item.to_vec()).and_modify(|it| *it = true).or_default();
            let (expected, mut repeats) = (KeyList::from_iter(items.iter().filter(is_new)), 0);
            assert_eq!(seen.sift(&items, |_| repeats += 1), expected);
            assert_eq!(repeats, items.len() - expected.len());
            match random.u8(..10) {
                0 => (_, _) = (seen.clear(), has_come_again.clear()),
                1..4 => (_, _) = (seen.thin(), has_come_again.retain(|_, again| std::mem::take(again))),
                _ => {}
            }
        }
    }

    #[test]
    fn an_item_that_can_not_be_stored_is_never_taken_for_another() {
        let long = format!("k:1{}", "0".repeat(1 << 16));
        let (mut seen, others) = (Seen::new(b"k:"), KeyList::from_iter(["j:1", "1", &long, &long]));
        seen.sift(&KeyList::from_iter(["k:1"]), |_| {});
        assert_eq!(seen.sift(&others, |_| {}), others);
    }
}
