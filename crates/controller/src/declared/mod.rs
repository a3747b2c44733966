//! The one declaration of every annotation, setting and flag.
//!
//! [`declare!`](crate::declare) turns a list of names into a struct of typed values and a list of
//! [`Spec`]s. Parsing, findings and the reference pages all read those.

mod annotations;
mod choices;
mod credentials;
pub mod f5;
mod health;
mod limits;
pub mod reference;
mod settings;
pub mod syntax;
mod units;

pub use annotations::Annotations;
pub use settings::ConfigSettings;
use syntax::{Checks, Invalid};

/// What hawsepipe's own annotations start with, before the `/`.
pub const OWN_PREFIX: &str = "hawsepipe.io";

/// What is known about one annotation, setting or flag.
#[derive(Debug, Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "each is a modifier of its own")]
pub struct Spec {
    /// The struct's field. The name is this with `-` for `_`.
    pub field: &'static str,
    /// The heading that it is listed under.
    pub topic: &'static str,
    /// What it does.
    pub effect: &'static str,
    /// What it accepts, in a word or two.
    pub syntax: &'static str,
    /// The default, as a user would write it; empty if there is none.
    pub default: &'static str,
    /// Whether it is acted on.
    pub support: Support,
    /// What an invalid annotation does to its Ingress.
    pub on_invalid: OnInvalid,
    /// What `annotations-risk-level` must allow.
    pub risk: Risk,
    /// The default is the value of the setting of the same name.
    pub inherits: bool,
    /// An empty value closes the routes. For other annotations, it counts as unset.
    pub never_empty: bool,
    /// It counts as access control: if an Ingress that has it is rejected, its paths answer 503.
    pub is_guard: bool,
    /// It switches a guard on, as `auth-url` does. A misspelling of its name closes the routes,
    /// which would otherwise be served unprotected.
    pub turns_guard_on: bool,
    /// It holds nginx directives, and is a guard only if they are more than cosmetic.
    pub is_snippet: bool,
    /// It starts with [`OWN_PREFIX`], and not with ingress-nginx's prefix.
    pub is_own: bool,
    underscored: bool,
}

/// Whether a declared name is acted on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Support {
    /// It is implemented.
    Active,
    /// It tunes nginx or Go, and means nothing here.
    Inert,
    /// It is not implemented, and traffic is served without it.
    Unsupported,
}

/// What an invalid annotation does to its Ingress.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnInvalid {
    /// The annotation is treated as absent.
    Ignored,
    /// The Ingress's routes answer 503.
    Closed,
    /// This version of the Ingress is not served.
    Rejected,
}

/// An annotation's risk level in ingress-nginx, which `annotations-risk-level` limits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names are the levels")]
pub enum Risk {
    #[default]
    Low,
    Medium,
    High,
    Critical,
}

macro_rules! modifiers {
    ($($name:ident: $field:ident = $value:expr,)*) => {$(
        #[doc = concat!("Sets `", stringify!($field), "` to `", stringify!($value), "`.")]
        #[must_use]
        pub const fn $name(self) -> Self {
            Self { $field: $value, ..self }
        }
    )*};
}

impl Spec {
    /// An active name of low risk, which is ignored if its value is invalid.
    pub const fn new(
        field: &'static str,
        topic: &'static str,
        effect: &'static str,
        syntax: &'static str,
        default: &'static str,
    ) -> Self {
        Self {
            field,
            topic,
            effect: effect.trim_ascii(),
            syntax,
            default,
            support: Support::Active,
            on_invalid: OnInvalid::Ignored,
            risk: Risk::Low,
            inherits: false,
            never_empty: false,
            is_guard: true,
            turns_guard_on: false,
            is_snippet: false,
            is_own: false,
            underscored: false,
        }
    }

    modifiers! {
        inert: support = Support::Inert,
        unsupported: support = Support::Unsupported,
        closes: on_invalid = OnInvalid::Closed,
        rejects: on_invalid = OnInvalid::Rejected,
        medium: risk = Risk::Medium,
        high: risk = Risk::High,
        critical: risk = Risk::Critical,
        inherits: inherits = true,
        never_empty: never_empty = true,
        open: is_guard = false,
        turns_guard_on: turns_guard_on = true,
        snippet: is_snippet = true,
        own: is_own = true,
        underscored: underscored = true,
    }

    /// The name that users write.
    pub fn name(&self) -> String {
        let name = self.short_name();
        if self.is_own { format!("{OWN_PREFIX}/{name}") } else { name }
    }

    fn short_name(&self) -> String {
        if self.underscored { self.field.to_owned() } else { self.field.replace('_', "-") }
    }

    fn is_called(&self, name: &str) -> bool {
        let own_name = name.strip_prefix(OWN_PREFIX).and_then(|rest| rest.strip_prefix('/'));
        let Some(name) = (if self.is_own { own_name } else { Some(name) }) else { return false };
        let spell = |byte| if byte == b'_' && !self.underscored { b'-' } else { byte };
        self.field.len() == name.len() && self.field.bytes().map(spell).eq(name.bytes())
    }
}

/// A struct made by [`declare!`](crate::declare).
pub trait Declared: Default {
    /// The declaration of each field.
    const SPECS: &[Spec];

    /// Parses `text` into the field of `spec`. An invalid text changes nothing.
    fn set(&mut self, spec: &Spec, text: &str, checks: Checks) -> Result<(), Invalid>;

    /// Every field at its declared default.
    fn defaults() -> Self {
        let mut values = Self::default();
        for spec in Self::SPECS.iter().filter(|spec| !spec.default.is_empty()) {
            let parsed = values.set(spec, spec.default, Checks::Off);
            debug_assert!(parsed.is_ok(), "the default of {} is invalid", spec.field);
        }
        values
    }

    /// The spec called `name`.
    fn spec(name: &str) -> Option<&'static Spec> {
        Self::SPECS.iter().find(|spec| spec.is_called(name))
    }

    /// The spec that the unknown `name` is probably a misspelling of.
    fn nearest(name: &str) -> Option<&'static Spec> {
        let name = name.to_ascii_lowercase().replace('_', "-");
        // One of hawsepipe's own names is recognised under any prefix.
        let last = name.rsplit('/').next().unwrap_or_default();
        let distances = Self::SPECS.iter().filter_map(|spec| {
            let (known, written) = (spec.short_name(), if spec.is_own { last } else { &name });
            let is_near = known.len().abs_diff(written.len()) < 3;
            is_near.then(|| ((strsim::osa_distance(&known, written), known), spec))
        });
        distances
            .filter(|((distance, _), _)| *distance <= 2)
            .min_by(|a, b| a.0.cmp(&b.0))
            .map(|(_, spec)| spec)
    }
}

/// Declares annotations, settings or flags, by topic. Each is written
/// `name: Syntax = "default", modifier, ...;` under a doc comment, where the modifiers are methods
/// of [`Spec`]. A topic is `"Heading"`, or `("Heading", modifier)` with a modifier for all in it.
#[macro_export]
macro_rules! declare {
    (@spec $topic:literal, $field:expr, $($rest:expr),*) => {
        $crate::declared::Spec::new($field, $topic, $($rest),*)
    };
    (@spec ($topic:literal, $modifier:ident), $($rest:expr),*) => {
        $crate::declare!(@spec $topic, $($rest),*).$modifier()
    };
    ($(#[$meta:meta])* $visibility:vis struct $values:ident {$(
        $topic:tt {$(
            $(#[doc = $effect:literal])+
            $field:ident: $syntax:ty $(= $default:literal)? $(, $modifier:ident)*;
        )*}
    )*}) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Default)]
        $visibility struct $values {$($(
            $(#[doc = $effect])+
            $visibility $field: <$syntax as $crate::declared::syntax::Syntax>::Value,
        )*)*}

        impl $crate::declared::Declared for $values {
            #[allow(clippy::large_stack_arrays, reason = "a constant is not on the stack")]
            const SPECS: &[$crate::declared::Spec] = &[$($(
                $crate::declare!(
                    @spec $topic,
                    stringify!($field),
                    concat!($($effect),+),
                    <$syntax as $crate::declared::syntax::Syntax>::NAME,
                    concat!($($default)?)
                )$(.$modifier())*,
            )*)*];

            fn set(
                &mut self,
                spec: &$crate::declared::Spec,
                text: &str,
                checks: $crate::declared::syntax::Checks,
            ) -> Result<(), $crate::declared::syntax::Invalid> {
                use $crate::declared::syntax::Syntax;
                match spec.field {
                    $($(stringify!($field) => self.$field = <$syntax>::parse(text, checks)?,)*)*
                    _ => {}
                }
                Ok(())
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_inherited_default_is_one_that_the_annotation_accepts() {
        for spec in Annotations::SPECS.iter().filter(|spec| spec.inherits) {
            let default = ConfigSettings::spec(&spec.name()).expect(spec.field).default;
            let parsed = Annotations::defaults().set(spec, default, Checks::Off);
            assert!(default.is_empty() || parsed.is_ok(), "{}", spec.field);
        }
    }

    #[test]
    fn whatever_closes_or_turns_a_guard_on_is_declared_as_a_guard() {
        let is_guard = |name| Annotations::spec(name).unwrap().is_guard;
        let guards = [
            "satisfy",
            "auth-realm",
            "auth-url",
            "auth-tls-secret",
            "proxy-ssl-name",
            "limit-rps",
            "enable-modsecurity",
        ];
        assert!(guards.into_iter().all(is_guard));
        assert!(
            !["rewrite-target", "ssl-ciphers", "hawsepipe.io/canary-namespaces"]
                .into_iter()
                .any(is_guard)
        );
    }

    #[test]
    fn a_misspelt_name_suggests_the_right_one() {
        let nearest = |name| Annotations::nearest(name).map(Spec::name);
        assert_eq!(nearest("Proxy_Body_size").unwrap(), "proxy-body-size");
        assert_eq!(nearest("canary-wieght").unwrap(), "canary-weight");
        assert_eq!(nearest("lua-resty-waf"), None);
    }

    proptest! {
        #[test]
        fn an_invalid_value_changes_nothing(text in "[0-9]{0,22}[a-zA-Z~$/,. é\\n-]{0,6}") {
            fn try_all<T: Declared + Clone + std::fmt::Debug>(text: &str) {
                let defaults = T::defaults();
                let mut values = defaults.clone();
                for spec in T::SPECS {
                    if defaults.clone().set(spec, text, Checks::On).is_err() {
                        _ = values.set(spec, text, Checks::On);
                    }
                }
                assert_eq!(format!("{values:?}"), format!("{defaults:?}"));
            }
            try_all::<Annotations>(&text);
            try_all::<ConfigSettings>(&text);
        }
    }
}
