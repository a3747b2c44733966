//! A session, and the cookies that hold it: compressed, encrypted, and split to fit browsers.

use std::hash::RandomState;
use std::io::Read;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use flate2::Compression;
use flate2::bufread::{DeflateDecoder, DeflateEncoder};
use hawsepipe_routing::credentials::PassedToken;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::token::Token;
use hawsepipe_routing::{cache, fields};
use http::StatusCode;
use lru::LruCache;
use serde::{Deserialize, Serialize};

use super::Flow;
use crate::exchange::Exchange;
use crate::exchange::answer::{Answer, Cause};
use crate::system::{lock, unix_time};

const PURPOSE: &str = "session";
/// Browsers keep 4,096 bytes of a cookie, with its name and, in some, its attributes.
const PIECE: usize = 3800;
const MAX_PIECES: usize = 16;
/// What a session leaves of the longest `Cookie` header for other cookies.
const SPARE: usize = 1024;
/// The most that a cookie may inflate to. A tenant has its own key, so it can seal anything.
const MAX_INFLATED: u64 = 256 * 1024;
const MAX_REMEMBERED: usize = 16_384;

/// The sessions that users have ended on this replica.
pub(super) static ENDED: Remembered = Remembered::new();
/// The sessions that providers have ended by a front-channel logout. Anyone can send one, so they
/// are kept apart, where they cannot push out those of [`ENDED`].
pub(super) static ENDED_BY_PROVIDER: Remembered = Remembered::new();

/// The latest of some digests, each with the time since 1970 at which it was added.
pub(super) struct Remembered(LazyLock<Mutex<LruCache<[u8; 32], Duration, RandomState>>>);

impl Remembered {
    pub(super) const fn new() -> Self {
        Self(LazyLock::new(|| Mutex::new(cache::lru(MAX_REMEMBERED))))
    }

    /// Says whether it is new.
    pub(super) fn add(&self, digest: [u8; 32]) -> bool {
        lock(&self.0).put(digest, unix_time()).is_none()
    }

    fn added_at(&self, digest: &[u8; 32]) -> Option<Duration> {
        lock(&self.0).get(digest).copied()
    }
}

/// Times count from 1970.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Session {
    /// It is random, and stays the same when the tokens are refreshed.
    pub(super) id: String,
    pub(super) began: Duration,
    /// When the provider last gave tokens for it.
    pub(super) refreshed: Duration,
    /// When the first of its tokens expires.
    pub(super) expires: Duration,
    pub(super) id_token: String,
    pub(super) access_token: String,
    /// The cookie holds the access token, since some backend is to get it. Routes that share a
    /// session may differ in that, and any of them may answer the callback or refresh the session.
    pub(super) keeps_access_token: bool,
    pub(super) refresh_token: Option<String>,
}

impl Session {
    /// The signature was checked when the token came from the provider.
    pub(super) fn id_token(&self) -> Option<Token> {
        Token::unverified(self.id_token.as_bytes()).ok()
    }
}

impl Flow {
    /// The request's session and its ID token, unless it has ended. Its tokens may have expired.
    pub(super) fn session(&self, exchange: &Exchange) -> Option<(Session, Token)> {
        let cookies = self.jar.own(&exchange.head.headers);
        let piece = |index| cookies.iter().find(|(it, _)| *it == suffix(index)).map(|it| it.1);
        // The count is in the first piece, since pieces of a longer session may be left over.
        let (count, first) = fields::split_once(piece(0)?, b'.')?;
        let count = str::from_utf8(count).ok()?.parse().ok().filter(|&it| it <= MAX_PIECES)?;
        let pieces = [Some(first)].into_iter().chain((1..count).map(piece));
        let packed = self.jar.open(PURPOSE, &pieces.collect::<Option<Vec<_>>>()?.concat())?;
        let mut json = Vec::new();
        DeflateDecoder::new(&packed[..]).take(MAX_INFLATED).read_to_end(&mut json).ok()?;
        let session: Session = serde_json::from_slice(&json).ok()?;
        let token = session.id_token()?;
        let at_provider = token.claims.text("iss").zip(token.claims.text("sid"));
        let has_ended = self.time_left(&session).is_zero()
            || ENDED.added_at(&self.digest(&session)).is_some()
            || at_provider.is_some_and(|(issuer, id)| {
                // A provider may give a later login the same id.
                let ended = ENDED_BY_PROVIDER.added_at(&self.digest_at_provider(issuer, id));
                ended.is_some_and(|ended| session.began <= ended)
            });
        (!has_ended).then_some((session, token))
    }

    /// Whether the session is to be refreshed before it admits a request.
    pub(super) fn is_due(&self, session: &Session) -> bool {
        let age = unix_time().saturating_sub(session.refreshed);
        self.lacks_tokens(session)
            || (session.refresh_token.is_some() && age >= self.guard.cookie.refresh_interval)
    }

    /// Whether its tokens have expired, or it has none of the kind that the backend is to get.
    pub(super) fn lacks_tokens(&self, session: &Session) -> bool {
        session.expires <= unix_time()
            || (self.passes_access_token() && session.access_token.is_empty())
    }

    /// Gives the client the session.
    pub(super) fn store(&self, exchange: &mut Exchange, session: &Session) -> Result<(), Answer> {
        let room = exchange.host.head_limits.max_line.saturating_sub(SPARE).min(MAX_PIECES * PIECE);
        let sealed = self.seal(session).filter(|sealed| sealed.len() <= room).ok_or_else(|| {
            // With such a cookie, the client would get 400 for every request until it expires.
            let cause = "its tokens are too large for large-client-header-buffers".to_owned();
            Answer::new(StatusCode::BAD_GATEWAY, Reason::ProviderFailed)
                .because(Cause::Other(cause))
        })?;
        let count = sealed.len().div_ceil(PIECE);
        for (index, piece) in
            sealed.as_bytes().chunks(PIECE).map(String::from_utf8_lossy).enumerate()
        {
            let value = if index == 0 { format!("{count}.{piece}").into() } else { piece };
            self.jar.set(exchange, &suffix(index), &value, self.time_left(session));
        }
        self.jar.delete(exchange, |it| (count..MAX_PIECES).any(|index| it == suffix(index)));
        Ok(())
    }

    fn seal(&self, session: &Session) -> Option<String> {
        let mut kept = session.clone();
        kept.keeps_access_token |= self.passes_access_token();
        if !kept.keeps_access_token {
            kept.access_token.clear();
        }
        let (json, mut packed) = (serde_json::to_vec(&kept).ok()?, Vec::new());
        DeflateEncoder::new(&json[..], Compression::default()).read_to_end(&mut packed).ok()?;
        self.jar.seal(PURPOSE, packed)
    }

    pub(super) fn passes_access_token(&self) -> bool {
        self.guard.passed_token == Some(PassedToken::Access)
    }

    fn time_left(&self, session: &Session) -> Duration {
        self.guard.cookie.life.saturating_sub(unix_time().saturating_sub(session.began))
    }

    pub(super) fn digest(&self, session: &Session) -> [u8; 32] {
        self.jar.derive("session id", session.id.as_bytes())
    }

    pub(super) fn digest_at_provider(&self, issuer: &str, id: &str) -> [u8; 32] {
        self.jar.derive("provider's session id", [issuer, id].join("\n").as_bytes())
    }
}

/// What the name of a session's cookie ends in.
fn suffix(index: usize) -> String {
    if index == 0 { String::new() } else { format!(".{index}") }
}
