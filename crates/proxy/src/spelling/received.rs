//! The header names of a received HTTP/1 head, as its sender wrote them.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::{find, for_each_name};

/// Up to this many names are searched one by one. More go into a map, so that no order of fields
/// makes the search quadratic.
const MAX_SEARCHED: usize = u64::BITS as usize;
/// Room for the names of a browser's request.
const USUAL_BYTES: usize = 256;
const USUAL_NAMES: usize = 16;

/// The names of one head.
#[derive(Default)]
pub(crate) struct Spelling {
    /// All names as they were written, and then all of them again in lower case.
    text: Vec<u8>,
    /// Where each name is in either half of `text`.
    spans: Vec<Range<usize>>,
}

impl Spelling {
    /// Makes a connection's `latest` that of the head that `bytes` start with. Gives what follows
    /// that head, unless it is incomplete.
    pub(crate) fn update<'a>(latest: &mut Rc<Self>, bytes: &'a [u8]) -> Option<&'a [u8]> {
        // A peer mostly sends the same names as last time.
        let mut fields = Fields::of(bytes);
        let is_next = |span: &Range<usize>| {
            let split = fields.next().and_then(|field| field.split_at_checked(span.len()));
            split.is_some_and(|(name, rest)| {
                rest.starts_with(b":") && latest.text.get(span.clone()) == Some(name)
            })
        };
        if !latest.spans.iter().all(is_next) || fields.next().is_some() {
            fields = Fields::of(bytes);
            *latest = Rc::new(Self::of(&mut fields));
        }
        fields.after_head
    }

    fn of(fields: &mut Fields<'_>) -> Self {
        let (mut text, mut spans) =
            (Vec::with_capacity(2 * USUAL_BYTES), Vec::with_capacity(USUAL_NAMES));
        for name in fields.filter_map(|field| field.get(..find(b':', field)?)) {
            spans.push(text.len()..text.len() + name.len());
            text.extend_from_slice(name);
        }
        let half = text.len();
        text.extend_from_within(..);
        text.split_at_mut(half).1.make_ascii_lowercase();
        Self { text, spans }
    }

    /// Gives each name in `heads` the next spelling that it was received in, or else leaves it to
    /// `otherwise`.
    pub(super) fn restore(&self, heads: &mut [u8], otherwise: impl Fn(&mut [u8])) {
        let (written, lower) = self.text.split_at(self.text.len() / 2);
        let respell = |name: &mut [u8], span: Option<&Range<usize>>| match span
            .and_then(|span| written.get(span.clone()))
        {
            Some(spelled) => name.copy_from_slice(spelled),
            None => otherwise(name),
        };
        if self.spans.len() > MAX_SEARCHED {
            let mut unused = HashMap::<_, VecDeque<_>>::default();
            for span in &self.spans {
                unused
                    .entry(lower.get(span.clone()).unwrap_or_default())
                    .or_default()
                    .push_back(span);
            }
            return for_each_name(heads, |name| {
                let span = unused.get_mut(&*name).and_then(VecDeque::pop_front);
                respell(name, span);
            });
        }
        let mut used = 0_u64;
        for_each_name(heads, |name| {
            // Fields mostly keep their order, so the first unused name is mostly the right one.
            let mut candidates = self.spans.iter().enumerate().skip(used.trailing_ones() as usize);
            let found = candidates.find(|&(index, span)| {
                used & (1 << index) == 0 && lower.get(span.clone()) == Some(name)
            });
            used |= found.map_or(0, |(index, _)| 1 << index);
            respell(name, found.map(|(_, span)| span));
        });
    }
}

/// What follows the head that `bytes` start with, unless that is incomplete.
pub(crate) fn after_head(bytes: &[u8]) -> Option<&[u8]> {
    let mut fields = Fields::of(bytes);
    while fields.next().is_some() {}
    fields.after_head
}

/// The lines of a head's fields.
struct Fields<'a> {
    /// From the next line on; `None` once there is none.
    rest: Option<&'a [u8]>,
    /// Present once the head's empty line has been reached.
    after_head: Option<&'a [u8]>,
}

impl<'a> Fields<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        let start = bytes.iter().position(|byte| !matches!(byte, b'\r' | b'\n'));
        let mut lines = Self { rest: start.and_then(|start| bytes.get(start..)), after_head: None };
        lines.next();
        lines
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let rest = self.rest.take()?;
        if let [b'\r', b'\n', after @ ..] | [b'\n', after @ ..] = rest {
            self.after_head = Some(after);
            return None;
        }
        let (line, rest) = rest.split_at_checked(find(b'\n', rest)? + 1)?;
        self.rest = Some(rest);
        Some(line)
    }
}
