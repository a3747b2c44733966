//! Random texts that a regular expression matches, as far as it has no assertions.

use std::cell::RefCell;
use std::collections::HashMap;

use fancy_regex::{BytesMode, Expr, RegexBuilder};
use fastrand::Rng;

#[derive(Default)]
pub(super) struct Sampler {
    /// The bytes of each class that has been met.
    classes: RefCell<HashMap<String, Vec<u8>>>,
}

impl Sampler {
    pub(super) fn sample(&self, pattern: &Expr, random: &mut Rng) -> Vec<u8> {
        let mut text = Vec::new();
        self.add(pattern, random, &mut Vec::new(), &mut text);
        text
    }

    fn add(&self, pattern: &Expr, random: &mut Rng, groups: &mut Vec<Vec<u8>>, out: &mut Vec<u8>) {
        match pattern {
            Expr::Any { .. } => out.push(b"ab1 "[random.usize(..4)]),
            Expr::Literal { val, .. } => out.extend(val.bytes()),
            Expr::LiteralBytes { bytes } => out.extend(bytes),
            Expr::Concat(parts) => {
                for part in parts {
                    self.add(part, random, groups, out);
                }
            }
            Expr::Alt(branches) => {
                self.add(&branches[random.usize(..branches.len())], random, groups, out);
            }
            Expr::AtomicGroup(inside) => self.add(inside, random, groups, out),
            Expr::Group(inside) => {
                let start = out.len();
                self.add(inside, random, groups, out);
                groups.push(out[start..].to_vec());
            }
            Expr::Backref { group, .. } => out.extend(groups.get(group - 1).into_iter().flatten()),
            Expr::Repeat { child, lo, hi, .. } => {
                let more = if random.u8(..3) == 0 { random.usize(1..3) } else { 0 };
                (0..(lo + more).min(*hi)).for_each(|_| self.add(child, random, groups, out));
            }
            Expr::Delegate { inner, .. } => {
                let mut classes = self.classes.borrow_mut();
                out.extend(
                    random.choice(
                        classes.entry(inner.clone()).or_insert_with(|| members(inner)).iter(),
                    ),
                );
            }
            _ => {}
        }
    }
}

/// The printable members of a class, or else its others. A zero byte comes last, since
/// libmodsecurity's `cssDecode` drops all that follows one.
fn members(class: &str) -> Vec<u8> {
    let Ok(regex) = RegexBuilder::new(class).bytes_mode(BytesMode::Ascii).build() else {
        return Vec::new();
    };
    let among = |range: std::ops::RangeInclusive<u8>| {
        range.filter(|byte| regex.is_match(&[*byte][..]).unwrap()).collect::<Vec<_>>()
    };
    [b' '..=b'~', 1..=255, 0..=0]
        .into_iter()
        .map(among)
        .find(|all| !all.is_empty())
        .unwrap_or_default()
}
