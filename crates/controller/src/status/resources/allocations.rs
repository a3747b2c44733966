//! Which Gateway has which private port or address of the pool.
//!
//! The leader records this in a ConfigMap of its own namespace, which no tenant can edit, and every
//! replica opens its ports by it. The entries are:
//!
//! ```text
//! port.20001: shop/main tcp 443
//! address.192.0.2.7: shop/main
//! port.20002: released 1767225600 shop/old
//! ```
//!
//! In a key, `-` stands for the `:` of an IPv6 address.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::report::{Condition, Needs};
use crate::Options;
use crate::objects::Name;

/// How long a port or an address stays unused after its release. Until then, stale endpoints, DNS
/// records and connection tracking could lead one Gateway's clients to another.
const REST_SECONDS: i64 = 600;

/// A port of a Gateway.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct PortKey {
    pub(crate) number: u16,
    pub(crate) is_udp: bool,
}

impl PortKey {
    pub(crate) fn transport(self) -> &'static str {
        if self.is_udp { "udp" } else { "tcp" }
    }
}

/// What a Gateway can hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    Port(u16),
    Address(IpAddr),
}

/// What one Gateway holds. A private port comes with the port that it stands for.
type Holdings = BTreeMap<Slot, Option<PortKey>>;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Allocations {
    held: BTreeMap<Name, Holdings>,
    /// When each was released, in Unix seconds, and by which Gateway.
    resting: BTreeMap<Slot, (i64, Name)>,
}

impl Allocations {
    /// Reads the ConfigMap's data. An entry that makes no sense counts as free.
    pub(crate) fn parse(data: &BTreeMap<String, String>) -> Self {
        let mut all = Self::default();
        for (key, text) in data {
            _ = all.add_entry(key, text);
        }
        all
    }

    fn add_entry(&mut self, key: &str, text: &str) -> Option<()> {
        let slot = match key.split_once('.')? {
            ("port", number) => Slot::Port(number.parse().ok()?),
            ("address", address) => Slot::Address(address.replace('-', ":").parse().ok()?),
            _ => return None,
        };
        let name =
            |text: &str| text.split_once('/').map(|(namespace, name)| Name::new(namespace, name));
        let (holder, port) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["released", time, holder] => {
                return self.resting.insert(slot, (time.parse().ok()?, name(holder)?)).map(drop);
            }
            [holder] => (holder, None),
            [holder, transport, number] => {
                (holder, Some(PortKey { number: number.parse().ok()?, is_udp: transport == "udp" }))
            }
            _ => return None,
        };
        self.held.entry(name(holder)?).or_default().insert(slot, port).map(drop)
    }

    pub(crate) fn to_data(&self) -> BTreeMap<String, String> {
        let key = |slot: &Slot| match slot {
            Slot::Port(number) => format!("port.{number}"),
            Slot::Address(address) => format!("address.{address}").replace(':', "-"),
        };
        let held = self.held.iter().flat_map(|(name, holdings)| {
            let text = |port: &Option<PortKey>| match port {
                Some(port) => format!("{} {} {}", name.as_str(), port.transport(), port.number),
                None => name.as_str().to_owned(),
            };
            holdings.iter().map(move |(slot, port)| (key(slot), text(port)))
        });
        held.chain(
            self.resting.iter().map(|(slot, (time, name))| {
                (key(slot), format!("released {time} {}", name.as_str()))
            }),
        )
        .collect()
    }

    pub(crate) fn private_port(&self, gateway: &Name, port: PortKey) -> Option<u16> {
        self.held.get(gateway)?.iter().find_map(|(slot, own)| match slot {
            Slot::Port(number) if *own == Some(port) => Some(*number),
            _ => None,
        })
    }

    pub(crate) fn addresses(&self, gateway: &Name) -> impl Iterator<Item = IpAddr> {
        let slots = self.held.get(gateway).into_iter().flat_map(BTreeMap::keys);
        slots.filter_map(
            |slot| if let Slot::Address(address) = slot { Some(*address) } else { None },
        )
    }

    /// The Gateways that have private ports, and so perhaps a Service.
    pub(super) fn with_ports(&self) -> impl Iterator<Item = &Name> {
        self.held
            .iter()
            .filter(|(_, holdings)| holdings.values().any(Option::is_some))
            .map(|(name, _)| name)
    }

    /// Releases the ports and addresses of each Gateway for which `is_known` is false, and frees those
    /// that were released at least [`REST_SECONDS`] ago.
    pub(crate) fn retain(&mut self, is_known: impl Fn(&Name) -> bool, now: i64) {
        self.resting.retain(|_, (released, _)| now.saturating_sub(*released) < REST_SECONDS);
        for (name, holdings) in self.held.extract_if(.., |name, _| !is_known(name)) {
            self.resting.extend(holdings.into_keys().map(|slot| (slot, (now, name.clone()))));
        }
    }

    /// Gives a Gateway what it needs, and releases the rest. After an error it has what it had.
    pub(crate) fn assign(
        &mut self,
        gateway: &Name,
        needs: &Needs,
        options: &Options,
        now: i64,
    ) -> Result<(), Condition> {
        let holdings = match needs {
            Needs::Nothing => return Ok(()),
            Needs::IngressAddresses => Holdings::new(),
            Needs::Addresses(wanted) => self.choose_addresses(gateway, wanted, options)?,
            Needs::Service(service) => {
                self.choose_ports(gateway, service.ports.keys().copied(), options)?
            }
        };
        let earlier = self.held.remove(gateway).unwrap_or_default();
        self.resting.extend(earlier.into_keys().map(|slot| (slot, (now, gateway.clone()))));
        self.resting.retain(|slot, _| !holdings.contains_key(slot));
        self.held.extend((!holdings.is_empty()).then(|| (gateway.clone(), holdings)));
        Ok(())
    }

    /// What `gateway` cannot have. It may take back what its namespace has released, so that changing
    /// its ports again and again does not use up the range.
    fn in_use(&self, gateway: &Name) -> BTreeSet<Slot> {
        let resting =
            self.resting.iter().filter(|(_, (_, by))| by.namespace() != gateway.namespace());
        self.held
            .values()
            .flat_map(BTreeMap::keys)
            .chain(resting.map(|(slot, _)| slot))
            .copied()
            .collect()
    }

    fn choose_ports(
        &self,
        gateway: &Name,
        ports: impl Iterator<Item = PortKey>,
        options: &Options,
    ) -> Result<Holdings, Condition> {
        let (range, in_use) =
            (&options.gateway.private_ports, std::cell::LazyCell::new(|| self.in_use(gateway)));
        let is_own =
            |port| options.own_ports().chain(options.traffic_ports()).any(|own| own == port);
        let mut free =
            range.clone().filter(|&port| !in_use.contains(&Slot::Port(port)) && !is_own(port));
        let choose = |port| {
            let private = self
                .private_port(gateway, port)
                .filter(|it| range.contains(it))
                .or_else(|| free.next());
            let lacking = || {
                Condition::not_programmed(
                    "NoResources",
                    "Every port of --gateway-port-range is in use.",
                )
            };
            Ok((Slot::Port(private.ok_or_else(lacking)?), Some(port)))
        };
        ports.map(choose).collect()
    }

    fn choose_addresses(
        &self,
        gateway: &Name,
        wanted: &[Option<IpAddr>],
        options: &Options,
    ) -> Result<Holdings, Condition> {
        let (flags, namespace) = (&options.gateway, gateway.namespace());
        let in_use = self.in_use(gateway);
        let choose = |address: &Option<IpAddr>| match *address {
            Some(address)
                if in_use.contains(&Slot::Address(address))
                    && self.addresses(gateway).all(|own| own != address) =>
            {
                Err(Condition::not_programmed(
                    "AddressNotUsable",
                    format!(
                        "{address} belongs to another Gateway, or did so within the last ten minutes."
                    ),
                ))
            }
            Some(address) => Ok(address),
            None => {
                let own = self.addresses(gateway).filter(|it| flags.pool_has(namespace, *it));
                let free = flags.pool_of(namespace).flat_map(|range| range.hosts());
                let mut candidates =
                    own.chain(free.filter(|it| !in_use.contains(&Slot::Address(*it))));
                let lacking =
                    "Every address of --gateway-addresses that this namespace may use is taken.";
                candidates
                    .find(|it| !wanted.contains(&Some(*it)))
                    .ok_or_else(|| Condition::not_programmed("AddressNotAssigned", lacking))
            }
        };
        wanted.iter().map(|address| Ok((Slot::Address(choose(address)?), None))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::report::ServiceNeeds;
    use super::*;
    use crate::AddressRange;

    const WEB: PortKey = PortKey { number: 80, is_udp: false };

    fn service() -> Needs {
        let (labels, annotations) = Default::default();
        let ports = [(WEB, None)].into();
        Needs::Service(ServiceNeeds {
            http3_ports: Vec::new(),
            class: String::new(),
            ports,
            is_pending: true,
            address: None,
            labels,
            annotations,
        })
    }

    #[test]
    fn a_released_port_rests_before_another_gateway_gets_it() {
        let mut options = Options::default();
        options.gateway.private_ports = 20_000..=20_000;
        let (mut all, old, new) =
            (Allocations::default(), Name::new("a", "old"), Name::new("b", "new"));
        all.assign(&old, &service(), &options, 0).unwrap();
        all.assign(&old, &Needs::Nothing, &options, 1).unwrap();
        assert_eq!(Allocations::parse(&all.to_data()).private_port(&old, WEB), Some(20_000));
        all.retain(|_| false, 100);
        all = Allocations::parse(&all.to_data());
        all.retain(|_| true, 99 + REST_SECONDS);
        assert_eq!(all.assign(&new, &service(), &options, 0).unwrap_err().reason, "NoResources");
        all.retain(|_| true, 100 + REST_SECONDS);
        all.assign(&new, &service(), &options, 0).unwrap();
        assert_eq!(all.private_port(&new, WEB), Some(20_000));
    }

    #[test]
    fn an_address_goes_to_one_gateway_of_a_namespace_that_may_use_it() {
        let mut options = Options::default();
        let address: IpAddr = "2001:db8::7".parse().unwrap();
        options.gateway.pool =
            vec![AddressRange { range: address.into(), namespaces: vec!["shop".into()] }];
        let mut all = Allocations::default();
        let mut assign = |namespace, name, wanted| {
            let outcome = all.assign(
                &Name::new(namespace, name),
                &Needs::Addresses(vec![wanted]),
                &options,
                0,
            );
            all = Allocations::parse(&all.to_data());
            outcome.map_err(|condition| condition.reason)
        };
        assert_eq!(assign("blog", "a", None), Err("AddressNotAssigned"));
        assert_eq!(assign("shop", "a", None), Ok(()));
        assert_eq!(assign("shop", "a", Some(address)), Ok(()));
        assert_eq!(assign("shop", "b", Some(address)), Err("AddressNotUsable"));
        assert_eq!(assign("shop", "b", None), Err("AddressNotAssigned"));
    }

    #[test]
    fn only_its_last_namespace_can_name_an_address_that_rests() {
        let (mut all, options) = (Allocations::default(), Options::default());
        let needs = Needs::Addresses(vec!["192.0.2.7".parse().ok()]);
        all.assign(&Name::new("shop", "old"), &needs, &options, 0).unwrap();
        all.retain(|_| false, 1);
        all = Allocations::parse(&all.to_data());
        let refusal = all.assign(&Name::new("blog", "new"), &needs, &options, 2).unwrap_err();
        assert_eq!(refusal.reason, "AddressNotUsable");
        all.assign(&Name::new("shop", "new"), &needs, &options, 2).unwrap();
    }
}
