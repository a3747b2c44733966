//! Converts flags into the options of the controller and the proxy.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_controller::geoip::{GeoIp, GeoIpEdition, GeoIpSource};
use hawsepipe_controller::objects::Name;
use hawsepipe_controller::sources::ClusterAccess;
use hawsepipe_controller::{
    GatewayOptions, Options, Publishing, Source, StatusOptions, WebhookOptions,
};
use hawsepipe_firewall::Library;
use hawsepipe_ports::Sharing;
use hawsepipe_proxy::metrics::MetricOptions;

use super::flags::Flags;

const LEAST_STATUS_INTERVAL: Duration = Duration::from_secs(5);

/// The pod that this process runs in, as the chart's environment names it.
pub(crate) fn own_pod() -> Option<Name> {
    Some(Name::new(&env::var("POD_NAMESPACE").ok()?, &env::var("POD_NAME").ok()?))
}

impl Flags {
    /// Where the controller reads its objects.
    pub(crate) fn source(&self) -> Source {
        match &self.manifests {
            Some(path) => Source::Files(path.clone()),
            None => Source::Cluster(self.cluster_access()),
        }
    }

    pub(crate) fn cluster_access(&self) -> ClusterAccess {
        ClusterAccess {
            kubeconfig: self.kubeconfig.clone(),
            server: self.apiserver_host.clone(),
            certificate_authority: self.certificate_authority.clone(),
        }
    }

    /// The one namespace that is read, if there is such a limit. On F5's command line the flag is a
    /// list of the namespaces that are served, and all are read.
    pub(crate) fn only_namespace(&self) -> Option<&str> {
        self.watch_namespace.as_deref().filter(|_| !self.is_f5s())
    }

    pub(crate) fn controller_options(&self) -> Options {
        Options {
            controller_class: self.controller_class.clone(),
            ingress_class: self.ingress_class.clone(),
            class_by_name: self.ingress_class_by_name,
            without_class: self.watch_ingress_without_class,
            disable_catch_all: self.disable_catch_all,
            disable_external_names: self.disable_svc_external_name,
            annotations_prefix: self.annotations_prefix.clone(),
            validate_annotations: self.enable_annotation_validation,
            settings: self.configmap.clone(),
            default_backend: self.default_backend_service.clone(),
            default_certificate: self.default_ssl_certificate.clone(),
            tcp_services: self.tcp_services_configmap.clone(),
            udp_services: self.udp_services_configmap.clone(),
            passthrough: self.enable_ssl_passthrough,
            http_port: self.http_port,
            https_port: self.https_port,
            health_path: self.health_check_path.clone(),
            admin_ports: [self.healthz_port, self.status_port]
                .into_iter()
                .chain(self.f5_metrics_port())
                .chain(self.stub_status_port())
                .chain(self.insight_port())
                .collect(),
            follow_zone_hints: self.enable_topology_aware_routing,
            zone: None,
            deep_inspect: self.deep_inspect,
            publishing: self.publishing(),
            webhook: self.webhook(),
            namespace: self.only_namespace().map(str::to_owned),
            namespace_selector: self.watch_namespace_selector.clone(),
            standalone: self.manifests.is_some(),
            geoip: self.geoip(),
            firewalls: Arc::new(Library::new(self.owasp_crs_directory.clone().into())),
            gateway: self.gateway_options(),
            f5: self.f5_options(),
        }
    }

    /// The ConfigMap in which the controller called `own` records its Gateways' ports and addresses.
    pub(crate) fn allocations(&self, own: &Name) -> Option<Name> {
        let allocates = self.gateway_service_type.is_some() || !self.gateway_addresses.is_empty();
        allocates.then(|| own.sibling(&format!("{}-gateways", self.election_id)))
    }

    fn gateway_options(&self) -> GatewayOptions {
        GatewayOptions {
            controller_name: self.gateway_controller_name.clone(),
            shared: self.shared_gateway.clone(),
            service_type: self.gateway_service_type,
            private_ports: self.gateway_port_range.0..=self.gateway_port_range.1,
            service_addresses: self.gateway_service_addresses.clone(),
            service_annotations: self.gateway_service_annotations.clone(),
            pool: self.gateway_addresses.clone(),
            allocations: own_pod().and_then(|pod| self.allocations(&pod)),
        }
    }

    fn geoip(&self) -> GeoIp {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let mirror = given(&self.maxmind_mirror).map(GeoIpSource::Mirror);
        GeoIp {
            directory: self.maxmind_directory.clone().into(),
            editions: self.maxmind_edition_ids.iter().map(|name| GeoIpEdition::new(name)).collect(),
            source: mirror.or(given(&self.maxmind_license_key).map(GeoIpSource::MaxMind)),
            attempts: self.maxmind_retries_count,
            pause: self.maxmind_retries_timeout,
            is_assumed: false,
        }
    }

    pub(crate) fn proxy_options(&self, has_metrics: bool) -> hawsepipe_proxy::Options {
        let metrics = has_metrics.then(|| self.metric_options());
        hawsepipe_proxy::Options { sharing: self.sharing(), metrics }
    }

    pub(crate) fn sharing(&self) -> Sharing {
        if self.share_ports { Sharing::Shared } else { Sharing::Exclusive }
    }

    pub(crate) fn metric_options(&self) -> MetricOptions {
        let (time, length) = (&self.time_buckets, &self.length_buckets);
        let ascending = |bounds: &Vec<f64>| {
            let mut bounds: Vec<_> =
                bounds.iter().copied().filter(|bound| bound.is_finite()).collect();
            bounds.sort_by(f64::total_cmp);
            bounds.dedup();
            bounds
        };
        MetricOptions {
            per_host: self.metrics_per_host,
            undefined_hosts: self.metrics_per_undefined_host,
            status_classes: self.report_status_classes,
            bounds: [time, time, time, time, length, length, &self.size_buckets].map(ascending),
        }
    }

    fn publishing(&self) -> Publishing {
        Publishing {
            pod: own_pod(),
            election: (!self.disable_leader_election)
                .then(|| (self.election_id.clone(), self.election_ttl)),
            status: self.update_status.then(|| StatusOptions {
                fixed: self.publish_status_address.clone(),
                service: self.publish_service.clone(),
                internal: self.report_node_internal_ip_address,
                interval: self.status_update_interval.max(LEAST_STATUS_INTERVAL),
                clear_at_exit: self.update_status_on_shutdown,
            }),
            events: !self.disable_sync_events,
            external_service: self.own_service(),
            writes_f5_ingresses: self.update_status || self.report_ingress_status,
            writes_unelected: self.is_f5s(),
        }
    }

    fn webhook(&self) -> Option<WebhookOptions> {
        Some(WebhookOptions {
            address: self.validating_webhook.clone().filter(|address| !address.is_empty())?,
            sharing: self.sharing(),
            certificate: self.validating_webhook_certificate.clone().unwrap_or_default(),
            key: self.validating_webhook_key.clone().unwrap_or_default(),
        })
    }
}
