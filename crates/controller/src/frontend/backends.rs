//! The backends that tables refer to, and keeping their endpoints current.
//!
//! A backend lives as long as a table or a request holds it. A change to a Service, an
//! EndpointSlice or a DNS answer swaps its endpoints and builds no table.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Weak};

use foldhash::{HashMap, HashSet};
use hawsepipe_routing::backend::{Backend, BackendDirectory, BackendOptions, Upstream};
use hawsepipe_routing::egress::{self, Egress};

use super::endpoints::{NoEndpoints, Via, external, internal, selected};
use crate::Options;
use crate::objects::pod::Labels;
use crate::objects::{Name, Objects, PortRef, ServicePortRef};

/// Every backend that is in use.
#[derive(Debug)]
pub(crate) struct Backends {
    options: Arc<Options>,
    by_service: BTreeMap<Name, InUse>,
    /// The Services that backends have been given out for since [`Self::hold`].
    taken: Vec<Name>,
    /// The leases of those among these backends that have a health check.
    leases: Vec<Arc<Lease>>,
    /// The number of the present build.
    build: u32,
    /// The Services whose backends may have fallen out of use.
    released: HashSet<Name>,
    /// How often `external_names` has changed, and how often it had at the last sweep.
    names_version: u64,
    swept_version: u64,
    /// The Services in use that stand for a DNS name.
    external_names: HashMap<Name, Arc<str>>,
    answers: HashMap<Arc<str>, Vec<IpAddr>>,
    egress: Egress,
    /// The directories in use, by namespace; `None` for that of all namespaces.
    directories: HashMap<Option<String>, Weak<BackendDirectory>>,
}

/// The Services that a host or the listeners have backends for.
#[derive(Debug, Default)]
pub(crate) struct Held {
    services: Box<[Name]>,
    _leases: Box<[Arc<Lease>]>,
}

/// Keeps a backend's health check running. Unlike the backend, it is not held by requests.
#[derive(Debug)]
struct Lease;

/// The backends of one Service.
#[derive(Debug, Default)]
struct InUse {
    entries: Vec<Entry>,
    /// How many [`Held`] lists have the Service.
    holders: usize,
}

#[derive(Debug)]
struct Entry {
    port: PortRef,
    via: Via,
    /// The labels that the Pod of each endpoint must have.
    labels: Option<Arc<Labels>>,
    backend: Weak<Backend>,
    /// Present while the backend's health check runs.
    lease: Option<Weak<Lease>>,
    /// The build that made the backend; `None` once it is retired.
    build: Option<u32>,
    /// Why it has no endpoints, as last logged.
    no_endpoints: Option<NoEndpoints>,
}

impl Entry {
    /// The lease of its health check, if it has one.
    fn take_lease(&mut self) -> Option<Arc<Lease>> {
        let known = self.lease.as_mut()?;
        let lease = known.upgrade().unwrap_or_else(|| Arc::new(Lease));
        *known = Arc::downgrade(&lease);
        Some(lease)
    }

    fn retire_unless_leased(&mut self) {
        if self.lease.take_if(|lease| lease.strong_count() == 0).is_some() {
            self.build = None;
            self.backend.upgrade().inspect(|backend| backend.retire());
        }
    }

    /// Whether a script may choose it by name.
    fn is_listed(&self) -> bool {
        self.via != Via::UdpPods && self.port != PortRef::First
    }
}

impl Backends {
    pub(crate) fn new(options: Arc<Options>) -> Self {
        Self {
            options,
            by_service: BTreeMap::new(),
            taken: Vec::new(),
            leases: Vec::new(),
            build: 0,
            released: HashSet::default(),
            names_version: 0,
            swept_version: 0,
            external_names: HashMap::default(),
            answers: HashMap::default(),
            egress: Egress::default(),
            directories: HashMap::default(),
        }
    }

    /// Applies a new egress policy, which limits the addresses that ExternalName Services may have.
    pub(crate) fn follow_egress(&mut self, egress: &Egress, objects: &Objects) {
        if self.egress != *egress {
            self.egress = egress.clone();
            for service in self.by_service.keys().cloned().collect::<Vec<_>>() {
                self.refresh(&service, objects);
            }
        }
    }

    /// The backend of a Service port. It is created unless one is already in use.
    pub(crate) fn get(
        &mut self,
        target: &ServicePortRef,
        via: Via,
        objects: &Objects,
    ) -> Arc<Backend> {
        self.get_with(target, via, BackendOptions::default(), objects)
    }

    /// Like [`Self::get`], with a health check, slow start or a backup. A Service port has a backend
    /// for each set of options, so that one object's check takes no endpoint from another's routes.
    pub(crate) fn get_with(
        &mut self,
        target: &ServicePortRef,
        via: Via,
        options: BackendOptions,
        objects: &Objects,
    ) -> Arc<Backend> {
        self.get_selected(target, (via, None), options, objects)
    }

    /// Like [`Self::get_with`], with only the Pods that have these labels.
    pub(crate) fn get_selected(
        &mut self,
        target: &ServicePortRef,
        (via, labels): (Via, Option<&Arc<Labels>>),
        options: BackendOptions,
        objects: &Objects,
    ) -> Arc<Backend> {
        let ServicePortRef { service, port } = target;
        self.taken.push(service.clone());
        let entries = &mut self.by_service.entry(service.clone()).or_default().entries;
        let is_same =
            |it: &&mut Entry| it.port == *port && it.via == via && it.labels.as_ref() == labels;
        let mut predecessor = None;
        for entry in entries.iter_mut().filter(is_same) {
            let Some((backend, build)) = entry.backend.upgrade().zip(entry.build) else { continue };
            if *backend.options().unwrap_or(&BackendOptions::default()) == options {
                self.leases.extend(entry.take_lease());
                return backend;
            }
            // A backend of this same build has served nothing, and so has nothing to pass on.
            // Another tenant's check must neither empty this backend nor revive its endpoints.
            let has_same_owner = backend.exclusive().map(|it| &it.owner)
                == options.exclusive.as_ref().map(|it| &it.owner);
            if has_same_owner
                && build != self.build
                && (predecessor.is_none() || entry.lease.is_some())
            {
                predecessor = Some(backend);
            }
        }
        let name = match port {
            PortRef::First if Some(service) == self.options.default_backend.as_ref() => {
                DEFAULT_BACKEND.to_owned()
            }
            PortRef::First => {
                format!("custom-default-backend-{}-{}", service.namespace(), service.name())
            }
            _ => backend_name(service, port),
        };
        let lease = options.check.as_ref().map(|_| Arc::new(Lease));
        let backend = Backend::with_options(&name, options);
        entries.reserve_exact(1);
        entries.push(Entry {
            port: port.clone(),
            via,
            labels: labels.cloned(),
            backend: Arc::downgrade(&backend),
            lease: lease.as_ref().map(Arc::downgrade),
            build: Some(self.build),
            no_endpoints: None,
        });
        self.leases.extend(lease);
        let (earlier, is_listed) =
            (entries.len() - 1, entries.last().is_some_and(Entry::is_listed));
        self.refresh_from(earlier, service, objects);
        predecessor.inspect(|predecessor| backend.succeed(predecessor));
        if is_listed {
            self.directories_of(service).for_each(|directory| directory.add(&backend));
        }
        backend
    }

    /// Makes the health check of `upstream` use the same protocol and TLS as its requests, once those
    /// are known. `target` is the Service port of its backend.
    pub(crate) fn align_check(
        &mut self,
        upstream: &mut Upstream,
        target: &ServicePortRef,
        objects: &Objects,
    ) {
        let Some(options) = upstream.backend.options() else { return };
        let Some(check) = options.check.as_ref().map(|check| check.following(upstream)) else {
            return;
        };
        let options = BackendOptions { check: Some(Arc::new(check)), ..options.clone() };
        let mut entries =
            self.by_service.get(&target.service).into_iter().flat_map(|it| &it.entries);
        let own = entries.find(|entry| entry.backend.as_ptr() == Arc::as_ptr(&upstream.backend));
        upstream.backend =
            self.get_with(target, own.map_or(Via::Pods, |it| it.via), options, objects);
    }

    /// Every backend in use, with the port that it stands for and how that is reached.
    pub(crate) fn all(&self) -> impl Iterator<Item = (ServicePortRef, Via, Arc<Backend>)> {
        self.by_service.iter().flat_map(|(service, used)| {
            used.entries.iter().filter_map(|entry| {
                let port = ServicePortRef { service: service.clone(), port: entry.port.clone() };
                Some((port, entry.via, entry.backend.upgrade()?))
            })
        })
    }

    /// The backend of `--default-backend-service`; without the flag, one that stays empty.
    pub(crate) fn default_backend(&mut self, objects: &Objects) -> Arc<Backend> {
        match self.options.default_backend.clone() {
            Some(service) => {
                self.get(&ServicePortRef { service, port: PortRef::First }, Via::Pods, objects)
            }
            None => Arc::new(Backend::new(DEFAULT_BACKEND)),
        }
    }

    /// The Services that [`Self::get`] has been asked for since the last call. The caller must
    /// [release](Self::release) them when it drops their backends.
    pub(crate) fn hold(&mut self) -> Held {
        let mut services = std::mem::take(&mut self.taken);
        services.sort_unstable();
        services.dedup();
        for service in &services {
            self.by_service.entry(service.clone()).or_default().holders += 1;
        }
        Held { services: services.into(), _leases: std::mem::take(&mut self.leases).into() }
    }

    /// Notes that the backends so far have gone into a table.
    pub(crate) fn end_build(&mut self) {
        self.build = self.build.wrapping_add(1);
    }

    /// Marks these Services for the next [sweep](Self::sweep), which drops their unused backends.
    pub(crate) fn release(&mut self, held: &Held) {
        for service in &held.services {
            if let Some(in_use) = self.by_service.get_mut(service) {
                in_use.holders = in_use.holders.saturating_sub(1);
                self.released.insert(service.clone());
            }
        }
    }

    /// The directory of a namespace's TCP backends, or of all.
    pub(crate) fn directory(&mut self, namespace: Option<&str>) -> Arc<BackendDirectory> {
        let key = namespace.map(str::to_owned);
        if let Some(directory) = self.directories.get(&key).and_then(Weak::upgrade) {
            return directory;
        }
        let directory = Arc::<BackendDirectory>::default();
        let first = namespace.map_or_else(Name::default, |namespace| Name::new(namespace, ""));
        let services = self.by_service.range(first..);
        let services =
            services.take_while(|(it, _)| namespace.is_none_or(|own| own == it.namespace()));
        for entry in services.flat_map(|(_, it)| &it.entries).filter(|entry| entry.is_listed()) {
            entry.backend.upgrade().inspect(|backend| directory.add(backend));
        }
        self.directories.retain(|_, directory| directory.strong_count() > 0);
        self.directories.insert(key, Arc::downgrade(&directory));
        directory
    }

    /// The directories in use that list the backends of `service`.
    fn directories_of(&self, service: &Name) -> impl Iterator<Item = Arc<BackendDirectory>> {
        let keys = [None, Some(service.namespace().to_owned())];
        keys.into_iter().filter_map(|key| self.directories.get(&key)?.upgrade())
    }

    /// The Service port that each backend stands for.
    pub(crate) fn targets(&self) -> HashMap<*const Backend, ServicePortRef> {
        let entries = self
            .by_service
            .iter()
            .flat_map(|(service, it)| it.entries.iter().map(move |entry| (service, entry)));
        entries
            .map(|(service, entry)| {
                (
                    entry.backend.as_ptr(),
                    ServicePortRef { service: service.clone(), port: entry.port.clone() },
                )
            })
            .collect()
    }

    /// Why the backend of a Service port has no endpoints, if it is in use and has none.
    pub(crate) fn no_endpoints(&self, target: &ServicePortRef) -> Option<NoEndpoints> {
        self.by_service
            .get(&target.service)?
            .entries
            .iter()
            .find(|entry| entry.port == target.port)?
            .no_endpoints
    }

    /// Gives the backends of a Service their current endpoints.
    pub(crate) fn refresh(&mut self, name: &Name, objects: &Objects) {
        self.refresh_from(0, name, objects);
    }

    /// Gives the backends that select Pods of `namespace` their current endpoints.
    pub(crate) fn refresh_selected(&mut self, namespace: &str, objects: &Objects) {
        let all = self.by_service.range(Name::new(namespace, "")..);
        let selecting = all
            .take_while(|(name, _)| name.namespace() == namespace)
            .filter(|(_, it)| it.entries.iter().any(|entry| entry.labels.is_some()));
        for service in selecting.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.refresh(&service, objects);
        }
    }

    fn refresh_from(&mut self, first: usize, name: &Name, objects: &Objects) {
        let Some(InUse { entries, .. }) = self.by_service.get_mut(name) else { return };
        let service = objects.service(name);
        let external_name = service.and_then(|service| service.external_name.as_ref());
        let to_resolve = external_name.filter(|host| {
            !entries.is_empty()
                && !self.options.disable_external_names
                && egress::known_address(host).is_none()
        });
        let earlier = match to_resolve {
            Some(host) => self.external_names.insert(name.clone(), Arc::clone(host)),
            None => self.external_names.remove(name),
        };
        self.names_version += u64::from(earlier.as_ref() != to_resolve);
        let unanswered =
            self.external_names.get(name).is_some_and(|host| !self.answers.contains_key(host));
        for entry in entries.iter_mut().skip(first) {
            let Some(backend) = entry.backend.upgrade() else { continue };
            let port = (&entry.port, entry.via);
            let found =
                service.ok_or(NoEndpoints::Service).and_then(|service| match external_name {
                    Some(host) => {
                        let answers = self.answers.get(host).map_or(&[][..], Vec::as_slice);
                        external(host, service, port, answers, &self.egress, &self.options)
                    }
                    None => internal(name, service, port, objects, self.options.zone.as_deref()),
                });
            let found = match &entry.labels {
                Some(labels) => {
                    found.and_then(|all| selected(all, name.namespace(), labels, objects))
                }
                None => found,
            };
            let no_endpoints = found.as_ref().err().copied().filter(|_| !unanswered);
            // A missing Service or port is a finding, and is logged as one.
            if let Some(cause) = no_endpoints
                && no_endpoints != entry.no_endpoints
                && !matches!(cause, NoEndpoints::Service | NoEndpoints::Port)
            {
                let (backend, cause) = (backend.name(), cause.text());
                tracing::warn!("{name}: backend {backend:?} has no endpoints: {cause}");
            }
            backend.set_why_empty(no_endpoints.map(NoEndpoints::text));
            entry.no_endpoints = no_endpoints;
            backend.set_addresses(found.unwrap_or_default());
        }
    }

    /// Records the DNS answer for an external name, and updates the backends that use it.
    pub(crate) fn resolved(&mut self, host: &Arc<str>, addresses: Vec<IpAddr>, objects: &Objects) {
        self.answers.insert(Arc::clone(host), addresses);
        let users = self.external_names.iter().filter(|(_, wanted)| *wanted == host);
        for service in users.map(|(service, _)| service.clone()).collect::<Vec<_>>() {
            self.refresh(&service, objects);
        }
    }

    /// The names that DNS must be asked about.
    pub(crate) fn external_names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.external_names.values()
    }

    /// A number that changes whenever [`Self::external_names`] do.
    pub(crate) fn names_version(&self) -> u64 {
        self.names_version
    }

    /// Whether some external name has had no answer yet.
    pub(crate) fn awaits_dns(&self) -> bool {
        self.external_names().any(|host| !self.answers.contains_key(host))
    }

    /// Forgets the released backends that no table or request holds any more, and their DNS answers.
    /// Those that only requests hold are no longer probed.
    pub(crate) fn sweep(&mut self) {
        for service in std::mem::take(&mut self.released) {
            let Some(InUse { entries, holders }) = self.by_service.get_mut(&service) else {
                continue;
            };
            entries.iter_mut().for_each(Entry::retire_unless_leased);
            let gone: Vec<_> =
                entries.extract_if(.., |it| it.backend.strong_count() == 0).collect();
            let (is_held, is_empty) = (*holders > 0, entries.is_empty());
            for entry in gone {
                let name = backend_name(&service, &entry.port);
                self.directories_of(&service).for_each(|directory| directory.prune(&name));
            }
            if is_empty && self.external_names.remove(&service).is_some() {
                self.names_version += 1;
            }
            match (is_held, is_empty) {
                (true, _) => {}
                (false, true) => _ = self.by_service.remove(&service),
                // A request still has one of its backends.
                (false, false) => _ = self.released.insert(service),
            }
        }
        if std::mem::replace(&mut self.swept_version, self.names_version) != self.names_version {
            let wanted: HashSet<_> = self.external_names.values().collect();
            self.answers.retain(|host, _| wanted.contains(host));
        }
    }
}

const DEFAULT_BACKEND: &str = "upstream-default-backend";

fn backend_name(service: &Name, port: &PortRef) -> String {
    format!("{}-{}-{port}", service.namespace(), service.name())
}
