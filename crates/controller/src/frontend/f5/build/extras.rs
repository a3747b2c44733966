//! The rules of a host that no route declares: error pages, the paths for signing in, and the
//! `location` blocks of its snippet.

use std::sync::Arc;

use hawsepipe_routing::backend::{Split, Weighted};
use hawsepipe_routing::filters::{Guard, Reply};
use hawsepipe_routing::matching::Matcher;
use hawsepipe_routing::table::{Action, ErrorRedirect, ErrorStatus, Location, Origin, Rule};
use hawsepipe_routing::template::{Part, Template, Variable};
use http::{HeaderName, StatusCode};

use super::Assembly;
use super::frame::Frame;
use super::guards::Guards;
use super::rule::{RouteFrame, adapt, adapt_location, reply_headers};
use crate::frontend::f5::defaults::IF_EMPTY;
use crate::frontend::f5::model::{ErrorPage, Route};
use crate::frontend::ingress::route::Handler;
use crate::frontend::ingress::snippets::scripted;

/// `text`, with the error's status for `${upstream_status}`.
fn with_status(text: &Template, status: StatusCode) -> Template {
    let part = |part: &Part| match part {
        Part::Variable(Variable::UpstreamStatus) => Part::Text(status.as_str().into()),
        other => other.clone(),
    };
    Template::of(text.parts().iter().map(part).collect())
}

impl Assembly<'_, '_> {
    /// Gives each status of a route's error pages a named location, which no path leads to.
    pub(super) fn error_redirects(
        &mut self,
        frame: &Frame<'_>,
        origin: &Origin,
        route: &Route,
    ) -> Vec<ErrorRedirect> {
        let mut redirects = Vec::new();
        for (page, &status) in
            route.error_pages.iter().flat_map(|page| page.statuses.iter().map(move |it| (page, it)))
        {
            let name = format!("@error-page:{}", self.error_pages.len());
            let rule = Rule { origin: origin.clone(), ..self.error_page(frame, page, status) };
            self.error_pages.push(Location {
                matcher: Matcher::Named(name.as_str().into()),
                rule: Arc::new(rule),
            });
            redirects.push(ErrorRedirect {
                statuses: vec![status],
                target: Template::literal(&name),
                status: page.status.map_or(ErrorStatus::Original, ErrorStatus::Fixed),
            });
        }
        redirects
    }

    fn error_page(&mut self, frame: &Frame<'_>, page: &ErrorPage, error: StatusCode) -> Rule {
        let rule = self.bare_rule(frame).clone();
        let reply = match &*page.reply {
            Reply::Respond(status, body, reason) if !body.is_constant() => {
                Arc::new(Reply::Respond(*status, with_status(body, error), *reason))
            }
            _ => Arc::clone(&page.reply),
        };
        let headers =
            page.headers.iter().map(|(name, value)| (name.clone(), with_status(value, error)));
        let mut response = Arc::unwrap_or_clone(Arc::clone(&rule.response));
        response.on_all =
            [reply_headers(None, headers)].into_iter().chain(response.on_all).collect();
        Rule {
            filters: Box::default(),
            action: Action::Reply(reply),
            response: Arc::new(response),
            on_error: None,
            ..rule
        }
    }

    /// The paths that the OIDC guard answers, and the prefixes that lead to auth services. Clients
    /// come there to get their credentials, so only the host's address rules and limits apply.
    pub(super) fn login_paths(&mut self, frame: &Frame<'_>) -> Vec<(Matcher, Vec<Arc<Rule>>)> {
        let route = Route::without_path();
        let open = |token| {
            let bare = RouteFrame::bare(frame, &route);
            RouteFrame {
                guards: Guards { password: None, subrequest: None, token, ..bare.guards.clone() },
                ..bare
            }
        };
        let mut entries = Vec::new();
        if let Some((_, guard)) = self.oidc.take() {
            let rule = self.rule(frame, &open(Some(Guard::Oidc(Arc::clone(&guard)))), &[]);
            entries
                .extend(guard.paths.all().map(|path| (Matcher::Exact(path.into()), rule.clone())));
        }
        let mut seen = foldhash::HashSet::default();
        for (prefix, upstream) in
            std::mem::take(&mut self.sign_ins).into_iter().filter(|(it, _)| seen.insert(it.clone()))
        {
            let mut route = self.ingress_route(frame, &open(None), None);
            route.handler = Handler::Backend;
            let redirect =
                (HeaderName::from_static("x-auth-request-redirect"), Variable::RequestUri.into());
            Arc::make_mut(&mut Arc::make_mut(&mut route.policy).forward)
                .overriding_headers
                .push(redirect);
            let backend = Weighted::new(1, upstream, IF_EMPTY);
            let backends = Arc::new(Split { backends: [backend].into(), ..Split::default() });
            let rule = adapt(frame.lowering(self.context.config).rule(&route), frame);
            entries.push((Matcher::Prefix(prefix.into()), Rule { backends, ..rule }));
        }
        let entry = |(matcher, mut rule): (Matcher, Rule)| {
            (rule.origin.path, rule.origin.is_exact) =
                (matcher.text().unwrap_or_default().into(), matches!(matcher, Matcher::Exact(_)));
            (matcher, vec![Arc::new(rule)])
        };
        entries.into_iter().map(entry).collect()
    }

    /// The `location` blocks of the host's snippet, which have the host's guards.
    pub(super) fn snippet_locations(&self, frame: &Frame<'_>) -> Vec<Location> {
        let Some(level) = frame.level.as_ref().filter(|level| !level.locations.is_empty()) else {
            return Vec::new();
        };
        let route = Route::without_path();
        let parent = self.unscripted_route(frame, &RouteFrame::bare(frame, &route), None);
        let locations = frame.lowering(self.context.config).locations(&scripted::locations(
            &level.locations,
            level,
            &parent,
        ));
        locations.iter().map(|location| adapt_location(location, frame)).collect()
    }
}
