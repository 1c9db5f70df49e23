//! A site's script, read as node-problem-detector reads a plugin: 0 is well, 1 is a problem, the rest is unknown.

use std::{process::Stdio, time::Duration};

use sickbay_api::FaultKind;
use tokio::process::Command;

use super::probe::Probe;
use crate::{
    child::{Ending, Runner},
    config,
    host::Host,
    observation::Observation,
    survey::Survey,
    verdict::Detail,
};

pub struct Script {
    host: Host,
    config: config::Script,
    runner: Runner,
}

impl Script {
    pub fn new(host: Host, config: config::Script) -> Self {
        Self { host, config, runner: Runner::default() }
    }
}

impl Probe for Script {
    async fn look(&mut self) -> Observation {
        let mut command = Command::new(&self.config.program);
        command.args(&self.config.arguments).env("SICKBAY_HOST_ROOT", self.host.path("")).stdin(Stdio::null());
        Observation::Survey(match self.runner.run(command, self.config.timeout).await {
            Ok((ending, output)) => judge(&self.config, &ending, output.trim()),
            Err(error) => Survey::unavailable(&format!("cannot run {}: {error}", self.config.program)),
        })
    }

    fn interval(&self) -> Duration {
        self.config.interval
    }
}

fn judge(script: &config::Script, ending: &Ending, output: &str) -> Survey {
    let status = match ending {
        Ending::Exited(status) => status,
        Ending::TimedOut => return Survey::unavailable(&format!("it did not finish within {:?}", script.timeout)),
        Ending::StillStuck => return Survey::unavailable("its last run cannot be killed"),
    };
    let mut survey = Survey::available();
    survey.check_everywhere(&script.name);
    match status.code() {
        Some(0) => {}
        Some(1) => {
            let finding = script.verdict.condition(FaultKind::Site, &script.name, &script.description);
            survey.find(finding.shown_by(if output.is_empty() { "exit status 1" } else { output }));
        }
        _ => return Survey::unavailable(format!("the script gave no verdict ({status}) {output}").trim_end()),
    }
    survey
}
