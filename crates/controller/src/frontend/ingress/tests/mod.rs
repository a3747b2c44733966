//! Manifests in, rules and findings out.

mod any_order;
mod cost;

use hawsepipe_routing::backend::Backend;
use hawsepipe_routing::filters::{Filter, Guard, ResponseFilter};
use hawsepipe_routing::matching::SearchBudget;
use hawsepipe_routing::table::{Rule, Table, VirtualHost};
use hawsepipe_routing::template::Template;

use super::*;
use crate::declared::{Annotations, ConfigSettings, Declared};
use crate::frontend::contribution::merge;
use crate::objects::{Event, Kind, mentions};
use crate::sources::manifest;

struct Cluster {
    objects: Objects,
    builder: Builder,
    table: Option<Arc<Table>>,
    findings: Vec<String>,
}

impl Cluster {
    fn new() -> Self {
        let named = |name| Some(Name::new("default", name));
        let options = Options {
            settings: named("settings"),
            tcp_services: named("tcp"),
            udp_services: named("udp"),
            passthrough: true,
            ..Options::default()
        };
        let builder = Builder::new(Arc::new(options)).unwrap();
        Self { objects: Objects::default(), builder, table: None, findings: Vec::new() }
    }

    fn host(&self, name: &str) -> Arc<VirtualHost> {
        let router = self.table.as_ref().unwrap().listeners[0].router().unwrap();
        Arc::clone(router.find(name).host)
    }

    fn rule(&self, host: &str, path: &str) -> Arc<Rule> {
        Arc::clone(
            self.host(host)
                .find(path.as_bytes(), &SearchBudget::default(), |_| Ok(true))
                .unwrap()
                .rule,
        )
    }

    fn backend(&self, host: &str) -> Arc<Backend> {
        Arc::clone(&self.rule(host, "/").backends.primary().unwrap().backend)
    }

    /// Whether an unknown host's responses get a filter for which `is_it` holds.
    fn has_response_filter(&self, is_it: impl Fn(&ResponseFilter) -> bool) -> bool {
        self.rule("unknown.test", "/").response.on_all.iter().any(is_it)
    }

    fn has_hsts(&self) -> bool {
        self.has_response_filter(|filter| matches!(filter, ResponseFilter::Hsts(_)))
    }

    /// Applies the events, and returns whether a table was built.
    fn send(&mut self, events: impl IntoIterator<Item = Event>) -> bool {
        let mut changes = Changes::default();
        for event in events {
            self.objects.apply(event, &mut changes);
        }
        let Some(contribution) = self.builder.advance(&self.objects, &changes) else {
            return false;
        };
        self.table = merge(contribution).table;
        self.findings = self.builder.findings().iter().map(ToString::to_string).collect();
        self.builder.backends.sweep();
        true
    }

    fn apply(&mut self, yaml: &str) -> bool {
        self.send(events(yaml))
    }
}

fn events(yaml: &str) -> Vec<Event> {
    let objects = manifest::parse(yaml.as_bytes()).unwrap();
    objects.into_iter().map(|(name, object)| Event::Apply(name, object)).collect()
}

/// An Ingress with one path. `annotations` are `name: value` pairs, separated by `;`.
fn ingress(name: &str, host: &str, path: &str, service: &str, annotations: &str) -> String {
    let pairs = annotations.split(';').filter(|pair| !pair.is_empty());
    let prefixed = |pair: &str| {
        let prefix =
            if pair.starts_with("hawsepipe.io/") { "" } else { "nginx.ingress.kubernetes.io/" };
        format!("{prefix}{pair}")
    };
    let annotations: Vec<_> = pairs.map(str::trim).map(prefixed).collect();
    format!(
        "kind: Ingress\nmetadata: {{name: {name}, annotations: {{{}}}}}\nspec:\n  ingressClassName: nginx\n  rules: \
         [{{host: '{host}', http: {{paths: [{{path: '{path}', backend: {{service: {{name: {service}, port: {{number: 80}}}}}}}}]}}}}]\n---\n",
        annotations.join(", ")
    )
}

fn service(name: &str, pod: u8) -> String {
    format!(
        "kind: Service\nmetadata: {{name: {name}}}\nspec: {{clusterIP: 10.96.0.{pod}, ports: [{{port: 80}}]}}\n---\n\
         kind: EndpointSlice\nmetadata: {{name: {name}, labels: {{kubernetes.io/service-name: {name}}}}}\n\
         ports: [{{port: 8080}}]\nendpoints: [{{addresses: [10.244.0.{pod}]}}]\n---\n"
    )
}

fn settings(data: &str) -> String {
    format!("kind: ConfigMap\nmetadata: {{name: settings}}\ndata: {{{data}}}\n---\n")
}

#[test]
fn an_endpoint_change_builds_no_table() {
    let mut cluster = Cluster::new();
    cluster.apply(&(ingress("web", "a.test", "/", "app", "") + &service("app", 1)));
    assert!(!cluster.apply(&service("app", 2)));
    assert_eq!(cluster.backend("a.test").addresses(), ["10.244.0.2:8080".parse().unwrap()]);
}

#[test]
fn objects_that_nothing_reads_build_no_table() {
    let mut cluster = Cluster::new();
    cluster.apply(&ingress("web", "a.test", "/", "app", ""));
    assert!(!cluster.apply(
        "kind: ConfigMap\nmetadata: {name: other}\n---\nkind: Secret\nmetadata: {name: other}"
    ));
    assert!(!cluster.apply(&ingress("web", "a.test", "/", "app", "")));
    assert!(cluster.apply(&settings("hsts: false")));
}

#[test]
fn a_change_to_one_host_reuses_the_others_and_its_own_backend() {
    let mut cluster = Cluster::new();
    cluster.apply(&(ingress("a", "a.test", "/", "a", "") + &ingress("b", "b.test", "/", "b", "")));
    let (host, backend) = (cluster.host("a.test"), cluster.backend("b.test"));
    cluster.apply(&ingress("b", "b.test", "/", "b", "proxy-body-size: 2m"));
    assert!(Arc::ptr_eq(&host, &cluster.host("a.test")));
    assert_eq!(cluster.rule("b.test", "/").body.limit, Some(2 << 20));
    assert!(Arc::ptr_eq(&backend, &cluster.backend("b.test")));
}

#[test]
fn a_finding_names_object_field_value_and_consequence() {
    let mut cluster = Cluster::new();
    cluster.apply(&ingress("web", "a.test", "/", "app", "proxy-body-size: 10MB"));
    assert_eq!(
        cluster.findings,
        [r#"default/web: proxy-body-size "10MB" is not a size (write 10m); using 1m"#]
    );
    cluster.apply(&settings("proxy-body-size: 8m"));
    assert!(cluster.findings[0].ends_with("using 8m"), "{:?}", cluster.findings);
}

#[test]
fn a_rejected_version_leaves_the_last_good_one_until_it_is_deleted() {
    let mut cluster = Cluster::new();
    let broken = ingress("web", "a.test", "/(", "new", "use-regex: true");
    cluster.apply(&ingress("web", "a.test", "/", "old", ""));
    cluster.apply(&broken);
    cluster.apply(&settings("proxy-body-size: 2m"));
    let rule = cluster.rule("a.test", "/");
    assert_eq!((&*rule.origin.service, rule.body.limit), ("old", Some(2 << 20)));
    cluster.send([Event::Delete(Kind::Ingress, Name::new("default", "web"))]);
    cluster.apply(&broken);
    assert!(cluster.host("a.test").is_catch_all());
}

#[test]
fn a_path_that_only_a_neighbour_makes_a_bad_regex_is_matched_as_text() {
    let mut cluster = Cluster::new();
    cluster.apply(
        &(ingress("a", "a.test", "/x(", "a", "")
            + &ingress("b", "a.test", "/.*", "b", "use-regex: true")),
    );
    assert_eq!(&*cluster.rule("a.test", "/x(/y").origin.service, "a");
}

#[test]
fn without_permission_for_classes_only_the_annotation_counts() {
    let mut cluster = Cluster::new();
    let annotated =
        ingress("b", "b.test", "/", "b", "").replace("{}", "{kubernetes.io/ingress.class: nginx}");
    cluster.apply(&(ingress("a", "a.test", "/", "a", "") + &annotated));
    cluster.send([Event::Forbidden(Kind::IngressClass)]);
    assert_eq!(["a.test", "b.test"].map(|name| cluster.host(name).is_catch_all()), [true, false]);
}

#[test]
fn settings_with_a_guard_that_cannot_be_applied_never_take_effect() {
    let mut cluster = Cluster::new();
    let bad = settings("hsts: false, location-snippet: 'access_by_lua_block { deny() }'");
    cluster.apply(&bad);
    assert!(cluster.table.is_none());
    cluster.apply(&settings(""));
    cluster.apply(&bad);
    assert!(cluster.has_hsts());
}

#[test]
fn deleted_settings_stay_in_force_and_say_so() {
    let mut cluster = Cluster::new();
    cluster.apply(&settings("hsts: false"));
    cluster.send([Event::Delete(Kind::ConfigMap, Name::new("default", "settings"))]);
    assert!(!cluster.has_hsts());
    assert!(cluster.findings[0].contains("is gone"), "{:?}", cluster.findings);
    cluster.apply(&settings(""));
    assert!(cluster.has_hsts() && cluster.findings.is_empty());
}

#[test]
fn last_good_settings_follow_what_they_name() {
    let mut cluster = Cluster::new();
    cluster.apply(&settings("add-headers: default/more"));
    cluster.apply(&settings("location-snippet: 'access_by_lua_block { deny() }'"));
    cluster.apply("kind: ConfigMap\nmetadata: {name: more}\ndata: {X-More: one}");
    assert!(
        cluster.has_response_filter(
            |it| matches!(it, ResponseFilter::SetHeaders(all) if all.len() == 1)
        )
    );
}

#[test]
fn last_good_version_says_why_it_is_closed() {
    let mut cluster = Cluster::new();
    cluster.apply("kind: Secret\nmetadata: {name: users}\nstringData: {auth: 'a:{PLAIN}b'}");
    cluster.apply(&ingress("web", "a.test", "/", "app", "auth-type: basic; auth-secret: users"));
    cluster.apply(&ingress("web", "a.test", "/(", "app", "use-regex: true"));
    cluster.send([Event::Delete(Kind::Secret, Name::new("default", "users"))]);
    assert!(cluster.rule("a.test", "/").is_closed());
    assert!(cluster.findings.iter().any(|it| it.contains("auth-secret")), "{:?}", cluster.findings);
}

#[test]
fn a_location_that_loses_its_path_to_an_ingress_is_a_hazard() {
    for (location, hazards) in [("/api", 1), ("/api/admin", 0)] {
        let mut cluster = Cluster::new();
        cluster
            .apply(&settings("allow-snippet-annotations: true, annotations-risk-level: Critical"));
        let web = ingress("web", "a.test", "/api", "app", "server-snippet: 'RULE'");
        cluster.apply(&web.replace("RULE", &format!("location {location} {{ return 403; }}")));
        let found = cluster.builder.hazards(false);
        let shadowed = found.iter().filter(|it| it.field == "server-snippet");
        assert_eq!(shadowed.count(), hazards, "{found:?}");
    }
}

#[test]
fn an_ingress_of_another_class_builds_no_table() {
    let mut cluster = Cluster::new();
    cluster.apply(&ingress("web", "a.test", "/", "app", ""));
    let theirs = |name| ingress(name, "a.test", "/", "app", "").replace(": nginx", ": other");
    assert!(!cluster.apply(&theirs("new")));
    assert!(cluster.apply(&theirs("web")));
}

#[test]
fn aliases_beyond_the_limits_reject_their_ingress() {
    for (prefix, count, cause) in [("a", 10_001, "10000 names"), ("~a", 1001, "1000 patterns")] {
        let names: Vec<_> = (0..count).map(|number| format!("{prefix}{number}")).collect();
        let aliases = format!("server-alias: '{}'", names.join(","));
        let mut cluster = Cluster::new();
        cluster.apply(&ingress("web", "a.test", "/", "app", &aliases));
        assert!(cluster.host("a.test").is_catch_all());
        assert!(cluster.findings[0].contains(cause), "{:?}", cluster.findings);
    }
}

#[test]
fn whatever_a_build_reads_was_known_to_be_mentioned() {
    let guards = "auth-type: basic; auth-url: 'http://a.test/'; backend-protocol: FCGI";
    let mut read = HashSet::default();
    let annotations = Annotations::SPECS.iter().map(|spec| {
        let name = spec.name();
        let guards = guards.split("; ").filter(|guard| !guard.starts_with(&format!("{name}:")));
        let guards: Vec<_> = guards.collect();
        settings("")
            + &ingress(
                "web",
                "a.test",
                "/",
                "app",
                &format!("{name}: default/it; {}", guards.join(";")),
            )
    });
    let names =
        ConfigSettings::SPECS.iter().map(|spec| settings(&format!("{}: default/it", spec.name())));
    for yaml in annotations.chain(names) {
        let mut cluster = Cluster::new();
        cluster.apply(&ingress("web", "a.test", "/", "app", ""));
        cluster.apply(&yaml);
        let [web, own, it] = ["web", "settings", "it"].map(|name| Name::new("default", name));
        let (objects, prefix) = (&cluster.objects, &cluster.builder.options.annotations_prefix);
        let mentioned: Vec<_> = mentions::of_ingress(objects.ingress(&web).unwrap(), prefix)
            .chain(mentions::of_config_map(&own, objects.config_map(&own).unwrap()))
            .collect();
        let reads = [
            &cluster.builder.ingresses[&web].reads,
            &cluster.builder.config_sources.as_ref().unwrap().0,
        ];
        for key in reads.iter().flat_map(|reads| reads.absent()).filter(|(_, name)| *name == it) {
            assert!(mentioned.contains(&key), "{yaml}");
            read.insert(yaml.clone());
        }
    }
    assert!(read.len() >= 8, "{read:#?}");
}

#[test]
fn the_host_header_in_an_auth_url_loses_the_clients_port() {
    let mut cluster = Cluster::new();
    cluster.apply(&ingress(
        "web",
        "a.test",
        "/",
        "app",
        "auth-url: 'http://$http_host/a/$http_host'",
    ));
    let rule = cluster.rule("a.test", "/");
    let Some(Filter::Guard(Guard::External(guard))) = rule.filters.last() else {
        panic!("{rule:?}")
    };
    let url = &guard.service.url;
    assert_eq!(url.template, Template::parse("http://$host/a/$http_host"));
}

#[test]
fn a_path_is_redirected_to_its_slash_only_if_no_rule_has_it_without() {
    let mut cluster = Cluster::new();
    let paths = [("root", "/"), ("a", "/a/"), ("b-slash", "/b/"), ("b", "/b")];
    cluster.apply(&paths.map(|(name, path)| ingress(name, "a.test", path, name, "")).concat());
    for (path, owner, adds_slash) in
        [("/a", "a", true), ("/a/", "a", false), ("/b", "b", false), ("/ab", "root", false)]
    {
        let rule = cluster.rule("a.test", path);
        assert_eq!((&*rule.origin.name, rule.adds_slash()), (owner, adds_slash), "{path}");
    }
}

#[test]
fn a_route_without_annotations_has_only_the_filters_of_the_defaults() {
    let mut cluster = Cluster::new();
    cluster.apply(&ingress("web", "a.test", "/", "app", ""));
    assert!(cluster.host("a.test").filters.is_empty());
    let filters = &cluster.rule("a.test", "/").filters;
    assert!(
        matches!(
            **filters,
            [Filter::BodyLimit(_), Filter::RequireHttps { .. }, Filter::ChooseBackend]
        ),
        "{filters:?}"
    );
}
