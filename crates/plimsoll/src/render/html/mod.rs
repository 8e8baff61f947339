//! Pages that stand alone: one file, with no script and no request. All input reaches them through [`Text`].

mod charts;
mod nodes;
pub(crate) mod report;
pub(crate) mod simulation;

use std::fmt::{self, Display};
use std::io::{self, Write};

use super::plain;

struct Text<T>(T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        plain(&self.0.to_string()).chars().try_for_each(|it| match it {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(it)),
            _ => write!(f, "{it}"),
        })
    }
}

fn page(out: &mut dyn Write, title: &str, body: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let (title, style) = (Text(title), include_str!("page.css"));
    writeln!(
        out,
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{style}</style>\n<main>\n<h1>{title}</h1>"
    )?;
    body(out)?;
    writeln!(out, "</main>\n</html>")
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_text() {
        assert_eq!(super::Text("<b a=\"'&\">\u{1b}é").to_string(), "&#60;b a=&#34;&#39;&#38;&#34;&#62;\\u{1b}é");
    }
}
