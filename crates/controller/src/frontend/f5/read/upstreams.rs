//! Upstreams. Their fields are parsed as the annotations of like name are, and have their defaults.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use hawsepipe_routing::backend::{Balance, Cookie, EndpointLimits, Retry, Timeouts};
use hawsepipe_routing::table::{Aspect, Layer, Source};

use super::Reader;
use super::annotations::Values;
use crate::declared::Declared;
use crate::declared::f5::F5Annotations;
use crate::declared::f5::syntax::sticky_cookie;
use crate::declared::syntax::{Checks, Time};
use crate::finding::Cause;
use crate::frontend::endpoints::Via;
use crate::frontend::f5::copies::estimate;
use crate::frontend::f5::model::{Endpoints, Tuning, Upstream};
use crate::objects::f5::{SessionCookie, UpstreamSpec};
use crate::objects::{Name, PortRef, ServicePortRef};

/// An object's upstreams by name; `None` for an invalid one.
pub(super) type Upstreams<'a> = HashMap<&'a str, Option<Arc<Upstream>>>;

impl Reader<'_> {
    pub(super) fn upstream_of_ingress(
        &mut self,
        backend: &ServicePortRef,
        host: &str,
        values: &Values,
    ) -> Upstream {
        let (Values { free, plus, .. }, service) = (values, backend.service.name());
        let is_listed = |names: &[String]| names.iter().any(|name| name == service);
        let mut cookies = free.sticky_cookie_services.iter().chain(&plus.sticky_cookie_services);
        let endpoints = Endpoints {
            repeats_probe: plus.health_checks.then_some(plus.health_checks_mandatory),
            ..self.endpoints(backend.clone(), free, plus.slow_start)
        };
        let own = self.own_name();
        Upstream {
            name: format!("{}-{}-{host}-{service}-{}", own.namespace(), own.name(), backend.port),
            endpoints,
            cookie: cookies.find(|(name, _)| name == service).map(|(_, cookie)| Arc::clone(cookie)),
            is_tls: is_listed(&free.ssl_services),
            is_closed: false,
            status_match: String::new(),
            copied: 0,
            tuning: Tuning {
                is_grpc: is_listed(&free.grpc_services) && self.config.values.use_http2,
                allows_upgrades: is_listed(&free.websocket_services),
                ..self.tuning(free, "proxy-")
            },
        }
    }

    /// Reads the upstreams of a custom resource. `prefix` starts the names that F5 gives them.
    pub(super) fn upstreams<'s>(
        &mut self,
        specs: &'s [UpstreamSpec],
        prefix: &str,
    ) -> Upstreams<'s> {
        let mut all = Upstreams::default();
        for spec in specs {
            let is_new = !spec.name.is_empty() && !all.contains_key(&*spec.name);
            self.require(is_new, "upstreams.name", &spec.name, "is missing or given twice");
            all.insert(&spec.name, self.upstream(spec, prefix).map(Arc::new));
        }
        all
    }

    fn upstream(&mut self, spec: &UpstreamSpec, prefix: &str) -> Option<Upstream> {
        let mut values = self.config.f5.defaults.clone();
        let number = |number: Option<i64>| number.map(|it| it.to_string()).unwrap_or_default();
        for (field, text) in [
            ("lb-method", &spec.lb_method),
            ("fail-timeout", &spec.fail_timeout),
            ("max-fails", &number(spec.max_fails)),
            ("max-conns", &number(spec.max_conns)),
            ("keepalive", &number(spec.keepalive)),
            ("connect-timeout", &spec.connect_timeout),
            ("read-timeout", &spec.read_timeout),
            ("send-timeout", &spec.send_timeout),
            ("next-upstream", &spec.next_upstream),
            ("next-upstream-timeout", &spec.next_upstream_timeout),
            ("next-upstream-tries", &number(spec.next_upstream_tries)),
            ("buffer-size", &spec.buffer_size),
            ("busy-buffers-size", &spec.busy_buffers_size),
            ("client-max-body-size", &spec.client_max_body_size),
            ("client-body-buffer-size", &spec.client_body_buffer_size),
        ] {
            self.set_like_annotation(&mut values, field, text);
        }
        values.proxy_buffering = spec.buffering.unwrap_or(values.proxy_buffering);
        values.use_cluster_ip = spec.use_cluster_ip;
        self.require(
            matches!(&*spec.r#type, "" | "http" | "grpc"),
            "upstreams.type",
            &spec.r#type,
            "is not http or grpc",
        );
        let is_grpc = spec.r#type == "grpc" && self.config.values.use_http2;
        if spec.r#type == "grpc" && !is_grpc {
            self.findings.ignore("upstreams.type", "grpc", "needs the setting http2");
        }
        if spec.queue.is_some() {
            self.findings.ignore("upstreams.queue", &spec.name, Cause::Unsupported);
        }
        if spec.ntlm {
            self.close("upstreams.ntlm", &spec.name, Cause::Unsupported);
        }
        let selects = !spec.subselector.is_empty();
        self.require(
            !selects || !spec.use_cluster_ip,
            "upstreams.subselector",
            &spec.name,
            "cannot go with use-cluster-ip",
        );
        let slow_start =
            self.optional::<Time>("upstreams.slow-start", &spec.slow_start).unwrap_or_default();
        let cookie = spec
            .session_cookie
            .as_ref()
            .filter(|it| it.enable)
            .and_then(|it| self.session_cookie(it));
        let (name, tuning) =
            (format!("{prefix}_{}", spec.name), Tuning { is_grpc, ..self.tuning(&values, "") });
        let target = self.service_port("upstreams.service", &spec.service, spec.port)?;
        let mut endpoints = self.endpoints(target, &values, slow_start);
        self.add_backup(&mut endpoints, (&spec.backup, spec.backup_port), &spec.lb_method);
        let check = spec.health_check.as_ref().filter(|it| it.enable);
        endpoints.check =
            check.and_then(|check| self.health_check(check, &name, &tuning, spec.tls.enable));
        endpoints.labels = selects.then(|| Arc::new(spec.subselector.clone()));
        Some(Upstream {
            status_match: check.map(|it| it.status_match.clone()).unwrap_or_default(),
            copied: estimate(&(&name, &tuning.retry, &endpoints.check)),
            is_tls: spec.tls.enable,
            is_closed: spec.ntlm,
            name,
            endpoints,
            cookie,
            tuning,
        })
    }

    /// Parses a field, unless it is empty, into the annotation that has its name or `proxy-` before that.
    pub(super) fn set_like_annotation(
        &mut self,
        values: &mut F5Annotations,
        field: &str,
        text: &str,
    ) {
        let spec =
            F5Annotations::spec(field).or_else(|| F5Annotations::spec(&format!("proxy-{field}")));
        let Some(spec) = spec.filter(|_| !text.is_empty()) else { return };
        if self
            .check(&format!("upstreams.{field}"), text, values.set(spec, text, Checks::Off))
            .is_some()
        {
            self.findings.note_support(spec, text);
        }
    }

    pub(super) fn service_port(
        &mut self,
        field: &str,
        service: &str,
        port: i64,
    ) -> Option<ServicePortRef> {
        let port =
            u16::try_from(port).ok().filter(|&port| port > 0).ok_or("has no port from 1 to 65535");
        let port = PortRef::Number(self.check(field, service, port)?);
        Some(ServicePortRef { service: self.reference(field, service)?, port })
    }

    pub(super) fn endpoints(
        &mut self,
        target: ServicePortRef,
        values: &F5Annotations,
        slow_start: Duration,
    ) -> Endpoints {
        let can_start_slowly =
            !matches!(values.lb_method, Balance::Hash(_) | Balance::Random | Balance::RandomTwo);
        if !slow_start.is_zero() && !can_start_slowly {
            self.findings.ignore(
                "slow-start",
                target.service.name(),
                "does not apply to the random and hash methods",
            );
        }
        Endpoints {
            target,
            via: if values.use_cluster_ip { Via::ClusterIp } else { Via::Pods },
            balance: values.lb_method.clone(),
            labels: None,
            limits: EndpointLimits {
                max_fails: u32::try_from(values.max_fails).unwrap_or(u32::MAX),
                fail_timeout: values.fail_timeout,
                max_active: u32::try_from(values.max_conns).unwrap_or(u32::MAX),
            },
            repeats_probe: None,
            check: None,
            slow_start: if can_start_slowly { slow_start } else { Duration::ZERO },
            backup: None,
        }
    }

    /// `method` is the way of balancing that the upstream itself names.
    pub(super) fn add_backup(
        &mut self,
        endpoints: &mut Endpoints,
        (service, port): (&str, Option<i64>),
        method: &str,
    ) {
        if !service.is_empty() || port.is_some() {
            let fits = !method.contains("hash") && !method.contains("random");
            self.require(
                fits,
                "upstreams.backup",
                service,
                "cannot go with a hash or random method",
            );
            self.require(
                Name::is_valid(service),
                "upstreams.backup",
                service,
                "is not the name of a Service",
            );
            endpoints.backup =
                self.service_port("upstreams.backup", service, port.unwrap_or_default());
        }
    }

    /// `prefix` starts the names of the timeouts, as this kind of object spells them.
    fn tuning(&self, values: &F5Annotations, prefix: &str) -> Tuning {
        let usual = &self.config.f5.defaults;
        let source = |decides, name: String, value: String, is_usual| {
            let layer = if is_usual { Layer::Setting } else { Layer::Annotation };
            Arc::new(Source { decides, name: name.into(), value: value.into(), layer })
        };
        let timeout = |decides, phase: &str, own: Duration, usual| {
            source(decides, format!("{prefix}{phase}-timeout"), format!("{own:?}"), own == usual)
        };
        let (connect, send, read) =
            (values.proxy_connect_timeout, values.proxy_send_timeout, values.proxy_read_timeout);
        let limit = values.client_max_body_size;
        Tuning {
            timeouts: Timeouts { connect, send, read, total: None },
            retry: Retry {
                on: values.proxy_next_upstream.clone(),
                tries: u32::try_from(values.proxy_next_upstream_tries).unwrap_or(u32::MAX),
                within: Some(values.proxy_next_upstream_timeout).filter(|it| !it.is_zero()),
                backoff: Duration::ZERO,
            },
            body_limit: Some(limit).filter(|&limit| limit > 0),
            body_in_memory: values.client_body_buffer_size,
            read_ahead: values.proxy_buffering.then_some(values.proxy_max_temp_file_size),
            is_grpc: false,
            allows_upgrades: true,
            sources: Arc::new([
                source(
                    Aspect::BodySize,
                    "client-max-body-size".into(),
                    limit.to_string(),
                    limit == usual.client_max_body_size,
                ),
                timeout(Aspect::ConnectTimeout, "connect", connect, usual.proxy_connect_timeout),
                timeout(Aspect::SendTimeout, "send", send, usual.proxy_send_timeout),
                timeout(Aspect::ReadTimeout, "read", read, usual.proxy_read_timeout),
            ]),
        }
    }

    fn session_cookie(&mut self, spec: &SessionCookie) -> Option<Arc<Cookie>> {
        let texts = [
            ("expires", &*spec.expires),
            ("domain", &spec.domain),
            ("path", &spec.path),
            ("samesite", &spec.samesite),
        ];
        let flags =
            [("httponly", spec.http_only), ("secure", spec.secure)].into_iter().filter(|it| it.1);
        let parameters = texts
            .into_iter()
            .filter(|it| !it.1.is_empty())
            .chain(flags.map(|(name, _)| (name, "")));
        self.check("upstreams.sessionCookie", &spec.name, sticky_cookie(&spec.name, parameters))
    }
}
