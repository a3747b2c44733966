//! The matches of HTTPRoutes and GRPCRoutes.

use std::sync::Arc;

use hawsepipe_routing::matching::{Case, Condition, PathType, Pattern, Test, normal_path};
use hawsepipe_routing::template::Variable;
use http::{HeaderName, Method};

use crate::frontend::gateway::problem::Problem;
use crate::objects::gateway::{GrpcMethod, MatchSpec, MethodSpec, PathSpec, ValueMatch, choose};
use crate::objects::interned;

/// Whether a type of match is a regular expression.
const IS_PATTERN: &[(&str, bool)] = &[("Exact", false), ("RegularExpression", true)];

/// Which requests a match takes; see [`Match`](super::Match).
pub(super) struct Matcher {
    pub(super) path: Arc<str>,
    pub(super) kind: PathType,
    pub(super) pattern: Option<Pattern>,
    pub(super) conditions: Vec<Condition>,
    pub(super) rank: [usize; 4],
}

impl Matcher {
    fn plain(path: &str, kind: PathType) -> Self {
        Self {
            path: interned::text(path),
            kind,
            pattern: None,
            conditions: Vec::new(),
            rank: [0; 4],
        }
    }

    pub(super) fn of(spec: &MatchSpec, is_grpc: bool) -> Result<Self, Problem> {
        let misfit =
            |field| Err(Problem::unsupported(field, "", "does not fit this kind of route"));
        let mut matcher = match spec.method.as_deref() {
            _ if is_grpc && (spec.path != PathSpec::default() || !spec.query_params.is_empty()) => {
                return misfit("matches");
            }
            Some(MethodSpec::Grpc(method)) if is_grpc => Self::of_call(method)?,
            Some(MethodSpec::Http(name)) if !is_grpc => {
                let method = Method::try_from(name.to_ascii_uppercase().as_str());
                let method =
                    method.map_err(|_| Problem::unsupported("method", name, "is not a method"))?;
                let mut matcher = Self::of_path(&spec.path)?;
                matcher.conditions.push(Condition::equals(Variable::Method, method.as_str()));
                matcher.rank[1] = 1;
                matcher
            }
            Some(_) => return misfit("method"),
            None => Self::of_path(&spec.path)?,
        };
        let header = |name: &str| HeaderName::try_from(name).ok().map(Variable::Header);
        let parameter = |name: &str| Some(Variable::DecodedParameter(name.into()));
        let headers = conditions("headers", &spec.headers, header)?;
        let parameters = conditions("queryParams", &spec.query_params, parameter)?;
        (matcher.rank[2], matcher.rank[3]) = (headers.len(), parameters.len());
        matcher.conditions.extend(headers.into_iter().chain(parameters));
        Ok(matcher)
    }

    /// The stand-in for an invalid match of a guarded rule. It takes at least the requests that the
    /// match was probably meant for, ahead of other matches of the same path.
    pub(super) fn widened(spec: &MatchSpec) -> Self {
        let call = match spec.method.as_deref() {
            // At `/`, the stand-in would lose to an unguarded match of the whole gRPC service.
            Some(MethodSpec::Grpc(method)) if spec.path == PathSpec::default() => {
                Self::of_call(method).ok()
            }
            _ => None,
        };
        let matcher = call.or_else(|| Self::of_path(&spec.path).ok()).unwrap_or_else(|| {
            let text =
                spec.path.value.as_deref().unwrap_or_default().trim_start_matches(['^', '/']);
            let start = format!("/{}", Pattern::literal_start(text));
            let pattern = Pattern::new(&format!("^{}", Pattern::quote(&start)), Case::Ignored).ok();
            Self { pattern, ..Self::plain(&start, PathType::Prefix) }
        });
        Self { rank: [usize::MAX; 4], ..matcher }
    }

    fn of_path(spec: &PathSpec) -> Result<Self, Problem> {
        let text = spec.value.as_deref().unwrap_or("/");
        let kinds = [
            ("PathPrefix", Some(PathType::Prefix)),
            ("Exact", Some(PathType::Exact)),
            ("RegularExpression", None),
        ];
        let kind = choose(spec.r#type.as_deref(), &kinds).ok_or_else(|| {
            Problem::unsupported(
                "path.type",
                spec.r#type.as_deref().unwrap_or_default(),
                "is not PathPrefix, Exact or RegularExpression",
            )
        })?;
        let Some(kind) = kind else {
            let pattern = Some(whole("path", text)?);
            return Ok(Self {
                pattern,
                rank: [text.len(), 0, 0, 0],
                ..Self::plain(text, PathType::Prefix)
            });
        };
        let normal = normal_path::normalise(text.as_bytes()).ok().filter(|_| text.starts_with('/'));
        let normal = normal.and_then(|path| String::from_utf8(path.into_owned()).ok());
        let normal =
            normal.ok_or_else(|| Problem::unsupported("path", text, "is not an absolute path"))?;
        let stem =
            normal.strip_suffix('/').filter(|stem| kind == PathType::Prefix && !stem.is_empty());
        Ok(Self::plain(stem.unwrap_or(&normal), kind))
    }

    /// A call's path is `/SERVICE/METHOD`.
    fn of_call(spec: &GrpcMethod) -> Result<Self, Problem> {
        let (service, method) = (spec.service.as_deref(), spec.method.as_deref());
        let is_pattern = is_pattern("method.type", spec.r#type.as_deref())?;
        let mut matcher = match (service, method) {
            (Some(service), Some(method)) if !is_pattern => {
                Self::plain(&format!("/{service}/{method}"), PathType::Exact)
            }
            (Some(service), None) if !is_pattern => {
                Self::plain(&format!("/{service}"), PathType::Prefix)
            }
            _ => {
                let part = |text: Option<&str>| match text {
                    Some(text) if is_pattern => whole("method", text).map(|_| {
                        format!("(?:{})", text.trim_start_matches('^').trim_end_matches('$'))
                    }),
                    Some(text) => Ok(Pattern::quote(text)),
                    None => Ok("[^/]+".to_owned()),
                };
                let pattern = whole("method", &format!("/{}/{}", part(service)?, part(method)?))?;
                let conditions = vec![Condition::new(Variable::Uri, Test::Matches(pattern))];
                Self { conditions, ..Self::plain("/", PathType::Prefix) }
            }
        };
        matcher.rank = [service.map_or(0, str::len), method.map_or(0, str::len), 0, 0];
        Ok(matcher)
    }
}

/// Of several matches for one name, only the first counts.
fn conditions(
    field: &str,
    specs: &[ValueMatch],
    variable: impl Fn(&str) -> Option<Variable>,
) -> Result<Vec<Condition>, Problem> {
    let mut conditions = Vec::<Condition>::new();
    for spec in specs {
        let variable = variable(&spec.name)
            .ok_or_else(|| Problem::unsupported(field, &spec.name, "is not a name"))?;
        if conditions.iter().any(|earlier| earlier.variable == variable) {
            continue;
        }
        conditions.push(if is_pattern(field, spec.r#type.as_deref())? {
            Condition::new(variable, Test::Matches(whole(field, &spec.value)?))
        } else {
            Condition::equals(variable, &spec.value)
        });
    }
    Ok(conditions)
}

fn is_pattern(field: &str, kind: Option<&str>) -> Result<bool, Problem> {
    choose(kind, IS_PATTERN).ok_or_else(|| {
        Problem::unsupported(field, kind.unwrap_or_default(), "is not Exact or RegularExpression")
    })
}

/// The pattern that matches if `text` matches a whole value.
fn whole(field: &str, text: &str) -> Result<Pattern, Problem> {
    // `text` must be valid by itself, or `a)|(b` would escape from the anchors.
    let pattern = Pattern::new(text, Case::Matters)
        .and_then(|_| Pattern::new(&format!(r"^(?:{text})\z"), Case::Matters));
    pattern.map_err(|fault| {
        Problem::unsupported(field, text, format!("is not a regular expression: {fault}"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_invalid_grpc_match_still_takes_the_calls_of_its_method() {
        let method = json!({"service": "shop.Cart", "method": "Delete"});
        let spec = json!({"method": method, "headers": [{"name": "not a name", "value": "1"}]});
        let spec: MatchSpec = serde_json::from_str(&spec.to_string()).unwrap();
        assert!(Matcher::of(&spec, true).is_err());
        let widened = Matcher::widened(&spec);
        assert_eq!((&*widened.path, widened.kind), ("/shop.Cart/Delete", PathType::Exact));
        assert!(widened.conditions.is_empty());
    }
}
