//! A rule's `keys`: whole keys that the event carries, deleted only if a namespace owns them.

use super::gap::Gap;
use super::{ITEM_WORK, RuleRun, TOO_MANY_KEYS, TargetOutcome};
use crate::rules::decode::{Found, Kind, Node, Path, Scope, Unknown, any_found};
use crate::rules::keyspace::Added;
use crate::rules::mapping::rule::CarriedKeys;
use crate::rules::mapping::when::is_placeholder;
use crate::rules::version::Stamp;

impl RuleRun<'_> {
    pub(super) fn evict_carried(&mut self, keys: &CarriedKeys, scope: Scope) {
        let mut gap = None;
        let mut found_any = false;
        for path in &keys.paths {
            let start = self.event.start(path, scope);
            let is_in_list = matches!(start.found.until_fan_out(start.steps), Found::Value(_));
            any_found(start.found, start.steps, &mut |found| {
                self.spend_on_item();
                let node = match found {
                    _ if is_placeholder(found) && matches!(start.found, Found::Value(_)) => {
                        self.reject_gap(path, Gap::Unknown(Unknown::Placeholder), "`keys`");
                        found_any = true;
                        return false;
                    }
                    Found::Value(node) => node.plain(),
                    Found::Absent(within) if is_in_list && keys.paths.len() == 1 => {
                        self.reject_gap(path, Gap::Absent(within), "`keys`");
                        found_any = true;
                        return false;
                    }
                    _ => return self.state.exhausted,
                };
                match node.kind() {
                    Kind::List => node.children().for_each(|item| self.evict_one_carried(keys, path, item.plain())),
                    _ => self.evict_one_carried(keys, path, node),
                }
                found_any = true;
                self.state.exhausted
            });
            match start.found.until_fan_out(start.steps) {
                Found::Absent(within) => gap = Some((path, Gap::Absent(within))),
                Found::Value(node) if !found_any && !is_empty(node) => gap = Some((path, Gap::Absent(Some(node)))),
                Found::Unknown(why) if why != Unknown::NoValue => self.reject_gap(path, Gap::Unknown(why), "`keys`"),
                _ => found_any = true,
            }
        }
        if let Some((path, gap)) = gap.filter(|_| !found_any) {
            self.reject_gap(path, gap, "`keys`");
        }
    }

    fn evict_one_carried(&mut self, keys: &CarriedKeys, path: &Path, node: Node) {
        self.spend(ITEM_WORK + node.text().len());
        let Some(text) = node.scalar() else {
            return match node.kind() {
                Kind::Null => self.count(TargetOutcome::Skipped),
                _ => self.reject_gap(path, Gap::NotText, "`keys`"),
            };
        };
        let (text, everywhere) = (text.as_bytes(), keys.everywhere.as_deref());
        let unprefixed = || self.keyspace.carried(text.strip_prefix(everywhere?.key_prefix().as_bytes())?);
        match self.keyspace.carried(text).or_else(unprefixed) {
            None if everywhere.is_some_and(|keyspace| keyspace.carried(text).is_some()) => {}
            None if self.keyspace.owner(text).is_some() => self
                .reject(|| format!("a key in `{path}` is a hash of many entries, so it is not deleted; use `evict`")),
            None => self.reject(|| format!("a key in `{path}` fits no declared namespace, so it is not deleted")),
            Some((namespace, _)) if !keys.covers(namespace) => {}
            Some(_) if self.state.room() == 0 => self.give_up(TOO_MANY_KEYS),
            Some((namespace, key)) => {
                if key.contains(&b'*') {
                    self.notice(|| format!("a key in `{path}` has a `*`, which is taken literally, not as a wildcard"));
                }
                let evictions = self.plan.namespace(namespace);
                evictions.keys.push(&key);
                if self.keyspace.namespaces()[namespace].version.is_some() {
                    evictions.stamps.push(&key, &Stamp::default());
                }
                self.note_added(Added { keys: 1, ..Added::default() });
            }
        }
    }
}

fn is_empty(node: Node) -> bool {
    matches!(node.inside().kind(), Kind::List | Kind::Null) && node.inside().children().next().is_none()
}
