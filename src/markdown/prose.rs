//! Front matter fields that people write as prose. Other programs accept them even where they are not valid YAML, as in
//! `description: Use when: a lamp is returned` or `argument-hint: [file] [format]`.

use crate::value::Value;

const PROSE_FIELDS: [&str; 4] = ["description", "argument-hint", "when_to_use", "title"];

/// Returns the front matter with such values quoted. Every other line keeps its number.
pub fn quote_prose(front_matter: &str) -> String {
    let lines: Vec<_> = front_matter.split('\n').collect();
    let mut yaml = String::new();
    let mut index = 0;
    while index < lines.len() {
        let (text, line_count) = quote_field(&lines[index..]).unwrap_or_else(|| (lines[index].to_owned(), 1));
        yaml.push_str(&text);
        yaml.push_str(&"\n".repeat(line_count));
        index += line_count;
    }
    yaml
}

/// If `lines` begin with prose that YAML would not read as text, returns that field on one line, and how many it took.
fn quote_field(lines: &[&str]) -> Option<(String, usize)> {
    let (key, first) = lines[0].split_once(": ")?;
    let first = first.trim();
    if first.is_empty() || first.starts_with(['|', '>', '#']) || !PROSE_FIELDS.contains(&&*key.to_lowercase()) {
        return None;
    }
    let continuation = &lines[1..field_length(lines)];
    let words: Vec<_> = continuation.iter().map(|line| line.trim()).filter(|line| !line.is_empty()).collect();
    let text = [&[first], &words[..]].concat().join(" ");
    let is_yaml_text = match first.chars().next()? {
        quote @ ('"' | '\'') => text.ends_with(quote) || text.contains(&format!("{quote} #")),
        '[' => text.ends_with(']') && text.matches(']').count() == 1,
        '{' | '*' | '&' | '!' | '@' | '`' | '%' => false,
        _ => !text.contains(": ") && !text.ends_with(':') && continuation.iter().all(|line| is_continuation(line)),
    };
    (!is_yaml_text).then(|| (format!("{key}: {}", Value::from(text)), continuation.len() + 1))
}

/// A field continues on indented lines. An agent's description also continues on any line of its `<example>` blocks.
fn field_length(lines: &[&str]) -> usize {
    let mut is_in_example = false;
    let is_part_of_field = |(index, line): &(usize, &&str)| {
        let is_part = *index == 0 || is_in_example || is_continuation(line) || line.starts_with("<example>");
        // An example that is never closed must not swallow the fields below it.
        is_in_example = match (line.rfind("<example>"), line.rfind("</example>")) {
            (None, None) => is_in_example,
            (opening, closing) => {
                opening > closing && lines[index + 1..].iter().any(|line| line.contains("</example>"))
            }
        };
        is_part
    };
    lines.iter().enumerate().take_while(is_part_of_field).count()
}

fn is_continuation(line: &str) -> bool {
    line.is_empty() || line.starts_with([' ', '\t'])
}

#[cfg(test)]
mod tests {
    use crate::markdown::split_front_matter;

    #[test]
    fn prose_is_read_as_text_and_the_next_field_is_kept() {
        for (field, expected) in [
            ("description: Use when: a lamp\n  is returned.", "Use when: a lamp is returned."),
            ("description: [file] [format]", "[file] [format]"),
            ("description: \"Lamps\" and shades", "\"Lamps\" and shades"),
            ("description: *Always* ask", "*Always* ask"),
            ("description: \"Use when: late\" # why", "Use when: late"),
            ("description: Plain # why", "Plain"),
            ("description: >\n  Folded: text", "Folded: text\n"),
            ("description: Try:\n\n<example>\nuser: hi\n</example>", "Try: <example> user: hi </example>"),
            ("description: Try: <example>", "Try: <example>"),
        ] {
            let text = format!("---\n{field}\nrestricted: finance\n---\nBody");
            let (fields, _) = split_front_matter("a.md", &text).unwrap();
            assert_eq!(fields["description"], expected);
            assert_eq!(fields["restricted"], "finance");
            assert_eq!(fields.len(), 2);
        }
    }
}
