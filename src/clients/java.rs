//! The Java client: the classes in `java/` nested in one, with a constant and a method for each namespace.

use super::function::{Conversion, Gives, KeyFunction, KeyPrefix, Takes, Unspellable, in_whole_units, key_functions};
use super::reach::KeyTest;
use super::source::{Names, fill, split_imports};
use crate::rules::keyspace::{Algorithm, Filter};
use crate::rules::lease;
use crate::rules::mapping::Mappings;

const OUTER: &str = include_str!("java/EvictdCache.java");
const NESTED: [&str; 5] = [
    include_str!("java/Key.java"),
    include_str!("java/Loader.java"),
    include_str!("java/Namespace.java"),
    include_str!("java/Leases.java"),
    include_str!("java/Parts.java"),
];
const SPRING: &str = include_str!("java/SpringCacheManager.java");
const LINE_WIDTH: usize = 100;
const KEYWORDS: &str = "_ abstract assert boolean break byte case catch char class const continue default do double \
    else enum extends false final finally float for goto if implements import instanceof int interface long native new \
    null package private protected public return short static strictfp super switch synchronized this throw throws \
    transient true try void volatile while";
/// The names that the key methods use themselves.
const TAKEN: &str = "namespace parts item key List Parts";
const UNITS: [&str; 5] = ["Days", "Hours", "Minutes", "Seconds", "Millis"];

pub struct JavaOptions<'a> {
    /// Must be [a package's name](is_java_package).
    pub package: &'a str,
    pub spring: bool,
}

pub fn is_java_package(name: &str) -> bool {
    name.split('.').all(|word| {
        word.starts_with(|first: char| !first.is_ascii_digit())
            && word.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
            && KEYWORDS.split_whitespace().all(|keyword| keyword != word)
    })
}

pub fn java(mappings: &Mappings, prefixes: &[KeyPrefix], options: &JavaOptions) -> Result<String, Unspellable> {
    let (mut constant_names, mut method_names) = (Names::new("DEFAULT_TIMEOUT"), Names::new(""));
    let (mut constants, mut methods) = (String::new(), String::new());
    for function in key_functions(mappings, prefixes) {
        function.check("Java", &["EST", "HST", "MST", "ROC", "Factory"])?;
        let name = method_names.camel(&format!("{} {}", function.stem(), function.suffix()), "namespace");
        let mut spell = format!("{name}Layout");
        if function.gives != Gives::Field {
            let constant = constant_names.snake(&function.stem().to_uppercase(), "NAMESPACE");
            constants += &declaration(&constant, &name, &function);
            if function.gives == Gives::Entry {
                spell = format!("{constant}.key");
            }
        }
        methods += &key_method(&name, &spell, &function);
        methods += &layout_method(&name, &function);
    }
    let files = [OUTER].into_iter().chain(NESTED).chain(options.spring.then_some(SPRING));
    let (imports, classes): (Vec<_>, Vec<_>) = files.map(split_imports).unzip();
    let mut imports: Vec<&str> = imports.concat().iter().filter_map(|line| line.strip_prefix("import ")).collect();
    imports.extend(methods.contains("Temporal").then_some("java.time.temporal.Temporal;"));
    imports.sort_by_key(|path| path.trim_end_matches(';'));
    imports.dedup();
    let imports: String = imports.iter().map(|path| format!("import {path}\n")).collect();

    let script: String = lease::SCRIPT.lines().map(|line| format!("        {line}\n")).collect();
    let nested: Vec<String> = classes[1..].iter().map(|class| as_nested(class)).collect();
    let body = fill(&classes[0], &[("  // evictd: classes", &nested.join("\n\n"))]);
    let markers = [
        ("  // evictd: namespaces\n\n", &*constants),
        ("  // evictd: keys\n\n", &methods),
        ("SCRIPT = \"\"", &format!("SCRIPT =\n        \"\"\"\n{script}        \"\"\"")),
    ];
    Ok(format!("package {};\n\n{imports}\n{}\n", options.package, fill(&body, &markers)))
}

fn as_nested(class: &str) -> String {
    let line = |line: &str| match line {
        "" => String::new(),
        _ if line.starts_with("final class") => format!("  private static {line}"),
        _ if line.starts_with("public final class") => format!("  {}", line.replace("public", "public static")),
        _ => format!("  {line}"),
    };
    class.lines().map(line).collect::<Vec<_>>().join("\n")
}

fn declaration(constant: &str, name: &str, function: &KeyFunction) -> String {
    let (namespace, (unit, count)) = (function.namespace, in_whole_units(function.namespace.file_ttl, &UNITS));
    let arguments = [
        literal(&namespace.name),
        literal(&namespace.ttl_variable()),
        format!("Duration.of{unit}({count}{})", if count > i32::MAX as u128 { "L" } else { "" }),
        function.template.parts.len().to_string(),
        if function.gives == Gives::Entry { format!("EvictdCache::{name}Layout") } else { "null".to_owned() },
    ];
    format!(
        "  /** The namespace {}. */\n  public static final Namespace {constant} =\n{};\n\n",
        as_html(&namespace.name),
        call("      new Namespace(", &arguments),
    )
}

/// The method that services call, which passes its parts to `spell`.
fn key_method(name: &str, spell: &str, function: &KeyFunction) -> String {
    let mut names = Names::new(&format!("{KEYWORDS} {}", spell.trim_end_matches(".key")));
    let parts = &function.template.parts;
    let parameters: Vec<String> = parts.iter().map(|part| names.camel(&ascii(&part.name), "part")).collect();
    let declare = |(part, name)| {
        let kind = match function.takes(part) {
            Takes::Anything => "Object",
            Takes::Int if part.optional => "Long",
            Takes::Int => "long",
            Takes::Uuid => "UUID",
            Takes::Day => "Temporal",
            Takes::List => "Collection<?>",
            Takes::ListOfDays => "Collection<? extends Temporal>",
        };
        format!("{kind} {name}")
    };
    let declared: Vec<String> = parts.iter().zip(&parameters).map(declare).collect();
    let returns = if function.gives == Gives::Entry { "Key" } else { "String" };
    format!(
        "{}\n{} {{\n{};\n  }}\n\n",
        comment(function),
        call(&format!("  public static {returns} {name}("), &declared),
        call(&format!("    return {spell}("), &parameters),
    )
}

/// The method that spells the key.
fn layout_method(name: &str, function: &KeyFunction) -> String {
    let (template, mut names) = (function.template, Names::new(&format!("{KEYWORDS} {TAKEN}")));
    let (mut steps, mut locals, mut pieces) = (String::new(), Vec::new(), Vec::new());
    let mut before = function.lead;
    for each in &template.placeholders {
        let local = names.camel(&ascii(&template.parts[each.part].name), "part");
        let value = spelled(&function.conversions(each), &format!("parts[{}]", each.part));
        steps += &format!("    final String {local} = {value};\n");
        pieces.push(if before.is_empty() { local.clone() } else { format!("{} + {local}", literal(before)) });
        before = &each.after;
        locals.push(local);
    }
    pieces.extend((pieces.is_empty() || !before.is_empty()).then(|| literal(before)));
    let is_long = pieces.join(" + ").len() + "        Parts.prefix() + );".len() > LINE_WIDTH;
    let mut key = pieces.join(if is_long { "\n            + " } else { " + " });
    if function.tests_key() {
        steps += &format!("    final String key =\n        {};\n", std::mem::replace(&mut key, "key".to_owned()));
    }
    let conditions = function.spell_conditions([" && ", " || "], |test| match test {
        KeyTest::NoColon(at) => format!("!{}.contains(\":\")", locals[*at]),
        KeyTest::OneOf(at, texts) => {
            let texts: Vec<String> = texts.iter().map(|text| literal(text)).collect();
            format!("List.of({}).contains({})", texts.join(", "), locals[*at])
        }
        KeyTest::Unlike(regex) => format!("!key.matches({})", literal(regex)),
    });
    let key = function.prefixed(&key, "Parts.prefix", literal);
    if function.gives != Gives::Entry {
        return format!("  private static String {name}Layout(Object... parts) {{\n{steps}    return {key};\n  }}\n\n");
    }
    let parameters = ["Namespace namespace", "Object... parts"].map(str::to_owned);
    format!(
        "{} {{\n{steps}{};\n  }}\n\n",
        call(&format!("  private static Key {name}Layout("), &parameters),
        call("    return namespace.spelled(", &[vec![key], conditions].concat()),
    )
}

fn spelled(conversions: &[Conversion], value: &str) -> String {
    conversions.iter().fold(value.to_owned(), |value, conversion| match conversion {
        Conversion::Helper(name) => format!("Parts.{name}({value})"),
        Conversion::Each(each) => format!("Parts.each({value}, item -> {})", spelled(each, "item")),
        Conversion::Filter(filter) => match filter {
            Filter::Date(_) => format!("Parts.day({value}, {})", filter.zone().map_or("null".to_owned(), literal)),
            Filter::Uuid => format!("Parts.dashed({value})"),
            Filter::Digest { algorithm, digits } => {
                let name = match algorithm {
                    Algorithm::Sha256 => "SHA-256",
                    Algorithm::Sha1 => "SHA-1",
                    Algorithm::Md5 => "MD5",
                };
                format!("Parts.digest({value}, \"{name}\", {digits})")
            }
            Filter::Lower | Filter::Upper | Filter::Title | Filter::Trim | Filter::Sorted => {
                format!("Parts.{}({value})", filter.name())
            }
        },
    })
}

/// `open` and the arguments on one line if that fits, and else each on its own.
fn call(open: &str, arguments: &[String]) -> String {
    let line = format!("{open}{})", arguments.join(", "));
    if line.len() + " {".len() <= LINE_WIDTH || arguments.is_empty() {
        return line;
    }
    let margin = format!("\n{}    ", &open[..open.len() - open.trim_start().len()]);
    format!("{open}{margin}{})", arguments.join(&format!(",{margin}")))
}

fn comment(function: &KeyFunction) -> String {
    let namespace = function.namespace;
    let mut lines = vec![format!("A {} of {}.", function.suffix(), as_html(&namespace.name))];
    for word in namespace.description.iter().flat_map(|text| text.split_whitespace()).map(as_html) {
        match lines.last_mut().filter(|line| line.len() + word.len() + "   *  ".len() <= LINE_WIDTH) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word),
        }
    }
    let layout = as_html(&function.template.source);
    format!("  /**\n   * {}\n   *\n   * <pre>\n   * {layout}\n   * </pre>\n   */", lines.join("\n   * "))
}

/// The file is ASCII, since javac 17 reads any other letter by the machine's locale.
fn ascii(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii(), "_")
}

/// For a comment, in which javac would obey `\u` and javadoc a tag.
fn as_html(text: &str) -> String {
    let escape = |letter: char| match letter {
        ' '..='~' if !r"\@<>&*".contains(letter) => letter.to_string(),
        _ if letter.is_control() => "?".to_owned(),
        _ => format!("&#{};", u32::from(letter)),
    };
    text.chars().map(escape).collect()
}

fn literal(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ (b'"' | b'\\')) => format!("\\{}", char::from(byte)),
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        // javac would take `\u000a` for the end of the line.
        Ok(..b' ') => format!("\\{unit:03o}"),
        _ => format!("\\u{unit:04x}"),
    };
    format!("\"{}\"", text.encode_utf16().map(escape).collect::<String>())
}
