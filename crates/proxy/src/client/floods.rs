//! Flood protection: closes connections that send rapid reset, PING or SETTINGS floods (RFC 9113
//! section 10.5). HTTP/3 has the same budget.
//!
//! h2 bounds the memory that such a client can take, but would acknowledge pings and cancel
//! requests for ever. Here each of those costs credit, which time and real traffic earn back.

use std::cell::Cell;
use std::io;
use std::time::{Duration, Instant};

const PREFACE: usize = 24;
const FRAME_HEADER: usize = 9;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;

/// The most credit that a connection can hold. A control or empty frame costs one unit, and each
/// millisecond earns one.
const MAX_BUDGET: i64 = 10_000;
/// The credit that a quickly cancelled request costs, and that an answered request earns.
const REQUEST: i64 = 20;
/// A request that is cancelled within this time counts as a rapid reset. A later cancellation is
/// free, since it may be the client's timeout.
const AT_ONCE: Duration = Duration::from_secs(1);
/// The credit that each piece of a response's body earns, since a client may reply with a ping and
/// window updates. Larger pieces earn one more for each [`BYTES_PER_UPDATE`].
const PIECE: i64 = 4;
const BYTES_PER_UPDATE: usize = 512;

/// One connection's remaining credit.
pub(super) struct FloodBudget(Cell<i64>);

impl FloodBudget {
    pub(super) fn new() -> Self {
        Self(Cell::new(MAX_BUDGET))
    }

    pub(super) fn note_request(&self, was_answered: bool, lasted: impl FnOnce() -> Duration) {
        if was_answered {
            self.add(REQUEST);
        } else if lasted() < AT_ONCE {
            self.add(-REQUEST);
        }
    }

    pub(super) fn note_piece(&self, length: usize) {
        self.add(PIECE + i64::try_from(length / BYTES_PER_UPDATE).unwrap_or(0));
    }

    /// Takes `cost`, and says whether any credit is left, with what the time since `earned_until`
    /// has earned.
    pub(super) fn spend(&self, cost: i64, earned_until: &mut Instant) -> bool {
        self.0.update(|budget| budget.saturating_sub(cost));
        if self.0.get() < 0 {
            let now = Instant::now();
            let rested = now - std::mem::replace(earned_until, now);
            self.add(i64::try_from(rested.as_millis()).unwrap_or(MAX_BUDGET));
        }
        self.0.get() >= 0
    }

    fn add(&self, more: i64) {
        self.0.update(|budget| budget.saturating_add(more).min(MAX_BUDGET));
    }
}

/// Tracks the frames that a client sends. It reads only their headers, and validates nothing.
pub(super) struct FrameMeter {
    /// Bytes until the next header.
    skipped: usize,
    header: [u8; FRAME_HEADER],
    filled: usize,
    earned_until: Instant,
    /// The bytes of the acknowledgements that are due.
    owed: usize,
}

impl FrameMeter {
    pub(super) fn new() -> Self {
        let (header, earned_until) = ([0; FRAME_HEADER], Instant::now());
        Self { skipped: PREFACE, header, filled: 0, earned_until, owed: 0 }
    }

    /// Fails once the credit is spent.
    pub(super) fn read(&mut self, mut bytes: &[u8], budget: &FloodBudget) -> io::Result<()> {
        while let Some(rest) = bytes.get(self.skipped..) {
            self.skipped = 0;
            let room = self.header.get_mut(self.filled..).unwrap_or_default();
            let count = room.iter_mut().zip(rest).map(|(place, &byte)| *place = byte).count();
            (bytes, self.filled) = (rest.get(count..).unwrap_or_default(), self.filled + count);
            if self.filled < FRAME_HEADER {
                break;
            }
            self.begin_frame(budget)?;
        }
        self.skipped -= bytes.len();
        Ok(())
    }

    /// How many of `count` written bytes are not PING or SETTINGS acknowledgements.
    pub(super) fn beyond_acks(&mut self, count: usize) -> usize {
        let acks = self.owed.min(count);
        self.owed -= acks;
        count - acks
    }

    fn begin_frame(&mut self, budget: &FloodBudget) -> io::Result<()> {
        let [high, middle, low, kind, flags, ..] = self.header;
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        (self.skipped, self.filled) = (length, 0);
        let cost = match kind {
            // h2 has limits of its own on small and padded DATA, and on the frames of one head.
            DATA if length > 0 || flags & END_STREAM != 0 => 0,
            HEADERS | CONTINUATION => 0,
            _ => 1,
        };
        match kind {
            PING if flags & ACK == 0 => self.owed += FRAME_HEADER + length,
            SETTINGS if flags & ACK == 0 => self.owed += FRAME_HEADER,
            _ => {}
        }
        let has_credit = budget.spend(cost, &mut self.earned_until);
        if has_credit { Ok(()) } else { Err(io::Error::other("an HTTP/2 flood")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, length: u16) -> Vec<u8> {
        let [high, low] = length.to_be_bytes();
        [&[0, high, low, kind, 0, 0, 0, 0, 1][..], &vec![PING; length.into()]].concat()
    }

    #[test]
    fn frames_are_counted_wherever_the_reads_end() {
        let frames = [(SETTINGS, 0), (HEADERS, 9), (DATA, 300), (PING, 8), (DATA, 0), (DATA, 1)];
        let bytes = [vec![PING; PREFACE], frames.map(|(kind, size)| frame(kind, size)).concat()];
        for cut in 1..400 {
            let (mut meter, budget) = (FrameMeter::new(), FloodBudget::new());
            bytes.concat().chunks(cut).for_each(|piece| meter.read(piece, &budget).unwrap());
            assert_eq!((MAX_BUDGET - budget.0.get(), meter.beyond_acks(100)), (3, 74), "{cut}");
        }
    }

    #[test]
    fn pings_that_follow_pieces_never_spend_the_credit_and_others_do() {
        let (mut meter, budget, ping) = (FrameMeter::new(), FloodBudget::new(), frame(PING, 8));
        meter.read(&[0; PREFACE], &budget).unwrap();
        for _ in 0..MAX_BUDGET {
            budget.note_piece(1);
            meter.read(&ping.repeat(3), &budget).unwrap();
        }
        assert!(meter.read(&ping.repeat(200_000), &budget).is_err());
    }
}
