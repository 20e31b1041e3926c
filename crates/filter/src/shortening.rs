//! Long demangled names, cut to fit a column and still differ.

use std::collections::BTreeMap;

pub(crate) const ANONYMOUS: &str = "(anonymous namespace)";

/// Shortens each name to at most `width` characters. Names that differ stay different, given room for that.
pub fn shortened_apart(names: &[&str], width: usize) -> Vec<String> {
    // What is cut goes in this order: the return type and namespaces, the parameters, and then the tail.
    let mut shown: Vec<_> =
        names.iter().map(|name| cut(&simplified(name, width, false), width)).collect();
    for group in collisions(&shown, names) {
        let whole: Vec<_> = group.iter().map(|&at| simplified(names[at], width, true)).collect();
        for (own, &at) in whole.iter().zip(&group) {
            shown[at] = around_difference(own, &whole, width);
        }
    }
    for group in collisions(&shown, names) {
        for (number, at) in (1..).zip(group) {
            let mark = format!(" #{number}");
            shown[at] = cut(&shown[at], width.saturating_sub(mark.len())) + &mark;
        }
    }
    shown
}

/// The identifier in a demangled name, without what `--group-by` adds.
pub fn bare_name(name: &str) -> &str {
    let head = without_return_type(name).split(" [").next().unwrap_or(name);
    let mut starts = head.match_indices(['<', '(']).map(|(at, _)| at);
    let end = starts.find(|&at| !head[at..].starts_with(ANONYMOUS)).unwrap_or(head.len());
    head[..end].rsplit([' ', ':']).next().unwrap_or(head)
}

/// A kernel returns nothing, which cuBLAS spells with `enable_if`.
fn without_return_type(name: &str) -> &str {
    let conditional = || Some(name.strip_prefix("std::enable_if<")?.split_once(">::type ")?.1);
    name.strip_prefix("void ").or_else(conditional).unwrap_or(name)
}

/// Each group of positions whose names are shown alike, although the full names are not all the same.
fn collisions(shown: &[String], names: &[&str]) -> Vec<Vec<usize>> {
    let mut groups: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    shown.iter().enumerate().for_each(|(at, text)| groups.entry(text).or_default().push(at));
    groups
        .into_values()
        .filter(|group| group.iter().any(|&at| names[at] != names[group[0]]))
        .collect()
}

fn simplified(name: &str, width: usize, keeps_parameters: bool) -> String {
    let fits = |text: &str| text.chars().count() <= width;
    if fits(name) {
        return name.to_owned();
    }
    let (name, suffix) = split_suffix(name);
    let mut plain = String::new();
    for part in without_return_type(name).replace(ANONYMOUS, "").split_inclusive("::") {
        let Some(qualifier) = part.strip_suffix("::") else {
            plain += part;
            continue;
        };
        // A class or a function that encloses a lambda says something, and a namespace does not.
        let encloses = qualifier.ends_with([')', '>', '}']);
        plain += if encloses { part } else { without_last_word(qualifier) };
    }
    if !keeps_parameters && !fits(&format!("{plain}{suffix}")) && plain.ends_with(')') {
        let mut depth = 0;
        let opens = |c: char| {
            depth += i32::from(c == ')') - i32::from(c == '(');
            depth == 0
        };
        plain.truncate(plain.rfind(opens).filter(|&at| at > 0).unwrap_or(plain.len()));
    }
    plain + suffix
}

fn without_last_word(text: &str) -> &str {
    text.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_')
}

/// Splits off the suffix that `--group-by` adds to a name, so that shortening can keep it.
fn split_suffix(name: &str) -> (&str, &str) {
    let is_suffix = |&at: &usize| name.ends_with(']') && name[at + 2..].contains(' ');
    name.split_at(name.rfind(" [").filter(is_suffix).unwrap_or(name.len()))
}

fn cut(name: &str, width: usize) -> String {
    if name.chars().count() <= width {
        return name.to_owned();
    }
    let suffix =
        Some(split_suffix(name).1).filter(|suffix| suffix.len() + 8 <= width).unwrap_or("");
    name.chars().take(width.saturating_sub(suffix.len() + 1)).chain(['…']).collect::<String>()
        + suffix
}

/// Keeps the name's start, and then skips to the word in which it first differs from the name that is most like it.
fn around_difference(name: &str, all: &[String], width: usize) -> String {
    let shared =
        |other: &String| name.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let parting = all.iter().filter(|other| *other != name).map(shared).max().unwrap_or(0);
    let before = &name[..name.floor_char_boundary(parting)];
    if before.chars().count() + 4 <= width || name.chars().count() <= width {
        return cut(name, width);
    }
    let word = without_last_word(before).len();
    let from = word.max(name.ceil_char_boundary(before.len().saturating_sub(width / 3)));
    let head: String = name.chars().take(width * 2 / 5).collect();
    cut(&format!("{head}…{}", &name[from..]), width)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_keep_the_part_that_differs() {
        let name = |functor| {
            format!(
                "void at::native::vectorized_elementwise_kernel<4, at::native::(anonymous namespace)::{functor}<float>, std::array<char*, 3ul> >(int, std::array<char*, 3ul>)"
            )
        };
        let names = [&name("AddFunctor"), &name("MulFunctor"), "short(int)"];
        assert_eq!(
            shortened_apart(&names, 30),
            ["vectorized_e…AddFunctor<float…", "vectorized_e…MulFunctor<float…", "short(int)"]
        );
        assert_eq!(
            shortened_apart(&names, 48)[0],
            "vectorized_elementwise_kernel<4, AddFunctor<flo…"
        );
        assert_eq!(bare_name(&name("AddFunctor")), "vectorized_elementwise_kernel");
        assert_eq!(bare_name("void (anonymous namespace)::k(int) [variant 2]"), "k");
        let conditional = "std::enable_if<!(false), void>::type gemvx::kernel<int>(int)";
        assert_eq!(shortened_apart(&[conditional], 30), ["kernel<int>(int)"]);
        assert_eq!(bare_name(conditional), "kernel");
    }

    #[test]
    fn names_fit_and_differ_at_every_width() {
        let names = [
            "void a::kernel<float>(int, int, int, int, int)",
            "void b::kernel<float>(int, int, int, int, int)",
            "void b::kernel<float>(int, int, int, int, long)",
            "void b::kernel<float>(int, int, int, int, long) [8 blocks of 32]",
            "void b::kernel<float>(int, int, int, int, long) [8 blocks of 64]",
            "ééééééééééééééééééééééééééééééééééé",
            "éééééééééééééééééééééééééééééééééèé",
        ];
        for width in 8..70 {
            let shown = shortened_apart(&names, width);
            assert!(shown.iter().all(|name| name.chars().count() <= width), "{shown:?}");
            assert_eq!(
                std::collections::BTreeSet::from_iter(&shown).len(),
                names.len(),
                "{shown:?}"
            );
        }
    }
}
