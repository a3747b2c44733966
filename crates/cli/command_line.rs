//! Reading the command line as Go's pflag does, so that a Deployment's arguments need no change.
//!
//! A value follows `=` or is the next argument, but a bool takes one only after `=`. The last
//! repeat wins, lists add up, and arguments that are no flags are ignored.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};
use hawsepipe_controller::declared::syntax::{Checks, Invalid};
use hawsepipe_controller::declared::{Declared, Spec, Support};

use crate::flags::{Flags, is_bool, is_list};
use crate::{commands, demo};

/// The Helm chart's first argument, which ingress-nginx's entrypoint takes as the program to run.
const CHART_COMMAND: &str = "/nginx-ingress-controller";
const POSITIONAL: &str = "positional";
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
    /// One of [`commands`], which reads its arguments itself.
    Command(String, ArgMatches),
}

/// The flags that were given, each with what its repeats come to.
#[derive(Debug, Default)]
pub(crate) struct Given(Vec<(&'static Spec, String)>);

impl Given {
    pub(crate) fn of(matches: &ArgMatches) -> Self {
        Self(Flags::SPECS.iter().filter_map(|spec| Some((spec, text_of(spec, matches)?))).collect())
    }

    /// Those of a controller, whose `arguments` lack the program's name.
    pub(crate) fn parse(arguments: &[String]) -> Result<Self, clap::Error> {
        serving()
            .no_binary_name(true)
            .try_get_matches_from(arguments)
            .map(|matches| Self::of(&matches))
    }

    pub(crate) fn overridden_by(mut self, other: Self) -> Self {
        self.0.retain(|(spec, _)| other.0.iter().all(|(theirs, _)| theirs.field != spec.field));
        self.0.extend(other.0);
        self
    }

    /// Those that have a value. An empty one unsets a flag that has no default.
    fn set(&self) -> impl Iterator<Item = &(&'static Spec, String)> {
        self.0.iter().filter(|(spec, text)| !(text.is_empty() && spec.default.is_empty()))
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = &'static Spec> {
        self.set().map(|(spec, _)| *spec)
    }

    pub(crate) fn remove_invalid(&mut self) -> Vec<(&'static Spec, Invalid)> {
        let judge = |(spec, text): &(&'static Spec, String)| {
            Some((*spec, Flags::default().set(spec, text, Checks::On).err()?))
        };
        let invalid: Vec<_> = self.set().filter_map(judge).collect();
        self.0.retain(|(spec, _)| invalid.iter().all(|(bad, _)| bad.field != spec.field));
        invalid
    }

    /// Their values, or what is wrong with them.
    pub(crate) fn flags(&self) -> Result<Flags, String> {
        let mut flags = Flags::defaults();
        for (spec, text) in self.set() {
            flags
                .set(spec, text, Checks::On)
                .map_err(|invalid| format!("--{} {text:?} {invalid}", spec.name()))?;
        }
        contradiction(&flags).map_or(Ok(flags), Err)
    }
}

impl Invocation {
    /// Logs what was given and is not acted on. Values are left out, since one is a licence key.
    pub(crate) fn log_findings(&self) {
        for spec in self.given.specs() {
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

/// Reads `arguments`, of which the first is the program's name. The error also stands for `--help`.
pub(crate) fn parse(
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
) -> Result<Invocation, clap::Error> {
    let mut arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    if arguments.get(1).is_some_and(|first| first == CHART_COMMAND) {
        arguments.remove(1);
    }
    let mut command = command();
    let matches = command.try_get_matches_from_mut(arguments)?;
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
    // Other words are ignored, as in ingress-nginx, but these would serve where an audit was meant.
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

/// The whole command line.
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
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .override_usage("hawsepipe [FLAGS]\n       hawsepipe --manifests PATH [FLAGS]\n       hawsepipe COMMAND ...")
        .after_help(EXAMPLES)
        .args_conflicts_with_subcommands(true)
        .disable_help_subcommand(true)
        .subcommand(demo)
        .subcommands(commands::all())
}

fn serving() -> Command {
    Command::new("hawsepipe")
        .args(Flags::SPECS.iter().map(argument))
        .arg(Arg::new(POSITIONAL).action(ArgAction::Append).hide(true))
}

pub(crate) fn argument(spec: &Spec) -> Arg {
    let status = match spec.support {
        Support::Active => "",
        Support::Inert => "(No effect.) ",
        Support::Unsupported => "(Not supported.) ",
    };
    let help = match spec.default {
        "" => format!("{status}{}", spec.effect),
        default => format!("{status}{} [default: {default}]", spec.effect),
    };
    let argument = Arg::new(spec.field)
        .long(spec.name())
        .short((spec.field == "v").then_some('v'))
        .action(ArgAction::Append)
        .value_name(spec.syntax)
        .help(help)
        .help_heading(spec.topic)
        .hide_default_value(true)
        .hide_short_help(spec.support != Support::Active);
    if is_bool(spec) {
        argument.num_args(0..=1).require_equals(true).default_missing_value("true")
    } else {
        argument.allow_hyphen_values(true)
    }
}

/// What a flag's repeats come to.
fn text_of(spec: &Spec, matches: &ArgMatches) -> Option<String> {
    let mut texts = values(spec.field, matches);
    if is_list(spec) && !texts.is_empty() { Some(texts.join(",")) } else { texts.pop() }
}

/// The values of an argument; none if the subcommand has no such argument.
fn values(id: &str, matches: &ArgMatches) -> Vec<String> {
    matches.try_get_many(id).ok().flatten().into_iter().flatten().cloned().collect()
}

/// Says which flags cannot hold together.
fn contradiction(flags: &Flags) -> Option<String> {
    let manifests = ("manifests", flags.manifests.is_some());
    let selector = ("watch-namespace-selector", flags.watch_namespace_selector.is_some());
    let exclusive = [
        (manifests, ("kubeconfig", flags.kubeconfig.is_some())),
        (manifests, ("apiserver-host", flags.apiserver_host.is_some())),
        (manifests, selector),
        (("watch-namespace", flags.watch_namespace.is_some()), selector),
        (
            ("publish-service", flags.publish_service.is_some()),
            ("publish-status-address", !flags.publish_status_address.is_empty()),
        ),
        (
            ("metrics-per-undefined-host", flags.metrics_per_undefined_host),
            ("metrics-per-host=false", !flags.metrics_per_host),
        ),
    ];
    if let Some(((one, _), (other, _))) = exclusive.iter().find(|(one, other)| one.1 && other.1) {
        return Some(format!("--{one} and --{other} exclude each other"));
    }

    let ports = [
        ("http-port", flags.http_port),
        ("https-port", flags.https_port),
        ("healthz-port", flags.healthz_port),
        ("status-port", flags.status_port),
    ];
    ports.iter().filter(|(_, port)| *port != 0).find_map(|(one, port)| {
        let (other, _) = ports.iter().find(|(other, same)| other != one && same == port)?;
        Some(format!("--{one} and --{other} are both {port}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags::DEFAULT_STATUS_PORT;

    fn read(line: &str) -> Result<Invocation, clap::Error> {
        parse(["hawsepipe"].into_iter().chain(line.split_whitespace()))
    }

    #[test]
    fn every_flag_takes_its_own_default() {
        for spec in Flags::SPECS {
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
