//! The directives that run in order: `set`, `rewrite`, `return`, `break` and `if`.

use std::sync::Arc;

use hawsepipe_routing::filters::{AfterRewrite, Referers, Replacement, Step};
use hawsepipe_routing::matching::{Case, Condition, Test};
use hawsepipe_routing::template::{Part, Variable};
use http::StatusCode;

use super::compiler::{Compiler, Context, pattern};
use super::forwarding::own_backend;
use super::syntax::{Directive, Fault};
use super::{Level, Problem, WRONG_ARGUMENTS, tolerated};

impl<'a> Compiler<'a> {
    /// Adds the directive to `level` if it is `set`, `break`, `return` or `rewrite`, and returns
    /// whether it is.
    pub(super) fn step(
        &mut self,
        name: &str,
        words: &[&str],
        context: Context,
        level: &mut Level,
    ) -> Result<bool, Problem> {
        let step = match (name, words) {
            _ if context == Context::AllHosts => return Ok(false),
            ("set", [variable, text]) => {
                let step = self.set(variable, text, context)?;
                level.names_backend |= matches!(step, Some(Step::SetBackend(_)));
                level.directives.steps.extend(step);
                return Ok(true);
            }
            ("break", []) => Step::Break,
            ("return", [url]) if Replacement::parse(url).is_url => {
                Step::Return(StatusCode::FOUND, Some(self.template(url)))
            }
            ("return", [code, text @ ..]) if text.len() < 2 => {
                let status =
                    code.parse::<StatusCode>().ok().filter(|status| !status.is_informational());
                let text =
                    text.first().filter(|text| !text.is_empty()).map(|text| self.template(text));
                Step::Return(status.ok_or("has no status from 200 to 999")?, text)
            }
            ("rewrite", [from, to, flag @ ..]) if context != Context::Auth => {
                // This only checks that its variables are known.
                self.template(to);
                let target = Replacement::parse(to);
                let after = match flag {
                    ["permanent"] => AfterRewrite::Redirect(StatusCode::MOVED_PERMANENTLY),
                    ["redirect"] => AfterRewrite::Redirect(StatusCode::FOUND),
                    [] | ["last" | "break"] if target.is_url => {
                        AfterRewrite::Redirect(StatusCode::FOUND)
                    }
                    [] => AfterRewrite::GoOn,
                    ["last"] => AfterRewrite::Last,
                    ["break"] => AfterRewrite::Break,
                    _ => return Err(WRONG_ARGUMENTS),
                };
                Step::Rewrite(pattern(from, Case::Matters)?, target, after)
            }
            _ => return Ok(false),
        };
        level.directives.steps.push(step);
        Ok(true)
    }

    /// `None` for a variable that cannot be set, and on which no decision depends.
    fn set(&mut self, word: &str, text: &str, context: Context) -> Result<Option<Step>, Problem> {
        let variable = Variable::named(word.strip_prefix('$').ok_or(WRONG_ARGUMENTS)?);
        // `$proxy_host` reads as the backend's name too, but setting it chooses no backend.
        let (text, is_label) = (self.template(text), word.eq_ignore_ascii_case("$proxy_host"));
        Ok(Some(match variable {
            Variable::Custom(name) if &*name == "limit_rate" => {
                self.warn("would change $limit_rate (use the directive limit_rate); it is ignored");
                return Ok(None);
            }
            Variable::Custom(name) => Step::Set(name, text),
            Variable::Query if context != Context::Auth => Step::SetQuery(text),
            Variable::Header(_) | Variable::Cookie(_) | Variable::Parameter(_)
                if context != Context::Auth =>
            {
                Step::Override(variable, text)
            }
            Variable::BackendName if context.is_for_paths() && !is_label => Step::SetBackend(text),
            Variable::BackendName if !is_label => {
                self.warn(format!("changes {word} outside any route or location; it is ignored"));
                return Ok(None);
            }
            Variable::BackendName
            | Variable::Namespace
            | Variable::IngressName
            | Variable::ServiceName
            | Variable::ServicePort
            | Variable::LocationPath => {
                self.warn(format!(
                    "would change {word}, which labels logs and metrics; it is ignored"
                ));
                return Ok(None);
            }
            _ => return Err(format!("would change {word}, which is the controller's").into()),
        }))
    }

    /// The name of a variable that a snippet may set.
    pub(super) fn own_variable(word: &str) -> Result<Arc<str>, Problem> {
        match Variable::named(word.strip_prefix('$').ok_or(WRONG_ARGUMENTS)?) {
            Variable::Custom(name) => Ok(name),
            _ => Err(format!("would change {word}, which is the controller's").into()),
        }
    }

    pub(super) fn branch(
        &mut self,
        words: &[&str],
        block: &'a [Directive],
        context: Context,
        outer: &mut Level,
    ) -> Result<(), Fault> {
        let condition = self.condition(words).map_err(|cause| self.fault(cause))?;
        let mut inner = Level::default();
        for directive in block {
            if !self.passes_over(directive, |compiler| {
                compiler.add_to_branch(directive, context, &mut Level::default())
            }) {
                self.add_to_branch(directive, context, &mut inner)?;
            }
        }
        outer.names_backend |= inner.names_backend;
        outer.passes_in_branch |= inner.passes_in_branch;
        outer.passes_over_tls |= inner.passes_over_tls;
        // An `error_page` beside a `return` of its status is a jump, and works on the outer level too.
        let returns = |status| {
            inner
                .directives
                .steps
                .iter()
                .any(|it| matches!(it, Step::Return(own, None) if own == status))
        };
        for redirect in &inner.directives.error_redirects {
            if redirect.statuses.iter().all(returns) {
                outer.directives.error_redirects.push(redirect.clone());
            } else {
                self.warn(
                    "has an error_page for a status that it does not return; that is ignored",
                );
            }
        }
        outer.directives.steps.push(Step::If(
            condition,
            inner.directives.steps,
            inner.directives.edits,
        ));
        Ok(())
    }

    fn add_to_branch(
        &mut self,
        directive: &'a Directive,
        context: Context,
        level: &mut Level,
    ) -> Result<(), Fault> {
        let (name, words) = (&*directive.name, self.turn_to(directive));
        let mut add = || {
            match (name, &*words) {
                _ if directive.block.is_some() => return Err("cannot stand inside if".into()),
                _ if self.step(name, &words, context, level)? => {}
                _ if context != Context::Host
                    && self.header_edit(name, &words, &mut level.directives.edits)? => {}
                ("error_page", _) if self.response(name, &words, context, level)? => {}
                ("proxy_pass", [url]) if context.is_for_paths() => {
                    let (is_tls, target) = own_backend(url)?;
                    let target = self.set_target(target);
                    level.passes_over_tls |= is_tls;
                    level.directives.steps.insert(0, target);
                    level.passes_in_branch = true;
                }
                _ if tolerated::is_dispensable_in_branch(name, &words) => {
                    self.warn("is not supported inside if; it is ignored");
                }
                _ => return Err(tolerated::refusal(name)),
            }
            Ok(())
        };
        add().map_err(|cause: Problem| directive.fault(cause))
    }

    fn condition(&mut self, words: &[&str]) -> Result<Condition, Problem> {
        // A parenthesis is a word of its own or a part of its neighbour.
        let mut words = words.to_vec();
        match words.first_mut() {
            Some(&mut "(") => _ = words.remove(0),
            Some(first) => *first = first.strip_prefix('(').ok_or(WRONG_ARGUMENTS)?,
            None => return Err(WRONG_ARGUMENTS),
        }
        match words.last_mut() {
            Some(&mut ")") => _ = words.pop(),
            Some(last) => *last = last.strip_suffix(')').ok_or(WRONG_ARGUMENTS)?,
            None => return Err(WRONG_ARGUMENTS),
        }
        let (subject, operator, test) = match *words {
            [subject] => (subject, "", Test::IsTrue),
            [subject, operator @ ("=" | "!="), text] => {
                (subject, operator, Test::Equals(self.template(text)))
            }
            [subject, operator @ ("~" | "!~"), text] => {
                (subject, operator, Test::Matches(pattern(text, Case::Matters)?))
            }
            [subject, operator @ ("~*" | "!~*"), text] => {
                (subject, operator, Test::Matches(pattern(text, Case::Ignored)?))
            }
            [operator, _] if operator.trim_start_matches('!').starts_with('-') => {
                return Err("asks about a file".into());
            }
            _ => return Err(WRONG_ARGUMENTS),
        };
        match self.template(subject).parts() {
            [Part::Variable(variable)] => Ok(Condition {
                variable: variable.clone(),
                test,
                negated: operator.starts_with('!'),
            }),
            _ => Err("does not ask about one variable".into()),
        }
    }
}

/// Adds the arguments of a `valid_referers` to `referers`.
pub(super) fn add_referers(words: &[&str], referers: &mut Referers) -> Result<(), Problem> {
    for &word in words {
        match word {
            "none" => referers.allows_none = true,
            "blocked" => referers.allows_blocked = true,
            "server_names" => referers.allows_own_names = true,
            _ if let Some(text) = word.strip_prefix('~') => {
                referers.patterns.push(pattern(text, Case::Ignored)?);
            }
            _ => {
                let (host, path) = word.split_at(word.find('/').unwrap_or(word.len()));
                referers.hosts.push((host.to_ascii_lowercase().into(), path.into()));
            }
        }
    }
    Ok(())
}
