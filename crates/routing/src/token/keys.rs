//! JSON Web Key sets (RFC 7517), and checking signatures with them (RFC 7518).

use std::fmt;

use aws_lc_rs::hmac;
use aws_lc_rs::signature::{
    self, ParsedPublicKey, RsaParameters, RsaPublicKeyComponents, VerificationAlgorithm,
};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;

use super::BadToken;

/// The most keys in a set.
const MAX_KEYS: usize = 100;
/// The most keys that are tried for one token, which may name none.
const MAX_TRIED: usize = 8;
/// The bytes that RFC 7518 section 3.2 asks of a key for HS256.
pub const MIN_HMAC_KEY: usize = 32;

const RSA: [(&str, &RsaParameters); 6] = [
    ("RS256", &signature::RSA_PKCS1_2048_8192_SHA256),
    ("RS384", &signature::RSA_PKCS1_2048_8192_SHA384),
    ("RS512", &signature::RSA_PKCS1_2048_8192_SHA512),
    ("PS256", &signature::RSA_PSS_2048_8192_SHA256),
    ("PS384", &signature::RSA_PSS_2048_8192_SHA384),
    ("PS512", &signature::RSA_PSS_2048_8192_SHA512),
];

/// Why a document is no key set, worded to follow the document's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum BadKeySet {
    #[error("is not a JSON Web Key set")]
    Malformed,
    #[error("has more than {MAX_KEYS} keys")]
    TooMany,
    #[error("has no key for signatures of a supported type (RSA needs 2048 bits)")]
    NoUsableKey,
}

/// The keys that may have signed a token: one entry for each key and algorithm.
pub struct KeySet(Box<[Key]>);

struct Key {
    id: Option<Box<str>>,
    algorithm: &'static str,
    verifier: Verifier,
}

enum Verifier {
    Shared { key: Box<hmac::Key>, length: usize },
    Public(ParsedPublicKey),
}

impl KeySet {
    /// Reads a JWK set or a single JWK. Keys of other types or for other uses are skipped.
    pub fn parse(json: &[u8]) -> Result<Self, BadKeySet> {
        let set = Self::read(json, true)?;
        if set.0.is_empty() { Err(BadKeySet::NoUsableKey) } else { Ok(set) }
    }

    /// Reads a JWK set that a URL serves. Its HMAC keys are skipped, since anyone who can fetch
    /// them could sign. It may be left without a key, which is how a provider withdraws its last.
    pub fn parse_published(json: &[u8]) -> Result<Self, BadKeySet> {
        Self::read(json, false)
    }

    /// Whether it has an HMAC key that is shorter than [`MIN_HMAC_KEY`].
    pub fn has_short_key(&self) -> bool {
        self.0.iter().any(
            |key| matches!(key.verifier, Verifier::Shared { length, .. } if length < MIN_HMAC_KEY),
        )
    }

    fn read(json: &[u8], is_secret: bool) -> Result<Self, BadKeySet> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let document: Value = serde_json::from_slice(json).or(Err(BadKeySet::Malformed))?;
        let listed = match document.get("keys") {
            Some(Value::Array(keys)) => keys,
            None if document.get("kty").is_some() => std::slice::from_ref(&document),
            _ => return Err(BadKeySet::Malformed),
        };
        if listed.len() > MAX_KEYS {
            return Err(BadKeySet::TooMany);
        }
        let mut keys = Vec::new();
        for jwk in listed {
            let text = |name| jwk.get(name).and_then(Value::as_str);
            let operations = jwk.get("key_ops").and_then(Value::as_array);
            if text("use").is_some_and(|it| it != "sig")
                || operations
                    .is_some_and(|all| !all.iter().any(|it| it == "verify" || it == "sign"))
                || (text("kty") == Some("oct") && !is_secret)
            {
                continue;
            }
            for (algorithm, verifier) in verifiers(jwk).unwrap_or_default() {
                if text("alg").is_none_or(|only| only == algorithm) {
                    keys.push(Key { id: text("kid").map(Box::from), algorithm, verifier });
                }
            }
        }
        Ok(Self(keys.into()))
    }

    pub(super) fn verify(
        &self,
        algorithm: &str,
        id: Option<&str>,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), BadToken> {
        let fits = |key: &&Key| {
            key.algorithm == algorithm && key.id.as_deref().zip(id).is_none_or(|(a, b)| a == b)
        };
        let mut fault = BadToken::UnknownKey;
        for key in self.0.iter().filter(fits).take(MAX_TRIED) {
            let outcome = match &key.verifier {
                Verifier::Shared { key, .. } => hmac::verify(key, message, signature),
                Verifier::Public(key) => key.verify_sig(message, signature),
            };
            if outcome.is_ok() {
                return Ok(());
            }
            fault = BadToken::Signature;
        }
        Err(fault)
    }
}

/// A verifier for each algorithm that the key's type allows.
fn verifiers(jwk: &Value) -> Option<Vec<(&'static str, Verifier)>> {
    let text = |name| jwk.get(name).and_then(Value::as_str);
    // Keys that people encode by hand often have padding, or the standard alphabet.
    let bytes = |name| {
        let encoded = text(name)?.trim_end_matches('=').replace('+', "-").replace('/', "_");
        BASE64_URL_SAFE_NO_PAD.decode(encoded).ok().filter(|bytes| !bytes.is_empty())
    };
    let public = |name, algorithm: &'static dyn VerificationAlgorithm, key: Vec<u8>| {
        Some((name, Verifier::Public(ParsedPublicKey::new(algorithm, key).ok()?)))
    };
    let point = || Some([vec![4], bytes("x")?, bytes("y")?].concat());
    Some(match (text("kty")?, text("crv")) {
        ("oct", _) => {
            let secret = bytes("k")?;
            [
                ("HS256", hmac::HMAC_SHA256),
                ("HS384", hmac::HMAC_SHA384),
                ("HS512", hmac::HMAC_SHA512),
            ]
            .map(|(name, hash)| {
                let key = hmac::Key::new(hash, &secret).into();
                (name, Verifier::Shared { key, length: secret.len() })
            })
            .into()
        }
        ("RSA", _) => {
            let number = |name| Some(bytes(name)?.into_iter().skip_while(|&it| it == 0).collect());
            let key = RsaPublicKeyComponents::<Vec<u8>> { n: number("n")?, e: number("e")? };
            if !(256..=1024).contains(&key.n.len()) {
                return None;
            }
            let verifier = |(name, parameters)| {
                Some((name, Verifier::Public(key.to_parsed_public_key(parameters).ok()?)))
            };
            RSA.into_iter().filter_map(verifier).collect()
        }
        ("EC", Some("P-256")) => {
            vec![public("ES256", &signature::ECDSA_P256_SHA256_FIXED, point()?)?]
        }
        ("EC", Some("P-384")) => {
            vec![public("ES384", &signature::ECDSA_P384_SHA384_FIXED, point()?)?]
        }
        ("EC", Some("P-521")) => {
            vec![public("ES512", &signature::ECDSA_P521_SHA512_FIXED, point()?)?]
        }
        // RFC 9864 has given the algorithm a second name.
        ("OKP", Some("Ed25519")) => vec![
            public("EdDSA", &signature::ED25519, bytes("x")?)?,
            public("Ed25519", &signature::ED25519, bytes("x")?)?,
        ],
        _ => return None,
    })
}

impl fmt::Debug for KeySet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeySet").finish_non_exhaustive()
    }
}
