//! Where a URL or an external name may lead: the one defence against server-side request forgery
//! (SSRF). Auth services, mirrors and ExternalName Services are all checked after DNS resolution.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::template::{Part, Template};

/// The services from which clouds hand out a machine's or a pod's credentials.
const METADATA: [IpAddr; 6] = [
    IpAddr::V4(Ipv4Addr::new(169, 254, 169, 254)),
    IpAddr::V4(Ipv4Addr::new(169, 254, 170, 2)),
    IpAddr::V4(Ipv4Addr::new(169, 254, 170, 23)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
];

/// Who wrote a URL or a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Author {
    /// Whoever runs the proxy. Their URLs may lead to loopback, where a sidecar listens.
    Operator,
    /// Anyone who can write a routing object, such as an Ingress.
    Tenant,
}

/// Where the proxy sends a subrequest: a request of its own, beside the one to the backend.
#[derive(Debug, Clone)]
pub struct SubrequestUrl {
    /// An `http` or `https` URL.
    pub template: Template,
    /// Who chose its host.
    pub author: Author,
    /// The URL's host is built from the request's Host. To prevent SSRF, the URL is used only if
    /// that Host is in a configured domain.
    pub follows_host: bool,
}

impl SubrequestUrl {
    /// Whether the subrequest goes over TLS.
    pub fn is_https(&self) -> bool {
        matches!(self.template.parts(), [Part::Text(start), ..] if start.starts_with("https"))
    }
}

/// The operator's rules for the proxy's outgoing connections.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Egress {
    /// The loopback and link-local addresses that tenants may reach.
    pub allowed: Vec<SocketAddr>,
    /// The process's admin ports, which nobody's URL may reach on loopback.
    pub admin_ports: Vec<u16>,
}

impl Egress {
    /// Whether what `author` wrote may lead to `target`. `own_ports` are traffic ports of the proxy
    /// itself that may be reached on loopback, as an auth service behind `$host` needs.
    pub fn permits(&self, target: SocketAddr, author: Author, own_ports: &[u16]) -> bool {
        let (ip, port) = (target.ip().to_canonical(), target.port());
        let is_listed = || self.allowed.contains(&SocketAddr::new(ip, port));
        let is_link_local = match ip {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        };
        if ip.is_unspecified() || ip.is_multicast() || METADATA.contains(&ip) {
            false
        } else if ip.is_loopback() {
            !self.admin_ports.contains(&port)
                && (author == Author::Operator || own_ports.contains(&port) || is_listed())
        } else {
            !is_link_local || is_listed()
        }
    }
}

/// The address that `host` stands for without asking DNS: a literal, or `localhost` (RFC 6761).
pub fn known_address(host: &str) -> Option<IpAddr> {
    let last_label = host.trim_end_matches('.').rsplit('.').next()?;
    let is_localhost = last_label.eq_ignore_ascii_case("localhost");
    host.trim_matches(['[', ']']).parse().ok().or(is_localhost.then(|| Ipv4Addr::LOCALHOST.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_operator_opens_the_node_and_nobody_the_metadata_services() {
        let listed = ["127.0.0.1:4180", "169.254.20.10:53", "169.254.169.254:80", "[::1]:10254"];
        let allowed = listed.map(|address| address.parse().unwrap()).into();
        let egress = Egress { allowed, admin_ports: vec![10254] };
        for (target, for_tenant, for_operator) in [
            ("10.0.0.1:10254", true, true),
            ("[2001:db8::1]:80", true, true),
            ("127.0.0.1:4180", true, true),
            ("[::ffff:127.0.0.1]:4180", true, true),
            ("127.0.0.1:443", true, true),
            ("169.254.20.10:53", true, true),
            ("127.0.0.1:9090", false, true),
            ("127.0.0.2:4180", false, true),
            ("[::ffff:127.0.0.1]:9090", false, true),
            ("[::1]:9090", false, true),
            ("[::1]:10254", false, false),
            ("127.0.0.9:10254", false, false),
            ("169.254.20.10:80", false, false),
            ("[fe80::1]:443", false, false),
            ("169.254.169.254:80", false, false),
            ("100.100.100.200:80", false, false),
            ("[fd00:ec2::254]:80", false, false),
            ("0.0.0.0:443", false, false),
            ("[::]:443", false, false),
        ] {
            let permits = |author| egress.permits(target.parse().unwrap(), author, &[443]);
            let verdicts = [Author::Tenant, Author::Operator].map(permits);
            assert_eq!(verdicts, [for_tenant, for_operator], "{target}");
        }
    }
}
