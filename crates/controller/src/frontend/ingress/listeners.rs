//! From flags, settings and the TCP and UDP ConfigMaps to listeners.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::backend::{Retry, RetryOn, Split, Upstream};
use hawsepipe_routing::table::{
    AccessLog, ClientLimits, ClientPolicy, HeadLimits, Listener, ListenerId, ListenerKind,
    ListenerProtocol, ProxyProtocol, StreamRule,
};

use super::features::telemetry;
use super::snippets::servers::{self, Placement};
use super::snippets::{Global, real_ip};
use crate::declared::ConfigSettings;
use crate::declared::syntax::{Checks, Reference, Syntax};
use crate::finding::Findings;
use crate::frontend::backends::Backends;
use crate::frontend::contribution::WebListener;
use crate::frontend::endpoints::Via;
use crate::frontend::reading::Reading;
use crate::nginx::Level;
use crate::objects::{Kind, Objects, PortRef, ServicePortRef};
use crate::options::Options;

/// The connect timeout for TCP services and TLS passthrough, which have no setting for it.
const STREAM_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// No setting lets a request's head grow beyond this.
const MAX_HEAD: u64 = 1 << 20;

/// The configuration of all listeners. Only the backends of TCP and UDP services are added later.
#[derive(Debug)]
pub(crate) struct Listening {
    pub(crate) web: Vec<WebListener>,
    /// The `server` blocks of `http-snippet` on those listeners.
    pub(crate) placements: Vec<Placement>,
    services: Vec<StreamService>,
    addresses: Arc<[IpAddr]>,
    /// The policies of TCP and UDP ports, without and with the PROXY protocol.
    direct: Arc<ClientPolicy>,
    proxied: Arc<ClientPolicy>,
    retry: Retry,
    idle_timeout: Duration,
    replies: u64,
    access_log: Option<Arc<AccessLog>>,
}

/// One entry of the TCP or the UDP ConfigMap.
#[derive(Debug)]
struct StreamService {
    id: ListenerId,
    target: ServicePortRef,
    expects_proxy_header: bool,
    sends_proxy_header: bool,
}

impl StreamService {
    fn via(&self) -> Via {
        if self.id.kind == ListenerKind::Udp { Via::UdpPods } else { Via::Pods }
    }
}

impl Listening {
    pub(crate) fn read(
        values: &ConfigSettings,
        snippets: &Global,
        options: &Options,
        reading: &mut Reading<'_>,
    ) -> Self {
        let all = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
        let named = if values.bind_address.is_empty() { &all } else { &*values.bind_address };
        let is_offered = |address: &IpAddr| address.is_ipv4() || !values.disable_ipv6;
        let addresses: Arc<[IpAddr]> = named.iter().copied().filter(is_offered).collect();

        let policy = |proxy_protocol: Option<(Duration, bool)>| {
            let proxy_protocol = proxy_protocol.map(|(timeout, is_required)| ProxyProtocol {
                timeout,
                is_required,
                trusted: real_ip::trusted_for_proxy_protocol(values, snippets),
            });
            Arc::new(ClientPolicy { limits: limits(values), proxy_protocol })
        };
        let for_web = (values.proxy_protocol_header_timeout, values.proxy_protocol_required);
        let clients = policy(values.use_proxy_protocol.then_some(for_web));
        let (direct, proxied) = (policy(None), policy(Some((values.client_header_timeout, true))));
        let web = |is_tls, port| {
            WebListener::new(is_tls, port, Arc::clone(&addresses), Arc::clone(&clients))
        };
        // ingress-nginx reports port 443 to backends, whatever `--https-port` is.
        let https = WebListener { public_port: Some(443), ..web(true, options.https_port) };
        let mut web = vec![web(false, options.http_port), https];
        let placements = servers::open_ports(
            snippets,
            &mut web,
            [&direct, &proxied],
            options,
            &mut reading.findings,
        );
        let retries = values.proxy_stream_next_upstream;
        Self {
            services: services(&web, options, reading),
            web,
            placements,
            addresses,
            direct,
            proxied,
            retry: Retry {
                on: RetryOn { error: retries, timeout: retries, ..RetryOn::default() },
                tries: u32::try_from(values.proxy_stream_next_upstream_tries).unwrap_or(u32::MAX),
                within: Some(values.proxy_stream_next_upstream_timeout).filter(|it| !it.is_zero()),
                backoff: Duration::ZERO,
            },
            idle_timeout: values.proxy_stream_timeout,
            replies: values.proxy_stream_responses,
            access_log: telemetry::stream_log(values, &mut reading.findings).map(Arc::new),
        }
    }

    /// The rule that passes everything to `backends`, as the settings for streams say.
    pub(crate) fn stream_rule(&self, backends: Split) -> StreamRule {
        StreamRule {
            origin: None,
            guards: Box::default(),
            backends,
            waits_for_endpoints: true,
            retry: self.retry.clone(),
            idle_timeout: self.idle_timeout,
            sends_proxy_header: false,
            replies: self.replies,
            max_requests: u64::MAX,
            connect_timeout: STREAM_CONNECT_TIMEOUT,
            access_log: self.access_log.clone(),
        }
    }

    /// The port of each TCP and UDP service, and where it leads.
    pub(crate) fn stream_targets(&self) -> impl Iterator<Item = (u16, &ServicePortRef, Via)> {
        self.services.iter().map(|service| (service.id.port, &service.target, service.via()))
    }

    /// A further port. If it serves HTTP or TLS, its clients are treated like those of the usual ports.
    pub(crate) fn listener(&self, port: u16, protocol: ListenerProtocol) -> Listener {
        let is_web = matches!(protocol, ListenerProtocol::Http(_) | ListenerProtocol::Tls(..));
        let clients = self.web.first().filter(|_| is_web).map_or(&self.direct, |web| &web.clients);
        Listener {
            port,
            public_port: None,
            addresses: Arc::clone(&self.addresses),
            own_address: None,
            is_essential: false,
            clients: Arc::clone(clients),
            protocol,
        }
    }

    /// A further port whose connections go to a backend, even if it terminates their TLS.
    pub(crate) fn stream_listener(&self, port: u16, protocol: ListenerProtocol) -> Listener {
        Listener { clients: Arc::clone(&self.direct), ..self.listener(port, protocol) }
    }

    /// The listeners of the TCP and UDP services.
    pub(crate) fn streams(&self, backends: &mut Backends, objects: &Objects) -> Vec<Listener> {
        let listener = |service: &StreamService| {
            let is_udp = service.id.kind == ListenerKind::Udp;
            let rule = self.stream_rule(
                Upstream::from(backends.get(&service.target, service.via(), objects)).into(),
            );
            let rule =
                Arc::new(StreamRule { sends_proxy_header: service.sends_proxy_header, ..rule });
            let protocol =
                if is_udp { ListenerProtocol::Udp(rule) } else { ListenerProtocol::Tcp(rule) };
            let clients = if service.expects_proxy_header { &self.proxied } else { &self.direct };
            Listener { clients: Arc::clone(clients), ..self.listener(service.id.port, protocol) }
        };
        self.services.iter().map(listener).collect()
    }
}

/// The limits of a host with the snippets of `level`. nginx takes any head that fits its first buffer.
pub(crate) fn head_limits(values: &ConfigSettings, level: Option<&Level>) -> HeadLimits {
    let first =
        level.and_then(|it| it.first_head_buffer).unwrap_or(values.client_header_buffer_size);
    let (lines, line) =
        level.and_then(|it| it.head_buffers).unwrap_or(values.large_client_header_buffers);
    let clamped =
        |bytes: u64| usize::try_from(bytes.max(first).min(MAX_HEAD)).unwrap_or(usize::MAX);
    HeadLimits { max_line: clamped(line), max_head: clamped(lines.saturating_mul(line)) }
}

fn limits(values: &ConfigSettings) -> ClientLimits {
    let HeadLimits { max_line, max_head } = head_limits(values, None);
    ClientLimits {
        head_timeout: values.client_header_timeout,
        idle_timeout: values.keep_alive,
        max_requests: values.keep_alive_requests,
        max_line,
        max_head,
        http2: values.use_http2,
        http3: values.use_http3,
        max_streams: u32::try_from(values.http2_max_concurrent_streams.max(1)).unwrap_or(u32::MAX),
    }
}

fn services(
    web: &[WebListener],
    options: &Options,
    reading: &mut Reading<'_>,
) -> Vec<StreamService> {
    let taken: Vec<_> = web.iter().map(|it| it.port).chain(options.own_ports()).collect();
    let mut entries = Vec::new();
    let protocols =
        [(&options.tcp_services, ListenerKind::Tcp), (&options.udp_services, ListenerKind::Udp)];
    for (name, protocol) in protocols {
        let Some((name, map)) =
            name.as_ref().and_then(|name| Some((name, reading.config_map(name).ok()?)))
        else {
            continue;
        };
        let mut findings = Findings::about(Kind::ConfigMap, name);
        for (key, text) in &map.data {
            match parse(key, text, protocol, &taken) {
                Ok(entry) => entries.push(entry),
                Err(cause) => {
                    findings.warn(key, text, cause, "the port stays closed");
                }
            }
        }
        reading.findings.absorb(findings);
    }
    entries
}

fn parse(
    key: &str,
    text: &str,
    kind: ListenerKind,
    taken: &[u16],
) -> Result<StreamService, &'static str> {
    const SHAPE: &str = "is not NAMESPACE/SERVICE:PORT, with an optional :PROXY:PROXY";
    let number =
        key.parse().ok().filter(|&number| number != 0).ok_or("has a key that is not a port")?;
    if kind == ListenerKind::Tcp && taken.contains(&number) {
        return Err("asks for one of the controller's own ports");
    }
    let mut parts = text.trim().split(':');
    let service = Reference::parse(parts.next().unwrap_or_default(), Checks::On).or(Err(SHAPE))?;
    let target = parts.next().filter(|port| !port.is_empty()).ok_or(SHAPE)?;
    let target = target.parse().map_or_else(|_| PortRef::Name(target.into()), PortRef::Number);
    let mut says_proxy = || parts.next().is_some_and(|word| word.eq_ignore_ascii_case("PROXY"));
    Ok(StreamService {
        id: ListenerId::new(kind, number),
        target: ServicePortRef { service, port: target },
        expects_proxy_header: says_proxy(),
        sends_proxy_header: says_proxy(),
    })
}
