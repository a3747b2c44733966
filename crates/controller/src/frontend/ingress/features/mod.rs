//! From annotations and settings to typed configuration, a file for each feature.

pub(crate) mod access;
pub(crate) mod backend_tls;
pub(crate) mod balance;
pub(crate) mod canary;
pub(crate) mod certificates;
pub(crate) mod credentials;
pub(crate) mod external_auth;
pub(crate) mod fastcgi;
pub(crate) mod forwarding;
pub(crate) mod globals;
pub(crate) mod headers;
pub(crate) mod mirror;
pub(crate) mod modsecurity;
pub(crate) mod redirects;
pub(crate) mod responses;
pub(crate) mod subrequest_url;
pub(crate) mod telemetry;
pub(crate) mod tls;
