//! Each of `doctor`'s checks, as a pure function of what it gathered.

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::{policy::Mode, text::some_of};
use sickbay_core::reports::{self, Warning};

use super::{
    check::{Check, Level},
    facts::{Facts, denies},
    isolation, nodes, platform, tolerations,
};
use crate::{
    leader,
    lookup::is_read,
    screen::{Screen, Tone, count},
    show::Page,
};

/// ValidatingAdmissionPolicy and the node's name in service account tokens.
const OLDEST_KUBERNETES: (u32, u32) = (1, 30);

pub fn page(facts: &Facts, now: Timestamp) -> Page {
    let is_absent = facts.crds.iter().all(|(_, found)| matches!(found, Ok(None)));
    let mut checks = vec![kubernetes(facts), definitions(facts, is_absent)];
    match &facts.own_objects {
        _ if is_absent => {}
        Ok(()) => checks.extend(
            [controller(facts, now), admission(facts), isolation::guard(facts)]
                .into_iter()
                .chain(nodes::checks(facts, now)),
        ),
        Err(why) => checks.push(Check::new("agents", Level::Unknown, why)),
    }
    checks.extend(platform::checks(facts, is_absent));
    checks.extend(policies(facts, is_absent));
    checks.extend(super::repairs::checks(&facts.fleet));
    checks.extend(super::replacement::checks(facts));
    checks.extend(isolation::held_nodes(facts));
    checks.extend(isolation::driver_upgrades(facts));
    checks.extend(tolerations::check(facts));
    checks.extend(facts.bmcs.clone());

    let mut screen = Screen::default();
    for Check { check, level, message, remedy } in &checks {
        let (tone, word) = match level {
            Level::Ok => (Tone::Good, "ok"),
            Level::Note => (Tone::Plain, "note"),
            Level::Warning => (Tone::Warning, "warning"),
            Level::Unknown => (Tone::Warning, "unknown"),
            Level::Problem => (Tone::Bad, "PROBLEM"),
        };
        screen.say(tone, format!("{word:<8} {check:<11} {message}"));
        remedy.iter().for_each(|line| screen.line(format!("{:21}{line}", "")));
    }
    let number = |level| checks.iter().filter(|check| check.level == level).count();
    let (problems, unknown) = (number(Level::Problem), number(Level::Unknown));
    let unchecked = if unknown == 0 { String::new() } else { format!(", {unknown} not checked") };
    screen.gap();
    screen.line(format!("{}, {}{unchecked}.", count(problems, "problem"), count(number(Level::Warning), "warning")));
    Page { screen, data: json!({"checks": checks}), needs_person: problems + unknown > 0 }
}

fn kubernetes(facts: &Facts) -> Check {
    let (major, minor) = facts.version;
    match facts.version >= OLDEST_KUBERNETES {
        true => Check::new("kubernetes", Level::Ok, format!("version {major}.{minor}")),
        false => {
            Check::new("kubernetes", Level::Problem, format!("version {major}.{minor}; Sickbay needs 1.30 or later"))
        }
    }
}

fn definitions(facts: &Facts, is_absent: bool) -> Check {
    if is_absent {
        return Check::new("crds", Level::Note, "Sickbay is not installed, so only what it will need is checked");
    }
    let mut faults = Vec::new();
    for (wanted, found) in &facts.crds {
        let name = wanted["metadata"]["name"].as_str().unwrap_or_default();
        let schema = |crd: &Value| crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
        match found {
            Err(why) => return Check::new("crds", Level::Unknown, why),
            Ok(None) => faults.push(format!("{name} is missing")),
            Ok(Some(found)) if lacks_field(&schema(&json!(found)), &schema(wanted)) => {
                faults.push(format!("{name} is older than this command"));
            }
            Ok(Some(_)) => {}
        }
    }
    match faults.is_empty() {
        true => Check::new("crds", Level::Ok, format!("all {} are installed and up to date", facts.crds.len())),
        false => Check::new("crds", Level::Problem, faults.join("; "))
            .remedy("Upgrade the chart, or without Helm: kubectl apply --server-side -f deploy/crds"),
    }
}

/// The API server drops a field that its schema lacks, and says nothing.
fn lacks_field(found: &Value, wanted: &Value) -> bool {
    let mut fields = wanted["properties"].as_object().into_iter().flatten();
    fields.any(|(name, wanted)| found["properties"].get(name).is_none_or(|found| lacks_field(found, wanted)))
        || wanted.get("items").is_some_and(|wanted| lacks_field(&found["items"], wanted))
}

fn controller(facts: &Facts, now: Timestamp) -> Check {
    let (fleet, namespace) = (&facts.fleet, &facts.namespace);
    let problem = |message: String| {
        Check::new("controller", Level::Problem, message).remedy(format!("kubectl -n {namespace} get pods"))
    };
    let lease = match &facts.lease {
        Ok(lease) => lease.as_ref(),
        Err(why) => return Check::new("controller", Level::Unknown, why),
    };
    if let Some(lapse) = lease.and_then(|lease| leader::lapse(lease, now)) {
        return problem(lapse);
    }
    let applied = || fleet.policies.all().filter(|policy| !facts.proposed.contains(&policy.name_any()));
    let unread = applied().find(|policy| !is_read(policy)).map(|policy| policy.name_any());
    let warning = |message| Check::new("controller", Level::Warning, message);
    match (lease.and_then(leader::holder), unread) {
        (None, None) if lease.is_none() && applied().next().is_some() => warning(format!(
            "one has read the policies, but there is no lease in namespace {namespace} to show that it still runs"
        )),
        (None, _) => problem(format!("none holds a lease in namespace {namespace}; --namespace names another")),
        (Some(holder), Some(name)) => warning(format!("{holder} has not yet read HealthPolicy {name}")),
        (Some(holder), None) => {
            Check::new("controller", Level::Ok, format!("{holder} leads, in namespace {namespace}"))
        }
    }
}

fn admission(facts: &Facts) -> Check {
    let (policies, bindings) = match &facts.admission {
        Ok(found) => found,
        Err(why) => return Check::new("admission", Level::Unknown, why),
    };
    let guards_reports = |policy: &Value| {
        let mut rules = policy["spec"]["matchConstraints"]["resourceRules"].as_array().into_iter().flatten();
        let names = |list: &Value, wanted: &[&str]| {
            list.as_array().into_iter().flatten().any(|it| wanted.iter().any(|name| it == name))
        };
        // A site's policy over every group is not this one.
        rules.any(|rule| {
            names(&rule["apiGroups"], &["sickbay.dev"])
                && names(&rule["resources"], &["nodehealths/status", "nodehealths/*", "*/status", "*/*"])
        })
    };
    match policies
        .iter()
        .filter(|policy| guards_reports(&json!(policy)))
        .map(ResourceExt::name_any)
        .find(|name| denies(bindings, name))
    {
        Some(name) => Check::new("admission", Level::Ok, format!("{name} keeps each agent to its own node")),
        None => Check::new("admission", Level::Problem, "nothing stops one node's agent from reporting for another")
            .remedy("Install the chart's ValidatingAdmissionPolicy and its binding"),
    }
}

fn policies(facts: &Facts, is_absent: bool) -> Vec<Check> {
    let fleet = &facts.fleet;
    let mut checks = Vec::new();
    for object in fleet.policies.all() {
        let name = object.name_any();
        let mut add = |level, message: &str| checks.push(Check::new("policy", level, format!("{name}: {message}")));
        let Ok(policy) = fleet.policy(&name) else {
            fleet.problems(&name).iter().for_each(|problem| add(Level::Problem, problem));
            continue;
        };
        let (mode, nodes) = (policy.spec.mode, fleet.policy_size(&name));
        let aside = if mode == Mode::Observe { ", which only reports" } else { "" };
        add(
            if nodes == 0 { Level::Warning } else { Level::Ok },
            &format!("{}, in mode {mode}{aside}", count(nodes, "node")),
        );
        // The DaemonSets have a check of their own.
        let warnings = reports::warnings(fleet, policy).into_iter();
        warnings
            .filter(|(warning, _)| *warning != Warning::DaemonSetShutOut)
            .for_each(|(_, message)| add(Level::Warning, &message));
        if let Some(pause) = crate::lookup::condition(object, "Paused", "True") {
            add(Level::Warning, &format!("paused: {}", pause.message));
        }
        if let Some(storm) = object.status.as_ref().and_then(|status| status.incident.as_ref()) {
            add(
                Level::Warning,
                &format!("a storm of {} holds back drains and repairs. See: sickbay status", storm.cause),
            );
        }
        for suspect in object.status.iter().flat_map(|status| &status.suspects) {
            let way_on = "Once it is fixed: sickbay resume --suspects";
            add(
                Level::Problem,
                &format!("{suspect} ({}), so the nodes that depend on it wait. {way_on}", some_of(&suspect.nodes, 5)),
            );
        }
        if let Some((status, first)) = object.status.as_ref().and_then(|it| Some((it, it.failed_nodes.first()?))) {
            let nodes = count(status.failed_node_count, "node");
            add(
                Level::Problem,
                &format!("cannot be evaluated on {nodes}, such as {}: {}", first.node_name, first.message),
            );
        }
    }
    if checks.is_empty() && !is_absent && facts.own_objects.is_ok() {
        let remedy = "Apply one. If `helm install --wait` timed out, `helm upgrade --reuse-values` makes the chart's";
        let check = Check::new("policy", Level::Warning, "there is no HealthPolicy, so no fault is acted on");
        checks.push(check.remedy(remedy));
    }
    checks
}
