//! Where objects come from.

mod backoff;
mod cluster;
mod collection;
mod contact;
mod contents;
mod feed;
mod files;
mod http_proxy;
mod installations;
mod kubeconfig;
pub mod manifest;
mod optional;
mod own_pod;
mod release;
mod stray_text;
mod survey;
mod survey_resources;
mod zone;

use std::path::PathBuf;

pub use cluster::{ClusterAccess, ConnectError};
pub(crate) use contact::Cluster;
pub(crate) use files::Unreadable;
pub use installations::Installation;
pub use own_pod::declares_port;
pub use release::{Image, Release, Switch};
pub use survey::{SurveyError, Visit};
use tokio::sync::mpsc;

use crate::Options;
use crate::objects::Event;

/// Where objects come from.
#[derive(Debug)]
pub enum Source {
    /// A Kubernetes API server.
    Cluster(ClusterAccess),
    /// A file or folder of manifests.
    Files(PathBuf),
}

/// Events that are applied together. A source's first batch has every object that it knows.
pub(crate) type Batch = Vec<Event>;

/// A source that cannot be read at all.
#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    /// No client for the API server can be made.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// The manifests are not there.
    #[error("cannot read {}", path.display())]
    Read {
        /// The path that was given.
        path: PathBuf,
        /// The error from reading it.
        source: std::io::Error,
    },
}

impl Source {
    /// Starts watching, until the receiver is dropped.
    pub(crate) async fn start(
        self,
        options: &mut Options,
    ) -> Result<(mpsc::Receiver<Batch>, Option<Cluster>, Unreadable), SourceError> {
        let (batches, receiver) = mpsc::channel(256);
        let (mut cluster, mut unreadable) = (None, Unreadable::default());
        match self {
            Self::Cluster(access) => {
                let client = access.connect()?;
                if options.follow_zone_hints {
                    options.zone = zone::find(&client).await;
                }
                cluster = Some(cluster::watch(client, options, batches));
            }
            Self::Files(path) => {
                let started = files::watch(path.clone(), options, batches);
                unreadable = started.map_err(|source| SourceError::Read { path, source })?;
            }
        }
        Ok((receiver, cluster, unreadable))
    }
}
