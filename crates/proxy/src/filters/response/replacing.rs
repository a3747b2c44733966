//! Replacing text in a response's body as it streams.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use hawsepipe_routing::filters::{MediaTypes, Replacements};
use http::StatusCode;
use http::header::{ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH, ETAG, LAST_MODIFIED};
use http::response::Parts;
use http_body::Frame;
use http_body_util::BodyExt;

use crate::backend::{Content, Failure, FrameSource};
use crate::exchange::Exchange;
use crate::worker::turns::Turns;

/// The bytes that are compared or written in one step.
const STEP: usize = 64 * 1024;

pub(crate) fn apply(
    exchange: &mut Exchange,
    replacements: &Replacements,
    head: &mut Parts,
    content: Content,
) -> Content {
    let is_covered =
        || replacements.types.as_ref().unwrap_or(&MediaTypes::html_and(&[])).cover(&head.headers);
    if replacements.pairs.is_empty()
        || head.status == StatusCode::SWITCHING_PROTOCOLS
        || head.headers.contains_key(CONTENT_ENCODING)
        || !is_covered()
    {
        return content;
    }
    let pairs = replacements
        .pairs
        .iter()
        .filter_map(|(from, to)| exchange.expand(from).ok().zip(exchange.expand(to).ok()));
    let replacer = Replacer::new(pairs.collect(), replacements.once.unwrap_or(true));
    for name in [CONTENT_LENGTH, ETAG, LAST_MODIFIED, ACCEPT_RANGES] {
        head.headers.remove(name);
    }
    Content::from_frames(Replaced {
        source: Some(content.counted(&mut exchange.record.unchanged_length)),
        replacer,
        turns: Rc::clone(&exchange.connection.worker.turns),
        host: Arc::clone(&exchange.host.name),
    })
}

/// A body with its texts replaced. Its trailers are dropped.
struct Replaced {
    /// `None` once it has ended.
    source: Option<Content>,
    replacer: Replacer,
    turns: Rc<Turns>,
    host: Arc<str>,
}

impl FrameSource for Replaced {
    async fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>, Failure> {
        loop {
            let at_end = self.source.is_none();
            let (output, needs_input) = if self.replacer.has_input() {
                let replacer = &mut self.replacer;
                self.turns.run(&self.host, || replacer.take(at_end)).await
            } else {
                (Vec::new(), true)
            };
            if !output.is_empty() {
                return Ok(Some(Frame::data(Bytes::from(output))));
            }
            if needs_input {
                let Some(source) = &mut self.source else { return Ok(None) };
                let frame = source.frame().await.transpose()?;
                match frame.map(Frame::into_data) {
                    Some(Ok(data)) => self.replacer.give(&data),
                    Some(Err(_)) | None => self.source = None,
                }
            }
        }
    }
}

struct Replacer {
    /// The texts that are still searched for, and their replacements.
    pairs: Vec<(Vec<u8>, Vec<u8>)>,
    once: bool,
    /// The bytes that some text starts with.
    starts: [bool; 256],
    input: Vec<u8>,
    /// How much of `input` is done.
    done: usize,
}

impl Replacer {
    fn new(mut pairs: Vec<(Vec<u8>, Vec<u8>)>, once: bool) -> Self {
        pairs.retain(|(from, _)| !from.is_empty());
        let starts_with = |byte: u8| {
            pairs.iter().any(|(from, _)| {
                from.first().is_some_and(|first| first.eq_ignore_ascii_case(&byte))
            })
        };
        let starts = std::array::from_fn(|byte| u8::try_from(byte).is_ok_and(starts_with));
        Self { pairs, once, starts, input: Vec::new(), done: 0 }
    }

    fn has_input(&self) -> bool {
        self.done < self.input.len()
    }

    fn give(&mut self, data: &[u8]) {
        self.input.drain(..std::mem::take(&mut self.done));
        self.input.extend_from_slice(data);
    }

    /// The next output, and whether more input is needed to go on. Only a possible start of a match
    /// is held back, and nothing is if `at_end`.
    fn take(&mut self, at_end: bool) -> (Vec<u8>, bool) {
        let (mut output, mut work) = (Vec::new(), 0);
        while work + output.len() < STEP {
            let rest = self.input.get(self.done..).unwrap_or_default();
            let plain = rest
                .iter()
                .take_while(|&&byte| self.starts.get(usize::from(byte)) != Some(&true))
                .count();
            let (plain, rest) = rest.split_at(plain);
            output.extend_from_slice(plain);
            self.done += plain.len();
            let Some(&first) = rest.first() else { return (output, true) };
            let fits = |(from, _): &(Vec<u8>, _)| {
                let same =
                    from.iter().zip(rest).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
                work += same + 1;
                same == from.len() || (same == rest.len() && !at_end)
            };
            match self
                .pairs
                .iter()
                .position(fits)
                .and_then(|place| Some((place, self.pairs.get(place)?)))
            {
                Some((_, (from, _))) if from.len() > rest.len() => return (output, true),
                Some((place, (from, to))) => {
                    output.extend_from_slice(to);
                    self.done += from.len();
                    if self.once {
                        self.pairs.remove(place);
                    }
                }
                None => {
                    output.push(first);
                    self.done += 1;
                }
            }
        }
        (output, false)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn where_a_body_is_cut_changes_nothing(body in "[abA<]{0,30}", from in "[ab<]{1,4}", cut in 1..6_usize, once: bool) {
            let mut replacer = Replacer::new(vec![(from.clone().into(), b"<a>".into())], once);
            let mut output = Vec::new();
            for piece in body.as_bytes().chunks(cut) {
                replacer.give(piece);
                output.extend(replacer.take(false).0);
            }
            output.extend(replacer.take(true).0);
            let expected = body.to_lowercase().replacen(&from, "<a>", if once { 1 } else { usize::MAX });
            prop_assert_eq!(output.to_ascii_lowercase(), expected.into_bytes());
        }
    }
}
