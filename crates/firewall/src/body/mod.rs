//! Parsers of request bodies. Each hands over the fields that it finds, even if an error follows.

pub(crate) mod json;
pub(crate) mod multipart;
pub(crate) mod xml;

use crate::bytes::split_once;
use crate::rule::variable::List;
use crate::transform::decode;

/// Why a body cannot be parsed to its end.
pub(crate) type Malformed = &'static str;

/// Takes a field's list, name and value. An error ends the parsing.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(List, &[u8], &[u8]) -> Result<(), Malformed>;

/// Parses a query, or a body of the type `application/x-www-form-urlencoded`.
pub(crate) fn form(
    text: &[u8],
    separator: u8,
    list: List,
    sink: Sink<'_>,
) -> Result<(), Malformed> {
    if text.is_empty() {
        return Ok(());
    }
    let (mut name, mut value) = (Vec::new(), Vec::new());
    for pair in text.strip_suffix(&[separator]).unwrap_or(text).split(|byte| *byte == separator) {
        let (raw_name, raw_value) = split_once(pair, b'=');
        for (raw, decoded) in [(raw_name, &mut name), (raw_value, &mut value)] {
            decoded.clear();
            decode::url(raw, None, decoded);
        }
        sink(list, &name, &value)?;
    }
    Ok(())
}

/// The fields that `parse` finds, as `LIST name=value`, and its result.
#[cfg(test)]
fn fields<T>(parse: impl FnOnce(Sink<'_>) -> T) -> (Vec<String>, T) {
    let mut all = Vec::new();
    let outcome = parse(&mut |list, name, value| {
        all.push(format!("{list:?} {}={}", name.escape_ascii(), value.escape_ascii()));
        Ok(())
    });
    (all, outcome)
}
