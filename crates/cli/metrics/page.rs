//! Collects the Prometheus metric families of one scrape.

use std::fmt;
use std::sync::Arc;

use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

pub(super) type Labels = Arc<Vec<(&'static str, String)>>;

#[derive(Debug)]
pub(super) struct Page {
    /// The labels that say which controller this is.
    own: [(&'static str, String); 3],
    families: Vec<Family>,
}

#[derive(Debug)]
pub(super) struct Family {
    name: String,
    help: &'static str,
    kind: MetricType,
    samples: Vec<(Labels, Sample)>,
}

#[derive(Debug)]
enum Sample {
    Number(f64),
    /// The sum, and each bucket's upper bound with its count, which is not cumulative.
    Histogram(f64, Vec<(f64, u64)>),
}

impl Page {
    pub(super) fn new(namespace: &str, pod: &str, class: &str) -> Self {
        let own = [
            ("controller_namespace", namespace.into()),
            ("controller_pod", pod.into()),
            ("controller_class", class.into()),
        ];
        Self { own, families: Vec::new() }
    }

    /// The controller's own labels, and `more`.
    pub(super) fn labels(&self, more: &[(&'static str, &str)]) -> Labels {
        Arc::new(
            self.own
                .iter()
                .cloned()
                .chain(more.iter().map(|&(key, value)| (key, value.to_owned())))
                .collect(),
        )
    }

    /// Adds a family. A `name` that starts with `_` gets the prefix `nginx_ingress_controller`. The
    /// encoder appends `_total` to counters, so a counter that lacks that suffix in ingress-nginx
    /// must be added with the type `Unknown`.
    pub(super) fn family(
        &mut self,
        kind: MetricType,
        name: &str,
        help: &'static str,
    ) -> &mut Family {
        let name = if name.starts_with('_') {
            format!("nginx_ingress_controller{name}")
        } else {
            name.to_owned()
        };
        self.families.push_mut(Family { name, help, kind, samples: Vec::new() })
    }

    /// A family of one sample, with the controller's labels.
    pub(super) fn single(&mut self, kind: MetricType, name: &str, help: &'static str, value: f64) {
        let labels = self.labels(&[]);
        self.family(kind, name, help).add(&labels, value);
    }

    /// A family with a sample for each of `rows`.
    pub(super) fn table<'a>(
        &mut self,
        kind: MetricType,
        name: &str,
        help: &'static str,
        rows: impl IntoIterator<Item = (impl AsRef<[(&'static str, &'a str)]>, f64)>,
    ) {
        let samples = rows
            .into_iter()
            .map(|(labels, value)| (self.labels(labels.as_ref()), Sample::Number(value)))
            .collect();
        self.family(kind, name, help).samples = samples;
    }

    pub(super) fn write(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for Family { name, help, kind, samples } in
            self.families.iter().filter(|family| !family.samples.is_empty())
        {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for (labels, sample) in samples {
                let write = |metric: &mut MetricEncoder<'_>| match (sample, kind) {
                    (Sample::Number(value), MetricType::Counter) => {
                        metric.encode_counter::<NoLabelSet, _, f64>(value, None)
                    }
                    (Sample::Number(value), _) => metric.encode_gauge(value),
                    (Sample::Histogram(sum, buckets), _) => metric.encode_histogram::<NoLabelSet>(
                        *sum,
                        buckets.iter().map(|(_, count)| count).sum(),
                        buckets,
                        None,
                    ),
                };
                if labels.is_empty() {
                    write(&mut family)?;
                } else {
                    write(&mut family.encode_family(&**labels)?)?;
                }
            }
        }
        Ok(())
    }
}

impl Family {
    pub(super) fn add(&mut self, labels: &Labels, value: f64) {
        self.samples.push((Arc::clone(labels), Sample::Number(value)));
    }

    /// `counts` has one more item than `bounds`, for the `+Inf` bucket.
    pub(super) fn add_histogram(
        &mut self,
        labels: &Labels,
        sum: f64,
        bounds: &[f64],
        counts: &[u64],
    ) {
        let buckets = bounds.iter().copied().chain([f64::INFINITY]).zip(counts.iter().copied());
        self.samples.push((Arc::clone(labels), Sample::Histogram(sum, buckets.collect())));
    }
}

#[expect(clippy::cast_precision_loss, reason = "a sample is a float")]
pub(super) fn float(count: u64) -> f64 {
    count as f64
}
