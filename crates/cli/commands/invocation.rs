//! The whole command line: which command it asks for, and with which flags.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{ArgMatches, Command};
use hawsepipe_controller::declared::{Declared, Support};

use crate::args::flags::Flags;
use crate::args::{Given, POSITIONAL, argument, f5, serving, values};
use crate::demo;

/// The Helm chart's first argument, which ingress-nginx's entrypoint takes as the program to run.
const CHART_COMMAND: &str = "/nginx-ingress-controller";

const EXAMPLES: &str = "\
Examples:
  hawsepipe demo                                       try it, with no cluster
  hawsepipe check                                      see what a switch would change
  hawsepipe explain https://shop.example.com/cart      see where a request goes
  hawsepipe --manifests ./site --http-port=8080 --https-port=8443
  hawsepipe --kubeconfig ~/.kube/config --configmap=ingress-nginx/ingress-nginx-controller";

/// What the command line asks for.
#[derive(Debug)]
pub(crate) struct Invocation {
    pub(crate) action: Action,
    pub(crate) flags: Flags,
    given: Given,
    positional: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Serve,
    Demo,
    /// A command that reads its arguments itself.
    Command(String, ArgMatches),
}

impl Invocation {
    /// Logs the flags and arguments that are ignored. Values are left out, since one flag holds a
    /// licence key.
    pub(crate) fn log_findings(&self) {
        for spec in self.given.noteworthy() {
            match spec.support {
                Support::Active => {}
                Support::Inert => {
                    tracing::info!("--{} tunes nginx or Go and has no effect here", spec.name());
                }
                Support::Unsupported => {
                    tracing::warn!("--{} is not supported; it is ignored", spec.name());
                }
            }
        }
        for word in &self.positional {
            tracing::warn!("the argument {word:?} is neither a command nor a flag; it is ignored");
        }
    }
}

/// Parses `arguments`, of which the first is the program's name. As usual with clap, `--help` is
/// returned as an error.
pub(crate) fn parse(
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
) -> Result<Invocation, clap::Error> {
    let mut arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    if arguments.get(1).is_some_and(|first| first == CHART_COMMAND) {
        arguments.remove(1);
    }
    let mut command = command();
    let matches = command.try_get_matches_from_mut(f5::with_two_dashes(arguments))?;
    let (action, matches) = match matches.subcommand() {
        Some(("demo", matches)) => (Action::Demo, matches),
        Some((name, matches)) => {
            let action = Action::Command(name.to_owned(), matches.clone());
            return Ok(Invocation {
                action,
                flags: Flags::defaults(),
                given: Given::default(),
                positional: Vec::new(),
            });
        }
        None => (Action::Serve, &matches),
    };
    let (given, positional) = (Given::of(matches), values(POSITIONAL, matches));
    // Positional arguments are ignored, as in ingress-nginx. A misspelt or misplaced command is an
    // error, though: `hawsepipe chek` must not start a server.
    for word in &positional {
        let names = command.get_subcommands().map(Command::get_name).chain(["help"]);
        let meant = { names }
            .find(|name| strsim::osa_distance(name, word) <= name.len() / 4)
            .map(str::to_owned);
        if let Some(name) = meant {
            let hint = if name == "help" { "--help".to_owned() } else { format!("{name} [FLAGS]") };
            let message =
                format!("{word:?} is not a command here; did you mean `hawsepipe {hint}`?");
            return Err(command.error(ErrorKind::InvalidSubcommand, message));
        }
    }
    let flags = given.flags().map_err(|fault| command.error(ErrorKind::InvalidValue, fault))?;
    Ok(Invocation { action, flags, given, positional })
}

/// The clap definition of all flags and subcommands.
pub(crate) fn command() -> Command {
    let demo_flags = demo::FLAGS.iter().filter_map(|&(name, default)| {
        let mut spec = *Flags::spec(name)?;
        spec.default = default;
        Some(argument(&spec).default_value(default))
    });
    let demo = Command::new("demo")
        .about("Serves a built-in example on loopback, with sample backends of its own")
        .args(demo_flags);
    serving()
        .about("A Kubernetes Ingress controller and reverse proxy that replaces ingress-nginx")
        .override_usage("hawsepipe [FLAGS]\n       hawsepipe --manifests PATH [FLAGS]\n       hawsepipe COMMAND ...")
        .after_help(EXAMPLES)
        .args_conflicts_with_subcommands(true)
        .disable_help_subcommand(true)
        .subcommand(demo)
        .subcommands(super::all())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::flags::DEFAULT_STATUS_PORT;

    fn read(line: &str) -> Result<Invocation, clap::Error> {
        parse(["hawsepipe"].into_iter().chain(line.split_whitespace()))
    }

    #[test]
    fn every_flag_takes_its_own_default() {
        for spec in Flags::SPECS.iter().filter(|spec| !crate::args::f5::is_only_f5s(spec)) {
            let flags = read(&format!("--{}={}", spec.name(), spec.default)).unwrap().flags;
            assert_eq!(format!("{flags:?}"), format!("{:?}", Flags::defaults()));
        }
        assert_eq!(Flags::defaults().status_port, DEFAULT_STATUS_PORT);
    }

    #[test]
    fn no_command_has_two_options_of_one_name() {
        command().debug_assert();
    }

    #[test]
    fn the_helm_charts_arguments_are_accepted() {
        let invocation = read(
            "/nginx-ingress-controller --publish-service=system/controller --election-id=leader \
             --controller-class=k8s.io/ingress-nginx --ingress-class=nginx --configmap=system/settings \
             --validating-webhook=:8443 --validating-webhook-certificate=/cert --validating-webhook-key=/key",
        )
        .unwrap();
        assert_eq!(invocation.flags.configmap.unwrap().as_str(), "system/settings");
        assert!(invocation.positional.is_empty());
    }

    #[test]
    fn lists_add_up_and_replace_their_default() {
        let flags = read("--time-buckets=1,2 --time-buckets 3").unwrap().flags;
        assert_eq!(flags.time_buckets, [1.0, 2.0, 3.0]);
    }

    #[test]
    fn an_empty_value_unsets_a_flag() {
        assert_eq!(read("--configmap=a/b --configmap=").unwrap().flags.configmap, None);
    }

    #[test]
    fn a_bool_does_not_take_the_next_argument() {
        let invocation = read("--disable-catch-all false --ingress-class-by-name=F").unwrap();
        assert!(invocation.flags.disable_catch_all && !invocation.flags.ingress_class_by_name);
        assert_eq!(invocation.positional, ["false"]);
    }

    #[test]
    fn verbosity_has_every_spelling() {
        for line in ["-v 3", "-v=3", "-v3", "--v 3", "--v=1 -v=3"] {
            assert_eq!(read(line).unwrap().flags.v, 3, "{line}");
        }
    }

    #[test]
    fn demo_is_a_command_only_in_first_place_and_has_its_own_ports() {
        let demo = read("demo --https-port=9443").unwrap();
        assert_eq!(demo.action, Action::Demo);
        assert_eq!((demo.flags.http_port, demo.flags.https_port), (8080, 9443));
        assert_eq!(read("--ingress-class demo").unwrap().action, Action::Serve);
    }

    #[test]
    fn mistakes_exit_with_2_and_name_the_flag() {
        for (line, name) in [
            ("--http-prot=80", "similar argument exists: '--http-port'"),
            ("check --all-clases", "--all-classes"),
            ("chek", "hawsepipe check"),
            ("--disable-catch-all demo", "hawsepipe demo"),
            ("--http-port=eighty", "--http-port"),
            ("--configmap=settings", "NAMESPACE/NAME"),
            ("--health-check-path=healthz", "--health-check-path"),
            ("--manifests=. --kubeconfig=config", "--kubeconfig"),
            ("--watch-namespace=a --watch-namespace-selector=b=c", "--watch-namespace-selector"),
            ("--publish-service=a/b --publish-status-address=192.0.2.1", "--publish-service"),
            ("--metrics-per-undefined-host --metrics-per-host=0", "--metrics-per-host"),
            ("--http-port=443", "--https-port"),
        ] {
            let error = read(line).unwrap_err();
            assert_eq!(error.exit_code(), 2, "{line}");
            assert!(error.to_string().contains(name), "{line}: {error}");
        }
    }
}
