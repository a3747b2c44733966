//! JSON. Each scalar becomes an argument named by its path, such as `json.items.array_0.id`.
//!
//! A general library would not do: rules must see each value of a repeated key, a number as it was
//! written, and a string that is not UTF-8.

use std::io::Write;

use super::{Malformed, Sink};
use crate::bytes::{digits_value, split_while};
use crate::rule::variable::List;

/// An open object or array.
struct Container {
    /// The length of its own name in the path.
    name_length: usize,
    /// For an array, the index of its current item.
    index: Option<usize>,
}

pub(crate) fn parse(mut rest: &[u8], max_depth: usize, sink: Sink<'_>) -> Result<(), Malformed> {
    let (mut path, mut value) = (b"json".to_vec(), Vec::new());
    let mut open: Vec<Container> = Vec::new();
    loop {
        // A value comes next.
        value.clear();
        if let [opening @ (b'{' | b'['), inside @ ..] = skip_space(rest) {
            if open.len() >= max_depth.min(10_000) {
                return Err("it is nested too deeply");
            }
            let container =
                Container { name_length: path.len(), index: (*opening == b'[').then_some(0) };
            let Some(after) = container.after_end(inside) else {
                rest = container.start_item(inside, &mut path)?;
                open.push(container);
                continue;
            };
            rest = after;
        } else {
            rest = scalar(skip_space(rest), &mut value)?;
            sink(List::Args, &path, &value)?;
        }
        // A value has ended.
        loop {
            let Some(container) = open.last_mut() else {
                return if skip_space(rest).is_empty() {
                    Ok(())
                } else {
                    Err("text follows its end")
                };
            };
            if let Some(after) = skip_space(rest).strip_prefix(b",") {
                container.index = container.index.map(|index| index + 1);
                rest = container.start_item(after, &mut path)?;
                break;
            }
            rest = container.after_end(rest).ok_or("a comma or a closing bracket is missing")?;
            open.pop();
        }
    }
}

impl Container {
    /// What follows the closing bracket, if that comes next.
    fn after_end<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        skip_space(text).strip_prefix(if self.index.is_some() { b"]" } else { b"}" })
    }

    /// Makes `path` that of the next item, and returns the text from its value on.
    fn start_item<'a>(&self, text: &'a [u8], path: &mut Vec<u8>) -> Result<&'a [u8], Malformed> {
        path.truncate(self.name_length);
        path.push(b'.');
        if let Some(index) = self.index {
            _ = write!(path, "array_{index}");
            return Ok(text);
        }
        let rest =
            string(skip_space(text).strip_prefix(b"\"").ok_or("a key is not a string")?, path)?;
        if path.len() == self.name_length + 1 {
            path.extend(b"empty-key");
        }
        skip_space(rest).strip_prefix(b":").ok_or("a colon is missing")
    }
}

fn skip_space(text: &[u8]) -> &[u8] {
    split_while(text, usize::MAX, |byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).1
}

fn scalar<'a>(text: &'a [u8], out: &mut Vec<u8>) -> Result<&'a [u8], Malformed> {
    if let Some(inside) = text.strip_prefix(b"\"") {
        return string(inside, out);
    }
    if let Some(rest) = text.strip_prefix(b"null") {
        return Ok(rest);
    }
    let word = text.strip_prefix(b"true").or_else(|| text.strip_prefix(b"false"));
    let rest = word.or_else(|| after_number(text)).ok_or("a value is invalid or missing")?;
    out.extend(text.split_at(text.len() - rest.len()).0);
    Ok(rest)
}

fn after_number(text: &[u8]) -> Option<&[u8]> {
    let after_digits = |text| match split_while(text, usize::MAX, |byte| byte.is_ascii_digit()) {
        ([], _) => None,
        (_, rest) => Some(rest),
    };
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let rest = unsigned.strip_prefix(b"0").or_else(|| after_digits(unsigned))?;
    match rest.strip_prefix(b".").map_or(Some(rest), after_digits)? {
        [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] => {
            after_digits(exponent)
        }
        rest => Some(rest),
    }
}

/// Appends the string whose content `text` starts with, and returns what follows its closing quote.
fn string<'a>(mut text: &'a [u8], out: &mut Vec<u8>) -> Result<&'a [u8], Malformed> {
    loop {
        let (plain, rest) =
            split_while(text, usize::MAX, |it| it >= b' ' && it != b'"' && it != b'\\');
        out.extend(plain);
        text = match rest {
            [b'"', rest @ ..] => return Ok(rest),
            [b'\\', b'u', ..] => {
                let (first, rest) = code_unit(rest).ok_or("a string has an invalid escape")?;
                let pair = code_unit(rest).and_then(|(second, rest)| {
                    let character = char::decode_utf16([first, second]).next()?.ok()?;
                    (character.len_utf16() == 2).then_some((character, rest))
                });
                let (character, rest) =
                    pair.unwrap_or((char::from_u32(first.into()).unwrap_or('?'), rest));
                out.extend(character.encode_utf8(&mut [0; 4]).bytes());
                rest
            }
            [b'\\', letter, rest @ ..] => {
                out.push(match letter {
                    b'"' | b'\\' | b'/' => *letter,
                    b'b' => 0x08,
                    b'f' => 0x0c,
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    _ => return Err("a string has an invalid escape"),
                });
                rest
            }
            _ => return Err("a string has a control character, or no end"),
        };
    }
}

fn code_unit(text: &[u8]) -> Option<(u16, &[u8])> {
    let (digits, rest) = text.strip_prefix(b"\\u")?.split_at_checked(4)?;
    Some((digits_value(digits, 16)?.try_into().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::body::fields;

    #[test]
    fn every_scalar_is_named_by_its_path() {
        let text =
            br#"{"a":[1.0e3,{"b":null},[true],[]],"":"\u003c\ud83d\ude00\ud800x","a":{},"a":-0}"#;
        let expected = [
            "Args json.a.array_0=1.0e3",
            "Args json.a.array_1.b=",
            "Args json.a.array_2.array_0=true",
            r"Args json.empty-key=<\xf0\x9f\x98\x80?x",
            "Args json.a=-0",
        ];
        assert_eq!(
            fields(|sink| parse(text, 3, sink)),
            (expected.map(String::from).into(), Ok(()))
        );
        assert_eq!(fields(|sink| parse(text, 2, sink)).1, Err("it is nested too deeply"));
    }

    #[test]
    fn what_is_not_json_is_an_error() {
        for text in
            ["", "{", "[1,]", "{\"a\":1,}", "01", "1.", "{a:1}", "[1} ", "\"\n\"", "1 2", "'a'"]
        {
            assert!(fields(|sink| parse(text.as_bytes(), 9, sink)).1.is_err(), "{text}");
        }
    }
}
