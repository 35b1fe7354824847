//! A format's definitions, in the plain form that every dialect starts from.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::walk::{NAMED_SCHEMAS, Object, children, take_list};
use crate::{Error, Format, Gates, Role, enums};

/// By qualified name, which is also all that a `$ref` holds. What only a hidden field refers to is
/// never reached, and so is left out.
pub fn of(format: &Format, gates: &Gates) -> Result<Object, Error> {
    let settings = SchemaSettings::default();
    let settings = if format.role == Role::Output { settings.for_serialize() } else { settings };
    let mut generator = settings.into_generator();
    let root = (format.describe)(&mut generator);
    let mut generated = generator.take_definitions(false);
    generated.insert(format.kind.to_owned(), root.to_value());

    let mut pruner = Pruner { format, gates, wanted: vec![format.kind.to_owned()] };
    let mut definitions = Object::new();
    while let Some(name) = pruner.wanted.pop() {
        if let Some(mut schema) = generated.remove(&name) {
            let name = format.qualify(&name);
            pruner.prune(&mut schema, &name)?;
            definitions.insert(name, schema);
        }
    }
    Ok(definitions)
}

struct Pruner<'a> {
    format: &'a Format,
    gates: &'a Gates,
    wanted: Vec<String>,
}

impl Pruner<'_> {
    fn prune(&mut self, schema: &mut Value, name: &str) -> Result<(), Error> {
        let Value::Object(schema) = schema else {
            // OpenAPI has no `true` for "anything".
            *schema = json!({});
            return Ok(());
        };
        drop_null(schema, name)?;
        enums::rewrite(schema, name, self.gates)?;
        self.drop_hidden_fields(schema);
        schema.retain(|keyword, value| match keyword.as_str() {
            // A later release may add fields.
            "additionalProperties" => !value.is_boolean(),
            "default" => ![json!(null), json!(""), json!([]), json!({})].contains(value),
            _ => true,
        });
        if let Some(Value::String(target)) = schema.get_mut("$ref") {
            let short = target.rsplit('/').next().unwrap_or_default().to_owned();
            *target = self.format.qualify(&short);
            self.wanted.push(short);
        }
        children(schema).into_iter().try_for_each(|child| self.prune(child, name))
    }

    fn drop_hidden_fields(&self, schema: &mut Object) {
        let mut required = take_list(schema, "required");
        for keyword in NAMED_SCHEMAS {
            if let Some(Value::Object(fields)) = schema.get_mut(keyword) {
                fields.retain(|field, it| {
                    required.retain(|name| name != field || !self.gates.hide(it));
                    !self.gates.hide(it)
                });
            }
        }
        if !required.is_empty() {
            schema.insert("required".to_owned(), required.into());
        }
    }
}

/// An `Option` is a field that is not required, and no more.
fn drop_null(schema: &mut Object, name: &str) -> Result<(), Error> {
    let mut shapes = take_list(schema, "anyOf");
    shapes.retain(|shape| shape["type"] != "null");
    match &shapes[..] {
        [] => {}
        [Value::Object(only)] => schema.extend(only.clone()),
        _ => return Err(Error::SeveralShapes(name.to_owned())),
    }
    let mut types = take_list(schema, "type");
    types.retain(|it| it != "null");
    match &types[..] {
        [] => None,
        [only] => schema.insert("type".to_owned(), only.clone()),
        _ => schema.insert("type".to_owned(), types.into()),
    };
    Ok(())
}
