//! The command line of F5's NGINX Ingress Controller, which is recognised by `-nginx-configmaps`.
//!
//! It has the syntax of Go's `flag`, where one dash is enough. Its flags are restated as those that
//! mean the same, and all of hawsepipe's own can be given beside them.

use std::ffi::OsString;
use std::time::Duration;

use hawsepipe_controller::F5Options;
use hawsepipe_controller::declared::{Declared, Spec};
use hawsepipe_controller::objects::Name;

use super::flags::{Flags, is_bool};
use super::options::own_pod;

/// F5's chart has no `preStop` hook, so a pod still gets new connections for a moment after SIGTERM.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// Whether a flag applies only with `-nginx-configmaps`.
pub(crate) fn is_only_f5s(spec: &Spec) -> bool {
    spec.topic.starts_with("F5's command line")
}

/// Gives each flag of F5's command line a second dash. Any other command line stays as it is.
pub(crate) fn with_two_dashes(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let name = |argument: &OsString| {
        let flag = argument.to_str()?.strip_prefix('-')?.trim_start_matches('-');
        Some(flag.split('=').next()?.to_owned())
    };
    if !arguments.iter().any(|it| name(it).is_some_and(|name| name == "nginx-configmaps")) {
        return arguments;
    }
    let mut is_value = false;
    for argument in &mut arguments {
        let Some(name) = name(argument).filter(|_| !std::mem::take(&mut is_value)) else {
            is_value = false;
            continue;
        };
        let text = argument.to_string_lossy().into_owned();
        is_value = !text.contains('=') && Flags::spec(&name).is_some_and(|spec| !is_bool(spec));
        // `check` and `explain` have short options whose value may follow at once, as in `-XPUT`.
        let is_short =
            name.len() <= 1 || (name.starts_with(['H', 'X', 'o']) && Flags::spec(&name).is_none());
        if !is_short && !text.starts_with("--") {
            *argument = format!("-{text}").into();
        }
    }
    arguments
}

/// Maps a value of F5's `-log-format` to ours. F5 has more formats; all but JSON become text.
pub(super) fn log_format(text: &str) -> &'static str {
    if text.starts_with("json") { "json" } else { "text" }
}

impl Flags {
    pub(crate) fn is_f5s(&self) -> bool {
        self.nginx_configmaps.is_some()
    }

    /// Translates F5's flags into hawsepipe's. `given` are those on the command line: F5's defaults
    /// for ports, custom resources and the grace period do not override them.
    pub(super) fn restate_f5(&mut self, given: &[&Spec]) -> Result<(), String> {
        let is_given = |field: &str| given.iter().any(|spec| spec.field == field);
        if !self.is_f5s() {
            let stray = given.iter().find(|spec| is_only_f5s(spec));
            return stray
                .map_or(Ok(()), |spec| Err(format!("--{} needs --nginx-configmaps", spec.name())));
        }
        if let Some(spec) = given.iter().find(|spec| spec.topic.ends_with("refused")) {
            return Err(format!(
                "-{} is not supported, and what it names may hold access control",
                spec.name()
            ));
        }
        self.configmap.clone_from(&self.nginx_configmaps);
        self.controller_class = "nginx.org/ingress-controller".into();
        self.enable_custom_resources |= !is_given("enable_custom_resources");
        self.watch_namespace_selector =
            self.watch_namespace_label.clone().or(self.watch_namespace_selector.take());
        self.default_ssl_certificate =
            self.default_server_tls_secret.clone().or(self.default_ssl_certificate.take());
        self.election_id.clone_from(&self.leader_election_lock_name);
        self.disable_leader_election |= !self.enable_leader_election;
        self.enable_metrics.get_or_insert(false);
        self.update_status = false;
        if self.ready_status && !is_given("healthz_port") {
            self.healthz_port = self.ready_status_port;
        }
        if self.enable_tls_passthrough && !is_given("https_port") {
            self.https_port = self.tls_passthrough_port;
        }
        if self.manifests.is_none() && own_pod().is_some() && !is_given("shutdown_grace_period") {
            self.shutdown_grace_period = SHUTDOWN_GRACE;
        }
        if matches!(&*self.log_level, "debug" | "trace") {
            self.v = self.v.max(2);
        }
        Ok(())
    }

    /// The port of F5's metrics, if they are on.
    pub(crate) fn f5_metrics_port(&self) -> Option<u16> {
        (self.is_f5s() && self.enable_prometheus_metrics)
            .then_some(self.prometheus_metrics_listen_port)
    }

    /// The port of Service Insight, if it is on.
    pub(crate) fn insight_port(&self) -> Option<u16> {
        (self.is_f5s() && self.enable_service_insight).then_some(self.service_insight_listen_port)
    }

    /// The port of `/stub_status`, if it is on. It yields to a traffic port of the same number.
    pub(crate) fn stub_status_port(&self) -> Option<u16> {
        let port = self.nginx_status_port;
        let is_free = port == 0 || ![self.http_port, self.https_port].contains(&port);
        (self.is_f5s() && self.nginx_status && is_free).then_some(port)
    }

    /// The Service of `-external-service`. Outside a pod it is beside the ConfigMap.
    pub(super) fn own_service(&self) -> Option<Name> {
        Some(own_pod().or(self.nginx_configmaps.clone())?.sibling(self.external_service.as_ref()?))
    }

    pub(super) fn f5_options(&self) -> F5Options {
        let namespaces =
            self.watch_namespace.iter().filter(|_| self.is_f5s()).flat_map(|list| list.split(','));
        let ports =
            [(self.default_http_listener_port, 80), (self.default_https_listener_port, 443)];
        F5Options {
            is_replaced: self.is_f5s(),
            custom_resources: self.enable_custom_resources,
            global_configuration: self.global_configuration.clone(),
            snippets: self.enable_snippets,
            oidc: self.enable_oidc,
            crl_directory: self.crl_directory.as_str().into(),
            measures_upstreams: self.f5_metrics_port().is_some() || self.insight_port().is_some(),
            tls_passthrough: self.enable_tls_passthrough,
            allows_empty_host: self.allow_empty_ingress_host,
            cert_manager: self.enable_cert_manager,
            external_dns: self.enable_external_dns,
            wildcard_certificate: self.wildcard_tls_secret.clone(),
            health_path: self.health_status.then(|| self.health_status_uri.clone()),
            default_server_ports: ports.map(|(port, usual)| (port != usual).then_some(port)),
            disable_ipv6: self.disable_ipv6,
            namespaces: namespaces
                .map(|it| it.trim().to_owned())
                .filter(|it| !it.is_empty())
                .collect(),
            secret_namespaces: self.watch_secret_namespace.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::commands::invocation::parse;

    fn flags(line: &str) -> Result<super::Flags, String> {
        parse(line.split(' ')).map(|it| it.flags).map_err(|error| error.to_string())
    }

    #[test]
    fn one_dash_is_enough_and_a_value_may_be_empty_or_follow() {
        let line = "x -nginx-configmaps a/b -enable-snippets -prometheus-tls-secret= --ingress-class=-c \
            -log-format=glog -leader-election-lock-name -odd -watch-namespace=a,b";
        let flags = flags(line).unwrap();
        assert_eq!(
            (&*flags.ingress_class, &*flags.election_id, flags.healthz_port),
            ("-c", "-odd", 8081)
        );
        let options = flags.controller_options();
        assert!(options.f5.snippets && options.f5.custom_resources && options.namespace.is_none());
        assert_eq!(options.f5.namespaces, ["a", "b"]);
    }

    #[test]
    fn unknown_refused_and_stray_flags_are_errors() {
        for (line, message) in [
            ("x -nginx-configmaps=a/b -enable-snipets", "enable-snipets"),
            ("x -nginx-configmaps=a/b -main-template-path=/t", "may hold access control"),
            ("x --health-status", "needs --nginx-configmaps"),
        ] {
            assert!(flags(line).unwrap_err().contains(message), "{line}");
        }
    }
}
