//! Finds a process and its descendants, including those in other process groups.
//!
//! This reads `/proc`, so on a system without it no descendants are found.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// The ids of a process and of all its descendants, at one moment.
pub struct Descendants(Vec<u32>);

impl Descendants {
    pub fn of(root_pid: u32) -> Self {
        let mut pids = vec![root_pid];
        let mut next = 0;
        while let Some(&parent) = pids.get(next) {
            pids.extend(children_of(parent));
            next += 1;
        }
        Self(pids)
    }

    /// Returns their total memory in bytes. A page that several of them share counts once.
    pub fn memory(&self) -> usize {
        let kilobytes: usize = self.0.iter().filter_map(|&pid| proportional_set_size_kb(pid)).sum();
        kilobytes << 10
    }

    pub fn kill(&self) {
        for &pid in &self.0 {
            if let Some(pid) = Pid::from_raw(pid as i32) {
                _ = kill_process(pid, Signal::KILL);
            }
        }
    }
}

/// Linux lists the children of each thread separately.
fn children_of(pid: u32) -> Vec<u32> {
    let Ok(threads) = fs::read_dir(format!("/proc/{pid}/task")) else { return Vec::new() };
    let children: String =
        threads.flatten().filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    children.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

fn proportional_set_size_kb(pid: u32) -> Option<usize> {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
    rollup.lines().find_map(|line| {
        let size = line.strip_prefix("Pss:")?.trim();
        size.strip_suffix(" kB")?.parse().ok()
    })
}
