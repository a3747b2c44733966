//! One listener of a Gateway or a ListenerSet, by itself.

use std::sync::Arc;

use hawsepipe_routing::table::ListenerKind;
use hawsepipe_routing::tls::{CertificateRequest, ClientAuth, NamedKey, ServerTls, Verification};

use super::attached::Attached;
use super::conflicts::Scope;
use super::problem::Problem;
use super::references::{Namespaces, References};
use crate::frontend::delegations::NOT_DELEGATED;
use crate::frontend::ingress::config::Config;
use crate::frontend::ingress::prepare::is_host;
use crate::objects::certificate::Certificate;
use crate::objects::gateway::{ClientValidation, ListenerSpec, Text, choose, kind_among};
use crate::objects::{Kind, ObjectRef};
use crate::status::PortKey;

/// The key in `tls.options` by which a listener without a usable certificate shows the default one.
pub(crate) const DEFAULT_CERTIFICATE: &str = "hawsepipe.io/default-certificate";

/// What a listener speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    Http,
    Https,
    /// TLS that a backend terminates.
    Passthrough,
    /// TLS that the proxy terminates, around any bytes.
    Terminate,
    Tcp,
    Udp,
}

impl Protocol {
    fn of(spec: &ListenerSpec) -> Result<Self, Problem> {
        let all = [
            ("HTTP", Self::Http),
            ("HTTPS", Self::Https),
            ("TLS", Self::Terminate),
            ("TCP", Self::Tcp),
            ("UDP", Self::Udp),
        ];
        let protocol = choose(Some(&spec.protocol), &all).ok_or_else(|| {
            Problem::new(
                "UnsupportedProtocol",
                "protocol",
                &spec.protocol,
                "is not HTTP, HTTPS, TLS, TCP or UDP",
            )
        })?;
        let mode = spec.tls.mode.as_deref();
        match (protocol, choose(mode, &[("Terminate", false), ("Passthrough", true)])) {
            (Self::Terminate, Some(true)) => Ok(Self::Passthrough),
            (_, Some(false)) => Ok(protocol),
            _ => Err(Problem::unsupported(
                "tls.mode",
                mode.unwrap_or_default(),
                "does not fit the protocol",
            )),
        }
    }

    fn route_kinds(self) -> &'static [Kind] {
        match self {
            Self::Http | Self::Https => &[Kind::HTTPRoute, Kind::GRPCRoute],
            Self::Passthrough | Self::Terminate => &[Kind::TLSRoute],
            Self::Tcp => &[Kind::TCPRoute],
            Self::Udp => &[Kind::UDPRoute],
        }
    }

    /// The kind of the table's listener. Protocols of one kind can share a port.
    pub(crate) fn listener_kind(self) -> ListenerKind {
        match self {
            Self::Http => ListenerKind::Http,
            Self::Https | Self::Passthrough | Self::Terminate => ListenerKind::Https,
            Self::Tcp => ListenerKind::Tcp,
            Self::Udp => ListenerKind::Udp,
        }
    }
}

/// How a port checks client certificates.
#[derive(Debug, Clone, Default)]
pub(super) struct ClientCheck {
    /// `None` if there is no usable CA.
    auth: Option<Arc<ClientAuth>>,
    problems: Vec<Problem>,
}

impl ClientCheck {
    pub(super) fn of(spec: &ClientValidation, references: &mut References<'_>) -> Self {
        let (trust, problems) =
            references.authorities(&spec.ca_certificate_refs, "InvalidCACertificateKind");
        let mode = if is_insecure(spec) { Verification::Advisory } else { Verification::Required };
        let auth = trust.map(|trust| ClientAuth {
            trust,
            mode,
            depth: usize::MAX,
            error_page: None,
            passes_certificate: false,
            subject: None,
        });
        Self { auth: auth.map(Arc::new), problems }
    }
}

/// Whether clients without a valid certificate are let in. An unknown mode lets none in.
pub(super) fn is_insecure(spec: &ClientValidation) -> bool {
    spec.mode.as_deref().is_some_and(|mode| mode.eq_ignore_ascii_case("AllowInsecureFallback"))
}

#[derive(Debug)]
pub(crate) struct Listener {
    /// The Gateway or ListenerSet that declares it.
    pub(crate) owner: ObjectRef,
    pub(crate) name: Text,
    pub(crate) port: u16,
    /// `None` if it is not supported.
    pub(crate) protocol: Option<Protocol>,
    /// In lower case; empty for all hosts.
    pub(crate) hostname: Arc<str>,
    pub(super) namespaces: Namespaces,
    /// The kinds of routes that may attach.
    pub(super) kinds: Vec<Kind>,
    /// Why it is not accepted.
    pub(super) refusal: Option<Problem>,
    pub(super) is_conflicted: bool,
    /// It holds its host name on its port, even if it cannot serve, so that its requests never go to
    /// a wider listener.
    pub(super) holds_name: bool,
    pub(super) unresolved: Vec<Problem>,
    /// Present if it terminates TLS, and can.
    pub(super) tls: Option<Arc<ServerTls>>,
    pub(crate) certificates: Vec<Arc<Certificate>>,
    pub(super) client_auth: Option<Arc<ClientAuth>>,
    /// The entries of its `tls.options` that have no effect.
    pub(super) unknown_options: Vec<(String, String)>,
    pub(super) attached: Attached,
}

impl Listener {
    /// `references` are those of its owner, and `check` is that of its port.
    pub(super) fn of(
        spec: &ListenerSpec,
        check: Option<&ClientCheck>,
        references: &mut References<'_>,
        config: &Config,
    ) -> Self {
        let protocol = Protocol::of(spec);
        let has_hosts = !matches!(protocol, Ok(Protocol::Tcp | Protocol::Udp));
        let hostname =
            spec.hostname.as_deref().filter(|_| has_hosts).unwrap_or_default().to_ascii_lowercase();
        let namespaces = Namespaces::of(&spec.allowed_routes.namespaces, Namespaces::Same);
        let misplaced = protocol.as_ref().err().cloned().or_else(|| {
            check_place(spec, has_hosts.then_some(&hostname), &references.from, config).err()
        });
        let (holds_name, refusal) =
            (misplaced.is_none(), misplaced.or(namespaces.as_ref().err().cloned()));
        let hostname = Arc::<str>::from(hostname);
        let scope = if config.delegations.is_empty() {
            Scope::Route
        } else {
            Scope::Name(Arc::clone(&hostname))
        };
        let unknown_options = spec.tls.options.iter().filter(|it| it.0 != DEFAULT_CERTIFICATE);
        let mut listener = Self {
            owner: references.from.clone(),
            name: spec.name.clone(),
            port: spec.port,
            protocol: protocol.ok(),
            hostname,
            namespaces: namespaces.unwrap_or(Namespaces::None),
            kinds: Vec::new(),
            holds_name,
            refusal,
            is_conflicted: false,
            unresolved: Vec::new(),
            tls: None,
            certificates: Vec::new(),
            client_auth: None,
            unknown_options: unknown_options.map(|(key, it)| (key.clone(), it.clone())).collect(),
            attached: Attached::new(scope),
        };
        if listener.terminates_tls() {
            let check = check.filter(|_| listener.protocol == Some(Protocol::Https));
            listener.load_tls(spec, check, references, config);
        }
        listener.read_kinds(spec);
        listener
    }

    fn read_kinds(&mut self, spec: &ListenerSpec) {
        let possible = self.protocol.map_or(&[][..], Protocol::route_kinds);
        if spec.allowed_routes.kinds.is_empty() {
            self.kinds = possible.into();
        }
        for wanted in &spec.allowed_routes.kinds {
            match kind_among(wanted.group.as_deref(), Some(&wanted.kind), possible) {
                Some(kind) if self.kinds.contains(&kind) => {}
                Some(kind) => self.kinds.push(kind),
                None => self.unresolved.push(Problem::new(
                    "InvalidRouteKinds",
                    "allowedRoutes.kinds",
                    &wanted.kind,
                    "is no kind of route for this protocol",
                )),
            }
        }
    }

    fn load_tls(
        &mut self,
        spec: &ListenerSpec,
        check: Option<&ClientCheck>,
        references: &mut References<'_>,
        config: &Config,
    ) {
        const FIELD: &str = "certificateRefs";
        const REASON: &str = "InvalidCertificateRef";
        for reference in &spec.tls.certificate_refs {
            match references.certificate(FIELD, reference, REASON) {
                Ok(certificate) => self.certificates.push(certificate),
                Err(problem) => self.unresolved.push(problem),
            }
        }
        if spec
            .tls
            .options
            .get(DEFAULT_CERTIFICATE)
            .is_some_and(|it| it.eq_ignore_ascii_case("true"))
        {
            if self.certificates.is_empty() {
                self.certificates.push(Arc::clone(&config.default_certificate));
            }
        } else if spec.tls.certificate_refs.is_empty() {
            self.unresolved.push(Problem::new(REASON, FIELD, "", "is empty"));
        }
        if let Some(check) = check {
            self.unresolved.extend_from_slice(&check.problems);
            self.client_auth.clone_from(&check.auth);
            if check.auth.is_none() {
                let cause = "has no usable CA to check clients by";
                let problem =
                    Problem::new("NoValidCACertificate", "tls.frontend", self.port, cause);
                self.refusal.get_or_insert(problem);
                return;
            }
        }
        let named = |it: &Arc<Certificate>| NamedKey {
            names: it.names.clone().into(),
            key: Arc::clone(&it.key),
        };
        let certificate_request = self.client_auth.as_ref().map(|auth| {
            let required = (auth.mode == Verification::Required).then(|| Arc::clone(&auth.trust));
            CertificateRequest { authorities: auth.trust.subjects(), required }
        });
        self.tls = (!self.certificates.is_empty()).then(|| {
            Arc::new(ServerTls {
                offer: config.server_tls.offer.clone(),
                certificate_request,
                is_refused: false,
                certificates: self.certificates.iter().map(named).collect(),
            })
        });
    }

    fn terminates_tls(&self) -> bool {
        matches!(self.protocol, Some(Protocol::Https | Protocol::Terminate))
    }

    pub(crate) fn port_key(&self) -> PortKey {
        PortKey { number: self.port, is_udp: self.protocol == Some(Protocol::Udp) }
    }

    /// Why it serves nothing even if its port is open.
    pub(super) fn fault(&self) -> Option<Problem> {
        let is_broken = self.kinds.is_empty() || (self.terminates_tls() && self.tls.is_none());
        match &self.refusal {
            Some(conflict) if self.is_conflicted => Some(conflict.clone()),
            refusal => {
                let fault = refusal.as_ref().or(self.unresolved.first().filter(|_| is_broken));
                fault.map(|problem| problem.as_reason("Invalid"))
            }
        }
    }

    /// Why it cannot share its port with `other`, if it cannot.
    pub(super) fn conflict_with(&self, other: &Self) -> Option<Problem> {
        let (own, theirs) = (self.protocol?, other.protocol?);
        let is_distinct =
            own.listener_kind() == theirs.listener_kind() && self.hostname != other.hostname;
        if self.port_key() != other.port_key() || is_distinct {
            return None;
        }
        let cause = format!("conflicts with the listener {} of {}", other.name, other.owner.name);
        Some(
            if own.route_kinds() == theirs.route_kinds()
                && own.listener_kind() == theirs.listener_kind()
            {
                Problem::new("HostnameConflict", "hostname", &self.hostname, cause)
            } else {
                Problem::new("ProtocolConflict", "port", self.port, cause)
            },
        )
    }
}

/// Checks a listener's port, and its `hostname` if its protocol has hosts.
fn check_place(
    spec: &ListenerSpec,
    hostname: Option<&String>,
    owner: &ObjectRef,
    config: &Config,
) -> Result<(), Problem> {
    if spec.port == 0 {
        return Err(Problem::new("PortUnavailable", "port", 0, "is not a port"));
    }
    let Some(hostname) = hostname else { return Ok(()) };
    if !is_host(hostname) {
        return Err(Problem::unsupported("hostname", hostname, "is not a host name"));
    }
    // A listener takes its names from all wider ones, so a wildcard must not cover another's name.
    let (delegations, namespace) = (&config.delegations, owner.name.namespace());
    let is_own = delegations.permits(hostname, namespace)
        && delegations.foreign_within(hostname, &[namespace]).next().is_none();
    if owner.kind == Kind::ListenerSet && !is_own {
        return Err(Problem::new("HostnameNotDelegated", "hostname", hostname, NOT_DELEGATED));
    }
    Ok(())
}
