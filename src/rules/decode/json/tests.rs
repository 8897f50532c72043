//! Holds the reader to serde_json's reading of the same bytes.

use fastrand::Rng;
use serde_json::Value;

use super::*;
use crate::rules::decode::Kept;
use crate::rules::decode::{Node, Step};

const NAMES: [&str; 7] =
    ["id", "", "a.b", "é", "quo\"te", "😀", "a-name-that-is-long-enough-to-cross-from-one-window-into-the-next"];
const LETTERS: [char; 14] = ['a', 'Z', '7', ' ', '"', '\\', '/', '\n', '\0', '\x1f', '\x7f', 'é', '€', '😀'];
const NUMBERS: [&str; 9] = ["0", "-0", "7", "-12", "10.50", "1e5", "-1.25E-3", "12345678", "92233720368547758081"];

fn blank(dice: &mut Rng, out: &mut String) {
    while dice.u8(..8) == 0 {
        out.push(dice.choice([' ', '\n', '\r', '\t']).unwrap());
    }
}

/// Writes each letter plainly or escaped, at random.
fn string(dice: &mut Rng, text: &str, out: &mut String) {
    out.push('"');
    for letter in text.chars() {
        if dice.u8(..10) == 0 {
            letter.encode_utf16(&mut [0; 2]).iter().for_each(|unit| *out += &format!("\\u{unit:04X}"));
        } else {
            let quoted = Value::from(letter.to_string()).to_string();
            out.push_str(&quoted[1..quoted.len() - 1]);
        }
    }
    out.push('"');
}

fn value(dice: &mut Rng, depth: usize, out: &mut String) {
    blank(dice, out);
    match dice.u8(if depth == 0 { 0..3 } else { 0..6 }) {
        0 => out.push_str(dice.choice(["true", "false", "null"]).unwrap()),
        1 => out.push_str(dice.choice(NUMBERS).unwrap()),
        2 => {
            let plain = "x".repeat(dice.usize(..140));
            let letters: String = (0..dice.usize(..5)).map(|_| dice.choice(LETTERS).unwrap()).collect();
            string(dice, &format!("={plain}{letters}"), out);
        }
        kind => {
            out.push(if kind == 3 { '[' } else { '{' });
            for index in 0..dice.usize(..5) {
                out.push_str(if index > 0 { "," } else { "" });
                if kind != 3 {
                    blank(dice, out);
                    let name = dice.choice(NAMES).unwrap();
                    string(dice, name, out);
                    blank(dice, out);
                    out.push(':');
                }
                value(dice, depth - 1, out);
            }
            blank(dice, out);
            out.push(if kind == 3 { ']' } else { '}' });
        }
    }
    blank(dice, out);
}

fn document(seed: u64) -> (Rng, String) {
    let (mut dice, mut text) = (Rng::with_seed(seed), String::new());
    value(&mut dice, 4, &mut text);
    (dice, text)
}

fn to_value(node: Node) -> Value {
    match node.kind() {
        Kind::Text => node.text().into(),
        Kind::List => node.children().map(to_value).collect(),
        Kind::Object => node.children().map(|field| (field.name().to_owned(), to_value(field))).collect(),
        _ => serde_json::from_str(node.text()).unwrap(),
    }
}

fn read_with(bytes: &[u8], wanted: &Wanted) -> Result<Document, Error> {
    let mut document = Document::default();
    read(bytes, wanted, &mut document, &mut Context::default()).map(|_| document)
}

fn everything() -> Wanted {
    let mut wanted = Wanted::default();
    wanted.keep(Kept::Everything);
    wanted
}

#[test]
fn a_whole_document_reads_as_serde_json_reads_it() {
    for seed in 0..2000 {
        let (_, text) = document(seed);
        let ours = to_value(read_with(text.as_bytes(), &everything()).unwrap().node(0));
        assert_eq!(ours, serde_json::from_str::<Value>(&text).unwrap(), "seed {seed}: {text}");
    }
}

#[test]
fn a_path_finds_what_serde_json_has_there() {
    let mut found = 0;
    for seed in 0..4000 {
        let (mut dice, text) = document(seed);
        let mut path = || -> Vec<&str> { (0..dice.usize(1..3)).map(|_| dice.choice(NAMES).unwrap()).collect() };
        let paths = [path(), path(), path()];
        let mut wanted = Wanted::default();
        for path in &paths {
            wanted
                .at(&path.iter().map(|name| Step::Field((*name).to_owned())).collect::<Vec<_>>())
                .keep(Kept::Everything);
        }
        let (ours, theirs) =
            (read_with(text.as_bytes(), &wanted).unwrap(), serde_json::from_str::<Value>(&text).unwrap());
        for path in &paths {
            let expected = path.iter().try_fold(&theirs, |value, name| value.get(name));
            let got = path.iter().try_fold(ours.node(0), |node, name| node.field(name)).map(to_value);
            assert_eq!(got.as_ref(), expected, "seed {seed}: {path:?} in {text}");
            found += usize::from(got.is_some());
        }
    }
    assert!(found > 300, "only {found} paths led anywhere");
}

#[test]
fn damage_is_refused_exactly_when_serde_json_refuses_it() {
    let mut refused = 0;
    for seed in 0..10_000 {
        let (mut dice, text) = document(seed);
        let mut bytes = text.into_bytes();
        let (at, byte) = (dice.usize(..bytes.len()), *dice.choice(b"{}[]\",:\\-+.0e1tu \n\0\x7f\xc3\xff").unwrap());
        match dice.u8(..4) {
            0 => bytes.truncate(at),
            1 => _ = bytes.remove(at),
            2 => bytes.insert(at, byte),
            _ => bytes[at] = byte,
        }
        // Skipping checks the grammar alone, so a huge exponent or half a surrogate pair passes, as it does here.
        let valid = str::from_utf8(&bytes).is_ok() && serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_ok();
        for wanted in [Wanted::default(), everything()] {
            assert_eq!(read_with(&bytes, &wanted).is_ok(), valid, "seed {seed}: {}", bytes.escape_ascii());
        }
        refused += usize::from(!valid);
    }
    assert!((3000..9000).contains(&refused), "{refused} were refused");
}

#[test]
fn nesting_stops_at_the_limit_whether_kept_or_skipped() {
    for (open, close) in [("[", "]"), ("{\"a\":", "}")] {
        let nested = |depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
        for wanted in [Wanted::default(), everything()] {
            assert!(read_with(nested(MAX_DEPTH).as_bytes(), &wanted).is_ok());
            assert_eq!(read_with(nested(MAX_DEPTH + 1).as_bytes(), &wanted).err(), Some(Error::TooDeep));
            assert_eq!(read_with(open.repeat(1 << 20).as_bytes(), &wanted).err(), Some(Error::TooDeep));
        }
    }
}

#[test]
fn common_mistakes_are_named() {
    for (text, cause) in [("[1, ]", "trailing comma"), ("// a", "comment"), ("{'a': 1}", "single quote")] {
        assert!(read_with(text.as_bytes(), &everything()).unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn numbers_keep_their_spelling() {
    for number in NUMBERS {
        assert_eq!(read_with(number.as_bytes(), &everything()).unwrap().node(0).text(), number);
    }
}
