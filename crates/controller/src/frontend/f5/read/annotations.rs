//! Parsing the annotations of an Ingress in F5's dialect.

use std::sync::Arc;

use hawsepipe_routing::filters::Substitutions;

use super::Reader;
use super::ingress::count_parts;
use super::snippets::NOT_ALLOWED;
use crate::declared::f5::syntax::Part;
use crate::declared::f5::{
    F5Annotations, FOR_HOSTS, FOR_PATHS, INHERITED, PlusAnnotations, ProductAnnotations,
};
use crate::declared::syntax::Checks;
use crate::declared::{Annotations, Declared, OWN_PREFIX, OnInvalid, Spec};
use crate::finding::Cause;
use crate::frontend::f5::copies::{ITEM, MAX_COPIED, too_large};
use crate::frontend::ingress::features::responses;
use crate::frontend::nginx::is_cosmetic;
use crate::objects::Ingress;
use crate::{SafeDefault, Severity};

const OLD_SSL_REDIRECT: &str = "ingress.kubernetes.io/ssl-redirect";

/// The annotations that are invalid without another.
const DEPENDENT: [(&str, &str); 6] = [
    ("nginx.org/basic-auth-realm", "nginx.org/basic-auth-secret"),
    ("nginx.org/hsts-behind-proxy", "nginx.org/hsts"),
    ("nginx.org/hsts-include-subdomains", "nginx.org/hsts"),
    ("nginx.org/hsts-max-age", "nginx.org/hsts"),
    ("nginx.com/health-checks-mandatory", "nginx.com/health-checks"),
    ("nginx.com/health-checks-mandatory-queue", "nginx.com/health-checks-mandatory"),
];

/// Roughly how many bytes each route of an Ingress takes for its own copy of an annotation's value.
fn size_in_route(spec: &Spec, text: &str) -> usize {
    match spec.field {
        // A route has only the entry of its own Service.
        "rewrites" => text.split(';').map(str::len).max().unwrap_or_default(),
        // Snippets are counted apart, and lists of Services are not copied.
        field
            if spec.is_snippet || spec.topic == FOR_PATHS || field == "sticky_cookie_services" =>
        {
            0
        }
        _ => text.len() + ITEM * text.matches([',', '$']).count(),
    }
}

/// The annotations of one Ingress.
pub(super) struct Values {
    /// Those that start with `nginx.org/`.
    pub(super) free: F5Annotations,
    /// Those that start with `nginx.com/`.
    pub(super) plus: PlusAnnotations,
    /// It asks for a protection that cannot be applied.
    pub(super) is_closed: bool,
    /// What `proxy-redirect-from` and `proxy-redirect-to` ask for. All its routes share it.
    pub(super) substitutions: Option<Arc<Substitutions>>,
}

impl Reader<'_> {
    /// The annotations of `ingress`. A minion's start from those of its `master`.
    pub(super) fn annotations(&mut self, ingress: &Ingress, master: Option<&Ingress>) -> Values {
        let mut free = self.config.f5.defaults.clone();
        let (mut plus, mut products) =
            (PlusAnnotations::defaults(), ProductAnnotations::defaults());
        for (key, text) in master.iter().flat_map(|master| &master.annotations) {
            let spec = key.strip_prefix("nginx.org/").and_then(F5Annotations::spec);
            let is_passed_on = |it: &&Spec| {
                [FOR_HOSTS, INHERITED].contains(&it.topic) || it.field == "proxy_set_headers"
            };
            if let Some(spec) = spec.filter(is_passed_on)
                && self.admit_copies(ingress, spec, key, text)
            {
                _ = free.set(spec, text, Checks::Off);
            }
        }
        let of_master = std::mem::take(&mut free.proxy_set_headers);
        let misplaced = match ingress.annotation("nginx.org/mergeable-ingress-type").map(str::trim)
        {
            Some("master") => Some((FOR_PATHS, Part::Master)),
            Some("minion") => Some((FOR_HOSTS, Part::Minion)),
            _ => None,
        };
        if let Some(text) = ingress.annotation(OLD_SSL_REDIRECT) {
            self.findings.warn(
                OLD_SSL_REDIRECT,
                text,
                "is an old name",
                "write nginx.org/ssl-redirect, which wins",
            );
            self.set(&mut free, ingress, OLD_SSL_REDIRECT, text, misplaced);
        }
        for (key, text) in &ingress.annotations {
            match key.split_once('/').map_or("", |(prefix, _)| prefix) {
                "nginx.org" => self.set(&mut free, ingress, key, text, misplaced),
                "nginx.com" => self.set(&mut plus, ingress, key, text, misplaced),
                "appprotect.f5.com" | "appprotectdos.f5.com" | "nsm.nginx.com" => {
                    self.set(&mut products, ingress, key, text, misplaced);
                }
                OWN_PREFIX => self.own_annotation(key, text),
                prefix if prefix == self.options.annotations_prefix => {
                    self.findings.ignore(
                        key,
                        text,
                        "is for ingress-nginx, and this Ingress's class is F5's",
                    );
                }
                _ => {}
            }
        }
        free.proxy_set_headers.splice(..0, of_master);
        for (key, needed) in DEPENDENT {
            if let (Some(text), None) = (ingress.annotation(key), ingress.annotation(needed)) {
                // A realm shows that its author meant to ask for a password.
                self.is_guarded |= key.ends_with("-realm");
                self.findings.reject(key, text, format!("needs {needed}"));
            }
        }
        for (key, is_asked) in [
            ("appprotect.f5.com/app-protect-enable", products.app_protect_enable),
            (
                "appprotectdos.f5.com/app-protect-dos-resource",
                products.app_protect_dos_resource.is_some(),
            ),
            ("nsm.nginx.com/internal-route", products.internal_route),
        ] {
            if is_asked {
                self.close(key, ingress.annotation(key).unwrap_or_default(), Cause::Unsupported);
            }
        }
        let substitutions = self.substitutions(&free).map(Arc::new);
        Values { free, plus, is_closed: self.findings.has(Severity::Closed), substitutions }
    }

    /// Counts an annotation if each route of `ingress` can have a copy, and else rejects the object.
    /// Reading makes those copies, so this cannot wait until the hosts are built.
    fn admit_copies(&mut self, ingress: &Ingress, spec: &Spec, key: &str, text: &str) -> bool {
        let copied = self.copied + size_in_route(spec, text);
        let fits = copied.saturating_mul(count_parts(ingress)) <= MAX_COPIED;
        if fits {
            self.copied = copied;
        } else {
            self.findings.reject(key, text, too_large());
        }
        fits
    }

    fn substitutions(&mut self, free: &F5Annotations) -> Option<Substitutions> {
        let (from, to) = free.proxy_redirect_from.as_ref().zip(free.proxy_redirect_to.as_ref())?;
        if from.starts_with('~') && !self.admit_pattern() {
            return None;
        }
        let location = vec![responses::location(from, to, &mut self.findings)?];
        Some(Substitutions { location, ..Substitutions::default() })
    }

    /// Whoever writes one of hawsepipe's own guards expects it to hold, so it is not just ignored.
    fn own_annotation(&mut self, key: &str, text: &str) {
        const CAUSE: &str = "is not read in F5's dialect (use a Policy or an annotation of F5's)";
        if Annotations::spec(key).is_some_and(|spec| spec.is_guard)
            || Annotations::nearest(key).is_some_and(|spec| spec.turns_guard_on)
        {
            self.close(key, text, CAUSE);
        } else {
            self.findings.ignore(key, text, CAUSE);
        }
    }

    fn set<Names: Declared>(
        &mut self,
        values: &mut Names,
        ingress: &Ingress,
        key: &str,
        text: &str,
        misplaced: Option<(&str, Part)>,
    ) {
        let (prefix, name) = key.split_once('/').unwrap_or_default();
        let Some(spec) = Names::spec(name) else {
            let is_lacking = |it: &Spec| {
                it.turns_guard_on
                    && ingress.annotation(&format!("{prefix}/{}", it.name())).is_none()
            };
            let cause = Cause::unknown::<Names>(name);
            let under_any_prefix = [F5Annotations::spec(name), PlusAnnotations::spec(name)];
            let has_wrong_prefix =
                under_any_prefix.into_iter().flatten().any(|it| it.turns_guard_on);
            if has_wrong_prefix || Names::nearest(name).is_some_and(is_lacking) {
                self.is_guarded = true;
                self.findings.by_rule(SafeDefault::MistypedGuard, |it| {
                    it.add(Severity::Closed, key, text, cause, super::CLOSED);
                });
            } else {
                self.findings.ignore(key, text, cause);
            }
            return;
        };
        self.is_guarded |=
            (spec.turns_guard_on && text != "false") || (spec.is_snippet && !is_cosmetic(text));
        if spec.is_snippet && !self.runs_snippets() {
            return self.findings.reject(key, text, NOT_ALLOWED);
        }
        if let Some((_, part)) = misplaced.filter(|(topic, _)| *topic == spec.topic) {
            let cause = if part == Part::Master {
                "does not apply to a master"
            } else {
                "does not apply to a minion"
            };
            return self.findings.ignore(key, text, cause);
        }
        if !self.admit_copies(ingress, spec, key, text) {
            return;
        }
        let may_be_empty = spec.is_snippet || spec.field == "server_tokens";
        let outcome = if text.trim().is_empty() && !may_be_empty {
            Err(Cause::Empty)
        } else {
            values.set(spec, text, Checks::Off).map_err(Cause::from)
        };
        match outcome {
            Ok(()) => self.findings.note_support(spec, text),
            Err(cause) if spec.on_invalid == OnInvalid::Rejected => {
                self.findings.reject(key, text, cause);
            }
            Err(cause) => self.findings.fall_back(key, text, cause, spec.default),
        }
    }
}
