//! Makes a file of each attachment that the agent does not take in its prompt.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use daybook_domain::{Attachment, Content, Fields, Takes, text_block};
use daybook_workspace::Workspace;
use url::Url;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

#[derive(Clone)]
pub struct Attachments {
    pub workspace: Arc<Workspace>,
    pub takes: Takes,
    /// See [`Adapter::images_alone`](daybook_config::Adapter::images_alone).
    pub images_alone: bool,
}

impl Attachments {
    /// The blocks as the agent is to get them.
    pub async fn deliver(&self, blocks: Vec<Fields>) -> Result<Vec<Fields>> {
        let is_text = |block: &Fields| block.text_of("type") == Some(r#""text""#);
        if blocks.iter().all(is_text) {
            return Ok(blocks);
        }
        let own = self.clone();
        tokio::task::spawn_blocking(move || own.replace_in(blocks)).await?
    }

    fn replace_in(&self, mut blocks: Vec<Fields>) -> Result<Vec<Fields>> {
        let attachments: Vec<_> = blocks.iter().map(Attachment::of).collect();
        let mut takes = self.takes;
        let is_inline_image = |one: &Attachment| one.is_image() && one.is_inline_for(self.takes);
        let is_only_for_images =
            self.images_alone && attachments.iter().flatten().any(is_inline_image);
        takes.embedded_context &= !is_only_for_images;
        let mut listed = String::new();
        for (block, attachment) in blocks.iter_mut().zip(attachments) {
            let Some(attachment) = attachment.filter(|one| !one.is_inline_for(takes)) else {
                continue;
            };
            let name = attachment.file_name();
            let saved = self.workspace.attach(&name, &decode(&attachment)?);
            let path = saved.with_context(|| format!("cannot write the attachment {name}"))?;
            let uri = Url::from_file_path(&path).map_err(|()| anyhow!("its path is relative"))?;
            *block = attachment.link(uri.as_str());
            listed += &format!("- {}\n", path.display());
        }
        for block in blocks.iter_mut().filter(|_| is_only_for_images) {
            if block.text_of("type") == Some(r#""resource_link""#) {
                *block = text_block(&block.get::<String>("uri").unwrap_or_default());
            }
        }
        // Some agents pass over a link to a file that git ignores.
        if !listed.is_empty() {
            blocks.push(text_block(&format!(
                "<daybook-notice>\nThe user attached these files:\n{listed}</daybook-notice>"
            )));
        }
        Ok(blocks)
    }
}

fn decode(attachment: &Attachment) -> Result<Vec<u8>> {
    match attachment
        .content()
        .context("an attachment has no content")?
    {
        Content::Text(text) => Ok(text.into_bytes()),
        Content::Base64(mut encoded) => {
            encoded.retain(|c| !c.is_ascii_whitespace());
            BASE64
                .decode(encoded)
                .context("an attachment is not base64")
        }
    }
}
