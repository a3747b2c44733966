//! Digest authentication with MD5, by RFC 2617, with the limits of nginx's module.

use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use hawsepipe_routing::backend::md5_hex;
use hawsepipe_routing::cache;
use hawsepipe_routing::filters::Password;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::template::Variable;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, StatusCode};
use lru::LruCache;

use super::{Passage, hashes, quoted};
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;
use crate::system::{lock, random};

const UNUSED_LIFE: Duration = Duration::from_mins(1);
const USED_LIFE: Duration = Duration::from_secs(10);
/// A nonce's count stays below this.
const USES: u32 = 20;
const MAX_FAILURES: u32 = 5;
const LOCKOUT: Duration = Duration::from_mins(5);

/// All workers share this state, since a client's next request may reach any of them.
static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

/// The most nonces, and the most failing clients, that are remembered.
const REMEMBERED: usize = 65_536;

struct State {
    /// When each nonce expires, and a bit for each count that it has been used with.
    nonces: LruCache<u64, (Instant, u32), RandomState>,
    /// The failures of one address at one realm, and the time of the last.
    failures: LruCache<u64, (u32, Instant), RandomState>,
    hasher: RandomState,
}

impl Default for State {
    fn default() -> Self {
        Self {
            nonces: cache::lru(REMEMBERED),
            failures: cache::lru(REMEMBERED),
            hasher: RandomState::new(),
        }
    }
}

pub(crate) fn check(exchange: &mut Exchange, auth: &Password) -> Result<Passage, Answer> {
    let now = Instant::now();
    let header = exchange.head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let Some(fields) = header.and_then(parse) else { return Err(challenge(auth, false, now)) };
    let proof = prove(&fields, exchange, auth);
    let outcome = {
        let mut state = lock(&STATE);
        let client = state.hasher.hash_one((
            exchange.client.address,
            exchange.value(&Variable::Namespace),
            &auth.realm,
        ));
        let recent = state.failures.get(&client).filter(|(_, last)| now - *last < LOCKOUT);
        match (recent.map_or(0, |(count, _)| *count), proof) {
            (MAX_FAILURES.., _) => Err(false),
            (failures, None) => {
                state.failures.put(client, (failures + 1, now));
                Err(false)
            }
            (_, Some(proof)) => {
                state.failures.put(client, (0, now));
                state.spend(proof.nonce, proof.count, now).then_some(proof.info).ok_or(true)
            }
        }
    };
    let info = outcome.map_err(|is_stale| challenge(auth, is_stale, now))?;
    exchange.decisions.for_client.extend(
        info.parse().ok().map(|info| (HeaderName::from_static("authentication-info"), info)),
    );
    Ok(Passage::Granted)
}

impl State {
    fn spend(&mut self, nonce: u64, count: u32, now: Instant) -> bool {
        let Some((end, used)) = self.nonces.get_mut(&nonce) else { return false };
        if now >= *end || count >= USES || *used & 1 << count != 0 {
            return false;
        }
        if *used == 0 {
            *end = now + USED_LIFE;
        }
        *used |= 1 << count;
        true
    }
}

/// The nonce and count of valid credentials, and the `Authentication-Info` value to send back.
struct Proof {
    nonce: u64,
    count: u32,
    info: String,
}

fn prove(fields: &[(&str, String)], exchange: &Exchange, auth: &Password) -> Option<Proof> {
    let field = |wanted: &str| {
        fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| &**value)
    };
    let (uri, nonce, count, cnonce) =
        (field("uri")?, field("nonce")?, field("nc")?, field("cnonce")?);
    let secret = auth.users.digest(field("username")?.as_bytes(), &auth.realm)?;
    let sign = |method: &str| {
        md5_hex(&format!(
            "{secret}:{nonce}:{count}:{cnonce}:auth:{}",
            md5_hex(&format!("{method}:{uri}"))
        ))
    };
    let is_right =
        hashes::same(sign(exchange.head.method.as_str()).as_bytes(), field("response")?.as_bytes());
    (is_right && uri.as_bytes() == exchange.value(&Variable::RawRequestUri)).then(|| Proof {
        nonce: u64::from_str_radix(nonce, 16).unwrap_or_default(),
        count: u32::from_str_radix(count, 16).unwrap_or(USES),
        info: format!(
            r#"qop="auth", rspauth="{}", cnonce="{}", nc={count}"#,
            sign(""),
            quoted(cnonce)
        ),
    })
}

fn challenge(auth: &Password, is_stale: bool, now: Instant) -> Answer {
    let nonce = u64::from_be_bytes(random::bytes());
    lock(&STATE).nonces.put(nonce, (now + UNUSED_LIFE, 0));
    let (realm, stale) = (quoted(&auth.realm), if is_stale { r#", stale="true""# } else { "" });
    let text = format!(
        r#"Digest algorithm="MD5", qop="auth", realm="{realm}", nonce="{nonce:016x}"{stale}"#
    );
    Answer::new(StatusCode::UNAUTHORIZED, Reason::Password)
        .with(WWW_AUTHENTICATE, text.parse().unwrap_or(HeaderValue::from_static("Digest")))
}

/// The parameters of `Digest name=token, name="quoted", ...`.
pub(crate) fn parse(header: &str) -> Option<Vec<(&str, String)>> {
    let (_, mut rest) =
        header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("digest"))?;
    let mut fields = Vec::new();
    while let Some((name, after)) = rest.split_once('=') {
        let mut characters = after.trim_start().chars();
        let mut value = String::new();
        if characters.as_str().starts_with('"') {
            characters.next();
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => value.push(characters.next()?),
                    other => value.push(other),
                }
            }
        } else {
            value.extend(characters.by_ref().take_while(|&c| c != ',' && c != ' '));
        }
        fields.push((name.trim_matches([' ', ',']), value));
        rest = characters.as_str();
    }
    Some(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nonce_takes_each_count_once_and_ends_soon_after_its_first_use() {
        let (mut state, start) = (State::default(), Instant::now());
        state.nonces.put(7, (start + UNUSED_LIFE, 0));
        let uses = [(7, 2, 50), (7, 2, 50), (7, 1, 59), (7, 20, 59), (8, 3, 59), (7, 3, 60)];
        let spent = uses.map(|(nonce, count, seconds)| {
            state.spend(nonce, count, start + Duration::from_secs(seconds))
        });
        assert_eq!(spent, [true, false, true, false, false, false]);
    }

    #[test]
    fn quoted_values_may_hold_commas_and_quotes() {
        let fields = parse(r#"digest uri="/a,b=c", nc=00000001,username="a\"b""#).unwrap();
        assert_eq!(
            fields,
            [("uri", "/a,b=c".into()), ("nc", "00000001".into()), ("username", "a\"b".into())]
        );
    }
}
