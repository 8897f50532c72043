//! Looks inside the keys that aren't entries themselves: at a hash's fields, and at the keys that a set lists.

use std::time::Duration;

use super::Auditor;
use super::layout::{Layout, Slip};
use super::report::Fault;
use crate::cache::{Error, Expiry, Page, Slice, Walk};
use crate::rules::keyspace::Fit;

/// A hash or a set that a scan has found.
pub struct Collection<'a> {
    pub key: &'a [u8],
    /// The layouts that the key fits, one for each namespace.
    pub layouts: Vec<&'a Layout<'a>>,
}

impl Auditor<'_> {
    pub(super) async fn look_inside(&self, page: &Page, collections: &[Collection<'_>]) -> Result<(), Error> {
        let keys = Vec::from_iter(collections.iter().map(|collection| collection.key));
        let mut walk = Walk::new(&page.inspector);
        for (collection, expiry) in collections.iter().zip(page.expiries(&keys).await?) {
            let (layout, expiry) = (collection.layouts[0], expiry?);
            if layout.namespace.lists_keys {
                // `--fix` leaves it: a set that expired before its members would hide them from evictions.
                self.tally.borrow_mut().check_ttl(layout, collection.key, expiry);
                walk.add_set(collection.key, (collection, expiry));
            } else {
                walk.add_hash(collection.key, None, (collection, expiry));
            }
        }
        while !walk.is_done() {
            for Slice { tag: (collection, expiry), names, .. } in walk.try_step().await? {
                let layout = collection.layouts[0];
                match names {
                    None => self.tally.borrow_mut().check_text(layout, collection.key, Some(Slip::WrongType)),
                    Some(members) if layout.namespace.lists_keys => {
                        members.iter().for_each(|member| self.tally.borrow_mut().check_member(layout, member));
                    }
                    Some(fields) => self.check_fields(page, collection, expiry, &fields).await?,
                }
            }
        }
        Ok(())
    }

    /// `expiry` is the whole hash's.
    async fn check_fields(
        &self,
        page: &Page,
        hash: &Collection<'_>,
        expiry: Expiry,
        fields: &[Vec<u8>],
    ) -> Result<(), Error> {
        let layouts = Vec::from_iter(hash.layouts.iter().filter_map(|layout| layout.field_in(hash.key)));
        let (mut owned, mut scratch) = (vec![Vec::new(); layouts.len()], Vec::new());
        for field in fields {
            let mut tally = self.tally.borrow_mut();
            // If it fits several, the longest TTL is the one to hold it to.
            let fitting = layouts.iter().enumerate().filter(|(_, layout)| layout.fit(field) == Fit::Yes);
            if let Some((at, layout)) = fitting.max_by_key(|(_, layout)| layout.namespace.ttl) {
                tally.count_key(layout.index);
                tally.check_text(layout, field, layout.codec_slip(field).or(layout.slip_within(field, &mut scratch)));
                owned[at].push(&field[..]);
            } else if let Some((layout, slip)) = layouts.iter().find_map(|at| Some((at, at.stray_field(field)?))) {
                tally.check_text(layout, field, Some(slip));
            }
        }
        for (layout, fields) in layouts.iter().zip(owned).filter(|(_, fields)| !fields.is_empty()) {
            if expiry.left().is_none_or(|left| left > layout.namespace.ttl) {
                self.check_field_ttls(page, (hash.key, expiry), layout, &fields).await?;
            }
        }
        Ok(())
    }

    /// A field lives until its own TTL ends, or the hash's.
    async fn check_field_ttls(
        &self,
        page: &Page,
        (hash, expiry): (&[u8], Expiry),
        layout: &Layout<'_>,
        fields: &[&[u8]],
    ) -> Result<(), Error> {
        let own = page.field_expiries(hash, fields).await?;
        let (mut too_long, mut faults): (Vec<&[u8]>, Vec<Fault>) = Default::default();
        for (at, field) in fields.iter().enumerate() {
            let both = [expiry, own.as_ref().map_or(Expiry::Never, |own| own[at])];
            let sooner = both.into_iter().min_by_key(|each| each.left().unwrap_or(Duration::MAX));
            if let Some(fault) = self.tally.borrow_mut().check_ttl(layout, field, sooner.unwrap_or(expiry)) {
                too_long.push(field);
                faults.push(fault);
            }
        }
        match own {
            _ if faults.is_empty() => {}
            Err(refusal) => {
                let note = format!("fields were held to their hash's TTL, and --fix leaves them: {refusal}");
                self.tally.borrow_mut().note(note);
            }
            Ok(_) if self.options.fix => {
                let cuts = page.shorten_fields(hash, &too_long, layout.namespace.ttl).await?;
                for (fault, _) in faults.into_iter().zip(cuts).filter(|(_, was_cut)| *was_cut) {
                    self.tally.borrow_mut().count_fix(layout, fault);
                }
            }
            Ok(_) => {}
        }
        Ok(())
    }
}
