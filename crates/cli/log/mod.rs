//! The program's own log, on stderr.
//!
//! The lines about traffic are what nginx has in its error log, so `error-log-level` and
//! `error-log-path` apply to them. As in ingress-nginx, the controller's lines follow only `-v`.
//!
//! Lines pass through a bounded queue to a thread that writes them. If the reader of stderr stalls,
//! they are dropped and counted, and nobody who logs waits.

mod json;

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use hawsepipe_routing::log_level::LogLevel;
use hawsepipe_routing::table::ErrorLog;
use tracing::Metadata;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, Registry, reload};

use crate::args::flags::LogFormat;

/// Room for the findings of a large cluster, which come all at once.
const QUEUED_LINES: usize = 16_384;
/// How long the exit waits for the last lines to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// The file of `error-log-path` is opened anew this often, so that rotating it needs no signal.
const REOPEN: Duration = Duration::from_secs(5);
/// The target of the lines about traffic, and the part of it that reports the process's ports.
const TRAFFIC: &str = "hawsepipe_proxy";
const PORTS: &str = "hawsepipe_proxy::listener";

/// Like the subscriber that it controls, there is one for the process.
static CONTROLS: OnceLock<Controls> = OnceLock::new();

struct Controls {
    verbosity: i64,
    filter: reload::Handle<Targets, Registry>,
    queue: Arc<Queue>,
}

/// The running log. Dropping it writes out what is queued.
pub(crate) struct Log(Arc<Queue>);

/// Makes the log the destination of all `tracing` events.
pub(crate) fn start(verbosity: i64, format: LogFormat) -> anyhow::Result<Log> {
    let queue = Queue::start(io::stderr(), QUEUED_LINES, format)?;
    let lines = tracing_subscriber::fmt::layer().with_writer(Log(Arc::clone(&queue)));
    let lines = match format {
        LogFormat::Text => lines.with_target(false).boxed(),
        LogFormat::Json => lines.event_format(json::Json).boxed(),
    };
    let (targets, filter) = reload::Layer::new(filter(verbosity, LogLevel::default()));
    let subscriber = tracing_subscriber::registry().with(targets).with(lines);
    CONTROLS.get_or_init(|| Controls { verbosity, filter, queue: Arc::clone(&queue) });
    tracing::subscriber::set_global_default(subscriber)?;
    // The default hook writes to stderr itself, and so can stall a worker.
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(Log(queue))
}

/// Applies the settings to all later lines about traffic.
pub(crate) fn follow(settings: &ErrorLog) {
    let Some(controls) = CONTROLS.get() else { return };
    let mut current = controls.queue.settings.lock().unwrap_or_else(PoisonError::into_inner);
    if *current != *settings {
        current.clone_from(settings);
        drop(current);
        _ = controls.filter.reload(filter(controls.verbosity, settings.level));
    }
}

fn filter(verbosity: i64, level: LogLevel) -> Targets {
    let own = match verbosity {
        ..2 => LevelFilter::INFO,
        2.. => LevelFilter::DEBUG,
    };
    let traffic = match level {
        _ if own > LevelFilter::INFO => own,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Error => LevelFilter::ERROR,
    };
    Targets::new()
        .with_default(LevelFilter::WARN)
        .with_target("hawsepipe", own)
        .with_target(TRAFFIC, traffic)
        .with_target(PORTS, own)
        // Any client can make this crate warn.
        .with_target("quinn_proto", LevelFilter::ERROR)
        // This module logs whole responses that it cannot decode, Secrets included.
        .with_target("kube_client::client", LevelFilter::OFF)
}

impl Drop for Log {
    fn drop(&mut self) {
        self.0.flush();
    }
}

impl<'a> MakeWriter<'a> for Log {
    type Writer = LineWriter<'a>;

    fn make_writer(&'a self) -> LineWriter<'a> {
        LineWriter { queue: &self.0, file: None }
    }

    fn make_writer_for(&'a self, event: &Metadata<'_>) -> LineWriter<'a> {
        let is_traffic = event.target().starts_with(TRAFFIC) && !event.target().starts_with(PORTS);
        let path = || self.0.settings.lock().unwrap_or_else(PoisonError::into_inner).path.clone();
        LineWriter { queue: &self.0, file: is_traffic.then(path).flatten() }
    }
}

enum Message {
    /// A line, and the file that it goes to instead of stderr.
    Line(Vec<u8>, Option<PathBuf>),
    /// Answered once all earlier lines are written.
    Flush(SyncSender<()>),
}

struct Queue {
    /// The channel takes the memory of all its slots at once, so they hold only a pointer.
    messages: SyncSender<Box<Message>>,
    dropped: Arc<AtomicU64>,
    settings: Mutex<ErrorLog>,
}

impl Queue {
    fn start(
        output: impl Write + Send + 'static,
        capacity: usize,
        format: LogFormat,
    ) -> io::Result<Arc<Self>> {
        let (messages, receiver) = sync_channel(capacity);
        let dropped = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&dropped);
        thread::Builder::new()
            .name("log".into())
            .spawn(move || copy(&receiver, &counter, output, format))?;
        Ok(Arc::new(Self { messages, dropped, settings: Mutex::default() }))
    }

    fn flush(&self) {
        let (done, written) = sync_channel(1);
        let messages = self.messages.clone();
        // The queue may stay full forever and `send` has no timeout, so another thread sends.
        let send = move || messages.send(Message::Flush(done).into());
        if thread::Builder::new().spawn(send).is_ok() {
            _ = written.recv_timeout(FLUSH_TIMEOUT);
        }
    }
}

/// Queues the line of one event.
pub(crate) struct LineWriter<'a> {
    queue: &'a Queue,
    file: Option<PathBuf>,
}

/// The subscriber formats an event first, and so each write is one whole line.
impl Write for LineWriter<'_> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let message = Message::Line(line.to_vec(), self.file.clone());
        if self.queue.messages.try_send(message.into()).is_err() {
            self.queue.dropped.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes queued lines to `output`. Write errors are ignored: there is nowhere to report them.
fn copy(
    messages: &Receiver<Box<Message>>,
    dropped: &AtomicU64,
    mut output: impl Write,
    format: LogFormat,
) {
    let mut file = LogFile::default();
    let warn = |output: &mut dyn Write, message: String| {
        let line = if format == LogFormat::Json { json::warning(&message) } else { message + "\n" };
        _ = output.write_all(line.as_bytes());
    };
    for message in messages {
        let count = dropped.swap(0, Ordering::Relaxed);
        if count > 0 {
            warn(&mut output, format!("{count} log lines were dropped, since stderr was not read"));
        }
        match *message {
            Message::Line(line, path) => {
                let file = path.and_then(|path| file.at(&path, |it| warn(&mut output, it)));
                if file.is_none_or(|mut file| file.write_all(&line).is_err()) {
                    _ = output.write_all(&line);
                }
            }
            Message::Flush(done) => _ = done.send(()),
        }
    }
}

/// The file of `error-log-path`, as it was last opened.
#[derive(Default)]
struct LogFile {
    opened: Option<(PathBuf, Instant)>,
    file: Option<File>,
}

impl LogFile {
    /// The file at `path`. If it cannot be opened, `complain` is called once.
    fn at(&mut self, path: &Path, complain: impl FnOnce(String)) -> Option<&File> {
        let opened = self.opened.as_ref().filter(|(known, _)| known == path).map(|(_, at)| *at);
        if opened.is_none_or(|at| at.elapsed() > REOPEN) {
            let file = OpenOptions::new().append(true).create(true).open(path);
            if let Err(error) = &file
                && (opened.is_none() || self.file.is_some())
            {
                let path = path.display();
                complain(format!(
                    "cannot open the error log {path}, which goes to stderr instead: {error}"
                ));
            }
            (self.opened, self.file) = (Some((path.to_owned(), Instant::now())), file.ok());
        }
        self.file.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn the_client_that_quotes_secrets_is_silent_at_every_verbosity() {
        for verbosity in [0, 2, 10] {
            let filter = filter(verbosity, LogLevel::Debug);
            assert!(!filter.would_enable("kube_client::client", &Level::ERROR));
            assert!(filter.would_enable("hawsepipe_controller::control", &Level::INFO));
        }
    }

    #[test]
    fn a_stalled_reader_costs_lines_and_each_is_counted() {
        // Far more than the pipe and the queue hold.
        const LINES: usize = 2000;
        let (reader, writer) = io::pipe().unwrap();
        let queue = Queue::start(writer, 4, LogFormat::Text).unwrap();
        let line = format!("{}\n", "x".repeat(1000));
        for _ in 0..LINES {
            LineWriter { queue: &queue, file: None }.write_all(line.as_bytes()).unwrap();
        }

        let reading = thread::spawn(|| io::read_to_string(reader).unwrap());
        Queue::flush(&queue);
        drop(queue);
        let text = reading.join().unwrap();
        let written = text.lines().filter(|line| line.starts_with('x')).count();
        let counts = text.lines().filter_map(|line| line.split_once(' ')?.0.parse::<usize>().ok());
        assert!(written < LINES);
        assert_eq!(written + counts.sum::<usize>(), LINES);
    }
}
