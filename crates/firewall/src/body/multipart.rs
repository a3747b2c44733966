//! `multipart/form-data`. Backends differ in what they make of an irregular body, so each
//! irregularity is noted for the rules, and parsing goes on wherever it can.

use memchr::memmem;

use super::{Malformed, Sink};
use crate::bytes::{is_space, split_once, split_while, starts_with_ignoring_case, trim_start};
use crate::rule::variable::{List, Oddity};

const MAX_HEADER: usize = 4096;
const MAX_HEADERS: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Summary {
    oddities: u16,
    /// 1 if the last line that looked like a boundary was none, and 2 if it was one.
    pub(crate) unmatched_boundary: u8,
    pub(crate) file_bytes: Option<usize>,
    /// The length of all that is not a file's content or a boundary.
    pub(crate) other_bytes: usize,
    pub(crate) error: Option<Malformed>,
}

impl Summary {
    pub(crate) fn has(&self, oddity: Oddity) -> bool {
        self.oddities & 1 << oddity as u16 != 0
    }

    fn note(&mut self, oddity: Oddity, applies: bool) {
        self.oddities |= if applies { 1 << oddity as u16 | 1 << Oddity::Any as u16 } else { 0 };
    }

    fn fail(&mut self, cause: Malformed) {
        self.error.get_or_insert(cause);
    }
}

#[derive(Default)]
struct Part {
    /// Unfolded, and without line ends.
    headers: Vec<Vec<u8>>,
    /// Where in the body its content starts, once its headers have ended.
    start: Option<usize>,
}

pub(crate) fn parse(content_type: &[u8], body: &[u8], sink: Sink<'_>) -> Summary {
    let mut summary = Summary::default();
    let outcome = boundary(content_type, &mut summary)
        .and_then(|boundary| parts(&[b"--", boundary].concat(), body, &mut summary, sink));
    if let Err(cause) = outcome {
        summary.fail(cause);
        summary.note(Oddity::Any, true);
    }
    summary
}

fn boundary<'a>(content_type: &'a [u8], summary: &mut Summary) -> Result<&'a [u8], Malformed> {
    const INVALID: Malformed = "the boundary in Content-Type is invalid or missing";
    let lower = content_type.to_ascii_lowercase();
    let is_parameter = |at: &usize| lower.get(*at..).is_some_and(|rest| rest.contains(&b'='));
    if content_type.len() > 1024
        || memmem::find_iter(&lower, b"boundary").filter(is_parameter).count() != 1
    {
        return Err(INVALID);
    }
    let parameters =
        content_type.get("multipart/form-data".len()..).map(trim_start).ok_or(INVALID)?;
    summary.note(Oddity::MissingSemicolon, !parameters.starts_with(b";"));
    let parameter = trim_start(parameters.strip_prefix(b";").unwrap_or(parameters));
    let after_name = parameter.strip_prefix(b"boundary").ok_or(INVALID)?;
    let value = trim_start(after_name).strip_prefix(b"=").ok_or(INVALID)?;
    summary
        .note(Oddity::BoundaryWhitespace, !after_name.starts_with(b"=") || value.starts_with(b" "));
    let unquoted = value.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\""));
    summary.note(Oddity::BoundaryQuoted, unquoted.is_some());
    let (boundary, _) = split_once(unquoted.unwrap_or(value), b';');
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b" '()+_,-./:=?".contains(byte);
    let is_valid = boundary.iter().all(is_allowed) && boundary.last().is_some_and(|it| *it != b' ');
    if is_valid { Ok(boundary) } else { Err(INVALID) }
}

fn without_line_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

fn parts(
    delimiter: &[u8],
    body: &[u8],
    summary: &mut Summary,
    sink: Sink<'_>,
) -> Result<(), Malformed> {
    let finder = memmem::Finder::new(delimiter);
    let (mut part, mut end, mut has_crlf): (Option<Part>, _, _) = (None, 0, false);
    for line in body.split_inclusive(|byte| *byte == b'\n') {
        let (before, _) = body.split_at(end);
        end += line.len();
        let is_bare = |text: &[u8]| text.ends_with(b"\n") && !text.ends_with(b"\r\n");
        let after_delimiter = without_line_end(line).strip_prefix(delimiter);
        if after_delimiter.is_some() || part.as_ref().is_some_and(|part| part.start.is_none()) {
            has_crlf |= line.ends_with(b"\r\n");
            summary.note(Oddity::LfLine, is_bare(line) || is_bare(before));
            summary.note(Oddity::MixedLineEnds, has_crlf && summary.has(Oddity::LfLine));
        }
        match after_delimiter {
            Some(ending @ ([] | b"--")) => {
                if let Some(part) = part.replace(Part::default()) {
                    let content =
                        part.start.and_then(|start| before.get(start..)).unwrap_or_default();
                    summary.note(Oddity::InvalidPart, content.is_empty());
                    if line.ends_with(b"\n") {
                        summary.unmatched_boundary = 2;
                    }
                    part.finish(without_line_end(content), summary, sink)?;
                }
                if !ending.is_empty() {
                    summary.note(Oddity::DataAfter, end < body.len());
                    return Ok(());
                }
                continue;
            }
            Some(_) => summary.fail("a boundary is followed by other text"),
            None => match line.strip_prefix(b"--").filter(|rest| rest.len() > 1) {
                Some(rest) if trim_start(rest).starts_with(delimiter.split_at(2).1) => {
                    summary.fail("a boundary has whitespace in it");
                }
                None if finder.find(line).is_none() => {}
                _ => summary.unmatched_boundary = 1,
            },
        }
        match &mut part {
            None => summary.note(Oddity::DataBefore, true),
            Some(part) if part.start.is_none() => part.header(line, end, summary)?,
            Some(_) => {}
        }
    }
    if let Some(part) = part {
        part.finish(
            part.start.and_then(|start| body.get(start..)).unwrap_or_default(),
            summary,
            sink,
        )?;
    }
    if !body.is_empty() {
        summary.fail("the final boundary is missing");
    }
    Ok(())
}

impl Part {
    /// Takes a line of its head, which ends at `end` in the body.
    fn header(&mut self, line: &[u8], end: usize, summary: &mut Summary) -> Result<(), Malformed> {
        summary.other_bytes += line.len();
        match (split_while(without_line_end(line), usize::MAX, is_space), self.headers.last_mut()) {
            (([], []), _) => self.start = Some(end),
            (([], text), _) => self.headers.push(text.to_vec()),
            ((indent, text), folded) => {
                summary.note(Oddity::HeaderFolding, true);
                summary.note(
                    Oddity::InvalidHeaderFolding,
                    indent.iter().any(|it| !b" \t".contains(it)),
                );
                folded.ok_or("a part's first header is indented")?.extend([b" ", text].concat());
            }
        }
        if self.headers.len() > MAX_HEADERS
            || self.headers.last().is_some_and(|it| it.len() > MAX_HEADER)
        {
            return Err("a part's head is too large");
        }
        Ok(())
    }

    fn finish(
        &self,
        content: &[u8],
        summary: &mut Summary,
        sink: Sink<'_>,
    ) -> Result<(), Malformed> {
        let mut names: Vec<_> =
            self.headers.iter().map(|it| split_once(it, b':').0.to_ascii_lowercase()).collect();
        names.sort();
        let is_invalid =
            |line: &Vec<u8>| line.contains(&0) || !line.contains(&b':') || line.starts_with(b":");
        if self.headers.iter().any(is_invalid) || !names.is_sorted_by(|one, next| one < next) {
            summary.fail("a part has an invalid or repeated header");
        }
        let name = "content-disposition:";
        let line = self.headers.iter().find(|line| starts_with_ignoring_case(line, name));
        let mut disposition = Disposition::default();
        let value = line.and_then(|line| line.get(name.len()..)).unwrap_or_default();
        if disposition.parse(trim_start(value), summary).is_none() || disposition.name.is_empty() {
            summary.fail("a part's Content-Disposition is invalid or missing");
            summary.note(Oddity::InvalidPart, disposition.name.is_empty());
        }
        let Disposition { name, filename } = &disposition;
        sink(List::PartNames, name, name)?;
        self.headers.iter().try_for_each(|line| sink(List::PartHeaders, name, line))?;
        if filename.is_empty() {
            summary.other_bytes += content.len();
            return sink(List::ArgsPost, name, content);
        }
        *summary.file_bytes.get_or_insert(0) += content.len();
        sink(List::PartFilenames, filename, filename)?;
        sink(List::FileSizes, name, itoa::Buffer::new().format(content.len()).as_bytes())?;
        sink(List::Files, name, filename)
    }
}

#[derive(Default)]
struct Disposition {
    name: Vec<u8>,
    filename: Vec<u8>,
}

impl Disposition {
    /// `None` if the header's value is invalid.
    fn parse(&mut self, text: &[u8], summary: &mut Summary) -> Option<()> {
        let (mut rest, mut extended) = (trim_start(text.strip_prefix(b"form-data")?), Vec::new());
        while !matches!(rest, [] | b";") {
            let (name, after) = split_once(rest.strip_prefix(b";")?, b'=');
            let slot = match name.trim_ascii() {
                b"name" => &mut self.name,
                b"filename" => &mut self.filename,
                b"filename*" => &mut extended,
                _ => return None,
            };
            let value =
                Some(trim_start(after)).filter(|value| !value.is_empty() && slot.is_empty())?;
            rest = trim_start(parameter(value, slot)?);
            let has_single_quotes =
                value.starts_with(b"'") || (!value.starts_with(b"\"") && slot.contains(&b'\''));
            summary.note(Oddity::InvalidQuoting, has_single_quotes && !name.ends_with(b"*"));
        }
        // A backend that reads `filename*` would take the part for a file, and the rules would not.
        (extended.is_empty() || !self.filename.is_empty()).then_some(())
    }
}

/// Appends the token or quoted string that `text` starts with, and returns the rest.
fn parameter<'a>(text: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let [quote @ (b'"' | b'\''), inside @ ..] = text else {
        let is_token = |byte: u8| byte.is_ascii_graphic() && !b"()<>@,;:\\\"/[]?=".contains(&byte);
        let (token, rest) = split_while(text, usize::MAX, is_token);
        out.extend(token);
        return Some(rest);
    };
    let mut rest = inside;
    loop {
        let (byte, after) = match rest {
            [b'\\', byte, after @ ..] if byte == quote || *byte == b'\\' => (byte, after),
            [byte, after @ ..] if byte == quote => return Some(after),
            _ => rest.split_first()?,
        };
        out.push(*byte);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::body::fields;

    const BODY: &str = "--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n--2\r\n\
        --b\r\nContent-Disposition: form-data; name=f; filename=\"x\\\".php\"\r\n\r\nabc\r\n--b--\r\n";

    fn parsed(content_type: &str, body: &str) -> (Vec<String>, Summary) {
        fields(|sink| parse(content_type.as_bytes(), body.as_bytes(), sink))
    }

    #[test]
    fn fields_and_files_are_told_apart() {
        let (mut all, summary) = parsed("multipart/form-data; boundary=b", BODY);
        all.retain(|it| !it.starts_with("Part"));
        assert_eq!(all, [r"ArgsPost a=1\r\n--2", "FileSizes f=3", r#"Files f=x\".php"#]);
        assert_eq!(
            (summary.has(Oddity::Any), summary.error, summary.unmatched_boundary),
            (false, None, 2)
        );
    }

    #[test]
    fn each_irregularity_is_noted() {
        let usual = "multipart/form-data; boundary=b";
        for (content_type, body, oddity) in [
            ("multipart/form-data; boundary=\"b\"", BODY.to_owned(), Oddity::BoundaryQuoted),
            ("multipart/form-data boundary=b", BODY.to_owned(), Oddity::MissingSemicolon),
            (usual, format!("x\r\n{BODY}"), Oddity::DataBefore),
            (usual, format!("{BODY}x"), Oddity::DataAfter),
            (usual, BODY.replace("abc\r", "abc"), Oddity::LfLine),
            (usual, BODY.replace("; name=f", ";\r\n name=f"), Oddity::HeaderFolding),
            (usual, BODY.replace("\"a\"", "'a'"), Oddity::InvalidQuoting),
            (usual, BODY.replace("abc\r\n", ""), Oddity::InvalidPart),
        ] {
            let (_, summary) = parsed(content_type, &body);
            assert!(summary.has(oddity) && summary.has(Oddity::Any), "{oddity:?}");
        }
        for body in [BODY.replace("--b--", "--"), BODY.replace("name=f", "name=f; name=g")] {
            let (all, summary) = parsed(usual, &body);
            assert!(summary.error.is_some() && all.iter().any(|it| it.starts_with("ArgsPost a=")));
        }
    }
}
