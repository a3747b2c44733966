//! The output of a front end, and merging it into the routing table.

use std::net::IpAddr;
use std::sync::Arc;

use hawsepipe_routing::filters::AddressSet;
use hawsepipe_routing::matching::{HostPattern, NameOrder};
use hawsepipe_routing::table::{
    ClientPolicy, HeadLimits, Listener, ListenerId, ListenerKind, ListenerProtocol, Router,
    Settings, Table, TlsServers, VirtualHost,
};

pub(crate) use super::guests::Guest;
use crate::finding::Finding;

/// What front ends have made of the objects.
#[derive(Debug)]
pub struct Contribution {
    /// `None` if the settings are rejected and none were ever accepted.
    pub(crate) routing: Option<Routing>,
    pub(crate) findings: Vec<Finding>,
}

/// The parts of a table.
#[derive(Debug, Clone)]
pub(crate) struct Routing {
    pub(crate) settings: Arc<Settings>,
    /// The HTTP and HTTPS ports.
    pub(crate) web_listeners: Vec<WebListener>,
    /// The listeners that are whole already: TCP and UDP services, and the ports of Gateways.
    pub(crate) further_listeners: Vec<Listener>,
    /// The Ingresses' hosts.
    pub(crate) hosts: HostIndex,
    /// The hosts that other front ends add to the HTTP and HTTPS ports.
    pub(crate) guests: Vec<Guest>,
    /// The local addresses that only Gateways are served on.
    pub(crate) reserved_addresses: Option<AddressSet>,
}

impl Routing {
    pub(crate) fn listener_ids(&self) -> impl Iterator<Item = ListenerId> {
        self.web_listeners
            .iter()
            .map(WebListener::id)
            .chain(self.further_listeners.iter().map(Listener::id))
    }
}

/// An HTTP or HTTPS listener, before [`merge`] gives it a router.
#[derive(Debug, Clone)]
pub(crate) struct WebListener {
    pub(crate) is_tls: bool,
    pub(crate) port: u16,
    pub(crate) public_port: Option<u16>,
    pub(crate) addresses: Arc<[IpAddr]>,
    pub(crate) clients: Arc<ClientPolicy>,
    /// The process cannot do without it.
    pub(crate) is_essential: bool,
    /// It serves the front end's [`HostIndex`].
    pub(crate) serves_all_hosts: bool,
    /// Hosts that only this listener has. They come before the index's.
    pub(crate) own_hosts: Vec<(HostPattern, Arc<VirtualHost>)>,
    pub(crate) own_catch_all: Option<Arc<VirtualHost>>,
}

impl WebListener {
    /// An essential listener that serves all hosts.
    pub(crate) fn new(
        is_tls: bool,
        port: u16,
        addresses: Arc<[IpAddr]>,
        clients: Arc<ClientPolicy>,
    ) -> Self {
        Self {
            is_tls,
            port,
            public_port: None,
            addresses,
            clients,
            is_essential: true,
            serves_all_hosts: true,
            own_hosts: Vec::new(),
            own_catch_all: None,
        }
    }

    fn id(&self) -> ListenerId {
        ListenerId::new(
            if self.is_tls { ListenerKind::Https } else { ListenerKind::Http },
            self.port,
        )
    }

    /// Its router, given that of all hosts.
    fn router(&self, all: &Arc<Router>) -> Arc<Router> {
        if self.serves_all_hosts && self.own_hosts.is_empty() {
            return Arc::clone(all);
        }
        let mut router = if self.serves_all_hosts {
            Router::clone(all)
        } else {
            Router::new(Arc::clone(self.own_catch_all.as_ref().unwrap_or(all.catch_all())))
        };
        // Of two with the same name the first counts, so it is set last.
        for (position, (name, host)) in self.own_hosts.iter().enumerate().rev() {
            let order = NameOrder { position, ..NameOrder::default() };
            router.set(name.clone(), order, Some(Arc::clone(host)));
        }
        Arc::new(router)
    }

    /// Its policy, with room for the heads of all its hosts. `listed` has room for the index's.
    fn widened_clients(&self, listed: HeadLimits) -> Arc<ClientPolicy> {
        let own = self.own_hosts.iter().map(|(_, host)| host).chain(&self.own_catch_all);
        let HeadLimits { max_line, max_head } =
            own.map(|host| host.head_limits).fold(listed, widest);
        let mut clients = Arc::clone(&self.clients);
        if (max_line, max_head) != (clients.limits.max_line, clients.limits.max_head) {
            let limits = &mut Arc::make_mut(&mut clients).limits;
            (limits.max_line, limits.max_head) = (max_line, max_head);
        }
        clients
    }
}

pub(crate) fn widest(a: HeadLimits, b: HeadLimits) -> HeadLimits {
    HeadLimits { max_line: a.max_line.max(b.max_line), max_head: a.max_head.max(b.max_head) }
}

/// Virtual hosts and certificates under their names. It shares with the last build's index all that
/// has not changed.
#[derive(Debug, Clone)]
pub(crate) struct HostIndex {
    pub(crate) router: Router,
    pub(crate) tls: TlsServers,
    /// The widest limits of any host.
    pub(crate) head_limits: HeadLimits,
    /// The hosts that only answer ACME challenges.
    pub(crate) challenged: Arc<[Arc<str>]>,
    /// The names whose host may differ from that in the last index.
    pub(crate) changed: Arc<[Arc<str>]>,
}

impl HostIndex {
    /// Whether it has `name`, or the same wildcard, for more than an ACME challenge.
    pub(crate) fn serves(&self, name: &str) -> bool {
        match name.strip_prefix('*') {
            Some(end) => *self.router.find(&format!("_{end}")).host.name == *name,
            None => self.router.has_exact(name) && self.challenged.iter().all(|it| **it != *name),
        }
    }
}

/// The result of a build.
#[derive(Debug)]
pub struct Built {
    /// The table; `None` if the settings are rejected and none were ever accepted.
    pub table: Option<Arc<Table>>,
    /// What is not honoured as written.
    pub findings: Vec<Finding>,
}

/// Makes the table. Its work does not depend on the number of hosts in the front end's index.
pub fn merge(contribution: Contribution) -> Built {
    Built { table: contribution.routing.map(table).map(Arc::new), findings: contribution.findings }
}

fn table(routing: Routing) -> Table {
    let HostIndex { router, tls, head_limits, challenged, .. } = routing.hosts;
    let (router, tls) = (Arc::new(router), Arc::new(tls));
    let web = routing.web_listeners.into_iter().map(|web| {
        let (mut router, mut tls) = (web.router(&router), Arc::clone(&tls));
        for guest in routing.guests.iter().filter(|guest| guest.listener == web.id()) {
            guest.join(
                Arc::make_mut(&mut router),
                web.is_tls.then(|| Arc::make_mut(&mut tls)),
                &challenged,
            );
        }
        Listener {
            own_address: None,
            port: web.port,
            public_port: web.public_port,
            clients: web.widened_clients(head_limits),
            addresses: web.addresses,
            is_essential: web.is_essential,
            protocol: if web.is_tls {
                ListenerProtocol::Tls(tls, router)
            } else {
                ListenerProtocol::Http(router)
            },
        }
    });
    Table::new(
        web.chain(routing.further_listeners).collect(),
        routing.settings,
        routing.reserved_addresses,
    )
}
