//! A map whose values have numbers, for timers to name. It grows without reading its keys again, which would hold up
//! the deletes on this thread for tens of milliseconds.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

pub struct Table<T> {
    /// Each key's short hash, and its number.
    numbers: HashTable<(u32, u32)>,
    slots: Vec<Option<(Box<[u8]>, T)>>,
    free: Vec<u32>,
    hasher: RandomState,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { numbers: HashTable::new(), slots: Vec::new(), free: Vec::new(), hasher: RandomState::default() }
    }
}

/// The table uses both a hash's lowest bits and its highest.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<T> Table<T> {
    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    pub fn find(&self, key: &[u8]) -> Option<u32> {
        let hash = self.hash(key);
        let is_same = |number: u32| self.slots[number as usize].as_ref().is_some_and(|(other, _)| **other == *key);
        self.numbers.find(spread(hash), |(other, number)| *other == hash && is_same(*number)).map(|found| found.1)
    }

    pub fn get_mut(&mut self, number: u32) -> (&[u8], &mut T) {
        let (key, value) = self.slots[number as usize].as_mut().expect("the number is in use");
        (key, value)
    }

    /// The key must be new.
    pub fn insert(&mut self, key: &[u8], value: T) -> u32 {
        let number = self.free.pop().unwrap_or_else(|| {
            // Room that isn't used takes no memory, while each growth holds the slots twice over.
            if self.slots.len() == self.slots.capacity() {
                self.slots.reserve(7 * self.slots.len());
            }
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.slots[number as usize] = Some((key.into(), value));
        let hash = self.hash(key);
        self.numbers.insert_unique(spread(hash), (hash, number), |(hash, _)| spread(*hash));
        number
    }

    pub fn remove(&mut self, number: u32) -> T {
        let (key, value) = self.slots[number as usize].take().expect("the number is in use");
        let found = self.numbers.find_entry(spread(self.hash(&key)), |(_, other)| *other == number);
        found.expect("every key has a number").remove();
        self.free.push(number);
        value
    }
}
