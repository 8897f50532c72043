//! One crate can't have the compiler keep its layers apart, so this does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// Each layer, the others that it may import, and the client crates that it may name.
const LAYERS: &[(&str, &str, &str)] = &[
    ("rules", "", ""),
    ("topics", "", ""),
    ("engine", "rules topics", ""),
    ("clients", "rules", ""),
    ("kafka", "topics", "rdkafka"),
    ("registry", "rules", "ureq"),
    ("cache", "rules", "redis"),
    ("config", "rules engine kafka registry cache", ""),
    ("runtime", "rules topics engine kafka registry cache config", "hyper"),
    ("commands", "rules topics engine clients kafka registry cache config runtime", "rdkafka redis ureq hyper"),
    ("task", "", ""),
    ("trouble", "", ""),
    ("secret", "", ""),
    ("cloud", "", "ureq"),
];
/// For any layer that isn't pure.
const HELPERS: [&str; 4] = ["task", "trouble", "secret", "cloud"];

const PURE: [&str; 5] = ["rules", "topics", "engine", "cache::patterns", "clients"];

/// Crates and parts of std that reach outside. Time may be handed in, but not read.
const OUTSIDE: &str = r"(?x)
    \b(tokio|walkdir|figment|metrics|tracing|rdkafka|redis|ureq|hyper)::
  | \bcrate::(\{[^;]*\b)?(task|trouble|secret|cloud)\b
  | \bstd::(\{[^;]*\b)?(fs|env|net|process|thread)\b
  | \b(Instant|SystemTime|Timestamp|Zoned)::now\b
  | \.elapsed\(\)
  | \b(e?print(ln)?|dbg)!";

static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\w+::)+").unwrap());
static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\s*(\w+|::|[{},*])").unwrap());
static USE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^(pub\S* )?use [^;]*;").unwrap());

type Module = Vec<String>;
/// Each module's code, without its comments and tests.
type Sources = BTreeMap<Module, String>;

fn sources() -> Sources {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&src).into_iter().map(|file| file.unwrap().into_path());
    let modules = files.filter(|path| path.extension().is_some_and(|end| end == "rs")).filter_map(|path| {
        let name = path.strip_prefix(&src).unwrap().with_extension("");
        let parts = name.iter().map(|part| part.to_str().unwrap().to_owned());
        let module: Module = parts.filter(|part| part != "mod" && part != "lib").collect();
        let is_test = module.iter().any(|part| ["tests", "simulation", "properties"].contains(&part.as_str()));
        (!is_test).then(|| (module, product(&std::fs::read_to_string(path).unwrap())))
    });
    modules.collect()
}

fn product(source: &str) -> String {
    let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    Vec::from_iter(product.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

/// The paths in the code whose first word is wanted, with `a::{b, c}` spelled out.
fn paths(code: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<Module> {
    let mut found = Vec::new();
    for start in PATH.find_iter(code).filter(|path| is_wanted(path.as_str().split(':').next().unwrap())) {
        let (mut rest, mut path, mut groups) = (&code[start.start()..], Module::new(), Vec::new());
        let mut is_open = true;
        while let Some(next) = TOKEN.captures(rest) {
            rest = &rest[next[0].len()..];
            match &next[1] {
                "::" => is_open = true,
                "{" if is_open => groups.push(path.len()),
                word if is_open && word != "}" => (_, is_open) = (path.push(word.to_owned()), false),
                _ if groups.is_empty() => break,
                end @ ("," | "}") => {
                    found.push(path.clone());
                    path.truncate(groups[groups.len() - 1]);
                    is_open = groups.pop_if(|_| end == "}").is_none();
                }
                _ => {}
            }
        }
        found.push(path);
    }
    found
}

fn is_relative(root: &str) -> bool {
    root == "crate" || root == "super"
}

/// The module that defines what `path` names in `from`, through any re-exports.
fn resolve(sources: &Sources, from: &Module, path: &[String]) -> Module {
    let mut at = from.clone();
    for name in path {
        match name.as_str() {
            "crate" => at.clear(),
            "super" => drop(at.pop()),
            _ if sources.contains_key(&[&at[..], std::slice::from_ref(name)].concat()) => at.push(name.clone()),
            _ => {
                let lines = USE.find_iter(&sources[&at]).map(|line| line.as_str()).filter(|line| line.contains(name));
                let import = lines.flat_map(|line| paths(line, |_| true)).find(|path| path.last() == Some(name));
                let is_ours =
                    |path: &Module| is_relative(&path[0]) || sources.contains_key(&[&at, &path[..1]].concat());
                return import.filter(is_ours).map_or(at.clone(), |path| resolve(sources, &at, &path));
            }
        }
    }
    at
}

/// Who imports whom, each import being credited to the two sibling modules that it passes between.
fn imports(sources: &Sources) -> BTreeSet<(String, String)> {
    let each = sources.iter().flat_map(|(from, code)| {
        paths(code, is_relative).into_iter().filter_map(move |path| {
            let to = resolve(sources, from, &path);
            let fork = from.iter().zip(&to).position(|(one, other)| one != other)?;
            Some((from[..=fork].join("::"), to[..=fork].join("::")))
        })
    });
    each.collect()
}

/// The imports that are part of a cycle.
fn cyclic(imports: &BTreeSet<(String, String)>) -> Vec<String> {
    let leads_back = |(from, to): &&(String, String)| {
        let mut reached = BTreeSet::from([to]);
        while let Some((_, next)) =
            imports.iter().find(|(one, other)| reached.contains(one) && !reached.contains(other))
        {
            reached.insert(next);
        }
        reached.contains(from)
    };
    imports.iter().filter(leads_back).map(|(from, to)| format!("{from} -> {to}")).collect()
}

fn impurities(code: &str) -> Vec<String> {
    Regex::new(OUTSIDE).unwrap().find_iter(code).map(|found| found.as_str().to_owned()).collect()
}

#[track_caller]
fn assert_none(found: impl IntoIterator<Item = String>) {
    let found = Vec::from_iter(found);
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

fn layer(name: &str) -> (&str, &str, &str) {
    *LAYERS.iter().find(|(layer, ..)| *layer == name).unwrap_or_else(|| panic!("{name} isn't in the table of layers"))
}

#[test]
fn the_pure_layers_name_nothing_that_does_io() {
    let sources = sources().into_iter().map(|(module, code)| (module.join("::"), code));
    let pure = sources.filter(|(module, _)| PURE.iter().any(|pure| module.starts_with(pure)));
    assert_none(pure.flat_map(|(module, code)| impurities(&code).into_iter().map(move |it| format!("{module}: {it}"))));
}

#[test]
fn each_layer_imports_only_those_that_it_may() {
    let is_barred = |from: &str, to: &str| match from {
        // It is pure, and its siblings aren't.
        "cache::patterns" => true,
        _ => !from.contains("::") && !HELPERS.contains(&to) && !layer(from).1.split(' ').any(|allowed| allowed == to),
    };
    let barred = imports(&sources()).into_iter().filter(|(from, to)| is_barred(from, to));
    assert_none(barred.map(|(from, to)| format!("{from} imports {to}")));
}

#[test]
fn each_client_crate_stays_in_its_layer() {
    assert_none(sources().iter().flat_map(|(module, code)| {
        let barred = paths(code, |root| ["rdkafka", "redis", "ureq", "hyper"].contains(&root)).into_iter();
        let barred = barred.filter(|path| !layer(&module[0]).2.split(' ').any(|allowed| allowed == path[0]));
        barred.map(|path| format!("{} names {}", module.join("::"), path.join("::")))
    }));
}

#[test]
fn no_modules_import_each_other() {
    assert_none(cyclic(&imports(&sources())));
}

#[test]
fn the_searches_find_what_they_are_for() {
    for source in ["use tokio::sync;", "use std::{fmt,\n fs};", "Instant::now()", "println!()"] {
        assert_eq!(impurities(source).len(), 1, "{source}");
    }
    assert!(impurities(&product("// like redis::cmd\nuse std::time::Instant;")).is_empty());

    let sources = [
        ("", ""),
        ("a", "mod x;\nmod y;\npub use y::{Other, Thing};"),
        ("a x", "use super::{Thing, z::{self, Z}};"),
        ("a y", "fn f() { crate::a::x::g(1, 2) }"),
        ("a z", "use crate::{b::B as C, a::Own};"),
        ("b", ""),
    ];
    let sources = sources.map(|(module, code)| (module.split_whitespace().map(Into::into).collect(), code.into()));
    let found = imports(&sources.into());
    assert_eq!(cyclic(&found), ["a::x -> a::y", "a::y -> a::x"]);
    assert!(found.len() == 4 && found.contains(&("a".into(), "b".into())), "{found:?}");
}
