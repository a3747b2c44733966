//! `explain`, answered by a running process.

use hawsepipe_harness::{Backend, FreePort, Image, Launcher, Process, manifest};

use crate::tools::{BINARY, hawsepipe, run, site};

#[test]
fn inside_a_pod_the_running_process_is_asked_and_knows_the_secrets() {
    let (image, port) = (
        Image::of(BINARY, env!("CARGO_TARGET_TMPDIR")),
        FreePort::reserve_at([127, 0, 0, 1].into()),
    );
    let guarded = site("web", &[("auth-type", "basic"), ("auth-secret", "users")]);
    let _proxy = Launcher::of(image.command("controller"))
        .flag(&format!("--status-port={}", port.number()))
        .with(&manifest::secret("users", [("auth", "ann:{PLAIN}secret")]))
        .with(&Backend::echo("app"))
        .with(&guarded)
        .start();

    let mut command = image.command("controller");
    command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env_remove("KUBECONFIG");
    let mut explain = Process::spawn(command.args(["explain", "web.test"]));
    assert_eq!(explain.wait_for_exit().code(), Some(0));
    assert!(explain.stdout.wait_for("Outcome").ends_with("forwarded, if the guards let it"));
    assert_eq!(explain.stdout.matching("Findings"), [""; 0]);
}

#[test]
fn a_forwarded_port_gives_what_the_same_files_give() {
    let proxy = hawsepipe().with(&Backend::echo("app")).with(&site("web", &[])).start();
    let live = format!("--live={}", proxy.process.listener("status").port());
    let files = format!("--manifests={}", proxy.folder().display());
    let request =
        ["explain", "-XPUT", "-H", "Content-Length: 2000000", "--client=::1", "web.test/a?b=c&d"];
    let explain = |more: &[&str]| run(&[&request, more].concat(), "");

    assert!(explain(&[&live]).stdout.contains("413"));
    assert_eq!(explain(&[&live]).stdout, explain(&[&files]).stdout);
    assert_eq!(explain(&[&live, "-o=json"]).json(), explain(&[&files, "-o=json"]).json());
    assert_eq!(explain(&[&live, &files]).code, 2);
}

#[test]
fn a_port_that_is_no_status_port_is_an_error() {
    let proxy = hawsepipe().start();
    let live = format!("--live={}", proxy.process.listener("healthz").port());
    let ran = run(&["explain", &live, "web.test"], "");
    assert!(ran.code == 2 && ran.stderr.contains("cannot ask the running"), "{}", ran.stderr);
}
