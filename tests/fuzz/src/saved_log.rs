//! All that `sickbay scan` reads: dmesg, syslog, the journal's forms and raw records.

use std::{collections::BTreeSet, sync::LazyLock};

use serde_json::json;
use sickbay_detect::{
    Config, Row, Scanner, Tally,
    internals::{BLOCK_BYTES, MAX_LINE_BYTES, MAX_ROWS},
};

use super::{SOUND_LINE, assert_well_formed, is_sound_lines, samples};

const FORMS: [&str; 12] = [
    "TEXT\n",
    "<4>[   12.500000][ T4021] TEXT\r\n",
    "kern  :warn  : [Tue Mar  3 09:15:02 2026] TEXT\n",
    "\x1b[32m[   12.500000] \x1b[0mTEXT\n",
    "Mar  3 09:15:02 gpu-7 kernel: Linux version 6.8\nMar  3 09:15:03 gpu-7 kernel: TEXT\n",
    "kern.log:8:2026-03-03T09:15:02.000123+01:00 gpu-7 kernel: message repeated 7 times: [ [ 12.5] TEXT]\n",
    "Mar  3 09:15:02 gpu-7 monitor[88]: TEXT\n",
    "4,7,12500000,-;TEXT\n SUBSYSTEM=pci\n",
    "{\"_TRANSPORT\":\"kernel\",\"__MONOTONIC_TIMESTAMP\":\"12\",\"MESSAGE\":\"TEXT\"}\n",
    "{\n\t\"SYSLOG_FACILITY\" : \"0\",\n\t\"MESSAGE\" : \"TEXT\"\n}\n",
    "__CURSOR=s=1;i=2\nMESSAGE=TEXT\n_TRANSPORT=kernel\n\n",
    "Tue 2026-03-03 09:15:02.5 UTC [s=1;i=2;b=3]\n    MESSAGE=TEXT\n",
];

static USUAL: LazyLock<Scanner> = LazyLock::new(|| Scanner::new(Config::default()));
/// A site's pattern turns the search for keywords off. No text matches this one.
static THOROUGH: LazyLock<Scanner> =
    LazyLock::new(|| Scanner::new(Config::parse("patterns: [{name: no, match: '^a^', action: None}]").unwrap()));

pub fn seeds() -> Vec<Vec<u8>> {
    let seed =
        |(group, form): (&str, &&str)| group.lines().flat_map(|it| form.replace("TEXT", it).into_bytes()).collect();
    samples().zip(FORMS.iter().cycle()).map(seed).collect()
}

/// None if the input is refused.
fn scan(scanner: &Scanner, parts: &[&[u8]]) -> Option<Vec<Row>> {
    let mut tally = Tally::default();
    scanner.scan("log", Box::new(parts.concat().as_slice()), &mut tally).ok()?;
    assert!(tally.rows.len() <= MAX_ROWS);
    tally.rows.iter().for_each(|row| assert_well_formed(&row.finding));
    Some(tally.rows)
}

pub fn check(data: &[u8]) {
    // One property for each input keeps the runs short.
    match data.len() % 4 {
        0 => nothing_hides_a_later_line(data),
        1 => the_search_for_keywords_loses_no_fault(data),
        2 => faults_do_not_depend_on_where_a_block_ends(data),
        _ => no_programs_line_is_a_fault(data),
    }
}

fn nothing_hides_a_later_line(data: &[u8]) {
    // With many zeros it may be UTF-16, which the line is not.
    let is_one_encoding = data.iter().filter(|byte| **byte == 0).count() * 4 < data.len();
    if let Some(rows) = scan(&USUAL, &[b"\n", data, b"\n", SOUND_LINE.as_bytes()]).filter(|_| is_one_encoding) {
        assert!(rows.iter().any(|row| is_sound_lines(&row.finding)));
    }
}

fn the_search_for_keywords_loses_no_fault(data: &[u8]) {
    let faults = |scanner| {
        let name = |Row { finding, count, .. }: Row| format!("{finding} {} {count}", finding.fatal);
        scan(scanner, &[data]).map(|rows| rows.into_iter().map(name).collect::<BTreeSet<_>>())
    };
    // An escape can spell a keyword, but no logger escapes a letter.
    if !data.windows(2).any(|pair| pair == b"\\x" || pair == b"\\u") {
        assert_eq!(faults(&USUAL), faults(&THOROUGH));
    }
}

fn faults_do_not_depend_on_where_a_block_ends(data: &[u8]) {
    static FILLER: [u8; BLOCK_BYTES] = [b'-'; BLOCK_BYTES];
    let after = |length: usize| scan(&USUAL, &[b"\n", &FILLER[..length], b"\n", data]);
    assert_eq!(after(MAX_LINE_BYTES), after(BLOCK_BYTES - 2 - data.len().min(MAX_LINE_BYTES) / 2));
}

fn no_programs_line_is_a_fault(data: &[u8]) {
    // A logger escapes what would end a line.
    let text = String::from_utf8_lossy(data).replace(['\n', '\r', '\0'], "#012");
    for line in [
        format!("Mar  3 09:15:02 gpu-7 monitor[88]: {text}"),
        format!("2026-03-03T09:15:02.000123+01:00 gpu-7 root: {text}"),
        format!("<12>[   12.500000] {text}"),
        format!("12,7,12500000,-;{text}"),
        json!({"_TRANSPORT": "stdout", "MESSAGE": text}).to_string(),
    ] {
        assert_eq!(scan(&USUAL, &[line.as_bytes()]).unwrap_or_default(), [], "{line}");
    }
}
