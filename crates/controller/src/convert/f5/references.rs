//! The Services and Secrets that F5's objects name.

use std::collections::BTreeMap;

use crate::Options;
use crate::frontend::f5::Builder;
use crate::frontend::f5::model::{Action, Content, Document, Host, Route};
use crate::frontend::f5::policy::{Jwt, Keys, Policy};
use crate::frontend::f5::secret_types::{API_KEY, CA, HTPASSWD, JWK, TLS};
use crate::objects::{Name, ServicePortRef};

fn hosts(document: &Document) -> &[Host] {
    if let Content::Hosts(_, hosts) = &document.content { hosts } else { &[] }
}

fn routes(document: &Document) -> impl Iterator<Item = &Route> {
    let own = hosts(document).iter().flat_map(|host| host.routes.iter().chain(&host.fallback));
    own.chain(if let Content::Subroutes(.., routes) = &document.content { &**routes } else { &[] })
}

fn policies(document: &Document) -> impl Iterator<Item = &Policy> {
    let scopes =
        hosts(document).iter().map(|it| &it.scope).chain(routes(document).map(|it| &it.scope));
    let own = if let Content::Policy(policy) = &document.content { policy.as_ref() } else { None };
    scopes.flat_map(|it| &it.own_policies).chain(own).map(|it| &**it)
}

pub(in crate::convert) fn backends(builder: &Builder) -> impl Iterator<Item = &ServicePortRef> {
    let actions =
        builder.documents().flat_map(routes).flat_map(|it| &it.choices).flat_map(|it| &it.shares);
    let of_routes = actions.filter_map(|(_, action)| match action {
        Action::Proxy(upstream, _) => Some(&upstream.endpoints),
        Action::Reply(..) => None,
    });
    let of_streams = builder.documents().filter_map(|it| match &it.content {
        Content::Transport(transport) => transport.endpoints.as_ref(),
        _ => None,
    });
    of_routes.chain(of_streams).flat_map(|it| it.backup.iter().chain([&it.target]))
}

/// Each Secret, with the type that it must have and the hosts that it is a certificate for.
pub(in crate::convert) fn secrets(
    builder: &Builder,
    options: &Options,
) -> BTreeMap<Name, (&'static str, Vec<String>)> {
    let mut all = BTreeMap::new();
    for host in builder.documents().flat_map(hosts) {
        if let Some(secret) = host.tls.secret(options) {
            let (_, names) = all.entry(secret.clone()).or_insert((TLS, Vec::new()));
            names.extend((!host.name.is_empty()).then(|| host.name.to_string()));
        }
    }
    for policy in builder.documents().flat_map(policies) {
        let named = match policy {
            Policy::BasicAuth { secret, .. } => vec![(Some(secret), HTPASSWD)],
            Policy::ApiKey { secret, .. } => vec![(Some(secret), API_KEY)],
            Policy::Jwt(Jwt { keys: Keys::Secret(secret), .. }) => {
                vec![(Some(secret), JWK)]
            }
            Policy::Jwt(Jwt { keys: Keys::Url(.., peer), .. }) | Policy::EgressMtls(peer) => {
                vec![(peer.authorities.as_ref(), CA), (peer.identity.as_ref(), TLS)]
            }
            Policy::IngressMtls { secret, .. } => vec![(Some(secret), CA)],
            _ => Vec::new(),
        };
        for (secret, kind) in named.into_iter().filter_map(|(it, kind)| Some((it?, kind))) {
            all.entry(secret.clone()).or_insert((kind, Vec::new()));
        }
    }
    all
}
