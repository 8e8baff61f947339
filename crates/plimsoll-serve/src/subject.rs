//! Who a client certificate names. It is read only after TLS has verified it.

const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const OBJECT_IDENTIFIER: u8 = 0x06;
const VERSION: u8 = 0xa0;
const COMMON_NAME: &[u8] = &[0x55, 4, 3];
const ORGANIZATION: &[u8] = &[0x55, 4, 10];

/// The subject's common name and organisations, from DER. See RFC 5280, section 4.1.
pub(crate) fn read(mut certificate: &[u8]) -> Option<(String, Vec<String>)> {
    let mut signed = expect(&mut expect(&mut certificate, SEQUENCE)?, SEQUENCE)?;
    // The serial number, the algorithm, the issuer and the validity come first.
    for _ in 0..4 + usize::from(signed.first() == Some(&VERSION)) {
        take(&mut signed)?;
    }
    let mut subject = expect(&mut signed, SEQUENCE)?;
    let (mut name, mut organizations) = (String::new(), Vec::new());
    while !subject.is_empty() {
        let mut attributes = expect(&mut subject, SET)?;
        while !attributes.is_empty() {
            let mut attribute = expect(&mut attributes, SEQUENCE)?;
            match expect(&mut attribute, OBJECT_IDENTIFIER)? {
                COMMON_NAME => name = text(attribute)?,
                ORGANIZATION => organizations.push(text(attribute)?),
                _ => {}
            }
        }
    }
    (!name.is_empty()).then_some((name, organizations))
}

/// A UTF8String, PrintableString, TeletexString or IA5String.
fn text(mut der: &[u8]) -> Option<String> {
    let (0x0c | 0x13 | 0x14 | 0x16, bytes) = take(&mut der)? else { return None };
    str::from_utf8(bytes).ok().map(str::to_owned)
}

fn expect<'a>(der: &mut &'a [u8], tag: u8) -> Option<&'a [u8]> {
    take(der).filter(|(found, _)| *found == tag).map(|(_, content)| content)
}

/// Takes the first element off, as its tag and its content.
fn take<'a>(der: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (&[tag, first], rest) = der.split_first_chunk()?;
    let (len, rest) = match first {
        0..=0x7f => (first.into(), rest),
        0x81..=0x83 => {
            let (digits, rest) = rest.split_at_checked(usize::from(first - 0x80))?;
            (digits.iter().fold(0, |len, digit| len << 8 | usize::from(*digit)), rest)
        }
        _ => return None,
    };
    let (content, rest) = rest.split_at_checked(len)?;
    *der = rest;
    Some((tag, content))
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DnType, Issuer, KeyPair};

    fn certificate() -> Vec<u8> {
        let issuer = Issuer::new(CertificateParams::default(), KeyPair::generate().unwrap());
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "ada");
        params.distinguished_name.push(DnType::OrganizationName, "readers");
        params.signed_by(&KeyPair::generate().unwrap(), &issuer).unwrap().der().to_vec()
    }

    #[test]
    fn the_subject_is_read_and_not_the_issuer() {
        assert_eq!(super::read(&certificate()), Some(("ada".into(), vec!["readers".into()])));
    }

    #[test]
    fn damage_never_causes_a_panic() {
        let (whole, mut rng) = (certificate(), fastrand::Rng::with_seed(1));
        assert!((0..whole.len()).all(|len| super::read(&whole[..len]).is_none()));
        let is_refused = |_: &u32| {
            let mut damaged = whole.clone();
            (0..rng.u8(1..6)).for_each(|_| damaged[rng.usize(..whole.len())] = rng.u8(..));
            super::read(&damaged).is_none()
        };
        assert!((1..20_000).contains(&(0..20_000).filter(is_refused).count()));
    }
}
