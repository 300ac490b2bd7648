//! `--attach`: files that go with a prompt.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use daybook_domain::Fields;
use url::Url;

const MIB: u64 = 1024 * 1024;
/// Of all together. As base64, they leave room for the text in the body of a request.
const MOST_BYTES: u64 = 23 * MIB;
/// JSON's escapes can make text six times as long.
const MOST_TEXT_BYTES: usize = 256 * 1024;

/// An ACP content block for each.
pub fn blocks(paths: &[impl AsRef<Path>]) -> Result<Vec<Fields>> {
    let mut blocks = Vec::new();
    let mut room = MOST_BYTES;
    for path in paths.iter().map(AsRef::as_ref) {
        let mut content = Vec::new();
        File::open(path)
            .and_then(|file| file.take(room + 1).read_to_end(&mut content))
            .with_context(|| format!("cannot attach {}", path.display()))?;
        ensure!(
            content.len() as u64 <= room,
            "with {}, the attachments are over {} MiB; use `daybook files put`",
            path.display(),
            MOST_BYTES / MIB
        );
        room -= content.len() as u64;
        blocks.push(block(path, &content)?);
    }
    Ok(blocks)
}

fn block(path: &Path, content: &[u8]) -> Result<Fields> {
    // Only its name: the agent would look for a file at the path that it has here.
    let mut uri = Url::parse("attachment:///")?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let segments = uri.path_segments_mut();
    segments
        .map_err(|()| anyhow!("it has no path"))?
        .pop_if_empty()
        .push(&name);
    let named = Fields::default().with("uri", &uri.as_str());

    let mime_type = mime_guess::from_path(path).first_or_octet_stream();
    let text = str::from_utf8(content).ok();
    let resource = if let Some(text) = text.filter(|text| is_plain(text)) {
        named.with("text", &text)
    } else {
        let named = named.with("mimeType", &mime_type.essence_str());
        let encoded = BASE64_STANDARD.encode(content);
        if let kind @ ("image" | "audio") = mime_type.type_().as_str() {
            return Ok(named.with("type", &kind).with("data", &encoded));
        }
        named.with("blob", &encoded)
    };
    let block = Fields::default().with("type", &"resource");
    Ok(block.with("resource", &resource))
}

fn is_plain(text: &str) -> bool {
    text.len() <= MOST_TEXT_BYTES && !text.contains('\0')
}
