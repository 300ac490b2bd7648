//! Markdown and diffs for the console. Each takes a list and answers with one, in the same order.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    response::Response,
};
use daybook_api::{MAX_BODY_BYTES, parse_argument};
use daybook_domain::Json;
use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use serde::de::DeserializeOwned;

use crate::{Gateway, failure::Failure, http};

/// From texts to HTML.
pub async fn markdown(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    render_each(gateway, request, |text: String| safe_html(&text)).await
}

/// From pairs of an old and a new text to unified diffs.
pub async fn diff(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let unified = |(old, new): (String, String)| {
        let diff = similar::TextDiff::configure()
            .timeout(Duration::from_millis(100))
            .diff_lines(&old, &new);
        diff.unified_diff().missing_newline_hint(false).to_string()
    };
    render_each(gateway, request, unified).await
}

async fn render_each<T: DeserializeOwned + Send + 'static>(
    gateway: Arc<Gateway>,
    request: Request,
    render: fn(T) -> String,
) -> Response {
    let (parts, body) = request.into_parts();
    let rendered = async {
        http::authenticate(gateway, &parts).await?;
        let items: Vec<T> = parse_argument(&http::rpc::read_body(body, MAX_BODY_BYTES).await?)?;
        let all = move || Json::of(&items.into_iter().map(render).collect::<Vec<_>>());
        tokio::task::spawn_blocking(all)
            .await
            .map_err(Failure::internal)
    };
    http::answer("console", rendered.await)
}

/// An agent's HTML stays text, an image becomes a link, and only a link to the web or to mail stays
/// one.
fn safe_html(text: &str) -> String {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut events = Vec::new();
    // For each link that is open, whether it was kept.
    let mut open_links = Vec::new();
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Html(html) | Event::InlineHtml(html) => events.push(Event::Text(html)),
            Event::Start(Tag::HtmlBlock) => {
                events.push(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)));
            }
            Event::End(TagEnd::HtmlBlock) => events.push(Event::End(TagEnd::CodeBlock)),
            // Alignment would be a style attribute, which the content security policy forbids.
            Event::Start(Tag::Table(columns)) => {
                let unaligned = vec![Alignment::None; columns.len()];
                events.push(Event::Start(Tag::Table(unaligned)));
            }
            Event::Start(
                Tag::Link {
                    link_type,
                    dest_url,
                    title,
                    id,
                }
                | Tag::Image {
                    link_type,
                    dest_url,
                    title,
                    id,
                },
            ) => {
                let is_kept = link_type == LinkType::Email || is_web_or_mail(&dest_url);
                open_links.push(is_kept);
                if is_kept {
                    events.push(Event::Start(Tag::Link {
                        link_type,
                        dest_url,
                        title,
                        id,
                    }));
                }
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                if open_links.pop() == Some(true) {
                    events.push(Event::End(TagEnd::Link));
                }
            }
            other => events.push(other),
        }
    }
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events.into_iter());
    html
}

fn is_web_or_mail(url: &str) -> bool {
    ["https://", "http://", "mailto:"]
        .iter()
        .any(|scheme| url.starts_with(scheme))
}

#[cfg(test)]
mod tests {
    use super::*;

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
                "<p>a b c</p>",
            ),
            (
                "![pixel](https://example.com/p)",
                r#"<p><a href="https://example.com/p">pixel</a></p>"#,
            ),
        ] {
            assert_eq!(safe_html(markdown).trim(), html);
        }
    }
}
