//! Every flag of ingress-nginx v1.15.1 and of F5's NGINX Ingress Controller v5.5.4, and hawsepipe's own.

use std::path::PathBuf;

use hawsepipe_controller::declare;
use hawsepipe_controller::declared::Spec;
use hawsepipe_controller::declared::syntax::{
    Address, Bool, Checks, Count, GoDuration, Int, Invalid, Line, List, LooseRanges, Opt, Port,
    Reference, Seconds, Syntax,
};

use super::gateways::{AddressPool, PortRange, ServiceTypeName};
use super::metrics_readers::Readers;

/// Where the status port is, unless `--status-port` says otherwise.
pub(crate) const DEFAULT_STATUS_PORT: u16 = 10246;

declare! {
    /// The values of the command line.
    pub(crate) struct Flags {
        "Where objects come from" {
            /// Serves the objects in this file or folder, watched for changes, and needs no cluster.
            manifests: Opt<File>;
            /// A kubeconfig. Without one, the pod's account is used, or else `$KUBECONFIG`.
            kubeconfig: Opt<File>;
            /// The API server's URL, in place of the one found.
            apiserver_host: Opt<Line>;
            /// The CA of `--apiserver-host`.
            certificate_authority: Opt<File>;
            /// The ConfigMap with the settings. It need not exist.
            configmap: Opt<Reference>;
            /// Reads only this namespace, for every kind.
            watch_namespace: Opt<Line>;
            /// Serves only the Ingresses of namespaces that match this label selector.
            watch_namespace_selector: Opt<Line>;
        }
        "Which Ingresses are served" {
            /// The `spec.controller` of the IngressClasses that are served.
            controller_class: Line = "k8s.io/ingress-nginx";
            /// The value of the annotation `kubernetes.io/ingress.class` that is served.
            ingress_class: Line = "nginx";
            /// Also serves the IngressClass whose name is `--ingress-class`.
            ingress_class_by_name: Bool = "false";
            /// Serves Ingresses that name no class.
            watch_ingress_without_class: Bool = "false";
            /// Serves no Ingress that has a `spec.defaultBackend`.
            disable_catch_all: Bool = "false";
            /// What annotations start with, before the `/`.
            annotations_prefix: Line = "nginx.ingress.kubernetes.io";
            /// Holds the values of annotations to their character sets.
            enable_annotation_validation: Bool = "true";
        }
        "Backends and certificates" {
            /// The Service whose first port answers what nothing matches.
            default_backend_service: Opt<Reference>;
            /// The Secret for names that have no certificate of their own.
            default_ssl_certificate: Opt<Reference>;
            /// Leaves ExternalName Services without endpoints.
            disable_svc_external_name: Bool = "false";
            /// Follows the zone hints of Services that ask for it.
            enable_topology_aware_routing: Bool = "false";
            /// Fetches the intermediates that a certificate lacks.
            enable_ssl_chain_completion: Bool = "false", unsupported;
        }
        "Listeners" {
            /// The HTTP port. Here and for the other ports, 0 picks a free one.
            http_port: Port = "80";
            /// The HTTPS port.
            https_port: Port = "443";
            /// The port for health checks.
            healthz_port: Port = "10254";
            /// Its address; all addresses if not given.
            healthz_host: Opt<Address>;
            /// The path of the health check, there and for unknown hosts on the traffic ports.
            health_check_path: UrlPath = "/healthz";
            /// The status port, on 127.0.0.1. If the default is taken, there is none.
            status_port: Port = "10246";
            /// Lets another instance listen on the same ports, and hands them to it at shutdown.
            share_ports: Bool = "false";
            /// A Unix socket that answers `health-probe`, for pods whose ports are shared.
            health_socket: Opt<File>;
            /// Honours the annotation `ssl-passthrough`.
            enable_ssl_passthrough: Bool = "false";
            /// A ConfigMap of TCP ports to forward.
            tcp_services_configmap: Opt<Reference>;
            /// A ConfigMap of UDP ports to forward.
            udp_services_configmap: Opt<Reference>;
        }
        "Gateway API" {
            /// The `controllerName` of the GatewayClasses that are served.
            gateway_controller_name: Line = "hawsepipe.io/gateway";
            /// The Gateway whose ports 80 and 443 are those of the Ingresses, at the same addresses.
            shared_gateway: Opt<Reference>;
            /// Gives each other Gateway a Service of this type, in the Gateway's namespace.
            gateway_service_type: Opt<ServiceTypeName>;
            /// The ports of this process to which those Services lead.
            gateway_port_range: PortRange = "20000-29999";
            /// The addresses that a Gateway's `spec.addresses` may ask for its Service.
            gateway_service_addresses: LooseRanges;
            /// The prefixes of the infrastructure annotations that reach a Gateway's Service, or `*`. Keys without a `/` always do.
            gateway_service_annotations: List;
            /// Addresses that are routed to the nodes. A Gateway without a Service gets one of its own, and no Ingress is served on them.
            gateway_addresses: AddressPool;
        }
        "F5's objects" {
            /// Serves F5's VirtualServers, VirtualServerRoutes, Policies and TransportServers, and the Ingresses of its classes. It is on by default with `-nginx-configmaps`.
            enable_custom_resources: Bool = "false";
            /// The GlobalConfiguration whose listeners are opened.
            global_configuration: Opt<Reference>;
            /// Runs the snippets of F5's objects.
            enable_snippets: Bool = "false";
            /// Without it an `oidc` Policy is invalid.
            enable_oidc: Bool = "false";
            /// Lets TransportServers take TLS connections undecrypted, by their server name.
            enable_tls_passthrough: Bool = "false";
            /// Makes a Certificate for each VirtualServer that asks, and serves its HTTP-01 challenges.
            enable_cert_manager: Bool = "false";
            /// Makes a DNSEndpoint for each VirtualServer that asks.
            enable_external_dns: Bool = "false";
            /// The certificate of F5's hosts that have TLS and name no Secret.
            wildcard_tls_secret: Opt<Reference>;
            /// The folder of the revocation lists that `ingressMTLS.crlFileName` names.
            crl_directory: Line = "/etc/nginx/secrets";
            /// A rule without a host, in F5's dialect, becomes the default server.
            allow_empty_ingress_host: Bool = "false";
        }
        "The process" {
            /// How long new connections are still served after SIGTERM.
            shutdown_grace_period: Seconds = "0";
            /// A pause between the end of the drain and the exit, in which only the health port is served. ingress-nginx's default is 10.
            post_shutdown_grace_period: Seconds = "0";
            /// The format of the log on stderr and of the error log. Only hawsepipe has this.
            log_format: LogFormat = "text";
            /// The detail of the log on stderr: 2 or more adds debug lines. Also `-v`.
            v: Int = "0";
            /// Prints the version and exits.
            version: Bool = "false";
        }
        "Ingress status and Events" {
            /// Writes the controller's addresses into the status of Ingresses.
            update_status: Bool = "true";
            /// The last pod to exit empties that status.
            update_status_on_shutdown: Bool = "true";
            /// How often the status is checked.
            status_update_interval: Seconds = "60";
            /// The Service whose addresses are published.
            publish_service: Opt<Reference>;
            /// Fixed addresses to publish instead.
            publish_status_address: List;
            /// Publishes the internal addresses of nodes, not the external ones.
            report_node_internal_ip_address: Bool = "false";
            /// The Lease whose holder writes the status.
            election_id: Line = "ingress-controller-leader";
            /// How long that Lease lasts.
            election_ttl: GoDuration = "30s";
            /// Takes no Lease, and so writes no status.
            disable_leader_election: Bool = "false";
            /// Writes no Events on Ingresses and ConfigMaps.
            disable_sync_events: Bool = "false";
        }
        "Admission webhook" {
            /// The webhook's `host:port`.
            validating_webhook: Opt<Line>;
            /// Its certificate, in PEM.
            validating_webhook_certificate: Opt<File>;
            /// Its key, in PEM.
            validating_webhook_key: Opt<File>;
            /// Refuses hosts and paths that look like attacks on nginx.
            deep_inspect: Bool = "true";
        }
        "Metrics" {
            /// Exports the `nginx_ingress_controller_*` series. If it is not given, they are exported only if the pod declares its health port under the name `metrics`.
            enable_metrics: Opt<Bool>;
            /// Who may read `/metrics`; everyone, if not given. `internal` stands for loopback, the private and shared ranges, and this machine's own networks.
            metrics_allow_from: Opt<Readers>;
            /// Labels the series of requests with their host.
            metrics_per_host: Bool = "true";
            /// Also counts requests for hosts that no rule names.
            metrics_per_undefined_host: Bool = "false";
            /// Labels requests with `2xx`, `3xx` and so on, not with their status.
            report_status_classes: Bool = "false";
            /// Series of requests to leave out.
            exclude_socket_metrics: List;
            /// The buckets of durations.
            time_buckets: Numbers = "0.005,0.01,0.025,0.05,0.1,0.25,0.5,1,2.5,5,10";
            /// The buckets of `request_size` and `response_size`.
            length_buckets: Numbers = "10,20,30,40,50,60,70,80,90,100";
            /// The buckets of `bytes_sent`.
            size_buckets: Numbers = "10,100,1000,10000,100000,1e6,1e7";
            /// Above 1, the growth of the buckets of native histograms.
            bucket_factor: Number = "0", unsupported;
            /// The most buckets that a native histogram has.
            max_buckets: Count = "100", unsupported;
        }
        "Web application firewall" {
            /// The folder with the OWASP Core Rule Set's `crs-setup.conf` and `rules/`. Only hawsepipe has this.
            owasp_crs_directory: Line = "/etc/nginx/owasp-modsecurity-crs";
        }
        "GeoIP" {
            /// The key for downloading MaxMind's databases.
            maxmind_license_key: Opt<Line>;
            /// The databases to use.
            maxmind_edition_ids: List = "GeoLite2-City,GeoLite2-ASN";
            /// The folder that has their `EDITION.mmdb` files. Only hawsepipe has this.
            maxmind_directory: Line = "/etc/ingress-controller/geoip";
            /// Another place to download them from.
            maxmind_mirror: Opt<Line>;
            /// Attempts at a download.
            maxmind_retries_count: Count = "1";
            /// The pause between two attempts.
            maxmind_retries_timeout: GoDuration = "0s";
        }
        "F5's command line" {
            /// F5's ConfigMap. With this flag the command line is F5's, and the others on this page apply.
            nginx_configmaps: Opt<Reference>;
            /// Serves the namespaces that this label selector selects.
            watch_namespace_label: Opt<Line>;
            /// The namespaces whose Secrets are used; by default all that are served.
            watch_secret_namespace: List;
            /// The certificate for unknown names. Without it their handshakes fail.
            default_server_tls_secret: Opt<Reference>;
            /// A further plain port of the default server.
            default_http_listener_port: Port = "80";
            /// A further TLS port of the default server.
            default_https_listener_port: Port = "443";
            /// With `-enable-tls-passthrough`, the port of all TLS hosts.
            tls_passthrough_port: Port = "443";
            /// Listens on IPv4 only.
            disable_ipv6: Bool = "false";
            /// The default server answers `healthy` at `-health-status-uri`.
            health_status: Bool = "false";
            /// That path.
            health_status_uri: UrlPath = "/nginx-health";
            /// Serves `/nginx-ready`. Without it the health port is `--healthz-port`.
            ready_status: Bool = "true";
            /// The port of `/nginx-ready`.
            ready_status_port: Port = "8081";
            /// Serves `/metrics` with F5's names.
            enable_prometheus_metrics: Bool = "false";
            /// The port of those metrics.
            prometheus_metrics_listen_port: Port = "9113";
            /// Serves `/stub_status`.
            nginx_status: Bool = "true";
            /// The port of `/stub_status`.
            nginx_status_port: Port = "8080";
            /// Who may ask there. Others get 403.
            nginx_status_allow_cidrs: LooseRanges = "127.0.0.1,::1";
            /// Only the holder of the Lease writes statuses. Otherwise every pod does.
            enable_leader_election: Bool = "true";
            /// That Lease, in the pod's namespace.
            leader_election_lock_name: Line = "nginx-ingress-leader-election";
            /// The Service, in the pod's namespace, whose addresses go into statuses.
            external_service: Opt<Line>;
            /// Ingresses get those addresses too.
            report_ingress_status: Bool = "false";
            /// `debug` and `trace` add debug lines to the log on stderr.
            log_level: Line = "info";
            /// Changes nothing: the features and the metrics of NGINX Plus need no flag.
            nginx_plus: Bool = "false";
            /// Adds a histogram of each endpoint's response times to F5's metrics.
            enable_latency_metrics: Bool = "false";
            /// Serves `/probe/HOST` and `/probe/ts/NAME`, which count the endpoints that are up.
            enable_service_insight: Bool = "false";
            /// Their port.
            service_insight_listen_port: Port = "9114";
        }
        "F5's command line: refused" {
            /// A template may hold access control and is not run, so the process does not start.
            main_template_path: Opt<File>;
            /// As `-main-template-path`.
            ingress_template_path: Opt<File>;
            /// As `-main-template-path`.
            virtualserver_template_path: Opt<File>;
            /// As `-main-template-path`.
            transportserver_template_path: Opt<File>;
            /// There is no NGINX Service Mesh, so the process does not start.
            spire_agent_address: Opt<Line>;
        }
        "F5's command line: not supported" {
            /// NGINX Agent.
            agent: Bool = "false", unsupported;
            /// NGINX Agent.
            agent_instance_group: Opt<Line>, unsupported;
            /// App Protect DoS.
            app_protect_dos_debug: Bool = "false", unsupported;
            /// App Protect DoS.
            app_protect_dos_max_daemons: Opt<Line>, unsupported;
            /// App Protect DoS.
            app_protect_dos_max_workers: Opt<Line>, unsupported;
            /// App Protect DoS.
            app_protect_dos_memory: Opt<Line>, unsupported;
            /// App Protect WAF.
            app_protect_enforcer_address: Opt<Line>, unsupported;
            /// App Protect WAF.
            app_protect_log_level: Opt<Line>, unsupported;
            /// App Protect WAF.
            enable_app_protect: Bool = "false", unsupported;
            /// App Protect DoS.
            enable_app_protect_dos: Bool = "false", unsupported;
            /// App Protect WAF.
            enable_app_protect_ip_intelligence: Bool = "false", unsupported;
            /// NGINX Service Mesh.
            enable_internal_routes: Bool = "false", unsupported;
            /// The address of a BIG-IP IngressLink. Use the setting `external-status-address`.
            ingresslink: Opt<Line>, unsupported;
            /// The storage of App Protect's bundles.
            plm_storage_ca_secret: Opt<Line>, unsupported;
            /// The storage of App Protect's bundles.
            plm_storage_client_ssl_secret: Opt<Line>, unsupported;
            /// The storage of App Protect's bundles.
            plm_storage_credentials_secret: Opt<Line>, unsupported;
            /// The storage of App Protect's bundles.
            plm_storage_insecure_skip_verify: Bool = "false", unsupported;
            /// The storage of App Protect's bundles.
            plm_storage_url: Opt<Line>, unsupported;
            /// TLS for the metrics, which are served over plain HTTP.
            prometheus_tls_secret: Opt<Line>, unsupported;
            /// TLS for Service Insight.
            service_insight_tls_secret: Opt<Line>, unsupported;
        }
        "F5's command line: without effect" {
            /// Nothing is ever reloaded.
            enable_config_safety: Bool = "false", inert;
            /// The sizes of nginx's buffers.
            enable_directive_autoadjust: Bool = "false", inert;
            /// Nothing is ever reported.
            enable_telemetry_reporting: Bool = "true", inert;
            /// The licence of NGINX Plus.
            mgmt_configmap: Opt<Line>, inert;
            /// nginx's debugging build.
            nginx_debug: Bool = "false", inert;
            /// Nothing is ever reloaded.
            nginx_reload_timeout: Opt<Line>, inert;
            /// For testing F5's controller.
            proxy: Opt<Line>, inert;
            /// Nothing is ever reloaded.
            ssl_dynamic_reload: Bool = "true", inert;
            /// Nothing is ever reloaded.
            weight_changes_dynamic_reload: Bool = "false", inert;
        }
        "Internals of ingress-nginx" {
            /// The port of its built-in 404 backend.
            default_server_port: Port = "8181", inert;
            /// The port behind its TLS passthrough.
            ssl_passthrough_proxy_port: Port = "442", inert;
            /// The port on which nginx is told of TCP and UDP backends.
            stream_port: Port = "10247", inert;
            /// Where nginx sends its logs in the chroot image.
            internal_logger_address: Line = "127.0.0.1:11514", inert;
            /// Attempts at telling nginx of new endpoints.
            dynamic_configuration_retries: Int = "15", inert;
            /// Its webhook renders only the Ingress under review.
            disable_full_test: Bool = "false", inert;
            /// Unused there as well.
            health_check_timeout: Int = "10", inert;
            /// Samples that an nginx worker reports in a second.
            monitor_max_batch_size: Int = "10000", inert;
            /// How often its informers go over all objects again.
            sync_period: GoDuration = "0", inert;
            /// Reloads in a second.
            sync_rate_limit: Number = "0.3", inert;
            /// Runs Go's profiler.
            profiling: Bool = "true", inert;
            /// The profiler's address.
            profiler_address: Line = "127.0.0.1", inert;
            /// The profiler's port.
            profiler_port: Port = "10245", inert;
        }
        "Options of Go's klog" {
            /// Names the source folder in each line.
            add_dir_header: Bool = "false", inert, underscored;
            /// Logs to stderr as well as to files.
            alsologtostderr: Bool = "false", inert;
            /// The least severity for that.
            alsologtostderrthreshold: Line = "INFO", inert;
            /// Disregards `--stderrthreshold` when logging to stderr alone.
            legacy_stderr_threshold_behavior: Bool = "true", inert, underscored;
            /// The line of source at which a stack trace is logged.
            log_backtrace_at: Opt<Line>, inert, underscored;
            /// The folder of the log files.
            log_dir: Opt<File>, inert, underscored;
            /// The log file.
            log_file: Opt<File>, inert, underscored;
            /// Its largest size, in megabytes.
            log_file_max_size: Count = "1800", inert, underscored;
            /// Logs to stderr, not to files.
            logtostderr: Bool = "true", inert;
            /// Writes a line only to the file of its own severity.
            one_output: Bool = "false", inert, underscored;
            /// Leaves out the prefix of each line.
            skip_headers: Bool = "false", inert, underscored;
            /// Leaves out the heading of each file.
            skip_log_headers: Bool = "false", inert, underscored;
            /// The least severity that goes to stderr.
            stderrthreshold: Line = "2", inert;
            /// The detail of the log, by source file.
            vmodule: Opt<Line>, inert;
        }
    }
}

/// Whether a flag takes its value only after `=`, and means true without one.
pub(crate) fn is_bool(spec: &Spec) -> bool {
    spec.syntax == Bool::NAME
}

/// Whether the repeats of a flag add up. Otherwise the last one wins.
pub(crate) fn is_list(spec: &Spec) -> bool {
    [List::NAME, Numbers::NAME, LooseRanges::NAME, AddressPool::NAME].contains(&spec.syntax)
}

/// How the program's own log is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Syntax for LogFormat {
    type Value = Self;
    const NAME: &str = "`text`, `json`";

    fn parse(text: &str, _: Checks) -> Result<Self, Invalid> {
        match text {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err(Invalid::not_a("text or json")),
        }
    }
}

/// The path of a file or folder.
pub(crate) struct File;

impl Syntax for File {
    type Value = PathBuf;
    const NAME: &str = "path";

    fn parse(text: &str, _: Checks) -> Result<PathBuf, Invalid> {
        Ok(text.into())
    }
}

/// The path of a URL.
pub(crate) struct UrlPath;

impl Syntax for UrlPath {
    type Value = String;
    const NAME: &str = "URL path";

    fn parse(text: &str, checks: Checks) -> Result<String, Invalid> {
        let path = Some(Line::parse(text, checks)?).filter(|path| path.starts_with('/'));
        path.ok_or_else(|| Invalid::not_a("a path that starts with /"))
    }
}

/// A number that may have a fraction.
pub(crate) struct Number;

impl Syntax for Number {
    type Value = f64;
    const NAME: &str = "number";

    fn parse(text: &str, _: Checks) -> Result<f64, Invalid> {
        text.trim().parse().map_err(|_| Invalid::not_a("a number"))
    }
}

/// Comma-separated [`Number`]s.
pub(crate) struct Numbers;

impl Syntax for Numbers {
    type Value = Vec<f64>;
    const NAME: &str = "numbers";

    fn parse(text: &str, checks: Checks) -> Result<Vec<f64>, Invalid> {
        let numbers = text.split(',').map(|item| Number::parse(item, checks));
        numbers.collect::<Result<_, _>>().map_err(|_| Invalid::not_a("a list of numbers"))
    }
}
