//! Counts for Prometheus.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub struct Metrics {
    pub requests: AtomicU64,
    pub refused: AtomicU64,
    pub provider_errors: AtomicU64,
    pub allowed: AtomicU64,
    pub approved: AtomicU64,
    pub denied: AtomicU64,
    pub links: AtomicU64,
    pub reloads: AtomicU64,
    pub log_errors: AtomicU64,
    pub open: AtomicU64,
    pub is_stopping: AtomicBool,
}

impl Metrics {
    pub fn text(&self, memory: usize) -> String {
        let all = [
            ("requests_total", "Requests for the provider", &self.requests),
            (
                "requests_refused_total",
                "Requests that the gateway answered with an error of its own",
                &self.refused,
            ),
            (
                "provider_errors_total",
                "Errors and broken replies from the provider",
                &self.provider_errors,
            ),
            ("calls_allowed_total", "Calls that kept the rules", &self.allowed),
            ("calls_approved_total", "Calls that the webhook approved", &self.approved),
            ("calls_denied_total", "Calls that were denied, or would have been", &self.denied),
            ("links_removed_total", "Links that were removed, or would have been", &self.links),
            ("reloads_total", "Times that the rules were read again", &self.reloads),
            ("log_errors_total", "Lines that could not be logged", &self.log_errors),
            ("open_requests", "Requests that are being answered", &self.open),
            ("session_bytes", "Memory that ties requests together", &AtomicU64::new(memory as u64)),
        ];
        let describe = |(name, help, value): &(&str, &str, &AtomicU64)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            format!(
                "# HELP inoculate_{name} {help}.\n# TYPE inoculate_{name} {kind}\ninoculate_{name} {}\n",
                value.load(Relaxed)
            )
        };
        all.iter().map(describe).collect()
    }
}
