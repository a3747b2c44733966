//! The time series of request metrics. Their cardinality follows from the configuration, not from
//! what clients send, and a series is dropped when its rule is removed.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::table::{Listener, ListenerId, Origin, Table};

/// The most unconfigured host names that get their own series on one worker.
const MAX_UNDEFINED: usize = 1000;
#[rustfmt::skip]
const METHODS: [&str; 9] = ["GET", "POST", "HEAD", "PUT", "DELETE", "OPTIONS", "PATCH", "CONNECT", "TRACE"];

/// What is counted, and how finely.
#[derive(Debug, Clone)]
pub struct MetricOptions {
    /// Series have a host.
    pub per_host: bool,
    /// Hosts that no rule names are counted too.
    pub undefined_hosts: bool,
    /// Statuses are told apart by their first digit alone.
    pub status_classes: bool,
    /// The upper bounds of each [`Measure`]'s buckets, in ascending order.
    pub bounds: [Vec<f64>; MEASURES],
}

/// What is measured of a request.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "the names are the histograms'")]
pub enum Measure {
    RequestDuration,
    ConnectDuration,
    HeaderDuration,
    ResponseDuration,
    RequestSize,
    ResponseSize,
    BytesSent,
}

/// The number of [`Measure`]s.
pub const MEASURES: usize = Measure::BytesSent as usize + 1;

/// What tells one series from another.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names are the labels'")]
pub struct Labels {
    pub namespace: Arc<str>,
    pub ingress: Arc<str>,
    pub kind: &'static str,
    pub service: Arc<str>,
    pub path: Arc<str>,
    pub method: &'static str,
    /// The status, rounded down to a multiple of 100 with [`MetricOptions::status_classes`].
    pub status: u16,
    pub host: Box<str>,
    pub canary: Box<str>,
}

/// One histogram.
#[derive(Debug, Clone, Default)]
pub struct Histogram {
    /// The sum of all observations.
    pub sum: f64,
    /// The count of each bucket (not cumulative), and last the count above all bounds.
    pub counts: Vec<u64>,
}

/// A histogram for each [`Measure`].
pub type Histograms = [Histogram; MEASURES];

/// What is counted of one request.
pub(crate) struct Sample<'a> {
    pub(crate) listener: ListenerId,
    /// The host that the client asked for.
    pub(crate) name: &'a str,
    /// That very name is configured, as opposed to matching a wildcard or the catch-all.
    pub(crate) is_defined: bool,
    /// The name of the virtual host that served it.
    pub(crate) virtual_host: &'a str,
    pub(crate) origin: &'a Origin,
    pub(crate) method: &'a str,
    pub(crate) status: u16,
    /// The backend that got it, unless that is the primary.
    pub(crate) canary: &'a str,
    /// In the order of [`Measure`].
    pub(crate) values: [Option<f64>; MEASURES],
}

/// One worker's series, by a keyed hash of their labels.
#[derive(Default)]
pub(crate) struct AllSeries {
    series: HashMap<u64, Series>,
    undefined: usize,
    hasher: foldhash::quality::RandomState,
}

struct Series {
    labels: Labels,
    /// The listener and the name by which its host is found in a table.
    listener: ListenerId,
    host_name: Box<str>,
    is_undefined: bool,
    histograms: Histograms,
}

impl AllSeries {
    pub(crate) fn count(&mut self, sample: &Sample<'_>, options: &MetricOptions) {
        let Sample { name, is_defined, canary, .. } = *sample;
        let Origin { namespace, name: ingress, service, path, .. } = sample.origin;
        let kind = sample.origin.kind();
        let method = METHODS.into_iter().find(|method| *method == sample.method);
        let method = method.unwrap_or("invalid_method");
        let status = if options.status_classes { sample.status / 100 * 100 } else { sample.status };
        let key_for = |host: &str| {
            let route = (namespace, ingress, kind, service, path);
            self.hasher.hash_one((route, method, status, host, canary))
        };
        let mut host = if options.per_host { name } else { "" };
        let mut is_undefined = options.per_host && !is_defined;
        if is_undefined
            && self.undefined >= MAX_UNDEFINED
            && !self.series.contains_key(&key_for(host))
        {
            (host, is_undefined) = (sample.virtual_host, false);
        }
        let series = self.series.entry(key_for(host)).or_insert_with(|| {
            self.undefined += usize::from(is_undefined);
            let (namespace, ingress, service, path) =
                (namespace.clone(), ingress.clone(), service.clone(), path.clone());
            Series {
                labels: Labels {
                    namespace,
                    ingress,
                    kind,
                    service,
                    path,
                    method,
                    status,
                    host: host.into(),
                    canary: canary.into(),
                },
                listener: sample.listener,
                host_name: name.into(),
                is_undefined,
                histograms: options
                    .bounds
                    .each_ref()
                    .map(|bounds| Histogram { sum: 0.0, counts: vec![0; bounds.len() + 1] }),
            }
        });
        for ((histogram, bounds), value) in
            series.histograms.iter_mut().zip(&options.bounds).zip(sample.values)
        {
            if let Some((value, count)) = value.and_then(|value| {
                Some((
                    value,
                    histogram.counts.get_mut(bounds.partition_point(|&bound| bound < value))?,
                ))
            }) {
                *count += 1;
                histogram.sum += value;
            }
        }
    }

    /// Drops the series of rules that are gone.
    pub(crate) fn prune(&mut self, table: &Table) {
        self.series.retain(|_, Series { labels, listener, host_name, .. }| {
            let is_theirs = |origin: &Origin| {
                (&origin.path, &origin.name, &origin.namespace, &origin.service)
                    == (&labels.path, &labels.ingress, &labels.namespace, &labels.service)
                    && origin.kind() == labels.kind
            };
            let router = table.listener(*listener).and_then(Listener::router);
            router.map(|router| router.find(host_name).host).is_some_and(|host| {
                let locations = host.locations.iter().map(|location| &location.rule);
                let rules = host.with_wider().flat_map(|host| host.paths.all());
                rules.chain(locations).any(|rule| is_theirs(&rule.origin))
            })
        });
        self.undefined = self.series.values().filter(|series| series.is_undefined).count();
    }

    pub(crate) fn add_to(&self, all: &mut BTreeMap<Labels, Histograms>) {
        for Series { labels, histograms, .. } in self.series.values() {
            for (total, own) in all.entry(labels.clone()).or_default().iter_mut().zip(histograms) {
                total.sum += own.sum;
                total.counts.resize(own.counts.len(), 0);
                total.counts.iter_mut().zip(&own.counts).for_each(|(total, own)| *total += own);
            }
        }
    }
}
