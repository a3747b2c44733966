//! The latest version of every object.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{
    ConfigMap, EndpointSlice, Ingress, IngressClass, Kind, Name, Object, ObjectRef, Pod, Resource,
    Secret, Service, Spec, spelling,
};

/// A change that a source reports.
#[derive(Debug, Clone)]
pub enum Event {
    /// An object was created or changed.
    Apply(Name, Object),
    /// An object is gone.
    Delete(Kind, Name),
    /// These are all objects of a kind.
    Replace(Kind, Vec<(Name, Object)>),
    /// RBAC forbids listing this kind.
    Forbidden(Kind),
}

/// What some events have changed.
#[derive(Debug, Default)]
pub struct Changes {
    /// The Ingresses that came, changed or went.
    pub ingress_names: HashSet<Name>,
    /// Whether an IngressClass or a Namespace changed, which may change which Ingresses are served.
    pub selection: bool,
    /// The Secrets and ConfigMaps that changed. One causes a build only if something reads it.
    pub data: HashSet<ObjectRef>,
    /// The Ingresses whose status changed.
    pub statuses: HashSet<Name>,
    /// The Services whose ports or endpoints changed.
    pub services: HashSet<Name>,
    /// Those of them that came, went or changed themselves, and not only in their endpoints.
    pub service_specs: HashSet<Name>,
    /// The namespaces in which a Pod came, changed or went.
    pub pod_namespaces: HashSet<String>,
    /// The custom resources, and the labels of namespaces, that came, changed or went.
    pub resources: HashSet<ObjectRef>,
    /// The custom resources that have a new version with the same spec.
    pub resource_statuses: HashSet<ObjectRef>,
    /// Whether RBAC has begun or ceased to forbid listing a kind other than IngressClass.
    pub permissions: bool,
}

impl Changes {
    fn note_permission(&mut self, kind: Kind) {
        if kind == Kind::IngressClass {
            self.selection = true;
        } else {
            self.permissions = true;
        }
    }
}

/// The latest version of every object.
#[derive(Debug, Default, Clone)]
pub struct Objects {
    all: BTreeMap<(Kind, Name), Object>,
    slices_by_service: HashMap<Name, Vec<Name>>,
    forbidden: BTreeSet<Kind>,
}

macro_rules! getters {
    ($($getter:ident -> $kind:ident,)*) => {$(
        #[doc = concat!("The `", stringify!($kind), "` of this name.")]
        pub fn $getter(&self, name: &Name) -> Option<&Arc<$kind>> {
            match self.get(Kind::$kind, name)? {
                Object::$kind(object) => Some(object),
                _ => None,
            }
        }
    )*};
}

impl Objects {
    /// Takes in an event, and adds what it changed to `changes`.
    pub fn apply(&mut self, event: Event, changes: &mut Changes) {
        match event {
            Event::Apply(name, object) => self.set(object.kind(), name, Some(object), changes),
            Event::Delete(kind, name) => self.set(kind, name, None, changes),
            Event::Replace(kind, objects) => {
                if self.forbidden.remove(&kind) {
                    changes.note_permission(kind);
                }
                let kept: HashSet<_> = objects.iter().map(|(name, _)| name).collect();
                let names = self.of_kind(kind).map(|(name, _)| name);
                let gone: Vec<_> = names.filter(|name| !kept.contains(name)).cloned().collect();
                for name in gone {
                    self.set(kind, name, None, changes);
                }
                for (name, object) in objects {
                    self.set(kind, name, Some(object), changes);
                }
            }
            Event::Forbidden(kind) => {
                if self.forbidden.insert(kind) {
                    changes.note_permission(kind);
                }
            }
        }
    }

    fn set(&mut self, kind: Kind, name: Name, new: Option<Object>, changes: &mut Changes) {
        if self.get(kind, &name) == new.as_ref() {
            match (self.get(kind, &name), &new) {
                (Some(Object::Ingress(old)), Some(Object::Ingress(new))) => {
                    changes.statuses.extend(old.status.follow(&new.status).then(|| name.clone()));
                }
                (Some(Object::Resource(old)), Some(Object::Resource(new))) => {
                    let has_changed = old.meta().observed.follow(&new.meta().observed);
                    changes
                        .resource_statuses
                        .extend(has_changed.then(|| ObjectRef::new(kind, &name)));
                }
                _ => {}
            }
            return;
        }
        // A resource has its own copy of its name, which the key then shares.
        let name = match &new {
            Some(Object::Resource(it)) if it.meta().object.name == name => {
                it.meta().object.name.clone()
            }
            _ => name,
        };
        match kind {
            Kind::Ingress => _ = changes.ingress_names.insert(name.clone()),
            Kind::IngressClass | Kind::Namespace => changes.selection = true,
            Kind::Secret | Kind::ConfigMap => _ = changes.data.insert(ObjectRef::new(kind, &name)),
            Kind::Service => {
                changes.services.insert(name.clone());
                changes.service_specs.insert(name.clone());
            }
            Kind::Pod => _ = changes.pod_namespaces.insert(name.namespace().to_owned()),
            Kind::EndpointSlice => self.index_slice(&name, new.as_ref(), changes),
            _ => _ = changes.resources.insert(ObjectRef::new(kind, &name)),
        }
        match new {
            Some(object) => self.all.insert((kind, name), object),
            None => self.all.remove(&(kind, name)),
        };
    }

    fn index_slice(&mut self, name: &Name, new: Option<&Object>, changes: &mut Changes) {
        if let Some(service) = self.slice(name).and_then(|old| old.service.clone()) {
            let slices = self.slices_by_service.entry(service.clone()).or_default();
            if let Ok(place) = slices.binary_search(name) {
                slices.remove(place);
            }
            if slices.is_empty() {
                self.slices_by_service.remove(&service);
            }
            changes.services.insert(service);
        }
        if let Some(Object::EndpointSlice(slice)) = new
            && let Some(service) = &slice.service
        {
            let slices = self.slices_by_service.entry(service.clone()).or_default();
            // Most Services never have a second slice, so no spare capacity is allocated.
            slices.reserve_exact(usize::from(slices.is_empty()));
            slices.insert(slices.partition_point(|other| other < name), name.clone());
            changes.services.insert(service.clone());
        }
    }

    /// The object of this kind and name.
    pub fn get(&self, kind: Kind, name: &Name) -> Option<&Object> {
        self.all.get(&(kind, name.clone()))
    }

    /// `name` as the store has it, if it does, so that keeping it takes no further memory.
    pub(crate) fn shared_name(&self, kind: Kind, name: Name) -> Name {
        let key = (kind, name);
        self.all.get_key_value(&key).map_or(key.1, |((_, own), _)| own.clone())
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&Name, &Object)> {
        let from_first = self.all.range((kind, Name::default())..);
        from_first
            .take_while(move |((found, _), _)| *found == kind)
            .map(|((_, name), object)| (name, object))
    }

    /// The names of this kind and namespace that sort next to `name`, of which it may be a
    /// misspelling.
    pub(crate) fn names_around(&self, kind: Kind, name: &Name) -> Vec<&str> {
        let key = (kind, name.clone());
        let before = self.all.range(..&key).rev().take(spelling::NEIGHBOURS);
        let after = self.all.range(&key..).take(spelling::NEIGHBOURS);
        let keys = before.chain(after).map(|(key, _)| key);
        let siblings = keys.filter(|it| it.0 == kind && it.1.namespace() == name.namespace());
        siblings.map(|(_, sibling)| sibling.name()).collect()
    }

    /// The names of all IngressClasses.
    pub(crate) fn class_names(&self) -> impl Iterator<Item = &str> {
        self.of_kind(Kind::IngressClass).map(|(name, _)| name.name())
    }

    getters! {
        ingress -> Ingress,
        class -> IngressClass,
        service -> Service,
        slice -> EndpointSlice,
        secret -> Secret,
        config_map -> ConfigMap,
        pod -> Pod,
    }

    /// The custom resource of this kind and name, whose spec is `S`.
    pub(crate) fn resource<S: Spec>(&self, kind: Kind, name: &Name) -> Option<Arc<Resource<S>>> {
        let Object::Resource(resource) = self.get(kind, name)? else { return None };
        (Arc::clone(resource) as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// The names of all objects of a kind, in order.
    pub(crate) fn names(&self, kind: Kind) -> impl Iterator<Item = &Name> {
        self.of_kind(kind).map(|(name, _)| name)
    }

    /// The names of the objects of a kind in one namespace.
    pub(crate) fn names_in(&self, kind: Kind, namespace: &str) -> impl Iterator<Item = &Name> {
        let keys = self.all.range((kind, Name::new(namespace, ""))..).map(|(key, _)| key);
        keys.take_while(move |it| it.0 == kind && it.1.namespace() == namespace).map(|it| &it.1)
    }

    /// All Ingresses, by name.
    pub fn ingresses(&self) -> impl Iterator<Item = &Arc<Ingress>> {
        self.of_kind(Kind::Ingress).filter_map(|(_, object)| match object {
            Object::Ingress(ingress) => Some(ingress),
            _ => None,
        })
    }

    /// The Pods of a namespace, by name.
    pub(crate) fn pods_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.names_in(Kind::Pod, namespace).filter_map(|name| self.pod(name))
    }

    /// Whether any object cannot be served without knowing Pods.
    pub(crate) fn need_pods(&self) -> bool {
        self.all.values().any(Object::needs_pods)
    }

    /// The EndpointSlices of a Service.
    pub fn slices_of(&self, service: &Name) -> impl Iterator<Item = &Arc<EndpointSlice>> {
        self.slices_by_service
            .get(service)
            .into_iter()
            .flatten()
            .filter_map(|name| self.slice(name))
    }

    /// The events that would give an empty store this content.
    pub fn into_events(self) -> Vec<Event> {
        let objects = self.all.into_iter().map(|((_, name), object)| Event::Apply(name, object));
        objects.chain(self.forbidden.into_iter().map(Event::Forbidden)).collect()
    }

    /// Whether RBAC forbids listing this kind.
    pub fn is_forbidden(&self, kind: Kind) -> bool {
        self.forbidden.contains(&kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_refusal_is_no_change() {
        let mut objects = Objects::default();
        let refusal = || Event::Forbidden(Kind::Pod);
        let events = [refusal(), refusal(), Event::Replace(Kind::Pod, Vec::new()), refusal()];
        let noted = events.map(|event| {
            let mut changes = Changes::default();
            objects.apply(event, &mut changes);
            changes.permissions
        });
        assert_eq!(noted, [true, false, true, true]);
    }
}
