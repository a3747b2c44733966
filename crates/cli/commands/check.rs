//! `hawsepipe check`: what would become of each Ingress and custom resource.

use std::fmt::{self, Write};
use std::io::Write as _;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Arg, ArgMatches, Command};
use hawsepipe_controller::audit::{Remark, Report, Summary, Verdict, Weight};
use hawsepipe_controller::sources::{Image, Switch};

use super::{
    BAD, BOLD, DOUBTFUL, FAINT, GOOD, output_option, print, printable, sources, wants_json,
};

const AFTER_HELP: &str = "\
Every serving flag is accepted, and overrides the running controller's; --help lists them.
Exits with 0 if all will be served, 1 if something is closed or rejected, 2 if it cannot run.

Examples:
  hawsepipe check
  hawsepipe check --set allow-snippet-annotations=true --output json
  hawsepipe check --switch-to registry.example.com/hawsepipe:0.1.0 > switch.yaml
  helm template ./chart | hawsepipe check --manifests - --all-classes";

pub(super) fn command() -> Command {
    let check = Command::new("check")
        .about("Says what would become of each Ingress, Gateway and route, and changes nothing");
    let switch_to = Arg::new("switch-to")
        .long("switch-to")
        .value_name("IMAGE")
        .value_parser(str::parse::<Image>)
        .conflicts_with_all(["manifests", "output"])
        .help("Prints the Helm values that switch ingress-nginx's or F5's release to this image");
    sources::add_options(check.arg(output_option()).arg(switch_to)).after_help(AFTER_HELP)
}

pub(super) fn run(matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    let loaded = sources::load(matches)?;
    let mut report = loaded.audit.report();
    report.flags = loaded.about_flags;
    if let Some(image) = matches.get_one::<Image>("switch-to") {
        let release = loaded.release.context(
            "found no controller that comes from ingress-nginx's or F5's Helm chart; change the image in its manifests",
        )?;
        return print_switch(&release.switch_to(image), &report);
    }
    report.notes.splice(..0, loaded.notes);
    let mut text = String::new();
    if wants_json(matches) {
        text = serde_json::to_string_pretty(&report)? + "\n";
    } else {
        write_report(&mut text, &report)?;
    }
    print(&text)?;
    Ok(if report.passes() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prints the values. The summary and any obstacles go to stderr, so that stdout is the file.
fn print_switch(switch: &Switch, report: &Report) -> anyhow::Result<ExitCode> {
    print(&switch.values)?;
    let mut text = String::new();
    write_summary(&mut text, report)?;
    for obstacle in &switch.obstacles {
        writeln!(text, "{BAD}Before you switch:{BAD:#} {}", printable(obstacle))?;
    }
    anstream::stderr().write_all(text.as_bytes())?;
    let is_ready = report.passes() && switch.obstacles.is_empty();
    Ok(if is_ready { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn write_report(out: &mut String, report: &Report) -> fmt::Result {
    for note in &report.notes {
        writeln!(out, "{}", printable(note))?;
    }
    end_paragraph(out);
    for (title, remarks) in [("Flags", &report.flags), ("Settings", &report.settings)] {
        if !remarks.is_empty() {
            writeln!(out, "{BOLD}{title}{BOLD:#}")?;
            write_remarks(out, remarks)?;
        }
    }
    // The worst verdicts are printed last, next to the summary.
    for (verdict, style) in [
        (Verdict::OtherClass, FAINT),
        (Verdict::Ok, GOOD),
        (Verdict::Warnings, DOUBTFUL),
        (Verdict::Closed, BAD),
        (Verdict::Rejected, BAD),
    ] {
        let word = verdict.name();
        for ingress in report.ingresses.iter().filter(|ingress| ingress.verdict == verdict) {
            let name = printable(&format!("{}/{}", ingress.namespace, ingress.name));
            write!(out, "{BOLD}{name}{BOLD:#}: {style}{word}{style:#}")?;
            if verdict == Verdict::OtherClass {
                write!(out, " ({})", printable(ingress.class.as_deref().unwrap_or("no class")))?;
            }
            out.push('\n');
            write_remarks(out, &ingress.findings)?;
        }
        for it in report.resources.iter().filter(|it| it.verdict == verdict) {
            let name = printable(&format!("{} {}/{}", it.kind, it.namespace, it.name));
            writeln!(out, "{BOLD}{name}{BOLD:#}: {style}{word}{style:#}")?;
            write_remarks(out, &it.findings)?;
        }
        end_paragraph(out);
    }
    write_summary(out, report)
}

fn write_summary(out: &mut String, report: &Report) -> fmt::Result {
    let (ingresses, resources) = (report.ingresses.len(), report.resources.len());
    if resources > 0 {
        let noun = if resources == 1 { "custom resource" } else { "custom resources" };
        write_counts(out, &format!("{resources} {noun}"), &report.resource_summary, "")?;
    }
    let ending = if report.would_not_start() {
        " The flags or settings are rejected, so nothing would be served."
    } else {
        ""
    };
    if ingresses == 0 && resources > 0 && ending.is_empty() {
        return Ok(());
    }
    let noun = if ingresses == 1 { "Ingress" } else { "Ingresses" };
    write_counts(out, &format!("{ingresses} {noun}"), &report.summary, ending)
}

/// `ending` is a sentence about a fault that the counts do not show.
fn write_counts(out: &mut String, subject: &str, summary: &Summary, ending: &str) -> fmt::Result {
    let Summary { ok, warnings, closed, rejected, other_class } = summary;
    let style = if summary.passes() && ending.is_empty() { GOOD } else { BAD };
    writeln!(
        out,
        "{style}{subject}: {ok} ok, {warnings} with warnings, {closed} closed, {rejected} rejected, \
         {other_class} of other classes.{ending}{style:#}"
    )
}

fn end_paragraph(out: &mut String) {
    if !out.is_empty() && !out.ends_with("\n\n") {
        out.push('\n');
    }
}

fn write_remarks(out: &mut String, remarks: &[Remark]) -> fmt::Result {
    let (grave, slight): (Vec<_>, Vec<_>) = remarks.iter().partition(|it| {
        it.severity >= Weight::Warning
            || (it.severity == Weight::Note && (it.rule.is_some() || it.field == "hostnames"))
    });
    for remark in &grave {
        let (word, style) = match remark.severity {
            Weight::Rejected => ("rejected", BAD),
            Weight::Closed => ("closed", BAD),
            Weight::Note => ("note", FAINT),
            _ => ("warning", DOUBTFUL),
        };
        writeln!(out, "  {style}{word}:{style:#} {}", printable(&remark.to_string()))?;
        if !remark.ingress_nginx.is_empty() {
            writeln!(
                out,
                "    {FAINT}ingress-nginx:{FAINT:#} {}",
                printable(&remark.ingress_nginx)
            )?;
        }
        writeln!(out, "    {FAINT}instead:{FAINT:#} {}", printable(&remark.instead))?;
    }
    for (weight, title) in [
        (Weight::Unverified, "unverified (not in the input, or not readable)"),
        (Weight::Note, "has no effect in hawsepipe"),
    ] {
        let name = |it: &&Remark| {
            if weight == Weight::Note {
                it.field.clone()
            } else {
                let guess = it.did_you_mean.as_ref().map(|name| format!(" (did you mean {name}?)"));
                format!("{} {:?}{}", it.field, it.value, guess.unwrap_or_default())
            }
        };
        let names: Vec<_> = slight.iter().filter(|it| it.severity == weight).map(name).collect();
        if !names.is_empty() {
            writeln!(out, "  {FAINT}{title}: {}{FAINT:#}", printable(&names.join(", ")))?;
        }
    }
    if !grave.is_empty() {
        end_paragraph(out);
    }
    Ok(())
}
