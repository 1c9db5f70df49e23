//! Reading and writing other projects' objects, whose kinds are known only at run time.

use std::ops::ControlFlow::Continue;

use serde_json::Value;
use sickbay_api::{Period, Quarantine, policy::ObjectName};

use crate::{
    effect::{Call, DONE, Flow, Reply},
    fleet::World,
};

/// The object, if there is one; or the API server's refusal.
pub type Found<'a> = Result<Option<&'a Value>, String>;

pub fn call<'a>(world: &World<'a>, call: Call) -> Flow<Found<'a>> {
    Continue(found_in(world.ask(call)?))
}

fn found_in(answer: &Result<Reply, String>) -> Found<'_> {
    match answer {
        Ok(Reply::Object(object)) => Ok(object.as_ref()),
        Ok(_) => Ok(None),
        Err(error) => Err(error.clone()),
    }
}

pub fn get<'a>(world: &World<'a>, name: &ObjectName) -> Flow<Found<'a>> {
    Continue(read_in(world.ask(Call::Get(name.clone()))?, name))
}

/// As [`get`], where an answer may be `period` old.
pub fn get_every<'a>(world: &World<'a>, period: Period, name: &ObjectName) -> Flow<Found<'a>> {
    Continue(read_in(world.ask_every(period, Call::Get(name.clone()))?, name))
}

fn read_in<'a>(answer: &'a Result<Reply, String>, name: &ObjectName) -> Found<'a> {
    found_in(answer).map_err(|error| format!("cannot read {}: {error}", describe(name)))
}

/// A finalizer may keep the object for a while, so callers read it again to see whether it has gone.
pub fn delete(world: &World, name: &ObjectName, object: &Value) -> Flow {
    if object["metadata"].get("deletionTimestamp").is_none() {
        let uid = object["metadata"]["uid"].as_str().unwrap_or_default().into();
        let _ = call(world, Call::Delete { object: name.clone(), uid })?;
    }
    DONE
}

pub fn is_owned_by(session: &Quarantine, object: &Value) -> bool {
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|owner| owner["uid"].as_str() == session.metadata.uid.as_deref())
}

pub fn describe(name: &ObjectName) -> String {
    let namespace = name.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    format!("{} {namespace}{}", name.kind, name.name)
}
