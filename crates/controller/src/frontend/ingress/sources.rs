//! Noting which annotation, setting or directive stands behind each limit and check of a route.

use std::collections::BTreeMap;
use std::sync::Arc;

use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{Aspect, Layer, Source, Sources};

use crate::declared::{ConfigSettings, Declared};
use crate::finding::Findings;
use crate::objects::Ingress;
use crate::{Cause, Finding, Options, Severity};

/// Longer values, such as lists of addresses, are cut off.
const MAX_VALUE: usize = 120;

pub(crate) const ADDRESSES: Aspect = Aspect::Answer(Reason::AddressDenied);
pub(crate) const RATE: Aspect = Aspect::Answer(Reason::RateLimit);
const AUTH: Aspect = Aspect::Answer(Reason::AuthDenied);

/// What each name decides, with its setting and its annotations. The first annotation that is set
/// replaces the setting.
#[rustfmt::skip]
const NAMES: [(Aspect, Option<&str>, &[&str]); 25] = [
    (Aspect::HeadSize, Some("large-client-header-buffers"), &[]),
    (Aspect::BodySize, Some("proxy-body-size"), &["proxy-body-size"]),
    (Aspect::BodyTimeout, Some("client-body-timeout"), &[]),
    (Aspect::ConnectTimeout, Some("proxy-connect-timeout"), &["proxy-connect-timeout"]),
    (Aspect::SendTimeout, Some("proxy-send-timeout"), &["proxy-send-timeout"]),
    (Aspect::ReadTimeout, Some("proxy-read-timeout"), &["proxy-read-timeout"]),
    (Aspect::Tries, Some("proxy-next-upstream-tries"), &["proxy-next-upstream-tries"]),
    (RATE, None, &["limit-rps"]),
    (RATE, None, &["limit-rpm"]),
    (RATE, None, &["limit-connections"]),
    (RATE, None, &["global-rate-limit"]),
    (RATE, None, &["hawsepipe.io/limit-req"]),
    (ADDRESSES, Some("denylist-source-range"), &["denylist-source-range"]),
    (ADDRESSES, Some("whitelist-source-range"), &["allowlist-source-range", "whitelist-source-range"]),
    (ADDRESSES, Some("block-cidrs"), &[]),
    (Aspect::Answer(Reason::BlockedHeader), Some("block-user-agents"), &[]),
    (Aspect::Answer(Reason::BlockedHeader), Some("block-referers"), &[]),
    (Aspect::Answer(Reason::Password), None, &["auth-secret"]),
    (AUTH, Some("global-auth-url"), &["auth-url"]),
    (Aspect::Answer(Reason::ApiKey), None, &["hawsepipe.io/api-key-secret"]),
    (Aspect::Answer(Reason::Token), None, &["hawsepipe.io/jwt-secret", "hawsepipe.io/jwt-keys-url"]),
    (Aspect::Answer(Reason::MissingClaim), None, &["hawsepipe.io/jwt-required-claims"]),
    (Aspect::Answer(Reason::MissingClaim), None, &["hawsepipe.io/oidc-required-claims"]),
    (Aspect::Answer(Reason::LoginFailed), None, &["hawsepipe.io/oidc-issuer"]),
    (Aspect::Answer(Reason::Rewrite), None, &["rewrite-target"]),
];

/// Answers that only one name can cause. Its value is not known here, since it may be that of
/// another Ingress of the host.
const SOLE_CAUSES: [(Reason, &str, Layer); 6] = [
    (Reason::ClientCertificate, "auth-tls-secret", Layer::Annotation),
    (Reason::MissingClientCa, "auth-tls-secret", Layer::Annotation),
    (Reason::HostClosed, "server-snippet", Layer::Annotation),
    (Reason::Firewall, "modsecurity-snippet", Layer::Snippet),
    (Reason::Script, "return", Layer::Snippet),
    (Reason::InternalOnly, "internal", Layer::Snippet),
];

/// The sources of a route without annotations. `findings` are those about `data`.
pub(crate) fn of_settings(data: &BTreeMap<String, String>, findings: &Findings) -> Sources {
    let settings = NAMES.iter().filter_map(|&(aspect, setting, _)| {
        let spec = ConfigSettings::spec(setting?)?;
        match data.get(setting?).filter(|text| is_applied(&spec.name(), text, findings)) {
            Some(text) => Some(source(aspect, setting?, text, Layer::Setting)),
            None if spec.default.is_empty() => None,
            None => Some(source(aspect, setting?, spec.default, Layer::Default)),
        }
    });
    let sole =
        SOLE_CAUSES.map(|(reason, name, layer)| source(Aspect::Answer(reason), name, "", layer));
    settings.chain(sole).collect()
}

/// The sources of an Ingress's routes, given all `findings` about it.
pub(crate) fn of_ingress(
    ingress: &Ingress,
    inherited: &Sources,
    options: &Options,
    findings: &Findings,
) -> Sources {
    let mut sources = Arc::clone(inherited);
    let own = ingress
        .annotations
        .iter()
        .filter_map(|(key, text)| Some((options.annotation_name(key)?, &**text)));
    let own: Vec<_> = own.collect();
    for (aspect, setting, annotations) in NAMES {
        let mut written = annotations.iter().filter_map(|name| own.iter().find(|it| it.0 == *name));
        if let Some((name, text)) = written.find(|(name, text)| is_applied(name, text, findings)) {
            let source = source(aspect, name, text, Layer::Annotation);
            put(&mut sources, source, |other| Some(&*other.name) == setting);
        }
    }
    if let Some(finding) = findings.iter().find(|it| it.severity == Severity::Closed) {
        let closed = Aspect::Answer(Reason::RuleClosed);
        put(&mut sources, source(closed, &finding.field, "", Layer::Annotation), |_| false);
    }
    sources
}

/// Notes a directive that takes the place of whatever decided `aspect`.
pub(crate) fn replace_by_directive(sources: &mut Sources, aspect: Aspect, name: &str, value: &str) {
    put(sources, source(aspect, name, value, Layer::Snippet), |other| other.decides == aspect);
}

/// Notes directives that apply beside the annotations and settings for `aspect`.
pub(crate) fn add_directive(sources: &mut Sources, aspect: Aspect, name: &str) {
    put(sources, source(aspect, name, "", Layer::Snippet), |other| *other.name == *name);
}

/// An empty or invalid value counts as unset.
fn is_applied(name: &str, text: &str, findings: &Findings) -> bool {
    let is_invalid = |it: &Finding| {
        it.field == name && matches!(it.cause, Cause::Invalid(_)) && it.severity != Severity::Note
    };
    !text.trim().is_empty() && !findings.iter().any(is_invalid)
}

/// Adds `new` in the place of the first source that it replaces, or else at the end.
fn put(sources: &mut Sources, new: Arc<Source>, replaces: impl Fn(&Source) -> bool) {
    let mut list = sources.to_vec();
    let place = list.iter().position(|it| replaces(it)).unwrap_or(list.len());
    list.retain(|it| !replaces(it));
    list.insert(place, new);
    *sources = list.into();
}

fn source(decides: Aspect, name: &str, text: &str, layer: Layer) -> Arc<Source> {
    let is_url = decides == AUTH || name.ends_with("-url");
    let text = if is_url { without_secrets(text.trim()) } else { text.trim().to_owned() };
    let value = match text.char_indices().nth(MAX_VALUE) {
        Some((end, _)) => format!("{}...", text.split_at(end).0),
        None => text,
    };
    Arc::new(Source { decides, name: name.into(), value: value.into(), layer })
}

/// A URL without its credentials and its query, which may hold a token.
fn without_secrets(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::declared::Annotations;

    #[test]
    fn every_name_is_declared() {
        for (_, setting, annotations) in NAMES {
            assert!(setting.is_none_or(|name| ConfigSettings::spec(name).is_some()), "{setting:?}");
            assert!(annotations.iter().all(|name| Annotations::spec(name).is_some()));
        }
    }

    #[test]
    fn an_auth_url_loses_its_credentials_and_its_query() {
        let source = source(AUTH, "auth-url", "https://a:b@sso.test/x@y?key=c", Layer::Annotation);
        assert_eq!(source.to_string(), "auth-url: https://sso.test/x@y (annotation)");
    }
}
