//! What a key's text gives away, and how to show a key without giving it away again.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use crate::runtime::terminal::printable;

const MASK: &str = "***";
/// How much of a key is looked at for showing, and how many characters of that are shown.
pub const KEPT_BYTES: usize = 512;
const SHOWN: usize = 120;

/// The domain's first label can't be `2x`, as in `logo@2x.png`.
const EMAIL: &str = r"[^\s:/@](?:@|%40)(?:[^\s:/@.0-9]|[0-9][^\s:/@.x]|[0-9]x[^\s:/@.])[^\s:/@]*\.[A-Za-z\x80-\xff]{2}";
/// Bare digits are more often an id.
const PHONE: &str = r"(?:\+|%2[Bb])[1-9](?:[ .()-]{0,2}[0-9]){7,}|(?:\([0-9]{3}\) ?|\b[0-9]{3}-)[0-9]{3}-[0-9]{4}\b";
/// Python's `repr()`, and the default text of objects in Java, JavaScript, Ruby and Go.
const OBJECT: &str = concat!(
    r" at 0x[0-9a-fA-F]{4}|<[A-Za-z_][\w.]*:? [^<>]*>|[A-Za-z]\((?:\w+=|'|[0-9]+,)|[\[({]'|(?:^|:)b'|",
    r"[A-Z][\w$]*@[0-9a-f]{6,8}(?:$|[:,\] ])|\[object \w+\]|#<[A-Z]|\b0x(?:c000|7f)[0-9a-f]{6,10}\b"
);
const SENSITIVE_WORD: &str = "(?i)mail|phone|mobile|msisdn|token|passw|secret|session|api[_-]?key";

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the patterns are constants")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leak {
    Email,
    Phone,
    Object,
}

pub fn leaks(text: &[u8]) -> Vec<Leak> {
    const KINDS: [(Leak, &str); 3] = [(Leak::Email, EMAIL), (Leak::Phone, PHONE), (Leak::Object, OBJECT)];
    static EACH: LazyLock<[(Leak, Regex); 3]> = LazyLock::new(|| KINDS.map(|(leak, it)| (leak, regex(it))));
    static ANY: LazyLock<Regex> = LazyLock::new(|| regex(&[EMAIL, PHONE, OBJECT].join("|")));
    // Most keys have none of the characters that these need.
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() && *byte != b'x' || matches!(byte, b':' | b'_');
    if text.iter().all(is_plain) || !ANY.is_match(text) {
        return Vec::new();
    }
    EACH.iter().filter(|(_, regex)| regex.is_match(text)).map(|(leak, _)| *leak).collect()
}

/// Whether what follows this word in a key is likely to be personal or secret.
pub fn is_sensitive_word(word: &[u8]) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| regex(SENSITIVE_WORD));
    WORD.is_match(word)
}

/// How much of a key to hide, beyond what is plainly an e-mail address or a phone number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caution {
    /// Its template says what its parts are.
    None,
    /// It may hold anything: long numbers go too, and all after a word such as `token`.
    Unknown,
    /// Everything from this byte on.
    From(usize),
}

/// A key as it may be printed: masked, escaped and cut short.
pub fn show(key: &[u8], caution: Caution) -> String {
    static PERSONAL: LazyLock<Regex> =
        LazyLock::new(|| regex(&format!(r"([A-Z][\w$]*@[0-9a-f]{{6,8}}(?:$|:))|[^:/]*(?:@|%40)[^:/]*|{PHONE}")));
    static UNKNOWN: LazyLock<Regex> = LazyLock::new(|| {
        regex(&format!(r"((?:{SENSITIVE_WORD})[a-zA-Z]*[^a-zA-Z])(?s:.+)|[0-9](?:[ .()-]{{0,2}}[0-9]){{8,}}"))
    });
    let is_cut = key.len() > KEPT_BYTES;
    let mut key = &key[..key.len().min(KEPT_BYTES)];
    if is_cut {
        // What was cut in two can't be recognised.
        key = &key[..memchr::memrchr2(b':', b'/', key).map_or(0, |at| at + 1)];
    }
    let key = match caution {
        Caution::From(start) if start < key.len() => [&key[..start], MASK.as_bytes()].concat(),
        _ => key.to_vec(),
    };
    let masked = PERSONAL.replace_all(&key, |found: &Captures| match found.get(1) {
        Some(address_of_object) => address_of_object.as_bytes().to_vec(),
        None => MASK.into(),
    });
    let masked = match caution {
        Caution::Unknown => UNKNOWN.replace_all(&masked, format!("${{1}}{MASK}").as_bytes()),
        _ => masked[..].into(),
    };
    let mut text = printable(masked);
    if is_cut || text.chars().count() > SHOWN {
        text = text.chars().take(SHOWN).chain("…".chars()).collect();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_leaks_from_ids() {
        for (expected, texts) in [
            (Some(Leak::Email), &["ann@example.test", "a%40x.io", "ёж@пример.рф", "1@163.com"][..]),
            (Some(Leak::Phone), &["+4915112345678", "+1 (555) 010-2345", "555-010-2345", "%2B15550102345"]),
            (
                Some(Leak::Object),
                &[
                    "<app.User object at 0x7f3a2c>",
                    "User(id=7)",
                    "7:['a']",
                    "com.acme.User@1b6d3586",
                    "[object Object]",
                ],
            ),
            (
                None,
                &[
                    "4915112345678",
                    "logo@2x.png",
                    "left-pad@1.3.0",
                    "2026-03-07T09:05:00+01:00",
                    "0b7e6c52-3f1a-4d8e-9a60-5c2f7d410000",
                ],
            ),
        ] {
            texts.iter().for_each(|text| assert_eq!(leaks(text.as_bytes()), expected.as_slice(), "{text}"));
        }
    }

    #[test]
    fn shows_no_personal_data_and_nothing_raw() {
        for (key, caution, expected) in [
            (&b"u:ann.o'neil+x@example.test:cart"[..], Caution::None, "u:***:cart"),
            (b"u:+1 (555) 010-2345:7", Caution::None, "u:***:7"),
            (b"u:User@1b6d3586", Caution::None, "u:User@1b6d3586"),
            (b"u:4915112345678", Caution::None, "u:4915112345678"),
            (b"otp:4915112345678", Caution::Unknown, "otp:***"),
            (b"reset-tokens:abc:def", Caution::Unknown, "reset-tokens:***"),
            (b"u:anything", Caution::From(2), "u:***"),
            (b"\xac\xed\0\x1b[2J\n\\\xc3\xa9", Caution::Unknown, r"\xac\xed\x00\x1b[2J\n\é"),
        ] {
            assert_eq!(show(key, caution), expected);
        }
        assert_eq!(show(format!("u:{}@example.test", "a".repeat(5000)).as_bytes(), Caution::None), "u:…");
    }
}
