//! Talking to backends: picking an endpoint, connecting, pooling, timing out and retrying.
//!
//! This layer is given a head, a body and an upstream. It knows nothing of the client's request.

pub(crate) mod attempt;
mod connect;
mod connection;
mod content;
mod download;
mod failure;
pub(crate) mod fastcgi;
mod health;
mod permit;
mod picker;
mod pool;
mod probes;
mod retry;

mod subrequest;
mod timer;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_ports::{Resolver, ResolverOptions};

use self::pool::Pool;
use crate::counters::Counters;
use crate::tls::backend::Connector;

pub(crate) use self::connect::{tcp_to_any, udp};
pub(crate) use self::connection::Destination;
pub(crate) use self::content::{Content, FrameSource};
pub(crate) use self::failure::Failure;
pub(crate) use self::health::HealthCheck;
pub use self::permit::overload_refusals;
pub(crate) use self::permit::{ClientPermits, Permit};
pub(crate) use self::picker::Picker;
pub(crate) use self::probes::Prober;
pub(crate) use self::retry::Retries;
pub(crate) use self::subrequest::Subrequest;

/// How long the addresses of a URL's host are used, as in ingress-nginx.
const DNS_MAX_AGE: Duration = Duration::from_secs(30);

/// What one worker needs to reach backends.
pub(crate) struct Client {
    pub(crate) pool: Rc<Pool>,
    resolver: Resolver,
    connector: Arc<Connector>,
    counters: Arc<Counters>,
}

impl Client {
    pub(crate) fn new(connector: Arc<Connector>, counters: Arc<Counters>, workers: usize) -> Self {
        // The names in URLs are written in full, and a pod's search domains would only delay them.
        let resolver = Resolver::new(ResolverOptions {
            uses_search_domains: false,
            ipv6: true,
            max_age: DNS_MAX_AGE,
        });
        Self { pool: Rc::new(Pool::new(workers)), resolver, connector, counters }
    }
}
