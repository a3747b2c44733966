//! The DNS resolver, for ExternalName Services and for the hosts of subrequests.
//!
//! While DNS fails, as opposed to saying that a name does not exist, the last answer stays in use.

use std::hash::RandomState;
use std::io;
use std::net::IpAddr;
use std::num::NonZero;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use hickory_resolver::TokioResolver;
use hickory_resolver::config::LookupIpStrategy;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::Name;
use hickory_resolver::system_conf::parse_resolv_conf;
use lru::LruCache;

const RESOLV_CONF: &str = "/etc/resolv.conf";
/// The pause after a failure or an empty answer.
const RETRY: Duration = Duration::from_secs(2);
/// [`Resolver::follow`] asks again when the TTL ends, but not sooner than this.
const SOONEST: Duration = Duration::from_secs(1);
/// A name can come from a request, so the cache must be bounded.
const MAX_NAMES: NonZero<usize> = NonZero::new(1024).unwrap();

/// How names are looked up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ResolverOptions {
    /// A short name is tried in the search domains first, as `ndots` in `resolv.conf` says.
    pub uses_search_domains: bool,
    /// A name without an IPv4 address may have IPv6 addresses.
    pub ipv6: bool,
    /// The longest that an answer is used before DNS is asked again.
    pub max_age: Duration,
}

/// A resolver that follows the system's configuration. Clones share their cache.
#[derive(Clone)]
pub struct Resolver(Arc<Shared>);

/// For each name, when to ask again, and its addresses.
type Cache = LruCache<Box<str>, (Instant, Vec<IpAddr>), RandomState>;

struct Shared {
    options: ResolverOptions,
    /// Made at the first lookup, so that a machine without `resolv.conf` can serve.
    dns: OnceLock<Result<TokioResolver, String>>,
    cache: Mutex<Cache>,
}

impl Resolver {
    /// A resolver that has asked nothing yet.
    pub fn new(options: ResolverOptions) -> Self {
        let mut cache = LruCache::unbounded_with_hasher(RandomState::new());
        cache.resize(MAX_NAMES);
        Self(Arc::new(Shared { options, dns: OnceLock::new(), cache: Mutex::new(cache) }))
    }

    /// The addresses of `name`. Only the first call for a name waits for DNS: an old answer serves
    /// while it is renewed.
    pub async fn lookup(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let known = self.cache().get(name).cloned();
        let Some((until, addresses)) = known else { return self.renew(name).await };
        if Instant::now() >= until {
            self.keep(name, addresses.clone(), RETRY);
            let (resolver, name) = (self.clone(), name.to_owned());
            tokio::spawn(async move { resolver.renew(&name).await });
        }
        Ok(addresses)
    }

    /// Resolves `name` each time its TTL ends, and gives `report` the addresses until that returns false.
    pub async fn follow<F: Future<Output = bool>>(
        &self,
        name: &str,
        report: impl Fn(Vec<IpAddr>) -> F,
    ) {
        let (mut addresses, mut was_failing) = (Vec::new(), false);
        loop {
            let (answer, mut pause) = (self.ask(name).await, RETRY);
            let is_failing = answer.is_err();
            match answer {
                Ok(Some((found, ttl))) => (addresses, pause) = (found, ttl.max(SOONEST)),
                Ok(None) => addresses.clear(),
                Err(_) if was_failing => {}
                Err(error) => tracing::warn!(
                    "cannot resolve {name:?}; its last addresses stay in use: {error}"
                ),
            }
            was_failing = is_failing;
            if !report(addresses.clone()).await {
                return;
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn renew(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let Some((addresses, _)) = self.ask(name).await? else {
            self.cache().pop(name);
            return Err(io::Error::other(format!("{name:?} has no address")));
        };
        self.keep(name, addresses.clone(), self.0.options.max_age);
        Ok(addresses)
    }

    /// The addresses and their TTL; `None` if DNS says that there are none.
    async fn ask(&self, name: &str) -> io::Result<Option<(Vec<IpAddr>, Duration)>> {
        let dns = self.0.dns.get_or_init(|| system(self.0.options));
        match dns.as_ref().map_err(|error| io::Error::other(error.clone()))?.lookup_ip(name).await {
            Ok(found) => {
                let ttl = found.valid_until().saturating_duration_since(Instant::now());
                Ok(Some((found.iter().collect(), ttl)))
            }
            Err(error) if error.is_no_records_found() => Ok(None),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    fn keep(&self, name: &str, addresses: Vec<IpAddr>, life: Duration) {
        self.cache().put(name.into(), (Instant::now() + life, addresses));
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.0.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn system(options: ResolverOptions) -> Result<TokioResolver, String> {
    let file = std::fs::read(RESOLV_CONF).map_err(|error| format!("{RESOLV_CONF}: {error}"))?;
    let (config, mut system) = parse_resolv_conf(without_bad_domains(&file))
        .map_err(|error| format!("{RESOLV_CONF}: {error}"))?;
    if !options.uses_search_domains {
        system.ndots = 0;
    }
    system.ip_strategy =
        if options.ipv6 { LookupIpStrategy::Ipv4thenIpv6 } else { LookupIpStrategy::Ipv4Only };
    system.positive_max_ttl = Some(options.max_age);
    system.negative_max_ttl = Some(RETRY);
    let builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::new());
    builder.with_options(system).build().map_err(|error| error.to_string())
}

/// `resolv.conf` without the search domains that are no DNS names. hickory would refuse the whole
/// file for one, and pods inherit them from their node's DHCP lease.
fn without_bad_domains(file: &[u8]) -> String {
    let is_valid = |domain: &&str| {
        let complain = |error: &_| {
            tracing::warn!("the search domain {domain:?} in {RESOLV_CONF} is ignored: {error}");
        };
        Name::from_str_relaxed(domain).inspect_err(complain).is_ok()
    };
    let clean = |line: &str| {
        let mut words = line.split(['#', ';']).next().unwrap_or_default().split_whitespace();
        let Some(key @ ("search" | "domain")) = words.next() else { return Some(line.to_owned()) };
        let domains: Vec<_> = words.filter(is_valid).collect();
        (!domains.is_empty()).then(|| format!("{key} {}", domains.join(" ")))
    };
    String::from_utf8_lossy(file).lines().filter_map(clean).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, SocketAddr};
    use std::time::Duration;

    use hickory_resolver::TokioResolver;
    use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolverConfig};
    use hickory_resolver::net::runtime::TokioRuntimeProvider;
    use tokio::net::UdpSocket;
    use tokio::time::{sleep, timeout};

    use crate::*;

    const NAME: &str = "auth.example.com.";

    fn asking(server: SocketAddr) -> Resolver {
        let mut config = NameServerConfig::udp(server.ip());
        config.connections[0].port = server.port();
        let config = ResolverConfig::from_name_servers(vec![config]);
        let mut builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::new());
        builder.options_mut().ip_strategy = LookupIpStrategy::Ipv4Only;
        builder.options_mut().timeout = Duration::from_mins(1);
        let resolver = Resolver::new(ResolverOptions {
            uses_search_domains: false,
            ipv6: false,
            max_age: Duration::from_mins(1),
        });
        resolver.0.dns.set(Ok(builder.build().unwrap())).unwrap();
        resolver
    }

    /// Answers the next question with `address`.
    async fn answer(server: &UdpSocket, address: [u8; 4]) {
        let mut question = [0; 512];
        let (_, client) = server.recv_from(&mut question).await.unwrap();
        let (id, asked) = (&question[..2], &question[12..12 + NAME.len() + 5]);
        let record = b"\xC0\x0C\0\x01\0\x01\0\0\0\0\0\x04";
        let reply = [id, b"\x81\x80\0\x01\0\x01\0\0\0\0", asked, record, &address].concat();
        server.send_to(&reply, client).await.unwrap();
    }

    #[test]
    fn bad_search_domain_is_left_out_and_the_rest_is_kept() {
        for bad in [&b"a..b"[..], b".lan", b"caf\xE9", &[b'x'; 64]] {
            let file = [
                b"nameserver 127.0.0.53\nsearch one.test ",
                bad,
                b" two.test # x\noptions ndots:5\n",
            ];
            let (config, options) =
                super::parse_resolv_conf(super::without_bad_domains(&file.concat())).unwrap();
            let domains: Vec<_> = config.search().iter().map(ToString::to_string).collect();
            assert_eq!((domains.join(" "), options.ndots), ("one.test two.test".to_owned(), 5));
        }
    }

    #[tokio::test]
    async fn last_answer_serves_while_dns_is_silent_and_yields_to_the_next() {
        let server = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let resolver = asking(server.local_addr().unwrap());
        let (old, new) = ([127, 0, 0, 2], [127, 0, 0, 3]);
        resolver.keep(NAME, vec![old.into()], Duration::ZERO);
        let found = async || resolver.lookup(NAME).await.unwrap();
        let steps = async {
            assert_eq!(found().await, [IpAddr::from(old)]);
            answer(&server, new).await;
            while found().await != [IpAddr::from(new)] {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(Duration::from_secs(20), steps).await.unwrap();
    }
}
