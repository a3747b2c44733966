//! The `hawsepipe` command: it joins the controller to the proxy, and looks after the process.

mod admin;
mod command_line;
mod demo;
mod flags;
mod local_server;
mod log;
mod metrics;
mod options;
#[cfg(test)]
mod reference;
mod serve;
mod signals;
mod wait_shutdown;

use std::io::{self, Write};
use std::process::ExitCode;

use command_line::{Action, Invocation};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

fn main() -> ExitCode {
    // This fails only if there is a provider already, and nothing has run yet.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    if std::env::args_os().next().is_some_and(wait_shutdown::is_named) {
        let waited = wait_shutdown::run()
            .inspect_err(|error| eprintln!("cannot stop the controller: {error}"));
        return waited.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let invocation = command_line::parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    if invocation.flags.version {
        let printed = writeln!(io::stdout(), "hawsepipe {}", env!("CARGO_PKG_VERSION"));
        return if printed.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let _log = match log::start(invocation.flags.v) {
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

fn run(invocation: Invocation) -> anyhow::Result<()> {
    tracing::info!(version = %env!("CARGO_PKG_VERSION"), "starting");
    invocation.log_findings();
    raise_open_files_limit();
    match invocation.action {
        Action::Serve => serve::run(&invocation.flags, |_| {}),
        Action::Demo => demo::run(invocation.flags),
    }
}

/// A proxied request holds two descriptors, and the usual soft limit is 1024.
fn raise_open_files_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
