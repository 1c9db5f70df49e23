//! Whether the controller may ask the platforms that the policies' ReplaceNode steps name.

use std::collections::BTreeSet;

use kube::ResourceExt;
use sickbay_api::{
    keys::PLATFORMS_ANNOTATION,
    policy::{Mode, Platform},
};

use super::{
    check::{Check, Level},
    facts::Facts,
    repairs::ladders,
};

const NAME: &str = "replacement";

pub fn checks(facts: &Facts) -> Vec<Check> {
    let granted = facts.admission.as_ref().map(|(policies, _)| {
        let lists = policies.iter().filter_map(|policy| policy.annotations().get(PLATFORMS_ANNOTATION));
        lists.flat_map(|list| list.split(',')).map(Platform::from_name).collect::<Vec<_>>()
    });
    let mut checks = Vec::new();
    for policy in facts.fleet.policies.all().filter_map(|it| facts.fleet.policy(&it.name_any()).ok()) {
        let steps = ladders(policy).flatten();
        for platform in steps.filter_map(|step| Some(step.replace.as_ref()?.platform)).collect::<BTreeSet<_>>() {
            let asks = format!("HealthPolicy {} has nodes replaced by {platform}", policy.name);
            checks.push(match &granted {
                Err(why) => Check::new(NAME, Level::Unknown, format!("{asks}: {why}")),
                Ok(granted) if granted.contains(&platform) => {
                    Check::new(NAME, Level::Ok, format!("{asks}, and the chart allows that"))
                }
                Ok(_) => {
                    let level = if policy.spec.mode == Mode::Repair { Level::Problem } else { Level::Note };
                    Check::new(NAME, level, format!("{asks}, but the controller has no right to ask it"))
                        .remedy(format!("Set the chart's value replaceNode.{}", value_for(platform)))
                }
            });
        }
    }
    checks
}

fn value_for(platform: Platform) -> &'static str {
    match platform {
        Platform::Karpenter => "karpenter.nodePools",
        Platform::ClusterApi => "clusterAPI.namespaces",
        Platform::Gke => "gke",
        Platform::HyperPod => "hyperPod",
        Platform::Eks => "eks",
        Platform::Unknown => "PLATFORM",
    }
}
