//! What the status page shows of a table. It is searched, sorted and cut short here, so that the
//! answer stays small however large the table is.

mod backends;
mod canaries;
mod certificates;
mod f5;
mod findings;
mod gateways;
mod replies;
mod resources;
mod routes;
mod search;
mod streams;

use hawsepipe_routing::table::ListenerId;
use serde_json::{Value, json};

use self::backends::BackendIndex;
use self::findings::FindingIndex;
use self::search::Search;
use super::inspection::Inspection;
use crate::frontend::ingress::host::BuiltHost;
use crate::objects::Kind;

/// The rows of a list, and of one that the reader has expanded.
const ROWS: usize = 25;
const EXPANDED_ROWS: usize = 1000;

/// What the reader of the status page asks for.
#[derive(Debug, Default)]
pub struct OverviewRequest {
    /// The text of the search box.
    pub search: String,
    /// The lists to be given at length: by name, such as `routes`, or by a backend's `key`.
    pub expanded: Vec<String>,
    /// The listeners whose ports are open.
    pub open_listeners: Vec<ListenerId>,
}

/// What each list is made from.
struct Overview<'a> {
    inspection: &'a Inspection<'a>,
    request: &'a OverviewRequest,
    search: Search<'a>,
    /// All hosts, by name.
    hosts: Vec<&'a BuiltHost>,
    backends: BackendIndex,
    findings: FindingIndex<'a>,
}

impl Inspection<'_> {
    /// The Gateways, routes, canaries, TCP and UDP services, certificates and findings that match the search.
    pub fn overview(&self, request: &OverviewRequest) -> Value {
        let mut hosts: Vec<_> = self.builder.hosts.values().collect();
        hosts.sort_unstable_by_key(|built| &built.name);
        let overview = Overview {
            inspection: self,
            request,
            search: Search::new(&request.search, self),
            hosts,
            backends: BackendIndex::new(&self.builder.backends),
            findings: FindingIndex::new(self),
        };
        let of_ingresses = overview.hosts.iter().map(|built| &built.host);
        let gateways = self.front_ends.gateway.gateways.values();
        let all = of_ingresses.chain(gateways.flat_map(|it| it.hosts().map(|(_, host)| host)));
        let f5 = &self.front_ends.f5;
        let all = all.map(|it| &**it).chain(f5.sites().map(|it| it.host));
        let names: foldhash::HashSet<_> =
            all.filter(|it| !it.is_catch_all()).map(|it| &it.name).collect();
        json!({
            "ingresses": self.builder.ingresses.len() + f5.count(&[Kind::Ingress]),
            "resources": self.front_ends.gateway.routes.len() + f5.count(&[Kind::VirtualServer, Kind::VirtualServerRoute, Kind::TransportServer]),
            "hosts": names.len(),
            "has_gateways": !self.front_ends.gateway.gateways.is_empty(),
            "gateways": overview.gateways(),
            "routes": overview.routes(),
            "canaries": overview.canaries(),
            "streams": overview.streams(),
            "certificates": overview.certificates(),
            "findings": overview.findings(),
        })
    }
}

impl Overview<'_> {
    fn is_expanded(&self, key: &str) -> bool {
        self.request.expanded.iter().any(|expanded| expanded == key)
    }

    /// The list called `name`: its length, how many of its items need attention, and its first rows.
    fn list<T>(
        &self,
        name: &str,
        all: &[T],
        needs_attention: impl Fn(&T) -> bool,
        row: impl FnMut(&T) -> Value,
    ) -> Value {
        let most = if self.is_expanded(name) { EXPANDED_ROWS } else { ROWS };
        json!({
            "count": all.len(),
            "failing": all.iter().filter(|item| needs_attention(item)).count(),
            "rows": all.iter().take(most).map(row).collect::<Value>(),
        })
    }
}
