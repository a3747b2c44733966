//! Explains how a request would be handled: the proxy makes a dry run of it, and the controller
//! adds the Kubernetes objects behind the table. The JSON is a stable interface: fields may be
//! added, but none changed.

mod firewall;
mod handshake;
mod health;
mod limits;
mod lines;
mod reasons;
mod resource;
mod rules;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, ensure};
use bytes::Bytes;
use hawsepipe_controller::audit::Remark;
use hawsepipe_controller::{
    CertificateFacts, Destination, GatewayFacts, Inspection, LosingRule, ResourceRule, ShadowedRule,
};
use hawsepipe_proxy::{DryRun, DryRunOutcome};
use hawsepipe_routing::backend::{Balance, Choice, ChosenBy, Split, Upstream, Weighted};
use hawsepipe_routing::matching::host_name;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{ListenerKind, Rule, VirtualHost};
use hawsepipe_routing::template::Variable;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST};
use http::request::Parts;
use http::uri::Scheme;
use http::{HeaderName, HeaderValue, Request};
use serde::Serialize;

use self::firewall::FirewallFacts;
use self::limits::LimitFacts;
use self::resource::ResourceFacts;

/// The default client address. It is reserved for documentation (RFC 5737), and stands for any
/// client on the internet.
pub(crate) const DEFAULT_CLIENT: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

/// The request to be explained.
pub(crate) struct ExplainRequest {
    head: Parts,
    body: Bytes,
    peer: IpAddr,
    /// See [`Destination::gateway`].
    gateway: Option<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Explanation {
    method: String,
    url: String,
    client: IpAddr,
    /// The Gateway that gets the request, unless the Ingresses do.
    gateway: Option<GatewayFacts>,
    /// The other Gateways and ports that have routes for the host.
    other_gateways: Vec<GatewayFacts>,
    /// The matched host, as its rules spell it; `_` for the catch-all.
    host: String,
    certificate: Option<CertificateFacts>,
    /// The routes that matched earlier, before a snippet's rewrite changed the path.
    earlier_routes: Vec<RouteFacts>,
    route: Option<RouteFacts>,
    /// The rule that gets the request, if a custom resource declares it.
    resource: Option<ResourceFacts>,
    /// The rules of custom resources that match the host and path, but do not get the request.
    losing_rules: Vec<LosingRule>,
    /// The Ingress paths that also match the request, but do not get it.
    #[serde(rename = "rivals")]
    shadowed: Vec<ShadowedRule>,
    guards: Vec<GuardFacts>,
    firewall: Option<FirewallFacts>,
    canary: Option<CanaryFacts>,
    /// The path and query that the backend gets.
    target: Option<String>,
    /// The backend that gets the request. If none does, the route's primary backend.
    backend: Option<BackendFacts>,
    /// The sizes, timeouts and rate limits of the route.
    limits: Vec<LimitFacts>,
    outcome: Outcome,
    /// The annotations and settings behind an answer of the proxy's own.
    decided_by: Vec<LimitFacts>,
    findings: Vec<Remark>,
}

#[derive(Debug, Serialize)]
struct RouteFacts {
    /// The path that was looked up.
    asked: String,
    path: String,
    #[serde(rename = "match")]
    kind: &'static str,
    ingress: Option<String>,
    service: Option<String>,
    /// The Ingress, or the rule of a custom resource, in words.
    #[serde(skip)]
    owner: Option<String>,
}

#[derive(Debug, Serialize)]
struct GuardFacts {
    name: &'static str,
    passes: Option<bool>,
    detail: String,
}

#[derive(Debug, Serialize)]
struct CanaryFacts {
    backend: String,
    /// Whether the canary gets the request; `None` if it is picked at random by weight.
    chosen: Option<bool>,
    reason: String,
    /// If it is picked at random, the share of the primary and that of the canary.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    shares: Vec<Share>,
}

#[derive(Debug, Serialize)]
struct Share {
    backend: String,
    percent: f64,
}

#[derive(Debug, Serialize)]
struct BackendFacts {
    name: String,
    balance: &'static str,
    endpoints: Vec<SocketAddr>,
    /// The endpoint that a consistent hash or a sticky session's cookie selects.
    endpoint: Option<SocketAddr>,
    /// Why there are no endpoints.
    #[serde(skip_serializing_if = "Option::is_none")]
    why_empty: Option<&'static str>,
    /// Its health check, slow start and backup, in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    health: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum Outcome {
    Forwarded,
    Answered {
        status: u16,
        location: Option<String>,
        reason: &'static str,
    },
    PassedThrough,
    /// A TLSRoute's backend gets what the proxy has decrypted.
    Terminated,
    /// No TLSRoute has a usable backend for the server name.
    ConnectionClosed,
    HandshakeRefused,
    /// The host uses TLS passthrough, and an IP allowlist or denylist refuses the client.
    ConnectionRefused,
}

impl ExplainRequest {
    /// Takes its arguments as curl does: a URL may lack its scheme, and a header is `Name: value`.
    pub(crate) fn new(
        url: &str,
        method: &str,
        headers: &[impl AsRef<str>],
        peer: IpAddr,
    ) -> anyhow::Result<Self> {
        let has_scheme = url.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'));
        let whole = if has_scheme { url.to_owned() } else { format!("http://{url}") };
        let (mut head, ()) = Request::new(()).into_parts();
        let escaped = hawsepipe_proxy::escape_target(whole.as_bytes());
        head.uri = escaped.try_into().with_context(|| format!("{url:?} is not a URL"))?;
        head.method = method.parse().with_context(|| format!("{method:?} is not a method"))?;
        let is_http = [Some(&Scheme::HTTP), Some(&Scheme::HTTPS)].contains(&head.uri.scheme());
        ensure!(is_http, "{url:?} is neither http nor https");
        for line in headers.iter().map(AsRef::as_ref) {
            let field = line.split_once(':').and_then(|(name, value)| {
                name.parse::<HeaderName>()
                    .ok()
                    .zip(HeaderValue::from_bytes(value.trim().as_bytes()).ok())
            });
            let (name, value) = field.with_context(|| format!("{line:?} is not NAME: VALUE"))?;
            head.headers.try_append(name, value)?;
        }
        let authority = head.uri.authority().and_then(|it| it.as_str().rsplit('@').next());
        head.headers.try_entry(HOST)?.or_insert(authority.unwrap_or_default().parse()?);
        Ok(Self { head, body: Bytes::new(), peer, gateway: None })
    }

    /// Sends it to the Gateway with this name or address. With `None`, its host decides.
    pub(crate) fn through(self, gateway: Option<String>) -> Self {
        Self { gateway, ..self }
    }

    pub(crate) fn into_head(self) -> Parts {
        self.head
    }

    /// Adds a body. As with curl, it is a form unless a header says otherwise.
    pub(crate) fn with_body(mut self, body: Option<String>) -> anyhow::Result<Self> {
        let Some(body) = body else { return Ok(self) };
        let form = HeaderValue::from_static("application/x-www-form-urlencoded");
        self.head.headers.try_entry(CONTENT_TYPE)?.or_insert(form);
        self.head.headers.try_entry(CONTENT_LENGTH)?.or_insert(body.len().into());
        Ok(Self { body: body.into(), ..self })
    }

    /// The host name that the request is routed by, from its `Host` header.
    pub(crate) fn host(&self) -> String {
        let name = self.head.headers.get(HOST).and_then(|host| host_name::parse(host.as_bytes()));
        name.unwrap_or_default().into_owned()
    }

    pub(crate) fn explain(self, inspection: &Inspection<'_>) -> anyhow::Result<Explanation> {
        let (table, name, uri) = (inspection.table, self.host(), self.head.uri.clone());
        let method = self.head.method.to_string();
        let is_https = uri.scheme() == Some(&Scheme::HTTPS);
        let entrance = inspection.entrance(&Destination {
            kind: if is_https { ListenerKind::Https } else { ListenerKind::Http },
            address: uri.host().and_then(|it| it.trim_matches(['[', ']']).parse().ok()),
            port: uri.port_u16(),
            host: &name,
            gateway: self.gateway.as_deref(),
        })?;
        let DryRun { host, client, rules, guards, firewall, choice, target, outcome } =
            DryRun::on(entrance.listener, self.head, self.body, self.peer, table)?;
        let server_name = uri.host().filter(|_| is_https).map(str::to_ascii_lowercase);
        let mut explanation = Explanation {
            method,
            url: uri.to_string(),
            client,
            gateway: entrance.gateway(&name, &host),
            other_gateways: entrance.others.clone(),
            host: host.name.to_string(),
            certificate: None,
            earlier_routes: Vec::new(),
            route: None,
            resource: None,
            losing_rules: Vec::new(),
            shadowed: Vec::new(),
            guards: Vec::new(),
            firewall: None,
            canary: None,
            target: None,
            backend: None,
            limits: Vec::new(),
            outcome: Outcome::Forwarded,
            decided_by: Vec::new(),
            findings: Vec::new(),
        };
        if let Some(server_name) = &server_name
            && let Some(outcome) =
                explanation.add_handshake(inspection, &entrance, server_name, self.peer)
        {
            explanation.findings =
                inspection.resource_remarks(&entrance, (server_name, &host), None);
            return Ok(Explanation { outcome, ..explanation });
        }
        explanation.firewall = firewall.map(FirewallFacts::of);
        let guards = guards.into_iter();
        explanation.guards = guards
            .map(|it| GuardFacts { name: it.name, passes: it.passes, detail: it.detail })
            .collect();
        explanation.add_rules(inspection, &entrance, (&name, &host), &rules, choice);
        match outcome {
            DryRunOutcome::Forwarded(upstream, endpoint) => {
                explanation.backend = Some(BackendFacts::of(&upstream, endpoint));
            }
            DryRunOutcome::Answered { status, location, reason } => {
                if reason == Reason::MissingClientCa {
                    let detail = "the host's CA cannot be loaded".into();
                    explanation.guards.push(GuardFacts {
                        name: "client certificate",
                        passes: Some(false),
                        detail,
                    });
                }
                let sources = rules.last().map_or(&host.sources, |(_, rule)| &rule.sources);
                explanation.decided_by = limits::behind(reason, sources);
                let reason = reasons::in_words(reason, !rules.is_empty());
                explanation.outcome =
                    Outcome::Answered { status: status.as_u16(), location, reason };
            }
        }
        Ok(Explanation { target, ..explanation })
    }
}

impl RouteFacts {
    fn of(host: &VirtualHost, asked: &[u8], rule: &Rule) -> Self {
        let origin = &rule.origin;
        let is_of_ingress = !origin.name.is_empty() && origin.resource.is_none();
        let ingress = is_of_ingress.then(|| format!("{}/{}", origin.namespace, origin.name));
        let has_one_service = origin.resource.is_none() || rule.backends.backends.len() == 1;
        let of_resource = ResourceRule::of(rule).map(|it| resource::declared(&it));
        Self {
            owner: of_resource.or_else(|| Some(format!("Ingress {}", ingress.as_ref()?))),
            asked: String::from_utf8_lossy(asked).into_owned(),
            path: origin.path.to_string(),
            kind: host.match_kind(rule).name(),
            ingress,
            service: (!origin.service.is_empty() && has_one_service)
                .then(|| format!("{}:{}", origin.service, origin.port)),
        }
    }
}

impl CanaryFacts {
    /// `None` unless the split has exactly two backends, a primary and a canary.
    fn of(split: &Split, choice: Choice) -> Option<Self> {
        let [_, canary] = &*split.backends else { return None };
        let (weight, total) = (canary.weight, split.total_weight());
        let is_empty = !canary.upstream.backend.has_endpoints();
        let by = if is_empty && choice.by != ChosenBy::Affinity {
            ChosenBy::NoEndpoints
        } else {
            choice.by
        };
        let reason = match by {
            ChosenBy::Affinity => "by the affinity cookie".to_owned(),
            ChosenBy::NoEndpoints => "it has no endpoints".to_owned(),
            ChosenBy::Override(position) => match &split.overrides.get(position)?.0.variable {
                Variable::Header(name) => format!("by the header {name}"),
                Variable::Cookie(name) => format!("by the cookie {name}"),
                _ => "by a condition".to_owned(),
            },
            ChosenBy::Weight => format!("by weight, {weight} of {total}"),
        };
        let is_chance = by == ChosenBy::Weight && (1..total).contains(&weight);
        let share = |it: &Weighted| Share {
            backend: it.upstream.backend.name().to_owned(),
            percent: percent(it.weight, total),
        };
        Some(Self {
            shares: split.backends.iter().filter(|_| is_chance).map(share).collect(),
            backend: canary.upstream.backend.name().to_owned(),
            chosen: (!is_chance).then_some(choice.position > 0),
            reason,
        })
    }
}

/// Rounded to two decimals.
#[expect(clippy::cast_precision_loss, reason = "the result is rounded anyway")]
fn percent(part: u64, total: u64) -> f64 {
    (part as f64 / total as f64 * 10_000.0).round() / 100.0
}

impl BackendFacts {
    fn of(upstream: &Upstream, endpoint: Option<SocketAddr>) -> Self {
        let balance = match upstream.balance {
            Balance::RoundRobin => "round robin",
            Balance::Ewma => "EWMA",
            Balance::LeastConnections => "least connections",
            Balance::Random => "random",
            Balance::RandomTwo => "the less busy of two",
            Balance::Hash(_) => "consistent hash",
            Balance::Sticky(_) => "cookie affinity",
        };
        Self {
            name: upstream.backend.name().to_owned(),
            balance,
            endpoints: upstream.backend.addresses(),
            endpoint,
            why_empty: upstream.backend.why_empty(),
            health: upstream.backend.options().map(health::in_words).unwrap_or_default(),
        }
    }
}
