//! `evictd check` on the mapping language: its own tests, its diagnostics, and files as people keep them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::Evictd;

const USERS: &str = "namespaces:\n  users: { key: 'users:{id}', ttl: 5m }\n";
const RULE: &str = "\
rules:
  user-updated: { topic: users, evict: [users: { id: data.id }] }
tests:
  - { name: a user, topic: users, value: { id: 1 }, evicts: ['users:1'] }
";

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn yaml_files(folder: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(project(folder)).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = paths.filter(|path| path.extension().is_some_and(|ending| ending == "yaml")).collect();
    assert!(!files.is_empty(), "{folder} is empty");
    files
}

#[test]
fn the_languages_own_tests_pass() {
    for file in yaml_files("tests/fixtures/language") {
        Evictd::bare().run(&["check", "--mappings", file.to_str().unwrap()]).exits(0).says("tests passed");
    }
}

#[test]
fn the_bundled_mappings_and_the_examples_are_clean() {
    for folder in ["mappings", "docs/examples"] {
        let output =
            Evictd::bare().run(&["check", "--strict", "--json", "--mappings", project(folder).to_str().unwrap()]);
        assert!(output.exits(0).json()["tests"]["passed"].as_u64() >= Some(15));
    }
}

/// `UPDATE_EXPECTED=1` rewrites the pinned text.
#[test]
fn diagnostics_read_as_pinned() {
    for file in yaml_files("tests/fixtures/diagnostics") {
        let evictd = Evictd::bare();
        evictd.write("mappings.yaml", fs::read(&file).unwrap());
        let (printed, pinned) =
            (evictd.run(&["check", "--mappings", "mappings.yaml"]).exits(1).stdout, file.with_extension("txt"));
        if std::env::var_os("UPDATE_EXPECTED").is_some() {
            fs::write(&pinned, &printed).unwrap();
        }
        assert_eq!(printed, fs::read_to_string(&pinned).unwrap(), "{}", pinned.display());
    }
}

/// Dropping it would leave a test for null, and the rule would never apply.
#[test]
fn a_yaml_tag_is_refused_unless_it_is_one_of_yamls_own() {
    let check = |test: &str| {
        let rule = RULE.replace("evict: [", &format!("when: {{ {test} }}, evict: ["));
        Evictd::offline(&format!("{USERS}{}", rule.split("tests:").next().unwrap())).run(&["check"])
    };
    for test in ["data.status: !PAID ", "data.status: ! [PAID]", "data.status: !not { exists: true }"] {
        check(test).exits(1).says("as a tag");
    }
    check("!!merge <<: { data.status: !!str 1 }").exits(0);
}

#[test]
fn json_gives_each_diagnostics_place() {
    let report = Evictd::offline("# é\nnamespaces:\n  é: { key: 'é:{id}', tll: 5m }\n")
        .run(&["check", "--json"])
        .exits(1)
        .json();
    let found = report["diagnostics"].as_array().unwrap().iter().find(|each| each["code"] == "unknown-field").unwrap();
    assert_eq!(
        [&found["file"], &found["line"], &found["column"]],
        [&json!("mappings/mappings.yaml"), &json!(3), &json!(23)]
    );
    assert_eq!(report["ok"], false);
}

#[test]
fn a_config_map_mount_is_read_once() {
    let evictd = Evictd::bare();
    evictd.write("mappings/..2027_01_02/users.yaml", USERS);
    evictd.write("mappings/more/RULES.YML", RULE);
    evictd.write("mappings/README.md", "Not a mapping.");
    symlink("..2027_01_02", evictd.home.join("mappings/..data")).unwrap();
    symlink("..data/users.yaml", evictd.home.join("mappings/users.yaml")).unwrap();
    symlink("nowhere", evictd.home.join("mappings/.#users.yaml")).unwrap();
    evictd.run(&["check"]).exits(0).says("1 namespace, 1 rule, 1 test passed");
    evictd.write("mappings/again.yaml", USERS);
    evictd.run(&["check"]).exits(1).says("`users` is defined twice").says("again.yaml").says("users.yaml");
}

#[test]
fn files_as_people_save_them() {
    let text = format!("{USERS}{RULE}");
    for saved in [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), format!("---\n{USERS}---\n{RULE}...\n")] {
        Evictd::offline(&saved).run(&["check"]).exits(0).says("1 test passed");
    }
    for (saved, cause) in [
        (String::new(), "declare no namespace"),
        (format!("```yaml\n{text}```"), "Markdown fence"),
        ("namespaces:\n  users:\n    key: “users:{id}”\n    ttl: 5m".into(), "curly quotes"),
        ("namespaces:\n  users:\n    ttl:\u{a0}5m\n    key: a".into(), "non-breaking space"),
    ] {
        Evictd::offline(&saved).run(&["check"]).exits(1).says(cause);
    }
    let evictd = Evictd::bare();
    evictd.write("mappings/wide.yaml", b"\xFF\xFEn\0a\0");
    evictd.run(&["check"]).exits(1).says("wide.yaml").says("save it as UTF-8");
    Evictd::bare().run(&["check"]).exits(1).says("evictd init");
}

#[test]
fn a_yaml_bomb_is_refused() {
    let levels: String = (1..30).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    Evictd::offline(&format!("x-0: &a0 [x]\n{levels}")).run(&["check"]).exits(1).says("aliases expand");
    Evictd::offline(&format!("x-deep: {}", "[".repeat(100_000))).run(&["check"]).exits(1).says("error[yaml]");
}

#[test]
fn the_environment_overrides_a_ttl_and_is_checked_like_the_file() {
    let with = |name, value, arguments: &[&str]| Evictd::offline(USERS).env(name, value).run(arguments);
    assert_eq!(with("CACHE_TTL_USERS", "PT2M", &["key", "--json", "users", "id=1"]).json()["ttl_seconds"], 120.0);
    with("CACHE_TTL_USERS", "0", &["check"]).exits(1).says("ttl-missing").says("CACHE_TTL_USERS");
    with("CACHE_TTL_USERS", "soon", &["check"]).exits(1).says("CACHE_TTL_USERS: `soon` is not a duration");
    with("CACHE_TTL_USER", "5m", &["check"]).exits(0).says("did you mean CACHE_TTL_USERS?");
    with("CACHE_TTL_USER", "5m", &["check", "--strict"]).exits(1);
}

#[test]
fn the_key_prefix_is_in_real_keys_and_not_in_tests() {
    let mut evictd = Evictd::offline(&format!("{USERS}{RULE}"));
    evictd.env("CACHE_KEY_PREFIX", "app:");
    evictd.run(&["check"]).exits(0);
    assert_eq!(evictd.run(&["key", "users", "id=a=b"]).stdout, "app:users:a=b\n");
    let explained = evictd.run_with_input(&["explain", "--json", "--topic", "users"], r#"{"id": 1}"#);
    assert_eq!(explained.json()["keys"], json!(["app:users:1"]));
}

#[test]
fn explain_shows_versions_and_shadow_rules() {
    let evictd = Evictd::offline(&fs::read_to_string(project("tests/fixtures/language/versions.yaml")).unwrap());
    let events = r#"{"id": 1, "version": 7, "badge": 2} {"id": 1}"#;
    evictd
        .run_with_input(&["explain", "--topic", "accounts"], events)
        .exits(0)
        .says("accounts:1  (rule updated, version 7)")
        .says("badges:2:*  (shadow rule watched: not deleted)")
        .says("note     shadow rule watched: `data.badge`");
}

#[test]
fn key_applies_filters_and_names_what_is_wrong() {
    let key = |arguments: &[&str]| {
        Evictd::bare().run(&[&["key", "--mappings", project("mappings").to_str().unwrap()], arguments].concat())
    };
    assert_eq!(
        key(&["customer-by-email", "email=Ann@Example.test"]).exits(0).stdout,
        "customer-by-email:eff90234b5c0d7bb\n"
    );
    key(&["customer-by-mail"]).exits(2).says("did you mean `customer-by-email`?");
    key(&["orders-by-customer", "customer_id=1"]).exits(2).says("also needs status=VALUE");
    key(&["daily-reports", "days=1"]).exits(2).says("did you mean `day`?");
    key(&["daily-reports", "day=today"]).exits(2).says("is not an ISO date");
}
