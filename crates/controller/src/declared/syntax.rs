//! What the values of annotations, settings and flags may look like.

use std::fmt;
use std::marker::PhantomData;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hawsepipe_routing::template::Template;
use http::{HeaderName, StatusCode};
use ipnet::IpNet;

use crate::objects::Name;

pub use super::choices::*;
pub use super::credentials::*;
pub use super::health::*;
pub use super::limits::*;
pub use super::units::*;

/// A parser for one format of value, such as a size or a list of CIDRs.
pub trait Syntax {
    /// The parsed value.
    type Value;
    /// The format's name in the reference pages.
    const NAME: &str;

    /// Reads `text`.
    fn parse(text: &str, checks: Checks) -> Result<Self::Value, Invalid>;
}

/// Whether values are held to their character sets (`--enable-annotation-validation`).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Checks {
    /// Characters outside a value's allowed set are refused.
    On,
    /// Only control characters are refused.
    Off,
}

/// Why a value is invalid, worded to follow it: "is not a size (write 10m)".
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Invalid {
    /// What is wrong with it.
    pub problem: String,
    /// What was probably meant.
    pub fix: Option<String>,
    /// It would be valid with `--enable-annotation-validation=false`.
    pub is_strict_only: bool,
}

impl Invalid {
    /// The value has this `problem`.
    pub fn new(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), fix: None, is_strict_only: false }
    }

    /// The value is not `what`; `fix` is what was probably meant.
    pub fn not(what: &str, fix: Option<impl fmt::Display>) -> Self {
        Self { fix: fix.map(|fix| fix.to_string()), ..Self::not_a(what) }
    }

    /// The value is not `what`.
    pub fn not_a(what: &str) -> Self {
        Self::new(format!("is not {what}"))
    }

    /// Adds `fix`, the value that should be written instead.
    #[must_use]
    pub fn with_fix(self, fix: String) -> Self {
        Self { fix: Some(fix), ..self }
    }

    /// Attributes the problem to one part of a value. `lead` names that part, and is put first.
    #[must_use]
    pub fn within(self, lead: fmt::Arguments<'_>) -> Self {
        Self { problem: format!("{lead} {}", self.problem), ..self }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem)?;
        self.fix.as_ref().map_or(Ok(()), |fix| write!(f, " (write {fix})"))
    }
}

impl std::error::Error for Invalid {}

/// Declares a [`Syntax`] from its name in the manual, its value's type and a parser.
macro_rules! syntax {
    ($(#[$doc:meta])* $syntax:ident, $name:expr, |$text:ident, $checks:pat_param| -> $value:ty $parse:block) => {
        $(#[$doc])*
        pub struct $syntax;

        impl Syntax for $syntax {
            type Value = $value;
            const NAME: &str = $name;

            fn parse($text: &str, $checks: Checks) -> Result<$value, Invalid> $parse
        }
    };
}
pub(super) use syntax;

/// A value without a default.
pub struct Opt<S>(PhantomData<S>);

impl<S: Syntax> Syntax for Opt<S> {
    type Value = Option<S::Value>;
    const NAME: &str = S::NAME;

    fn parse(text: &str, checks: Checks) -> Result<Self::Value, Invalid> {
        S::parse(text, checks).map(Some)
    }
}

/// Declares a comma-separated list. Empty items are skipped.
macro_rules! list {
    ($($list:ident of $item:ty, $name:literal;)*) => {$(
        syntax! {
            #[doc = concat!("Comma-separated ", $name, ".")]
            $list, $name, |text, checks| -> Vec<<$item as Syntax>::Value> {
                let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
                items.map(|item| parse_item::<$item>(item, checks)).collect()
            }
        }
    )*};
}

list! {
    List of Text, "list";
    Addresses of Address, "addresses";
    Targets of AddressAndPort, "ADDRESS:PORT, ...";
    HeaderNames of Header, "header names";
    Statuses of Status<300, 599>, "statuses";
    ErrorStatuses of Status<400, 599>, "statuses from 400";
    Patterns of PatternText, "patterns";
    LooseRanges of Range, "addresses and CIDRs";
    Delegations of Delegation, "HOST=NAMESPACE+NAMESPACE, ...";
}

fn parse_item<S: Syntax>(item: &str, checks: Checks) -> Result<S::Value, Invalid> {
    S::parse(item, checks).map_err(|invalid| invalid.within(format_args!("has {item:?}, which")))
}

syntax! {
    /// Anything, over any number of lines.
    Text, "text", |text, _| -> String { Ok(text.trim().to_owned()) }
}

syntax! {
    /// A host name or a wildcard, and the namespaces that may serve it.
    Delegation, "HOST=NAMESPACE+NAMESPACE", |text, _| -> (String, Vec<String>) {
        let text = text.to_ascii_lowercase();
        let (host, owners) = text.split_once('=').unwrap_or_default();
        let (host, owners) = (host.trim(), owners.split('+').map(|it| it.trim().to_owned()).collect::<Vec<_>>());
        let is_valid = Name::is_valid(host.strip_prefix("*.").unwrap_or(host)) && owners.iter().all(|it| Name::is_valid(it));
        is_valid.then(|| (host.to_owned(), owners)).ok_or_else(|| Invalid::not_a("HOST=NAMESPACE"))
    }
}

syntax! {
    /// Blank-separated words.
    Words, "words", |text, _| -> Vec<String> { Ok(text.split_whitespace().map(str::to_owned).collect()) }
}

syntax! {
    /// Go's spellings of true and false.
    Bool, "bool", |text, _| -> bool {
        match text {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
            _ => Err(Invalid::not("true or false", meant_truth(text))),
        }
    }
}

syntax! {
    /// nginx's spellings of true and false.
    Switch, "`on`, `off`", |text, _| -> bool {
        match text.trim() {
            "on" => Ok(true),
            "off" => Ok(false),
            _ => Err(Invalid::not("on or off", meant_truth(text).map(|on| if on { "on" } else { "off" }))),
        }
    }
}

syntax! {
    /// `on`, `off` or any usual word for yes or no, so that a security option is not lost to its
    /// spelling.
    LooseSwitch, "`on`, `off`, `true`, `false`", |text, _| -> bool {
        meant_truth(text).ok_or_else(|| Invalid::not_a("on or off"))
    }
}

fn meant_truth(text: &str) -> Option<bool> {
    match text.trim().trim_matches(['"', '\'']).to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "enabled" => Some(true),
        "false" | "no" | "off" | "disabled" => Some(false),
        _ => None,
    }
}

/// One line of letters, digits and the characters of `others`.
pub(super) fn restricted(text: &str, others: &str, checks: Checks) -> Result<String, Invalid> {
    let text = text.trim();
    let is_listed = |c: char| c.is_ascii_alphanumeric() || others.contains(c);
    match text.chars().find(|&c| c.is_control() || (checks == Checks::On && !is_listed(c))) {
        None => Ok(text.to_owned()),
        Some(c) if c.is_control() => Err(Invalid::new(format!("has the control character {c:?}"))),
        Some(c) => Err(Invalid {
            is_strict_only: true,
            ..Invalid::new(format!("has {c:?}, which needs --enable-annotation-validation=false"))
        }),
    }
}

macro_rules! character_sets {
    ($($syntax:ident, $name:literal, $others:literal;)*) => {$(
        syntax! {
            #[doc = concat!("Letters, digits and `", $others, "`.")]
            $syntax, $name, |text, checks| -> String { restricted(text, $others, checks) }
        }
    )*};
}

character_sets! {
    Word, "word", "-._~/:";
    Phrase, "word, with blanks", "-._~/: ";
    Url, "url", "-._~/:,?&=";
    Urls, "urls, with blanks", "-._~/:,?&= ";
    ParameterValue, "variables, letters, digits, `-_/.`", "-_/.${}";
    CipherList, "OpenSSL list", "!:+-_@=";
    SpanName, "letters, digits, `_-`", "_-";
    UrlWithVariables, "url, with variables", "-._~/:,?&=$ ";
    Target, "target", "-._~/:$";
    PatternText, "pattern", r"-._~/:^$[](){}*+?|&=\";
    Key, "variables, letters, digits, `-_`", "-_${}";
    FileName, "letters, digits, `.-_`", ".-_";
}

syntax! {
    /// One line of anything.
    Line, "text", |text, _| -> String { restricted(text, "", Checks::Off) }
}

syntax! {
    /// Comma-separated names, which are kept as they are written.
    Tokens, "names", |text, _| -> String {
        let is_listed = |c: char| c.is_ascii_alphanumeric() || "-_, ".contains(c);
        Some(text.trim().to_owned()).filter(|text| text.chars().all(is_listed)).ok_or_else(|| Invalid::not_a("a list of names"))
    }
}

syntax! {
    /// Comma-separated names, or `*`.
    TokensOrAll, "names or `*`", |text, checks| -> String {
        Tokens::parse(&text.replace('*', ""), checks).map(|_| text.trim().to_owned())
    }
}

syntax! {
    /// Text with nginx variables.
    Variables, "variables", |text, _| -> Template {
        if text.trim().is_empty() { Err(Invalid::new("is empty")) } else { Ok(Template::parse(text.trim())) }
    }
}

syntax! {
    /// Cache lifetimes by status, as in nginx's `proxy_cache_valid`: `200 202 10m, 401 5m`.
    CacheLives, "`[STATUS ...] TIME`, ...", |text, checks| -> Vec<(StatusCode, Duration)> {
        let mut lives = Vec::new();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let words: Vec<_> = item.split_whitespace().collect();
            let is_number = |word: &&str| word.bytes().all(|byte| byte.is_ascii_digit());
            let (statuses, time) = words.split_at(words.iter().take_while(|word| is_number(word)).count());
            if time.is_empty() || time.iter().any(is_number) {
                return Err(Invalid::new(format!("has {item:?}, which does not end in a time with a unit")));
            }
            let time = parse_item::<Time>(&time.join(" "), checks)?;
            for status in if statuses.is_empty() { &["200", "301", "302"] } else { statuses } {
                lives.push((parse_item::<Status<100, 599>>(status, checks)?, time));
            }
        }
        Ok(lives)
    }
}

syntax! {
    /// The name of a header, in any case.
    Header, "header name", |text, _| -> HeaderName {
        text.trim().parse().map_err(|_| Invalid::not_a("a header name"))
    }
}

/// A status code from `MIN` to `MAX`.
pub struct Status<const MIN: u16, const MAX: u16>;

impl<const MIN: u16, const MAX: u16> Syntax for Status<MIN, MAX> {
    type Value = StatusCode;
    const NAME: &str = "status";

    fn parse(text: &str, _: Checks) -> Result<StatusCode, Invalid> {
        let status =
            text.parse::<StatusCode>().ok().filter(|status| (MIN..=MAX).contains(&status.as_u16()));
        status.ok_or_else(|| Invalid::not_a(&format!("a status from {MIN} to {MAX}")))
    }
}

syntax! {
    /// An IPv4 or IPv6 address.
    Address, "address", |text, _| -> IpAddr {
        text.trim().trim_matches(['[', ']']).parse().map_err(|_| Invalid::not_a("an IP address"))
    }
}

syntax! {
    /// An IPv4 address, or an IPv6 address in brackets, with a port.
    AddressAndPort, "ADDRESS:PORT", |text, _| -> SocketAddr {
        let target: SocketAddr = text.parse().map_err(|_| Invalid::not_a("an IP address with a port"))?;
        Ok(SocketAddr::new(target.ip().to_canonical(), target.port()))
    }
}

syntax! {
    /// An address or a CIDR, whose host bits are masked.
    Range, "address or CIDR", |text, _| -> IpNet {
        let range = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(|ip| ip.to_canonical().into()));
        range.map(|range| range.trunc()).map_err(|_| Invalid::not_a("an address or a CIDR"))
    }
}

syntax! {
    /// Comma-separated addresses and CIDRs, none of them empty.
    Ranges, "addresses and CIDRs", |text, checks| -> Vec<IpNet> {
        text.split(',').map(|item| parse_item::<Range>(item.trim(), checks)).collect()
    }
}

syntax! {
    /// A reference to an object, as `NAMESPACE/NAME`.
    Reference, "NAMESPACE/NAME", |text, _| -> Name {
        match text.trim().split_once('/') {
            Some((namespace, name)) if !namespace.is_empty() && !name.is_empty() && !name.contains('/') => {
                Ok(Name::new(namespace, name))
            }
            _ => Err(Invalid::not_a("NAMESPACE/NAME")),
        }
    }
}
