//! Markers' payloads as JSON, which several formats use.

use record::Payload;
use serde_json::Value;
use timeline::{FieldValue, PayloadFields};

/// Null for a number that is not finite.
pub fn number(payload: Payload) -> Value {
    match payload {
        Payload::Unsigned(value) => value.into(),
        Payload::Signed(value) => value.into(),
        Payload::Float(value) => value.into(),
    }
}

/// An object with a member for each field, or `None` if there are none.
pub fn object(fields: &PayloadFields) -> Option<Value> {
    let members = fields.values.iter().map(|(name, value)| match value {
        FieldValue::Number(value) => (name, number(*value)),
        FieldValue::Text(text) => (name, text.as_str().into()),
    });
    (!fields.values.is_empty()).then(|| members.collect())
}
