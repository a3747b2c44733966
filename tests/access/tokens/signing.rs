//! Making keys and tokens, from RFC 7515 and RFC 7518.

use std::time::SystemTime;

use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

pub(super) fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

/// Seconds since 1970.
pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// `object` with the members of `changes`. A null removes one.
pub(super) fn changed(mut object: Value, changes: &Value) -> Value {
    let members = object.as_object_mut().unwrap();
    members.extend(changes.as_object().cloned().unwrap_or_default());
    members.retain(|_, value| !value.is_null());
    object
}

type Signing = Box<dyn Fn(&[u8]) -> Vec<u8> + Send + Sync>;

/// A key for one algorithm.
pub(super) struct Signer {
    header: Value,
    /// What verifies its signatures.
    pub(super) jwk: Value,
    sign: Signing,
}

impl Signer {
    pub(super) fn new(algorithm: &str, id: &str) -> Self {
        let (jwk, sign) = match algorithm {
            "HS256" => shared(hmac::HMAC_SHA256, id.as_bytes()),
            "HS384" => shared(hmac::HMAC_SHA384, id.as_bytes()),
            "HS512" => shared(hmac::HMAC_SHA512, id.as_bytes()),
            "RS256" => rsa(&signature::RSA_PKCS1_SHA256),
            "RS384" => rsa(&signature::RSA_PKCS1_SHA384),
            "RS512" => rsa(&signature::RSA_PKCS1_SHA512),
            "PS256" => rsa(&signature::RSA_PSS_SHA256),
            "PS384" => rsa(&signature::RSA_PSS_SHA384),
            "PS512" => rsa(&signature::RSA_PSS_SHA512),
            "ES256" => ecdsa(&signature::ECDSA_P256_SHA256_FIXED_SIGNING, "P-256"),
            "ES384" => ecdsa(&signature::ECDSA_P384_SHA384_FIXED_SIGNING, "P-384"),
            "ES512" => ecdsa(&signature::ECDSA_P521_SHA512_FIXED_SIGNING, "P-521"),
            _ => edwards(),
        };
        let header = json!({"alg": algorithm, "kid": id});
        Self { header, jwk: changed(jwk, &json!({"kid": id})), sign }
    }

    /// Claims to be `other`, and uses the text of its public key as an HMAC secret.
    pub(super) fn confused_with(other: &Self) -> Self {
        let (jwk, sign) = shared(hmac::HMAC_SHA256, other.jwk.to_string().as_bytes());
        Self { header: changed(other.header.clone(), &json!({"alg": "HS256"})), jwk, sign }
    }

    pub(super) fn token(&self, claims: &Value) -> String {
        self.token_with(&json!({}), claims)
    }

    /// A token whose header has these `changes`.
    pub(super) fn token_with(&self, changes: &Value, claims: &Value) -> String {
        let header = changed(self.header.clone(), changes);
        let message = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        format!("{message}.{}", encode((self.sign)(message.as_bytes())))
    }
}

pub(super) fn unsigned(claims: &Value) -> String {
    format!("{}.{}.", encode(r#"{"alg":"none"}"#), encode(claims.to_string()))
}

pub(super) fn key_set<'a>(signers: impl IntoIterator<Item = &'a Signer>) -> String {
    json!({"keys": signers.into_iter().map(|signer| &signer.jwk).collect::<Vec<_>>()}).to_string()
}

fn shared(algorithm: hmac::Algorithm, secret: &[u8]) -> (Value, Signing) {
    let key = hmac::Key::new(algorithm, secret);
    let sign = move |message: &[u8]| hmac::sign(&key, message).as_ref().to_vec();
    (json!({"kty": "oct", "k": encode(secret)}), Box::new(sign))
}

fn rsa(padding: &'static dyn signature::RsaEncoding) -> (Value, Signing) {
    let key = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
    // In PKCS #1, the modulus follows two headers and keeps its leading zero here.
    let der = key.public_key().as_ref();
    let jwk = json!({"kty": "RSA", "n": encode(&der[8..265]), "e": encode(&der[267..])});
    let sign = move |message: &[u8]| {
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(padding, &SystemRandom::new(), message, &mut signature).unwrap();
        signature
    };
    (jwk, Box::new(sign))
}

fn ecdsa(algorithm: &'static signature::EcdsaSigningAlgorithm, curve: &str) -> (Value, Signing) {
    let key = EcdsaKeyPair::generate(algorithm).unwrap();
    let point = &key.public_key().as_ref()[1..];
    let (x, y) = point.split_at(point.len() / 2);
    let jwk = json!({"kty": "EC", "crv": curve, "x": encode(x), "y": encode(y)});
    let sign =
        move |message: &[u8]| key.sign(&SystemRandom::new(), message).unwrap().as_ref().to_vec();
    (jwk, Box::new(sign))
}

fn edwards() -> (Value, Signing) {
    let key = Ed25519KeyPair::generate().unwrap();
    let jwk = json!({"kty": "OKP", "crv": "Ed25519", "x": encode(key.public_key())});
    (jwk, Box::new(move |message| key.sign(message).as_ref().to_vec()))
}
