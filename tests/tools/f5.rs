//! F5's objects in `check`, `explain` and the status page.

use hawsepipe_harness::{Authority, Backend, Ingress, manifest};
use serde_json::{Value, json};

use super::page::ask;
use super::{Ran, hawsepipe, run_on};

/// A VirtualServer with a Policy and a delegated path, and two objects that are not served.
fn resources() -> Vec<Value> {
    let upstreams = json!([{"name": "app", "service": "app", "port": 80}]);
    let winter = json!({"conditions": [{"header": "X-Season", "value": "winter"}], "action": {"return": {"body": "cocoa"}}});
    let server = json!({
        "host": "cafe.test", "tls": {"secret": "cafe"}, "upstreams": upstreams,
        "routes": [
            {"path": "/menu", "matches": [winter], "action": {"pass": "app"}},
            {"path": "/staff", "policies": [{"name": "firewall"}], "action": {"pass": "app"}},
            {"path": "/tea", "route": "tea"},
        ],
    });
    let route = |host| json!({"host": host, "upstreams": upstreams, "subroutes": [{"path": "/tea", "action": {"pass": "app"}}]});
    vec![
        manifest::tls_secret("cafe", &Authority::shared().issue_expired("cafe", &["cafe.test"])),
        manifest::f5("VirtualServer", "cafe", &server),
        manifest::f5("VirtualServerRoute", "tea", &route("cafe.test")),
        manifest::f5("VirtualServerRoute", "orphan", &route("gone.test")),
        manifest::f5("Policy", "firewall", &json!({"waf": {"enable": true}})),
    ]
}

fn ingress() -> Ingress {
    super::site("web", &[]).annotation("nginx.org/tea", "1")
}

fn run(arguments: &[&str]) -> Ran {
    let arguments = [arguments, &["-o=json", "-nginx-configmaps=default/settings"]].concat();
    run_on(&[&Backend::echo("app"), &resources(), &ingress()], &arguments)
}

#[test]
fn check_judges_each_object_and_says_nothing_of_ingress_nginx() {
    let ran = run(&["check"]);
    let report = ran.json();
    let verdicts = report["resources"].as_array().unwrap().iter();
    let verdicts: Value = verdicts.map(|it| json!([it["name"], it["verdict"]])).collect();
    let expected =
        json!([["cafe", "closed"], ["orphan", "rejected"], ["tea", "ok"], ["firewall", "closed"]]);
    assert_eq!((ran.code, verdicts), (1, expected));
    assert!(report["resources"][0].to_string().contains("certificate-expired"));
    let web = &report["ingresses"][0];
    assert_eq!([&web["verdict"], &web["findings"][0]["ingress_nginx"]], ["warnings", ""]);
}

#[test]
fn check_names_the_flag_that_custom_resources_need() {
    let ran = run_on(&[&resources()], &["check"]);
    assert!(ran.stdout.contains("needs --enable-custom-resources"), "{}", ran.stdout);
}

#[test]
fn explain_names_the_object_of_a_route_and_the_policy_that_closes_it() {
    let tea = run(&["explain", "cafe.test/tea"]).json();
    assert_eq!(tea["resource"]["kind"], "VirtualServerRoute");
    assert_eq!(
        run(&["explain", "-HX-Season: Winter", "cafe.test/menu"]).json()["outcome"]["status"],
        200
    );
    let staff = run(&["explain", "cafe.test/staff"]).json();
    assert_eq!(staff["outcome"]["status"], 500);
    assert!(staff["findings"].to_string().contains("Policy default/firewall"));
    let web = run(&["explain", "web.test/"]).json();
    assert_eq!((&web["route"]["ingress"], &web["rivals"]), (&json!("default/web"), &json!([])));
}

#[test]
fn the_status_page_lists_routes_and_certificates() {
    let app = Backend::echo("app");
    let launcher = hawsepipe().flags(&manifest::f5_flags()).with(&app);
    let proxy = launcher.with(&resources()).with(&ingress()).start();
    let column = |list: &str, search: &str, pointer: &str| -> Value {
        let table = &ask(&proxy, "overview", &[("search", search)])["table"];
        let rows = table[list]["rows"].as_array().unwrap().iter();
        rows.map(|row| row.pointer(pointer).cloned().unwrap_or_default()).collect()
    };
    assert_eq!(column("routes", "closed", "/path"), json!(["/staff"]));
    assert_eq!(column("routes", "cafe.test/tea/green", "/resource/name")[0], "default/tea");
    assert_eq!(column("routes", "web.test", "/resource/kind"), json!(["Ingress"]));
    assert_eq!(column("certificates", "expired", "/certificate/secret"), json!(["default/cafe"]));
}
