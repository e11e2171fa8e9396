//! The headings of a Markdown document, and the text under them.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// If the line is a heading, returns its level and its title in lower case.
pub fn heading(line: &str) -> Option<(usize, String)> {
    let line = line.trim_start();
    let title = line.trim_start_matches('#');
    let level = line.len() - title.len();
    if level == 0 || (level == 1 && !title.starts_with(' ')) {
        return None;
    }
    Some((level, title.trim().trim_end_matches(':').to_lowercase()))
}

/// Returns the text under the heading `title`, unless it is empty. The text ends at the next heading of the same or a
/// higher level, or at one titled `end_title`.
pub fn section(body: &str, title: &str, end_title: &str) -> Option<String> {
    let mut lines = body.lines();
    let (section_level, _) = lines.by_ref().filter_map(heading).find(|(_, found)| found == title)?;
    let ends_section = |line| heading(line).is_some_and(|(level, found)| level <= section_level || found == end_title);

    let mut section_lines = Vec::new();
    let mut in_code_block = false;
    for line in lines {
        if line.starts_with("```") {
            in_code_block = !in_code_block;
        }
        if !in_code_block && ends_section(line) {
            break;
        }
        section_lines.push(line);
    }
    let text = section_lines.join("\n").trim().to_owned();
    if text.is_empty() { None } else { Some(text) }
}

#[derive(serde::Serialize)]
pub struct Heading {
    level: usize,
    text: String,
    line: usize,
    last_line: usize,
}

/// Returns the headings that are not inside another block.
pub fn headings(text: &str) -> Vec<Heading> {
    let text = text.trim_start_matches('\u{feff}');
    let line_ends: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let line_at = |offset: usize| line_ends.partition_point(|end| *end < offset) + 1;

    let mut headings = Vec::new();
    let mut current = None;
    let mut depth = 0;
    for (event, range) in Parser::new(text).into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { level, .. }) if depth == 0 => {
                current = Some(Heading {
                    level: level as usize,
                    text: String::new(),
                    line: line_at(range.start),
                    last_line: line_at(range.end - 1),
                });
            }
            Event::End(TagEnd::Heading(_)) if depth == 0 => headings.extend(current.take()),
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            Event::Text(words) | Event::Code(words) if let Some(heading) = &mut current => heading.text += &*words,
            Event::SoftBreak if let Some(heading) = &mut current => heading.text.push(' '),
            _ => {}
        }
    }
    headings
}
