//! Where `check`, `explain` and `convert` get their objects, their flags and their settings.

use anyhow::{anyhow, bail};
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Command};
use hawsepipe_controller::audit::{Audit, AuditOptions, Remark, Snapshot, Weight};
use hawsepipe_controller::declared::{Declared, Support};
use hawsepipe_controller::sources::{Installation, Release, Visit};
use hawsepipe_controller::{SafeDefault, extensions};

use super::{key_and_value, many};
use crate::args::flags::Flags;
use crate::args::{self, Given, Purpose};

/// The serving flags that the short help lists.
const USUAL: [&str; 5] =
    ["manifests", "kubeconfig", "configmap", "watch_namespace", "ingress_class"];

/// The audit of the loaded objects, with findings about the flags and notes on their source.
pub(super) struct Loaded {
    pub(super) audit: Audit,
    pub(super) about_flags: Vec<Remark>,
    pub(super) notes: Vec<String>,
    /// The controller's release of ingress-nginx's or F5's chart, if it is one.
    pub(super) release: Option<Release>,
}

pub(super) fn add_options(command: Command) -> Command {
    let serving = Flags::SPECS.iter().map(|spec| {
        let argument = args::argument(spec).hide_short_help(!USUAL.contains(&spec.field));
        match spec.field {
            "manifests" => {
                argument.help("Reads this file or folder, or standard input for -, and no cluster")
            }
            "kubeconfig" => argument.help("A kubeconfig, in place of kubectl's"),
            _ => argument,
        }
    });
    let option =
        |name: &'static str, value, help| Arg::new(name).long(name).value_name(value).help(help);
    command
        .arg(
            option("context", "NAME", "The kubeconfig's context, in place of the current one")
                .conflicts_with("manifests"),
        )
        .arg(
            option(
                "controller",
                "NAMESPACE/NAME",
                "The controller whose flags are used, if the cluster has several",
            )
            .conflicts_with("manifests"),
        )
        .arg(
            option("set", "KEY=VALUE", "Overrides a setting")
                .action(ArgAction::Append)
                .value_parser(key_and_value),
        )
        .arg(
            Arg::new("all-classes")
                .long("all-classes")
                .action(ArgAction::SetTrue)
                .help("Includes the Ingresses of every class"),
        )
        .args(serving)
}

/// Whether any option says where objects come from, or changes a flag or a setting.
pub(super) fn are_chosen(matches: &ArgMatches) -> bool {
    ["context", "controller", "set"].into_iter().any(|id| matches.contains_id(id))
        || matches.get_flag("all-classes")
        || Given::of(matches).specs().next().is_some()
}

pub(super) fn load(matches: &ArgMatches) -> anyhow::Result<Loaded> {
    let own = Given::of(matches);
    let flags = own.flags_for(Purpose::Audit).map_err(|fault| anyhow!(fault))?;
    let audit_options = |flags: &Flags| AuditOptions {
        options: flags.controller_options(),
        settings: many(matches, "set"),
        all_classes: matches.get_flag("all-classes"),
    };
    if let Some(path) = &flags.manifests {
        let options = audit_options(&flags);
        let settings = options.options.settings.as_ref();
        let audit = Snapshot::of_files(path, flags.only_namespace(), settings)?.audit(&options)?;
        return Ok(Loaded { audit, about_flags: remarks(&own), notes: Vec::new(), release: None });
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _entered = runtime.enter();
    let context = matches.get_one("context").map(String::as_str);
    let visit = Visit::begin(flags.cluster_access(), context)?;
    let found = runtime.block_on(visit.installations())?;
    let chosen = choose(&found, matches.get_one("controller"), &flags)?;

    let (theirs, mut about_flags) =
        chosen.map(|it| parse_leniently(&it.arguments)).unwrap_or_default();
    let given = theirs.overridden_by(own);
    about_flags.extend(remarks(&given));
    about_flags.extend(chosen.iter().flat_map(|it| &it.mounts).filter_map(|it| about_mount(it)));
    let flags = given.flags().map_err(|fault| anyhow!(fault))?;
    let mut audit_options = audit_options(&flags);
    if let Some(controller) = chosen {
        audit_options.options.gateway.allocations = flags.allocations(&controller.name);
    }
    Ok(Loaded {
        audit: runtime.block_on(visit.audit(&audit_options))?,
        about_flags,
        notes: notes(&found, chosen),
        release: chosen.and_then(|it| it.release.clone()),
    })
}

/// Says which controller was chosen, and what can be done next.
fn notes(found: &[Installation], chosen: Option<&Installation>) -> Vec<String> {
    let Some(chosen) = chosen else {
        let note = "No running controller was found, so the default flags are used. Add --configmap to name its ConfigMap.";
        return vec![note.to_owned()];
    };
    let mut notes = vec![format!("Using the flags of {} {}.", chosen.kind, chosen.name)];
    let others = found.iter().filter(|other| *other != chosen);
    notes.extend(
        others.map(|it| format!("To check another controller, add --controller {}.", it.name)),
    );
    notes.extend(chosen.release.iter().filter(|_| !chosen.is_switched).map(|release| {
        format!(
            "It comes from {}'s Helm chart {}. To print its switch.yaml, add --switch-to IMAGE.",
            release.maker(),
            release.chart
        )
    }));
    notes
}

/// Picks the controller whose flags are used: the one named by `--controller`, or else the first of
/// those that best match the wanted ingress class and controller class.
fn choose<'a>(
    found: &'a [Installation],
    name: Option<&String>,
    wanted: &Flags,
) -> anyhow::Result<Option<&'a Installation>> {
    if let Some(name) = name {
        let Some(named) = found.iter().find(|it| it.name.as_str() == name) else {
            let names: Vec<_> = found.iter().map(|it| &it.name).collect();
            bail!("there is no controller {name}; those found are {names:?}");
        };
        return Ok(Some(named));
    }
    let likeness = |it: &&Installation| {
        let flags = parse_leniently(&it.arguments).0.flags().unwrap_or_default();
        u8::from(flags.ingress_class == wanted.ingress_class)
            + u8::from(flags.controller_class == wanted.controller_class)
    };
    Ok(found.iter().rev().max_by_key(likeness))
}

/// Parses an installed controller's arguments. Each one that would keep hawsepipe from starting is
/// dropped, and returned as a remark.
fn parse_leniently(arguments: &[String]) -> (Given, Vec<Remark>) {
    let (mut arguments, mut fatal) = (arguments.to_vec(), Vec::new());
    let mut refuse = |field: &str, cause: &str| {
        let message = format!("{cause}; hawsepipe would not start");
        let advice =
            ("v1.15.1 does not start either.", "Remove it from the controller's arguments.");
        fatal.push(Remark::about_flag(Weight::Rejected, field, message, advice));
    };
    let mut given = loop {
        let error = match Given::parse(&arguments) {
            Ok(given) => break given,
            Err(error) => error,
        };
        let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
        let flag = flag.split([' ', '=']).next().unwrap_or_default();
        refuse(
            flag,
            if error.kind() == ErrorKind::UnknownArgument {
                "is not a known flag"
            } else {
                "has no value"
            },
        );
        let count = arguments.len();
        // The error names a flag with two dashes, and F5's command line may give it one.
        let name = flag.trim_start_matches('-');
        arguments.retain(|argument| {
            !argument.starts_with('-')
                || argument.trim_start_matches('-').split('=').next() != Some(name)
        });
        if arguments.len() == count {
            arguments.clear();
        }
    };
    for (spec, invalid) in given.remove_invalid() {
        refuse(&format!("--{}", spec.name()), &invalid.to_string());
    }
    let is_f5s = given.is_f5s();
    (given, fatal.into_iter().map(|remark| remark.for_dialect(is_f5s)).collect())
}

fn about_mount(path: &str) -> Option<Remark> {
    let rule = SafeDefault::NginxExtension;
    let message = extensions::about_mount(path)?;
    let remark = Remark::about_flag(Weight::Warning, "volumeMount", message, rule.advice());
    Some(Remark { value: path.to_owned(), rule: Some(rule.name()), ..remark })
}

/// A remark for each given flag that is not acted on. Values are left out, since one flag holds a
/// licence key.
fn remarks(given: &Given) -> Vec<Remark> {
    let is_f5s = given.is_f5s();
    let remarks = given.noteworthy().filter_map(|spec| {
        let (severity, message, instead) = match spec.support {
            Support::Active => return None,
            Support::Inert => {
                (Weight::Note, "tunes nginx or Go and has no effect here", "No change is needed.")
            }
            Support::Unsupported => (
                Weight::Warning,
                "is not supported; it is ignored",
                "Check that you do not depend on it, and remove it.",
            ),
        };
        let flag = format!("--{}", spec.name());
        Some(
            Remark::about_flag(severity, &flag, message.to_owned(), (spec.effect, instead))
                .for_dialect(is_f5s),
        )
    });
    remarks.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controllers_bad_flags_are_findings_and_its_good_ones_count() {
        let line = "--enable-dynamic-certificates=true --http-port=eighty --ingress-class=public --configmap";
        let (given, fatal) =
            parse_leniently(&line.split(' ').map(String::from).collect::<Vec<_>>());
        assert_eq!(given.flags().unwrap().ingress_class, "public");
        let fields: Vec<_> = fatal.iter().map(|remark| &*remark.field).collect();
        assert_eq!(fields, ["--enable-dynamic-certificates", "--configmap", "--http-port"]);
    }

    #[test]
    fn an_unknown_flag_with_one_dash_leaves_the_others_of_f5s_controller() {
        let arguments = ["-nginx-configmaps=a/b", "-no-such-flag=1", "-ingress-class=public"];
        let (given, fatal) = parse_leniently(&arguments.map(String::from));
        assert_eq!(given.flags().unwrap().ingress_class, "public");
        let fields: Vec<_> = fatal.iter().map(|remark| &*remark.field).collect();
        assert_eq!(fields, ["--no-such-flag"]);
        assert!(fatal[0].ingress_nginx.is_empty());
    }
}
