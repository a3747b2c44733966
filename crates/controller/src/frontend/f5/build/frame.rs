//! What the rules of one host share, and how a level inherits from the one around it.

use std::cell::OnceCell;
use std::sync::Arc;

use hawsepipe_routing::filters::{AddressRules, RedirectStyle, ResponseFilter, ResponseFilters};
use hawsepipe_routing::table::Rule;
use hawsepipe_routing::template::Template;
use http::HeaderName;

use super::guards::Guards;
use crate::declared::f5::syntax::{Added, Inheritance};
use crate::frontend::Context;
use crate::frontend::f5::defaults::forwarded_headers;
use crate::frontend::f5::model::{Changes, Host, Scope};
use crate::frontend::ingress::config::Config;
use crate::frontend::ingress::lower::Lowering;
use crate::frontend::ingress::route::Route;
use crate::frontend::nginx::Level;
use crate::objects::ObjectRef;

pub(super) struct Frame<'a> {
    pub(super) owner: &'a ObjectRef,
    pub(super) host: &'a Host,
    pub(super) guards: Guards,
    /// The host's directives, if it has any. They have its address rules and added headers too.
    pub(super) level: Option<Level>,
    pub(super) inheritance: Inheritance,
    pub(super) style: RedirectStyle,
    /// The rule that has only what the host gives every route, once something has needed it.
    pub(super) bare_rule: OnceCell<Rule>,
    hsts: Option<ResponseFilter>,
    /// The headers that tell a backend about the client.
    forwarded: Arc<[(HeaderName, Template)]>,
}

impl<'a> Frame<'a> {
    /// `plain` has the guards that the settings give every route.
    pub(super) fn new(
        (owner, host): (&'a ObjectRef, &'a Host),
        mut guards: Guards,
        (style, hsts): (RedirectStyle, Option<ResponseFilter>),
        context: &Context<'_>,
        plain: &Route,
    ) -> Self {
        let (config, scope) = (context.config, &host.scope);
        let addresses =
            guards.addresses.get_or_insert_with(|| plain.policy.access.addresses.clone());
        let inheritance = scope.inheritance.unwrap_or(config.f5.values.add_header_inherit);
        let all_hosts = config.snippets.all_hosts.as_ref();
        let outer = [added_by(all_hosts), &config.f5.values.add_header].concat();
        let setting = config
            .snippets
            .host
            .as_ref()
            .filter(|_| !host.name.is_empty() || !context.options.f5.is_replaced);
        let own = own_level(scope, setting, context);
        let added = inheritance.apply([added_by(own.as_ref()), &scope.added].concat(), &outer);
        let level = (own.is_some() || all_hosts.is_some() || !added.is_empty()).then(|| {
            let mut level = own.unwrap_or_default();
            level.addresses = AddressRules([&addresses.0[..], &level.addresses.0].concat());
            level = level.within(all_hosts.unwrap_or(&Level::default()));
            Arc::make_mut(&mut level.directives.edits).added = added;
            level
        });
        let forwarded = forwarded_headers(host.forwarded_proto.clone());
        let bare_rule = OnceCell::new();
        Self { owner, host, guards, level, inheritance, style, bare_rule, hsts, forwarded }
    }

    pub(super) fn lowering<'l>(&'l self, config: &'l Config) -> Lowering<'l> {
        Lowering {
            config,
            host_level: self.level.as_ref(),
            host_client_auth: self.guards.client_auth.as_ref(),
        }
    }

    pub(super) fn with_hsts(&self, filters: &ResponseFilters) -> ResponseFilters {
        ResponseFilters {
            on_all: self.hsts.iter().chain(&filters.on_all).cloned().collect(),
            ..filters.clone()
        }
    }

    /// The request headers of an action. Of two with one name, the later counts.
    pub(super) fn request_headers(
        &self,
        changes: Option<&Changes>,
    ) -> Arc<[(HeaderName, Template)]> {
        let Some(changes) = changes.filter(|it| !it.sent.is_empty() || it.drops_client_headers)
        else {
            return Arc::clone(&self.forwarded);
        };
        let usual = self
            .forwarded
            .iter()
            .filter(|(name, _)| !changes.drops_client_headers || name != "x-request-id");
        let mut seen = foldhash::HashSet::default();
        let mut all: Vec<_> = usual
            .chain(&changes.sent)
            .rev()
            .filter(|(name, _)| seen.insert(name))
            .cloned()
            .collect();
        all.reverse();
        all.into()
    }
}

/// The snippet of a scope. In F5's settings, `setting` is only a default. In ingress-nginx's it may
/// be a guard that the operator wants everywhere, so it is added.
pub(super) fn own_level(
    scope: &Scope,
    setting: Option<&Level>,
    context: &Context<'_>,
) -> Option<Level> {
    match (scope.snippet.as_ref().map(|it| &it.level), setting) {
        (Some(own), Some(setting)) if !context.options.f5.is_replaced => {
            Some(own.followed_by(setting))
        }
        (own, setting) => own.or(setting).cloned(),
    }
}

pub(super) fn added_by(level: Option<&Level>) -> &[Added] {
    level.map_or(&[], |level| &level.directives.edits.added)
}
