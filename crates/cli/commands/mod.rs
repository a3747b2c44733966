//! The subcommands that print a result and exit: `check`, `explain`, `convert`, `ingress` and
//! `completions`.

mod check;
mod convert;
mod explain;
mod ingress;
pub(crate) mod invocation;
mod live;
mod sources;

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use clap::builder::EnumValueParser;
use clap::{Arg, ArgMatches, Command};
use clap_complete::Shell;

/// The exit status of a command that could not run, which is also that of a mistyped flag.
const COULD_NOT_RUN: u8 = 2;

const BOLD: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

pub(crate) fn all() -> [Command; 5] {
    let completions = Command::new("completions")
        .about("Prints the completions for a shell")
        .arg(Arg::new("shell").required(true).value_parser(EnumValueParser::<Shell>::new()))
        .after_help("Example:\n  source <(hawsepipe completions bash)");
    [check::command(), explain::command(), convert::command(), ingress::command(), completions]
}

/// Runs one of [`all`].
pub(crate) fn run(name: &str, matches: &ArgMatches) -> ExitCode {
    let outcome = match name {
        "check" => check::run(matches),
        "convert" => convert::run(matches),
        "explain" => explain::run(matches),
        "ingress" => ingress::run(matches),
        _ => completions(matches),
    };
    outcome.unwrap_or_else(|error| {
        _ = writeln!(io::stderr(), "error: {}", printable(&causes(&error)));
        COULD_NOT_RUN.into()
    })
}

/// Joins the chain of causes, skipping any cause that an outer error already quotes.
fn causes(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |all, cause| {
        if all.contains(&cause) { all } else { format!("{all}: {cause}") }
    })
}

fn completions(matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    let shell = *matches.get_one::<Shell>("shell").context("name a shell")?;
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut invocation::command(), "hawsepipe", &mut script);
    print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}

/// Writes to stdout, in colour if that is a terminal. A closed pipe, as with `| head`, is no error.
fn print(text: &str) -> io::Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Replaces control characters, so that a tenant's text cannot inject escape sequences or lines.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn output_option() -> Arg {
    let output = Arg::new("output").short('o').long("output").value_name("FORMAT");
    output.value_parser(["text", "json"]).default_value("text").help("For people, or for programs")
}

fn wants_json(matches: &ArgMatches) -> bool {
    matches.get_one::<String>("output").is_some_and(|format| format == "json")
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// The values of an option that can be repeated.
fn many<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, id: &str) -> Vec<T> {
    matches.get_many(id).into_iter().flatten().cloned().collect()
}
