//! Finds secrets in text, in every form that they commonly travel in.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::value::Value;

/// An automaton takes hundreds of times the size of its secrets, so only this much of them goes into one.
const AUTOMATON_BYTES: usize = 16 << 10;
/// Up to this many are quicker to search for one by one.
const FEW: usize = 4;
/// The forms of a longer secret are made for each search, and not kept.
const LONG: usize = 4 << 10;

/// A set of secret values that only grows, so that one stays masked after it is rotated.
#[derive(Default)]
pub struct Secrets {
    known: RwLock<Known>,
    /// Anyone can call any text their API key, so a person's secrets are masked for that person alone.
    people: RwLock<HashMap<String, Arc<Secrets>>>,
}

/// Nothing is worked out before a search needs it.
#[derive(Default)]
struct Known {
    /// Each value, shortest first, with its forms.
    values: BTreeMap<(usize, String), OnceLock<BTreeSet<String>>>,
    /// For the first so many values.
    automaton: OnceLock<Option<(AhoCorasick, usize)>>,
}

impl Secrets {
    /// A shorter value would be found in all ordinary text, and the gaps would give it away.
    pub const MIN_LENGTH: usize = 4;

    pub fn for_person(&self, name: &str) -> Arc<Self> {
        let known = self.people.read().get(name).cloned();
        known.unwrap_or_else(|| self.people.write().entry(name.to_owned()).or_default().clone())
    }

    pub fn add(&self, secret: &str) {
        let secret = (secret.trim().len(), secret.trim().to_owned());
        if secret.0 >= Self::MIN_LENGTH && !self.known.read().values.contains_key(&secret) {
            let mut known = self.known.write();
            known.values.insert(secret, OnceLock::new());
            known.automaton.take();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.known.read().values.is_empty()
    }

    pub(super) fn within(&self, text: &str) -> Vec<String> {
        let is_within = |secret: &&String| text.contains(*secret) || forms(secret).any(|form| text.contains(&form));
        self.known.read().values.keys().map(|(_, secret)| secret).filter(is_within).cloned().collect()
    }

    pub(super) fn has_one_starting(&self, start: &str) -> bool {
        self.known.read().values.iter().any(|((_, secret), kept)| {
            kept.get_or_init(|| forms(secret).collect()).iter().any(|form| form.starts_with(start))
        })
    }

    /// Adds the start and end of each secret in `text`.
    pub(super) fn find(&self, text: &str, found: &mut Vec<(usize, usize)>) {
        let known = self.known.read();
        if known.values.is_empty() {
            return;
        }
        let automaton = known.automaton.get_or_init(|| known.build_automaton());
        if let Some((automaton, _)) = automaton {
            found.extend(automaton.find_overlapping_iter(text).map(|hit| (hit.start(), hit.end())));
        }
        let mut search = |form: &str| {
            if text.contains(form) {
                found.extend(text.match_indices(form).map(|(start, _)| (start, start + form.len())));
            }
        };
        let others = known.values.iter().skip(automaton.as_ref().map_or(0, |(_, count)| *count));
        // No form is shorter than its secret.
        for ((length, secret), kept) in others.take_while(|((length, _), _)| *length <= text.len()) {
            if *length > LONG {
                forms(secret).for_each(|form| search(&form));
            } else {
                kept.get_or_init(|| forms(secret).collect()).iter().for_each(|form| search(form));
            }
        }
    }
}

impl Known {
    fn build_automaton(&self) -> Option<(AhoCorasick, usize)> {
        let mut bytes = 0;
        let fit = self.values.keys().take_while(|(length, _)| {
            bytes += length;
            bytes <= AUTOMATON_BYTES
        });
        let fit = Some(fit.collect::<Vec<_>>()).filter(|fit| fit.len() > FEW)?;
        let patterns: BTreeSet<_> = fit.iter().flat_map(|(_, secret)| forms(secret)).collect();
        Some((AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(patterns).ok()?, fit.len()))
    }
}

/// Encoders differ in what they leave alone.
const PERCENT_STYLES: [&AsciiSet; 5] = {
    const PLAIN: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    [
        NON_ALPHANUMERIC,
        &PLAIN.remove(b'~'),
        &PLAIN.remove(b'~').remove(b'/'),
        &PLAIN.remove(b'*'),
        &PLAIN.remove(b'~').remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')'),
    ]
};

fn forms(secret: &str) -> impl Iterator<Item = String> {
    let quoted = Value::from(secret).to_string();
    let plain = [secret.to_owned(), quoted[1..quoted.len() - 1].to_owned()];

    let percent = PERCENT_STYLES.into_iter().flat_map(|style| {
        let pieces = utf8_percent_encode(secret, style);
        let upper: String = pieces.clone().collect();
        let lower = pieces.map(|piece| if piece.starts_with('%') { piece.to_lowercase() } else { piece.to_owned() });
        [upper.replace("%20", "+"), upper, lower.collect()]
    });

    // Inside a longer base64 text, such as a Basic header, a secret starts at one of three offsets.
    let base64 = [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD].into_iter().flat_map(move |engine| {
        let whole = engine.encode(secret);
        let inner = (0..3).filter_map(move |offset| {
            let encoded = engine.encode([&[0; 2][..offset], secret.as_bytes()].concat());
            let own = &encoded[(offset * 4).div_ceil(3)..(offset + secret.len()) * 4 / 3];
            (own.len() > Secrets::MIN_LENGTH).then(|| own.to_owned())
        });
        inner.chain([whole])
    });
    plain.into_iter().chain(percent).chain(base64)
}
