//! Reading the figures in a test's termination message: lines of the form `measure NAME VALUE [UNIT]`.

use sickbay_api::{measurement::Measurement, text::printable};

use crate::names;

const KEYWORD: &str = "measure";
const MAX_MEASUREMENTS: usize = 8;
const MAX_UNIT: usize = 16;

/// Any other line is skipped. A test that measures each GPU may repeat a name, and `worse` then picks the value to keep.
pub fn parse(message: &str, worse: impl Fn(&str, f64, f64) -> f64) -> Vec<Measurement> {
    let mut all: Vec<Measurement> = Vec::new();
    for new in message.lines().filter_map(parse_line) {
        let has_room = all.len() < MAX_MEASUREMENTS;
        match all.iter_mut().find(|known| known.name == new.name) {
            Some(known) => known.value = worse(&new.name, known.value, new.value),
            None if has_room => all.push(new),
            None => {}
        }
    }
    all
}

fn parse_line(line: &str) -> Option<Measurement> {
    let mut words = line.trim_start_matches('\u{feff}').split_whitespace();
    words.next().filter(|word| *word == KEYWORD)?;
    let name = words.next().filter(|name| names::is_dns_label(name))?;
    let value = words.next()?.parse().ok().filter(|value| (0.0..1e15).contains(value))?;
    let unit = printable(words.next().unwrap_or_default(), MAX_UNIT);
    Some(Measurement { name: name.into(), value: rounded(value), unit, ..Measurement::default() })
}

/// To six significant digits and at most nine decimals. Longer numbers can come back from the API server changed in
/// their last bit, and would then be written again for ever.
pub fn rounded(value: f64) -> f64 {
    let short: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    format!("{:.9}", short.abs()).parse().unwrap_or(short)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(message: &str) -> Vec<String> {
        parse(message, |_, one, other| one.min(other)).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn figures_are_picked_out_of_whatever_else_a_test_writes() {
        let message =
            "\u{feff}measure a 471.23456789 GB/s\r\nall is well\n  measure\tb 3e2\nmeasure a 480\nmeasure c 1 \x1b[2J";
        assert_eq!(shown(message), ["a is 471.235 GB/s", "b is 300", "c is 1 \\u{1b}[2J"]);
    }

    #[test]
    fn what_is_no_figure_is_skipped_and_the_list_is_bounded() {
        for line in ["a NaN", "a inf", "a -1", "a 1e300", "a", "A 1", "a 1,5", "a 12GB/s"] {
            assert_eq!(shown(&format!("measure {line}")), [""; 0], "{line}");
        }
        let many: String = (0..50).map(|index| format!("measure m{index} 1\n")).collect();
        assert_eq!(shown(&many).len(), MAX_MEASUREMENTS);
    }
}
