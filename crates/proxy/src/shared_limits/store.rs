//! A connection to Valkey or Redis. Every call blocks, for a bounded time.

use std::time::Duration;

use hawsepipe_routing::filters::LimitStore;
use redis::{Client, ConnectionAddr, IntoConnectionInfo, RedisResult, TlsCertificates};

/// A store that takes longer than this to connect or to answer counts as down.
const TIMEOUT: Duration = Duration::from_secs(1);

/// The requests that one bucket of the store gains.
pub(super) struct Addition {
    pub(super) bucket: String,
    pub(super) requests: u32,
    pub(super) per_second: f64,
}

pub(super) struct Connection(redis::Connection);

impl Connection {
    pub(super) fn open(store: &LimitStore) -> RedisResult<Self> {
        let target = store.url.as_str().into_connection_info()?;
        let mut login = target.redis_settings().clone().set_skip_set_lib_name();
        if let Some(password) = &store.password {
            login = login.set_password(password);
        }
        let target = target.set_redis_settings(login);
        let client = if matches!(target.addr(), ConnectionAddr::TcpTls { .. }) {
            let root_cert = store.authorities.clone();
            Client::build_with_tls(target, TlsCertificates { client_tls: None, root_cert })?
        } else {
            Client::open(target)?
        };
        let connection = client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(Self(connection))
    }

    /// Writes a key, since a read-only or full store would still answer a `PING`.
    pub(super) fn probe(&mut self) -> RedisResult<()> {
        let probe = Addition { bucket: "hawsepipe:probe".into(), requests: 0, per_second: 1.0 };
        self.add(&[probe], Duration::ZERO).map(drop)
    }

    /// Adds requests that were admitted during `period`, and gives how many each bucket then holds.
    /// The script is sent each time, so a store that has restarted needs no preparation.
    pub(super) fn add(&mut self, all: &[Addition], period: Duration) -> RedisResult<Vec<f64>> {
        let mut command = redis::cmd("EVAL");
        command.arg(include_str!("report.lua")).arg(all.len());
        for addition in all {
            command.arg(&addition.bucket);
        }
        command.arg(period.as_secs_f64());
        for addition in all {
            command.arg(addition.requests).arg(addition.per_second);
        }
        command.query(&mut self.0)
    }
}
