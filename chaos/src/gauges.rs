//! What the app holds while it is at rest. A leak shows as growth from one tenth of a run to the next.

use crate::protocol::Status;

pub(crate) const NAMES: [&str; 6] = ["heap KiB", "RSS KiB", "tasks", "threads", "files", "channels"];

/// The growth of each gauge that is no leak.
pub(crate) type Allowance = [u64; 6];
/// Buffers and channels are made on demand and then kept. The RSS also has freed memory that the allocator holds on to
/// after a full window of sends.
pub(crate) const UNDER_FAULTS: Allowance = [2 * 1024, 16 * 1024, 2, 1, 1, 4];
/// A steady flow has made all its buffers by the end of the first tenth. In ten minutes, this heap is 0.5 KiB a second.
pub(crate) const IN_PEACE: Allowance = [256, 4 * 1024, 2, 1, 1, 4];

/// In the order of [`NAMES`]. Those that come from `/proc` are missing on other systems than Linux.
#[derive(Clone, Copy)]
pub(crate) struct Gauges(pub(crate) [Option<u64>; 6]);

impl Gauges {
    pub(crate) fn read(process: u32, app: &Status, channels: u64) -> Self {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        let field =
            |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
        let files = std::fs::read_dir(format!("/proc/{process}/fd")).ok().map(|files| files.count() as u64);
        Self([Some(app.heap / 1024), field("VmRSS:"), Some(app.tasks), field("Threads:"), files, Some(channels)])
    }

    pub(crate) fn grown_since(&self, first: &Self, allowance: Allowance) -> Vec<&'static str> {
        let has_grown = |&index: &usize| self.0[index] > first.0[index].map(|first| first + allowance[index]);
        (0..NAMES.len()).filter(has_grown).map(|index| NAMES[index]).collect()
    }
}

#[test]
fn growth_past_the_allowance_is_named() {
    let first = Gauges([Some(900), Some(9_000), Some(20), None, Some(12), Some(5)]);
    let last = Gauges([Some(900), Some(9_900), Some(30), None, Some(11), Some(50)]);
    assert_eq!(last.grown_since(&first, UNDER_FAULTS), ["tasks", "channels"]);
}
