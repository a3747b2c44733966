//! What the proxy knows about particular headers.

pub(crate) mod loops;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hawsepipe_routing::fields;
use hawsepipe_routing::table::{ForwardedHeaders, HeaderNamePolicy, Settings};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, StatusCode};

pub(crate) const X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Whether a client's header of this name reaches the backend.
pub(crate) fn is_passed_on(name: &HeaderName, names: HeaderNamePolicy) -> bool {
    // To a CGI-style backend, `X_Real_IP` and `X.Real.IP` are `X-Real-IP`.
    if names != HeaderNamePolicy::Plain && !HeaderNamePolicy::Plain.admit(name) {
        return !is_ours(&fields::as_cgi_reads(name));
    }
    !is_ours(name.as_str())
}

/// Whether a client's header spoofs the proxy's `ssl-client-*` headers. A backend that is also
/// reached through a host with mTLS would trust it. Only a trusted proxy in front may send one.
pub(crate) fn is_certificate_claim(name: &HeaderName, settings: &Settings) -> bool {
    name.as_str().starts_with("ssl")
        && fields::as_cgi_reads(name).starts_with("ssl-client-")
        && settings.forwarding.trusted_headers != ForwardedHeaders::All
}

/// Whether a header concerns only the client's connection, or is `Proxy`, which CGI programs take
/// for `HTTP_PROXY` (httpoxy).
#[rustfmt::skip]
pub(crate) fn is_hop_by_hop(name: &str) -> bool {
    matches!(
        name,
        "connection" | "upgrade" | "keep-alive" | "te" | "expect" | "proxy" | "content-length"
            | "transfer-encoding"
    )
}

/// Whether a header of this name is the proxy's to set or to leave out.
#[rustfmt::skip]
pub(crate) fn is_ours(name: &str) -> bool {
    is_hop_by_hop(name) || matches!(
        name,
        "host" | "x-request-id" | "x-real-ip" | "x-scheme" | "x-forwarded-for" | "x-forwarded-host"
            | "x-forwarded-port" | "x-forwarded-proto" | "x-forwarded-scheme"
            | "x-original-forwarded-for" | "x-original-forwarded-host"
    )
}

/// The user and password in a Basic `Authorization` header.
pub(crate) fn basic_credentials(headers: &HeaderMap) -> Option<(Vec<u8>, Vec<u8>)> {
    let encoded =
        fields::strip_prefix_ignoring_case(headers.get(AUTHORIZATION)?.as_bytes(), b"basic ")?;
    let decoded = BASE64.decode(encoded.trim_ascii()).ok()?;
    let (user, password) =
        fields::split_once(&decoded, b':').filter(|(user, _)| !user.is_empty())?;
    Some((user.to_vec(), password.to_vec()))
}

/// Whether the `Content-Type` is that of gRPC or gRPC-Web.
pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

/// Whether a response with this status never has a body (RFC 9110 section 6.4.1).
pub(crate) fn has_no_content(status: StatusCode) -> bool {
    matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}

/// Removes the headers whose names are `unwanted`, in one pass.
pub(crate) fn remove_where(headers: &mut HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) {
    // Removing a field moves the last one into its place, so the search goes on from there.
    let mut kept = 0;
    while let Some((index, name)) =
        headers.keys().enumerate().skip(kept).find(|(_, name)| unwanted(name))
    {
        kept = index;
        headers.remove(name.clone());
    }
}
