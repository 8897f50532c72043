//! What a cluster node says of itself, which is the only view of its slots that is never stale.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::{Address, Connection, Error, is_forbidden};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub id: String,
    /// Rises when the node takes a slot over.
    pub epoch: String,
    slots: Vec<RangeInclusive<u16>>,
    importing: Vec<u16>,
    /// Slots on their way out, each with its destination's id.
    migrating: BTreeMap<u16, String>,
    /// The address of every node that this one knows, by id.
    peers: BTreeMap<String, Address>,
}

impl Node {
    /// None if the server forbids CLUSTER NODES.
    pub async fn ask(connection: &Connection) -> Result<Option<Self>, Error> {
        match connection.query::<String>(redis::cmd("CLUSTER").arg("NODES")).await? {
            Ok(text) => Ok(Self::parse(&text, &connection.address)),
            Err(error) if is_forbidden(error.code()) => Ok(None),
            Err(error) => Err(Error::at(&connection.address, error)),
        }
    }

    pub fn parse(text: &str, from: &Address) -> Option<Self> {
        let mut node = Self::default();
        for line in text.lines() {
            let fields: Vec<_> = line.split(' ').collect();
            let [id, endpoint, flags, _, _, _, epoch, _, slots @ ..] = &fields[..] else { return None };
            // `ip:port@bus,hostname`. Where this node goes by a name, so do its peers, and their certificates may too.
            let peer = Address::announced(endpoint.split('@').next()?, from)?;
            let name = endpoint.split(',').nth(1).filter(|_| !from.is_ip());
            node.peers.insert((*id).to_owned(), peer.beside(name.unwrap_or_default(), peer.port));
            if !flags.split(',').any(|flag| flag == "myself") {
                continue;
            }
            (node.id, node.epoch) = ((*id).to_owned(), (*epoch).to_owned());
            for entry in slots.iter().map(|entry| entry.trim_matches(['[', ']'])) {
                if let Some((slot, to)) = entry.split_once("->-") {
                    node.migrating.insert(slot.parse().ok()?, to.to_owned());
                } else if let Some((slot, _)) = entry.split_once("-<-") {
                    node.importing.push(slot.parse().ok()?);
                } else {
                    let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
                    node.slots.push(first.parse().ok()?..=last.parse().ok()?);
                }
            }
        }
        Some(node)
    }

    pub fn owned(&self) -> impl Iterator<Item = u16> {
        self.slots.iter().cloned().flatten()
    }

    pub fn owned_count(&self) -> usize {
        self.slots.iter().map(ExactSizeIterator::len).sum()
    }

    pub fn owns(&self, slot: u16) -> bool {
        let after = self.slots.partition_point(|range| *range.start() <= slot);
        self.slots[..after].last().is_some_and(|range| range.contains(&slot))
    }

    /// Whether keys of this slot may be arriving here, with none leaving.
    pub fn keeps(&self, slot: u16) -> bool {
        self.importing.contains(&slot) || self.owns(slot) && !self.migrating.contains_key(&slot)
    }

    pub fn destination(&self, slot: u16) -> Option<&Address> {
        self.peers.get(self.migrating.get(&slot)?)
    }

    pub fn destination_ids(&self) -> impl Iterator<Item = &String> {
        self.migrating.values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_its_own_slots_and_migrations() {
        let text = "b 10.0.0.2:7001@17001,cache-b master - 0 1 2 connected 8-20\n\
                    a :7000@17000 myself,master - 0 0 5 connected 0-4 7 [7->-b] [9-<-b]\n";
        let node = Node::parse(text, &Address { host: "cache-a".into(), port: 7000 }).unwrap();
        assert_eq!(node.owned().collect::<Vec<_>>(), [0, 1, 2, 3, 4, 7]);
        assert_eq!([4, 5, 7, 8, 9].map(|slot| node.keeps(slot)), [true, false, false, false, true]);
        assert_eq!(node.destination(7).unwrap().to_string(), "cache-b:7001");
        let node = Node::parse(text, &Address { host: "10.0.0.1".into(), port: 7000 }).unwrap();
        assert_eq!(node.destination(7).unwrap().to_string(), "10.0.0.2:7001");
    }
}
