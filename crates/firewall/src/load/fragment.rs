//! Parsing one snippet or file. What it includes is not read yet, so that each file is compiled
//! once for all who include it.

use std::sync::Arc;

use super::files::{self, Files, Purpose};
use super::settings::{self, Parsed, Setter};
use crate::bytes::cut;
use crate::pattern::Trust;
use crate::rule::action::{self, Action, Engine, Rules};
use crate::rule::operator::Operator;
use crate::rule::target::Target;
use crate::rule::{Context, Link, Rule};
use crate::syntax::{self, Statement};

/// A parsed text.
pub(super) struct Fragment {
    /// The file's path. `None` for a snippet.
    pub(super) path: Option<Arc<str>>,
    /// The directives, each with its line number.
    pub(super) items: Vec<(usize, Item)>,
}

pub(super) enum Item {
    Rule(Arc<Rule>),
    Marker(Arc<str>),
    Include(String),
    GeoDatabase(String),
    Engine(Engine),
    Setting(Setter),
    Defaults(Vec<Action>),
    Edit(Rules, Edit),
    /// A directive that cannot be run.
    Error {
        text: String,
        may_turn_on: MayTurnOn,
    },
    Warning(String),
}

/// A change to rules, wherever they are loaded.
pub(super) enum Edit {
    Remove,
    Targets(Vec<Target>),
    Actions(Vec<Action>),
}

/// Whether a directive that cannot be run might have made the firewall block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MayTurnOn {
    No,
    /// It might, unless a `SecRuleEngine` that takes precedence decides.
    ByDefault,
    Yes,
}

struct Parser<'a> {
    context: Context<'a>,
    /// The file that relative paths start from.
    from: &'a str,
    name: Arc<str>,
    items: Vec<(usize, Item)>,
    /// `Some` while the next rule continues a chain. It holds the chain so far, or `None` if one of
    /// its links was invalid.
    #[expect(clippy::option_option, reason = "both levels are explained above")]
    chain: Option<Option<Rule>>,
}

impl Fragment {
    pub(super) fn parse(text: &str, path: Option<&str>, trust: Trust, files: &Files) -> Self {
        let beside_rules = format!("{}/rules/", files::CORE_RULES_FOLDER);
        let from = path.unwrap_or(&beside_rules);
        let read = |name: &str| files.read(&files::resolve(name, from, Purpose::Rules)?);
        let name: Arc<str> = path.unwrap_or("modsecurity-snippet").into();
        let context = Context { trust, read: &read, size: 0 };
        let mut parser = Parser { context, from, name, items: Vec::new(), chain: None };
        for statement in syntax::statements(text) {
            if let Err(cause) = parser.statement(&statement) {
                parser.items.push((statement.line, error(&statement, &cause)));
            }
        }
        parser.end_chain();
        Self { path: path.map(|_| parser.name), items: parser.items }
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.items.iter().filter_map(|(_, item)| match item {
            Item::Rule(rule) => Some(&**rule),
            _ => None,
        })
    }
}

fn error(statement: &Statement, cause: &str) -> Item {
    let all = statement.words.join(" ").to_ascii_lowercase();
    let may_turn_on = if all.contains("ruleengine=on") || all.contains("secruleengine") {
        MayTurnOn::Yes
    } else if all.starts_with("include") || all.starts_with("secremoterules") {
        MayTurnOn::ByDefault
    } else {
        MayTurnOn::No
    };
    let name = statement.words.first().map_or(&[][..], |name| cut(name.as_bytes(), 40));
    Item::Error { text: format!("{}: {cause}", String::from_utf8_lossy(name)), may_turn_on }
}

impl Parser<'_> {
    fn statement(&mut self, statement: &Statement) -> Result<(), String> {
        if statement.is_unterminated {
            return Err("a quote is not closed".to_owned());
        }
        let Some((written, arguments)) = statement.words.split_first() else { return Ok(()) };
        let name = written.to_ascii_lowercase();
        if name == "secrule" || name == "secaction" {
            return self.rule(statement.line, name == "secrule", arguments);
        }
        self.end_chain();
        let context = &mut self.context;
        let mut targets =
            |words: &[String]| Target::list(&words.join("|"), context).map(Edit::Targets);
        let item = match (name.as_str(), arguments) {
            ("include", [path]) => Item::Include(files::resolve(path, self.from, Purpose::Rules)?),
            ("secgeolookupdb", [path]) => {
                Item::GeoDatabase(files::resolve(path, self.from, Purpose::GeoIp)?)
            }
            ("secmarker", [marker]) => Item::Marker(marker.as_str().into()),
            ("secdefaultaction", [actions]) => {
                Item::Defaults(action::parse_list(actions, context)?)
            }
            ("secruleremovebyid", ids) => Item::Edit(Rules::by_id(&ids.join(" "))?, Edit::Remove),
            ("secruleremovebytag", [tag]) => Item::Edit(Rules::Tagged(tag.clone()), Edit::Remove),
            ("secruleremovebymsg", [text]) => {
                Item::Edit(Rules::WithMessage(text.clone()), Edit::Remove)
            }
            ("secruleupdatetargetbyid", [ids, words @ ..]) => {
                Item::Edit(Rules::by_id(ids)?, targets(words)?)
            }
            ("secruleupdatetargetbytag", [tag, words @ ..]) => {
                Item::Edit(Rules::Tagged(tag.clone()), targets(words)?)
            }
            ("secruleupdatetargetbymsg", [text, words @ ..]) => {
                Item::Edit(Rules::WithMessage(text.clone()), targets(words)?)
            }
            ("secruleupdateactionbyid", [ids, actions]) => {
                Item::Edit(Rules::by_id(ids)?, Edit::Actions(action::parse_list(actions, context)?))
            }
            _ => match settings::parse(&name, arguments, context)? {
                Some(Parsed::Engine(engine)) => Item::Engine(engine),
                Some(Parsed::Other(setter)) => Item::Setting(setter),
                Some(Parsed::Amended(setter, note)) => {
                    self.items.push((statement.line, Item::Warning(format!("{written}: {note}"))));
                    Item::Setting(setter)
                }
                None => {
                    return Err("no such directive is supported, with these arguments".to_owned());
                }
            },
        };
        self.items.push((statement.line, item));
        Ok(())
    }

    /// Takes a rule or a link. An invalid link drops its whole chain, which would match too much
    /// without it.
    fn rule(&mut self, line: usize, has_test: bool, arguments: &[String]) -> Result<(), String> {
        let actions = arguments.get(if has_test { 2 } else { 0 }).map_or("", String::as_str);
        let names = syntax::actions(actions).unwrap_or_default();
        let continues = names.iter().any(|(name, _)| name.eq_ignore_ascii_case("chain"));
        let parsed = self.link(line, has_test, arguments);
        let rule = match self.chain.take() {
            None => parsed.and_then(|rule| match rule.id {
                0 => Err("the rule has no id".to_owned()),
                _ => Ok(Some(rule)),
            }),
            Some(None) => parsed.map(|_| None),
            Some(Some(mut start)) => {
                parsed.and_then(|next| start.chain(next)).map(|()| Some(start))
            }
        };
        let (rule, outcome) = match rule {
            Ok(rule) => (rule, Ok(())),
            Err(cause) => (None, Err(cause)),
        };
        if continues {
            self.chain = Some(rule);
        } else {
            self.items.extend(rule.map(|rule| (rule.line, Item::Rule(Arc::new(rule)))));
        }
        outcome
    }

    fn link(&mut self, line: usize, has_test: bool, arguments: &[String]) -> Result<Rule, String> {
        let mut condition = Link::default();
        let actions = match arguments {
            [actions] if !has_test => Some(actions),
            [targets, operator, actions @ ..] if has_test && actions.len() < 2 => {
                condition.add_targets(Target::list(targets, &mut self.context)?);
                condition.own_exclusions = condition.exclusions.len();
                condition.operator = Some(Arc::new(Operator::parse(operator, &mut self.context)?));
                actions.first()
            }
            _ => return Err("it has the wrong number of arguments; check its quotes".to_owned()),
        };
        let file = Arc::clone(&self.name);
        let mut rule = Rule { links: vec![condition], file, line, ..Rule::default() };
        for action in action::parse_list(actions.map_or("", String::as_str), &mut self.context)? {
            rule.apply(action);
        }
        Ok(rule)
    }

    fn end_chain(&mut self) {
        if let Some(Some(rule)) = self.chain.take() {
            let text = format!("rule {} has the action chain, and no rule follows", rule.id);
            self.items.push((rule.line, Item::Error { text, may_turn_on: MayTurnOn::No }));
        }
    }
}
