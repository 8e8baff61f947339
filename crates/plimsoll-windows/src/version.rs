use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u16,
    pub minor: u16,
    pub patch: u16,
}

impl Version {
    pub const fn new(major: u16, minor: u16, patch: u16) -> Self {
        Self { major, minor, patch }
    }

    /// Of the start of a tag or of what a component reports, such as `3.9` or `v1.27.4-eks-1`.
    pub(crate) fn leading(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let mut numbers = text.split(|it: char| !it.is_ascii_digit() && it != '.').next()?.split('.');
        let mut next = || numbers.next()?.parse().ok();
        Some(Self::new(next()?, next()?, next().unwrap_or(0)))
    }
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_whole = |version: &Self| version.to_string() == text.strip_prefix('v').unwrap_or(text);
        Self::leading(text).filter(is_whole).ok_or("write a release with all three numbers, such as 1.34.3")
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_may_have_a_suffix_and_a_flag_may_not() {
        for (text, leading, is_whole) in [
            ("v1.27.4", Some(Version::new(1, 27, 4)), true),
            ("1.6.21+azure", Some(Version::new(1, 6, 21)), false),
            ("3.10", Some(Version::new(3, 10, 0)), false),
            ("latest", None, false),
            ("1.99999999999.0", None, false),
        ] {
            assert_eq!((Version::leading(text), text.parse::<Version>().is_ok()), (leading, is_whole), "{text}");
        }
    }
}
