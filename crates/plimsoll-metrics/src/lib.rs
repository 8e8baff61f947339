//! Scrapes kubelets and serves `metrics.k8s.io`, in place of metrics-server.
//!
//! The store decides what a reply means and when to scrape next, with no IO and no clock. The scraper carries that out.

mod api;
mod collector;
mod failure;
mod host;
mod kubelet;
mod pace;
mod scraper;
mod series;
mod store;
#[cfg(test)]
mod tests;
mod text;

use std::time::Duration;

use plimsoll_client::Trust;
use plimsoll_model::{Node, Selector, Str};

pub use collector::Collector;

/// Which kubelets are scraped, and how.
#[derive(Clone, Debug)]
pub struct Scraping {
    /// The period of a node that is not eager.
    pub resolution: Duration,
    pub node_selector: Selector,
    /// In order of preference.
    pub address_types: Vec<Str>,
    pub port: u16,
    /// The port in a node's status, where there is one, wins over `port`.
    pub uses_status_port: bool,
    pub timeout: Duration,
    pub trust: Trust,
    /// This process has a port. One that has none cannot be the Plimsoll that answers for `metrics.k8s.io`.
    pub is_served: bool,
}

/// A host's name or IP address, and a port.
type Address = (Str, u16);

impl Scraping {
    fn address_of(&self, node: &Node) -> Option<Address> {
        let of_type = |wanted| node.addresses.iter().find(|(kind, host)| kind == wanted && !host.is_empty());
        let (_, host) = self.address_types.iter().find_map(of_type)?;
        Some((host.clone(), node.kubelet_port.filter(|_| self.uses_status_port).unwrap_or(self.port)))
    }
}
