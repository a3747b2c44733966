//! How much of a transfer is read at once: little, until its receiver has proved fast.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BufMut;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

use crate::pressure::Level;

/// hyper doubles its buffer after a read that fills it, so these are just below a power of two.
pub(crate) const SMALL_PIECE: usize = 16 * 1024 - 1;
pub(crate) const LARGE_PIECE: usize = 128 * 1024 - 1;
/// More than the sockets on the way take in for a receiver that never reads.
const PROOF: usize = 768 * 1024;
/// A receiver that takes longer for one piece is slow.
const SLOW: Duration = Duration::from_millis(100);

/// The bytes that have passed since the receiver was last slow.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Pace(usize);

impl Pace {
    /// The most that the next read may take.
    pub(crate) fn piece(self) -> usize {
        if self.0 >= PROOF && !Level::Shrink.is_reached() { LARGE_PIECE } else { SMALL_PIECE }
    }

    #[must_use]
    pub(crate) fn passed(self, bytes: usize) -> Self {
        Self(self.0.saturating_add(bytes))
    }

    #[must_use]
    pub(crate) fn waited(self, time: Duration) -> Self {
        if time > SLOW { Self::default() } else { self }
    }
}

/// Reads into `buf`, but no more than `limit` bytes.
pub(crate) fn poll_read_at_most(
    stream: &mut (impl AsyncRead + Unpin),
    cx: &mut Context<'_>,
    buf: &mut ReadBuf<'_>,
    limit: usize,
) -> Poll<io::Result<()>> {
    if buf.remaining() <= limit {
        return Pin::new(stream).poll_read(cx, buf);
    }
    pin!(stream.read_buf(&mut buf.limit(limit))).poll(cx).map_ok(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_grow_with_proof_and_shrink_after_a_long_wait() {
        let unproven = Pace::default().passed(PROOF - 1);
        let proven = unproven.passed(1);
        let paces = [unproven, proven, proven.waited(SLOW), proven.waited(2 * SLOW)];
        assert_eq!(paces.map(Pace::piece), [SMALL_PIECE, LARGE_PIECE, LARGE_PIECE, SMALL_PIECE]);
    }
}
