//! Ranges of addresses or ports, with both ends included. nft refuses a set of ones that overlap.

use ipnet::IpNet;

use crate::network::number;

pub(super) type Range = (u128, u128);

pub(super) fn of_network(network: &IpNet) -> Range {
    (number(network.network()), number(network.broadcast()))
}

/// In order, with a gap between each and the next.
pub(super) fn merged(ranges: impl IntoIterator<Item = Range>) -> Vec<Range> {
    let mut ranges = Vec::from_iter(ranges);
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let touches = next.0 <= kept.1.saturating_add(1);
        if touches {
            kept.1 = kept.1.max(next.1);
        }
        touches
    });
    ranges
}

pub(super) fn without((first, last): Range, holes: impl IntoIterator<Item = Range>) -> Vec<Range> {
    let (mut from, mut left) = (first, Vec::new());
    for (start, end) in merged(holes) {
        if end < first || start > last {
            continue;
        }
        if start > from {
            left.push((from, start - 1));
        }
        if end >= last {
            return left;
        }
        from = end + 1;
    }
    left.push((from, last));
    left
}
