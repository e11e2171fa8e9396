//! Reading Markdown files, such as agents, scheduled tasks and evals.
//!
//! - [`split`] separates a file's YAML front matter from its body. [`reject_unknown`] checks the fields, and [`flag`]
//!   and [`list`] read their values.
//! - [`section`] and [`headings`] find the parts of the body.

mod front_matter;
mod prose;
mod sections;

pub use front_matter::{
    ensure_yaml_fits, flag, line_of, list, reject_misplaced, reject_unknown, split_front_matter, split_with_budget,
};
pub use sections::{heading, headings, section};
