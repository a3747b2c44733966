//! Policies.

use serde_json::Value;

use super::{parts, secrets};
use crate::objects::{Kind, Name, Spec};

parts! {
    "camelCase" PolicySpec {
        ingress_class_name: String,
        access_control: Option<AccessControlSpec>,
        rate_limit: Option<RateLimitSpec>,
        basic_auth: Option<BasicAuthSpec>,
        api_key: Option<ApiKeySpec>,
        jwt: Option<JwtSpec>,
        oidc: Option<OidcSpec>,
        #[serde(rename = "ingressMTLS")]
        ingress_mtls: Option<IngressMtlsSpec>,
        #[serde(rename = "egressMTLS")]
        egress_mtls: Option<EgressMtlsSpec>,
        external_auth: Option<ExternalAuthSpec>,
        cors: Option<CorsSpec>,
        cache: Option<Value>,
        waf: Option<Value>,
    }
    "camelCase" AccessControlSpec { allow: Option<Vec<String>>, deny: Option<Vec<String>>, }
    "camelCase" RateLimitSpec {
        rate: String,
        key: String,
        zone_size: String,
        burst: i64,
        delay: i64,
        no_delay: bool,
        dry_run: bool,
        log_level: String,
        reject_code: Option<i64>,
        scale: bool,
        condition: Option<TierSpec>,
    }
    "camelCase" TierSpec { default: bool, jwt: Option<ClaimMatch>, variables: Vec<VariableMatch>, }
    "camelCase" ClaimMatch { claim: String, r#match: String, }
    "camelCase" VariableMatch { name: String, r#match: String, }
    "camelCase" BasicAuthSpec { realm: String, secret: String, }
    "camelCase" ApiKeySpec { supplied_in: SuppliedIn, client_secret: String, }
    "camelCase" SuppliedIn { header: Vec<String>, query: Vec<String>, }
    "camelCase" JwtSpec {
        realm: String,
        secret: String,
        token: String,
        #[serde(rename = "jwksURI")]
        jwks_uri: String,
        key_cache: String,
        sni_enabled: bool,
        sni_name: String,
        ssl_verify: bool,
        ssl_verify_depth: Option<i64>,
        trusted_cert_secret: String,
    }
    "camelCase" OidcSpec {
        auth_endpoint: String,
        token_endpoint: String,
        #[serde(rename = "jwksURI")]
        jwks_uri: String,
        end_session_endpoint: String,
        #[serde(rename = "clientID")]
        client_id: String,
        client_secret: String,
        scope: String,
        #[serde(rename = "redirectURI")]
        redirect_uri: String,
        #[serde(rename = "postLogoutRedirectURI")]
        post_logout_redirect_uri: String,
        auth_extra_args: Vec<String>,
        access_token_enable: bool,
        pkce_enable: bool,
        zone_sync_leeway: i64,
        ssl_verify: bool,
        ssl_verify_depth: Option<i64>,
        trusted_cert_secret: String,
    }
    "camelCase" IngressMtlsSpec {
        client_cert_secret: String,
        crl_file_name: String,
        verify_client: String,
        verify_depth: Option<i64>,
    }
    "camelCase" EgressMtlsSpec {
        tls_secret: String,
        trusted_cert_secret: String,
        verify_server: bool,
        verify_depth: Option<i64>,
        protocols: String,
        ciphers: String,
        session_reuse: Option<bool>,
        server_name: bool,
        ssl_name: String,
    }
    "camelCase" ExternalAuthSpec {
        auth_service_name: String,
        auth_service_ports: Vec<i64>,
        #[serde(rename = "authURI")]
        auth_uri: String,
        #[serde(rename = "authSigninURI")]
        auth_signin_uri: String,
        auth_signin_redirect_base_path: String,
        auth_snippets: String,
        ssl_enabled: bool,
        ssl_verify: bool,
        ssl_verify_depth: Option<i64>,
        sni_name: String,
        trusted_cert_secret: String,
    }
    "camelCase" CorsSpec {
        allow_origin: Vec<String>,
        allow_methods: Vec<String>,
        allow_headers: Vec<String>,
        expose_headers: Vec<String>,
        allow_credentials: bool,
        max_age: Option<i64>,
    }
}

impl Spec for PolicySpec {
    fn mentions(&self, own: &Name) -> Vec<(Kind, Name)> {
        let mut texts = Vec::new();
        texts.extend(self.basic_auth.iter().map(|it| &it.secret));
        texts.extend(self.api_key.iter().map(|it| &it.client_secret));
        texts.extend(self.jwt.iter().flat_map(|it| [&it.secret, &it.trusted_cert_secret]));
        texts.extend(self.oidc.iter().flat_map(|it| [&it.client_secret, &it.trusted_cert_secret]));
        texts.extend(self.ingress_mtls.iter().map(|it| &it.client_cert_secret));
        texts.extend(
            self.egress_mtls.iter().flat_map(|it| [&it.tls_secret, &it.trusted_cert_secret]),
        );
        texts.extend(self.external_auth.iter().map(|it| &it.trusted_cert_secret));
        secrets(own, texts)
    }
}
