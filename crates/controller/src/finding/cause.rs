//! The typed cause of a finding. Messages and advice are derived from it, so no code has to parse a
//! message.

use std::borrow::Cow;
use std::sync::Arc;

use crate::declared::syntax::Invalid;
use crate::declared::{Declared, Risk, Spec};
use crate::objects::certificate::BadCertificate;
use crate::objects::{Kind, Name, ObjectRef};

/// What is wrong with a value. Its text is worded to follow the field's name and the value.
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum Cause {
    /// The value does not fit its field. Any fault that has no advice of its own is one of these.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("is empty")]
    Empty,
    #[error("{}", Invalid::not("a known name", .nearest.as_ref()))]
    UnknownName { nearest: Option<String> },
    #[error("lacks the prefix {0}")]
    WrongPrefix(String),
    #[error("is for F5's NGINX Ingress Controller")]
    ForF5,
    #[error("tunes nginx and has no effect here")]
    TunesNginx,
    #[error("is not supported")]
    Unsupported,
    #[error("needs the setting annotations-risk-level: {0:?}")]
    RiskLevel(Risk),
    #[error("has {0:?}, which the setting annotation-value-word-blocklist forbids")]
    BlockedWord(String),
    /// A directive of the web application firewall cannot be run.
    #[error("has an error: {0}")]
    FirewallRule(String),
    /// The firewall runs, but probably not as it was meant to.
    #[error("needs a look: {0}")]
    FirewallSetup(String),
    #[error("at line {line} {problem}")]
    Snippet { line: usize, problem: String },
    /// A TLS version, cipher suite or group that rustls lacks.
    #[error("{0}")]
    UnsupportedTls(&'static str),

    #[error("does not exist")]
    Absent(ObjectRef),
    #[error("needs the Secret {0}, which does not exist")]
    NoSecret(Name),
    #[error("is in another namespace, which needs the setting allow-cross-namespace-resources")]
    OtherNamespace,
    #[error(
        "has an entry that is invalid or not allowed, which is not shown since it is in another namespace"
    )]
    Redacted,

    #[error("cannot have pathType {0}")]
    PathType(&'static str),
    #[error("of host {host:?} is already served by {by}")]
    PathTaken { host: Arc<str>, by: Name },
    #[error("of host {host:?} is shadowed by {by:?}, which takes its requests")]
    ShadowedPath { host: Arc<str>, by: Arc<str> },
    #[error("of host {host:?} is shadowed by the path {by:?}, which takes its requests")]
    ShadowedLocation { host: Arc<str>, by: Arc<str> },
    #[error(
        "is read as a regular expression, since {asker} has use-regex or rewrite-target on the host {host:?}"
    )]
    ReadAsRegex { asker: Name, host: Arc<str> },
    #[error(
        "is not a valid regular expression ({0}), but its host treats all paths as regular expressions"
    )]
    NotARegex(String),
    #[error("has no primary route of the same type on host {0:?}")]
    NoPrimary(Arc<str>),
    #[error("has no primary Ingress among those without a host")]
    NoPrimaryOnCatchAll,
    #[error("has a primary whose backend already has the canary {0}")]
    CanaryTaken(Name),

    #[error(transparent)]
    Certificate(#[from] BadCertificate),
    #[error("is not valid for {host}, but for {names}")]
    WrongCertificate { host: Arc<str>, names: String },
    /// A host of `spec.tls` that is a near miss of a rule's.
    #[error("is the host of no rule (did you mean {nearest}?)")]
    MisspeltTlsHost { nearest: String },
    #[error("{} on {day}", if *.has_expired { "expired" } else { "expires" })]
    Expiry { has_expired: bool, day: String },

    #[error("does not exist{}", guess(.nearest.as_deref()))]
    NoService { service: Name, nearest: Option<String> },
    #[error("has no port {port}, but has {}{}", listed(.ports), guess(.nearest.as_deref()))]
    NoSuchPort { port: String, ports: Box<[String]>, nearest: Option<String> },
    #[error("names no IngressClass{}", guess(.nearest.as_deref()))]
    NoSuchClass { nearest: Option<String> },
    #[error("is not set")]
    NoClass,
    #[error("has no ready endpoint")]
    NoReadyEndpoint,
    #[error("is an ExternalName Service, which --disable-svc-external-name turns off")]
    ExternalNameDisabled,

    #[error("would turn the password off in nginx")]
    RealmOff,
    #[error("does not work with rewrite-target")]
    DigestWithRewrite,
    #[error("needs auth-type")]
    NoAuthType,
    #[error("has {0} users whose password hash is of an unknown type or too slow to check")]
    UnusableHashes(usize),
}

/// The most names or ports that a message lists.
const MAX_LISTED: usize = 8;
/// The longest DNS name.
const MAX_ITEM_LENGTH: usize = 253;

/// The first few items. Its length is bounded, since a tenant may have written them.
pub(crate) fn listed(items: &[String]) -> String {
    let cut = |item: &String| item.chars().take(MAX_ITEM_LENGTH).collect::<String>();
    let first = items.iter().take(MAX_LISTED).map(cut).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(MAX_LISTED) {
        _ if items.is_empty() => "none".to_owned(),
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

fn guess(nearest: Option<&str>) -> String {
    nearest.map(|name| format!(" (did you mean {name}?)")).unwrap_or_default()
}

/// The names by which programs know a cause.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Code {
    /// In metrics and JSON.
    pub(crate) label: &'static str,
    /// As the `reason` of an Event.
    pub(crate) event: &'static str,
}

impl Cause {
    /// The code of a cause that takes a site down although every value is well-formed.
    pub(crate) fn code(&self) -> Option<Code> {
        let (label, event) = match self {
            Self::NoService { .. } => ("service-not-found", "ServiceNotFound"),
            Self::NoSuchPort { .. } => ("port-not-found", "PortNotFound"),
            Self::NoSuchClass { .. } | Self::NoClass => ("class-not-served", "ClassNotServed"),
            Self::Expiry { has_expired: true, .. } => ("certificate-expired", "CertificateExpired"),
            Self::Expiry { .. } => ("certificate-expiring", "CertificateExpiring"),
            Self::WrongCertificate { .. } | Self::MisspeltTlsHost { .. } => {
                ("certificate-wrong-host", "NotHonoured")
            }
            _ => return None,
        };
        Some(Code { label, event })
    }

    /// The object whose absence this reports.
    pub(crate) fn missing_object(&self) -> Option<ObjectRef> {
        match self {
            Self::Absent(object) => Some(object.clone()),
            Self::NoSecret(secret) => Some(ObjectRef::new(Kind::Secret, secret)),
            Self::NoService { service, .. } => Some(ObjectRef::new(Kind::Service, service)),
            _ => None,
        }
    }

    /// Whether it is about an Ingress that is not served, because of its class.
    pub(crate) fn is_about_class(&self) -> bool {
        matches!(self, Self::NoSuchClass { .. } | Self::NoClass)
    }

    pub(crate) fn absent(kind: Kind, name: &Name) -> Self {
        Self::Absent(ObjectRef::new(kind, name))
    }

    /// `name` is none of those that `Names` declares.
    pub(crate) fn unknown<Names: Declared>(name: &str) -> Self {
        Self::UnknownName { nearest: Names::nearest(name).map(Spec::name) }
    }

    /// What was probably meant.
    pub(crate) fn fix(&self) -> Option<&str> {
        match self {
            Self::Invalid(Invalid { fix, .. })
            | Self::UnknownName { nearest: fix }
            | Self::NoService { nearest: fix, .. }
            | Self::NoSuchPort { nearest: fix, .. }
            | Self::NoSuchClass { nearest: fix } => fix.as_deref(),
            Self::MisspeltTlsHost { nearest } => Some(nearest),
            _ => None,
        }
    }

    /// This cause without its suggested [`fix`](Self::fix).
    pub(crate) fn without_fix(&self) -> Self {
        match self {
            Self::Invalid(invalid) => Invalid { fix: None, ..invalid.clone() }.into(),
            Self::UnknownName { .. } => Self::UnknownName { nearest: None },
            other => other.clone(),
        }
    }
}

impl From<String> for Cause {
    fn from(problem: String) -> Self {
        Invalid::new(problem).into()
    }
}

impl From<&str> for Cause {
    fn from(problem: &str) -> Self {
        Invalid::new(problem).into()
    }
}

/// What happens because of a [`Cause`], as a clause; `None` if the cause says so itself.
pub(crate) type Consequence = Option<Cow<'static, str>>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_short_whatever_its_items() {
        let text = listed(&vec!["a".repeat(100_000); MAX_LISTED + 5]);
        assert!(text.len() < 3000 && text.ends_with("a and 5 more"), "{text}");
    }
}
