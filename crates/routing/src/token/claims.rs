//! Reading and judging what a token claims.

use std::borrow::Cow;
use std::slice;
use std::time::Duration;

use serde_json::{Map, Value};

use super::BadToken;

/// The JSON object in a token's header or payload.
#[derive(Debug)]
pub struct Claims(Map<String, Value>);

impl Claims {
    pub(super) fn decode(part: &[u8]) -> Result<Self, BadToken> {
        serde_json::from_slice(&super::decode(part)?).map(Self).or(Err(BadToken::Malformed))
    }

    /// The claim of this name, unless it is null. Failing that, dots lead into nested objects.
    pub fn get(&self, name: &str) -> Option<&Value> {
        let (mut object, mut rest) = (&self.0, name);
        while !object.contains_key(rest) {
            // A name may have dots of its own, as in `https://example.com/app.role`.
            (object, rest) = rest.match_indices('.').find_map(|(dot, _)| {
                Some((object.get(rest.get(..dot)?)?.as_object()?, rest.get(dot + 1..)?))
            })?;
        }
        object.get(rest).filter(|value| !value.is_null())
    }

    /// The claim of this name in any letter case, as a variable's name has none.
    pub fn get_in_any_case(&self, name: &str) -> Option<&Value> {
        let found = || self.0.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        self.0.get(name).or_else(|| Some(found()?.1)).filter(|value| !value.is_null())
    }

    /// The claim of this name, if it is a string.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    /// The claim of this name as a time since 1970. It is an error if it is there and is no number.
    pub fn time(&self, name: &str) -> Result<Option<Duration>, BadToken> {
        let seconds = self.0.get(name).map(|value| value.as_f64().ok_or(BadToken::Malformed));
        let time = |seconds: f64| Duration::try_from_secs_f64(seconds.max(0.0));
        Ok(seconds.transpose()?.map(|seconds| time(seconds).unwrap_or(Duration::MAX)))
    }
}

/// A claim as a header's or a variable's value: a string as it is, the items of an array joined by
/// commas, and anything else as JSON.
pub fn claim_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(claim_text).collect::<Vec<_>>().join(",").into(),
        other => other.to_string().into(),
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(slice::from_ref(value), Vec::as_slice)
}

/// What makes a token valid, beside its signature. `exp` and `nbf` hold wherever a token has them.
#[derive(Debug, Clone, Default)]
pub struct Validation {
    /// `iss` must be one of these, unless there are none.
    pub issuers: Box<[Box<str>]>,
    /// `aud` must have one of these, unless there are none.
    pub audiences: Box<[Box<str>]>,
    /// A token without `exp` is refused.
    pub requires_expiry: bool,
    /// How far the issuer's clock may be from the proxy's.
    pub leeway: Duration,
}

impl Validation {
    /// `now` is the time since 1970.
    pub fn check(&self, claims: &Claims, now: Duration) -> Result<(), BadToken> {
        let is_among = |wanted: &[Box<str>], value: &Value| {
            wanted.iter().any(|text| value.as_str() == Some(text))
        };
        match claims.time("exp")? {
            Some(end) if now >= end.saturating_add(self.leeway) => return Err(BadToken::Expired),
            None if self.requires_expiry => return Err(BadToken::NoExpiry),
            _ => {}
        }
        let audiences = claims.get("aud").map(items).unwrap_or_default();
        if claims.time("nbf")?.is_some_and(|start| now.saturating_add(self.leeway) < start) {
            Err(BadToken::Early)
        } else if !self.issuers.is_empty()
            && !claims.get("iss").is_some_and(|issuer| is_among(&self.issuers, issuer))
        {
            Err(BadToken::Issuer)
        } else if !self.audiences.is_empty()
            && !audiences.iter().any(|audience| is_among(&self.audiences, audience))
        {
            Err(BadToken::Audience)
        } else {
            Ok(())
        }
    }
}

/// A claim that a token must have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RequiredClaim {
    /// Its name, as [`Claims::get`] takes it.
    pub name: Box<str>,
    /// It must be or contain one of these. If there are none, it must not be false or empty.
    pub values: Box<[Box<str>]>,
}

impl RequiredClaim {
    /// Whether `claims` have it.
    pub fn is_met(&self, claims: &Claims) -> bool {
        // OAuth writes scopes as one string of words (RFC 8693 section 4.2).
        let has_words = matches!(&*self.name, "scope" | "scp");
        let is_wanted = |text: &str| self.values.iter().any(|wanted| **wanted == *text);
        let found = claims.get(&self.name).map(items).unwrap_or_default();
        found.iter().map(claim_text).any(|text| match &*text {
            text if self.values.is_empty() => !matches!(text, "" | "false" | "null" | "{}"),
            text if has_words => text.split(' ').any(is_wanted),
            text => is_wanted(text),
        })
    }
}
