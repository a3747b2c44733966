//! The addresses of the names in tenants' URLs.

use std::cell::{OnceCell, RefCell};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hickory_resolver::TokioResolver;
use hickory_resolver::config::LookupIpStrategy;

/// How long an answer is used, as in ingress-nginx.
const VALID: Duration = Duration::from_secs(30);
/// How much longer it is used each time DNS fails.
const GRACE: Duration = Duration::from_secs(2);
/// A name can come from a request, so there can be any number of them.
const MAX_NAMES: usize = 1024;

/// When it ends, and the addresses.
type Answer = (Instant, Vec<IpAddr>);

/// One worker's resolver. It is made when it is first needed.
#[derive(Default)]
pub(crate) struct Resolver {
    dns: OnceCell<io::Result<TokioResolver>>,
    answers: RefCell<HashMap<Box<str>, Answer>>,
}

impl Resolver {
    /// The addresses of `host` that may be connected to, in random order.
    pub(super) async fn resolve(
        &self,
        host: &str,
        port: u16,
        admin_ports: &[u16],
    ) -> io::Result<Vec<SocketAddr>> {
        let found = match host.trim_matches(['[', ']']).parse() {
            Ok(literal) => vec![literal],
            Err(_) => self.look_up(host).await?,
        };
        let found = found.into_iter().map(|ip| SocketAddr::new(ip.to_canonical(), port));
        let mut allowed: Vec<_> =
            found.filter(|&address| may_reach(address, admin_ports)).collect();
        fastrand::shuffle(&mut allowed);
        if allowed.is_empty() {
            Err(io::Error::other("the address is forbidden"))
        } else {
            Ok(allowed)
        }
    }

    async fn look_up(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        let known = self.answers.borrow().get(host).cloned();
        if let Some((_, addresses)) = known.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return Ok(addresses.clone());
        }
        if let Some((_, addresses)) = &known {
            // Other requests go on with the old answer meanwhile.
            self.keep(host, addresses.clone(), GRACE);
        }
        let dns = self
            .dns
            .get_or_init(system)
            .as_ref()
            .map_err(|error| io::Error::other(error.to_string()))?;
        match (dns.lookup_ip(host).await, known) {
            (Ok(lookup), _) => Ok(self.keep(host, lookup.iter().collect(), VALID)),
            (Err(error), Some((_, addresses))) if !error.is_no_records_found() => {
                Ok(self.keep(host, addresses, GRACE))
            }
            (Err(error), _) => {
                self.answers.borrow_mut().remove(host);
                Err(io::Error::other(error))
            }
        }
    }

    fn keep(&self, host: &str, addresses: Vec<IpAddr>, life: Duration) -> Vec<IpAddr> {
        let mut answers = self.answers.borrow_mut();
        if answers.len() >= MAX_NAMES {
            answers.retain(|_, _| fastrand::bool());
        }
        answers.insert(host.into(), (Instant::now() + life, addresses.clone()));
        addresses
    }
}

fn system() -> io::Result<TokioResolver> {
    let mut builder = TokioResolver::builder_tokio().map_err(io::Error::other)?;
    let options = builder.options_mut();
    // These names are written in full, and a pod's five dots would try each search domain first.
    options.ndots = 0;
    options.ip_strategy = LookupIpStrategy::Ipv4thenIpv6;
    options.positive_max_ttl = Some(VALID);
    options.negative_max_ttl = Some(GRACE);
    builder.build().map_err(io::Error::other)
}

/// Loopback is where a sidecar listens, so only this process's own ports are out of reach there.
/// Link-local addresses, and two others, are the clouds' metadata services.
fn may_reach(address: SocketAddr, admin_ports: &[u16]) -> bool {
    match address.ip() {
        ip if ip.is_loopback() => !admin_ports.contains(&address.port()),
        ip if ip.is_unspecified() || ip.is_multicast() => false,
        IpAddr::V4(ip) => !ip.is_link_local() && ip.octets() != [100, 100, 100, 200],
        IpAddr::V6(ip) => {
            !ip.is_unicast_link_local() && ip.segments() != [0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_services_and_own_admin_ports_are_out_of_reach() {
        let reachable = |address: &str| may_reach(address.parse().unwrap(), &[10254]);
        assert!(
            ["10.0.0.1:10254", "127.0.0.1:4180", "[2001:db8::1]:80"].into_iter().all(reachable)
        );
        let forbidden = [
            "127.0.0.9:10254",
            "[::1]:10254",
            "0.0.0.0:80",
            "169.254.169.254:80",
            "[fe80::1]:80",
            "[fd00:ec2::254]:80",
        ];
        assert!(!forbidden.into_iter().any(reachable));
    }
}
