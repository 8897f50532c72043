//! The TypeScript client: the modules in `typescript/` as one, with a function for each namespace.

use super::function::{Conversion, Gives, KeyFunction, KeyPrefix, Takes, Unspellable, key_functions};
use super::reach::KeyTest;
use super::source::{self, Names, fill, split_imports};
use crate::rules::keyspace::Filter;
use crate::rules::lease;
use crate::rules::mapping::Mappings;

const CACHE: &str = include_str!("typescript/cache.ts");
const KEYS: &str = include_str!("typescript/keys.ts");
const HELPERS: &str = include_str!("typescript/parts.ts");
const LINE_WIDTH: usize = 100;

pub fn typescript(mappings: &Mappings, prefixes: &[KeyPrefix]) -> Result<String, Unspellable> {
    let (mut names, mut stem, mut functions) = (Names::new(""), String::new(), String::new());
    for function in key_functions(mappings, prefixes) {
        function.check("TypeScript", &["Factory"])?;
        if function.gives != Gives::Field {
            stem = names.camel(&function.stem(), "namespace");
            functions += &declaration(&stem, &function);
        }
        functions += &definition(&stem, &function);
    }
    let (header, cache) = CACHE.split_once("\n\n").expect("a comment comes first");
    let (imports, bodies): (Vec<_>, Vec<_>) = [KEYS, cache, HELPERS].into_iter().map(split_imports).unzip();
    let mut imports = Vec::from_iter(imports.concat().into_iter().filter(|line| !line.contains("\"./")));
    imports.sort_by_key(|line| (!line.contains("node:"), line.rsplit(' ').next()));
    imports.dedup();
    let markers = [("// evictd: keys\n\n", &*functions), ("SCRIPT = \"\"", &format!("SCRIPT = `{}`", lease::SCRIPT))];
    Ok(format!("{header}\n\n{}\n\n{}\n", imports.join("\n"), fill(&bodies.join("\n\n"), &markers)))
}

fn declaration(stem: &str, KeyFunction { namespace, .. }: &KeyFunction) -> String {
    let ttl = grouped(namespace.file_ttl.as_nanos().div_ceil(1_000_000));
    let arguments = [literal(&namespace.name), literal(&namespace.ttl_variable()), ttl];
    source::list(&format!("export const {stem}Namespace = new Namespace("), &arguments, ");", 2, LINE_WIDTH) + "\n\n"
}

fn definition(stem: &str, function: &KeyFunction) -> String {
    let template = function.template;
    let mut names = Names::new("");
    let fields: Vec<String> = template.parts.iter().map(|part| names.camel(&part.name, "part")).collect();
    let declare = |(part, field)| {
        let kind = match function.takes(part) {
            Takes::Anything => "Part",
            Takes::Int => "number | bigint | string",
            Takes::Uuid => "string",
            Takes::Day => "Day",
            Takes::List => "List<Part>",
            Takes::ListOfDays => "List<Day>",
        };
        if part.optional { format!("{field}?: {kind} | null | undefined;") } else { format!("{field}: {kind};") }
    };
    let declared: Vec<String> = template.parts.iter().zip(&fields).map(declare).collect();
    let (suffix, returns) = match function.gives {
        Gives::Entry => ("Key", "Key"),
        Gives::Container => ("Key", "string"),
        Gives::Field => ("Field", "string"),
    };
    let start = format!("export function {stem}{suffix}(");
    let signature = match format!("{start}parts: {{ {} }}): {returns} {{", declared.join(" ").trim_end_matches(';')) {
        _ if declared.is_empty() => format!("{start}): {returns} {{"),
        line if line.chars().count() <= LINE_WIDTH => line,
        _ => format!("{start}parts: {{\n  {}\n}}): {returns} {{", declared.join("\n  ")),
    };

    let spell = |each| spelled(&function.conversions(each), &format!("parts.{}", fields[each.part]));
    let mut values: Vec<String> = template.placeholders.iter().map(spell).collect();
    let mut steps = String::new();
    if !function.conditions.is_empty()
        || function.prefixed(&text(function, &values), "Parts.prefix", literal).len() + "  return ;".len() > LINE_WIDTH
    {
        // With this ending, no name is a keyword.
        let mut locals = Names::new("");
        for (each, value) in template.placeholders.iter().zip(&mut values) {
            let local = locals.camel(&format!("{} text", fields[each.part]), "");
            steps += &format!("  const {local} = {};\n", std::mem::replace(value, local.clone()));
        }
    }
    let mut key = text(function, &values);
    if function.tests_key() {
        steps += &format!("  const key = {};\n", std::mem::replace(&mut key, "key".to_owned()));
    }
    let conditions = function.spell_conditions([" && ", " || "], |test| match test {
        KeyTest::NoColon(at) => format!("!{}.includes(\":\")", values[*at]),
        KeyTest::OneOf(at, texts) => {
            format!("[{}].includes({})", texts.iter().map(|it| literal(it)).collect::<Vec<_>>().join(", "), values[*at])
        }
        KeyTest::Unlike(regex) => format!("!Parts.fits(key, {})", literal(regex)),
    });
    let key = function.prefixed(&key, "Parts.prefix", literal);
    let result = if function.gives == Gives::Entry {
        let arguments = [vec![format!("{stem}Namespace"), key], conditions].concat();
        source::list("  return new Key(", &arguments, ");", 2, LINE_WIDTH)
    } else {
        format!("  return {key};")
    };
    format!("{}\n{signature}\n{steps}{result}\n}}\n\n", comment(function))
}

/// The key as a template literal.
fn text(function: &KeyFunction, values: &[String]) -> String {
    if values.is_empty() {
        return literal(function.lead);
    }
    if let ("", [value], [only]) = (function.lead, values, &function.template.placeholders[..])
        && only.after.is_empty()
    {
        return value.clone();
    }
    let plain = |text: &str| escaped(text, '`').replace("${", "\\${");
    let parts = function.template.placeholders.iter().zip(values);
    let rest: String = parts.map(|(each, value)| format!("${{{value}}}{}", plain(&each.after))).collect();
    format!("`{}{rest}`", plain(function.lead))
}

fn spelled(conversions: &[Conversion], value: &str) -> String {
    conversions.iter().fold(value.to_owned(), |value, conversion| match conversion {
        Conversion::Helper(name) => format!("Parts.{name}({value})"),
        Conversion::Each(each) => format!("{value}.map((item) => {})", spelled(each, "item")),
        Conversion::Filter(filter) => match (filter, filter.zone()) {
            (Filter::Lower, _) => format!("{value}.toLowerCase()"),
            (Filter::Upper, _) => format!("{value}.toUpperCase()"),
            (Filter::Date(_), None) => format!("Parts.day({value})"),
            (Filter::Date(_), Some(zone)) => format!("Parts.day({value}, {})", literal(zone)),
            (Filter::Uuid, _) => format!("Parts.dashed({value})"),
            (Filter::Digest { digits, .. }, _) => format!("Parts.digest({value}, \"{}\", {digits})", filter.name()),
            (Filter::Title | Filter::Trim | Filter::Sorted, _) => format!("Parts.{}({value})", filter.name()),
        },
    })
}

fn comment(function: &KeyFunction) -> String {
    // Neither the comment's end nor a tag, such as `@deprecated`.
    let plain = |text: &str| escaped(text, '@').replace("*/", "*\\/");
    let template = format!("`{}`", plain(&function.template.source));
    let Some(description) = function.namespace.description.as_ref().filter(|text| !text.is_empty()) else {
        return format!("/** {template} */");
    };
    let lines = description.lines().map(|line| format!(" * {}", plain(line)).trim_end().to_owned() + "\n");
    format!("/**\n{} *\n * {template}\n */", lines.collect::<String>())
}

/// `1_800_000`.
fn grouped(number: u128) -> String {
    if number < 1000 { number.to_string() } else { format!("{}_{:03}", grouped(number / 1000), number % 1000) }
}

fn literal(text: &str) -> String {
    format!("\"{}\"", escaped(text, '"'))
}

fn escaped(text: &str, quote: char) -> String {
    source::escaped(text, quote, |code| format!("\\u{{{code:x}}}"))
}
