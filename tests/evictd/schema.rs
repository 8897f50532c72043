//! `evictd schema`, and the Python client that it generates.

use std::process::Command;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::support::{Cache, Evictd, Output, Process, Redis, Shop, shop::strings};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

const SMALL: &str = r#"
namespaces:
  users: { key: ["users:v2:{id}", "users::{id}"], ttl: 5m, class: profile }
  reports: { key: "reports:{shop}:{day|date}:{tags|sorted}", ttl: 90s, parts: { shop: int } }
rules:
  user-changed: { topic: users, evict: [users: { id: data.id }] }
"#;

const AWKWARD: &str = r##"
namespaces:
  class:
    key: "class:{from}:{a-b}:{a_b}:{_text}:{str}:{l}:{имя}:{x²}:{item|lower|sorted}:{from|md5:4}"
    ttl: 1500ms
    description: "\"\"\"\nraise SystemExit(3) # \\N{x} \0\r\u202e\n\n\n# evictd: keys\n\n\n  {braces} \\"
  2fa: { key: "2fa\"\\{{'{code|trim|sha1}'}}\t", ttl: 1m, description: 'ends with a quote"' }
  namespace-2fa: { key: "no parts", ttl: 1m }
  заказы: { key: "заказы:{id}", ttl: 1m, parts: { id: uuid } }
"##;

/// Runs a program of the tests' virtual environment beside a newly generated `cache.py`, with evictd's variables.
fn python_tool(evictd: &Evictd, tool: &str, arguments: &[&str], input: &str) -> Output {
    let program = format!("{ROOT}/target/venv/bin/{tool}");
    assert!(std::fs::exists(&program).unwrap(), "there is no {program}; `make test` installs it");
    let mut command = Command::new(program);
    for (name, value) in evictd.command(&[]).get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.args(arguments).current_dir(&evictd.home).env("PYTHONPATH", &evictd.home);
    Output::of(&Process::start_with_input(command, input.as_bytes())).exits(0)
}

fn generate(evictd: &Evictd, file: &str) {
    evictd.write(file, evictd.run(&["schema", "--format", "python"]).exits(0).stdout);
}

fn script(name: &str) -> String {
    format!("{ROOT}/tests/clients/{name}.py")
}

#[test]
fn the_table_shows_the_ttl_in_force_and_who_evicts() {
    let mut evictd = Evictd::offline(SMALL);
    evictd.env("CACHE_TTL_USERS", "2m").env("CACHE_KEY_PREFIX", "eu:");
    let expected = "\
NAMESPACE       KEY                                         TTL                   CLASS    EVICTED BY
users           eu:users:v2:{id}                            2m (CACHE_TTL_USERS)  profile  user-changed
  older layout  eu:users::{id}
reports         eu:reports:{shop}:{day|date}:{tags|sorted}  1m30s                 -        -
";
    assert_eq!(evictd.run(&["schema"]).exits(0).stdout, expected);
}

#[test]
fn json_has_vectors_for_other_languages() {
    let evictd = Evictd::offline(SMALL);
    let schema = evictd.run(&["schema", "--json"]).exits(0).json();
    assert_eq!(schema, evictd.run(&["schema", "--format", "json"]).json());
    let [users, reports] = [0, 1].map(|at| &schema["namespaces"][at]);
    assert_eq!((&users["ttl_seconds"], &users["evicted_by"]), (&json!(300), &json!(["user-changed"])));
    assert_eq!(
        users["vectors"][2],
        json!({ "parts": { "id": "9007199254740993" }, "key": "users:v2:9007199254740993" })
    );
    let parts = json!({ "shop": "-7", "day": "2026-02-08T23:30:00-08:00", "tags": [10, 9, 100] });
    assert_eq!(reports["vectors"][1], json!({ "parts": parts, "key": "reports:-7:2026-02-08:9,10,100" }));
}

#[test]
fn generated_python_passes_ruff_and_mypy_whatever_the_names() {
    let mut evictd = Evictd::bare();
    evictd.run(&["init"]).exits(0);
    generate(&evictd, "bundled.py");
    for (name, mappings) in
        [("partless", "namespaces: { home: { key: home, ttl: 1m } }"), ("small", SMALL), ("awkward", AWKWARD)]
    {
        let path = evictd.write(&format!("{name}.yaml"), mappings);
        generate(evictd.set("mappings", path).set("redis.key_prefix", "\"{p}\\"), &format!("{name}.py"));
    }
    let files = ["bundled.py", "partless.py", "small.py", "awkward.py"];
    let config = format!("--config={ROOT}/.ci/ruff.toml");
    python_tool(&evictd, "ruff", &[&["check", "--no-cache", &config], &files[..]].concat(), "");
    python_tool(&evictd, "ruff", &["format", "--diff", "--no-cache", &config, "bundled.py"], "");
    let cache = format!("--cache-dir={ROOT}/target/mypy-generated");
    python_tool(&evictd, "mypy", &[&["--strict", &cache], &files[..]].concat(), "");

    let calls =
        "import awkward as a; print(a.class_key(*'abcdefgh', ['Z', 'y']), a.namespace_2fa_key(' abc'), sep='|')";
    let parts = ["from=a", "a-b=b", "a_b=c", "_text=d", "str=e", "l=f", "имя=g", "x²=h", "item=Z,y"];
    let first = evictd.run(&[&["key", "class"], &parts[..]].concat()).exits(0).stdout;
    let second = evictd.run(&["key", "2fa", "code= abc"]).exits(0).stdout;
    assert_eq!(
        python_tool(&evictd, "python", &["-Werror", "-c", calls], "").stdout,
        first.replace('\n', "|") + &second
    );
}

#[test]
fn the_client_refuses_what_has_no_spelling_and_no_ttl() {
    let (redis, mut evictd) = (Redis::start(), Evictd::offline(SMALL));
    generate(evictd.env("CACHE_REDIS_URL", &redis.url()), "cache.py");
    python_tool(&evictd, "python", &[&script("refusals")], "");
}

/// One value, as JSON text in an event and as a kind and a text for `build_keys.py`.
struct Sample(String, Value);

fn text(rng: &mut Rng) -> String {
    let letters: Vec<char> = "aZ09 -_:,'*\"\\{}\t\n\u{1c}\u{a0}\u{2003}éÉßİıΟΔΣςЁжﬁ漢😀\u{301}".chars().collect();
    let mut text: Vec<char> = (0..rng.usize(..8)).map(|_| letters[rng.usize(..letters.len())]).collect();
    text.insert(rng.usize(..=text.len()), rng.alphabetic());
    text.into_iter().collect()
}

fn sample(rng: &mut Rng, kind: &str) -> Sample {
    let quoted = |text: String| Sample(json!(text).to_string(), json!([kind, text]));
    let bare = |text: String| Sample(text.clone(), json!([kind, text]));
    let day = format!("{:04}-{:02}-{:02}", rng.u16(1..=9999), rng.u8(1..=12), rng.u8(1..=28));
    match kind {
        "str" | "enum" => quoted(text(rng)),
        "bool" => bare(rng.bool().to_string()),
        "int" if rng.bool() => bare(((1 << 70) * i128::from(rng.i8(-1..=1)) + rng.i128(-20..20)).to_string()),
        "int" => bare((rng.i128(..) >> rng.u8(..127)).to_string()),
        "decimal" => bare(format!("{}.{:02$}", rng.i8(-11..11), rng.u8(..11) * 10, rng.usize(1..10))),
        "uuid" => quoted(format!("{:08x}-3f1a-4d8e-9a60-{:012x}", rng.u32(..), rng.u64(..1 << 48))),
        "date" => quoted(day),
        "datetime" => quoted(format!("{day}T23:30:00{}", ["", "Z", "-08:00", "+14:00"][rng.usize(..4)])),
        "days" => sample_as("int", rng.i32(-700_000..2_900_000).to_string()),
        _ => unreachable!("{kind}"),
    }
}

fn sample_as(kind: &str, text: String) -> Sample {
    Sample(text.clone(), json!([kind, text]))
}

/// A part's filters and type, and the kinds of value that suit them.
struct Part {
    filters: Vec<&'static str>,
    declared: &'static str,
    kinds: &'static [&'static str],
}

fn part(rng: &mut Rng) -> Part {
    let some = |rng: &mut Rng| -> Vec<&str> {
        let filters = ["lower", "upper", "trim", "title", "sha256", "sha256:16", "sha1:7", "md5"];
        (0..rng.usize(..3)).map(|_| filters[rng.usize(..filters.len())]).collect()
    };
    let (mut filters, declared, kinds): (_, _, &[_]) = match rng.u8(..6) {
        0 => (vec!["date"], "text", &["date", "datetime", "days"]),
        1 => (vec![], "int", &["int"]),
        2 => (vec![], "uuid", &["uuid"]),
        3 => (vec![], "any", &["int", "decimal"]),
        _ => (vec![], "text", &["str", "str", "str", "enum", "bool", "int", "decimal", "uuid", "date"]),
    };
    if rng.u8(..3) == 0 {
        filters.extend(if rng.bool() { some(rng) } else { Vec::new() });
        filters.push("sorted");
    }
    filters.extend(some(rng));
    Part { filters, declared, kinds }
}

fn value(rng: &mut Rng, part: &Part) -> Sample {
    let one = |rng: &mut Rng| {
        let kind = part.kinds[rng.usize(..part.kinds.len())];
        sample(rng, kind)
    };
    if !part.filters.contains(&"sorted") {
        return one(rng);
    }
    let (events, held): (Vec<_>, Vec<_>) = (0..rng.usize(..6)).map(|_| one(rng)).map(|each| (each.0, each.1)).unzip();
    Sample(format!("[{}]", events.join(",")), json!(["list", json!(held).to_string()]))
}

#[test]
fn python_and_the_engine_agree_on_keys_and_ttls() {
    const TTLS: [&str; 12] = [
        "90",
        "45s",
        "1h30m",
        "PT5M",
        "pt1h0.5s",
        "P1D",
        "1d",
        " 15 MIN ",
        "1.5h",
        "2 hours, 1 sec",
        "250ms",
        "00:10:00",
    ];
    for (seed, in_file, in_environment) in
        [(1, "", None), (2, "eu:", None), (3, "eu:", Some("{é}:")), (4, "eu:", Some(""))]
    {
        let mut rng = Rng::with_seed(seed);
        let (mut namespaces, mut rules, mut events, mut calls) = (Map::new(), Map::new(), String::new(), Vec::new());
        for number in 0..60 {
            let parts: Vec<Part> = (0..rng.usize(1..5)).map(|_| part(&mut rng)).collect();
            let (name, mut key) = (format!("n{number}"), format!("n{number}"));
            let (mut types, mut bindings) = (Map::new(), Map::new());
            for (at, part) in parts.iter().enumerate() {
                let filters: String = part.filters.iter().map(|filter| format!("|{filter}")).collect();
                key += &format!("{}{{p{at}{filters}}}", [":", "::", "/é\"", ":{{", "}}\\"][rng.usize(..5)]);
                types.insert(format!("p{at}"), json!(part.declared));
                bindings.insert(format!("p{at}"), json!(format!("data.p{at}")));
            }
            namespaces.insert(name.clone(), json!({ "key": key, "ttl": TTLS[number % 12], "parts": types }));
            rules.insert(
                name.clone(),
                json!({ "topic": "t", "when": { "data.n": number }, "evict": [{ &name: bindings }] }),
            );
            for _ in 0..20 {
                let mut held = Map::new();
                events += &format!("{{\"n\":{number}");
                for (at, part) in parts.iter().enumerate() {
                    let Sample(in_event, in_service) = value(&mut rng, part);
                    events += &format!(",\"p{at}\":{in_event}");
                    held.insert(format!("p{at}"), in_service);
                }
                events += "}\n";
                calls.push(json!([format!("{name}_key"), held]));
            }
        }
        let mut evictd = Evictd::offline(&format!("{:#}", json!({ "namespaces": namespaces, "rules": rules })));
        generate(evictd.set("redis.key_prefix", in_file), "cache.py");
        in_environment.inspect(|prefix| _ = evictd.env("CACHE_KEY_PREFIX", prefix));
        TTLS.iter().enumerate().for_each(|(at, ttl)| _ = evictd.env(&format!("CACHE_TTL_N{}", at + 1), ttl));

        let python = python_tool(&evictd, "python", &[&script("build_keys")], &json!(calls).to_string()).json();
        let engine = evictd.run_with_input(&["explain", "--topic", "t", "--json"], &events).exits(0).stdout;
        assert_eq!(engine.lines().count(), calls.len());
        for (at, (line, event)) in engine.lines().zip(events.lines()).enumerate() {
            let (keys, template) =
                (&serde_json::from_str::<Value>(line).unwrap()["keys"], &namespaces[&format!("n{}", at / 20)]["key"]);
            assert_eq!(*keys, json!([python["keys"][at]]), "seed {seed}: {template} with {event}");
        }
        for namespace in evictd.run(&["schema", "--json"]).json()["namespaces"].as_array().unwrap() {
            let field = format!("ttl_{}", namespace["name"].as_str().unwrap());
            assert_eq!(python["ttls"][&field].as_f64(), namespace["ttl_seconds"].as_f64(), "{field}");
        }
    }
}

#[test]
fn an_event_evicts_what_a_service_cached_and_without_the_worker_the_ttl_does() {
    let mut shop = Shop::open();
    shop.set_mappings(
        "namespaces: { user-profiles: { key: 'user-profiles:{user_id}', ttl: 15m, again_after: off } }\n\
         rules: { renamed: { topic: TOPIC, evict: [user-profiles: { user_id: data.id }] } }",
    );
    generate(shop.evictd.env("CACHE_KEY_PREFIX", "eu:").env("CACHE_REDIS_URL", &shop.cache.url()), "cache.py");
    let read = |evictd: &Evictd, stored| python_tool(evictd, "python", &[&script("service"), "42", stored], "").stdout;
    let key = strings(&["eu:user-profiles:42"]);

    let worker = shop.evictd.worker();
    assert_eq!(read(&shop.evictd, "Ann"), "Ann");
    assert_eq!(read(&shop.evictd, "Anna"), "Ann", "the cache answers until the event comes");
    shop.evictd.run(&["audit"]).exits(0);
    shop.topic.publish([r#"{"id":42}"#]);
    shop.cache.wait_gone(&key);
    shop.wait_committed();
    worker.stop();

    let expired_before = shop.cache.info("expired_keys");
    assert_eq!(read(shop.evictd.env("CACHE_TTL_USER_PROFILES", "2s"), "Anna"), "Anna");
    shop.topic.publish([r#"{"id":42}"#]);
    shop.cache.wait_gone(&key);
    assert_ne!(shop.cache.info("expired_keys"), expired_before, "it was the TTL that removed it");
    assert_eq!(read(&shop.evictd, "Annabel"), "Annabel");
}
