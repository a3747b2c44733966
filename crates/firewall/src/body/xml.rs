//! XML. A document gives all of its text as one value, and each attribute's value.
//!
//! No declared entity is resolved. A reference to one is an error, since it would hide text.

use std::borrow::Cow;

use xmlparser::{ElementEnd, Reference, Stream, Token, Tokenizer};

use super::{Malformed, Sink};
use crate::bytes::cut;
use crate::rule::variable::{List, XML_ATTRIBUTES, XML_TEXT};

const MAX_DEPTH: usize = 256;

pub(crate) fn parse(body: &[u8], sink: Sink<'_>) -> Result<(), Malformed> {
    let mut text = None;
    let outcome = walk(&decode(body)?, &mut text, sink);
    text.map_or(Ok(()), |text| sink(List::Xml, XML_TEXT.as_bytes(), text.as_bytes())).and(outcome)
}

/// Takes UTF-8, UTF-16 with a byte order mark, and Latin-1. In any other encoding, such as UTF-7,
/// the backend would read other text than the rules do.
fn decode(body: &[u8]) -> Result<Cow<'_, str>, Malformed> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units = rest.as_chunks().0.iter().copied().map(unit);
        char::decode_utf16(units).collect::<Result<String, _>>().or(Err("it is not UTF-16"))
    };
    let start = String::from_utf8_lossy(cut(body, 1024));
    let declared = match Tokenizer::from(&*start).next() {
        Some(Ok(Token::Declaration { encoding: Some(name), .. })) => name.to_ascii_lowercase(),
        Some(Err(_)) if start.contains("<?xml") => return Err("its declaration is invalid"),
        _ => "utf-8".to_owned(),
    };
    match (body, declared.as_str()) {
        ([0xff, 0xfe, rest @ ..], _) => utf16(rest, u16::from_le_bytes).map(Cow::Owned),
        ([0xfe, 0xff, rest @ ..], _) => utf16(rest, u16::from_be_bytes).map(Cow::Owned),
        (_, "utf-8" | "utf8" | "us-ascii" | "ascii") => {
            str::from_utf8(body).map(Cow::Borrowed).or(Err("it is not UTF-8"))
        }
        (_, name)
            if ["iso-8859-", "windows-125", "latin"].iter().any(|it| name.starts_with(it)) =>
        {
            Ok(body.iter().copied().map(char::from).collect())
        }
        _ => Err("its encoding is not supported"),
    }
}

/// `text` is present once the root element has begun.
fn walk(document: &str, text: &mut Option<String>, sink: Sink<'_>) -> Result<(), Malformed> {
    let mut open = Vec::new();
    for token in Tokenizer::from(document) {
        match token.or(Err("it is not well-formed"))? {
            Token::ElementStart { .. } if open.len() == MAX_DEPTH => {
                return Err("it is nested too deeply");
            }
            Token::ElementStart { prefix, local, .. } => {
                text.get_or_insert_default();
                open.push((prefix.as_str(), local.as_str()));
            }
            Token::ElementEnd { end: ElementEnd::Empty, .. } => _ = open.pop(),
            Token::ElementEnd { end: ElementEnd::Close(prefix, local), .. } => {
                let opened = open.pop().filter(|it| *it == (prefix.as_str(), local.as_str()));
                opened.ok_or("a closing tag does not match")?;
            }
            Token::Attribute { prefix, local, value, .. } => {
                let mut decoded = String::new();
                unescape(&with_line_feeds(&value).replace(['\t', '\n'], " "), &mut decoded)?;
                if prefix != "xmlns" && !(prefix.is_empty() && local == "xmlns") {
                    sink(List::Xml, XML_ATTRIBUTES.as_bytes(), decoded.as_bytes())?;
                }
            }
            Token::Text { text: more } => {
                unescape(&with_line_feeds(&more), text.get_or_insert_default())?;
            }
            Token::Cdata { text: more, .. } => {
                text.get_or_insert_default().push_str(&with_line_feeds(&more));
            }
            _ => {}
        }
    }
    if open.is_empty() && text.is_some() { Ok(()) } else { Err("it ends too early") }
}

fn with_line_feeds(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}

fn unescape(mut text: &str, out: &mut String) -> Result<(), Malformed> {
    while let Some(start) = text.find('&') {
        let (plain, rest) = text.split_at(start);
        let mut stream = Stream::from(rest);
        let Ok(Reference::Char(character)) = stream.consume_reference() else {
            return Err("it refers to an entity, and none is resolved");
        };
        out.push_str(plain);
        out.push(character);
        text = rest.get(stream.pos()..).unwrap_or_default();
    }
    out.push_str(text);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::body::fields;

    #[test]
    fn text_and_attributes_are_decoded_in_each_encoding() {
        let text = "<a xmlns='n' b='1\t&lt;'>x&#65;<!--c--><c/><![CDATA[&é]]></a>";
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
        let declared = format!("<?xml version='1.0' encoding='ISO-8859-1'?>{text}");
        let latin = declared.chars().map(|it| u8::try_from(it).unwrap()).collect();
        for body in [Vec::from(text), utf16, latin] {
            let expected = ["Xml //@*=1 <", r"Xml /*=xA&\xc3\xa9"].map(String::from);
            assert_eq!(fields(|sink| parse(&body, sink)), (expected.into(), Ok(())));
        }
    }

    #[test]
    fn what_could_hide_text_is_an_error() {
        for text in [
            "<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>",
            "<?xml version='1.0' encoding='UTF-7'?><a>+ADw-</a>",
            "<a><b></a></b>",
            "<a/><b/>",
            "<a>",
        ] {
            assert!(fields(|sink| parse(text.as_bytes(), sink)).1.is_err(), "{text}");
        }
    }
}
