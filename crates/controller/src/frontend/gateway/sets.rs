//! Following the changes of Gateways and ListenerSets.
//!
//! A set that changes replaces only its own listeners, so its cost does not grow with the routes of
//! other sets. The whole Gateway is built again only if the set could decide a younger one's conflict.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::Builder;
use super::parent::{Gateway, SetChange};
use super::ports::Templates;
use super::references::References;
use super::route::parent_of;
use crate::frontend::Context;
use crate::objects::gateway::ListenerSetSpec;
use crate::objects::{Kind, Name, ObjectRef, Resource};

impl Builder {
    /// Adds the Gateways and sets whose listeners are made anew to `touched`, and says whether there
    /// are any.
    pub(super) fn revise_gateways(
        &mut self,
        touched: &mut HashSet<ObjectRef>,
        context: &mut Context<'_>,
    ) -> bool {
        let mut whole = self.affected(touched, Kind::Gateway);
        let mut has_changed = false;
        for (name, sets) in self.regroup_sets(touched, context) {
            if whole.contains(&name) || !self.gateways.contains_key(&name) {
                continue;
            }
            has_changed = true;
            touched.extend(sets.iter().map(|set| ObjectRef::new(Kind::ListenerSet, set)));
            if sets.iter().any(|set| self.replace_set(&name, set, context) != SetChange::Done) {
                whole.insert(name);
            } else if let Some(gateway) = self.gateways.get_mut(&name) {
                self.revised.extend(gateway.find_overlaps());
                self.revised.insert(ObjectRef::new(Kind::Gateway, &name));
            }
        }
        for name in whole {
            has_changed |= self.build_gateway(name, touched, context);
        }
        has_changed
    }

    /// The sets that are affected, under each Gateway that they name or did name.
    fn regroup_sets(
        &mut self,
        touched: &HashSet<ObjectRef>,
        context: &Context<'_>,
    ) -> BTreeMap<Name, Vec<Name>> {
        let mut by_gateway = BTreeMap::<_, Vec<_>>::new();
        for set in self.affected(touched, Kind::ListenerSet) {
            let now = watched_set(&set, context).and_then(|it| parent_of(&it));
            let earlier = self.set_parents.remove(&set).filter(|it| Some(it) != now.as_ref());
            for (parent, is_current) in [(earlier, false), (now.clone(), true)] {
                let Some(parent) = parent else { continue };
                self.sets.set(parent.clone(), &set, is_current);
                by_gateway.entry(parent).or_default().push(set.clone());
            }
            self.set_used(&ObjectRef::new(Kind::ListenerSet, &set), Vec::new());
            self.set_parents.extend(now.map(|parent| (set, parent)));
        }
        by_gateway
    }

    /// Gives the Gateway `name` the listeners that `set` has for it now.
    fn replace_set(&mut self, name: &Name, set: &Name, context: &Context<'_>) -> SetChange {
        let object = ObjectRef::new(Kind::ListenerSet, set);
        let Some((gateway, templates)) = self.gateways.get_mut(name).zip(self.templates.as_ref())
        else {
            return SetChange::NeedsRebuild;
        };
        let removal = gateway.remove_set(&object);
        let resource = watched_set(set, context)
            .filter(|_| removal == SetChange::Done && self.set_parents.get(set) == Some(name));
        let Some(resource) = resource else { return removal };
        let mut references = References::of(&object, context.objects);
        let addition = gateway.insert_set(&resource, &mut references, templates, context);
        self.set_used(&object, references.used);
        addition
    }

    /// Builds a Gateway and all its sets from nothing, and says whether it is or was ours.
    fn build_gateway(
        &mut self,
        name: Name,
        touched: &mut HashSet<ObjectRef>,
        context: &mut Context<'_>,
    ) -> bool {
        let (objects, object) = (context.objects, ObjectRef::new(Kind::Gateway, &name));
        let mut references = References::of(&object, objects);
        let mut sets: Vec<_> = (self.sets.get(&name).filter_map(|it| watched_set(it, context)))
            .map(|set| (References::of(&set.meta.object, objects), set))
            .collect();
        sets.sort_by_cached_key(|(_, set)| set.meta.age());
        let was_ours = self.gateways.remove(&name).is_some();
        let resource = objects
            .resource(object.kind, &name)
            .filter(|_| context.options.watches(name.namespace(), objects));
        let gateway = resource.and_then(|resource| {
            let templates = self.templates.get_or_insert_with(|| {
                Templates::of(&self.extensions.get(Vec::new(), false, context).profile, context)
            });
            Gateway::of(&resource, &mut sets, &mut references, templates, context)
        });
        self.set_used(&object, references.used);
        if !was_ours && gateway.is_none() {
            return false;
        }
        for (References { from, used, .. }, _) in sets {
            self.set_used(&from, used);
            touched.insert(from);
        }
        touched.insert(object);
        self.gateways.extend(gateway.map(|gateway| (name, gateway)));
        true
    }
}

fn watched_set(name: &Name, context: &Context<'_>) -> Option<Arc<Resource<ListenerSetSpec>>> {
    let set = context.objects.resource(Kind::ListenerSet, name);
    set.filter(|_| context.options.watches(name.namespace(), context.objects))
}
