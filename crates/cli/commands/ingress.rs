//! `hawsepipe ingress`: an Ingress from the URLs that it is to serve.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command};
use hawsepipe_controller::Draft;

use super::{key_and_value, many, print, printable};

const AFTER_HELP: &str = "\
A path that ends in * is a Prefix, and any other is Exact. The query may have:
  tls=SECRET            the Secret with the host's certificate; https:// alone takes the default one
  svc=SERVICE[:PORT]    the backend; NAME and port 80 unless given

Examples:
  hawsepipe ingress web 'http://shop.example.com/*' | kubectl apply -f -
  hawsepipe ingress api 'http://api.example.com/user/*?tls=my-cert&svc=web:8080' -a proxy-body-size=8m";

pub(super) fn command() -> Command {
    Command::new("ingress")
        .about("Prints an Ingress that serves the given URLs")
        .arg(Arg::new("name").value_name("NAME").required(true).help("The Ingress's name"))
        .arg(Arg::new("url").value_name("URL").required(true).num_args(1..).help("What it serves"))
        .arg(
            Arg::new("class")
                .long("class")
                .alias("ingress-class")
                .value_name("NAME")
                .default_value("nginx")
                .help("Its ingressClassName; empty for none"),
        )
        .arg(
            Arg::new("namespace")
                .short('n')
                .long("namespace")
                .value_name("NAME")
                .help("Its namespace"),
        )
        .arg(
            Arg::new("annotation")
                .short('a')
                .long("annotation")
                .value_name("KEY=VALUE")
                .action(ArgAction::Append)
                .value_parser(key_and_value)
                .help(
                    "An annotation; a key without / gets the prefix nginx.ingress.kubernetes.io/",
                ),
        )
        .after_help(AFTER_HELP)
}

pub(super) fn run(matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    let text = |id| matches.get_one::<String>(id).filter(|text| !text.is_empty()).cloned();
    let draft = Draft {
        name: text("name").unwrap_or_default(),
        namespace: text("namespace"),
        class: text("class"),
        annotations: many(matches, "annotation"),
        urls: many(matches, "url"),
    };
    let (manifest, warnings) = draft.write()?;
    for warning in warnings {
        writeln!(io::stderr(), "warning: {}", printable(&warning.to_string()))?;
    }
    print(&manifest)?;
    Ok(ExitCode::SUCCESS)
}
