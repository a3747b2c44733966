//! What is written to the cluster: the Lease, statuses, Events, and the Services of Gateways.
//!
//! Every pod serves traffic, but only the leader writes. All calls for Ingresses fit the
//! permissions that ingress-nginx's chart grants, which allow `update` but not `patch`.

mod addresses;
mod board;
mod events;
mod f5;
mod ingresses;
mod lease;
mod resources;

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use self::board::Board;
pub(crate) use self::board::{Subject, Update};
pub(crate) use self::f5::{F5Status, State};
pub(crate) use self::resources::*;
use crate::objects::Name;
use crate::options::Publishing;

/// Limits each call to the API server, since the client has no timeout of its own.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The tasks that write. They end when this is dropped.
pub(crate) struct Publisher {
    client: Client,
    options: Publishing,
    board: Arc<Board>,
    /// `None` until the Lease has been held.
    leading: watch::Receiver<Option<bool>>,
    /// Dropping it ends this pod's part in the election.
    candidacy: Option<oneshot::Sender<()>>,
    election: JoinSet<()>,
    writers: JoinSet<()>,
}

impl Publisher {
    pub(crate) fn start(client: Client, options: &Publishing) -> Self {
        let board = Arc::<Board>::default();
        let (lead, leading) = watch::channel(None);
        let (candidacy, resigned) = oneshot::channel();
        let (mut election, mut writers) = (JoinSet::new(), JoinSet::new());
        if let Some((name, duration)) = &options.election {
            let candidate = lease::Candidate::new(&client, options.pod.as_ref(), name, *duration);
            election.spawn(candidate.run(lead, resigned));
            if let Some(status) = options.status.clone() {
                writers.spawn(ingresses::keep_up(
                    client.clone(),
                    status,
                    options.pod.clone(),
                    Arc::clone(&board),
                    leading.clone(),
                ));
            }
        }
        let is_leader = if options.election.is_some() {
            leading.clone()
        } else {
            let (sender, fixed) = watch::channel(Some(options.writes_unelected));
            writers.spawn(async move { sender.closed().await });
            fixed
        };
        writers.spawn(f5::keep_up(client.clone(), options.clone(), Arc::clone(&board), is_leader));
        if options.events {
            // Without a leader all pods write, and the Events' names deduplicate them.
            let leading = options.election.as_ref().map(|_| leading.clone());
            writers.spawn(events::keep_up(client.clone(), Arc::clone(&board), leading));
        }
        let (options, candidacy) = (options.clone(), Some(candidacy));
        Self { client, options, board, leading, candidacy, election, writers }
    }

    pub(crate) fn show(&self, update: Update) {
        self.board.post(update);
    }

    /// Takes in the setting `external-status-address`.
    pub(crate) fn set_f5_address(&self, address: Option<String>) {
        self.board.set_f5_address(address);
    }

    /// Someone has changed the status of these Ingresses.
    pub(crate) fn recheck(&self, names: impl IntoIterator<Item = Name>) {
        self.board.recheck(names);
    }

    pub(crate) fn is_leading(&self) -> Option<bool> {
        *self.leading.borrow()
    }

    /// Returns when this pod has begun or ceased to lead.
    pub(crate) async fn leadership_changed(&mut self) {
        if self.leading.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// Releases the Lease, and does not take it again.
    pub(crate) fn resign(&mut self) {
        self.candidacy = None;
    }

    /// Stops writing, and returns once the Lease is released.
    pub(crate) async fn leave(mut self) {
        self.resign();
        self.writers.shutdown().await;
        self.election.join_next().await;
        let status = self
            .options
            .status
            .as_ref()
            .filter(|status| status.clear_at_exit && self.options.election.is_some());
        if let Some((status, pod)) = status.zip(self.options.pod.as_ref()) {
            _ = tokio::time::timeout(
                REQUEST_TIMEOUT,
                ingresses::clear_if_last(&self.client, status, pod, &self.board),
            )
            .await;
        }
    }
}

/// A call to the API server, under a deadline.
async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    tokio::time::timeout(REQUEST_TIMEOUT, request)
        .await
        .unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into())))
}

fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}
