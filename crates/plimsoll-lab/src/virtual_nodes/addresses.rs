//! Pods' IP addresses.

use std::net::Ipv4Addr;
use std::ops::Range;

use foldhash::HashSet;

pub(super) struct Addresses {
    usable: Range<u32>,
    taken: HashSet<u32>,
    /// It goes round, so that a new pod does not get the address of one that has just gone.
    next: u32,
}

impl Addresses {
    pub(super) fn new((network, prefix_len): (Ipv4Addr, u8)) -> Self {
        let host_mask = u32::MAX.checked_shr(prefix_len.into()).unwrap_or(0);
        // The first two are the network's and its gateway's, and the last is for broadcasts.
        let usable = (network.to_bits() & !host_mask).saturating_add(2)..network.to_bits() | host_mask;
        Self { next: usable.start, usable, taken: HashSet::default() }
    }

    pub(super) fn take(&mut self) -> Option<Ipv4Addr> {
        if self.taken.len() >= self.usable.len() {
            return None;
        }
        let free = (self.next..self.usable.end).chain(self.usable.clone()).find(|it| !self.taken.contains(it))?;
        self.taken.insert(free);
        self.next = free + 1;
        Some(free.into())
    }

    pub(super) fn reserve(&mut self, address: Ipv4Addr) {
        if self.usable.contains(&address.to_bits()) {
            self.taken.insert(address.to_bits());
        }
    }

    pub(super) fn release(&mut self, address: Ipv4Addr) {
        self.taken.remove(&address.to_bits());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_given_out_once_until_it_is_released() {
        let host = |n| Ipv4Addr::new(10, 0, 0, n);
        let mut addresses = Addresses::new((host(0), 29));
        addresses.reserve(host(3));
        assert_eq!(std::iter::from_fn(|| addresses.take()).collect::<Vec<_>>(), [2, 4, 5, 6].map(host));
        addresses.release(host(4));
        assert_eq!([addresses.take(), addresses.take()], [Some(host(4)), None]);
        assert_eq!(Addresses::new((Ipv4Addr::BROADCAST, 200)).take(), None);
    }
}
