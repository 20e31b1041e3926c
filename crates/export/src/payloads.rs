//! Markers' payloads and events' attributes as JSON, which several formats use.

use model::{Attribute, Payload, Scalar};
use serde_json::Value;
use timeline::PayloadFields;

/// A payload as a JSON number, or null if it is not finite.
pub fn number(payload: Payload) -> Value {
    match payload {
        Payload::Unsigned(value) => value.into(),
        Payload::Signed(value) => value.into(),
        Payload::Float(value) => value.into(),
    }
}

pub fn scalar(value: &Scalar) -> Value {
    match value {
        Scalar::Number(value) => number(*value),
        Scalar::Text(text) => text.as_str().into(),
    }
}

/// An object with a member for each field, or `None` if there are none.
pub fn object(fields: &PayloadFields) -> Option<Value> {
    let members = fields.values.iter().map(|(name, value)| (name, scalar(value)));
    (!fields.values.is_empty()).then(|| members.collect())
}

/// An object with a member for each attribute, or `None` if there are none.
#[inline]
pub fn attributes(attributes: &[Attribute]) -> Option<Value> {
    let members = attributes.iter().map(|attribute| (&attribute.name, scalar(&attribute.value)));
    (!attributes.is_empty()).then(|| members.collect())
}

/// An object with a member for each column that the body's kind declares.
pub fn declared_columns(body: &model::Body) -> Value {
    let member = |column: &model::Column| {
        let value = match (column.read)(body) {
            model::Value::Integer(integer) => integer.into(),
            model::Value::Number(payload) => payload.map_or(Value::Null, number),
            model::Value::Flag(flag) => flag.into(),
            model::Value::Text(text) => text.into(),
            model::Value::Device(agent) => agent.unwrap_or(timeline::Catalog::CPU_AGENT).into(),
            model::Value::Address(address) => format!("{address:#018x}").into(),
        };
        (column.name, value)
    };
    body.kind().declaration().columns.iter().map(member).collect()
}
