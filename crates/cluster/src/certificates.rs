//! The little that is read from certificates.

use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{FromDer, X509Certificate};

/// Of the first certificate, so that the layout of the file does not matter.
pub(crate) fn digest(pem: &[u8]) -> String {
    match CertificateDer::from_pem_slice(pem) {
        Ok(certificate) => crate::digest(certificate),
        // Still unlike that of any cluster.
        Err(_) => crate::digest(pem),
    }
}

pub(crate) fn common_name(pem: &[u8]) -> Option<String> {
    let der = CertificateDer::from_pem_slice(pem).ok()?;
    let (_, certificate) = X509Certificate::from_der(&der).ok()?;
    let name = certificate.subject().iter_common_name().next()?;
    name.as_str().ok().map(str::to_owned)
}

pub(crate) fn first_expiry(pem: &[u8]) -> Option<Timestamp> {
    let expiry = |der: CertificateDer<'_>| {
        let (_, certificate) = X509Certificate::from_der(&der).ok()?;
        Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()
    };
    CertificateDer::pem_slice_iter(pem)
        .flatten()
        .filter_map(expiry)
        .min()
}
