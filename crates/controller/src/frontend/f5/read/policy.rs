//! A Policy by itself. The kinds that take a token or a key are in [`super::tokens`].

use std::sync::Arc;

use hawsepipe_routing::filters::{Cors, HeaderModifier, Rate, Verdict};
use hawsepipe_routing::log_level::LogLevel;
use hawsepipe_routing::matching::Condition;
use hawsepipe_routing::template::{Template, Variable};
use http::header::{self, VARY};
use http::{HeaderValue, StatusCode};

use super::{Reader, text};
use crate::declared::f5::syntax::{LimitLogLevel, Literal, LocalPath};
use crate::declared::syntax::{Count, Line, Range, RequestRate, Size, Status, VerifyClient};
use crate::finding::Cause;
use crate::frontend::f5::policy::{CorsHeaders, ExternalAuth, Peer, Policy, RateLimit};
use crate::frontend::nginx::{Context, ciphers};
use crate::frontend::shared_limits::{NEEDS_STORE, NOT_SHARED};
use crate::objects::f5::{
    AccessControlSpec, CorsSpec, EgressMtlsSpec, ExternalAuthSpec, IngressMtlsSpec, PolicySpec,
    RateLimitSpec, TierSpec,
};

/// A leaky bucket. Of the `burst`, those after the first `delay` wait; `None` lets all pass at once.
pub(super) fn rate(per_second: f64, burst: u64, delay: Option<u64>) -> Rate {
    let float = |count| f64::from(u32::try_from(count).unwrap_or(u32::MAX));
    Rate { per_second, burst: float(burst), delay_after: delay.map(float) }
}

impl Reader<'_> {
    pub(super) fn policy(&mut self, spec: &PolicySpec) -> Option<Policy> {
        let kinds = [
            spec.access_control.as_ref().map(|it| self.access_control(it)),
            spec.rate_limit.as_ref().map(|it| self.rate_limit(it)),
            spec.basic_auth.as_ref().map(|it| {
                let realm =
                    self.optional::<Literal>("basicAuth.realm", &it.realm).unwrap_or_default();
                Some(Policy::BasicAuth {
                    secret: self.secret("basicAuth.secret", &it.secret)?,
                    realm,
                })
            }),
            spec.api_key.as_ref().map(|it| self.api_key(it)),
            spec.jwt.as_ref().map(|it| self.jwt(it)),
            spec.oidc.as_ref().map(|it| self.oidc(it)),
            spec.ingress_mtls.as_ref().map(|it| self.ingress_mtls(it)),
            spec.egress_mtls.as_ref().map(|it| self.egress_mtls(it)),
            spec.external_auth.as_ref().map(|it| self.external_auth(it)),
            spec.cors.as_ref().map(|it| self.cors(it)),
            spec.cache.as_ref().map(|_| {
                self.findings.warn(
                    "cache",
                    "",
                    Cause::Unsupported,
                    "every request goes to the backend",
                );
                Some(Policy::Idle)
            }),
            spec.waf.as_ref().map(|waf| {
                if waf.get("enable").is_none_or(|it| it == false) {
                    return Some(Policy::Idle);
                }
                self.close("waf", "", "is App Protect, which is not supported");
                Some(Policy::Closed)
            }),
        ];
        let mut given = kinds.into_iter().flatten();
        let only = given.next().filter(|_| given.next().is_none());
        self.check("spec", "", only.ok_or("needs exactly one kind of policy"))?
    }

    fn access_control(&mut self, spec: &AccessControlSpec) -> Option<Policy> {
        let list = match (&spec.allow, &spec.deny) {
            (Some(list), None) => Ok((Verdict::Allow, list)),
            (None, Some(list)) => Ok((Verdict::Deny, list)),
            _ => Err("needs either allow or deny"),
        };
        let (verdict, list) = self.check("accessControl", "", list)?;
        let ranges = list.iter().map(|it| self.required::<Range>("accessControl", it));
        Some(Policy::AccessControl(verdict, ranges.collect::<Option<_>>()?))
    }

    fn rate_limit(&mut self, spec: &RateLimitSpec) -> Option<Policy> {
        self.required::<Size>("rateLimit.zoneSize", &spec.zone_size)?;
        self.require(!spec.key.is_empty(), "rateLimit.key", "", "is missing")?;
        // Each API key belongs to one client, whose name tells the keys apart just as well.
        let key = spec.key.replace("${apikey_auth_token}", "${apikey_client_name}");
        let delay = self.number::<Count>("rateLimit.delay", spec.delay)?;
        let status = spec
            .reject_code
            .and_then(|code| self.number::<Status<400, 599>>("rateLimit.rejectCode", code));
        Some(Policy::RateLimit(RateLimit {
            key: self.template("rateLimit.key", &key, text::IN_LIMIT_KEY)?,
            rate: rate(
                self.required::<RequestRate>("rateLimit.rate", &spec.rate)?,
                self.number::<Count>("rateLimit.burst", spec.burst)?,
                (!spec.no_delay).then_some(delay),
            ),
            status: status.unwrap_or(StatusCode::SERVICE_UNAVAILABLE),
            is_dry_run: spec.dry_run,
            is_shared: self.is_shared("rateLimit.scale", spec.scale),
            log_level: self
                .optional::<LimitLogLevel>("rateLimit.logLevel", &spec.log_level)
                .unwrap_or(LogLevel::Warn),
            tier: spec.condition.as_ref().and_then(|it| Some((self.tier(it)?, it.default))),
        }))
    }

    /// Whether a limit counts over all replicas. F5's `scale` has that aim, and divides the rate by
    /// their number, which leaves too little to a client whose connection stays on one.
    pub(super) fn is_shared(&mut self, field: &str, scale: bool) -> bool {
        if scale && self.config.settings.limit_store.is_none() {
            self.findings.warn(field, "true", NEEDS_STORE, NOT_SHARED);
        }
        scale || self.config.values.share_rate_limits
    }

    fn tier(&mut self, spec: &TierSpec) -> Option<Condition> {
        const FIELD: &str = "rateLimit.condition";
        let (variable, value) = match (&spec.jwt, &*spec.variables) {
            (Some(jwt), []) if !jwt.claim.is_empty() => {
                (Variable::Claim(jwt.claim.as_str().into()), &jwt.r#match)
            }
            (None, [only]) => {
                let name = only.name.trim_start_matches('$').trim_matches(['{', '}']);
                self.template(FIELD, &format!("${{{name}}}"), text::IN_LIMIT_KEY)?;
                (Variable::named(name), &only.r#match)
            }
            _ => return self.check(FIELD, "", Err("needs either jwt or one entry in variables")),
        };
        self.comparison(FIELD, variable, value)
    }

    fn ingress_mtls(&mut self, spec: &IngressMtlsSpec) -> Option<Policy> {
        let secret = self.secret("ingressMTLS.clientCertSecret", &spec.client_cert_secret)?;
        let name = &spec.crl_file_name;
        let is_plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it));
        self.require(
            is_plain && !name.starts_with('.'),
            "ingressMTLS.crlFileName",
            name,
            "is not a file's name without a folder",
        )?;
        let crl_file = Some(name.clone()).filter(|it| !it.is_empty());
        let mode = self
            .optional::<VerifyClient>("ingressMTLS.verifyClient", &spec.verify_client)
            .unwrap_or_default();
        Some(Policy::IngressMtls { secret, crl_file, mode, depth: self.depth(spec.verify_depth) })
    }

    fn depth(&mut self, number: Option<i64>) -> usize {
        let depth = number.and_then(|it| self.number::<Count>("verifyDepth", it));
        usize::try_from(depth.unwrap_or(1)).unwrap_or(usize::MAX)
    }

    /// TLS towards a server that is verified as `verifies`, `authorities` and `depth` say.
    pub(super) fn peer(
        &mut self,
        verifies: bool,
        authorities: &str,
        depth: Option<i64>,
        name: &str,
    ) -> Peer {
        Peer {
            verifies,
            authorities: self.optional_secret("trustedCertSecret", authorities),
            depth: self.depth(depth),
            name: self.optional::<Literal>("sslName", name),
            sends_name: true,
            identity: None,
            offer: ciphers::everything(),
        }
    }

    fn egress_mtls(&mut self, spec: &EgressMtlsSpec) -> Option<Policy> {
        let has_authorities = !spec.verify_server || !spec.trusted_cert_secret.is_empty();
        self.require(
            has_authorities,
            "egressMTLS.verifyServer",
            "true",
            "needs trustedCertSecret",
        )?;
        let mut peer = self.peer(
            spec.verify_server,
            &spec.trusted_cert_secret,
            spec.verify_depth,
            &spec.ssl_name,
        );
        (peer.sends_name, peer.identity) =
            (spec.server_name, self.optional_secret("egressMTLS.tlsSecret", &spec.tls_secret));
        let versions: Vec<_> = spec.protocols.split_whitespace().map(str::to_owned).collect();
        ciphers::limit_versions(
            &mut peer.offer,
            "egressMTLS.protocols",
            &versions,
            &mut self.findings,
        );
        if !spec.ciphers.is_empty() {
            ciphers::limit_suites(
                &mut peer.offer,
                "egressMTLS.ciphers",
                &spec.ciphers,
                &mut self.findings,
            );
        }
        Some(Policy::EgressMtls(peer))
    }

    fn external_auth(&mut self, spec: &ExternalAuthSpec) -> Option<Policy> {
        let port = spec.auth_service_ports.first().copied().unwrap_or(if spec.ssl_enabled {
            443
        } else {
            80
        });
        self.require(
            spec.ssl_enabled || !spec.ssl_verify,
            "externalAuth.sslVerify",
            "true",
            "needs sslEnabled",
        )?;
        let Ok(snippet) =
            self.compile("externalAuth.authSnippets", &spec.auth_snippets, Context::Auth)
        else {
            return Some(Policy::Closed);
        };
        let base = self.optional::<LocalPath>(
            "externalAuth.authSigninRedirectBasePath",
            &spec.auth_signin_redirect_base_path,
        );
        let sign_in =
            self.optional::<LocalPath>("externalAuth.authSigninURI", &spec.auth_signin_uri);
        Some(Policy::ExternalAuth(Box::new(ExternalAuth {
            service: self.service_port(
                "externalAuth.authServiceName",
                &spec.auth_service_name,
                port,
            )?,
            path: self
                .optional::<LocalPath>("externalAuth.authURI", &spec.auth_uri)
                .unwrap_or("/".into()),
            peer: spec.ssl_enabled.then(|| {
                self.peer(
                    spec.ssl_verify,
                    &spec.trusted_cert_secret,
                    spec.ssl_verify_depth,
                    &spec.sni_name,
                )
            }),
            snippet: snippet.map(|it| it.level.directives),
            sign_in: sign_in.map(|path| (Template::parse(&path), base.unwrap_or("/oauth2".into()))),
        })))
    }

    fn cors(&mut self, spec: &CorsSpec) -> Option<Policy> {
        const ORIGIN: &str = "cors.allowOrigin";
        self.require(!spec.allow_origin.is_empty(), ORIGIN, "", "is empty")?;
        let allows_all = spec.allow_origin.iter().any(|it| it == "*");
        self.require(
            !(allows_all && spec.allow_credentials),
            ORIGIN,
            "*",
            "cannot go with allowCredentials",
        )?;
        for origin in spec.allow_origin.iter().filter(|it| !matches!(it.as_str(), "*" | "null")) {
            let host = origin
                .split_once("://")
                .map_or("", |(_, host)| host.strip_prefix("*.").unwrap_or(host));
            let is_host = !host.is_empty()
                && host.bytes().all(|it| it.is_ascii_alphanumeric() || b".-:[]".contains(&it));
            self.require(is_host, ORIGIN, origin, "is not SCHEME://HOST[:PORT]")?;
        }
        let only = match &*spec.allow_origin {
            _ if allows_all => Some("*"),
            [only] if !only.contains('*') => Some(only.as_str()),
            _ => None,
        };
        let max_age = self.number::<Count>("cors.maxAge", spec.max_age.unwrap_or(86_400))?;
        let mut set = Vec::new();
        for (name, text) in [
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, only.unwrap_or_default()),
            (header::ACCESS_CONTROL_ALLOW_METHODS, &spec.allow_methods.join(", ")),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, &spec.allow_headers.join(", ")),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, &spec.expose_headers.join(", ")),
            (
                header::ACCESS_CONTROL_ALLOW_CREDENTIALS,
                if spec.allow_credentials { "true" } else { "" },
            ),
            (header::ACCESS_CONTROL_MAX_AGE, &max_age.to_string()),
        ] {
            set.extend(
                self.optional::<Line>("cors", text)
                    .and_then(|it| Some((name, it.try_into().ok()?))),
            );
        }
        let vary = only.filter(|_| !allows_all).map(|_| (VARY, HeaderValue::from_static("Origin")));
        let remove =
            [header::ACCESS_CONTROL_ALLOW_ORIGIN, header::ACCESS_CONTROL_ALLOW_CREDENTIALS].into();
        let origins = Some(spec.allow_origin.iter().map(|it| it.to_ascii_lowercase()).collect());
        Some(Policy::Cors(CorsHeaders {
            fixed: Arc::new(HeaderModifier {
                remove,
                set: set.into(),
                add: vary.into_iter().collect(),
            }),
            echoed: only.is_none().then(|| Arc::new(Cors { origins, headers: Vec::new() })),
        }))
    }
}
