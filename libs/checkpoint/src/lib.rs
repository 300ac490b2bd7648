//! The format of checkpoints. It does no I/O of its own.
//!
//! A checkpoint is a [`Manifest`]: the files that differ from what a session began with. Files and
//! manifests alike are stored as [`Chunk`]s, which are named by their hash, so a turn adds only
//! what it changed. Each chunk lists those that it refers to, which lets a store keep or collect
//! them without knowing what they hold.

mod chunk;
mod content;
mod entry;
#[cfg(test)]
mod fuzz;
mod manifest;
mod path;
#[cfg(test)]
mod tests;

pub use chunk::{Chunk, Error, LARGEST_CHUNK, Source, decode_chunks};
pub use content::{read_content, read_contents, write_content};
pub use entry::{Entry, File, Kind, Original};
pub use manifest::{Header, Manifest, Outline, read_pages};
pub use path::{RelativePath, WORK};
