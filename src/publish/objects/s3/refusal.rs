//! Errors as S3 reports them, in XML.

use std::fmt;

use serde::Deserialize;

/// An `<Error>` element. A reply that has none, such as a proxy's page, leaves every field empty.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Refusal {
    pub(super) code: String,
    message: String,
}

impl Refusal {
    /// The first in `body`, at any depth. A key cannot pass for one, since its `<` is escaped.
    pub(super) fn find(body: &[u8]) -> Option<Self> {
        let text = str::from_utf8(body).ok()?;
        let start = text.find("<Error>").or_else(|| text.find("<Error "))?;
        quick_xml::de::from_str(&text[start..]).ok()
    }
}

impl fmt::Display for Refusal {
    /// Continues a sentence.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        [&self.code, &self.message]
            .into_iter()
            .filter(|text| !text.is_empty())
            .try_for_each(|text| write!(f, ": {text}"))
    }
}

/// The same XML, without the two words by which object_store takes a success for a failure. They can be part of a key,
/// which the replies to a deletion and to the end of an upload repeat.
pub(super) fn without_alarming_words(xml: &str) -> String {
    xml.replace("InternalError", "&#73;nternalError").replace("SlowDown", "&#83;lowDown")
}
