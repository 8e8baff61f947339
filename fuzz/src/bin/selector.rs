//! A selector survives printing, and no word of its text is lost.

#![no_main]

use libfuzzer_sys::fuzz_target;
use plimsoll_model::Selector;

fuzz_target!(|text: &str| {
    let selector = match text.parse::<Selector>() {
        Ok(selector) => selector,
        Err(error) => {
            assert!(!error.to_string().contains(char::is_control), "{error:?} would reach a terminal unescaped");
            return;
        }
    };
    let written = selector.to_string();
    assert_eq!(words(&written), words(text));
    assert_eq!(written.parse(), Ok(selector));
});

/// Returns the keys and values. `in` and `notin` are left out, because a list of one value is printed without them.
fn words(text: &str) -> Vec<&str> {
    let pieces = text.split(|character: char| character.is_ascii_whitespace() || "=!(),<>".contains(character));
    pieces.filter(|word| !matches!(*word, "" | "in" | "notin")).collect()
}
