//! Git's binary patches: a file's whole content, deflated and in base 85.

use std::io::Write;

use flate2::{Compression, write::ZlibEncoder};

/// Git looks no further for a NUL.
const SNIFFED_BYTES: usize = 8_000;
const LINE_BYTES: usize = 52;
/// The old content serves only `git apply --reverse`, and may not crowd out other files.
const LARGEST_REVERSIBLE: usize = 1024 * 1024;

pub fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(SNIFFED_BYTES)].contains(&0)
}

/// `None` if it would not fit.
pub fn patch(old: Option<&[u8]>, new: &[u8], room: usize) -> Option<Vec<u8>> {
    let mut text = b"GIT binary patch\n".to_vec();
    write_literal(&mut text, new, room)?;
    if let Some(old) = old
        && old.len() <= LARGEST_REVERSIBLE
    {
        write_literal(&mut text, old, room)?;
    }
    Some(text)
}

fn write_literal(text: &mut Vec<u8>, content: &[u8], room: usize) -> Option<()> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    for piece in content.chunks(64 * 1024) {
        encoder.write_all(piece).expect("it writes to memory");
        if text.len() + encoder.get_ref().len() / 4 * 5 > room {
            return None;
        }
    }
    let deflated = encoder.finish().expect("it writes to memory");
    text.extend(format!("literal {}\n", content.len()).as_bytes());
    for line in deflated.chunks(LINE_BYTES) {
        // A letter gives the line's length, since its last group is padded.
        text.extend((b'A'..=b'Z').chain(b'a'..=b'z').nth(line.len() - 1));
        let mut padded = [0; LINE_BYTES];
        padded[..line.len()].copy_from_slice(line);
        text.extend(base85::encode(&padded[..line.len().next_multiple_of(4)]).as_bytes());
        text.push(b'\n');
    }
    text.push(b'\n');
    Some(())
}
