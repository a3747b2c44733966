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

use super::copies::estimate;
use crate::frontend::nginx::Directives;
use crate::objects::{Name, ServicePortRef};

#[derive(Debug)]
pub(crate) enum Policy {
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
        /// The file whose revocation lists replace those of the Secret.
        crl_file: Option<String>,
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
    /// The bytes that each rule copies from it. The rules of a host share some kinds.
    pub(crate) fn copied(&self) -> usize {
        match self {
            Self::AccessControl(..) | Self::Cors(_) | Self::Oidc(_) => 0,
            _ => estimate(self),
        }
    }

    /// Whether an Ingress may name it.
    pub(crate) fn is_for_ingresses(&self) -> bool {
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
pub(crate) struct RateLimit {
    pub(crate) key: Template,
    pub(crate) rate: Rate,
    pub(crate) status: StatusCode,
    pub(crate) is_dry_run: bool,
    /// The requests of all replicas count together.
    pub(crate) is_shared: bool,
    pub(crate) log_level: LogLevel,
    /// The requests that it counts, and whether it also counts those of no tier.
    pub(crate) tier: Option<(Condition, bool)>,
}

#[derive(Debug)]
pub(crate) struct Jwt {
    pub(crate) keys: Keys,
    pub(crate) token: Option<Variable>,
    pub(crate) realm: String,
    pub(crate) login_url: Option<String>,
}

impl Jwt {
    pub(crate) fn carrier(&self) -> Carrier {
        self.token.clone().map_or(Carrier::Bearer, |it| Carrier::Text(it.into()))
    }
}

#[derive(Debug)]
pub(crate) enum Keys {
    Secret(Name),
    /// A URL, how long its keys are kept, and how it is reached.
    Url(ProviderUrl, Duration, Peer),
}

/// TLS towards a backend, an auth service or an identity provider.
#[derive(Debug, Clone)]
pub(crate) struct Peer {
    pub(crate) verifies: bool,
    /// The Secret with its CAs, if they are not the system's.
    pub(crate) authorities: Option<Name>,
    pub(crate) depth: usize,
    pub(crate) name: Option<String>,
    pub(crate) sends_name: bool,
    /// The Secret with the proxy's own certificate.
    pub(crate) identity: Option<Name>,
    pub(crate) offer: TlsOffer,
}

#[derive(Debug)]
pub(crate) struct Oidc {
    pub(crate) endpoints: ProviderEndpoints,
    pub(crate) peer: Peer,
    pub(crate) client_id: String,
    pub(crate) secret: Option<Name>,
    pub(crate) scope: String,
    pub(crate) extra_query: String,
    pub(crate) callback: String,
    pub(crate) after_logout: String,
    pub(crate) passes_access_token: bool,
}

#[derive(Debug)]
pub(crate) struct ExternalAuth {
    pub(crate) service: ServicePortRef,
    pub(crate) path: String,
    pub(crate) peer: Option<Peer>,
    pub(crate) snippet: Option<Directives>,
    /// The path that is served in place of a 401, and the prefix that leads to the service.
    pub(crate) sign_in: Option<(Template, String)>,
}

#[derive(Debug, Clone)]
pub(crate) struct CorsHeaders {
    /// The headers that are the same for every origin.
    pub(crate) fixed: Arc<HeaderModifier>,
    /// The origins that are echoed, unless there is only one.
    pub(crate) echoed: Option<Arc<Cors>>,
}
