//! What is pruned, on a format that has an alpha gate.
#![allow(dead_code, reason = "the types are only described")]

use bellows_schema::{Dialect, Error, Format, Gates, Role, closed, open, publish};
use schemars::JsonSchema;
use serde_json::{Value, json};

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Forge {
    fuel: Fuel,
    door: Option<Door>,
    #[schemars(extend("x-alpha-gate" = "Fusion"))]
    reactor: Reactor,
}

#[derive(JsonSchema)]
#[schemars(transform = open)]
enum Fuel {
    Coal,
    /// Burns hotter.
    Coke,
    /// Needs a reactor.
    #[schemars(extend("x-alpha-gate" = "Fusion"))]
    Deuterium,
}

#[derive(JsonSchema)]
#[schemars(transform = closed)]
enum Door {
    Open,
    Shut,
}

#[derive(JsonSchema)]
struct Reactor {
    coils: u32,
}

const DIALECTS: [Dialect; 3] = [Dialect::OpenApi2, Dialect::OpenApi3, Dialect::JsonSchema];

fn forge(dialect: Dialect, enums: bool, alpha: &[&'static str]) -> Value {
    let format = Format::of::<Forge>("smithy", "Forge", Role::Input);
    publish(&[format], dialect, &Gates { enums, alpha: alpha.to_vec() }).expect("a schema")
}

#[test]
fn only_a_closed_enum_is_ever_enforced_and_only_on_request() {
    for dialect in DIALECTS {
        let enforced = |enums| forge(dialect, enums, &["Fusion"]).to_string();
        assert!(!enforced(false).contains(r#""enum""#));
        assert_eq!(enforced(true).matches(r#""enum""#).count(), 1);
        assert!(enforced(true).contains(r#""enum":["Open","Shut"]"#));
    }
    let fuel = &forge(Dialect::OpenApi2, true, &[])["definitions"]["smithy.Fuel"];
    assert_eq!(fuel["x-extensible-enum"], json!(["Coal", "Coke"]));
    assert_eq!(fuel["description"], "The values so far:\n- `Coal`\n- `Coke`: Burns hotter.");
}

#[test]
fn an_alpha_gate_leaves_no_trace_while_it_is_off() {
    for dialect in DIALECTS {
        let [off, on] = [["Other"], ["Fusion"]].map(|it| forge(dialect, true, &it).to_string());
        for word in ["reactor", "Reactor", "coils", "Deuterium", "Fusion"] {
            assert!(on.contains(word) && !off.contains(word), "{word} in {off}");
        }
        assert!(!on.contains("additionalProperties"));
    }
}

#[test]
fn what_cannot_be_published_is_refused() {
    #[derive(JsonSchema)]
    enum Unmarked {
        Only,
    }
    #[derive(JsonSchema)]
    enum Shapes {
        Round(u32),
        Square(u32),
    }
    let error = |format| publish(&[format], Dialect::OpenApi2, &Gates::default()).unwrap_err();
    let unmarked = Format::of::<Unmarked>("a", "B", Role::Input);
    assert_eq!(error(unmarked), Error::UnmarkedEnum("a.B".into()));
    let shapes = Format::of::<Shapes>("a", "B", Role::Input);
    assert_eq!(error(shapes), Error::SeveralShapes("a.B".into()));
}
