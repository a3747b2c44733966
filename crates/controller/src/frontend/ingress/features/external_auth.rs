//! From the `auth-*` annotations, or else the `global-auth-*` settings, to an auth service.

use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::egress::{Author, SubrequestUrl};
use hawsepipe_routing::filters::{AuthCache, ExternalAuth};
use hawsepipe_routing::template::Template;
use http::{HeaderName, StatusCode};

use super::headers;
use super::subrequest_url::Scope;
use crate::declared::{Annotations, ConfigSettings};
use crate::frontend::reading::Reading;
use crate::nginx::Directives;
use crate::{SafeDefault, Severity};

/// The auth service of an Ingress's routes, and the URL at which clients sign in.
pub(crate) fn of_route(
    annotations: &Annotations,
    scope: &Scope<'_>,
    reading: &mut Reading<'_>,
) -> Option<(ExternalAuth, Option<Template>)> {
    let (config, settings) = (scope.config, &scope.config.values);
    let script = |snippet: Option<&Directives>| snippet.and_then(Directives::script).map(Arc::new);
    let sent = |snippet: Option<&Directives>| snippet.map(|it| it.sent.clone()).unwrap_or_default();
    if let Some(url) = &annotations.auth_url {
        let snippet = scope.snippets.auth.as_deref();
        let service = ExternalAuth {
            url: service_url("auth-url", url, scope.options.tenant(), scope, reading)?,
            endpoints: None,
            method: annotations.auth_method.clone(),
            redirect: redirect(annotations.auth_request_redirect.as_deref()),
            headers: [extra_headers(annotations, settings, reading), sent(snippet)].concat(),
            script: script(snippet),
            copied: annotations.auth_response_headers.as_slice().into(),
            always_sets_cookies: annotations.auth_always_set_cookie,
            cache: cache(
                annotations.auth_cache_key.as_deref(),
                &annotations.auth_cache_duration,
                scope,
                reading,
            ),
        };
        let parameter = &annotations.auth_signin_redirect_param;
        return Some((service, sign_in(annotations.auth_signin.as_deref(), parameter)));
    }
    let url = settings
        .global_auth_url
        .as_ref()
        .filter(|url| !url.is_empty() && annotations.enable_global_auth)?;
    let snippet = config.snippets.auth.as_deref();
    let service = ExternalAuth {
        url: service_url("the setting global-auth-url", url, Author::Operator, scope, reading)?,
        endpoints: None,
        method: settings.global_auth_method.clone(),
        redirect: redirect(settings.global_auth_request_redirect.as_deref()),
        headers: sent(snippet),
        script: script(snippet),
        copied: settings.global_auth_response_headers.as_slice().into(),
        always_sets_cookies: settings.global_auth_always_set_cookie,
        cache: cache(
            settings.global_auth_cache_key.as_deref(),
            &settings.global_auth_cache_duration,
            scope,
            reading,
        ),
    };
    let parameter = &settings.global_auth_signin_redirect_param;
    Some((service, sign_in(settings.global_auth_signin.as_deref(), parameter)))
}

/// The URL of the auth subrequest. If it is invalid or forbidden, this closes the routes and
/// returns `None`.
fn service_url(
    field: &str,
    url: &str,
    author: Author,
    scope: &Scope<'_>,
    reading: &mut Reading<'_>,
) -> Option<SubrequestUrl> {
    let rest = ["http://", "https://"].iter().find_map(|scheme| url.strip_prefix(scheme));
    if !rest.and_then(|rest| rest.split(['/', '?']).next()).is_some_and(is_authority) {
        reading.findings.close(field, url, "is not an http or https URL with a valid host");
        return None;
    }
    let close = |(rule, cause)| {
        reading.findings.by_rule(rule, |findings| findings.close(field, url, cause));
    };
    scope.read(url, author).map_err(close).ok()
}

/// Whether `text` can be a host with an optional port, once its variables are expanded.
fn is_authority(text: &str) -> bool {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !port.contains([']', '@']) => (host, port),
        _ => (text, ""),
    };
    let is_port = port.is_empty() || port.contains('$') || port.parse::<u16>().is_ok();
    is_port
        && !host.is_empty()
        && !host.starts_with(['.', ':'])
        && !host.contains("..")
        && !host.contains(' ')
}

fn redirect(text: Option<&str>) -> Template {
    Template::parse(text.filter(|text| !text.is_empty()).unwrap_or("$request_uri"))
}

/// The sign-in URL. The query parameter with the URL to return to is added unless it is there.
fn sign_in(url: Option<&str>, parameter: &str) -> Option<Template> {
    let url = url.filter(|url| !url.is_empty())?;
    let parameter = if parameter.is_empty() { "rd" } else { parameter };
    let query = url.split_once('?').map(|(_, query)| query);
    let has_value = |pair: &str| {
        pair.split_once('=').is_some_and(|(name, value)| name == parameter && !value.is_empty())
    };
    if query.is_some_and(|query| query.split('&').any(has_value)) {
        return Some(Template::parse(url));
    }
    let joint = query.map_or('?', |_| '&');
    Some(Template::parse(&format!(
        "{url}{joint}{parameter}=$pass_access_scheme://$http_host$escaped_request_uri"
    )))
}

fn cache(
    text: Option<&str>,
    lives: &[(StatusCode, Duration)],
    scope: &Scope<'_>,
    reading: &mut Reading<'_>,
) -> Option<AuthCache> {
    let text = text.filter(|text| !text.is_empty())?;
    let key = Template::parse(text.trim());
    if let Err(invalid) = scope.config.snippets.check_key(&key) {
        reading.findings.warn("auth-cache-key", text, invalid, "nothing is cached");
        return None;
    }
    let (severity, cause, consequence) = if key.is_constant() {
        (Severity::Warning, "has no variable, so the verdict on one client is given to all", "")
    } else {
        (
            Severity::Note,
            "is not used for requests in which all its variables are empty",
            "each of those is asked about",
        )
    };
    reading.findings.by_rule(SafeDefault::EmptyCacheKey, |findings| {
        findings.add(severity, "auth-cache-key", text, cause, consequence);
    });
    Some(AuthCache::new(key, lives.to_vec()))
}

fn extra_headers(
    annotations: &Annotations,
    settings: &ConfigSettings,
    reading: &mut Reading<'_>,
) -> Vec<(HeaderName, Template)> {
    let Some(name) = &annotations.auth_proxy_set_headers else { return Vec::new() };
    let entries =
        reading.own(name.as_str(), settings).and_then(|name| headers::entries(&name, reading));
    let entries = entries
        .map_err(|cause| reading.findings.close("auth-proxy-set-headers", name.as_str(), cause));
    entries
        .unwrap_or_default()
        .into_iter()
        .map(|(_, name, value)| (name, Template::parse(value)))
        .collect()
}
