//! The OpenAPI and AsyncAPI documents, generated from the tables of actions, errors and events.

mod asyncapi;
mod openapi;

use schemars::{SchemaGenerator, generate::SchemaSettings};

pub use self::{asyncapi::asyncapi, openapi::openapi};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn generator(mut settings: SchemaSettings) -> SchemaGenerator {
    settings.definitions_path = "/components/schemas".into();
    settings.into_generator()
}
