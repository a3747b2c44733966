//! The rules of one host of F5's, with their filters and backends.

use std::fmt::Write;

use hawsepipe_routing::filters::{RedirectTarget, Reply};
use hawsepipe_routing::matching::Matcher;
use hawsepipe_routing::template::{Part, Template, Variable};
use http::HeaderName;
use serde_json::{Value, json};

use super::matches::{self, Entry};
use super::{guards, upstreams};
use crate::convert::extension::{self, Data};
use crate::convert::manifests::sparse;
use crate::convert::paths::{PathMatch, encoded};
use crate::convert::routes::Rules;
use crate::convert::{Converter, Dialect, backends, portable};
use crate::frontend::f5::Outline;
use crate::frontend::f5::model::{Action, Changes, Content, Role, Route, Scope};
use crate::objects::ObjectRef;

/// Writes the rules of one host.
#[derive(Clone, Copy)]
pub(super) struct Writer<'a> {
    pub(super) converter: &'a Converter,
    pub(super) dialect: Dialect,
    /// The object that has the host.
    pub(super) owner: &'a ObjectRef,
    pub(super) outline: &'a Outline,
}

/// One rule while it is written.
#[derive(Default)]
struct Draft {
    data: Data,
    filters: Vec<Value>,
    /// The directives for what no filter can say.
    snippet: String,
    /// The lists of its `ResponseHeaderModifier`.
    set: Vec<Value>,
    add: Vec<Value>,
    remove: Vec<String>,
}

impl<'a> Writer<'a> {
    /// Its routes, without those of ACME solvers, which come and go.
    pub(super) fn routes(&self) -> impl Iterator<Item = (&'a ObjectRef, &'a Route)> + use<'a> {
        let builder = &self.converter.front_ends.f5;
        let is_solver = move |owner| {
            builder
                .document(owner)
                .is_some_and(|it| matches!(it.content, Content::Hosts(Role::Solver, _)))
        };
        self.outline
            .routes
            .iter()
            .map(|(owner, route)| (owner, route))
            .filter(move |&(it, _)| !is_solver(it))
    }

    /// The rules for HTTPS alone, or else those for any scheme. What they refer to is added to `objects`.
    pub(super) fn rules(
        &self,
        is_https: bool,
        objects: &mut Vec<Value>,
    ) -> Result<Rules<'a>, String> {
        let (host, mut routes) = (&self.outline.host, self.routes().collect::<Vec<_>>());
        let takes_all = |(_, it): &(_, &Route)| matches!(&it.matcher, Matcher::Prefix(text) | Matcher::FirmPrefix(text) if &**text == "/");
        if !routes.iter().any(takes_all) {
            routes.extend(host.fallback.iter().map(|route| (self.owner, route)));
        }
        let mut rules = Rules::new();
        let mut add = |owner: &'a ObjectRef, rule| {
            rules.entry(owner.name.namespace()).or_default().push(vec![rule]);
        };
        if let Some(Reply::Redirect(_, RedirectTarget::Path(path), _)) = host.app_root.as_deref() {
            add(self.owner, portable::app_root(&path.text().unwrap_or_default())?);
        }
        for entry in matches::entries(&routes, self.dialect)? {
            add(entry.owner, self.rule(&entry, is_https, objects)?);
        }
        for &(owner, route) in &routes {
            if let Some(stem) = bare_path(route)
                .filter(|&it| routes.iter().all(|(_, other)| other.matcher.text() != Some(it)))
            {
                let mut draft = self.start(&route.scope, None, is_https)?;
                let path = portable::full_path(&encoded(&route.path)?);
                draft.filters.push(portable::redirect(json!({"path": path, "statusCode": 301})));
                let matched = json!({"path": PathMatch::Exact(stem.into()).to_json()?});
                add(
                    owner,
                    json!({"matches": [matched], "filters": self.finish(draft, owner, objects)?}),
                );
            }
        }
        if !routes.iter().any(takes_all) && self.dialect == Dialect::Extended {
            let (scope, namespace) = (Scope::default(), self.owner.name.namespace());
            let mut draft = self.start(&scope, None, is_https)?;
            draft.data.extend(guards::of_rule(self.converter, [&scope, &host.scope], namespace)?.0);
            draft.data.insert("not-found".into(), "true".into());
            draft.data.extend([self.usual_body_limit()]);
            add(self.owner, json!({"filters": self.finish(draft, self.owner, objects)?}));
        }
        Ok(rules)
    }

    /// The limit of a rule that has no upstream to give it one.
    fn usual_body_limit(&self) -> (String, String) {
        let limit = self.converter.config.f5.values.client_max_body_size;
        ("proxy-body-size".into(), upstreams::size(limit))
    }

    /// What every rule of the host has, and the response headers of one with this `scope`.
    fn start(
        &self,
        scope: &Scope,
        changes: Option<&Changes>,
        is_https: bool,
    ) -> Result<Draft, String> {
        let (host, settings) = (&self.outline.host, &self.converter.config.f5.values);
        let mut draft = Draft::default();
        draft.data.insert("f5-defaults".into(), "true".into());
        draft.data.extend(
            host.scope.snippet.iter().map(|it| ("server-snippet".into(), it.text.to_string())),
        );
        if self.converter.config.defaults.force_ssl_redirect {
            draft.data.insert("force-ssl-redirect".into(), "false".into());
        }
        let hsts =
            host.hsts.iter().filter(|_| is_https).filter_map(|(value, _)| value.to_str().ok());
        draft
            .set
            .extend(hsts.map(|value| json!({"name": "Strict-Transport-Security", "value": value})));

        let inheritance = host.scope.inheritance.unwrap_or(settings.add_header_inherit);
        let of_host = inheritance.apply(host.scope.added.clone(), &settings.add_header);
        let own = [&scope.added[..], changes.map_or(&[], |it| &it.added)].concat();
        for (name, value, always) in scope.inheritance.unwrap_or(inheritance).apply(own, &of_host) {
            match constant(&value) {
                Some(value) => draft.add.push(json!({"name": name.as_str(), "value": value})),
                None => draft.direct(
                    "add_header",
                    &name,
                    &value,
                    if always { " always" } else { "" },
                )?,
            }
        }
        Ok(draft)
    }

    fn rule(
        &self,
        entry: &Entry<'_>,
        is_https: bool,
        objects: &mut Vec<Value>,
    ) -> Result<Value, String> {
        let Entry { owner, route, choice, .. } = *entry;
        let (namespace, path) = (owner.name.namespace(), &route.path);
        if !route.error_pages.is_empty() {
            return Err(format!("its path {path:?} has errorPages, which a route cannot have"));
        }
        let first = choice.shares.first().map(|(_, action)| action);
        let changes =
            if let Some(Action::Proxy(_, changes)) = first { changes.as_deref() } else { None };
        let mut draft = self.start(&route.scope, changes, is_https)?;
        let (guards, cors) =
            guards::of_rule(self.converter, [&route.scope, &self.outline.host.scope], namespace)?;
        draft.data.extend(guards);
        draft.data.extend([self.usual_body_limit()]);
        draft
            .snippet
            .extend(route.scope.snippet.iter().map(|it| format!("{}\n", it.text.trim_end())));

        let (mut backends, mut options) = (Vec::new(), None);
        for (weight, action) in &choice.shares {
            let is_alone = choice.shares.len() == 1;
            match action {
                Action::Proxy(upstream, changes) if is_alone || changes.is_none() => {
                    let own = upstreams::annotations(self.converter, upstream)?;
                    if options.get_or_insert_with(|| own.clone()) != &own {
                        return Err(format!(
                            "its path {path:?} splits among upstreams with different options"
                        ));
                    }
                    let target = upstreams::target(self.converter, &upstream.endpoints);
                    let weight = (!is_alone).then_some(u64::from(*weight));
                    backends.push(backends::reference(
                        self.converter,
                        &target,
                        namespace,
                        weight,
                        objects,
                    )?);
                }
                Action::Reply(reply, _) if is_alone => draft.filters.push(redirect(reply, path)?),
                _ => return Err(format!("its path {path:?} splits among actions other than pass")),
            }
        }
        draft.filters.extend(cors.filter(|_| options.is_some()));
        draft.data.extend(options.into_iter().flatten());
        changes.map(|it| draft.change(it, path)).transpose()?;
        match (&entry.rewrite, self.dialect) {
            (None, _) => {}
            (Some(new), Dialect::Extended) => {
                draft.data.insert("rewrite-target".into(), new.clone());
            }
            (Some(new), Dialect::Portable) => {
                let new = encoded(new)?;
                let prefix = json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": new});
                let path = if entry.is_prefix() { prefix } else { portable::full_path(&new) };
                draft.filters.push(json!({"type": "URLRewrite", "urlRewrite": {"path": path}}));
            }
        }
        let filters = self.finish(draft, owner, objects)?;
        Ok(sparse(
            json!({"matches": [entry.to_json()?], "filters": filters, "backendRefs": backends}),
        ))
    }

    /// The filters of a rule of `owner`. Its ConfigMap is added to `objects`.
    fn finish(
        &self,
        draft: Draft,
        owner: &ObjectRef,
        objects: &mut Vec<Value>,
    ) -> Result<Vec<Value>, String> {
        let Draft { mut data, mut filters, snippet, set, add, remove } = draft;
        if !(set.is_empty() && add.is_empty() && remove.is_empty()) {
            let lists = sparse(json!({"set": set, "add": add, "remove": remove}));
            filters
                .push(json!({"type": "ResponseHeaderModifier", "responseHeaderModifier": lists}));
        }
        data.extend((!snippet.is_empty()).then(|| ("configuration-snippet".into(), snippet)));
        if self.dialect == Dialect::Extended {
            filters.insert(
                0,
                extension::filter((owner.name.namespace(), owner.name.name()), &data, objects),
            );
        } else if data.keys().any(|key| key.ends_with("-snippet")) {
            return Err(
                "it has a snippet, or a header with a variable, which portable objects would drop"
                    .into(),
            );
        }
        Ok(filters)
    }
}

impl Draft {
    /// Adds what a proxying action does to headers.
    fn change(&mut self, changes: &Changes, path: &str) -> Result<(), String> {
        if changes.drops_client_headers {
            return Err(format!(
                "its path {path:?} drops the client's headers, which a filter cannot"
            ));
        }
        let (mut set, mut remove, mut names) =
            (Vec::new(), Vec::new(), foldhash::HashSet::default());
        // Of two with one name the later counts, and the client's own value is passed on anyway.
        let last = changes.sent.iter().rev().filter(|(name, _)| names.insert(name));
        for (name, value) in
            last.filter(|(name, value)| *value != Variable::Header(name.clone()).into())
        {
            match constant(value) {
                Some(text) if text.is_empty() => remove.push(name.as_str()),
                Some(text) => set.push(json!({"name": name.as_str(), "value": text})),
                None => self.direct("proxy_set_header", name, value, "")?,
            }
        }
        if !(set.is_empty() && remove.is_empty()) {
            let lists = sparse(json!({"set": set, "remove": remove}));
            self.filters
                .push(json!({"type": "RequestHeaderModifier", "requestHeaderModifier": lists}));
        }
        self.remove.extend(changes.hidden.iter().map(ToString::to_string));
        Ok(())
    }

    /// Adds a directive that gives a header a value with variables.
    fn direct(
        &mut self,
        directive: &str,
        name: &HeaderName,
        value: &Template,
        end: &str,
    ) -> Result<(), String> {
        let is_bare =
            name.as_str().bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        let text = value.text().filter(|it| is_bare && !it.contains(char::is_control));
        let text =
            text.ok_or_else(|| format!("its header {name} cannot be written in a snippet"))?;
        let text = text.replace('\\', r"\\").replace('"', r#"\""#);
        _ = writeln!(self.snippet, "{directive} {name} \"{text}\"{end};");
        Ok(())
    }
}

/// The text of `value`, if it has no variables.
fn constant(value: &Template) -> Option<String> {
    let piece =
        |part: &Part| if let Part::Text(text) = part { Some(text.to_string()) } else { None };
    value.parts().iter().map(piece).collect()
}

/// The path without its final slash, if F5 redirects that to the route.
fn bare_path(route: &Route) -> Option<&str> {
    let first = route.choices.first().and_then(|it| it.shares.first());
    let forwards = !route.branches() && matches!(first, Some((_, Action::Proxy(..))));
    route.matcher.text()?.strip_suffix('/').filter(|stem| forwards && !stem.is_empty())
}

fn redirect(reply: &Reply, path: &str) -> Result<Value, String> {
    // A filter without a scheme or a host name keeps the request's.
    const OWN_HOST: &str = "own.invalid";
    let Reply::Redirect(status, RedirectTarget::Url(url), _) = reply else {
        return Err(format!("its path {path:?} returns a fixed response, which a route cannot"));
    };
    let url = url.text().unwrap_or_default().replace("${request_uri}", "$request_uri");
    let keeps_scheme = url.starts_with("${scheme}://");
    let url = url.replacen("${scheme}://", "http://", 1).replacen(
        "://${host}",
        &format!("://{OWN_HOST}"),
        1,
    );
    let mut fields = portable::redirect_to(&url, status.as_u16())?;
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|key, value| {
            !(keeps_scheme && key == "scheme" || key == "hostname" && *value == OWN_HOST)
        });
    }
    Ok(portable::redirect(fields))
}
