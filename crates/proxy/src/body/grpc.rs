//! The bodies of the gRPC calls that the proxy makes itself. Each is one uncompressed message.

use prost::Message;

/// The length of what precedes a message: a flag for compression, and four bytes of length.
const PREFIX: usize = 5;

/// `None` if the message is too long for its prefix.
pub(crate) fn encode(message: &impl Message) -> Option<Vec<u8>> {
    let message = message.encode_to_vec();
    let length = u32::try_from(message.len()).ok()?.to_be_bytes();
    Some([&[0][..], &length, &message].concat())
}

pub(crate) fn decode<M: Message + Default>(body: &[u8]) -> Option<M> {
    M::decode(body.get(PREFIX..)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_follows_its_flag_and_length() {
        let body = encode(&7_u32).unwrap();
        assert_eq!(body, [0, 0, 0, 0, 2, 8, 7]);
        assert_eq!(decode::<u32>(&body), Some(7));
    }
}
