//! What search knows of text: which of a log's is kept, how it is split into terms, and what is
//! shown of a match. None of it is left to Postgres, whose rules depend on its locale.

mod passages;
mod query;
mod terms;
#[cfg(test)]
mod tests;

pub use passages::{Passage, Passages, prompt_blob};
pub use query::Query;
pub use terms::{Term, terms};
