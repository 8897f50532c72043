//! What belongs to one language: its linters, Python's models and older code, and Spring.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use super::build::{self, GENERATED, JAVA_CLASSES, ROOT, javac, node_tool, python_tool, source};
use super::{shop_on, stored};
use crate::support::{Cache, Evictd, Output, Process, Redis, jars, run_to_success, wait_until};

const SMALL: &str = r#"
namespaces:
  users: { key: "users:{id}", ttl: 5m }
  reports: { key: "reports:{shop}:{day|date}:{tags|sorted}", ttl: 90s, parts: { shop: int } }
"#;
/// Names that are one and the same once they are identifiers.
const TWINS: &str = r#"
namespaces:
  2fa: { key: "a:{a-b}:{a_b}:{aB}:{x²}:{x³}:{List}:{class}:{namespace}", ttl: 1m, parts: { List: [A] } }
  namespace-2fa: { key: "b:{id}", ttl: 1m }
rules:
  twins: { topic: twins, evict: [2fa: { a-b: data.id, rest: "*" }] }
"#;
const CONTAINERS: &str = r#"
namespaces:
  prices: { key: "prices:{region|lower}", field: "{sku}", ttl: 5m, parts: { sku: int } }
  tags: { key: "tags:{name}", members: keys, ttl: 5m }
"#;
const NAMES: [&str; 5] = ["bundled", "partless", "small", "twins", "containers"];

/// Each language's client for the bundled mappings, and for some unlike them.
static VARIED: LazyLock<Evictd> = LazyLock::new(|| {
    let evictd = Evictd::bare();
    evictd.run(&["init"]).exits(0);
    let others = ["namespaces: { home: { key: home, ttl: 1m } }", SMALL, TWINS, CONTAINERS];
    let paths = NAMES[1..].iter().zip(others).map(|(name, text)| evictd.write(&format!("{name}.yaml"), text));
    for (name, path) in NAMES.into_iter().zip(["mappings".to_owned()].into_iter().chain(paths)) {
        let generate = |file: String, options: &[&str]| {
            evictd.write(
                &file,
                evictd.run(&[&["schema", "--mappings", &path, "--format"], options].concat()).exits(0).stdout,
            )
        };
        generate(format!("{name}.py"), &["python"]);
        generate(format!("{name}.ts"), &["typescript"]);
        generate(
            format!("{name}/EvictdCache.java"),
            &["java", "--no-spring", "--package", &format!("com.acme.{name}")],
        );
    }
    evictd
});

#[test]
fn generated_python_passes_ruff_and_mypy() {
    let files = NAMES.map(|name| VARIED.home.join(format!("{name}.py")));
    let files = [&files[..], &[GENERATED.home.join("cache.py")]].concat();
    let config = format!("--config={ROOT}/.ci/ruff.toml");
    run_to_success(python_tool("ruff").args(["check", "--no-cache", &config]).args(&files));
    for width in ["--line-length=88", "--line-length=120"] {
        run_to_success(python_tool("ruff").args(["format", "--diff", "--no-cache", &config, width]).arg(&files[0]));
    }
    let cache = format!("--cache-dir={ROOT}/target/mypy-generated");
    run_to_success(python_tool("mypy").args(["--strict", &cache]).args(&files));

    let calls = "from containers import *; print([(k, type(k) is str) for k in (prices_key('EU'), prices_field(7), tags_key('a'))])";
    let printed = run_to_success(python_tool("python").args(["-c", calls]).current_dir(&VARIED.home));
    assert_eq!(printed.trim(), "[('prices:eu', True), ('7', True), ('tags:a', True)]", "no key for `get_or_load`");
}

#[test]
fn generated_typescript_passes_tsc_and_eslint() {
    fs::copy(GENERATED.home.join("cache.ts"), VARIED.home.join("cache.ts")).unwrap();
    build::make_node_project(&VARIED);
    run_to_success(node_tool("tsc").current_dir(&VARIED.home));
    let calls = "const c = await import('./containers.js');
        console.log(JSON.stringify([c.pricesKey({ region: 'EU' }), c.pricesField({ sku: 7 }), c.tagsKey({ name: 'a' })]))";
    let mut node = build::without_cache_variables(Command::new("node"));
    let printed = run_to_success(node.args(["--input-type=module", "-e", calls]).current_dir(&VARIED.home));
    assert_eq!(printed.trim(), r#"["prices:eu","7","tags:a"]"#, "plain text, which `getOrLoad` doesn't take");
    let mut eslint = node_tool("eslint");
    run_to_success(eslint.arg("--config").arg(source("eslint.config.js")).arg("*.ts").current_dir(&VARIED.home));
}

#[test]
fn generated_java_passes_checkstyle_and_compiles_without_spring() {
    let all = fs::read_dir(jars("clients")).unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let libraries: Vec<String> = all.filter(|path| !path.rsplit('/').next().unwrap().starts_with("spring-")).collect();
    let files = NAMES.map(|name| VARIED.home.join(name).join("EvictdCache.java"));
    run_to_success(javac(&libraries.join(":"), &VARIED.home.join("classes")).args(files));
    let calls = "import static com.acme.containers.EvictdCache.*;
        class Calls { public static void main(String[] a) { System.out.print(pricesKey(\"EU\").concat(pricesField(7))); TAGS.key(7); } }";
    let class_path = format!("{}:{}", VARIED.home.join("classes").display(), libraries.join(":"));
    let output =
        Output::of(&Process::start(build::java(&class_path, "-Xshare:auto", &VARIED.write("Calls.java", calls))));
    assert_eq!(output.exits(1).says("tags has hashes or sets, and no leases").stdout, "prices:eu7");

    let with_spring = VARIED.write("EvictdCache.java", VARIED.run(&["schema", "--format", "java"]).exits(0).stdout);
    let (libraries, strict) = (jars("checkstyle").join("*"), "-Dorg.checkstyle.google.severity=error");
    let mut checkstyle = build::java(libraries.to_str().unwrap(), strict, "com.puppycrawl.tools.checkstyle.Main");
    run_to_success(checkstyle.args(["-c", "/google_checks.xml", &with_spring]));
}

#[test]
fn a_zone_that_a_language_lacks_is_an_error_when_generating() {
    let evictd = Evictd::offline("namespaces: { sales: { key: 'sales:{day|date:ROC}', ttl: 1m } }");
    let output = evictd.run(&["schema", "--format", "java"]).exits(1).says("Java can't spell the keys of `sales`");
    assert_eq!(output.stdout, "");
    evictd.run(&["schema", "--format", "typescript"]).exits(0);
    evictd.run(&["schema", "--format", "java", "--package", "a;b"]).exits(2).says("com.acme.cache");
    evictd.run(&["schema", "--format", "python", "--no-spring"]).exits(2).says("--format java");
}

#[test]
fn python_caches_models_and_runs_code_that_was_written_for_the_released_client() {
    let (redis, evictd) = (Redis::start(), Evictd::offline(SMALL));
    evictd.write("cache.py", evictd.run(&["schema", "--format", "python"]).exits(0).stdout);
    for script in ["refusals.py", "models.py"] {
        let mut python = python_tool("python");
        run_to_success(python.arg(source(script)).env("PYTHONPATH", &evictd.home).env("CACHE_REDIS_URL", redis.url()));
        redis.run("FLUSHALL");
    }
}

#[test]
fn spring_s_cacheable_with_sync_refuses_a_slow_fill() {
    let shop = shop_on(Redis::start());
    let _worker = shop.evictd.worker();
    let mut command = build::java(&JAVA_CLASSES, "-Dspring.main.banner-mode=off", "conformance.SpringService");
    command.env("CACHE_KEY_PREFIX", "").env("CACHE_REDIS_URL", shop.cache.url());
    let service = Process::start(command);
    wait_until("it loads user 42", || stored(&shop.cache, "users:42").is_some() || !service.is_running());
    shop.topic.publish([r#"{"user":42}"#]);
    Output::of(&service).exits(0);
    assert_eq!(stored(&shop.cache, "users:7").unwrap(), "null");
}
