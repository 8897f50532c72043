//! The entries of a rule's `evict`: a namespace, and where each of its parts gets its value.

use super::Compiler;
use super::lookup::fit;
use super::versions::VERSION_PLACE;
use crate::rules::keyspace::{Namespace, lint, suggest, suggest_or_list};
use crate::rules::mapping::rule::{Binding, Rule, Target};
use crate::rules::yaml::{Entry, Value};

impl Compiler<'_> {
    /// A target for each of the namespace's templates.
    pub fn targets(&mut self, rule: &Rule, entry: &Entry) -> Vec<Target> {
        let found = self.keyspace.find(&entry.name).map_err(|unknown| {
            if !(self.is_broken)(&entry.name) {
                let message = format!("no namespace is named `{}`", entry.name);
                self.problems.error("unknown-namespace", entry.span, message).help(unknown.hint);
            }
        });
        let given = match &entry.value.value {
            _ if entry.value.text() == Some("*") => None,
            Value::Map(given) => Some(&**given),
            _ if entry.value.is_null() => Some(&[][..]),
            _ => {
                self.problems
                    .invalid(&entry.value, format!("`{}` needs a value for each of its parts", entry.name))
                    .help(r#"write `{ part: data.field }`, or "*" for the whole namespace"#);
                return Vec::new();
            }
        };
        let bound: Vec<(&Entry, Binding)> =
            given.into_iter().flatten().map(|part| (part, self.binding(part))).collect();
        let Ok(index) = found else { return Vec::new() };
        let namespace = &self.keyspace.namespaces()[index];
        let targets: Vec<Target> = if given.is_some() {
            self.check_names(entry, namespace, &bound);
            let named = |name: &str| bound.iter().find(|(part, _)| &*part.name == name);
            let binding_of = |name: &str| named(name).map_or(Binding::Every, |(_, binding)| binding.clone());
            let layouts = (0..namespace.templates.len()).map(|layout| {
                let template = namespace.inputs(layout);
                let bindings = template.parts.iter().map(|part| fit(binding_of(&part.name), template, part)).collect();
                Target { namespace: index, layout, bindings: Some(bindings), version: None }
            });
            layouts.collect()
        } else {
            vec![Target { namespace: index, layout: 0, bindings: None, version: None }]
        };
        let is_whole = |target: &Target| match &target.bindings {
            Some(bindings) => {
                bindings.len() > namespace.holds.len()
                    && target.open_sets().iter().any(|open| open.count_ones() as usize == bindings.len())
            }
            None => !namespace.parts().is_empty(),
        };
        if !rule.is_shadow {
            let whole = targets.iter().any(is_whole);
            self.uses.push(lint::Use { namespace: index, rule: rule.name.clone(), span: entry.span, whole });
        }
        targets
    }

    fn check_names(&mut self, target: &Entry, namespace: &Namespace, bound: &[(&Entry, Binding)]) {
        let parts = namespace.bindable();
        let is_bound = |name: &str| bound.iter().any(|(part, _)| &*part.name == name);
        let (required, held) = parts.split_at(parts.len() - namespace.holds.len());
        // Naming a held value, even by a slip of spelling, leaves the parts that aren't named open.
        let is_held = |name: &str| suggest(name, parts.iter().copied()).is_some_and(|near| held.contains(&near));
        let opens_rest = is_bound("rest") || bound.iter().any(|(part, _)| is_held(&part.name));
        let mut unbound: Vec<&str> = required.iter().copied().filter(|part| !is_bound(part) && !opens_rest).collect();
        for (part, _) in bound.iter().filter(|(part, _)| &*part.name != "rest" && !parts.contains(&&*part.name)) {
            self.problems
                .error("unknown-part", part.span, format!("`{}` has no part `{}`", namespace.name, part.name))
                .help(match &*part.name {
                    "version" => VERSION_PLACE.to_owned(),
                    name => suggest_or_list(name, parts.iter().copied()),
                });
            unbound.retain(|name| suggest(&part.name, parts.iter().copied()) != Some(*name));
        }
        if let [part, ..] = unbound[..] {
            let message = format!("`{}` is left with no value for `{}`", namespace.name, unbound.join("`, `"));
            self.problems
                .error("unbound-part", target.span, message)
                .related(namespace.templates[0].span, "its key")
                .help(format!(
                    r#"bind it, as in `{part}: data.{part}`, or evict every value with `{part}: "*"` or `rest: "*"`"#
                ));
        }
    }
}
