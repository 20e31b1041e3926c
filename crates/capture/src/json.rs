//! The capture's JSON files.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::error::{Error, Result, failed_to};
use crate::files;

/// Each unknown value costs another parse, so a file with more than this many counts as damaged.
const MAX_UNKNOWN_VALUES: usize = 100;

/// A value that a later release wrote, such as a new domain or output format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownValue {
    /// Where it stood, such as `runs[0].request.domains[2]`.
    pub path: String,
    /// The value, as JSON.
    pub value: String,
}

/// Parses JSON, leaving out the enum values that this release does not know. A field that is left out takes its
/// default. Any other mismatch is an error.
pub fn parse_leniently<T: DeserializeOwned>(
    mut json: Value,
) -> serde_json::Result<(T, Vec<UnknownValue>)> {
    let mut unknown = Vec::new();
    loop {
        let error = match serde_path_to_error::deserialize(&json) {
            Ok(parsed) => return Ok((parsed, unknown)),
            Err(error) => error,
        };
        // serde gives its errors no kinds, so only the text tells this one from damage.
        let is_unknown_variant = error.inner().to_string().starts_with("unknown variant");
        let segments = Vec::from_iter(error.path());
        match remove(&mut json, &segments) {
            Some(value) if is_unknown_variant && unknown.len() < MAX_UNKNOWN_VALUES => {
                let path = error.path().to_string();
                unknown.push(UnknownValue { path, value: value.to_string() });
            }
            _ => return Err(serde::de::Error::custom(error)),
        }
    }
}

fn remove(json: &mut Value, path: &[&Segment]) -> Option<Value> {
    match (json, path) {
        (Value::Array(items), [Segment::Seq { index }]) => {
            (*index < items.len()).then(|| items.remove(*index))
        }
        (Value::Object(fields), [Segment::Map { key }]) => fields.remove(key),
        (json, [Segment::Seq { index }, rest @ ..]) => remove(json.get_mut(index)?, rest),
        (json, [Segment::Map { key }, rest @ ..]) => remove(json.get_mut(key)?, rest),
        _ => None,
    }
}

pub(crate) fn damaged(path: &Path) -> impl FnOnce(serde_json::Error) -> Error + '_ {
    move |cause| Error::Json { path: path.to_owned(), cause }
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = files::read_regular(path).map_err(failed_to("read", path))?;
    serde_json::from_slice(&bytes).map_err(damaged(path))
}

/// The file appears by rename, so a reader never sees half of it.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let write =
        || files::replace(path, &path.with_extension("part"), &serde_json::to_vec_pretty(value)?);
    write().map_err(failed_to("write", path))
}

#[cfg(test)]
mod tests {
    use model::{Collection, Domain, Request};
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_enum_values_are_left_out_and_listed() {
        let json =
            json!({ "domains": ["kernel", "thoughts", "marker"], "collection": { "ring": 5 } });
        let (request, unknown) = parse_leniently::<Request>(json).unwrap();
        assert_eq!(request.domains, [Domain::Kernel, Domain::Marker].into());
        assert_eq!(request.collection, Collection::Always);
        let listed = Vec::from_iter(unknown.iter().map(|it| (&*it.path, &*it.value)));
        assert_eq!(listed, [("domains[1]", r#""thoughts""#), ("collection", r#"{"ring":5}"#)]);
    }

    #[test]
    fn a_value_of_the_wrong_type_is_still_damage() {
        let error = parse_leniently::<Request>(json!({ "domains": [7] })).unwrap_err();
        assert!(error.to_string().starts_with("domains[0]: invalid type"), "{error}");
    }
}
