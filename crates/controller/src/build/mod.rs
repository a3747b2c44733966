//! Building a table from objects.
//!
//! The result depends on the objects alone, whatever order they came in, with one exception: when
//! an Ingress or the settings are rejected, the last version that was not stays in service.
//!
//! A build has three stages, each of which reuses what the last build made of unchanged input:
//! the settings ([`config`]), each Ingress by itself ([`prepare`]), and each host ([`host`]).

mod access;
mod annotations;
mod balance;
mod canary;
mod certificates;
mod ciphers;
mod class;
mod config;
mod describing;
mod external_auth;
mod fastcgi;
mod hazards;
mod headers;
mod host;
mod inspection;
mod merge;
mod modsecurity;
mod names;
mod overview;
mod policy;
mod prepare;
mod reading;
mod redirects;
mod responses;
mod review;
mod route;
mod scripted;
mod snippets;
mod streams;
mod telemetry;
#[cfg(test)]
mod tests;
mod tls;
mod uses;

use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::Table;
use hawsepipe_routing::certificates::Certificates;

use self::config::Config;
use self::host::BuiltHost;
pub use self::inspection::{CertificateFacts, Inspection, Rival};
use self::prepare::Prepared;
use self::reading::Reads;
pub(crate) use self::review::Verdict;
use self::uses::{Members, Uses};
use crate::backends::Backends;
use crate::certificate::Certificate;
use crate::objects::{Changes, Ingress, Name, Objects};
use crate::{Finding, NoDefaultCertificate, Options};

/// The result of a build.
#[derive(Debug)]
pub struct Built {
    /// The table; `None` if the settings are rejected and none were ever accepted.
    pub table: Option<Arc<Table>>,
    /// Everything that is not honoured as written.
    pub findings: Vec<Finding>,
}

/// Builds tables, and remembers enough to make the next one quickly.
#[derive(Debug)]
pub struct Builder {
    options: Arc<Options>,
    self_signed: Arc<Certificate>,
    pub(crate) backends: Backends,
    /// The last settings that were accepted.
    config: Option<Arc<Config>>,
    /// What the latest settings, accepted or not, were made of and what was found in them.
    config_sources: Option<(Reads, Vec<Finding>)>,
    ingresses: HashMap<Name, Entry>,
    hosts: HashMap<Arc<str>, BuiltHost>,
    /// Numbers everything that a host can be made of.
    serial: u64,
}

/// What became of an Ingress of our class.
#[derive(Debug)]
struct Entry {
    latest: Arc<Ingress>,
    config_serial: u64,
    reads: Reads,
    findings: Vec<Finding>,
    /// The version in service, which is an earlier one if `latest` is rejected.
    served: Option<Arc<Prepared>>,
}

impl Builder {
    /// A builder that has built nothing.
    pub fn new(options: Arc<Options>) -> Result<Self, NoDefaultCertificate> {
        Ok(Self {
            self_signed: Arc::new(Certificate::self_signed()?),
            backends: Backends::new(Arc::clone(&options)),
            options,
            config: None,
            config_sources: None,
            ingresses: HashMap::default(),
            hosts: HashMap::default(),
            serial: 0,
        })
    }

    /// Catches up with `changes`: swaps endpoints in place, and builds if the table would differ.
    pub fn update(&mut self, objects: &Objects, changes: &Changes) -> Option<Built> {
        for service in &changes.services {
            self.backends.refresh(service, objects);
        }
        let Some((config_reads, _)) = &self.config_sources else {
            return Some(self.build(objects));
        };
        let reads = || self.ingresses.values().map(|entry| &entry.reads).chain([config_reads]);
        let is_stale =
            changes.ingresses || (changes.data && reads().any(|reads| !reads.are_current(objects)));
        is_stale.then(|| self.build(objects))
    }

    pub(crate) fn wants_ipv6_addresses(&self) -> bool {
        self.config.as_ref().is_none_or(|config| !config.values.disable_ipv6_dns)
    }

    pub(crate) fn build(&mut self, objects: &Objects) -> Built {
        let mut findings = self.read_config(objects);
        for finding in &mut findings {
            finding.is_about_config_map = true;
        }
        let table = self.config.clone().map(|config| {
            let served = self.prepare_ingresses(objects, &config, &mut findings);
            Arc::new(self.assemble(&served, objects, &config, &mut findings))
        });
        Built { table, findings }
    }

    fn read_config(&mut self, objects: &Objects) -> Vec<Finding> {
        if let Some((reads, findings)) = &self.config_sources
            && reads.are_current(objects)
        {
            return findings.clone();
        }
        self.serial += 1;
        let (config, reads, findings) =
            config::read(objects, &self.options, &self.self_signed, self.serial);
        self.config = config.map(Arc::new).or(self.config.take());
        self.config_sources = Some((reads, findings.clone()));
        findings
    }

    /// The Ingresses in service, oldest first.
    fn prepare_ingresses(
        &mut self,
        objects: &Objects,
        config: &Config,
        findings: &mut Vec<Finding>,
    ) -> Vec<Arc<Prepared>> {
        let capacity = self.ingresses.len() + 1;
        let mut earlier = std::mem::take(&mut self.ingresses);
        self.ingresses.reserve(capacity);
        let mut served = Vec::with_capacity(capacity);
        let options = Arc::clone(&self.options);
        let mut selector = class::Selector::new(objects, &options);
        for ingress in objects.ingresses().filter(|ingress| selector.is_ours(ingress)) {
            let entry = match earlier.remove(&ingress.name) {
                Some(entry)
                    if Arc::ptr_eq(&entry.latest, ingress)
                        && entry.config_serial == config.serial
                        && entry.reads.are_current(objects) =>
                {
                    entry
                }
                entry => self.prepare(
                    ingress,
                    entry.and_then(|entry| entry.served).as_deref(),
                    objects,
                    config,
                ),
            };
            findings.extend_from_slice(&entry.findings);
            served.extend(entry.served.clone());
            self.ingresses.insert(ingress.name.clone(), entry);
        }
        // Within one second the name that sorts last counts as older, as in ingress-nginx.
        served.reverse();
        served.sort_by_key(|prepared| prepared.ingress.created);
        served
    }

    fn prepare(
        &mut self,
        latest: &Arc<Ingress>,
        earlier: Option<&Prepared>,
        objects: &Objects,
        config: &Config,
    ) -> Entry {
        self.serial += 1;
        let attempt = |ingress| {
            prepare::prepare(ingress, earlier, objects, config, &self.options, self.serial)
        };
        let (mut served, mut reads, findings) = attempt(latest);
        if let Some(earlier) =
            earlier.filter(|earlier| served.is_none() && earlier.ingress.uid == latest.uid)
        {
            // Prepared anew, so that it follows its Secrets and the settings.
            let (prepared, more_reads, _) = attempt(&earlier.ingress);
            served = prepared;
            reads.extend(more_reads);
        }
        Entry {
            latest: Arc::clone(latest),
            config_serial: config.serial,
            reads,
            findings,
            served: served.map(Arc::new),
        }
    }

    fn assemble(
        &mut self,
        served: &[Arc<Prepared>],
        objects: &Objects,
        config: &Config,
        findings: &mut Vec<Finding>,
    ) -> Table {
        let members = Members::of(served);
        let uses = Uses::of(served, &members, findings);
        let mut earlier = std::mem::take(&mut self.hosts);
        self.hosts.reserve(members.len());
        let mut context =
            host::Context { objects, config, uses: &uses, backends: &mut self.backends };
        let mut build_host = |name: &Arc<str>, ingresses: &[&Prepared]| {
            let reusable =
                earlier.remove(name).filter(|built| built.is_current(name, ingresses, &context));
            reusable.unwrap_or_else(|| host::build(name, ingresses, &mut context))
        };
        let catch_all = build_host(&Arc::from(""), members.catch_all());
        let named: Vec<_> =
            members.named().map(|(name, ingresses)| build_host(name, ingresses)).collect();

        let mut certificates = Certificates::new(Arc::clone(&config.default_certificate.key));
        let hosts = names::index(&catch_all, &named, &members, &mut certificates, findings);
        for built in named.into_iter().chain([catch_all]) {
            findings.extend_from_slice(&built.findings);
            self.hosts.insert(Arc::clone(&built.name), built);
        }
        let streams = streams::services(&config.streams, &mut self.backends, objects);
        Table { hosts, certificates, streams, settings: Arc::clone(&config.settings) }
    }
}
