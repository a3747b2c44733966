//! Whose `server-snippet` in an `ExtensionRef` a host gets, since it applies to all of the host's routes.

use hawsepipe_harness::gateway::{gateway, listener, prefix, route};
use hawsepipe_harness::{Backend, Manifest, Proxy, manifest};
use serde_json::{Value, json};

use crate::tools::{SNIPPETS, hawsepipe};

/// A namespace's route for `path` with its backend, and with a `server-snippet` unless that is empty.
fn tenant(namespace: &str, host: &str, path: &str, snippet: &str, backend: &Backend) -> Vec<Value> {
    let mut rule = prefix(path, "app");
    if !snippet.is_empty() {
        let reference = json!({"group": "", "kind": "ConfigMap", "name": "own"});
        rule["filters"] = json!([{"type": "ExtensionRef", "extensionRef": reference}]);
    }
    let mut route = route("HTTPRoute", "web", &[host], &[rule]);
    route["spec"]["parentRefs"] = json!([{"namespace": "default", "name": "main"}]);
    let mut all = vec![route, manifest::config_map("own", [("server-snippet", snippet)])];
    all.extend(backend.objects());
    manifest::in_namespace(namespace, &all)
}

fn start(tenants: &[Vec<Value>]) -> Proxy {
    let mut open = listener("http", "HTTP", 80, "");
    open["allowedRoutes"] = json!({"namespaces": {"from": "All"}});
    let launcher = SNIPPETS.iter().fold(hawsepipe(), |it, (key, value)| it.setting(key, value));
    launcher
        .flag("--shared-gateway=default/main")
        .with(&gateway("main", &[open]))
        .with(&tenants.concat())
        .start()
}

#[test]
fn only_the_namespace_of_the_oldest_route_gives_a_host_its_snippet() {
    let app = Backend::echo("app");
    let proxy = start(&[
        tenant("a", "one.test", "/", "", &app),
        tenant("b", "one.test", "/b", "return 418;", &app),
        tenant("c", "two.test", "/", "location /d/secret { deny all; }", &app),
        tenant("d", "two.test", "/d", "", &app),
    ]);
    let statuses = ["one.test/", "one.test/b", "two.test/d", "two.test/d/secret"]
        .map(|url| proxy.get(&format!("http://{url}")).status);
    assert_eq!(statuses, [200, 500, 200, 403]);
    proxy.process.stderr.wait_for("server-snippet does not apply to one.test");
}

#[test]
fn a_snippet_on_a_wildcard_closes_its_rule_since_a_narrower_host_would_bypass_it() {
    let app = Backend::echo("app");
    let proxy = start(&[
        tenant("a", "*.test", "/", "return 403;", &app),
        tenant("b", "b.test", "/b", "", &app),
    ]);
    assert_eq!(
        ["/b", "/other"].map(|path| proxy.get(&format!("http://b.test{path}")).status),
        [200, 503]
    );
}
