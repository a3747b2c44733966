//! Texts that a regular expression matches.

use std::collections::BTreeSet;

use hawsepipe_routing::matching::Pattern;
use regex_syntax::hir::{Class, Hir, HirKind};

/// How many alternatives of a group are tried.
const VARIANTS: usize = 4;
const MAX_LENGTH: usize = 2048;
/// What stands for a class, in order of preference.
const USUAL: &str = "x1abcdefghijklmnopqrstuvwyz/-._";

/// Some texts that `pattern` probably matches. Of one with look-around, only its start is known.
pub(super) fn of(pattern: &str) -> BTreeSet<String> {
    let Ok(tree) = regex_syntax::parse(pattern) else {
        let start = Pattern::literal_start(pattern.trim_start_matches('^'));
        return [start.to_owned(), format!("{start}x")].into();
    };
    let example = |variant| {
        let mut text = String::new();
        write(&tree, variant, &mut text);
        text
    };
    (0..VARIANTS).map(example).collect()
}

fn write(tree: &Hir, variant: usize, out: &mut String) {
    match tree.kind() {
        _ if out.len() > MAX_LENGTH => {}
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        HirKind::Literal(literal) => out.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => {
            let has =
                |it: &char| class.iter().any(|range| (range.start()..=range.end()).contains(it));
            out.extend(USUAL.chars().find(has).or_else(|| Some(class.iter().next()?.start())));
        }
        HirKind::Repetition(repetition) => {
            for _ in 0..repetition.min.max(u32::from(variant.is_multiple_of(2) && variant > 0)) {
                let length = out.len();
                write(&repetition.sub, variant, out);
                if out.len() == length {
                    break;
                }
            }
        }
        HirKind::Capture(group) => write(&group.sub, variant, out),
        HirKind::Concat(parts) => parts.iter().for_each(|part| write(part, variant, out)),
        HirKind::Alternation(all) => {
            all.iter().cycle().skip(variant).take(1).for_each(|it| write(it, variant, out));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn examples_cover_alternatives_and_repeats() {
        assert_eq!(Vec::from_iter(of("^/api(/|$)(.*)")), ["/api", "/api/", "/api/x"]);
        assert_eq!(Vec::from_iter(of(r"(?i)/V\d{2}/(img|css)")), ["/v11/css", "/v11/img"]);
        assert_eq!(Vec::from_iter(of("^/a/(?!b)")), ["/a/", "/a/x"]);
        assert!(of("((a{1000}){1000}){1000}").iter().all(|it| it.len() < 2 * MAX_LENGTH));
    }
}
