//! A process and its descendants, those in process groups of their own too. It reads `/proc`, so elsewhere it finds none.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

pub struct Descendants(Vec<u32>);

impl Descendants {
    pub fn of(head: u32) -> Self {
        let (mut members, mut next) = (vec![head], 0);
        while let Some(parent) = members.get(next) {
            let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
            let children: String =
                threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
            members.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
            next += 1;
        }
        Self(members)
    }

    /// In bytes. A page that several of them share counts once.
    pub fn memory(&self) -> usize {
        let kilobytes = |member: &u32| {
            let about = fs::read_to_string(format!("/proc/{member}/smaps_rollup")).ok()?;
            about.lines().find_map(|line| line.strip_prefix("Pss:")?.trim().strip_suffix(" kB")?.parse::<usize>().ok())
        };
        self.0.iter().filter_map(kilobytes).sum::<usize>() << 10
    }

    pub fn kill(&self) {
        self.0
            .iter()
            .filter_map(|member| Pid::from_raw(*member as i32))
            .for_each(|member| _ = kill_process(member, Signal::KILL));
    }
}
