//! A set of secret values, and the search for them in text.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use parking_lot::RwLock;

use super::encodings::all_encodings;
use super::heuristics::url_password;

/// An automaton takes hundreds of times the size of its secrets, so only this many bytes of them go into one.
const MAX_AUTOMATON_SECRET_BYTES: usize = 16 << 10;
/// Fewer secrets than this are faster to search for one by one.
const MIN_AUTOMATON_SECRETS: usize = 5;
/// The encodings of a longer secret are computed again for each search.
const MAX_CACHED_SECRET_BYTES: usize = 4 << 10;

/// A set of secret values. It only grows, so that a secret stays masked after it is rotated.
#[derive(Default)]
pub struct Secrets {
    index: RwLock<SecretIndex>,
    /// Anyone can call any text their API key, so a person's secrets are masked for that person alone.
    by_person: RwLock<HashMap<String, Arc<Secrets>>>,
}

/// The secrets, with caches that are filled when a search first needs them.
#[derive(Default)]
struct SecretIndex {
    /// Each secret, shortest first, with its encodings.
    secrets: BTreeMap<Secret, OnceLock<BTreeSet<String>>>,
    automaton: OnceLock<Option<Automaton>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Secret {
    /// It comes first so that secrets sort by length.
    length: usize,
    text: String,
}

/// Searches for the shortest `secret_count` secrets in one pass.
struct Automaton {
    searcher: AhoCorasick,
    secret_count: usize,
}

impl Secrets {
    /// A shorter value would match ordinary text everywhere, and the masked gaps would reveal it.
    pub const MIN_LENGTH: usize = 4;

    /// Returns the set of one person's secrets, creating it if needed.
    pub fn for_person(&self, name: &str) -> Arc<Self> {
        if let Some(secrets) = self.by_person.read().get(name) {
            return secrets.clone();
        }
        self.by_person.write().entry(name.to_owned()).or_default().clone()
    }

    /// Adds a secret without its surrounding whitespace, unless it is too short.
    pub fn add(&self, secret: &str) {
        let text = secret.trim();
        let secret = Secret { length: text.len(), text: text.to_owned() };
        if secret.length < Self::MIN_LENGTH || self.index.read().secrets.contains_key(&secret) {
            return;
        }
        let mut index = self.index.write();
        index.secrets.insert(secret, OnceLock::new());
        index.automaton = OnceLock::new();
    }

    /// Adds a URL and its password. A short password, such as `postgres`, is masked only within its
    /// URL, or it would garble ordinary text.
    pub fn add_url(&self, text: &str) {
        const MIN_PASSWORD_LENGTH: usize = 10;
        self.add(text);
        if let Some(password) = url_password(text).filter(|password| password.len() >= MIN_PASSWORD_LENGTH) {
            self.add(&password);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.index.read().secrets.is_empty()
    }

    /// Returns the secrets that appear in `text`, in any encoding.
    pub(super) fn contained_in(&self, text: &str) -> Vec<String> {
        let index = self.index.read();
        index.secrets.keys().filter(|secret| secret.appears_in(text)).map(|secret| secret.text.clone()).collect()
    }

    /// Whether any encoding of any secret starts with `prefix`.
    pub(super) fn any_starts_with(&self, prefix: &str) -> bool {
        self.index.read().secrets.iter().any(|(secret, cache)| {
            let encodings = cache.get_or_init(|| secret.encodings().collect());
            encodings.iter().any(|encoded| encoded.starts_with(prefix))
        })
    }

    /// Appends the start and end of each secret in `text` to `spans`, in no particular order.
    pub(super) fn find_spans(&self, text: &str, spans: &mut Vec<(usize, usize)>) {
        let index = self.index.read();
        if index.secrets.is_empty() {
            return;
        }
        let mut searched_count = 0;
        if let Some(automaton) = index.automaton.get_or_init(|| index.build_automaton()) {
            spans.extend(automaton.searcher.find_overlapping_iter(text).map(|found| (found.start(), found.end())));
            searched_count = automaton.secret_count;
        }
        for (secret, cache) in index.secrets.iter().skip(searched_count) {
            // No encoding is shorter than its secret, and the secrets are sorted by length.
            if secret.length > text.len() {
                break;
            }
            if secret.length > MAX_CACHED_SECRET_BYTES {
                for encoded in secret.encodings() {
                    find_pattern(text, &encoded, spans);
                }
            } else {
                for encoded in cache.get_or_init(|| secret.encodings().collect()) {
                    find_pattern(text, encoded, spans);
                }
            }
        }
    }
}

fn find_pattern(text: &str, pattern: &str, spans: &mut Vec<(usize, usize)>) {
    // `contains` is faster than `match_indices`, and most text has no match.
    if text.contains(pattern) {
        spans.extend(text.match_indices(pattern).map(|(start, _)| (start, start + pattern.len())));
    }
}

impl Secret {
    fn encodings(&self) -> impl Iterator<Item = String> {
        all_encodings(&self.text)
    }

    fn appears_in(&self, text: &str) -> bool {
        text.contains(&self.text) || self.encodings().any(|encoded| text.contains(&encoded))
    }
}

impl SecretIndex {
    fn build_automaton(&self) -> Option<Automaton> {
        let mut included = Vec::new();
        let mut total_bytes = 0;
        for secret in self.secrets.keys() {
            total_bytes += secret.length;
            if total_bytes > MAX_AUTOMATON_SECRET_BYTES {
                break;
            }
            included.push(secret);
        }
        if included.len() < MIN_AUTOMATON_SECRETS {
            return None;
        }
        let patterns: BTreeSet<_> = included.iter().flat_map(|secret| secret.encodings()).collect();
        let searcher = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(patterns).ok()?;
        Some(Automaton { searcher, secret_count: included.len() })
    }
}
