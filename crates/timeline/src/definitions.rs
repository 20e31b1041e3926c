//! The category names, payload schemas and counters that one process defined for its markers.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use model::{
    CounterUnit, Marker, MarkerCounter, MarkerDefinition, Meaning, Metadata, Payload, Range,
    RawPayload, RawSample, SampleValue, Scalar,
};

use crate::payload_layout::{Field, Layout};

/// What NCCL calls a message's size. Up to 2.24, its broadcasts, sends and receives use the second name.
const MESSAGE_SIZE_FIELDS: [&str; 2] = ["Message size [bytes]", "Bytes"];
/// The `NVTX_TIMESTAMP_TYPE_*` that are gputrace's clock: `nvtxTimestampGet` and `CLOCK_BOOTTIME`.
const OWN_CLOCKS: [u64; 2] = [1, 17];

#[derive(Clone, Debug, Default)]
pub struct Definitions {
    domains: HashMap<String, DomainDefinitions>,
    /// A series for each value of each counter.
    pub series: Vec<CounterSeries>,
}

#[derive(Clone, Debug, Default)]
struct DomainDefinitions {
    categories: HashMap<u64, String>,
    /// The layouts of schemas and enums, which share their ids.
    layouts: HashMap<u64, Layout>,
    counters: HashMap<u64, Counter>,
}

/// A counter that has one value, or one value of a group.
#[derive(Clone, Debug)]
pub struct CounterSeries {
    pub domain: String,
    /// The name, such as `loss`, or `memory.free` in a group.
    pub name: String,
    pub unit: String,
}

#[derive(Clone, Debug)]
struct Counter {
    /// Each value, with its index in [`Definitions::series`].
    fields: Vec<(u32, Field)>,
    is_on_own_clock: bool,
}

impl Definitions {
    pub(crate) fn new(metadata: &[Metadata]) -> Self {
        let mut definitions = Self::default();
        let mut first_meanings = HashMap::default();
        let mut counters = HashSet::default();
        for entry in metadata {
            let Metadata::MarkerDefinition(MarkerDefinition { domain, id, meaning }) = entry else {
                continue;
            };
            let defined = definitions.domains.entry(domain.clone()).or_default();
            let layout = match meaning {
                Meaning::Schema(schema) => Layout::of_schema(schema, |id| defined.layouts.get(&id)),
                Meaning::Enum(names) => Layout::of_enum(names),
                Meaning::Category { name } => {
                    defined.categories.insert(*id, name.clone());
                    continue;
                }
                Meaning::Counter(counter) if counters.insert((domain, id)) => {
                    definitions.add_counter(domain, *id, counter);
                    continue;
                }
                _ => continue,
            };
            // Two versions of a library in one process can give one id different layouts. Nothing then
            // says which a payload has, and a guess would show wrong values.
            let first = first_meanings.entry((domain, id)).or_insert(Some(meaning));
            first.take_if(|first| *first != meaning);
            defined.layouts.insert(*id, if first.is_some() { layout } else { Layout::UNKNOWN });
        }
        definitions
    }

    fn add_counter(&mut self, domain: &str, id: u64, counter: &MarkerCounter) {
        let mut values = self.layout(domain, counter.schema, 0).into_owned().fields;
        values.retain(|field| !field.is_timestamp);
        let is_group = values.len() > 1;
        let mut fields = Vec::new();
        for mut field in values {
            field.unit = field.unit.or_else(|| counter.unit.clone());
            let name = if is_group {
                format!("{}.{}", counter.name, field.name)
            } else {
                counter.name.clone()
            };
            let unit = field.unit.as_ref().map(|unit| unit.name.clone()).unwrap_or_default();
            fields.push((self.series.len() as u32, field));
            self.series.push(CounterSeries { domain: domain.to_owned(), name, unit });
        }
        let counter = Counter { fields, is_on_own_clock: OWN_CLOCKS.contains(&counter.clock) };
        self.domains.entry(domain.to_owned()).or_default().counters.insert(id, counter);
    }

    /// The layout of `size` bytes whose type is `schema`.
    fn layout(&self, domain: &str, schema: u64, size: usize) -> Cow<'_, Layout> {
        match self.domains.get(domain).and_then(|defined| defined.layouts.get(&schema)) {
            Some(layout) => Cow::Borrowed(layout),
            None => Cow::Owned(Layout::of_bare_value(schema, size as u64)),
        }
    }

    #[inline]
    pub fn category_name(&self, marker: &Range) -> Option<&str> {
        let categories = &self.domains.get(&*marker.domain)?.categories;
        categories.get(&marker.category.into()).map(String::as_str)
    }

    /// Decodes a marker's structured payloads.
    #[inline]
    pub fn fields(&self, marker: &Range) -> PayloadFields {
        let mut fields = PayloadFields::default();
        for RawPayload { schema, bytes } in &marker.structured {
            let layout = self.layout(&marker.domain, *schema, bytes.len());
            fields.is_partial |= layout.is_partial;
            for field in &layout.fields {
                match field.read(bytes) {
                    Some(value) => fields.add(&field.name, value),
                    None => fields.is_partial = true,
                }
            }
        }
        if &*marker.domain == Marker::COLLECTIVE_DOMAIN {
            fields.message_bytes = fields.values.iter().find_map(|(name, value)| match value {
                Scalar::Number(Payload::Unsigned(bytes)) => {
                    MESSAGE_SIZE_FIELDS.contains(&name.as_str()).then_some(*bytes)
                }
                _ => None,
            });
        }
        fields
    }

    /// A sample's values, each with its index in [`Self::series`]. Empty if it cannot be decoded, or if
    /// its timestamp is on a clock that gputrace does not know.
    pub(crate) fn values(&self, sample: &RawSample) -> Vec<(u32, Payload)> {
        let counter = (self.domains.get(&sample.domain))
            .and_then(|defined| defined.counters.get(&sample.counter))
            .filter(|counter| counter.is_on_own_clock || sample.taken_at.is_none());
        let Some(Counter { fields, .. }) = counter else { return Vec::new() };
        let value_of = |field: &Field| match &sample.value {
            SampleValue::Number(number) if fields.len() == 1 => Some(*number),
            SampleValue::Bytes(bytes) => match field.read(bytes)? {
                Scalar::Number(number) => Some(number),
                Scalar::Text(_) => None,
            },
            SampleValue::Zero => Some(Payload::Unsigned(0)),
            _ => None,
        };
        let values = fields.iter().filter_map(|(series, field)| {
            Some((*series, scaled(value_of(field)?, field.unit.as_ref())))
        });
        values.collect()
    }
}

fn scaled(value: Payload, unit: Option<&CounterUnit>) -> Payload {
    match unit {
        // Programs that want no scale leave these at 0 as well as at 1.
        Some(&CounterUnit { numerator: up @ 1.., denominator: down @ 1.., .. }) if up != down => {
            Payload::Float(value.to_f64() * up as f64 / down as f64)
        }
        _ => value,
    }
}

/// What a marker's structured payloads hold.
#[derive(Debug, Default)]
pub struct PayloadFields {
    /// The fields, in the order of their schemas. No two have the same name.
    pub values: Vec<(String, Scalar)>,
    /// For a call of NCCL's, the size of its message.
    pub message_bytes: Option<u64>,
    /// Whether something in the payloads could not be decoded.
    pub is_partial: bool,
}

impl PayloadFields {
    fn add(&mut self, name: &str, value: Scalar) {
        let mut name = if name.is_empty() { "value" } else { name }.to_owned();
        while self.values.iter().any(|(taken, _)| *taken == name) {
            name += &format!(" #{}", self.values.len() + 1);
        }
        self.values.push((name, value));
    }
}
