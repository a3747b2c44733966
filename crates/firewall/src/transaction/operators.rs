//! Applying an operator to one value.

use std::net::IpAddr;
use std::panic::catch_unwind;
use std::sync::{Arc, Mutex, PoisonError};

use libinjectionrs::{SqliFlags, SqliState};
use maxminddb::PathElement;
use memchr::memmem;

use super::{Scope, State};
use crate::budget::{Budget, Failure};
use crate::bytes::{ByteSet, cut, number};
use crate::pattern::{Pattern, Trust};
use crate::rule::operator::{Operator, Plain, Test, XSS_MARKS};
use crate::rule::target::Key;
use crate::rule::variable::List;
use crate::transform::decode::has_bad_percent;
use crate::values::Id;

const PANICKED: Failure = Failure::Operator("libinjection failed on a value");

impl State {
    /// Whether `value` passes the operator's test, before any negation. `argument` is the
    /// operator's, if that has macros. With `captures`, what matched goes into `TX:0` and up.
    #[inline]
    pub(super) fn test(
        &mut self,
        operator: &Operator,
        (value, argument): (Id, Option<Id>),
        captures: bool,
        scope: Scope<'_>,
    ) -> Result<bool, Failure> {
        let (text, bytes) = self.values.with_bytes(value);
        let argument =
            argument.map_or(operator.argument.written.as_bytes(), |id| self.values.get(id));
        let expanded;
        let pattern = match &operator.test {
            Test::Pattern(pattern) => &**pattern,
            Test::Expanded(latest) => {
                expanded = compiled(argument, latest, &mut self.budget)?;
                &*expanded
            }
            Test::Phrases(phrases) if !phrases.needs.are_met(text.len(), bytes) => {
                return Ok(false);
            }
            Test::Phrases(phrases) => {
                self.budget.spend(20 + 5 * text.len())?;
                let found = phrases.searcher.find(text);
                if let Some(phrase) = found.filter(|_| captures).and_then(|it| text.get(it.range()))
                {
                    self.capture(0, &phrase.to_ascii_lowercase());
                }
                return Ok(found.is_some());
            }
            Test::Addresses(ranges) => {
                self.budget.spend(50)?;
                let Some(address) = address(text) else { return Ok(false) };
                // The ranges are sorted, and do not overlap.
                let after = ranges.partition_point(|range| range.broadcast() < address);
                return Ok(ranges.get(after).is_some_and(|range| range.contains(&address)));
            }
            Test::ByteOutside(allowed) => {
                self.budget.spend(text.len())?;
                return Ok(text.iter().any(|byte| allowed.get(usize::from(*byte)) == Some(&false)));
            }
            Test::Plain(Plain::GeoLookup) => return self.locate(address(text), scope),
            Test::Plain(detector @ (Plain::SqlInjection | Plain::Xss)) => {
                let detect = if *detector == Plain::Xss { xss } else { sql_injection };
                let found = detect(text, bytes, &mut self.budget)?;
                if let Some(found) = found.as_ref().filter(|_| captures) {
                    self.capture(0, found);
                }
                return Ok(found.is_some());
            }
            Test::Plain(plain) => {
                self.budget.spend(10 + text.len() + argument.len())?;
                return test_plain(*plain, text, argument);
            }
        };
        let is_match = pattern.is_match(text, bytes, &mut self.budget)?;
        if is_match && captures {
            for (group, range) in pattern.groups(text, &mut self.budget)?.into_iter().enumerate() {
                if let Some(part) = range.and_then(|range| self.values.get(value).get(range)) {
                    self.values.check(part.len())?;
                    self.capture(group, &Vec::from(part));
                }
            }
        }
        Ok(is_match)
    }

    fn capture(&mut self, group: usize, text: &[u8]) {
        let (key, value) =
            (Key::new(itoa::Buffer::new().format(group).as_bytes()), self.values.add(text));
        self.tx.set(&key, Some(value), &mut self.values);
    }

    /// Fills `GEO`, and says whether the database knows `address`.
    fn locate(&mut self, address: Option<IpAddr>, scope: Scope<'_>) -> Result<bool, Failure> {
        const FIELDS: [(&str, &[&str]); 7] = [
            ("COUNTRY_CODE", &["country", "iso_code"]),
            ("COUNTRY_NAME", &["country", "names", "en"]),
            ("COUNTRY_CONTINENT", &["continent", "names", "en"]),
            ("CITY", &["city", "names", "en"]),
            ("POSTAL_CODE", &["postal", "code"]),
            ("LATITUDE", &["location", "latitude"]),
            ("LONGITUDE", &["location", "longitude"]),
        ];
        self.budget.spend(10_000)?;
        let database = scope.firewall.geo_database.as_ref();
        let database = database.ok_or(Failure::Operator("@geoLookup needs SecGeoLookupDb"))?;
        self.lists.get_mut(List::Geo as usize).into_iter().for_each(Vec::clear);
        let Some(record) = address.and_then(|address| database.lookup(address).ok()) else {
            return Ok(false);
        };
        for (name, path) in FIELDS {
            let path: Vec<_> = path.iter().map(|key| PathElement::Key(key)).collect();
            let text = record.decode_path::<String>(&path).ok().flatten();
            let degrees = || Some(format!("{:.6}", record.decode_path::<f64>(&path).ok()??));
            if let Some(text) = text.or_else(degrees) {
                self.add(List::Geo, name.as_bytes(), text.as_bytes());
            }
        }
        Ok(record.has_data())
    }
}

fn address(text: &[u8]) -> Option<IpAddr> {
    Some(str::from_utf8(cut(text, 64)).ok()?.parse::<IpAddr>().ok()?.to_canonical())
}

/// The pattern that macros have expanded to. It is compiled again only if that has changed.
fn compiled(
    text: &[u8],
    latest: &Mutex<Option<(Vec<u8>, Arc<Pattern>)>>,
    budget: &mut Budget,
) -> Result<Arc<Pattern>, Failure> {
    let lock = || latest.lock().unwrap_or_else(PoisonError::into_inner);
    budget.spend(50 + text.len())?;
    if let Some((_, pattern)) = lock().as_ref().filter(|(known, _)| known == text) {
        return Ok(Arc::clone(pattern));
    }
    let pattern = Pattern::new(text, Trust::Untrusted);
    let pattern = Arc::new(pattern.or(Err(Failure::Operator("macros made an invalid pattern")))?);
    budget.spend(10 * pattern.size() + 1000 * text.len())?;
    *lock() = Some((text.to_vec(), Arc::clone(&pattern)));
    Ok(pattern)
}

fn test_plain(plain: Plain, text: &[u8], argument: &[u8]) -> Result<bool, Failure> {
    Ok(match plain {
        Plain::Always(outcome) => outcome,
        Plain::BadUrlEncoding => has_bad_percent(text),
        Plain::BadUtf8 => str::from_utf8(text).is_err(),
        Plain::BeginsWith => text.starts_with(argument),
        Plain::Compare(one, other) => [one, other].contains(&number(text).cmp(&number(argument))),
        Plain::Contains => memmem::find(text, argument).is_some(),
        Plain::ContainsWord => {
            let is_letter = |at: Option<usize>| {
                at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphabetic)
            };
            let stands_alone =
                |at: usize| !is_letter(at.checked_sub(1)) && !is_letter(Some(at + argument.len()));
            argument.is_empty() || memmem::find_iter(text, argument).any(stands_alone)
        }
        Plain::EndsWith => text.ends_with(argument),
        Plain::Equals => text == argument,
        Plain::Within => memmem::find(argument, text).is_some(),
        Plain::DnsBlockList | Plain::GeoLookup | Plain::SqlInjection | Plain::Xss => {
            return Err(Failure::Operator("@rbl is not supported"));
        }
    })
}

/// The fingerprint of `text`, if that is one of an SQL injection.
pub(crate) fn sql_injection(
    text: &[u8],
    bytes: ByteSet,
    budget: &mut Budget,
) -> Result<Option<Vec<u8>>, Failure> {
    const DIGITS: ByteSet = ByteSet::range(b'0'..=b'9');
    const WORD: ByteSet = ByteSet::of(b"_")
        .union(ByteSet::range(b'a'..=b'z'))
        .union(ByteSet::range(b'A'..=b'Z'))
        .union(DIGITS);
    // A single token is never an injection. No keyword starts with `json.`, so dots split no such name.
    let is_one_token = bytes.is_subset(DIGITS)
        || (bytes.is_subset(WORD) && text.first().is_some_and(u8::is_ascii_alphabetic))
        || (bytes.is_subset(WORD | const { ByteSet::of(b".") }) && text.starts_with(b"json."));
    if is_one_token {
        return Ok(None);
    }
    // The library reads a word again for each dot or backtick in it.
    let words = text.split(|byte| matches!(byte, b' ' | b'\n' | b',' | b'"' | b'/' | b'&' | b'|'));
    let rereading = words.map(|word| word.len() * memchr::memchr2_iter(b'.', b'`', word).count());
    budget.spend(2000 + 20 * text.len() + rereading.sum::<usize>())?;
    // The library's `detect_sqli` parses every value once more, for its fingerprint.
    let detect = || {
        let mut state = SqliState::new(text, SqliFlags::FLAG_NONE);
        state.detect().then(|| state.get_fingerprint().as_str().into())
    };
    // A value of many short tokens takes far longer than was charged so far.
    budget.time(500 * text.len(), || catch_unwind(detect))?.or(Err(PANICKED))
}

/// `text`, if it looks like cross-site scripting.
pub(crate) fn xss(
    text: &[u8],
    bytes: ByteSet,
    budget: &mut Budget,
) -> Result<Option<Vec<u8>>, Failure> {
    if !bytes.intersects(const { ByteSet::of(XSS_MARKS) }) {
        return Ok(None);
    }
    budget.spend(500 + 20 * text.len())?;
    let found =
        budget.time(100 * text.len(), || catch_unwind(|| libinjectionrs::detect_xss(text)))?;
    let found = found.or(Err(PANICKED))?;
    Ok(found.is_injection().then(|| text.to_vec()))
}
