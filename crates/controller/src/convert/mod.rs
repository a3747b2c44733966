//! Turning Ingresses and F5's objects into Gateway API objects, a whole host at a time.
//!
//! The objects are written from the built table, so merged hosts, canaries and settings count. Nothing
//! here decides whether they behave as the Ingresses do: the caller compares the two [`Form`]s.

mod assumed;
mod backends;
mod extension;
mod f5;
mod form;
mod host;
mod listeners;
mod manifests;
mod paths;
mod portable;
mod routes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

pub use self::form::Form;
pub use self::manifests::{distinct, to_yaml};
use crate::Options;
use crate::frontend::FrontEnds;
use crate::frontend::ingress::config::Config;
use crate::frontend::ingress::route::ACME_CHALLENGES;
use crate::inspect::audit::{Audit, Snapshot};
use crate::objects::certificate::{Certificate, NoDefaultCertificate};
use crate::objects::{Changes, Event, Ingress, Kind, Name, Object, ObjectRef, Objects, Version};
use crate::sources::manifest;

/// The name of the chart's GatewayClass and shared Gateway.
const OWN_NAME: &str = "hawsepipe";

/// What the objects may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// An `ExtensionRef` on each rule carries its annotations.
    Extended,
    /// Only the fields of the specification.
    Portable,
}

/// Why nothing can be converted.
#[derive(Debug, thiserror::Error)]
pub enum ConvertError {
    /// There is no table.
    #[error("the settings are rejected; see `hawsepipe check`")]
    Settings,
    /// No certificate could be made.
    #[error(transparent)]
    Certificate(#[from] NoDefaultCertificate),
    /// A bug: the objects that were written are not valid.
    #[error("cannot write the objects: {0}")]
    Objects(String),
}

/// One host's objects, which are yet to be compared with its Ingresses.
#[derive(Debug)]
pub struct HostDraft {
    /// Its name as Ingress rules spell it; empty for the catch-all.
    pub name: String,
    /// That name, its aliases and its `www.` twin. There are none if it is not on the usual ports,
    /// where requests are compared.
    pub names: Vec<String>,
    /// The Ingresses that name it.
    pub ingresses: Vec<Name>,
    /// F5's custom resources that name it.
    pub resources: Vec<ObjectRef>,
    /// They serve it, and none of its paths is closed.
    pub is_served: bool,
    /// Its objects, or why it has none.
    pub objects: Result<Vec<Value>, String>,
    /// What has to be done by hand.
    pub notes: Vec<String>,
}

/// Converts the Ingresses of one class, and F5's objects.
#[derive(Debug)]
pub struct Converter {
    /// The audit's objects, and stand-ins for those that it could not read.
    objects: Objects,
    /// The controller's flags, with a shared Gateway.
    options: Options,
    gateway: Name,
    self_signed: Certificate,
    front_ends: FrontEnds,
    config: Arc<Config>,
    /// The hosts and listeners of F5's objects, with the objects that name each.
    f5_units: f5::Units,
    /// What the Ingresses serve.
    pub before: Form,
    /// What was assumed, and what the controller needs.
    pub notes: Vec<String>,
}

impl Audit {
    /// A converter for each ingress class that is audited.
    pub fn converters(&self) -> Result<Vec<Converter>, ConvertError> {
        if self.report().would_not_start() {
            return Err(ConvertError::Settings);
        }
        let mut all = Vec::<Converter>::new();
        for (audited, _) in &self.builds {
            let mut converter = Converter::of(self, audited)?;
            // A custom resource without a class is in every build.
            converter
                .f5_units
                .retain(|unit, _| all.iter().all(|it| !it.f5_units.contains_key(unit)));
            all.push(converter);
        }
        Ok(all)
    }
}

impl Snapshot {
    /// Its objects.
    pub fn into_objects(self) -> Vec<(Name, Object)> {
        let applied = |event| {
            if let Event::Apply(name, object) = event { Some((name, object)) } else { None }
        };
        self.objects.into_events().into_iter().filter_map(applied).collect()
    }
}

impl Converter {
    fn of(audit: &Audit, audited: &FrontEnds) -> Result<Self, ConvertError> {
        let mut options = Options::clone(&audited.ingress.options);
        let (objects, mut notes) = assumed::complete(&audit.snapshot, audited)?;
        let self_signed = Certificate::self_signed(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let (front_ends, before) = Form::build(&objects, &options, &self_signed)?;
        let gateway = options.gateway.shared.clone().unwrap_or_else(|| {
            let of_settings = options.settings.as_ref().map(Name::namespace).filter(|it| !it.is_empty());
            let name = Name::new(options.namespace.as_deref().or(of_settings).unwrap_or(OWN_NAME), OWN_NAME);
            notes.push(format!("The controller needs --shared-gateway={name} to serve these objects on the Ingresses' ports."));
            name
        });
        options.gateway.shared = Some(gateway.clone());
        let f5_units = f5::units(&front_ends);
        let config = front_ends.ingress.config.clone().ok_or(ConvertError::Settings)?;
        Ok(Self {
            objects,
            options,
            gateway,
            self_signed,
            front_ends,
            config,
            f5_units,
            before,
            notes,
        })
    }

    /// Each host that an Ingress or one of F5's resources names, by name. Those of ACME solvers alone are left out.
    pub fn hosts(&self, dialect: Dialect) -> Vec<HostDraft> {
        let mut all = BTreeMap::<&str, BTreeSet<&Name>>::new();
        for ingress in self.ingresses() {
            for host in hosts_of(ingress) {
                all.entry(host).or_default().insert(&ingress.name);
            }
        }
        let of_ingresses =
            all.iter().map(|(name, ingresses)| host::draft(self, name, ingresses, dialect));
        let of_f5 =
            self.f5_units.iter().map(|(unit, members)| f5::draft(self, unit, members, dialect));
        let mut drafts: Vec<_> = of_ingresses.chain(of_f5).collect();
        drafts.sort_by(|a, b| a.name.cmp(&b.name));
        drafts
    }

    /// The shared Gateway and its class, unless the input has that Gateway.
    pub fn gateway(&self, dialect: Dialect) -> Vec<Value> {
        if self.objects.get(Kind::Gateway, &self.gateway).is_some() {
            return Vec::new();
        }
        let has_class = self.objects.get(Kind::GatewayClass, &Name::new("", OWN_NAME)).is_some();
        let class = (!has_class).then(|| manifests::class(&self.options.gateway.controller_name));
        class.into_iter().chain([listeners::gateway(&self.gateway, dialect)]).collect()
    }

    /// What is served once the manifests in `yaml` and the `further` objects exist, and no Ingress
    /// or resource of F5's names the `moved` hosts.
    pub fn after(
        &self,
        yaml: &str,
        further: &[(Name, Object)],
        moved: &BTreeSet<&str>,
    ) -> Result<Form, ConvertError> {
        let written =
            manifest::parse(yaml.as_bytes()).map_err(|it| ConvertError::Objects(it.cause))?;
        // A namespace selector is taken to select the Gateway's namespace.
        let own = (Name::new("", self.gateway.namespace()), Object::Namespace);
        let added = written.into_iter().chain(further.iter().cloned()).chain([own]);
        let added = added.filter(|(_, object)| object.kind() != Kind::Ingress);
        let changed = self.ingresses().filter(|it| hosts_of(it).any(|host| moved.contains(host)));
        let mut objects = self.objects.clone();
        let events = added.map(|(name, object)| Event::Apply(name, object));
        let changed = changed.map(|it| without(it, moved)).chain(f5::removals(self, moved));
        for event in events.chain(changed) {
            objects.apply(event, &mut Changes::default());
        }
        Ok(Form::build(&objects, &self.options, &self.self_signed)?.1)
    }

    fn ingresses(&self) -> impl Iterator<Item = &Ingress> {
        let ours = self.objects.ingresses().filter(|it| self.front_ends.ingress.is_ours(&it.name));
        ours.map(|it| &**it).filter(|it| !is_solver(it))
    }
}

/// Whether it only answers ACME challenges. Such an Ingress comes and goes, and holds no host.
fn is_solver(ingress: &Ingress) -> bool {
    let mut paths = ingress.rules.iter().flat_map(|rule| &rule.paths).peekable();
    paths.peek().is_some() && paths.all(|path| path.text.starts_with(ACME_CHALLENGES))
}

fn hosts_of(ingress: &Ingress) -> impl Iterator<Item = &str> {
    let is_bare = ingress.rules.is_empty() && ingress.default_service().is_some();
    ingress.rules.iter().map(|rule| &*rule.host).chain(is_bare.then_some(""))
}

/// The change that takes `hosts` out of an Ingress.
fn without(ingress: &Ingress, hosts: &BTreeSet<&str>) -> Event {
    let name = ingress.name.clone();
    let rules: Box<[_]> =
        ingress.rules.iter().filter(|it| !hosts.contains(&*it.host)).cloned().collect();
    if rules.is_empty() {
        return Event::Delete(Kind::Ingress, name);
    }
    let rest = Ingress {
        uid: ingress.uid.clone(),
        version: Version(None),
        created: ingress.created,
        class: ingress.class.clone(),
        default_backend: ingress.default_backend.clone(),
        rules,
        tls: ingress.tls.clone(),
        ..Ingress::bare(name.clone(), ingress.annotations.clone())
    };
    Event::Apply(name, Object::Ingress(Arc::new(rest)))
}
