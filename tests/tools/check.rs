//! `hawsepipe check` on files.

use hawsepipe_harness::{Authority, Backend, Ingress, Manifest, Rule, manifest};
use serde_json::{Value, json};

use crate::tools::{run, run_on, site};

fn check(objects: &[&dyn Manifest], arguments: &[&str]) -> (i32, Value) {
    let ran = run_on(objects, &[&["check", "--output", "json"], arguments].concat());
    (ran.code, ran.json())
}

fn verdicts(report: &Value) -> Vec<&str> {
    report["ingresses"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["verdict"].as_str().unwrap())
        .collect()
}

/// The findings about one Ingress, as `severity field message`.
fn findings(report: &Value, name: &str) -> Vec<String> {
    let ingress = report["ingresses"].as_array().unwrap().iter().find(|it| it["name"] == name);
    let line = |it: &Value| {
        ["severity", "field", "message"].map(|key| it[key].as_str().unwrap()).join(" ")
    };
    ingress.unwrap()["findings"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn each_ingress_gets_a_verdict_and_only_closed_or_rejected_ones_fail_the_check() {
    let (app, plain) = (Backend::echo("app"), site("a", &[("proxy-buffer-size", "8k")]));
    let doubtful = site("b", &[("proxy-body-size", "10MB")]);
    let closed = site("c", &[("allowlist-source-range", "10.0.0.0/33")]);
    let rejected = site("d", &[("configuration-snippet", "return 200;")]);
    let foreign = site("e", &[("allowlist-source-range", "none")]).class(Some("traefik"));

    let (code, report) = check(&[&app, &plain, &doubtful, &closed, &rejected, &foreign], &[]);
    assert_eq!(verdicts(&report), ["ok", "warnings", "closed", "rejected", "other-class"]);
    assert_eq!(
        report["summary"],
        json!({"ok": 1, "warnings": 1, "closed": 1, "rejected": 1, "other-class": 1})
    );
    assert_eq!(
        report["ingresses"][1],
        json!({"namespace": "default", "name": "b", "class": "nginx", "verdict": "warnings", "findings": [{
            "severity": "warning", "field": "proxy-body-size", "value": "10MB",
            "message": "is not a size (write 10m); using 1m",
            "ingress_nginx": "Does the same, but does not report it.", "instead": "Write 10m.",
        }]})
    );
    assert_eq!(code, 1);
    assert_eq!(check(&[&plain, &doubtful, &foreign], &[]).0, 0);
    assert_eq!(check(&[&foreign], &["--all-classes"]).0, 1);
}

#[test]
fn what_is_not_among_the_files_is_unverified_and_what_is_there_is_judged() {
    let guarded =
        site("web", &[("auth-type", "basic"), ("auth-secret", "users")]).tls("cert", &["web.test"]);
    let (code, report) = check(&[&guarded], &[]);
    assert_eq!((code, verdicts(&report)), (0, vec!["ok"]));
    let unverified = findings(&report, "web");
    assert!(
        unverified.len() == 3 && unverified.iter().all(|line| line.starts_with("unverified")),
        "{unverified:?}"
    );

    let (code, report) = check(&[&guarded, &manifest::secret("users", [("htpasswd", "")])], &[]);
    assert_eq!((code, verdicts(&report)), (1, vec!["closed"]));
}

#[test]
fn set_overrides_the_config_map_and_flags_apply() {
    let snippet = site("web", &[("configuration-snippet", "return 200;")]).class(Some("edge"));
    let map = manifest::config_map(
        "map",
        [("allow-snippet-annotations", "true"), ("annotations-risk-level", "Low")],
    );
    let flags = ["--configmap=default/map", "--ingress-class=edge"];
    assert_eq!(verdicts(&check(&[&snippet, &map], &flags).1), ["rejected"]);
    let raised = [&flags[..], &["--set", "annotations-risk-level=Critical"]].concat();
    assert_eq!(verdicts(&check(&[&snippet, &map], &raised).1), ["ok"]);
}

#[test]
fn misspelt_list_of_trusted_peers_is_not_taken_for_the_default_that_trusts_all() {
    let (code, report) = check(&[&site("web", &[])], &["--set", "proxy-real-ip-cidr=10.0.0/8"]);
    assert_eq!((code, &report["settings"][0]["severity"]), (1, &json!("rejected")));
}

#[test]
fn rejected_settings_fail_the_check_and_hide_no_other_finding() {
    let arguments = [
        "--set",
        "block-cidrs=nonsense",
        "--set",
        "keep-alive=long",
        "--enable-ssl-chain-completion",
    ];
    let (code, report) = check(&[&site("web", &[("proxy-body-size", "10MB")])], &arguments);
    assert_eq!((code, verdicts(&report)), (1, vec!["warnings"]));
    let fields = |part: &str| {
        report[part].as_array().unwrap().iter().map(|it| it["field"].clone()).collect::<Value>()
    };
    assert_eq!(fields("settings"), json!(["block-cidrs", "keep-alive"]));
    assert_eq!(fields("flags"), json!(["--enable-ssl-chain-completion"]));
}

#[test]
fn classes_do_not_shadow_each_other() {
    let of_class = |name, class| Ingress::new(name).class(Some(class));
    let all = vec![of_class("a", "internal"), of_class("b", "external"), of_class("c", "external")];
    assert_eq!(verdicts(&check(&[&all], &["--all-classes"]).1), ["ok", "warnings", "ok"]);
}

#[test]
fn what_bites_today_is_reported() {
    let expired =
        manifest::tls_secret("old", &Authority::shared().issue_expired("old", &["old.test"]));
    let ingresses = vec![
        site("old", &[]).tls("old", &["old.test"]),
        site("mismatched", &[]).tls("old", &["mismatched.test"]),
        site("misspelt", &[("rewrite-taget", "/")]),
        site("foreign", &[("nginx.org/hsts", "true")]),
        site("lonely", &[("canary", "true")]),
        Ingress::new("regex").route("/(shop|cart)", "app").annotation("use-regex", "true"),
        Ingress::new("neighbour").route("/about", "app"),
        Ingress::new("shadowed").route("/shop", "app").annotation("use-regex", "true"),
        Ingress::new("portless").rule(Rule {
            host: "portless.test".into(),
            port: hawsepipe_harness::Port::Number(81),
            ..Rule::default()
        }),
    ];
    let (code, report) = check(&[&Backend::echo("app"), &expired, &ingresses], &[]);
    assert_eq!(code, 0);
    for (name, text) in [
        ("old", "secretName expired on"),
        ("mismatched", "secretName is not valid for mismatched.test"),
        ("misspelt", "(write rewrite-target)"),
        ("foreign", "nginx.org/hsts is for F5's"),
        ("lonely", "has no primary"),
        ("regex", "the webhook refuses"),
        ("neighbour", "is read as a regular expression, since default/regex"),
        ("shadowed", "is shadowed by \"/(shop|cart)\""),
        ("portless", "service has no port 81"),
    ] {
        let found = findings(&report, name);
        assert!(
            matches!(&*found, [only] if only.starts_with("warning") && only.contains(text)),
            "{name}: {found:?}"
        );
    }
}

#[test]
fn text_ends_with_a_summary_and_a_tenant_cannot_command_the_terminal() {
    let ran = run_on(&[&site("web", &[("red\u{1b}[31m", "\u{1b}[2J\nfake")])], &["check"]);
    assert!(!ran.stdout.contains('\u{1b}') && !ran.stdout.contains("\nfake"), "{}", ran.stdout);
    assert!(ran.stdout.starts_with("default/web: warnings\n"), "{}", ran.stdout);
    assert!(ran.stdout.ends_with(
        "\n1 Ingress: 0 ok, 1 with warnings, 0 closed, 0 rejected, 0 of other classes.\n"
    ));
}

#[test]
fn what_cannot_be_read_exits_with_2_and_says_where() {
    for (arguments, input, cause) in [
        (&["--manifests", "-"][..], "kind: Ingress\nmetadata:\n  nmae: web\n", "standard input:3"),
        (&["--manifests", "/no/such/folder"], "", "/no/such/folder"),
        (&["--kubeconfig", "/no/such/file"], "", "kubeconfig"),
        (&["--manifests", "-", "--set", "hsts"], "", "KEY=VALUE"),
        (&["--manifests", "-", "--http-port=x"], "", "--http-port"),
    ] {
        let ran = run(&[&["check"], arguments].concat(), input);
        assert!(
            ran.code == 2 && ran.stdout.is_empty() && ran.stderr.contains(cause),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_folder_is_read_whole() {
    let ran = run(
        &[
            "check",
            "--manifests",
            concat!(env!("CARGO_MANIFEST_DIR"), "/examples/canary"),
            "-o=json",
        ],
        "",
    );
    assert_eq!(verdicts(&ran.json()), ["ok", "ok"]);
    assert_eq!(ran.json()["ingresses"][0]["findings"], json!([]));
}

#[test]
fn input_without_objects_is_an_error_and_not_a_clean_cluster() {
    for input in ["", "\n# nothing\n---\n", r#"{"kind": "List", "items": []}"#] {
        let ran = run(&["check", "--manifests", "-"], input);
        assert_eq!((ran.code, &*ran.stdout), (2, ""), "{input:?}");
        assert!(ran.stderr.contains("standard input is empty"), "{}", ran.stderr);
    }
    assert_eq!(run(&["check", "--manifests", "-"], "kind: Deployment").code, 0);
}

#[test]
fn the_settings_count_although_another_namespace_is_watched() {
    let settings = manifest::settings([
        ("allow-snippet-annotations", "true"),
        ("annotations-risk-level", "Critical"),
    ]);
    let web = site("web", &[("configuration-snippet", "return 200;")]);
    let flag = manifest::settings_flag();
    let flags = [&*flag, "--watch-namespace=default"];
    assert_eq!(verdicts(&check(&[&web, &settings], &flags).1), ["ok"]);
    assert_eq!(verdicts(&check(&[&web], &flags).1), ["rejected"]);
}
