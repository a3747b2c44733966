//! VirtualServers and VirtualServerRoutes, down to their routes.

use std::sync::Arc;

use hawsepipe_routing::matching::{Case, Matcher};
use hawsepipe_routing::template::Template;
use http::StatusCode;

use super::Reader;
use super::upstreams::Upstreams;
use crate::declared::f5::syntax::Inherit;
use crate::declared::syntax::RedirectStatus;
use crate::finding::Cause;
use crate::frontend::f5::model::{
    Content, Delegate, Document, Host, Ports, Role, Route, Scope, Tls,
};
use crate::frontend::ingress::prepare::MAX_PATH;
use crate::frontend::nginx::Context;
use crate::objects::Resource;
use crate::objects::f5::{
    HostTls, PolicyReference, RouteSpec, UpstreamSpec, VirtualServerRouteSpec, VirtualServerSpec,
};

/// How many rules an object can give, with its other lists.
fn size(upstreams: &[UpstreamSpec], routes: &[RouteSpec]) -> usize {
    let of_route = |route: &RouteSpec| {
        let of_matches: usize = route.matches.iter().map(|it| 1 + it.splits.len()).sum();
        let of_pages: usize = route.error_pages.iter().map(|it| it.codes.len()).sum();
        (1 + route.splits.len() + of_matches).saturating_mul(1 + route.policies.len()) + of_pages
    };
    routes.iter().map(of_route).fold(upstreams.len(), usize::saturating_add)
}

impl Reader<'_> {
    pub(super) fn virtual_server(
        &mut self,
        spec: &VirtualServerSpec,
        earlier: Option<&Document>,
    ) -> Content {
        let fits = self.admit_size(size(&spec.upstreams, &spec.routes));
        let mut host = Host {
            scope: self.scope(&spec.policies, &spec.add_header_inherit, &spec.dos),
            ..Host::default()
        };
        if spec.internal_route {
            self.close("internalRoute", "true", Cause::Unsupported);
        }
        let http = self
            .http_snippets(&spec.http_snippets, earlier.and_then(|it| it.declarations.as_ref()));
        host.scope.is_closed |= spec.internal_route || http.is_err();
        self.snippet("server-snippets", &spec.server_snippets, Context::Host, &mut host.scope);
        host.gunzip = spec.gunzip;
        let has_dns = self.options.f5.external_dns || !spec.external_dns.enable;
        self.require(has_dns, "externalDNS", "", "needs --enable-external-dns");
        if let Some(names) = &spec.listener {
            host.ports = Ports::Named([names.http.clone(), names.https.clone()]);
        }
        spec.tls.iter().for_each(|tls| self.host_tls(tls, &mut host));
        self.is_guarded |= spec.routes.iter().any(|route| !route.policies.is_empty());
        if fits {
            let prefix = format!("vs_{}", self.own_name().as_str().replace('/', "_"));
            let upstreams = self.upstreams(&spec.upstreams, &prefix);
            host.routes = self.routes(&spec.routes, &upstreams);
        }
        let host = self.host_name(&spec.host).map(|name| Host { name, ..host });
        Content::Hosts(Role::VirtualServer, host.into_iter().collect())
    }

    pub(super) fn virtual_server_route(
        &mut self,
        resource: &Resource<VirtualServerRouteSpec>,
    ) -> Content {
        let (spec, mut routes) = (&resource.spec, Vec::new());
        self.is_guarded |= spec.subroutes.iter().any(|route| !route.policies.is_empty());
        if self.admit_size(size(&spec.upstreams, &spec.subroutes)) {
            let prefix = format!("vsr_{}", self.own_name().as_str().replace('/', "_"));
            let upstreams = self.upstreams(&spec.upstreams, &prefix);
            routes = self.routes(&spec.subroutes, &upstreams);
        }
        for route in routes.iter().filter(|route| route.delegate.is_some()) {
            self.findings.reject("path", &route.path, "delegates, which a subroute cannot");
        }
        Content::Subroutes(
            self.host_name(&spec.host).unwrap_or_default(),
            resource.meta.labels.clone(),
            routes,
        )
    }

    fn host_tls(&mut self, tls: &HostTls, host: &mut Host) {
        host.tls = match self.optional_secret("tls.secret", &tls.secret) {
            Some(secret) => Tls::Secret(secret),
            None if self.options.f5.wildcard_certificate.is_some() => Tls::Wildcard,
            None => Tls::Off,
        };
        if tls.cert_manager.is_some() {
            self.require(
                self.options.f5.cert_manager,
                "tls.cert-manager",
                "",
                "needs --enable-cert-manager",
            );
            self.require(
                !tls.secret.is_empty(),
                "tls.secret",
                "",
                "is needed with tls.cert-manager",
            );
        }
        let Some(redirect) = &tls.redirect else { return };
        let status =
            redirect.code.and_then(|code| self.number::<RedirectStatus>("tls.redirect.code", code));
        let status = redirect.enable.then(|| status.unwrap_or(StatusCode::MOVED_PERMANENTLY));
        match &*redirect.based_on {
            "" | "scheme" => host.redirects_plain = status.map(|status| (status, false)),
            "x-forwarded-proto" => {
                host.redirects_forwarded = status;
                host.forwarded_proto = status.map(|_| Template::parse("$http_x_forwarded_proto"));
            }
            other => self.findings.reject(
                "tls.redirect.basedOn",
                other,
                "is not scheme or x-forwarded-proto",
            ),
        }
    }

    fn scope(&mut self, policies: &[PolicyReference], inheritance: &str, dos: &str) -> Scope {
        const MAX_POLICIES: usize = 64;
        self.is_guarded |= !policies.is_empty();
        self.require(
            policies.len() <= MAX_POLICIES,
            "policies",
            "",
            &format!("has more than {MAX_POLICIES} entries"),
        );
        let mut names = Vec::new();
        for policy in policies.iter().take(MAX_POLICIES) {
            let text = match &*policy.namespace {
                "" => policy.name.clone(),
                namespace => format!("{namespace}/{}", policy.name),
            };
            let name = self.reference("policies", &text);
            self.require(
                name.as_ref().is_none_or(|name| !names.contains(name)),
                "policies",
                &text,
                "is given twice",
            );
            names.extend(name);
        }
        if !dos.is_empty() {
            self.close("dos", dos, Cause::Unsupported);
        }
        let inheritance = self.optional::<Inherit>("add-header-inherit", inheritance);
        Scope { policies: names, inheritance, is_closed: !dos.is_empty(), ..Scope::default() }
    }

    fn routes(&mut self, specs: &[RouteSpec], upstreams: &Upstreams<'_>) -> Vec<Route> {
        let routes: Vec<_> = specs.iter().filter_map(|spec| self.route(spec, upstreams)).collect();
        self.check_repeats(&routes);
        routes
    }

    fn route(&mut self, spec: &RouteSpec, upstreams: &Upstreams<'_>) -> Option<Route> {
        let mut scope = self.scope(&spec.policies, &spec.add_header_inherit, &spec.dos);
        self.snippet("location-snippets", &spec.location_snippets, Context::Route, &mut scope);
        let mut route = Route { scope, ..self.route_path(&spec.path)? };
        let delegates = [!spec.route.is_empty(), spec.route_selector.is_some()];
        let kinds = [spec.action.is_some(), !spec.splits.is_empty()].into_iter().chain(delegates);
        let cause = "needs exactly one of action, splits, route and routeSelector";
        self.require(kinds.filter(|&it| it).count() == 1, "path", &spec.path, cause);
        route.error_pages =
            spec.error_pages.iter().filter_map(|it| self.error_page(it)).map(Arc::new).collect();
        if !delegates.contains(&true) {
            route.choices = self.choices(spec, &route, upstreams).unwrap_or_default();
            return Some(route);
        }
        self.require(spec.matches.is_empty(), "path", &spec.path, "has matches, and delegates");
        route.delegate = Some(match &spec.route_selector {
            Some(selector) => {
                let selects =
                    !selector.match_labels.is_empty() || !selector.match_expressions.is_empty();
                self.require(selects, "routeSelector", &spec.path, "is empty");
                Delegate::Selected(selector.clone())
            }
            None => Delegate::Named(self.reference("route", &spec.route)?),
        });
        Some(route)
    }

    /// A route that has only its path.
    fn route_path(&mut self, text: &str) -> Option<Route> {
        let modifier =
            ["~*", "~", "^~", "="].into_iter().find(|it| text.starts_with(it)).unwrap_or_default();
        let path = text.split_at(modifier.len()).1.trim_start();
        if modifier.starts_with('~') {
            self.require(!path.is_empty(), "path", text, "has no regular expression")?;
            let (path, case) = (
                self.plain_text("path", path)?,
                if modifier == "~" { Case::Matters } else { Case::Ignored },
            );
            return Some(Route::new(&path, Matcher::Pattern(self.pattern("path", &path, case)?)));
        }
        let is_odd = |c: char| c.is_whitespace() || c.is_control() || "{};\\".contains(c);
        let is_valid = path.starts_with('/') && path.len() <= MAX_PATH && !path.contains(is_odd);
        self.require(
            is_valid,
            "path",
            text,
            "does not start with /, =, ^~ or ~, or has a blank, a brace, a ; or a \\",
        )?;
        let matcher = match modifier {
            "=" => Matcher::Exact(path.into()),
            "^~" => Matcher::FirmPrefix(path.into()),
            _ => Matcher::Prefix(path.into()),
        };
        Some(Route::new(path, matcher))
    }
}
