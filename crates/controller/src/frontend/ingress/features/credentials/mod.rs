//! From the `hawsepipe.io/` annotations for API keys, JWT and OIDC to guards. Each reader gives
//! `None` if its guard is not asked for, or if it has closed the routes.

mod oidc;

use std::sync::Arc;

use hawsepipe_routing::credentials::{
    ApiKeyGuard, Carrier, JwtGuard, KeySource, ProviderAccess, ProviderUrl,
};
use hawsepipe_routing::filters::Guard;
use hawsepipe_routing::template::{Part, Template, Variable};
use hawsepipe_routing::token::{MIN_HMAC_KEY, Validation};
use http::HeaderName;

use super::backend_tls::SYSTEM_ROOTS;
use super::subrequest_url::Scope;
use super::tls;
use crate::SafeDefault;
use crate::declared::Annotations;
use crate::finding::{Cause, Findings};
use crate::frontend::credentials;
use crate::frontend::reading::Reading;
use crate::objects::{Ingress, Secret};

pub(crate) use self::oidc::{check_paths, login_paths};

const API_KEY_SECRET: &str = "hawsepipe.io/api-key-secret";
const JWT_SECRET: &str = "hawsepipe.io/jwt-secret";
const JWT_KEYS_URL: &str = "hawsepipe.io/jwt-keys-url";

/// The guards in the order in which they run. The one that always redirects is last.
pub(crate) fn of_route(
    annotations: &Annotations,
    scope: &Scope<'_>,
    reading: &mut Reading<'_>,
) -> Vec<Guard> {
    let api_key = api_key(annotations, scope, reading).map(Arc::new).map(Guard::ApiKey);
    let jwt = jwt(annotations, scope, reading).map(Arc::new).map(Guard::Jwt);
    let oidc = oidc::of_route(annotations, scope, reading).map(Arc::new).map(Guard::Oidc);
    [api_key, jwt, oidc].into_iter().flatten().collect()
}

/// The headers that one of these guards sets, and that backends therefore trust.
pub(crate) fn identity_headers(guard: &Guard) -> impl Iterator<Item = HeaderName> {
    let headers: &[_] = match guard {
        Guard::ApiKey(guard) => &guard.headers,
        Guard::Jwt(guard) => &guard.headers,
        Guard::Oidc(guard) => &guard.headers,
        _ => &[],
    };
    headers.iter().map(|(name, _)| name.clone())
}

/// The headers that carry an API key. Like a password, that is kept from the backend.
pub(crate) fn key_headers(guard: &Guard) -> impl Iterator<Item = HeaderName> {
    let carriers: &[_] = if let Guard::ApiKey(guard) = guard { &guard.carriers } else { &[] };
    carriers.iter().filter_map(|carrier| match carrier {
        Carrier::Text(text) if let [Part::Variable(Variable::Header(name))] = text.parts() => {
            Some(name.clone())
        }
        _ => None,
    })
}

fn api_key(
    annotations: &Annotations,
    scope: &Scope<'_>,
    reading: &mut Reading<'_>,
) -> Option<ApiKeyGuard> {
    let header = annotations.api_key_client_header.clone();
    let name = annotations.api_key_secret.as_ref()?;
    let usual = || {
        let header = Variable::Header(HeaderName::from_static("x-api-key"));
        vec![Carrier::Text(Template::of(vec![Part::Variable(header)]))]
    };
    Some(ApiKeyGuard {
        clients: from_secret(API_KEY_SECRET, name, scope, reading, |it| {
            credentials::api_clients(it)
        })?,
        carriers: annotations.api_key_from.clone().unwrap_or_else(usual).into(),
        headers: header
            .map(|name| (name, Template::parse("$apikey_client_name")))
            .into_iter()
            .collect(),
    })
}

fn jwt(
    annotations: &Annotations,
    scope: &Scope<'_>,
    reading: &mut Reading<'_>,
) -> Option<JwtGuard> {
    let (issuers, audiences) = (&annotations.jwt_issuer, &annotations.jwt_audience);
    let keys = match (&annotations.jwt_secret, &annotations.jwt_keys_url) {
        (Some(name), None) => {
            let keys =
                from_secret(JWT_SECRET, name, scope, reading, |it| credentials::key_set(it))?;
            if keys.has_short_key() {
                let cause = format!("has an HMAC key of less than {MIN_HMAC_KEY} bytes");
                let consequence = "whoever has one token may be able to guess the key";
                reading.findings.warn(JWT_SECRET, name, cause, consequence);
            }
            KeySource::Fixed(keys)
        }
        (None, Some(url)) => {
            if audiences.is_empty() {
                let consequence = "tokens that its issuer made for other applications are accepted";
                let cause = "comes without hawsepipe.io/jwt-audience";
                reading.findings.warn(JWT_KEYS_URL, &url.to_string(), cause, consequence);
            }
            let ca = ("hawsepipe.io/jwt-ca-secret", annotations.jwt_ca_secret.as_deref());
            let access = provider_access(JWT_KEYS_URL, url, ca, scope, reading)?;
            KeySource::Fetched { url: url.clone(), access, max_age: annotations.jwt_keys_max_age }
        }
        (Some(name), Some(_)) => {
            reading.findings.close(JWT_SECRET, name, format!("cannot be used with {JWT_KEYS_URL}"));
            return None;
        }
        (None, None) => return None,
    };
    Some(JwtGuard {
        carriers: annotations.jwt_from.as_slice().into(),
        keys,
        validation: Validation {
            issuers: issuers.as_slice().into(),
            audiences: audiences.as_slice().into(),
            requires_expiry: annotations.jwt_require_expiry,
            leeway: annotations.jwt_leeway,
        },
        required: annotations.jwt_required_claims.as_slice().into(),
        realm: annotations.jwt_realm.as_str().into(),
        login_url: annotations.jwt_login_url.as_deref().map(Box::from),
        headers: annotations.jwt_claim_headers.as_slice().into(),
    })
}

/// Closes the routes if any option of a guard is written, but no annotation that turns it on.
pub(crate) fn check_options(ingress: &Ingress, findings: &mut Findings) {
    let guards: [(_, &[_]); 3] = [
        ("hawsepipe.io/api-key-", &[API_KEY_SECRET]),
        ("hawsepipe.io/jwt-", &[JWT_SECRET, JWT_KEYS_URL]),
        ("hawsepipe.io/oidc-", &[oidc::ISSUER]),
    ];
    for (prefix, switches) in guards {
        let is_option =
            |(key, text): &(String, String)| key.starts_with(prefix) && !text.trim().is_empty();
        if let [field, ..] = switches
            && switches.iter().all(|key| ingress.annotation(key).is_none())
            && ingress.annotations.iter().any(is_option)
        {
            findings.close(field, "", "is not set, but the options of its guard are");
        }
    }
}

/// What `load` makes of the Secret that `field` names.
fn from_secret<T>(
    field: &str,
    text: &str,
    scope: &Scope<'_>,
    reading: &mut Reading<'_>,
    load: impl FnOnce(&Arc<Secret>) -> Result<T, Cause>,
) -> Option<T> {
    let name = reading.own(text, &scope.config.values);
    let loaded = name.and_then(|name| reading.secret(&name)).and_then(load);
    loaded.map_err(|cause| reading.findings.close(field, text, cause)).ok()
}

/// How the provider at `url` is reached. `ca` is the annotation that may name its CAs, and its value.
fn provider_access(
    field: &str,
    url: &ProviderUrl,
    ca: (&str, Option<&str>),
    scope: &Scope<'_>,
    reading: &mut Reading<'_>,
) -> Option<ProviderAccess> {
    let (author, egress, text) =
        (scope.options.tenant(), &scope.config.settings.egress, url.to_string());
    if let Err(cause) =
        credentials::check_target(url, author, egress, &scope.options.traffic_ports())
    {
        reading
            .findings
            .by_rule(SafeDefault::LocalTarget, |findings| findings.close(field, &text, cause));
        return None;
    }
    let trust = match ca {
        (field, Some(name)) => Some(from_secret(field, name, scope, reading, tls::trust)?),
        (_, None) => SYSTEM_ROOTS.clone(),
    };
    if !url.is_https() {
        reading.findings.note(
            field,
            &text,
            "has no TLS, so whoever can alter that traffic can forge tokens",
        );
    } else if trust.is_none() {
        reading.findings.close(
            field,
            &text,
            format!("needs {}, since the system has no CAs", ca.0),
        );
        return None;
    }
    Some(credentials::provider_access(author, trust, usize::MAX))
}
