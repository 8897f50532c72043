//! No record may take unbounded time or memory.

use super::*;

#[test]
fn a_fan_out_stops_at_100_000_keys() {
    let mut bench = Bench::new(r#"  r: { topic: t, evict: [pairs: {a: "data.a[*]", b: "data.b[*]"}] }"#);
    let event = |a: u32, b: u32| json!({"a": Vec::from_iter(0..a), "b": Vec::from_iter(0..b)}).to_string();
    assert_eq!(bench.apply(event(100, 1000)), done(Outcome::Matched, 100_000));
    assert_eq!(bench.apply(event(50_000, 50_000)), done(Outcome::Rejected, 100_000));
    assert!(bench.reason().contains("100,000 keys"));
    assert_eq!(bench.keys().len(), 200_000);
}

#[test]
fn lists_that_multiply_into_no_key_are_cut_short_too() {
    let mut bench = Bench::new(r#"  r: { topic: t, evict: [pairs: {a: "data.a[*]", b: "data.b[*]"}] }"#);
    let event = json!({"a": Vec::from_iter(0..50_000), "b": vec![(); 50_000]});
    assert_eq!(bench.apply(event.to_string()), done(Outcome::Rejected, 0));
}

#[test]
fn a_field_repeated_thousands_of_times_is_rejected_and_many_unread_ones_are_not() {
    let mut bench = Bench::new(r#"  r: { topic: t, evict: [pairs: {a: "data.a[*]", b: data.b}] }"#);
    let event = |field: &str| format!(r#"{{{}"a":[1,2],"b":1}}"#, format!(r#""{field}":1,"#).repeat(5000));
    assert_eq!(bench.apply(event("other")), done(Outcome::Matched, 2));
    assert_eq!(bench.apply(event("b")), done(Outcome::Rejected, 0));
    assert!(bench.reason().contains("repeated"));
}

#[test]
fn a_long_value_times_a_long_list_is_cut_short() {
    let mut bench = Bench::new(r#"  r: { topic: t, evict: [pairs: {a: data.a, b: "data.b[*]"}] }"#);
    let verdict = bench.apply(json!({"a": "x".repeat(500_000), "b": Vec::from_iter(0..50_000)}).to_string());
    assert!(matches!(verdict, Verdict::Done { outcome: Outcome::Rejected, keys: 1..300, .. }), "{verdict:?}");
}

/// The text as a JSON string, in the spelling that grows least when it is quoted again.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\u005c").replace('"', "\\u0022"))
}

fn repeated(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

#[test]
fn each_string_that_holds_json_is_a_level_of_nesting() {
    let mut bench = Bench::new("  r: { topic: t, evict: [users: {id: {path: data.id, missing: skip}}] }");
    let inner = json!({"id": 1, "padding": "x".repeat(30_000)}).to_string();
    let nested = |levels| (0..levels).fold(inner.clone(), |text, _| quoted(&text));
    assert_eq!(bench.apply(nested(127)), done(Outcome::Matched, 1));
    assert_eq!(bench.apply(nested(128)), done(Outcome::Rejected, 0));
    assert!(bench.reason().contains("128 levels"));
    assert_eq!(bench.apply(nested(1)), done(Outcome::Matched, 1));
}

#[test]
fn strings_between_type_labels_unpack_to_a_few_times_the_record_at_most() {
    let mut bench = Bench::new("  r: { topic: t, envelope: debezium, evict: [users: {id: data.id}] }");
    let event = |levels| {
        let row = json!({"id": 1, "padding": "x".repeat(200_000)}).to_string();
        let row = (0..levels).fold(row, |text, _| format!(r#"{{"string":{}}}"#, quoted(&text)));
        format!(r#"{{"op":"c","after":{row}}}"#)
    };
    assert_eq!(bench.apply(event(4)), done(Outcome::Matched, 1));
    assert_eq!(bench.apply(event(40)), done(Outcome::Rejected, 0));
    assert!(bench.reason().contains("many times its size"));
}

#[test]
fn only_so_many_items_are_kept() {
    let mut bench = Bench::new("  r: { topic: t, evict: [users: {id: 'data.a[0]'}] }");
    let event = |name| format!(r#"{{"{name}":{},"a":[1]}}"#, repeated("0", 2_000_000));
    assert_eq!(bench.apply(event("a")), done(Outcome::Rejected, 0));
    assert!(bench.reason().contains("2 million"));
    assert_eq!(bench.apply(event("unread")), done(Outcome::Matched, 1));
}

#[test]
fn a_scale_does_not_multiply_a_record_by_hundreds() {
    let mut bench = Bench::new("  r: { topic: t, evict: [users: {id: 'data[0]'}] }");
    let schema = json!({"items": {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "1000"}}});
    let event = format!(r#"{{"schema":{schema},"payload":{}}}"#, repeated(r#""AQ==""#, 20_000));
    assert_eq!(bench.apply(event), done(Outcome::Rejected, 0));
    assert!(bench.reason().contains("digits"));
}

/// Each of these does something slow for every item or row, and yields no key by which it could be stopped.
#[test]
fn slow_steps_that_repeat_are_counted() {
    let rows = |more: String| format!(r#"{{"type":"INSERT","data":{},{more}}}"#, repeated("{}", 100_000));
    let long = "x".repeat(500_000);
    for (rule, event) in [
        (
            "evict: [pairs: {a: 'data.a[*]', b: data.b}]",
            format!(r#"{{{}"a":{}}}"#, r#""b":null,"#.repeat(4000), repeated("1", 100_000)),
        ),
        (
            "evict: [pairs: {a: 'data.a[*]', b: {path: data.b, replace: [x, y]}}]",
            format!(r#"{{"a":[1],"b":"{long}"}}"#),
        ),
        (
            "envelope: canal, evict: [users: {id: {path: table, extract: '^(y)', missing: skip}}]",
            rows(format!(r#""table":"{long}""#)),
        ),
        ("envelope: canal, keys: value.keys", rows(format!(r#""keys":{}"#, repeated("null", 100_000)))),
    ] {
        let mut bench = Bench::new(&format!("  r: {{ topic: t, {rule} }}"));
        assert_eq!(bench.apply(event), done(Outcome::Rejected, 0), "{rule}");
        assert!(bench.reason().contains("too many combinations"), "{rule}");
    }
}

/// Once for each row, these tests would take ten billion steps.
#[test]
fn a_test_on_the_whole_record_is_made_once_for_all_its_rows() {
    let rule = |n| {
        format!(
            "  r{n}: {{ topic: t, envelope: canal, when: {{'value.tags[*]': {n}}}, evict: [users: {{id: data.id}}] }}\n"
        )
    };
    let mut bench = Bench::new(&(0..5).map(rule).collect::<String>());
    let (rows, tags) = (repeated(r#"{"id":null}"#, 100_000), repeated("9", 100_000));
    let event = |tags: &str| format!(r#"{{"type":"INSERT","data":{rows},"tags":{tags}}}"#);
    assert_eq!(bench.apply(event(&tags)), done(Outcome::Ignored, 0));
    assert_eq!(bench.apply(event(&tags.replace("9]", "1]"))), done(Outcome::Matched, 0));
}

/// A namespace `n`, and a rule for the topic `t`.
fn bench_of(namespace: &str, rule: &str) -> Bench {
    let text = format!("namespaces: {{ n: {{ ttl: 1m, {namespace} }} }}\nrules: {{ r: {{ topic: t, {rule} }} }}");
    Bench::of(compile(Sources::text("test.yaml", &text)).into_mappings().unwrap())
}

#[test]
fn parts_that_each_have_several_paths_stop_multiplying_at_the_limit() {
    let key: String = (0..40).map(|part| format!(":{{p{part}}}")).collect();
    let bindings: String = (0..40).map(|part| format!("p{part}: [data.a, data.b], ")).collect();
    let mut bench = bench_of(&format!("key: 'n{key}'"), &format!("evict: [n: {{ {bindings} }}]"));
    assert_eq!(bench.apply(r#"{"a": 1, "b": 2}"#), done(Outcome::Rejected, 100_000));
}

#[test]
fn a_long_carried_key_is_judged_however_many_ways_it_splits() {
    let mut bench = bench_of("key: 'n:{id}:x', parts: { id: int }", "keys: data.key");
    let event = |ends| json!({"key": format!("n:{}{}", "1".repeat(400_000), ":x".repeat(ends))}).to_string();
    assert_eq!(bench.apply(event(1)), done(Outcome::Matched, 1));
    assert_eq!(bench.apply(event(200_000)), done(Outcome::Rejected, 0));
    assert!(bench.reason().contains("fits no declared namespace"));
}

#[test]
fn numbers_that_were_edited_into_other_text_sort_in_one_order() {
    let mut bench = bench_of("key: 'n:{ids|sorted}'", r"evict: [n: { ids: { path: data, replace: ['\.', _] } }]");
    let mut numbers: Vec<f64> = (-100..100).map(|number| f64::from(number) + 0.5).collect();
    let expected = format!("n:{}", json!(numbers).to_string().trim_matches(['[', ']']).replace('.', "_"));
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    assert_eq!(bench.apply(json!(numbers).to_string()), done(Outcome::Matched, 1));
    assert_eq!(bench.keys(), [expected]);
}
