//! Converting hosts and judging the result. The JSON is a stable interface: fields may be added, but
//! none changed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use hawsepipe_controller::convert::{Converter, Dialect, HostDraft, distinct, to_yaml};
use hawsepipe_controller::objects::{Name, Object};
use hawsepipe_routing::table::VirtualHost;
use serde::Serialize;
use serde_json::Value;

use crate::comparison::access_log::{AccessLog, MAX_PER_NAME};
use crate::comparison::{Compared, Comparison, Difference};

/// What is asked for.
pub(crate) struct Task {
    pub(crate) dialect: Dialect,
    /// The hosts to convert, with `_` for the catch-all; all if there are none.
    pub(crate) hosts: Vec<String>,
    /// The objects to compare with, in place of writing any.
    pub(crate) given: Option<Vec<(Name, Object)>>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Report {
    pub(crate) hosts: Vec<HostReport>,
    /// The hosts that stay with their Ingresses, and would change all the same.
    pub(crate) side_effects: Vec<SideEffect>,
    /// The objects of the hosts that are not refused.
    objects: Vec<Value>,
    /// A value for the setting `hostname-delegations` that keeps each of those hosts to its namespaces.
    hostname_delegations: String,
    pub(crate) notes: Vec<String>,
    pub(crate) summary: Summary,
}

#[derive(Debug, Serialize)]
pub(crate) struct HostReport {
    /// As Ingress rules spell it; `_` for the catch-all.
    pub(crate) host: String,
    pub(crate) verdict: Verdict,
    /// Its Ingresses serve it, and none of its paths is closed.
    pub(crate) served: bool,
    pub(crate) ingresses: Vec<String>,
    /// F5's custom resources that name it, as `KIND NAMESPACE/NAME`.
    pub(crate) resources: Vec<String>,
    /// Why it is refused.
    pub(crate) reason: Option<String>,
    /// How many requests were compared.
    pub(crate) requests: usize,
    pub(crate) differences: Vec<Difference>,
    pub(crate) notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct SideEffect {
    pub(crate) host: String,
    pub(crate) differences: Vec<Difference>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Verdict {
    Same,
    Different,
    Refused,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Summary {
    pub(crate) same: usize,
    pub(crate) different: usize,
    pub(crate) refused: usize,
}

/// The hosts of one ingress class that are to be converted.
pub(crate) struct Class {
    pub(crate) converter: Converter,
    pub(crate) drafts: Vec<HostDraft>,
    /// Its other hosts.
    others: Vec<HostDraft>,
}

fn shown_name(draft: &HostDraft) -> &str {
    if draft.name.is_empty() { VirtualHost::CATCH_ALL } else { &draft.name }
}

impl Task {
    /// Writes the objects of the hosts that are asked for.
    pub(crate) fn draft(&self, converters: Vec<Converter>) -> anyhow::Result<Vec<Class>> {
        let (mut classes, mut seen) = (Vec::new(), BTreeSet::new());
        for converter in converters {
            let is_wanted = |it: &HostDraft| {
                self.hosts.is_empty() || self.hosts.iter().any(|name| name == shown_name(it))
            };
            let (mut drafts, others): (Vec<_>, _) =
                converter.hosts(self.dialect).into_iter().partition(is_wanted);
            for draft in &mut drafts {
                if !seen.insert(shown_name(draft).to_owned()) {
                    draft.objects = Err(
                        "another ingress class has it too, and a Gateway can have it only once"
                            .into(),
                    );
                } else if self.given.is_some() && draft.is_served && !draft.names.is_empty() {
                    draft.objects = Ok(Vec::new());
                }
            }
            classes.push(Class { converter, drafts, others });
        }
        for name in &self.hosts {
            ensure!(
                seen.contains(name),
                "no Ingress or VirtualServer of the controller's class has the host {name:?}"
            );
        }
        Ok(classes)
    }

    /// Compares each host's two forms.
    pub(crate) fn judge(
        &self,
        classes: Vec<Class>,
        log: Option<&AccessLog>,
    ) -> anyhow::Result<Report> {
        let (mut report, mut delegations) = (Report::default(), BTreeMap::new());
        for mut class in classes {
            let mut results = self.compare(&mut class, log, &mut report.side_effects)?;
            let Class { converter, drafts, .. } = class;
            if self.given.is_none() && drafts.iter().any(|it| it.objects.is_ok()) {
                report.objects.extend(converter.gateway(self.dialect));
            }
            for draft in drafts {
                report
                    .hosts
                    .push(HostReport::of(&draft, results.remove(&draft.name).unwrap_or_default()));
                let Ok(objects) = draft.objects else { continue };
                report.objects.extend(objects);
                let namespaces = Vec::from_iter(
                    draft
                        .ingresses
                        .iter()
                        .chain(draft.resources.iter().map(|it| &it.name))
                        .map(Name::namespace)
                        .collect::<BTreeSet<_>>(),
                )
                .join("+");
                let names = draft.names.iter().filter(|it| !it.is_empty());
                delegations
                    .extend(names.map(|name| (name.clone(), format!("{name}={namespaces}"))));
            }
            let new_notes: Vec<_> =
                converter.notes.into_iter().filter(|it| !report.notes.contains(it)).collect();
            report.notes.extend(new_notes);
        }
        if let Some(AccessLog { lines: (used, all), is_cut, .. }) = log {
            let cut = is_cut.then(|| {
                format!(
                    " Of a host's distinct requests, only the first {MAX_PER_NAME} were compared."
                )
            });
            report.notes.push(format!(
                "{used} of the access log's {all} lines have a request for one of these hosts.{}",
                cut.unwrap_or_default()
            ));
        }
        report.objects = distinct(&report.objects).into_iter().cloned().collect();
        report.hostname_delegations = delegations.into_values().collect::<Vec<_>>().join(", ");
        let count = |verdict| report.hosts.iter().filter(|it| it.verdict == verdict).count();
        report.summary = Summary {
            same: count(Verdict::Same),
            different: count(Verdict::Different),
            refused: count(Verdict::Refused),
        };
        Ok(report)
    }

    /// Compares the hosts, and refuses each whose routes would be closed or would lose a guard. A
    /// refused host stays with its Ingresses, which can affect the others, so they are compared again.
    fn compare(
        &self,
        class: &mut Class,
        log: Option<&AccessLog>,
        side_effects: &mut Vec<SideEffect>,
    ) -> anyhow::Result<BTreeMap<String, Compared>> {
        let Class { converter, drafts, others } = class;
        let (gateway, mut results) = (converter.gateway(self.dialect), BTreeMap::new());
        loop {
            let objects =
                gateway.iter().chain(drafts.iter().flat_map(|it| it.objects.iter().flatten()));
            let moved = drafts.iter().filter(|it| it.objects.is_ok()).map(|it| &*it.name).collect();
            let after = converter.after(
                &to_yaml(&distinct(objects))?,
                self.given.as_deref().unwrap_or_default(),
                &moved,
            )?;
            let (mut comparison, mut is_settled) =
                (Comparison::new(&converter.before, &after)?, true);
            for draft in drafts.iter_mut().filter(|it| it.objects.is_ok()) {
                if let Some(cause) = draft.objects.as_ref().ok().and_then(|it| after.closure(it)) {
                    (draft.objects, is_settled) =
                        (Err(format!("its routes would be closed, since {cause}")), false);
                    continue;
                }
                let logged = log.map(|it| it.probes(&draft.names)).unwrap_or_default();
                let compared = comparison.host(&draft.names, logged)?;
                if compared.differences.iter().any(|it| it.drops_guard) {
                    (draft.objects, is_settled) =
                        (Err("a guard would be dropped or changed".into()), false);
                }
                results.insert(draft.name.clone(), compared);
            }
            if is_settled {
                let staying = drafts.iter().filter(|it| it.objects.is_err()).chain(&*others);
                for host in staying.filter(|it| it.is_served) {
                    let differences = comparison.bystander(&host.names)?;
                    let host = shown_name(host).to_owned();
                    side_effects.extend(
                        (!differences.is_empty()).then_some(SideEffect { host, differences }),
                    );
                }
                return Ok(results);
            }
        }
    }
}

impl HostReport {
    fn of(draft: &HostDraft, compared: Compared) -> Self {
        let unreached = compared
            .unreached
            .iter()
            .map(|path| format!("No request reached the path {path:?}, so it was not compared."));
        Self {
            host: shown_name(draft).to_owned(),
            verdict: match &draft.objects {
                Err(_) => Verdict::Refused,
                Ok(_) if compared.differences.is_empty() => Verdict::Same,
                Ok(_) => Verdict::Different,
            },
            served: draft.is_served,
            ingresses: draft.ingresses.iter().map(Name::to_string).collect(),
            resources: draft
                .resources
                .iter()
                .map(|it| format!("{} {}", it.kind.name(), it.name))
                .collect(),
            reason: draft.objects.as_ref().err().cloned(),
            requests: compared.requests,
            notes: draft.notes.iter().cloned().chain(unreached).collect(),
            differences: compared.differences,
        }
    }
}

impl Report {
    /// The objects, as a file for `kubectl apply`.
    pub(crate) fn yaml(&self) -> anyhow::Result<String> {
        let comment = match &*self.hostname_delegations {
            delegations if delegations.is_empty() || self.objects.is_empty() => String::new(),
            delegations => format!(
                "# To keep each host to its namespaces, add this to the controller's settings:\n#   hostname-delegations: {delegations:?}\n"
            ),
        };
        Ok(comment + &to_yaml(&Vec::from_iter(&self.objects))?)
    }
}
