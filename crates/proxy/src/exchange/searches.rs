//! Charging a host for the time that its requests spend in regular expressions, so that a costly
//! host waits its [turn](crate::worker::turns).

use std::time::Duration;

use super::Exchange;
use crate::worker::turns::FREE;

impl Exchange {
    /// Whether the request must [wait](Self::wait_for_turn) before it is routed.
    #[inline]
    pub(crate) fn must_wait(&self) -> bool {
        self.host_search_time.is_some()
            || self.connection.worker.turns.is_holding_back(&self.host.name)
    }

    /// Waits for the host's turn. The search for the host could not wait, so it is charged here,
    /// which holds back the requests that follow.
    pub(crate) async fn wait_for_turn(&mut self) {
        let cost = self.host_search_time.take().filter(|cost| *cost > FREE);
        let (turns, host) = (&self.connection.worker.turns, &self.host.name);
        if cost.is_some() || turns.is_holding_back(host) {
            turns.wait(host).await;
        }
        self.charge(cost);
    }

    /// Charges the host for the searches since the last call.
    #[inline]
    pub(crate) fn charge_searches(&self) {
        self.charge(self.searches.take_elapsed());
    }

    /// Charges the host for searches that took this long.
    #[inline]
    pub(crate) fn charge(&self, cost: Option<Duration>) {
        if let Some(cost) = cost {
            self.connection.worker.turns.charge_if_costly(&self.host.name, cost);
        }
    }
}
