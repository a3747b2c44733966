//! Digests as text.

use std::fmt::Write;

use md5::{Digest, Md5};

/// Bytes in lower-case hex.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut hex, byte| {
        _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// An MD5 in lower-case hex.
pub fn md5_hex(text: &str) -> String {
    hex(&Md5::digest(text))
}
