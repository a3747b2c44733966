//! Sends what a step asks for, each request on a connection of its own.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::thread;

use flate2::read::GzDecoder;
use hawsepipe_harness::{
    Authority, Client, Connection, GRPC_TRAILERS, Network, Request, Response, proxy_protocol,
};

use crate::format::{self, RequestSpec};

const MOST_REDIRECTS: usize = 5;

/// The client of one case, with its cookies.
pub(crate) struct Sender {
    pub(crate) client: Client,
    over_http3: bool,
    cookies: Mutex<BTreeMap<String, String>>,
}

impl Sender {
    pub(crate) fn new(client: Client, network: Network, over_http3: bool) -> Self {
        Self {
            client: client.source(network.address([244, 200, 1])),
            over_http3,
            cookies: Mutex::default(),
        }
    }

    /// Sends `text` and reads the first response. Each character below 256 stands for one byte.
    ///
    /// The caller keeps the connection for a while, since hanging up could make the proxy drop
    /// whatever followed the first request, and so hide that it would have served it.
    pub(crate) fn send_raw(&self, text: &str) -> (io::Result<Response>, Connection) {
        let bytes: Result<Vec<u8>, _> = text.chars().map(u8::try_from).collect();
        let mut connection = self.client.connect();
        connection.send(bytes.unwrap_or_else(|_| text.into()));
        let method = text.split(' ').next().unwrap_or_default();
        (connection.try_read_response_to(method), connection)
    }

    pub(crate) fn send_all(&self, spec: &RequestSpec) -> Vec<io::Result<Response>> {
        let count = spec.repeat.map_or(1, NonZeroUsize::get);
        if spec.parallel {
            return thread::scope(|scope| {
                let senders: Vec<_> =
                    (0..count).map(|_| scope.spawn(|| self.visit(spec))).collect();
                senders.into_iter().map(|sender| sender.join().unwrap()).collect()
            });
        }
        let mut outcomes = Vec::new();
        while outcomes.len() < count
            && !matches!(outcomes.last(), Some(Err(error)) if is_silence(error))
        {
            outcomes.push(self.visit(spec));
        }
        outcomes
    }

    fn visit(&self, spec: &RequestSpec) -> io::Result<Response> {
        let mut url = spec.url.clone();
        for _ in 0..MOST_REDIRECTS {
            let response = self.send(spec, &url)?;
            if spec.cookies {
                self.keep_cookies(&response);
            }
            match response.headers.get("Location") {
                Some(location) if spec.follow && (300..400).contains(&response.status) => {
                    url = resolve(&url, location);
                }
                _ => return Ok(unpacked(response)),
            }
        }
        Err(io::Error::other("too many redirects"))
    }

    fn send(&self, spec: &RequestSpec, url: &str) -> io::Result<Response> {
        let client = self.client_for(spec, url);
        let request = self.request(spec, url);
        if let Some(message) = &spec.websocket {
            let (mut response, mut connection) = client.open_websocket(&request)?;
            if response.status == 101 {
                connection.echo_message(message)?;
                response.body = message.clone().into();
            }
            return Ok(response);
        }
        let response = if self.over_http3 && url.starts_with("https") {
            crate::http3::send(&client, &request)?
        } else if spec.http2 || spec.grpc {
            client.connect_http2_for(&request)?.try_exchange(&request)?
        } else {
            client.try_send(&request)?
        };
        if spec.grpc && response.status == 200 {
            check_grpc_echo(spec, &response)?;
        }
        Ok(response)
    }

    fn client_for(&self, spec: &RequestSpec, url: &str) -> Client {
        let mut client = self.client.clone();
        if let Some(source) = spec.from {
            client = client.source(source);
        }
        if let Some(name) = &spec.client_cert {
            client = client.identity(Authority::shared().issue(name, &[""; 0]));
        }
        if let Some(source) = spec.proxy_protocol {
            // The destination is of no interest, but for its port and its family.
            let destination =
                SocketAddr::new(source, if url.starts_with("https") { 443 } else { 80 });
            client = client.preamble(proxy_protocol::v1((source, 40_000).into(), destination));
        }
        client
    }

    fn request(&self, spec: &RequestSpec, url: &str) -> Request {
        let method = spec.method.as_deref().unwrap_or(if spec.grpc { "POST" } else { "GET" });
        let mut request = Request::new(method, url);
        let body = format::body(spec.body.as_ref(), spec.body_size);
        if spec.websocket.is_some() {
            request = Request::websocket(url);
        } else if spec.grpc {
            request = request.header("Content-Type", "application/grpc").header("TE", "trailers");
            request = request.body(grpc_message(spec)).chunked();
        } else if spec.chunked {
            request = request.body(body.unwrap_or_default()).chunked();
        } else if body.is_some() || matches!(method, "POST" | "PUT" | "PATCH") {
            request = request.body(body.unwrap_or_default());
        }
        request = request.header("User-Agent", "acceptance");
        for (name, values) in spec.headers.iter() {
            request = request.headers(name, &values.0);
        }
        self.with_cookies(request, spec)
    }

    fn with_cookies(&self, request: Request, spec: &RequestSpec) -> Request {
        let jar = self.cookies.lock().unwrap();
        if !spec.cookies || jar.is_empty() {
            return request;
        }
        let given = spec.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case("Cookie"));
        let mut cookies: Vec<_> = given.flat_map(|(_, values)| values.0.clone()).collect();
        cookies.extend(jar.iter().map(|(name, value)| format!("{name}={value}")));
        request.header("Cookie", &cookies.join("; "))
    }

    /// Of a cookie's attributes only `Max-Age` counts, as a way to delete it.
    fn keep_cookies(&self, response: &Response) {
        let mut jar = self.cookies.lock().unwrap();
        for cookie in response.headers.all("Set-Cookie") {
            let mut pairs = cookie.split(';').filter_map(|pair| pair.trim().split_once('='));
            let Some((name, value)) = pairs.next() else { continue };
            let age = pairs.find(|(attribute, _)| attribute.eq_ignore_ascii_case("Max-Age"));
            if age.is_some_and(|(_, seconds)| seconds.parse().is_ok_and(|left: i64| left <= 0)) {
                jar.remove(name);
            } else {
                jar.insert(name.into(), value.into());
            }
        }
    }
}

/// Whether nobody was there to answer, which is not the same as hanging up.
pub(crate) fn is_silence(error: &io::Error) -> bool {
    use io::ErrorKind::{ConnectionRefused, TimedOut, WouldBlock};
    matches!(error.kind(), ConnectionRefused | TimedOut | WouldBlock)
}

fn resolve(base: &str, location: &str) -> String {
    if location.starts_with("http://") || location.starts_with("https://") {
        return location.into();
    }
    let origin: Vec<_> = base.split(['/', '?']).take(3).collect();
    format!("{}/{}", origin.join("/"), location.trim_start_matches('/'))
}

/// A body that only claims to be gzip is left as it is.
fn unpacked(mut response: Response) -> Response {
    let mut plain = Vec::new();
    if response.headers.all("Content-Encoding") == ["gzip"]
        && GzDecoder::new(&response.body[..]).read_to_end(&mut plain).is_ok()
    {
        response.body = plain;
    }
    response
}

fn grpc_message(spec: &RequestSpec) -> Vec<u8> {
    const UNCOMPRESSED: &[u8] = &[0];
    let payload = format::body(spec.body.as_ref(), spec.body_size).unwrap_or_else(|| "ping".into());
    [UNCOMPRESSED, &u32::try_from(payload.len()).unwrap().to_be_bytes(), &payload].concat()
}

fn check_grpc_echo(spec: &RequestSpec, response: &Response) -> io::Result<()> {
    if GRPC_TRAILERS.iter().any(|&(name, value)| response.trailers.get(name) != Some(value)) {
        return Err(io::Error::other(format!("wrong gRPC trailers: {:?}", response.trailers)));
    }
    if response.body != grpc_message(spec) {
        return Err(io::Error::other("the gRPC message came back changed"));
    }
    Ok(())
}
