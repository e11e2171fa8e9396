//! Markdown in the formatting that Slack and WhatsApp share, and in pieces that both accept.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::value::escape_control_chars;

/// Both allow about 4,000 characters.
const MAX_WIDTH: usize = 3800;
const MAX_PARTS: usize = 12;
const FENCE: &str = "```";
const CUT: &str = "(The rest is too long to send. It is in the console.)";

/// Returns Markdown that shows `text` as it is.
pub fn escape_markdown(text: &str) -> String {
    text.chars().flat_map(|c| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c])).collect()
}

/// A link always shows its address, and a table becomes aligned text.
pub fn from_markdown(markdown: &str) -> String {
    let markdown = escape_control_chars(markdown);
    let mut writer = Writer::default();
    for (event, range) in
        Parser::new_ext(&markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).into_offset_iter()
    {
        // In 2*3*4, the stars are no emphasis.
        let is_in_word = markdown[..range.start].ends_with(char::is_alphanumeric)
            && markdown[range.end..].starts_with(char::is_alphanumeric);
        let is_emphasis = matches!(event, Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis));
        writer.write(if is_emphasis && is_in_word { Event::Text("*".into()) } else { event });
    }
    writer.text.trim().to_owned()
}

#[derive(Default)]
struct Writer {
    text: String,
    /// The next number of each open list. A list with bullets has none.
    lists: Vec<Option<u64>>,
    /// Where each open quote, link or cell begins, and a link's address.
    open: Vec<(usize, String)>,
    table: Option<Vec<Vec<String>>>,
    /// Bold inside bold would end it.
    bold_depth: usize,
}

impl Writer {
    fn write(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.text += &*text,
            Event::Code(code) if self.table.is_some() => self.text += &*code,
            Event::Code(code) => self.text += &*format!("`{code}`"),
            Event::SoftBreak | Event::HardBreak => self.text.push('\n'),
            Event::Rule => self.text += "---\n\n",
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Strong | Tag::Heading { .. } => {
                self.mark_if(self.bold_depth == 0, '*');
                self.bold_depth += 1;
            }
            Tag::Emphasis => self.mark_if(true, '_'),
            Tag::Strikethrough => self.mark_if(true, '~'),
            Tag::CodeBlock(_) => {
                self.end_line();
                self.text += "```\n";
            }
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                self.end_line();
                self.text += &*"    ".repeat(self.lists.len().saturating_sub(1).min(8));
                let number =
                    self.lists.last_mut().and_then(Option::as_mut).map(|next| std::mem::replace(next, *next + 1));
                self.text += &*number.map_or("• ".into(), |number| format!("{number}. "));
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.open.push((self.text.len(), dest_url.to_string()))
            }
            Tag::BlockQuote(_) | Tag::TableCell => self.open.push((self.text.len(), String::new())),
            Tag::Table(_) => self.table = Some(Vec::new()),
            Tag::TableHead | Tag::TableRow => self.table.iter_mut().for_each(|rows| rows.push(Vec::new())),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Strong | TagEnd::Heading(_) => {
                self.bold_depth -= 1;
                self.mark_if(self.bold_depth == 0, '*');
            }
            TagEnd::Emphasis => self.mark_if(true, '_'),
            TagEnd::Strikethrough => self.mark_if(true, '~'),
            TagEnd::CodeBlock => {
                self.end_line();
                self.text += FENCE;
            }
            TagEnd::List(_) => _ = self.lists.pop(),
            TagEnd::Link | TagEnd::Image => {
                let (label, address) = self.close();
                self.text +=
                    &*if label.is_empty() || label == address { address } else { format!("{label} ({address})") };
            }
            TagEnd::BlockQuote(_) => {
                let (quote, _) = self.close();
                // Quotes are not nested, so that depth cannot multiply the text.
                let lines =
                    quote.trim_end().lines().map(|line| format!("> {}", line.strip_prefix("> ").unwrap_or(line)));
                self.text += &*lines.collect::<Vec<_>>().join("\n");
            }
            TagEnd::TableCell => {
                let (cell, _) = self.close();
                self.table.iter_mut().filter_map(|rows| rows.last_mut()).for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Table => self.text += &*aligned(&self.table.take().unwrap_or_default()),
            _ => {}
        }
        use TagEnd::{BlockQuote, CodeBlock, Heading, HtmlBlock, List, Paragraph, Table};
        if matches!(tag, Paragraph | Heading(_) | CodeBlock | BlockQuote(_) | Table | List(_) | HtmlBlock) {
            self.end_line();
            self.mark_if(self.lists.is_empty(), '\n');
        }
    }

    fn mark_if(&mut self, condition: bool, mark: char) {
        if condition && self.table.is_none() {
            self.text.push(mark);
        }
    }

    fn end_line(&mut self) {
        self.mark_if(!self.text.is_empty() && !self.text.ends_with('\n'), '\n');
    }

    /// Takes back what was written since the innermost open element began.
    fn close(&mut self) -> (String, String) {
        let (start, address) = self.open.pop().unwrap_or_default();
        (self.text.split_off(start), address)
    }
}

fn aligned(rows: &[Vec<String>]) -> String {
    const MAX_PADDING: usize = 40;
    let width_of = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width_of).map(|width| width.min(MAX_PADDING)).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}"));
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    format!("{FENCE}\n{}{FENCE}", rows.iter().map(line).collect::<String>())
}

/// Slack counts these three as it gets them, escaped.
fn char_width(c: char) -> usize {
    if matches!(c, '&' | '<' | '>') { "&amp;".len() } else { c.len_utf16() }
}

pub fn width(text: &str) -> usize {
    text.chars().map(char_width).sum()
}

/// Splits at a paragraph, a line or a word if it can. A code block is closed, and opened again in the next part.
pub fn split(text: &str) -> Vec<String> {
    let (mut parts, mut rest, mut is_in_code) = (Vec::new(), text, false);
    while !rest.trim().is_empty() {
        if parts.len() == MAX_PARTS {
            parts.push(CUT.to_owned());
            break;
        }
        let (part, after) = rest.split_at(split_point(rest));
        let opening = if is_in_code { "```\n" } else { "" };
        is_in_code ^= part.matches(FENCE).count() % 2 == 1;
        let closing = if is_in_code && !after.is_empty() { "\n```" } else { "" };
        parts.extend((!part.trim().is_empty()).then(|| format!("{opening}{}{closing}", part.trim_end())));
        rest = after;
    }
    parts
}

fn split_point(text: &str) -> usize {
    let mut width = 0;
    let is_over = |(_, c): &(usize, char)| {
        width += char_width(*c);
        width > MAX_WIDTH
    };
    let Some((limit, _)) = text.char_indices().find(is_over) else { return text.len() };
    let after =
        |separator: &str| text[..limit].rfind(separator).filter(|at| *at > limit / 2).map(|at| at + separator.len());
    ["\n\n", "\n", " "].into_iter().find_map(after).unwrap_or(limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_becomes_chat_formatting() {
        let markdown = "# **Stock** now\n\n**14** *lamps*, ~~6~~ `LMP_1`. See [the list](https://a.example) or <https://b.example>.\n\n\
                        1. one\n   - inner\n2. two\n\n> said\n> > twice\n\n| Store | **n** |\n|---|---|\n| north | 14 |\n\n```lua\nx = 1\n```\n<!channel>";
        let expected = "*Stock now*\n\n*14* _lamps_, ~6~ `LMP_1`. See the list (https://a.example) or https://b.example.\n\n\
                        1. one\n    • inner\n2. two\n\n> said\n> \n> twice\n\n```\nStore  n\nnorth  14\n```\n\n```\nx = 1\n```\n\n<!channel>";
        assert_eq!(from_markdown(markdown), expected);
        assert_eq!(from_markdown("2*3*4"), "2*3*4");
    }

    #[test]
    fn escaped_text_comes_out_as_it_went_in() {
        let text = "# [a](b) *c* <d> 1. e_f_ `g` &amp; \\";
        assert_eq!(from_markdown(&escape_markdown(text)), text);
    }

    #[test]
    fn parts_fit_and_lose_no_word() {
        let pieces =
            ["word ", "\n", "\n\n", "😀", "&<>", "\n```\ncode\n```\n", "- ", "> ", "**", "|a|b|\n|-|-|\n", "[a](b)"];
        let mut random = fastrand::Rng::with_seed(23);
        let letters = |text: &str| text.chars().filter(|c| !c.is_whitespace() && *c != '`').collect::<String>();
        for _ in 0..40 {
            let markdown: String = (0..random.usize(..3000)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let text = from_markdown(&markdown);
            let parts = split(&text);
            assert!(parts.iter().all(|part| width(part) < 4000 && !part.trim().is_empty()));
            assert_eq!(letters(&parts.concat()), letters(&text));
        }
    }

    #[test]
    fn a_code_block_is_closed_in_each_part_and_an_endless_answer_is_cut() {
        let parts = split(&format!("```\n{}```", "line\n".repeat(1000)));
        assert!(parts.len() == 2 && parts.iter().all(|part| part.starts_with(FENCE) && part.ends_with(FENCE)));
        assert_eq!(split(&"x".repeat(1 << 20)).last().unwrap(), CUT);
    }
}
