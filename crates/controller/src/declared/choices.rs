//! Values that are one, or several, of a few words.

use hawsepipe_routing::backend::{Balance, RetryOn};
use hawsepipe_routing::credentials::PassedToken;
use hawsepipe_routing::log_level::LogLevel;
use hawsepipe_routing::tls::Verification;
use http::{HeaderValue, Method, StatusCode, Version};

use super::Risk;
use super::syntax::{Checks, Invalid, Syntax, syntax};

/// Declares a [`Syntax`] of fixed words. `$fold` is applied to the text first.
macro_rules! choice {
    ($($syntax:ident -> $value:ty, $fold:path { $first:literal => $head:expr $(, $word:literal => $tail:expr)* $(,)? })*) => {$(
        syntax! {
            #[doc = concat!("One of `", $first, "`" $(, ", `", $word, "`")*, ".")]
            $syntax, concat!("`", $first, "`" $(, ", `", $word, "`")*), |text, _| -> $value {
                match &*$fold(text.trim()) {
                    $first => Ok($head),
                    $($word => Ok($tail),)*
                    _ => {
                        let meant = [$first $(, $word)*].into_iter().find(|word| word.eq_ignore_ascii_case(text.trim()));
                        Err(Invalid::not(concat!("one of ", $first $(, ", ", $word)*), meant))
                    }
                }
            }
        }
    )*};
}
pub(super) use choice;

/// Declares an enum with one variant for each word. The enum is its own [`Syntax`].
macro_rules! choice_enum {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($(#[$variant_doc:meta])* $word:literal => $variant:ident,)+ }
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)+
        }

        #[expect(unreachable_pub, reason = "`choice!` declares `Spelling` as public")]
        const _: () = {
            choice! { Spelling -> $name, str::trim { $($word => $name::$variant),+ } }

            impl Syntax for $name {
                type Value = Self;
                const NAME: &str = Spelling::NAME;

                fn parse(text: &str, checks: Checks) -> Result<Self, Invalid> {
                    Spelling::parse(text, checks)
                }
            }
        };
    )*};
}

choice_enum! {
    /// Whether sticky sessions are rebalanced when a backend's endpoints change.
    AffinityMode {
        /// Some sessions move to new endpoints.
        #[default]
        "balanced" => Balanced,
        /// A session stays on its endpoint for as long as that exists.
        "persistent" => Persistent,
    }
    /// Whether a canary has sticky sessions when its primary does.
    CanaryAffinity {
        /// The canary uses its primary's affinity cookie.
        "sticky" => Sticky,
        /// The canary sets no affinity cookie.
        #[default]
        "legacy" => Legacy,
    }
    /// The OpenTelemetry sampler, which decides which requests are traced.
    Sampler {
        /// Every request is traced.
        "AlwaysOn" => AlwaysOn,
        /// No request is traced.
        "AlwaysOff" => AlwaysOff,
        /// The share of requests in `otel-sampler-ratio` is traced.
        #[default]
        "TraceIdRatioBased" => TraceIdRatioBased,
    }
    /// How the address, password and external auth checks combine, as in nginx's `satisfy`.
    Satisfy {
        /// A request must pass every check.
        #[default]
        "all" => All,
        /// A request must pass at least one check.
        "any" => Any,
    }
    /// The HTTP authentication scheme that asks for a password.
    AuthType {
        /// Basic authentication (RFC 7617).
        #[default]
        "basic" => Basic,
        /// Digest authentication (RFC 2617).
        "digest" => Digest,
    }
    /// What an active health check speaks.
    ProbeKind {
        /// A GET.
        #[default]
        "http" => Http,
        /// gRPC's health protocol.
        "grpc" => Grpc,
        /// A TCP connection.
        "tcp" => Tcp,
    }
    /// How the Secret of `auth-secret` holds its users.
    UsersForm {
        /// The key `auth` holds an htpasswd or htdigest file.
        #[default]
        "auth-file" => File,
        /// Each key is a user name, and its value is the password hash.
        "auth-map" => Map,
    }
}

choice! {
    // A failed backend is an error to nginx and a warning here, so `error` must show warnings.
    ErrorLogLevel -> LogLevel, str::trim {
        "debug" => LogLevel::Debug, "info" => LogLevel::Info, "notice" => LogLevel::Info,
        "warn" => LogLevel::Warn, "error" => LogLevel::Warn,
        "crit" => LogLevel::Error, "alert" => LogLevel::Error, "emerg" => LogLevel::Error,
    }
    BackendProtocol -> BackendScheme, str::to_ascii_uppercase {
        "HTTP" => BackendScheme::Http,
        "HTTPS" => BackendScheme::Https,
        "AUTO_HTTP" => BackendScheme::LikeClient,
        "GRPC" => BackendScheme::Grpc,
        "GRPCS" => BackendScheme::Grpcs,
        "FCGI" => BackendScheme::FastCgi,
    }
    ConnectionHeader -> HeaderValue, str::trim {
        "close" => HeaderValue::from_static("close"),
        "keep-alive" => HeaderValue::from_static("keep-alive"),
    }
    BalanceMethod -> Balance, str::to_ascii_lowercase {
        "round_robin" => Balance::RoundRobin, "ewma" => Balance::Ewma,
        "least_conn" => Balance::LeastConnections, "random" => Balance::Random,
        "random_two" => Balance::RandomTwo,
    }
    TokenKind -> PassedToken, str::to_ascii_lowercase { "access" => PassedToken::Access, "id" => PassedToken::Id }
    Affinity -> bool, str::trim { "cookie" => true }
    SameSite -> &'static str, str::trim { "None" => "None", "Lax" => "Lax", "Strict" => "Strict" }
    HttpVersion -> Version, str::trim { "1.0" => Version::HTTP_10, "1.1" => Version::HTTP_11 }
    RedirectStatus -> StatusCode, str::trim {
        "301" => StatusCode::MOVED_PERMANENTLY,
        "302" => StatusCode::FOUND,
        "307" => StatusCode::TEMPORARY_REDIRECT,
        "308" => StatusCode::PERMANENT_REDIRECT,
    }
    VerifyClient -> Verification, str::trim {
        "on" => Verification::Required,
        "optional" => Verification::Optional,
        "optional_no_ca" => Verification::AnyIssuer,
        "off" => Verification::Off,
    }
    RequestMethod -> Method, str::trim {
        "GET" => Method::GET, "HEAD" => Method::HEAD, "POST" => Method::POST, "PUT" => Method::PUT,
        "PATCH" => Method::PATCH, "DELETE" => Method::DELETE, "CONNECT" => Method::CONNECT,
        "OPTIONS" => Method::OPTIONS, "TRACE" => Method::TRACE,
    }
}

syntax! {
    /// A load balancing algorithm. ingress-nginx also accepts the names of its hash and sticky
    /// balancers here; they count as round robin.
    Balancer, "`round_robin`, `ewma`", |text, _| -> Balance {
        match text.trim() {
            "ewma" => Ok(Balance::Ewma),
            "round_robin" | "chash" | "chashsubset" | "sticky_balanced" | "sticky_persistent" => Ok(Balance::RoundRobin),
            _ => Err(Invalid::not_a("round_robin or ewma")),
        }
    }
}

syntax! {
    /// A level of risk, in any case. An unknown word allows the least.
    RiskLevel, "`Low`, `Medium`, `High`, `Critical`", |text, _| -> Risk {
        match text.trim().to_ascii_lowercase().as_str() {
            "" | "high" => Ok(Risk::High),
            "medium" => Ok(Risk::Medium),
            "critical" => Ok(Risk::Critical),
            _ => Ok(Risk::Low),
        }
    }
}

syntax! {
    /// nginx's conditions for trying the next endpoint.
    RetryConditions, "words", |text, _| -> RetryOn {
        let mut on = RetryOn::default();
        let mut off = false;
        for word in text.split_whitespace() {
            let status = word.strip_prefix("http_").and_then(|code| code.parse::<StatusCode>().ok());
            match (word, status) {
                ("off", _) => off = true,
                ("error", _) => on.error = true,
                ("timeout", _) => on.timeout = true,
                ("invalid_header", _) => on.invalid_head = true,
                ("non_idempotent", _) => on.non_idempotent = true,
                (_, Some(status)) if matches!(status.as_u16(), 403 | 404 | 429 | 500 | 502..=504) => {
                    on.statuses.push(status);
                }
                _ => return Err(Invalid::new(format!("has {word:?}, which is no condition (separate them by blanks)"))),
            }
        }
        Ok(if off { RetryOn::default() } else { on })
    }
}

syntax! {
    /// A number of workers, or `auto`.
    Workers, "int or `auto`", |text, _| -> Option<usize> {
        match (text.trim(), text.trim().parse()) {
            ("auto", _) => Ok(None),
            (_, Ok(count @ 1..=256)) => Ok(Some(count)),
            _ => Err(Invalid::not_a("auto or a number from 1 to 256")),
        }
    }
}

/// The values of `backend-protocol`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum BackendScheme {
    /// HTTP/1.
    #[default]
    Http,
    /// HTTP/1 over TLS.
    Https,
    /// HTTP/1, over TLS if the client's connection is.
    LikeClient,
    /// HTTP/2 with prior knowledge.
    Grpc,
    /// HTTP/2 over TLS.
    Grpcs,
    /// FastCGI.
    FastCgi,
}

impl BackendScheme {
    /// Whether this is HTTP/2, where both directions stream at once.
    pub fn is_http2(self) -> bool {
        matches!(self, Self::Grpc | Self::Grpcs)
    }
}
