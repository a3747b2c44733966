//! The variables that rules can read.

use crate::bytes::named;

/// A variable that has one value, which is empty until it is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scalar {
    AuthType,
    Basename,
    BodyError,
    BodyErrorMessage,
    BodyProcessor,
    FilesSize,
    Filename,
    InboundDataError,
    Method,
    OutboundDataError,
    ProcessorError,
    ProcessorErrorMessage,
    Protocol,
    Query,
    RequestBody,
    RequestBodyLength,
    RequestLine,
    ResponseBody,
    ResponseLength,
    ResponseProtocol,
    ResponseStatus,
    ResponseType,
    ServerName,
    UniqueId,
    Uri,
    UriRaw,
    UrlEncodedError,
}

pub(crate) const SCALARS: usize = Scalar::UrlEncodedError as usize + 1;

/// A variable that has names and values. A name may repeat.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum List {
    Args,
    ArgsGet,
    ArgsPost,
    Cookies,
    Files,
    FileSizes,
    Geo,
    PartFilenames,
    PartHeaders,
    PartNames,
    RequestHeaders,
    ResponseHeaders,
    Xml,
    // These outlive a request.
    Global,
    Ip,
    Resource,
    Session,
    User,
}

pub(crate) const LISTS: usize = List::User as usize + 1;

impl List {
    pub(crate) fn is_persistent(self) -> bool {
        self as usize >= Self::Global as usize
    }
}

/// Something unusual about a multipart body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Oddity {
    BoundaryQuoted,
    BoundaryWhitespace,
    DataAfter,
    DataBefore,
    /// Never set, since no upload is saved.
    FileLimitExceeded,
    HeaderFolding,
    InvalidHeaderFolding,
    InvalidPart,
    InvalidQuoting,
    LfLine,
    MissingSemicolon,
    MixedLineEnds,
    /// Any of the others, or an error.
    Any,
}

/// A variable whose one value is worked out when it is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Computed {
    ArgsSize,
    ClientAddress,
    ClientPort,
    Duration,
    HighestSeverity,
    MatchedName,
    MatchedValue,
    Multipart(Oddity),
    ServerAddress,
    ServerPort,
    Time(Clock),
    UnmatchedBoundary,
    User,
    /// PCRE's limits, which never end a search silently here.
    Zero,
}

/// A way to write the time in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clock {
    Day,
    Epoch,
    Hour,
    Minute,
    Month,
    Second,
    Time,
    Weekday,
    Year,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Scalar(Scalar),
    Computed(Computed),
    Values(List),
    Names(List),
    Tx,
    MatchedValues,
    MatchedNames,
}

#[rustfmt::skip]
const VARIABLES: &[(&str, Source)] = {
    use Source::{Computed as C, Names, Scalar as S, Values};
    use Computed::{Multipart, Time};
    &[
        ("ARGS", Values(List::Args)),
        ("ARGS_COMBINED_SIZE", C(Computed::ArgsSize)),
        ("ARGS_GET", Values(List::ArgsGet)),
        ("ARGS_GET_NAMES", Names(List::ArgsGet)),
        ("ARGS_NAMES", Names(List::Args)),
        ("ARGS_POST", Values(List::ArgsPost)),
        ("ARGS_POST_NAMES", Names(List::ArgsPost)),
        ("AUTH_TYPE", S(Scalar::AuthType)),
        ("DURATION", C(Computed::Duration)),
        ("FILES", Values(List::Files)),
        ("FILES_COMBINED_SIZE", S(Scalar::FilesSize)),
        ("FILES_NAMES", Names(List::Files)),
        ("FILES_SIZES", Values(List::FileSizes)),
        ("GEO", Values(List::Geo)),
        ("GLOBAL", Values(List::Global)),
        ("HIGHEST_SEVERITY", C(Computed::HighestSeverity)),
        ("INBOUND_DATA_ERROR", S(Scalar::InboundDataError)),
        ("IP", Values(List::Ip)),
        ("MATCHED_VAR", C(Computed::MatchedValue)),
        ("MATCHED_VARS", Source::MatchedValues),
        ("MATCHED_VARS_NAMES", Source::MatchedNames),
        ("MATCHED_VAR_NAME", C(Computed::MatchedName)),
        ("MSC_PCRE_ERROR", C(Computed::Zero)),
        ("MSC_PCRE_LIMITS_EXCEEDED", C(Computed::Zero)),
        ("MULTIPART_BOUNDARY_QUOTED", C(Multipart(Oddity::BoundaryQuoted))),
        ("MULTIPART_BOUNDARY_WHITESPACE", C(Multipart(Oddity::BoundaryWhitespace))),
        ("MULTIPART_CRLF_LF_LINES", C(Multipart(Oddity::MixedLineEnds))),
        ("MULTIPART_DATA_AFTER", C(Multipart(Oddity::DataAfter))),
        ("MULTIPART_DATA_BEFORE", C(Multipart(Oddity::DataBefore))),
        ("MULTIPART_FILENAME", Values(List::PartFilenames)),
        ("MULTIPART_FILE_LIMIT_EXCEEDED", C(Multipart(Oddity::FileLimitExceeded))),
        ("MULTIPART_HEADER_FOLDING", C(Multipart(Oddity::HeaderFolding))),
        ("MULTIPART_INVALID_HEADER_FOLDING", C(Multipart(Oddity::InvalidHeaderFolding))),
        ("MULTIPART_INVALID_PART", C(Multipart(Oddity::InvalidPart))),
        ("MULTIPART_INVALID_QUOTING", C(Multipart(Oddity::InvalidQuoting))),
        ("MULTIPART_LF_LINE", C(Multipart(Oddity::LfLine))),
        ("MULTIPART_MISSING_SEMICOLON", C(Multipart(Oddity::MissingSemicolon))),
        ("MULTIPART_NAME", Values(List::PartNames)),
        ("MULTIPART_PART_HEADERS", Values(List::PartHeaders)),
        ("MULTIPART_SEMICOLON_MISSING", C(Multipart(Oddity::MissingSemicolon))),
        ("MULTIPART_STRICT_ERROR", C(Multipart(Oddity::Any))),
        ("MULTIPART_UNMATCHED_BOUNDARY", C(Computed::UnmatchedBoundary)),
        ("OUTBOUND_DATA_ERROR", S(Scalar::OutboundDataError)),
        ("PATH_INFO", S(Scalar::Filename)),
        ("QUERY_STRING", S(Scalar::Query)),
        ("REMOTE_ADDR", C(Computed::ClientAddress)),
        ("REMOTE_HOST", C(Computed::ClientAddress)),
        ("REMOTE_PORT", C(Computed::ClientPort)),
        ("REMOTE_USER", C(Computed::User)),
        ("REQBODY_ERROR", S(Scalar::BodyError)),
        ("REQBODY_ERROR_MSG", S(Scalar::BodyErrorMessage)),
        ("REQBODY_PROCESSOR", S(Scalar::BodyProcessor)),
        ("REQBODY_PROCESSOR_ERROR", S(Scalar::ProcessorError)),
        ("REQBODY_PROCESSOR_ERROR_MSG", S(Scalar::ProcessorErrorMessage)),
        ("REQUEST_BASENAME", S(Scalar::Basename)),
        ("REQUEST_BODY", S(Scalar::RequestBody)),
        ("REQUEST_BODY_LENGTH", S(Scalar::RequestBodyLength)),
        ("REQUEST_COOKIES", Values(List::Cookies)),
        ("REQUEST_COOKIES_NAMES", Names(List::Cookies)),
        ("REQUEST_FILENAME", S(Scalar::Filename)),
        ("REQUEST_HEADERS", Values(List::RequestHeaders)),
        ("REQUEST_HEADERS_NAMES", Names(List::RequestHeaders)),
        ("REQUEST_LINE", S(Scalar::RequestLine)),
        ("REQUEST_METHOD", S(Scalar::Method)),
        ("REQUEST_PROTOCOL", S(Scalar::Protocol)),
        ("REQUEST_URI", S(Scalar::Uri)),
        ("REQUEST_URI_RAW", S(Scalar::UriRaw)),
        ("RESOURCE", Values(List::Resource)),
        ("RESPONSE_BODY", S(Scalar::ResponseBody)),
        ("RESPONSE_CONTENT_LENGTH", S(Scalar::ResponseLength)),
        ("RESPONSE_CONTENT_TYPE", S(Scalar::ResponseType)),
        ("RESPONSE_HEADERS", Values(List::ResponseHeaders)),
        ("RESPONSE_HEADERS_NAMES", Names(List::ResponseHeaders)),
        ("RESPONSE_PROTOCOL", S(Scalar::ResponseProtocol)),
        ("RESPONSE_STATUS", S(Scalar::ResponseStatus)),
        ("SERVER_ADDR", C(Computed::ServerAddress)),
        ("SERVER_NAME", S(Scalar::ServerName)),
        ("SERVER_PORT", C(Computed::ServerPort)),
        ("SESSION", Values(List::Session)),
        ("STATUS", S(Scalar::ResponseStatus)),
        ("TIME", C(Time(Clock::Time))),
        ("TIME_DAY", C(Time(Clock::Day))),
        ("TIME_EPOCH", C(Time(Clock::Epoch))),
        ("TIME_HOUR", C(Time(Clock::Hour))),
        ("TIME_MIN", C(Time(Clock::Minute))),
        ("TIME_MON", C(Time(Clock::Month))),
        ("TIME_SEC", C(Time(Clock::Second))),
        ("TIME_WDAY", C(Time(Clock::Weekday))),
        ("TIME_YEAR", C(Time(Clock::Year))),
        ("TX", Source::Tx),
        ("UNIQUE_ID", S(Scalar::UniqueId)),
        ("URLENCODED_ERROR", S(Scalar::UrlEncodedError)),
        ("USER", Values(List::User)),
        ("XML", Values(List::Xml)),
    ]
};

/// The names in [`List::Xml`]: the `XPath` expressions for all text, and for all attributes.
pub(crate) const XML_TEXT: &str = "/*";
pub(crate) const XML_ATTRIBUTES: &str = "//@*";

pub(crate) fn variable(name: &str) -> Result<(&'static str, Source), String> {
    named(VARIABLES, name).ok_or_else(|| format!("the variable {name:?} is not supported"))
}
