//! Which of several definitions of one name wins.

use std::cmp::{Ordering, Reverse};

use crate::domain::Tool;

/// Orders definitions from the weakest to the strongest. Of those that are in a caller's scopes, the strongest wins.
pub(super) fn compare_precedence(a: &Tool, b: &Tool) -> Ordering {
    precedence(a).cmp(&precedence(b))
}

/// Each part decides only if the parts before it are equal.
fn precedence(tool: &Tool) -> impl Ord + '_ {
    let is_in_hub_folder = !tool.source.is_from_tool_dir;
    let is_restricted = !tool.guard.restricted.is_empty();
    let first_in_alphabet = Reverse(&tool.source.location);
    (&tool.scope, tool.is_override, is_in_hub_folder, is_restricted, first_in_alphabet)
}
