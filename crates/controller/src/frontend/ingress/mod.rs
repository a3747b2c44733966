//! The Ingress front end: ingress-nginx's Ingresses, annotations and ConfigMaps.
//!
//! The result depends on the objects alone, whatever order they came in, with one exception: when
//! an Ingress is rejected, or the settings are rejected or deleted, the last good version stays.
//!
//! Three stages reuse what the last build made of unchanged input: the settings ([`config`]), each
//! Ingress by itself ([`prepare`]), and each host ([`host`]), whose routes [`lower`] turns into the
//! table's rules. Only the Ingresses that changed are looked at, and only the hosts that [`uses`]
//! finds for them. [`names`] then changes those hosts' entries in the table's indexes.

pub(crate) mod claims;
pub(crate) mod class;
pub(crate) mod config;
pub(crate) mod diagnosis;
pub(crate) mod features;
pub(crate) mod guards;
pub(crate) mod host;
pub(crate) mod listeners;
pub(crate) mod lower;
pub(crate) mod names;
pub(crate) mod parse;
pub(crate) mod paths;
pub(crate) mod policy;
pub(crate) mod prepare;
pub(crate) mod profile;
pub(crate) mod rejected;
pub(crate) mod review;
pub(crate) mod route;
pub(crate) mod shared_guards;
mod sharing;
pub(crate) mod snippets;
pub(crate) mod sources;
#[cfg(test)]
mod tests;
pub(crate) mod uses;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};

use self::config::Config;
use self::diagnosis::Diagnosis;
use self::host::BuiltHost;
use self::names::Names;
use self::prepare::Prepared;
use self::uses::Uses;
use super::backends::{Backends, Held};
use super::contribution::{Contribution, HostIndex, Routing};
use super::multimap::MultiMap;
use super::reading::Reads;
use crate::fault::panic_if_asked;
use crate::finding::{Findings, Ledger, Scope, Stage};
use crate::objects::certificate::{Certificate, NoDefaultCertificate};
use crate::objects::{Changes, Ingress, Kind, Name, ObjectRef, Objects};
use crate::{Finding, Options, Severity};

/// The Ingress front end. It remembers enough of each build to make the next one quickly.
#[derive(Debug)]
pub(crate) struct Builder {
    pub(crate) options: Arc<Options>,
    self_signed: Arc<Certificate>,
    pub(crate) backends: Backends,
    /// The last settings that were accepted.
    pub(crate) config: Option<Arc<Config>>,
    /// The objects that the latest settings read, and their findings, even if they were rejected.
    pub(crate) config_sources: Option<(Reads, Vec<Finding>)>,
    pub(crate) ingresses: HashMap<Name, Entry>,
    pub(crate) uses: Uses,
    pub(crate) hosts: HashMap<Arc<str>, BuiltHost>,
    /// `None` until there is a catch-all host.
    names: Option<Names>,
    /// The Ingresses that read each Secret and ConfigMap.
    readers: MultiMap<ObjectRef, Name>,
    /// The Services of the listeners' own backends.
    listener_services: Held,
    pub(crate) ledger: Ledger,
    pub(crate) diagnosis: Diagnosis,
    /// The last serial number given to a version of the settings or of an Ingress. Hosts compare
    /// these to tell whether they must be rebuilt.
    serial: u64,
    /// The last build panicked, so the next must look at everything.
    is_poisoned: bool,
}

/// What became of an Ingress of our class.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) latest: Arc<Ingress>,
    config_serial: u64,
    pub(crate) reads: Reads,
    /// The version in service, which is an earlier one if `latest` is rejected.
    pub(crate) served: Option<Arc<Prepared>>,
    /// If `latest` is rejected and guarded, the placeholder that makes its paths answer 503.
    placeholder: Option<Arc<Prepared>>,
}

impl Entry {
    fn in_table(&self) -> impl Iterator<Item = &Arc<Prepared>> {
        self.served.iter().chain(&self.placeholder)
    }
}

impl Builder {
    /// A builder for tables that no client connects to. Its self-signed certificate has an ECDSA
    /// key, which takes no time to make.
    pub(crate) fn new(options: Arc<Options>) -> Result<Self, NoDefaultCertificate> {
        Ok(Self::serving(options, Certificate::self_signed(&rcgen::PKCS_ECDSA_P256_SHA256)?))
    }

    /// A builder that has built nothing. `self_signed` is the certificate of last resort.
    pub(crate) fn serving(options: Arc<Options>, self_signed: Certificate) -> Self {
        Self {
            self_signed: Arc::new(self_signed),
            backends: Backends::new(Arc::clone(&options)),
            options,
            config: None,
            config_sources: None,
            ingresses: HashMap::default(),
            uses: Uses::default(),
            hosts: HashMap::default(),
            names: None,
            readers: MultiMap::default(),
            listener_services: Held::default(),
            ledger: Ledger::default(),
            diagnosis: Diagnosis::default(),
            serial: 0,
            is_poisoned: false,
        }
    }

    /// Builds from whatever `objects` holds now. [`Self::findings`] has the findings afterwards.
    pub(crate) fn build(&mut self, objects: &Objects) -> Option<Routing> {
        let routing = self.step(objects, None).routing;
        let everything = Changes { selection: true, ..Changes::default() };
        self.diagnose(objects, &everything, SystemTime::now());
        routing
    }

    /// Catches up with `changes`: swaps endpoints in place, and builds if the table would differ.
    /// It gives only those findings that the build before did not have.
    pub(crate) fn advance(&mut self, objects: &Objects, changes: &Changes) -> Option<Contribution> {
        for service in &changes.services {
            self.backends.refresh(service, objects);
        }
        let has_data = !changes.data.is_empty();
        let is_stale = |reads: &Reads| has_data && !reads.are_current(objects);
        if self.config_sources.as_ref().is_none_or(|(reads, _)| is_stale(reads))
            || changes.selection
            || (self.is_poisoned && (!changes.ingress_names.is_empty() || has_data))
        {
            return Some(self.step(objects, None));
        }
        let mut selector = class::Selector::new(objects, &self.options);
        let mut touched = changes.ingress_names.clone();
        touched.retain(|name| {
            self.ingresses.contains_key(name)
                || objects.ingress(name).is_some_and(|ingress| selector.is_ours(ingress))
        });
        touched.extend(changes.data.iter().flat_map(|object| self.readers.get(object)).cloned());
        (!touched.is_empty()).then(|| self.step(objects, Some(touched)))
    }

    /// All findings: first about the settings, then about each Ingress.
    pub(crate) fn findings(&self) -> Vec<&Finding> {
        self.config_findings().iter().chain(self.ledger.beyond_settings()).collect()
    }

    pub(crate) fn config_findings(&self) -> &[Finding] {
        self.config_sources.as_ref().map_or(&[], |(_, findings)| findings)
    }

    /// How often the `GeoIP2` databases are read again, if they are.
    pub(crate) fn geoip_period(&self) -> Option<Duration> {
        let minutes = self.config.as_ref()?.values.geoip2_autoreload_in_minutes;
        (minutes > 0).then(|| Duration::from_secs(minutes.saturating_mul(60)))
    }

    pub(crate) fn wants_ipv6_addresses(&self) -> bool {
        self.config.as_ref().is_none_or(|config| !config.values.disable_ipv6_dns)
    }

    /// Builds after a change to the Ingresses in `touched`. With `None`, anything may have changed.
    fn step(&mut self, objects: &Objects, touched: Option<HashSet<Name>>) -> Contribution {
        self.is_poisoned = true;
        self.read_config(objects);
        let routing = self.config.clone().and_then(|config| {
            self.backends.follow_egress(&config.settings.egress, objects);
            let mut stale = HashSet::default();
            if let Some(touched) = touched {
                self.revise_some(touched, objects, &config);
            } else {
                self.revise_all(objects, &config);
                self.names = None;
                stale.extend(self.hosts.keys().cloned().chain([Arc::default()]));
            }
            stale.extend(self.uses.settle(&mut self.ledger));
            self.build_hosts(stale, objects, &config);
            let hosts = self.index_hosts(&config)?;
            let (uses, backends) = (&self.uses, &mut self.backends);
            let web_listeners = snippets::servers::web_listeners(&mut host::Context {
                objects,
                config: &config,
                uses,
                backends,
            });
            let further_listeners = config.listening.streams(&mut self.backends, objects);
            let earlier = std::mem::replace(&mut self.listener_services, self.backends.hold());
            self.backends.release(&earlier);
            Some(Routing {
                settings: Arc::clone(&config.settings),
                web_listeners,
                further_listeners,
                hosts,
                guests: Vec::new(),
                reserved_addresses: None,
            })
        });
        self.is_poisoned = false;
        Contribution { routing, findings: self.ledger.take_new() }
    }

    fn read_config(&mut self, objects: &Objects) {
        if self.config_sources.as_ref().is_some_and(|(reads, _)| reads.are_current(objects)) {
            return;
        }
        self.serial += 1;
        let attempt = |stand_in| {
            config::read(
                stand_in,
                self.config.as_deref(),
                objects,
                &self.options,
                &self.self_signed,
                self.serial,
            )
        };
        let accepted = self.config.as_ref().map(|config| &config.data);
        // A deleted ConfigMap keeps its last settings. Going back to the defaults would drop global
        // guards, for example during `kubectl replace --force`.
        let is_gone =
            self.options.settings.as_ref().is_some_and(|it| objects.config_map(it).is_none());
        let (mut config, mut reads, findings) = attempt(accepted.filter(|_| is_gone));
        if config.is_none() && accepted.is_some() {
            // The new settings are rejected. The last accepted ones are read again, so that they
            // pick up changes to the default certificate and the ConfigMaps that they name.
            let (again, more_reads, _) = attempt(accepted);
            config = again;
            reads.extend(more_reads);
        }
        self.config = config.map(Arc::new).or(self.config.take());
        self.ledger.set(Stage::Settings, findings.clone());
        self.diagnosis.mark(Scope::Settings);
        self.config_sources = Some((reads, findings));
    }

    fn revise_all(&mut self, objects: &Objects, config: &Config) {
        let options = Arc::clone(&self.options);
        let mut selector = class::Selector::new(objects, &options);
        let ours: Vec<_> = objects.ingresses().filter(|it| selector.is_ours(it)).collect();
        let is_gone = |name: &&Name| ours.binary_search_by(|it| it.name.cmp(name)).is_err();
        for name in self.ingresses.keys().filter(is_gone).cloned().collect::<Vec<_>>() {
            self.set_entry(&name, None, Vec::new());
        }
        for ingress in ours {
            self.revise(ingress, objects, config);
        }
        let mut served: Vec<_> = self.ingresses.values().flat_map(Entry::in_table).collect();
        served.sort_unstable_by_key(|prepared| uses::age(prepared));
        self.uses = Uses::default();
        self.ledger.forget_conflicts();
        for prepared in served {
            self.uses.set(prepared, true);
        }
    }

    fn revise_some(&mut self, touched: HashSet<Name>, objects: &Objects, config: &Config) {
        let options = Arc::clone(&self.options);
        let mut selector = class::Selector::new(objects, &options);
        for name in touched {
            for earlier in self.ingresses.get(&name).into_iter().flat_map(Entry::in_table) {
                self.uses.set(earlier, false);
            }
            match objects.ingress(&name).filter(|ingress| selector.is_ours(ingress)) {
                Some(ingress) => self.revise(ingress, objects, config),
                None => self.set_entry(&name, None, Vec::new()),
            }
            for served in self.ingresses.get(&name).into_iter().flat_map(Entry::in_table) {
                self.uses.set(served, true);
            }
        }
    }

    /// Brings the entry of one Ingress up to date.
    fn revise(&mut self, latest: &Arc<Ingress>, objects: &Objects, config: &Config) {
        let entry = self.ingresses.get(&latest.name);
        if entry.is_some_and(|entry| {
            Arc::ptr_eq(&entry.latest, latest)
                && entry.config_serial == config.serial
                && entry.reads.are_current(objects)
        }) {
            return;
        }
        // Two serial numbers: one for the version in service, and one for a placeholder.
        self.serial += 2;
        // `--disable-catch-all` drops an Ingress as if it were deleted, so no earlier version stays.
        let is_dropped = self.options.disable_catch_all && latest.default_backend.is_some();
        let earlier = entry.and_then(|entry| entry.served.as_deref()).filter(|_| !is_dropped);
        let attempt = |ingress: &Arc<Ingress>| {
            prepare::prepare(ingress, earlier, objects, config, &self.options, self.serial)
        };
        let mut about_hosts = Findings::about(Kind::Ingress, &latest.name);
        let own = config.delegations.restrict(latest, &mut about_hosts);
        let (mut served, mut reads, mut findings) = attempt(&own);
        findings.extend(about_hosts.iter().cloned());
        let is_rejected = served.is_none();
        if let Some(earlier) =
            earlier.filter(|earlier| served.is_none() && earlier.ingress.uid == latest.uid)
        {
            // The last accepted version is prepared again, so that it picks up changes to its
            // Secrets and the settings.
            let (prepared, more_reads, mut faults) =
                attempt(&config.delegations.restrict(&earlier.ingress, &mut about_hosts));
            faults.retain(|it| it.severity == Severity::Closed && !findings.contains(it));
            findings.extend(faults);
            served = prepared;
            reads.extend(more_reads);
        }
        let close = || {
            rejected::close(&own, served.as_mut(), objects, config, &self.options, self.serial - 1)
        };
        // If the Ingress was rejected for a panic, building its placeholder may panic too. That
        // must not fail the build for the other Ingresses.
        let placeholder = is_rejected
            .then(|| catch_unwind(AssertUnwindSafe(close)).ok()?)
            .flatten()
            .map(|placeholder| {
                reads.extend(placeholder.reads);
                findings.extend(placeholder.findings);
                Arc::new(placeholder.prepared)
            });
        let entry = Entry {
            placeholder,
            latest: Arc::clone(latest),
            config_serial: config.serial,
            reads,
            served: served.map(Arc::new),
        };
        self.set_entry(&latest.name, Some(entry), findings);
    }

    /// Replaces or removes the entry of an Ingress, with what is kept about it elsewhere.
    fn set_entry(&mut self, name: &Name, entry: Option<Entry>, findings: Vec<Finding>) {
        let earlier = self.ingresses.remove(name);
        for (entry, is_current) in [(&earlier, false), (&entry, true)] {
            for object in entry.iter().flat_map(|entry| entry.reads.objects()) {
                self.readers.set(object, name, is_current);
            }
        }
        self.ingresses.extend(entry.map(|entry| (name.clone(), entry)));
        self.ledger.set(Stage::Ingress(name.clone()), findings);
        self.diagnosis.mark(Scope::Ingress(name.clone()));
    }

    fn build_hosts(&mut self, stale: HashSet<Arc<str>>, objects: &Objects, config: &Config) {
        let mut context =
            host::Context { objects, config, uses: &self.uses, backends: &mut self.backends };
        // Replaced hosts are kept until the end, so that their backends survive for reuse by the
        // hosts that are built after them.
        let mut discarded = Vec::new();
        for name in stale {
            panic_if_asked(&name);
            let members = self.uses.of_host(&name);
            let exists = !members.is_empty() || name.is_empty();
            let is_current = |built: &BuiltHost| built.is_current(&name, &members, &context);
            if exists && self.hosts.get(&name).is_some_and(is_current) {
                continue;
            }
            let (built, findings) =
                exists.then(|| host::build(&name, &members, &mut context)).unzip();
            if let Some(earlier) = self.hosts.remove(&name) {
                self.names.iter_mut().for_each(|names| names.remove(&earlier));
                context.backends.release(&earlier.services);
                discarded.push(earlier);
            }
            if let Some(built) = built {
                self.names.iter_mut().for_each(|names| names.add(&built));
                self.hosts.insert(Arc::clone(&name), built);
            }
            self.ledger.set(Stage::Host(name), findings.unwrap_or_default());
        }
    }

    fn index_hosts(&mut self, config: &Config) -> Option<HostIndex> {
        if self.names.is_none() {
            self.names = Names::of(&self.hosts, config);
        }
        Some(self.names.as_mut()?.settle(&self.hosts, config, &mut self.ledger))
    }
}
