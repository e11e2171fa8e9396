//! Shortens what a model is sent, once its provider has said that the context window is full. Providers do not say in
//! advance how large it is, so each step takes a share away, and the request is tried again.

use crate::domain::{Message, Role, ToolResult};

/// One step tries to free this fraction of the messages' size.
const STEP_DIVISOR: usize = 3;
/// A result of this size is not worth shortening, since a note takes its place.
const MIN_RESULT_BYTES: usize = 200;

/// Takes the first of these steps that frees anything. Returns false if none does.
///
/// 1. It omits the oldest results, but none that the model has yet to see.
/// 2. It omits the oldest turns, if they are larger than the results that the model has yet to see.
/// 3. It halves those results.
pub fn shorten(messages: &mut [Message]) -> bool {
    let mut sent: Vec<_> = messages.iter_mut().filter(|message| !message.is_omitted).collect();
    let target = sent.iter().map(|message| message.size()).sum::<usize>() / STEP_DIVISOR;
    let turn_start = sent.iter().rposition(|message| message.role != Role::Assistant).unwrap_or(0);
    let earlier_size: usize = sent[..turn_start].iter().map(|message| message.size()).sum();
    let Some((last, before)) = sent.split_last_mut() else { return false };
    let unseen_size: usize = last.results().map(|(_, result)| result.size()).sum();
    if omit_oldest_results(before, target) {
        return true;
    }
    (unseen_size > earlier_size && halve_results(last)) || omit_oldest_turns(&mut sent[..=turn_start], target)
}

fn is_large(result: &&mut ToolResult) -> bool {
    result.size() > MIN_RESULT_BYTES
}

fn omit_oldest_results(messages: &mut [&mut Message], target: usize) -> bool {
    let mut freed = 0;
    for result in messages.iter_mut().flat_map(|message| message.results_mut()).filter(is_large) {
        freed += result.size();
        result.limit_to(0);
        if freed >= target {
            break;
        }
    }
    freed > 0
}

fn halve_results(message: &mut Message) -> bool {
    let halve = |result: &mut ToolResult| result.limit_to(result.size() / 2);
    message.results_mut().filter(is_large).map(halve).count() > 0
}

/// The last of `messages` begins the current turn, and stays.
fn omit_oldest_turns(messages: &mut [&mut Message], target: usize) -> bool {
    let Some(last) = messages.len().checked_sub(1).filter(|last| *last > 0) else { return false };
    let mut freed = 0;
    for (index, message) in messages.iter_mut().enumerate() {
        if index == last || (index > 0 && freed >= target && message.role != Role::Assistant) {
            message.follows_omitted = true;
            break;
        }
        freed += message.size();
        message.is_omitted = true;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::ToolCall;
    use crate::error::ErrorKind;

    fn reply(result_sizes: &[usize]) -> Message {
        let call = |size: &usize| ToolCall {
            result: Some(ToolResult::failed(ErrorKind::Failed, &"x".repeat(*size))),
            ..ToolCall::new("id", "tool", "{}")
        };
        Message { calls: result_sizes.iter().map(call).collect(), ..Message::new(Role::Assistant, "text") }
    }

    fn limits(messages: &[Message]) -> Vec<Option<usize>> {
        messages.iter().flat_map(Message::results).map(|(_, result)| result.max_bytes).collect()
    }

    #[test]
    fn the_oldest_results_go_first_and_the_newest_is_only_cut() {
        let mut messages = [Message::new(Role::User, "go"), reply(&[2000]), reply(&[993]), reply(&[993])];
        for expected in [[Some(0), None, None], [Some(0), Some(0), None], [Some(0), Some(0), Some(500)]] {
            assert!(shorten(&mut messages));
            assert_eq!(limits(&messages), expected);
        }
    }

    #[test]
    fn shortening_always_ends_and_leaves_whole_turns_with_the_last_prompt() {
        let mut random = fastrand::Rng::with_seed(17);
        for _ in 0..200 {
            let mut messages = Vec::new();
            for _ in 0..random.usize(1..6) {
                messages.push(Message::new(Role::User, "x".repeat(random.usize(..3000))));
                for _ in 0..random.usize(..3) {
                    messages.push(reply(&[random.usize(..9000), random.usize(..300)]));
                }
            }
            let prompt = messages.iter().rposition(|message| message.role == Role::User).unwrap();
            let mut steps = 0;
            while shorten(&mut messages) {
                steps += 1;
                assert!(steps < 40);
                assert!(messages.iter().find(|message| !message.is_omitted).unwrap().role == Role::User);
            }
            assert_eq!(messages.iter().position(|message| !message.is_omitted), Some(prompt));
        }
    }
}
