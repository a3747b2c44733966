//! A Policy, or the guard of an annotation, checked and typed. Its Secrets are read later.

use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::credentials::{Carrier, ProviderEndpoints, ProviderUrl};
use hawsepipe_routing::filters::{Cors, HeaderModifier, Rate, Verdict};
use hawsepipe_routing::log_level::LogLevel;
use hawsepipe_routing::matching::Condition;
use hawsepipe_routing::template::{Template, Variable};
use hawsepipe_routing::tls::{TlsOffer, Verification};
use http::StatusCode;
use ipnet::IpNet;

use crate::frontend::nginx::Directives;
use crate::objects::{Name, ServicePortRef};

#[derive(Debug)]
pub(super) enum Policy {
    AccessControl(Verdict, Vec<IpNet>),
    RateLimit(RateLimit),
    BasicAuth {
        secret: Name,
        realm: String,
    },
    ApiKey {
        secret: Name,
        key: Template,
    },
    Jwt(Jwt),
    Oidc(Box<Oidc>),
    IngressMtls {
        secret: Name,
        mode: Verification,
        depth: usize,
    },
    EgressMtls(Peer),
    ExternalAuth(Box<ExternalAuth>),
    Cors(CorsHeaders),
    /// The cache, or a firewall that is not enabled. Requests are served without it.
    Idle,
    /// A protection that cannot be applied.
    Closed,
}

impl Policy {
    /// Whether an Ingress may name it.
    pub(super) fn is_for_ingresses(&self) -> bool {
        !matches!(
            self,
            Self::RateLimit(_)
                | Self::BasicAuth { .. }
                | Self::ApiKey { .. }
                | Self::Jwt(_)
                | Self::Oidc(_)
        )
    }
}

#[derive(Debug, Clone)]
pub(super) struct RateLimit {
    pub(super) key: Template,
    pub(super) rate: Rate,
    pub(super) status: StatusCode,
    pub(super) is_dry_run: bool,
    pub(super) log_level: LogLevel,
    /// The requests that it counts, and whether it also counts those of no tier.
    pub(super) tier: Option<(Condition, bool)>,
}

#[derive(Debug)]
pub(super) struct Jwt {
    pub(super) keys: Keys,
    pub(super) token: Option<Variable>,
    pub(super) realm: String,
    pub(super) login_url: Option<String>,
}

impl Jwt {
    pub(super) fn carrier(&self) -> Carrier {
        self.token.clone().map_or(Carrier::Bearer, |it| Carrier::Text(it.into()))
    }
}

#[derive(Debug)]
pub(super) enum Keys {
    Secret(Name),
    /// A URL, how long its keys are kept, and how it is reached.
    Url(ProviderUrl, Duration, Peer),
}

/// TLS towards a backend, an auth service or an identity provider.
#[derive(Debug, Clone)]
pub(super) struct Peer {
    pub(super) verifies: bool,
    /// The Secret with its CAs, if they are not the system's.
    pub(super) authorities: Option<Name>,
    pub(super) depth: usize,
    pub(super) name: Option<String>,
    pub(super) sends_name: bool,
    /// The Secret with the proxy's own certificate.
    pub(super) identity: Option<Name>,
    pub(super) offer: TlsOffer,
}

#[derive(Debug)]
pub(super) struct Oidc {
    pub(super) endpoints: ProviderEndpoints,
    pub(super) peer: Peer,
    pub(super) client_id: String,
    pub(super) secret: Option<Name>,
    pub(super) scope: String,
    pub(super) extra_query: String,
    pub(super) callback: String,
    pub(super) after_logout: String,
    pub(super) passes_access_token: bool,
}

#[derive(Debug)]
pub(super) struct ExternalAuth {
    pub(super) service: ServicePortRef,
    pub(super) path: String,
    pub(super) peer: Option<Peer>,
    pub(super) snippet: Option<Directives>,
    /// The path that is served in place of a 401, and the prefix that leads to the service.
    pub(super) sign_in: Option<(Template, String)>,
}

#[derive(Debug, Clone)]
pub(super) struct CorsHeaders {
    /// The headers that are the same for every origin.
    pub(super) fixed: Arc<HeaderModifier>,
    /// The origins that are echoed, unless there is only one.
    pub(super) echoed: Option<Arc<Cors>>,
}
