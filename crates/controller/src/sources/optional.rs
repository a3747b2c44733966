//! Following the kinds that a cluster may lack, or that RBAC may withhold: custom resources, and the
//! labels of namespaces. Such a kind counts as empty, and is looked for again and again.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use kube::Client;
use kube::api::ListParams;
use tokio::sync::watch;
use tokio::time::sleep;

use super::collection::{Collection, Keep, REQUEST_TIMEOUT, within};
use super::feed::{Change, FORBIDDEN_PAUSE, Feed, Withheld};
use crate::Options;
use crate::objects::{Definition, Kind, Lean, Name, Object, f5, gateway};

/// How often the API server is asked whether it has an API group, while a kind is missing.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(5);
/// CRDs are mostly installed together. A kind that is still missing after this many tries is tried
/// that many times less often.
const EAGER_TRIES: u32 = 6;

/// Starts a feed for each optional kind, and gives those kinds. `feed` makes one for a collection.
pub(super) fn start_all(
    client: &Client,
    options: &Options,
    feed: impl Fn(Kind, Collection) -> Feed,
) -> Vec<Kind> {
    let mut groups = HashMap::default();
    let mut presence =
        |group| groups.entry(group).or_insert_with(|| discover(client.clone(), group)).clone();
    let at = |path| Collection::at(client, path, ListParams::default());
    let namespace = options.namespace.as_deref();
    let wanted =
        || Definition::all().filter(|it| it.group != f5::GROUP || options.f5.custom_resources);
    for it in wanted() {
        let versions = it.versions.iter().map(|version| at(it.path(version, namespace)));
        let versions = versions.map(|collection| feed(it.kind, collection));
        start::<AnyKind>(versions.collect(), presence(it.group));
    }
    let labels = feed(Kind::NamespaceLabels, at("/api/v1/namespaces".into()));
    start::<Labels>([labels].into(), presence(gateway::GROUP));
    wanted().map(|it| it.kind).chain([Kind::NamespaceLabels]).collect()
}

/// Whether the cluster may have `group`; `None` until that is known. It is sent anew each period.
fn discover(client: Client, group: &'static str) -> watch::Receiver<Option<bool>> {
    let (sender, presence) = watch::channel(None);
    tokio::spawn(async move {
        while !sender.is_closed() {
            // The answer is kept while the group is there, since then the lists tell the rest.
            let mut is_present = *sender.borrow() == Some(true);
            if !is_present
                && let Ok(request) = http::Request::get(format!("/apis/{group}")).body(Vec::new())
            {
                let answer = within(REQUEST_TIMEOUT, client.request_text(request)).await;
                match answer {
                    Err(failure) if failure.has_code(404) => {}
                    // Without an answer nothing is known, and the process cannot be ready.
                    Err(failure) if !failure.has_code(403) => {
                        sleep(DISCOVERY_PERIOD / 5).await;
                        continue;
                    }
                    _ => is_present = true,
                }
            }
            sender.send_replace(Some(is_present));
            sleep(DISCOVERY_PERIOD).await;
        }
    });
    presence
}

/// Follows a built-in kind from the moment that it `is_needed`, whenever RBAC permits.
pub(super) fn start_when<K: Keep>(feed: Feed, is_needed: watch::Receiver<bool>) {
    feed.clone().keep_running(move || {
        let (feed, mut is_needed) = (feed.clone(), is_needed.clone());
        async move {
            while is_needed.wait_for(|&it| it).await.is_ok() {
                feed.follow_while_served::<K>().await;
                feed.send(Change::Forbidden).await;
                sleep(FORBIDDEN_PAUSE).await;
            }
        }
    });
}

/// Follows the first of `versions` that the cluster has, whenever it has one.
fn start<K: Keep>(versions: Arc<[Feed]>, presence: watch::Receiver<Option<bool>>) {
    let Some(first) = versions.first().cloned() else { return };
    first.clone().keep_running(move || {
        let (first, versions, mut presence) =
            (first.clone(), Arc::clone(&versions), presence.clone());
        async move {
            let (mut reported, mut tries) = (None, 0_u32);
            presence.mark_changed();
            while presence.changed().await.is_ok() {
                let Some(is_present) = *presence.borrow_and_update() else { continue };
                tries += u32::from(is_present);
                if tries > EAGER_TRIES && !tries.is_multiple_of(EAGER_TRIES) {
                    continue;
                }
                let mut withheld = Withheld::Absent;
                for feed in versions.iter().filter(|_| is_present) {
                    let has_listed;
                    (withheld, has_listed) = feed.follow_while_served::<K>().await;
                    if has_listed {
                        (reported, tries) = (None, 0);
                    }
                    if withheld == Withheld::Forbidden {
                        break;
                    }
                }
                let is_news = reported.replace(withheld) != Some(withheld);
                match withheld {
                    Withheld::Absent if is_news => first.send(Change::Replace(Vec::new())).await,
                    Withheld::Absent => {}
                    Withheld::Forbidden => {
                        if is_news {
                            let plural = first.collection.plural();
                            tracing::info!(
                                "may not list {plural}, so nothing that needs them is served"
                            );
                            first.send(Change::Forbidden).await;
                        }
                        sleep(FORBIDDEN_PAUSE).await;
                        tries = 0;
                    }
                }
            }
        }
    });
}

/// Keeps a custom resource of whichever kind it says that it is.
#[derive(Clone)]
pub(super) struct AnyKind;

impl Keep for AnyKind {
    const IS_NAME_ONLY: bool = false;

    fn keep(object: Lean, name: &Name) -> Option<Object> {
        let definition = Definition::find(object.text("kind"), Some(object.text("apiVersion")))?;
        let reduced = definition.reduce(object.into_value(), &mut drop);
        let log = |error| {
            let kind = definition.name;
            tracing::error!("{name}: this {kind} cannot be decoded ({error}); it counts as absent");
        };
        reduced.map(|(_, object)| object).map_err(log).ok()
    }
}

/// Keeps the labels of a namespace.
#[derive(Clone)]
pub(super) struct Labels;

impl Keep for Labels {
    const IS_NAME_ONLY: bool = true;

    fn keep(object: Lean, _: &Name) -> Option<Object> {
        Some(Object::labels_of(&object.into_value()))
    }
}
