//! A change touches what depends on it, however much else there is.

use hawsepipe_routing::table::{Action, Listener, TlsServer};

use super::*;

const SITES: usize = 600;

/// Sites with a Secret, an alias, a twin and a canary each, which all share the Service `shared`.
fn large_cluster() -> Cluster {
    let site = |number| {
        let (name, host) = (format!("site-{number}"), format!("site-{number}.test"));
        let annotations = format!(
            "auth-type: basic; auth-secret: {name}; server-alias: alias-{host}; from-to-www-redirect: true"
        );
        [
            ingress(&name, &host, "/", &name, &annotations),
            ingress(&format!("{name}-canary"), &host, "/", "next", "canary: true"),
            ingress(&format!("{name}-shared"), &host, "/shared", "shared", ""),
            users(&name, "old"),
        ]
        .concat()
    };
    let mut cluster = Cluster::new();
    cluster.apply(&(0..SITES).map(site).collect::<String>());
    cluster.builder.take_update(&cluster.objects);
    cluster
}

fn users(name: &str, password: &str) -> String {
    format!(
        "kind: Secret\nmetadata: {{name: {name}}}\nstringData: {{auth: 'a:{{PLAIN}}{password}'}}\n---\n"
    )
}

#[test]
fn a_change_rebuilds_copies_and_publishes_only_its_own_part() {
    let mut cluster = large_cluster();
    let delete = |name| vec![Event::Delete(Kind::Ingress, Name::new("default", name))];
    for (change, ingress) in [
        // Its name sorts last, so it becomes the oldest user of the shared Service.
        (events(&ingress("zone", "site-0.test", "/zone", "shared", "")), "zone"),
        (events(&users("site-0", "new")), "site-0"),
        (
            events(&ingress("site-0-canary", "site-0.test", "/", "other", "canary: true")),
            "site-0-canary",
        ),
        (delete("zone"), "zone"),
    ] {
        let names =
            (1..SITES).flat_map(|it| [format!("site-{it}.test"), format!("www.site-{it}.test")]);
        let others: Vec<_> = names.map(|name| cluster.host(&name)).collect();
        let counts: Vec<_> = others.iter().map(Arc::strong_count).collect();
        let (own, earlier_table) = (cluster.host("site-0.test"), cluster.table.clone());
        assert!(cluster.send(change));

        assert!(!Arc::ptr_eq(&own, &cluster.host("alias-site-0.test")));
        // A host that was built again has lost a reference, and one that was copied has gained one.
        let touched =
            others.iter().zip(counts).filter(|(it, count)| Arc::strong_count(it) != *count);
        assert!(touched.count() < 10, "{ingress}");
        drop(earlier_table);
        let update = cluster.builder.take_update(&cluster.objects);
        let published = update.iter().map(|(it, _)| it).filter(|it| it.kind == Kind::Ingress);
        assert_eq!(published.map(|it| it.name.name()).collect::<Vec<_>>(), [ingress]);
    }
}

#[test]
fn a_backend_is_forgotten_once_no_request_has_it() {
    let mut cluster = Cluster::new();
    let external =
        "kind: Service\nmetadata: {name: old}\nspec: {type: ExternalName, externalName: old.test}";
    cluster.apply(&(ingress("web", "a.test", "/", "old", "") + external));
    let in_request = cluster.backend("a.test");
    cluster.apply(&ingress("web", "a.test", "/", "new", ""));
    let backends = &mut cluster.builder.backends;
    let directory = backends.directory(Some("default"));
    let known = |it: &Backends| (it.targets().len(), it.external_names().count());
    assert_eq!(known(backends), (2, 1));
    assert!(directory.get(b"default-old-80").is_some());
    drop(in_request);
    backends.sweep();
    assert_eq!(known(backends), (1, 0));
    cluster.apply(&ingress("more", "b.test", "/", "more", ""));
    let names = ["default-old-80", "default-new-80", "default-more-80"];
    assert_eq!(names.map(|name| directory.get(name.as_bytes()).is_some()), [false, true, true]);
}

#[test]
fn routes_with_the_same_annotations_share_their_settings_but_no_counters() {
    let mut cluster = Cluster::new();
    let sites = [
        ("a", "proxy-read-timeout: 5"),
        ("b", "proxy-read-timeout: 5"),
        ("c", "proxy-read-timeout: 6"),
        ("d", "limit-rps: 5"),
        ("e", "limit-rps: 5"),
    ];
    let site = |(name, annotations)| ingress(name, &format!("{name}.test"), "/", name, annotations);
    cluster.apply(&sites.map(site).concat());
    let [same, again, other, limited, also_limited] =
        sites.map(|(name, _)| cluster.rule(&format!("{name}.test"), "/"));
    let forward = |rule: &Rule| match &rule.action {
        Action::Forward(forward) => (Arc::as_ptr(forward), forward.timeouts.read.as_secs()),
        Action::Reply(_) => panic!("it does not forward"),
    };
    assert_eq!(forward(&same), forward(&again));
    assert_eq!((forward(&same).1, forward(&other).1), (5, 6));
    assert!(Arc::ptr_eq(&same.response, &again.response));
    assert_ne!(forward(&limited), forward(&also_limited));
}

#[test]
fn the_hosts_of_one_ingress_share_their_list_of_client_authorities() {
    let made = rcgen::generate_simple_self_signed(vec!["ca.test".to_owned()]).unwrap();
    let pem = made.cert.pem();
    let secret = format!("kind: Secret\nmetadata: {{name: ca}}\nstringData: {{ca.crt: {pem:?}}}");
    let web = ingress("web", "a.test", "/", "app", "auth-tls-secret: default/ca");
    let mut cluster = Cluster::new();
    cluster.apply(&(web.replace("rules: [", "rules: [{host: b.test}, ") + &secret));
    let tls = cluster.table.as_ref().unwrap().listeners.iter().find_map(Listener::tls).unwrap();
    let servers = ["a.test", "b.test"].map(|name| tls.servers.find(name).host);
    let [TlsServer::Https(one), TlsServer::Https(other)] = servers else { panic!("{servers:?}") };
    assert_eq!(one.certificate_request.as_ref().unwrap().authorities.len(), 1);
    assert!(Arc::ptr_eq(one, other));
}

#[test]
fn values_that_each_route_or_host_gets_have_a_limit() {
    for (name, cause) in [
        ("hawsepipe.io/health-check-send", "is longer than 4096 bytes; this version is rejected"),
        ("upstream-vhost", "is longer than 4096 bytes; this version is rejected"),
        ("server-alias", "is longer than a host name can be; it is ignored"),
    ] {
        let annotation = format!("{name}: {}", "a".repeat(4097));
        let mut cluster = Cluster::new();
        cluster.apply(&ingress("web", "a.test", "/", "app", &annotation));
        assert!(cluster.findings.iter().any(|it| it.contains(cause)), "{:?}", cluster.findings);
    }
}

/// The Ingress `yaml` with a new first rule, which has `count` paths. Each is `path` with its number
/// in place of `N`.
fn with_paths(yaml: &str, host: &str, path: &str, count: usize) -> String {
    let backend = "{service: {name: app, port: {number: 80}}}";
    let item = format!("{{path: '{path}', backend: {backend}}}");
    let items: Vec<_> = (0..count).map(|number| item.replace('N', &number.to_string())).collect();
    let rule = format!("{{host: {host}, http: {{paths: [{}]}}}}", items.join(", "));
    yaml.replace("rules: [", &format!("rules: [{rule}, "))
}

#[test]
fn only_the_ingress_with_too_many_paths_for_a_neighbours_server_snippet_is_closed() {
    let snippet = format!("deny all; add_header X-Long {};", "a".repeat(100_000));
    let manifests = [
        settings("allow-snippet-annotations: true, annotations-risk-level: Critical"),
        ingress("own", "a.test", "/own", "app", "server-snippet: 'TEXT'").replace("TEXT", &snippet),
        ingress("small", "a.test", "/small", "app", ""),
        with_paths(
            &ingress("large", "a.test", "/large", "app", "custom-http-errors: '503'"),
            "b.test",
            "/N",
            200,
        ),
    ];
    let mut cluster = Cluster::new();
    cluster.apply(&manifests.concat());
    let rules = ["/own", "/small", "/large"].map(|path| cluster.rule("a.test", path));
    assert!(rules.iter().all(|rule| rule.is_guarded));
    assert_eq!(rules.map(|rule| rule.is_closed()), [false, false, true]);
    assert!(cluster.rule("a.test", "/large").on_error.is_none());
    assert!(!cluster.rule("b.test", "/0").is_closed());
    let start = r#"default/large: server-snippet "" of default/own on host "a.test" amounts"#;
    assert!(cluster.findings.iter().any(|it| it.starts_with(start)), "{:?}", cluster.findings);
}

#[test]
fn open_paths_beyond_the_limit_on_comparisons_are_matched_as_written() {
    let annotations = "use-regex: true; whitelist-source-range: 10.0.0.0/8";
    // With 1,001 guarded paths, 999 open ones are checked. The name that sorts last counts as oldest.
    let manifests = [
        with_paths(&ingress("guarded", "a.test", "/g", "app", annotations), "a.test", "/gN", 1000),
        with_paths(&ingress("old", "a.test", "/old", "app", ""), "a.test", "/N", 998),
        ingress("new", "a.test", "/newest", "app", ""),
    ];
    let mut cluster = Cluster::new();
    cluster.apply(&manifests.concat());
    for (path, taken_by) in [("/OLDER", "/old"), ("/newest/a", "/newest"), ("/NEWEST", "/")] {
        assert_eq!(&*cluster.rule("a.test", path).origin.path, taken_by);
    }
    let is_reported = |it: &String| it.starts_with("default/new:") && it.contains("too costly");
    assert!(cluster.findings.iter().any(is_reported));
}

#[test]
fn a_neighbour_makes_no_more_paths_regular_expressions_than_the_limit() {
    let wide = with_paths(&ingress("wide", "a.test", "/a.c", "wide", ""), "b.test", "/N.", 1000);
    let mut cluster = Cluster::new();
    cluster.apply(&(wide + &ingress("regex", "a.test", "/", "regex", "use-regex: true")));
    for (path, service) in [("/a.c", "wide"), ("/abc", "regex")] {
        assert_eq!(&*cluster.rule("a.test", path).origin.service, service);
    }
    assert!(cluster.findings.iter().any(|it| it.contains("the further ones are matched as text")));
}

#[test]
fn a_guarded_path_that_is_matched_as_text_keeps_its_requests() {
    let (guard, long) = ("whitelist-source-range: 10.0.0.0/8", format!("/({}", ".".repeat(4100)));
    let manifests = [
        ingress("regex", "a.test", "/", "regex", "use-regex: true"),
        ingress("long", "a.test", &long, "long", guard),
        ingress("short", "a.test", "/x(", "short", guard),
        ingress("open", "a.test", "/x(/health", "open", ""),
    ];
    let mut cluster = Cluster::new();
    cluster.apply(&manifests.concat());
    for (path, service) in [(&*long, "long"), ("/x(/health", "open"), ("/x(/healthy", "short")] {
        assert_eq!(&*cluster.rule("a.test", path).origin.service, service);
    }
}
