//! Inspects a table together with what only the builder knows: the objects behind it, and the
//! Ingresses that were left out of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use hawsepipe_routing::filters::Guard;
use hawsepipe_routing::matching::PathType;
use hawsepipe_routing::matching::SearchBudget;
use hawsepipe_routing::table::{Listener, MatchKind, Rule, Table, TlsServer, VirtualHost};
use hawsepipe_routing::tls::names_cover;
use serde::Serialize;

use super::audit::Snapshot;
use super::report::Remark;
use crate::frontend::FrontEnds;
use crate::frontend::ingress::prepare::path_pattern;
use crate::frontend::ingress::{Builder, class};
use crate::frontend::reading::Reads;
use crate::objects::certificate::Certificate;
use crate::objects::{Kind, Name, Objects, Path};
use crate::{Cause, Finding};

const MAX_SHADOWED: usize = 50;

/// A table, and what it was made of.
#[derive(Debug)]
pub struct Inspection<'a> {
    /// The table.
    pub table: &'a Arc<Table>,
    pub(crate) builder: &'a Builder,
    pub(crate) front_ends: &'a FrontEnds,
    pub(crate) objects: &'a Objects,
    pub(crate) findings: Vec<&'a Finding>,
    /// Present if the objects were read from a cluster by a command, which may not read them all.
    pub(crate) snapshot: Option<&'a Snapshot>,
}

/// An Ingress path that matches a request, but loses it to another.
#[derive(Debug, Serialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct ShadowedRule {
    pub ingress: String,
    pub host: String,
    pub path: String,
    /// Why it lost.
    pub reason: &'static str,
}

/// A certificate, as `explain` and the status page show it.
#[derive(Debug, Serialize)]
pub struct CertificateFacts {
    /// Its Secret; the self-signed one has none.
    pub secret: Option<String>,
    /// The names that it is valid for.
    pub names: Vec<String>,
    /// The common name of its issuer.
    pub issuer: String,
    /// The end of its validity, in Unix seconds.
    pub not_after: u64,
    /// The date of `not_after`, in UTC.
    pub last_day: String,
    /// It is the default certificate, which is served for names that have no other.
    pub is_default: bool,
}

impl FrontEnds {
    pub(crate) fn inspect<'a>(
        &'a self,
        objects: &'a Objects,
        table: &'a Arc<Table>,
        findings: impl IntoIterator<Item = &'a Finding>,
    ) -> Inspection<'a> {
        let findings = findings.into_iter().collect();
        Inspection {
            table,
            builder: &self.ingress,
            front_ends: self,
            objects,
            findings,
            snapshot: None,
        }
    }
}

impl Builder {
    /// Whether the last build counted the Ingress as one of this controller's class.
    pub(crate) fn is_ours(&self, ingress: &Name) -> bool {
        self.ingresses.contains_key(ingress)
    }

    /// The Secrets and ConfigMaps that the last build looked up and did not find.
    pub(crate) fn absent(&self) -> BTreeSet<(Kind, Name)> {
        let reads = self.ingresses.values().map(|entry| &entry.reads);
        reads
            .chain(self.config_sources.as_ref().map(|(reads, _)| reads))
            .flat_map(Reads::absent)
            .collect()
    }
}

impl Inspection<'_> {
    /// The certificate of a handshake for `name` on `listener`, with a client that takes any kind of key.
    pub fn certificate(&self, listener: &Listener, name: &str) -> Option<CertificateFacts> {
        let tls = listener.tls()?;
        let (TlsServer::Https(server) | TlsServer::Terminate(server, _)) =
            tls.servers.find(name).host
        else {
            return None;
        };
        let own = server.certificates.iter().min_by_key(|it| !names_cover(&it.names, name));
        let key = own.map_or_else(|| tls.certificates.find(name), |it| &it.key);
        self.certificate_facts(
            self.certificates().find(|certificate| Arc::ptr_eq(&certificate.key, key))?,
        )
    }

    pub(crate) fn certificates(&self) -> impl Iterator<Item = &Arc<Certificate>> {
        let of_hosts = self.builder.hosts.values().filter_map(|built| built.certificate.as_ref());
        let of_resources = self.front_ends.resource_certificates().map(|(_, it)| it);
        of_hosts.chain(self.default_certificate()).chain(of_resources)
    }

    fn default_certificate(&self) -> Option<&Arc<Certificate>> {
        self.builder.config.as_ref().map(|config| &config.default_certificate)
    }

    pub(crate) fn certificate_facts(
        &self,
        certificate: &Arc<Certificate>,
    ) -> Option<CertificateFacts> {
        let details = certificate.details()?;
        Some(CertificateFacts {
            secret: certificate.secret.as_ref().map(|secret| secret.as_str().to_owned()),
            names: certificate.names.clone(),
            last_day: certificate.last_day(),
            not_after: details.not_after,
            issuer: details.issuer_name,
            is_default: self.default_certificate().is_some_and(|it| Arc::ptr_eq(it, certificate)),
        })
    }

    /// The findings that bear on a request for `rule` of `host`: those about the rule's Ingress,
    /// those about its canary and its certificate, and those that say why the class of one of the
    /// `shadowed` rules is not served.
    pub fn remarks(
        &self,
        host: &VirtualHost,
        rule: &Rule,
        shadowed: &[ShadowedRule],
    ) -> Vec<Remark> {
        if rule.origin.resource.is_some() {
            return Vec::new();
        }
        let name = Name::new(&rule.origin.namespace, &rule.origin.name);
        let is_f5s = self.front_ends.is_f5_ingress(&name);
        let host = if host.is_catch_all() { "" } else { &host.name };
        let secret =
            self.builder.hosts.get(host).and_then(|it| it.certificate.as_ref()?.secret.as_ref());
        let is_canary = |ingress: &Name| {
            let served =
                self.builder.ingresses.get(ingress).and_then(|entry| entry.served.as_ref());
            let paths = served.filter(|it| it.canary.is_some()).map(|it| it.paths_of(host));
            paths.unwrap_or_default().iter().any(|path| path.text == rule.origin.path)
        };
        let is_relevant = |it: &&&Finding| {
            let about = &it.object.name;
            it.object.kind == Kind::Ingress
                && match &it.cause {
                    _ if *about == name => true,
                    Cause::NoService { .. } | Cause::NoSuchPort { .. } => is_canary(about),
                    Cause::Expiry { .. } => secret == Some(&about.sibling(&it.value)),
                    cause => {
                        cause.is_about_class()
                            && shadowed.iter().any(|rule| rule.ingress == about.as_str())
                    }
                }
        };
        let remark = |finding: &&Finding| match self.snapshot {
            Some(snapshot) => snapshot.remark(finding),
            None => Remark::of(finding),
        };
        let mut remarks: Vec<_> = self
            .findings
            .iter()
            .filter(is_relevant)
            .map(remark)
            .map(|it| it.for_dialect(is_f5s))
            .collect();
        remarks.sort_by(|a, b| b.cmp(a));
        remarks.dedup();
        remarks
    }

    /// The kinds of guard that the Ingress behind `rule` has, and that `no-auth-locations` waives.
    pub fn waived_guards(&self, rule: &Rule) -> Vec<&'static str> {
        let mut exempt =
            self.builder.config.iter().flat_map(|config| &config.values.no_auth_locations);
        let is_exempt = rule.origin.resource.is_none()
            && exempt.any(|start| rule.origin.path.starts_with(start.as_str()));
        let entry =
            self.builder.ingresses.get(&Name::new(&rule.origin.namespace, &rule.origin.name));
        let Some(served) = entry.and_then(|it| it.served.as_ref()).filter(|_| is_exempt) else {
            return Vec::new();
        };
        let access = &served.policy.access;
        let is_digest = |guard: &Guard| matches!(guard, Guard::Digest(_));
        let password = access
            .password
            .iter()
            .map(|it| if is_digest(it) { "digest auth" } else { "basic auth" });
        let tokens = access.tokens.iter().map(|guard| match guard {
            Guard::ApiKey(_) => "API key",
            Guard::Jwt(_) => "JWT",
            _ => "OIDC login",
        });
        password.chain(access.external.iter().map(|_| "external auth")).chain(tokens).collect()
    }

    /// The Ingress paths other than `winner` that match the host name `name` and `path`, each with
    /// the reason why it lost.
    pub fn shadowed_rules(
        &self,
        name: &str,
        host: &VirtualHost,
        path: &[u8],
        winner: &Rule,
    ) -> Vec<ShadowedRule> {
        if host.scope.is_some()
            || winner.origin.resource.is_some()
            || self.front_ends.f5.has_host(host)
        {
            return Vec::new();
        }
        let own_host = if host.is_catch_all() { "" } else { &host.name };
        let domain = name.split_once('.').map(|(_, domain)| domain);
        let fits = |rule: &str| {
            [own_host, name, ""].contains(&rule)
                || (domain.is_some() && rule.strip_prefix("*.") == domain)
        };
        let owner = Name::new(&winner.origin.namespace, &winner.origin.name);
        let is_location = host.match_kind(winner) == MatchKind::Location;
        let mut selector = class::Selector::new(self.objects, &self.builder.options);
        let mut shadowed = Vec::new();
        for ingress in self.objects.ingresses() {
            let served =
                self.builder.ingresses.get(&ingress.name).and_then(|entry| entry.served.as_ref());
            let mut is_winner_due = ingress.name == owner && !is_location;
            for rule in ingress.rules.iter().filter(|rule| fits(&rule.host)) {
                let is_regex = self
                    .builder
                    .hosts
                    .get(&rule.host)
                    .is_some_and(|it| it.host.paths.are_patterns());
                for candidate in rule.paths.iter().filter(|it| matches(it, is_regex, path)) {
                    let is_same = candidate.text == winner.origin.path
                        && (candidate.kind == Ok(PathType::Exact)) == winner.origin.is_exact;
                    let reason = match served {
                        None if !selector.is_ours(ingress) => "its Ingress is of another class",
                        None => "its Ingress is rejected",
                        Some(served) if served.canary.is_some() => continue,
                        _ if *rule.host != *own_host => {
                            "a more specific host matches, and no other is asked"
                        }
                        _ if is_same && std::mem::take(&mut is_winner_due) => continue,
                        Some(served) if !Arc::ptr_eq(&served.ingress, ingress) => {
                            "the latest version of its Ingress is rejected"
                        }
                        _ if candidate.backend.is_none() => "it has no Service as its backend",
                        _ if is_location => "a snippet's location comes first",
                        _ if is_same && ingress.name == owner => {
                            "an earlier rule has the same path"
                        }
                        _ if is_same => "an older Ingress has the same path",
                        _ if is_regex => "on a regex host, the longer path is tried first",
                        _ if winner.origin.is_exact => "an Exact path comes first",
                        _ => "a longer path comes first",
                    };
                    let (host, path) = (rule.host.to_string(), candidate.text.to_string());
                    shadowed.push(ShadowedRule {
                        ingress: ingress.name.as_str().to_owned(),
                        host,
                        path,
                        reason,
                    });
                    if shadowed.len() == MAX_SHADOWED {
                        return shadowed;
                    }
                }
            }
        }
        shadowed
    }
}

/// Whether a rule would get `path` if it were alone on its host.
fn matches(rule: &Path, is_regex: bool, path: &[u8]) -> bool {
    let rest = path.strip_prefix(rule.text.as_bytes());
    if is_regex {
        path_pattern(&rule.text)
            .is_ok_and(|pattern| pattern.is_match(path, &SearchBudget::default()) == Ok(true))
    } else if rule.kind == Ok(PathType::Exact) {
        rest.is_some_and(<[u8]>::is_empty)
    } else {
        rest.is_some_and(|rest| matches!(rest, [] | [b'/', ..]) || rule.text.ends_with('/'))
    }
}
