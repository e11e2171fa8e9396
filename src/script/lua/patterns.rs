//! No hook can stop Lua's pattern matcher, which is in C and backtracks. So a search that could be long is first
//! rehearsed here, step for step but with an eye on the deadline. Lua's own matcher then gives the answer.

use crate::error::Result;
use crate::script::frame::Frame;

const STEPS_BETWEEN_CHECKS: usize = 1 << 16;
/// Lua gives up with "pattern too complex" at this depth.
const DEEPEST: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    Plain,
    First,
    /// `gsub`, for which `^` anchors.
    Every,
    /// `gmatch`, for which it does not.
    Each,
}

/// Why a rehearsal ends early. Lua raises its own error for a malformed pattern, at the same step.
enum Halt {
    Malformed,
    Stopped(crate::error::Error),
}

struct Matcher<'a> {
    text: &'a [u8],
    pattern: &'a [u8],
    /// Where each capture starts, and where it ends once it is closed.
    captures: Vec<(usize, Option<usize>)>,
    steps: usize,
    frame: &'a Frame,
}

pub fn rehearse(frame: &Frame, text: &[u8], pattern: &[u8], start: usize, search: Search) -> Result<()> {
    let anchored = matches!(search, Search::First | Search::Every) && pattern.first() == Some(&b'^');
    let mut matcher = Matcher { text, pattern, captures: Vec::new(), steps: 0, frame };
    let mut at = start;
    while at <= text.len() {
        matcher.captures.clear();
        let found = if search == Search::Plain {
            matcher.literal(at, pattern)
        } else {
            matcher.rest(at, usize::from(anchored), 0)
        };
        at = match found {
            Err(Halt::Stopped(reason)) => return Err(reason),
            Ok(None) if !anchored => at + 1,
            Ok(Some(end)) if !anchored && matches!(search, Search::Every | Search::Each) => end.max(at + 1),
            _ => break,
        };
    }
    Ok(())
}

type Found = Result<Option<usize>, Halt>;

impl Matcher<'_> {
    fn spend(&mut self, steps: usize) -> Result<(), Halt> {
        self.steps += steps;
        if self.steps > STEPS_BETWEEN_CHECKS {
            self.steps = 0;
            self.frame.check_stop().map_err(Halt::Stopped)?;
        }
        Ok(())
    }

    fn literal(&mut self, at: usize, wanted: &[u8]) -> Found {
        self.spend(1 + wanted.len() / 16)?;
        Ok(self.text[at..].starts_with(wanted).then_some(at + wanted.len()))
    }

    /// Where the pattern from `item` on stops matching the text from `at` on.
    fn rest(&mut self, mut at: usize, mut item: usize, depth: usize) -> Found {
        if depth > DEEPEST {
            return Err(Halt::Malformed);
        }
        loop {
            self.spend(1)?;
            let next = match self.pattern[item..] {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', ..] | [b')', ..] => return self.capture(at, item, depth),
                [b'%', b'b', open, close, ..] => self.balanced(at, open, close)?.map(|end| (end, item + 4)),
                [b'%', b'f', b'[', ..] => {
                    let (end, byte) = (self.class_end(item + 2)?, |at: Option<usize>| {
                        at.and_then(|at| self.text.get(at)).copied().unwrap_or(0)
                    });
                    let is_in = |at| in_class(&self.pattern[item + 2..end], byte(at));
                    let is_frontier = !is_in(at.checked_sub(1)) && is_in(Some(at));
                    self.spend(end - item).map(|()| is_frontier.then_some((at, end)))?
                }
                [b'%', b'b' | b'f' | b'0', ..] => return Err(Halt::Malformed),
                [b'%', digit @ b'1'..=b'9', ..] => match self.captures.get(usize::from(digit - b'1')) {
                    Some(&(start, Some(end))) => self
                        .text
                        .get(start..end)
                        .map_or(Ok(None), |same| self.literal(at, same))?
                        .map(|end| (end, item + 2)),
                    _ => return Err(Halt::Malformed),
                },
                _ => {
                    let end = self.class_end(item)?;
                    match self.pattern.get(end) {
                        Some(&repeat @ (b'*' | b'+' | b'-' | b'?')) if self.takes(at, item, end)? => {
                            return self.repeated(at, item, end, repeat, depth);
                        }
                        Some(b'*' | b'-' | b'?') => Some((at, end + 1)),
                        _ => self.takes(at, item, end)?.then_some((at + 1, end)),
                    }
                }
            };
            let Some(next) = next else { return Ok(None) };
            (at, item) = next;
        }
    }

    fn takes(&mut self, at: usize, item: usize, end: usize) -> Result<bool, Halt> {
        self.spend(end - item).map(|()| self.text.get(at).is_some_and(|byte| in_class(&self.pattern[item..end], *byte)))
    }

    fn repeated(&mut self, at: usize, item: usize, end: usize, repeat: u8, depth: usize) -> Found {
        let mut reach = at;
        while !(repeat == b'?' && reach > at) {
            if repeat == b'-'
                && let Some(found) = self.rest(reach, end + 1, depth + 1)?
            {
                return Ok(Some(found));
            }
            if !self.takes(reach, item, end)? {
                break;
            }
            reach += 1;
        }
        for from in (at + usize::from(repeat == b'+')..=reach).rev().filter(|_| repeat != b'-') {
            // Lua goes no deeper to try without an optional item.
            if let Some(found) = self.rest(from, end + 1, depth + usize::from(repeat != b'?' || from > at))? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn capture(&mut self, at: usize, item: usize, depth: usize) -> Found {
        let (before, is_position) = (self.captures.clone(), self.pattern[item..].starts_with(b"()"));
        match self.pattern[item] {
            // A position holds no text, so nothing equals it.
            b'(' => self.captures.push(if is_position { (usize::MAX, Some(at)) } else { (at, None) }),
            _ => self.captures.iter_mut().rfind(|(_, end)| end.is_none()).ok_or(Halt::Malformed)?.1 = Some(at),
        }
        self.rest(at, item + 1 + usize::from(is_position), depth + 1).inspect(|_| self.captures = before)
    }

    fn balanced(&mut self, at: usize, open: u8, close: u8) -> Found {
        if self.text.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1;
        let end = self.text[at + 1..].iter().position(|byte| {
            unclosed += if *byte == close { -1 } else { i64::from(*byte == open) };
            unclosed == 0
        });
        self.spend(end.unwrap_or(self.text.len() - at)).map(|()| end.map(|end| at + end + 2))
    }

    fn class_end(&self, item: usize) -> Result<usize, Halt> {
        let width = |at: usize| self.pattern.get(at).map(|byte| 1 + usize::from(*byte == b'%')).ok_or(Halt::Malformed);
        let mut end = item + width(item)?;
        if self.pattern[item] == b'[' {
            end += usize::from(self.pattern.get(end) == Some(&b'^'));
            end += width(end)?;
            while self.pattern.get(end) != Some(&b']') {
                end += width(end)?;
            }
            end += 1;
        }
        if end > self.pattern.len() { Err(Halt::Malformed) } else { Ok(end) }
    }
}

/// `class` is one item of a pattern: `.`, `%a`, `[...]` or a byte.
fn in_class(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => in_named(*letter, byte),
        [b'[', b'^', members @ .., b']'] if !members.is_empty() => !in_set(members, byte),
        [b'[', members @ .., b']'] => in_set(members, byte),
        _ => class == [byte],
    }
}

fn in_set(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (is_in, rest) = match members {
            [] => return false,
            [b'%', letter, rest @ ..] => (in_named(*letter, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [only, rest @ ..] => (*only == byte, rest),
        };
        if is_in {
            return true;
        }
        members = rest;
    }
}

fn in_named(letter: u8, byte: u8) -> bool {
    let is_in = match letter.to_ascii_lowercase() {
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
    is_in != letter.is_ascii_uppercase()
}
