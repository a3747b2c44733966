//! What a route of a VirtualServer does: its matches, splits, actions and error pages.

use std::sync::Arc;

use hawsepipe_routing::filters::{AfterRewrite, RedirectTarget, Replacement, Reply, Step};
use hawsepipe_routing::matching::{Case, Condition, Matcher};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::template::{Template, Variable};
use http::header::CONTENT_TYPE;
use http::{HeaderName, StatusCode};

use super::Reader;
use super::text::{self, Allowed, is_word};
use super::upstreams::Upstreams;
use crate::declared::f5::syntax::SettableHeader;
use crate::declared::syntax::{Header, Line, RedirectStatus, Status};
use crate::frontend::f5::model::{Action, Changes, Choice, ErrorPage, Route};
use crate::objects::f5::{
    ActionSpec, ConditionSpec, ErrorPageSpec, ProxySpec, RedirectSpec, ReturnSpec, RouteSpec,
    SplitSpec,
};

#[rustfmt::skip]
const IN_CONDITION: [&str; 11] = [
    "args", "query_string", "http2", "https", "remote_addr", "remote_port", "request",
    "request_body", "request_uri", "request_method", "scheme",
];

/// The response headers that `ignore` may name, and whether the proxy acts on each.
const IGNORABLE: [(&str, bool); 9] = [
    ("x-accel-redirect", true),
    ("x-accel-limit-rate", true),
    ("x-accel-buffering", true),
    ("x-accel-charset", false),
    ("x-accel-expires", false),
    ("expires", false),
    ("cache-control", false),
    ("set-cookie", false),
    ("vary", false),
];

impl Reader<'_> {
    pub(super) fn choices(
        &mut self,
        spec: &RouteSpec,
        route: &Route,
        upstreams: &Upstreams<'_>,
    ) -> Option<Vec<Choice>> {
        let mut choices = Vec::new();
        for it in &spec.matches {
            self.require(
                !it.conditions.is_empty(),
                "matches",
                &spec.path,
                "has an entry without conditions",
            )?;
            self.require(
                it.action.is_some() == it.splits.is_empty(),
                "matches",
                &spec.path,
                "needs either action or splits",
            )?;
            let conditions =
                it.conditions.iter().map(|it| self.condition(it)).collect::<Option<_>>()?;
            choices.push(Choice {
                conditions,
                shares: self.shares(it.action.as_ref(), &it.splits, route, upstreams)?,
            });
        }
        let shares = self.shares(spec.action.as_ref(), &spec.splits, route, upstreams)?;
        choices.push(Choice { conditions: Vec::new(), shares });
        Some(choices)
    }

    fn condition(&mut self, spec: &ConditionSpec) -> Option<Condition> {
        let given = (&*spec.header, &*spec.cookie, &*spec.argument, &*spec.variable);
        let variable = match given {
            (name, "", "", "") if !name.is_empty() => {
                Ok(Variable::Header(self.required::<Header>("conditions.header", name)?))
            }
            ("", name, "", "") if is_word(name) => Ok(Variable::Cookie(name.into())),
            ("", "", name, "") if is_word(name) => Ok(Variable::Parameter(name.into())),
            ("", "", "", name)
                if let Some(name) =
                    name.strip_prefix('$').filter(|it| IN_CONDITION.contains(it)) =>
            {
                Ok(Variable::named(name))
            }
            _ => Err("is not exactly one header, cookie, argument or allowed variable"),
        };
        let variable =
            self.check("conditions", &[given.0, given.1, given.2, given.3].concat(), variable)?;
        self.comparison("conditions.value", variable, &spec.value)
    }

    fn shares(
        &mut self,
        action: Option<&ActionSpec>,
        splits: &[SplitSpec],
        route: &Route,
        upstreams: &Upstreams<'_>,
    ) -> Option<Vec<(u8, Action)>> {
        if let Some(action) = action {
            return Some(vec![(100, self.action(action, route, upstreams)?)]);
        }
        let weights: Option<Vec<_>> =
            splits.iter().map(|it| u8::try_from(it.weight).ok()).collect();
        let is_whole = |all: &Vec<u8>| {
            all.len() > 1 && all.iter().copied().map(usize::from).sum::<usize>() == 100
        };
        let weights =
            weights.filter(is_whole).ok_or("needs two or more weights that add up to 100");
        let weights = self.check("splits", &route.path, weights)?;
        let share = |(weight, split): (u8, &SplitSpec)| {
            let action = self.check(
                "splits.action",
                &route.path,
                split.action.as_ref().ok_or("is missing"),
            )?;
            Some((weight, self.action(action, route, upstreams)?))
        };
        weights.into_iter().zip(splits).map(share).collect()
    }

    fn action(
        &mut self,
        spec: &ActionSpec,
        route: &Route,
        upstreams: &Upstreams<'_>,
    ) -> Option<Action> {
        let upstream = |reader: &mut Self, field, name: &str| {
            reader
                .check(field, name, upstreams.get(name).ok_or("is not the name of an upstream"))?
                .clone()
        };
        match (&*spec.pass, &spec.proxy, &spec.redirect, &spec.r#return) {
            (name, None, None, None) if !name.is_empty() => {
                Some(Action::Proxy(upstream(self, "action.pass", name)?, None))
            }
            ("", Some(proxy), None, None) => {
                let upstream = upstream(self, "action.proxy.upstream", &proxy.upstream)?;
                Some(Action::Proxy(upstream, Some(Arc::new(self.changes(proxy, route)?))))
            }
            ("", None, Some(redirect), None) => {
                let (status, url) = self.redirect(redirect, text::IN_REDIRECT)?;
                Some(Action::Reply(
                    Arc::new(Reply::Redirect(status, url, Reason::Redirect)),
                    Vec::new(),
                ))
            }
            ("", None, None, Some(fixed)) => {
                let status = self.return_status(fixed)?.unwrap_or(StatusCode::OK);
                let body = self.template("return.body", &fixed.body, text::IN_BODY)?;
                let headers = self.return_headers(fixed, "text/plain", &[])?;
                Some(Action::Reply(Arc::new(Reply::Respond(status, body, Reason::Fixed)), headers))
            }
            _ => self.check(
                "action",
                &route.path,
                Err("needs exactly one of pass, proxy, redirect and return"),
            ),
        }
    }

    fn redirect(
        &mut self,
        spec: &RedirectSpec,
        allowed: Allowed,
    ) -> Option<(StatusCode, RedirectTarget)> {
        self.require(
            spec.url.contains("://"),
            "redirect.url",
            &spec.url,
            "lacks a scheme, such as https://",
        )?;
        let status = self.number::<RedirectStatus>(
            "redirect.code",
            if spec.code == 0 { 301 } else { spec.code },
        )?;
        Some((status, RedirectTarget::Url(self.template("redirect.url", &spec.url, allowed)?)))
    }

    /// The status of a valid `return`, if it has one.
    #[expect(clippy::option_option, reason = "invalid, absent and given are three cases")]
    fn return_status(&mut self, spec: &ReturnSpec) -> Option<Option<StatusCode>> {
        self.require(!spec.body.is_empty(), "return.body", "", "is missing")?;
        if spec.code == 0 {
            return Some(None);
        }
        let status = self.number::<Status<200, 599>>("return.code", spec.code)?;
        self.require(!status.is_redirection(), "return.code", status.as_str(), "is a redirect")?;
        Some(Some(status))
    }

    fn return_headers(
        &mut self,
        spec: &ReturnSpec,
        default_type: &str,
        allowed: Allowed,
    ) -> Option<Vec<(HeaderName, Template)>> {
        let kind = self.optional::<Line>("return.type", &spec.r#type);
        let kind = self.plain_text("return.type", kind.as_deref().unwrap_or(default_type))?;
        let mut headers = vec![(CONTENT_TYPE, Template::literal(&kind))];
        for it in &spec.headers {
            headers.push(self.header("return.headers", &it.name, &it.value, allowed)?);
        }
        Some(headers)
    }

    fn header(
        &mut self,
        field: &str,
        name: &str,
        value: &str,
        allowed: Allowed,
    ) -> Option<(HeaderName, Template)> {
        Some((self.required::<SettableHeader>(field, name)?, self.template(field, value, allowed)?))
    }

    fn changes(&mut self, spec: &ProxySpec, route: &Route) -> Option<Changes> {
        let (request, response) = (&spec.request_headers, &spec.response_headers);
        let mut changes =
            Changes { drops_client_headers: request.pass == Some(false), ..Changes::default() };
        for it in &request.set {
            changes.sent.push(self.header(
                "requestHeaders.set",
                &it.name,
                &it.value,
                text::IN_HEADER,
            )?);
        }
        for it in &response.add {
            let (name, value) =
                self.header("responseHeaders.add", &it.name, &it.value, text::IN_HEADER)?;
            changes.added.push((name, value, it.always));
        }
        let mut names = |field, all: &[String]| {
            all.iter().map(|it| self.required::<Header>(field, it)).collect::<Option<_>>()
        };
        changes.hidden = names("responseHeaders.hide", &response.hide)?;
        changes.passed = names("responseHeaders.pass", &response.pass)?;
        for name in &response.ignore {
            let known = IGNORABLE.iter().find(|(known, _)| name.eq_ignore_ascii_case(known));
            let known = known.ok_or("is not a header that nginx acts on");
            if let &(name, true) = self.check("responseHeaders.ignore", name, known)? {
                changes.ignored.push(HeaderName::from_static(name));
            }
        }
        if !spec.rewrite_path.is_empty() {
            changes.rewrite = Some(self.rewrite(&spec.rewrite_path, route)?);
        }
        Some(changes)
    }

    fn rewrite(&mut self, text: &str, route: &Route) -> Option<Step> {
        let target = self.plain_text("rewritePath", text)?;
        let Matcher::Pattern(pattern) = &route.matcher else {
            let is_odd = |c: char| c.is_whitespace() || c.is_control() || "{};$".contains(c);
            let is_path = target.starts_with('/') && !target.contains(is_odd);
            self.require(
                is_path,
                "rewritePath",
                text,
                "does not start with /, or has a blank, a brace, a ; or a $",
            )?;
            return Some(Step::SetPrefix(Arc::new((route.path.to_string(), target))));
        };
        let is_group = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
        self.require(
            target.split('$').skip(1).all(is_group),
            "rewritePath",
            text,
            "has a variable other than $1 to $9",
        )?;
        // F5 matches the pattern again for this, at the start and with case.
        let anchored = self.pattern("path", &format!("^{}", pattern.as_str()), Case::Matters)?;
        Some(Step::Rewrite(anchored, Replacement::parse(&target), AfterRewrite::Break))
    }

    pub(super) fn error_page(&mut self, spec: &ErrorPageSpec) -> Option<ErrorPage> {
        self.require(!spec.codes.is_empty(), "errorPages.codes", "", "is empty")?;
        let statuses = spec
            .codes
            .iter()
            .map(|&code| self.number::<Status<300, 599>>("errorPages.codes", code));
        let statuses = statuses.collect::<Option<_>>()?;
        match (&spec.redirect, &spec.r#return) {
            (Some(redirect), None) => {
                let (status, url) = self.redirect(redirect, text::IN_ERROR_REDIRECT)?;
                let reply = Arc::new(Reply::Redirect(status, url, Reason::ErrorPage));
                Some(ErrorPage { statuses, status: Some(status), reply, headers: Vec::new() })
            }
            (None, Some(fixed)) => Some(ErrorPage {
                statuses,
                status: self.return_status(fixed)?,
                reply: Arc::new(Reply::Respond(
                    StatusCode::OK,
                    self.template("return.body", &fixed.body, text::IN_ERROR_PAGE)?,
                    Reason::Fixed,
                )),
                headers: self.return_headers(fixed, "text/html", text::IN_ERROR_PAGE)?,
            }),
            _ => self.check("errorPages", "", Err("needs either redirect or return")),
        }
    }
}
