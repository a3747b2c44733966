//! Requests a second through the real binary, on kept-alive loopback connections.
//!
//! The clients and the backend share the machine with the proxy, so a figure compares two builds and
//! is not the proxy's capacity. `benches/compare` measures the proxy's own CPU time.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, Throughput};
use hawsepipe_harness::{HOST, Ingress, Launcher, Proxy, Request, Response};
use serde_json::json;

const BODY_SIZE: usize = 1024;
/// More requests than a run sends on one connection.
const UNLIMITED: &str = "1000000000";

/// A backend that records nothing, so that a long run does not grow.
fn start_backend() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            thread::spawn(move || answer_each_head(&stream));
        }
    });
    address
}

fn answer_each_head(mut stream: &TcpStream) -> io::Result<()> {
    let body = "x".repeat(BODY_SIZE);
    let response = format!("HTTP/1.1 200 OK\r\nContent-Length: {BODY_SIZE}\r\n\r\n{body}");
    let mut reader = BufReader::new(stream);
    let mut line = Vec::new();
    while reader.read_until(b'\n', &mut line)? > 0 {
        if line == b"\r\n" {
            stream.write_all(response.as_bytes())?;
        }
        line.clear();
    }
    Ok(())
}

fn start_proxy(backend: SocketAddr) -> Proxy {
    let service = json!({
        "kind": "Service",
        "metadata": {"name": "app"},
        "spec": {"ports": [{"port": 80}]},
    });
    let endpoints = json!({
        "kind": "EndpointSlice",
        "metadata": {"name": "app", "labels": {"kubernetes.io/service-name": "app"}},
        "addressType": "IPv4",
        "ports": [{"port": backend.port()}],
        "endpoints": [{"addresses": [backend.ip()]}],
    });
    Launcher::new(env!("CARGO_BIN_EXE_hawsepipe"))
        .with(&vec![service, endpoints])
        .with(&Ingress::new("web"))
        .setting("disable-access-log", "true")
        .setting("keep-alive-requests", UNLIMITED)
        .start()
}

/// Gives each client a connection and a thread. In one iteration, each makes one exchange.
fn measure<Exchange: FnMut() -> Response + Send>(
    criterion: &mut Criterion,
    name: &str,
    connect: impl Fn() -> Exchange,
) {
    let mut group = criterion.benchmark_group("requests");
    for connections in [1, 16] {
        let mut clients: Vec<_> = (0..connections).map(|_| connect()).collect();
        group.throughput(Throughput::Elements(connections));
        group.bench_function(BenchmarkId::new(name, connections), |bencher| {
            bencher.iter_custom(|rounds| run(&mut clients, rounds));
        });
    }
}

fn run(clients: &mut [impl FnMut() -> Response + Send], rounds: u64) -> Duration {
    let started = Instant::now();
    thread::scope(|scope| {
        for exchange in clients {
            scope.spawn(move || {
                for _ in 0..rounds {
                    let response = exchange();
                    assert_eq!((response.status, response.body.len()), (200, BODY_SIZE));
                }
            });
        }
    });
    started.elapsed()
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let proxy = start_proxy(start_backend());
    let client = proxy.client();
    let plain = &Request::get("/");
    let secure = &Request::get(&format!("https://{HOST}/"));

    for (name, request) in [("HTTP 1.1", plain), ("HTTP 1.1 with TLS", secure)] {
        measure(&mut criterion, name, || {
            let mut connection = client.connect_for(request).unwrap();
            move || connection.exchange(request)
        });
    }
    measure(&mut criterion, "HTTP 2 with TLS", || {
        let connection = client.connect_http2_for(secure).unwrap();
        move || connection.exchange(secure)
    });
    criterion.final_summary();
}
