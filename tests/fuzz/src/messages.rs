//! The recognisers of kernel messages. The input has a message on each line, with `\n` for a newline inside one.

use std::sync::Arc;

use sickbay_detect::internals::{KEYWORDS, Recogniser, Sighting, Time};

use super::{SOUND_LINE, assert_well_formed, is_sound_lines, samples};

const MAX_NAME_BYTES: usize = 15;
/// Messages in which a workload chooses its process's NAME, and perhaps a FILE's.
const CARRIERS: [&str; 18] = [
    "NAME[400]: segfault at 0 ip 1 sp 2 error 4 in FILE[1+2] likely on CPU 1 (core 1, socket 0)",
    "NAME invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0",
    "NAME (400): drop_caches: 3",
    "NAME uses obsolete (PF_INET,SOCK_PACKET)",
    "NAME sets custom speed on ttyS0. This is deprecated.",
    "NAME forgot to set AF_INET in raw sendmsg. Fix it!",
    "NAME: attempt to access beyond end of device",
    "NAME: page allocation failure: order:4, mode:0x40cc0(GFP_KERNEL|__GFP_COMP), nodemask=(null),cpuset=/",
    "traps: NAME[400] general protection fault ip:1 sp:2 error:0 in FILE[1+2]",
    "process 'FILE' started with executable stack",
    "INFO: task NAME:400 blocked for more than 122 seconds.",
    "watchdog: BUG: soft lockup - CPU#21 stuck for 26s! [NAME:400]",
    "EXT4-fs error (device sdc): ext4_search_dir:1500: inode #2: comm NAME: path /FILE: bad entry in directory",
    "NVRM: API mismatch: the client 'NAME' (pid 9)\nNVRM: has the version FILE, but",
    "NVRM: has the version FILE, but",
    "NVRM: Xid (PCI:0000:17:00): 94, pid=5, name=NAME, Contained: SM (0x1). RST: No, D-RST: No",
    "NVRM: Xid (PCI:0000:17:00): 146, pid=5, name=NAME, TLW_RX Fatal XC0 i0 Link 01 (0x0000000a 0x00000004)",
    "NVRM: Xid (PCI:0000:17:00): 154, pid=5, name=NAME, GPU recovery action changed from 0x1 (Reset) to 0x0 (None)",
];

pub fn seeds() -> Vec<Vec<u8>> {
    samples().map(Vec::from).collect()
}

pub fn check(data: &[u8]) {
    let messages: Vec<_> = String::from_utf8_lossy(data).split('\n').map(|line| line.replace("\\n", "\n")).collect();
    let mut recogniser = Recogniser::new(Arc::default());
    for message in &messages {
        for Sighting { finding, .. } in recogniser.read(message, Time::Unknown) {
            assert_well_formed(&finding);
            assert!(KEYWORDS.iter().any(|keyword| message.contains(keyword)), "scan would skip {message:?}");
        }
    }
    assert!(recogniser.read(SOUND_LINE, Time::Unknown).iter().any(|it| is_sound_lines(&it.finding) && it.count == 1));
    let first = &messages[0];
    let (name, file) = first.split_at(first.floor_char_boundary(data.len() % MAX_NAME_BYTES + 1));
    no_name_forges_or_changes_a_fault(name, file);
}

fn no_name_forges_or_changes_a_fault(name: &str, file: &str) {
    static USUAL: std::sync::OnceLock<[Vec<String>; CARRIERS.len()]> = std::sync::OnceLock::new();
    let faults = |carrier: &str, name: &str, file: &str| {
        let message = carrier.split("FILE").map(|part| part.replace("NAME", name)).collect::<Vec<_>>().join(file);
        let seen = Recogniser::new(Arc::default()).read(&message, Time::Unknown);
        seen.iter().map(|Sighting { finding, .. }| format!("{finding} {} {}", finding.fatal, finding.action)).collect()
    };
    let usual = USUAL.get_or_init(|| CARRIERS.map(|carrier| faults(carrier, "train", "lib.so")));
    for (carrier, usual) in CARRIERS.iter().zip(usual) {
        assert_eq!(&faults(carrier, name, file), usual, "{name:?} and {file:?} in {carrier}");
    }
}
