//! What becomes of a target when a part has no value.

use super::TargetOutcome;
use super::bind::Binder;
use super::gap::Gap;
use crate::rules::decode::{Form, Path, Root, Unknown};
use crate::rules::mapping::rule::{Lookup, Missing};

impl<'a> Binder<'_, 'a> {
    #[inline(never)]
    pub(super) fn fill_gap(&mut self, part: usize, lookup: &'a Lookup, path: &'a Path, gap: Gap<'a>) {
        if let Some(default) = lookup.default.as_ref().filter(|_| gap.takes_default()) {
            self.give(part, default);
            return self.bind_after(part);
        }
        let expands = self.is_listed(part) && matches!(lookup.missing, None | Some(Missing::Widen));
        let policy = match (gap, lookup.missing) {
            (Gap::Exhausted, _) => return,
            _ if gap.is_mistake() => Missing::Reject,
            (Gap::NoRow | Gap::Null, _) => Missing::Skip,
            _ if expands => Missing::Widen,
            (Gap::Unknown(Unknown::NoValue), _) => Missing::Skip,
            (_, Some(policy)) => policy,
            // A tombstone is at fault for its key alone.
            _ if path.root == Root::Header && self.run.event.form == Form::Tombstone => Missing::Skip,
            _ => Missing::Reject,
        };
        match policy {
            Missing::Skip => self.run.count(TargetOutcome::Skipped),
            Missing::Widen => self.leave_open(part),
            Missing::Reject => {
                let earlier = self.failure;
                self.failure = earlier.or(Some((part, path, gap)));
                self.bind_after(part);
                self.failure = earlier;
            }
        }
    }
}
