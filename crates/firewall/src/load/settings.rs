//! The directives that set a value.

use std::path::PathBuf;
use std::sync::Arc;

use crate::pattern::{Pattern, Trust};
use crate::rule::Context;
use crate::rule::action::{
    AUDIT_ENGINES, AuditEngine, AuditParts, ENGINES, Engine, SWITCH, choice, integer,
};
use crate::transform::UnicodeMap;

/// The most of a body that is inspected, since that happens in memory.
const MAX_REQUEST_BODY: usize = 64 << 20;
const MAX_RESPONSE_BODY: usize = 4 << 20;

/// These concern files, tuning or reports that this engine does not have.
const WITHOUT_EFFECT: &[&str] = &[
    "secauditlog2",
    "secauditlogdirmode",
    "secauditlogfilemode",
    "secauditlogstoragedir",
    "secauditlogtype",
    "seccollectiontimeout",
    "seccookieformat",
    "secdatadir",
    "secdebugloglevel",
    "secpcrematchlimit",
    "secpcrematchlimitrecursion",
    "secremoterulesfailaction",
    "secrequestbodyinmemorylimit",
    "secstatusengine",
    "sectmpdir",
    "sectmpsaveuploadedfiles",
    "secuploaddir",
    "secuploadfilelimit",
    "secuploadfilemode",
    "secuploadkeepfiles",
    "secwebappid",
    "secxmlexternalentity",
];

/// Where the audit log goes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AuditDestination {
    /// Standard output.
    Stdout,
    /// A file that the operator has named, or standard error.
    File(PathBuf),
}

/// How much of a body is inspected, and whether a longer one is refused.
#[derive(Debug, Clone, Copy)]
pub(crate) struct BodyLimit {
    pub(crate) bytes: usize,
    pub(crate) rejects: bool,
}

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) engine: Engine,
    pub(crate) reads_request_body: bool,
    pub(crate) request_body: BodyLimit,
    /// The limit on what of a request's body is not an uploaded file.
    pub(crate) max_without_files: usize,
    pub(crate) max_json_depth: usize,
    pub(crate) max_arguments: usize,
    pub(crate) argument_separator: u8,
    pub(crate) unicode_map: UnicodeMap,
    pub(crate) reads_response_body: bool,
    pub(crate) response_body: BodyLimit,
    /// Empty means all.
    pub(crate) response_types: Vec<String>,
    pub(crate) audit_engine: AuditEngine,
    pub(crate) audit_destination: Option<AuditDestination>,
    pub(crate) audit_is_json: bool,
    pub(crate) audit_parts: AuditParts,
    pub(crate) relevant_status: Option<Arc<Pattern>>,
    pub(crate) components: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            engine: Engine::DetectionOnly,
            reads_request_body: true,
            request_body: BodyLimit { bytes: MAX_REQUEST_BODY, rejects: true },
            max_without_files: usize::MAX,
            max_json_depth: 10_000,
            max_arguments: usize::MAX,
            argument_separator: b'&',
            unicode_map: UnicodeMap::None,
            reads_response_body: false,
            response_body: BodyLimit { bytes: 512 << 10, rejects: false },
            response_types: Vec::new(),
            audit_engine: AuditEngine::Off,
            audit_destination: None,
            audit_is_json: false,
            audit_parts: AuditParts::parse("ABCFHZ").unwrap_or(AuditParts(0)),
            relevant_status: None,
            components: Vec::new(),
        }
    }
}

/// The effect of one directive.
pub(super) type Setter = Box<dyn Fn(&mut Settings) + Send + Sync>;

pub(super) enum Parsed {
    Engine(Engine),
    Other(Setter),
    /// A setting that is not honoured as written, and the warning that says so. It is no error,
    /// since no request passes uninspected because of it.
    Amended(Setter, String),
}

fn set<T: Clone + Send + Sync + 'static>(value: T, field: fn(&mut Settings) -> &mut T) -> Setter {
    Box::new(move |settings| *field(settings) = value.clone())
}

fn limit(
    word: &str,
    most: usize,
    field: fn(&mut Settings) -> &mut usize,
) -> Result<Parsed, String> {
    Ok(match integer(word)? {
        bytes if (1..=most).contains(&bytes) => Parsed::Other(set(bytes, field)),
        _ => Parsed::Amended(
            set(most, field),
            format!("the limit is {most} bytes, the most there is"),
        ),
    })
}

/// `None` if `name`, in lower case, is not such a directive.
pub(super) fn parse(
    name: &str,
    arguments: &[String],
    context: &mut Context<'_>,
) -> Result<Option<Parsed>, String> {
    let word = || match arguments {
        [word] => Ok(word.as_str()),
        _ => Err("it takes one argument".to_owned()),
    };
    let rejects = || choice(&[("Reject", true), ("ProcessPartial", false)], word()?);
    let nothing: Setter = Box::new(|_| {});
    Ok(Some(Parsed::Other(match name {
        "secruleengine" => return Ok(Some(Parsed::Engine(choice(ENGINES, word()?)?))),
        "secrequestbodyaccess" => set(choice(SWITCH, word()?)?, |it| &mut it.reads_request_body),
        "secrequestbodylimit" => {
            return limit(word()?, MAX_REQUEST_BODY, |it| &mut it.request_body.bytes).map(Some);
        }
        "secrequestbodylimitaction" => set(rejects()?, |it| &mut it.request_body.rejects),
        "secrequestbodynofileslimit" => set(integer(word()?)?, |it| &mut it.max_without_files),
        "secrequestbodyjsondepthlimit" => set(integer(word()?)?, |it| &mut it.max_json_depth),
        "secargumentslimit" => set(integer(word()?)?, |it| &mut it.max_arguments),
        "secargumentseparator" => match word()?.as_bytes() {
            [separator] => set(*separator, |it| &mut it.argument_separator),
            _ => return Err("the separator is not one character".to_owned()),
        },
        "secunicodemapfile" => match arguments {
            [_, page] if page == "20127" => set(UnicodeMap::Ascii, |it| &mut it.unicode_map),
            _ => return Err("only code page 20127 is supported".to_owned()),
        },
        "secresponsebodyaccess" => set(choice(SWITCH, word()?)?, |it| &mut it.reads_response_body),
        "secresponsebodylimit" => {
            return limit(word()?, MAX_RESPONSE_BODY, |it| &mut it.response_body.bytes).map(Some);
        }
        "secresponsebodylimitaction" => set(rejects()?, |it| &mut it.response_body.rejects),
        "secresponsebodymimetype" => {
            let types = arguments.join(" ");
            Box::new(move |it| it.response_types.extend(types.split_whitespace().map(String::from)))
        }
        "secresponsebodymimetypesclear" => Box::new(|it| it.response_types.clear()),
        "secauditengine" => set(choice(AUDIT_ENGINES, word()?)?, |it| &mut it.audit_engine),
        "secauditlog" => {
            let destination = match word()? {
                "/dev/stdout" | "/proc/self/fd/1" => AuditDestination::Stdout,
                "/dev/stderr" | "/proc/self/fd/2" => AuditDestination::File("/dev/stderr".into()),
                path if context.trust == Trust::Trusted && path.starts_with('/') => {
                    AuditDestination::File(path.into())
                }
                _ => {
                    let note = "nothing is written there; use /dev/stdout or /dev/stderr";
                    return Ok(Some(Parsed::Amended(nothing, note.to_owned())));
                }
            };
            set(Some(destination), |it| &mut it.audit_destination)
        }
        "secauditlogformat" => {
            set(choice(&[("JSON", true), ("Native", false)], word()?)?, |it| &mut it.audit_is_json)
        }
        "secauditlogparts" => set(AuditParts::parse(word()?)?, |it| &mut it.audit_parts),
        "secauditlogrelevantstatus" => {
            set(Some(Arc::new(context.pattern(word()?)?)), |it| &mut it.relevant_status)
        }
        "seccomponentsignature" => {
            let component = word()?.to_owned();
            Box::new(move |it| it.components.push(component.clone()))
        }
        "secxmlexternalentity" if choice(SWITCH, word()?)? => {
            return Ok(Some(Parsed::Amended(nothing, "no entity is ever loaded".to_owned())));
        }
        "secdebuglog" => {
            return Ok(Some(Parsed::Amended(nothing, "there is no debug log".to_owned())));
        }
        _ if WITHOUT_EFFECT.contains(&name) => word().map(|_| nothing)?,
        _ => return Ok(None),
    })))
}
