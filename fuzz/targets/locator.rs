//! The parsers of `noetl://` names: whatever parses prints as it was, and nothing is read in two ways.
#![no_main]

use overspill::publish::{LegacyReference, Locator, Reference};

libfuzzer_sys::fuzz_target!(|rest: &str| {
    for start in ["", "noetl://", "noetl://t/p/results/", "noetl://execution/", "noetl://execution/1/result/"] {
        check(&format!("{start}{rest}"));
    }
});

fn check(text: &str) {
    let (locator, legacy) = (text.parse::<Locator>(), text.parse::<LegacyReference>());
    if let Ok(locator) = &locator {
        assert_eq!(locator.to_string(), text);
        assert!(legacy.is_err() && !locator.path().is_empty());
    }
    match text.parse() {
        Ok(Reference::Coordinates(name)) => {
            assert_eq!(Ok(name.locator()), locator);
            assert!(!text.contains(char::is_control) && !text.contains("/../"));
        }
        Ok(Reference::Legacy(reference)) => assert_eq!(Ok(reference), legacy),
        _ => assert!(legacy.is_err()),
    }
}
