//! The log lines about refused TLS handshakes.

use std::net::IpAddr;
use std::sync::Mutex;
use std::time::Instant;

use super::allowance::Allowance;
use crate::system::lock;
use crate::tls::refusal::TlsRefusal;

/// Logs refusals at a bounded rate. Each cause has its own allowance, so that a scanner that tries
/// old versions cannot hide a device that lacks a cipher suite.
#[derive(Default)]
pub(crate) struct RefusalLog(Mutex<[Allowance; TlsRefusal::ALL.len()]>);

impl RefusalLog {
    pub(crate) fn write(&self, refusal: TlsRefusal, client: IpAddr, server_name: &str) {
        let mut allowances = lock(&self.0);
        let granted = allowances.get_mut(refusal as usize).and_then(|it| it.take(Instant::now()));
        drop(allowances);
        if let Some(skipped) = granted {
            let (cause, skipped) = (refusal.name(), (skipped > 0).then_some(skipped));
            tracing::info!(%client, server_name, %cause, skipped, "refused a client's TLS handshake: {refusal}");
        }
    }
}
