//! An agent's Markdown as HTML that is safe to insert.

use std::time::Instant;

use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{
    Alignment, CodeBlockKind, CowStr, Event, LinkType, Options, Parser, Tag, TagEnd,
    TextMergeStream,
};

use super::styled;

/// A longer block is sent again too often, while it streams, to be coloured each time.
const COLOURED_BYTES: usize = 16 * 1024;

struct Writer<'a> {
    events: Vec<Event<'a>>,
    open_links: Vec<OpenLink<'a>>,
    /// Within a code block: its language, which may be empty.
    language: Option<String>,
    deadline: Instant,
}

enum OpenLink<'a> {
    Kept,
    /// It leads to a file, whose path is shown. Its text begins at this event.
    File {
        path: CowStr<'a>,
        start: usize,
    },
    Dropped,
}

/// An agent's HTML stays text, an image becomes a link, and only a link to the web or to mail stays
/// one. Code is coloured until `deadline`.
pub fn safe_html(text: &str, deadline: Instant) -> String {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut writer = Writer {
        events: Vec::new(),
        open_links: Vec::new(),
        language: None,
        deadline,
    };
    for event in TextMergeStream::new(Parser::new_ext(text, options)) {
        writer.add(event);
    }
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, writer.events.into_iter());
    html
}

impl<'a> Writer<'a> {
    fn add(&mut self, event: Event<'a>) {
        let safe = match event {
            Event::Text(text) => return self.add_text(text),
            Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
            Event::Start(Tag::CodeBlock(kind)) => {
                let info = match &kind {
                    CodeBlockKind::Fenced(info) => info,
                    CodeBlockKind::Indented => "",
                };
                self.language = info.split([' ', ',']).next().map(String::from);
                Event::Start(Tag::CodeBlock(kind))
            }
            Event::End(TagEnd::HtmlBlock | TagEnd::CodeBlock) => {
                self.language = None;
                Event::End(TagEnd::CodeBlock)
            }
            // Alignment would be a style attribute, which the content security policy forbids.
            Event::Start(Tag::Table(columns)) => {
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
            }
            // A box with no label would be announced as a field.
            Event::TaskListMarker(is_done) => Event::Text(if is_done { "☑ " } else { "☐ " }.into()),
            Event::Start(
                Tag::Link {
                    link_type,
                    dest_url,
                    ..
                }
                | Tag::Image {
                    link_type,
                    dest_url,
                    ..
                },
            ) => {
                return self.open_link(link_type, dest_url);
            }
            Event::End(TagEnd::Link | TagEnd::Image) => return self.close_link(),
            other => other,
        };
        self.events.push(safe);
    }

    fn add_text(&mut self, text: CowStr<'a>) {
        if let Some(language) = self.language.clone() {
            self.add_code(&language, &text);
        } else if self.open_links.is_empty() {
            for span in LinkFinder::new().kinds(&[LinkKind::Url]).spans(&text) {
                let piece = CowStr::from(span.as_str().to_owned());
                if span.kind().is_some() && is_web_or_mail(&piece) {
                    self.open_link(LinkType::Autolink, piece.clone());
                    self.events.push(Event::Text(piece));
                    self.close_link();
                } else {
                    self.events.push(Event::Text(piece));
                }
            }
        } else {
            self.events.push(Event::Text(text));
        }
    }

    fn add_code(&mut self, language: &str, code: &str) {
        let mut coloured = Vec::new().into_iter();
        if code.len() <= COLOURED_BYTES {
            coloured = styled::highlight(language, code, self.deadline).into_iter();
        }
        for line in code.split_inclusive('\n') {
            let Some(spans) = coloured.next() else {
                self.events.push(Event::Text(line.to_owned().into()));
                continue;
            };
            for span in spans {
                self.events.extend([
                    Event::InlineHtml(format!(r#"<span class="{}">"#, span.style).into()),
                    Event::Text(span.text.into()),
                    Event::InlineHtml("</span>".into()),
                ]);
            }
            if line.ends_with('\n') {
                self.events.push(Event::Text("\n".into()));
            }
        }
    }

    fn open_link(&mut self, link_type: LinkType, dest_url: CowStr<'a>) {
        let link = if link_type == LinkType::Email || is_web_or_mail(&dest_url) {
            self.events.push(Event::Start(Tag::Link {
                link_type,
                dest_url,
                title: "".into(),
                id: "".into(),
            }));
            OpenLink::Kept
        } else if let Some(path) = path_in(&dest_url) {
            OpenLink::File {
                path: path.into(),
                start: self.events.len(),
            }
        } else {
            OpenLink::Dropped
        };
        self.open_links.push(link);
    }

    fn close_link(&mut self) {
        match self.open_links.pop() {
            Some(OpenLink::Kept) => self.events.push(Event::End(TagEnd::Link)),
            Some(OpenLink::File { path, start }) => {
                let says_it = matches!(&self.events[start..], [Event::Text(text) | Event::Code(text)] if *text == path);
                if !says_it {
                    self.events
                        .extend([Event::Text(" ".into()), Event::Code(path)]);
                }
            }
            Some(OpenLink::Dropped) | None => {}
        }
    }
}

fn is_web_or_mail(url: &str) -> bool {
    ["https://", "http://", "mailto:"]
        .iter()
        .any(|scheme| url.starts_with(scheme))
}

/// In `a.rs:12` a line follows the colon, and in `javascript:x` none does.
fn path_in(destination: &str) -> Option<String> {
    let path = destination.strip_prefix("file://").unwrap_or(destination);
    let has_scheme = path.split_once(':').is_some_and(|(before, after)| {
        !before.contains('/') && !after.starts_with(|c: char| c.is_ascii_digit())
    });
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    (!has_scheme && !path.is_empty() && !path.starts_with('#')).then(|| decoded.into())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn html_of(markdown: &str) -> String {
        safe_html(markdown, Instant::now() + Duration::from_mins(5))
            .trim()
            .into()
    }

    #[test]
    fn hostile_markup_stays_text() {
        for (markdown, html) in [
            (
                "**a** <img src=x onerror=alert(1)>",
                "<p><strong>a</strong> &lt;img src=x onerror=alert(1)&gt;</p>",
            ),
            (
                "<script>x</script>",
                "<pre><code>&lt;script&gt;x&lt;/script&gt;</code></pre>",
            ),
            (
                "[a](javascript:x) [b](/console/sign-out) [c](&#106;avascript:x)",
                "<p>a b <code>/console/sign-out</code> c</p>",
            ),
            (
                "![pixel](https://example.com/p)",
                r#"<p><a href="https://example.com/p">pixel</a></p>"#,
            ),
            (
                "```python\n# <b>\n```",
                "<pre><code class=\"language-python\"><span class=\"code-comment\"># &lt;b&gt;</span>\n</code></pre>",
            ),
        ] {
            assert_eq!(html_of(markdown), html);
        }
    }

    #[test]
    fn a_bare_address_is_a_link_and_a_link_to_a_file_keeps_its_path() {
        assert_eq!(
            html_of("See https://example.com/a_b_c. Not `https://example.com`, nor ftp://a.b"),
            "<p>See <a href=\"https://example.com/a_b_c\">https://example.com/a_b_c</a>. \
             Not <code>https://example.com</code>, nor ftp://a.b</p>"
        );
        assert_eq!(
            html_of("[a.rs](src/a.rs:12), [b.rs](b.rs), [c](file:///my%20code/c)"),
            "<p>a.rs <code>src/a.rs:12</code>, b.rs, c <code>/my code/c</code></p>"
        );
    }
}
