//! The leader's work for Gateways: it allocates their ports and addresses, writes their Services, and
//! then their status. It has a task of its own, so that it never waits for the statuses of routes.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams, WatchParams};
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::allocations::Allocations;
use super::report::{Addresses, Condition, Needs, Report, ResourceStatus, ServiceNeeds};
use super::services::{self, PodEndpoint, Provision};
use super::{Queue, RETRY, write};
use crate::Options;
use crate::objects::Name;
use crate::objects::workload::Pod;
use crate::status::{addresses, call};

/// How often everything is checked although nothing is known to have changed.
const RESYNC: Duration = Duration::from_mins(1);
/// The pause after a pass grows from the first to the second while changes keep coming, so that a
/// flood of routes costs a Gateway one write a second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));

/// A Gateway of ours.
struct Tracked {
    report: Report,
    /// The addresses that were last written; `None` if its status is due.
    written: Option<Addresses>,
    /// What its Service was last made from, with the outcome.
    service: Option<(ServiceNeeds, Addresses)>,
    /// What its EndpointSlices were last made from.
    listed: Option<(ServiceNeeds, Arc<[PodEndpoint]>)>,
}

impl Tracked {
    /// Makes the next pass write its Service and EndpointSlices again.
    fn forget_service(&mut self) {
        (self.service, self.listed) = (None, None);
    }

    fn needs(&self) -> &Needs {
        if let ResourceStatus::Gateway(status) = &self.report.status {
            &status.needs
        } else {
            &Needs::Nothing
        }
    }
}

struct Leader {
    client: Client,
    options: Arc<Options>,
    gateways: BTreeMap<Name, Tracked>,
    /// The record of allocations as it is stored, unless it must be read again.
    record: Option<ConfigMap>,
    allocations: Allocations,
    pods: watch::Receiver<Option<Arc<[PodEndpoint]>>>,
    /// The IP families that our pods have had, as whether each is IPv4.
    families: Vec<bool>,
    ingress_addresses: Option<Vec<String>>,
}

pub(super) async fn keep_up(client: Client, options: Arc<Options>, queue: Arc<Queue>) {
    let (sender, pods) = watch::channel(None);
    let pod = options.publishing.pod.clone().filter(|_| options.gateway.service_type.is_some());
    let following = follow_pods(client.clone(), pod, sender);
    let (gateways, allocations, families) = Default::default();
    let leader = Leader {
        client,
        options,
        gateways,
        record: None,
        allocations,
        pods,
        families,
        ingress_addresses: None,
    };
    tokio::join!(following, leader.run(&queue));
}

impl Leader {
    async fn run(mut self, queue: &Queue) {
        let (mut pause, mut resync_at, mut is_failing) = (PAUSES.0, Instant::now() + RESYNC, false);
        loop {
            if Instant::now() >= resync_at {
                (resync_at, self.ingress_addresses, self.record) =
                    (Instant::now() + RESYNC, None, None);
                self.gateways.values_mut().for_each(Tracked::forget_service);
            }
            self.take_in(queue);
            let is_partial = queue.lock().is_partial;
            let outcome = if is_partial { Ok(false) } else { self.pass().await };
            if let (Err(error), false) =
                (&outcome, std::mem::replace(&mut is_failing, outcome.is_err()))
            {
                tracing::warn!("cannot keep up the Gateways: {error}");
            }
            sleep(pause).await;
            let rested = Instant::now();
            let wake_at =
                if outcome.is_ok_and(|is_settled| is_settled) { resync_at } else { rested + RETRY };
            tokio::select! {
                () = queue.has_news.notified() => {}
                Ok(()) = self.pods.changed() => {}
                () = sleep_until(wake_at) => {}
            }
            pause =
                if rested.elapsed() < PAUSES.1 / 2 { (pause * 2).min(PAUSES.1) } else { PAUSES.0 };
        }
    }

    fn take_in(&mut self, queue: &Queue) {
        while let Some((object, report)) = queue.pop() {
            let earlier = self.gateways.remove(&object.name);
            let Some(report) = report else { continue };
            let is_same =
                |it: &Tracked| it.report.resource.meta().uid == report.resource.meta().uid;
            let (service, listed) =
                earlier.filter(is_same).map(|it| (it.service, it.listed)).unwrap_or_default();
            self.gateways.insert(object.name, Tracked { report, written: None, service, listed });
        }
        for name in queue.take_changed_services() {
            if let Some(tracked) = self.gateways.get_mut(&name) {
                tracked.forget_service();
            }
        }
    }

    /// Says whether all is settled, so that only a change calls for another pass.
    async fn pass(&mut self) -> kube::Result<bool> {
        let allocated = self.allocate().await;
        let is_shared = |it: &Tracked| *it.needs() == Needs::IngressAddresses;
        let mut outcome = Ok(true);
        if self.ingress_addresses.is_none() && self.gateways.values().any(is_shared) {
            outcome = self.find_ingress_addresses().await;
        }
        let mut gateways = std::mem::take(&mut self.gateways);
        for (name, tracked) in &mut gateways {
            let refusal = match &allocated {
                Ok(refusals) => refusals.get(name).cloned(),
                Err(error)
                    if matches!(
                        tracked.needs(),
                        Needs::Addresses(_) | Needs::Service(ServiceNeeds { is_pending: true, .. })
                    ) =>
                {
                    Some(Condition::not_programmed(
                        "Pending",
                        format!("Its ports or addresses cannot be recorded: {error}"),
                    ))
                }
                Err(_) => None,
            };
            let settled = self.settle(name, tracked, refusal).await;
            outcome = outcome.and_then(|all| Ok(all & settled?));
        }
        self.gateways = gateways;
        allocated.and(outcome)
    }

    async fn find_ingress_addresses(&mut self) -> kube::Result<bool> {
        let publishing = &self.options.publishing;
        let Some(options) = &publishing.status else { return Ok(true) };
        let found = addresses::find(&self.client, options, publishing.pod.as_ref()).await?;
        let found: Vec<_> =
            found.into_iter().filter_map(|entry| entry.ip.or(entry.hostname)).collect();
        self.ingress_addresses = Some(found).filter(|found| !found.is_empty());
        Ok(self.ingress_addresses.is_some())
    }

    /// Brings the record up to date, and gives the Gateways that cannot have what they need.
    async fn allocate(&mut self) -> kube::Result<BTreeMap<Name, Condition>> {
        let Some(name) = &self.options.gateway.allocations else { return Ok(BTreeMap::new()) };
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), name.namespace());
        let mut record = match self.record.take() {
            Some(record) => record,
            None => call(api.get_opt(name.name())).await?.unwrap_or_else(|| ConfigMap {
                metadata: ObjectMeta { name: Some(name.name().into()), ..ObjectMeta::default() },
                // If someone has deleted the record, every Gateway keeps what it had.
                data: Some(self.allocations.to_data()),
                ..ConfigMap::default()
            }),
        };
        let stored = Allocations::parse(record.data.as_ref().unwrap_or(&BTreeMap::new()));
        // A Service must be gone before its ports can go to another Gateway.
        let keeps_ports = |it: &Tracked| matches!(it.needs(), Needs::Nothing | Needs::Service(_));
        let mut lingering = Vec::new();
        for gateway in
            stored.with_ports().filter(|it| !self.gateways.get(it).is_some_and(keeps_ports))
        {
            if self.options.gateway.service_type.is_some()
                && let Err(error) = services::remove(&self.client, gateway).await
            {
                tracing::warn!("cannot delete the Service of the Gateway {gateway}: {error}");
                lingering.push(gateway);
            }
        }
        let (mut wanted, mut refusals, now) =
            (stored.clone(), BTreeMap::new(), Timestamp::now().as_second());
        wanted.retain(
            |gateway| self.gateways.contains_key(gateway) || lingering.contains(&gateway),
            now,
        );
        let mut by_age: Vec<_> =
            self.gateways.iter().filter(|(name, _)| !lingering.contains(name)).collect();
        by_age.sort_by_key(|(_, it)| it.report.resource.meta().created);
        for (gateway, tracked) in by_age {
            refusals.extend(
                wanted
                    .assign(gateway, tracked.needs(), &self.options, now)
                    .err()
                    .map(|it| (gateway.clone(), it)),
            );
        }
        record.data = Some(wanted.to_data());
        if record.metadata.resource_version.is_none() {
            record = call(api.create(&PostParams::default(), &record)).await?;
        } else if wanted != stored {
            record = call(api.replace(name.name(), &PostParams::default(), &record)).await?;
        }
        (self.record, self.allocations) = (Some(record), wanted);
        Ok(refusals)
    }

    /// Gives one Gateway its addresses and its status. Says whether it waits for nothing.
    async fn settle(
        &mut self,
        name: &Name,
        tracked: &mut Tracked,
        refusal: Option<Condition>,
    ) -> kube::Result<bool> {
        let lacking = |message: &str| Err(Condition::not_programmed("AddressNotAssigned", message));
        let addresses = match (tracked.needs().clone(), refusal) {
            (_, Some(refusal)) => Err(refusal),
            (Needs::Nothing, _) => Ok(Vec::new()),
            (Needs::IngressAddresses, _) => self
                .ingress_addresses
                .clone()
                .map_or_else(|| lacking("The Ingresses have no address yet."), Ok),
            _ if self.options.gateway.allocations.is_none() => {
                lacking("The controller needs POD_NAME and POD_NAMESPACE.")
            }
            (Needs::Addresses(_), _) => {
                Ok(self.allocations.addresses(name).map(|it| it.to_string()).collect())
            }
            // Another report follows as soon as the ports are open.
            (Needs::Service(needs), _) if needs.is_pending => return Ok(true),
            (Needs::Service(needs), _) => match self.provide(tracked, needs).await {
                Ok(Some(addresses)) => addresses,
                Ok(None) => return Ok(false),
                Err(error) => return self.list_pods(tracked).await.and(Err(error)),
            },
        };
        let listed = self.list_pods(tracked).await;
        // A Gateway is reported as programmed only once its EndpointSlices are written.
        if (listed.is_ok() || addresses.is_err()) && tracked.written.as_ref() != Some(&addresses) {
            write(&self.client, &tracked.report, &addresses, &self.options).await?;
            tracked.written = Some(addresses);
        }
        listed.map(|()| true)
    }

    /// The addresses of a Gateway's Service; `None` while our pods are unknown.
    async fn provide(
        &self,
        tracked: &mut Tracked,
        needs: ServiceNeeds,
    ) -> kube::Result<Option<Addresses>> {
        let knows_pods = self.pods.borrow().is_some();
        let Some(kind) = self.options.gateway.service_type.filter(|_| knows_pods) else {
            return Ok(None);
        };
        let gateway = tracked.report.resource.meta();
        let provision = Provision { client: &self.client, gateway, needs: &needs };
        let known = tracked.service.take().filter(|(made_from, _)| *made_from == needs);
        let addresses = if let Some((_, addresses)) = known {
            addresses
        } else {
            tracked.listed = None;
            provision.service(kind).await?
        };
        tracked.service = Some((needs, addresses.clone()));
        Ok(Some(addresses))
    }

    /// Keeps a Gateway's EndpointSlices at our pods and its open ports. This is done even if its
    /// Service cannot be updated, since that Service still carries traffic.
    async fn list_pods(&mut self, tracked: &mut Tracked) -> kube::Result<()> {
        let pods = self.pods.borrow().clone();
        let (Needs::Service(needs), Some(pods)) = (tracked.needs().clone(), pods) else {
            return Ok(());
        };
        if tracked.listed.as_ref().is_some_and(|it| it.0 == needs && it.1 == pods) {
            return Ok(());
        }
        self.families.extend(pods.iter().map(PodEndpoint::is_ipv4));
        self.families.sort_unstable();
        self.families.dedup();
        let gateway = tracked.report.resource.meta();
        let provision = Provision { client: &self.client, gateway, needs: &needs };
        tracked.listed = None;
        provision.slices(&pods, &self.families).await?;
        tracked.listed = Some((needs, pods));
        Ok(())
    }
}

/// Keeps `endpoints` at those of the replicas of `pod`. Any event of theirs has them listed again.
async fn follow_pods(
    client: Client,
    pod: Option<Name>,
    endpoints: watch::Sender<Option<Arc<[PodEndpoint]>>>,
) {
    let Some(pod) = pod else { return };
    let api = Api::<Pod>::namespaced(client.clone(), pod.namespace());
    let round = async || {
        let selection = addresses::replica_selection(&client, &pod).await?;
        let list = call(api.list(&selection)).await?;
        let now = Some(PodEndpoint::all_of(&list.items).into());
        endpoints.send_if_modified(|known| std::mem::replace(known, now.clone()) != now);
        let params = WatchParams {
            label_selector: selection.label_selector,
            bookmarks: false,
            ..WatchParams::default().timeout(50)
        };
        let version = list.metadata.resource_version.unwrap_or_default();
        let mut events = pin!(call(api.watch(&params, &version)).await?);
        _ = tokio::time::timeout(RESYNC, events.next()).await;
        Ok::<_, kube::Error>(())
    };
    let mut is_failing = false;
    loop {
        let outcome = round().await;
        if let (Err(error), false) =
            (&outcome, std::mem::replace(&mut is_failing, outcome.is_err()))
        {
            tracing::warn!("cannot watch the controller's own pods: {error}");
        }
        sleep(if is_failing { RETRY } else { PAUSES.0 }).await;
    }
}
