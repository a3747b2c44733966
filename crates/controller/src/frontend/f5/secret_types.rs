//! The `type` that F5 requires of a Secret, for each use.

pub(crate) const TLS: &str = "kubernetes.io/tls";
pub(crate) const CA: &str = "nginx.org/ca";
pub(crate) const HTPASSWD: &str = "nginx.org/htpasswd";
pub(crate) const API_KEY: &str = "nginx.org/apikey";
pub(crate) const JWK: &str = "nginx.org/jwk";
pub(crate) const OIDC: &str = "nginx.org/oidc";
