//! Log lines drawn from `lines.txt`, the same ones at every run.

use crate::node::GPUS;

pub struct Template {
    weight: u32,
    sort: &'static str,
    text: &'static str,
}

impl Template {
    pub fn is_kernels(&self) -> bool {
        self.sort != "program"
    }

    /// The kind of fault that it is.
    pub fn fault(&self) -> Option<&'static str> {
        Some(self.sort).filter(|sort| !["program", "kernel"].contains(sort))
    }
}

pub struct Lines {
    templates: Vec<Template>,
    /// Each template's index, as many times as its weight.
    urn: Vec<usize>,
    seed: u64,
}

impl Lines {
    pub fn new(keep: impl Fn(&Template) -> bool) -> Self {
        let template = |line: &'static str| {
            let (weight, rest) = line.split_once(' ')?;
            let (sort, text) = rest.split_once(' ')?;
            Some(Template { weight: weight.parse().ok()?, sort, text })
        };
        let templates: Vec<_> = include_str!("lines.txt").lines().filter_map(template).filter(keep).collect();
        let urn = templates.iter().enumerate().flat_map(|(index, it)| vec![index; it.weight as usize]).collect();
        Self { templates, urn, seed: 79 }
    }

    pub fn draw(&mut self) -> (&Template, String) {
        let mut below = |limit: usize| {
            self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (self.seed >> 33) as usize % limit
        };
        let template = &self.templates[self.urn[below(self.urn.len())]];
        let mut line = Vec::with_capacity(template.text.len() + GPUS[0].len());
        for byte in template.text.bytes() {
            match byte {
                b'#' => line.push(b"0123456789"[below(10)]),
                b'%' => line.push(b"0123456789abcdef"[below(16)]),
                b'@' => line.extend(GPUS[below(GPUS.len())].as_bytes()),
                _ => line.push(byte),
            }
        }
        (template, String::from_utf8(line).unwrap())
    }
}

/// The fatal faults that one node can have, each with its own code and GPU.
pub fn fatal_lines() -> impl Iterator<Item = String> {
    let on_each_gpu =
        |code| GPUS.map(|gpu| format!("NVRM: Xid (PCI:{gpu}): {code}, pid=77, name=python3, Ch 00000008"));
    [48, 119].into_iter().flat_map(on_each_gpu)
}
