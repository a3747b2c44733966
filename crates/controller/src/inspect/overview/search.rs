//! The status page's search.
//!
//! A row must have every word. The exception is words that name a host, as a name or a URL: a row
//! needs only one of those, and has it also if it belongs to the host that would serve the name.

use hawsepipe_routing::matching::{SearchBudget, host_name};
use hawsepipe_routing::table::{Listener, Rule, VirtualHost};

use crate::frontend::gateway::parent::Gateway;
use crate::frontend::ingress::host::BuiltHost;
use crate::frontend::ingress::names::twin_of;
use crate::inspect::inspection::Inspection;

/// Further words are ignored, since the search runs in the control loop.
const MAX_WORDS: usize = 16;

pub(super) struct Search<'a> {
    /// The words that name no host, in lower case.
    words: Vec<String>,
    sites: Vec<Site<'a>>,
}

/// A word that names a host.
struct Site<'a> {
    /// The word, in lower case.
    word: String,
    /// The names of the hosts that would serve it: that of the Ingresses, and each Gateway's.
    hosts: Vec<&'a str>,
    /// The rules that would get the word's path, if it has one.
    rules: Vec<&'a Rule>,
}

/// How well a row matches. The best sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// It is the route that would serve a URL.
    Route,
    /// It belongs to the host that would serve a name.
    Host,
    /// It only contains the words.
    Text,
}

impl<'a> Search<'a> {
    pub(super) fn new(text: &str, inspection: &'a Inspection<'a>) -> Self {
        let (mut words, mut sites) = (Vec::new(), Vec::new());
        for word in text.split_whitespace().take(MAX_WORDS) {
            let word = word.split_once("://").map_or(word, |(_, rest)| rest).trim_end_matches(',');
            match Site::named(word, inspection) {
                Some(site) => sites.push(site),
                None => words.push(word.to_lowercase()),
            }
        }
        Self { words, sites }
    }

    /// The rank of a row that belongs to `hosts` and shows `text`; `None` if it does not match.
    pub(super) fn rank(&self, hosts: &[&BuiltHost], text: impl FnOnce() -> String) -> Option<Rank> {
        self.rank_by_names(hosts.iter().map(|built| &*built.name), text)
    }

    /// As [`Self::rank`], given the names of the hosts.
    pub(super) fn rank_by_names<'n>(
        &self,
        hosts: impl IntoIterator<Item = &'n str>,
        text: impl FnOnce() -> String,
    ) -> Option<Rank> {
        if self.words.is_empty() && self.sites.is_empty() {
            return Some(Rank::Text);
        }
        let text = text().to_lowercase();
        if !self.words.iter().all(|word| text.contains(word)) {
            None
        } else if hosts.into_iter().any(|name| self.sites.iter().any(|it| it.hosts.contains(&name)))
        {
            Some(Rank::Host)
        } else {
            let has_site = self.sites.iter().any(|site| text.contains(&site.word));
            (has_site || self.sites.is_empty()).then_some(Rank::Text)
        }
    }

    /// Whether `rule` would serve one of the URLs.
    pub(super) fn leads_to(&self, rule: &Rule) -> bool {
        self.sites.iter().flat_map(|site| &site.rules).any(|found| std::ptr::eq(*found, rule))
    }

    /// A few of `names` that match the search as well as all of them do. One object may have
    /// thousands of names and of rows, and each row's text must stay short.
    pub(super) fn relevant<'n>(&self, names: &[&'n str]) -> Vec<&'n str> {
        let containing = |word: &str| names.iter().find(|name| name.contains(word));
        let served =
            self.sites.iter().filter_map(|it| names.iter().find(|name| it.hosts.contains(name)));
        self.all_words().filter_map(containing).chain(served).copied().collect()
    }

    fn all_words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().chain(self.sites.iter().map(|site| &site.word)).map(String::as_str)
    }

    /// The words that could be part of an endpoint's address.
    pub(super) fn addresses(&self) -> impl Iterator<Item = &str> {
        let is_address = |word: &&str| {
            word.contains(['.', ':'])
                && word.chars().all(|it| it.is_ascii_hexdigit() || ".:[]".contains(it))
        };
        self.all_words().filter(is_address)
    }
}

impl<'a> Site<'a> {
    fn named(word: &str, inspection: &'a Inspection<'a>) -> Option<Self> {
        let target = word.split(['?', '#']).next()?;
        let (authority, path) = target.split_at(target.find('/').unwrap_or(target.len()));
        let name = host_name::parse(authority.as_bytes())?;
        let gateways = inspection.front_ends.gateway.gateways.values();
        let of_gateways =
            gateways.flat_map(Gateway::open_ports).map(|it| &**it.router.find(&name).host);
        let of_gateways = of_gateways.filter(|host| !host.is_catch_all());
        let (mut hosts, mut rules) = (Vec::new(), Vec::new());
        for host in Self::of_ingresses(&name, inspection).into_iter().chain(of_gateways) {
            // The request has no headers, so only a negated condition holds.
            let found = host.find(path.as_bytes(), &SearchBudget::default(), |it| Ok(it.negated));
            rules.extend(found.ok().filter(|_| !path.is_empty()).map(|found| &**found.rule));
            hosts.extend(host.with_wider().map(|it| &*it.name));
        }
        (!hosts.is_empty()).then(|| Self { word: word.to_lowercase(), hosts, rules })
    }

    fn of_ingresses(name: &str, inspection: &'a Inspection<'a>) -> Option<&'a VirtualHost> {
        let router = inspection.table.listeners.iter().find_map(Listener::router)?;
        // An alias that is a regular expression could otherwise match every ordinary word.
        if !name.contains('.') && !router.has_exact(name) {
            return None;
        }
        let host = router.find(name).host;
        if inspection.front_ends.f5.has_host(host) {
            return Some(host);
        }
        let found = &host.name;
        let hosts = &inspection.builder.hosts;
        let twin = || hosts.values().find(|built| twin_of(built).as_ref() == Some(found));
        Some(&hosts.get(found).or_else(twin)?.host)
    }
}
