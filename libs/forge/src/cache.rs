//! The last answer from each URL that gave an ETag, so that the next request can be conditional.

use bytes::Bytes;
use hyper::header::HeaderValue;
use lru::LruCache;
use url::Url;

const MOST_ANSWERS: usize = 256;
const MOST_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Answer {
    pub body: Bytes,
    pub etag: Option<HeaderValue>,
    /// Its `Link` header names a next page.
    pub has_next: bool,
    /// The items on all pages, as Gitea tells them.
    pub total: Option<usize>,
}

pub struct Cache {
    answers: LruCache<Url, Answer>,
    bytes: usize,
}

impl Cache {
    pub fn new() -> Self {
        Self {
            answers: LruCache::unbounded(),
            bytes: 0,
        }
    }

    pub fn get(&mut self, url: &Url) -> Option<Answer> {
        self.answers.get(url).cloned()
    }

    pub fn put(&mut self, url: Url, answer: &Answer) {
        if let Some(old) = self.answers.pop(&url) {
            self.bytes -= old.body.len();
        }
        if answer.etag.is_none() || answer.body.len() > MOST_BYTES {
            return;
        }
        self.bytes += answer.body.len();
        self.answers.put(url, answer.clone());
        while (self.bytes > MOST_BYTES || self.answers.len() > MOST_ANSWERS)
            && let Some((_, oldest)) = self.answers.pop_lru()
        {
            self.bytes -= oldest.body.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(number: usize) -> Url {
        Url::parse(&format!("https://example.com/{number}")).unwrap()
    }

    fn filled(answers: usize, bytes_each: usize) -> Cache {
        let answer = Answer {
            body: vec![0; bytes_each].into(),
            etag: Some(HeaderValue::from_static("\"1\"")),
            has_next: false,
            total: None,
        };
        let mut cache = Cache::new();
        for number in 0..answers {
            // What is replaced must not count twice.
            cache.put(url(number), &answer);
            cache.put(url(number), &answer);
        }
        cache
    }

    #[test]
    fn the_oldest_answer_makes_room() {
        for mut cache in [filled(MOST_ANSWERS + 1, 1), filled(3, MOST_BYTES / 2)] {
            assert!(cache.get(&url(0)).is_none());
            assert!(cache.get(&url(1)).is_some());
        }
    }
}
