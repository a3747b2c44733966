//! `/metrics`, with ingress-nginx's metric names. Metrics that it lacks start with `hawsepipe_`.

mod controller;
mod f5;
mod nginx_plus;
mod page;
mod process;
mod traffic;

use std::fmt;

use hawsepipe_controller::ControllerMetrics;
use hawsepipe_controller::sources::declares_port;
use hawsepipe_proxy::Proxy;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;

use self::page::Page;
use crate::args::flags::Flags;
use crate::args::options::own_pod;

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Whether the metrics are on. ingress-nginx before v1.12 had them on by default, so its chart before
/// 4.12 passes no flag for them. It does declare the port, which later charts omit with metrics off.
pub(crate) async fn are_enabled(flags: &Flags) -> bool {
    let pod = own_pod().filter(|_| flags.manifests.is_none());
    let (None, Some(pod)) = (flags.enable_metrics, pod) else {
        return flags.enable_metrics == Some(true);
    };
    let is_declared =
        declares_port(flags.cluster_access(), &pod, "metrics", flags.healthz_port).await;
    match is_declared {
        Some(true) => tracing::info!("metrics are on, since this pod has a port named metrics"),
        Some(false) => {}
        None => tracing::warn!(
            "cannot read this pod, so metrics are off; --enable-metrics turns them on"
        ),
    }
    is_declared == Some(true)
}

/// The text of one scrape.
pub(crate) fn render(
    flags: &Flags,
    is_enabled: bool,
    controller_metrics: Option<ControllerMetrics>,
    proxy: Option<&Proxy>,
) -> Result<String, fmt::Error> {
    let pod = own_pod().unwrap_or_default();
    let mut page = Page::new(pod.namespace(), pod.name(), &flags.controller_class);
    process::describe(&mut page, is_enabled);
    if is_enabled {
        controller_metrics.inspect(|it| controller::describe(&mut page, it, flags));
        proxy.inspect(|proxy| traffic::describe(&mut page, proxy, flags));
    }
    encode(page)
}

/// The text of one scrape of F5's metrics.
pub(crate) fn render_f5(
    flags: &Flags,
    controller_metrics: Option<&ControllerMetrics>,
    proxy: Option<&Proxy>,
) -> Result<String, fmt::Error> {
    let mut page = Page::new("", "", "");
    f5::describe(&mut page, &flags.ingress_class, controller_metrics, proxy);
    if let Some(proxy) = proxy {
        let upstreams = controller_metrics.map_or(&[][..], |it| &it.f5_upstreams);
        nginx_plus::describe(
            &mut page,
            &flags.ingress_class,
            proxy,
            upstreams,
            flags.enable_latency_metrics,
        );
    }
    encode(page)
}

fn encode(page: Page) -> Result<String, fmt::Error> {
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(page));
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

impl Collector for Page {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.write(encoder)
    }
}
