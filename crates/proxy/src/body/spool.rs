//! Buffering a body: in memory while it is small, then in an unnamed temporary file. Memory and
//! disk each have a budget for the whole process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Once};
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::pressure::Level;
use crate::system::{capacity, memory};

/// Each body may hold this much in memory whatever the budget says, and is read in such pieces.
const PIECE: usize = 64 * 1024;
/// While the budget lasts, a body within the default limit never touches the disk.
const MIN_IN_MEMORY: u64 = 1 << 20;

static MEMORY: LazyLock<Budget> =
    LazyLock::new(|| Budget(AtomicU64::new((memory::limit() / 8).min(32 << 20))));
static DISK: Budget = Budget(AtomicU64::new(1 << 30));

/// The bytes that are left to be leased.
struct Budget(AtomicU64);

/// A part of a budget, which returns to it when this is dropped.
struct Lease {
    budget: &'static Budget,
    bytes: u64,
}

impl Lease {
    fn grow_to(&mut self, bytes: u64) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let granted =
            self.budget.0.try_update(Relaxed, Relaxed, |left| left.checked_sub(more)).is_ok();
        self.bytes += if granted { more } else { 0 };
        granted
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.budget.0.fetch_add(self.bytes, Relaxed);
    }
}

/// Bytes in order: those in the file, the full pieces in memory, and the piece being filled.
pub(crate) struct Spool {
    file: Option<Arc<File>>,
    in_file: u64,
    pieces: Vec<Bytes>,
    tail: BytesMut,
    max_in_memory: u64,
    memory: Lease,
    disk: Lease,
}

impl Spool {
    pub(crate) fn new(in_memory: u64) -> Self {
        Self::within(in_memory.max(MIN_IN_MEMORY), &MEMORY, &DISK)
    }

    fn within(max_in_memory: u64, memory: &'static Budget, disk: &'static Budget) -> Self {
        Self {
            file: None,
            in_file: 0,
            pieces: Vec::new(),
            tail: BytesMut::new(),
            max_in_memory,
            memory: Lease { budget: memory, bytes: 0 },
            disk: Lease { budget: disk, bytes: 0 },
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.in_file + (self.pieces.len() * PIECE + self.tail.len()) as u64
    }

    /// The first piece, unless that is in the file.
    pub(super) fn start(&self) -> Option<Bytes> {
        (self.in_file == 0 && self.len() > 0).then(|| {
            self.pieces.first().cloned().unwrap_or_else(|| Bytes::copy_from_slice(&self.tail))
        })
    }

    /// Its first `most` bytes.
    pub(super) fn snapshot(&self, most: usize) -> Snapshot {
        let at_most = |bytes| usize::try_from(bytes).map_or(most, |bytes| bytes.min(most));
        let pieces = self.pieces.iter().cloned().chain([Bytes::copy_from_slice(&self.tail)]);
        Snapshot {
            file: self.file.clone().map(|file| (file, at_most(self.in_file))),
            pieces: pieces.collect(),
            length: at_most(self.len()),
        }
    }

    /// Keeps `data`, and says whether there is room for more.
    pub(crate) async fn push(&mut self, mut data: &[u8]) -> bool {
        while let Some((filling, rest)) = data.split_at_checked(PIECE - self.tail.len()) {
            // Copy to an exact size: a grown buffer could hold twice what the budget is charged.
            self.pieces.push([&std::mem::take(&mut self.tail), filling].concat().into());
            data = rest;
        }
        self.tail.extend_from_slice(data);
        let in_memory = (self.pieces.len() * PIECE) as u64;
        let has_room = in_memory <= self.max_in_memory && !Level::Shrink.is_reached();
        if self.pieces.is_empty() || (has_room && self.memory.grow_to(in_memory)) {
            return true;
        }
        self.disk.grow_to(self.in_file + in_memory)
            && self.spill().await.inspect_err(warn_once).is_ok()
    }

    async fn spill(&mut self) -> io::Result<()> {
        let (file, pieces, mut end) = (self.file.clone(), self.pieces.clone(), self.in_file);
        let write = move || {
            let create = || temporary_file().and_then(capacity::spare).map(Arc::new);
            let file = file.map_or_else(create, Ok)?;
            for piece in pieces {
                file.write_all_at(&piece, end)?;
                end += piece.len() as u64;
            }
            io::Result::Ok((Some(file), end))
        };
        (self.file, self.in_file) = spawn_blocking(write).await??;
        self.pieces.clear();
        Ok(())
    }
}

fn warn_once(error: &io::Error) {
    static WARNED: Once = Once::new();
    WARNED.call_once(
        || tracing::warn!(%error, "cannot write a temporary file; large bodies are streamed"),
    );
}

/// The start of a [`Spool`], which another thread can read.
#[derive(Default)]
pub(crate) struct Snapshot {
    /// The file, and how many of the bytes are in it.
    file: Option<(Arc<File>, usize)>,
    pieces: Vec<Bytes>,
    length: usize,
}

impl Snapshot {
    pub(crate) fn len(&self) -> usize {
        self.length
    }

    /// Whether [`Self::read`] blocks.
    pub(crate) fn is_on_disk(&self) -> bool {
        self.file.is_some() && self.length > 0
    }

    pub(crate) fn read(self) -> io::Result<Vec<u8>> {
        let mut all = Vec::with_capacity(self.length);
        if let Some((file, length)) = self.file {
            all.resize(length, 0);
            file.read_exact_at(&mut all, 0)?;
        }
        for piece in self.pieces {
            all.extend_from_slice(piece.get(..self.length - all.len()).unwrap_or(&piece));
        }
        Ok(all)
    }
}

/// A position in a [`Spool`].
#[derive(Default)]
pub(crate) struct Reader {
    pub(crate) offset: u64,
    reading: Option<JoinHandle<io::Result<Bytes>>>,
}

impl Reader {
    /// The next piece, which is empty at the end.
    pub(crate) fn poll_piece(
        &mut self,
        spool: &Spool,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<Bytes>> {
        let piece = if let Some(file) = spool.file.as_ref().filter(|_| self.offset < spool.in_file)
        {
            let reading = self.reading.get_or_insert_with(|| {
                let (file, offset) = (Arc::clone(file), self.offset);
                spawn_blocking(move || {
                    let mut piece = vec![0; PIECE];
                    file.read_exact_at(&mut piece, offset).map(|()| piece.into())
                })
            });
            let read = ready!(Pin::new(reading).poll(cx));
            self.reading = None;
            read??
        } else if self.offset < spool.len() {
            let index = usize::try_from(self.offset - spool.in_file).unwrap_or(usize::MAX) / PIECE;
            spool.pieces.get(index).cloned().unwrap_or_else(|| Bytes::copy_from_slice(&spool.tail))
        } else {
            Bytes::new()
        };
        self.offset += piece.len() as u64;
        Poll::Ready(Ok(piece))
    }
}

/// A file without a name. With a read-only root, F5's chart mounts nginx's cache folder and no `/tmp`.
fn temporary_file() -> io::Result<File> {
    tempfile::tempfile().or_else(|error| match error.kind() {
        io::ErrorKind::ReadOnlyFilesystem => {
            tempfile::tempfile_in("/var/cache/nginx").or(Err(error))
        }
        _ => Err(error),
    })
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;

    fn budget(pieces: usize) -> &'static Budget {
        Box::leak(Box::new(Budget(AtomicU64::new((pieces * PIECE) as u64))))
    }

    async fn read_all(spool: &Spool) -> Vec<u8> {
        let (mut reader, mut all) = (Reader::default(), Vec::new());
        while reader.offset < spool.len() {
            all.extend(poll_fn(|cx| reader.poll_piece(spool, cx)).await.unwrap());
        }
        all
    }

    #[tokio::test]
    async fn all_that_was_pushed_can_be_read_twice_wherever_the_budgets_end() {
        let body: Vec<u8> = (0..10 * PIECE + 7).map(|_| fastrand::u8(..)).collect();
        for (memory, disk, fits) in
            [(99, 0, true), (2, 99, true), (0, 99, true), (2, 4, false), (0, 0, false)]
        {
            let budgets = (budget(memory), budget(disk));
            let mut spool = Spool::within(u64::MAX, budgets.0, budgets.1);
            let mut pushed = 0;
            for data in body.chunks(50_000) {
                pushed += data.len();
                if !spool.push(data).await {
                    break;
                }
            }
            assert_eq!(pushed == body.len(), fits, "{memory} {disk}");
            assert!(
                read_all(&spool).await == body[..pushed]
                    && read_all(&spool).await == body[..pushed]
            );
            drop(spool);
            let left = (budgets.0.0.load(Relaxed), budgets.1.0.load(Relaxed));
            assert_eq!(left, ((memory * PIECE) as u64, (disk * PIECE) as u64));
        }
    }
}
