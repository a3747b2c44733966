//! A virtual host: its ports, its handshake, what it does before a route is chosen, and its index.

use std::sync::Arc;

use foldhash::HashSet;
use hawsepipe_routing::filters::{
    Connections, Filter, Guard, RedirectStyle, RedirectTarget, Reply, ResponseFilter, Script, Step,
};
use hawsepipe_routing::matching::{Condition, Matcher, Paths, Test, normal_path};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{Action, ListenerKind, Rule, TlsServer, VirtualHost};
use hawsepipe_routing::template::{Template, Variable};
use hawsepipe_routing::tls::{ClientAuth, NamedKey, ServerTls, TlsOffer, Verification};
use http::header::STRICT_TRANSPORT_SECURITY;
use http::{HeaderName, StatusCode};

use super::claims::Claim;
use super::frame::Frame;
use super::guards::{Guards, Place};
use super::rule::{refusal, refuse_plain};
use super::{Assembly, Outline, Presented, Served};
use crate::frontend::f5::model::{Host, Scope, Tls};
use crate::frontend::f5::secret_types::TLS;
use crate::frontend::ingress::lower::{self, HostFeatures};
use crate::frontend::ingress::route::ACME_CHALLENGES;
use crate::objects::{Kind, Name, ObjectRef};

type Entry = (Matcher, Vec<Arc<Rule>>);

/// The variable that has the value of `Strict-Transport-Security` behind a proxy. No snippet can name it.
const HSTS: &str = "strict transport security";

/// Stands for the owner of a host that no object owns, such as the default server.
fn nobody() -> ObjectRef {
    ObjectRef::new(Kind::ConfigMap, &Name::default())
}

fn forwarded_scheme_is(scheme: &str) -> Condition {
    Condition::equals(Variable::Header(HeaderName::from_static("x-forwarded-proto")), scheme)
}

impl Assembly<'_, '_> {
    /// A host that answers 404.
    pub(super) fn empty_host(&mut self, name: &str) -> Arc<VirtualHost> {
        let (owner, host) = (nobody(), Host { name: name.into(), ..Host::default() });
        let frame = self.frame(&owner, &host, Guards::default(), 0);
        Arc::new(self.virtual_host(&frame, &[], Vec::new()))
    }

    /// The handshake for unknown names, which fails unless there is a default certificate.
    pub(super) fn default_handshake(&self) -> TlsServer {
        let (config, options) = (self.context.config, self.context.options);
        let is_refused = options.default_certificate.is_none();
        TlsServer::Https(Arc::new(ServerTls {
            offer: self.offer(),
            certificate_request: None,
            is_refused,
            certificates: [key(&config.default_certificate)].into(),
        }))
    }

    fn offer(&self) -> TlsOffer {
        self.context.config.server_tls.offer.clone()
    }

    /// What serves unknown names, while no Ingress without a host does.
    pub(super) fn default_server(&mut self) -> Served {
        let (owner, host, values) = (nobody(), Host::default(), &self.context.config.f5.values);
        let frame = self.frame(&owner, &host, Guards::default(), 0);
        let answer = values
            .default_server_return
            .clone()
            .map(|(status, text)| script(Step::Return(status, text)));
        let host = self.virtual_host(&frame, &[], answer.into_iter().collect());
        Served::Host {
            host: Some(Arc::new(host)),
            server: self.default_handshake(),
            listeners: Vec::new(),
        }
    }

    /// Holds the host of a guarded object that is rejected, on every port that it could be asked for.
    pub(super) fn placeholder(&mut self, owner: &ObjectRef, host: &Host) -> Served {
        let mut listeners = self.listeners(owner, host);
        listeners.extend(
            self.usual_listeners()
                .into_iter()
                .filter(|it| !listeners.contains(it))
                .collect::<Vec<_>>(),
        );
        let server = match host.tls {
            Tls::Off => self.default_handshake(),
            _ => TlsServer::Https(self.handshake(owner, &host.tls, None, None)),
        };
        Served::Host { host: Some(self.empty_host(&host.name)), server, listeners }
    }

    /// Builds a host that serves HTTP, with the routes in `claims`.
    pub(super) fn web(&mut self, owner: &ObjectRef, host: &Host, claims: &[Claim<'_>]) -> Served {
        let has_tls = !matches!(host.tls, Tls::Off);
        if let Some(name) = host.tls.secret(self.context.options) {
            self.tls_secret = self.secret(name, TLS).ok();
        }
        let guards = self.guards(&host.scope, Place { owner, has_handshake: has_tls });
        let server = if has_tls {
            TlsServer::Https(self.handshake(
                owner,
                &host.tls,
                host.offer.as_ref(),
                guards.client_auth.as_deref(),
            ))
        } else {
            self.default_handshake()
        };
        let listeners = self.listeners(owner, host);
        let https = listeners.iter().find(|it| it.kind == ListenerKind::Https);
        let frame = self.frame(
            owner,
            host,
            guards,
            https.map_or(self.context.options.https_port, |it| it.port),
        );
        if self.keeps_outline {
            let routes = claims.iter().map(|(owner, route)| ((*owner).clone(), route.clone()));
            self.outline = Some(Box::new(Outline { host: host.clone(), routes: routes.collect() }));
        }
        let filters = host_filters(host, &frame.guards);
        Served::Host {
            host: Some(Arc::new(self.virtual_host(&frame, claims, filters))),
            server,
            listeners,
        }
    }

    /// Without a usable certificate the handshake fails. No other certificate stands in.
    pub(super) fn handshake(
        &mut self,
        owner: &ObjectRef,
        tls: &Tls,
        offer: Option<&TlsOffer>,
        auth: Option<&ClientAuth>,
    ) -> Arc<ServerTls> {
        let name = tls.secret(self.context.options);
        let certificate = name.ok_or("is missing, and there is no --wildcard-tls-secret".into());
        let certificate = certificate
            .and_then(|name| Ok(self.secret(name, TLS)?.certificate()?))
            .map_err(|cause: crate::Cause| {
                self.report(owner, |it| {
                    it.warn("tls.secret", name.map_or("", Name::name), cause, "handshakes fail");
                });
            });
        let host = self.inputs.unit.host().cloned().unwrap_or_default();
        self.certificates.extend(certificate.iter().map(|certificate| Presented {
            owner: owner.clone(),
            host: Arc::clone(&host),
            certificate: Arc::clone(certificate),
        }));
        Arc::new(ServerTls {
            offer: offer.cloned().unwrap_or_else(|| self.offer()),
            certificate_request: auth
                .filter(|it| it.mode != Verification::Off)
                .map(ClientAuth::request),
            is_refused: certificate.is_err(),
            certificates: certificate.iter().map(|it| key(it)).collect(),
        })
    }

    fn frame<'f>(
        &self,
        owner: &'f ObjectRef,
        host: &'f Host,
        guards: Guards,
        https_port: u16,
    ) -> Frame<'f> {
        let (status, with_port) =
            host.redirects_plain.unwrap_or((StatusCode::MOVED_PERMANENTLY, true));
        let style = RedirectStyle {
            https_status: status,
            https_port,
            keep_trailing_slash: true,
            with_port,
            relative: false,
        };
        let hsts = host.hsts.as_ref().map(|(value, is_behind_proxy)| match is_behind_proxy {
            true => ResponseFilter::SetHeaders(Arc::new([(
                STRICT_TRANSPORT_SECURITY,
                Variable::Custom(HSTS.into()).into(),
            )])),
            false => ResponseFilter::Hsts(value.clone()),
        });
        Frame::new((owner, host), guards, (style, hsts), self.context, self.plain)
    }

    /// `own` are the filters that run before the host's snippet.
    fn virtual_host(
        &mut self,
        frame: &Frame<'_>,
        claims: &[Claim<'_>],
        own: Vec<Filter>,
    ) -> VirtualHost {
        let (host, options) = (frame.host, self.context.options);
        let mut entries: Vec<Entry> = Vec::new();
        for (owner, route) in claims {
            entries.push((route.matcher.clone(), self.rules(frame, owner, route)));
        }
        let fallback = match &host.fallback {
            Some(route) => self.rules(frame, frame.owner, route).pop(),
            None => None,
        };
        let fallback = fallback.unwrap_or_else(|| Arc::new(self.not_found(frame)));
        let has_guards = |scope: &Scope| {
            !scope.policies.is_empty() || !scope.own_policies.is_empty() || scope.snippet.is_some()
        };
        let is_confusable = claims.iter().zip(&entries).any(|((_, route), (_, rules))| {
            &*route.path != "/"
                && (has_guards(&route.scope) || route.choices.is_empty())
                && rules.iter().any(|it| it.is_guarded)
        });
        let folded_paths = is_confusable
            .then(|| Box::new(Paths::by_text(folded(&entries), Arc::clone(&fallback))));
        let slashes = slash_redirects(claims, &entries);
        entries.splice(..0, self.login_paths(frame));
        entries.extend(slashes);
        let is_default = host.name.is_empty();
        let delegations = &self.context.config.delegations;
        let owners = claims.iter().map(|(owner, _)| *owner).chain([frame.owner]);
        let mut namespaces: Vec<_> = owners.map(|it| it.name.namespace()).collect();
        namespaces.sort_unstable();
        namespaces.dedup();
        let features = HostFeatures {
            foreign_names: Vec::from_iter(delegations.is_foreign(&host.name, &namespaces)),
            is_catch_all: is_default && !options.f5.is_replaced,
            app_root: host.app_root.clone(),
            ..HostFeatures::default()
        };
        let name = if is_default { VirtualHost::CATCH_ALL.into() } else { Arc::clone(&host.name) };
        let lowered = frame.lowering(self.context.config).host(
            name,
            features,
            Paths::by_text(entries, fallback),
        );
        let probe = options.f5.health_path.as_ref().filter(|_| is_default).map(|path| {
            let answer =
                Reply::Respond(StatusCode::OK, Template::literal("healthy\n"), Reason::Probe);
            Filter::Reply([Condition::equals(Variable::Uri, path)].into(), Arc::new(answer))
        });
        let inherited = lowered
            .filters
            .iter()
            .filter(|it| !matches!(it, Filter::Guard(Guard::ClientCertificate(..))));
        let filters = probe.into_iter().chain(own).chain(inherited.cloned()).collect();
        let mut locations = self.snippet_locations(frame);
        locations.append(&mut self.error_pages);
        let response = Arc::new(frame.with_hsts(&lowered.response));
        VirtualHost { filters, folded_paths, locations: locations.into(), response, ..lowered }
    }
}

fn key(certificate: &crate::objects::certificate::Certificate) -> NamedKey {
    NamedKey { names: certificate.names.as_slice().into(), key: Arc::clone(&certificate.key) }
}

pub(super) fn script(step: Step) -> Filter {
    Filter::Script(Arc::new(Script { steps: vec![step], ..Script::default() }))
}

/// The client's certificate comes first, then the redirects to HTTPS, and then a closed host's 500.
fn host_filters(host: &Host, guards: &Guards) -> Vec<Filter> {
    let mut filters = Vec::new();
    filters.extend(
        guards
            .client_auth
            .clone()
            .map(|auth| Filter::Guard(Guard::ClientCertificate(auth, Connections::Tls))),
    );
    if let Some((value, true)) = &host.hsts {
        let set = Step::Set(HSTS.into(), Template::literal(value.to_str().unwrap_or_default()));
        filters.push(script(Step::If(forwarded_scheme_is("https"), vec![set], Arc::default())));
    }
    filters.extend(
        host.redirects_plain.map(|_| Filter::RequireHttps { only_with_certificate: false }),
    );
    filters.extend(host.redirects_forwarded.map(|status| {
        let target = RedirectTarget::Url(Template::parse("https://$host$request_uri"));
        Filter::Reply(
            [forwarded_scheme_is("http")].into(),
            Arc::new(Reply::Redirect(status, target, Reason::HttpsRedirect)),
        )
    }));
    // Each rule checks again, since a challenge's path may lead to any of them.
    let is_no_challenge = Condition {
        negated: true,
        ..Condition::new(Variable::Uri, Test::StartsWith(ACME_CHALLENGES.into()))
    };
    filters.extend(
        guards.client_auth.as_ref().and_then(|auth| refuse_plain(auth, Some(is_no_challenge))),
    );
    filters.extend(
        guards
            .is_closed
            .then(|| refusal([], StatusCode::INTERNAL_SERVER_ERROR, Reason::HostClosed)),
    );
    filters
}

/// nginx redirects `/a` to `/a/` if only the latter has a route, and that goes straight to a backend.
fn slash_redirects(claims: &[Claim<'_>], entries: &[Entry]) -> Vec<Entry> {
    let taken: HashSet<_> = entries.iter().filter_map(|(matcher, _)| matcher.text()).collect();
    let redirect = |((_, route), (matcher, rules)): (&Claim<'_>, &Entry)| {
        let stem = matcher
            .text()?
            .strip_suffix('/')
            .filter(|stem| !stem.is_empty() && !taken.contains(stem))?;
        // The bare path of a closed route must not fall to a wider one either.
        let is_due = |it: &&Arc<Rule>| {
            it.is_closed() || (!route.branches() && matches!(it.action, Action::Forward(_)))
        };
        Some((
            Matcher::Exact(stem.into()),
            vec![Arc::new(lower::add_slash(rules.first().filter(is_due)?))],
        ))
    };
    claims.iter().zip(entries).filter_map(redirect).collect()
}

/// The entries as a lenient backend would read their paths. Of two that become equal, a guarded one wins.
fn folded(entries: &[Entry]) -> Vec<Entry> {
    let fold = |text: &str| Box::from(String::from_utf8_lossy(&normal_path::fold(text.as_bytes())));
    let mut all: Vec<_> = entries.to_vec();
    for (matcher, _) in &mut all {
        if let Matcher::Exact(text) | Matcher::Prefix(text) | Matcher::FirmPrefix(text) = matcher {
            *text = fold(text);
        }
    }
    all.sort_by_key(|(matcher, rules)| {
        matcher.text().is_some() && !rules.iter().any(|rule| rule.is_guarded)
    });
    all
}
