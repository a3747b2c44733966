//! The status that a custom resource should have, and merging it into the one that it has.
//!
//! Conditions and entries of other controllers stay as and where they are, and a condition keeps its
//! `lastTransitionTime` while its status does. So a status that is right needs no write.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::allocations::PortKey;
use crate::objects::gateway::{GROUP, Reference};
use crate::objects::{AnyResource, Kind};

/// The condition of a route whose host is still served by another front end.
pub(crate) const SERVING: &str = "hawsepipe.io/Serving";

/// The types of conditions that are removed once they are no longer reported.
const OWN_TYPES: [&str; 4] =
    [SERVING, "PartiallyInvalid", "OverlappingTLSConfig", "InsecureFrontendValidationMode"];

/// The most entries that the API allows for a route's parents, and for a policy's ancestors.
const MAX_PARENTS: usize = 32;
const MAX_ANCESTORS: usize = 16;

/// One version of a resource, and what became of it.
#[derive(Debug)]
pub(crate) struct Report {
    pub(crate) resource: Arc<dyn AnyResource>,
    pub(crate) status: ResourceStatus,
}

#[derive(Debug)]
pub(crate) enum ResourceStatus {
    /// Whether a GatewayClass is accepted, and its features.
    Class(Box<Condition>, &'static [&'static str]),
    Gateway(Box<GatewayStatus>),
    ListenerSet(Box<[Condition]>, Box<[ListenerStatus]>),
    /// The entries of a route for its parents that are ours. Thousands may be due at once, so routes
    /// share equal ones.
    Parents(Arc<[Entry]>),
    /// The entries of a policy for its Gateways.
    Ancestors(Box<[Entry]>),
}

/// What a route or a policy has to say about one Gateway or ListenerSet.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub(crate) parent: Reference,
    pub(crate) conditions: Vec<Condition>,
}

impl Entry {
    /// The parent as the route spells it, with the API's defaults.
    fn parent_json(&self) -> Value {
        let Reference { group, kind, namespace, name, section_name, port } = &self.parent;
        without_nulls(json!({
            "group": group.as_deref().unwrap_or(GROUP),
            "kind": kind.as_deref().unwrap_or("Gateway"),
            "namespace": namespace,
            "name": name,
            "sectionName": section_name,
            "port": port,
        }))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Condition {
    pub(crate) kind: &'static str,
    pub(crate) holds: bool,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

#[derive(Debug)]
pub(crate) struct GatewayStatus {
    pub(crate) conditions: Vec<Condition>,
    /// It holds only if the Gateway also gets what it `needs`.
    pub(crate) programmed: Condition,
    pub(crate) listeners: Vec<ListenerStatus>,
    pub(crate) attached_sets: usize,
    pub(crate) needs: Needs,
}

#[derive(Debug)]
pub(crate) struct ListenerStatus {
    pub(crate) name: String,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) routes: usize,
    pub(crate) conditions: Vec<Condition>,
}

/// What the leader must give a Gateway.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Needs {
    /// It is not served. It keeps what it has, so that a mistake in its spec costs no address.
    Nothing,
    IngressAddresses,
    /// Addresses from the pool; `None` stands for any.
    Addresses(Vec<Option<IpAddr>>),
    Service(ServiceNeeds),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ServiceNeeds {
    pub(crate) class: String,
    /// Its ports, each with the private port that is open for it, if one is.
    pub(crate) ports: BTreeMap<PortKey, Option<u16>>,
    /// The TCP ports that are reached over UDP too, at the same private port.
    pub(crate) http3_ports: Vec<u16>,
    /// Some port has no private port yet.
    pub(crate) is_pending: bool,
    pub(crate) address: Option<IpAddr>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
}

/// A Gateway's addresses, or the `Programmed` condition that says why it has none.
pub(super) type Addresses = Result<Vec<String>, Condition>;

impl Condition {
    /// The condition that all is well in this respect.
    pub(crate) fn holding(kind: &'static str) -> Self {
        Self { kind, holds: true, reason: kind, message: String::new() }
    }

    pub(super) fn not_programmed(reason: &'static str, message: impl Into<String>) -> Self {
        Self { kind: "Programmed", holds: false, reason, message: message.into() }
    }
}

/// What all conditions of one write share.
pub(super) struct Stamp<'a> {
    pub(super) controller: &'a str,
    pub(super) generation: i64,
    pub(super) now: String,
}

impl ResourceStatus {
    /// The fields to write: none if the `current` status is right, and otherwise all of ours.
    pub(super) fn changes(
        &self,
        current: &Value,
        addresses: &Addresses,
        stamp: &Stamp<'_>,
    ) -> Map<String, Value> {
        let earlier = |field| items(current, field);
        let fields = match self {
            Self::Class(accepted, features) => vec![
                ("conditions", stamp.conditions([&**accepted], earlier("conditions"))),
                ("supportedFeatures", features.iter().map(|name| json!({"name": name})).collect()),
            ],
            Self::Gateway(status) => {
                let programmed = match addresses {
                    Err(lacking)
                        if status.programmed.holds || status.programmed.reason == "Pending" =>
                    {
                        lacking
                    }
                    _ => &status.programmed,
                };
                let address = |value: &String| json!({"type": if value.parse::<IpAddr>().is_ok() { "IPAddress" } else { "Hostname" }, "value": value});
                vec![
                    ("addresses", addresses.iter().flatten().take(16).map(address).collect()),
                    (
                        "conditions",
                        stamp.conditions(
                            status.conditions.iter().chain([programmed]),
                            earlier("conditions"),
                        ),
                    ),
                    ("listeners", stamp.listeners(&status.listeners, earlier("listeners"))),
                    ("attachedListenerSets", status.attached_sets.into()),
                ]
            }
            Self::ListenerSet(conditions, listeners) => vec![
                ("conditions", stamp.conditions(conditions, earlier("conditions"))),
                ("listeners", stamp.listeners(listeners, earlier("listeners"))),
            ],
            Self::Parents(own) => {
                vec![("parents", stamp.entries("parentRef", own, earlier("parents"), MAX_PARENTS))]
            }
            Self::Ancestors(own) => vec![(
                "ancestors",
                stamp.entries("ancestorRef", own, earlier("ancestors"), MAX_ANCESTORS),
            )],
        };
        // A field that is absent counts as empty. Older CRDs drop a count that they do not know.
        let is_empty = |value: &Value| *value == json!([]) || *value == 0;
        let differs = |(field, value): &(&str, Value)| {
            current.get(field).map_or(!is_empty(value), |now| now != value)
        };
        let is_due = fields.iter().any(differs);
        fields
            .into_iter()
            .filter(|_| is_due)
            .map(|(field, value)| (field.to_owned(), value))
            .collect()
    }
}

/// `object` without its fields that are null.
pub(super) fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

fn items<'a>(object: &'a Value, field: &str) -> &'a [Value] {
    object.get(field).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object.get(field).and_then(Value::as_str).unwrap_or_default()
}

/// `earlier` with each item replaced by the one of `own` that `is_same`, and the rest of `own` after
/// them. Items without a successor stay unless they are `is_own`.
fn merged<T>(
    mut own: Vec<T>,
    earlier: &[Value],
    is_same: impl Fn(&T, &Value) -> bool,
    is_own: impl Fn(&Value) -> bool,
    write: impl Fn(T, &Value) -> Value,
) -> Vec<Value> {
    let mut all = Vec::new();
    for item in earlier {
        match own.iter().position(|it| is_same(it, item)) {
            Some(position) => all.push(write(own.remove(position), item)),
            None if is_own(item) => {}
            None => all.push(item.clone()),
        }
    }
    all.extend(own.into_iter().map(|it| write(it, &Value::Null)));
    all
}

impl Stamp<'_> {
    fn conditions<'c>(
        &self,
        own: impl IntoIterator<Item = &'c Condition>,
        earlier: &[Value],
    ) -> Value {
        let write = |it: &Condition, earlier: &Value| {
            let status = if it.holds { "True" } else { "False" };
            // The CRDs' placeholders have no generation, and the time 0.
            let is_unchanged =
                text(earlier, "status") == status && earlier.get("observedGeneration").is_some();
            json!({
                "type": it.kind,
                "status": status,
                "reason": it.reason,
                "message": it.message,
                "observedGeneration": self.generation,
                "lastTransitionTime": if is_unchanged { text(earlier, "lastTransitionTime") } else { &self.now },
            })
        };
        let is_same = |it: &&Condition, earlier: &Value| it.kind == text(earlier, "type");
        merged(
            own.into_iter().collect(),
            earlier,
            is_same,
            |it| OWN_TYPES.contains(&text(it, "type")),
            write,
        )
        .into()
    }

    fn listeners(&self, own: &[ListenerStatus], earlier: &[Value]) -> Value {
        let write = |it: &ListenerStatus| {
            let earlier = earlier.iter().find(|earlier| text(earlier, "name") == it.name);
            json!({
                "name": it.name,
                "supportedKinds": it.kinds.iter().map(|kind| json!({"group": GROUP, "kind": kind.name()})).collect::<Vec<_>>(),
                "attachedRoutes": it.routes,
                "conditions": self.conditions(&it.conditions, earlier.map_or(&[], |it| items(it, "conditions"))),
            })
        };
        own.iter().map(write).collect()
    }

    /// A list that controllers share. If it is full, entries of ours are left out.
    fn entries(&self, key: &str, own: &[Entry], earlier: &[Value], limit: usize) -> Value {
        let is_own = |it: &Value| text(it, "controllerName") == self.controller;
        let room = limit.saturating_sub(earlier.iter().filter(|it| !is_own(it)).count());
        let is_same =
            |it: &(Value, _), earlier: &Value| is_own(earlier) && earlier.get(key) == Some(&it.0);
        let write = |(reference, conditions): (Value, &[Condition]), earlier: &Value| {
            let conditions = self.conditions(conditions, items(earlier, "conditions"));
            json!({key: reference, "controllerName": self.controller, "conditions": conditions})
        };
        let own = own.iter().take(room).map(|it| (it.parent_json(), &*it.conditions));
        merged(own.collect(), earlier, is_same, is_own, write).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(parents: &[&str], current: &Value, now: &str) -> Value {
        let entry = |name: &&str| Entry {
            parent: serde_json::from_value(json!({"name": name})).unwrap(),
            conditions: vec![Condition::holding("Accepted")],
        };
        let stamp = Stamp { controller: "ours", generation: 2, now: now.into() };
        ResourceStatus::Parents(parents.iter().map(entry).collect())
            .changes(current, &Ok(Vec::new()), &stamp)
            .into()
    }

    #[test]
    fn a_status_that_is_right_is_not_written_again() {
        let written = changes(&["a", "b"], &Value::Null, "noon");
        assert_eq!(written["parents"].as_array().unwrap().len(), 2);
        assert_eq!(changes(&["b", "a"], &written, "night"), json!({}));
        assert_eq!(changes(&[], &Value::Null, "night"), json!({}));
    }

    #[test]
    fn only_our_entries_and_conditions_are_replaced() {
        let theirs =
            json!({"parentRef": {"name": "a"}, "controllerName": "theirs", "conditions": []});
        let added = json!({"type": "example.test/Checked", "status": "True"});
        let accepted = json!({"type": "Accepted", "status": "True", "observedGeneration": 1, "lastTransitionTime": "noon"});
        let ours = |name| json!({"parentRef": {"group": GROUP, "kind": "Gateway", "name": name}, "controllerName": "ours", "conditions": [added, accepted, {"type": SERVING}]});
        let written =
            changes(&["a"], &json!({"parents": [ours("gone"), theirs, ours("a")]}), "night");
        let [first, second] = &written["parents"].as_array().unwrap()[..] else {
            panic!("{written}")
        };
        assert_eq!(*first, theirs);
        let [kept, renewed] = &second["conditions"].as_array().unwrap()[..] else {
            panic!("{second}")
        };
        assert_eq!(*kept, added);
        assert_eq!(
            (&renewed["observedGeneration"], &renewed["lastTransitionTime"]),
            (&json!(2), &json!("noon"))
        );
    }
}
