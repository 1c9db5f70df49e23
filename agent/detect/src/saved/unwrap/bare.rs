//! A line with no header: a heading, a command's joined output, a message behind a tool's prefix, or a bare message.

use super::Unwrapper;
use crate::{
    kernel::Time,
    saved::{
        header::Line,
        heading::{self, Heading},
        likeness::{is_failure, is_like_kernels, is_sentence},
        origin::{Origin, Source},
        prefix::{self, Lead},
        suspect::has_keyword,
    },
};

/// What follows this is a command's whole output on one line, with `\n` for each newline.
const JOINED_OUTPUT: &str = "(stdout)";

impl Unwrapper<'_> {
    pub(super) fn line_without_header(
        &mut self,
        text: &str,
        line: &Line,
        origin: &Origin,
        is_indented: bool,
        layers: usize,
    ) {
        let follows_rule = std::mem::replace(&mut self.follows_rule, heading::is_rule(text));
        if let Some(heading) = heading::parse(text, follows_rule).filter(|_| layers == 0 && !is_indented)
            && self.start_section(&heading)
            // A person may have put the same marks around a message.
            && (matches!(heading, Heading::Host(_)) || !has_keyword(text) && !self.log.wants_any_line())
        {
            return;
        }
        let joined = text.split_once(JOINED_OUTPUT).filter(|(before, _)| prefix::judge(before) == Lead::Fields);
        if let Some((before, output)) = joined {
            let origin = self.behind(before, origin, layers);
            let output = output.rsplit_once(" (stderr) ").map_or(output, |(output, _)| output);
            return output.split("\\n").for_each(|it| self.inner_line(it.trim_end_matches("\\r"), &origin, layers + 1));
        }
        // A message that is known as it stands has no prefix, whatever it goes on to quote.
        if self.suspects.has_no_prefix(line.message) {
            let before = &text[..text.len() - line.message.len()];
            let origin = self.behind(before, origin, layers);
            return self.log.line(text, line, &origin, is_indented);
        }
        if let Some(at) = prefix::before_header(text) {
            let (before, rest) = text.split_at(at);
            if prefix::judge(before) != Lead::Fields {
                return self.log.line(text, line, origin, is_indented);
            }
            let origin = self.behind(before, origin, layers);
            let column = before.ends_with('"').then(|| prefix::unquoted(&text[at - 1..])).flatten();
            return self.line(column.as_deref().unwrap_or(rest), &origin, layers + 1);
        }
        if let Some(host) = prefix::failed_host(text).filter(|_| layers == 0) {
            self.prefixes.has_failure = true;
            self.prefixes.guess(host.into(), || false);
            return self.log.unattributed(text, origin);
        }
        let rest = prefix::after_fields(line.message, line.time != Time::Unknown, self.suspects);
        let before = &text[..text.len() - rest.len()];
        if before.is_empty() || prefix::judge(before) != Lead::Fields {
            return self.log.line(text, line, origin, is_indented);
        }
        let column = prefix::unquoted(rest);
        let message = column.as_deref().unwrap_or(rest);
        let is_prefix = self.is_prefixed() || prefix::is_evident(before);
        if is_prefix || message.starts_with("NVRM: ") || self.suspects.is_known_message(message) {
            let origin = self.behind(before, origin, layers);
            return self.log.line(
                message,
                &Line { message, time: line.time, date: line.date, ..Line::default() },
                &origin,
                false,
            );
        }
        if let Some(host) = prefix::origin(before).host.filter(|_| layers == 0) {
            let is_failure = is_failure(message);
            self.prefixes.has_failure |= is_failure && prefix::is_numbered(&host);
            self.prefixes.guess(host, || is_sentence(message) && !is_failure && is_like_kernels(message));
        }
        self.log.line(text, line, origin, is_indented);
    }

    /// Whether it did. Where no heading has named a host, a phrase is only some title, and the log goes on after it.
    fn start_section(&mut self, heading: &Heading) -> bool {
        self.section = Origin::default();
        match heading {
            Heading::Host(host) => {
                (self.section.host, self.has_named_section) = (Some((*host).into()), true);
                self.log.announce(host, false);
            }
            Heading::Phrase if !self.has_context => return false,
            Heading::Word | Heading::Phrase => {
                self.section.source = Source::default().marked(self.latest_line);
                self.has_nameless_section = true;
            }
        }
        self.has_context = true;
        true
    }
}
