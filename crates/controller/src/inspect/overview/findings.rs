//! The status page's list of findings, and the findings that stand beside a row of another list.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::Overview;
use crate::inspect::inspection::Inspection;
use crate::inspect::report::Remark;
use crate::inspect::resources;
use crate::objects::{Kind, Name, ObjectRef};
use crate::{Finding, Severity};

/// The findings beside one row. The list of findings has the rest.
const BESIDE_A_ROW: usize = 3;

/// Each finding once, the gravest first.
pub(super) struct FindingIndex<'a> {
    all: Vec<&'a Finding>,
    /// Without notes, which would crowd the rows.
    by_object: HashMap<(Kind, &'a Name), Vec<&'a Finding>>,
}

impl<'a> FindingIndex<'a> {
    pub(super) fn new(inspection: &'a Inspection<'a>) -> Self {
        let (mut all, mut seen) = (inspection.findings.clone(), HashSet::default());
        all.retain(|finding| seen.insert(*finding));
        all.sort_by_key(|it| (Reverse(it.severity), &it.object.name, &it.field, &it.value));
        let mut by_object = HashMap::<_, Vec<_>>::default();
        for &finding in all.iter().filter(|it| it.severity > Severity::Note) {
            by_object.entry((finding.object.kind, &finding.object.name)).or_default().push(finding);
        }
        Self { all, by_object }
    }

    /// The findings about an object, except notes.
    pub(super) fn about<'b>(&'b self, kind: Kind, name: &'b Name) -> &'b [&'b Finding] {
        let by_object: &'b HashMap<(Kind, &'b Name), Vec<&'b Finding>> = &self.by_object;
        by_object.get(&(kind, name)).map_or(&[], Vec::as_slice)
    }

    /// The findings that are about the Secret `name`, or about a reference to it.
    pub(super) fn naming_secret<'b>(&'b self, name: &'b Name) -> impl Iterator<Item = &'b Finding> {
        self.all.iter().copied().filter(move |it| {
            let is_reference = it.value == name.as_str()
                || (it.value == name.name() && it.object.name.namespace() == name.namespace());
            (it.object.kind == Kind::Secret && it.object.name == *name)
                || (is_reference && is_about_secret(it))
        })
    }
}

/// Whether the finding's field holds the name of a Secret. Ingresses often give a Secret and a
/// Service the same name.
pub(super) fn is_about_secret(finding: &Finding) -> bool {
    ["secret", "certificate"].iter().any(|word| finding.field.contains(word))
}

/// The first of the findings that stand beside a row, and their number.
pub(super) fn beside<'a>(findings: impl Iterator<Item = &'a Finding>) -> Value {
    let all: Vec<_> = findings.collect();
    let rows: Value = all.iter().take(BESIDE_A_ROW).map(|finding| row(finding)).collect();
    json!({"count": all.len(), "rows": rows})
}

fn row(finding: &Finding) -> Value {
    json!({
        "kind": format!("{:?}", finding.object.kind),
        "object": finding.object.name.as_str(),
        "finding": Remark::of(finding),
    })
}

impl Overview<'_> {
    /// The findings in the row of one of `object`'s rules. All are shown in its first row, which adds
    /// it to `seen`. Those that close a rule are repeated in the row of each closed rule.
    pub(super) fn findings_beside_rule(
        &self,
        object: &ObjectRef,
        is_closed: bool,
        seen: &mut HashSet<ObjectRef>,
    ) -> Value {
        let is_first = seen.insert(object.clone());
        let all = self.findings.about(object.kind, &object.name).iter().copied();
        beside(all.filter(|it| is_first || (is_closed && it.severity >= Severity::Closed)))
    }

    pub(super) fn findings(&self) -> Value {
        // A rejected object may have no route, and must still be found by its hosts.
        let host_names = |object: &ObjectRef| {
            let ingress = self.inspection.objects.ingress(&object.name);
            let rules =
                ingress.iter().filter(|_| object.kind == Kind::Ingress).flat_map(|it| &it.rules);
            let of_resource = resources::host_names(self.inspection.objects, object);
            let all: Vec<_> = rules
                .map(|rule| &*rule.host)
                .chain(of_resource.iter().map(String::as_str))
                .collect();
            self.search.relevant(&all).into_iter().map(str::to_owned).collect::<Vec<_>>()
        };
        let mut known = HashMap::default();
        let mut rank = |finding: &Finding| {
            let object = &finding.object;
            let names = &*known.entry(object.clone()).or_insert_with(|| host_names(object));
            self.search.rank_by_names(names.iter().map(String::as_str), || {
                format!("{:?} {:?} {finding} {}", finding.severity, object.kind, names.join(" "))
            })
        };
        let all = self.findings.all.iter();
        let mut found: Vec<_> = all.filter_map(|&it| Some((rank(it)?, it))).collect();
        found.sort_by_key(|(rank, _)| *rank);
        self.list("findings", &found, |(_, it)| it.severity >= Severity::Closed, |(_, it)| row(it))
    }
}
