//! A row for each key layout.

use crate::clients::{KeyPrefix, evicting_rules};
use crate::rules::keyspace::{Class, Template, format_duration};
use crate::rules::mapping::Mappings;
use crate::runtime::terminal::Table;

pub fn table(mappings: &Mappings, prefixes: &[KeyPrefix]) -> String {
    let keyspace = mappings.keyspace();
    let mut table = Table::new(5, &["NAMESPACE", "KEY", "TTL", "CLASS", "EVICTED BY"]);
    for (namespace, rules) in keyspace.namespaces().iter().zip(evicting_rules(mappings)) {
        let mut prefixes = prefixes.iter().filter(|prefix| namespace.lives_in(&prefix.cache));
        let Some(first) = prefixes.next() else { continue };
        let mut ttl = format_duration(namespace.ttl);
        if namespace.sliding {
            ttl += " sliding";
        }
        if namespace.ttl_overridden {
            ttl += &format!(" ({})", namespace.ttl_variable());
        }
        let class = namespace.class.map_or("-", Class::name).to_owned();
        let rules = if rules.is_empty() { "-".to_owned() } else { rules.join(", ") };
        let field = namespace.field.as_ref().map(|field| format!(" field {}", field.source)).unwrap_or_default();
        let key = |prefix: &KeyPrefix, layout: &Template| format!("{}{}{field}", prefix.text, layout.source);
        let (current, older) = (&namespace.templates[0], &namespace.templates[1..]);
        table.row(&namespace.name, [key(first, current), ttl, class, rules]);
        older.iter().for_each(|layout| table.row("  older layout", [key(first, layout)]));
        let elsewhere = prefixes.filter(|prefix| prefix.text != first.text);
        elsewhere.for_each(|prefix| table.row(&format!("  in {}", prefix.cache), [key(prefix, current)]));
    }
    table.to_string()
}
