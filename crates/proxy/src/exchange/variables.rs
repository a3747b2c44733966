//! The values of variables, for annotations and log formats alike.

use std::net::IpAddr;
use std::sync::Arc;

use hawsepipe_routing::backend::Protocol;
use hawsepipe_routing::fields;
use hawsepipe_routing::template::Variable;
use hawsepipe_routing::tls::{ClientAuth, Untrusted, Verification};
use http::header::{SET_COOKIE, UPGRADE};
use http::{HeaderMap, HeaderName, Version};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::Exchange;
use crate::backend::attempt::Attempt;
use crate::headers;
use crate::telemetry::values::Out;

#[rustfmt::skip]
pub(crate) const ESCAPED_IN_PARAMETER: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'!').remove(b'*')
    .remove(b'\'').remove(b'(').remove(b')').remove(b',').remove(b'@').remove(b'$');

impl Exchange {
    /// Whether `client_auth` trusts the client's certificate. `None` if the client has sent none.
    pub(crate) fn client_verdict(
        &self,
        client_auth: &Arc<ClientAuth>,
    ) -> Option<Result<(), Untrusted>> {
        let client = self.connection.tls()?.client.as_deref()?;
        let report = |fault| self.log_untrusted_certificate(&client.subject, fault);
        Some(client.verdict(client_auth, report))
    }

    /// Appends a variable's value. If it has none, `out` stays as it is.
    #[expect(clippy::too_many_lines, reason = "one arm for each variable")]
    pub(crate) fn write_value(&self, variable: &Variable, out: &mut Vec<u8>) -> Option<()> {
        let (head, connection) = (&self.head, &*self.connection);
        let rule = self.rule.as_deref();
        let origin = rule.map(|rule| &rule.origin);

        // A certificate that was shown for another host has not been checked for this one.
        let client_auth =
            self.client_auth().filter(|client_auth| client_auth.mode != Verification::Off);
        let certificate = || connection.tls()?.client.as_deref().filter(|_| client_auth.is_some());
        let mut out = Out(out);
        let script_state = self.values.script_state.as_deref();
        match variable {
            _ if let Some(value) = script_state.and_then(|state| state.overridden(variable)) => {
                out.text(value)
            }
            Variable::BackendName
                if let Some(name) = script_state.and_then(|it| it.backend.as_ref()) =>
            {
                out.text(name)
            }
            Variable::Request if let Some(original) = &self.target.original => {
                out.text(&original.request_line)
            }
            Variable::Request => {
                out.text(head.method.as_str()).text(" ");
                self.write_raw_target(out.0);
                out.text(" ").text(protocol(head.version))
            }
            Variable::Method => out.text(self.method().as_str()),
            Variable::RequestUri => {
                self.write_target(out.0);
                &mut out
            }
            Variable::RawRequestUri => {
                self.write_raw_target(out.0);
                &mut out
            }
            Variable::EscapedRequestUri => {
                let mut target = Vec::new();
                self.write_target(&mut target);
                out.display(percent_encode(&target, ESCAPED_IN_PARAMETER))
            }
            Variable::Protocol => out.text(protocol(head.version)),
            Variable::Uri => out.text(self.path()),
            Variable::Query => out.text(self.query()?),
            Variable::IsQuery => out.text(self.query().map_or("", |_| "?")),
            Variable::Parameter(name) => out.text(fields::parameter(self.query()?, name)?),
            Variable::DecodedParameter(name) => {
                out.text(&*form_urlencoded::parse(self.query()?).find(|(key, _)| *key == **name)?.1)
            }
            Variable::Cookie(name) => out.text(fields::cookie(&head.headers, name)?),
            Variable::Header(name) => out.text(self.header(name)?),
            Variable::RemoteUser => out.text(headers::basic_credentials(&head.headers)?.0),
            Variable::RequestId => out.text(self.request_id()?),
            Variable::GeneratedId => out.text(self.generated_id()),

            Variable::Host => out.text(&*self.host_name()),
            Variable::BestHost => out.text(&self.client.host),
            Variable::ServerName => out.text(&*self.host.name),
            Variable::Subdomain => {
                out.text(self.host_name().strip_suffix(self.host.name.strip_prefix('*')?)?)
            }
            Variable::Scheme => out.text(connection.scheme()),
            Variable::Https => out.text(connection.tls().map_or("", |_| "on")),
            Variable::ClientScheme => out.text(&self.client.scheme),
            Variable::ClientPort => out.text(&self.client.port),
            Variable::ServerAddress => out.display(connection.local.ip()),
            Variable::ServerPort => out.number(connection.local.port()),
            Variable::RemoteAddress => out.text(&self.client.address_text),
            Variable::BinaryRemoteAddress => match self.client.address {
                IpAddr::V4(address) => out.text(address.octets()),
                IpAddr::V6(address) => out.text(address.octets()),
            },
            Variable::RemotePort => out.number(self.client.source_port?),
            Variable::PeerAddress => out.display(connection.peer.ip()),
            Variable::ProxyProtocolAddress => out.display(connection.proxy_addresses?.source.ip()),
            Variable::ProxyProtocolPort => out.number(connection.proxy_addresses?.source.port()),
            Variable::ForwardedChain => {
                if let Some(chain) = self.header(&HeaderName::from_static("x-forwarded-for")) {
                    out.text(chain).text(", ");
                }
                out.text(&self.client.address_text)
            }
            Variable::Connection => out.number(connection.serial),
            Variable::ConnectionRequests => out.number(connection.requests.get()),
            Variable::TlsVersion => out.text(connection.tls()?.version()?),
            Variable::TlsCipher => out.text(connection.tls()?.cipher()?),
            Variable::TlsServerName => out.text(connection.tls()?.server_name.as_deref()?),
            Variable::ClientVerdict => match client_auth.and_then(|it| self.client_verdict(it)) {
                None => out.text(connection.tls().map(|_| "NONE")?),
                Some(Ok(())) => out.text("SUCCESS"),
                Some(Err(fault)) => out.text("FAILED:").display(fault),
            },
            Variable::ClientSubject => out.text(&certificate()?.subject),
            Variable::ClientIssuer => out.text(&certificate()?.issuer),
            Variable::ClientSerial => out.text(&certificate()?.serial),
            Variable::ClientFingerprint => out.text(certificate()?.fingerprint()),
            Variable::ClientCertificate => out.text(certificate()?.escaped_pem()),

            Variable::Namespace => out.text(&*origin?.namespace),
            Variable::IngressName => out.text(&*origin?.name),
            Variable::RouteKind => out.text(origin.filter(|it| !it.name.is_empty())?.kind()),
            Variable::RouteRule => out.text(&*origin?.resource.as_ref()?.rule),
            Variable::ObjectKind => {
                out.text(&*origin.filter(|it| !it.name.is_empty())?.kind().to_ascii_lowercase())
            }
            Variable::ServiceName => out.text(&*origin?.service),
            Variable::ServicePort => out.text(&*origin?.port),
            Variable::LocationPath => out.text(&*origin?.path),
            Variable::BackendName => {
                out.text(rule?.backends.primary().map_or("", |it| it.backend.name()))
            }
            Variable::CanaryName => out.text(self.canary_name()),

            Variable::Status => out.number(self.record.status_code()),
            Variable::OwnReason => out.text(self.record.reason?.name()),
            Variable::RequestLength => out.number(self.record.request_length()),
            Variable::RequestTime => out.seconds(self.record.started.elapsed()),
            Variable::BytesSent => out.number(self.record.bytes_sent()),
            Variable::RequestBody => out.text(self.values.body_start.as_ref()?),
            Variable::TraceId => out.text(const_hex::encode(self.record.span.as_ref()?.trace)),
            Variable::SpanId => out.text(const_hex::encode(self.record.span.as_ref()?.id)),
            Variable::Traceparent => out.text(self.record.span.as_ref()?.traceparent()),
            Variable::BodyBytesSent => out.number(self.record.sent),
            Variable::UpstreamStatus if self.record.attempts.last.is_none() => {
                out.text(self.values.auth_response.as_ref()?.status.as_str())
            }
            Variable::UpstreamAddress
            | Variable::UpstreamStatus
            | Variable::UpstreamConnectTime
            | Variable::UpstreamHeaderTime
            | Variable::UpstreamResponseTime
            | Variable::UpstreamBytesSent
            | Variable::UpstreamBytesReceived
            | Variable::UpstreamResponseLength => {
                self.record.attempts.last.as_ref()?;
                for (index, attempt) in self.record.attempts.iter().enumerate() {
                    out.text(if index == 0 { "" } else { ", " });
                    if write_attempt(attempt, self, variable, &mut out).is_none() {
                        out.text("-");
                    }
                }
                &mut out
            }
            Variable::Capture(group) if let Some((captures, _)) = &self.values.captures => {
                out.text(captures.get(usize::from(*group)))
            }
            Variable::Capture(group) => {
                let found = rule?.pattern.as_ref()?.captures(self.path(), &self.searches);
                let found = found.inspect_err(|_| self.values.has_failed.set(true));
                out.text(found.ok()??.get(usize::from(*group)))
            }
            Variable::ScriptName => {
                let index =
                    match rule.and_then(|rule| rule.backends.primary()).map(|it| &it.protocol) {
                        Some(Protocol::FastCgi(fastcgi)) if self.path().ends_with(b"/") => {
                            &fastcgi.index
                        }
                        _ => "",
                    };
                out.text(self.path()).text(index)
            }
            Variable::Custom(name) => match script_state.and_then(|state| state.get(name)) {
                Some(value) => out.text(&value.plain),
                None if let Some(value) = self.credential_variable(name) => out.text(value),
                None => return self.write_computed(name, out.0),
            },
            Variable::Claim(name) => out.text(self.claim(name)?),
            Variable::UnverifiedClaim(name) => out.text(self.unverified_claim(name)?),
            Variable::TlsResumed => out.text(if connection.tls()?.is_resumed { "r" } else { "." }),
            Variable::Http2 if head.version != Version::HTTP_2 => out.text(""),
            Variable::Http2 => out.text(connection.tls().map_or("h2c", |_| "h2")),
            Variable::Http3 => out.text(if head.version == Version::HTTP_3 { "h3" } else { "" }),
            Variable::Pipelined => out.text(if self.record.is_pipelined { "p" } else { "." }),
            Variable::Completion => out.text(if self.record.is_complete { "OK" } else { "" }),
            Variable::ForwardedFor => out.text(self.forwarded_for()),
            Variable::ConnectionUpgrade => out.text(head.headers.get(UPGRADE).map(|_| "upgrade")?),
            Variable::SentHeader(name) => {
                out.text(fields::as_variable(self.values.sent_headers.as_ref()?, name)?)
            }
            Variable::UpstreamHeader(name) => {
                out.text(fields::as_variable(self.upstream_headers()?, name)?)
            }
            Variable::UpstreamCookie(name) => {
                let mut cookies = self.upstream_headers()?.get_all(SET_COOKIE).iter();
                out.text(cookies.find_map(|line| {
                    fields::value_of(line.as_bytes().split(|&byte| byte == b';').next()?, name)
                })?)
            }
            _ => out.of_process(variable)?,
        };
        Some(())
    }

    /// The backend's response headers or, until a backend has answered, the auth service's.
    fn upstream_headers(&self) -> Option<&HeaderMap> {
        self.values.upstream_headers.as_deref().or(self
            .values
            .auth_response
            .as_ref()
            .map(|answer| &answer.headers))
    }

    fn header(&self, name: &HeaderName) -> Option<impl AsRef<[u8]>> {
        fields::as_variable(&self.head.headers, name)
    }
}

fn write_attempt(
    attempt: &Attempt,
    exchange: &Exchange,
    variable: &Variable,
    out: &mut Out<'_>,
) -> Option<()> {
    match variable {
        Variable::UpstreamAddress => out.address(attempt.address),
        Variable::UpstreamStatus => out.text(attempt.status?.as_str()),
        Variable::UpstreamConnectTime => out.seconds(attempt.connected?),
        Variable::UpstreamHeaderTime => out.seconds(attempt.answered?),
        Variable::UpstreamResponseTime => {
            out.seconds(attempt.ended.unwrap_or_else(|| attempt.started.elapsed()))
        }
        _ if attempt.connected.is_none() => out.number(0),
        Variable::UpstreamBytesSent => out.number(
            (attempt.head_length as u64 + exchange.record.request_length())
                .saturating_sub(exchange.record.head_length as u64),
        ),
        _ if attempt.ended.is_some() => out.number(0),
        Variable::UpstreamBytesReceived => {
            let status_line = "HTTP/1.1 200 \r\n".len()
                + attempt.status?.canonical_reason().unwrap_or_default().len();
            let head = exchange
                .values
                .upstream_headers
                .as_ref()
                .map_or(0, |headers| status_line + fields::wire_length(headers));
            out.number(head as u64 + exchange.record.backend_bytes())
        }
        _ => out.number(exchange.record.backend_bytes()),
    };
    Some(())
}

fn protocol(version: Version) -> &'static str {
    match version {
        Version::HTTP_10 => "HTTP/1.0",
        Version::HTTP_2 => "HTTP/2.0",
        Version::HTTP_3 => "HTTP/3.0",
        _ => "HTTP/1.1",
    }
}
