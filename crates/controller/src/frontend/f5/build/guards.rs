//! From the Policies of a host or a route to its guards. One that cannot be applied closes its scope.

use std::sync::Arc;

use hawsepipe_routing::backend::{Encryption, Upstream};
use hawsepipe_routing::egress::SubrequestUrl;
use hawsepipe_routing::filters::{self, AddressRules, AddressSet, Guard, Verdict};
use hawsepipe_routing::template::{Template, Variable};
use hawsepipe_routing::tls::{BackendTls, ClientAuth};
use http::HeaderName;
use http::header::HOST;

use super::Assembly;
use super::limits::Limit;
use crate::Severity;
use crate::finding::Cause;
use crate::frontend::f5::model::{Content, Document, Host, Scope};
use crate::frontend::f5::policy::{CorsHeaders, ExternalAuth, Policy};
use crate::frontend::f5::read::CLOSED;
use crate::frontend::nginx::Directives;
use crate::objects::{Kind, Name, ObjectRef};

/// What the Policies of one scope come to. A route's replace the host's, kind by kind.
#[derive(Clone, Default)]
pub(super) struct Guards {
    pub(super) is_closed: bool,
    pub(super) addresses: Option<AddressRules>,
    pub(super) limits: Vec<Limit>,
    /// Basic authentication, and whether its Secret is usable.
    pub(super) password: Option<(Guard, bool)>,
    /// An API key or external auth. F5 checks both by a subrequest, of which a route has only one.
    pub(super) subrequest: Option<SubrequestAuth>,
    /// A JWT or an OIDC session.
    pub(super) token: Option<Guard>,
    pub(super) client_auth: Option<Arc<ClientAuth>>,
    /// Its name is empty if each upstream's own is meant.
    pub(super) backend_tls: Option<Arc<BackendTls>>,
    pub(super) cors: Option<CorsHeaders>,
}

#[derive(Clone)]
pub(super) enum SubrequestAuth {
    ApiKey(Guard),
    Service {
        service: Arc<filters::ExternalAuth>,
        tls: Option<Arc<BackendTls>>,
        sign_in: Option<Template>,
    },
}

impl Guards {
    /// These guards, with those of `outer` for each kind that they lack.
    pub(super) fn within(self, outer: &Self) -> Self {
        Self {
            is_closed: self.is_closed || outer.is_closed,
            addresses: self.addresses.or_else(|| outer.addresses.clone()),
            limits: if self.limits.is_empty() { outer.limits.clone() } else { self.limits },
            password: self.password.or_else(|| outer.password.clone()),
            subrequest: self.subrequest.or_else(|| outer.subrequest.clone()),
            token: self.token.or_else(|| outer.token.clone()),
            client_auth: None,
            backend_tls: self.backend_tls.or_else(|| outer.backend_tls.clone()),
            cors: self.cors.or_else(|| outer.cors.clone()),
        }
    }
}

/// Where a list of Policies stands.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) owner: &'a ObjectRef,
    /// The list is for a whole host with TLS, so it can ask for client certificates.
    pub(super) has_handshake: bool,
}

/// The guards of a list so far, with its address lists not yet joined.
#[derive(Default)]
struct Pending {
    guards: Guards,
    /// The names of its Policies that allow addresses, and of those that deny some.
    allowed: Vec<Name>,
    denied: Vec<Name>,
}

/// A Policy is of a kind that an earlier one of its list has.
struct Repeated;

impl Assembly<'_, '_> {
    pub(super) fn guards(&mut self, scope: &Scope, place: Place<'_>) -> Guards {
        let mut pending = Pending::default();
        pending.guards.is_closed = scope.is_closed;
        let own = scope
            .own_policies
            .iter()
            .map(|policy| ("annotations", &place.owner.name, Ok(Arc::clone(policy))));
        let named: Vec<_> = scope
            .policies
            .iter()
            .map(|name| ("policies", name, self.policy(name, place.owner)))
            .collect();
        for (field, name, policy) in own.chain(named) {
            match policy.and_then(|policy| self.add(&policy, name, place, &mut pending)) {
                Ok(None) => {}
                Ok(Some(Repeated)) => self.report(place.owner, |findings| {
                    findings.ignore(
                        field,
                        name.as_str(),
                        "is of a kind that an earlier Policy of its list has",
                    );
                }),
                Err(cause) => {
                    pending.guards.is_closed = true;
                    self.report(place.owner, |findings| {
                        findings.add(Severity::Closed, field, name.as_str(), cause, CLOSED);
                    });
                }
            }
        }
        let Pending { mut guards, allowed, denied } = pending;
        if !allowed.is_empty() && !denied.is_empty() {
            self.report(place.owner, |findings| {
                findings.warn(
                    "policies",
                    "",
                    "both allow and deny addresses",
                    "the deny lists are ignored",
                );
            });
        }
        // The operator's lists still apply, except that a Policy's allow list replaces theirs.
        let plain = self.plain;
        let usual = &plain.policy.access.addresses.0;
        let blocked = usual.iter().filter(|it| matches!(it, (Verdict::Deny, Some(_)))).cloned();
        let rules = if allowed.is_empty() {
            self.address_set(denied).map(|it| [&[(Verdict::Deny, Some(it))], &usual[..]].concat())
        } else {
            let set = self.address_set(allowed);
            set.map(|it| {
                blocked.chain([(Verdict::Allow, Some(it)), (Verdict::Deny, None)]).collect()
            })
        };
        guards.addresses = rules.map(AddressRules);
        guards
    }

    /// The ranges of these `accessControl` Policies, if there are any such Policies. The routes of
    /// a host that name the same ones share the set.
    fn address_set(&mut self, policies: Vec<Name>) -> Option<AddressSet> {
        if policies.is_empty() {
            return None;
        }
        let documents = self.inputs.documents;
        let set = self.address_sets.entry(policies).or_insert_with_key(|policies| {
            let mut all = Vec::new();
            for name in policies {
                let document = documents.get(&ObjectRef::new(Kind::Policy, name));
                if let Some(Policy::AccessControl(_, ranges)) = document.and_then(Document::policy)
                {
                    all.extend_from_slice(ranges);
                }
            }
            AddressSet::new(&all)
        });
        Some(set.clone())
    }

    fn policy(&mut self, name: &Name, owner: &ObjectRef) -> Result<Arc<Policy>, Cause> {
        let object = ObjectRef::new(Kind::Policy, name);
        let document = self.inputs.documents.get(&object);
        let exists = self.context.objects.get(Kind::Policy, name).is_some();
        self.used.insert(object);
        match document.map(|it| (it.is_rejected, &it.content)) {
            Some((false, Content::Policy(Some(policy))))
                if owner.kind != Kind::Ingress || policy.is_for_ingresses() =>
            {
                Ok(Arc::clone(policy))
            }
            Some((false, _)) => Err("is of a kind that an Ingress cannot have".into()),
            Some(_) => Err("is invalid".into()),
            None if exists => Err("is not of this controller's class".into()),
            None => Err(Cause::absent(Kind::Policy, name)),
        }
    }

    /// Whether the host's owner has chosen `policy`, or shares a namespace with it or with `user`.
    fn is_of_host(&self, policy: &Name, user: &ObjectRef) -> bool {
        let Some(owner) = &self.owner else { return true };
        let names_it = |host: &Host| {
            let mut scopes = host.routes.iter().map(|it| &it.scope).chain([&host.scope]);
            scopes.any(|it| it.policies.contains(policy))
        };
        let content = self.inputs.documents.get(owner).map(|it| &it.content);
        [user.name.namespace(), policy.namespace()].contains(&owner.name.namespace())
            || matches!(content, Some(Content::Hosts(_, hosts)) if hosts.iter().any(names_it))
    }

    fn add(
        &mut self,
        policy: &Policy,
        name: &Name,
        place: Place<'_>,
        pending: &mut Pending,
    ) -> Result<Option<Repeated>, Cause> {
        let takes_paths = match policy {
            Policy::ExternalAuth(auth) => auth.sign_in.is_some(),
            Policy::Oidc(_) => true,
            _ => false,
        };
        if takes_paths && !self.is_of_host(name, place.owner) {
            return Err("takes paths for signing in on another namespace's host".into());
        }
        let guards = &mut pending.guards;
        match policy {
            Policy::AccessControl(Verdict::Allow, _) => pending.allowed.push(name.clone()),
            Policy::AccessControl(Verdict::Deny, _) => pending.denied.push(name.clone()),
            Policy::RateLimit(limit) => {
                self.add_limit(limit, name, place.owner, &mut guards.limits)?;
            }
            Policy::BasicAuth { .. } if guards.password.is_some() => return Ok(Some(Repeated)),
            Policy::BasicAuth { secret, realm } => {
                guards.password = Some(self.password(secret, realm, place.owner)?);
            }
            Policy::ExternalAuth(_)
                if matches!(guards.subrequest, Some(SubrequestAuth::Service { .. })) =>
            {
                return Ok(Some(Repeated));
            }
            Policy::ApiKey { .. } | Policy::ExternalAuth(_) if guards.subrequest.is_some() => {
                return Err(
                    "cannot be in one list with another apiKey or externalAuth Policy".into()
                );
            }
            Policy::ApiKey { secret, key } => {
                guards.subrequest = Some(SubrequestAuth::ApiKey(self.api_key(secret, key)?));
            }
            Policy::ExternalAuth(auth) => {
                guards.subrequest = Some(self.external_auth(auth, place.owner)?);
            }
            Policy::Jwt(_) if matches!(guards.token, Some(Guard::Jwt(_))) => {
                return Ok(Some(Repeated));
            }
            Policy::Jwt(_) | Policy::Oidc(_) if guards.token.is_some() => {
                return Err("cannot be in one list with another jwt or oidc Policy".into());
            }
            Policy::Jwt(jwt) => guards.token = Some(self.jwt(jwt)?),
            Policy::Oidc(oidc) => guards.token = Some(self.oidc(oidc, name, place.owner)?),
            Policy::IngressMtls { .. } if !place.has_handshake => {
                return Err("is only for a whole host that has TLS".into());
            }
            Policy::IngressMtls { .. } if guards.client_auth.is_some() => {
                return Ok(Some(Repeated));
            }
            &Policy::IngressMtls { ref secret, ref crl_file, mode, depth } => {
                let trust = self.client_authorities(secret, crl_file.as_deref())?;
                let auth = ClientAuth {
                    trust,
                    mode,
                    depth,
                    error_page: None,
                    passes_certificate: false,
                    subject: None,
                };
                guards.client_auth = Some(Arc::new(auth));
            }
            Policy::EgressMtls(_) if guards.backend_tls.is_some() => return Ok(Some(Repeated)),
            Policy::EgressMtls(peer) => guards.backend_tls = Some(Arc::new(self.peer_tls(peer)?)),
            Policy::Cors(cors) => guards.cors = Some(cors.clone()),
            Policy::Idle => {}
            Policy::Closed => return Err("asks for a protection that cannot be applied".into()),
        }
        Ok(None)
    }

    fn external_auth(
        &mut self,
        auth: &ExternalAuth,
        owner: &ObjectRef,
    ) -> Result<SubrequestAuth, Cause> {
        let (name, port) = (&auth.service.service, &auth.service.port);
        let domain = format!("{}.{}.svc", name.name(), name.namespace());
        let tls = auth.peer.as_ref().map(|peer| self.peer_tls(peer)).transpose()?;
        let tls = tls.map(|tls| super::backends::named(&Arc::new(tls), &domain));
        let backend = self.plain_backend(&auth.service, owner);
        if let Some((_, prefix)) = &auth.sign_in {
            let encryption = if tls.is_some() { Encryption::Always } else { Encryption::Never };
            self.sign_ins.push((
                prefix.clone(),
                Upstream { encryption, tls: tls.clone(), ..Arc::clone(&backend).into() },
            ));
        }
        let scheme = if tls.is_some() { "https" } else { "http" };
        let template = Template::parse(&format!("{scheme}://{domain}:{port}{}", auth.path));
        let own = [
            (HOST, Variable::Host.into()),
            (HeaderName::from_static("x-scheme"), Variable::Scheme.into()),
        ];
        let service = filters::ExternalAuth {
            url: SubrequestUrl {
                template,
                author: self.context.options.tenant(),
                follows_host: false,
            },
            endpoints: Some(backend),
            method: None,
            redirect: Variable::RequestUri.into(),
            headers: own
                .into_iter()
                .chain(auth.snippet.iter().flat_map(|it| it.sent.clone()))
                .collect(),
            script: auth.snippet.as_ref().and_then(Directives::script).map(Arc::new),
            copied: Arc::default(),
            always_sets_cookies: false,
            cache: None,
        };
        Ok(SubrequestAuth::Service {
            service: Arc::new(service),
            tls,
            sign_in: auth.sign_in.as_ref().map(|(path, _)| path.clone()),
        })
    }
}
