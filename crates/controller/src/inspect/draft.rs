//! Writing an Ingress from the URLs that it is to serve.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::networking::v1 as api;
use kube::api::ObjectMeta;

use super::audit::{AuditOptions, Snapshot};
use super::report::{Remark, Weight};
use crate::finding::{Cause, Finding};
use crate::objects::{Name, Reduce};

/// What an Ingress is to be made of.
#[derive(Debug, Default)]
pub struct Draft {
    /// Its name, which is also that of its Service unless a URL says otherwise.
    pub name: String,
    /// Its namespace; without one, kubectl uses its current namespace.
    pub namespace: Option<String>,
    /// Its `ingressClassName`.
    pub class: Option<String>,
    /// Its annotations. A key without a `/` gets ingress-nginx's prefix.
    pub annotations: Vec<(String, String)>,
    /// Each is `http[s]://HOST/PATH[*][?tls=SECRET][&svc=SERVICE[:PORT]]`.
    pub urls: Vec<String>,
}

/// Why a draft makes no Ingress.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadDraft(String);

/// One URL.
struct UrlSpec<'a> {
    host: String,
    path: api::HTTPIngressPath,
    /// Empty for the default certificate.
    secret: Option<&'a str>,
}

impl Draft {
    /// The manifest in YAML, and the warnings about its paths.
    pub fn write(&self) -> Result<(String, Vec<Remark>), BadDraft> {
        let ingress = self.compose().map_err(BadDraft)?;
        let yaml =
            serde_saphyr::to_string(&ingress).map_err(|error| BadDraft(error.to_string()))?;

        // The cluster's settings are unknown, so the draft is checked under the most permissive
        // ones.
        let settings = [
            ("allow-snippet-annotations", "true"),
            ("annotations-risk-level", "Critical"),
            ("allow-cross-namespace-resources", "true"),
        ];
        let mut audit_options = AuditOptions { all_classes: true, ..AuditOptions::default() };
        audit_options.settings =
            settings.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        audit_options.options.passthrough = true;
        let audit = Snapshot::of_objects(vec![ingress.into_entry()]).audit(&audit_options);
        let audit = audit.map_err(|error| BadDraft(error.to_string()))?;
        // A canary's primary is in another Ingress, so a missing primary is no error here.
        let needs_primary =
            |it: &Finding| matches!(it.cause, Cause::NoPrimary(_) | Cause::NoPrimaryOnCatchAll);
        let findings = audit.ingress_findings().filter(|finding| !needs_primary(finding));
        let mut found: Vec<_> = findings.map(|it| (audit.remark(&it), it.cause)).collect();
        found.retain(|(remark, _)| remark.severity >= Weight::Warning);
        found.sort_by(|(a, _), (b, _)| b.severity.cmp(&a.severity).then(a.cmp(b)));
        found.dedup();
        let is_warning = |it: &Remark| it.field == "path" && it.severity == Weight::Warning;
        match found.iter().find(|(remark, _)| !is_warning(remark)) {
            Some((Remark { field, value, instead, .. }, cause)) => {
                Err(BadDraft(format!("{field} {value:?} {}. {instead}", cause.without_fix())))
            }
            None => Ok((yaml, found.into_iter().map(|(remark, _)| remark).collect())),
        }
    }

    fn compose(&self) -> Result<api::Ingress, String> {
        name("the name", &self.name)?;
        self.namespace.as_deref().map(|text| label("the namespace", text)).transpose()?;
        self.class.as_deref().map(|text| name("the class", text)).transpose()?;
        let annotations = self.prefixed_annotations()?;
        let is_regex = annotations
            .keys()
            .any(|key| key.ends_with("/use-regex") || key.ends_with("/rewrite-target"));

        let mut hosts: Vec<(String, Vec<api::HTTPIngressPath>, Option<&str>)> = Vec::new();
        for url in &self.urls {
            let UrlSpec { host, path, secret } =
                self.parse_url(url, is_regex).map_err(|cause| format!("{url:?}: {cause}"))?;
            let Some((_, paths, known)) = hosts.iter_mut().find(|(known, ..)| *known == host)
            else {
                hosts.push((host, vec![path], secret));
                continue;
            };
            if known.zip(secret).is_some_and(|(a, b)| a != b && !a.is_empty() && !b.is_empty()) {
                return Err(format!("{url:?}: its host has another tls Secret already"));
            }
            *known = secret.max(*known);
            match paths.iter().find(|it| (&it.path, &it.path_type) == (&path.path, &path.path_type))
            {
                Some(earlier) if *earlier != path => {
                    return Err(format!("{url:?}: its path has another Service already"));
                }
                Some(_) => {}
                None => paths.push(path),
            }
        }
        let mut secrets: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for (host, secret) in hosts.iter().filter_map(|(host, _, secret)| Some((host, (*secret)?)))
        {
            secrets.entry(secret).or_default().push(host.clone());
        }
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let tls = secrets.into_iter().map(|(secret, hosts)| api::IngressTLS {
            hosts: Some(hosts),
            secret_name: given(secret),
        });
        let tls = Some(tls.collect::<Vec<_>>()).filter(|items| !items.is_empty());
        let rules = hosts.into_iter().map(|(host, paths, _)| api::IngressRule {
            host: given(&host),
            http: Some(api::HTTPIngressRuleValue { paths }),
        });
        Ok(api::Ingress {
            metadata: ObjectMeta {
                name: Some(self.name.clone()),
                namespace: self.namespace.clone(),
                annotations: Some(annotations).filter(|all| !all.is_empty()),
                ..ObjectMeta::default()
            },
            spec: Some(api::IngressSpec {
                ingress_class_name: self.class.clone(),
                rules: Some(rules.collect()),
                tls,
                default_backend: None,
            }),
            status: None,
        })
    }

    fn prefixed_annotations(&self) -> Result<BTreeMap<String, String>, String> {
        let own_prefix = crate::Options::default().annotations_prefix;
        let mut annotations = BTreeMap::new();
        for (key, value) in &self.annotations {
            let (prefix, last) = key.split_once('/').unwrap_or((&own_prefix, key));
            if !Name::is_valid(prefix)
                || last.len() > 63
                || !Name::is_valid(&last.to_ascii_lowercase().replace(['_', '.'], "-"))
            {
                return Err(format!("{key:?} cannot be the key of an annotation"));
            }
            annotations.insert(format!("{prefix}/{last}"), value.clone());
        }
        Ok(annotations)
    }

    fn parse_url<'a>(&'a self, url: &'a str, is_regex: bool) -> Result<UrlSpec<'a>, String> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let mut secret = match &*scheme.to_ascii_lowercase() {
            "http" => None,
            "https" => Some(""),
            _ => return Err("it is neither http nor https".to_owned()),
        };
        // A regular expression may have a `?` of its own.
        let has_query = |(_, query): &(&str, &str)| !is_regex || query.contains('=');
        let (rest, query) = rest.rsplit_once('?').filter(has_query).unwrap_or((rest, ""));
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let host = if host == "*" { String::new() } else { host.to_ascii_lowercase() };
        if host.contains(':') || host.parse::<IpAddr>().is_ok() {
            return Err("an Ingress's host has no port, and is no address".to_owned());
        } else if !host.is_empty() {
            name("the host", host.strip_prefix("*.").unwrap_or(&host))?;
        }
        let mut service = &*self.name;
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("tls", value)) => secret = Some(name("the Secret", value)?),
                Some(("svc", value)) => service = value,
                _ => {
                    return Err(format!(
                        "{parameter:?} is neither tls=SECRET nor svc=SERVICE[:PORT]"
                    ));
                }
            }
        }
        if host.is_empty() && secret.is_some() {
            return Err("TLS needs a host".to_owned());
        }
        let (path, kind) = typed_path(path, is_regex)?;
        let backend = api::IngressBackend { service: Some(self.backend(service)?), resource: None };
        Ok(UrlSpec {
            host,
            secret,
            path: api::HTTPIngressPath {
                backend,
                path: Some(path.to_owned()),
                path_type: kind.to_owned(),
            },
        })
    }

    fn backend(&self, text: &str) -> Result<api::IngressServiceBackend, String> {
        let (service, port) = text.split_once(':').unwrap_or((text, "80"));
        let service = label("the Service", if service.is_empty() { &self.name } else { service })?;
        let port = match port.parse::<u16>() {
            Ok(number @ 1..) => api::ServiceBackendPort { number: Some(number.into()), name: None },
            _ if port.len() <= 15 && port.contains(char::is_alphabetic) => {
                api::ServiceBackendPort {
                    name: Some(label("the port", port)?.to_owned()),
                    number: None,
                }
            }
            _ => {
                return Err(format!(
                    "the port {port:?} is neither a short name nor from 1 to 65535"
                ));
            }
        };
        Ok(api::IngressServiceBackend { name: service.to_owned(), port: Some(port) })
    }
}

fn typed_path(path: &str, is_regex: bool) -> Result<(&str, &'static str), String> {
    if is_regex && (path.contains(['(', '[', '{', '+', '?', '$', '|', '\\']) || path.contains(".*"))
    {
        return Ok((path, "ImplementationSpecific"));
    }
    let (path, kind) = path.strip_suffix('*').map_or((path, "Exact"), |stem| (stem, "Prefix"));
    // The API server refuses all but the first three.
    let parts = ["*", "#", "?", "//", "/./", "/../", "%2f", "%2F"];
    let ending = || ["/..", "/."].into_iter().find(|end| path.ends_with(end));
    match parts.into_iter().find(|part| path.contains(part)).or_else(ending) {
        Some(part) => Err(format!("its path cannot have {part:?} there")),
        None => Ok((if path.is_empty() { "/" } else { path }, kind)),
    }
}

fn name<'a>(what: &str, text: &'a str) -> Result<&'a str, String> {
    Some(text).filter(|text| Name::is_valid(text)).ok_or_else(|| {
        format!("{what} {text:?} must be lower-case letters and digits, with - and . between them")
    })
}

fn label<'a>(what: &str, text: &'a str) -> Result<&'a str, String> {
    let is_label = Name::is_valid(text) && text.len() <= 63 && !text.contains('.');
    let form = "up to 63 lower-case letters and digits, with - between them";
    is_label.then_some(text).ok_or_else(|| format!("{what} {text:?} must be {form}"))
}
