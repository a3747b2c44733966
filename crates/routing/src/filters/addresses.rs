//! Sets of client addresses, and rules that allow or deny them.

use std::net::IpAddr;
use std::sync::Arc;

use http::Method;
use ipnet::IpNet;

/// Address ranges, searched in logarithmic time. Clones share them.
#[derive(Debug, Clone)]
pub struct AddressSet(Arc<[IpNet]>);

impl AddressSet {
    /// The addresses in any of `ranges`.
    pub fn new(ranges: &[IpNet]) -> Self {
        let mut ranges: Vec<_> = ranges.iter().map(IpNet::trunc).collect();
        // Two ranges are either disjoint or nested, and the wider one sorts first.
        ranges.sort_unstable();
        ranges.dedup_by(|later, earlier| earlier.contains(&*later));
        Self(ranges.into())
    }

    /// Its ranges, in order.
    pub fn ranges(&self) -> &[IpNet] {
        &self.0
    }

    /// Whether `address` is in the set.
    pub fn contains(&self, address: IpAddr) -> bool {
        let after = self.0.partition_point(|range| range.addr() <= address);
        let candidate = after.checked_sub(1).and_then(|index| self.0.get(index));
        candidate.is_some_and(|range| range.contains(&address))
    }
}

/// What an allow or deny entry says of an address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It may pass.
    Allow,
    /// It gets 403.
    Deny,
}

/// Allow and deny entries, of which the first to match decides. An entry without a set matches
/// every address.
#[derive(Debug, Clone, Default)]
pub struct AddressRules(pub Vec<(Verdict, Option<AddressSet>)>);

impl AddressRules {
    /// The verdict of the first entry that matches.
    pub fn judge(&self, address: IpAddr) -> Option<Verdict> {
        let matches =
            |set: &Option<AddressSet>| set.as_ref().is_none_or(|set| set.contains(address));
        self.0.iter().find(|(_, set)| matches(set)).map(|(verdict, _)| *verdict)
    }
}

/// A guard by the client's address.
#[derive(Debug, Clone, Default)]
pub struct AddressGuard {
    /// The allow and deny entries.
    pub rules: AddressRules,
    /// As nginx's `limit_except`: for any method not listed, these entries replace `rules`.
    pub other_methods: Option<(Vec<Method>, AddressRules)>,
    /// Addresses that are denied unless an entry matches them.
    pub blocked: Option<AddressSet>,
}

impl AddressGuard {
    /// The verdict on a client; `None` if nothing matches it. A TCP connection has no method.
    pub fn judge(&self, client: IpAddr, method: Option<&Method>) -> Option<Verdict> {
        let rules = match (&self.other_methods, method) {
            (Some((spared, rules)), Some(method)) if !spared.contains(method) => rules,
            _ => &self.rules,
        };
        let blocked = || self.blocked.as_ref()?.contains(client).then_some(Verdict::Deny);
        rules.judge(client).or_else(blocked)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn address(is_v6: bool, top: u8) -> IpAddr {
        if is_v6 {
            [u16::from(top) << 8, 0, 0, 0, 0, 0, 0, 0].into()
        } else {
            [top, 0, 0, 0].into()
        }
    }

    proptest! {
        #[test]
        fn set_agrees_with_asking_each_range(
            ranges in prop::collection::vec((any::<bool>(), any::<u8>(), 0..=8_u8), 0..8),
            is_v6: bool,
            top: u8,
        ) {
            let range = |(is_v6, top, length)| IpNet::new(address(is_v6, top), length).unwrap();
            let ranges: Vec<_> = ranges.into_iter().map(range).collect();
            let expected = ranges.iter().any(|range| range.contains(&address(is_v6, top)));
            prop_assert_eq!(AddressSet::new(&ranges).contains(address(is_v6, top)), expected);
        }
    }
}
