//! A custom resource's status and `resourceVersion`, as the watch last saw them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::interned;

/// What precedes the time of a condition in JSON, and the length of such a time.
const TIME_KEY: &str = r#""lastTransitionTime":""#;
const TIME_LENGTH: usize = "2026-01-01T00:00:00Z".len();
/// It stands where a time was taken out. JSON text has it only in escaped form.
const GAP: char = '\0';
/// Longer statuses are rarely equal, and the interner would keep their old versions.
const MAX_SHARED: usize = 2048;

/// It is changed in place and always compares as equal, so that writing a status builds no table.
#[derive(Debug)]
pub(crate) struct Observed(Mutex<Stored>);

/// The statuses of most routes differ only in their times, so they share the rest.
#[derive(Debug, Clone, PartialEq)]
struct Stored {
    /// The status as JSON, with gaps.
    shared: Arc<str>,
    /// The version, and then what fills each gap, with a [`GAP`] between them.
    own: Box<str>,
}

impl Observed {
    pub(super) fn new(version: &str, status: Option<&Value>) -> Self {
        let text = status.map(Value::to_string).unwrap_or_default();
        let mut pieces = text.split(TIME_KEY);
        let mut shared = pieces.next().unwrap_or_default().to_owned();
        let mut own = version.replace(GAP, "");
        for piece in pieces {
            let (time, rest) = piece.split_at_checked(TIME_LENGTH).unwrap_or(("", piece));
            own.push(GAP);
            own.push_str(time);
            shared.push(GAP);
            shared.push_str(rest);
        }
        let shared =
            if shared.len() > MAX_SHARED { shared.into() } else { interned::text(&shared) };
        Self(Mutex::new(Stored { shared, own: own.as_str().into() }))
    }

    /// The version and the status.
    pub(crate) fn read(&self) -> (String, Value) {
        let Stored { shared, own } = &*self.lock();
        let (mut pieces, mut times) = (shared.split(GAP), own.split(GAP));
        let version = times.next().unwrap_or_default().to_owned();
        let mut text = pieces.next().unwrap_or_default().to_owned();
        text.extend(times.zip(pieces).flat_map(|(time, rest)| [TIME_KEY, time, rest]));
        (version, serde_json::from_str(&text).unwrap_or_default())
    }

    /// Whether `text` occurs in the status, outside its times.
    pub(crate) fn mentions(&self, text: &str) -> bool {
        self.lock().shared.contains(text)
    }

    /// Copies those of a later version, and returns whether they changed.
    pub(super) fn follow(&self, later: &Self) -> bool {
        let later = later.lock().clone();
        let mut own = self.lock();
        let has_changed = *own != later;
        *own = later;
        has_changed
    }

    fn lock(&self) -> MutexGuard<'_, Stored> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PartialEq for Observed {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(time: &str) -> Value {
        let condition = json!({"lastTransitionTime": time, "message": format!("{TIME_KEY}\0")});
        json!({"conditions": [condition, {"lastTransitionTime": time}]})
    }

    #[test]
    fn any_status_is_read_back_as_it_was() {
        for time in ["2026-01-01T00:00:00Z", "2026-01-01T00:00:00.5+01:00", "", "xéééééééééé"]
        {
            let status = status(time);
            assert_eq!(Observed::new("7", Some(&status)).read(), ("7".to_owned(), status));
        }
        assert_eq!(Observed::new("", None).read(), (String::new(), Value::Null));
    }

    #[test]
    fn statuses_that_differ_only_in_their_times_share_the_rest() {
        let [one, other] = ["2026-01-01T00:00:00Z", "2027-02-02T11:11:11Z"]
            .map(|time| Observed::new("7", Some(&status(time))));
        assert!(Arc::ptr_eq(&one.lock().shared, &other.lock().shared));
        assert!(one.follow(&other) && !one.follow(&other));
    }
}
