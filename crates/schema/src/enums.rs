//! Open and closed sets of values.

use schemars::Schema;
use serde_json::{Value, json};

use crate::walk::{Object, take_list};
use crate::{Error, Gates};

const OPEN: &str = "x-extensible-enum";
const CLOSED: &str = "x-closed-enum";

/// For `#[schemars(transform = open)]`: later releases may add values to this enum.
pub fn open(schema: &mut Schema) {
    schema.insert(OPEN.to_owned(), json!([]));
}

/// For `#[schemars(transform = closed)]`: this enum's values will never change.
pub fn closed(schema: &mut Schema) {
    schema.insert(CLOSED.to_owned(), json!([]));
}

/// Moves an enum's values to its mark and its description, where no validator enforces them.
pub fn rewrite(schema: &mut Object, name: &str, gates: &Gates) -> Result<(), Error> {
    let mut variants = take_list(schema, "oneOf");
    variants.extend(schema.remove("enum").map(|values| json!({"enum": values})));
    if variants.iter().any(|variant| values_of(variant).is_empty()) {
        return Err(Error::SeveralShapes(name.to_owned()));
    }
    let Some(mark) = [OPEN, CLOSED].into_iter().find(|mark| schema.contains_key(*mark)) else {
        return variants.is_empty().then_some(()).ok_or(Error::UnmarkedEnum(name.to_owned()));
    };
    // A string that is no Rust enum may list its values in the mark itself.
    variants.push(json!({"enum": take_list(schema, mark)}));
    variants.retain(|variant| !gates.hide(variant));

    let mut text = text_of(schema.get("description"), "", "\n\n");
    text += if mark == OPEN { "The values so far:" } else { "The only values:" };
    let mut values = Vec::new();
    for variant in &variants {
        for value in values_of(variant) {
            text += &format!("\n- `{value}`{}", text_of(variant.get("description"), ": ", ""));
            values.push(value);
        }
    }
    if mark == CLOSED && gates.enums {
        schema.insert("enum".to_owned(), json!(values));
    }
    schema.insert(mark.to_owned(), json!(values));
    schema.insert("type".to_owned(), json!("string"));
    schema.insert("description".to_owned(), json!(text));
    Ok(())
}

fn values_of(variant: &Value) -> Vec<&str> {
    let listed = variant["enum"].as_array().into_iter().flatten();
    listed.chain(variant.get("const")).filter_map(Value::as_str).collect()
}

fn text_of(description: Option<&Value>, before: &str, after: &str) -> String {
    let text = description.and_then(Value::as_str);
    text.map(|text| format!("{before}{text}{after}")).unwrap_or_default()
}
