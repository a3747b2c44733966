//! The Policies that take a token or a key: `apiKey`, `jwt` and `oidc`.

use hawsepipe_routing::credentials::{ProviderEndpoints, ProviderUrl};
use hawsepipe_routing::template::{Part, Template, Variable};

use super::Reader;
use super::text::is_word;
use crate::declared::f5::syntax::{Literal, LocalPath, TokenVariable};
use crate::declared::syntax::{Header, Line, Time};
use crate::frontend::credentials::check_target;
use crate::frontend::f5::policy::{Jwt, Keys, Oidc, Policy};
use crate::objects::f5::{ApiKeySpec, JwtSpec, OidcSpec};

impl Reader<'_> {
    pub(super) fn api_key(&mut self, spec: &ApiKeySpec) -> Option<Policy> {
        const FIELD: &str = "apiKey.suppliedIn";
        let mut sources = Vec::new();
        for name in &spec.supplied_in.header {
            sources.push(Variable::Header(self.required::<Header>(FIELD, name)?));
        }
        for name in &spec.supplied_in.query {
            self.require(
                is_word(&name.replace('-', "_")),
                FIELD,
                name,
                "is not the name of a parameter",
            )?;
            sources.push(Variable::Parameter(name.as_str().into()));
        }
        self.require(!sources.is_empty(), FIELD, "", "names no header and no parameter")?;
        let key = Template::of(sources.into_iter().map(Part::Variable).collect());
        Some(Policy::ApiKey {
            secret: self.secret("apiKey.clientSecret", &spec.client_secret)?,
            key,
        })
    }

    pub(super) fn jwt(&mut self, spec: &JwtSpec) -> Option<Policy> {
        self.require(
            spec.secret.is_empty() != spec.jwks_uri.is_empty(),
            "jwt",
            "",
            "needs either secret or jwksURI",
        )?;
        let keys = if spec.secret.is_empty() {
            let peer = self.peer(
                spec.ssl_verify,
                &spec.trusted_cert_secret,
                spec.ssl_verify_depth,
                &spec.sni_name,
            );
            let max_age = self.required::<Time>("jwt.keyCache", &spec.key_cache)?;
            Keys::Url(self.fetched_url("jwt.jwksURI", &spec.jwks_uri)?, max_age, peer)
        } else {
            Keys::Secret(self.secret("jwt.secret", &spec.secret)?)
        };
        let token = self.optional::<TokenVariable>("jwt.token", &spec.token);
        Some(Policy::Jwt(Jwt {
            keys,
            token,
            realm: self.required::<Literal>("jwt.realm", &spec.realm)?,
            login_url: None,
        }))
    }

    pub(super) fn oidc(&mut self, spec: &OidcSpec) -> Option<Policy> {
        self.require(self.options.f5.oidc, "oidc", "", "needs --enable-oidc")?;
        let cause = "is needed without pkceEnable, and cannot go with it";
        self.require(
            spec.pkce_enable == spec.client_secret.is_empty(),
            "oidc.clientSecret",
            &spec.client_secret,
            cause,
        )?;
        let scope =
            if spec.scope.is_empty() { "openid".to_owned() } else { spec.scope.replace('+', " ") };
        self.require(
            scope.split(' ').any(|it| it == "openid"),
            "oidc.scope",
            &spec.scope,
            "lacks openid",
        )?;
        let extra_query = spec.auth_extra_args.join("&");
        let is_encoded = extra_query.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#');
        self.require(is_encoded, "oidc.authExtraArgs", &extra_query, "is not percent-encoded")?;
        let end_session = Some(&spec.end_session_endpoint).filter(|it| !it.is_empty());
        let after_logout =
            self.optional::<Line>("oidc.postLogoutRedirectURI", &spec.post_logout_redirect_uri);
        Some(Policy::Oidc(Box::new(Oidc {
            endpoints: ProviderEndpoints {
                authorization: self.url("oidc.authEndpoint", &spec.auth_endpoint)?,
                token: self.fetched_url("oidc.tokenEndpoint", &spec.token_endpoint)?,
                keys: self.fetched_url("oidc.jwksURI", &spec.jwks_uri)?,
                end_session: end_session.and_then(|it| self.url("oidc.endSessionEndpoint", it)),
                revocation: None,
            },
            peer: self.peer(spec.ssl_verify, &spec.trusted_cert_secret, spec.ssl_verify_depth, ""),
            client_id: self.required::<Literal>("oidc.clientID", &spec.client_id)?,
            secret: self.optional_secret("oidc.clientSecret", &spec.client_secret),
            callback: self
                .optional::<LocalPath>("oidc.redirectURI", &spec.redirect_uri)
                .unwrap_or("/_codexch".into()),
            after_logout: after_logout.unwrap_or("/_logout".into()),
            passes_access_token: spec.access_token_enable,
            scope,
            extra_query,
        })))
    }

    fn url(&mut self, field: &str, text: &str) -> Option<ProviderUrl> {
        self.check(field, text, ProviderUrl::parse(text).ok_or("is not an http or https URL"))
    }

    /// A URL that the proxy itself asks.
    fn fetched_url(&mut self, field: &str, text: &str) -> Option<ProviderUrl> {
        let (url, options) = (self.url(field, text)?, self.options);
        let outcome = check_target(
            &url,
            options.tenant(),
            &self.config.settings.egress,
            &options.traffic_ports(),
        );
        self.check(field, text, outcome).map(|()| url)
    }
}
