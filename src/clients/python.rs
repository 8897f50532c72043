//! The Python client: the modules in `python/` as one, with a function and a TTL for each namespace.

use std::collections::{BTreeMap, BTreeSet};

use super::function::{Conversion, Gives, KeyFunction, KeyPrefix, Takes, Unspellable, in_whole_units, key_functions};
use super::reach::KeyTest;
use super::source::{self, Names, fill, split_imports};
use crate::rules::keyspace::Filter;
use crate::rules::lease;
use crate::rules::mapping::Mappings;

const HEADER: &str = include_str!("python/__init__.py");
const MODULES: [&str; 5] = [
    include_str!("python/keys.py"),
    include_str!("python/values.py"),
    include_str!("python/leases.py"),
    include_str!("python/client.py"),
    include_str!("python/parts.py"),
];
const BETWEEN_BLOCKS: &str = "\n\n\n";
const LINE_WIDTH: usize = 88;
/// Keywords, and the names that linters call ambiguous.
const RESERVED: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield l I O";
const UNITS: [&str; 6] = ["days", "hours", "minutes", "seconds", "milliseconds", "microseconds"];

/// The TTLs are the files' own, since the module reads `CACHE_TTL_*` where it runs.
pub fn python(mappings: &Mappings, prefixes: &[KeyPrefix]) -> Result<String, Unspellable> {
    let (mut names, mut functions, mut ttls) = (Names::new(RESERVED), String::new(), String::new());
    for function in key_functions(mappings, prefixes) {
        function.check("Python", &[])?;
        let (stem, (unit, count)) = (function.stem(), in_whole_units(function.namespace.file_ttl, &UNITS));
        let name = names.snake(&format!("{stem}_{}", function.suffix()), "namespace");
        functions += &(definition(&name, &function) + BETWEEN_BLOCKS);
        if function.gives != Gives::Field {
            ttls += &format!("\n    ttl_{stem}: Ttl = timedelta({unit}={count})");
        }
    }
    let (imports, bodies): (Vec<_>, Vec<_>) = MODULES.into_iter().map(split_imports).unzip();
    let (imports, body) = (merged(&imports.concat()), bodies.join(BETWEEN_BLOCKS));
    let markers = [
        ("# evictd: keys\n\n\n", &*functions),
        ("\n    # evictd: ttls", &ttls),
        ("_SCRIPT = \"\"", &format!("_SCRIPT = \"\"\"\\\n{}\"\"\"", lease::SCRIPT)),
    ];
    Ok(format!("{HEADER}\n{imports}\n\n{}\n", fill(&body, &markers)))
}

/// The imports of all the modules, as isort orders them.
fn merged(lines: &[&str]) -> String {
    // By group, then `import` before `from`, then name. Within one: constants, classes, functions.
    let mut modules: BTreeMap<_, BTreeSet<(u8, &str)>> = BTreeMap::new();
    for line in lines.iter().filter(|line| !line.starts_with("from .")) {
        let words: Vec<&str> = line.split([' ', ',']).filter(|word| !word.is_empty()).collect();
        let is_third_party = words[1].starts_with("pydantic") || words[1].starts_with("redis");
        let names = modules.entry((is_third_party, words[0] == "from", words[1])).or_default();
        for name in words.iter().skip(3) {
            let rank = u8::from(name.contains(char::is_lowercase)) + u8::from(name.starts_with(char::is_lowercase));
            names.insert((rank, name));
        }
    }
    let group = |wanted: bool| {
        let lines = modules.iter().filter(|((is_third_party, ..), _)| *is_third_party == wanted);
        let lines = lines.map(|((_, is_from, module), names)| match is_from {
            true => format!("from {module} import {}", names.iter().map(|it| it.1).collect::<Vec<_>>().join(", ")),
            false => format!("import {module}"),
        });
        lines.collect::<Vec<_>>().join("\n")
    };
    format!("{}\n\n{}", group(false), group(true))
}

fn definition(name: &str, function: &KeyFunction) -> String {
    let (template, mut names) = (function.template, Names::new(RESERVED));
    let parameters: Vec<String> = template.parts.iter().map(|part| names.snake(&part.name, "part")).collect();
    let declare = |(at, name): (usize, &String)| {
        let part = &template.parts[at];
        let is_list = matches!(function.takes(part), Takes::List | Takes::ListOfDays);
        let kind = if is_list { "Iterable[Part]" } else { "Part" };
        let or_none = if part.optional { " | None" } else { "" };
        let default = if template.parts[at..].iter().all(|part| part.optional) { " = None" } else { "" };
        format!("{name}: {kind}{or_none}{default}")
    };
    let declared: Vec<String> = parameters.iter().enumerate().map(declare).collect();
    let returns = if function.gives == Gives::Entry { ") -> Key:" } else { ") -> str:" };
    let signature = source::list(&format!("def {name}("), &declared, returns, 4, LINE_WIDTH);

    let item = names.snake("item", "");
    let spell = |each| spelled(&function.conversions(each), &parameters[each.part], &item);
    let mut values: Vec<String> = template.placeholders.iter().map(spell).collect();
    let mut steps = String::new();
    let is_plain = function.conditions.is_empty() && values.iter().all(|value| !value.contains('"'));
    if !is_plain
        || function.prefixed(&text(function, &values), "_prefix", literal).len() + "    return ".len() > LINE_WIDTH
    {
        for (each, value) in template.placeholders.iter().zip(&mut values) {
            let (parameter, is_alone) = (&parameters[each.part], template.parts[each.part].slots.len() == 1);
            let local = if is_alone { parameter.clone() } else { names.snake(parameter, "") };
            steps += &format!("    {local} = {}\n", std::mem::replace(value, local.clone()));
        }
    }
    let mut key = text(function, &values);
    if function.tests_key() {
        let local = names.snake("key", "");
        steps += &format!("    {local} = {}\n", std::mem::replace(&mut key, local.clone()));
    }
    let conditions = function.spell_conditions([" and ", " or "], |test| match test {
        KeyTest::NoColon(at) => format!("\":\" not in {}", values[*at]),
        KeyTest::OneOf(at, texts) => {
            format!("{} in {{{}}}", values[*at], texts.iter().map(|it| literal(it)).collect::<Vec<_>>().join(", "))
        }
        KeyTest::Unlike(regex) => format!("not _fits({key}, {})", literal(regex)),
    });
    let key = function.prefixed(&key, "_prefix", literal);
    let key = key.strip_prefix("_prefix() + f\"").map_or(key.clone(), |rest| format!("f\"{{_prefix()}}{rest}"));
    let result = if function.gives == Gives::Entry {
        let arguments = [vec![literal(&function.namespace.name), key], conditions].concat();
        source::list("    return _key(", &arguments, ")", 4, LINE_WIDTH)
    } else {
        format!("    return {key}")
    };
    format!("{signature}\n{}\n{steps}{result}", docstring(function))
}

/// The key as an f-string. No value may hold a quote or a backslash.
fn text(function: &KeyFunction, values: &[String]) -> String {
    if values.is_empty() {
        return literal(function.lead);
    }
    let plain = |text: &str| escaped(text).replace('{', "{{").replace('}', "}}");
    let parts = function.template.placeholders.iter().zip(values);
    let rest: String = parts.map(|(each, value)| format!("{{{value}}}{}", plain(&each.after))).collect();
    format!("f\"{}{rest}\"", plain(function.lead))
}

fn spelled(conversions: &[Conversion], value: &str, item: &str) -> String {
    conversions.iter().fold(value.to_owned(), |value, conversion| match conversion {
        Conversion::Helper(name) => format!("_{name}({value})"),
        Conversion::Each(each) => format!("[{} for {item} in {value}]", spelled(each, item, item)),
        Conversion::Filter(filter) => match (filter, filter.zone()) {
            (Filter::Lower | Filter::Upper | Filter::Title, _) => format!("{value}.{}()", filter.name()),
            (Filter::Date(_), None) => format!("_day({value})"),
            (Filter::Date(_), Some(zone)) => format!("_day({value}, {})", literal(zone)),
            (Filter::Uuid, _) => format!("_dashed({value})"),
            (Filter::Digest { algorithm, digits }, _) if *digits < algorithm.digits() => {
                format!("_{}({value})[:{digits}]", filter.name())
            }
            (Filter::Digest { .. } | Filter::Trim | Filter::Sorted, _) => format!("_{}({value})", filter.name()),
        },
    })
}

fn docstring(function: &KeyFunction) -> String {
    let template = format!("`{}`", escaped(&function.template.source));
    let Some(description) = function.namespace.description.as_ref().filter(|text| !text.is_empty()) else {
        return format!("    \"\"\"{template}\"\"\"");
    };
    let lines = description.lines().map(|line| format!("    {}", escaped(line.trim_end())).trim_end().to_owned());
    format!("    \"\"\"{}\n\n    {template}\n    \"\"\"", lines.collect::<Vec<_>>().join("\n").trim_start())
}

fn literal(text: &str) -> String {
    format!("\"{}\"", escaped(text))
}

fn escaped(text: &str) -> String {
    source::escaped(text, '"', |code| if code > 0xffff { format!("\\U{code:08x}") } else { format!("\\u{code:04x}") })
}
