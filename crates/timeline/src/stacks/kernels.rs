//! The lines inside kernels. An instruction's line, with the inlined calls that lead to it, is kept as a stack.

use std::collections::{BTreeMap, BTreeSet};

use capture::{LineTable, Sources, TableLocation};
use filter::KernelNames;
use model::StackId;

use super::ownership::Ownership;
use super::{CallSite, FrameId, FrameKind, SourceFrame, Stacks};

/// A function whose lines lie further apart than this has only those lines kept, and not the text between them.
const LONGEST_FUNCTION_LINES: u32 = 2000;

/// The line that an instruction's samples and counts are shown at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChargedLine {
    /// The innermost line of the user's. In a library's kernel, it is the line in the kernel itself.
    pub line: FrameId,
    /// The inlined function that the line called, if the instruction is in one.
    pub callee: Option<FrameId>,
}

impl Stacks {
    /// Returns the stack of each of the table's locations. `kernel` names the frames that are not inlined.
    pub fn add_line_table(
        &mut self,
        table: &LineTable,
        kernel: &str,
        sources: &Sources,
    ) -> Vec<Option<StackId>> {
        let mut function_names = BTreeMap::new();
        let mut stacks: Vec<Option<StackId>> = Vec::new();
        for &TableLocation { file, line, function, caller } in &table.locations {
            let name_at = |index: u32| table.names.get(index as usize).map_or("", String::as_str);
            let name = function_names.entry(function).or_insert_with(|| match function {
                Some(index) => function_name(&KernelNames::new(name_at(index)).demangled),
                None => kernel.to_owned(),
            });
            let frame = SourceFrame {
                file: name_at(file).to_owned(),
                line: (line != 0).then_some(line),
                ..SourceFrame::named(FrameKind::Gpu, name)
            };
            let outer = caller.and_then(|caller| *stacks.get(caller as usize)?);
            // The compiler gives line 0 to code that it has merged from several lines.
            if frame.line.is_none() {
                stacks.push(outer);
            } else {
                let frame = self.add_frame(frame, sources);
                stacks.push(self.extend(outer, &[frame]));
            }
        }
        stacks
    }

    pub fn charged_line(&self, stack: StackId) -> ChargedLine {
        let frames = self.frames_of(CallSite::of_call(Some(stack)));
        let depth =
            frames.iter().rposition(|&frame| self.ownership(frame) == Ownership::User).unwrap_or(0);
        ChargedLine { line: frames[depth], callee: frames.get(depth + 1).copied() }
    }

    /// Adds, by file, the lines whose text shows one kernel: each function that has a charged line, from its first
    /// such line to its last.
    pub fn add_kernel_lines_to_keep(
        &self,
        stacks: impl Iterator<Item = StackId>,
        wanted: &mut BTreeMap<String, BTreeSet<u32>>,
    ) {
        let mut by_function = BTreeMap::<_, BTreeSet<u32>>::new();
        for frame in stacks.map(|stack| self.frame(self.charged_line(stack).line)) {
            by_function.entry((&frame.file, &frame.name)).or_default().extend(frame.line);
        }
        for ((file, _), lines) in by_function {
            let of_file = wanted.entry(file.clone()).or_default();
            match lines.first().zip(lines.last()) {
                Some((&first, &last)) if last - first < LONGEST_FUNCTION_LINES => {
                    of_file.extend(first..=last)
                }
                _ => of_file.extend(lines),
            }
        }
    }
}

/// A function's own name after that of its class or namespace, such as `BlockReduce::Sum`.
fn function_name(signature: &str) -> String {
    let before_operator =
        signature.split_once("::operator").map(|(scope, _)| format!("{scope}::operator"));
    let mut depth = 0;
    let is_outside_brackets = |&character: &char| {
        depth += i32::from("<(".contains(character));
        let is_outside = depth == 0;
        depth -= i32::from(">)".contains(character));
        is_outside
    };
    let plain = String::from_iter(
        before_operator.as_deref().unwrap_or(signature).chars().filter(is_outside_brackets),
    );
    // The return type comes before the name, and `const` may come after it.
    let qualified = plain
        .split(' ')
        .rfind(|word| !["", "const", "volatile", "&", "&&"].contains(word))
        .unwrap_or_default();
    let start =
        qualified.rmatch_indices("::").nth(1).map_or(0, |(at, separator)| at + separator.len());
    let name = qualified[start..].trim_start_matches("::");
    // nvcc puts static functions in a namespace that it makes up.
    let made_up = name.split_once("::").filter(|(scope, _)| scope.starts_with("_INTERNAL_"));
    made_up.map_or(name, |(_, own_name)| own_name).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inlined_function_is_named_with_its_class_alone() {
        for (signature, name) in [
            (
                "cub::V_3::BlockReduce<float, 256, (cub::Algorithm)2>::Sum(float)",
                "BlockReduce::Sum",
            ),
            ("float cuda::std::plus<void>::operator()<float&>(float&) const", "plus::operator"),
            ("(anonymous namespace)::series(float, int)", "series"),
            ("_INTERNAL_3df3b253_7_main_cu_e9a5ea2c::__ldcg(int const*)", "__ldcg"),
            ("sum", "sum"),
        ] {
            assert_eq!(function_name(signature), name);
        }
    }
}
