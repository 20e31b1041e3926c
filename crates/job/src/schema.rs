//! The JSON Schema of input files, made from the options.

use serde_json::{Map, Value, json};

use crate::options::Spec;
use crate::unsupported::Unsupported;
use crate::value::Shape;

pub fn input_schema() -> Value {
    let mut keys = Map::new();
    for spec in Spec::of_runs() {
        let word = json!({ "type": ["string", "number"] });
        let list = |item: Value| json!({ "anyOf": [item, { "type": "array", "items": item }] });
        let mut schema = match spec.shape {
            Shape::Switch => json!({ "type": "boolean" }),
            Shape::OptionalWord => json!({ "type": ["string", "boolean"] }),
            Shape::Word => word,
            Shape::Words | Shape::OptionalWords | Shape::Lists => list(list(word)),
        };
        schema["description"] = spec.help.into();
        keys.extend(
            [spec.key].iter().chain(spec.aliases).map(|key| (key.to_string(), schema.clone())),
        );
    }
    keys.extend(Unsupported::all().map(|Unsupported { key, .. }| {
        (key.to_owned(), json!({ "description": "rocprofv3's; ignored with a warning" }))
    }));
    let runs = |description| json!({ "description": description, "type": "array", "minItems": 1, "items": { "$ref": "#/$defs/job" } });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "gputrace input file",
        "type": "object",
        "properties": {
            "$schema": { "description": "Where an editor finds this schema; gputrace ignores it", "type": "string" },
            "jobs": runs("Each is one run of the program, written to pass_1, pass_2, ..."),
            "metrics": runs("Each is one run of the program, written to pmc_1, pmc_2, ..."),
        },
        "oneOf": [{ "required": ["jobs"] }, { "required": ["metrics"] }],
        "additionalProperties": false,
        "$defs": { "job": { "type": "object", "properties": keys, "additionalProperties": false } },
    })
}
