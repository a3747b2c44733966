//! `hawsepipe explain`: what would become of one request.

use std::fmt::Write;
use std::net::IpAddr;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::{BOLD, live, many, output_option, print, printable, sources, wants_json};
use crate::args::flags::DEFAULT_STATUS_PORT;
use crate::explanation::{DEFAULT_CLIENT, ExplainRequest};

const AFTER_HELP: &str = "\
Every serving flag is accepted, and overrides the running controller's; --help lists them.
Inside hawsepipe's pod, the running process is asked unless a flag, --set or a source is given.

Examples:
  hawsepipe explain https://shop.example.com/cart
  hawsepipe explain -X POST -H 'X-Canary: always' --client 10.0.0.7 http://shop.example.com/api
  hawsepipe explain -X POST -H 'Content-Length: 5000000' shop.example.com/upload
  hawsepipe explain --gateway infra/internal https://shop.example.com:8443/cart
  hawsepipe explain -H 'Content-Type: application/json' -d @order.json shop.example.com/orders
  hawsepipe explain --manifests ./site shop.example.com/";

pub(super) fn command() -> Command {
    let explain = Command::new("explain")
        .about("Says what would become of a request, and sends none")
        .arg(
            Arg::new("url")
                .value_name("URL")
                .required(true)
                .help("What is asked for; http:// unless it says otherwise"),
        )
        .arg(
            Arg::new("request")
                .short('X')
                .long("request")
                .value_name("METHOD")
                .help("The method; GET, or POST with --data"),
        )
        .arg(
            Arg::new("data")
                .short('d')
                .long("data")
                .value_name("BODY")
                .allow_hyphen_values(true)
                .help("The body, for the web application firewall; @FILE reads it from a file"),
        )
        .arg(
            Arg::new("header")
                .short('H')
                .long("header")
                .value_name("NAME: VALUE")
                .action(ArgAction::Append)
                .help("A header"),
        )
        .arg(
            Arg::new("client")
                .long("client")
                .value_name("ADDRESS")
                .value_parser(value_parser!(IpAddr))
                .default_value(DEFAULT_CLIENT.to_string())
                .help("The address that connects"),
        )
        .arg(
            Arg::new("gateway").long("gateway").value_name("NAMESPACE/NAME").help(
                "The Gateway that gets the request, by name or address; none for the Ingresses",
            ),
        )
        .arg(
            Arg::new("live")
                .long("live")
                .value_name("PORT")
                .num_args(0..=1)
                .require_equals(true)
                .value_parser(value_parser!(u16))
                .default_missing_value(DEFAULT_STATUS_PORT.to_string())
                .help("Asks the hawsepipe whose status port is on localhost, or forwarded there"),
        );
    sources::add_options(explain.arg(output_option())).after_help(AFTER_HELP)
}

pub(super) fn run(matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    let text = |id| matches.get_one::<String>(id).map_or("", String::as_str);
    let client = matches.get_one("client").copied().unwrap_or(DEFAULT_CLIENT);
    let body = matches.get_one::<String>("data").map(|data| read_body(data)).transpose()?;
    let usual_method = if body.is_some() { "POST" } else { "GET" };
    let method = matches.get_one::<String>("request").map_or(usual_method, String::as_str);
    let (url, headers) = (text("url"), many::<String>(matches, "header"));
    let request = ExplainRequest::new(url, method, &headers, client)?.with_body(body.clone())?;
    let request = request.through(matches.get_one("gateway").cloned());

    let (named_port, is_hypothetical) =
        (matches.get_one("live").copied(), sources::are_chosen(matches));
    ensure!(
        named_port.is_none() || !is_hypothetical,
        "--live explains what the running process does, so it takes no flags, settings or sources"
    );
    let port = if is_hypothetical { None } else { named_port.or_else(live::port_in_this_pod) };
    let (lines, json) = if let Some(port) = port {
        let fields = [
            ("url", url.into()),
            ("method", method.into()),
            ("client", client.to_string()),
            ("gateway", text("gateway").into()),
        ];
        let headers = headers.into_iter().map(|header| ("header", header));
        let headers = headers.chain(body.map(|body| ("body", body)));
        let answer = live::ask(port, &fields.into_iter().chain(headers).collect::<Vec<_>>())?;
        (answer.lines, serde_json::to_string_pretty(&answer.explanation)?)
    } else {
        let audit = sources::load(matches)?.audit;
        let inspection = (audit.inspect(&request.host()))
            .context("the settings are rejected; see `hawsepipe check`")?;
        let explanation = request.explain(&inspection)?;
        let lines = explanation.lines().into_iter().map(|(label, line)| (label.to_owned(), line));
        (lines.collect(), serde_json::to_string_pretty(&explanation)?)
    };
    print(&if wants_json(matches) { json + "\n" } else { table(&lines)? })?;
    Ok(ExitCode::SUCCESS)
}

fn read_body(argument: &str) -> anyhow::Result<String> {
    let Some(path) = argument.strip_prefix('@') else { return Ok(argument.to_owned()) };
    let content = std::fs::read(path).with_context(|| format!("cannot read {path}"))?;
    Ok(String::from_utf8_lossy(&content).into_owned())
}

fn table(lines: &[(String, String)]) -> Result<String, std::fmt::Error> {
    let (mut out, mut last) = (String::new(), "");
    for (label, line) in lines {
        let shown = if std::mem::replace(&mut last, label) == label { "" } else { label };
        writeln!(out, "{BOLD}{:12}{BOLD:#} {}", printable(shown), printable(line))?;
    }
    Ok(out)
}
