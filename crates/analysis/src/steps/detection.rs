//! Finding a program's main loop in its sequence of calls. docs/analysis.md describes the method.
//!
//! A token that comes once in every turn of a loop cuts the sequence into turns that are alike. Of the tokens that do
//! so for most of the run, the rarest belongs to the outermost loop.

use std::ops::Range;

use super::operation::TokenId;

/// Fewer turns than this do not show that something repeats.
const LEAST_TURNS: usize = 3;
/// A turn is regular if its number of calls is within this share of the median.
const LENGTH_TOLERANCE: f64 = 0.2;
/// A turn is like the turn before it if this share of its calls were in that turn too.
const LEAST_LIKENESS: f64 = 0.7;
/// A loop's regular turns must cover this share of the run.
const LEAST_COVERAGE: f64 = 0.15;
/// An outer loop must cover this share of what the best loop inside it does.
const LEAST_RELATIVE_COVERAGE: f64 = 0.6;
/// Tokens whose counts are within this factor belong to the same loop.
const SAME_LOOP_FACTOR: f64 = 1.5;
/// An outer loop is only a chore, such as logging every tenth step, if its own calls are at most these shares of the
/// calls and of the GPU time in one turn of the loop inside it.
const CHORE_CALL_SHARE: f64 = 0.1;
const CHORE_TIME_SHARE: f64 = 0.02;
/// A loop that runs for less than this share of the time from its first turn to its last is stop-and-go, as autotuning
/// is between compilations. Its time counts for less.
const LEAST_RUNNING_SHARE: f64 = 0.5;
/// In choosing an anchor, a regular turn makes up for this many that are not.
const WORTH_OF_REGULAR_TURN: i64 = 2;

/// The calls in their order.
pub struct Sequence {
    pub tokens: Vec<TokenId>,
    /// What all the calls before each index had the GPU do. It has one more item than `tokens`.
    work_before: Vec<Work>,
}

#[derive(Clone, Copy, Default)]
pub struct Work {
    /// A graph counts for its kernels, and any other call for one.
    pub launches: u64,
    pub copies_and_waits: u64,
    pub gpu_time: u64,
    /// The GPU's time with the gaps before the work.
    pub wall_time: u64,
}

/// How to cut a sequence into steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// The token that comes once in each step.
    pub anchor: TokenId,
    /// How many calls of a step come before the anchor.
    lead: usize,
    /// The median number of calls in a step.
    length: usize,
}

/// A loop that some token may be the anchor of.
struct Candidate<'a> {
    anchor: TokenId,
    /// The anchor's indices, from the first regular turn to the last.
    positions: &'a [u32],
    length: usize,
    regular_turns: usize,
    /// The mean of the regular turns' shares of the launches and of the GPU time.
    coverage: f64,
    /// How long the loop ran, not counting its standstills.
    running_time: u64,
}

impl Pattern {
    /// The steps in `tokens`, of which none begins before the index `from`. Unless the sequence `is_finished`, the last
    /// one is left out, since it may go on.
    pub fn steps(&self, tokens: &[TokenId], from: usize, is_finished: bool) -> Vec<Range<usize>> {
        let anchors = (from..tokens.len()).filter(|&index| tokens[index] == self.anchor);
        let mut starts = Vec::new();
        let mut earliest = from;
        for anchor in anchors {
            starts.push(anchor.saturating_sub(self.lead).max(earliest));
            earliest = anchor + 1;
        }
        let mut steps = Vec::from_iter(starts.array_windows().map(|&[start, end]| start..end));
        // The anchor may also come after the loop, as in a last evaluation.
        let last = starts
            .last()
            .filter(|_| is_finished)
            .map(|&start| start..tokens.len().min(start + self.length));
        steps.extend(last);
        while is_finished
            && steps.pop_if(|step| !is_regular_length(step.len(), self.length)).is_some()
        {}
        steps
    }
}

impl Sequence {
    /// `work` has an item for each token.
    pub fn new(tokens: Vec<TokenId>, work: impl Iterator<Item = Work>) -> Self {
        let mut total = Work::default();
        let mut work_before = vec![total];
        work_before.extend(work.map(|more| {
            total = Work {
                launches: total.launches + more.launches,
                copies_and_waits: total.copies_and_waits + more.copies_and_waits,
                gpu_time: total.gpu_time + more.gpu_time,
                wall_time: total.wall_time + more.wall_time,
            };
            total
        }));
        Self { tokens, work_before }
    }

    /// The main loop, with the index at which its first step begins. `is_in_a_layer` says whether a token is known to
    /// come from inside a model.
    pub fn find_loop(&self, is_in_a_layer: impl Fn(TokenId) -> bool) -> Option<(Pattern, usize)> {
        let mut positions = vec![Vec::new(); *self.tokens.iter().max()? as usize + 1];
        for (index, &token) in (0..).zip(&self.tokens) {
            positions[token as usize].push(index);
        }
        let loops = self.main_nest(&positions);
        let mut outer = loops.first()?;
        for inner in &loops[1..] {
            let is_part_of = |level: &Candidate, positions: &[u32]| {
                let count = level.within(positions).len() as f64;
                let turns = level.positions.len() as f64;
                count > turns / SAME_LOOP_FACTOR && count < turns * SAME_LOOP_FACTOR
            };
            let own_calls = positions
                .iter()
                .filter(|own| is_part_of(outer, own))
                .flat_map(|own| outer.within(own));
            let mut inner_tokens = (0..).zip(&positions).filter(|(_, own)| is_part_of(inner, own));
            if !self.is_chore(outer, own_calls, inner)
                || inner_tokens.all(|(token, _)| is_in_a_layer(token))
            {
                break;
            }
            outer = inner;
        }
        let lead = self.lead(outer);
        Some((
            Pattern { anchor: outer.anchor, lead, length: outer.length },
            outer.positions[0] as usize - lead,
        ))
    }

    /// The main loop and those that lie inside or around it, from the outermost in. Of loops that follow each other, such
    /// as autotuning, training and evaluation, the main one is the one that runs longest.
    fn main_nest<'a>(&self, positions: &'a [Vec<u32>]) -> Vec<Candidate<'a>> {
        let candidates = (0..).zip(positions).filter_map(|(token, own)| self.candidate(token, own));
        let mut candidates = Vec::from_iter(candidates.filter(|it| it.coverage >= LEAST_COVERAGE));
        let mut nests = Vec::new();
        while let Some(latest) =
            candidates.iter().map(Candidate::extent).max_by_key(|extent| extent.end)
        {
            let overlaps_latest = |candidate: &mut Candidate| {
                let own = candidate.extent();
                2 * own.end.saturating_sub(own.start.max(latest.start))
                    >= own.len().min(latest.len())
            };
            nests.push(
                self.levels(candidates.extract_if(.., overlaps_latest).collect(), positions.len()),
            );
        }
        let running_time = |nest: &Vec<Candidate>| nest.iter().map(|it| it.running_time).max();
        nests.into_iter().max_by_key(running_time).unwrap_or_default()
    }

    /// The loops among some candidates that cover the same calls, from the outermost in, each with its best anchor.
    fn levels<'a>(
        &self,
        mut candidates: Vec<Candidate<'a>>,
        token_count: usize,
    ) -> Vec<Candidate<'a>> {
        candidates.sort_by_key(|candidate| candidate.positions.len());
        let mut loops = Vec::new();
        while let Some(rarest) = candidates.first() {
            let most_turns = rarest.positions.len() as f64 * SAME_LOOP_FACTOR;
            let level = candidates
                .drain(..candidates.partition_point(|it| (it.positions.len() as f64) < most_turns));
            // An anchor that some steps lack, or that the start-up has too, makes irregular turns.
            let best = level.min_by_key(|it| {
                let regular = it.regular_turns as i64;
                let irregular = it.positions.len() as i64 - regular;
                (irregular - WORTH_OF_REGULAR_TURN * regular, it.positions[0])
            });
            loops.extend(best.filter(|best| self.has_turns_alike(best, token_count)));
        }
        let best_coverage = loops.iter().map(|it| it.coverage).fold(0.0, f64::max);
        loops.retain(|it| it.coverage >= LEAST_RELATIVE_COVERAGE * best_coverage);
        loops
    }

    fn candidate<'a>(&self, anchor: TokenId, positions: &'a [u32]) -> Option<Candidate<'a>> {
        let turns = || positions.array_windows().map(|&[start, end]| start as usize..end as usize);
        let mut lengths = Vec::from_iter(turns().map(|turn| turn.len()));
        let middle = (positions.len() >= LEAST_TURNS).then_some(lengths.len() / 2)?;
        let length = *lengths.select_nth_unstable(middle).1;
        let is_regular = |turn: &Range<usize>| is_regular_length(turn.len(), length);
        let first = turns().position(|turn| is_regular(&turn))?;
        let last = turns().rposition(|turn| is_regular(&turn))?;

        let mut wall_times = Vec::new();
        let mut launches = 0;
        let mut gpu_time = 0;
        for turn in turns().filter(is_regular) {
            let work = self.work(turn);
            wall_times.push(work.wall_time);
            launches += work.launches;
            gpu_time += work.gpu_time;
        }
        let regular_turns = wall_times.len();
        let whole = self.work(0..self.tokens.len());
        let shares = launches as f64 / whole.launches as f64
            + gpu_time as f64 / whole.gpu_time.max(1) as f64;
        // The last turn has no anchor after it, so it was not measured.
        let with_last_turn = (regular_turns + 1) as f64 / regular_turns as f64;
        let coverage = (shares / 2.0 * with_last_turn).min(1.0);

        // The first turn is often slow, so the span is taken from the second.
        let span = self.work(positions[first + 1] as usize..positions[last + 1] as usize).wall_time;
        let median_time = *wall_times.select_nth_unstable((regular_turns - 1) / 2).1;
        let usual_time = median_time as f64 * (regular_turns + 1) as f64;
        let weight = (usual_time / (LEAST_RUNNING_SHARE * span.max(1) as f64)).min(1.0);
        let running_time = (weight * usual_time) as u64;

        // The first turn often has set-up work in it. It is kept, since it is the first step all the same.
        let begins_with_set_up = first == 1 && positions[1] - positions[0] > length as u32;
        let start = if begins_with_set_up { 0 } else { first };
        let positions = &positions[start..last + 2];
        let is_a_loop = regular_turns + 1 >= LEAST_TURNS && 2 * regular_turns >= positions.len();
        is_a_loop.then_some(Candidate {
            anchor,
            positions,
            length,
            regular_turns,
            coverage,
            running_time,
        })
    }

    fn work(&self, calls: Range<usize>) -> Work {
        let before = &self.work_before[calls.start];
        let after = &self.work_before[calls.end];
        Work {
            launches: after.launches - before.launches,
            copies_and_waits: after.copies_and_waits - before.copies_and_waits,
            gpu_time: after.gpu_time - before.gpu_time,
            wall_time: after.wall_time - before.wall_time,
        }
    }

    /// Whether at least half of the turns repeat the calls of the turn before. Length alone is not enough: phases that
    /// each end with the same copy can have turns of equal length, but of different kernels.
    fn has_turns_alike(&self, candidate: &Candidate, token_count: usize) -> bool {
        let mut last_turn_with = vec![None; token_count];
        let mut alike_turns = 0;
        for (turn, &[start, end]) in (1..).zip(candidate.positions.array_windows()) {
            let tokens = &self.tokens[start as usize..end as usize];
            let repeated = tokens
                .iter()
                .filter(|&&token| last_turn_with[token as usize] == Some(turn - 1))
                .count();
            alike_turns += usize::from(repeated as f64 >= LEAST_LIKENESS * tokens.len() as f64);
            tokens.iter().for_each(|&token| last_turn_with[token as usize] = Some(turn));
        }
        // The first turn has none before it to be like.
        2 * alike_turns >= candidate.positions.len() - 2
    }

    fn is_chore<'a>(
        &self,
        outer: &Candidate,
        own_calls: impl Iterator<Item = &'a u32> + Clone,
        inner: &Candidate,
    ) -> bool {
        let turns = outer.positions.len() as f64;
        let own_work = own_calls.map(|&index| self.work(index as usize..index as usize + 1));
        let calls = own_work.clone().count() as f64 / turns;
        let time = own_work.clone().map(|work| work.gpu_time).sum::<u64>() as f64 / turns;
        let inner_work = self.work(inner.extent());
        let inner_turns = inner.positions.len() as u64 - 1;
        let is_slight = calls <= CHORE_CALL_SHARE * inner.length as f64
            && time <= CHORE_TIME_SHARE * inner_work.gpu_time as f64 / inner_turns as f64;
        // Reading a few results back is a chore in a short step too. Layers neither copy nor wait, so this test cannot
        // take them for steps.
        let only_reads_results = calls <= inner.length as f64
            && own_work.clone().all(|work| work.copies_and_waits > 0)
            && inner_work.copies_and_waits >= inner_turns;
        is_slight || only_reads_results
    }

    /// How many calls of a step come before its anchor. The calls before the first anchor belong to the first step for
    /// as long as they match those before the second.
    fn lead(&self, candidate: &Candidate) -> usize {
        let [first, second] = [0, 1].map(|turn| candidate.positions[turn] as usize);
        let pairs =
            self.tokens[..first].iter().rev().zip(self.tokens[first + 1..second].iter().rev());
        let matched =
            pairs.take_while(|(one, other)| one == other).count().min(candidate.length - 1);
        // Set-up often ends with the same wait as a step does. What also follows the last step is a step's end.
        let after_last_step =
            self.tokens.iter().skip(candidate.extent().end + candidate.length - matched);
        matched
            - after_last_step
                .zip(&self.tokens[first - matched..first])
                .take_while(|(one, other)| one == other)
                .count()
    }
}

impl Candidate<'_> {
    fn extent(&self) -> Range<usize> {
        self.positions[0] as usize..self.positions[self.positions.len() - 1] as usize
    }

    /// The positions of another token that lie in this loop.
    fn within<'p>(&self, positions: &'p [u32]) -> &'p [u32] {
        let Range { start, end } = self.extent();
        let index_of =
            |bound: usize| positions.partition_point(|&position| (position as usize) < bound);
        &positions[index_of(start)..index_of(end + self.length)]
    }
}

fn is_regular_length(length: usize, median: usize) -> bool {
    length.abs_diff(median) as f64 <= LENGTH_TOLERANCE * median as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps of a sequence that has a letter for each call. A capital is a kernel, of which `Z` comes after a long
    /// gap. The rest are copies and waits that take no GPU time.
    fn steps_of(calls: &str) -> Vec<&str> {
        let work = calls.chars().map(|call| Work {
            launches: 1,
            copies_and_waits: call.is_lowercase().into(),
            gpu_time: call.is_uppercase().into(),
            wall_time: if call == 'Z' { 1000 } else { 1 },
        });
        let sequence = Sequence::new(calls.bytes().map(TokenId::from).collect(), work);
        let found = sequence.find_loop(|token| token == u32::from(b'L'));
        let steps = found.map(|(pattern, from)| pattern.steps(&sequence.tokens, from, true));
        steps.into_iter().flatten().map(|step| &calls[step]).collect()
    }

    #[test]
    fn layers_do_not_pass_for_steps_and_set_up_is_no_step() {
        let step = format!("cE{}H{}Os", "AB".repeat(6), "BC".repeat(6));
        assert_eq!(steps_of(&format!("{}{}Zs", "Ic".repeat(9), step.repeat(8))), [&step; 8]);
    }

    #[test]
    fn a_step_begins_with_its_first_call_even_if_that_repeats_within_it() {
        assert_eq!(steps_of(&format!("I{}", "AAABs".repeat(5))), ["AAABs"; 5]);
    }

    #[test]
    fn logging_every_tenth_step_does_not_make_ten_steps_one() {
        let step = format!("E{}O", "AB".repeat(12));
        assert_eq!(steps_of(&format!("{}cs", step.repeat(10)).repeat(5)).len(), 50);
    }

    #[test]
    fn a_stack_of_layers_with_only_a_wait_after_it_is_one_step() {
        let layer = format!("L{}", "A".repeat(20));
        assert_eq!(steps_of(&format!("{}s", layer.repeat(12)).repeat(5)).len(), 5);
    }

    #[test]
    fn requests_of_varying_length_leave_the_tokens_as_steps() {
        let requests = [5, 40, 17, 90, 9, 60].map(|tokens| format!("PQ{}", "Gcs".repeat(tokens)));
        assert_eq!(steps_of(&requests.concat()).len(), 221);
    }

    #[test]
    fn autotuning_before_the_loop_and_an_evaluation_after_it_are_not_the_loop() {
        let autotuning = [17, 30, 9, 24].map(|tries| format!("Z{}", "TUUs".repeat(tries))).concat();
        let calls = format!("{autotuning}{}{}", "ABCDs".repeat(40), "EFs".repeat(50));
        assert_eq!(steps_of(&calls), ["ABCDs"; 40]);
    }

    #[test]
    fn logging_does_not_join_short_steps_either() {
        assert_eq!(steps_of(&format!("{}ls", "cABCD".repeat(10)).repeat(5)).len(), 50);
    }

    #[test]
    fn phases_that_end_alike_are_no_loop() {
        assert_eq!(steps_of("ccABCDcEFGHcIJKLcMNOPc"), [""; 0]);
    }
}
