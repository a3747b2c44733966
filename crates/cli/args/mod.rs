//! Reading the command line as Go's pflag does, so that a Deployment's arguments need no change.
//!
//! A value follows `=` or is the next argument, but a bool takes one only after `=`. The last
//! repeat wins, lists add up, and arguments that are no flags are ignored.

pub(crate) mod f5;
pub(crate) mod flags;
mod gateways;
pub(crate) mod metrics_readers;
pub(crate) mod options;
#[cfg(test)]
mod reference;

use clap::{Arg, ArgAction, ArgMatches, Command};
use hawsepipe_controller::declared::syntax::{Checks, Invalid};
use hawsepipe_controller::declared::{Declared, Spec, Support};

use self::flags::{Flags, is_bool, is_list};

pub(crate) const POSITIONAL: &str = "positional";

/// The flags on a command line, each with its value after repeats are merged.
#[derive(Debug, Default)]
pub(crate) struct Given(Vec<(&'static Spec, String)>);

impl Given {
    pub(crate) fn of(matches: &ArgMatches) -> Self {
        let is_f5s = !values("nginx_configmaps", matches).is_empty();
        let given = |spec: &'static Spec| match text_of(spec, matches)? {
            text if is_f5s && spec.field == "log_format" => {
                Some((spec, f5::log_format(&text).into()))
            }
            text => Some((spec, text)),
        };
        Self(Flags::SPECS.iter().filter_map(given).collect())
    }

    /// Parses the arguments of a controller's container, which do not include the program's name.
    pub(crate) fn parse(arguments: &[String]) -> Result<Self, clap::Error> {
        serving()
            .no_binary_name(true)
            .try_get_matches_from(f5::with_two_dashes(arguments.iter().map(Into::into).collect()))
            .map(|matches| Self::of(&matches))
    }

    pub(crate) fn overridden_by(mut self, other: Self) -> Self {
        self.0.retain(|(spec, _)| other.0.iter().all(|(theirs, _)| theirs.field != spec.field));
        self.0.extend(other.0);
        self
    }

    /// The flags that are set. An empty value unsets a flag that has no default.
    fn set(&self) -> impl Iterator<Item = &(&'static Spec, String)> {
        self.0.iter().filter(|(spec, text)| !(text.is_empty() && spec.default.is_empty()))
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = &'static Spec> {
        self.set().map(|(spec, _)| *spec)
    }

    /// Whether this is the command line of F5's controller.
    pub(crate) fn is_f5s(&self) -> bool {
        self.specs().any(|spec| spec.field == "nginx_configmaps")
    }

    /// The flags to report if they are ignored. F5's chart passes many of its own with their default
    /// values, so those are left out, as are F5's that have no effect.
    pub(crate) fn noteworthy(&self) -> impl Iterator<Item = &'static Spec> {
        let is_silent = |spec: &Spec, text: &str| {
            f5::is_only_f5s(spec) && (text == spec.default || spec.support == Support::Inert)
        };
        self.set().filter(move |(spec, text)| !is_silent(spec, text)).map(|(spec, _)| *spec)
    }

    pub(crate) fn remove_invalid(&mut self) -> Vec<(&'static Spec, Invalid)> {
        let judge = |(spec, text): &(&'static Spec, String)| {
            Some((*spec, Flags::default().set(spec, text, Checks::On).err()?))
        };
        let invalid: Vec<_> = self.set().filter_map(judge).collect();
        self.0.retain(|(spec, _)| invalid.iter().all(|(bad, _)| bad.field != spec.field));
        invalid
    }

    /// Parses the values. The error describes an invalid value, or two flags that conflict.
    pub(crate) fn flags(&self) -> Result<Flags, String> {
        self.flags_for(Purpose::Serving)
    }

    /// As [`Self::flags`], for any purpose.
    pub(crate) fn flags_for(&self, purpose: Purpose) -> Result<Flags, String> {
        let mut flags = Flags::defaults();
        let given: Vec<_> = self.specs().collect();
        for (spec, text) in self.set() {
            flags
                .set(spec, text, Checks::On)
                .map_err(|invalid| format!("--{} {text:?} {invalid}", spec.name()))?;
        }
        flags.restate_f5(&given)?;
        contradiction(&flags, purpose).map_or(Ok(flags), Err)
    }
}

/// What flags are read for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Serving,
    /// `check`, `explain` or `convert`, whose files may be meant for a cluster.
    Audit,
}

pub(crate) fn serving() -> Command {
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
        .hide_short_help(spec.support != Support::Active || f5::is_only_f5s(spec));
    if is_bool(spec) {
        argument.num_args(0..=1).require_equals(true).default_missing_value("true")
    } else {
        argument.allow_hyphen_values(true)
    }
}

/// The value of a flag: all repeats joined by commas for a list, or else the last repeat.
fn text_of(spec: &Spec, matches: &ArgMatches) -> Option<String> {
    let mut texts = values(spec.field, matches);
    if is_list(spec) && !texts.is_empty() { Some(texts.join(",")) } else { texts.pop() }
}

/// The values of an argument; none if the subcommand has no such argument.
pub(crate) fn values(id: &str, matches: &ArgMatches) -> Vec<String> {
    matches.try_get_many(id).ok().flatten().into_iter().flatten().cloned().collect()
}

/// An error message, if two flags exclude each other or name the same port.
fn contradiction(flags: &Flags, purpose: Purpose) -> Option<String> {
    let manifests = ("manifests", flags.manifests.is_some());
    let served_files = (manifests.0, manifests.1 && purpose == Purpose::Serving);
    let selector = ("watch-namespace-selector", flags.watch_namespace_selector.is_some());
    let no_election = ("disable-leader-election", flags.disable_leader_election);
    let exclusive = [
        (manifests, ("kubeconfig", flags.kubeconfig.is_some())),
        (manifests, ("apiserver-host", flags.apiserver_host.is_some())),
        (manifests, selector),
        (served_files, ("gateway-service-type", flags.gateway_service_type.is_some())),
        (served_files, ("gateway-addresses", !flags.gateway_addresses.is_empty())),
        (no_election, ("gateway-service-type", flags.gateway_service_type.is_some())),
        (no_election, ("gateway-addresses", !flags.gateway_addresses.is_empty())),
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

    let record = flags.controller_options().gateway.allocations;
    if record.zip(flags.only_namespace()).is_some_and(|(it, only)| it.namespace() != only) {
        return Some("--gateway-service-type and --gateway-addresses need the pod's own namespace to be watched".into());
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
