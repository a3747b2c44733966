//! Opening a connection to an endpoint.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use hawsepipe_routing::backend::Upstream;
use hawsepipe_routing::table::StreamRule;
use http::{Method, StatusCode};
use tokio::net::{TcpSocket, TcpStream, UdpSocket};

use super::attempt::Attempt;
use super::connection::{BackendConnection, Destination};
use super::retry::Retries;
use super::{ClientPermits, Failure, HealthCheck, Permit, Picker, permit};
use crate::capacity;
use crate::net::socket::Socket;
use crate::net::stream::Stream;
use crate::telemetry::allowance::{Allowances, Topic};
use crate::tls::backend::Connector;

/// Opens a connection for HTTP, if that leaves `headroom` descriptors free; see [`Permit`].
pub(crate) async fn connection(
    connector: &Connector,
    destination: &Destination,
    timeout: Duration,
    headroom: u32,
) -> Result<Box<BackendConnection>, Failure> {
    let socket = socket(destination.address, headroom)?;
    let opening = async {
        let tcp = Socket::new(open(socket, destination.address).await?);
        let stream: Stream = match &destination.tls {
            Some(tls) => connector.secure(tcp, tls, destination.http2).await?,
            None => Box::new(tcp),
        };
        BackendConnection::over(stream, destination.clone()).await.map_err(io::Error::other)
    };
    within(timeout, opening).await
}

pub(crate) async fn tcp(
    address: SocketAddr,
    timeout: Duration,
    headroom: u32,
) -> Result<TcpStream, Failure> {
    within(timeout, open(socket(address, headroom)?, address)).await
}

/// A socket that exchanges datagrams with `address` alone.
pub(crate) async fn udp(address: SocketAddr) -> io::Result<UdpSocket> {
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = capacity::spare(UdpSocket::bind((any, 0)).await?)?;
    socket.connect(address).await?;
    Ok(socket)
}

/// Connects to the first picked endpoint that accepts. The permit is to be kept with the stream.
pub(crate) async fn tcp_to_any(
    upstream: &Upstream,
    rule: &StreamRule,
    client: IpAddr,
    error_lines: &Allowances,
) -> Option<(TcpStream, Permit)> {
    let (backend, retry, mut now) = (&upstream.backend, &rule.retry, Instant::now());
    let mut picker = Picker::for_stream(upstream, client);
    let mut permit = Permit::for_backend(backend, &ClientPermits::default()).ok()?;
    let mut tries = Retries::new(retry, upstream, &Method::GET, now);
    loop {
        let endpoint = picker.pick(tries.failed(), now)?;
        permit.at_endpoint = picker.count(&endpoint);
        let mut record = Attempt::new(endpoint.address, now);
        let mut check = HealthCheck::begin(upstream, &endpoint, &mut record);
        let outcome = tcp(endpoint.address, rule.connect_timeout, permit.headroom).await;
        check.finish(outcome.as_ref().map(|_| StatusCode::OK), retry);
        let failure = match outcome {
            Ok(stream) => {
                if let Some(endpoint) = picker.timed(&endpoint) {
                    let time = now.elapsed();
                    endpoint.observe(time, now + time);
                    endpoint.count_attempt(StatusCode::OK.as_u16(), Some(time), time);
                }
                return Some((stream, permit));
            }
            Err(Failure::Overloaded) => return None,
            Err(failure) => failure,
        };
        if let Some(skipped) = error_lines.take(Topic::StreamFailed, backend.name(), Instant::now())
        {
            let skipped = (skipped > 0).then_some(skipped);
            tracing::warn!(backend = backend.name(), endpoint = %endpoint.address, skipped, "backend failed: {failure}");
        }
        now = tries.next(&endpoint, Err(&failure))?;
    }
}

fn socket(address: SocketAddr, headroom: u32) -> Result<TcpSocket, Failure> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    let socket = socket.and_then(capacity::spare).map_err(Failure::Connect)?;
    capacity::leaves_free(&socket, headroom).then_some(socket).ok_or_else(permit::refuse)
}

async fn open(socket: TcpSocket, address: SocketAddr) -> io::Result<TcpStream> {
    let tcp = socket.connect(address).await?;
    tcp.set_nodelay(true)?;
    Ok(tcp)
}

async fn within<T>(
    timeout: Duration,
    opening: impl Future<Output = io::Result<T>>,
) -> Result<T, Failure> {
    tokio::time::timeout(timeout, opening)
        .await
        .or(Err(Failure::ConnectTimeout))?
        .map_err(Failure::Connect)
}
