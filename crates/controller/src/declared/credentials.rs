//! The values of the annotations for JWT, OIDC and API keys.

use hawsepipe_routing::credentials::{Carrier, ProviderUrl};
use hawsepipe_routing::fields;
use hawsepipe_routing::template::{Part, Template, Variable};
use hawsepipe_routing::token::RequiredClaim;
use http::HeaderName;
use http::uri::PathAndQuery;

use super::syntax::{Checks, Header, Invalid, Line, Syntax, syntax};

/// Every request is checked against each item of a list.
const MAX_ITEMS: usize = 64;
const MAX_LIST: usize = 8 * 1024;

/// Parses items that are separated by commas or line ends. A list without any is invalid, since it
/// would turn a check off.
fn items<T>(text: &str, parse: impl Fn(&str) -> Result<T, Invalid>) -> Result<Vec<T>, Invalid> {
    if text.len() > MAX_LIST {
        return Err(Invalid::new(format!("is longer than {MAX_LIST} bytes")));
    }
    let items = text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty());
    let parse = |item| {
        let parsed = Line::parse(item, Checks::On).and_then(|item| parse(&item));
        parsed.map_err(|invalid| invalid.within(format_args!("has {item:?}, which")))
    };
    let all = items.take(MAX_ITEMS + 1).map(parse).collect::<Result<Vec<_>, _>>()?;
    match all.len() {
        0 => Err(Invalid::new("has no items")),
        1..=MAX_ITEMS => Ok(all),
        _ => Err(Invalid::new(format!("has more than {MAX_ITEMS} items"))),
    }
}

syntax! {
    /// Values of which a claim must have one.
    Alternatives, "list", |text, _| -> Vec<Box<str>> { items(text, |item| Ok(item.into())) }
}

syntax! {
    /// The places where a request may carry a token or a key.
    Carriers, "`bearer`, `header NAME`, `cookie NAME`, `query NAME`, ...", |text, checks| -> Vec<Carrier> {
        items(text, |item| {
            let place = |text: &str| {
                let words: Vec<_> = text.split_whitespace().collect();
                let kind = words.first().map(|kind| kind.to_ascii_lowercase()).unwrap_or_default();
                Ok(Part::Variable(match (&*kind, &words[..]) {
                    ("header", [_, name]) => Variable::Header(Header::parse(name, checks)?),
                    ("cookie", [_, name]) => Variable::Cookie((*name).into()),
                    ("query", [_, name]) => Variable::Parameter((*name).into()),
                    _ => return Err(Invalid::not_a("bearer, header NAME, cookie NAME or query NAME")),
                }))
            };
            if item.eq_ignore_ascii_case("bearer") {
                return Ok(Carrier::Bearer);
            }
            Ok(Carrier::Text(Template::of(item.split(" + ").map(place).collect::<Result<_, _>>()?)))
        })
    }
}

syntax! {
    /// Claims that a token must have.
    RequiredClaims, "`CLAIM` or `CLAIM=VALUE|VALUE`, ...", |text, _| -> Vec<RequiredClaim> {
        items(text, |item| {
            let (name, values) = item.split_once('=').map_or((item, None), |(name, rest)| (name.trim(), Some(rest)));
            let values: Box<[Box<str>]> = values.iter().flat_map(|all| all.split('|')).map(|it| it.trim().into()).collect();
            if !is_claim_name(name) || values.iter().any(|value| value.is_empty()) {
                return Err(Invalid::not_a("CLAIM or CLAIM=VALUE"));
            }
            Ok(RequiredClaim { name: name.into(), values })
        })
    }
}

syntax! {
    /// Headers, each with the claim that it gets.
    ClaimHeaders, "`HEADER=CLAIM`, ...", |text, checks| -> Vec<(HeaderName, Template)> {
        items(text, |item| {
            let pair = item.split_once('=').filter(|(_, claim)| is_claim_name(claim.trim()));
            let (header, claim) = pair.ok_or_else(|| Invalid::not_a("HEADER=CLAIM"))?;
            let value = Template::of(vec![Part::Variable(Variable::Claim(claim.trim().into()))]);
            Ok((IdentityHeader::parse(header, checks)?, value))
        })
    }
}

fn is_claim_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(char::is_whitespace)
}

syntax! {
    /// A header that tells the backend who the client is.
    IdentityHeader, "header name", |text, checks| -> HeaderName {
        let name = Header::parse(text, checks)?;
        if fields::frames_the_body(&name) || matches!(name.as_str(), "host" | "connection" | "upgrade") {
            return Err(Invalid::new("names a header that the proxy sets itself"));
        }
        Ok(name)
    }
}

syntax! {
    /// An `http` or `https` URL without variables.
    FixedUrl, "URL", |text, _| -> ProviderUrl {
        ProviderUrl::parse(text.trim()).ok_or_else(|| Invalid::not_a("an http or https URL without a password or a fragment"))
    }
}

syntax! {
    /// A path, with a query if that is wanted.
    RequestTarget, "path", |text, _| -> PathAndQuery {
        let text = Some(text.trim()).filter(|text| text.starts_with('/') && text.is_ascii() && !text.contains('#'));
        text.and_then(|text| text.parse().ok()).ok_or_else(|| Invalid::not_a("a path that starts with /"))
    }
}

syntax! {
    /// A path without a query.
    PlainPath, "path", |text, checks| -> String {
        let target = RequestTarget::parse(text, checks)?;
        target.query().map_or_else(|| Ok(target.path().to_owned()), |_| Err(Invalid::new("has a query")))
    }
}

syntax! {
    /// A path of the same site, or a URL.
    PathOrUrl, "path or URL", |text, checks| -> String {
        let is_valid = RequestTarget::parse(text, checks).is_ok() || FixedUrl::parse(text, checks).is_ok();
        is_valid.then(|| text.trim().to_owned()).ok_or_else(|| Invalid::not_a("a path or an http or https URL"))
    }
}

syntax! {
    /// Parameters as they stand in a URL.
    Query, "`NAME=VALUE&...`", |text, checks| -> String {
        let target = RequestTarget::parse(&format!("/?{}", text.trim()), checks);
        target.map(|_| text.trim().to_owned()).map_err(|_| Invalid::not_a("a percent-encoded query"))
    }
}

syntax! {
    /// The name of a cookie.
    CookieName, "letters, digits, `_-`", |text, _| -> String {
        let is_name = |name: &&str| name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        Some(text.trim()).filter(is_name).map(str::to_owned).ok_or_else(|| Invalid::not_a("up to 64 letters, digits, _ and -"))
    }
}
