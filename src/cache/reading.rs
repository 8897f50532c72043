//! Turns a cached value into what it holds. The value itself goes no further than this.

use std::sync::Arc;

use super::Stored;
use super::patterns::{Holdings, Reading};
use crate::rules::cached::{Cached, ValueReader};
use crate::rules::keyspace::{Held, Shape};
use crate::task::blocking;

/// A longer value is parsed on another thread, so that deletes don't wait for it.
const LONGEST_INLINE: usize = 256 << 10;

pub struct Reader {
    names: Vec<Arc<Held>>,
    values: ValueReader,
}

impl Reader {
    /// It reads the held values that these shapes name.
    pub fn new<'a>(shapes: impl IntoIterator<Item = &'a Arc<Shape>>) -> Self {
        let mut names = Vec::new();
        for name in shapes.into_iter().flat_map(|shape| shape.held()) {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
        Self { values: ValueReader::new(&names, None), names }
    }

    pub async fn read(&mut self, stored: Stored) -> Reading {
        match stored {
            Stored::Missing => Reading::Nothing,
            Stored::Unreadable => Reading::Unreadable,
            Stored::Bytes(bytes) if bytes.len() <= LONGEST_INLINE => self.parse(bytes),
            Stored::Bytes(bytes) => {
                let mut reader = Self { values: ValueReader::new(&self.names, None), names: self.names.clone() };
                blocking(move || reader.parse(bytes)).await
            }
        }
    }

    fn parse(&mut self, bytes: Vec<u8>) -> Reading {
        match self.values.read(&bytes) {
            Cached::Lease => Reading::Lease(bytes),
            Cached::Unreadable => Reading::Unreadable,
            Cached::Null => Reading::Nothing,
            Cached::Value(contents) => Reading::Value(Holdings(
                self.names.iter().map(|name| (name.clone(), contents.held(name).clone())).collect(),
            )),
        }
    }
}
