//! The examples of Gateway API.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use hawsepipe_harness::{Behaviour, Client, FreePort, Launcher, Protocol, Request};

use super::{BINARY, Example, read};

/// Serves an example with its Gateway on a free port, and gives a client of that port.
fn start(name: &str, pods: &[&'static str]) -> (Example, Client, FreePort) {
    let port = FreePort::reserve();
    let launcher =
        Launcher::new(BINARY).setting("bind-address", &FreePort::ADDRESS.to_string()).file(
            "gateway.yaml",
            read(name, "gateway.yaml").replace("8880", &port.number().to_string()),
        );
    let client = Client::at(SocketAddr::from((FreePort::ADDRESS, port.number())));
    (Example::serve(launcher, name, pods), client, port)
}

#[test]
fn a_site_strips_a_prefix_and_guards_a_path() {
    let (mut example, client, _port) = start("gateway-site", &["web", "api"]);
    let get = |path| client.send(&Request::get(&format!("http://shop.localhost{path}")));
    assert_eq!(["/apiary", "/api/cart"].map(|it| example.author_of(&get(it))), ["web", "api"]);
    assert_eq!(example.backend("api").last_request().target, "/cart");
    assert_eq!(get("/admin").status, 403);
}

#[test]
fn a_canary_gets_its_weight_and_those_who_ask() {
    let (example, client, _port) = start("gateway-canary", &["stable", "next"]);
    let of_next = |request: Request| {
        (0..20).filter(|_| example.author_of(&client.send(&request)) == "next").count()
    };
    let request = || Request::get("http://shop.localhost/");
    assert_eq!(of_next(request()), 2);
    assert_eq!(of_next(request().header("X-Canary", "always")), 20);
}

#[test]
fn grpc_calls_go_by_their_service() {
    let (mut example, client, _port) = start("gateway-grpc", &["cart"]);
    let grpc = Behaviour { protocol: Protocol::Grpc, ..Behaviour::default() };
    example.backend("cart").configure(grpc);
    let call = |path| {
        let call = Request::post(&format!("http://shop.localhost{path}"), vec![0; 5])
            .header("Content-Type", "application/grpc")
            .header("TE", "trailers");
        client.connect_http2_for(&call).unwrap().exchange(&call)
    };
    assert_eq!(call("/shop.Cart/Add").trailers.get("grpc-status"), Some("0"));
    assert_eq!(call("/shop.Till/Pay").status, 404);
}

#[test]
fn tcp_connections_go_to_the_pods_in_turn() {
    let (example, client, _port) = start("gateway-tcp", &["one", "two"]);
    let pods = [(); 2].map(|()| example.author_of(&client.send(&Request::get("/"))));
    assert_eq!(BTreeSet::from(pods), ["one", "two"].into());
}
