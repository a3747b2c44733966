//! Subrequests to an identity provider. They carry nothing of the client's request, follow no
//! redirect, and go only where the author of the provider's URL may lead the proxy.

use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hawsepipe_routing::credentials::{ProviderAccess, ProviderUrl};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::Settings;
use hawsepipe_routing::token::{BadToken, KeySet, Token};
use http::header::{ACCEPT, AUTHORIZATION, CONNECTION, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, Limited};

use super::documents::Documents;
use crate::backend::Subrequest;
use crate::body::Payload;
use crate::exchange::Exchange;
use crate::exchange::answer::{Answer, Cause};
use crate::filters::subrequest;
use crate::headers::loops;
use crate::tls::backend::Tls;
use crate::worker::Worker;

/// The longest that a subrequest may take, with its response's body.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BODY: usize = 256 * 1024;

static KEY_SETS: Documents<KeySet> =
    Documents::new(|json| KeySet::parse_published(json).map_err(|fault| fault.to_string()));

/// What went wrong at a provider, for the error log.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub(super) struct ProviderFailure(Arc<str>);

impl ProviderFailure {
    pub(super) fn at(url: &ProviderUrl, cause: impl Display) -> Self {
        Self(format!("{url}: {cause}").into())
    }

    pub(super) fn answer(&self, status: StatusCode) -> Answer {
        Answer::new(status, Reason::ProviderFailed).because(Cause::Other(self.to_string()))
    }
}

/// The body of a POST, and the client's credentials.
pub(super) struct Form {
    pub(super) text: String,
    pub(super) authorization: Option<HeaderValue>,
}

/// Makes subrequests to one provider. It borrows nothing, so that a task can finish one after the
/// client has left.
#[derive(Clone)]
pub(super) struct ProviderClient {
    pub(super) worker: Rc<Worker>,
    settings: Arc<Settings>,
    pub(super) access: ProviderAccess,
}

impl ProviderClient {
    pub(super) fn new(exchange: &Exchange, access: &ProviderAccess) -> Self {
        Self {
            worker: Rc::clone(&exchange.connection.worker),
            settings: Arc::clone(&exchange.host.settings),
            access: access.clone(),
        }
    }

    /// Checks a token's signature against the key set at `url`. The outer error means that there
    /// is no key set.
    pub(super) async fn signed_token(
        &self,
        text: &[u8],
        url: &ProviderUrl,
        max_age: Duration,
    ) -> Result<Result<Token, BadToken>, ProviderFailure> {
        let known = KEY_SETS.get(self, url, max_age).await?;
        match Token::signed(text, &known) {
            // The provider may have rotated its keys.
            Err(fault @ (BadToken::UnknownKey | BadToken::Signature)) => {
                let latest = KEY_SETS.renew(self, url).await?;
                Ok(if Arc::ptr_eq(&known, &latest) {
                    Err(fault)
                } else {
                    Token::signed(text, &latest)
                })
            }
            outcome => Ok(outcome),
        }
    }

    /// Sends a POST of `form`, or else a GET.
    pub(super) async fn send(
        &self,
        url: &ProviderUrl,
        form: Option<Form>,
    ) -> Result<(StatusCode, Bytes), ProviderFailure> {
        let exchange = async {
            let request = self.request(url, form).await.ok_or("it is not a valid URL")?;
            let response =
                subrequest::send(request, self.access.author, &self.worker, &self.settings);
            let (head, body) = response.await?.into_parts();
            let body = Limited::new(body, MAX_BODY).collect().await?;
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>((head.status, body.to_bytes()))
        };
        let outcome = tokio::time::timeout(TIMEOUT, Box::pin(exchange)).await;
        let outcome = outcome.unwrap_or_else(|_| Err("it timed out".into()));
        outcome.map_err(|cause| ProviderFailure::at(url, cause))
    }

    async fn request(&self, url: &ProviderUrl, form: Option<Form>) -> Option<Subrequest> {
        let (uri, text) = (url.uri(), HeaderValue::from_static);
        let cdn_loop = loops::TO_URL.marks(&HeaderMap::new()).ok()?;
        let mut request = Subrequest::new(uri.clone(), HeaderMap::new(), cdn_loop, None)?;
        let name = self.access.server_name.as_deref().or(uri.host())?;
        request.tls = Some(Tls::of(&self.access.tls, name.as_bytes()));
        // With the port, since providers make their URLs and their issuer from this.
        request.headers.insert(HOST, uri.authority()?.as_str().parse().ok()?);
        request.headers.extend([
            (ACCEPT, text("application/json")),
            (USER_AGENT, text("hawsepipe")),
            // A code works only once, so it must not be lost on a pooled connection that was closed.
            (CONNECTION, text("close")),
        ]);
        if let Some(form) = form {
            request.method = Method::POST;
            request.payload = Payload::of(form.text.as_bytes()).await;
            request.headers.insert(CONTENT_TYPE, text("application/x-www-form-urlencoded"));
            request.headers.extend(form.authorization.map(|value| (AUTHORIZATION, value)));
        }
        Some(request)
    }
}
