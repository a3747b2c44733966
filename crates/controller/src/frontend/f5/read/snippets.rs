//! An object's snippets, and what a fault in one closes.

use std::sync::Arc;

use hawsepipe_routing::variables::ComputedVariables;

use super::Reader;
use crate::SafeDefault;
use crate::declared::Risk;
use crate::frontend::f5::model::{Scope, Snippet};
use crate::frontend::ingress::snippets::{MAX_EXPANDED, report};
use crate::frontend::nginx::{
    self, Compiled, Context, Declarations, Environment, Footprint, is_cosmetic, syntax,
};

/// The directives of the `http` and `stream` levels that do nothing until another one uses them.
#[rustfmt::skip]
const DECLARING: [&str; 10] = [
    "geo", "keyval_zone", "limit_conn_zone", "limit_req_zone", "log_format", "map", "match",
    "proxy_cache_path", "split_clients", "upstream",
];

pub(super) const NOT_ALLOWED: &str = "needs --enable-snippets";

/// Whether a snippet changes nothing for a request that does not use what it declares.
pub(super) fn only_declares(text: &str) -> bool {
    syntax::parse(text).is_ok_and(|all| all.iter().all(|it| DECLARING.contains(&&*it.name)))
}

impl Reader<'_> {
    pub(super) fn runs_snippets(&self) -> bool {
        let values = &self.config.values;
        self.options.f5.snippets
            || (values.allow_snippet_annotations && values.annotations_risk_level == Risk::Critical)
    }

    /// Gives `scope` its snippet, or closes it.
    pub(super) fn snippet(&mut self, field: &str, text: &str, context: Context, scope: &mut Scope) {
        match self.compile(field, text, context) {
            Ok(None) => {}
            Ok(Some(Compiled { level, needed, .. })) => {
                let (declared, footprint) = (nginx::declared_in(text), Footprint::of(text));
                scope.snippet = Some(Arc::new(Snippet {
                    text: text.into(),
                    level,
                    footprint,
                    declared,
                    needed,
                }));
            }
            Err(Closed) => scope.is_closed = true,
        }
    }

    /// Compiles a snippet, unless it is empty or can be left out.
    pub(super) fn compile(
        &mut self,
        field: &str,
        text: &str,
        context: Context,
    ) -> Result<Option<Compiled>, Closed> {
        if text.trim().is_empty() || !self.admits(field, text, is_cosmetic(text))? {
            return Ok(None);
        }
        if Footprint::of(text).total.saturating_mul(self.parts) > MAX_EXPANDED {
            self.close(
                field,
                "",
                format!("amounts to more than {} MiB once each route has it", MAX_EXPANDED >> 20),
            );
            return Err(Closed);
        }
        let (global, own) = (&self.config.snippets, nginx::declared_in(text));
        let is_set = |name: &str| {
            own.contains(name) || self.declared.contains(name) || global.declared.contains(name)
        };
        let environment = Environment {
            declarations: self.declarations.as_ref().unwrap_or(&global.declarations),
            is_set: &is_set,
            ignored: &self.config.values.ignore_snippet_directives,
            is_setting: false,
        };
        let compiled =
            nginx::compile(text, context, environment).and_then(|it| match it.needed.first() {
                Some((_, fault)) if context != Context::Route => Err(fault.clone()),
                _ => Ok(it),
            });
        if context == Context::Host {
            self.declared.extend(own);
        }
        let compiled = compiled.map_err(|fault| {
            self.close(field, &fault.directive, &fault);
            Closed
        })?;
        report(field, &compiled, &mut self.findings);
        Ok(Some(compiled))
    }

    /// Whether snippets are run. If not, one that is `dispensable` is left out, and any other closes.
    fn admits(&mut self, field: &str, text: &str, is_dispensable: bool) -> Result<bool, Closed> {
        self.is_guarded |= !is_dispensable;
        if self.runs_snippets() {
            return Ok(true);
        }
        self.findings.by_rule(SafeDefault::ForbiddenSnippet, |findings| {
            if is_dispensable {
                findings.warn(
                    field,
                    text,
                    NOT_ALLOWED,
                    "it has no access control, so the routes are served without it",
                );
            } else {
                findings.add(crate::Severity::Closed, field, text, NOT_ALLOWED, super::CLOSED);
            }
        });
        if is_dispensable { Ok(false) } else { Err(Closed) }
    }

    /// Reads a VirtualServer's `http-snippets`. Its limit zones serve that object's own snippets.
    /// Nothing in it may change other tenants' hosts, as it would in nginx.
    pub(super) fn http_snippets(
        &mut self,
        text: &str,
        earlier: Option<&Declarations>,
    ) -> Result<(), Closed> {
        const FIELD: &str = "http-snippets";
        let (declares, is_cosmetic) = (only_declares(text), is_cosmetic(text));
        if text.trim().is_empty() || !self.admits(FIELD, text, declares || is_cosmetic)? {
            return Ok(());
        }
        if !declares && !is_cosmetic {
            self.close(FIELD, text, "has more than declarations, and would change all hosts");
            return Err(Closed);
        }
        let (own, faults) = Declarations::read(text, ComputedVariables::new(), &|_| false, earlier);
        if declares && faults.is_empty() && own.variables.is_empty() {
            self.declarations = Some(own);
        } else {
            let cause =
                "can declare only limit zones (put the rest in the setting of the same name)";
            self.findings.warn(FIELD, text, cause, "it is ignored, and whatever uses it is closed");
        }
        Ok(())
    }
}

/// A snippet that may protect something cannot be run. The finding has been made.
#[derive(Debug, Clone, Copy)]
pub(super) struct Closed;
