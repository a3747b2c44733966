//! `nginx.com/health-checks`, which repeats the readiness probe of a Service's Pods.

use std::time::Duration;

use hawsepipe_routing::backend::{ActiveCheck, Probe, ProbeTls, StatusMatch, Timeouts};
use hawsepipe_routing::egress::Author;
use http::header::HOST;
use http::{HeaderName, HeaderValue};

use super::Assembly;
use crate::declared::f5::syntax::SettableHeader;
use crate::declared::syntax::{Checks, Syntax};
use crate::frontend::endpoints::{Via, find_port};
use crate::frontend::f5::model::chosen_port;
use crate::objects::pod::ReadinessProbe;
use crate::objects::{Kind, Name, ObjectRef, ServicePortRef};

const FIELD: &str = "nginx.com/health-checks";
const UNCHECKED: &str = "nothing is probed";

/// What a unit has used if it depends on whether Pods can be listed.
pub(in crate::frontend::f5) fn any_pods() -> ObjectRef {
    pods_of("")
}

/// What a unit has used if it depends on the Pods of `namespace`.
pub(in crate::frontend::f5) fn pods_of(namespace: &str) -> ObjectRef {
    ObjectRef::new(Kind::Pod, &Name::new(namespace, ""))
}

impl Assembly<'_, '_> {
    /// Reports `field` if Pods cannot be listed.
    pub(super) fn note_need_of_pods(
        &mut self,
        field: &str,
        consequence: &'static str,
        owner: &ObjectRef,
    ) {
        self.used.insert(any_pods());
        if self.context.objects.is_forbidden(Kind::Pod) {
            let cause = "needs the right to list and watch Pods";
            self.report(owner, |findings| findings.warn(field, "", cause, consequence));
        }
    }

    /// The check of the upstream called `name`, from the first ready Pod of `target`.
    pub(super) fn readiness_check(
        &mut self,
        target: &ServicePortRef,
        name: &str,
        owner: &ObjectRef,
    ) -> Option<ActiveCheck> {
        let (objects, service) = (self.context.objects, &target.service);
        self.note_need_of_pods(FIELD, UNCHECKED, owner);
        self.used
            .extend([pods_of(service.namespace()), ObjectRef::new(Kind::EndpointSlice, service)]);
        let spec = objects.service(service)?;
        let port = find_port(spec, &chosen_port(spec, &target.port, Via::Pods), Via::Pods)?;
        let ready = objects.slices_of(service).flat_map(|slice| &slice.ready);
        let ready: foldhash::HashSet<_> = ready.map(|it| it.address).collect();
        let mut pods = objects.pods_in(service.namespace());
        let pod = pods.find(|pod| pod.addresses.iter().any(|it| ready.contains(it)))?;
        let author = self.context.options.tenant();
        let check = pod.probe(&port.target).and_then(|probe| check(probe, name, author));
        if check.is_none() {
            let cause = "finds no usable HTTP readiness probe for this Service's port";
            self.report(owner, |findings| findings.warn(FIELD, service.name(), cause, UNCHECKED));
        }
        check
    }
}

/// `None` if the probe's path or one of its headers cannot be sent.
fn check(probe: &ReadinessProbe, upstream: &str, author: Author) -> Option<ActiveCheck> {
    let (mut host, mut headers) = (upstream.parse().ok(), Vec::new());
    for (name, value) in &probe.headers {
        let name: HeaderName = SettableHeader::parse(name, Checks::Off).ok()?;
        if name == HOST {
            host = Some(value.parse().ok()?);
        } else {
            headers.push((name, HeaderValue::try_from(value).ok()?));
        }
    }
    let target = format!("/{}", probe.path.trim_start_matches('/')).parse().ok()?;
    let statuses = StatusMatch::default();
    let timeout = Duration::from_secs(probe.timeout_seconds.into());
    Some(ActiveCheck {
        probe: Probe::Http { target, statuses, host, headers, is_http2: false },
        port: None,
        author,
        tls: probe.is_https.then(ProbeTls::default),
        timeouts: Timeouts { connect: timeout, send: timeout, read: timeout, total: None },
        interval: Duration::from_secs(probe.period_seconds.into()),
        jitter: Duration::ZERO,
        fails: probe.failure_threshold,
        passes: probe.success_threshold,
        is_mandatory: false,
    })
}
