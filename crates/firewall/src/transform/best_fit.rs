//! The "best fit" of code page 20127: the ASCII character that Windows takes for a similar one.

use std::sync::LazyLock;

use foldhash::HashMap;

/// Each is an ASCII character, and those that become it. The full-width forms need no table.
#[rustfmt::skip]
const SIMILAR: &[&str] = &[
    " \u{a0}\u{2000}\u{2001}\u{2002}\u{2003}\u{2004}\u{2005}\u{2006}", "!¡",
    "\"ʺ\u{30e}“”„", "$¤", "'ʹʼˈ‘’′", ",¸‚", "-\u{ad}‐‑–—", ".·•…。｡", "1¹", "2²", "3³",
    "<«‹", ">»›", "AÀÁÂÃÄÅÆĀĂĄǍǞ", "C©ÇĆĈĊČ", "DÐĎĐƉ", "EÈÉÊËĒĔĖĘĚ", "FƑ", "GĜĞĠĢǤǦ",
    "HĤĦ", "IÌÍÎÏĨĪĬĮİƗǏ", "JĴ", "KĶǨ", "LĹĻĽŁ", "NÑŃŅŇ", "OÒÓÔÕÖØŌŎŐŒƟƠǑǪǬ", "R®ŔŖŘ",
    "SŚŜŞŠ", "TŢŤŦƮ™", "UÙÚÛÜŨŪŬŮŰŲƯǓǕǗǙǛ", "WŴ", "Y¥ÝŶŸ", "ZŹŻŽ", "^˄ˆ\u{302}",
    "_ˍ\u{331}\u{332}", "`ˋ\u{300}‵", "aªàáâãäåæāăąǎǟ", "bƀ", "c¢çćĉċč", "dďđ",
    "eèéêëēĕėęě", "fƒ", "gĝğġģǥǧɡ", "hĥħ", "iìíîïĩīĭįıǐ", "jĵǰ", "kķǩ", "lĺļľłƚ", "nñńņň",
    "oºòóôõöøōŏőœơǒǫǭ", "rŕŗř", "sśŝşš", "tţťŧƫ", "uùúûüũūŭůűųưǔǖǘǚǜ", "wŵ", "yýÿŷ",
    "zżžƶ", "|¦", "~˜\u{303}",
];

pub(super) fn ascii(code: i64) -> Option<u8> {
    static BY_CODE: LazyLock<HashMap<i64, u8>> = LazyLock::new(|| {
        let codes = |group: &&'static str| group.chars().map(|it| i64::from(u32::from(it))).skip(1);
        let pairs = |group| codes(group).zip(group.bytes().take(1).cycle());
        SIMILAR.iter().flat_map(pairs).collect()
    });
    BY_CODE.get(&code).copied()
}
