//! `check`, `explain`, `convert`, `ingress` and the status page, as their users run them.

mod agreement;
mod browser;
mod check;
mod convert;
mod diagnosis;
mod explain;
mod f5;
mod gateways;
mod ingress;
mod kubeconfig;
mod live;
mod page;
mod safe_defaults;

use std::io::Write;
use std::process::Stdio;

use hawsepipe_harness::{Ingress, Launcher, Manifest, Process, Rule};
use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_hawsepipe");
const SNIPPETS: [(&str, &str); 2] =
    [("allow-snippet-annotations", "true"), ("annotations-risk-level", "Critical")];

/// What a command left behind.
struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Ran {
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.stderr))
    }
}

fn run(arguments: &[&str], input: &str) -> Ran {
    let mut command = Process::command(BINARY);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.env_remove("CLICOLOR_FORCE").spawn().unwrap();
    // A command that refuses its arguments reads nothing.
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// Runs a command on objects that it gets on standard input.
fn run_on(objects: &[&dyn Manifest], arguments: &[&str]) -> Ran {
    let documents: Vec<_> =
        objects.iter().flat_map(|it| it.objects()).map(|it| it.to_string()).collect();
    run(&[arguments, &["--manifests", "-"]].concat(), &documents.join("\n---\n"))
}

fn hawsepipe() -> Launcher {
    Launcher::new(BINARY)
}

/// An Ingress whose host is `NAME.test`.
fn site(name: &str, annotations: &[(&str, &str)]) -> Ingress {
    let ingress = Ingress::new(name).rule(Rule { host: format!("{name}.test"), ..Rule::default() });
    annotations.iter().fold(ingress, |ingress, (key, value)| ingress.annotation(key, value))
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run(&["completions", shell], "").stdout;
        assert!(
            ["explain", "all-classes", "http-port"].iter().all(|word| script.contains(word)),
            "{shell}"
        );
    }
}
