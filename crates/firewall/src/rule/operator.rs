//! Operators: the test that a rule applies to each value.

use std::cmp::Ordering;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use ipnet::IpNet;

use super::Context;
use super::text::Text;
use crate::bytes::{low_byte, named};
use crate::pattern::atoms::Atoms;
use crate::pattern::needs::Needs;
use crate::pattern::{Pattern, Trust};

/// `@detectXSS` needs a tag, a comment or an attribute's value, and so one of these bytes.
pub(crate) const XSS_MARKS: &[u8] = b"<=";

#[derive(Debug)]
pub(crate) struct Operator {
    pub(crate) is_negated: bool,
    pub(crate) argument: Text,
    pub(crate) test: Test,
    /// As libmodsecurity's logs spell it.
    pub(crate) name: &'static str,
}

#[derive(Debug)]
pub(crate) enum Test {
    Pattern(Box<Pattern>),
    /// A pattern with macros, and its latest expansion.
    Expanded(Mutex<Option<(Vec<u8>, Arc<Pattern>)>>),
    Phrases(Box<Phrases>),
    Addresses(Box<[IpNet]>),
    /// Some byte is not one of these.
    ByteOutside(Box<[bool; 256]>),
    Plain(Plain),
}

/// A test that needs nothing but the operator's argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plain {
    Always(bool),
    BadUrlEncoding,
    BadUtf8,
    BeginsWith,
    /// The value compares to the argument in one of these ways.
    Compare(Ordering, Ordering),
    Contains,
    ContainsWord,
    DnsBlockList,
    EndsWith,
    Equals,
    GeoLookup,
    SqlInjection,
    Within,
    Xss,
}

#[derive(Debug)]
pub(crate) struct Phrases {
    pub(crate) needs: Needs,
    atoms: Atoms,
    pub(crate) searcher: AhoCorasick,
}

#[derive(Clone, Copy)]
enum Kind {
    Pattern,
    Phrases,
    PhraseFiles,
    Addresses,
    AddressFiles,
    ByteRange,
    Plain(Plain),
}

const OPERATORS: &[(&str, Kind)] = &[
    ("BeginsWith", Kind::Plain(Plain::BeginsWith)),
    ("Contains", Kind::Plain(Plain::Contains)),
    ("ContainsWord", Kind::Plain(Plain::ContainsWord)),
    ("DetectSQLi", Kind::Plain(Plain::SqlInjection)),
    ("DetectXSS", Kind::Plain(Plain::Xss)),
    ("EndsWith", Kind::Plain(Plain::EndsWith)),
    ("Eq", Kind::Plain(Plain::Compare(Ordering::Equal, Ordering::Equal))),
    ("Ge", Kind::Plain(Plain::Compare(Ordering::Greater, Ordering::Equal))),
    ("GeoLookup", Kind::Plain(Plain::GeoLookup)),
    ("Gt", Kind::Plain(Plain::Compare(Ordering::Greater, Ordering::Greater))),
    ("IpMatch", Kind::Addresses),
    ("IpMatchF", Kind::AddressFiles),
    ("IpMatchFromFile", Kind::AddressFiles),
    ("Le", Kind::Plain(Plain::Compare(Ordering::Less, Ordering::Equal))),
    ("Lt", Kind::Plain(Plain::Compare(Ordering::Less, Ordering::Less))),
    ("NoMatch", Kind::Plain(Plain::Always(false))),
    ("Pm", Kind::Phrases),
    ("PmF", Kind::PhraseFiles),
    ("PmFromFile", Kind::PhraseFiles),
    ("Rbl", Kind::Plain(Plain::DnsBlockList)),
    ("Rx", Kind::Pattern),
    ("StrEq", Kind::Plain(Plain::Equals)),
    ("StrMatch", Kind::Plain(Plain::Contains)),
    ("UnconditionalMatch", Kind::Plain(Plain::Always(true))),
    ("ValidateByteRange", Kind::ByteRange),
    ("ValidateUrlEncoding", Kind::Plain(Plain::BadUrlEncoding)),
    ("ValidateUtf8Encoding", Kind::Plain(Plain::BadUtf8)),
    ("Within", Kind::Plain(Plain::Within)),
];

impl Operator {
    /// Parses `@NAME ARGUMENT`, or a bare pattern, with or without a `!` in front.
    pub(crate) fn parse(text: &str, context: &mut Context<'_>) -> Result<Self, String> {
        let positive = text.strip_prefix('!').map(str::trim_start);
        let text = positive.unwrap_or(text);
        let (name, written) = match text.trim_start().strip_prefix('@') {
            Some(named) => named.split_once(char::is_whitespace).unwrap_or((named, "")),
            None => ("rx", text),
        };
        let unsupported = || format!("the operator @{name} is not supported");
        let (name, kind) = named(OPERATORS, name).ok_or_else(unsupported)?;
        let written = written.trim_start();
        let argument = match kind {
            Kind::Pattern | Kind::Plain(_) => Text::parse(written)?,
            _ => Text { written: written.into(), parts: Arc::default() },
        };
        let compiled = match kind {
            Kind::Pattern if argument.constant().is_none() => {
                context.charge(1 << 20)?;
                Test::Expanded(Mutex::default())
            }
            Kind::Pattern => Test::Pattern(Box::new(context.pattern(written)?)),
            Kind::Phrases => {
                let words = with_hex_bytes(written);
                let words = words.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
                phrases(&words.map(Vec::from).collect::<Vec<_>>(), context)?
            }
            Kind::PhraseFiles => phrases(&lines(written, context)?, context)?,
            Kind::Addresses => addresses(written.split([',', ' ']))?,
            Kind::AddressFiles => {
                let lines = lines(written, context)?;
                addresses(lines.iter().map(|line| str::from_utf8(line).unwrap_or("?")))?
            }
            Kind::ByteRange => Test::ByteOutside(Box::new(byte_ranges(written)?)),
            // CRS 3 has an `@rbl` rule that is off by default, so trusted rules may load it.
            Kind::Plain(Plain::DnsBlockList) if context.trust == Trust::Untrusted => {
                return Err(unsupported());
            }
            Kind::Plain(plain) => Test::Plain(plain),
        };
        Ok(Self { is_negated: positive.is_some(), argument, test: compiled, name })
    }

    /// What a value needs in order to match.
    pub(crate) fn atoms(&self) -> Atoms {
        match &self.test {
            _ if self.is_negated => Atoms::unknown(),
            Test::Pattern(pattern) => pattern.atoms.clone(),
            Test::Phrases(phrases) => phrases.atoms.clone(),
            Test::ByteOutside(allowed) => {
                let outside = (0..=u8::MAX).zip(allowed.iter()).filter(|(_, is_in)| !**is_in);
                Atoms::of_phrases(outside.map(|(byte, _)| [byte]))
            }
            Test::Plain(Plain::BadUrlEncoding) => Atoms::of_phrases([b"%"]),
            Test::Plain(Plain::BadUtf8) => Atoms::of_phrases([b"\x80"]),
            Test::Plain(Plain::Xss) => Atoms::of_phrases(XSS_MARKS.chunks(1)),
            Test::Plain(Plain::BeginsWith | Plain::Contains | Plain::EndsWith | Plain::Equals) => {
                Atoms::of_phrases([self.argument.constant().unwrap_or_default()])
            }
            _ => Atoms::unknown(),
        }
    }
}

/// Decodes Snort's notation, in which `a|42 43|` is `aBC`. Other text with bars stays as it is.
fn with_hex_bytes(text: &str) -> Vec<u8> {
    let piece = |(index, piece): (usize, &str)| {
        if index % 2 == 0 {
            return Some(piece.as_bytes().to_vec());
        }
        let digits = Some(piece.replace(' ', "")).filter(|digits| !digits.is_empty())?;
        digits.as_bytes().chunks(2).map(|it| low_byte(it, 16).filter(|_| it.len() == 2)).collect()
    };
    let pieces: Option<Vec<_>> = text.split('|').enumerate().map(piece).collect();
    pieces.filter(|it| it.len() % 2 == 1).map_or_else(|| text.into(), |pieces| pieces.concat())
}

/// The lines of the files called `names`, without comments.
fn lines(names: &str, context: &mut Context<'_>) -> Result<Vec<Vec<u8>>, String> {
    let mut all = Vec::new();
    for name in names.split_whitespace() {
        let file = (context.read)(name)?;
        context.charge(file.len() * 16)?;
        let text = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file);
        let lines = text.split(|byte| *byte == b'\n');
        let lines = lines.filter(|line| !matches!(line.trim_ascii(), [] | [b'#', ..]));
        all.extend(lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line).to_vec()));
    }
    Ok(all)
}

fn phrases(all: &[Vec<u8>], context: &mut Context<'_>) -> Result<Test, String> {
    // A DFA is several times faster, and takes some 250 bytes for each byte of the phrases.
    let is_small = all.iter().map(Vec::len).sum::<usize>() <= 2048;
    let searcher = AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .kind(Some(if is_small { AhoCorasickKind::DFA } else { AhoCorasickKind::ContiguousNFA }))
        .build(all)
        .map_err(|error| error.to_string())?;
    context.charge(searcher.memory_usage())?;
    let atoms =
        if context.trust == Trust::Trusted { Atoms::of_phrases(all) } else { Atoms::unknown() };
    Ok(Test::Phrases(Box::new(Phrases { needs: Needs::of_phrases(all), atoms, searcher })))
}

fn addresses<'a>(items: impl Iterator<Item = &'a str>) -> Result<Test, String> {
    let parse = |item: &str| {
        let net = item.parse().or_else(|_| item.parse::<IpAddr>().map(IpNet::from));
        net.map_err(|_| format!("{item:?} is not an address or a range"))
    };
    let items = items.map(str::trim).filter(|item| !item.is_empty());
    let all: Vec<IpNet> = items.map(parse).collect::<Result<_, _>>()?;
    Ok(Test::Addresses(IpNet::aggregate(&all).into()))
}

fn byte_ranges(text: &str) -> Result<[bool; 256], String> {
    let mut allowed = [false; 256];
    for item in text.split(',') {
        let (low, high) = item.split_once('-').unwrap_or((item, item));
        let bounds = low.trim().parse::<usize>().ok().zip(high.trim().parse().ok());
        let range = bounds.and_then(|(low, high)| allowed.get_mut(low..=high));
        range.ok_or_else(|| format!("{item:?} is not a range of bytes"))?.fill(true);
    }
    Ok(allowed)
}
