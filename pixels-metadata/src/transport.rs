//! The connection to either Pixels service.

use tonic::Status;
use tonic::transport::Endpoint;

/// What both gRPC clients have in common. Not a stable API.
#[derive(Clone, Debug, Default)]
pub struct Transport {
    #[cfg(feature = "tls")]
    tls: Option<tonic::transport::ClientTlsConfig>,
}

impl Transport {
    /// One that takes only `https://` addresses, and checks them as `config` says.
    #[cfg(feature = "tls")]
    pub fn with_tls(config: tonic::transport::ClientTlsConfig) -> Self {
        Self { tls: Some(config) }
    }

    /// `None` if the address is malformed, has a scheme that cannot be used, or no certificate can be
    /// loaded for it.
    pub fn endpoint(&self, address: &str) -> Option<Endpoint> {
        let endpoint = Endpoint::from_shared(address.to_owned()).ok()?;
        match endpoint.uri().scheme_str()? {
            #[cfg(feature = "tls")]
            "https" => {
                let of_system = || tonic::transport::ClientTlsConfig::new().with_native_roots();
                endpoint.tls_config(self.tls.clone().unwrap_or_else(of_system)).ok()
            }
            // Certificates would be ignored, and all sent in the clear.
            #[cfg(feature = "tls")]
            _ if self.tls.is_some() => None,
            "http" => Some(endpoint),
            _ => None,
        }
    }

    /// Why a call failed. The innermost cause says "connection refused" where the status says
    /// "transport error".
    pub fn describe(status: &Status) -> String {
        let causes =
            std::iter::successors(std::error::Error::source(status), |&cause| cause.source());
        match causes.last() {
            Some(cause) => cause.to_string(),
            None if status.message().is_empty() => status.code().to_string(),
            None => status.message().to_owned(),
        }
    }
}
