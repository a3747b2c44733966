//! The collections that outlive a request: `IP`, `GLOBAL`, `SESSION`, `USER` and `RESOURCE`.
//!
//! They are in memory, for one firewall on one replica. When the store is full, the record that was
//! used longest ago goes.

use std::num::NonZero;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use lru::LruCache;

use crate::budget::Failure;
use crate::bytes::cut;
use crate::rule::variable::List;

const MAX_RECORDS: NonZero<usize> = NonZero::new(4096).unwrap();
const MAX_VARIABLES: usize = 16;
/// Names and values are cut to this length.
const MAX_TEXT: usize = 128;
/// A variable expires this long after it was made, unless `expirevar` says otherwise.
const LIFETIME: Duration = Duration::from_hours(1);

/// A collection, and the digest of a record's key.
pub(crate) type RecordId = (List, [u8; 20]);

#[derive(Debug, Clone)]
pub(crate) struct Variable {
    pub(crate) name: Box<[u8]>,
    pub(crate) value: Box<[u8]>,
    pub(crate) expires: Instant,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Record(pub(crate) Vec<Variable>);

type Records = Option<LruCache<RecordId, Record>>;

#[derive(Debug, Default)]
pub(crate) struct Store {
    /// Until a rule writes, reading takes no lock.
    is_used: AtomicBool,
    records: Mutex<Records>,
}

pub(crate) fn record_id(collection: List, key: &[u8]) -> RecordId {
    (collection, sha1_smol::Sha1::from(key).digest().bytes())
}

impl Store {
    pub(crate) fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }

    pub(crate) fn read(&self, id: RecordId) -> Record {
        let found = self.lock().as_mut().and_then(|records| records.get(&id).cloned());
        let mut record = found.unwrap_or_default();
        record.drop_expired();
        record
    }

    /// Changes a record in one step, so that no count is lost.
    pub(crate) fn update(
        &self,
        id: RecordId,
        change: impl FnOnce(&mut Record) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.is_used.store(true, Relaxed);
        let mut records = self.lock();
        let records = records.get_or_insert_with(|| LruCache::new(MAX_RECORDS));
        let record = records.get_or_insert_mut(id, Record::default);
        record.drop_expired();
        change(record)
    }

    fn lock(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Record {
    fn drop_expired(&mut self) {
        let now = Instant::now();
        self.0.retain(|variable| variable.expires > now);
    }

    pub(crate) fn get(&mut self, name: &[u8]) -> Option<&mut Variable> {
        self.0.iter_mut().find(|variable| variable.name.eq_ignore_ascii_case(cut(name, MAX_TEXT)))
    }

    /// `None` deletes the variable.
    pub(crate) fn set(&mut self, name: &[u8], value: Option<&[u8]>) -> Result<(), Failure> {
        let (name, has_room) = (cut(name, MAX_TEXT), self.0.len() < MAX_VARIABLES);
        match (self.get(name), value.map(|value| cut(value, MAX_TEXT).into())) {
            (_, None) => self.0.retain(|variable| !variable.name.eq_ignore_ascii_case(name)),
            (Some(variable), Some(value)) => variable.value = value,
            (None, Some(value)) if has_room => {
                self.0.push(Variable {
                    name: name.into(),
                    value,
                    expires: Instant::now() + LIFETIME,
                });
            }
            (None, Some(_)) => return Err(Failure::TooLarge),
        }
        Ok(())
    }
}
