//! The order in which ingress-nginx treats a response.

use std::sync::Arc;

use hawsepipe_routing::filters::{ResponseFilter, ResponseFilters};

use super::Lowering;
use crate::frontend::ingress::policy::{Globals, Policy};
use crate::frontend::ingress::route::Route;
use crate::nginx::Directives;

impl Lowering<'_> {
    /// The filters for a response that is made before a route is chosen.
    pub(super) fn host_response(self) -> Arc<ResponseFilters> {
        match self.host_directives() {
            None => Arc::clone(&self.config.bare_response),
            directives => {
                Arc::new(filters(&self.config.globals, directives, None, Role::Replacement))
            }
        }
    }

    pub(super) fn route_response(self, route: &Route) -> Arc<ResponseFilters> {
        let directives = route.directives.as_deref();
        let make = || filters(&self.config.globals, directives, Some(&route.policy), Role::Own);
        match directives {
            None => self.config.sharing.response(&route.policy, make),
            Some(_) => Arc::new(make()),
        }
    }

    /// The filters for an error page or a redirect to sign in. In nginx such responses come from a
    /// separate location, which has the host's directives and not the route's.
    pub(super) fn replacement_response(self, route: &Route) -> ResponseFilters {
        filters(
            &self.config.globals,
            self.host_directives(),
            Some(&route.policy),
            Role::Replacement,
        )
    }
}

/// The filters for a response that a host without a snippet makes before a route is chosen.
pub(crate) fn of_bare_host(globals: &Globals) -> ResponseFilters {
    filters(globals, None, None, Role::Replacement)
}

/// Whether a response comes from the route itself, or replaces it as an error page does.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Own,
    /// Of the route's policy, only HSTS and CORS apply.
    Replacement,
}

fn filters(
    globals: &Globals,
    directives: Option<&Directives>,
    policy: Option<&Policy>,
    role: Role,
) -> ResponseFilters {
    fn unless_empty<T>(list: &Arc<[T]>) -> Option<Arc<[T]>> {
        (!list.is_empty()).then(|| Arc::clone(list))
    }
    let own = policy.filter(|_| role == Role::Own);
    let is_grpc = policy.is_some_and(|policy| policy.scheme.is_http2());
    let hidden = directives.map(|it| &it.hidden).filter(|hidden| !hidden.is_empty());
    let hidden =
        hidden.map(|own| own.as_slice().into()).or_else(|| unless_empty(&globals.hidden_headers));
    let passed = directives.map_or(&[][..], |it| &it.passed);
    let hidden: Option<Arc<[_]>> = hidden.map(|names: Arc<[_]>| {
        if passed.is_empty() {
            names
        } else {
            names.iter().filter(|it| !passed.contains(it)).cloned().collect()
        }
    });
    let grpc_hidden =
        directives.map(|it| &*it.grpc_hidden).filter(|it| !it.is_empty()).map(Arc::from);
    let cookie_flags =
        directives.and_then(|it| it.cookie_flags.as_deref()).filter(|it| !it.is_empty());
    let edits = directives.map(|it| Arc::clone(&it.edits));
    let replacements = directives.map(|it| &it.replacements).filter(|it| !it.pairs.is_empty());

    let from_backend = [
        own.map(|policy| ResponseFilter::Pace(policy.pacing)),
        own.and_then(|policy| policy.substitutions.clone()).map(ResponseFilter::Substitute),
        cookie_flags.filter(|_| !is_grpc).map(|it| ResponseFilter::CookieFlags(it.into())),
        if is_grpc { grpc_hidden } else { hidden }.map(ResponseFilter::Hide),
    ];
    let on_all = [
        policy.filter(|policy| policy.has_hsts).and(globals.hsts.clone()).map(ResponseFilter::Hsts),
        unless_empty(&globals.response_headers).map(ResponseFilter::SetHeaders),
        edits.clone().filter(|edits| !edits.response.is_empty()).map(ResponseFilter::Edit),
        own.and_then(|policy| unless_empty(&policy.headers)).map(ResponseFilter::SetFixedHeaders),
        policy.and_then(|policy| policy.cors.clone()).map(ResponseFilter::Cors),
        own.and(directives).map(|_| ResponseFilter::EditAsBranch),
        edits.map(ResponseFilter::Add),
        replacements.map(|it| ResponseFilter::Replace(Arc::new(it.clone()))),
        unless_empty(&globals.compression)
            .map(|ways| ResponseFilter::Compress { ways, spares_grpc: is_grpc }),
    ];
    ResponseFilters {
        from_backend: from_backend.into_iter().flatten().collect(),
        on_all: on_all.into_iter().flatten().collect(),
        passed_headers: passed.into(),
        records_headers: globals.reads_responses || directives.is_some(),
    }
}
