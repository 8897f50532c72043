//! Decimal numbers, read exactly: as text, or as the unscaled big-endian integer that Kafka Connect, Avro and
//! Confluent's Protobuf carry beside a scale.

use base64::prelude::{BASE64_STANDARD, Engine};
use num_bigint::BigInt;

/// PostgreSQL's largest declared precision. Printing a longer integer takes quadratic time.
pub const MAX_DIGITS: usize = 1000;

/// Keeps an exponent from spelling out a huge key.
const MAX_WHOLE_DIGITS: i64 = 100;

/// A number's sign, its digits, and how many of those come after the point once the exponent is applied.
pub fn parse(text: &str) -> Option<(&str, String, i64)> {
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with('-')));
    let (whole, rest) = split_digits(unsigned);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    let exponent: i32 = if rest.is_empty() { 0 } else { rest.strip_prefix(['e', 'E'])?.parse().ok()? };
    let digits = [whole, fraction].concat();
    (!digits.is_empty()).then(|| (sign, digits, fraction.len() as i64 - i64::from(exponent)))
}

pub fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// A number without its fraction, and whether that was zero. Digits are moved, so none is rounded.
pub fn truncated(text: &str) -> Option<(String, bool)> {
    let (sign, all, scale) = parse(text)?;
    let digits = all.trim_start_matches('0');
    let length = digits.len() as i64 - scale;
    if digits.is_empty() || length <= 0 {
        return Some(("0".to_owned(), digits.is_empty()));
    }
    let length = (length <= MAX_WHOLE_DIGITS).then_some(length as usize)?;
    let (kept, dropped) = digits.split_at(length.min(digits.len()));
    Some((format!("{sign}{kept:0<length$}"), dropped.bytes().all(|digit| digit == b'0')))
}

/// `10.50` for 1050 at scale 2. None if it is absurdly long.
pub fn digits(unscaled: &[u8], scale: i64) -> Option<String> {
    let is_short = unscaled.len() <= MAX_DIGITS / 2 && scale.unsigned_abs() <= MAX_DIGITS as u64;
    is_short.then(|| spell(&BigInt::from_signed_bytes_be(unscaled), scale))
}

pub fn spell(unscaled: &BigInt, scale: i64) -> String {
    let (mut text, places) = (unscaled.to_string(), scale.unsigned_abs() as usize);
    if scale > 0 {
        let sign = usize::from(text.starts_with('-'));
        text.insert_str(sign, &"0".repeat((sign + places + 1).saturating_sub(text.len())));
        text.insert(text.len() - places, '.');
    } else if text != "0" {
        text += &"0".repeat(places);
    }
    text
}

pub fn from_base64(unscaled: &str, scale: i64) -> Option<String> {
    digits(&BASE64_STANDARD.decode(unscaled).ok()?, scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_scale_and_the_sign() {
        assert_eq!(from_base64("BBo=", 2).as_deref(), Some("10.50"));
        assert_eq!(digits(&[0xFB], 3).as_deref(), Some("-0.005"));
        assert_eq!(digits(&[0], 2).as_deref(), Some("0.00"));
        assert_eq!(digits(&[12], -2).as_deref(), Some("1200"));
        assert_eq!(digits(&[1], i64::MAX), None);
    }
}
