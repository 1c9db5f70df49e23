//! A label selector as kubectl takes it, in the form that an object's spec has.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use sickbay_core::names::{is_key, is_label_value};

pub fn parse(text: &str) -> Result<LabelSelector, String> {
    let mut is_in_brackets = false;
    let terms = text.split(|character| {
        is_in_brackets = (is_in_brackets || character == '(') && character != ')';
        character == ',' && !is_in_brackets
    });
    let read = |term: &str| {
        requirement(term.trim())
            .ok_or_else(|| format!("{term:?} is not a term such as a=b, a!=b, a, !a, a in (b,c) or a notin (b,c)"))
    };
    Ok(LabelSelector { match_expressions: Some(terms.map(read).collect::<Result<_, _>>()?), match_labels: None })
}

fn requirement(term: &str) -> Option<LabelSelectorRequirement> {
    let (key, operator, values) = if let Some((head, list)) = term.strip_suffix(')').and_then(|it| it.split_once('(')) {
        let (key, word) = head.trim().split_once(char::is_whitespace)?;
        let (_, operator) = [("in", "In"), ("notin", "NotIn")].into_iter().find(|(known, _)| *known == word.trim())?;
        (key, operator, Some(list.split(',').collect()))
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, "NotIn", Some(vec![value]))
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, "In", Some(vec![value]))
    } else {
        term.strip_prefix('!').map_or((term, "Exists", None), |key| (key, "DoesNotExist", None))
    };
    let values: Option<Vec<String>> = values.map(|all| all.into_iter().map(|value| value.trim().into()).collect());
    (is_key(key.trim()) && values.iter().flatten().all(|value| is_label_value(value)))
        .then(|| LabelSelectorRequirement { key: key.trim().into(), operator: operator.into(), values })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_kubectls_is_read() {
        let terms = parse("a=1, b == 2,c!=3,x.io/d,!e,f in (4, 5),g notin(6),h=").unwrap().match_expressions.unwrap();
        let shown = terms
            .iter()
            .map(|it| format!("{} {} {}", it.key, it.operator, it.values.clone().unwrap_or_default().join("|")));
        let expected =
            ["a In 1", "b In 2", "c NotIn 3", "x.io/d Exists ", "e DoesNotExist ", "f In 4|5", "g NotIn 6", "h In "];
        assert_eq!(shown.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn nothing_else_is_so_that_a_slip_selects_no_more_than_was_meant() {
        for text in ["", " ", "a,", "=b", "a=b=c", "a b", "a in (b", "a within (b)", "a>1", "!a=b"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
