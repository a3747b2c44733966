//! External authentication: a subrequest asks an auth service about each request.

use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::FutureExt;
use hawsepipe_routing::fields;
use hawsepipe_routing::filters::{AuthResponse, ExternalAuth, ExternalGuard};
use hawsepipe_routing::matching::TooCostly;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::ForwardedHeaders;
use hawsepipe_routing::template::Variable;
use http::header::{HOST, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body_util::BodyExt;

use super::{Passage, cache, client_certificate};
use crate::backend::{Content, Failure};
use crate::exchange::Exchange;
use crate::exchange::answer::{Answer, Cause};
use crate::filters::{script, subrequest};
use crate::telemetry::values::Out;
use crate::tls::backend::Tls;

/// The most pieces of the auth response's body that are drained so that its connection is reusable.
const SKIPPED_PIECES: usize = 8;
/// Auth services trust these headers to describe the original request, so the client's are removed
/// unless all forwarding headers are trusted.
#[rustfmt::skip]
const DESCRIBING: [&str; 7] = [
    "x-forwarded-host", "x-forwarded-method", "x-forwarded-port", "x-forwarded-scheme",
    "x-forwarded-uri", "x-original-uri", "x-scheme",
];

/// Prevents SSRF: if the auth URL is built from the request's Host, refuses a request whose Host is
/// not in a configured domain.
pub(super) fn check_host(exchange: &Exchange, service: &ExternalAuth) -> Result<(), Answer> {
    if service.url.follows_host && !exchange.is_in_listed_domain {
        let cause = Cause::Other("the client would choose its host".to_owned());
        return Err(Answer::new(StatusCode::SERVICE_UNAVAILABLE, Reason::AuthFailed).because(cause));
    }
    Ok(())
}

/// The service's response: from its script, from the cache, or from a subrequest.
async fn response(
    exchange: &mut Exchange,
    guard: &ExternalGuard,
) -> Result<Arc<AuthResponse>, Answer> {
    let service = &*guard.service;
    check_host(exchange, service)?;
    if let Some(script) = &service.script {
        // The subrequest's script has its own `if`s, which must not change the response's headers.
        let branch = exchange.branch().cloned();
        let outcome = script::run(exchange, script);
        if let Some(state) = &mut exchange.values.script_state {
            state.branch = branch;
        }
        if let Err(returned) = outcome {
            return Ok(Arc::new(AuthResponse {
                status: returned.status,
                headers: HeaderMap::new(),
            }));
        }
    }
    let cached =
        service.cache.as_ref().and_then(|cache| Some((cache, cache::key(exchange, cache)?)));
    if let Some(response) = cached.and_then(|(cache, key)| cache::get(cache, key)) {
        return Ok(response);
    }
    let response = ask(exchange, guard).await?;
    if let Some((cache, key)) = cached {
        cache::put(cache, key, &response);
    }
    Ok(Arc::new(response))
}

pub(crate) async fn check(
    exchange: &mut Exchange,
    guard: &ExternalGuard,
) -> Result<Passage, Answer> {
    let service = &*guard.service;
    let response = response(exchange, guard).await?;
    exchange.values.auth_response = Some(Arc::clone(&response));
    exchange.decisions.always_sets_auth_cookies = service.always_sets_cookies;
    for (name, text) in &guard.variables {
        script::set(exchange, name, text)?;
    }
    match response.status {
        status if status.is_success() => {
            for name in service.copied.iter() {
                let value = fields::as_variable(&response.headers, name)
                    .and_then(|value| HeaderValue::from_bytes(&value).ok());
                exchange.decisions.for_backend.extend(value.map(|value| (name.clone(), value)));
            }
            Ok(Passage::Granted)
        }
        StatusCode::UNAUTHORIZED => {
            let challenges = response.headers.get_all(WWW_AUTHENTICATE).iter();
            Err(challenges
                .fold(Answer::new(response.status, Reason::AuthDenied), |refusal, value| {
                    refusal.with(WWW_AUTHENTICATE, value.clone())
                }))
        }
        StatusCode::FORBIDDEN => Err(Answer::new(response.status, Reason::AuthDenied)),
        status => Err(failed(format_args!("it answered {status}"))),
    }
}

async fn ask(exchange: &Exchange, guard: &ExternalGuard) -> Result<AuthResponse, Answer> {
    let service = &*guard.service;
    let request = subrequest::to(exchange.expand_url(&service.url.template)?, exchange);
    let mut request = request.ok_or_else(|| failed("its URL is not valid, or leads back here"))?;
    request.method = service.method.clone().unwrap_or_default();
    request.endpoints.clone_from(&service.endpoints);
    request.waiting_client = Some(exchange.connection.permits.clone());
    if let Some(profile) = &guard.tls {
        request.tls = Some(Tls::of(profile, &exchange.expand(&profile.name)?));
    }
    describe(exchange, service, &mut request.headers)?;
    let response = subrequest::send(
        request,
        service.url.author,
        &exchange.connection.worker,
        exchange.settings(),
    )
    .await;
    if exchange.settings().logs_auth_subrequests {
        log(exchange, response.as_ref());
    }
    let (head, mut body) = match response {
        Ok(response) => response.into_parts(),
        Err(failure @ Failure::Overloaded) => return Err(failure.into()),
        Err(failure) => return Err(failed(failure)),
    };
    for _ in 0..SKIPPED_PIECES {
        if !matches!(body.frame().now_or_never(), Some(Some(Ok(_)))) {
            break;
        }
    }
    Ok(AuthResponse { status: head.status, headers: head.headers })
}

fn describe(
    exchange: &Exchange,
    service: &ExternalAuth,
    headers: &mut HeaderMap,
) -> Result<(), TooCostly> {
    let text =
        |bytes: Vec<u8>| HeaderValue::try_from(bytes).unwrap_or(HeaderValue::from_static(""));
    let value = |variable| text(exchange.value(&variable));
    let url = [
        exchange.value(&Variable::Scheme),
        b"://".into(),
        exchange.value(&Variable::Header(HOST)),
        exchange.value(&Variable::RequestUri),
    ];
    if exchange.settings().forwarding.trusted_headers != ForwardedHeaders::All {
        for name in DESCRIBING.map(HeaderName::from_static) {
            exchange.replace_header(headers, &name, HeaderValue::from_static(""));
        }
    }
    let mut edits = vec![
        ("x-original-url", text(url.concat())),
        ("x-original-method", value(Variable::Method)),
        ("x-auth-request-redirect", exchange.expand_header(&service.redirect)?),
        ("x-real-ip", exchange.client.address_text.clone()),
        ("x-forwarded-for", exchange.forwarded_for()),
        ("x-request-id", value(Variable::RequestId)),
        ("x-sent-from", HeaderValue::from_static("nginx-ingress-controller")),
        ("x-forwarded-proto", HeaderValue::from_static("")),
    ];
    if service.method.is_some() {
        edits.extend([
            ("x-original-uri", value(Variable::RequestUri)),
            ("x-scheme", exchange.client.scheme.clone()),
        ]);
    }
    let edits = edits.into_iter().map(|(name, value)| (HeaderName::from_static(name), value));
    for (name, value) in edits.chain(client_certificate::headers(exchange)) {
        exchange.replace_header(headers, &name, value);
    }
    for (name, value) in &service.headers {
        exchange.replace_header(headers, name, exchange.expand_header(value)?);
    }
    Ok(())
}

fn failed(cause: impl std::fmt::Display) -> Answer {
    Answer::new(StatusCode::INTERNAL_SERVER_ERROR, Reason::AuthFailed)
        .because(Cause::Other(cause.to_string()))
}

/// Writes the subrequest's own line to the access logs. As in nginx, it shows the client's request
/// with the auth service's address and status.
fn log(exchange: &Exchange, outcome: Result<&Response<Content>, &Failure>) {
    let status = outcome.map_or_else(Failure::status, Response::status);
    let address = outcome.ok().and_then(|response| response.extensions().get::<SocketAddr>());
    exchange.write_access_logs(|variable, out| match variable {
        Variable::Status | Variable::UpstreamStatus => Some(_ = Out(out).text(status.as_str())),
        Variable::UpstreamAddress => address.map(|address| _ = Out(out).address(*address)),
        _ => exchange.write_value(variable, out),
    });
}
