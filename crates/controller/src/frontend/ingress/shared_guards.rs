//! The guards that the Ingresses of one host have in common, and what each keeps to itself.

use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::backend::Upstream;
use hawsepipe_routing::table::{ForwardedHeaders, StreamRule};
use hawsepipe_routing::tls::{CertificateRequest, ClientAuth, Verification};

use super::claims::{Claim, HostBuilder};
use super::features::tls::Unmet;
use super::policy::ToHttps;
use super::prepare::{Prepared, VersionState};
use super::route::Route;
use crate::declared::syntax::BackendScheme;
use crate::frontend::endpoints::Via;
use crate::objects::ServicePortRef;
use crate::{SafeDefault, Severity};

/// The most bytes of an alias that a finding quotes.
const MAX_QUOTED_ALIAS: usize = 120;

/// The Ingresses that ask for mTLS. A rejected one counts only if it is the host's oldest, so that
/// it keeps its own host guarded but cannot close another's.
pub(crate) fn demands<'a>(
    members: &[&'a Prepared],
) -> impl Iterator<Item = (&'a Prepared, &'a Result<Arc<ClientAuth>, Unmet>)> {
    let counts = |(position, member): &(usize, &&Prepared)| {
        *position == 0 || member.state != VersionState::Placeholder
    };
    members
        .iter()
        .enumerate()
        .filter(counts)
        .filter_map(|(_, &member)| Some((member, member.host_overrides.client_auth.as_ref()?)))
}

fn client_auths<'a>(
    members: &[&'a Prepared],
) -> impl Iterator<Item = (&'a Prepared, &'a Arc<ClientAuth>)> {
    demands(members).filter_map(|(member, demand)| Some((member, demand.as_ref().ok()?)))
}

/// The mTLS check for the whole host, which is that of the oldest Ingress that has one.
pub(crate) fn client_auth(members: &[&Prepared]) -> Option<Arc<ClientAuth>> {
    client_auths(members).next().map(|(_, auth)| Arc::clone(auth))
}

/// The host's request for a client certificate. The path is unknown during the handshake, so a
/// certificate is requested if any route uses mTLS.
pub(crate) fn certificate_request(members: &[&Prepared]) -> Option<CertificateRequest> {
    let checks = client_auths(members).map(|(_, auth)| auth);
    let checks: Vec<_> = checks.filter(|auth| auth.mode != Verification::Off).collect();
    let mut authorities: Vec<_> = checks.iter().flat_map(|auth| auth.trust.subjects()).collect();
    authorities.sort_by(|a, b| a.as_ref().cmp(b.as_ref()));
    authorities.dedup_by(|a, b| a.as_ref() == b.as_ref());
    // A client may withhold a certificate whose issuer is not in the list. So no CA is named with
    // `optional_no_ca`.
    if checks.iter().any(|auth| auth.mode == Verification::AnyIssuer) {
        authorities = Vec::new();
    }
    (!checks.is_empty()).then_some(CertificateRequest { authorities, required: None })
}

impl HostBuilder<'_, '_> {
    /// Gives a route of `owner` what follows from the other Ingresses of its host.
    pub(crate) fn share_guards(&mut self, route: &mut Route, owner: &Prepared) {
        self.own_client_auth(route, owner);
        self.inherit_backend_tls(route, owner);
        self.check_grpc_verification(route, owner);
        let Some(auth) = route.policy.access.external.as_ref().filter(|_| !route.skips_auth) else {
            return;
        };
        if !auth.url.follows_host {
            return;
        }
        if self.name.is_empty() {
            self.report(owner, SafeDefault::ClientChosenHost, |findings| {
                findings.close(
                    "auth-url",
                    "",
                    "takes its host from the request, on a rule without a host",
                );
            });
            route.policy = route.policy.closed();
        } else if let Some(alias) = self.aliases.iter().find(|alias| alias.is_open_ended()) {
            let cause = "takes its host from the request";
            let (quoted, _) = alias.text.split_at(alias.text.floor_char_boundary(MAX_QUOTED_ALIAS));
            let consequence = format!("requests that match only the alias {quoted:?} answer 503");
            self.report(owner, SafeDefault::ClientChosenHost, |findings| {
                findings.warn("auth-url", "", cause, consequence);
            });
        }
    }

    fn own_client_auth(&mut self, route: &mut Route, owner: &Prepared) {
        let Some((first, for_host)) = client_auths(self.members).next() else { return };
        let own =
            client_auths(&[owner]).next().map(|(_, own)| own).filter(|own| !own.is_same(for_host));
        if let Some(own) = own {
            route.client_auth = Some(Arc::clone(own));
            let cause = format!(
                "and its options differ from those of {} on host {:?}",
                first.ingress.name, self.name
            );
            let consequence = "requests for these routes must pass both checks";
            self.report(owner, SafeDefault::OwnClientAuth, |findings| {
                findings.warn("auth-tls-secret", "", cause, consequence);
            });
        }
        let checks = || own.into_iter().chain([for_host]);
        if route.is_acme_challenge
            || owner.state != VersionState::Served
            || checks().any(|check| check.subject.is_some())
            || !checks().any(|check| check.needs_certificate())
        {
            return;
        }
        let was_redirected = !route.stays_plain
            && match route.policy.redirects.to_https {
                ToHttps::Never => false,
                ToHttps::WithCertificate => self.has_certificate,
                ToHttps::Always => true,
            };
        let trusts_scheme =
            self.context.config.settings.forwarding.trusted_headers == ForwardedHeaders::All;
        if !was_redirected || trusts_scheme || !self.aliases.is_empty() {
            let severity = if was_redirected { Severity::Note } else { Severity::Warning };
            let cause = format!(
                "requires a client certificate on host {:?}, which plain HTTP cannot bring",
                self.name
            );
            let consequence = "such requests are redirected to HTTPS or get 403";
            self.report(owner, SafeDefault::PlainHttp, |findings| {
                findings.add(severity, "auth-tls-secret", "", cause, consequence);
            });
        }
    }

    /// Closes a gRPC route that the `server-snippet` of another Ingress says to verify. The CAs of
    /// that snippet are the other Ingress's, and are not lent.
    fn check_grpc_verification(&mut self, route: &mut Route, owner: &Prepared) {
        let directives = self.lowering.host_level.and_then(|level| level.grpc_tls.as_ref());
        if route.policy.scheme == BackendScheme::Grpcs
            && directives.is_some_and(|it| it.verifies == Some(true))
            && route.backend_tls.as_ref().is_none_or(|tls| tls.trust.is_none())
            && self.snippet_owner.is_some_and(|it| it.ingress.name != owner.ingress.name)
        {
            let cause = format!(
                "is needed, since the server-snippet of host {:?} has grpc_ssl_verify",
                self.name
            );
            self.warn(owner, |findings| findings.close("proxy-ssl-verify", "", cause));
            route.policy = route.policy.closed();
        }
    }

    /// Lets the route's backend and auth subrequest inherit the `proxy-ssl-*` options of the oldest
    /// Ingress that has them on the same host and in the same namespace.
    fn inherit_backend_tls(&mut self, route: &mut Route, owner: &Prepared) {
        if self.context.config.values.proxy_ssl_location_only {
            return;
        }
        let lenders =
            || self.members.iter().filter(|member| member.host_overrides.backend_tls.is_some());
        let is_local =
            |member: &Prepared| member.ingress.name.namespace() == owner.ingress.name.namespace();
        route.auth_tls =
            lenders().find(|it| is_local(it)).and_then(|it| it.host_overrides.backend_tls.clone());
        let protocol = route.policy.scheme;
        let inherits = route.backend_tls.is_none()
            && matches!(protocol, BackendScheme::Https | BackendScheme::LikeClient);
        if inherits {
            route.backend_tls.clone_from(&route.auth_tls);
        }
        let asks_over_tls =
            route.policy.access.external.as_ref().is_some_and(|auth| auth.url.is_https());
        if let Some(lender) =
            lenders().next().filter(|it| !is_local(it) && (inherits || asks_over_tls))
        {
            let cause = format!(
                "of {} on host {:?} is in another namespace, and is not inherited",
                lender.ingress.name, self.name
            );

            self.report(owner, SafeDefault::ForeignBackendTls, |findings| {
                findings.warn("proxy-ssl-secret", "", cause, "");
            });
        }
    }

    /// The host's TLS passthrough, if an Ingress asks for it and it would bypass no guard. `root`
    /// is the backend of the path `/`, and `routes` are all of the host's.
    pub(crate) fn passthrough(
        &mut self,
        root: Option<&ServicePortRef>,
        routes: &[&Route],
    ) -> Option<Arc<StreamRule>> {
        let mut askers = self.members.iter().filter(|member| member.state == VersionState::Served);
        let asker = askers.find(|member| member.host_overrides.passthrough)?;
        let Some(root) = root else {
            let cause = format!("needs a Service for the path / of host {:?}", self.name);
            self.warn(asker, |findings| findings.ignore("ssl-passthrough", "true", cause));
            return None;
        };
        // Global auth does not prevent passthrough: the operator enabled both. Only an Ingress's
        // own auth does.
        let asks_itself = |route: &&&Route| {
            let mut owners = self.members.iter().filter(|it| {
                it.ingress.name.name() == &*route.origin.name
                    && it.ingress.name.namespace() == &*route.origin.namespace
            });
            route.policy.closed
                || route.policy.has_firewall_of_its_own()
                || owners.any(|owner| owner.asks_credentials)
        };
        let checks_certificates = demands(self.members).next().is_some();
        if checks_certificates
            || routes.iter().filter(asks_itself).any(|route| route.needs_requests())
        {
            let cause = format!("would get round a guard on host {:?}", self.name);
            let consequence = "TLS ends at the proxy instead, and the guard applies";
            self.report(asker, SafeDefault::PassthroughGuard, |findings| {
                findings.warn("ssl-passthrough", "true", cause, consequence);
            });
            return None;
        }
        // Every connection is checked against each guard, so the routes of one policy give only one.
        let guards: Box<[_]> = routes
            .chunk_by(|a, b| Arc::ptr_eq(&a.policy, &b.policy))
            .filter_map(|alike| alike.first()?.policy.access.of_connections())
            .collect();
        if !guards.is_empty() {
            let cause = format!(
                "passes on only clients that every address list of host {:?} admits",
                self.name
            );

            self.report(asker, SafeDefault::PassthroughGuard, |findings| {
                findings.note("ssl-passthrough", "true", cause);
            });
        }
        let backend = self.context.backends.get(root, Via::ClusterIp, self.context.objects);
        let rule = self.context.config.listening.stream_rule(Upstream::from(backend).into());
        Some(Arc::new(StreamRule { guards, access_log: None, ..rule }))
    }

    /// Whether a guarded route shares its Service with a route of another Ingress.
    pub(crate) fn has_confusable_paths(&mut self, claims: &[Claim<'_>], fallback: &Route) -> bool {
        let mut users = HashMap::<_, Vec<&str>>::default();
        for route in claims.iter().map(|claim| &claim.route).chain([fallback]) {
            let names = users.entry((&route.origin.namespace, &route.origin.service)).or_default();
            if names.len() < 2 && !names.contains(&&*route.origin.name) {
                names.push(&route.origin.name);
            }
        }
        let confusable = claims.iter().filter(|Claim { route, .. }| {
            let origin = &route.origin;
            route.is_guarded()
                && &*origin.path != "/"
                && users
                    .get(&(&origin.namespace, &origin.service))
                    .is_some_and(|names| names.len() > 1)
        });
        let mut is_any = false;
        for Claim { owner, path, .. } in confusable {
            is_any = true;
            let cause = format!(
                "is guarded, and another Ingress on host {:?} has the same Service",
                self.name
            );
            let consequence = "the guard also covers this path in other letter case, with \\ for / and with ;parameters";
            self.report(owner, SafeDefault::PathConfusion, |findings| {
                findings.add(Severity::Note, "path", &path.text, cause, consequence);
            });
        }
        is_any
    }
}
