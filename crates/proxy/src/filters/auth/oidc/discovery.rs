//! Learning a provider's endpoints (`OpenID` Connect Discovery 1.0).

use std::sync::Arc;

use hawsepipe_routing::credentials::{Provider, ProviderEndpoints, ProviderUrl};
use serde_json::Value;

use super::Flow;
use crate::filters::auth::documents::Documents;
use crate::filters::auth::provider::ProviderFailure;

static DISCOVERED: Documents<Metadata> = Documents::new(parse);

/// What is known of a provider.
pub(super) struct Metadata {
    /// Absent if the endpoints are configured.
    pub(super) issuer: Option<Box<str>>,
    pub(super) endpoints: ProviderEndpoints,
    /// It takes a client's secret only in the form.
    pub(super) wants_posted_secret: bool,
}

impl Flow {
    pub(super) async fn metadata(&self) -> Result<Arc<Metadata>, ProviderFailure> {
        let (issuer, url) = match &self.guard.provider {
            Provider::Discovered { issuer, url } => (issuer, url),
            Provider::Given(endpoints) => {
                let endpoints = ProviderEndpoints::clone(endpoints);
                return Ok(Arc::new(Metadata {
                    issuer: None,
                    endpoints,
                    wants_posted_secret: false,
                }));
            }
        };
        let metadata = DISCOVERED.get(&self.client, url, self.guard.max_age).await?;
        let named = metadata.issuer.as_deref().unwrap_or_default();
        if named != &**issuer {
            return Err(ProviderFailure::at(url, format!("it names another issuer, {named:?}")));
        }
        let ProviderEndpoints { token, keys, revocation, .. } = &metadata.endpoints;
        if url.is_https() && ![token, keys].into_iter().chain(revocation).all(ProviderUrl::is_https)
        {
            return Err(ProviderFailure::at(url, "it names an endpoint without TLS"));
        }
        Ok(metadata)
    }
}

fn parse(json: &[u8]) -> Result<Metadata, String> {
    let document: Value = serde_json::from_slice(json).or(Err("is not JSON"))?;
    let url = |name| ProviderUrl::parse(document.get(name)?.as_str()?);
    let needed = |name| url(name).ok_or(format!("has no valid {name}"));
    let methods = document.get("token_endpoint_auth_methods_supported").and_then(Value::as_array);
    let offers = |method: &str| methods.is_some_and(|all| all.iter().any(|it| it == method));
    Ok(Metadata {
        issuer: Some(document.get("issuer").and_then(Value::as_str).ok_or("has no issuer")?.into()),
        endpoints: ProviderEndpoints {
            authorization: needed("authorization_endpoint")?,
            token: needed("token_endpoint")?,
            keys: needed("jwks_uri")?,
            end_session: url("end_session_endpoint"),
            revocation: url("revocation_endpoint"),
        },
        wants_posted_secret: offers("client_secret_post") && !offers("client_secret_basic"),
    })
}
