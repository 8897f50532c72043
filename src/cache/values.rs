//! Reads many cached values, a few at a time, so that neither Redis nor our memory feels their size.

use std::collections::VecDeque;

use redis::{Cmd, Value};

use super::{Error, Inspector};
use crate::rules::cached::MAX_VALUE;

/// One pipeline fetches this much, or one longer value.
const PIPELINE_BYTES: usize = 256 << 10;
const PIPELINE_VALUES: usize = 500;

#[derive(Debug, PartialEq, Eq)]
pub enum Stored {
    Missing,
    Bytes(Vec<u8>),
    /// Of another Redis type, or longer than [`MAX_VALUE`].
    Unreadable,
}

/// A key, and the field if the value is in a hash.
pub type Location<'a> = (&'a [u8], Option<&'a [u8]>);

pub struct Values<'a> {
    inspector: &'a Inspector,
    unread: &'a [Location<'a>],
    /// Those of the first few of `unread`.
    lengths: Vec<usize>,
    read: VecDeque<Stored>,
}

impl Inspector {
    /// Each value is read after this call, by STRLEN and GET, or HSTRLEN and HGET.
    pub fn values<'a>(&'a self, locations: &'a [Location<'a>]) -> Values<'a> {
        Values { inspector: self, unread: locations, lengths: Vec::new(), read: VecDeque::new() }
    }
}

impl Values<'_> {
    /// The value at the next location, or `Missing` past the last. A refusal by an ACL is an error.
    pub async fn next(&mut self) -> Result<Stored, Error> {
        if self.read.is_empty() {
            self.fetch().await?;
        }
        Ok(self.read.pop_front().unwrap_or(Stored::Missing))
    }

    async fn fetch(&mut self) -> Result<(), Error> {
        if self.lengths.is_empty() {
            let lengths = self.ask("STRLEN", &self.unread[..self.unread.len().min(PIPELINE_VALUES)]).await?;
            let length = |reply| if let Value::Int(length) = reply { length as usize } else { usize::MAX };
            self.lengths = lengths.into_iter().map(length).collect();
        }
        let (mut count, mut bytes) = (0, 0);
        while count < self.lengths.len() && bytes < PIPELINE_BYTES {
            bytes += Some(self.lengths[count]).filter(|length| *length <= MAX_VALUE).unwrap_or(0);
            count += 1;
        }
        // A length of 0 may be that of an empty value, so those are fetched too.
        let wanted = Vec::from_iter((0..count).filter(|at| self.lengths[*at] <= MAX_VALUE).map(|at| self.unread[at]));
        let mut replies = self.ask("GET", &wanted).await?.into_iter();
        let stored = |length| match (length <= MAX_VALUE).then(|| replies.next()).flatten() {
            Some(Value::Nil) => Stored::Missing,
            Some(Value::BulkString(bytes)) if bytes.len() <= MAX_VALUE => Stored::Bytes(bytes),
            _ => Stored::Unreadable,
        };
        self.read.extend(self.lengths.drain(..count).map(stored));
        self.unread = &self.unread[count..];
        Ok(())
    }

    async fn ask(&self, name: &str, locations: &[Location<'_>]) -> Result<Vec<Value>, Error> {
        let for_field = format!("H{name}");
        let command = |(key, field): &Location| {
            Cmd::new().arg(if field.is_some() { &for_field } else { name }).arg(key).arg(field).take()
        };
        self.inspector.read(&Vec::from_iter(locations.iter().map(command))).await
    }
}
