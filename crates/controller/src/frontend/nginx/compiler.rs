//! From directives to a [`Level`], and what becomes of those that cannot be honoured.

use std::collections::BTreeSet;
use std::sync::Arc;

use hawsepipe_routing::matching::{Case, Pattern};
use hawsepipe_routing::template::{Template, Variable};

use super::blocks::address_rule;
use super::declarations::{Declarations, is_declaration};
use super::level::Content;
use super::operator::{ProcessDirectives, Server};
use super::syntax::{self, Directive, Fault};
use super::tolerated::{self, Tolerance};
use super::{Level, Problem, WRONG_ARGUMENTS, cosmetic, outline};
use crate::declared::syntax::{Checks, Size, Syntax, Time};

/// The nginx context that a snippet's text is placed in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Context {
    /// The `http` block, which applies to all hosts.
    AllHosts,
    /// A host's `server` block.
    Host,
    /// A route's `location` block.
    Route,
    /// A `location` block that a snippet declares.
    Location,
    /// The auth subrequest.
    Auth,
}

impl Context {
    pub(super) fn is_for_paths(self) -> bool {
        matches!(self, Self::Route | Self::Location)
    }
}

/// What the compiler must know beside a snippet's own text.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    /// What the `http` block declares.
    pub declarations: &'a Declarations,
    /// Knows the variables that the other snippets around it set.
    pub is_set: &'a dyn Fn(&str) -> bool,
    /// The directives in the setting `ignore-snippet-directives`.
    pub ignored: &'a [String],
    /// The snippet is a setting, which the operator wrote. It may have more directives, and one
    /// that guards nothing is left out if it has a fault.
    pub is_setting: bool,
}

/// What became of a snippet.
#[derive(Debug, Default)]
pub struct Compiled {
    pub(crate) level: Level,
    /// Some directive may have changed `level`. Otherwise routes need not pay for a snippet.
    pub(crate) concerns_routes: bool,
    pub(crate) process: ProcessDirectives,
    pub(crate) servers: Vec<Server>,
    /// The faults that close one `location` or `server` each.
    pub closed_blocks: Vec<Fault>,
    /// The directives that are ignored although they would have had an effect.
    pub warnings: Vec<Fault>,
    /// The directives that have no effect.
    pub notes: Vec<Fault>,
    /// The variables that it reads and does not set, each with the fault if nothing else sets it.
    pub needed: Vec<(String, Fault)>,
}

/// Compiles a snippet.
pub fn compile(
    text: &str,
    context: Context,
    environment: Environment<'_>,
) -> Result<Compiled, Fault> {
    let directives = syntax::parse(text)?;
    let mut declared = BTreeSet::new();
    outline::declare(&directives, &mut declared);
    let mut compiler =
        Compiler { out: Compiled::default(), declared, environment, place: (0, ""), depth: 0 };
    compiler.out.level = compiler.level(directives.iter(), context)?;
    // A cache takes a dozen directives, so a remark is made once for all that start alike.
    for remarks in [&mut compiler.out.warnings, &mut compiler.out.notes] {
        let mut made = BTreeSet::new();
        let family = |fault: &Fault| fault.directive.split('_').take(2).collect::<String>();
        remarks.retain(|fault| made.insert((family(fault), fault.cause.clone())));
    }
    Ok(compiler.out)
}

pub(super) struct Compiler<'a> {
    pub(super) out: Compiled,
    pub(super) environment: Environment<'a>,
    declared: BTreeSet<String>,
    /// The line and name of the directive at hand.
    place: (usize, &'a str),
    /// The number of `server` and `location` blocks around that directive.
    depth: usize,
}

impl<'a> Compiler<'a> {
    fn level(
        &mut self,
        directives: impl Iterator<Item = &'a Directive>,
        context: Context,
    ) -> Result<Level, Fault> {
        let mut level = Level::default();
        for directive in directives {
            if !self.passes_over(directive, |compiler| {
                compiler.add(directive, context, &mut Level::default())
            }) {
                self.add(directive, context, &mut level)?;
            }
        }
        Ok(level)
    }

    /// Compiles the inside of a `server` or `location`, in which an unknown variable is a fault.
    pub(super) fn nested(
        &mut self,
        block: impl Iterator<Item = &'a Directive>,
        context: Context,
    ) -> Result<Level, Fault> {
        let needed_before = self.out.needed.len();
        self.depth += 1;
        let level = self.level(block, context);
        self.depth -= 1;
        let unknown = self.out.needed.split_off(needed_before).into_iter().next();
        level.and_then(|level| unknown.map_or(Ok(level), |(_, fault)| Err(fault)))
    }

    /// Whether `directive` is left out with a warning: because the operator has named it, or because
    /// it is in a setting, guards nothing, and has a fault. `attempt` compiles it for a trial.
    pub(super) fn passes_over(
        &mut self,
        directive: &'a Directive,
        attempt: impl FnOnce(&mut Self) -> Result<(), Fault>,
    ) -> bool {
        let cause = if self.environment.ignored.contains(&directive.name) {
            "is named by the setting ignore-snippet-directives".to_owned()
        } else if self.environment.is_setting && cosmetic::is_dispensable(directive) {
            let so_far = std::mem::take(&mut self.out);
            let outcome = attempt(self);
            let unknown = std::mem::replace(&mut self.out, so_far).needed.into_iter().next();
            let Some(fault) = outcome.err().or(unknown.map(|(_, fault)| fault)) else {
                return false;
            };
            fault.cause
        } else {
            return false;
        };
        self.out.warnings.push(directive.fault(format!("{cause}; it is ignored")));
        true
    }

    fn add(
        &mut self,
        directive: &'a Directive,
        context: Context,
        level: &mut Level,
    ) -> Result<(), Fault> {
        let words = self.turn_to(directive);
        let is_for_process =
            self.environment.is_setting && self.depth == 0 && context != Context::Auth;
        match (&*directive.name, &directive.block) {
            _ if context == Context::AllHosts && is_declaration(directive) => return Ok(()),
            (name, None)
                if is_for_process
                    && self
                        .for_process(name, &words, context)
                        .map_err(|cause| self.fault(cause))? =>
            {
                return Ok(());
            }
            ("server", Some(block)) if context == Context::AllHosts => {
                self.server(block);
                return Ok(());
            }
            ("location", Some(_)) if context == Context::Host || context.is_for_paths() => {
                self.location(directive, context, level)?;
            }
            ("if", Some(block)) if context != Context::AllHosts => {
                self.branch(&words, block, context, level)?;
            }
            ("limit_except", Some(block)) if context.is_for_paths() => {
                // A second `limit_except` would silently replace the first, which is a guard.
                if level.directives.other_methods.is_some() {
                    return Err(self.fault("is given twice".into()));
                }
                level.directives.other_methods = Some(self.limit_except(&words, block)?)
                    .filter(|(_, rules)| !rules.0.is_empty());
            }
            (name @ "types", Some(_)) => {
                self.tolerate(name, &words, context).map_err(|cause| self.fault(cause))?;
            }
            (name, Some(_)) => return Err(self.fault(tolerated::refusal(name))),
            (name, None) => {
                self.simple(name, &words, context, level).map_err(|cause| self.fault(cause))?;
            }
        }
        self.out.concerns_routes |= self.depth == 0;
        Ok(())
    }

    fn simple(
        &mut self,
        name: &str,
        words: &[&str],
        context: Context,
        level: &mut Level,
    ) -> Result<(), Problem> {
        if context == Context::Auth
            && !tolerated::is_among(
                name,
                &["set", "return", "break", "default_type", "proxy_set_header"],
            )
            && (self.header_edit(name, words, &mut Arc::default())?
                || self.forwarding(name, words, context, &mut Level::default())?
                || self.response(name, words, context, &mut Level::default())?)
        {
            self.warn("does not apply to the request to the auth service; it is ignored");
            return Ok(());
        }
        if self.step(name, words, context, level)?
            || self.header_edit(name, words, &mut level.directives.edits)?
            || self.forwarding(name, words, context, level)?
            || self.response(name, words, context, level)?
        {
            return Ok(());
        }
        let (directives, is_for_hosts) =
            (&mut level.directives, matches!(context, Context::AllHosts | Context::Host));
        match (name, words) {
            ("allow" | "deny", _) if context != Context::Auth => {
                level.addresses.0.push(address_rule(name, words)?);
            }
            ("satisfy", [word @ ("any" | "all")]) => level.satisfy_any = Some(*word == "any"),
            ("internal", []) if context.is_for_paths() => directives.is_internal = true,
            ("valid_referers", [_, ..]) if context == Context::Host || context.is_for_paths() => {
                super::steps::add_referers(words, directives.referers.get_or_insert_default())?;
            }
            ("auth_request_set", [variable, text]) => {
                directives.auth_sets.push((Self::own_variable(variable)?, self.template(text)));
            }
            _ if let Some(ending) = name.strip_prefix("limit_req")
                && context != Context::Auth =>
            {
                self.limit(true, ending, words, &mut directives.rate_limits)?;
            }
            _ if let Some(ending) = name.strip_prefix("limit_conn")
                && context != Context::Auth =>
            {
                self.limit(false, ending, words, &mut directives.concurrency_limits)?;
            }
            ("default_type", [kind]) => {
                directives.default_type = Some(kind.parse().or(Err(WRONG_ARGUMENTS))?);
            }
            ("access_log", ["off"]) => level.access_log = Some(false),
            ("send_timeout", [time]) => directives.timeouts.send = Some(value::<Time>(time)?),
            ("client_body_timeout", [time]) => directives.body_timeout = Some(value::<Time>(time)?),
            ("keepalive_timeout", [time] | [time, _]) => {
                directives.timeouts.idle = Some(value::<Time>(time)?);
            }
            ("client_header_buffer_size", [size]) if is_for_hosts => {
                level.first_head_buffer = Some(value::<Size>(size)?);
            }
            ("large_client_header_buffers", [count, size]) if is_for_hosts => {
                level.head_buffers =
                    Some((count.parse().or(Err(WRONG_ARGUMENTS))?, value::<Size>(size)?));
            }
            // `outline::server_names` reads these.
            ("server_name", [_, ..])
                if context == Context::Host && !self.environment.is_setting => {}
            ("stub_status", [] | [_])
                if context == Context::Location && self.environment.is_setting =>
            {
                level.content = Some(Content::StubStatus);
            }
            _ => self.tolerate(name, words, context)?,
        }
        Ok(())
    }

    fn tolerate(&mut self, name: &str, words: &[&str], context: Context) -> Result<(), Problem> {
        match tolerated::tolerance(name, words, context).ok_or_else(|| tolerated::refusal(name))? {
            Tolerance::NoEffect(cause) => self.note(cause),
            Tolerance::Lost(cause) => self.warn(cause),
        }
        Ok(())
    }

    /// Makes `directive` the one that faults are about, and gives its arguments.
    pub(super) fn turn_to(&mut self, directive: &'a Directive) -> Vec<&'a str> {
        self.place = (directive.line, &directive.name);
        directive.arguments.iter().map(String::as_str).collect()
    }

    pub(super) fn template(&mut self, text: &str) -> Template {
        let template = Template::parse(text);
        let Environment { declarations, is_set, .. } = self.environment;
        for name in template.custom_names() {
            let cause = match declarations.variables.get(name) {
                _ if declarations.knows(name) => continue,
                Some(_) => format!("reads ${name}, whose declaration cannot be read"),
                None if self.declared.contains(name) || is_set(name) => continue,
                None if Variable::is_credential(name) => continue,
                None => format!("has the unknown variable ${name}"),
            };
            self.out.needed.push((name.to_owned(), self.fault(cause.into())));
        }
        template
    }

    /// The value of a header for the backend. In a setting, an unknown variable is no fault: at
    /// worst the header is not sent, and the client's own is still removed.
    pub(super) fn header_value(&mut self, text: &str) -> Template {
        let needed_before = self.out.needed.len();
        let template = self.template(text);
        if !self.environment.is_setting {
            return template;
        }
        for (name, fault) in self.out.needed.split_off(needed_before) {
            if self.environment.declarations.variables.contains_key(&*name) {
                self.warn(format!("{}; the header is not sent", fault.cause));
                return Template::default();
            }
            self.warn(format!("{}; it is empty unless an Ingress's snippet sets it", fault.cause));
        }
        template
    }

    pub(super) fn warn(&mut self, cause: impl Into<Problem>) {
        self.out.warnings.push(self.fault(cause.into()));
    }

    pub(super) fn note(&mut self, cause: &'static str) {
        self.out.notes.push(self.fault(cause.into()));
    }

    pub(super) fn fault(&self, cause: Problem) -> Fault {
        Fault { line: self.place.0, directive: self.place.1.to_owned(), cause: cause.into_owned() }
    }
}

pub(super) fn pattern(text: &str, case: Case) -> Result<Pattern, Problem> {
    Pattern::new(text, case)
        .map_err(|fault| format!("has no valid regular expression: {fault}").into())
}

pub(super) fn value<S: Syntax>(word: &str) -> Result<S::Value, Problem> {
    S::parse(word, Checks::Off).map_err(|invalid| format!("has {word:?}, which {invalid}").into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn compiled(text: &str, context: Context) -> Result<Compiled, Fault> {
        let declarations = &Declarations::default();
        compile(
            text,
            context,
            Environment { declarations, is_set: &|_| false, ignored: &[], is_setting: false },
        )
    }

    #[test]
    fn a_fault_inside_a_location_closes_that_location_alone() {
        let text = "location /a { return 200 $nowhere; }\nlocation /b {\ncontent_by_lua_block { say('}') }\n}\nlocation /c { return 204; }";
        let Compiled { level, closed_blocks, needed, .. } = compiled(text, Context::Host).unwrap();
        assert_eq!(
            level.locations.iter().map(|(_, level)| level.is_some()).collect::<Vec<_>>(),
            [false, false, true]
        );
        assert_eq!(closed_blocks.iter().map(|fault| fault.line).collect::<Vec<_>>(), [1, 3]);
        assert_eq!(needed, []);
    }

    #[test]
    fn nothing_that_reads_files_runs_code_or_picks_a_destination_compiles() {
        for text in [
            "include /etc/passwd;",
            "root /;",
            "access_log /tmp/x;",
            "if (-f $uri) { return 403; }",
            "js_content f;",
            "proxy_pass http://a;",
            "proxy_pass http://upstream_balancer.example.com;",
            "proxy_pass http://upstream_balancer:22;",
            "set $best_http_host other;",
            "listen 8080;",
            "stub_status;",
            "set_real_ip_from 0.0.0.0/0;",
            "limit_req zone=absent;",
            "auth_basic realm;",
            "proxy_ssl_verify on;",
            "try_files $uri /index.html;",
            "if ($uri) { deny all; }",
            "return 101;",
            "gzip_static on;",
        ] {
            assert!(compiled(text, Context::Route).is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn a_fault_names_a_line_of_its_text(words in prop::collection::vec(prop::sample::select(&[
            "if", "(", ")", "($a", "~", "=", "{", "}", ";", ";", "\n", "set", "$a", "return", "200", "rewrite", "(?<a>", "last", "'",
            "location", "more_set_headers", "-s", "A:", "*", "expires", "-", "limit_except", "deny", "all", "#", "\\", "é",
        ][..]), 0..12)) {
            let text = words.join(" ");
            if let Err(fault) = compiled(&text, Context::Route) {
                prop_assert!((1..=text.lines().count()).contains(&fault.line));
            }
        }
    }
}
