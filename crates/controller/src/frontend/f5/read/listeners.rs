//! The listeners of the GlobalConfiguration.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use hawsepipe_routing::table::{ListenerId, ListenerKind};

use super::Reader;
use crate::frontend::f5::model::CustomListener;
use crate::objects::Name;
use crate::objects::f5::{GlobalConfigurationSpec, ListenerSpec};

/// The name of the built-in listener for TLS passthrough.
pub(super) const PASSTHROUGH: &str = "tls-passthrough";

impl Reader<'_> {
    /// The valid listeners. Any other is dropped by itself.
    pub(super) fn listeners(&mut self, spec: &GlobalConfigurationSpec) -> Vec<CustomListener> {
        let (mut all, mut names, mut sockets) =
            (Vec::new(), foldhash::HashSet::default(), foldhash::HashSet::default());
        for given in &spec.listeners {
            let listener = self.listener(given).and_then(|it| {
                let is_new = names.insert(&given.name)
                    && sockets.insert(ListenerId::new(it.kind, it.port).socket());
                is_new.then_some(it).ok_or("has the name or the port of an earlier listener")
            });
            all.extend(
                listener.map_err(|cause| self.findings.ignore("listeners", &given.name, cause)),
            );
        }
        all
    }

    fn listener(&self, spec: &ListenerSpec) -> Result<CustomListener, &'static str> {
        let kind = match (&*spec.protocol, spec.ssl) {
            _ if !Name::is_valid(&spec.name) || spec.name == PASSTHROUGH => {
                return Err("is not a name for a listener");
            }
            ("TCP", _) => ListenerKind::Tcp,
            ("UDP", _) => ListenerKind::Udp,
            ("HTTP", false) => ListenerKind::Http,
            ("HTTP", true) => ListenerKind::Https,
            _ => return Err("has a protocol that is not TCP, UDP or HTTP"),
        };
        let port = u16::try_from(spec.port)
            .ok()
            .filter(|&port| port > 0)
            .ok_or("has no port from 1 to 65535")?;
        if self
            .options
            .own_ports()
            .chain(self.options.traffic_ports())
            .chain([80, 443])
            .any(|own| own == port)
        {
            return Err("asks for one of the controller's own ports");
        }
        let v4: Ipv4Addr =
            if spec.ipv4.is_empty() { Ok(Ipv4Addr::UNSPECIFIED) } else { spec.ipv4.parse() }
                .or(Err("has an invalid ipv4"))?;
        let v6: Ipv6Addr =
            if spec.ipv6.is_empty() { Ok(Ipv6Addr::UNSPECIFIED) } else { spec.ipv6.parse() }
                .or(Err("has an invalid ipv6"))?;
        let addresses = [IpAddr::from(v4), v6.into()]
            .into_iter()
            .filter(|it| it.is_ipv4() || !self.config.values.disable_ipv6);
        let addresses =
            (!v4.is_unspecified() || !v6.is_unspecified()).then(|| addresses.collect::<Arc<[_]>>());
        Ok(CustomListener { name: spec.name.clone(), kind, port, addresses })
    }
}
