//! Pages that stand alone: one file, with no script and no request. All input reaches them through [`Escaped`].

mod charts;
mod nodes;
pub(crate) mod report;
pub(crate) mod simulation;
pub(crate) mod size;

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use super::plain;

const STYLE: &str = include_str!("page.css");

/// A value that displays as text that is safe both between tags and in a quoted attribute.
struct Escaped<T>(T);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for character in plain(&self.0.to_string()).chars() {
            match character {
                '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(character))?,
                _ => f.write_char(character)?,
            }
        }
        Ok(())
    }
}

/// Writes all that comes before a page's content, up to its main heading.
fn start_page(out: &mut dyn Write, title: &str) -> io::Result<()> {
    let title = Escaped(title);
    writeln!(
        out,
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n<main>\n<h1>{title}</h1>"
    )
}

fn end_page(out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "</main>\n</html>")
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_text() {
        assert_eq!(super::Escaped("<b a=\"'&\">\u{1b}é").to_string(), "&#60;b a=&#34;&#39;&#38;&#34;&#62;\\u{1b}é");
    }
}
