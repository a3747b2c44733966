//! The texts of custom resources, which F5 puts between quotes in nginx's configuration.

use hawsepipe_routing::matching::{Case, Condition, Pattern, Test};
use hawsepipe_routing::template::{Template, Variable};

use super::Reader;

/// The variables that a field may have. A name that ends in `_` stands for all that start so.
pub(super) type Allowed = &'static [&'static [&'static str]];

#[rustfmt::skip]
const OF_REQUEST: &[&str] = &[
    "arg_", "http_", "cookie_", "request_uri", "request_method", "request_body", "request_time",
    "request_length", "scheme", "args", "host", "remote_addr", "remote_port", "server_addr",
    "server_port", "server_name", "server_protocol", "time_iso8601", "time_local", "connection",
    "connections_", "pid", "nginx_version",
];

pub(super) const IN_BODY: Allowed = &[OF_REQUEST];
pub(super) const IN_HEADER: Allowed =
    &[OF_REQUEST, &["ssl_", "jwt_claim_", "jwt_header_", "apikey_client_name"]];
pub(super) const IN_REDIRECT: Allowed =
    &[&["scheme", "host", "request_uri", "http_x_forwarded_proto"]];
pub(super) const IN_ERROR_REDIRECT: Allowed = &[&["scheme", "http_x_forwarded_proto"]];
pub(super) const IN_ERROR_PAGE: Allowed = &[&["upstream_status"]];

#[rustfmt::skip]
pub(super) const IN_LIMIT_KEY: Allowed = &[&[
    "binary_remote_addr", "request_uri", "uri", "args", "request_method", "arg_", "http_", "cookie_",
    "jwt_claim_", "apikey_client_name",
]];

/// What nginx makes of `text` between quotes.
pub(super) fn unescape(text: &str) -> Result<String, &'static str> {
    let (mut plain, mut characters) = (String::new(), text.chars());
    while let Some(character) = characters.next() {
        match character {
            '"' => return Err("has a \" without a \\ before it"),
            '\\' => match characters.next().ok_or("ends in a \\")? {
                'n' => plain.push('\n'),
                'r' => plain.push('\r'),
                't' => plain.push('\t'),
                escaped @ ('"' | '\'' | '\\') => plain.push(escaped),
                other => plain.extend(['\\', other]),
            },
            _ => plain.push(character),
        }
    }
    Ok(plain)
}

fn check_variables(text: &str, allowed: Allowed) -> Result<(), String> {
    for piece in text.split('$').skip(1) {
        let name = piece.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let (name, _) =
            name.ok_or("has a $ that does not start a variable in braces, such as ${host}")?;
        let covers = |known: &&str| {
            if known.ends_with('_') { name.starts_with(known) } else { name == *known }
        };
        if !is_word(name) || !allowed.iter().copied().flatten().any(covers) {
            return Err(format!("has ${{{name}}}, which is not allowed here"));
        }
    }
    Ok(())
}

/// Whether `name` can be part of a variable's name.
pub(super) fn is_word(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl Reader<'_> {
    pub(super) fn plain_text(&mut self, field: &str, text: &str) -> Option<String> {
        self.check(field, text, unescape(text))
    }

    pub(super) fn template(
        &mut self,
        field: &str,
        text: &str,
        allowed: Allowed,
    ) -> Option<Template> {
        self.check(field, text, check_variables(text, allowed))?;
        let template = Template::parse(&self.plain_text(field, text)?);
        if let Some(name) = template.custom_names().find(|name| !Variable::is_credential(name)) {
            self.findings.warn(
                field,
                text,
                format!("has ${{{name}}}, which is not supported"),
                "it is empty",
            );
        }
        Some(template)
    }

    /// The condition that `variable` has the value `text`, compared as nginx's `map` does.
    pub(super) fn comparison(
        &mut self,
        field: &str,
        variable: Variable,
        text: &str,
    ) -> Option<Condition> {
        let text = self.plain_text(field, text)?;
        let (negated, value) = text.strip_prefix('!').map_or((false, &*text), |rest| (true, rest));
        let check = match (value.strip_prefix("~*"), value.strip_prefix('~')) {
            (Some(pattern), _) => Test::Matches(self.pattern(field, pattern, Case::Ignored)?),
            (_, Some(pattern)) => Test::Matches(self.pattern(field, pattern, Case::Matters)?),
            _ if !value.bytes().any(|byte| byte.is_ascii_alphabetic()) => {
                Test::Equals(Template::literal(value))
            }
            _ => Test::Matches(self.pattern(
                field,
                &format!(r"^{}\z", Pattern::quote(value)),
                Case::Ignored,
            )?),
        };
        Some(Condition { variable, test: check, negated })
    }
}
