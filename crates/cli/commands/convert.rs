//! `hawsepipe convert`: Gateway API objects for the Ingresses, and whether they would do the same.

use std::fmt::{self, Write};
use std::fs::File;
use std::io::{BufReader, Write as _};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use hawsepipe_controller::audit::Snapshot;
use hawsepipe_controller::convert::Dialect;

use super::{
    BAD, BOLD, DOUBTFUL, FAINT, GOOD, many, output_option, print, printable, sources, wants_json,
};
use crate::comparison::Difference;
use crate::comparison::access_log::AccessLog;
use crate::conversion::{Class, HostReport, Report, SideEffect, Summary, Task, Verdict};

const AFTER_HELP: &str = "\
The objects go to standard output and the report to standard error; with --output json, both are in
the JSON. A refused host has no objects. Every serving flag is accepted; --help lists them.
Exits with 0 if every host is the same, 1 if one is different, refused or affected, 2 if it cannot run.

Examples:
  hawsepipe convert > gateway.yaml
  hawsepipe convert --host shop.example.com --access-log access.log > shop.yaml
  hawsepipe convert --host shop.example.com --verify shop.yaml
  hawsepipe convert --manifests ./site --portable --output json";

pub(super) fn command() -> Command {
    let option = |name: &'static str, help: &'static str| Arg::new(name).long(name).help(help);
    let path =
        |name, help| option(name, help).value_name("PATH").value_parser(value_parser!(PathBuf));
    let convert = Command::new("convert")
        .about("Writes Gateway API objects for Ingresses and VirtualServers, and compares both on requests")
        .arg(
            option("host", "Converts only this host; _ is the catch-all")
                .value_name("NAME")
                .action(ArgAction::Append),
        )
        .arg(
            option("portable", "Uses only standard fields, and refuses a host that has a guard")
                .action(ArgAction::SetTrue),
        )
        .arg(path("access-log", "Compares the requests of this log too").action(ArgAction::Append))
        .arg(
            path("verify", "Compares with the objects of this file or folder, and writes none")
                .conflicts_with("portable"),
        );
    sources::add_options(convert.arg(output_option())).after_help(AFTER_HELP)
}

pub(super) fn run(matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    let given =
        matches.get_one::<PathBuf>("verify").map(|path| Snapshot::of_files(path, None, None));
    let task = Task {
        dialect: if matches.get_flag("portable") { Dialect::Portable } else { Dialect::Extended },
        hosts: many::<String>(matches, "host")
            .iter()
            .map(|it| it.trim().trim_end_matches('.').to_ascii_lowercase())
            .collect(),
        given: given.transpose()?.map(Snapshot::into_objects),
    };
    let loaded = sources::load(matches)?;
    let classes = task.draft(loaded.audit.converters()?)?;
    ensure!(
        classes.iter().any(|it| !it.drafts.is_empty()),
        "found no Ingress or VirtualServer of the controller's class; --all-classes includes the others"
    );
    let log = read_logs(&many(matches, "access-log"), &classes)?;
    let mut report = task.judge(classes, log.as_ref())?;
    // The first note names the controller. The others suggest options of `check`, and are left out.
    report.notes.splice(..0, loaded.notes.into_iter().take(1).chain(loaded.audit.report().notes));
    if wants_json(matches) {
        print(&(serde_json::to_string_pretty(&report)? + "\n"))?;
    } else {
        print(&report.yaml()?)?;
        let mut text = String::new();
        write_report(&mut text, &report)?;
        anstream::stderr().write_all(text.as_bytes())?;
    }
    let is_same =
        report.side_effects.is_empty() && report.hosts.iter().all(|it| it.verdict == Verdict::Same);
    Ok(if is_same { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read_logs(paths: &[PathBuf], classes: &[Class]) -> anyhow::Result<Option<AccessLog>> {
    if paths.is_empty() {
        return Ok(None);
    }
    let mut log = AccessLog::default();
    for Class { converter, drafts, .. } in classes {
        for name in drafts.iter().flat_map(|it| &it.names) {
            log.watch(name, &converter.before.table);
        }
    }
    for path in paths {
        let read = File::open(path).and_then(|file| log.read(BufReader::new(file)));
        read.with_context(|| format!("cannot read {}", path.display()))?;
    }
    Ok(Some(log))
}

fn write_report(out: &mut String, report: &Report) -> fmt::Result {
    for note in &report.notes {
        writeln!(out, "{}", printable(note))?;
    }
    out.extend((!out.is_empty()).then_some('\n'));
    // The worst verdicts are printed last, next to the summary.
    let mut hosts = Vec::from_iter(&report.hosts);
    hosts.sort_by_key(|it| it.verdict);
    for host in hosts {
        write_host(out, host)?;
    }
    for SideEffect { host, differences } in &report.side_effects {
        let host = printable(host);
        writeln!(
            out,
            "{BOLD}{host}{BOLD:#}: {DOUBTFUL}affected{DOUBTFUL:#} (it stays with its Ingresses)"
        )?;
        write_differences(out, differences)?;
    }
    let (Summary { same, different, refused }, count) = (&report.summary, report.hosts.len());
    let (style, noun) =
        (if *same == count { GOOD } else { BAD }, if count == 1 { "host" } else { "hosts" });
    writeln!(
        out,
        "\n{style}{count} {noun}: {same} same, {different} different, {refused} refused.{style:#}"
    )?;
    writeln!(
        out,
        "{FAINT}The verdicts rest on sample requests, and hold only for hawsepipe.{FAINT:#}"
    )
}

fn write_host(out: &mut String, host: &HostReport) -> fmt::Result {
    let (word, style) = match host.verdict {
        Verdict::Same => ("same", GOOD),
        Verdict::Different => ("different", DOUBTFUL),
        Verdict::Refused => ("refused", BAD),
    };
    let detail = host.reason.clone().unwrap_or_else(|| format!("{} requests", host.requests));
    writeln!(
        out,
        "{BOLD}{}{BOLD:#}: {style}{word}{style:#} ({})",
        printable(&host.host),
        printable(&detail)
    )?;
    write_differences(out, &host.differences)?;
    for note in &host.notes {
        writeln!(out, "  {FAINT}note:{FAINT:#} {}", printable(note))?;
    }
    Ok(())
}

fn write_differences(out: &mut String, differences: &[Difference]) -> fmt::Result {
    for shown in differences.chunk_by(|a, b| a.request == b.request) {
        for (position, it) in shown.iter().enumerate() {
            if position == 0 {
                writeln!(out, "  {}", printable(&it.request.to_string()))?;
            }
            writeln!(
                out,
                "    {}",
                printable(&format!("{}: {} -> {}", it.aspect, it.before, it.after))
            )?;
        }
    }
    Ok(())
}
