//! Finds all of one part's values: along each path, through each list, and piece by piece for a `text`.

use std::borrow::Cow;

use super::bind::Binder;
use super::gap::Gap;
use crate::rules::decode::{Found, Kind, Node, Path, Step, Unknown, mongo};
use crate::rules::keyspace::{Input, Misfit};
use crate::rules::mapping::rule::{Lookup, Reads};
use crate::rules::mapping::when::any_value;

struct Search<'a> {
    part: usize,
    lookup: &'a Lookup,
    /// The path in hand, as an index into the lookup's.
    index: usize,
    /// A `text` binding's text, as far as the path in hand.
    text: String,
    /// Set while on a value that has been reported as unknown, and whose key is deleted in case it is real.
    is_guess: bool,
    found_any: bool,
    /// What to act on if none of several paths has a value.
    gap: Option<(&'a Path, Gap<'a>)>,
}

impl<'a> Search<'a> {
    fn path(&self) -> &'a Path {
        &self.lookup.paths[self.index]
    }
}

impl<'a> Binder<'_, 'a> {
    #[inline(never)]
    pub(super) fn search(&mut self, part: usize, lookup: &'a Lookup) {
        let is_doubtful = |path| self.run.event.start(path, self.scope).doubtful;
        let is_open = self.is_listed(part) && lookup.paths.iter().any(is_doubtful);
        for text in &lookup.constants {
            let mark = self.run.state.builder.mark();
            self.give(part, text);
            self.bind_after(part);
            self.run.state.builder.rewind(mark);
        }
        if is_open {
            self.leave_open(part);
            return lookup.paths.iter().for_each(|path| self.bind_unlisted(part, lookup, path));
        }
        let mut search =
            Search { part, lookup, index: 0, text: String::new(), is_guess: false, found_any: false, gap: None };
        if let Some(literals) = &lookup.literals {
            search.text.push_str(&literals[0]);
            return self.follow_path(&mut search);
        }
        for index in 0..lookup.paths.len() {
            search.index = index;
            self.follow_path(&mut search);
        }
        if let Some((path, gap)) = search.gap.filter(|_| !search.found_any) {
            self.fill_gap(part, lookup, path, gap);
        }
    }

    /// The values of a row in doubt that expanding the part's list leaves out, since they may be real.
    fn bind_unlisted(&mut self, part: usize, lookup: &'a Lookup, path: &'a Path) {
        let event = self.run.event;
        let start = event.start_at_filler(path, self.scope).unwrap_or_else(|| event.start(path, self.scope));
        any_value(start.found, start.steps, &mut |node| {
            self.run.spend_on_item();
            let text = self.run.text_of(lookup, node).and_then(|text| self.run.edited(lookup, text));
            if let (Ok(text), None) = (text, &lookup.literals)
                && self.run.state.builder.bind(self.template, part, lookup.input(&text)) == Ok(false)
            {
                self.bind_after(part);
            }
            self.run.state.exhausted
        });
    }

    fn follow_path(&mut self, search: &mut Search<'a>) {
        let event = self.run.event;
        let start = event.start(search.path(), self.scope);
        self.follow(search, start.found, start.steps);
        if let Found::Unknown(Unknown::Filler) = start.found
            && let Some(filler) = event.start_at_filler(search.path(), self.scope)
        {
            let was_guess = std::mem::replace(&mut search.is_guess, true);
            self.follow(search, filler.found, filler.steps);
            search.is_guess = was_guess;
        }
    }

    #[inline(always)]
    fn follow(&mut self, search: &mut Search<'a>, mut found: Found<'a>, steps: &'a [Step]) {
        for (taken, step) in steps.iter().enumerate() {
            if let Some(list) = found.list_for(step) {
                return self.fan_out(search, list, &steps[taken + 1..]);
            }
            found = found.step(step);
        }
        let mark = self.run.state.builder.mark();
        match found {
            Found::Value(node)
                if search.lookup.is_plain && self.bind_plain(search.part, search.path(), node.plain()) =>
            {
                search.found_any = true;
                self.bind_after(search.part);
            }
            _ => self.take(search, found),
        }
        self.run.state.builder.rewind(mark);
    }

    /// A list that an earlier part is going through offers only the item in hand, which keeps parts paired.
    #[inline(never)]
    fn fan_out(&mut self, search: &mut Search<'a>, list: Node<'a>, steps: &'a [Step]) {
        if let Some(&(_, item)) = self.run.state.cursors.iter().find(|(id, _)| *id == list.id) {
            return self.follow(search, Found::Value(list.sibling(item)), steps);
        }
        search.found_any |= list.children().next().is_none();
        for item in list.children() {
            self.run.spend_on_item();
            if self.run.state.exhausted {
                return;
            }
            self.run.state.cursors.push((list.id, item.id));
            self.follow(search, Found::Value(item), steps);
            self.run.state.cursors.pop();
        }
    }

    /// Acts on what is at the end of the path.
    #[inline(never)]
    fn take(&mut self, search: &mut Search<'a>, found: Found<'a>) {
        let lookup = search.lookup;
        let text = match found {
            Found::Value(node)
                if node.plain().kind() == Kind::List && lookup.literals.is_none() && !node.is_placeholder() =>
            {
                let bound = self.bind_list(search.part, lookup, node.plain());
                return self.go_on(search, bound);
            }
            Found::Value(node) => {
                if lookup.reads == Reads::Uuid && mongo::bytes(node).is_some_and(|bytes| bytes.is_legacy_uuid) {
                    self.note_gap(search, Gap::LegacyUuid);
                }
                self.run.text_of(lookup, node)
            }
            Found::Absent(within) => Err(Gap::Absent(within)),
            Found::NoRow => Err(Gap::NoRow),
            Found::Unknown(why) => Err(Gap::Unknown(why)),
        };
        match (&lookup.literals, text, &lookup.default) {
            (Some(literals), Ok(piece), _) => self.add_piece(search, &piece, literals),
            (Some(literals), Err(gap), Some(default)) if gap.takes_default() => {
                self.add_piece(search, default, literals)
            }
            (_, text, _) => {
                let bound = text.and_then(|text| self.bind_text(search, text));
                self.go_on(search, bound);
            }
        }
    }

    fn add_piece(&mut self, search: &mut Search<'a>, piece: &str, literals: &[String]) {
        let length = search.text.len();
        search.text.extend([piece, &literals[search.index + 1]]);
        if search.index + 1 < search.lookup.paths.len() {
            search.index += 1;
            self.follow_path(search);
            search.index -= 1;
        } else {
            self.run.state.work += search.text.len();
            let bound = self.bind_text(search, Cow::Owned(search.text.clone()));
            self.go_on(search, bound);
        }
        search.text.truncate(length);
    }

    fn bind_text(&mut self, search: &Search<'a>, text: Cow<'a, str>) -> Result<(), Gap<'a>> {
        if search.lookup.extract.is_none() {
            self.check_whole_key(search.path(), &text);
        }
        let text = self.run.edited(search.lookup, text)?;
        self.bind(search.part, search.lookup.input(&text)).map_err(Gap::Misfit)
    }

    fn bind_list(&mut self, part: usize, lookup: &Lookup, list: Node<'a>) -> Result<(), Gap<'a>> {
        let texts = self.run.items_of(lookup, list)?;
        let items: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
        let numbers = lookup.decimal.is_some() || list.children().all(|item| item.plain().kind() == Kind::Number);
        self.bind(part, Input::List { items: &items, numbers }).map_err(Gap::Misfit)
    }

    /// Goes on to the next part if this one was bound, or is unset.
    fn go_on(&mut self, search: &mut Search<'a>, bound: Result<(), Gap<'a>>) {
        let may_be_unset = self.template.parts[search.part].optional && search.lookup.default.is_none();
        let bound = match bound {
            Err(Gap::Null | Gap::Misfit(Misfit::Empty)) if may_be_unset => {
                self.bind(search.part, Input::Unset).map_err(Gap::Misfit)
            }
            bound => bound,
        };
        match bound {
            Ok(()) => {
                search.found_any = true;
                self.bind_after(search.part);
            }
            Err(gap) if search.is_guess && !(gap.takes_default() && search.lookup.default.is_some()) => {}
            Err(gap) => self.note_gap(search, gap),
        }
    }

    fn note_gap(&mut self, search: &mut Search<'a>, gap: Gap<'a>) {
        let (lookup, path) = (search.lookup, search.path());
        if lookup.paths.len() == 1 || lookup.literals.is_some() || search.is_guess || gap.hides_a_value() {
            search.found_any = true;
            return self.fill_gap(search.part, lookup, path, gap);
        }
        if let Gap::Misfit(misfit @ (Misfit::NotInt | Misfit::NotUuid | Misfit::NotDate)) = gap {
            self.run.notice(|| format!("`{path}` {misfit}, so it gives no key"));
        }
        // Of several gaps, one that is normal gives way to one that isn't.
        if matches!(search.gap, None | Some((_, Gap::Null | Gap::NoRow)))
            || matches!(search.gap, Some((_, Gap::Unknown(Unknown::NoValue)))) && !matches!(gap, Gap::Null | Gap::NoRow)
        {
            search.gap = Some((path, gap));
        }
    }
}
