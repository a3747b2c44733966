//! Guards: deciding whether a client may use its host and its rule.

mod api_key;
mod basic;
mod cache;
pub(super) mod client_certificate;
pub(crate) mod describe;
pub(crate) mod digest;
mod documents;
mod external;
pub(crate) mod hashes;
mod jwt;
mod oidc;
mod provider;

use hawsepipe_routing::filters::{AddressGuard, Blocked, Guard, Verdict};
use hawsepipe_routing::reason::Reason;
use http::StatusCode;

use crate::exchange::Exchange;
use crate::exchange::answer::Answer;

/// What a guard says of a request that it does not refuse.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passage {
    /// The guard accepts the client, which is enough for [`Guard::AnyOf`].
    Granted,
    /// The guard neither accepts nor refuses the client.
    Unopposed,
    /// It has refused, and made the request an internal redirect to its error page.
    Redirected,
}

pub(super) async fn check(exchange: &mut Exchange, guard: &Guard) -> Result<Passage, Answer> {
    // The slow guards are boxed, so that other requests do not carry their state.
    match guard {
        Guard::Addresses(guard) => by_address(exchange, guard),
        Guard::BlockedHeader(list) => by_header(exchange, list),
        Guard::ClientCertificate(client_auth, on) => {
            client_certificate::check(exchange, client_auth, *on)
        }
        Guard::Digest(auth) => digest::check(exchange, auth),
        Guard::Basic(auth) => Box::pin(basic::check(exchange, auth)).await,
        Guard::External(guard) => Box::pin(external::check(exchange, guard)).await,
        Guard::ApiKey(guard) => api_key::check(exchange, guard),
        Guard::Jwt(guard) => Box::pin(jwt::check(exchange, guard)).await,
        Guard::Oidc(guard) => Box::pin(oidc::check(exchange, guard)).await,
        Guard::AnyOf(guards) => Box::pin(any_of(exchange, guards)).await,
    }
}

fn by_address(exchange: &Exchange, guard: &AddressGuard) -> Result<Passage, Answer> {
    match guard.judge(exchange.client.address, Some(exchange.method())) {
        Some(Verdict::Deny) => Err(Answer::new(StatusCode::FORBIDDEN, Reason::AddressDenied)),
        Some(Verdict::Allow) => Ok(Passage::Granted),
        None => Ok(Passage::Unopposed),
    }
}

fn by_header(exchange: &Exchange, list: &Blocked) -> Result<Passage, Answer> {
    if list.refuses(&exchange.head.headers, &exchange.searches) {
        return Err(Answer::new(StatusCode::FORBIDDEN, Reason::BlockedHeader));
    }
    Ok(Passage::Unopposed)
}

/// The first guard that grants is enough. One that fails, as opposed to refusing, ends the request.
async fn any_of(exchange: &mut Exchange, guards: &[Guard]) -> Result<Passage, Answer> {
    let login = guards.last().and_then(|it| if let Guard::Oidc(it) = it { Some(it) } else { None });
    // Otherwise a client whom another guard admits could neither finish a login nor log out.
    if let Some(login) = login.filter(|login| oidc::answers_path(exchange, login)) {
        return oidc::check(exchange, login).await;
    }
    let (mut refusal, mut redirect): (Option<Answer>, _) = (None, None);
    for guard in guards {
        match check(exchange, guard).await {
            Ok(Passage::Unopposed) => {}
            Ok(Passage::Granted) => {
                if let Some(login) = login.filter(|_| !matches!(guard, Guard::Oidc(_))) {
                    oidc::hide_cookies(exchange, login);
                }
                return Ok(Passage::Granted);
            }
            // A redirect to sign in is a refusal too, which a later guard may overrule.
            Err(answer) if answer.reason == Reason::SignIn && !answer.is_refusal() => {
                redirect = Some(answer);
            }
            // A 401 tells the client how to pass, so it is kept over a later 403.
            Err(answer) if answer.is_refusal() => {
                refusal = refusal.filter(Answer::is_challenge).or(Some(answer));
            }
            decided => return decided,
        }
    }
    redirect.or(refusal).map_or(Ok(Passage::Unopposed), Err)
}

/// `text` as it may stand between quotes in a challenge.
pub(crate) fn quoted(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"")
}
