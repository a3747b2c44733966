#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| hawsepipe_firewall::properties::bodies(bytes));
