//! Tests of the proxy on tables built directly, with features that no front end produces yet.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use hawsepipe_ports::Sharing;
use hawsepipe_routing::egress::Egress;
use hawsepipe_routing::filters::{AddressSet, RedirectStyle, Reply};
use hawsepipe_routing::matching::{Condition, PathType, Paths, Test};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{
    Action, BodyPolicy, ClientLimits, ClientPolicy, ForwardedHeaders, Forwarding, HeadLimits,
    HeaderNamePolicy, Headers, Listener, ListenerProtocol, Origin, Pooling, Router, Rule, Settings,
    Tracing, VirtualHost,
};
use hawsepipe_routing::template::{Template, Variable};
use hawsepipe_routing::tls::TlsSessions;
use http::{HeaderName, HeaderValue, StatusCode};

use super::*;

const MINUTE: Duration = Duration::from_mins(1);

fn settings() -> Arc<Settings> {
    Arc::new(Settings {
        workers: Some(1),
        drain_timeout: Duration::ZERO,
        forwarding: Forwarding {
            trusted: AddressSet::new(&[]),
            trusted_headers: ForwardedHeaders::Ignored,
            for_header: HeaderName::from_static("x-forwarded-for"),
            host_header: HeaderName::from_static("x-forwarded-host"),
            full_chain: false,
            client_header: None,
            address_header: HeaderName::from_static("x-forwarded-for"),
            is_recursive: true,
        },
        headers: Headers {
            names: HeaderNamePolicy::Plain,
            generate_request_id: false,
            original_uri: false,
            backend_server: false,
            server: None,
            default_type: HeaderValue::from_static("text/plain"),
            are_read_later: false,
        },
        tls_sessions: TlsSessions {
            session_cache: false,
            tickets: false,
            ticket_key: None,
            session_life: MINUTE,
        },
        egress: Egress::default(),
        pooling: Pooling { max_idle: 0, max_requests: 1, max_age: MINUTE, idle_timeout: MINUTE },
        access_log: None,
        more_access_logs: Vec::new(),
        logs_auth_subrequests: false,
        keeps_double_slashes: false,
        limit_store: None,
        variables: Arc::default(),
        error_log: hawsepipe_routing::table::ErrorLog::default(),
        tracing: Arc::new(Tracing {
            collector: String::new(),
            service: String::new(),
            share: 0.0,
            follows_parent: false,
            max_queued: 0,
            max_batch: 0,
            delay: MINUTE,
        }),
    })
}

/// A rule that responds with `text`.
fn rule(text: &str, conditions: &[Condition]) -> Arc<Rule> {
    let reply = Reply::Respond(StatusCode::OK, Template::literal(text), Reason::Script);
    Arc::new(Rule {
        origin: Origin::default(),
        sources: Arc::default(),
        conditions: conditions.into(),
        filters: Box::default(),
        action: Action::Reply(Arc::new(reply)),
        backends: Arc::default(),
        response: Arc::default(),
        on_error: None,
        body: BodyPolicy {
            limit: None,
            buffered: false,
            max_buffered: 0,
            in_memory: 0,
            timeout: MINUTE,
        },
        redirect_style: RedirectStyle {
            https_status: StatusCode::FOUND,
            https_port: 443,
            keep_trailing_slash: true,
            with_port: false,
            relative: true,
        },
        access_log: false,
        tracing: None,
        pattern: None,
        locations: Arc::default(),
        client_auth: None,
        is_guarded: false,
        is_acme_challenge: false,
    })
}

/// An HTTP listener on loopback. What none of `rules` takes is answered with `fallback`.
fn listener(port: u16, rules: Vec<(&str, PathType, Arc<Rule>)>, fallback: &str) -> Listener {
    let host = VirtualHost {
        name: VirtualHost::CATCH_ALL.into(),
        filters: Box::default(),
        after_internal_redirect: Box::default(),
        paths: Paths::plain(rules, rule(fallback, &[]), |rule| !rule.conditions.is_empty()),
        folded_paths: None,
        locations: Arc::default(),
        response: Arc::default(),
        client_auth: None,
        error_redirects: Arc::default(),
        head_limits: HeadLimits { max_line: 8192, max_head: 8192 },
        settings: settings(),
        sources: Arc::default(),
        wider: None,
        scope: None,
    };
    let limits = ClientLimits {
        head_timeout: MINUTE,
        idle_timeout: MINUTE,
        max_requests: 100,
        max_line: 8192,
        max_head: 8192,
        http2: false,
        http3: false,
        max_streams: 1,
    };
    Listener {
        port,
        public_port: None,
        addresses: [Ipv4Addr::LOCALHOST.into()].into(),
        own_address: None,
        is_essential: false,
        clients: Arc::new(ClientPolicy { limits, proxy_protocol: None }),
        protocol: ListenerProtocol::Http(Arc::new(Router::new(Arc::new(host)))),
    }
}

fn table(listeners: &[&Listener]) -> Arc<Table> {
    Arc::new(Table::new(listeners.iter().copied().cloned().collect(), settings(), None))
}

fn start(listeners: &[&Listener]) -> Proxy {
    Proxy::start(Options { sharing: Sharing::Exclusive, metrics: None }, &table(listeners)).unwrap()
}

fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(MINUTE)).unwrap();
    stream
}

/// The body of the response to a request that starts with `line`, and has these `headers`.
fn ask(mut stream: TcpStream, line: &str, headers: &str) -> Option<String> {
    write!(stream, "{line} HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n{headers}\r\n").ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    Some(response.split_once("\r\n\r\n")?.1.to_owned())
}

#[test]
fn the_first_rule_whose_conditions_hold_wins_and_the_others_fall_to_shorter_prefixes() {
    let post = Condition::equals(Variable::Method, "POST");
    let beta = Condition::equals(Variable::Header(HeaderName::from_static("x-beta")), "yes");
    let debug = Condition::new(Variable::Parameter("debug".into()), Test::Exists);
    let member = Condition::new(Variable::Cookie("user".into()), Test::StartsWith("m-".into()));
    let rules = vec![
        ("/api/orders", PathType::Exact, rule("beta order", &[post.clone(), beta])),
        ("/api/orders", PathType::Exact, rule("order", &[post])),
        ("/api/orders", PathType::Prefix, rule("debug", &[debug])),
        ("/api", PathType::Prefix, rule("member", &[member])),
    ];
    let proxy = start(&[&listener(0, rules, "fallback")]);
    let address = proxy.address(ListenerKind::Http).unwrap();
    for (line, headers, expected) in [
        ("POST /api/orders", "X-Beta: yes\r\n", "beta order"),
        ("POST /api/orders", "X-Beta: no\r\n", "order"),
        ("GET /api/orders?debug=", "X-Beta: yes\r\n", "debug"),
        ("GET /api/orders", "Cookie: user=m-7\r\n", "member"),
        ("POST /api/orders/7", "Cookie: user=g-7\r\n", "fallback"),
        ("GET /other?debug=", "Cookie: user=m-7\r\n", "fallback"),
    ] {
        assert_eq!(ask(connect(address), line, headers).unwrap(), expected, "{line} {headers}");
    }
    proxy.drain();
}

#[test]
fn listeners_open_and_close_with_the_table_and_report_a_port_that_is_taken() {
    // Nothing else binds this address, so no other test can take the port once it is free.
    let squatter = TcpListener::bind("127.97.1.1:0").unwrap();
    let address = squatter.local_addr().unwrap();
    let first = listener(0, Vec::new(), "first");
    let second = Listener {
        addresses: [address.ip()].into(),
        ..listener(address.port(), Vec::new(), "second")
    };
    let proxy = start(&[&first]);
    let first_address = proxy.address(ListenerKind::Http).unwrap();
    let (early, late) = (connect(first_address), connect(first_address));

    let results = proxy.update(&table(&[&first, &second]));
    assert_eq!(results[0].addresses, [first_address]);
    assert_eq!(results[1].error.as_ref().unwrap().source.kind(), io::ErrorKind::AddrInUse);

    drop(squatter);
    let results = proxy.update(&table(&[&first, &second]));
    assert!(results.iter().all(|result| result.error.is_none()), "{results:?}");
    assert_eq!(ask(connect(address), "GET /", "").unwrap(), "second");
    assert_eq!(ask(early, "GET /", "").unwrap(), "first");

    proxy.update(&table(&[&second]));
    assert_eq!(ask(late, "GET /", ""), None);
    assert_eq!(ask(connect(address), "GET /", "").unwrap(), "second");

    proxy.update(&table(&[]));
    assert_eq!(TcpStream::connect(address).unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
    proxy.drain();
}
