//! Reads the many spellings that events have for a whole number or a UUID.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use uuid::Uuid;

use crate::rules::decimal;

/// Why a value can't fill a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    #[error("is empty")]
    Empty,
    #[error("is not an int")]
    NotInt,
    #[error("is not a UUID")]
    NotUuid,
    #[error("is not an ISO date, a number of epoch days, or an epoch time between 1980 and 2200")]
    NotDate,
    #[error("is a list: add `[*]` to the path, or `sorted` to the part")]
    List,
}

/// The digits of a whole number that is written with a point or an exponent.
pub(super) fn whole_number(text: &str) -> Option<String> {
    decimal::truncated(text).and_then(|(digits, is_whole)| is_whole.then_some(digits))
}

/// A UUID from hex digits, or from sixteen bytes in base64.
pub(super) fn uuid(text: &str) -> Option<Uuid> {
    match text.len() {
        // Without its padding, base64 couldn't be told from the other alphabets that shorten a UUID to 22 letters.
        24 => Uuid::from_slice(&BASE64_STANDARD.decode(text).or_else(|_| BASE64_URL_SAFE.decode(text)).ok()?).ok(),
        32 | 36 => Uuid::try_parse(text).ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_is_read_exactly() {
        for (text, expected) in [
            ("42.0", "42"),
            ("-4.20e1", "-42"),
            ("4200E-2", "42"),
            ("1e+07", "10000000"),
            ("0.0042e4", "42"),
            ("-0.0", "0"),
            ("0e999999", "0"),
            ("9.007199254740993E15", "9007199254740993"),
            ("123456789012345678901234567890.00", "123456789012345678901234567890"),
        ] {
            assert_eq!(whole_number(text).as_deref(), Some(expected), "{text}");
        }
        for text in "42.5 1e-1 9007199254740993.0000000001 1e101 1e99999999999 . - e5 1e 1.0.0 +1.0 NaN ٤.0".split(' ')
        {
            assert_eq!(whole_number(text), None, "{text}");
        }
    }

    #[test]
    fn every_spelling_of_a_uuid_gives_the_same() {
        let expected = "fbff3c1e-5a44-4c0a-9a57-3d2f6f1f7a10";
        let bytes = hex::decode(expected.replace('-', "")).unwrap();
        let (standard, url_safe) = (BASE64_STANDARD.encode(&bytes), BASE64_URL_SAFE.encode(&bytes));
        for text in [expected, &expected.to_uppercase(), &hex::encode_upper(&bytes), &standard, &url_safe] {
            assert_eq!(uuid(text).map(|uuid| uuid.to_string()).as_deref(), Some(expected), "{text}");
        }
        // The last is a MongoDB id, which is also base64 for eighteen bytes.
        for text in [&standard[..22], &expected[1..], "sixteen letters!", "65aa00000000000000000001"] {
            assert_eq!(uuid(text), None, "{text}");
        }
    }
}
