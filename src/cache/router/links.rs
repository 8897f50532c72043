//! Keeps each link's witness in place, and ends the link when its receipts show a rollback.

use redis::Value;

use super::server::State;
use super::{Payload, Router, Sent};
use crate::cache::witness::{Exchange, Link, Receipt};
use crate::cache::{Address, Error};

impl Router {
    fn links(&mut self, address: &Address) -> Option<&mut Vec<Link>> {
        match &mut self.servers.get_mut(address)?.state {
            State::Up(open) => Some(&mut open.links),
            State::Down | State::Opening => None,
        }
    }

    /// In a cluster, the witness takes another key when its slot has left the primary. That breaks no history.
    pub(super) fn place_witness(&mut self, address: &Address) {
        let witness = self.witness.as_ref().filter(|_| self.map.primaries.contains(address));
        let keys = witness.map(|witness| witness.keys(&self.map, address)).unwrap_or_default();
        let Some(mut before) = self.links(address).map(|links| std::mem::take(links).into_iter()) else { return };
        let place = |key| match before.next() {
            Some(link) if link.key == key => link,
            moved => Link::new(moved.map_or_else(|| self.next_id(), |link| link.id), key),
        };
        let placed = Vec::from_iter(keys.into_iter().map(place));
        self.links(address).expect("it was open just now").extend(placed);
    }

    pub(super) fn exchange(&mut self, id: u64, exchange: Exchange) {
        let found = self.servers.iter().find_map(|(address, server)| {
            let place = server.links().iter().position(|link| link.id == id)?;
            Some((address.clone(), place, exchange.pipeline(&server.links()[place].key)))
        });
        if let Some((address, place, pipeline)) = found {
            self.send(address, pipeline, Payload::Exchange(place, exchange));
        }
    }

    /// Takes the receipt's replies off the end. None unless the link is still unbroken.
    pub(super) fn take_receipt(
        &mut self,
        sent: &Sent,
        is_exchange: bool,
        replies: &mut Result<Vec<Value>, Error>,
    ) -> Option<Receipt> {
        if self.servers.get_mut(&sent.address).is_some_and(|server| server.heard(sent.at)) {
            self.stalled();
        }
        let ((link, number), id) = (sent.receipt?, self.next_id());
        let receipt = Receipt::take(replies.as_mut().ok()?, is_exchange);
        let link = self.links(&sent.address)?.iter_mut().find(|kept| kept.id == link)?;
        if !link.check(number, &receipt) {
            *link = Link::new(id, link.key.clone());
            self.stalled();
            return None;
        }
        Some(receipt)
    }
}
