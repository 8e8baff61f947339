//! Selectors as `kubectl --selector` takes them, and as a `scale` subresource gives them.

use std::iter::Peekable;
use std::str::FromStr;

use crate::{Operator, Requirement, Selector, Str};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("found '{}', expected: {expected}", found.escape_debug())]
pub struct SelectorError {
    found: Str,
    expected: &'static str,
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let (mut tokens, mut requirements) = (Tokens(text).peekable(), Vec::new());
        while tokens.peek().is_some() {
            if !requirements.is_empty() {
                expect(&mut tokens, "',' or the end", |it| it == ",")?;
            }
            requirements.push(requirement(&mut tokens)?);
        }
        Ok(Self(requirements))
    }
}

fn requirement(tokens: &mut Peekable<Tokens<'_>>) -> Result<Requirement, SelectorError> {
    let is_negated = tokens.next_if_eq(&"!").is_some();
    let key = expect(tokens, "a label's key", |it| it.bytes().all(|byte| byte == b'/' || is_in_value(byte)))?.into();
    let (operator, values) = match tokens.next_if(|it| !is_negated && *it != ",") {
        None => (if is_negated { Operator::DoesNotExist } else { Operator::Exists }, Vec::new()),
        Some("=" | "==") => (Operator::In, vec![value(tokens)]),
        Some("!=") => (Operator::NotIn, vec![value(tokens)]),
        Some("in") => (Operator::In, values(tokens)?),
        Some("notin") => (Operator::NotIn, values(tokens)?),
        Some(sign @ (">" | "<")) => {
            let bound = expect(tokens, "a whole number", |it| it.parse::<i64>().is_ok())?;
            (if sign == ">" { Operator::Gt } else { Operator::Lt }, vec![bound.into()])
        }
        Some(other) => return Err(unexpected(other, "in, notin, =, ==, !=, > or <")),
    };
    Ok(Requirement { key, operator, values })
}

fn values(tokens: &mut Peekable<Tokens<'_>>) -> Result<Vec<Str>, SelectorError> {
    expect(tokens, "'('", |it| it == "(")?;
    let mut values = vec![value(tokens)];
    while expect(tokens, "',' or ')'", |it| matches!(it, "," | ")"))? == "," {
        values.push(value(tokens));
    }
    Ok(values)
}

/// It may be empty.
fn value(tokens: &mut Peekable<Tokens<'_>>) -> Str {
    tokens.next_if(|it| it.bytes().all(is_in_value)).unwrap_or_default().into()
}

fn is_in_value(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

fn expect<'a>(
    tokens: &mut Peekable<Tokens<'a>>,
    expected: &'static str,
    fits: impl Fn(&str) -> bool,
) -> Result<&'a str, SelectorError> {
    tokens.next_if(|it| fits(it)).ok_or_else(|| unexpected(tokens.next().unwrap_or_default(), expected))
}

fn unexpected(found: &str, expected: &'static str) -> SelectorError {
    SelectorError { found: found[..found.floor_char_boundary(80)].into(), expected }
}

struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let text = self.0.trim_ascii_start();
        let len = match text.find(|it: char| it.is_ascii_whitespace() || "=!(),<>".contains(it)) {
            Some(0) => 1 + usize::from(text.starts_with("==") || text.starts_with("!=")),
            end => end.unwrap_or(text.len()),
        };
        let (token, rest) = text.split_at(len);
        self.0 = rest;
        Some(token).filter(|token| !token.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use crate::Selector;

    #[test]
    fn each_form_is_read() {
        let text = " a = 1,b==,example.com/c != x.y, d in (1, 2),e notin(3,4),f,!g,h>5,i<-6 ";
        let written = "a=1,b=,example.com/c!=x.y,d in (1,2),e notin (3,4),f,!g,h>5,i<-6";
        assert_eq!(text.parse::<Selector>().unwrap().to_string(), written);
        assert_eq!(" ".parse(), Ok(Selector::default()));
        for bad in ["a,", ",a", "a b", "a in 1", "a in (1", "!a=1", "a>b", "a=b=c", "a=é", "=a", "a=b/c"] {
            assert!(bad.parse::<Selector>().is_err(), "{bad}");
        }
    }

    #[test]
    fn what_is_read_can_be_written_and_read_again() {
        const PIECES: [&str; 14] = ["a", "b/c", "7", ",", "=", "!=", "!", " in ", " notin ", "(", ")", ">", " ", "é"];
        let mut rng = fastrand::Rng::with_seed(1);
        let texts = (0..20_000).map(|_| (0..rng.u8(1..8)).map(|_| PIECES[rng.usize(..14)]).collect::<String>());
        let read: Vec<Selector> = texts.filter_map(|text| text.parse().ok()).collect();
        assert!(read.len() > 1000);
        read.into_iter().for_each(|selector| assert_eq!(selector.to_string().parse(), Ok(selector)));
    }
}
