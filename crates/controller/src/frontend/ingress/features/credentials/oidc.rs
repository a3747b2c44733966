//! From the `hawsepipe.io/oidc-*` annotations to an OIDC guard.

use std::time::Duration;

use hawsepipe_routing::credentials::{OidcGuard, OidcPaths, Provider, SessionCookie, SiteOrigin};
use hawsepipe_routing::filters::Guard;
use hawsepipe_routing::matching::{PathType, Pattern};

use super::{Scope, from_secret, provider_access};
use crate::declared::Annotations;
use crate::finding::Findings;
use crate::frontend::credentials;
use crate::frontend::ingress::prepare::PreparedPath;
use crate::frontend::reading::Reading;

pub(super) const ISSUER: &str = "hawsepipe.io/oidc-issuer";
const CLIENT_ID: &str = "hawsepipe.io/oidc-client-id";
const SECRET: &str = "hawsepipe.io/oidc-secret";
const CALLBACK: &str = "hawsepipe.io/oidc-callback-path";
const LOGOUT: &str = "hawsepipe.io/oidc-logout-path";
/// How long the provider's discovery document and keys are used before they are fetched again.
const MAX_AGE: Duration = Duration::from_hours(1);

pub(super) fn of_route(
    annotations: &Annotations,
    scope: &Scope<'_>,
    reading: &mut Reading<'_>,
) -> Option<OidcGuard> {
    let (client_id, secret) = (&annotations.oidc_client_id, &annotations.oidc_secret);
    let issuer = annotations.oidc_issuer.as_ref()?;
    let (Some(client_id), Some(secret)) = (client_id, secret) else {
        let field = if client_id.is_none() { CLIENT_ID } else { SECRET };
        reading.findings.close(field, "", format!("is needed with {ISSUER}"));
        return None;
    };
    let provider = Provider::discovered(issuer);
    let Some(Provider::Discovered { url, .. }) = &provider else {
        reading.findings.close(ISSUER, issuer, "is not an http or https URL without a query");
        return None;
    };
    let ca = ("hawsepipe.io/oidc-ca-secret", annotations.oidc_ca_secret.as_deref());
    let access = provider_access(ISSUER, url, ca, scope, reading)?;
    // Even with `allow-cross-namespace-resources`, another namespace's client secret is refused: it
    // would be sent to an issuer that this tenant chooses.
    if secret.split_once('/').is_some_and(|(it, _)| it != reading.findings.object().namespace()) {
        reading.findings.close(
            SECRET,
            secret,
            "must be in the namespace of the object that names it",
        );
        return None;
    }
    let (client_secret, key) = from_secret(SECRET, secret, scope, reading, |secret| {
        Ok((credentials::client_secret(secret), credentials::session_key(secret)?))
    })?;
    let (callback, logout) = (&annotations.oidc_callback_path, &annotations.oidc_logout_path);
    if callback == logout {
        reading.findings.close(LOGOUT, logout, format!("is the same as {CALLBACK}"));
        return None;
    }
    let scopes =
        annotations.oidc_scopes.split([' ', ',', '+']).filter(|it| !matches!(*it, "" | "openid"));
    Some(OidcGuard {
        provider: provider?,
        access,
        max_age: MAX_AGE,
        client_id: client_id.as_str().into(),
        client_secret,
        posts_secret: false,
        scope: ["openid"].into_iter().chain(scopes).collect::<Vec<_>>().join(" ").into(),
        extra_query: annotations.oidc_extra_query.as_str().into(),
        origin: SiteOrigin::AsRequested,
        paths: OidcPaths {
            callback: callback.as_str().into(),
            logout: logout.as_str().into(),
            logged_out: None,
            front_channel_logout: None,
        },
        after_logout: annotations.oidc_after_logout_url.as_deref().map(Box::from),
        cookie: SessionCookie {
            name: annotations.oidc_cookie_name.as_deref().unwrap_or("hawsepipe_session").into(),
            is_prefixed: annotations.oidc_cookie_name.is_none(),
            key,
            life: annotations.oidc_session_lifetime,
            refresh_interval: annotations.oidc_refresh_interval,
        },
        redirects_only_navigations: true,
        required: annotations.oidc_required_claims.as_slice().into(),
        headers: annotations.oidc_claim_headers.as_slice().into(),
        passed_token: annotations.oidc_pass_token,
    })
}

/// The paths that must lead to `guard`, each after the annotation that names it.
pub(crate) fn login_paths(guard: &OidcGuard) -> [(&'static str, &str); 2] {
    [(CALLBACK, &guard.paths.callback), (LOGOUT, &guard.paths.logout)]
}

/// Warns if one of an Ingress's hosts has no path that matches the OIDC callback or logout path, so
/// that such requests would not reach the guard. `paths` are sorted by host.
pub(crate) fn check_paths(guards: &[Guard], paths: &[PreparedPath], findings: &mut Findings) {
    let Some(Guard::Oidc(guard)) = guards.last() else { return };
    for (field, wanted) in login_paths(guard) {
        let takes_it = |path: &PreparedPath| match path.kind {
            PathType::Exact => *path.text == *wanted,
            PathType::Prefix => wanted.starts_with(Pattern::literal_start(&path.text)),
        };
        let mut hosts = paths.chunk_by(|a, b| a.host == b.host);
        if let Some([PreparedPath { host, .. }, ..]) = hosts.find(|it| !it.iter().any(takes_it)) {
            let host = if host.is_empty() { "without a host".into() } else { format!("on {host}") };
            let cause = format!("is below none of this Ingress's paths {host}");
            let consequence = "it works only if an Ingress with the same OIDC annotations has it";
            findings.warn(field, wanted, cause, consequence);
        }
    }
}
