//! The second stage of a build: one Ingress by itself.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use hawsepipe_routing::filters::Reply;
use hawsepipe_routing::matching::{BadPattern, Case, PathType, Pattern, host_name};
use hawsepipe_routing::tls::{BackendTls, ClientAuth, TlsOffer};
use http::StatusCode;

use super::config::Config;
use super::features::canary::CanaryRules;
use super::features::certificates::{self, TlsChoice};
use super::features::subrequest_url::Scope;
use super::features::{
    access, backend_tls, balance, credentials, mirror, modsecurity, redirects, tls,
};
use super::names::{self, Alias};
use super::policy::Policy;
use super::{parse, review, snippets, sources};
use crate::declared::Annotations;
use crate::declared::syntax::BackendScheme;
use crate::fault::{PANICKED, panic_if_asked};
use crate::finding::Findings;
use crate::frontend::delegations::NOT_DELEGATED;
use crate::frontend::reading::{Reading, Reads};
use crate::objects::{Ingress, Kind, Objects, PortRef, ServicePortRef};
use crate::{Finding, Options, Severity, nginx};

/// The longest path of a rule. No request could match a longer one under the default limits.
pub(crate) const MAX_PATH: usize = 8 * 1024;
/// The limits of one Ingress: on the sum of its rules, paths, TLS items and TLS hosts, and on the
/// number of its regular expressions.
pub(crate) const MAX_PARTS: usize = 10_000;
pub(crate) const MAX_PATTERNS: usize = 1000;

/// The role of one version of an Ingress in the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum VersionState {
    /// It is served.
    Served,
    /// It was accepted, but its paths are removed, because a newer, rejected version asks for
    /// different guards.
    Withdrawn,
    /// It is rejected and guarded, and holds its paths closed.
    Placeholder,
}

/// An Ingress in service, with its annotations parsed.
#[derive(Debug)]
pub(crate) struct Prepared {
    pub(crate) state: VersionState,
    pub(crate) serial: u64,
    pub(crate) ingress: Arc<Ingress>,
    pub(crate) policy: Arc<Policy>,
    /// Present if it is a canary, which adds no hosts or routes of its own.
    pub(crate) canary: Option<Arc<CanaryRules>>,
    /// Its paths that have a Service, sorted by host and otherwise in order.
    pub(crate) paths: Box<[PreparedPath]>,
    /// The other namespaces whose canaries it admits; `None` admits all.
    pub(crate) canary_namespaces: Option<Box<[String]>>,
    /// It has a password, an auth service or a guard for tokens of its own.
    pub(crate) asks_credentials: bool,
    /// TLS towards its own backends.
    pub(crate) backend_tls: Option<Arc<BackendTls>>,
    pub(crate) aliases: Box<[Alias]>,
    pub(crate) tls: Box<[TlsChoice]>,
    pub(crate) overrides: balance::BackendOverrides,
    pub(crate) errors: ErrorOverrides,
    pub(crate) host_overrides: HostOverrides,
    pub(crate) use_regex: bool,
    pub(crate) rewrite_target: Option<String>,
    pub(crate) snippets: snippets::Own,
}

/// What an Ingress says about error backends.
#[derive(Debug)]
pub(crate) struct ErrorOverrides {
    pub(crate) service: Option<ServicePortRef>,
    pub(crate) statuses: Vec<StatusCode>,
    pub(crate) spares_backend: bool,
}

/// The annotations of an Ingress that apply to whole hosts, and not only to its own paths.
#[derive(Debug)]
pub(crate) struct HostOverrides {
    pub(crate) app_root: Option<Arc<Reply>>,
    pub(crate) twin: bool,
    pub(crate) passthrough: bool,
    pub(crate) offer: Option<TlsOffer>,
    pub(crate) client_auth: Option<Result<Arc<ClientAuth>, tls::Unmet>>,
    /// The `proxy-ssl-*` options that other Ingresses of the same host and namespace inherit: for
    /// backends if they have none of their own, and for auth subrequests.
    pub(crate) backend_tls: Option<Arc<BackendTls>>,
}

#[derive(Debug)]
pub(crate) struct PreparedPath {
    pub(crate) host: Arc<str>,
    pub(crate) text: Arc<str>,
    pub(crate) kind: PathType,
    pub(crate) backend: ServicePortRef,
    /// It has special characters, and so have [`MAX_PATTERNS`] earlier paths of its Ingress. A regex
    /// host matches it as text.
    pub(crate) is_beyond_limit: bool,
    pattern: OnceLock<Result<Pattern, BadPattern>>,
}

impl PreparedPath {
    /// The path as a regular expression, for a regex host: one on which some Ingress has
    /// `use-regex` or `rewrite-target`, so that all paths are read as patterns.
    pub(crate) fn pattern(&self) -> &Result<Pattern, BadPattern> {
        self.pattern.get_or_init(|| path_pattern(&self.expression()))
    }

    /// The text that [`Self::pattern`] compiles.
    pub(crate) fn expression(&self) -> String {
        if self.is_beyond_limit { Pattern::quote(&self.text) } else { String::from(&*self.text) }
    }
}

/// Compiles a path as ingress-nginx does: anchored only at the start, and case-insensitive.
pub(crate) fn path_pattern(text: &str) -> Result<Pattern, BadPattern> {
    Pattern::new(&format!("^{text}"), Case::Ignored)
}

impl Prepared {
    /// Whether its route for `path` makes the host a regex host.
    pub(crate) fn wants_regex(&self, path: &str) -> bool {
        self.use_regex || self.rewrite_target.as_ref().is_some_and(|target| target != path)
    }

    /// Whether its route for `path` is rewritten.
    pub(crate) fn rewrites(&self, path: &str, kind: PathType) -> bool {
        let is_idle = |target: &String| target == path && (path == "/" || kind == PathType::Exact);
        self.rewrite_target.as_ref().is_some_and(|target| !is_idle(target))
    }

    /// Whether `canary` may take its requests.
    pub(crate) fn admits(&self, canary: &Self) -> bool {
        let namespace = canary.ingress.name.namespace();
        namespace == self.ingress.name.namespace()
            || self
                .canary_namespaces
                .as_ref()
                .is_none_or(|all| all.iter().any(|it| it == namespace))
    }

    /// Its paths on one host, in order.
    pub(crate) fn paths_of(&self, host: &str) -> &[PreparedPath] {
        let start = self.paths.partition_point(|path| *path.host < *host);
        let end = self.paths.partition_point(|path| *path.host <= *host);
        self.paths.get(start..end).unwrap_or_default()
    }
}

/// Prepares an Ingress; `None` if it is rejected.
pub(crate) fn prepare(
    ingress: &Arc<Ingress>,
    earlier: Option<&Prepared>,
    objects: &Objects,
    config: &Config,
    options: &Options,
    serial: u64,
) -> (Option<Prepared>, Reads, Vec<Finding>) {
    let mut findings = Findings::about(Kind::Ingress, &ingress.name);
    let of_rules = ingress.rules.iter().map(|rule| 1 + rule.paths.len());
    let parts: usize = of_rules.chain(ingress.tls.iter().map(|item| 1 + item.hosts.len())).sum();
    if parts > MAX_PARTS {
        let cause = format!("has more than {MAX_PARTS} rules, paths, TLS items and TLS hosts");
        findings.reject("spec", "", cause);
    } else if let Ok(outcome) =
        catch_unwind(AssertUnwindSafe(|| parse(ingress, earlier, objects, config, options, serial)))
    {
        return outcome;
    } else {
        // A panic rejects only this Ingress. Otherwise one tenant could block every build and
        // restart.
        findings.reject("spec", "", PANICKED);
    }
    (None, Reads::default(), findings.into_list())
}

fn parse(
    ingress: &Arc<Ingress>,
    earlier: Option<&Prepared>,
    objects: &Objects,
    config: &Config,
    options: &Options,
    serial: u64,
) -> (Option<Prepared>, Reads, Vec<Finding>) {
    panic_if_asked(ingress.name.as_str());
    let mut reading = Reading::of(Kind::Ingress, &ingress.name, objects);
    let annotations = parse::read(ingress, config, options, &mut reading.findings);
    if options.disable_catch_all && ingress.default_backend.is_some() {
        reading.findings.reject("spec.defaultBackend", "", "is forbidden by --disable-catch-all");
    }
    review::inspect(ingress, options, &mut reading.findings);
    let mut prepared =
        assemble(ingress, annotations, earlier, config, options, &mut reading, serial);
    prepared.policy = config.sharing.policy(ingress, options, prepared.policy);
    let prepared = (!reading.findings.has(Severity::Rejected)).then_some(prepared);
    (prepared, reading.reads, reading.findings.into_list())
}

/// Builds a [`Prepared`] from parsed annotations. It does so even if a finding rejects the Ingress.
pub(crate) fn assemble(
    ingress: &Arc<Ingress>,
    annotations: Annotations,
    earlier: Option<&Prepared>,
    config: &Config,
    options: &Options,
    reading: &mut Reading<'_>,
    serial: u64,
) -> Prepared {
    let paths = paths(ingress, &mut reading.findings);
    let canary =
        annotations.canary.then(|| Arc::new(CanaryRules::of(&annotations, &mut reading.findings)));
    let use_regex = annotations.use_regex && canary.is_none();
    let rewrite_target = annotations.rewrite_target.clone().filter(|_| canary.is_none());
    if use_regex || rewrite_target.is_some() {
        compile(&paths, &mut reading.findings);
    }
    let host_snippet =
        annotations.server_snippet.as_deref().filter(|_| config.values.allow_snippet_annotations);
    let names = [
        annotations.server_alias.clone(),
        host_snippet.map(nginx::server_names).unwrap_or_default(),
    ]
    .concat();
    let aliases = aliases(&names, ingress, config, &mut reading.findings);
    let tls =
        if canary.is_none() { certificates::choices(ingress, reading) } else { Box::default() };
    let overrides = balance::overrides(&annotations, options.tenant(), &mut reading.findings);
    // A canary's other annotations are ignored: its requests follow the primary's.
    let annotations = if canary.is_some() { config.defaults.clone() } else { annotations };
    // Findings about snippets are kept apart, since a fault may close a whole host or one location,
    // and not just this Ingress's routes.
    let mut about_snippets = Findings::about(Kind::Ingress, &ingress.name);
    let snippets = snippets::of_ingress(
        ingress,
        &annotations,
        &aliases,
        &config.values,
        &config.snippets,
        &mut about_snippets,
    );
    let scope = Scope { config, options, snippets: &snippets };
    let mut access = config.unclaimed.access.clone();
    let mut firewall = None;
    if canary.is_none() {
        firewall =
            modsecurity::of_route(&annotations, &config.values, options, &mut reading.findings);
        access = access::of_route(
            &annotations,
            &scope,
            earlier.map(|earlier| &earlier.policy.access),
            reading,
        );
        credentials::check_options(ingress, &mut reading.findings);
        credentials::check_paths(&access.tokens, &paths, &mut reading.findings);
    }
    let mirror = mirror::of_route(&annotations, &scope, &mut reading.findings);
    let policy = Policy::of(&annotations, &config.values, &config.globals, access, mirror, reading);
    let mut backend_tls = backend_tls::of_ingress(ingress, &annotations, &scope, reading);
    let lent_tls = backend_tls.clone().filter(|_| annotations.proxy_ssl_secret.is_some());
    if policy.scheme == BackendScheme::Grpcs
        && let Some(directives) = snippets::grpc_directives(&snippets, &config.snippets)
    {
        backend_tls = snippets::grpc_tls::apply(backend_tls.as_deref(), &directives, reading);
    }
    let host_overrides = host_overrides(&annotations, lent_tls, config, options, reading);
    let closed = reading.findings.has(Severity::Closed) || snippets.closes_routes;
    reading.findings.absorb(about_snippets);
    let sources = sources::of_ingress(ingress, &policy.sources, options, &reading.findings);
    Prepared {
        state: VersionState::Served,
        canary_namespaces: (!config.values.allow_cross_namespace_resources)
            .then(|| annotations.canary_namespaces.as_slice().into()),
        asks_credentials: annotations.auth_type.is_some()
            || annotations.auth_url.is_some()
            || !policy.access.tokens.is_empty(),
        backend_tls,
        serial,
        ingress: Arc::clone(ingress),
        policy: Arc::new(Policy { closed, firewall, sources, ..policy }),
        canary,
        paths,
        aliases,
        tls,
        overrides,
        errors: ErrorOverrides {
            service: annotations.default_backend.as_ref().map(|name| ServicePortRef {
                service: ingress.name.sibling(name),
                port: PortRef::First,
            }),
            statuses: Vec::from_iter(BTreeSet::from_iter(annotations.custom_http_errors.clone())),
            spares_backend: annotations.disable_proxy_intercept_errors,
        },
        host_overrides,
        use_regex,
        rewrite_target,
        snippets,
    }
}

fn compile(paths: &[PreparedPath], findings: &mut Findings) {
    if paths.iter().any(|path| path.is_beyond_limit) {
        let cause = format!("has more than {MAX_PATTERNS} paths that are regular expressions");
        return findings.reject("spec", "", cause);
    }
    for path in paths {
        if let Err(fault) = path.pattern() {
            let cause = format!("is not a regular expression: {fault}");
            findings.reject("path", &path.text, cause);
        }
    }
}

/// The number of distinct hosts in an Ingress's rules, and at least 1.
pub(crate) fn host_count(ingress: &Ingress) -> usize {
    ingress.rules.iter().map(|rule| &rule.host).collect::<foldhash::HashSet<_>>().len().max(1)
}

/// Parses `server-alias`. Every host of the Ingress gets all aliases, so the limit is on the
/// product.
fn aliases(
    items: &[String],
    ingress: &Ingress,
    config: &Config,
    findings: &mut Findings,
) -> Box<[Alias]> {
    if items.len() * host_count(ingress) > MAX_PARTS {
        findings.reject(
            "server-alias",
            "",
            format!("has more than {MAX_PARTS} names for all hosts"),
        );
    } else if items.iter().filter(|item| item.starts_with('~')).count() > MAX_PATTERNS {
        findings.reject("server-alias", "", format!("has more than {MAX_PATTERNS} patterns"));
    } else {
        let is_own =
            |alias: &Alias| config.delegations.permits(&alias.reach(), ingress.name.namespace());
        let (own, foreign): (Vec<_>, Vec<_>) =
            names::aliases(items, findings).into_iter().partition(is_own);
        for alias in foreign {
            findings.ignore("server-alias", &alias.text, NOT_DELEGATED);
        }
        return own.into();
    }
    Box::default()
}

fn host_overrides(
    annotations: &Annotations,
    backend_tls: Option<Arc<BackendTls>>,
    config: &Config,
    options: &Options,
    reading: &mut Reading<'_>,
) -> HostOverrides {
    let findings = &mut reading.findings;
    if annotations.ssl_passthrough && !options.passthrough {
        findings.ignore("ssl-passthrough", "true", "needs --enable-ssl-passthrough");
    }
    HostOverrides {
        app_root: redirects::app_root(annotations, findings),
        twin: annotations.from_to_www_redirect,
        passthrough: annotations.ssl_passthrough && options.passthrough,
        offer: tls::offer(annotations, &config.server_tls.offer, findings),
        client_auth: tls::client_auth(annotations, &config.values, reading),
        backend_tls,
    }
}

/// Whether a rule may have this host: a name, a wildcard, or none.
pub(crate) fn is_host(host: &str) -> bool {
    let domain = host.strip_prefix("*.").unwrap_or(host);
    let is_name = host_name::parse(domain.as_bytes()).is_some_and(|name| name == domain);
    host.is_empty() || (is_name && !domain.contains('*') && domain != "_")
}

/// Validates and collects the paths. The API server validates them too, but manifests from files
/// have not been through it.
fn paths(ingress: &Ingress, findings: &mut Findings) -> Box<[PreparedPath]> {
    let mut paths = Vec::new();
    for rule in &ingress.rules {
        if !is_host(&rule.host) {
            findings.reject("host", &rule.host, "is not a host name");
        }
        for path in &rule.paths {
            match (&path.kind, &path.backend) {
                _ if !path.text.starts_with('/') => {
                    findings.reject("path", &path.text, "does not start with /");
                }
                _ if path.text.len() > MAX_PATH => {
                    findings.reject("path", &path.text, format!("is longer than {MAX_PATH} bytes"));
                }
                (Err(kind), _) => findings.reject(
                    "pathType",
                    kind,
                    "is not Exact, Prefix or ImplementationSpecific",
                ),
                (_, None) => findings.ignore("path", &path.text, "has no Service as its backend"),
                (Ok(kind), Some(backend)) => paths.push(PreparedPath {
                    host: Arc::clone(&rule.host),
                    text: Arc::clone(&path.text),
                    kind: *kind,
                    backend: backend.clone(),
                    is_beyond_limit: false,
                    pattern: OnceLock::new(),
                }),
            }
        }
    }
    for path in paths.iter_mut().filter(|it| !Pattern::is_plain(&it.text)).skip(MAX_PATTERNS) {
        path.is_beyond_limit = true;
    }
    paths.sort_by(|a, b| a.host.cmp(&b.host));
    paths.into()
}
