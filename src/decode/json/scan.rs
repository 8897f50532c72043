//! Finds where JSON values end, checking their grammar on the way and keeping nothing.
//!
//! Each function takes the position at which to start, and returns the one after what it read.

use wide::u8x16;

use super::Error;
use crate::decode::MAX_DEPTH;

pub type Scanned<T = usize> = Result<T, Error>;

/// The byte at `at`, or NUL, which is valid nowhere in JSON, past the end.
#[inline(always)]
pub fn byte(bytes: &[u8], at: usize) -> u8 {
    bytes.get(at).copied().unwrap_or(0)
}

#[cold]
pub fn unexpected(bytes: &[u8], at: usize) -> Error {
    if at >= bytes.len() { Error::Truncated } else { Error::Unexpected(at) }
}

/// The next byte that isn't white space, and its position.
#[inline(always)]
pub fn token(bytes: &[u8], mut at: usize) -> (u8, usize) {
    loop {
        let next = byte(bytes, at);
        if next > b' ' || !matches!(next, b' ' | b'\n' | b'\r' | b'\t') {
            return (next, at);
        }
        at += 1;
    }
}

#[inline(always)]
pub fn expect(bytes: &[u8], at: usize, expected: u8) -> Scanned {
    if byte(bytes, at) == expected {
        return Ok(at + 1);
    }
    match token(bytes, at) {
        (next, at) if next == expected => Ok(at + 1),
        (_, at) => Err(unexpected(bytes, at)),
    }
}

/// The position of the next quote, backslash or control character, or the end.
#[inline(always)]
fn special(bytes: &[u8], mut at: usize) -> usize {
    while let Some(chunk) = bytes.get(at..at + 16).and_then(|chunk| <[u8; 16]>::try_from(chunk).ok()) {
        let chunk = u8x16::from_array(chunk);
        // Flipping one bit turns a quote into a space and keeps control characters below it.
        let flipped = chunk ^ u8x16::splat(2);
        let found = flipped.min(u8x16::splat(b' ')).simd_eq(flipped) | chunk.simd_eq(u8x16::splat(b'\\'));
        let found = found.to_bitmask();
        if found != 0 {
            return at + found.trailing_zeros() as usize;
        }
        at += 16;
    }
    while !matches!(byte(bytes, at), b'"' | b'\\' | ..b' ') {
        at += 1;
    }
    at
}

/// Reads a string from after its opening quote. Also says whether it has escapes.
#[inline(always)]
pub fn string(bytes: &[u8], at: usize) -> Scanned<(usize, bool)> {
    let at = special(bytes, at);
    if byte(bytes, at) == b'"' { Ok((at + 1, false)) } else { Ok((escaped_string(bytes, at)?, true)) }
}

#[inline(never)]
fn escaped_string(bytes: &[u8], mut at: usize) -> Scanned {
    loop {
        at = match (byte(bytes, at), byte(bytes, at + 1)) {
            (b'"', _) => return Ok(at + 1),
            (b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => at + 2,
            (b'\\', b'u') => match (at + 2..at + 6).find(|&digit| !byte(bytes, digit).is_ascii_hexdigit()) {
                Some(bad) => return Err(unexpected(bytes, bad)),
                None => at + 6,
            },
            (b'\\', _) => return Err(unexpected(bytes, at + 1)),
            _ => return Err(unexpected(bytes, at)),
        };
        at = special(bytes, at);
    }
}

/// One digit or more.
#[inline(always)]
fn digits(bytes: &[u8], start: usize) -> Scanned {
    let mut at = start;
    while byte(bytes, at).is_ascii_digit() {
        at += 1;
    }
    if at > start { Ok(at) } else { Err(unexpected(bytes, at)) }
}

#[inline(always)]
pub fn number(bytes: &[u8], mut at: usize) -> Scanned {
    if byte(bytes, at) == b'-' {
        at += 1;
    }
    at = if byte(bytes, at) == b'0' { at + 1 } else { digits(bytes, at)? };
    if byte(bytes, at) == b'.' {
        at = digits(bytes, at + 1)?;
    }
    if byte(bytes, at) | 0x20 == b'e' {
        at = digits(bytes, at + 1 + usize::from(matches!(byte(bytes, at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

#[inline(always)]
pub fn word<const LENGTH: usize>(bytes: &[u8], at: usize, word: &[u8; LENGTH]) -> Scanned {
    match bytes[at..].first_chunk() {
        Some(found) if found == word => Ok(at + LENGTH),
        None if word.starts_with(&bytes[at..]) => Err(Error::Truncated),
        _ => Err(Error::Unexpected(at)),
    }
}

/// A field's name and its colon.
#[inline(always)]
fn name(bytes: &[u8], at: usize) -> Scanned {
    let (at, _) = string(bytes, expect(bytes, at, b'"')?)?;
    expect(bytes, at, b':')
}

/// Any value, inside `depth` objects and lists.
#[inline(always)]
pub fn value(bytes: &[u8], at: usize, depth: usize) -> Scanned {
    match token(bytes, at) {
        (b'"', at) => Ok(string(bytes, at + 1)?.0),
        (b'{', at) => object(bytes, at + 1, depth + 1),
        (b'[', at) => list(bytes, at + 1, depth + 1),
        (b't', at) => word(bytes, at, b"true"),
        (b'f', at) => word(bytes, at, b"false"),
        (b'n', at) => word(bytes, at, b"null"),
        (_, at) => number(bytes, at),
    }
}

/// The members of an object or list, from after its opening bracket; `member` reads each.
#[inline(always)]
pub fn members(bytes: &[u8], at: usize, depth: usize, close: u8, mut member: impl FnMut(usize) -> Scanned) -> Scanned {
    if depth > MAX_DEPTH {
        return Err(Error::TooDeep);
    }
    let (first, mut at) = token(bytes, at);
    if first == close {
        return Ok(at + 1);
    }
    loop {
        at = member(at)?;
        if byte(bytes, at) != b',' {
            match token(bytes, at) {
                (b',', comma) => at = comma,
                (next, at) if next == close => return Ok(at + 1),
                (_, at) => return Err(unexpected(bytes, at)),
            }
        }
        at += 1;
    }
}

#[inline(never)]
fn object(bytes: &[u8], at: usize, depth: usize) -> Scanned {
    members(bytes, at, depth, b'}', |at| value(bytes, name(bytes, at)?, depth))
}

#[inline(never)]
fn list(bytes: &[u8], at: usize, depth: usize) -> Scanned {
    members(bytes, at, depth, b']', |at| value(bytes, at, depth))
}

/// Appends the text that a checked string stands for. Returns false for half of a surrogate pair, which is no text.
pub fn unescape(mut escaped: &str, out: &mut String) -> bool {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    while let Some(at) = escaped.bytes().position(|byte| byte == b'\\') {
        out.push_str(&escaped[..at]);
        escaped = &escaped[at..];
        let (letter, length) = match byte(escaped.as_bytes(), 1) {
            b'b' => ('\x08', 2),
            b'f' => ('\x0c', 2),
            b'n' => ('\n', 2),
            b'r' => ('\r', 2),
            b't' => ('\t', 2),
            b'u' => match char::decode_utf16([escaped, &escaped[6..]].into_iter().map_while(unit)).next() {
                Some(Ok(letter)) => (letter, 6 * letter.len_utf16()),
                _ => return false,
            },
            other => (char::from(other), 2),
        };
        out.push(letter);
        escaped = &escaped[length..];
    }
    out.push_str(escaped);
    true
}
