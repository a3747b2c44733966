//! An Ingress in F5's dialect: a plain one, a master or a minion.

use std::sync::Arc;

use foldhash::HashSet;
use hawsepipe_routing::filters::{AfterRewrite, RedirectTarget, Replacement, Reply, Step};
use hawsepipe_routing::matching::{Case, Matcher, PathType, Pattern};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::template::Template;
use http::{HeaderValue, StatusCode};

use super::Reader;
use super::annotations::Values;
use super::policy::rate;
use crate::Severity;
use crate::declared::f5::F5Annotations;
use crate::declared::f5::syntax::{Part, PathMode};
use crate::frontend::Context;
use crate::frontend::f5::model::{Action, Changes, Content, Host, Ports, Role, Route, Scope, Tls};
use crate::frontend::f5::policy::{Jwt, Keys, Policy, RateLimit};
use crate::frontend::ingress::prepare::MAX_PATH;
use crate::frontend::nginx::{self, ciphers};
use crate::objects::{Ingress, Kind, ObjectRef, Path, ServicePortRef};

/// The routes of `minion`, with what they inherit from `master`; `None` if that is too large.
pub(in crate::frontend::f5) fn minion_routes(
    minion: &Ingress,
    master: &Ingress,
    context: &Context<'_>,
) -> Option<Vec<Route>> {
    let mut reader =
        Reader::new(&ObjectRef::new(Kind::Ingress, &minion.name), context.config, context.options);
    let values = reader.annotations(minion, Some(master));
    if reader.findings.has(Severity::Rejected) {
        return None;
    }
    Some(reader.hosts(minion, &values).1.into_iter().flat_map(|host| host.routes).collect())
}

/// The number of its rules and paths.
pub(super) fn count_parts(ingress: &Ingress) -> usize {
    ingress.rules.iter().map(|rule| 1 + rule.paths.len()).sum()
}

impl Reader<'_> {
    pub(super) fn ingress(&mut self, ingress: &Ingress) -> Content {
        let values = self.annotations(ingress, None);
        let (role, hosts) = self.hosts(ingress, &values);
        Content::Hosts(role, hosts)
    }

    /// Its role, and its hosts by name.
    fn hosts(&mut self, ingress: &Ingress, values: &Values) -> (Role, Vec<Host>) {
        let role = match values.free.mergeable_ingress_type {
            Some(Part::Master) => Role::Master,
            Some(Part::Minion) => Role::Minion,
            // With a mistyped value it is rejected, and must hold only its paths.
            None if ingress.annotation("nginx.org/mergeable-ingress-type").is_some()
                && ingress.rules.iter().any(|it| !it.paths.is_empty()) =>
            {
                Role::Minion
            }
            None if ingress.is_acme_solver && self.options.f5.cert_manager => Role::Solver,
            None => Role::Ingress,
        };
        self.check_shape(ingress, role, values);
        let fits = self.admit_size(count_parts(ingress));
        let (mut template, scope) = self.shared_parts(role, values);
        template.offer = values.free.ssl_ciphers.as_ref().map(|list| {
            let mut offer = self.config.server_tls.offer.clone();
            ciphers::limit_suites(&mut offer, "nginx.org/ssl-ciphers", list, &mut self.findings);
            offer
        });
        if ingress.annotation("nginx.org/ssl-prefer-server-ciphers").is_some() {
            template.offer.get_or_insert_with(|| self.config.server_tls.offer.clone()).own_order =
                values.free.ssl_prefer_server_ciphers;
        }
        let secrets: foldhash::HashMap<_, _> = ingress
            .tls
            .iter()
            .flat_map(|item| item.hosts.iter().map(|host| (&**host, &item.secret)))
            .collect();
        let mut hosts = Vec::new();
        for rule in &ingress.rules {
            let name = match &*rule.host {
                "" if self.options.f5.allows_empty_host => Some(Arc::default()),
                "" => self.check(
                    "host",
                    "",
                    Err("is missing, which needs --allow-empty-ingress-host"),
                ),
                name => self.host_name(name),
            };
            let Some(name) = name else { continue };
            let tls = secrets
                .get(&*name)
                .map_or(Tls::Off, |&it| it.clone().map_or(Tls::Wildcard, Tls::Secret));
            let has_tls = name.is_empty() || !matches!(tls, Tls::Off);
            let paths = rule.paths.iter().filter(|_| fits);
            let routes: Vec<_> =
                paths.filter_map(|path| self.path(path, &name, values, &scope)).collect();
            self.check_repeats(&routes);
            let fallback =
                ingress.default_service().filter(|_| role == Role::Ingress).map(|backend| {
                    let mut route = Route::new("/", Matcher::Prefix("/".into()));
                    route.scope = Scope { own_policies: Vec::new(), ..scope.clone() };
                    self.proxy_to(route, backend, &name, values)
                });
            let redirects_plain = (has_tls && values.free.ssl_redirect)
                .then_some((values.free.http_redirect_code, true));
            let mut host =
                Host { name, tls, redirects_plain, routes, fallback, ..template.clone() };
            // F5 offers HTTP/2 only over TLS, so a host that has nothing but gRPC has no plain port.
            let is_grpc = |route: &Route| {
                let mut actions = route.choices.iter().flat_map(|it| &it.shares);
                actions.all(
                    |(_, it)| matches!(it, Action::Proxy(upstream, _) if upstream.tuning.is_grpc),
                )
            };
            if let Ports::Numbered([plain, _]) = &mut host.ports
                && !matches!(host.tls, Tls::Off)
                && !host.routes.is_empty()
                && host.routes.iter().chain(&host.fallback).all(is_grpc)
            {
                plain.clear();
            }
            hosts.push(host);
        }
        hosts.sort_by(|a, b| a.name.cmp(&b.name));
        let count = hosts.len();
        hosts.dedup_by(|a, b| a.name == b.name);
        self.require(hosts.len() == count, "spec.rules", "", "has a host twice");
        (role, hosts)
    }

    fn check_shape(&mut self, ingress: &Ingress, role: Role, values: &Values) {
        let paths = || ingress.rules.iter().flat_map(|rule| &rule.paths);
        let (is_master, is_minion) = (role == Role::Master, role == Role::Minion);
        for (is_wrong, field, cause) in [
            (ingress.rules.is_empty(), "spec.rules", "is empty"),
            (
                (is_master || is_minion) && ingress.rules.len() > 1,
                "spec.rules",
                "must have one rule in a master or a minion",
            ),
            (
                is_master && paths().next().is_some(),
                "spec.rules",
                "has paths, which a master cannot have",
            ),
            (
                is_minion && paths().next().is_none(),
                "spec.rules",
                "has no paths, which a minion needs",
            ),
            (is_minion && !ingress.tls.is_empty(), "spec.tls", "belongs on the master"),
            (
                ingress.rules.iter().any(|it| it.host.is_empty())
                    && (values.free.listen_ports != [80] || values.free.listen_ports_ssl != [443]),
                "nginx.org/listen-ports",
                "needs a host in every rule",
            ),
            (ingress.default_backend == Some(None), "spec.defaultBackend", "is not a Service"),
        ] {
            self.require(!is_wrong, field, "", cause);
        }
        let backends =
            paths().filter_map(|path| path.backend.as_ref()).chain(ingress.default_service());
        let services: HashSet<_> = backends.map(|it| it.service.name()).collect();
        let free = &values.free;
        for (key, names) in [
            ("nginx.org/websocket-services", free.websocket_services.iter().collect::<Vec<_>>()),
            ("nginx.org/ssl-services", free.ssl_services.iter().collect()),
            ("nginx.org/grpc-services", free.grpc_services.iter().collect()),
            ("nginx.org/rewrites", free.rewrites.iter().map(|(name, _)| name).collect()),
        ] {
            if let Some(name) = names.into_iter().find(|name| !services.contains(name.as_str())) {
                self.findings.reject(key, name, "is not a backend of this Ingress");
            }
        }
        if let Some(target) = free.rewrite_target.as_ref().filter(|_| !free.rewrites.is_empty()) {
            self.findings.ignore(
                "nginx.org/rewrite-target",
                target,
                "yields to nginx.org/rewrites",
            );
        }
        if !free.grpc_services.is_empty() && !self.config.values.use_http2 {
            self.findings.ignore("nginx.org/grpc-services", "", "needs the setting http2");
        }
        let has_text =
            free.proxy_redirect_from.as_ref().is_some_and(|it| it != "off" && it != "default");
        let cause = "goes with a text or a regular expression in nginx.org/proxy-redirect-from";
        self.require(
            has_text == free.proxy_redirect_to.is_some(),
            "nginx.org/proxy-redirect-to",
            "",
            cause,
        );
        let root = free.app_root.as_deref().unwrap_or_default();
        self.require(
            !root.ends_with('/') && !root.contains(['$', '~']),
            "nginx.org/app-root",
            root,
            "ends in a /, or has a $ or a ~",
        );
    }

    /// What all its hosts have, and what all its routes have.
    fn shared_parts(&mut self, role: Role, values: &Values) -> (Host, Scope) {
        let Values { free, plus, .. } = values;
        let mut own = Scope {
            policies: free
                .policies
                .iter()
                .chain(&plus.policies)
                .filter_map(|it| self.reference("policies", it))
                .collect(),
            added: free.add_header.clone(),
            inheritance: free.add_header_inherit,
            is_closed: values.is_closed,
            copied: self.copied,
            ..Scope::default()
        };
        let secret = free
            .basic_auth_secret
            .as_ref()
            .and_then(|it| self.secret("nginx.org/basic-auth-secret", it));
        let password =
            secret.map(|secret| Policy::BasicAuth { secret, realm: free.basic_auth_realm.clone() });
        let token = plus.jwt_key.as_ref().and_then(|it| self.secret("nginx.com/jwt-key", it)).map(
            |secret| {
                let (token, realm, login_url) =
                    (plus.jwt_token.clone(), plus.jwt_realm.clone(), plus.jwt_login_url.clone());
                Policy::Jwt(Jwt { keys: Keys::Secret(secret), token, realm, login_url })
            },
        );
        own.own_policies.extend(password.into_iter().chain(token).map(Arc::new));
        let (mut of_host, mut of_routes) =
            if role == Role::Minion { (Scope::default(), own) } else { (own, Scope::default()) };
        of_routes.own_policies.extend(self.limit(free, &mut of_routes.is_closed).map(Arc::new));
        if let Some(text) = free.server_snippets.as_ref().filter(|_| role != Role::Minion) {
            self.snippet("nginx.org/server-snippets", text, nginx::Context::Host, &mut of_host);
        }
        if let Some(text) = &free.location_snippets {
            self.snippet(
                "nginx.org/location-snippets",
                text,
                nginx::Context::Route,
                &mut of_routes,
            );
        }
        let subdomains = if free.hsts_include_subdomains { "includeSubDomains; " } else { "" };
        let hsts =
            HeaderValue::try_from(format!("max-age={}; {subdomains}preload", free.hsts_max_age));
        let to_root = |path: &String| {
            Arc::new(Reply::Redirect(
                StatusCode::FOUND,
                RedirectTarget::Path(Template::literal(path)),
                Reason::HostRedirect,
            ))
        };
        let host = Host {
            ports: Ports::Numbered([free.listen_ports.clone(), free.listen_ports_ssl.clone()]),
            redirects_forwarded: free.redirect_to_https.then_some(free.http_redirect_code),
            forwarded_proto: free.redirect_to_https.then(|| Template::literal("https")),
            hsts: hsts.ok().filter(|_| free.hsts).map(|value| (value, free.hsts_behind_proxy)),
            app_root: free.app_root.as_ref().map(to_root),
            scope: of_host,
            ..Host::default()
        };
        (host, of_routes)
    }

    /// The rate limit of the annotations. One whose key has an unknown variable would limit nobody.
    fn limit(&mut self, free: &F5Annotations, is_closed: &mut bool) -> Option<Policy> {
        let per_second = free.limit_req_rate?;
        let is_known = |name: &str| {
            self.config.snippets.declarations.knows(name)
                || hawsepipe_routing::template::Variable::is_credential(name)
        };
        if let Some(name) = free.limit_req_key.custom_names().find(|name| !is_known(name)) {
            self.close("nginx.org/limit-req-key", name, "is not a known variable");
            *is_closed = true;
        }
        Some(Policy::RateLimit(RateLimit {
            key: free.limit_req_key.clone(),
            rate: rate(
                per_second,
                free.limit_req_burst,
                (!free.limit_req_no_delay).then_some(free.limit_req_delay),
            ),
            status: free.limit_req_reject_code,
            is_dry_run: free.limit_req_dry_run,
            is_shared: self.is_shared("nginx.org/limit-req-scale", free.limit_req_scale),
            log_level: free.limit_req_log_level,
            tier: None,
        }))
    }

    fn path(&mut self, path: &Path, host: &str, values: &Values, scope: &Scope) -> Option<Route> {
        let text = &*path.text;
        let is_odd = |c: char| c.is_whitespace() || c.is_control() || c == ';';
        let has_braced_word = |rest: &str| {
            rest.split_once('}').is_some_and(|(it, _)| it.contains(char::is_alphabetic))
        };
        let is_valid = text.starts_with('/')
            && text.len() <= MAX_PATH
            && !text.starts_with("//")
            && !text.contains(is_odd)
            && !text.split('/').any(|segment| segment == "..")
            && !text.split('{').skip(1).any(has_braced_word);
        self.require(
            is_valid,
            "path",
            text,
            "does not start with one /, or has a blank, a ;, a .. or letters in braces",
        )?;
        let kind = *self.check(
            "pathType",
            text,
            path.kind.as_ref().or(Err("is not Exact, Prefix or ImplementationSpecific")),
        )?;
        let matcher = match (kind, values.free.path_regex) {
            (PathType::Exact, Some(_)) => {
                let consequence = "it is matched as a whole path, where F5 would never match it";
                self.findings.warn(
                    "path",
                    text,
                    "is Exact, and nginx.org/path-regex is set",
                    consequence,
                );
                Matcher::Exact(text.into())
            }
            (PathType::Exact, None) | (_, Some(PathMode::Exact)) => Matcher::Exact(text.into()),
            (_, Some(mode)) => {
                let case =
                    if mode == PathMode::CaseSensitive { Case::Matters } else { Case::Ignored };
                Matcher::Pattern(self.pattern("path", &format!("^{text}"), case)?)
            }
            (_, None) if Pattern::literal_start(text) == text => Matcher::Prefix(text.into()),
            // F5 wants a valid regular expression even where it is matched as text.
            (_, None) => {
                self.pattern("path", text, Case::Matters).map(|_| Matcher::Prefix(text.into()))?
            }
        };
        let route = Route { scope: scope.clone(), ..Route::new(text, matcher) };
        let Some(backend) = &path.backend else {
            self.findings.reject("path", text, "has no Service as its backend");
            // The route is kept, since a rejected minion that is guarded holds its paths.
            return Some(route);
        };
        Some(self.proxy_to(route, backend, host, values))
    }

    fn proxy_to(
        &mut self,
        mut route: Route,
        backend: &ServicePortRef,
        host: &str,
        values: &Values,
    ) -> Route {
        let free = &values.free;
        let prefix = free.rewrites.iter().rfind(|(service, _)| service == backend.service.name());
        let target = free.rewrite_target.as_ref().filter(|_| free.rewrites.is_empty());
        let rewrite = match (prefix, target, &route.matcher) {
            (Some(_), _, Matcher::Pattern(_)) => self.check(
                "nginx.org/rewrites",
                &route.path,
                Err("cannot rewrite a path that is a regular expression"),
            ),
            (Some((_, new)), ..) => {
                Some(Step::SetPrefix(Arc::new((route.path.to_string(), new.clone()))))
            }
            (_, Some(_), Matcher::Exact(_)) if free.path_regex.is_none() => self.check(
                "nginx.org/rewrite-target",
                &route.path,
                Err("cannot rewrite an Exact path"),
            ),
            (_, Some(target), matcher) => match matcher {
                Matcher::Pattern(pattern) => Some(pattern.clone()),
                _ => self.pattern("path", &route.path, Case::Matters),
            }
            .map(|pattern| Step::Rewrite(pattern, Replacement::parse(target), AfterRewrite::Break)),
            (None, None, _) => None,
        };
        let changes = Changes {
            rewrite,
            sent: free.proxy_set_headers.clone(),
            hidden: free.proxy_hide_headers.clone(),
            passed: free.proxy_pass_headers.clone(),
            substitutions: values.substitutions.clone(),
            ..Changes::default()
        };
        let upstream = Arc::new(self.upstream_of_ingress(backend, host, values));
        route.choices.push(Action::Proxy(upstream, Some(Arc::new(changes))).into());
        route
    }

    /// Rejects an object that has a path twice.
    pub(super) fn check_repeats(&mut self, routes: &[Route]) {
        let mut seen = HashSet::default();
        if let Some(route) = routes.iter().find(|route| !seen.insert(route.key())) {
            self.findings.reject("path", &route.path, "is given twice");
        }
    }
}
