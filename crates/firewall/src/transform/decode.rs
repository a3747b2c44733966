//! Decoders. Those for one escape are steps of [`rewrite`](super::rewrite).

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};

use super::{UnicodeMap, best_fit};
use crate::bytes::{digits_value, is_space, low_byte, split_once, split_while};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Decodes `%HH`.
pub(crate) fn percent(input: &[u8], out: &mut Vec<u8>) {
    rewrite_at(*b"%%", input, out, percent_escape);
}

/// Decodes `%HH` and `+`, and with a `map` also `%uHHHH`.
pub(crate) fn url(input: &[u8], map: Option<UnicodeMap>, out: &mut Vec<u8>) {
    rewrite_at(*b"%+", input, out, |rest, out| {
        let after_plus = rest.strip_prefix(b"+").inspect(|_| out.push(b' '));
        after_plus.or_else(|| percent_escape(rest, out)).or_else(|| unicode_escape(rest, map?, out))
    });
}

/// As [`rewrite`](super::rewrite), for escapes that start with one of `marks`.
fn rewrite_at(
    marks: [u8; 2],
    mut input: &[u8],
    out: &mut Vec<u8>,
    step: impl for<'a> Fn(&'a [u8], &mut Vec<u8>) -> Option<&'a [u8]>,
) {
    out.reserve(input.len());
    while let Some(at) = memchr::memchr2(marks[0], marks[1], input)
        && let (plain, escape @ [mark, rest @ ..]) = input.split_at(at)
    {
        out.extend_from_slice(plain);
        input = step(escape, out).unwrap_or_else(|| {
            out.push(*mark);
            rest
        });
    }
    out.extend_from_slice(input);
}

fn percent_escape<'a>(input: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (digits, rest) = input.strip_prefix(b"%")?.split_at_checked(2)?;
    out.push(low_byte(digits, 16)?);
    Some(rest)
}

/// Whether some `%` is not followed by two hex digits.
pub(crate) fn has_bad_percent(input: &[u8]) -> bool {
    memchr::memchr_iter(b'%', input)
        .any(|at| input.get(at + 1..at + 3).and_then(|digits| low_byte(digits, 16)).is_none())
}

/// `%uHHHH`.
fn unicode_escape<'a>(input: &'a [u8], map: UnicodeMap, out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let [b'%', b'u' | b'U', rest @ ..] = input else { return None };
    let (digits, rest) = rest.split_at_checked(4)?;
    let code = digits_value(digits, 16)?;
    let similar = (map == UnicodeMap::Ascii).then(|| best_fit::ascii(code)).flatten();
    out.push(similar.unwrap_or_else(|| narrow(code)));
    Some(rest)
}

/// The ASCII character for a full-width one, and otherwise the code point's lowest byte.
fn narrow(code: i64) -> u8 {
    code.to_le_bytes()[0] + if (0xff01..=0xff5e).contains(&code) { 0x20 } else { 0 }
}

pub(super) fn html_entity<'a>(input: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    const NAMED: [(&[u8], u8); 5] =
        [(b"quot", b'"'), (b"amp", b'&'), (b"lt", b'<'), (b"gt", b'>'), (b"nbsp", 0xa0)];
    let numbered = |rest: &'a [u8], radix| {
        let (digits, rest) = split_while(rest, usize::MAX, |it| char::from(it).is_digit(radix));
        low_byte(digits, radix).filter(|_| !digits.is_empty()).zip(Some(rest))
    };
    let (byte, rest) = match input.strip_prefix(b"&")? {
        [b'#', b'x' | b'X', rest @ ..] => numbered(rest, 16)?,
        [b'#', rest @ ..] => numbered(rest, 10)?,
        rest => {
            let (name, rest) = split_while(rest, 5, |byte| byte.is_ascii_alphanumeric());
            (NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?.1, rest)
        }
    };
    out.push(byte);
    Some(rest.strip_prefix(b";").unwrap_or(rest))
}

pub(super) fn js_escape<'a>(input: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let escaped = input.strip_prefix(b"\\")?;
    let (first, rest) = escaped.split_first()?;
    let hex = |length| {
        let (digits, rest) = rest.split_at_checked(length)?;
        Some((narrow(digits_value(digits, 16)?), rest))
    };
    let decoded = match first {
        b'u' => hex(4),
        b'x' => hex(2),
        b'0'..=b'3' => octal(escaped, 3),
        b'4'..=b'7' => octal(escaped, 2),
        _ => None,
    };
    let (byte, rest) = decoded.unwrap_or((control(*first), rest));
    out.push(byte);
    Some(rest)
}

pub(super) fn c_escape<'a>(input: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let escaped = input.strip_prefix(b"\\")?;
    let (first, rest) = escaped.split_first()?;
    let decoded = match first {
        b'x' | b'X' => {
            rest.split_at_checked(2).and_then(|(it, rest)| Some((low_byte(it, 16)?, rest)))
        }
        b'0'..=b'7' => octal(escaped, 3),
        _ => None,
    };
    let (byte, rest) = decoded.unwrap_or((control(*first), rest));
    out.push(byte);
    Some(rest)
}

fn octal(input: &[u8], most: usize) -> Option<(u8, &[u8])> {
    let (digits, rest) = split_while(input, most, |byte| matches!(byte, b'0'..=b'7'));
    Some((low_byte(digits, 8)?, rest))
}

/// What `letter` means after a backslash.
fn control(letter: u8) -> u8 {
    match letter {
        b'a' => 0x07,
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        other => other,
    }
}

pub(super) fn css_escape<'a>(input: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    Some(match split_while(input.strip_prefix(b"\\")?, 6, |byte| byte.is_ascii_hexdigit()) {
        ([], [b'\n', rest @ ..] | rest @ []) => rest,
        ([], [other, rest @ ..]) => {
            out.push(*other);
            rest
        }
        (digits, rest) => {
            out.push(narrow(digits_value(digits, 16)?));
            split_while(rest, 1, is_space).1
        }
    })
}

/// `0x` and pairs of hex digits.
pub(super) fn sql_hex<'a>(input: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let [b'0', b'x' | b'X', rest @ ..] = input else { return None };
    let length = split_while(rest, usize::MAX, |byte| byte.is_ascii_hexdigit()).0.len() & !1;
    let (digits, rest) = rest.split_at_checked(length).filter(|_| length > 0)?;
    hex(digits, out);
    Some(rest)
}

/// Any byte counts as a digit, by the arithmetic that libmodsecurity uses.
pub(super) fn hex(input: &[u8], out: &mut Vec<u8>) {
    let digit = |byte: u8| {
        if byte >= b'A' { (byte & 0xdf).wrapping_sub(b'A' - 10) } else { byte.wrapping_sub(b'0') }
    };
    let (pairs, _) = input.as_chunks();
    out.extend(
        pairs.iter().map(|[high, low]| digit(*high).wrapping_mul(16).wrapping_add(digit(*low))),
    );
}

/// Text that is not base64 gives nothing, and an incomplete last group is dropped.
pub(super) fn base64(input: &[u8], out: &mut Vec<u8>) {
    let mut text = Vec::with_capacity(input.len());
    for line in split_once(input, 0).0.split(|byte| *byte == b'\n') {
        let mut line = line.strip_suffix(b"\r").unwrap_or(line);
        while let Some(shorter) = line.strip_suffix(b" ") {
            line = shorter;
        }
        text.extend(line);
    }
    let (digits, padding) = split_while(&text, usize::MAX, is_base64);
    if matches!(padding, [] | b"=" | b"==") {
        decode_digits(digits.get(..text.len() & !3).unwrap_or(digits), out);
    }
}

/// Skips whatever is not a base64 digit.
pub(super) fn lenient_base64(input: &[u8], out: &mut Vec<u8>) {
    decode_digits(&input.iter().copied().filter(|byte| is_base64(*byte)).collect::<Vec<_>>(), out);
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}

fn decode_digits(digits: &[u8], out: &mut Vec<u8>) {
    let (usable, _) = digits.split_at(digits.len() - usize::from(digits.len() % 4 == 1));
    out.extend(BASE64.decode(usable).unwrap_or_default());
}
