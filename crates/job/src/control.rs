//! The options of a run that is controlled while it goes on: `--standby`, `--keep`, `--snapshot-on` and `--attach`.

use std::fmt;
use std::time::Duration;

use model::{Domain, Request};

use crate::options::flag;
use crate::time::Time;
use crate::value::{Parsed, Shape, Size, Value, only_word};
use crate::{Error, Options, Remarks, Result};

const DEFAULT_KEPT_NS: u64 = 10_000_000_000;
const DEFAULT_MAX_SNAPSHOTS: u64 = 10;
const DEFAULT_SNAPSHOT_INTERVAL_NS: u64 = 30_000_000_000;

/// How a controlled run is to go.
#[derive(Clone, Debug, PartialEq)]
pub struct Control {
    /// The run waits for `gputrace start`. Otherwise it records from its beginning.
    pub stands_by: bool,
    pub keep: Option<Keep>,
    pub triggers: Vec<Trigger>,
    /// These two limit the snapshots that triggers take, and not those that the user asks for.
    pub max_snapshots: u64,
    pub snapshot_interval_ns: u64,
    pub attach: Option<Attach>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attach {
    pub pid: u32,
    pub duration: Option<Duration>,
    pub takes_children: bool,
}

/// How much of the recent past a flight recorder holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Nanoseconds(u64),
    Bytes(u64),
}

impl Value for Keep {
    fn from_words(words: &[String]) -> Parsed<Self> {
        let word = only_word(words)?;
        match (Time::from_words(words), Size::from_words(words)) {
            (Ok(_), _) if !word.ends_with(char::is_alphabetic) || word.ends_with('m') => {
                let number = word.trim_end_matches('m');
                Err(format!(
                    "`{word}` could be a time or a size. Write {number}s, {number}min or {number}M"
                ))
            }
            (Ok(Time(time)), _) if time > 0 => Ok(Self::Nanoseconds(time)),
            (_, Ok(Size(bytes))) => Ok(Self::Bytes(bytes)),
            _ => Err(format!("`{word}` is not a time such as 30s or a size such as 200M")),
        }
    }
}

/// What makes the launcher save a snapshot by itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Trigger {
    Step(Limit),
    Range {
        name: String,
        limit: Limit,
    },
    /// A process's GPU finishes nothing for this many nanoseconds.
    Stall(u64),
    Fault,
}

/// The longest that a step or a range may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Nanoseconds(u64),
    TimesMedian(f64),
}

impl Limit {
    fn parse(word: &str) -> Option<Self> {
        match word.strip_suffix('x') {
            Some(number) => number
                .parse()
                .ok()
                .filter(|it: &f64| it.is_finite() && *it > 1.0)
                .map(Self::TimesMedian),
            None => time_with_unit(word).map(Self::Nanoseconds),
        }
    }
}

fn time_with_unit(word: &str) -> Option<u64> {
    let Time(time) = Time::from_words(&[word.to_owned()]).ok()?;
    (time > 0 && word.ends_with(char::is_alphabetic)).then_some(time)
}

impl Trigger {
    fn parse(word: &str) -> Option<Self> {
        match word.split_once(':') {
            None => (word == "fault").then_some(Self::Fault),
            Some(("step", limit)) => Limit::parse(limit).map(Self::Step),
            Some(("stall", time)) => time_with_unit(time).map(Self::Stall),
            Some(("range", rest)) => {
                // A range's name may have colons of its own, as in `aten::mm`.
                let (name, limit) = rest.rsplit_once(':').filter(|(name, _)| !name.is_empty())?;
                Some(Self::Range { name: name.to_owned(), limit: Limit::parse(limit)? })
            }
            Some(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Triggers(pub Vec<Trigger>);

impl Value for Triggers {
    const SHAPE: Shape = Shape::Lists;

    fn from_words(words: &[String]) -> Parsed<Self> {
        let trigger = |word: &String| {
            Trigger::parse(word).ok_or_else(|| {
                format!(
                    "`{word}` is not one of step:LIMIT, range:NAME:LIMIT, stall:TIME or fault. \
                     A limit is a time such as 50ms, or a multiple of the median such as 3x"
                )
            })
        };
        words.iter().map(trigger).collect::<Parsed<_>>().map(Self)
    }

    fn from_lists(lists: &[Vec<String>]) -> Parsed<Self> {
        Self::from_words(&lists.concat())
    }
}

impl Control {
    /// `None` for an ordinary run.
    pub(crate) fn of(
        options: &Options,
        has_program: bool,
        remarks: &mut Remarks,
    ) -> Result<Option<Self>> {
        let triggers = options.snapshot_on.clone().map(|triggers| triggers.0).unwrap_or_default();
        let attach = attach_of(options, has_program, remarks)?;
        let stands_by = options.standby == Some(true);
        let keep =
            options.keep.or((!triggers.is_empty()).then_some(Keep::Nanoseconds(DEFAULT_KEPT_NS)));
        if triggers.is_empty()
            && (options.max_snapshots.is_some() || options.snapshot_interval.is_some())
        {
            remarks.warn(
                "--max-snapshots and --snapshot-interval have no effect without --snapshot-on"
                    .into(),
            );
        }
        Ok((stands_by || keep.is_some() || attach.is_some()).then(|| Self {
            stands_by,
            keep,
            triggers,
            max_snapshots: options.max_snapshots.map_or(DEFAULT_MAX_SNAPSHOTS, |count| count.get()),
            snapshot_interval_ns: options
                .snapshot_interval
                .map_or(DEFAULT_SNAPSHOT_INTERVAL_NS, |time| time.0),
            attach,
        }))
    }

    /// Refuses what a controlled run cannot do, and takes from the request what it cannot record.
    pub(crate) fn fit(
        &self,
        request: &mut Request,
        options: &Options,
        has_counters: bool,
        remarks: &mut Remarks,
    ) -> Result<()> {
        let refuse_if = |is_given: bool, what: &str, why: &str| match is_given {
            true => Err(Error(format!("{self} cannot go with {what}, {why}"))),
            false => Ok(()),
        };
        refuse_if(
            has_counters,
            "counters",
            "which would hold the program up. Use -P or --selected-regions with them",
        )?;
        let has_own_windows = request.collection != model::Collection::Always;
        refuse_if(
            has_own_windows,
            "-P or --selected-regions",
            "which choose the windows themselves",
        )?;
        let deletes_records = self.stands_by || self.keep.is_some();
        refuse_if(
            deletes_records && request.max_size.is_some(),
            "--max-size",
            "which counts deleted records too. Use --keep SIZE",
        )?;
        request.collection = model::Collection::Controlled;
        // The peak is unknown without the allocations from before a window.
        request.peak_memory = false;

        let names_a_range = self.triggers.iter().any(|it| matches!(it, Trigger::Range { .. }));
        if self.attach.is_some() {
            let needs_markers = names_a_range
                || request.filter.marker.is_some()
                || request.renames_kernels
                || options.step_range.is_some();
            refuse_if(
                needs_markers,
                "options that name marker ranges",
                "since markers cannot be seen in a process that gputrace did not start",
            )?;
            refuse_if(
                request.sampling.is_some(),
                "PC sampling",
                "which must see the program load its kernels. Launch it with --standby",
            )?;
            refuse_if(
                options.timeout.is_some(),
                "--timeout",
                "which would end the process. Use --attach-duration-msec",
            )?;
            if [options.marker_trace, options.rccl_trace].contains(&Some(true)) {
                remarks.warn("markers are not recorded, since they cannot be seen in a process that gputrace did not start".into());
            }
            request.domains.retain(|domain| ![Domain::Marker, Domain::Collective].contains(domain));
            request.is_attached = true;
            refuse_if(!request.needs_gpu(), "markers alone", "which leave nothing to record")?;
        }
        if names_a_range && !request.traces(Domain::Marker) {
            return Err(Error("--snapshot-on range needs --marker-trace, or no trace flag".into()));
        }
        let watches_work = self.triggers.iter().any(|it| !matches!(it, Trigger::Range { .. }));
        if watches_work && !request.traces(Domain::Kernel) {
            return Err(Error(
                "--snapshot-on step, stall and fault need --kernel-trace, or no trace flag".into(),
            ));
        }
        let watches_steps = self.triggers.iter().any(|it| matches!(it, Trigger::Step(_)));
        if watches_steps && !request.filter.takes_all() {
            return Err(Error("--snapshot-on step cannot go with a kernel filter, since steps are found from all launches".into()));
        }
        Ok(())
    }
}

/// The flag that made the run a controlled one.
impl fmt::Display for Control {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self { attach: Some(_), .. } => "--attach",
            Self { stands_by: true, .. } => "--standby",
            Self { triggers, .. } if !triggers.is_empty() => "--snapshot-on",
            _ => "--keep",
        })
    }
}

fn attach_of(
    options: &Options,
    has_program: bool,
    remarks: &mut Remarks,
) -> Result<Option<Attach>> {
    let Some(pid) = options.pid.filter(|_| !has_program) else {
        let given = [
            ("attach", options.pid.is_some()),
            ("attach_duration_msec", options.attach_duration_msec.is_some()),
            ("attach_children", options.attach_children.is_some()),
        ];
        for (key, _) in given.into_iter().filter(|(_, is_given)| *is_given) {
            remarks.warn(format!(
                "--{} is ignored, since gputrace starts the program itself",
                flag(key)
            ));
        }
        return Ok(None);
    };
    let pid = i32::try_from(pid.get())
        .map_err(|_| Error(format!("--attach: there is no process {pid}")))?;
    Ok(Some(Attach {
        pid: pid as u32,
        duration: options.attach_duration_msec.map(|it| Duration::from_millis(it.get())),
        takes_children: options.attach_children != Some(false),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keep_takes_a_time_or_a_size_and_never_guesses_between_them() {
        let parse = |word: &str| Keep::from_words(&[word.to_owned()]);
        assert_eq!(parse("2min"), Ok(Keep::Nanoseconds(120_000_000_000)));
        assert_eq!(parse("500ms"), Ok(Keep::Nanoseconds(500_000_000)));
        assert_eq!(parse("200M"), Ok(Keep::Bytes(200 << 20)));
        for doubtful in ["30", "30m"] {
            assert!(parse(doubtful).unwrap_err().contains("Write 30s, 30min or 30M"));
        }
        assert!(parse("0s").is_err());
    }

    #[test]
    fn a_trigger_has_a_limit_with_a_unit() {
        let range =
            Trigger::Range { name: "aten::mm".into(), limit: Limit::Nanoseconds(5_000_000) };
        assert_eq!(Trigger::parse("range:aten::mm:5ms"), Some(range));
        assert_eq!(Trigger::parse("step:2.5x"), Some(Trigger::Step(Limit::TimesMedian(2.5))));
        for wrong in [
            "step",
            "step:3",
            "step:1x",
            "step:nanx",
            "stall:3x",
            "range:3x",
            "range::3x",
            "fault:1s",
        ] {
            assert_eq!(Trigger::parse(wrong), None, "{wrong}");
        }
    }
}
