//! From text to a [`Firewall`]. Each file and snippet is compiled once, when it is first needed, and
//! its rules are shared by every firewall that has them.

mod entry;
mod files;
mod fragment;
mod link;
pub(crate) mod prefilter;
mod programs;
pub(crate) mod settings;
pub(crate) mod shortcuts;

use std::collections::BTreeMap;
use std::fmt;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use foldhash::HashMap;

use self::files::Files;
use self::fragment::Fragment;
use self::prefilter::Prefilter;
use self::settings::Settings;
use self::shortcuts::{Shortcut, Start, Tables};
use crate::pattern::Trust;
use crate::rule::Rule;
use crate::rule::action::Engine;
use crate::store::Store;

pub use self::files::CORE_RULES_FOLDER;
pub use self::settings::AuditDestination;

const MAX_TENANT_SNIPPET: usize = 64 * 1024;

/// One piece of a firewall's configuration.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Unit {
    /// Directives.
    Snippet(Arc<str>, Author),
    /// The recommended settings: limits, the body parsers, and `SecRuleEngine DetectionOnly`.
    Base,
    /// The Core Rule Set, with its setup file.
    CoreRules,
}

/// Who wrote a snippet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Author {
    /// Whoever runs the proxy.
    Operator,
    /// Anyone else. Their snippets have limits of size, and name no file to write.
    Tenant,
}

/// Something in the configuration that is not honoured as written, or that is probably a mistake.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    /// The position of its unit.
    pub unit: usize,
    /// How grave it is.
    pub severity: Severity,
    /// What is wrong, and where.
    pub text: String,
}

/// How grave a [`Problem`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    /// A directive cannot be run, and is left out.
    Error,
    /// It is probably a mistake, but no rule is left out.
    Warning,
}

pub(crate) type GeoDatabase = Arc<maxminddb::Reader<Vec<u8>>>;

/// Rules and settings, ready to run.
pub struct Firewall {
    pub(crate) settings: Settings,
    /// One for each phase.
    pub(crate) programs: [Program; 5],
    pub(crate) start: Start,
    pub(crate) prefilter: Arc<Prefilter>,
    pub(crate) geo_database: Option<GeoDatabase>,
    pub(crate) store: Store,
    problems: Vec<Problem>,
    would_block: bool,
    /// The library holds snippets weakly. This keeps them there for other firewalls to share.
    _snippets: Vec<Arc<Fragment>>,
}

#[derive(Default)]
pub(crate) struct Program {
    pub(crate) steps: Vec<Step>,
    /// Holds what `SecDefaultAction` says.
    pub(crate) defaults: Rule,
    pub(crate) tables: Tables,
}

pub(crate) struct Step {
    /// `None` for a removed rule, which still counts for `skip`.
    pub(crate) rule: Option<Arc<Rule>>,
    /// The position of the next step if the rule matches, which `skip` and `skipAfter` change.
    pub(crate) after_match: usize,
    pub(crate) shortcut: Shortcut,
}

impl Firewall {
    /// What is wrong with its configuration.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// Whether it can refuse a request, or might if it had no errors.
    pub fn would_block(&self) -> bool {
        self.would_block
    }

    /// Whether `SecRuleEngine Off` holds, so that no rule ever runs.
    pub fn is_off(&self) -> bool {
        self.settings.engine == Engine::Off
    }

    /// Where its audit log goes, if it has one.
    pub fn audit_destination(&self) -> Option<&AuditDestination> {
        self.settings.audit_destination.as_ref()
    }

    /// The ids of its rules.
    pub fn rule_ids(&self) -> impl Iterator<Item = u32> {
        let steps = self.programs.iter().flat_map(|program| &program.steps);
        steps.filter_map(|step| Some(step.rule.as_ref()?.id))
    }
}

impl fmt::Debug for Firewall {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Firewall({:?}, {} rules)", self.settings.engine, self.rule_ids().count())
    }
}

/// Compiles firewalls, and remembers what they share. It reads each file of rules only once.
pub struct Library {
    files: Files,
    parsed_files: Mutex<HashMap<String, Arc<Fragment>>>,
    snippets: Shared<(Arc<str>, Author), Fragment>,
    databases: Shared<String, maxminddb::Reader<Vec<u8>>>,
    /// By the paths of their files, sorted.
    prefilters: Shared<Vec<Arc<str>>, Prefilter>,
    firewalls: Shared<Vec<Unit>, Firewall>,
}

impl fmt::Debug for Library {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.files.fmt(out)
    }
}

impl Default for Library {
    fn default() -> Self {
        Self::new(CORE_RULES_FOLDER.into())
    }
}

impl Library {
    /// `core_rules` is the folder that stands for [`CORE_RULES_FOLDER`].
    pub fn new(core_rules: PathBuf) -> Self {
        Self {
            files: Files { core_rules },
            parsed_files: Mutex::default(),
            snippets: Shared(Mutex::default()),
            databases: Shared(Mutex::default()),
            prefilters: Shared(Mutex::default()),
            firewalls: Shared(Mutex::default()),
        }
    }

    /// The firewall that has these units, in this order. Ask it for its [problems](Firewall::problems).
    pub fn load(&self, units: &[Unit]) -> Arc<Firewall> {
        let key = units.to_vec();
        self.firewalls.get(&key).unwrap_or_else(|| self.firewalls.add(key, link::link(self, units)))
    }

    fn file(&self, path: &str) -> Result<Arc<Fragment>, String> {
        if let Some(known) = lock(&self.parsed_files).get(path) {
            return Ok(Arc::clone(known));
        }
        let content = self.files.read(path)?;
        let text = String::from_utf8_lossy(&content);
        let fragment = Arc::new(Fragment::parse(&text, Some(path), Trust::Trusted, &self.files));
        lock(&self.parsed_files).insert(path.to_owned(), Arc::clone(&fragment));
        Ok(fragment)
    }

    fn snippet(&self, text: &Arc<str>, author: Author) -> Result<Arc<Fragment>, String> {
        let trust = if author == Author::Operator { Trust::Trusted } else { Trust::Untrusted };
        if trust == Trust::Untrusted && text.len() > MAX_TENANT_SNIPPET {
            return Err(format!("the snippet is longer than {MAX_TENANT_SNIPPET} bytes"));
        }
        let key = (Arc::clone(text), author);
        let parse = || Fragment::parse(text, None, trust, &self.files);
        Ok(self.snippets.get(&key).unwrap_or_else(|| self.snippets.add(key, parse())))
    }

    /// The prefilter for the rules of these files. A snippet's rules are left out, so that firewalls
    /// which differ only in their snippets share it.
    fn prefilter<'a>(&self, fragments: impl Iterator<Item = &'a Fragment>) -> Arc<Prefilter> {
        let files: BTreeMap<_, _> =
            fragments.filter_map(|it| Some((it.path.as_ref()?, it))).collect();
        let key = files.keys().copied().cloned().collect();
        let build = || Prefilter::new(files.values().flat_map(|file| file.rules()));
        self.prefilters.get(&key).unwrap_or_else(|| self.prefilters.add(key, build()))
    }

    fn geo_database(&self, path: &String) -> Result<GeoDatabase, String> {
        if let Some(known) = self.databases.get(path) {
            return Ok(known);
        }
        let reader = maxminddb::Reader::from_source(self.files.read(path)?);
        let reader = reader.map_err(|_| format!("{path} is not a MaxMind database"))?;
        Ok(self.databases.add(path.clone(), reader))
    }
}

#[cfg(any(test, feature = "fuzzing"))]
impl Library {
    /// The firewall of `units` as one that runs every rule in full, to check the shortcuts against.
    pub(crate) fn load_without_shortcuts(&self, units: &[Unit]) -> Arc<Firewall> {
        let mut firewall = link::link(self, units);
        firewall.start = Start::new(firewall.settings.unicode_map);
        for step in firewall.programs.iter_mut().flat_map(|program| &mut program.steps) {
            step.shortcut = Shortcut::None;
        }
        Arc::new(firewall)
    }
}

/// Values that are kept for as long as someone uses them.
struct Shared<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K: Hash + Eq, V> Shared<K, V> {
    fn get(&self, key: &K) -> Option<Arc<V>> {
        lock(&self.0).get(key)?.upgrade()
    }

    fn add(&self, key: K, value: V) -> Arc<V> {
        let (value, mut all) = (Arc::new(value), lock(&self.0));
        if all.len() == all.capacity() {
            all.retain(|_, value| value.strong_count() > 0);
        }
        all.insert(key, Arc::downgrade(&value));
        value
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
