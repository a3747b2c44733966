//! Knowing when the API server was last heard. A quiet watch looks the same as a dead one, so it is
//! asked for its version, which costs it nothing and needs no permission.

use std::time::{Duration, Instant};

use kube::Client;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const PERIOD: Duration = Duration::from_secs(15);

pub(crate) struct Cluster {
    pub(crate) client: Client,
    heard: watch::Receiver<Instant>,
}

impl Cluster {
    pub(super) fn probing(client: Client) -> Self {
        let (hear, heard) = watch::channel(Instant::now());
        let own = client.clone();
        tokio::spawn(async move {
            while !hear.is_closed() {
                sleep(PERIOD).await;
                if let Ok(Ok(_)) = timeout(PERIOD, own.apiserver_version()).await {
                    hear.send_replace(Instant::now());
                }
            }
        });
        Self { client, heard }
    }

    pub(crate) fn silence(&self) -> Duration {
        self.heard.borrow().elapsed()
    }
}
