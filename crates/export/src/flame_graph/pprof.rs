//! pprof's format, which is a gzipped protobuf. The messages are those of its `profile.proto` that we need.

use std::io::Write;

use flate2::{Compression, GzBuilder};
use foldhash::HashMap;
use prost::Message;
use timeline::SourceFrame;

use crate::RunResults;

/// Every text is an index into `strings`.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, repeated, tag = "13")]
    comments: Vec<i64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// From the innermost frame out.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(int64, tag = "2")]
    number: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    file: i64,
}

/// Gives each text, function and location its number as it is first used.
#[derive(Default)]
struct Builder<'a> {
    profile: Profile,
    strings: HashMap<String, i64>,
    functions: HashMap<(i64, i64), u64>,
    locations: HashMap<&'a SourceFrame, u64>,
}

pub fn encode(samples: &[super::Sample], results: &RunResults) -> Vec<u8> {
    let mut builder = Builder::default();
    // The format demands that the first string be empty.
    builder.string("");
    // Viewers show the last type unless they are asked for another.
    for (name, unit) in [("launches", "count"), ("gpu_time", "nanoseconds")] {
        let sample_type = ValueType { name: builder.string(name), unit: builder.string(unit) };
        builder.profile.sample_types.push(sample_type);
    }
    for sample in samples {
        let locations = sample.frames.iter().rev().map(|frame| builder.location(frame)).collect();
        let values =
            [sample.total.launches, sample.total.gpu_time].map(|it| it.min(i64::MAX as u64) as i64);
        builder.profile.samples.push(Sample { locations, values: values.into() });
    }
    for gap in results.gaps {
        let comment = builder.string(&format!("Incomplete: {gap}"));
        builder.profile.comments.push(comment);
    }
    // The comment in the gzip header is how a later run knows the file for one of ours.
    let mut gzip = GzBuilder::new().comment("gputrace").write(Vec::new(), Compression::default());
    let written = gzip.write_all(&builder.profile.encode_to_vec()).and_then(|()| gzip.finish());
    written.expect("writing to memory cannot fail")
}

impl<'a> Builder<'a> {
    fn string(&mut self, text: &str) -> i64 {
        let strings = &mut self.profile.strings;
        *self.strings.entry(text.to_owned()).or_insert_with(|| {
            strings.push(text.to_owned());
            strings.len() as i64 - 1
        })
    }

    fn location(&mut self, frame: &'a SourceFrame) -> u64 {
        if let Some(&known) = self.locations.get(frame) {
            return known;
        }
        // A module or an autograd node has no file, and its label says what it is.
        let name = self.string(&if frame.file.is_empty() {
            frame.to_string()
        } else {
            frame.name.clone()
        });
        let file = self.string(&frame.file);
        let Profile { functions, locations, .. } = &mut self.profile;
        let function = *self.functions.entry((name, file)).or_insert_with(|| {
            functions.push_mut(Function { id: functions.len() as u64 + 1, name, file }).id
        });
        let id = locations.len() as u64 + 1;
        locations.push(Location {
            id,
            lines: vec![Line { function, number: frame.line.unwrap_or(0).into() }],
        });
        self.locations.insert(frame, id);
        id
    }
}
