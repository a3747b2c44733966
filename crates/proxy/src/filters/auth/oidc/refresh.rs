//! Refreshing a session: when its tokens have expired, and at an interval, to learn whether the
//! provider still stands by it.
//!
//! A rotated refresh token works only once, and a page's requests arrive together with the same
//! cookie. So each token is sent once at a time, and its outcome is kept for those that follow.

use std::hash::RandomState;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use hawsepipe_routing::cache;
use lru::LruCache;

use super::Flow;
use super::session::Session;
use super::tokens::{Grant, NoTokens};
use crate::counters::Counter;
use crate::filters::auth::provider::ProviderFailure;
use crate::system::{lock, tasks};

const MAX_KEPT: usize = 1024;
/// How long new tokens, or the provider's refusal, answer for an old refresh token.
const KEPT_FOR: Duration = Duration::from_mins(1);
/// How long a failed refresh is not tried again.
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(1);
/// The longer pause for a session whose tokens are still valid, so that few of its requests wait
/// for a provider that is down.
const HARMLESS_FAILURE_KEPT_FOR: Duration = Duration::from_secs(30);

/// `None` if the user has to sign in again.
type Outcome = Result<Option<Arc<Session>>, ProviderFailure>;
/// The latest outcome for one refresh token, and when it came. It is locked while a refresh runs.
type Latest = Arc<tokio::sync::Mutex<Option<(Outcome, Instant)>>>;

static REFRESHES: LazyLock<Mutex<LruCache<[u8; 32], Latest, RandomState>>> =
    LazyLock::new(|| Mutex::new(cache::lru(MAX_KEPT)));

impl Flow {
    pub(super) async fn refresh(&self, session: &Session) -> Outcome {
        let Some(token) = session.refresh_token.clone() else { return Ok(None) };
        let key = self.jar.derive("refresh", [&*session.id, &token].join("\n").as_bytes());
        let latest = Arc::clone(lock(&REFRESHES).get_or_insert(key, Latest::default));
        let mut turn = Arc::clone(&latest).lock_owned().await;
        if let Some((outcome, since)) = &*turn
            && since.elapsed() < self.life_of(outcome, session)
        {
            return outcome.clone();
        }
        // In a task of its own, so that the new tokens are not lost if this client leaves.
        let (flow, session) = (self.clone(), session.clone());
        *turn = None;
        tasks::spawn(async move {
            let outcome = match flow.redeem(Grant::Refresh { token: &token, of: &session }).await {
                Ok(fresh) => {
                    flow.client.worker.counters.add(Counter::SessionRefreshes, 1);
                    Ok(Some(Arc::new(fresh)))
                }
                Err(NoTokens::Failed(failure)) => Err(failure),
                Err(NoTokens::Refused(cause) | NoTokens::Invalid(cause)) => {
                    tracing::debug!("an OIDC session cannot be refreshed: {cause}");
                    Ok(None)
                }
            };
            *turn = Some((outcome, Instant::now()));
        });
        latest.lock().await.as_ref().map_or(Ok(None), |(outcome, _)| outcome.clone())
    }

    /// How long `outcome` answers for `session`.
    fn life_of(&self, outcome: &Outcome, session: &Session) -> Duration {
        match outcome {
            Ok(Some(fresh)) if self.lacks_tokens(fresh) => Duration::ZERO,
            Ok(Some(_)) => KEPT_FOR.min(self.guard.cookie.refresh_interval),
            Ok(None) => KEPT_FOR,
            Err(_) if self.lacks_tokens(session) => FAILURE_KEPT_FOR,
            Err(_) => HARMLESS_FAILURE_KEPT_FOR,
        }
    }
}
