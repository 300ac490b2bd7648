//! Whom a commit credits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Actor;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Author {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
}

impl Actor {
    /// `None` for a token that acts for nobody.
    pub fn author(&self) -> Option<Author> {
        Author::parse(self.on_behalf_of.as_deref()?)
    }
}

impl Author {
    /// From a name, an address, or `Name <address>`. `None` if git would find no name in it.
    pub(crate) fn parse(person: &str) -> Option<Self> {
        let (name, email) = match person
            .trim()
            .strip_suffix('>')
            .and_then(|rest| rest.split_once('<'))
        {
            Some((name, email)) => (name, Some(email)),
            None if person.contains('@') && !person.starts_with('@') => ("", Some(person)),
            None => (person, None),
        };
        let clean = |text: &str| text.replace(['<', '>'], "").trim().to_owned();
        let mut name = clean(name);
        if name.is_empty() {
            name = clean(email?.split('@').next()?);
        }
        name.contains(char::is_alphanumeric).then(|| Self {
            name,
            email: email.map(clean),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_person_is_credited_however_they_are_named() {
        for (person, name, email) in [
            ("ada", "ada", None),
            ("@ada", "@ada", None),
            ("ada@example.com", "ada", Some("ada@example.com")),
            ("Ada L <ada@example.com>", "Ada L", Some("ada@example.com")),
        ] {
            let author = Author::parse(person).unwrap();
            assert_eq!((&*author.name, author.email.as_deref()), (name, email));
        }
        assert_eq!(Author::parse("<...>"), None);
    }
}
