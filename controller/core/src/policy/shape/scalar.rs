//! Whether one value fits its schema, and what to say if it does not.

use std::ops::RangeInclusive;

use regex::Regex;
use serde_json::{Value, json};
use sickbay_api::{Period, policy::Tolerance, text::printable};

use super::closest;

/// Lists and objects that have the right type are checked elsewhere, entry by entry.
pub fn fits(value: &Value, schema: &Value) -> bool {
    let is_in_range = || value.as_i64().is_some_and(|number| range(schema).contains(&number));
    let is_good_text = || value.as_str().is_some_and(|text| text_fits(text, schema));
    match schema["type"].as_str() {
        _ if is_amount(schema) => is_in_range() || is_good_text(),
        // A pod's quantities have this mark too, and may be fractions.
        _ if is_number_or_text(schema) => value.is_number() || value.is_string(),
        Some("string") => is_good_text(),
        Some("integer") => is_in_range(),
        Some("number") => value.is_number(),
        Some("boolean") => value.is_boolean(),
        Some("object" | "array") => false,
        _ => true,
    }
}

fn text_fits(text: &str, schema: &Value) -> bool {
    let pattern = schema["pattern"].as_str().and_then(|pattern| Regex::new(pattern).ok());
    choices(schema).is_none_or(|choices| choices.contains(&text))
        && pattern.is_none_or(|pattern| pattern.is_match(text))
        && schema["maxLength"].as_u64().is_none_or(|most| text.chars().count() as u64 <= most)
}

fn is_number_or_text(schema: &Value) -> bool {
    schema["x-kubernetes-int-or-string"] == true
}

fn is_amount(schema: &Value) -> bool {
    is_number_or_text(schema) && schema["pattern"].is_string()
}

fn is_period(schema: &Value) -> bool {
    schema["pattern"] == super::inlined::<Period>()["pattern"]
}

fn is_tolerance(schema: &Value) -> bool {
    schema["pattern"] == super::inlined::<Tolerance>()["pattern"]
}

fn choices(schema: &Value) -> Option<Vec<&str>> {
    Some(schema["enum"].as_array()?.iter().filter_map(Value::as_str).collect())
}

fn range(schema: &Value) -> RangeInclusive<i64> {
    let (least, most) =
        if schema["format"] == "int32" { (i32::MIN.into(), i32::MAX.into()) } else { (i64::MIN, i64::MAX) };
    let bound = |name: &str| schema[name].as_f64().map(|bound| bound as i64);
    bound("minimum").unwrap_or(least)..=bound("maximum").unwrap_or(most)
}

/// Follows "it must be".
pub fn expected(schema: &Value) -> String {
    let (least, most) = range(schema).into_inner();
    match (schema["type"].as_str(), choices(schema).as_deref()) {
        (_, Some([only])) => (*only).into(),
        (_, Some(choices)) => format!("one of {}", choices.join(", ")),
        _ if is_amount(schema) => "a count such as 3, or a whole percentage from 0% to 100%".into(),
        _ if is_number_or_text(schema) => "a number or text".into(),
        _ if is_period(schema) => "a duration such as 90s, 20m, 1h30m or 7d".into(),
        _ if is_tolerance(schema) => "a percentage from 0.1% to 99.9%, with one decimal at most".into(),
        (Some("integer"), _) if least == i64::MIN => "a whole number".into(),
        (Some("integer"), _) => format!("a whole number from {least} to {most}"),
        (Some("number"), _) => "a number".into(),
        (Some("boolean"), _) => "true or false, with no quotes".into(),
        (Some("array"), _) => "a list".into(),
        (Some("object"), _) => match schema["properties"].as_object() {
            Some(fields) => format!("a map with the fields {}", fields.keys().cloned().collect::<Vec<_>>().join(", ")),
            None => "a map of keys to values".into(),
        },
        _ => schema["maxLength"].as_u64().map_or("text".into(), |most| format!("text of at most {most} characters")),
    }
}

/// Follows the field's path.
pub fn refusal(value: &Value, schema: &Value) -> String {
    let shown = match value {
        Value::Null => "empty".into(),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "a map".into(),
        scalar => printable(&scalar.to_string(), 80),
    };
    let expected = expected(schema);
    if is_period(schema) && value.is_string() {
        return format!("cannot be read: {shown} is not {expected}");
    }
    // YAML reads True, yes and 1 as a boolean or a number, where Kubernetes wants text.
    let lacks_quotes =
        (value.is_boolean() || value.is_number()) && !is_period(schema) && meant(value, schema).is_some();
    format!("cannot be {shown}; it must be {expected}{}", if lacks_quotes { ", in quotes" } else { "" })
}

/// The text that a wrong value was most likely meant to be.
fn meant(value: &Value, schema: &Value) -> Option<String> {
    let text = match value {
        _ if schema["type"] != "string" => return None,
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::Null | Value::Array(_) | Value::Object(_) => return None,
    };
    match choices(schema) {
        Some(choices) => closest(&text, choices).map(String::from),
        None => text_fits(&text, schema).then_some(text),
    }
}

/// Something that the types can read, in place of a wrong or missing value.
pub fn stand_in(value: &Value, schema: &Value) -> Value {
    if let Some(known) = meant(value, schema).map(Value::from).or_else(|| schema.get("default").cloned()) {
        return known;
    }
    match schema["type"].as_str() {
        _ if is_number_or_text(schema) => json!("100%"),
        _ if is_period(schema) => json!("1h"),
        _ if is_tolerance(schema) => json!("10%"),
        Some("integer" | "number") => json!(1),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        Some("object") => {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            required.map(|name| (name, stand_in(&Value::Null, &schema["properties"][name]))).collect()
        }
        _ => json!(""),
    }
}
