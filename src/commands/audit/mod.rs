//! Holds the live Redis against the key schema, in one scan whose memory doesn't grow with the keys.

mod collections;
mod draft;
mod families;
mod findings;
mod layout;
mod matcher;
mod one_key;
mod report;
mod segments;
mod tally;
mod text;

use std::cell::RefCell;

use futures_util::future::try_join;

pub use one_key::{masked, nearest};

use crate::cache::{Error, Inspector, Page, Topology};
use crate::commands::progress::progress;
use crate::commands::survey::Survey;
use crate::config::Settings;
use crate::rules::keyspace::Keyspace;
use collections::Collection;
use layout::Layout;
use matcher::{Matcher, Owner};
use report::{Kind, Report};
use tally::Tally;

/// Matching takes memory for each place at which a key could be split.
const LONGEST_KEY: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Options {
    /// Shorten TTLs that are missing or too long, on keys that fit exactly one template
    #[arg(long)]
    fix: bool,
    /// Print draft namespaces for the undeclared keys; the report goes to stderr
    #[arg(long)]
    pub suggest: bool,
    /// Leave out a kind of finding, such as no-keys where namespaces are often empty
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    ignore: Vec<Kind>,
}

pub async fn audit(settings: &Settings, keyspace: &Keyspace, options: &Options) -> anyhow::Result<Report> {
    let topology = Topology::new(settings.redis_access()?);
    let redis = topology.access().to_string();
    let inspector = Inspector::new(topology, settings.patterns.scan_share);
    let bar = progress("keys scanned", inspector.sizes().await?.into_iter().sum());
    let auditor = Auditor { matcher: Matcher::new(keyspace), options, tally: RefCell::new(Tally::new(keyspace)) };
    let survey = Survey::new(keyspace);
    let visit = async |page: Page| {
        bar.set(auditor.tally.borrow().keys_scanned);
        survey.add(&page).await?;
        auditor.visit(page).await
    };
    // Every key is scanned, prefix or not: a wrong prefix is one of the things to find.
    inspector.pass(b"", visit).await?;
    for (namespace, sample) in survey.finish() {
        auditor.tally.borrow_mut().check_holds(auditor.matcher.layout_of(namespace), &sample);
    }
    Ok(auditor.tally.into_inner().report(&auditor.matcher, redis, options))
}

struct Auditor<'a> {
    matcher: Matcher<'a>,
    options: &'a Options,
    tally: RefCell<Tally<'a>>,
}

/// What Redis is to be asked about a page's keys.
#[derive(Default)]
struct Questions<'a> {
    expiry_of: Vec<&'a [u8]>,
    /// For each of `expiry_of`, its layout and whether it fits no other. None for an undeclared key.
    owners: Vec<Option<(&'a Layout<'a>, bool)>>,
    value_of: Vec<&'a [u8]>,
    value_owners: Vec<&'a Layout<'a>>,
    collections: Vec<Collection<'a>>,
}

impl Auditor<'_> {
    async fn visit(&self, page: Page) -> Result<(), Error> {
        let Questions { expiry_of, owners, value_of, value_owners, collections } = self.read_keys(&page.keys);
        self.look_inside(&page, &collections).await?;
        let (expiries, values) = try_join(page.expiries(&expiry_of), page.first_bytes(&value_of)).await?;
        let (mut too_long, mut faults) = (Vec::new(), Vec::new());
        {
            let mut tally = self.tally.borrow_mut();
            for ((key, owner), expiry) in expiry_of.into_iter().zip(owners).zip(expiries) {
                let Some((layout, is_alone)) = owner else {
                    tally.add_undeclared(key, expiry.ok());
                    continue;
                };
                match tally.check_ttl(layout, key, expiry?).filter(|_| self.options.fix) {
                    Some(fault) if is_alone => {
                        too_long.push(key);
                        faults.push((layout, fault));
                    }
                    Some(_) => tally.note("keys that fit more than one template keep their TTLs"),
                    None => {}
                }
            }
            for ((key, layout), value) in value_of.into_iter().zip(value_owners).zip(values) {
                match value {
                    Ok(first_bytes) => tally.check_value(layout, key, &first_bytes),
                    Err(refusal) => tally.note(format!("values weren't checked for pickles: {refusal}")),
                }
            }
        }
        let cuts = page.shorten(&too_long, |at| faults[at].0.namespace.ttl).await?;
        for ((layout, fault), _) in faults.into_iter().zip(cuts).filter(|(_, was_cut)| *was_cut) {
            self.tally.borrow_mut().count_fix(layout, fault);
        }
        Ok(())
    }

    /// Tallies what the keys' text alone shows.
    fn read_keys<'a>(&'a self, keys: &'a [Vec<u8>]) -> Questions<'a> {
        let (mut tally, mut questions, mut scratch) = (self.tally.borrow_mut(), Questions::default(), Vec::new());
        for key in keys {
            let mut layouts = Vec::new();
            let owner = if key.len() > LONGEST_KEY {
                tally.note("keys longer than 64 KiB weren't matched, and count as undeclared");
                Owner::Nobody
            } else {
                self.matcher.owner(key, &mut scratch, |layout| {
                    layouts.extend(layout.is_collection().then_some(layout));
                    // A hash counts by its fields.
                    if layout.namespace.field.is_none() {
                        tally.count_key(layout.index);
                    }
                })
            };
            match owner {
                Owner::Evictd => continue,
                Owner::Fits { layout, slip, .. } if layout.is_collection() => {
                    tally.check_text(layout, key, slip);
                    questions.collections.push(Collection { key, layouts });
                }
                Owner::Fits { layout, is_alone, slip } => {
                    tally.check_text(layout, key, slip);
                    questions.expiry_of.push(key);
                    questions.owners.push(Some((layout, is_alone)));
                    if tally.wants_value(layout) && !self.options.ignore.contains(&Kind::Pickled) {
                        questions.value_of.push(key);
                        questions.value_owners.push(layout);
                    }
                }
                Owner::Near(layout, slip) => tally.check_text(layout, key, Some(slip)),
                Owner::Nobody if self.options.suggest => {
                    questions.expiry_of.push(key);
                    questions.owners.push(None);
                }
                Owner::Nobody => tally.add_undeclared(key, None),
            }
            tally.keys_scanned += 1;
        }
        questions
    }
}
