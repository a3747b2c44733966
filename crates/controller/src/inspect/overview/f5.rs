//! The rows of VirtualServers, and of Ingresses in F5's dialect, in the status page's list of routes.

use foldhash::HashSet;
use hawsepipe_routing::table::{ListenerId, ListenerKind, Rule, VirtualHost};
use serde_json::{Value, json};

use super::resources::is_failing;
use super::search::Rank;
use super::{Overview, replies};
use crate::frontend::f5::views::Site;
use crate::inspect::resources::declaring;
use crate::inspect::resources::rules::ResourceRule;
use crate::objects::ObjectRef;

pub(super) struct F5Route<'a> {
    host: &'a VirtualHost,
    listener: Option<ListenerId>,
    rule: &'a Rule,
    is_closed: bool,
    /// What it answers, if it sends nothing to its backends.
    reply: Option<String>,
}

impl F5Route<'_> {
    pub(super) fn is_failing(&self) -> bool {
        self.is_closed || (self.reply.is_none() && is_failing(&self.rule.backends))
    }

    fn declared(&self) -> ResourceRule {
        ResourceRule::of(self.rule)
            .unwrap_or_else(|| ResourceRule::of_object(&declaring(&self.rule.origin)))
    }
}

impl<'a> Overview<'a> {
    /// The rules that match the search, by host.
    pub(super) fn f5_routes(&self) -> Vec<(Rank, F5Route<'a>)> {
        let mut sites: Vec<_> = self.inspection.front_ends.f5.sites().collect();
        sites.sort_unstable_by_key(|it| &it.host.name);
        let routes = sites.into_iter().flat_map(|Site { host, listener }| {
            host.declared_rules().map(move |rule| {
                let is_closed = host.closes(rule) || rule.is_unusable();
                let reply = replies::fixed_reply(host, rule).filter(|_| !is_closed);
                F5Route { host, listener, rule, is_closed, reply }
            })
        });
        routes.filter_map(|route| Some((self.f5_rank(&route)?, route))).collect()
    }

    fn f5_rank(&self, route: &F5Route<'_>) -> Option<Rank> {
        let F5Route { host, rule, .. } = route;
        let rank = self.search.rank_by_names([&*host.name], || {
            let ResourceRule { kind, name, conditions, .. } = route.declared();
            let target = route.reply.clone().unwrap_or_else(|| self.split_text(&rule.backends));
            let (path, closed) = (&rule.origin.path, if route.is_closed { "closed" } else { "" });
            format!("{}{path} {kind} {name} {} {closed} {target}", host.name, conditions.join(" "))
        })?;
        Some(if self.search.leads_to(rule) { Rank::Route } else { rank })
    }

    /// `seen` holds the objects that have a row already.
    pub(super) fn f5_row(&self, route: &F5Route<'_>, seen: &mut HashSet<ObjectRef>) -> Value {
        let F5Route { host, listener, rule, is_closed, reply } = route;
        let (object, declared) = (declaring(&rule.origin), route.declared());
        let findings = self.findings_beside_rule(&object, *is_closed, seen);
        let key = (&host.name, &object, &rule.origin.path, &declared.conditions);
        let options = &self.inspection.builder.options;
        let is_custom = |port: &u16| ![options.http_port, options.https_port].contains(port);
        json!({
            "host": &*host.name,
            "path": &*rule.origin.path,
            "match": host.match_kind(rule).name(),
            "has_tls": listener.is_some_and(|it| it.kind == ListenerKind::Https),
            "port": listener.map(|it| it.port).filter(is_custom),
            "gateway": null,
            "listeners": [],
            "is_waiting": false,
            "closed": is_closed,
            "failing": route.is_failing(),
            "reply": reply,
            "split": self.split(&rule.backends, false, key),
            "resource": declared,
            "findings": findings,
        })
    }
}
