//! The records of `/dev/kmsg`.

use std::time::Duration;

use sickbay_detect::internals::{Lines, MAX_LINE_BYTES, Record};

/// The longest message that the kernel stores, and the most that one read gives.
const MAX_TEXT: usize = 1024;
const MAX_READ: usize = 2048;

pub fn seeds() -> Vec<Vec<u8>> {
    let records = b"3,41,2500000,-,caller=T7;a;b\\x0ac\\x5cx0a\n SUBSYSTEM=pci\n12,42,1,c;\\xc3\\xa4\0\0\n4,43,2,+;\n";
    vec![records.into(), [[0xff; 600].as_slice(), b"\n0,8,9,-;forged"].concat(), vec![b'7'; MAX_LINE_BYTES + 1]]
}

pub fn check(data: &[u8]) {
    lines_do_not_depend_on_where_reads_end(data);
    any_text_is_one_record_of_its_writers(&data[..data.len().min(MAX_TEXT)]);
}

fn split<'a>(mut lines: Lines, reads: impl IntoIterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    for mut read in reads {
        while let Some(line) = lines.next(&mut read) {
            found.push(line.to_vec());
        }
    }
    found
}

fn lines_do_not_depend_on_where_reads_end(data: &[u8]) {
    let lines = split(Lines::default(), [data]);
    assert_eq!(lines, split(Lines::default(), data.chunks(data.len() % 61 + 1)));
    for line in lines {
        // A stray byte becomes a character of three.
        assert!(line.len() <= MAX_LINE_BYTES && Record::parse(&line).is_none_or(|it| it.text().len() < 3 * line.len()));
    }
}

/// A program's text comes back as written, makes no record of the kernel's, and leaves the next record whole.
fn any_text_is_one_record_of_its_writers(text: &[u8]) {
    let mut read = b"12,7,2500000,-;".to_vec();
    for byte in text {
        match byte {
            b' '..=b'~' if *byte != b'\\' => read.push(*byte),
            _ => read.extend(format!("\\x{byte:02x}").bytes()),
        }
    }
    read.extend(b"\n DEVICE=n8\n");
    let is_cut = read.len() > MAX_READ;
    read.truncate(MAX_READ);
    let lines = split(Lines::of_records(), [read.as_slice(), b"3,8,2500001,-;next\n"]);
    let records: Vec<_> = lines.iter().filter_map(|line| Record::parse(line)).collect();
    assert!(records.iter().map(|it| (it.from_kernel, it.sequence)).eq([(false, 7), (true, 8)]), "{records:?}");
    assert_eq!((records[0].uptime, &*records[1].text()), (Duration::from_millis(2500), "next"));
    assert!(is_cut || records[0].text() == String::from_utf8_lossy(text).trim_end_matches(' '));
}
