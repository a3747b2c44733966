//! Ending a session: at the user's request (RP-Initiated Logout 1.0), or at the provider's
//! (Front-Channel Logout 1.0).

use hawsepipe_routing::reason::Reason;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};

use super::session::{ENDED, ENDED_BY_PROVIDER};
use super::{Flow, encode, parameter, redirect};
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;
use crate::filters::auth::provider::ProviderFailure;

/// Its form goes to the same URL, and then from the site itself.
const CONFIRMATION: &str = "<!doctype html>\n<html lang=\"en\">\n<title>Log out</title>\n\
    <form method=\"post\"><p>Another site has asked to log you out.</p><button>Log out</button></form>\n";

impl Flow {
    /// The cookies are deleted even if the provider is down.
    pub(super) async fn log_out(&self, exchange: &mut Exchange) -> Result<Answer, Answer> {
        let session = self.session(exchange).map(|(session, _)| session);
        if let Some(session) = &session {
            // Prevents cross-site request forgery (CSRF): a link brings the cookie too.
            if exchange.head.headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site")
            {
                return Ok(Answer::text(StatusCode::OK, CONFIRMATION, Reason::Session)
                    .with(CONTENT_TYPE, HeaderValue::from_static("text/html")));
            }
            ENDED.add(self.digest(session));
        }
        self.jar.delete(exchange, |_| true);
        let metadata = self.metadata().await?;
        let refresh_token = session.as_ref().and_then(|it| it.refresh_token.as_deref());
        // Otherwise a copy of the cookie could be refreshed at another replica.
        if let Some((url, token)) = metadata.endpoints.revocation.as_ref().zip(refresh_token) {
            let form =
                self.form(&metadata, &[("token", token), ("token_type_hint", "refresh_token")]);
            let refused = |status| ProviderFailure::at(url, format!("it answered {status}"));
            let failure = match self.client.send(url, Some(form)).await {
                Ok((status, _)) => (!status.is_success()).then(|| refused(status)),
                Err(failure) => Some(failure),
            };
            if let Some(failure) = failure {
                exchange.log_failed_revocation(&failure);
            }
        }
        let after = self.guard.after_logout.as_deref().map(|target| {
            let origin = if target.starts_with('/') { &*self.origin } else { "" };
            format!("{origin}{target}")
        });
        Ok(match (&metadata.endpoints.end_session, after) {
            (Some(url), after) => {
                let mut pairs = vec![("client_id", &*self.guard.client_id)];
                pairs.extend(session.as_ref().map(|it| ("id_token_hint", &*it.id_token)));
                pairs.extend(after.as_deref().map(|after| ("post_logout_redirect_uri", after)));
                redirect(url, &encode(&pairs), Reason::Session)
            }
            (None, Some(after)) => {
                Answer::redirect(StatusCode::FOUND, after.into(), Reason::Session)
            }
            (None, None) => page(),
        })
    }

    /// The request comes from a frame in the provider's page. On another site it brings no cookie,
    /// and then the session ends on this replica alone.
    pub(super) fn log_out_for_provider(&self, exchange: &mut Exchange) -> Result<Answer, Answer> {
        let named = parameter(exchange, "iss").zip(parameter(exchange, "sid"));
        let (issuer, id) = named.ok_or(Answer::new(StatusCode::BAD_REQUEST, Reason::Session))?;
        ENDED_BY_PROVIDER.add(self.digest_at_provider(&issuer, &id));
        if self.session(exchange).is_none() {
            self.jar.delete(exchange, |_| true);
        }
        Ok(page())
    }
}

pub(super) fn page() -> Answer {
    Answer::text(StatusCode::OK, "Logged out\n", Reason::Session)
        .with(CONTENT_TYPE, HeaderValue::from_static("text/plain"))
}
