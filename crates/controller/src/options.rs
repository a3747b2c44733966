//! What the command line tells the controller.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_firewall::Library;
use hawsepipe_ports::Sharing;
use hawsepipe_routing::egress::Author;
use ipnet::IpNet;

use crate::declared::{Annotations, Declared, OWN_PREFIX};
use crate::geoip::GeoIp;
use crate::objects::{Ingress, Kind, Name, Objects};

/// What the command line tells the controller.
#[derive(Debug, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct Options {
    /// The `spec.controller` of the IngressClasses that are served.
    pub controller_class: String,
    /// The value of the class annotation that is served.
    pub ingress_class: String,
    /// The IngressClass called `ingress_class` is served too.
    pub class_by_name: bool,
    /// Ingresses without a class are served.
    pub without_class: bool,
    /// Ingresses with a `spec.defaultBackend` are not served.
    pub disable_catch_all: bool,
    /// ExternalName Services have no endpoints.
    pub disable_external_names: bool,
    /// What annotations start with, before the `/`.
    pub annotations_prefix: String,
    /// Annotation values may have only their allowed characters.
    pub validate_annotations: bool,
    /// The settings ConfigMap.
    pub settings: Option<Name>,
    /// The Service that answers what nothing matches.
    pub default_backend: Option<Name>,
    /// The Secret for names without a certificate.
    pub default_certificate: Option<Name>,
    /// The ConfigMap of TCP ports.
    pub tcp_services: Option<Name>,
    /// The ConfigMap of UDP ports.
    pub udp_services: Option<Name>,
    /// Ingresses may ask for their TLS connections to be passed on undecrypted.
    pub passthrough: bool,
    /// The port for plain HTTP; zero lets the system pick one.
    pub http_port: u16,
    /// The port for HTTPS; zero lets the system pick one.
    pub https_port: u16,
    /// On unknown hosts, paths that start with this get an empty 200.
    pub health_path: String,
    /// The ports of the process's health checks, status pages and metrics.
    pub admin_ports: Vec<u16>,
    /// The zone of this pod's node is looked up at the start.
    pub follow_zone_hints: bool,
    /// The zone whose hints are followed.
    pub zone: Option<String>,
    /// Hosts and paths that look like attacks on nginx are rejected.
    pub deep_inspect: bool,
    /// What is written to the cluster.
    pub publishing: Publishing,
    /// The admission webhook, if there is one.
    pub webhook: Option<WebhookOptions>,
    /// The only namespace that is read.
    pub namespace: Option<String>,
    /// A label selector for the namespaces whose Ingresses are served.
    pub namespace_selector: Option<String>,
    /// The objects come from the operator's own files: `ingress_class` needs no IngressClass, and
    /// names may lead to loopback addresses.
    pub standalone: bool,
    /// The `GeoIP2` databases.
    pub geoip: GeoIp,
    /// Which Gateways are served, and where.
    pub gateway: GatewayOptions,
    /// Compiles the web application firewall's rules, once for all who use them.
    pub firewalls: Arc<Library>,
    /// What is served of the objects of F5's NGINX Ingress Controller.
    pub f5: F5Options,
}

impl Options {
    pub(crate) fn traffic_ports(&self) -> [u16; 2] {
        [self.http_port, self.https_port]
    }

    /// The name under which findings about the settings are reported, even without a ConfigMap.
    pub(crate) fn settings_name(&self) -> Name {
        self.settings.clone().unwrap_or_else(|| Name::new("", "settings"))
    }

    /// The ports of the process that carry no traffic: the admin ports and the webhook's.
    pub(crate) fn own_ports(&self) -> impl Iterator<Item = u16> {
        let webhook =
            self.webhook.as_ref().and_then(|it| it.address.rsplit(':').next()?.parse().ok());
        self.admin_ports.iter().copied().chain(webhook)
    }

    /// Whether the flags that choose namespaces take in `namespace`.
    pub(crate) fn watches(&self, namespace: &str, objects: &Objects) -> bool {
        let listed = &self.f5.namespaces;
        (listed.is_empty() || listed.iter().any(|it| it == namespace))
            && (self.namespace_selector.is_none()
                || objects.get(Kind::Namespace, &Name::new("", namespace)).is_some())
    }

    /// The value of the annotation that is called `name` after the prefix. The names of hawsepipe's
    /// own include their prefix.
    pub(crate) fn annotation<'a>(&self, ingress: &'a Ingress, name: &str) -> Option<&'a str> {
        if name.starts_with(OWN_PREFIX) {
            return ingress.annotation(name);
        }
        ingress.annotation(&format!("{}/{name}", self.annotations_prefix))
    }

    /// The name by which the annotation `key` would be declared, unless it is another program's.
    pub(crate) fn annotation_name<'a>(&self, key: &'a str) -> Option<&'a str> {
        let (prefix, name) = key.split_once('/')?;
        let is_own = prefix == OWN_PREFIX && Annotations::spec(name).is_none();
        if is_own { Some(key) } else { (prefix == self.annotations_prefix).then_some(name) }
    }

    /// Who counts as the author of Ingresses and Services, which limits the addresses they may
    /// name.
    pub(crate) fn tenant(&self) -> Author {
        if self.standalone { Author::Operator } else { Author::Tenant }
    }
}

impl Default for Options {
    /// Standalone, for the class `nginx`.
    fn default() -> Self {
        Self {
            controller_class: "k8s.io/ingress-nginx".into(),
            ingress_class: "nginx".into(),
            class_by_name: false,
            without_class: false,
            disable_catch_all: false,
            disable_external_names: false,
            annotations_prefix: "nginx.ingress.kubernetes.io".into(),
            validate_annotations: true,
            settings: None,
            default_backend: None,
            default_certificate: None,
            tcp_services: None,
            udp_services: None,
            passthrough: false,
            http_port: 80,
            https_port: 443,
            health_path: "/healthz".into(),
            admin_ports: Vec::new(),
            follow_zone_hints: false,
            zone: None,
            deep_inspect: true,
            publishing: Publishing::default(),
            webhook: None,
            namespace: None,
            namespace_selector: None,
            standalone: true,
            geoip: GeoIp::default(),
            gateway: GatewayOptions::default(),
            firewalls: Arc::default(),
            f5: F5Options::default(),
        }
    }
}

/// What the controller writes to the cluster (Lease, statuses, Events), and as which pod.
#[derive(Debug, Clone, Default)]
pub struct Publishing {
    /// This pod, if it is known.
    pub pod: Option<Name>,
    /// The Lease's name and duration; `None` turns leader election off.
    pub election: Option<(String, Duration)>,
    /// How the status of Ingresses is updated; `None` leaves it alone.
    pub status: Option<StatusOptions>,
    /// Whether Events are written.
    pub events: bool,
    /// The Service whose addresses go into the status of F5's objects, in place of `status`.
    pub external_service: Option<Name>,
    /// Whether Ingresses in F5's dialect get a status.
    pub writes_f5_ingresses: bool,
    /// Without an election, this pod writes the status of F5's objects all the same.
    pub writes_unelected: bool,
}

/// Where the addresses in the status come from. The first that is given applies.
#[derive(Debug, Clone)]
pub struct StatusOptions {
    /// Addresses and host names.
    pub fixed: Vec<String>,
    /// The Service whose addresses are published.
    pub service: Option<Name>,
    /// Whether to use internal addresses, when the nodes' addresses are published.
    pub internal: bool,
    /// How often the addresses are looked up.
    pub interval: Duration,
    /// The last pod to exit empties the status.
    pub clear_at_exit: bool,
}

/// Where the webhook listens, and with which key pair.
#[derive(Debug, Clone)]
pub struct WebhookOptions {
    /// `host:port`, or `:port` for all addresses.
    pub address: String,
    /// Whether another process may listen there too.
    pub sharing: Sharing,
    /// The PEM file of the certificate, which is read again for each connection.
    pub certificate: PathBuf,
    /// The PEM file of the private key, which is also read again for each connection.
    pub key: PathBuf,
}

/// Which Gateways are served, and where.
#[derive(Debug, Clone)]
pub struct GatewayOptions {
    /// The `controllerName` of the GatewayClasses that are served.
    pub controller_name: String,
    /// The Gateway that shares the Ingresses' ports and addresses.
    pub shared: Option<Name>,
    /// The type of the Service that each other Gateway gets, if it gets one.
    pub service_type: Option<ServiceType>,
    /// The ports of this process to which such Services lead.
    pub private_ports: RangeInclusive<u16>,
    /// The addresses that a Gateway may ask for its Service.
    pub service_addresses: Vec<IpNet>,
    /// What the key of an infrastructure annotation with a `/` must start with; `*` admits all.
    pub service_annotations: Vec<String>,
    /// The addresses that are routed to the nodes, of which a Gateway may have its own.
    pub pool: Vec<AddressRange>,
    /// The ConfigMap that records which Gateway has which private port or address.
    pub allocations: Option<Name>,
}

impl Default for GatewayOptions {
    fn default() -> Self {
        Self {
            controller_name: "hawsepipe.io/gateway".into(),
            shared: None,
            service_type: None,
            private_ports: 20_000..=29_999,
            service_addresses: Vec::new(),
            service_annotations: Vec::new(),
            pool: Vec::new(),
            allocations: None,
        }
    }
}

impl GatewayOptions {
    /// The ranges of the pool that Gateways in `namespace` may use.
    pub(crate) fn pool_of(&self, namespace: &str) -> impl Iterator<Item = IpNet> {
        let is_open = move |it: &&AddressRange| {
            it.namespaces.is_empty() || it.namespaces.iter().any(|own| own == namespace)
        };
        self.pool.iter().filter(is_open).map(|it| it.range)
    }

    pub(crate) fn pool_has(&self, namespace: &str, address: IpAddr) -> bool {
        self.pool_of(namespace).any(|range| range.contains(&address))
    }
}

/// A part of the pool of addresses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AddressRange {
    /// The addresses.
    pub range: IpNet,
    /// The namespaces whose Gateways may use them; empty for all.
    pub namespaces: Vec<String>,
}

/// The type of a Service.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[expect(missing_docs, reason = "the names are Kubernetes's")]
pub enum ServiceType {
    ClusterIP,
    NodePort,
    LoadBalancer,
}

/// What is served of the objects of F5's NGINX Ingress Controller.
#[derive(Debug, Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct F5Options {
    /// The process has F5's command line. Its settings are then F5's, and all its Ingresses are in
    /// F5's dialect.
    pub is_replaced: bool,
    /// The kinds of `k8s.nginx.org` are served.
    pub custom_resources: bool,
    /// The one GlobalConfiguration that is read.
    pub global_configuration: Option<Name>,
    /// Objects may have snippets.
    pub snippets: bool,
    /// The folder of the files that `crlFileName` names.
    pub crl_directory: PathBuf,
    /// The endpoints of upstreams keep statistics.
    pub measures_upstreams: bool,
    /// `oidc` Policies are valid.
    pub oidc: bool,
    /// TransportServers may pass TLS through.
    pub tls_passthrough: bool,
    /// An Ingress rule without a host becomes the default server.
    pub allows_empty_host: bool,
    /// VirtualServers get Certificates, and the paths of cert-manager's challenges.
    pub cert_manager: bool,
    /// VirtualServers get `DNSEndpoint`s.
    pub external_dns: bool,
    /// The Secret for hosts with TLS that name none.
    pub wildcard_certificate: Option<Name>,
    /// The path at which the default server answers `healthy`.
    pub health_path: Option<String>,
    /// Further ports of the default server, for HTTP and for HTTPS.
    pub default_server_ports: [Option<u16>; 2],
    /// Only IPv4 addresses are bound.
    pub disable_ipv6: bool,
    /// The namespaces that are served; empty for all.
    pub namespaces: Vec<String>,
    /// The namespaces whose Secrets are used; empty for all.
    pub secret_namespaces: Vec<String>,
}

impl F5Options {
    /// Whether a flag asks for F5's objects in a cluster.
    pub(crate) fn may_serve(&self) -> bool {
        self.is_replaced || self.custom_resources
    }
}
