//! The status page's list of routes.

use foldhash::HashSet;
use hawsepipe_routing::backend::IfEmpty;
use hawsepipe_routing::table::Rule;
use serde_json::{Value, json};

use super::backends::is_healthy;
use super::f5::F5Route;
use super::resources::ResourceRoute;
use super::search::Rank;
use super::{Overview, findings, replies};
use crate::frontend::ingress::host::BuiltHost;
use crate::frontend::ingress::names::twin_of;
use crate::objects::{Kind, Name};
use crate::{Finding, Severity};

/// The aliases in a row. The search finds a further one only by its whole name.
const MAX_ALIASES: usize = 10;

/// A rule, with its host and what becomes of its requests.
pub(super) struct Route<'a> {
    built: &'a BuiltHost,
    rule: &'a Rule,
    is_closed: bool,
    /// What it answers, if it sends nothing to its backend.
    reply: Option<String>,
}

impl<'a> Route<'a> {
    pub(super) fn new(built: &'a BuiltHost, rule: &'a Rule) -> Self {
        let is_closed = built.host.closes(rule);
        let reply = replies::fixed_reply(&built.host, rule).filter(|_| !is_closed);
        Self { built, rule, is_closed, reply }
    }

    fn ingress(&self) -> Name {
        Name::new(&self.rule.origin.namespace, &self.rule.origin.name)
    }

    /// The host's other names: its aliases, and its twin with or without `www.`.
    fn aliases(&self) -> Vec<String> {
        let aliases = self.built.aliases.iter().flat_map(|(_, all)| all);
        let twin = twin_of(self.built).map(|name| name.to_string());
        let mut all = twin.into_iter().chain(aliases.map(|alias| alias.text.to_string()));
        let mut first: Vec<_> = all.by_ref().take(MAX_ALIASES).collect();
        first.extend(all.next().map(|_| "…".to_owned()));
        first
    }

    fn is_failing(&self) -> bool {
        let is_down = self.rule.backends.primary().is_some_and(|it| !is_healthy(&it.backend));
        self.is_closed || (is_down && self.reply.is_none())
    }

    /// Whether a finding about its Ingress is about this route; `None` if it is about no route in
    /// particular. A finding is about the routes whose path or Service is its value. `paths` and
    /// `services` are all that the Ingress names.
    fn is_subject_of(
        &self,
        finding: &Finding,
        paths: &HashSet<&str>,
        services: &HashSet<&str>,
    ) -> Option<bool> {
        if findings::is_about_secret(finding) || finding.severity >= Severity::Closed {
            return None;
        }
        let (origin, value) = (&self.rule.origin, &*finding.value);
        if finding.field.contains("path") && paths.contains(value) {
            return Some(*origin.path == *value);
        }
        (finding.field == "service" && services.contains(value)).then(|| *origin.service == *value)
    }
}

/// A row of the list.
enum Row<'a> {
    Ingress(Route<'a>),
    Resource(ResourceRoute<'a>),
    F5(F5Route<'a>),
}

impl Overview<'_> {
    /// The best matches come first, and among equals those that fail.
    pub(super) fn routes(&self) -> Value {
        let all = self.hosts.iter().flat_map(|&built| {
            built.host.declared_rules().map(move |rule| Route::new(built, rule))
        });
        let of_ingresses = all
            .filter_map(|it| Some((self.route_rank(&it, "")?, !it.is_failing(), Row::Ingress(it))));
        let of_resources = self.resource_routes().into_iter();
        let of_resources =
            of_resources.map(|(rank, it)| (rank, !it.is_failing(), Row::Resource(it)));
        let of_f5 =
            self.f5_routes().into_iter().map(|(rank, it)| (rank, !it.is_failing(), Row::F5(it)));
        let mut found: Vec<_> = of_ingresses.chain(of_resources).chain(of_f5).collect();
        found.sort_by_key(|(rank, works, _)| (*rank, *works));
        let (mut ingresses, mut resources) = (HashSet::default(), HashSet::default());
        self.list(
            "routes",
            &found,
            |(_, works, _)| !works,
            |(.., row)| match row {
                Row::Ingress(route) => self.route_row(route, ingresses.insert(route.ingress())),
                Row::Resource(route) => self.resource_row(route, &mut resources),
                Row::F5(route) => self.f5_row(route, &mut resources),
            },
        )
    }

    /// How well a route matches the search, in a row that also shows `more`.
    pub(super) fn route_rank(&self, route: &Route<'_>, more: &str) -> Option<Rank> {
        let Route { built, rule, .. } = route;
        let rank = self.search.rank(&[built], || {
            let mut parts = route.aliases();
            parts.push(format!("{}{} {} {more}", built.name, rule.origin.path, route.ingress()));
            parts.push(built.host.match_kind(rule).name().to_owned());
            parts.extend(route.is_closed.then(|| "closed".to_owned()));
            parts.extend(built.passthrough.as_ref().map(|_| "TLS passthrough".to_owned()));
            let backends = rule.backends.backends.iter().map(|it| &it.upstream.backend);
            match &route.reply {
                Some(reply) => parts.push(reply.clone()),
                None => parts.extend(backends.map(|backend| self.backend_text(backend))),
            }
            parts.join(" ")
        })?;
        Some(if self.search.leads_to(rule) { Rank::Route } else { rank })
    }

    /// A finding about the whole Ingress stands only in its first row, unless it closes the route.
    fn route_row(&self, route: &Route<'_>, is_first_of_ingress: bool) -> Value {
        let (Route { built, rule, .. }, name) = (route, route.ingress());
        let ingress = self.inspection.objects.ingress(&name);
        let findings = self.findings.about(Kind::Ingress, &name);
        let rules = ingress.filter(|_| !findings.is_empty()).into_iter().flat_map(|it| &it.rules);
        let all = rules.flat_map(|rule| &rule.paths);
        let paths = all.clone().map(|path| &*path.text).collect();
        let services = all.filter_map(|path| Some(path.backend.as_ref()?.service.name())).collect();
        let findings = findings.iter().copied().filter(|finding| {
            let closes = route.is_closed && finding.severity >= Severity::Closed;
            route.is_subject_of(finding, &paths, &services).unwrap_or(is_first_of_ingress || closes)
        });
        let primary = rule.backends.backends.first();
        let key = ("route", &built.name, &rule.origin.path, rule.origin.is_exact);
        let has_stand_in = primary.is_some_and(
            |it| matches!(&it.if_empty, IfEmpty::StandIn(other) if other.backend.has_endpoints()),
        );
        json!({
            "host": &*built.host.name,
            "aliases": route.aliases(),
            "path": &*rule.origin.path,
            "match": built.host.match_kind(rule).name(),
            "has_tls": built.certificate.is_some(),
            "passthrough": built.passthrough.is_some(),
            "ingress": name.as_str(),
            "closed": route.is_closed,
            "failing": route.is_failing(),
            "reply": route.reply,
            "backend": primary.map(|it| self.backend(&it.upstream.backend, key)),
            "has_stand_in": has_stand_in,
            "findings": findings::beside(findings),
        })
    }
}
