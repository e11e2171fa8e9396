//! Applies the deadline to Lua's pattern matching. Lua's matcher is in C and backtracks, and no hook can stop it. So a
//! search is first simulated here, with the same steps as in `lstrlib.c` but with checks of the deadline. If the
//! simulation ends in time, Lua's own matcher computes the result.

use crate::error::{Error, Result};
use crate::script::frame::Frame;

const STEPS_BETWEEN_CHECKS: usize = 1 << 16;
/// Lua fails with "pattern too complex" at this depth.
const MAX_DEPTH: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum SearchKind {
    /// The first occurrence of a literal text.
    Plain,
    /// The first match of a pattern.
    First,
    /// Every match. A leading `^` anchors the pattern.
    Gsub,
    /// Every match. A leading `^` is not an anchor.
    Gmatch,
}

/// Why a simulation ends early.
enum MatchError {
    /// Lua raises its own error for the pattern, at the same step.
    MalformedPattern,
    /// The script must stop.
    Stopped(Error),
}

/// The position in the text where a match ends, or `None` if there is no match.
type MatchResult = Result<Option<usize>, MatchError>;

#[derive(Clone, Copy)]
struct Capture {
    start: usize,
    /// It is `None` until the capture is closed.
    end: Option<usize>,
}

/// In its methods, `at` is a position in the text. `item` is the position in the pattern where an item starts, and
/// `class_end` is where that item's character class ends.
struct PatternMatcher<'a> {
    text: &'a [u8],
    pattern: &'a [u8],
    captures: Vec<Capture>,
    steps_since_check: usize,
    frame: &'a Frame,
}

/// Does the work of a search and discards the result. It fails only if the script must stop in the meantime.
pub fn simulate_search(frame: &Frame, text: &[u8], pattern: &[u8], start: usize, kind: SearchKind) -> Result<()> {
    let is_anchored = matches!(kind, SearchKind::First | SearchKind::Gsub) && pattern.first() == Some(&b'^');
    let finds_all = matches!(kind, SearchKind::Gsub | SearchKind::Gmatch);
    let mut matcher = PatternMatcher { text, pattern, captures: Vec::new(), steps_since_check: 0, frame };
    let mut at = start;
    while at <= text.len() {
        matcher.captures.clear();
        let result = if kind == SearchKind::Plain {
            matcher.match_literal(at, pattern)
        } else {
            matcher.match_from(at, usize::from(is_anchored), 0)
        };
        at = match result {
            Err(MatchError::Stopped(error)) => return Err(error),
            Ok(None) if !is_anchored => at + 1,
            Ok(Some(end)) if !is_anchored && finds_all => end.max(at + 1),
            _ => break,
        };
    }
    Ok(())
}

impl PatternMatcher<'_> {
    fn count_steps(&mut self, steps: usize) -> Result<(), MatchError> {
        self.steps_since_check += steps;
        if self.steps_since_check > STEPS_BETWEEN_CHECKS {
            self.steps_since_check = 0;
            self.frame.check_stop().map_err(MatchError::Stopped)?;
        }
        Ok(())
    }

    fn match_literal(&mut self, at: usize, literal: &[u8]) -> MatchResult {
        self.count_steps(1 + literal.len() / 16)?;
        Ok(self.text[at..].starts_with(literal).then_some(at + literal.len()))
    }

    /// Matches the rest of the pattern against the rest of the text.
    fn match_from(&mut self, mut at: usize, mut item: usize, depth: usize) -> MatchResult {
        if depth > MAX_DEPTH {
            return Err(MatchError::MalformedPattern);
        }
        loop {
            self.count_steps(1)?;
            let (match_end, next_item) = match self.pattern[item..] {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', ..] | [b')', ..] => return self.match_capture(at, item, depth),
                [b'%', b'b', open, close, ..] => (self.match_balanced(at, open, close)?, item + 4),
                [b'%', b'f', b'[', ..] => {
                    let class_end = self.find_class_end(item + 2)?;
                    (self.match_frontier(at, item, class_end)?, class_end)
                }
                [b'%', b'b' | b'f' | b'0', ..] => return Err(MatchError::MalformedPattern),
                [b'%', digit @ b'1'..=b'9', ..] => (self.match_backreference(at, digit)?, item + 2),
                _ => {
                    let class_end = self.find_class_end(item)?;
                    match self.pattern.get(class_end) {
                        Some(b'-') if self.class_matches(at, item, class_end)? => {
                            return self.match_lazy(at, item, class_end, depth);
                        }
                        Some(&quantifier @ (b'*' | b'+' | b'?')) if self.class_matches(at, item, class_end)? => {
                            return self.match_greedy(at, item, class_end, quantifier, depth);
                        }
                        Some(b'*' | b'-' | b'?') => (Some(at), class_end + 1),
                        _ => (self.class_matches(at, item, class_end)?.then_some(at + 1), class_end),
                    }
                }
            };
            let Some(match_end) = match_end else { return Ok(None) };
            at = match_end;
            item = next_item;
        }
    }

    fn class_matches(&mut self, at: usize, item: usize, class_end: usize) -> Result<bool, MatchError> {
        self.count_steps(class_end - item)?;
        Ok(self.text.get(at).is_some_and(|byte| in_class(&self.pattern[item..class_end], *byte)))
    }

    /// Matches `%f[set]`. The bytes outside the text count as zero.
    fn match_frontier(&mut self, at: usize, item: usize, class_end: usize) -> MatchResult {
        let class = &self.pattern[item + 2..class_end];
        let byte_at = |at: usize| self.text.get(at).copied().unwrap_or(0);
        let previous = at.checked_sub(1).map_or(0, byte_at);
        let is_frontier = !in_class(class, previous) && in_class(class, byte_at(at));
        self.count_steps(class_end - item)?;
        Ok(is_frontier.then_some(at))
    }

    /// Matches one of `%1` to `%9`.
    fn match_backreference(&mut self, at: usize, digit: u8) -> MatchResult {
        let Some(&Capture { start, end: Some(end) }) = self.captures.get(usize::from(digit - b'1')) else {
            return Err(MatchError::MalformedPattern);
        };
        let Some(captured) = self.text.get(start..end) else { return Ok(None) };
        self.match_literal(at, captured)
    }

    /// Matches an item with the quantifier `-`, and the rest of the pattern.
    fn match_lazy(&mut self, mut at: usize, item: usize, class_end: usize, depth: usize) -> MatchResult {
        loop {
            if let Some(match_end) = self.match_from(at, class_end + 1, depth + 1)? {
                return Ok(Some(match_end));
            }
            if !self.class_matches(at, item, class_end)? {
                return Ok(None);
            }
            at += 1;
        }
    }

    /// Matches an item with the quantifier `*`, `+` or `?`, and the rest of the pattern.
    fn match_greedy(&mut self, at: usize, item: usize, class_end: usize, quantifier: u8, depth: usize) -> MatchResult {
        let mut longest_end = at;
        while self.class_matches(longest_end, item, class_end)? {
            longest_end += 1;
            if quantifier == b'?' {
                break;
            }
        }
        let shortest_end = if quantifier == b'+' { at + 1 } else { at };
        for end in (shortest_end..=longest_end).rev() {
            // Lua does not recurse when it skips an optional item.
            let skips_optional = quantifier == b'?' && end == at;
            let next_depth = if skips_optional { depth } else { depth + 1 };
            if let Some(match_end) = self.match_from(end, class_end + 1, next_depth)? {
                return Ok(Some(match_end));
            }
        }
        Ok(None)
    }

    /// Opens or closes a capture, and matches the rest of the pattern.
    fn match_capture(&mut self, at: usize, item: usize, depth: usize) -> MatchResult {
        let saved_captures = self.captures.clone();
        let mut next_item = item + 1;
        if self.pattern[item..].starts_with(b"()") {
            // A position capture has no text, so its range is invalid and no backreference matches it.
            self.captures.push(Capture { start: usize::MAX, end: Some(at) });
            next_item += 1;
        } else if self.pattern[item] == b'(' {
            self.captures.push(Capture { start: at, end: None });
        } else {
            let innermost_open = self.captures.iter_mut().rfind(|capture| capture.end.is_none());
            innermost_open.ok_or(MatchError::MalformedPattern)?.end = Some(at);
        }
        let match_end = self.match_from(at, next_item, depth + 1)?;
        self.captures = saved_captures;
        Ok(match_end)
    }

    /// Matches `%bxy`.
    fn match_balanced(&mut self, at: usize, open: u8, close: u8) -> MatchResult {
        if self.text.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed: usize = 1;
        for (offset, &byte) in self.text[at + 1..].iter().enumerate() {
            if byte == close {
                unclosed -= 1;
            } else if byte == open {
                unclosed += 1;
            }
            if unclosed == 0 {
                self.count_steps(offset)?;
                return Ok(Some(at + offset + 2));
            }
        }
        self.count_steps(self.text.len() - at)?;
        Ok(None)
    }

    fn find_class_end(&self, item: usize) -> Result<usize, MatchError> {
        let width_at = |position: usize| match self.pattern.get(position) {
            Some(b'%') => Ok(2),
            Some(_) => Ok(1),
            None => Err(MatchError::MalformedPattern),
        };
        let mut end = item + width_at(item)?;
        if self.pattern[item] == b'[' {
            if self.pattern.get(end) == Some(&b'^') {
                end += 1;
            }
            // The first member of a set may be `]`.
            end += width_at(end)?;
            while self.pattern.get(end) != Some(&b']') {
                end += width_at(end)?;
            }
            end += 1;
        }
        if end > self.pattern.len() { Err(MatchError::MalformedPattern) } else { Ok(end) }
    }
}

/// `class` is one item of a pattern: `.`, `%a`, `[...]` or a byte.
fn in_class(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => in_named_class(*letter, byte),
        [b'[', b'^', members @ .., b']'] if !members.is_empty() => !in_set(members, byte),
        [b'[', members @ .., b']'] => in_set(members, byte),
        _ => class == [byte],
    }
}

fn in_set(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (is_member, rest) = match members {
            [] => return false,
            [b'%', letter, rest @ ..] => (in_named_class(*letter, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [single, rest @ ..] => (*single == byte, rest),
        };
        if is_member {
            return true;
        }
        members = rest;
    }
}

/// `letter` is what follows a `%`. An upper-case letter negates its class, and any other byte matches itself.
fn in_named_class(letter: u8, byte: u8) -> bool {
    let is_member = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'g' => byte.is_ascii_graphic(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => byte.is_ascii_whitespace() || byte == 0x0b,
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return letter == byte,
    };
    is_member != letter.is_ascii_uppercase()
}
