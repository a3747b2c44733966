//! The syntax of the flags that say where Gateways are served.

use hawsepipe_controller::declared::syntax::{Checks, Invalid, List, Port, Range, Syntax};
use hawsepipe_controller::{AddressRange, ServiceType};

/// The type of a Service.
pub(crate) struct ServiceTypeName;

impl Syntax for ServiceTypeName {
    type Value = ServiceType;
    const NAME: &str = "`ClusterIP`, `NodePort`, `LoadBalancer`";

    fn parse(text: &str, _: Checks) -> Result<ServiceType, Invalid> {
        match text.to_ascii_lowercase().as_str() {
            "clusterip" => Ok(ServiceType::ClusterIP),
            "nodeport" => Ok(ServiceType::NodePort),
            "loadbalancer" => Ok(ServiceType::LoadBalancer),
            _ => Err(Invalid::not_a("ClusterIP, NodePort or LoadBalancer")),
        }
    }
}

/// `FIRST-LAST`.
pub(crate) struct PortRange;

impl Syntax for PortRange {
    type Value = (u16, u16);
    const NAME: &str = "FIRST-LAST";

    fn parse(text: &str, checks: Checks) -> Result<Self::Value, Invalid> {
        let port = |text: &str| Port::parse(text.trim(), checks).ok().filter(|&port| port > 0);
        let range =
            text.split_once('-').and_then(|(first, last)| Some((port(first)?, port(last)?)));
        range
            .filter(|(first, last)| first <= last)
            .ok_or_else(|| Invalid::not_a("a range of ports, such as 20000-29999"))
    }
}

/// Comma-separated addresses or CIDRs, each with the namespaces that may use it.
pub(crate) struct AddressPool;

impl Syntax for AddressPool {
    type Value = Vec<AddressRange>;
    const NAME: &str = "CIDR[=NAMESPACE+NAMESPACE], ...";

    fn parse(text: &str, checks: Checks) -> Result<Self::Value, Invalid> {
        let item = |text: &String| {
            let (range, names) =
                text.split_once('=').map_or((&**text, None), |(a, b)| (a, Some(b)));
            let names = names.into_iter().flat_map(|names| names.split('+'));
            let namespaces: Vec<_> = names.map(|name| name.trim().to_owned()).collect();
            if namespaces.iter().any(String::is_empty) {
                return Err(Invalid::new(format!("has {text:?}, which lacks a namespace")));
            }
            Ok(AddressRange { range: Range::parse(range.trim(), checks)?, namespaces })
        };
        List::parse(text, checks)?.iter().map(item).collect()
    }
}
