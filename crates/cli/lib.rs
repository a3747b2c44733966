//! The `hawsepipe` command: it joins the controller to the proxy, and looks after the process.

mod admin;
mod args;
mod commands;
mod comparison;
mod conversion;
mod demo;
mod explanation;
mod health_probe;
mod local_client;
mod local_server;
mod log;
mod metrics;
mod processes;
mod serve;
mod signals;
mod wait_shutdown;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::commands::invocation::{self, Action, Invocation};

/// Does what the command line asks for.
pub fn main() -> ExitCode {
    // This fails only if there is a provider already, and nothing has run yet.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    if let Some(outcome) = run_helper() {
        let outcome = outcome.inspect_err(|error| eprintln!("{error:#}"));
        return outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let invocation = invocation::parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    if let Action::Command(name, matches) = &invocation.action {
        return commands::run(name, matches);
    }
    if invocation.flags.version {
        let printed = writeln!(io::stdout(), "hawsepipe {}", env!("CARGO_PKG_VERSION"));
        return if printed.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let _log = match log::start(invocation.flags.v, invocation.flags.log_format) {
        Ok(log) => log,
        Err(error) => {
            eprintln!("cannot start the log: {error:#}");
            return ExitCode::FAILURE;
        }
    };
    match run(invocation) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Runs the `preStop` hook or the probe, if the binary was invoked under its name. The image has no
/// shell, so these are links to this binary.
fn run_helper() -> Option<anyhow::Result<()>> {
    let mut arguments = std::env::args_os();
    match Path::new(&arguments.next()?).file_name()?.to_str()? {
        wait_shutdown::NAME => Some(wait_shutdown::run().context("cannot stop the controller")),
        health_probe::NAME => Some(health_probe::run(&arguments.collect::<Vec<_>>())),
        _ => None,
    }
}

fn run(invocation: Invocation) -> anyhow::Result<()> {
    tracing::info!(version = %env!("CARGO_PKG_VERSION"), "starting");
    invocation.log_findings();
    raise_open_files_limit();
    if invocation.action == Action::Demo {
        demo::run(invocation.flags)
    } else {
        serve::run(&invocation.flags, |_, _| {})
    }
}

/// A proxied request holds two descriptors, and the usual soft limit is 1024.
fn raise_open_files_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
