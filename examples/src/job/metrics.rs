//! Serves the metrics to Prometheus.

use std::net::ToSocketAddrs;

use anyhow::{Context, Result};
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::bail_usage;

const COMMIT_SECONDS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];

pub fn serve_metrics(address: &str) -> Result<()> {
    let Some(socket) = address.to_socket_addrs().ok().and_then(|mut found| found.next()) else {
        bail_usage!(
            "invalid value `{address}` for --metrics-address; give one such as 127.0.0.1:9464"
        );
    };
    let exporter =
        PrometheusBuilder::new().with_http_listener(socket).set_buckets(&COMMIT_SECONDS)?;
    exporter
        .install()
        .with_context(|| format!("cannot serve metrics at {address} (--metrics-address)"))
}
