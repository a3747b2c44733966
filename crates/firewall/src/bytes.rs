//! Small tools for byte strings.

use std::fmt::Write;
use std::ops::{BitOr, RangeInclusive};
use std::sync::LazyLock;

/// The bytes that occur in a text. All bytes from 127 up count as one.
///
/// Comparing two sets tells, without reading the text again, that a transformation would change
/// nothing or that a pattern cannot match.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct ByteSet(u128);

impl ByteSet {
    pub(crate) const ALL: Self = Self(u128::MAX);

    pub(crate) const fn of(mut bytes: &[u8]) -> Self {
        let mut bits = 0;
        while let [byte, rest @ ..] = bytes {
            bits |= 1 << if *byte > 127 { 127 } else { *byte };
            bytes = rest;
        }
        Self(bits)
    }

    /// The same as [`Self::of`], in less than half the time.
    pub(crate) fn of_value(bytes: &[u8]) -> Self {
        static BITS: LazyLock<[u128; 256]> =
            LazyLock::new(|| std::array::from_fn(|byte| 1 << byte.min(127)));
        let bits = &*BITS;
        Self(bytes.iter().filter_map(|byte| bits.get(usize::from(*byte))).fold(0, BitOr::bitor))
    }

    pub(crate) const fn range(range: RangeInclusive<u8>) -> Self {
        let (first, last) = (Self::of(&[*range.start()]).0, Self::of(&[*range.end()]).0);
        Self((last - first) | last)
    }

    pub(crate) const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Its bytes, with 127 for all from there up.
    pub(crate) fn members(self) -> impl Iterator<Item = usize> {
        #[expect(clippy::cast_possible_truncation, reason = "it splits the set in halves")]
        let [low, high] = [self.0 as u64, (self.0 >> 64) as u64];
        set_bits(low).chain(set_bits(high).map(|bit| bit + 64))
    }

    pub(crate) fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// How many of its bytes are in `other` too.
    pub(crate) fn count_in(self, other: Self) -> u32 {
        (self.0 & other.0).count_ones()
    }

    pub(crate) fn is_subset(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }
}

impl BitOr for ByteSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.union(other)
    }
}

/// The positions of the bits that are set.
#[inline]
pub(crate) fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}

/// C's `isspace`, which unlike Rust's includes the vertical tab.
pub(crate) fn is_space(byte: u8) -> bool {
    byte == b' ' || (b'\t'..=b'\r').contains(&byte)
}

pub(crate) fn trim_start(bytes: &[u8]) -> &[u8] {
    split_while(bytes, usize::MAX, is_space).1
}

pub(crate) fn trim_end(mut bytes: &[u8]) -> &[u8] {
    while let [rest @ .., last] = bytes
        && is_space(*last)
    {
        bytes = rest;
    }
    bytes
}

/// The longest start of at most `most` bytes that all pass `test`, and the rest.
pub(crate) fn split_while(bytes: &[u8], most: usize, test: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().take(most).take_while(|byte| test(**byte)).count())
}

/// What comes before and after the first `separator`. Without one, all comes before.
pub(crate) fn split_once(bytes: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let (before, rest) = bytes.split_at(memchr::memchr(separator, bytes).unwrap_or(bytes.len()));
    (before, rest.get(1..).unwrap_or_default())
}

pub(crate) fn starts_with_ignoring_case(bytes: &[u8], start: &str) -> bool {
    bytes.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
}

/// The first `most` bytes.
pub(crate) fn cut(bytes: &[u8], most: usize) -> &[u8] {
    bytes.get(..most).unwrap_or(bytes)
}

/// The value of `digits`, which stops growing at `i64::MAX`. `None` if one is not a digit.
pub(crate) fn digits_value(digits: &[u8], radix: u32) -> Option<i64> {
    digits.iter().try_fold(0_i64, |sum, digit| {
        let digit = char::from(*digit).to_digit(radix)?;
        Some(sum.saturating_mul(radix.into()).saturating_add(digit.into()))
    })
}

/// The lowest byte of [`digits_value`].
pub(crate) fn low_byte(digits: &[u8], radix: u32) -> Option<u8> {
    digits_value(digits, radix).map(|value| value.to_le_bytes()[0])
}

/// C's `atoll`: the number that `text` starts with, or zero.
pub(crate) fn number(text: &[u8]) -> i64 {
    let (sign, rest) = match trim_start(text) {
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] | rest => (1, rest),
    };
    let (digits, _) = split_while(rest, usize::MAX, |byte| byte.is_ascii_digit());
    sign * digits_value(digits, 10).unwrap_or(0)
}

/// `bytes` as printable ASCII without double quotes. Any other byte becomes `\xHH`.
pub(crate) fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        if (b' '..=b'~').contains(&byte) && byte != b'"' {
            text.push(byte.into());
        } else {
            _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// The entry of `table` that is called `name`, in any letter case.
pub(crate) fn named<T: Copy>(table: &[(&'static str, T)], name: &str) -> Option<(&'static str, T)> {
    table.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).copied()
}
