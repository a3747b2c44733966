//! OIDC login: the authorization code flow with PKCE, as RFC 9700 advises it.
//!
//! A session and a login in progress are each kept in an encrypted cookie, so any replica can serve
//! any step. What a replica remembers besides only narrows what a copied cookie can do.

mod cookies;
mod discovery;
mod login;
mod logout;
mod refresh;
mod session;
mod tokens;

use std::sync::Arc;

use hawsepipe_routing::credentials::{OidcGuard, PassedToken, ProviderUrl, SiteOrigin};
use hawsepipe_routing::fields;
use hawsepipe_routing::reason::Reason;
use http::header::{AUTHORIZATION, CACHE_CONTROL};
use http::{HeaderValue, StatusCode};

use self::cookies::Jar;
pub(super) use self::cookies::hide_cookies;
use self::session::Session;
use super::provider::{ProviderClient, ProviderFailure};
use super::{Passage, jwt};
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;

/// One request's dealings with an OIDC guard.
#[derive(Clone)]
struct Flow {
    guard: Arc<OidcGuard>,
    client: ProviderClient,
    jar: Jar,
    /// The site's scheme, host and port.
    origin: String,
}

pub(super) async fn check(
    exchange: &mut Exchange,
    guard: &Arc<OidcGuard>,
) -> Result<Passage, Answer> {
    let origin = origin(exchange, guard.origin);
    let flow = Flow {
        guard: Arc::clone(guard),
        client: ProviderClient::new(exchange, &guard.access),
        jar: Jar::new(guard, &exchange.host_name(), origin.starts_with("https:")),
        origin,
    };
    let (paths, path) = (&guard.paths, Some(exchange.head.uri.path()));
    let outcome = if path == Some(&paths.callback) {
        Box::pin(flow.finish_login(exchange)).await
    } else if path == Some(&paths.logout) {
        Box::pin(flow.log_out(exchange)).await
    } else if path == paths.logged_out.as_deref() {
        Ok(logout::page())
    } else if path == paths.front_channel_logout.as_deref() {
        flow.log_out_for_provider(exchange)
    } else if flow.admit(exchange).await? {
        return Ok(Passage::Granted);
    } else {
        Box::pin(flow.begin_login(exchange)).await
    };
    forbid_caching(exchange);
    Err(outcome?)
}

/// Whether the request is for one of the paths that the guard answers itself.
pub(super) fn answers_path(exchange: &Exchange, guard: &OidcGuard) -> bool {
    guard.paths.all().any(|path| path == exchange.head.uri.path())
}

impl Flow {
    /// Says whether the request has a session, which is refreshed if that is due.
    async fn admit(&self, exchange: &mut Exchange) -> Result<bool, Answer> {
        let Some((mut session, mut token)) = self.session(exchange) else { return Ok(false) };
        if self.is_due(&session) {
            match Box::pin(self.refresh(&session)).await {
                Ok(Some(fresh)) => {
                    let Some(new_token) = fresh.id_token() else { return Ok(false) };
                    self.store(exchange, &fresh)?;
                    forbid_caching(exchange);
                    (session, token) = (Session::clone(&fresh), new_token);
                }
                Ok(None) => return Ok(false),
                Err(failure) if self.lacks_tokens(&session) => return Err(failure.into()),
                // An outage of the provider ends no session whose tokens are valid.
                Err(_) => {}
            }
        }
        jwt::require(&self.guard.required, &token)?;
        hide_cookies(exchange, &self.guard);
        exchange.accepted().token = Some(token);
        exchange.identify(&self.guard.headers)?;
        if let Some(kind) = self.guard.passed_token {
            let token =
                if kind == PassedToken::Id { session.id_token } else { session.access_token };
            let value =
                format!("Bearer {token}").try_into().unwrap_or(HeaderValue::from_static(""));
            exchange.decisions.for_backend.push((AUTHORIZATION, value));
        }
        Ok(true)
    }
}

impl From<ProviderFailure> for Answer {
    fn from(failure: ProviderFailure) -> Self {
        failure.answer(StatusCode::BAD_GATEWAY)
    }
}

/// A shared cache would give the response's cookies to other clients.
fn forbid_caching(exchange: &mut Exchange) {
    exchange.decisions.for_client.push((CACHE_CONTROL, HeaderValue::from_static("no-store")));
}

fn origin(exchange: &Exchange, style: SiteOrigin) -> String {
    let told = |name| exchange.head.headers.get(name).filter(|_| style == SiteOrigin::WithPort);
    let scheme = told("x-forwarded-proto").unwrap_or(&exchange.client.scheme);
    let is_https = fields::items(scheme.as_bytes()).next() == Some(b"https");
    let scheme = if is_https { "https" } else { "http" };
    if style == SiteOrigin::AsRequested {
        return format!("{scheme}://{}", exchange.client.host.to_str().unwrap_or_default());
    }
    let mut ports = told("x-forwarded-port").into_iter().chain([&exchange.client.port]);
    let port = ports.find_map(|port| port.to_str().ok()?.parse::<u16>().ok());
    format!(
        "{scheme}://{}:{}",
        exchange.host_name(),
        port.unwrap_or(if is_https { 443 } else { 80 })
    )
}

/// The decoded value of a parameter in the query that the client sent.
fn parameter(exchange: &Exchange, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(exchange.head.uri.query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn encode(pairs: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

/// A redirect to `url`, with `query` after its own.
fn redirect(url: &ProviderUrl, query: &str, reason: Reason) -> Answer {
    let joint = if url.uri().query().is_some() { '&' } else { '?' };
    Answer::redirect(StatusCode::FOUND, format!("{}{joint}{query}", url.uri()).into(), reason)
}
