//! The guards of `apiKey`, `jwt` and `oidc` Policies.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use hawsepipe_routing::credentials::{
    ApiKeyGuard, Carrier, Confidential, JwtGuard, KeySource, OidcGuard, OidcPaths, PassedToken,
    Provider, ProviderAccess, SessionCookie, SiteOrigin,
};
use hawsepipe_routing::filters::Guard;
use hawsepipe_routing::template::{Template, Variable};
use hawsepipe_routing::token::Validation;
use http::HeaderName;

use super::Assembly;
use crate::finding::Cause;
use crate::frontend::credentials;
use crate::frontend::f5::policy::{Jwt, Keys, Oidc, Peer};
use crate::frontend::f5::secret_types::{API_KEY, JWK, OIDC};
use crate::objects::{Name, ObjectRef};

/// How long a provider's keys are kept.
const MAX_KEY_AGE: Duration = Duration::from_hours(12);
/// How long a logout may take to reach the other replicas.
const REFRESH_INTERVAL: Duration = Duration::from_mins(5);

/// The session key of last resort, which no other process has.
static OWN_KEY: LazyLock<Option<[u8; 32]>> = LazyLock::new(|| {
    let mut key = [0; 32];
    rustls::crypto::aws_lc_rs::default_provider().secure_random.fill(&mut key).ok().map(|()| key)
});

impl Assembly<'_, '_> {
    pub(super) fn api_key(&mut self, secret: &Name, key: &Template) -> Result<Guard, Cause> {
        let clients = self.read_secret(secret, API_KEY, |it| credentials::api_clients(it))?;
        let carriers = [Carrier::Text(key.clone())].into();
        Ok(Guard::ApiKey(Arc::new(ApiKeyGuard { carriers, clients, headers: Box::default() })))
    }

    pub(super) fn jwt(&mut self, jwt: &Jwt) -> Result<Guard, Cause> {
        let keys = match &jwt.keys {
            Keys::Secret(name) => {
                KeySource::Fixed(self.read_secret(name, JWK, |it| credentials::key_set(it))?)
            }
            Keys::Url(url, max_age, peer) => KeySource::Fetched {
                url: url.clone(),
                access: self.access(peer)?,
                max_age: *max_age,
            },
        };
        let (issuers, audiences, required, headers) = Default::default();
        Ok(Guard::Jwt(Arc::new(JwtGuard {
            carriers: [jwt.carrier()].into(),
            keys,
            validation: Validation {
                issuers,
                audiences,
                requires_expiry: false,
                leeway: Duration::ZERO,
            },
            realm: jwt.realm.as_str().into(),
            login_url: jwt.login_url.as_deref().map(Box::from),
            required,
            headers,
        })))
    }

    fn access(&mut self, peer: &Peer) -> Result<ProviderAccess, Cause> {
        let access = credentials::provider_access(
            self.context.options.tenant(),
            self.peer_tls(peer)?.trust,
            peer.depth,
        );
        Ok(ProviderAccess { server_name: peer.name.as_deref().map(Box::from), ..access })
    }

    pub(super) fn oidc(
        &mut self,
        oidc: &Oidc,
        name: &Name,
        owner: &ObjectRef,
    ) -> Result<Guard, Cause> {
        match &self.oidc {
            Some((first, guard)) if first == name => return Ok(Guard::Oidc(Arc::clone(guard))),
            Some((first, _)) => {
                return Err(format!("is a second oidc Policy for this host, after {first}").into());
            }
            None => {}
        }
        let read = |it: &Arc<_>| {
            let secret = credentials::client_secret(it).ok_or("has no key called client-secret")?;
            Ok((secret, credentials::session_key(it).ok()))
        };
        let secrets = oidc.secret.as_ref().map(|secret| self.read_secret(secret, OIDC, read));
        let (client_secret, key) = secrets.transpose()?.unzip();
        let guard = Arc::new(OidcGuard {
            provider: Provider::Given(Box::new(oidc.endpoints.clone())),
            access: self.access(&oidc.peer)?,
            max_age: MAX_KEY_AGE,
            client_id: oidc.client_id.as_str().into(),
            client_secret,
            posts_secret: true,
            scope: oidc.scope.as_str().into(),
            extra_query: oidc.extra_query.as_str().into(),
            origin: SiteOrigin::WithPort,
            paths: OidcPaths {
                callback: oidc.callback.as_str().into(),
                logout: "/logout".into(),
                logged_out: Some("/_logout".into()),
                front_channel_logout: Some("/front_channel_logout".into()),
            },
            after_logout: Some(oidc.after_logout.as_str().into()),
            cookie: SessionCookie {
                name: "auth_token".into(),
                is_prefixed: false,
                key: self.session_key(key.flatten().as_ref(), name, owner)?,
                life: self.context.config.f5.values.oidc_refresh_tokens_timeout,
                refresh_interval: REFRESH_INTERVAL,
            },
            redirects_only_navigations: false,
            required: Box::default(),
            headers: [(HeaderName::from_static("username"), Variable::Claim("sub".into()).into())]
                .into(),
            passed_token: oidc.passes_access_token.then_some(PassedToken::Access),
        });
        self.oidc = Some((name.clone(), Arc::clone(&guard)));
        Ok(Guard::Oidc(guard))
    }

    /// What the sessions of the Policy called `name` are encrypted with. F5 keeps them in the
    /// proxy, so a Policy need not have a secret that is long enough. The host's private key is
    /// one that all replicas have.
    fn session_key(
        &mut self,
        given: Option<&Confidential>,
        name: &Name,
        owner: &ObjectRef,
    ) -> Result<Confidential, Cause> {
        let shared = given.map(|key| &*key.0).or_else(|| self.tls_secret.as_ref()?.get("tls.key"));
        let is_shared = shared.is_some();
        let material =
            shared.or(OWN_KEY.as_ref().map(|key| &key[..])).ok_or("has no key for its sessions")?;
        let key = Confidential([material, name.as_str().as_bytes()].concat().into());
        if !is_shared {
            let cause = "has neither a client secret of 16 bytes nor a host with TLS";
            self.report(owner, |findings| {
                findings.warn(
                    "policies",
                    name.as_str(),
                    cause,
                    "each session is known to one replica only",
                );
            });
        }
        Ok(key)
    }
}
