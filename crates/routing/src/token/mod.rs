//! Signed JSON Web Tokens (RFC 7519), checked as RFC 8725 advises.
//!
//! A token's `alg` only chooses among the algorithms that a key is for, so `none` and a public key
//! used as an HMAC secret verify nothing. `jku`, `x5u` and `jwk` in a token are ignored.

mod claims;
mod keys;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;

pub use self::claims::*;
pub use self::keys::*;

/// A longer token is refused before it is decoded.
const MAX_LENGTH: usize = 64 * 1024;

/// Why a token is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum BadToken {
    #[error("it is not a signed JWT")]
    Malformed,
    #[error("no key has its id and algorithm")]
    UnknownKey,
    #[error("its signature is wrong")]
    Signature,
    #[error("it has expired")]
    Expired,
    #[error("it has no expiry")]
    NoExpiry,
    #[error("it is not valid yet")]
    Early,
    #[error("it is from another issuer")]
    Issuer,
    #[error("it is for another audience")]
    Audience,
}

/// The content of a token.
#[derive(Debug)]
pub struct Token {
    /// Its header.
    pub header: Claims,
    /// Its claims.
    pub claims: Claims,
}

impl Token {
    /// Reads a token without checking its signature.
    pub fn unverified(text: &[u8]) -> Result<Self, BadToken> {
        let [header, claims, _] = split(text)?;
        Ok(Self { header: Claims::decode(header)?, claims: Claims::decode(claims)? })
    }

    /// Reads a token that one of `keys` has signed. Its claims are yet to be [validated](Validation).
    pub fn signed(text: &[u8], keys: &KeySet) -> Result<Self, BadToken> {
        let [encoded_header, claims, signature] = split(text)?;
        let header = Claims::decode(encoded_header)?;
        // No extension is understood, so any that is critical must be refused.
        let algorithm = header.text("alg").filter(|_| header.get("crit").is_none());
        let algorithm = algorithm.filter(|_| !signature.is_empty()).ok_or(BadToken::Malformed)?;
        let message = text.get(..=encoded_header.len() + claims.len()).unwrap_or_default();
        let id = header.get("kid").and_then(Value::as_str);
        keys.verify(algorithm, id, message, &decode(signature)?)?;
        Ok(Self { header, claims: Claims::decode(claims)? })
    }
}

fn split(text: &[u8]) -> Result<[&[u8]; 3], BadToken> {
    let parts: Vec<_> = text.splitn(4, |&byte| byte == b'.').collect();
    parts.try_into().ok().filter(|_| text.len() <= MAX_LENGTH).ok_or(BadToken::Malformed)
}

fn decode(part: &[u8]) -> Result<Vec<u8>, BadToken> {
    BASE64_URL_SAFE_NO_PAD.decode(part).or(Err(BadToken::Malformed))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_token_passes_without_the_key_and_no_claim_causes_a_panic(
            algorithm in "none|HS256|RS256|ES256|",
            time in r#"-?[0-9]{1,25}(\.5)?(e[0-9]{1,3})?|null|\[\]|"1""#,
            name in "[aé.]{0,6}",
            signature in "[A-Za-z0-9_.=-]{0,44}",
        ) {
            let header = format!(r#"{{"alg": "{algorithm}"}}"#);
            let claims = format!(r#"{{"exp": {time}, "nbf": {time}, "a": {{"é": {{"": 1}}}}}}"#);
            let [header, claims] = [header, claims].map(|json| BASE64_URL_SAFE_NO_PAD.encode(json));
            let text = format!("{header}.{claims}.{signature}");
            let keys = KeySet::parse(br#"{"kty": "oct", "k": "c2VjcmV0"}"#).unwrap();
            prop_assert!(Token::signed(text.as_bytes(), &keys).is_err());
            if let Ok(Token { claims, .. }) = Token::unverified(text.as_bytes()) {
                let validation = Validation { leeway: Duration::MAX, ..Validation::default() };
                _ = validation.check(&claims, Duration::from_secs(1));
                prop_assert_eq!(claims.get(&name).is_some(), ["a", "a.é", "a.é."].contains(&&*name));
            }
        }
    }
}
