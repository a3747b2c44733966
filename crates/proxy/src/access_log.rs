//! The access log. Workers collect lines and pass them in batches to one thread that writes them,
//! so a stalled reader costs lines and never delays a request.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::time::Duration;
use std::{mem, thread};

use hawsepipe_routing::settings::{AccessLog, Escape};
use hawsepipe_routing::template::Part;
use hawsepipe_routing::variable::Variable;
use tokio::sync::Notify;

/// A batch is passed on at this size, or after [`BATCH_AGE`].
const BATCH_BYTES: usize = 32 * 1024;
const BATCH_AGE: Duration = Duration::from_millis(20);
/// With full batches, 8 MiB.
const QUEUED_BATCHES: usize = 256;
/// The longest wait for a stalled reader at exit.
const LAST_WAIT: Duration = Duration::from_secs(5);

pub(crate) type Queue = SyncSender<Vec<u8>>;

/// The thread that writes to standard output.
pub(crate) struct Writer {
    finished: Receiver<()>,
}

impl Writer {
    pub(crate) fn start() -> io::Result<(Self, Queue)> {
        let (queue, batches) = mpsc::sync_channel::<Vec<u8>>(QUEUED_BATCHES);
        let (finish, finished) = mpsc::sync_channel(0);
        thread::Builder::new().name("access-log".into()).spawn(move || {
            for batch in batches {
                // With nobody reading there is nobody to tell.
                _ = io::stdout().write_all(&batch);
            }
            drop(finish);
        })?;
        Ok((Self { finished }, queue))
    }

    /// Waits until what was queued is written. Every [`Queue`] must have been dropped.
    pub(crate) fn finish(self) {
        _ = self.finished.recv_timeout(LAST_WAIT);
    }
}

/// One worker's lines that are not yet queued.
pub(crate) struct Buffer {
    queue: Queue,
    lines: RefCell<Vec<u8>>,
    has_lines: Notify,
    /// Lines lost since the queue last had room.
    dropped: Cell<usize>,
}

impl Buffer {
    pub(crate) fn new(queue: Queue) -> Self {
        Self { queue, lines: RefCell::default(), has_lines: Notify::new(), dropped: Cell::new(0) }
    }

    /// Adds a line. `value` appends a variable's value, or gives `None` if it has none.
    pub(crate) fn write(
        &self,
        log: &AccessLog,
        value: impl Fn(&Variable, &mut Vec<u8>) -> Option<()>,
    ) {
        let mut lines = self.lines.borrow_mut();
        if lines.is_empty() {
            self.has_lines.notify_one();
        }
        for part in log.format.parts() {
            let start = lines.len();
            match part {
                Part::Text(text) => lines.extend_from_slice(text.as_bytes()),
                Part::Variable(variable) => match value(variable, &mut lines) {
                    Some(()) => escape(&mut lines, start, log.escape),
                    None if log.escape == Escape::Hex => lines.push(b'-'),
                    None => {}
                },
            }
        }
        lines.push(b'\n');
        let is_full = lines.len() >= BATCH_BYTES;
        drop(lines);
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
        let mut lines = self.lines.borrow_mut();
        if lines.is_empty() {
            return;
        }
        match self.queue.try_send(mem::take(&mut lines)) {
            Ok(()) if self.dropped.get() > 0 => {
                tracing::warn!(lines = self.dropped.take(), "the access log's reader fell behind");
            }
            Err(TrySendError::Full(batch)) if batch.len() < BATCH_BYTES => {
                *lines = batch;
                self.has_lines.notify_one();
            }
            Err(TrySendError::Full(batch)) => {
                self.dropped.update(|count| count + memchr::memchr_iter(b'\n', &batch).count());
            }
            Ok(()) | Err(TrySendError::Disconnected(_)) => {}
        }
    }
}

/// Makes the value at the end of `line` safe, so that it can neither end a line nor a quoted field.
fn escape(line: &mut Vec<u8>, start: usize, style: Escape) {
    let is_safe = |&byte: &u8| match style {
        Escape::LineEnds => !matches!(byte, b'\r' | b'\n'),
        Escape::Hex | Escape::Json => matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\'),
    };
    if line.get(start..).unwrap_or_default().iter().all(is_safe) {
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
    use hawsepipe_routing::Template;

    use super::*;

    fn write(buffer: &Buffer, escape: Escape, value: Option<&[u8]>) {
        let log = AccessLog { format: Template::parse("<$uri>"), escape };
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
            let buffer = Buffer::new(queue);
            write(&buffer, style, value);
            buffer.flush();
            assert_eq!(batches.recv().unwrap(), [expected, b"\n"].concat(), "{style:?}");
        }
    }

    #[test]
    fn lines_for_a_stalled_reader_are_dropped_and_counted() {
        let (queue, _batches) = mpsc::sync_channel(1);
        let buffer = Buffer::new(queue);
        for _ in 0..3 {
            write(&buffer, Escape::Hex, Some(&vec![b'x'; BATCH_BYTES]));
        }
        assert_eq!((buffer.dropped.get(), buffer.lines.borrow().len()), (2, 0));
    }
}
