//! A lab's certificates. Keys are ECDSA P-256, which takes no time to make.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use crate::files::write_private;

/// The group that the API server lets do anything.
pub(crate) const MASTERS: &str = "system:masters";

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub(crate) identity: Identity,
}

impl Identity {
    /// Writes `STEM.crt` and `STEM.key`.
    pub(crate) fn save(&self, stem: &Path) -> Result<()> {
        write_private(&with_suffix(stem, ".crt"), &self.certificate)?;
        write_private(&with_suffix(stem, ".key"), &self.key)
    }

    pub(crate) fn load(stem: &Path) -> Result<Self> {
        let read = |path: PathBuf| fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()));
        Ok(Self { certificate: read(with_suffix(stem, ".crt"))?, key: read(with_suffix(stem, ".key"))? })
    }
}

fn with_suffix(stem: &Path, suffix: &str) -> PathBuf {
    let mut path = stem.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

impl Authority {
    pub(crate) fn new(name: &str) -> Result<Self> {
        let (params, key) = (Self::params(name)?, KeyPair::generate()?);
        let identity = Identity { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() };
        Ok(Self { issuer: Issuer::new(params, key), identity })
    }

    /// An authority that was made under this name and saved.
    pub(crate) fn resume(name: &str, identity: Identity) -> Result<Self> {
        Ok(Self { issuer: Issuer::new(Self::params(name)?, KeyPair::from_pem(&identity.key)?), identity })
    }

    fn params(name: &str) -> Result<CertificateParams> {
        let mut params = subject(name, None, &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Ok(params)
    }

    /// A client's certificate. With `hosts`, which are names or addresses, it is a server's too.
    pub(crate) fn issue(&self, user: &str, group: Option<&str>, hosts: &[&str]) -> Result<Identity> {
        let (mut params, key) = (subject(user, group, hosts)?, KeyPair::generate()?);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.extended_key_usages.extend((!hosts.is_empty()).then_some(ExtendedKeyUsagePurpose::ServerAuth));
        params.use_authority_key_identifier_extension = true;
        Ok(Identity { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

fn subject(name: &str, group: Option<&str>, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts.iter().map(|host| host.to_string()).collect::<Vec<_>>())?;
    params.distinguished_name = DistinguishedName::new();
    group.inspect(|group| params.distinguished_name.push(DnType::OrganizationName, *group));
    params.distinguished_name.push(DnType::CommonName, name);
    let year = i32::from(jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).year());
    (params.not_before, params.not_after) =
        (rcgen::date_time_ymd(year - 1, 1, 1), rcgen::date_time_ymd(year + 10, 1, 1));
    Ok(params)
}

/// The private and the public key that sign service accounts' tokens.
pub(crate) fn signing_keys() -> Result<(String, String)> {
    let key = KeyPair::generate()?;
    Ok((key.serialize_pem(), key.public_key_pem()))
}
