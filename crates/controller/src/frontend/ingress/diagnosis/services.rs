//! Services and ports that are named but do not exist.

use foldhash::HashSet;

use super::Examination;
use crate::Options;
use crate::finding::{Cause, Findings};
use crate::frontend::endpoints::{self, Via};
use crate::frontend::ingress::config::Config;
use crate::frontend::ingress::prepare::Prepared;
use crate::objects::{Kind, PortRef, Service, ServicePort, ServicePortRef, spelling};

/// A suggestion is searched for this many Services of one Ingress, which may name thousands.
const MAX_SUGGESTIONS: usize = 25;

impl Examination<'_> {
    pub(super) fn services_of(&mut self, prepared: &Prepared) {
        // An Ingress must name a Service even if it only redirects, so people make one up.
        if prepared.policy.redirects.fixed.is_some() {
            return;
        }
        let consequence = match (&prepared.canary, &prepared.errors.service) {
            (Some(_), _) => "the canary gets no requests",
            (None, Some(_)) => "its requests go to the default-backend",
            (None, None) => "its routes answer 503",
        };
        let targets = prepared.paths.iter().map(|path| &path.backend);
        let mut seen = HashSet::default();
        for target in targets.chain(prepared.ingress.default_service()) {
            if seen.insert(target)
                && let Some(cause) = self.fault(target, Via::Pods, seen.len() <= MAX_SUGGESTIONS)
            {
                self.findings.warn("service", target.service.name(), cause, consequence);
            }
        }
        if let Some(target) = &prepared.errors.service
            && let Some(cause) = self.fault(target, Via::Pods, true)
        {
            self.findings.ignore("default-backend", target.service.name(), cause);
        }
        if let Some(target) = &prepared.overrides.backup
            && let Some(cause) = self.fault(target, Via::Pods, true)
        {
            self.findings.ignore("hawsepipe.io/backup-service", target.service.name(), cause);
        }
    }

    pub(super) fn services_of_settings(&mut self, config: &Config, options: &Options) {
        if let Some(service) = &options.default_backend {
            let target = ServicePortRef { service: service.clone(), port: PortRef::First };
            if let Some(cause) = self.fault(&target, Via::Pods, true) {
                let (flag, consequence) = ("--default-backend-service", "its requests get 404");
                self.findings.warn(flag, service.as_str(), cause, consequence);
            }
        }
        for (port, target, via) in config.listening.stream_targets() {
            let map =
                if via == Via::UdpPods { &options.udp_services } else { &options.tcp_services };
            if let Some((map, cause)) = map.as_ref().zip(self.fault(target, via, true)) {
                let mut findings = Findings::about(Kind::ConfigMap, map);
                let consequence = format!("port {port} forwards nothing");
                findings.warn("service", target.service.as_str(), cause, consequence);
                self.findings.absorb(findings);
            }
        }
    }

    fn fault(&mut self, target: &ServicePortRef, via: Via, suggests: bool) -> Option<Cause> {
        let name = &target.service;
        self.services.push(name.clone());
        let Some(service) = self.objects.service(name) else {
            let around = suggests.then(|| self.objects.names_around(Kind::Service, name));
            let nearest = spelling::nearest(name.name(), around.unwrap_or_default());
            return Some(Cause::NoService { service: name.clone(), nearest });
        };
        (!endpoints::has_port(service, &target.port, via))
            .then(|| no_such_port(service, &target.port, via, suggests))
    }
}

fn no_such_port(service: &Service, wanted: &PortRef, via: Via, suggests: bool) -> Cause {
    let describe = |port: &ServicePort| {
        let mut text = port.number.to_string();
        if *port.protocol != *via.protocol() {
            text = format!("{text}/{}", port.protocol);
        }
        if port.name.is_empty() { text } else { format!("{text} ({})", port.name) }
    };
    let usable: Vec<_> =
        service.ports.iter().filter(|it| *it.protocol == *via.protocol()).collect();
    let nearest = match wanted {
        PortRef::Name(name) if suggests => {
            spelling::nearest(name, usable.iter().take(spelling::NEIGHBOURS).map(|it| &*it.name))
        }
        _ => None,
    };
    Cause::NoSuchPort {
        port: if *wanted == PortRef::First { "for TCP".to_owned() } else { wanted.to_string() },
        ports: service.ports.iter().take(spelling::NEIGHBOURS).map(describe).collect(),
        nearest: nearest.filter(|name| !name.is_empty()),
    }
}
