//! The ports and `server` blocks that the settings' snippets add.

use std::sync::Arc;

use hawsepipe_routing::table::{ClientPolicy, VirtualHost};

use super::{Global, scripted};
use crate::finding::Findings;
use crate::frontend::contribution::WebListener;
use crate::frontend::ingress::host::Context;
use crate::frontend::ingress::lower::{self, HostFeatures, Lowering};
use crate::nginx::{Level, Listen, Server};
use crate::options::Options;

/// A `server` block on one of its listeners, both by position.
#[derive(Debug)]
pub(crate) struct Placement {
    listener: usize,
    server: usize,
    is_default: bool,
}

/// Adds a listener for each new port that a `listen` names. `clients` gives its policy, without and
/// with the PROXY protocol.
pub(crate) fn open_ports(
    global: &Global,
    listeners: &mut Vec<WebListener>,
    clients: [&Arc<ClientPolicy>; 2],
    options: &Options,
    findings: &mut Findings,
) -> Vec<Placement> {
    let mut open = |field, listen: &Listen, listeners: &mut Vec<WebListener>| {
        let [direct, proxied] = clients;
        let clients = if listen.expects_proxy_header { proxied } else { direct };
        let complain = |cause| findings.ignore(field, &format!("listen {}", listen.address), cause);
        find_or_add(listen, listeners, clients, options).map_err(complain).ok()
    };
    for listen in &global.inner.listens {
        if let Some(listener) =
            open("server-snippet", listen, listeners).and_then(|it| listeners.get_mut(it))
        {
            listener.serves_all_hosts = true;
        }
    }
    let mut placements = Vec::new();
    for (server, Server { listens, .. }) in global.servers.iter().enumerate() {
        for listen in listens {
            let listener = open("http-snippet", listen, listeners);
            placements.extend(listener.map(|listener| Placement {
                listener,
                server,
                is_default: listen.is_default,
            }));
        }
    }
    placements
}

fn find_or_add(
    listen: &Listen,
    listeners: &mut Vec<WebListener>,
    clients: &Arc<ClientPolicy>,
    options: &Options,
) -> Result<usize, &'static str> {
    let (address, port) = (listen.address.ip(), listen.address.port());
    if options.own_ports().any(|own| own == port) {
        return Err("asks for one of the controller's own ports");
    }
    let Some((position, known)) = listeners.iter_mut().enumerate().find(|(_, it)| it.port == port)
    else {
        let listener = WebListener::new(listen.is_tls, port, [address].into(), Arc::clone(clients));
        listeners.push(WebListener { is_essential: false, serves_all_hosts: false, ..listener });
        return Ok(listeners.len() - 1);
    };
    // All servers of a port share its addresses, so none may get more of them than it asked for.
    let is_alike = |other: &std::net::IpAddr| {
        *other == address
            || (other.is_unspecified() && address.is_unspecified())
            || (other.is_loopback() && address.is_loopback())
    };
    if listen.is_tls && !known.is_tls {
        return Err("asks for TLS on a port that has plain HTTP");
    } else if !(known.addresses.iter().all(is_alike)
        || (known.is_essential && address.is_unspecified()))
    {
        return Err("names a port that is already open on other addresses");
    }
    if !known.is_essential && !known.addresses.contains(&address) {
        known.addresses = known.addresses.iter().copied().chain([address]).collect();
    }
    Ok(position)
}

/// The HTTP and HTTPS listeners, each with the hosts of its `server` blocks.
pub(crate) fn web_listeners(context: &mut Context<'_>) -> Vec<WebListener> {
    let config = context.config;
    let mut listeners = config.listening.web.clone();
    let servers = config.snippets.servers.iter();
    let hosts: Vec<_> = servers.map(|server| (server, Arc::new(host(server, context)))).collect();
    // A port's default is its first `default_server`, or else its first server.
    let placements = &config.listening.placements;
    for placement in placements.iter().filter(|it| it.is_default).chain(placements) {
        let Some((listener, (server, host))) =
            listeners.get_mut(placement.listener).zip(hosts.get(placement.server))
        else {
            continue;
        };
        listener
            .own_hosts
            .extend(server.names.iter().map(|(_, name)| (name.clone(), Arc::clone(host))));
        if !listener.serves_all_hosts {
            listener.own_catch_all.get_or_insert_with(|| Arc::clone(host));
        }
    }
    listeners
}

fn host(server: &Server, context: &mut Context<'_>) -> VirtualHost {
    let config = context.config;
    let level = server.level.clone().unwrap_or_default();
    let level = config.snippets.all_hosts.iter().fold(level, Level::within);
    let lowering = Lowering { config, host_level: Some(&level), host_client_auth: None };
    let bare = scripted::outside_ingresses(context, None, level.names_backend);
    let features = HostFeatures {
        is_closed: server.level.is_none(),
        name_patterns: server
            .names
            .iter()
            .filter_map(|(_, name)| name.pattern())
            .cloned()
            .collect(),
        ..HostFeatures::default()
    };
    let name =
        server.names.first().map_or(VirtualHost::CATCH_ALL.into(), |(name, _)| Arc::clone(name));
    let fallback = Arc::new(lowering.rule(&scripted::unmatched(&level, &bare)));
    let locations = lowering.locations(&scripted::locations(&level.locations, &level, &bare));
    VirtualHost { locations, ..lowering.host(name, features, lower::only(fallback)) }
}
