//! The start of the summary, laid out for a terminal or as Markdown.

use analysis::Statistics;
use analysis::words::duration;
use export::text_table::headings;
use export::{Answer, StepPart};
use timeline::Stacks;

use super::document::Block;

pub fn blocks(answer: Answer, stacks: &Stacks, statistics: &Statistics) -> Vec<Block> {
    let mut blocks = Vec::from_iter(answer.headline.map(Block::Paragraph));
    if !answer.step_parts.is_empty() {
        let mut table = vec![headings("WHERE A STEP GOES,Time,Share")];
        for StepPart { name, time, percent, .. } in answer.step_parts {
            table.push(vec![format!("  {name}"), duration(time), format!("{percent:.0}%")]);
        }
        blocks.push(Block::SourceTable(table));
    }
    blocks.extend(answer.in_place_of_findings.map(Block::Paragraph));
    let findings = statistics.findings.iter().map(|finding| {
        let heading = finding.heading(stacks, statistics);
        format!("{heading}: {}. {}.", finding.evidence, finding.cure)
    });
    blocks.extend([Block::Numbered(findings.collect()), Block::Lines(answer.remarks)]);
    blocks
}
