//! The rules for pseudo-headers (RFC 9114 section 4.3). h3 would take the last of several, wherever
//! it stands, and ignore those that a request cannot have. It does not tell what it has seen, so
//! the names are read here from the encoded fields (RFC 9204 section 4.5).

use bytes::Buf;

/// The pseudo-headers of a request, each also in Huffman's code (RFC 7541 appendix B).
const NAMES: [(&[u8], &[u8]); 4] = [
    (b":authority", b"\xb8\x3b\x53\x39\xec\x32\x7d\x7f"),
    (b":path", b"\xb9\x58\xd3\x3f"),
    (b":method", b"\xb9\x49\x53\x39\xe4"),
    (b":scheme", b"\xb8\x82\x4e\x5a\x4b"),
];
/// The seven bits of `:` in that code.
const COLON: u8 = 0b101_1100;

enum Field {
    Regular,
    /// With its position in [`NAMES`].
    Pseudo(usize),
    /// Another pseudo-header, or an empty one.
    Forbidden,
}

/// Whether a field section has its pseudo-headers first and once each, or none if it `is_trailers`.
/// What cannot be decoded is left for h3 to refuse.
pub(super) fn are_valid(mut section: &[u8], is_trailers: bool) -> bool {
    let section = &mut section;
    if integer(section, 8).and_then(|_| integer(section, 7)).is_none() {
        return true;
    }
    let mut may_come = [!is_trailers; NAMES.len()];
    std::iter::from_fn(|| field(section)).all(|field| match field {
        Field::Regular => {
            may_come.fill(false);
            true
        }
        Field::Pseudo(name) => may_come.get_mut(name).is_some_and(std::mem::take),
        Field::Forbidden => false,
    })
}

/// Takes one field line. No dynamic table is offered, so one that refers to it is `None`.
fn field(section: &mut &[u8]) -> Option<Field> {
    let name = match section.first()? >> 4 {
        0b1100..=0b1111 => return integer(section, 6).map(in_static_table),
        0b0101 | 0b0111 => in_static_table(integer(section, 4)?),
        0b0010 | 0b0011 => by_name(string(section, 3)?),
        _ => return None,
    };
    let (value, _) = string(section, 7)?;
    Some(if value.is_empty() && !matches!(name, Field::Regular) { Field::Forbidden } else { name })
}

/// By RFC 9204 appendix A.
fn in_static_table(index: usize) -> Field {
    match index {
        0 | 1 => Field::Pseudo(index),
        15..=21 => Field::Pseudo(2),
        22 | 23 => Field::Pseudo(3),
        24..=28 | 63..=71 => Field::Forbidden,
        _ => Field::Regular,
    }
}

fn by_name((name, is_coded): (&[u8], bool)) -> Field {
    let is_colon = |&first: &u8| if is_coded { first >> 1 == COLON } else { first == b':' };
    if !name.first().is_some_and(is_colon) {
        return Field::Regular;
    }
    let known =
        NAMES.iter().position(|&(plain, coded)| name == if is_coded { coded } else { plain });
    known.map_or(Field::Forbidden, Field::Pseudo)
}

/// Takes a string whose length starts in the last `bits` of a byte, and says if it is Huffman-coded.
fn string<'a>(section: &mut &'a [u8], bits: u32) -> Option<(&'a [u8], bool)> {
    let is_coded = (section.first()? >> bits) & 1 == 1;
    let length = integer(section, bits)?;
    Some((section.split_off(..length)?, is_coded))
}

/// Takes an integer that starts in the last `bits` of a byte (RFC 7541 section 5.1).
fn integer(section: &mut &[u8], bits: u32) -> Option<usize> {
    let most = (1 << bits) - 1;
    let mut value = usize::from(section.try_get_u8().ok()?) & most;
    if value < most {
        return Some(value);
    }
    for shift in (0..usize::BITS).step_by(7) {
        let byte = section.try_get_u8().ok()?;
        value = value.saturating_add(usize::from(byte & 0x7f) << shift);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const GET: &[u8] = b"\xd1";
    const STATUS_100: &[u8] = b"\xff\x00";
    const PATH: &[u8] = b"\x51\x02/a";
    const LITERAL_PATH: &[u8] = b"\x25:path\x01/";
    const CODED_PATH: &[u8] = b"\x2c\xb9\x58\xd3\x3f\x01/";
    const CODED_STATUS: &[u8] = b"\x2d\xb8\x84\x8d\x36\xa3\x011";

    #[test]
    fn each_comes_once_and_first_however_it_is_encoded() {
        let check = |fields: &[&[u8]], is_trailers| {
            are_valid(&[&[0, 0][..], &fields.concat()].concat(), is_trailers)
        };
        let long = &[&b"\x21x\x7f\x01"[..], &[0xd1; 128]].concat()[..];
        for path in [PATH, LITERAL_PATH, CODED_PATH] {
            assert!(check(&[GET, path, long, long], false), "{path:?}");
            assert!(!check(&[PATH, GET, path], false), "{path:?}");
            assert!(!check(&[GET, long, path], false), "{path:?}");
            assert!(!check(&[path], true), "{path:?}");
        }
        for forbidden in [STATUS_100, CODED_STATUS, b"\x22:a\x01b", b"\x51\x00"] {
            assert!(!check(&[GET, forbidden], false), "{forbidden:?}");
        }
        assert!(check(&[long], true));
    }
}
