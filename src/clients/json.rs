//! The schema with test vectors, from which a client in any language can be built and checked.

use serde_json::{Map, Value, json};

use super::evicting_rules;
use super::function::{Gives, KeyFunction, KeyPrefix, key_functions};
use super::reach::{KeyCondition, KeyTest};
use crate::rules::keyspace::{Class, Filter, Keyspace, Part, PartType, Template, UNSET, format_duration};
use crate::rules::lease;
use crate::rules::mapping::Mappings;

/// Plain values; then Unicode, spaces and time zones; then what a float would round. One more unsets optional parts.
const ROUNDS: usize = 3;

pub fn json(mappings: &Mappings, prefixes: &[KeyPrefix]) -> Value {
    let (keyspace, rules, mut namespaces) = (mappings.keyspace(), evicting_rules(mappings), Vec::<Value>::new());
    for function in key_functions(mappings, prefixes) {
        let (namespace, layout) = (function.namespace, function.template);
        let parts: Vec<Value> = layout.parts.iter().map(describe).collect();
        let rounds = ROUNDS + usize::from(layout.parts.iter().any(|part| part.optional));
        let mut vectors: Vec<Value> = (0..rounds).filter_map(|round| vector(keyspace, &function, round)).collect();
        vectors.dedup();
        if let (Gives::Field, Some(hash)) = (function.gives, namespaces.last_mut()) {
            hash["field"] =
                json!({ "field": layout.source, "template": parsed(&function), "parts": parts, "vectors": vectors });
            continue;
        }
        namespaces.push(json!({
            "name": namespace.name,
            "description": namespace.description,
            "caches": namespace.caches,
            "key_prefix": function.prefixes[0].text,
            "key": layout.source,
            "template": parsed(&function),
            "older_keys": namespace.templates[1..].iter().map(|template| &template.source).collect::<Vec<_>>(),
            "parts": parts,
            "leased": function.gives == Gives::Entry,
            "ttl": format_duration(namespace.ttl),
            "ttl_seconds": match namespace.ttl.subsec_nanos() {
                0 => json!(namespace.ttl.as_secs()),
                _ => json!(namespace.ttl.as_secs_f64()),
            },
            "ttl_variable": namespace.ttl_variable(),
            "sliding": namespace.sliding,
            "class": namespace.class.map(Class::name),
            "evicted_by": rules[function.index],
            "reachable_if": reachable_if(&function),
            "vectors": vectors,
        }));
    }
    json!({
        "key_prefix": keyspace.key_prefix(),
        "namespaces": namespaces,
        "lease": { "version": lease::VERSION, "length": lease::LENGTH, "script": lease::SCRIPT },
    })
}

fn parsed(function: &KeyFunction) -> Vec<Value> {
    let literal = |text: &str| (!text.is_empty()).then(|| json!({ "literal": text }));
    let filter = |filter: &Filter| match (filter, filter.zone()) {
        (Filter::Digest { digits, .. }, _) => json!({ "name": filter.name(), "digits": digits }),
        (_, Some(zone)) => json!({ "name": filter.name(), "zone": zone }),
        _ => json!({ "name": filter.name() }),
    };
    let placeholders = function.template.placeholders.iter().flat_map(|each| {
        let filters: Vec<Value> = each.filters.iter().map(filter).collect();
        [Some(json!({ "part": function.template.parts[each.part].name, "filters": filters })), literal(&each.after)]
    });
    [literal(function.lead)].into_iter().chain(placeholders).flatten().collect()
}

fn reachable_if(function: &KeyFunction) -> Vec<Value> {
    let test = |test: &KeyTest| match test {
        KeyTest::NoColon(at) => json!({ "placeholder": at, "lacks": ":" }),
        KeyTest::OneOf(at, values) => json!({ "placeholder": at, "in": values }),
        KeyTest::Unlike(regex) => json!({ "key_unlike": regex }),
    };
    let all = |tests: &Vec<KeyTest>| json!({ "all": tests.iter().map(test).collect::<Vec<_>>() });
    let any = |condition: &KeyCondition| json!({ "any": condition.iter().map(all).collect::<Vec<_>>() });
    function.conditions.iter().map(any).collect()
}

fn describe(part: &Part) -> Value {
    let kind = match &part.kind {
        PartType::Text => "text",
        PartType::Int => "int",
        PartType::Uuid => "uuid",
        PartType::Any => "any",
        PartType::Listed(_) => "listed",
    };
    let mut described = json!({ "name": part.name, "type": kind });
    if let PartType::Listed(values) = &part.kind {
        described["values"] = json!(values);
    }
    if part.optional {
        described["optional"] = json!(true);
    }
    described
}

/// None if the template's filters refuse this round's samples.
fn vector(keyspace: &Keyspace, function: &KeyFunction, round: usize) -> Option<Value> {
    let template = function.template;
    let parts: Map<String, Value> =
        template.parts.iter().enumerate().map(|(at, part)| (part.name.clone(), sample(template, at, round))).collect();
    let typed: Vec<(String, String)> = parts.iter().map(|(name, value)| (name.clone(), as_typed(value))).collect();
    if function.gives == Gives::Field {
        return Some(json!({ "parts": parts, "field": keyspace.field(function.index, &typed).ok()? }));
    }
    let key = keyspace.key(function.index, &typed).ok()?;
    Some(json!({ "parts": parts, "key": function.prefixes[0].text.clone() + &key[keyspace.key_prefix().len()..] }))
}

/// Parts get different values, so that a client that swaps two is caught.
fn sample(template: &Template, part: usize, round: usize) -> Value {
    if round == ROUNDS {
        return if template.parts[part].optional { Value::Null } else { sample(template, part, 0) };
    }
    let has = |name: &str| template.filters_of(&template.parts[part]).flatten().any(|filter| filter.name() == name);
    let text = |round: usize| match &template.parts[part].kind {
        PartType::Listed(values) => values.iter().cycle().nth(round).cloned().unwrap_or_default(),
        PartType::Int if has("date") => (20_519 + round + part).to_string(),
        _ if has("date") => {
            let day = 1 + (6 + part) % 28;
            [format!("2026-03-{day:02}"), format!("2026-02-{day:02}T23:30:00-08:00"), (20_819 + part).to_string()]
                [round]
                .clone()
        }
        _ if has("uuid") && round == 1 => format!("0B7E6C523F1A4D8E9A605C2F7D4101{part:02X}"),
        kind if has("uuid") || *kind == PartType::Uuid => {
            format!("0b7e6c52-3f1a-4d8e-9a60-5c2f7d41{round:02x}{part:02x}")
        }
        PartType::Int if round == 1 => format!("-{}", 7 + part),
        _ => [(42 + part).to_string(), format!(" Zoë ЁЖ ß{part} "), (9_007_199_254_740_993 + part as u64).to_string()]
            [round]
            .clone(),
    };
    match (has("sorted"), &template.parts[part].kind) {
        (false, _) => json!(text(round)),
        (true, _) if has("date") => json!([text(1), text(0)]),
        (true, _) if has("uuid") => json!([text(2), text(1)]),
        (true, PartType::Int) => json!([10, 9, -1 - round as i64]),
        (true, PartType::Text | PartType::Any) => {
            [json!(["b", "a", "B"]), json!([10, 9, 100]), json!(["é", "z"])][round].clone()
        }
        (true, _) => json!([text(round)]),
    }
}

/// As `evictd key` takes it.
fn as_typed(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_typed).collect::<Vec<_>>().join(","),
        Value::Null => UNSET.to_owned(),
        number => number.to_string(),
    }
}
