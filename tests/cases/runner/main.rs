//! Runs each case in `tests/cases/*.yaml` as a test, against a hawsepipe of its own.
//!
//! `tests/README.md` describes the format.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a test fails"
)]

mod compare;
mod exchange;
mod format;
mod http3;
mod placeholders;
mod player;
mod scene;
mod stage;
mod value;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use hawsepipe_harness::{Cluster, try_despite_stalls};
use libtest_mimic::{Arguments, Completion, Trial};

use crate::format::Case;

/// A case, and where to read it again once its placeholders are known.
struct Entry {
    case: Case,
    file_text: Arc<str>,
    position: usize,
    over_http3: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::from_args();
    let mut entries = match load() {
        Ok(entries) => entries,
        Err(problem) => {
            eprintln!("{problem}");
            return ExitCode::FAILURE;
        }
    };
    let cluster = Cluster::is_available().then(|| Arc::new(Cluster::start()));
    if cluster.is_some() {
        entries.retain(|entry| entry.case.needs_cluster.is_some());
    }
    let trial = |(number, entry)| trial(number, entry, cluster.clone());
    libtest_mimic::run(&arguments, entries.into_iter().enumerate().map(trial).collect()).exit_code()
}

fn trial(number: usize, entry: Entry, cluster: Option<Arc<Cluster>>) -> Trial {
    let prefix = if entry.over_http3 { "http3::" } else { "" };
    Trial::ignorable_test(format!("{prefix}{}", entry.case.name), move || {
        if let (Some(reason), None) = (&entry.case.needs_cluster, &cluster) {
            return Ok(Completion::ignored_with(format!("needs tests/cluster/run: {reason}")));
        }
        let play = || player::play(&entry, &format!("case-{number}"), cluster.as_deref());
        // In a cluster, a second run would meet the objects of the first.
        let outcome = if cluster.is_some() { play() } else { try_despite_stalls(play) };
        outcome?;
        Ok(Completion::Completed)
    })
}

fn load() -> Result<Vec<Entry>, String> {
    let mut names = HashSet::new();
    let mut entries = Vec::new();
    for file in case_files() {
        let file_text: Arc<str> = fs::read_to_string(&file).unwrap().into();
        let cases =
            format::parse(&file_text).map_err(|why| format!("{}: {why}", file.display()))?;
        let again = format::parse(&file_text)?.into_iter().enumerate();
        for (position, case) in again.filter(|(_, case)| http3::suits(case)) {
            entries.push(Entry {
                case,
                file_text: Arc::clone(&file_text),
                position,
                over_http3: true,
            });
        }
        for (position, case) in cases.into_iter().enumerate() {
            if !names.insert(case.name.clone()) {
                return Err(format!("{}: the name {} is taken", file.display(), case.name));
            }
            entries.push(Entry {
                case,
                file_text: Arc::clone(&file_text),
                position,
                over_http3: false,
            });
        }
    }
    Ok(entries)
}

fn case_files() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.filter(|path| path.extension() == Some("yaml".as_ref())).collect();
    files.sort();
    files
}
