//! A real Prometheus that scrapes one target.

use std::fmt::Write;
use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::backend::Addresses;
use crate::{Client, Network, Process, Request, holds_within};

const FIRST_SCRAPE: Duration = Duration::from_mins(1);

/// A running Prometheus.
pub struct Prometheus {
    address: SocketAddr,
    _process: Process,
    _folder: TempDir,
    _addresses: Addresses,
}

impl Prometheus {
    /// Starts the `prometheus` on `PATH`, and waits until it has scraped `target`.
    pub fn scraping(target: SocketAddr) -> Self {
        let (addresses, folder) = (Addresses::reserve(Network::Loopback), TempDir::new().unwrap());
        let address = addresses.pods(1)[0];
        let job = json!({
            "job_name": "ingress",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [target]}],
        });
        let config = json!({"scrape_configs": [job]}).to_string();
        fs::write(folder.path().join("config.json"), config).unwrap();
        let process = Process::spawn(Command::new("prometheus").current_dir(&folder).args([
            "--config.file=config.json",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address={address}"),
        ]));
        let started = Self { address, _process: process, _folder: folder, _addresses: addresses };
        let is_up = holds_within(FIRST_SCRAPE, || started.try_query("up") == Some(vec![1.0]));
        assert!(is_up, "Prometheus cannot scrape {target}");
        started
    }

    /// The values that an instant query gives.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<f64> {
        self.try_query(query).unwrap_or_else(|| panic!("Prometheus refuses {query}"))
    }

    fn try_query(&self, query: &str) -> Option<Vec<f64>> {
        let mut target = "/api/v1/query?query=".to_owned();
        query.bytes().for_each(|byte| write!(target, "%{byte:02X}").unwrap());
        let response = Client::at(self.address).try_send(&Request::get(&target)).ok()?;
        let answer: Value = serde_json::from_slice(&response.body).ok()?;
        let value = |series: &Value| series["value"][1].as_str()?.parse().ok();
        answer["data"]["result"].as_array()?.iter().map(value).collect()
    }
}
