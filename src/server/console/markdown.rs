//! A model's Markdown as HTML that can run nothing and load nothing.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, html};

use crate::value::escape_control_chars;

/// HTML in it stays text. An image becomes a link, since loading one would send its address to another site.
pub fn to_html(text: &str) -> String {
    let text = escape_control_chars(text);
    let events =
        Parser::new_ext(&text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(|event| match event {
            Event::Html(markup) | Event::InlineHtml(markup) => Event::Text(markup),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::Start(Tag::Image { link_type, dest_url, title, id }) => {
                Event::Start(Tag::Link { link_type, dest_url, title, id })
            }
            Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
            Event::SoftBreak => Event::HardBreak,
            other => other,
        });
    let mut markup = String::new();
    html::push_html(&mut markup, events);
    ammonia::Builder::default().url_schemes(["http", "https", "mailto"].into()).clean(&markup).to_string()
}

#[cfg(test)]
mod tests {
    use super::to_html;

    #[test]
    fn nothing_in_an_answer_runs_or_loads() {
        let html =
            to_html("**a** <img src=x onerror=y> [b](javascript:c) ![d](https://e.example/f)\n\n<script>g</script>");
        let expected = "<p><strong>a</strong> &lt;img src=x onerror=y&gt; <a rel=\"noopener noreferrer\">b</a> \
                        <a href=\"https://e.example/f\" rel=\"noopener noreferrer\">d</a></p>\n<p>&lt;script&gt;g&lt;/script&gt;</p>\n";
        assert_eq!(html, expected);
    }
}
