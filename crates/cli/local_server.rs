//! A small HTTP/1 server for what the process answers by itself, apart from the traffic.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::{sleep, timeout};

/// For a request's head, for the pause before it, and for a connection's last answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// A connection is closed at this age, which bounds a client that reads no answers.
const MAX_AGE: Duration = Duration::from_mins(1);
const MAX_HEAD: usize = 64 << 10;
const BACKLOG: i32 = 1024;
/// `accept` fails again at once while there are no free descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) type Response = http::Response<Full<Bytes>>;

/// A runtime on one thread of its own.
pub(crate) fn runtime(name: &str) -> io::Result<Runtime> {
    Builder::new_multi_thread().worker_threads(1).thread_name(name).enable_all().build()
}

/// Answers requests on `address` for as long as the runtime lives. Returns the address it got.
pub(crate) fn start<Answer: Future<Output = Response> + Send + 'static>(
    runtime: &Handle,
    address: SocketAddr,
    answer: impl Fn(Request<Incoming>) -> Answer + Clone + Send + Sync + 'static,
) -> io::Result<SocketAddr> {
    let _entered = runtime.enter();
    let listener = listen(address)?;
    let address = listener.local_addr()?;
    runtime.spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(serve(stream, answer.clone()))),
                Err(error) => {
                    tracing::debug!("cannot accept on {address}: {error}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    });
    Ok(address)
}

/// A plain-text response.
pub(crate) fn text(status: StatusCode, body: impl Into<Bytes>) -> Response {
    typed(status, "text/plain; charset=utf-8", body)
}

pub(crate) fn typed(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

async fn serve<Answer: Future<Output = Response>>(
    stream: TcpStream,
    answer: impl Fn(Request<Incoming>) -> Answer,
) {
    _ = stream.set_nodelay(true);
    let service = service_fn(|request| {
        let answer = answer(request);
        async { Ok::<_, Infallible>(answer.await) }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(MAX_HEAD)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    if timeout(MAX_AGE, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        _ = timeout(PATIENCE, connection).await;
    }
}
