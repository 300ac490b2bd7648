//! What a prompt has besides text, and in which form an agent gets it.

use serde::Deserialize;

use crate::{Fields, limit};

/// Those that every model with vision reads.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// As JSON. Anthropic refuses a larger image, and then every later turn of that conversation.
const INLINE_MEDIA_BYTES: usize = 5_000_000;
/// More would fill the model's context.
const INLINE_TEXT_BYTES: usize = 256 * 1024;

/// ACP's `promptCapabilities`: what an agent takes besides text and links.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Takes {
    pub image: bool,
    pub audio: bool,
    pub embedded_context: bool,
}

/// A content block that carries a file.
pub struct Attachment {
    kind: Kind,
    /// The block, or the resource in it.
    holder: Fields,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Image,
    Audio,
    TextResource,
    BinaryResource,
}

pub enum Content {
    Text(String),
    Base64(String),
}

impl Content {
    /// It looks only at the characters, which is enough to catch a data URL or a path.
    pub fn is_sound(&self) -> bool {
        let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(&byte);
        match self {
            Self::Text(_) => true,
            Self::Base64(encoded) => encoded.bytes().all(is_base64),
        }
    }
}

impl Attachment {
    /// `None` for text, a link, or a kind that Daybook does not know.
    pub fn of(block: &Fields) -> Option<Self> {
        let (kind, holder) = match &*block.get::<String>("type")? {
            "image" => (Kind::Image, block.clone()),
            "audio" => (Kind::Audio, block.clone()),
            "resource" => match block.get::<Fields>("resource")? {
                resource if resource.contains("text") => (Kind::TextResource, resource),
                resource => (Kind::BinaryResource, resource),
            },
            _ => return None,
        };
        Some(Self { kind, holder })
    }

    pub fn mime_type(&self) -> Option<String> {
        let mut mime_type = self.holder.get("mimeType")?;
        limit::truncate(&mut mime_type, limit::NAME_CHARS);
        Some(mime_type)
    }

    /// Safe as the name of a file.
    pub fn file_name(&self) -> String {
        const MOST_CHARS: usize = 60;
        let uri: String = self.holder.get("uri").unwrap_or_default();
        let path = uri.split(['?', '#']).next().unwrap_or_default();
        let last = path.rsplit('/').next().unwrap_or_default();
        let mut name = percent_encoding::percent_decode_str(last)
            .decode_utf8_lossy()
            .into_owned();
        if name.trim_matches('.').is_empty() {
            let mime_type = self.mime_type().unwrap_or_default();
            let subtype = mime_type.split(['/', '+', ';']).nth(1);
            name = format!("attachment.{}", subtype.unwrap_or("bin"));
        }
        let is_odd = |c: char| !c.is_alphanumeric() && !".-_".contains(c);
        limit::last_chars(&name, MOST_CHARS).replace(is_odd, "_")
    }

    /// `None` if the block lacks it.
    pub fn content(&self) -> Option<Content> {
        let content = self.holder.get(self.content_field())?;
        Some(match self.kind {
            Kind::TextResource => Content::Text(content),
            Kind::Image | Kind::Audio | Kind::BinaryResource => Content::Base64(content),
        })
    }

    /// Its path from the block.
    pub fn content_path(&self) -> String {
        match self.kind {
            Kind::Image | Kind::Audio => self.content_field().into(),
            Kind::TextResource | Kind::BinaryResource => {
                format!("resource.{}", self.content_field())
            }
        }
    }

    /// What stands for it where its content is elsewhere.
    pub fn link(&self, uri: &str) -> Fields {
        let mut link = Fields::default()
            .with("type", &"resource_link")
            .with("uri", &uri)
            .with("name", &self.file_name());
        if let Some(mime_type) = self.mime_type() {
            link.insert("mimeType", &mime_type);
        }
        link
    }

    /// Whether the agent gets it in the prompt. Any other becomes a file in its workspace.
    pub fn is_inline_for(&self, takes: Takes) -> bool {
        let bytes = self.holder.size();
        match self.kind {
            Kind::Image => {
                let is_known = IMAGE_TYPES.contains(&&*self.mime_type().unwrap_or_default());
                takes.image && is_known && bytes <= INLINE_MEDIA_BYTES
            }
            Kind::Audio => takes.audio && bytes <= INLINE_MEDIA_BYTES,
            Kind::TextResource => takes.embedded_context && bytes <= INLINE_TEXT_BYTES,
            // Agents that take resources drop these, or show the model their base64.
            Kind::BinaryResource => false,
        }
    }

    pub fn is_image(&self) -> bool {
        self.kind == Kind::Image
    }

    fn content_field(&self) -> &'static str {
        match self.kind {
            Kind::Image | Kind::Audio => "data",
            Kind::TextResource => "text",
            Kind::BinaryResource => "blob",
        }
    }
}
