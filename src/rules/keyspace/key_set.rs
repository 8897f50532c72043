//! An add-only set of byte strings that costs little more than their bytes.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::KeyList;

#[derive(Default)]
pub struct KeySet {
    keys: KeyList,
    table: HashTable<u32>,
    hasher: RandomState,
}

impl KeySet {
    /// Returns the key's number if it is new.
    pub fn insert(&mut self, key: &[u8]) -> Option<u32> {
        let Self { keys, table, hasher } = self;
        let is_same = |number: &u32| keys.get(*number as usize) == key;
        let rehash = |number: &u32| hasher.hash_one(keys.get(*number as usize));
        let Entry::Vacant(vacant) = table.entry(hasher.hash_one(key), is_same, rehash) else { return None };
        let number = u32::try_from(keys.len()).expect("callers cap their memory far below this");
        vacant.insert(number);
        keys.push(key);
        Some(number)
    }

    pub fn number_of(&self, key: &[u8]) -> Option<u32> {
        self.table.find(self.hasher.hash_one(key), |number| self.keys.get(*number as usize) == key).copied()
    }

    pub fn keys(&self) -> &KeyList {
        &self.keys
    }

    pub fn into_keys(self) -> KeyList {
        self.keys
    }

    pub fn allocated(&self) -> usize {
        self.keys.allocated() + self.table.allocation_size()
    }
}
