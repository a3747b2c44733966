//! Filling the variables from a request and a response.

use super::{Request, State};
use crate::body::{self, Malformed, json, multipart, xml};
use crate::bytes::{split_once, starts_with_ignoring_case, trim_end, trim_start};
use crate::load::settings::Settings;
use crate::rule::action::Processor;
use crate::rule::variable::{List, Scalar};
use crate::transform::decode;
use crate::values::Field;

impl State {
    pub(super) fn take_request_line(&mut self, request: &Request<'_>, settings: &Settings) {
        let Request { method, target, protocol, id, .. } = *request;
        let decoded = |text| {
            let mut out = Vec::new();
            decode::percent(text, &mut out);
            out
        };
        // Unlike libmodsecurity, this keeps what follows a `#`, since the backend gets that too.
        let (path, query) = split_once(target, b'?');
        let path = decoded(path);
        let last_slash = memchr::memrchr2(b'/', b'\\', &path);
        for (scalar, text) in [
            (Scalar::Method, method),
            (Scalar::Protocol, protocol),
            (Scalar::RequestLine, &[method, target, protocol].join(&b' ')),
            (Scalar::UriRaw, target),
            (Scalar::Filename, &path),
            (Scalar::Basename, last_slash.and_then(|at| path.get(at + 1..)).unwrap_or_default()),
            (Scalar::Query, query),
            (Scalar::UniqueId, id),
            (Scalar::UrlEncodedError, b"0"),
        ] {
            self.set(scalar, text);
        }
        // One value under two names is transformed and searched once.
        if target.contains(&b'%') {
            self.set(Scalar::Uri, &decoded(target));
        } else {
            self.set_id(Scalar::Uri, self.scalar(Scalar::UriRaw));
        }
        self.grant(target.len());
        self.take_form(query, List::ArgsGet, settings);
    }

    pub(super) fn take_request_header(&mut self, name: &[u8], value: &[u8]) {
        self.grant(name.len() + value.len());
        self.add(List::RequestHeaders, name, value);
        let is = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
        if is("cookie") {
            for (name, value) in
                trim_end(value).split(|it| *it == b';').map(|it| split_once(it, b'='))
            {
                if !trim_start(name).is_empty() {
                    self.add(List::Cookies, trim_start(name), value);
                }
            }
        } else if is("host") {
            self.set(Scalar::ServerName, split_once(value, b':').0);
        } else if is("authorization") {
            self.set(Scalar::AuthType, split_once(value, b' ').0);
        } else if is("content-type") && starts_with_ignoring_case(value, "multipart/form-data") {
            self.processor = Some(Processor::Multipart);
            self.set(Scalar::BodyProcessor, b"MULTIPART");
        } else if is("content-type")
            && starts_with_ignoring_case(value, "application/x-www-form-urlencoded")
        {
            self.processor = Some(Processor::Form);
            self.set(Scalar::BodyProcessor, b"URLENCODED");
        }
    }

    /// `is_whole` says that no more of it follows.
    pub(super) fn take_request_body(&mut self, body: Vec<u8>, is_whole: bool, settings: &Settings) {
        const TOO_LARGE: Malformed = "what is not a file is larger than SecRequestBodyNoFilesLimit";
        self.grant(body.len());
        let is_too_large = body.len() > settings.max_without_files;
        let outcome = match self.processor {
            Some(Processor::Multipart) => {
                let content_type =
                    self.header(List::RequestHeaders, "content-type").unwrap_or_default().to_vec();
                let summary = multipart::parse(&content_type, &body, &mut |list, name, value| {
                    let field = self.add(list, name, value);
                    if list == List::ArgsPost {
                        self.push(List::Args, field);
                    }
                    self.values.check(0).or(Err("it has too many parts"))
                });
                if let Some(bytes) = summary.file_bytes {
                    let size = self.values.add_number(bytes);
                    self.set_id(Scalar::FilesSize, size);
                }
                let excess =
                    (summary.other_bytes > settings.max_without_files).then_some(TOO_LARGE);
                self.multipart.insert(summary).error.or(excess).map_or(Ok(()), Err)
            }
            Some(_) if is_too_large => Err(TOO_LARGE),
            _ if body.is_empty() => Ok(()),
            Some(Processor::Form) => {
                self.take_form(&body, List::ArgsPost, settings);
                Ok(())
            }
            Some(Processor::Json) => {
                json::parse(&body, settings.max_json_depth, &mut |list, name, value| {
                    self.add_argument(list, name, value, settings)
                })
            }
            Some(Processor::Xml) => xml::parse(&body, &mut |list, name, value| {
                self.add(list, name, value);
                self.values.check(0).or(Err("it has too many attributes"))
            }),
            None => Ok(()),
        };
        let digit = |is_set| if is_set { b"1" } else { b"0" };
        let is_excess = outcome == Err(TOO_LARGE);
        self.set(Scalar::InboundDataError, digit(is_excess || !is_whole));
        self.set(Scalar::BodyError, digit(outcome.is_err()));
        self.set(Scalar::ProcessorError, digit(outcome.is_err() && !is_excess));
        if let Err(cause) = outcome {
            let processor =
                String::from_utf8_lossy(self.values.get(self.scalar(Scalar::BodyProcessor)));
            let message = format!("{processor} parsing error: {cause}");
            self.set(Scalar::BodyErrorMessage, message.as_bytes());
            self.set(Scalar::ProcessorErrorMessage, message.as_bytes());
        }
        if !body.is_empty() {
            self.set_body(Scalar::RequestBody, Scalar::RequestBodyLength, body);
        }
    }

    /// Arguments over the limit are left out, and a firewall that blocks refuses the request in phase 2.
    fn take_form(&mut self, text: &[u8], list: List, settings: &Settings) {
        if decode::has_bad_percent(text) {
            self.set(Scalar::UrlEncodedError, b"1");
        }
        let outcome =
            body::form(text, settings.argument_separator, list, &mut |list, name, value| {
                self.add_argument(list, name, value, settings)
            });
        self.has_unread_arguments |= outcome.is_err();
    }

    fn add_argument(
        &mut self,
        list: List,
        name: &[u8],
        value: &[u8],
        settings: &Settings,
    ) -> Result<(), Malformed> {
        // An empty argument has no value to be charged for.
        let in_lists = 4 * size_of::<Field>() * self.list(List::Args).len();
        self.is_overfull |= self.values.check(in_lists + name.len() + value.len()).is_err();
        if self.is_overfull || self.list(List::Args).len() >= settings.max_arguments {
            return Err("it has too many arguments");
        }
        let field = self.add(List::Args, name, value);
        if list != List::Args {
            self.push(list, field);
        }
        self.args_size += name.len() + value.len();
        Ok(())
    }

    pub(super) fn take_response_header(&mut self, name: &[u8], value: &[u8]) {
        self.grant(name.len() + value.len());
        self.add(List::ResponseHeaders, name, value);
        if name.eq_ignore_ascii_case(b"content-type") {
            self.set(Scalar::ResponseType, split_once(value, b';').0);
        }
    }

    pub(super) fn take_response_body(&mut self, body: Vec<u8>, is_whole: bool) {
        self.grant(body.len());
        self.set(Scalar::OutboundDataError, if is_whole { b"0" } else { b"1" });
        self.set_body(Scalar::ResponseBody, Scalar::ResponseLength, body);
    }

    fn set_body(&mut self, content: Scalar, length: Scalar, body: Vec<u8>) {
        let ids = (self.values.add_number(body.len()), self.values.add_owned(body));
        self.set_id(length, ids.0);
        self.set_id(content, ids.1);
    }

    fn grant(&mut self, bytes: usize) {
        self.budget.grant(bytes);
        self.values.grant(bytes);
    }
}
