//! Keeping the indexes of hosts and certificates up to date, one name at a time.
//!
//! A name belongs to the host that is called so, or else to a host whose `www.` twin it is, or else
//! to a host that has it as an alias. Of several hosts, the alphabetically first wins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use hawsepipe_routing::matching::{HostPattern, Hosts, NameOrder};
use hawsepipe_routing::table::{HeadLimits, Router, TlsServer, TlsServers, VirtualHost};
use hawsepipe_routing::tls::Certificates;

use super::Alias;
use crate::Finding;
use crate::finding::{Findings, Ledger, Stage};
use crate::frontend::contribution::{HostIndex, widest};
use crate::frontend::hostnames::is_wide;
use crate::frontend::ingress::config::Config;
use crate::frontend::ingress::host::BuiltHost;
use crate::frontend::ingress::lower;
use crate::objects::{Kind, Name};

type AllHosts = HashMap<Arc<str>, BuiltHost>;
/// Where the requests and the TLS connections for a name go.
type Target = (Arc<VirtualHost>, TlsServer);
/// The Ingresses that ask for one alias, and what it matches.
type Claims = BTreeMap<NameOrder, (Name, HostPattern)>;

/// The hosts under all their names.
#[derive(Debug)]
pub(crate) struct Names {
    router: Router,
    tls: TlsServers,
    /// By the text of each alias.
    claims: HashMap<Arc<str>, Claims>,
    /// How many hosts have each pair of `max_line` and `max_head`.
    head_limits: BTreeMap<(usize, usize), usize>,
    /// The hosts that only answer ACME challenges.
    challenged: BTreeSet<Arc<str>>,
    /// The names whose host may have changed.
    dirty: HashSet<Arc<str>>,
}

impl Names {
    /// The names of `all` hosts, yet to be settled. `None` without a catch-all.
    pub(crate) fn of(all: &AllHosts, config: &Config) -> Option<Self> {
        let (host, server) = terminated(all.get("")?);
        let certificates = Certificates::new(Arc::clone(&config.default_certificate.key));
        let mut names = Self {
            router: Router::new(host),
            tls: TlsServers { servers: Hosts::new(server), certificates, has_scopes: false },
            claims: HashMap::default(),
            head_limits: BTreeMap::new(),
            challenged: BTreeSet::new(),
            dirty: HashSet::default(),
        };
        for domain in config.delegations.domains() {
            names.router.fence(domain);
            names.tls.servers.fence(domain);
        }
        for built in all.values() {
            names.add(built);
        }
        Some(names)
    }

    /// Notes a host that has been built.
    pub(crate) fn add(&mut self, built: &BuiltHost) {
        if built.name.is_empty() {
            let (host, server) = terminated(built);
            self.router.set_catch_all(host);
            self.tls.servers.set_catch_all(server);
        }
        *self.head_limits.entry(limits_of(built)).or_default() += 1;
        let mut rules = built.host.declared_rules().peekable();
        if rules.peek().is_some()
            && rules.all(|rule| rule.is_acme_challenge)
            && !is_wide(&built.name)
        {
            self.challenged.insert(Arc::clone(&built.name));
        }
        for (order, ingress, Alias { text, name }) in aliases_of(built) {
            let claims = self.claims.entry(Arc::clone(text)).or_default();
            claims.insert(order, (ingress.clone(), name.clone()));
        }
        self.touch(built);
    }

    /// Notes a host that is gone, or is about to be replaced.
    pub(crate) fn remove(&mut self, built: &BuiltHost) {
        self.challenged.remove(&built.name);
        if let Some(count) = self.head_limits.remove(&limits_of(built)).filter(|&count| count > 1) {
            self.head_limits.insert(limits_of(built), count - 1);
        }
        for (order, _, Alias { text, name }) in aliases_of(built) {
            if let Some(claims) = self.claims.get_mut(text) {
                claims.remove(&order);
                if claims.is_empty() {
                    self.claims.remove(text);
                }
            }
            self.set(name.clone(), order, None);
        }
        self.touch(built);
    }

    fn touch(&mut self, built: &BuiltHost) {
        let aliases = aliases_of(built).map(|(.., alias)| Arc::clone(&alias.text));
        self.dirty.extend(aliases.chain(twin_of(built)).chain([Arc::clone(&built.name)]));
    }

    /// Finds the host of each name that the changes touch, and gives the indexes as they are then.
    pub(crate) fn settle(
        &mut self,
        all: &AllHosts,
        config: &Config,
        ledger: &mut Ledger,
    ) -> HostIndex {
        let changed: Arc<[_]> = std::mem::take(&mut self.dirty).into_iter().collect();
        for text in changed.iter() {
            if !text.is_empty() {
                self.settle_exact(text, all, config);
                self.settle_wildcards(text, all);
                self.settle_open_ended(text, all);
            }
            ledger.set(Stage::Alias(Arc::clone(text)), self.conflicts(text, all));
        }
        let limits = self.head_limits.keys();
        let limits = limits.map(|&(max_line, max_head)| HeadLimits { max_line, max_head });
        HostIndex {
            router: self.router.clone(),
            tls: self.tls.clone(),
            challenged: self.challenged.iter().cloned().collect(),
            changed,
            head_limits: limits.fold(self.router.catch_all().head_limits, widest),
        }
    }

    /// Settles `text` as an exact name, and its certificate.
    fn settle_exact(&mut self, text: &Arc<str>, all: &AllHosts, config: &Config) {
        let (target, certificate) = if let Some(built) = all.get(text) {
            let (host, server) = terminated(built);
            let server = built.passthrough.clone().map_or(server, TlsServer::Passthrough);
            ((!text.starts_with("*.")).then_some((host, server)), built.certificate.as_ref())
        } else {
            let twins = twins(text, all);
            let as_twin = twins.first().map(|built| {
                let host = Arc::new(lower::twin(&built.host, Arc::clone(text), config));
                (host, TlsServer::Https(Arc::clone(&config.server_tls)))
            });
            let is_exact = |claim: &Granted<'_, '_>| matches!(claim.name, HostPattern::Exact(_));
            let as_alias = || self.granted(text, all).find(is_exact).map(|it| terminated(it.host));
            let aliased = self.granted(text, all).next().map(|claim| claim.host);
            let hosts = twins.iter().copied().chain(aliased);
            let mut certificates = hosts.filter_map(|built| built.certificate.as_ref());
            (as_twin.or_else(as_alias), certificates.find(|it| it.covers(text)))
        };
        self.tls.certificates.set(text, certificate.map(|it| Arc::clone(&it.key)));
        self.set(HostPattern::Exact(Arc::clone(text)), NameOrder::default(), target);
    }

    /// Settles `*.DOMAIN` as a host, and as an alias, where it competes with `.DOMAIN`.
    fn settle_wildcards(&mut self, text: &Arc<str>, all: &AllHosts) {
        if let Some(domain) = text.strip_prefix("*.") {
            let order = NameOrder { host: Arc::clone(text), position: 0 };
            self.set(
                HostPattern::OneLabelUnder(domain.into()),
                order,
                all.get(text).map(terminated),
            );
        }
        if let Some(domain) = text.strip_prefix("*.").or_else(|| text.strip_prefix('.')) {
            let texts = [format!("*.{domain}"), format!(".{domain}")];
            let claims = texts.iter().flat_map(|text| self.granted(text, all));
            let claims = claims.filter(|claim| matches!(claim.name, HostPattern::Under(_)));
            let target = claims.min_by_key(|claim| claim.order).map(|it| terminated(it.host));
            self.set(HostPattern::Under(domain.into()), NameOrder::default(), target);
        }
    }

    /// Settles `text` as an alias like `www.*`, or as a regular expression.
    fn settle_open_ended(&mut self, text: &str, all: &AllHosts) {
        let claims = self.claims.get(text).into_iter().flatten();
        let lost = claims.map(|(order, (_, name))| (name.clone(), order.clone(), None));
        let won = self.granted(text, all);
        let won = won.map(|it| (it.name.clone(), it.order.clone(), Some(terminated(it.host))));
        let changes = lost.chain(won).filter(|(name, ..)| super::is_open_ended(name));
        for (name, order, target) in changes.collect::<Vec<_>>() {
            self.set(name, order, target);
        }
    }

    /// The claims to the alias `text` that are honoured: those of the first host.
    fn granted<'a, 'b>(
        &'a self,
        text: &str,
        all: &'b AllHosts,
    ) -> impl Iterator<Item = Granted<'a, 'b>> + use<'a, 'b> {
        let claims = self.claims.get(text).filter(|_| !all.contains_key(text));
        let first = claims.and_then(|claims| all.get(&claims.first_key_value()?.0.host));
        claims.into_iter().flatten().map_while(move |(order, (_, name))| {
            Some(Granted { order, name, host: first.filter(|first| first.name == order.host)? })
        })
    }

    /// The findings about the claims to `text` that are not honoured.
    fn conflicts(&self, text: &str, all: &AllHosts) -> Vec<Finding> {
        let Some(claims) = self.claims.get(text) else { return Vec::new() };
        let Some((first, (first_ingress, _))) = claims.first_key_value() else { return Vec::new() };
        let complaints = claims.iter().flat_map(|(order, (ingress, _))| {
            let mut findings = Findings::about(Kind::Ingress, ingress);
            if all.contains_key(text) {
                findings.ignore("server-alias", text, "is the host of a rule");
            } else if order.host != first.host && ingress != first_ingress {
                findings.ignore("server-alias", text, format!("already belongs to {}", first.host));
            }
            findings.into_list()
        });
        complaints.collect()
    }

    fn set(&mut self, name: HostPattern, order: NameOrder, target: Option<Target>) {
        let (host, server) = target.unzip();
        self.router.set(name.clone(), order.clone(), host);
        self.tls.servers.set(name, order, server);
    }
}

/// An alias that its host has got.
struct Granted<'a, 'b> {
    order: &'a NameOrder,
    name: &'a HostPattern,
    host: &'b BuiltHost,
}

/// A host whose TLS connections end at the proxy, as those for its aliases always do.
fn terminated(built: &BuiltHost) -> Target {
    (Arc::clone(&built.host), TlsServer::Https(Arc::clone(&built.tls)))
}

fn limits_of(built: &BuiltHost) -> (usize, usize) {
    (built.host.head_limits.max_line, built.host.head_limits.max_head)
}

/// A host's aliases, which come after its own name.
fn aliases_of(built: &BuiltHost) -> impl Iterator<Item = (NameOrder, &Name, &Alias)> {
    let all =
        built.aliases.iter().flat_map(|(ingress, all)| all.iter().map(move |it| (ingress, it)));
    all.zip(1..).map(|((ingress, alias), position)| {
        (NameOrder { host: Arc::clone(&built.name), position }, ingress, alias)
    })
}

/// The name with or without `www.` that the host asks to have redirected to it.
pub(crate) fn twin_of(built: &BuiltHost) -> Option<Arc<str>> {
    let name = &built.name;
    (built.claims_twin && !name.is_empty() && !name.starts_with("*."))
        .then(|| with_or_without_www(name))
}

pub(crate) fn with_or_without_www(name: &str) -> Arc<str> {
    name.strip_prefix("www.").map_or_else(|| format!("www.{name}").into(), Arc::from)
}

/// The hosts that ask for `text` as their twin, in alphabetical order.
fn twins<'a>(text: &str, all: &'a AllHosts) -> Vec<&'a BuiltHost> {
    let bare = text.strip_prefix("www.").and_then(|name| all.get(name));
    let hosts = bare.into_iter().chain(all.get(&*format!("www.{text}")));
    let mut hosts: Vec<_> = hosts.filter(|built| twin_of(built).as_deref() == Some(text)).collect();
    hosts.sort_unstable_by_key(|built| &built.name);
    hosts
}
