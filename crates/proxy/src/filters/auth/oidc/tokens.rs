//! Getting tokens from the provider, and checking the ID token (OIDC Core section 3.1.3.7).

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hawsepipe_routing::token::{Claims, Validation};
use http::StatusCode;
use serde_json::Value;

use super::discovery::Metadata;
use super::session::Session;
use super::{Flow, encode};
use crate::filters::auth::provider::{Form, ProviderFailure};
use crate::system::{random, unix_time};

/// How far the provider's clock may be ahead. An expired token gets no leeway.
const LEEWAY: Duration = Duration::from_mins(1);
/// How long refreshed tokens are used if the provider does not say.
const DEFAULT_LIFE: Duration = Duration::from_mins(5);
/// The most bytes of a session's id and tokens. A replica keeps many refreshed sessions in memory.
const MAX_SESSION: usize = 64 * 1024;

/// Why there are no tokens.
#[derive(Clone)]
pub(super) enum NoTokens {
    /// The provider refuses the code or the refresh token.
    Refused(ProviderFailure),
    /// It gave an ID token that is not valid.
    Invalid(ProviderFailure),
    /// It cannot be reached, or has a fault of its own.
    Failed(ProviderFailure),
}

/// What the tokens are asked for.
#[derive(Clone, Copy)]
pub(super) enum Grant<'a> {
    Code { code: &'a str, redirect_uri: &'a str, verifier: &'a str, nonce: &'a str },
    Refresh { token: &'a str, of: &'a Session },
}

impl Flow {
    /// The session that `grant` begins or continues.
    pub(super) async fn redeem(&self, grant: Grant<'_>) -> Result<Session, NoTokens> {
        let metadata = self.metadata().await.map_err(NoTokens::Failed)?;
        let response = self.ask_for_tokens(&metadata, grant).await?;
        let text = |name| response.get(name).and_then(Value::as_str).map(str::to_owned);
        let now = unix_time();
        let mut session = match grant {
            Grant::Refresh { of, .. } => of.clone(),
            Grant::Code { .. } => Session {
                id: const_hex::encode(random::bytes::<16>()),
                began: now,
                refreshed: now,
                expires: now,
                id_token: String::new(),
                access_token: String::new(),
                keeps_access_token: false,
                refresh_token: None,
            },
        };
        let id_expires = match (text("id_token"), grant) {
            // A refresh need not bring a new one, but it must bring something.
            (None, Grant::Refresh { .. }) if text("access_token").is_some() => None,
            (id_token, _) => {
                session.id_token = id_token.unwrap_or_default();
                Some(self.check_id_token(&metadata, &session.id_token, grant).await?)
            }
        };
        // Some providers write the number as a string.
        let seconds = response.get("expires_in").and_then(Value::as_u64);
        let seconds = seconds.or_else(|| text("expires_in")?.parse().ok()).filter(|&it| it > 0);
        let end = seconds.map(|seconds| Duration::from_secs(now.as_secs().saturating_add(seconds)));
        session.expires = end.into_iter().chain(id_expires).min().unwrap_or(now + DEFAULT_LIFE);
        session.refreshed = now;
        session.access_token = text("access_token").unwrap_or_default();
        session.refresh_token = text("refresh_token").or(session.refresh_token);
        let texts = [&session.id, &session.id_token, &session.access_token].into_iter();
        let cause =
            if texts.chain(&session.refresh_token).map(String::len).sum::<usize>() > MAX_SESSION {
                "its tokens are longer than 64 KiB"
            } else if self.lacks_tokens(&session) {
                "it gave no access token, or tokens that have expired"
            } else {
                return Ok(session);
            };
        Err(NoTokens::Invalid(ProviderFailure::at(&metadata.endpoints.token, cause)))
    }

    async fn ask_for_tokens(
        &self,
        metadata: &Metadata,
        grant: Grant<'_>,
    ) -> Result<Value, NoTokens> {
        let pairs: &[_] = match grant {
            Grant::Code { code, redirect_uri, verifier, .. } => &[
                ("grant_type", "authorization_code"),
                ("code", code),
                ("redirect_uri", redirect_uri),
                ("code_verifier", verifier),
            ],
            Grant::Refresh { token, .. } => {
                &[("grant_type", "refresh_token"), ("refresh_token", token)]
            }
        };
        let url = &metadata.endpoints.token;
        let sent = self.client.send(url, Some(self.form(metadata, pairs))).await;
        let (status, body) = sent.map_err(NoTokens::Failed)?;
        let response: Value = serde_json::from_slice(&body).unwrap_or_default();
        let error = response.get("error").and_then(Value::as_str);
        if status.is_success() && response.is_object() && error.is_none() {
            return Ok(response);
        }
        let failure = format!("it answered {status} with {:?}", error.unwrap_or("no tokens"));
        let failure = ProviderFailure::at(url, failure);
        let is_refusal =
            error.is_some() && !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS;
        Err(if is_refusal { NoTokens::Refused(failure) } else { NoTokens::Failed(failure) })
    }

    /// `pairs` with the client's credentials (RFC 6749 section 2.3.1).
    pub(super) fn form(&self, metadata: &Metadata, pairs: &[(&str, &str)]) -> Form {
        let escape = |bytes: &[u8]| form_urlencoded::byte_serialize(bytes).collect::<String>();
        let (text, id) = (encode(pairs), escape(self.guard.client_id.as_bytes()));
        let is_posted = self.guard.posts_secret || metadata.wants_posted_secret;
        let text = match self.guard.client_secret.as_ref().map(|secret| escape(&secret.0)) {
            None => format!("{text}&client_id={id}"),
            Some(secret) if is_posted => format!("{text}&client_id={id}&client_secret={secret}"),
            Some(secret) => {
                let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")));
                return Form { text, authorization: basic.try_into().ok() };
            }
        };
        Form { text, authorization: None }
    }

    /// Gives the time at which the token expires.
    async fn check_id_token(
        &self,
        metadata: &Metadata,
        text: &str,
        grant: Grant<'_>,
    ) -> Result<Duration, NoTokens> {
        let signed =
            self.client.signed_token(text.as_bytes(), &metadata.endpoints.keys, self.guard.max_age);
        let validation = Validation {
            issuers: metadata.issuer.iter().cloned().collect(),
            audiences: [self.guard.client_id.clone()].into(),
            requires_expiry: true,
            leeway: LEEWAY,
        };
        let invalid = |cause: &dyn std::fmt::Display| {
            let cause = format!("its ID token is refused, since {cause}");
            NoTokens::Invalid(ProviderFailure::at(&metadata.endpoints.token, cause))
        };
        let claims = signed.await.map_err(NoTokens::Failed)?.map_err(|it| invalid(&it))?.claims;
        validation.check(&claims, unix_time()).map_err(|fault| invalid(&fault))?;
        self.belongs_to(grant, &claims).map_err(|cause| invalid(&cause))?;
        Ok(claims.time("exp").ok().flatten().unwrap_or_default())
    }

    fn belongs_to(&self, grant: Grant<'_>, claims: &Claims) -> Result<(), &'static str> {
        if ["iss", "sub", "iat"].iter().any(|name| claims.get(name).is_none()) {
            return Err("it lacks iss, sub or iat");
        }
        if claims.text("azp").is_some_and(|party| party != &*self.guard.client_id) {
            return Err("it was issued to another client");
        }
        match grant {
            Grant::Code { nonce, .. } if claims.text("nonce") == Some(nonce) => Ok(()),
            Grant::Code { .. } => Err("its nonce is not that of this login"),
            Grant::Refresh { of, .. } => {
                let is_same = of.id_token().is_some_and(|earlier| {
                    ["iss", "sub"].iter().all(|name| earlier.claims.get(name) == claims.get(name))
                });
                is_same.then_some(()).ok_or("it is another user's")
            }
        }
    }
}
