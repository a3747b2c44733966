//! A login: the redirect to the provider, and the callback that makes a session of its code.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hawsepipe_routing::reason::Reason;
use http::StatusCode;
use percent_encoding::percent_encode;
use serde::{Deserialize, Serialize};

use super::session::Remembered;
use super::tokens::{Grant, NoTokens};
use super::{Flow, encode, parameter, redirect};
use crate::exchange::Exchange;
use crate::exchange::answer::{Answer, Cause};
use crate::exchange::expansion::NOT_IN_URL;
use crate::system::{random, unix_time};

const PURPOSE: &str = "login";
/// What the suffix of a login's cookie starts with. Each login has its own, for several tabs.
const SUFFIX: &str = ".login";
/// How long a user has at the provider.
const LIFE: Duration = Duration::from_mins(15);
/// After a login for a longer target, the user comes back to `/`.
const MAX_TARGET: usize = 2000;
/// The most bytes of unfinished logins' cookies that are kept beside a new one.
const MAX_UNFINISHED: usize = 1500;

/// The logins whose callback has come to this replica.
static FINISHED: Remembered = Remembered::new();

/// A login in progress.
#[derive(Serialize, Deserialize)]
struct Login {
    /// It is random. The nonce and the PKCE verifier are derived from it with the cookies' key.
    state: String,
    /// In seconds since 1970.
    expires: u64,
    origin: String,
    /// The path and query to return to.
    target: String,
    /// The route that began it passes the access token on.
    keeps_access_token: bool,
}

impl Flow {
    pub(super) async fn begin_login(&self, exchange: &mut Exchange) -> Result<Answer, Answer> {
        let mode = exchange.head.headers.get("sec-fetch-mode");
        if self.guard.redirects_only_navigations && mode.is_some_and(|mode| mode != "navigate") {
            return Err(Answer::new(StatusCode::UNAUTHORIZED, Reason::SignIn));
        }
        let metadata = self.metadata().await?;
        let mut target = Vec::new();
        exchange.write_target(&mut target);
        let target = percent_encode(&target, NOT_IN_URL).to_string();
        let is_kept = target.starts_with('/') && target.len() <= MAX_TARGET;
        let login = Login {
            state: const_hex::encode(random::bytes::<16>()),
            expires: (unix_time() + LIFE).as_secs(),
            origin: self.origin.clone(),
            target: if is_kept { target } else { "/".to_owned() },
            keeps_access_token: self.passes_access_token(),
        };
        let sealed = serde_json::to_vec(&login).ok().and_then(|json| self.jar.seal(PURPOSE, json));
        self.drop_oldest_logins(exchange);
        self.jar.set(exchange, &suffix(&login.state), &sealed.unwrap_or_default(), LIFE);

        let challenge = digest(&SHA256, self.secret("verifier", &login).as_bytes());
        let mut query = encode(&[
            ("response_type", "code"),
            ("scope", &self.guard.scope),
            ("client_id", &self.guard.client_id),
            ("redirect_uri", &self.redirect_uri(&login)),
            ("state", &login.state),
            ("nonce", &self.secret("nonce", &login)),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(challenge)),
            ("code_challenge_method", "S256"),
        ]);
        if !self.guard.extra_query.is_empty() {
            query = format!("{query}&{}", self.guard.extra_query);
        }
        Ok(redirect(&metadata.endpoints.authorization, &query, Reason::SignIn))
    }

    pub(super) async fn finish_login(&self, exchange: &mut Exchange) -> Result<Answer, Answer> {
        let failed = |status, cause: &str| {
            Answer::new(status, Reason::LoginFailed).because(Cause::Other(cause.to_owned()))
        };
        let login = self.login(exchange).ok_or_else(|| {
            failed(
                StatusCode::BAD_REQUEST,
                "its state is not that of a recent login of this browser",
            )
        })?;
        self.jar.set(exchange, &suffix(&login.state), "", Duration::ZERO);
        if !FINISHED.add(self.jar.derive("state", login.state.as_bytes())) {
            return Err(failed(StatusCode::BAD_REQUEST, "its state has been used before"));
        }
        if let Some(error) = parameter(exchange, "error") {
            return Err(failed(StatusCode::FORBIDDEN, &format!("the provider says {error:?}")));
        }
        // RFC 9207: another provider's code must not be sent to this one.
        let (named, metadata) = (parameter(exchange, "iss"), self.metadata().await?);
        if named.as_deref().zip(metadata.issuer.as_deref()).is_some_and(|(a, b)| a != b) {
            return Err(failed(StatusCode::BAD_REQUEST, "its code is from another issuer"));
        }
        let code = parameter(exchange, "code");
        let grant = Grant::Code {
            code: &code.ok_or_else(|| failed(StatusCode::BAD_REQUEST, "it has no code"))?,
            redirect_uri: &self.redirect_uri(&login),
            verifier: &self.secret("verifier", &login),
            nonce: &self.secret("nonce", &login),
        };
        let mut session = self.redeem(grant).await.map_err(|fault| match fault {
            NoTokens::Refused(failure) | NoTokens::Failed(failure) => failure.into(),
            NoTokens::Invalid(failure) => failure.answer(StatusCode::INTERNAL_SERVER_ERROR),
        })?;
        session.keeps_access_token = login.keeps_access_token;
        self.store(exchange, &session)?;
        // With the origin before it, not even `//other.example` leads off the site.
        let location = format!("{}{}", login.origin, login.target);
        Ok(Answer::redirect(StatusCode::FOUND, location.into(), Reason::Session))
    }

    /// The login that the callback's `state` names, if this browser has begun it.
    fn login(&self, exchange: &Exchange) -> Option<Login> {
        let state = parameter(exchange, "state")?;
        let (cookies, wanted) = (self.jar.own(&exchange.head.headers), suffix(&state));
        let (_, sealed) = cookies.iter().find(|(suffix, _)| *suffix == wanted)?;
        let login: Login = serde_json::from_slice(&self.jar.open(PURPOSE, sealed)?).ok()?;
        (login.state == state && unix_time().as_secs() < login.expires).then_some(login)
    }

    /// Otherwise their cookies would pile up until the proxy refuses the request's head. Browsers
    /// send the oldest cookies first.
    fn drop_oldest_logins(&self, exchange: &mut Exchange) {
        let mut bytes = 0;
        let logins = self.jar.own(&exchange.head.headers).into_iter().rev();
        let newest = logins.filter(|(it, _)| it.starts_with(SUFFIX)).map_while(|(it, value)| {
            bytes += it.len() + value.len();
            (bytes <= MAX_UNFINISHED).then(|| it.to_owned())
        });
        let kept: Vec<_> = newest.collect();
        self.jar
            .delete(exchange, |it| it.starts_with(SUFFIX) && !kept.iter().any(|kept| kept == it));
    }

    fn secret(&self, purpose: &str, login: &Login) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.jar.derive(purpose, login.state.as_bytes()))
    }

    fn redirect_uri(&self, login: &Login) -> String {
        format!("{}{}", login.origin, self.guard.paths.callback)
    }
}

fn suffix(state: &str) -> String {
    format!("{SUFFIX}{}", state.get(..8).unwrap_or_default())
}
