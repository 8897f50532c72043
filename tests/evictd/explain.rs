//! `evictd explain` on events from a file or stdin.

use serde_json::{Value, json};

use crate::support::{Evictd, Output};

const MAPPINGS: &str = r#"
namespaces:
  orders: { key: "orders:{id}", ttl: 5m }
  searches: { key: "searches:{tenant}:{query}", ttl: 5m }
rules:
  paid:
    topic: orders
    when: { data.status: PAID }
    evict: [orders: { id: data.order_id }]
  deleted:
    topic: deletions
    evict: [orders: { id: key }, searches: { tenant: header.tenant, query: "*" }]
  lines: { topic: lines, format: text, evict: [orders: { id: data }] }
  batch: { topic: batches, evict: [orders: { id: "data[*].id" }] }
  avro: { topic: avro, format: avro, evict: [orders: { id: data.id }] }
"#;

fn explain(arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
    Evictd::offline(MAPPINGS).run_with_input(&[&["explain", "--topic"], arguments].concat(), input)
}

/// One field of each line.
fn column(output: &Output, field: &str) -> Value {
    output.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[field].clone()).collect()
}

#[test]
fn it_says_which_rule_gave_a_key_which_test_failed_and_which_fields_exist() {
    let events = r#"{"status": "PAID", "order_id": "7\u001b"} {"status": "NEW"} {"status": "PAID", "orderId": 7}"#;
    let expected = "\
event 1: matched
  key      orders:7\\x1b  (rule paid)
event 2: ignored
  note     rule paid: `when` wants `PAID` at `data.status`, which is `NEW`
event 3: rejected
  error    rule paid: `data.order_id`, for part `id` of `orders`, is absent (did you mean `orderId`?); the fields there are status, orderId
3 events: 1 matched, 1 ignored, 1 rejected
";
    assert_eq!(explain(&["orders"], events).exits(1).stdout, expected);
}

#[test]
fn each_event_gets_a_line_of_json_however_bad_its_neighbours() {
    let good = "{\n  \"status\": \"PAID\",\n  \"order_id\": 1\n}\n".as_bytes();
    let deep = format!("{}\n", "[".repeat(100_000));
    let output =
        explain(&["orders", "--json"], [good, b"{\"status\":\n", b"\"\xFF\"\n", deep.as_bytes(), good].concat())
            .exits(1);
    assert_eq!(column(&output, "keys"), json!([["orders:1"], [], [], [], ["orders:1"]]));
    let errors = column(&output, "errors");
    assert_eq!(errors[0], json!([]));
    for (event, cause) in [(1, "not valid JSON"), (2, "not UTF-8"), (3, "128 levels")] {
        assert!(errors[event][0].as_str().unwrap().contains(cause), "{errors}");
    }
}

#[test]
fn an_array_holds_events_unless_the_rules_read_it_as_one() {
    let array = "\u{feff}[\r\n  {\"status\": \"PAID\", \"order_id\": 1, \"id\": 1},\r\n  {\"status\": \"NEW\", \"id\": 2}\r\n]\r\n";
    let keys = |topic, input: &str| column(&explain(&[topic, "--json"], input).exits(0), "keys");
    assert_eq!(keys("orders", array), json!([["orders:1"], []]));
    assert_eq!(keys("batches", array), json!([["orders:1", "orders:2"]]));
    assert_eq!(keys("lines", "[1,2]"), json!([["orders:[1,2]"]]));
    assert_eq!(keys("orders", r#"[[{"status": "PAID", "order_id": 1}]]"#), json!([[]]));
    explain(&["orders"], array).says("each item of an array");
    explain(&["orders"], "[]").exits(1).says("holds no event");
}

#[test]
fn a_tombstone_is_explained_from_its_key_and_headers() {
    let line =
        explain(&["deletions", "--json", "--tombstone", "--key", "7", "--header", "Tenant=acme"], "").exits(0).json();
    assert_eq!([&line["keys"], &line["patterns"]], [&json!(["orders:7"]), &json!(["searches:acme:*"])]);
}

#[test]
fn text_comes_in_lines_and_avro_as_json() {
    assert_eq!(column(&explain(&["lines", "--json"], "a b\r\n7\n"), "keys"), json!([["orders:a b"], ["orders:7"]]));
    assert_eq!(
        column(&explain(&["avro", "--json"], r#"{"id": 1} {"id": {"long": 2}}"#), "keys"),
        json!([["orders:1"], ["orders:2"]])
    );
}

#[test]
fn a_file_of_many_events_is_read_to_its_end() {
    let evictd = Evictd::offline(MAPPINGS);
    evictd.write(
        "events.jsonl",
        (0..20_000).map(|id| format!("{}\n", json!({"status": "PAID", "order_id": id}))).collect::<String>(),
    );
    evictd
        .run(&["explain", "--topic", "orders", "events.jsonl"])
        .exits(0)
        .says("orders:19999 ")
        .says("20000 events: 20000 matched");
}

#[test]
fn a_wrong_topic_or_input_is_named() {
    explain(&["order"], "{}").says("did you mean `orders`?");
    explain(&["orders"], "").exits(1).says("holds no event");
    explain(&["orders"], b"\xFF\xFE{\0}\0").exits(1).says("UTF-16");
    explain(&["orders", "absent.json"], "").exits(1).says("absent.json");
}

#[test]
fn a_failing_test_is_a_warning_and_any_other_error_still_stops_it() {
    let wishful = format!("{MAPPINGS}tests: [{{ name: wishful, topic: lines, value: '1', evicts: [] }}]");
    let run = |mappings: &str| Evictd::offline(mappings).run_with_input(&["explain", "--topic", "lines"], "7");
    run(&wishful).exits(0).says("1 of 1 test failed").says("orders:7");
    run(&wishful.replace(r#"{query}", ttl: 5m"#, r#"{query}""#)).exits(1).says("ttl-missing");
}

#[test]
fn a_record_that_only_a_shadow_rule_takes_is_not_called_ignored() {
    let evictd = Evictd::offline(&MAPPINGS.replace("topic: orders", "topic: orders\n    shadow: true"));
    let events = r#"{"status": "PAID", "order_id": 7} {"status": "NEW"} {"status": "PAID"}"#;
    evictd
        .run_with_input(&["explain", "--topic", "orders"], events)
        .exits(0)
        .says("event 1: matched by a shadow rule\n  key      orders:7")
        .says("event 2: ignored")
        .says("event 3: rejected by a shadow rule")
        .says("3 events: 0 matched, 1 ignored, 0 rejected, 2 only for shadow rules");
}
