//! VirtualServers and VirtualServerRoutes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{parts, secrets};
use crate::objects::{Kind, Name, Spec};

parts! {
    "camelCase" VirtualServerSpec {
        ingress_class_name: String,
        host: String,
        listener: Option<ListenerNames>,
        tls: Option<HostTls>,
        gunzip: bool,
        policies: Vec<PolicyReference>,
        upstreams: Vec<UpstreamSpec>,
        routes: Vec<RouteSpec>,
        #[serde(rename = "http-snippets")]
        http_snippets: String,
        #[serde(rename = "server-snippets")]
        server_snippets: String,
        #[serde(rename = "add-header-inherit")]
        add_header_inherit: String,
        dos: String,
        #[serde(rename = "externalDNS")]
        external_dns: ExternalDns,
        internal_route: bool,
    }
    "camelCase" VirtualServerRouteSpec {
        ingress_class_name: String,
        host: String,
        upstreams: Vec<UpstreamSpec>,
        subroutes: Vec<RouteSpec>,
    }
    "camelCase" ListenerNames { http: String, https: String, }
    "kebab-case" HostTls {
        secret: String,
        redirect: Option<HttpsRedirect>,
        cert_manager: Option<CertManager>,
    }
    "camelCase" HttpsRedirect { enable: bool, code: Option<i64>, based_on: String, }
    "kebab-case" CertManager {
        cluster_issuer: String,
        issuer: String,
        issuer_kind: String,
        issuer_group: String,
        common_name: String,
        duration: String,
        renew_before: String,
        usages: String,
        issue_temp_cert: bool,
    }
    "camelCase" ExternalDns {
        enable: bool,
        record_type: String,
        #[serde(rename = "recordTTL")]
        record_ttl: i64,
        labels: BTreeMap<String, String>,
        provider_specific: Vec<Value>,
    }
    "camelCase" PolicyReference { name: String, namespace: String, }
    "kebab-case" UpstreamSpec {
        name: String,
        service: String,
        subselector: BTreeMap<String, String>,
        port: i64,
        lb_method: String,
        fail_timeout: String,
        max_fails: Option<i64>,
        max_conns: Option<i64>,
        keepalive: Option<i64>,
        connect_timeout: String,
        read_timeout: String,
        send_timeout: String,
        next_upstream: String,
        next_upstream_timeout: String,
        next_upstream_tries: Option<i64>,
        buffering: Option<bool>,
        buffers: Option<Value>,
        buffer_size: String,
        busy_buffers_size: String,
        client_max_body_size: String,
        client_body_buffer_size: String,
        tls: Enable,
        #[serde(rename = "healthCheck")]
        health_check: Option<HealthCheck>,
        slow_start: String,
        queue: Option<Value>,
        #[serde(rename = "sessionCookie")]
        session_cookie: Option<SessionCookie>,
        use_cluster_ip: bool,
        ntlm: bool,
        r#type: String,
        backup: String,
        #[serde(rename = "backupPort")]
        backup_port: Option<i64>,
    }
    "camelCase" Enable { enable: bool, }
    "kebab-case" HealthCheck {
        enable: bool,
        path: String,
        interval: String,
        jitter: String,
        fails: i64,
        passes: i64,
        port: i64,
        tls: Option<Enable>,
        connect_timeout: String,
        read_timeout: String,
        send_timeout: String,
        headers: Vec<Header>,
        #[serde(rename = "statusMatch")]
        status_match: String,
        #[serde(rename = "grpcStatus")]
        grpc_status: Option<i64>,
        #[serde(rename = "grpcService")]
        grpc_service: String,
        mandatory: bool,
        persistent: bool,
        keepalive_time: String,
    }
    "camelCase" Header { name: String, value: String, }
    "camelCase" SessionCookie {
        enable: bool,
        name: String,
        path: String,
        expires: String,
        domain: String,
        http_only: bool,
        secure: bool,
        samesite: String,
    }
    "camelCase" RouteSpec {
        path: String,
        policies: Vec<PolicyReference>,
        route: String,
        route_selector: Option<Selector>,
        action: Option<ActionSpec>,
        splits: Vec<SplitSpec>,
        matches: Vec<MatchSpec>,
        error_pages: Vec<ErrorPageSpec>,
        #[serde(rename = "location-snippets")]
        location_snippets: String,
        #[serde(rename = "add-header-inherit")]
        add_header_inherit: String,
        dos: String,
    }
    "camelCase" ActionSpec {
        pass: String,
        redirect: Option<RedirectSpec>,
        r#return: Option<ReturnSpec>,
        proxy: Option<ProxySpec>,
    }
    "camelCase" RedirectSpec { url: String, code: i64, }
    "camelCase" ReturnSpec { code: i64, r#type: String, body: String, headers: Vec<Header>, }
    "camelCase" ProxySpec {
        upstream: String,
        rewrite_path: String,
        request_headers: RequestHeaders,
        response_headers: ResponseHeaders,
    }
    "camelCase" RequestHeaders { pass: Option<bool>, set: Vec<Header>, }
    "camelCase" ResponseHeaders {
        hide: Vec<String>,
        pass: Vec<String>,
        ignore: Vec<String>,
        add: Vec<AddedHeader>,
    }
    "camelCase" AddedHeader { name: String, value: String, always: bool, }
    "camelCase" SplitSpec { weight: i64, action: Option<ActionSpec>, }
    "camelCase" MatchSpec {
        conditions: Vec<ConditionSpec>,
        action: Option<ActionSpec>,
        splits: Vec<SplitSpec>,
    }
    "camelCase" ConditionSpec {
        header: String,
        cookie: String,
        argument: String,
        variable: String,
        value: String,
    }
    "camelCase" ErrorPageSpec {
        codes: Vec<i64>,
        redirect: Option<RedirectSpec>,
        r#return: Option<ReturnSpec>,
    }
}

/// A label selector.
#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Selector {
    pub(crate) match_labels: BTreeMap<String, String>,
    pub(crate) match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl Selector {
    /// An unknown operator selects nothing.
    pub(crate) fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        let is_met = |it: &Requirement| match (&*it.operator, labels.get(&it.key)) {
            ("In", value) => value.is_some_and(|value| it.values.contains(value)),
            ("NotIn", value) => value.is_none_or(|value| !it.values.contains(value)),
            ("Exists", Some(_)) | ("DoesNotExist", None) => true,
            _ => false,
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(is_met)
    }
}

impl Spec for VirtualServerSpec {
    fn mentions(&self, own: &Name) -> Vec<(Kind, Name)> {
        let mut all = secrets(own, self.tls.iter().map(|tls| &tls.secret));
        all.extend(pods(&self.upstreams));
        all
    }
}

impl Spec for VirtualServerRouteSpec {
    fn mentions(&self, _: &Name) -> Vec<(Kind, Name)> {
        Vec::from_iter(pods(&self.upstreams))
    }
}

/// The mention of all Pods, if an upstream selects some.
fn pods(upstreams: &[UpstreamSpec]) -> Option<(Kind, Name)> {
    upstreams.iter().any(|it| !it.subselector.is_empty()).then(|| (Kind::Pod, Name::default()))
}
