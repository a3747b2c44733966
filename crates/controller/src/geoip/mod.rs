//! `MaxMind`'s `GeoIP2` databases: where they come from, and the variables that they define.

mod download;
mod variables;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::variables::{Computed, ComputedVariables, GeoIpDatabase, GeoIpField};

use crate::finding::Findings;

pub use self::download::GeoIpSource;

/// What the command line says about the databases. Clones share their content.
#[derive(Debug, Clone, Default)]
pub struct GeoIp {
    /// The folder that has `EDITION.mmdb`.
    pub directory: PathBuf,
    /// The databases.
    pub editions: Vec<GeoIpEdition>,
    /// Where they are downloaded from at the start.
    pub source: Option<GeoIpSource>,
    /// How many times a download is tried.
    pub attempts: u64,
    /// The pause between two attempts.
    pub pause: Duration,
    /// Variables are defined even without their database. An audit sets this, since it does not
    /// run where the files are.
    pub is_assumed: bool,
}

/// One database, such as `GeoLite2-City`.
#[derive(Debug, Clone)]
pub struct GeoIpEdition {
    name: String,
    database: Arc<GeoIpDatabase>,
}

impl GeoIpEdition {
    /// The edition called `name`, which is not loaded yet.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), database: Arc::default() }
    }
}

impl GeoIp {
    /// The variables of all editions. As in ingress-nginx, there are none if a database is missing.
    pub(crate) fn variables(&self, findings: &mut Findings) -> ComputedVariables {
        let mut all = ComputedVariables::new();
        for edition @ GeoIpEdition { name, database } in &self.editions {
            let Some(fields) = variables::of_edition(name) else {
                findings.ignore("--maxmind-edition-ids", name, "is not a known edition");
                continue;
            };
            if !database.is_loaded()
                && let Err(cause) = self.read(edition)
                && !self.is_assumed
            {
                findings.warn("use-geoip2", "true", cause, "no $geoip2 variable is defined");
                return ComputedVariables::new();
            }
            all.extend(fields.iter().map(|&(variable, path, default)| {
                let field = GeoIpField { database: Arc::clone(database), path, default };
                (format!("geoip2_{variable}").into(), Computed::GeoIp(field))
            }));
        }
        all
    }

    /// Reads the databases in use again. One that cannot be read keeps its content.
    pub(crate) fn reload(&self) {
        for edition in self.editions.iter().filter(|it| it.database.is_loaded()) {
            // A download is kept only in memory, so its file may well be absent.
            if (self.source.is_none() || self.path(edition).exists())
                && let Err(cause) = self.read(edition)
            {
                tracing::warn!("use-geoip2 {cause}; the last content stays in use");
            }
        }
    }

    /// Downloads the databases into memory, if they have a source. One that cannot be downloaded
    /// is read from its file instead.
    pub(crate) async fn download(&self) {
        let Some(source) = &self.source else { return };
        for GeoIpEdition { name, database } in &self.editions {
            for attempt in 0..self.attempts.max(1) {
                if attempt > 0 {
                    tokio::time::sleep(self.pause).await;
                }
                match source.fetch(name).await.and_then(|file| Ok(database.load(file)?)) {
                    Ok(()) => break,
                    Err(error) => {
                        tracing::warn!("cannot download the GeoIP2 database {name}: {error}");
                    }
                }
            }
        }
    }

    fn path(&self, edition: &GeoIpEdition) -> PathBuf {
        self.directory.join(format!("{}.mmdb", edition.name))
    }

    fn read(&self, edition: &GeoIpEdition) -> Result<(), String> {
        let path = self.path(edition);
        let file = std::fs::read(&path).map_err(|error| error.to_string());
        let loaded = file.and_then(|file| edition.database.load(file).map_err(|it| it.to_string()));
        loaded.map_err(|error| format!("cannot read {}: {error}", path.display()))
    }
}
