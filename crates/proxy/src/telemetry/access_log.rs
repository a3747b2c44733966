//! The access log. Workers collect lines and pass them in batches to one thread that writes them,
//! so a stalled reader costs lines and never delays a request.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::mem;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, TrySendError};
use std::time::Duration;

use hawsepipe_routing::table::{AccessLog, Escape, LogDestination};
use hawsepipe_routing::template::{Part, Variable};
use tokio::sync::Notify;

use super::counters::{Counter, Counters};

/// A batch is passed on at this size, or after [`BATCH_AGE`].
const BATCH_BYTES: usize = 32 * 1024;
const BATCH_AGE: Duration = Duration::from_millis(20);

pub(crate) type Queue = SyncSender<Batch>;

/// Whole lines for one destination.
#[derive(Default)]
pub(crate) struct Batch {
    pub(super) destination: Arc<LogDestination>,
    pub(crate) lines: Vec<u8>,
}

/// One worker's lines that are not yet queued.
pub(crate) struct Buffer {
    queue: Queue,
    counters: Arc<Counters>,
    /// One for each destination in use.
    batches: RefCell<Vec<Batch>>,
    has_lines: Notify,
    /// Lines lost since the queue last had room.
    dropped: Cell<usize>,
}

impl Buffer {
    pub(crate) fn new(queue: Queue, counters: Arc<Counters>) -> Self {
        Self {
            queue,
            counters,
            batches: RefCell::default(),
            has_lines: Notify::new(),
            dropped: Cell::new(0),
        }
    }

    /// Adds a line. `value` appends a variable's value, or gives `None` if it has none.
    pub(crate) fn write(
        &self,
        log: &AccessLog,
        value: impl Fn(&Variable, &mut Vec<u8>) -> Option<()>,
    ) {
        self.append(&log.destination, |lines| {
            for part in log.format.parts() {
                let start = lines.len();
                match part {
                    Part::Text(text) if let [byte] = text.as_bytes() => lines.push(*byte),
                    Part::Text(text) => lines.extend_from_slice(text.as_bytes()),
                    Part::Variable(variable) => match value(variable, lines) {
                        Some(()) => escape(lines, start, log.escape),
                        None if log.escape == Escape::Hex => lines.push(b'-'),
                        None => {}
                    },
                }
            }
            lines.push(b'\n');
        });
    }

    /// Lets `write` add whole lines for `destination`.
    pub(crate) fn append(
        &self,
        destination: &Arc<LogDestination>,
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        let mut batches = self.batches.borrow_mut();
        if !batches.iter().any(|batch| batch.destination == *destination) {
            batches.push(Batch {
                destination: Arc::clone(destination),
                lines: Vec::with_capacity(1024),
            });
            self.has_lines.notify_one();
        }
        let Some(Batch { lines, .. }) =
            batches.iter_mut().find(|batch| batch.destination == *destination)
        else {
            return;
        };
        write(lines);
        let is_full = lines.len() >= BATCH_BYTES;
        drop(batches);
        if is_full {
            self.flush();
        }
    }

    pub(crate) async fn keep_flushing(&self) {
        loop {
            self.has_lines.notified().await;
            tokio::time::sleep(BATCH_AGE).await;
            self.flush();
        }
    }

    pub(crate) fn flush(&self) {
        let mut batches = self.batches.borrow_mut();
        for batch in mem::take(&mut *batches) {
            match self.queue.try_send(batch) {
                Ok(()) if self.dropped.get() > 0 => {
                    tracing::warn!(
                        lines = self.dropped.take(),
                        "the access log's reader fell behind"
                    );
                }
                Err(TrySendError::Full(batch)) if batch.lines.len() < BATCH_BYTES => {
                    batches.push(batch);
                    self.has_lines.notify_one();
                }
                Err(TrySendError::Full(batch)) => {
                    let lost = memchr::memchr_iter(b'\n', &batch.lines).count();
                    self.dropped.update(|count| count + lost);
                    self.counters.add(Counter::DroppedLines, lost as u64);
                }
                Ok(()) | Err(TrySendError::Disconnected(_)) => {}
            }
        }
    }
}

/// Makes the value at the end of `line` safe, so that it can neither end a line nor a quoted field.
fn escape(line: &mut Vec<u8>, start: usize, style: Escape) {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    let is_safe = |&byte: &u8| match style {
        Escape::LineEnds => !matches!(byte, b'\r' | b'\n'),
        Escape::Hex | Escape::Json => is_plain(byte),
    };
    // Without an early exit the compiler checks many bytes at once.
    let are_plain = |bytes: &[u8]| bytes.iter().fold(true, |all, &byte| all & is_plain(byte));
    let value = line.get(start..).unwrap_or_default();
    let is_all_plain = match value.last_chunk::<16>() {
        Some(last) => {
            are_plain(last) && value.as_chunks::<16>().0.iter().all(|chunk| are_plain(chunk))
        }
        None => are_plain(value),
    };
    if is_all_plain {
        return;
    }
    let value = line.split_off(start);
    if style == Escape::Json {
        for character in String::from_utf8_lossy(&value).chars() {
            _ = match character {
                '"' | '\\' => write!(line, "\\{character}"),
                '\0'..' ' => write!(line, "\\u{:04X}", u32::from(character)),
                _ => write!(line, "{character}"),
            };
        }
        return;
    }
    for byte in value {
        if is_safe(&byte) {
            line.push(byte);
        } else {
            _ = write!(line, "\\x{byte:02X}");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use hawsepipe_routing::template::Template;

    use super::*;

    fn write(buffer: &Buffer, escape: Escape, value: Option<&[u8]>) {
        let log = AccessLog {
            format: Template::parse("<$uri>"),
            escape,
            destination: Arc::default(),
            skipped: None,
            condition: None,
        };
        buffer.write(&log, |_, out| value.map(|value| out.extend_from_slice(value)));
    }

    #[test]
    fn each_style_keeps_a_value_inside_its_line() {
        let hostile = Some(&b"a\"\\\n\xC3\xA9\xFF"[..]);
        for (style, value, expected) in [
            (Escape::Hex, hostile, &br"<a\x22\x5C\x0A\xC3\xA9\xFF>"[..]),
            (Escape::Json, hostile, "<a\\\"\\\\\\u000A\u{e9}\u{fffd}>".as_bytes()),
            (Escape::LineEnds, hostile, b"<a\"\\\\x0A\xC3\xA9\xFF>"),
            (Escape::Hex, None, b"<->"),
            (Escape::Json, None, b"<>"),
        ] {
            let (queue, batches) = mpsc::sync_channel(1);
            let buffer = Buffer::new(queue, Arc::default());
            write(&buffer, style, value);
            buffer.flush();
            assert_eq!(batches.recv().unwrap().lines, [expected, b"\n"].concat(), "{style:?}");
        }
    }

    #[test]
    fn lines_for_a_stalled_reader_are_dropped_and_counted() {
        let (queue, _batches) = mpsc::sync_channel(1);
        let buffer = Buffer::new(queue, Arc::default());
        for _ in 0..3 {
            write(&buffer, Escape::Hex, Some(&vec![b'x'; BATCH_BYTES]));
        }
        assert_eq!((buffer.dropped.get(), buffer.batches.borrow().len()), (2, 0));
    }
}
