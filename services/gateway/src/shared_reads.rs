//! Lets requests that need the same row share a query. Each gets a read that began after it asked,
//! so none sees anything older than a query of its own would show.

use std::{
    hash::{BuildHasher, RandomState},
    time::{Duration, Instant},
};

use daybook_store::Result;
use tokio::{sync::Mutex, time::timeout};

/// Keys take a slot by their hash, so that unknown ones cannot fill the memory.
const SLOTS: usize = 256;
/// Behind a slower query than this, a request makes its own.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

pub struct SharedReads<T> {
    hasher: RandomState,
    slots: Vec<Mutex<Option<Read<T>>>>,
}

struct Read<T> {
    key: String,
    began: Instant,
    value: T,
}

impl<T> Default for SharedReads<T> {
    fn default() -> Self {
        Self {
            hasher: RandomState::new(),
            slots: (0..SLOTS).map(|_| Mutex::default()).collect(),
        }
    }
}

impl<T: Clone> SharedReads<T> {
    pub async fn read(&self, key: &str, query: impl Future<Output = Result<T>>) -> Result<T> {
        let asked = Instant::now();
        let slot = &self.slots[self.hasher.hash_one(key) as usize % SLOTS];
        let Ok(mut last) = timeout(LONGEST_WAIT, slot.lock()).await else {
            return query.await;
        };
        if let Some(read) = &*last
            && read.key == key
            && read.began > asked
        {
            return Ok(read.value.clone());
        }
        let began = Instant::now();
        let value = query.await?;
        *last = Some(Read {
            key: key.into(),
            began,
            value: value.clone(),
        });
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, pin::pin};

    use futures::{channel::oneshot, poll};

    use super::*;

    #[tokio::test]
    async fn those_who_ask_during_a_query_share_the_next() {
        let reads = SharedReads::default();
        let queries = Cell::new(0);
        let query = async || Ok(queries.replace(queries.get() + 1) + 1);
        let (answer, answered) = oneshot::channel();
        let mut first = pin!(reads.read("key", async { Ok(answered.await.unwrap()) }));
        let mut second = pin!(reads.read("key", query()));
        let mut third = pin!(reads.read("key", query()));
        assert!(poll!(&mut first).is_pending());
        assert!(poll!(&mut second).is_pending() && poll!(&mut third).is_pending());

        answer.send(0).unwrap();

        assert_eq!(first.await.unwrap(), 0);
        assert_eq!(second.await.unwrap(), 1);
        assert_eq!(third.await.unwrap(), 1);
        assert_eq!(reads.read("key", query()).await.unwrap(), 2);
    }
}
