//! Saying what annotations ask in the fields of the specification, as nearly as those can.
//!
//! The specification has no guards, so a host with one is refused. Whatever else is left out shows in
//! the comparison.

use hawsepipe_routing::backend::{Encryption, Protocol};
use hawsepipe_routing::filters::{Filter, RedirectTarget, Reply};
use hawsepipe_routing::table::{Action, VirtualHost};
use http::Uri;
use serde_json::{Value, json};

use super::host::Host;
use super::manifests::sparse;
use super::paths::{Entry, PathMatch, encoded, is_literal};
use crate::declared::{Annotations, Declared};
use crate::frontend::ingress::prepare::{Prepared, is_host};

/// Patterns that take a prefix off, by their ends, each with the end of its `rewrite-target`.
const STRIPPING: [(&str, &str); 2] = [("(/|$)(.*)", "/$2"), ("/(.*)", "/$1")];

/// Fails if the host has anything that might be a guard, even one that the settings give it.
pub(super) fn check(table: &VirtualHost) -> Result<(), String> {
    let of_filter = |filter: &Filter| match filter {
        Filter::Guard(_) => Some("access control"),
        Filter::RateLimit(_) => Some("a rate limit"),
        Filter::Firewall(_) => Some("a firewall"),
        Filter::Script(script) if script.only_rewrites() => None,
        Filter::Script(_) | Filter::InternalOnly => Some("a snippet"),
        _ => None,
    };
    let mut filters = table.filters.iter().chain(table.paths.all().flat_map(|rule| &rule.filters));
    let mut upstreams =
        table.paths.all().flat_map(|rule| &rule.backends.backends).map(|it| &it.upstream);
    let has_locations =
        !table.locations.is_empty() || table.paths.all().any(|rule| !rule.locations.is_empty());
    let is_special = upstreams.any(|it| {
        it.encryption != Encryption::Never || matches!(it.protocol, Protocol::FastCgi(_))
    });
    let found = filters
        .find_map(of_filter)
        .or(has_locations.then_some("a snippet"))
        .or(is_special.then_some("a backend-protocol with TLS or FastCGI"));
    found.map_or(Ok(()), |what| Err(format!("it has {what}, which portable objects would drop")))
}

/// Turns patterns into prefixes where they are meant as such, since implementations differ in how
/// they match and rank patterns. A path that leads to the default backend needs no rule.
pub(super) fn adapt(host: &Host<'_>, entries: &mut Vec<Entry<'_>>) {
    entries.retain(|it| !it.is_fallback || it.backend.is_some());
    for entry in entries.iter_mut().filter(|_| host.built.host.paths.are_patterns()) {
        let text = &*entry.rule.origin.path;
        let stem = STRIPPING.iter().find_map(|(end, _)| text.strip_suffix(end)).unwrap_or(text);
        if is_literal(stem) {
            let stem = if stem.is_empty() { "/" } else { stem }.to_owned();
            entry.path = if entry.rule.origin.is_exact && stem == text {
                PathMatch::Exact(stem)
            } else {
                PathMatch::Prefix(stem)
            };
        }
    }
}

pub(super) fn redirect(fields: Value) -> Value {
    json!({"type": "RequestRedirect", "requestRedirect": sparse(fields)})
}

pub(super) fn full_path(path: &str) -> Value {
    json!({"type": "ReplaceFullPath", "replaceFullPath": path})
}

/// Fails unless `text`, the value of an annotation, is free of variables and of a query.
fn fixed<'a>(name: &str, text: &'a str) -> Result<&'a str, String> {
    if text.contains(['$', '?', '#']) {
        return Err(format!(
            "its {name} {text:?} has a variable or a query, which a filter cannot"
        ));
    }
    Ok(text)
}

/// The rule of `app-root`.
pub(super) fn app_root(path: &str) -> Result<Value, String> {
    let filter = redirect(json!({"path": full_path(fixed("app-root", path)?), "statusCode": 302}));
    Ok(json!({"matches": [{"path": PathMatch::Exact("/".into()).to_json()?}], "filters": [filter]}))
}

/// The filters of `entry` on one scheme, and whether its requests are forwarded.
pub(super) fn filters<'a>(
    host: &Host<'a>,
    entry: &Entry<'a>,
    is_https: bool,
) -> Result<(Vec<Value>, bool), String> {
    let hsts = host
        .converter
        .config
        .globals
        .hsts
        .as_ref()
        .and_then(|it| it.to_str().ok())
        .filter(|_| is_https);
    let mut filters = Vec::from_iter(hsts.map(|value| {
        let set = [json!({"name": "Strict-Transport-Security", "value": value})];
        json!({"type": "ResponseHeaderModifier", "responseHeaderModifier": {"set": set}})
    }));
    let Some(owner) = entry.owner else { return Ok((filters, true)) };
    filters.extend(owner.policy.cors.is_some().then(|| cors(host, owner)));
    let answer = match &entry.rule.action {
        Action::Reply(reply) => Some(of_reply(host, entry, owner, reply)?),
        Action::Forward(_) => (!is_https && host.redirects_to_https(entry))
            .then(|| json!({"scheme": "https", "statusCode": entry.rule.redirect_style.https_status.as_u16()})),
    };
    if let Some(fields) = answer {
        filters.push(redirect(fields));
        return Ok((filters, false));
    }
    let hostname =
        host.annotation(owner, "upstream-vhost").filter(|it| is_host(it) && !it.starts_with('*'));
    let path = entry.rewrite().map(|target| rewrite(entry, target)).transpose()?;
    if hostname.is_some() || path.is_some() {
        filters.push(json!({"type": "URLRewrite", "urlRewrite": sparse(json!({"hostname": hostname, "path": path}))}));
    }
    Ok((filters, true))
}

/// The fields of the redirect that stands for `reply`.
fn of_reply<'a>(
    host: &Host<'a>,
    entry: &Entry<'_>,
    owner: &'a Prepared,
    reply: &Reply,
) -> Result<Value, String> {
    let Reply::Redirect(status, target, _) = reply else {
        return Err("it answers with a fixed response, which a filter cannot".into());
    };
    if matches!(target, RedirectTarget::AddSlash) {
        return Ok(
            json!({"path": full_path(&encoded(&entry.rule.origin.path)?), "statusCode": status.as_u16()}),
        );
    }
    let text = host
        .annotation(owner, "temporal-redirect")
        .or(host.annotation(owner, "permanent-redirect"))
        .unwrap_or_default()
        .trim();
    redirect_to(text, status.as_u16())
}

/// The fields of a redirect to `url`, which may end in `$request_uri`.
pub(super) fn redirect_to(url: &str, status: u16) -> Result<Value, String> {
    let (text, keeps_path) =
        url.strip_suffix("$request_uri").map_or((url, false), |start| (start, true));
    let url = fixed("redirect", text)?.parse::<Uri>().ok().filter(|it| {
        matches!(it.scheme_str(), None | Some("http" | "https"))
            && (!keeps_path || it.path() == "/")
    });
    let url = url.ok_or_else(|| format!("its redirect to {text:?} does not fit a filter"))?;
    let (hostname, path) =
        (url.host().map(str::to_ascii_lowercase), (!keeps_path).then(|| full_path(url.path())));
    Ok(
        json!({"scheme": url.scheme_str(), "hostname": hostname, "port": url.port_u16(), "path": path, "statusCode": status}),
    )
}

fn rewrite(entry: &Entry<'_>, target: &str) -> Result<Value, String> {
    let strips = |(end, rest): &(&str, &str)| {
        target.strip_suffix(rest).filter(|_| entry.rule.origin.path.ends_with(end))
    };
    let prefix =
        STRIPPING.iter().find_map(strips).filter(|_| matches!(entry.path, PathMatch::Prefix(_)));
    let path = fixed("rewrite-target", prefix.unwrap_or(target))?;
    if path.contains("://") {
        return Err(format!("its rewrite-target {target:?} is a URL, which a filter cannot have"));
    }
    let path = encoded(&format!("/{}", path.trim_start_matches('/')))?;
    Ok(if prefix.is_some() {
        json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": path})
    } else {
        full_path(&path)
    })
}

fn cors<'a>(host: &Host<'a>, owner: &'a Prepared) -> Value {
    let text = |name| {
        host.annotation(owner, name)
            .or(Annotations::spec(name).map(|it| it.default))
            .unwrap_or_default()
            .trim()
    };
    let list = |name| {
        let mut seen = foldhash::HashSet::default();
        text(name)
            .split(',')
            .map(str::trim)
            .filter(|it| !it.is_empty() && seen.insert(*it))
            .collect::<Vec<_>>()
    };
    let fields = json!({
        "allowOrigins": list("cors-allow-origin"),
        "allowMethods": list("cors-allow-methods"),
        "allowHeaders": list("cors-allow-headers"),
        "exposeHeaders": list("cors-expose-headers"),
        "allowCredentials": !text("cors-allow-credentials").starts_with(['f', 'F', '0']),
        "maxAge": text("cors-max-age").parse::<i32>().ok().filter(|&seconds| seconds > 0),
    });
    json!({"type": "CORS", "cors": sparse(fields)})
}
