//! The tokens and keys that a request carries, and the variables about those that guards accept.

use std::sync::Arc;

use hawsepipe_routing::credentials::{Carrier, IdentityHeaders};
use hawsepipe_routing::fields;
use hawsepipe_routing::matching::TooCostly;
use hawsepipe_routing::token::{Token, claim_text};
use http::HeaderValue;
use http::header::AUTHORIZATION;
use percent_encoding::percent_encode_byte;

use super::Exchange;

/// What guards have accepted.
#[derive(Default)]
pub(crate) struct Accepted {
    /// A JWT, or a session's ID token.
    pub(crate) token: Option<Token>,
    /// The name of an API key's client.
    pub(crate) api_client: Option<Arc<str>>,
}

impl Exchange {
    /// What the first of `carriers` that is not empty holds.
    pub(crate) fn credential(&self, carriers: &[Carrier]) -> Result<Option<Vec<u8>>, TooCostly> {
        for carrier in carriers {
            let text = match carrier {
                Carrier::Bearer => self.bearer_token().unwrap_or_default().to_vec(),
                Carrier::Text(template) => self.expand(template)?,
            };
            if !text.is_empty() {
                return Ok(Some(text));
            }
        }
        Ok(None)
    }

    /// `None` if there are several `Authorization` headers, since a backend might read another.
    fn bearer_token(&self) -> Option<&[u8]> {
        let mut values = self.head.headers.get_all(AUTHORIZATION).iter();
        let only = values.next().filter(|_| values.next().is_none())?;
        Some(fields::strip_prefix_ignoring_case(only.as_bytes(), b"bearer ")?.trim_ascii())
    }

    pub(crate) fn accepted(&mut self) -> &mut Accepted {
        self.values.accepted.get_or_insert_default()
    }

    /// Gives the backend these headers in place of the client's.
    pub(crate) fn identify(&mut self, headers: &IdentityHeaders) -> Result<(), TooCostly> {
        for (name, template) in headers {
            let value = with_blank_ends_escaped(self.expand_header(template)?);
            self.decisions.for_backend.push((name.clone(), value));
        }
        Ok(())
    }

    pub(super) fn claim(&self, name: &str) -> Option<String> {
        let token = self.values.accepted.as_ref()?.token.as_ref()?;
        Some(claim_text(token.claims.get(name)?).into_owned())
    }

    pub(super) fn unverified_claim(&self, name: &str) -> Option<String> {
        let token = Token::unverified(self.bearer_token()?).ok()?;
        Some(claim_text(token.claims.get(name)?).into_owned())
    }

    /// The value of `$jwt_claim_NAME`, `$jwt_header_NAME` or `$apikey_client_name`.
    pub(super) fn credential_variable(&self, variable: &str) -> Option<String> {
        let accepted = self.values.accepted.as_ref()?;
        if variable == "apikey_client_name" {
            return accepted.api_client.as_deref().map(str::to_owned);
        }
        let token = accepted.token.as_ref()?;
        let value = match variable.strip_prefix("jwt_")?.split_once('_')? {
            ("claim", name) => token.claims.get_in_any_case(name),
            ("header", name) => token.header.get_in_any_case(name),
            _ => None,
        };
        Some(claim_text(value?).into_owned())
    }
}

/// A backend trims a header's value, and would take the user `admin ` for `admin`.
fn with_blank_ends_escaped(value: HeaderValue) -> HeaderValue {
    let bytes = value.as_bytes();
    if bytes.trim_ascii() == bytes {
        return value;
    }
    let kept = bytes.len() - bytes.trim_ascii_start().len()..bytes.trim_ascii_end().len();
    let mut escaped = Vec::new();
    for (at, &byte) in bytes.iter().enumerate() {
        if kept.contains(&at) {
            escaped.push(byte);
        } else {
            escaped.extend(percent_encode_byte(byte).bytes());
        }
    }
    escaped.try_into().unwrap_or(HeaderValue::from_static(""))
}
