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
        if url.is_https() && !all_use_tls(&metadata.endpoints) {
            return Err(ProviderFailure::at(url, "it names an endpoint without TLS"));
        }
        Ok(metadata)
    }
}

/// Passwords and tokens go to each of them.
fn all_use_tls(endpoints: &ProviderEndpoints) -> bool {
    let ProviderEndpoints { authorization, token, keys, end_session, revocation } = endpoints;
    [authorization, token, keys]
        .into_iter()
        .chain(end_session)
        .chain(revocation)
        .all(ProviderUrl::is_https)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_one_endpoint_without_tls_is_noticed() {
        let names = "issuer authorization_endpoint token_endpoint jwks_uri end_session_endpoint \
                     revocation_endpoint";
        for plain in names.split(' ') {
            let url = |name| if name == plain { "http://id.test" } else { "https://id.test" };
            let document: Value = names.split(' ').map(|name| (name, url(name))).collect();
            let metadata = parse(document.to_string().as_bytes()).unwrap();
            assert_eq!(all_use_tls(&metadata.endpoints), plain == "issuer", "{plain}");
        }
    }
}
