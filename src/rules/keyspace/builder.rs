//! Turns values for a template's parts into keys and patterns, reusing its buffers.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::item::FIELD_MARK;
use super::template::spell;
use super::{
    Accepts, Evictions, Filter, KeyList, Misfit, Namespace, Part, PartType, Pattern, Placeholder, Shape, Template,
    UNSET, value,
};
use crate::rules::time;
use crate::rules::version::Stamp;

/// How far back a new key is compared with earlier ones: enough for an old row and a new one to meet.
const REPEAT_WINDOW: usize = 8;

/// A part's value.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    Text(&'a str),
    /// For the `sorted` filter, which orders numbers by value, or for `date`.
    List {
        items: &'a [&'a str],
        numbers: bool,
    },
    /// Already key text: no filter applies.
    Verbatim(&'a str),
    /// A `const` or `default`, which needn't be of the part's type.
    Given(&'a str),
    /// An optional part has no value.
    Unset,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Added {
    pub keys: usize,
    pub patterns: usize,
    /// Whether something was left out for lack of room.
    pub overflowed: bool,
}

#[derive(Debug, Default)]
pub struct KeyBuilder {
    /// What goes with the next keys, if their namespace has a `version`.
    pub stamp: Stamp,
    /// The bound parts' key text, as a stack.
    texts: String,
    /// For each placeholder, its place in `texts`.
    slots: Vec<Range<usize>>,
    /// A bit for each open part.
    open: u64,
    filtered: [String; 2],
    /// How many keys were added since [`Self::start`].
    recent_keys: usize,
    shapes: HashMap<(usize, usize, u64), Arc<Shape>>,
}

impl KeyBuilder {
    #[inline]
    pub fn start(&mut self, template: &Template) {
        self.texts.clear();
        if self.slots.len() < template.placeholders.len() {
            self.slots.resize(template.placeholders.len(), 0..0);
        }
        self.open = 0;
        self.recent_keys = 0;
    }

    /// A point that [`Self::rewind`] returns to, freeing the text of the parts bound since.
    #[inline]
    pub fn mark(&self) -> usize {
        self.texts.len()
    }

    #[inline]
    pub fn rewind(&mut self, mark: usize) {
        self.texts.truncate(mark);
    }

    #[inline]
    pub fn leave_open(&mut self, part: usize) {
        self.open |= 1 << part;
    }

    /// Gives a part its value. `Ok(false)` means that the part lists its values and this isn't one.
    #[inline(always)]
    pub fn bind(&mut self, template: &Template, part: usize, input: Input) -> Result<bool, Misfit> {
        let mut expected = true;
        for &slot in &template.parts[part].slots {
            let (start, placeholder) = (self.texts.len(), &template.placeholders[slot]);
            let is_ready = |text: &str| {
                placeholder.filters.is_empty()
                    && (matches!(placeholder.accepts, Accepts::Text) || placeholder.accepts.admits(text.as_bytes()))
            };
            match input {
                Input::Text("") | Input::Verbatim("") => return Err(Misfit::Empty),
                Input::Text(text) if is_ready(text) => self.texts.push_str(text),
                _ => expected &= self.push_spelled(&template.parts[part], placeholder, input)?,
            }
            self.slots[slot] = start..self.texts.len();
        }
        self.open &= !(1 << part);
        Ok(expected)
    }

    /// The key text that a template of one placeholder makes of a value.
    pub fn spell(&mut self, template: &Template, input: Input) -> Result<&str, Misfit> {
        self.start(template);
        self.bind(template, 0, input).map(|_| self.texts.as_str())
    }

    /// For a value that isn't key text as it stands. Returns what [`Self::bind`] does.
    #[inline(never)]
    fn push_spelled(&mut self, part: &Part, placeholder: &Placeholder, input: Input) -> Result<bool, Misfit> {
        let (start, filters) = (self.texts.len(), &placeholder.filters[..]);
        match input {
            Input::Given(text) => {
                self.push_filtered(text, filters).unwrap_or_else(|_| self.texts.push_str(&spell(text, filters)));
                return Ok(true);
            }
            Input::Unset => return self.push_spelled(part, placeholder, Input::Given(UNSET)),
            Input::Text(UNSET) if part.optional => return self.push_spelled(part, placeholder, Input::Unset),
            Input::Verbatim(text) => self.texts.push_str(text),
            // A day that a schema stated as a number arrives as text.
            Input::Text(text) if filters.iter().any(Filter::is_date) => self.push_filtered(text, filters)?,
            Input::Text(text) => self.push_filtered(&typed(&part.kind, text)?, filters)?,
            Input::List { items, numbers } => self.push_list(items, numbers, &part.kind, filters)?,
        }
        let is_admitted = || placeholder.accepts.admits(&self.texts.as_bytes()[start..]);
        match placeholder.accepts {
            Accepts::Int if !is_admitted() => Err(Misfit::NotInt),
            Accepts::Uuid if !is_admitted() => Err(Misfit::NotUuid),
            Accepts::Listed(_) => Ok(is_admitted()),
            _ => Ok(true),
        }
    }

    #[inline(never)]
    fn push_filtered(&mut self, text: &str, filters: &[Filter]) -> Result<(), Misfit> {
        let [current, next] = &mut self.filtered;
        text.clone_into(current);
        for filter in filters {
            next.clear();
            filter.apply(current, next)?;
            if next.is_empty() && !current.is_empty() {
                return Err(Misfit::Empty);
            }
            std::mem::swap(current, next);
        }
        self.texts.push_str(current);
        Ok(())
    }

    /// Filters before `sorted` apply to each item, and those after it to the joined text.
    #[inline(never)]
    fn push_list(&mut self, items: &[&str], numbers: bool, kind: &PartType, filters: &[Filter]) -> Result<(), Misfit> {
        let Some(sorted) = filters.iter().position(|filter| *filter == Filter::Sorted) else {
            let day = time::day_of_list(items).filter(|_| filters.iter().any(Filter::is_date)).ok_or(Misfit::List)?;
            return self.push_filtered(&day.to_string(), filters);
        };
        let (each, whole) = filters.split_at(sorted);
        let mut texts = Vec::with_capacity(items.len());
        for item in items {
            let start = self.texts.len();
            self.push_filtered(&typed(kind, item).unwrap_or(Cow::Borrowed(item)), each)?;
            texts.push(self.texts.split_off(start));
        }
        if numbers && each.is_empty() {
            texts.sort_by(|left, right| by_value(left, right));
        } else {
            texts.sort();
        }
        self.push_filtered(&texts.join(","), whole)
    }

    /// Adds what the parts as they stand ask for, `room` entries at most: one key; a key for each listed value, if
    /// only listed parts are open; or else a pattern.
    #[inline(always)]
    pub fn emit(&mut self, at: (usize, &Namespace), layout: usize, evictions: &mut Evictions, room: usize) -> Added {
        let (_, namespace) = at;
        if self.open == 0 && namespace.is_plain() {
            self.write(&namespace.templates[layout], 0, evictions.keys.start_key());
            self.end_key(&mut evictions.keys, room)
        } else if namespace.is_exact(layout, self.open) {
            self.expand(namespace, layout, self.open & !namespace.held_parts(layout), evictions, room)
        } else {
            self.push_pattern(at, layout, evictions, room)
        }
    }

    #[inline(always)]
    pub(super) fn write(&self, template: &Template, first_slot: usize, key: &mut Vec<u8>) {
        key.extend_from_slice(template.lead.as_bytes());
        for (placeholder, slot) in template.placeholders.iter().zip(&self.slots[first_slot..]) {
            key.extend_from_slice(&self.texts.as_bytes()[slot.clone()]);
            if !placeholder.after.is_empty() {
                key.extend_from_slice(placeholder.after.as_bytes());
            }
        }
    }

    #[inline(always)]
    fn end_key(&mut self, keys: &mut KeyList, room: usize) -> Added {
        keys.end_key();
        let repeated = self.recent_keys > 0 && last_repeats(keys, self.recent_keys);
        if repeated || room == 0 {
            keys.truncate(keys.len() - 1);
            return Added { overflowed: !repeated, ..Added::default() };
        }
        self.recent_keys += 1;
        Added { keys: 1, ..Added::default() }
    }

    #[inline(never)]
    fn expand(
        &mut self,
        namespace: &Namespace,
        layout: usize,
        open: u64,
        evictions: &mut Evictions,
        room: usize,
    ) -> Added {
        if open == 0 {
            let key = evictions.keys.start_key();
            let start = key.len();
            self.write(&namespace.templates[layout], 0, key);
            if let Some(field) = &namespace.field {
                key.push(FIELD_MARK);
                self.write(field, namespace.templates[layout].placeholders.len(), key);
            }
            if namespace.version.is_some() && room > 0 {
                evictions.stamps.push(&key[start..], &self.stamp);
            }
            return self.end_key(&mut evictions.keys, room);
        }
        let template = namespace.inputs(layout);
        let (part, mark, mut added) = (&template.parts[open.trailing_zeros() as usize], self.mark(), Added::default());
        let Accepts::Listed(values) = &template.placeholders[part.slots[0]].accepts else { return added };
        for choice in 0..values.len() {
            for &slot in &part.slots {
                if let Accepts::Listed(texts) = &template.placeholders[slot].accepts {
                    self.slots[slot] = self.texts.len()..self.texts.len() + texts[choice].len();
                    self.texts.push_str(&texts[choice]);
                }
            }
            let more = self.expand(namespace, layout, open & (open - 1), evictions, room - added.keys);
            added = Added { keys: added.keys + more.keys, ..more };
            self.rewind(mark);
            if added.overflowed {
                break;
            }
        }
        added
    }

    #[inline(never)]
    fn push_pattern(
        &mut self,
        (index, namespace): (usize, &Namespace),
        layout: usize,
        evictions: &mut Evictions,
        room: usize,
    ) -> Added {
        if room == 0 {
            return Added { overflowed: true, ..Added::default() };
        }
        let (template, open) = (namespace.inputs(layout), self.open);
        let make_shape = || Arc::new(namespace.shape(layout, open));
        let patterns = evictions.patterns_of(self.shapes.entry((index, layout, open)).or_insert_with(make_shape));
        let values = patterns.start_key();
        for (_, slot) in template.placeholders.iter().zip(&self.slots).filter(|(each, _)| open >> each.part & 1 == 0) {
            Pattern::push_value(values, &self.texts.as_bytes()[slot.clone()]);
        }
        patterns.end_key();
        // A pattern costs far more than a key, so one that an earlier record of the plan added isn't added again.
        if last_repeats(patterns, patterns.len() - 1) {
            patterns.truncate(patterns.len() - 1);
        }
        Added { patterns: 1, ..Added::default() }
    }
}

impl Namespace {
    /// Adds every entry of the namespace.
    pub fn plan_whole(&self, evictions: &mut Evictions) -> Added {
        let mut added = Added::default();
        for (layout, template) in self.templates.iter().enumerate() {
            if self.field.iter().chain([template]).all(|each| each.parts.is_empty()) {
                let leads: Vec<_> =
                    [template].into_iter().chain(&self.field).map(|each| each.lead.as_bytes()).collect();
                evictions.keys.push(&leads.join(&FIELD_MARK));
                added.keys += 1;
            } else {
                let with_field = self.field.is_some().then(|| Arc::new(self.shape(layout, u64::MAX)));
                let patterns = evictions.patterns_of(with_field.as_ref().unwrap_or(&self.shapes()[layout]));
                if patterns.is_empty() {
                    patterns.push(b"");
                }
                added.patterns += 1;
            }
        }
        added
    }
}

/// Whether the last entry equals one of the few before it, of which `candidates` may be looked at.
#[inline(always)]
fn last_repeats(list: &KeyList, candidates: usize) -> bool {
    let last = list.len() - 1;
    let entry = list.get(last);
    // Keys of one template start alike, and most often differ at the end.
    let is_same = |earlier: &[u8]| earlier.last() == entry.last() && earlier == entry;
    (last - candidates.min(REPEAT_WINDOW)..last).any(|earlier| is_same(list.get(earlier)))
}

/// The value as its type spells it. Blanks around it are left for `trim`.
fn typed<'a>(kind: &PartType, text: &'a str) -> Result<Cow<'a, str>, Misfit> {
    match kind {
        PartType::Int if !Accepts::Int.admits(text.trim().as_bytes()) => {
            value::whole_number(text.trim()).map(Cow::Owned).ok_or(Misfit::NotInt)
        }
        PartType::Uuid if !Accepts::Uuid.admits(text.trim().as_bytes()) => {
            value::uuid(text.trim()).map(|uuid| uuid.to_string().into()).ok_or(Misfit::NotUuid)
        }
        _ => Ok(Cow::Borrowed(text)),
    }
}

/// Orders numbers. Integers too long for a float to tell apart are settled by their digits.
fn by_value(left: &str, right: &str) -> Ordering {
    let value = |text: &str| text.parse::<f64>().unwrap_or(f64::NAN);
    let by_digits = (left.len(), left).cmp(&(right.len(), right));
    // Text that is no number must be in a total order too, or sorting would panic.
    let tie = match (left.starts_with('-'), right.starts_with('-')) {
        (true, true) => by_digits.reverse(),
        (false, false) => by_digits,
        (left_is_negative, right_is_negative) => right_is_negative.cmp(&left_is_negative),
    };
    value(left).total_cmp(&value(right)).then(tie)
}
