//! A profile as text to commit: JSON, with a line for each metric and item so that changes read well.

use serde_json::{Value, json};

use super::{Profile, Subject};

/// The first key, whose value is the version of the format.
pub const BASELINE_MARK: &str = "gputrace_baseline";
/// Format 2 only adds the items from stacks, and `--step-range`. A baseline without those stays in format 1, which every release reads.
const NEWEST_VERSION: u64 = 2;

impl Profile {
    pub fn to_baseline(&self) -> String {
        let Self {
            gpus,
            ranks,
            group_by,
            has_ranges,
            breakdowns,
            step_range,
            metrics,
            items,
            steady_steps: _,
            tool: _,
            compares_kernels_only_in_total: _,
            step_costs: _,
            overview: _,
        } = self;
        let mut newer_keys = String::new();
        if !breakdowns.is_empty() {
            newer_keys += &format!("\"breakdowns\": {},\n", json!(breakdowns));
        }
        if step_range.is_some() {
            newer_keys += &format!("\"step_range\": {},\n", json!(step_range));
        }
        let version = if newer_keys.is_empty() { 1 } else { 2 };
        let metrics =
            metrics.iter().map(|(name, metric)| format!("  {}: {}", json!(name), json!(metric)));
        let items = items.iter().map(|item| format!("  {}", with_whole_numbers(json!(item))));
        format!(
            "{{\n\"{BASELINE_MARK}\": {version},\n\"gpus\": {},\n\"ranks\": {},\n\"group_by\": {},\n\"has_ranges\": {has_ranges},\n\
             {newer_keys}\"metrics\": {{\n{}\n}},\n\"items\": [\n{}\n]\n}}\n",
            json!(gpus),
            json!(ranks),
            json!(group_by),
            metrics.collect::<Vec<_>>().join(",\n"),
            items.collect::<Vec<_>>().join(",\n"),
        )
    }

    pub fn from_baseline(text: &str) -> Result<Self, String> {
        let damaged = |error: serde_json::Error| format!("is a damaged baseline: {error}");
        let mut document: Value = serde_json::from_str(text).map_err(damaged)?;
        let version = document.as_object_mut().and_then(|fields| fields.remove(BASELINE_MARK));
        match version.and_then(|version| version.as_u64()) {
            Some(1..=NEWEST_VERSION) => {}
            Some(newer @ 1..) => {
                return Err(format!(
                    "is a baseline of format {newer}, and this gputrace reads up to {NEWEST_VERSION}. Upgrade gputrace"
                ));
            }
            _ => return Err("is not a baseline".into()),
        }
        let profile: Self = serde_json::from_value(document).map_err(damaged)?;
        let is_sound = |item: &super::Item| {
            item.noise >= 0.0 && (item.kind == Subject::Total) == item.name.is_empty()
        };
        if profile.items.iter().all(is_sound)
            && profile.items.iter().any(|item| item.kind == Subject::Total)
        {
            Ok(profile)
        } else {
            Err("is a damaged baseline: it needs a total, and a name for every other item".into())
        }
    }
}

fn with_whole_numbers(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.into_iter().map(|(key, value)| (key, with_whole_numbers(value))).collect()
        }
        _ => match value.as_f64() {
            Some(number) if number == number as i64 as f64 => json!(number as i64),
            _ => value,
        },
    }
}
