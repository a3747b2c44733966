//! JSON Web Tokens. Refusals follow RFC 6750 section 3.

use hawsepipe_routing::credentials::{JwtGuard, KeySource};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::token::{RequiredClaim, Token};
use http::header::WWW_AUTHENTICATE;
use http::{HeaderValue, StatusCode};

use super::provider::ProviderClient;
use super::{Passage, quoted};
use crate::exchange::Exchange;
use crate::exchange::answer::{Answer, Cause};
use crate::system::unix_time;

pub(super) async fn check(exchange: &mut Exchange, guard: &JwtGuard) -> Result<Passage, Answer> {
    let Some(text) = exchange.credential(&guard.carriers)? else {
        return Err(unauthorized(guard, None));
    };
    let signed = match &guard.keys {
        KeySource::Fixed(keys) => Token::signed(&text, keys),
        KeySource::Fetched { url, access, max_age } => {
            let provider = ProviderClient::new(exchange, access);
            let outcome = provider.signed_token(&text, url, *max_age).await;
            outcome.map_err(|failure| failure.answer(StatusCode::INTERNAL_SERVER_ERROR))?
        }
    };
    let token = signed
        .and_then(|token| guard.validation.check(&token.claims, unix_time()).map(|()| token))
        .map_err(|fault| {
            unauthorized(guard, Some("invalid_token")).because(Cause::Other(fault.to_string()))
        })?;
    require(&guard.required, &token).map_err(|refusal| {
        refusal.with(WWW_AUTHENTICATE, challenge(guard, Some("insufficient_scope")))
    })?;
    exchange.accepted().token = Some(token);
    exchange.identify(&guard.headers)?;
    Ok(Passage::Granted)
}

/// Refuses a token that lacks one of the `required` claims.
pub(super) fn require(required: &[RequiredClaim], token: &Token) -> Result<(), Answer> {
    required.iter().find(|claim| !claim.is_met(&token.claims)).map_or(Ok(()), |unmet| {
        let cause = Cause::Other(unmet.name.to_string());
        Err(Answer::new(StatusCode::FORBIDDEN, Reason::MissingClaim).because(cause))
    })
}

fn unauthorized(guard: &JwtGuard, error: Option<&str>) -> Answer {
    match &guard.login_url {
        Some(url) => Answer::redirect(StatusCode::FOUND, url.as_bytes().into(), Reason::SignIn),
        None => Answer::new(StatusCode::UNAUTHORIZED, Reason::Token)
            .with(WWW_AUTHENTICATE, challenge(guard, error)),
    }
}

fn challenge(guard: &JwtGuard, error: Option<&str>) -> HeaderValue {
    let realm = (!guard.realm.is_empty()).then(|| format!(" realm=\"{}\"", quoted(&guard.realm)));
    let error = error.map(|code| format!(" error=\"{code}\""));
    let parameters: Vec<_> = realm.into_iter().chain(error).collect();
    format!("Bearer{}", parameters.join(","))
        .try_into()
        .unwrap_or(HeaderValue::from_static("Bearer"))
}
