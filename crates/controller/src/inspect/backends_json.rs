//! The backends in use, in the JSON of ingress-nginx's `/configuration/backends`.

use std::collections::BTreeMap;
use std::sync::Arc;

use hawsepipe_routing::backend::{Balance, Upstream};
use http::HeaderName;
use serde_json::{Value, json};

use crate::frontend::FrontEnds;
use crate::frontend::ingress::features::canary::CanaryRules;
use crate::objects::{Objects, PortRef, ServicePortRef};

impl FrontEnds {
    pub(crate) fn backends_as_json(&self, objects: &Objects) -> String {
        let mut all = BTreeMap::from([(
            "upstream-default-backend".to_owned(),
            item("upstream-default-backend", None, objects),
        )]);
        let targets = self.ingress.backends.targets();
        let target = |upstream: &Upstream| targets.get(&Arc::as_ptr(&upstream.backend));
        let of_resources = self.resource_splits().flat_map(|(_, split)| &split.backends);
        let of_resources = of_resources.map(|it| &it.upstream).filter(|it| target(it).is_some());
        for upstream in
            of_resources.chain(self.ingress.rules().filter_map(|rule| rule.backends.primary()))
        {
            Self::enter(&mut all, upstream, target(upstream), objects);
        }
        for (rule, rules) in self.ingress.hosts.values().flat_map(|built| &built.canaries) {
            let [primary, canary] = &*rule.backends.backends else { continue };
            let (primary, canary) = (&primary.upstream, &canary.upstream);
            let entry = Self::enter(&mut all, primary, target(primary), objects);
            set(entry, "alternativeBackends", json!([canary.backend.name()]));
            let own = Self::enter(&mut all, canary, target(canary), objects);
            set(own, "noServer", true.into());
            set(own, "trafficShapingPolicy", shaping(Some(rules)));
        }
        let passthroughs =
            self.ingress.hosts.values().filter_map(|built| built.passthrough.as_ref());
        for upstream in passthroughs.filter_map(|rule| rule.backends.primary()) {
            if let Some(entry) = all.get_mut(upstream.backend.name()) {
                set(entry, "sslPassthrough", true.into());
            }
        }
        all.into_values().collect::<Value>().to_string()
    }

    fn enter<'a>(
        all: &'a mut BTreeMap<String, Value>,
        upstream: &Upstream,
        target: Option<&ServicePortRef>,
        objects: &Objects,
    ) -> &'a mut Value {
        let backend = &upstream.backend;
        let entry = all
            .entry(backend.name().to_owned())
            .or_insert_with(|| item(backend.name(), target, objects));
        let endpoints: Vec<_> = backend
            .addresses()
            .iter()
            .map(|it| json!({"address": it.ip(), "port": it.port().to_string()}))
            .collect();
        if !endpoints.is_empty() {
            set(entry, "endpoints", endpoints.into());
        }
        match &upstream.balance {
            Balance::RoundRobin => {}
            Balance::Ewma => set(entry, "load-balance", "ewma".into()),
            Balance::LeastConnections => set(entry, "load-balance", "least_conn".into()),
            Balance::Random => set(entry, "load-balance", "random".into()),
            Balance::RandomTwo => set(entry, "load-balance", "random_two".into()),
            Balance::Hash(hash) => {
                let mut config = json!({"upstream-hash-by": hash.text, "upstream-hash-by-subset-size": hash.group_size.unwrap_or(3)});
                hash.group_size
                    .inspect(|_| set(&mut config, "upstream-hash-by-subset", true.into()));
                set(entry, "upstreamHashByConfig", config);
            }
            Balance::Sticky(sticky) => {
                let it = &sticky.cookie;
                let seconds =
                    |time: Option<std::time::Duration>| time.map(|time| time.as_secs().to_string());
                let mut cookie = json!({
                    "name": it.name, "expires": seconds(it.expires), "maxage": seconds(it.max_age), "secure": it.secure,
                    "path": it.path.as_deref(), "domain": it.domain, "samesite": it.same_site,
                    "conditional_samesite_none": it.spares_old_browsers, "change_on_failure": it.change_on_failure,
                });
                cookie.as_object_mut().into_iter().for_each(|fields| {
                    fields.retain(|_, value| !value.is_null() && *value != false);
                });
                let mode = if it.persistent { "persistent" } else { "balanced" };
                set(
                    entry,
                    "sessionAffinityConfig",
                    json!({"name": "cookie", "mode": mode, "cookieSessionAffinity": cookie}),
                );
            }
        }
        entry
    }
}

fn set(object: &mut Value, key: &str, value: Value) {
    object.as_object_mut().map(|fields| fields.insert(key.to_owned(), value));
}

fn item(name: &str, target: Option<&ServicePortRef>, objects: &Objects) -> Value {
    let port = |port: &PortRef| match port {
        PortRef::Number(number) => json!(number),
        PortRef::Name(name) => json!(&**name),
        PortRef::First => json!(0),
    };
    let spec = target.and_then(|target| objects.service(&target.service)).map_or(json!({}), |service| {
        let ports = service.ports.iter().map(|it| json!({"name": it.name, "protocol": it.protocol, "port": it.number, "targetPort": port(&it.target)}));
        json!({"ports": ports.collect::<Value>(), "clusterIP": service.cluster_ip, "externalName": service.external_name.as_deref()})
    });
    json!({
        "name": name,
        "service": {"metadata": {}, "spec": spec, "status": {"loadBalancer": {}}},
        "port": target.map_or(json!(0), |target| port(&target.port)),
        "sslPassthrough": false,
        "sessionAffinityConfig": {"name": "", "mode": "", "cookieSessionAffinity": {"name": ""}},
        "upstreamHashByConfig": {"upstream-hash-by-subset-size": 3},
        "noServer": false,
        "trafficShapingPolicy": shaping(None),
    })
}

fn shaping(rules: Option<&CanaryRules>) -> Value {
    let text = |field: fn(&CanaryRules) -> Option<&str>| rules.and_then(field).unwrap_or_default();
    json!({
        "weight": rules.map_or(0, |rules| rules.weight),
        "weightTotal": rules.map_or(0, |rules| rules.total),
        "header": text(|rules| rules.header.as_ref().map(HeaderName::as_str)),
        "headerValue": text(|rules| rules.header_value.as_deref()),
        "headerPattern": text(|rules| rules.header_pattern.as_deref()),
        "cookie": text(|rules| rules.cookie.as_deref()),
    })
}
