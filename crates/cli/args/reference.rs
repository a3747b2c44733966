//! Keeps the reference pages in `docs/` equal to the declarations. `UPDATE_DOCS=1` rewrites them.

use std::path::Path;
use std::{env, fs};

use hawsepipe_controller::declared::f5::{
    F5Annotations, F5Settings, PlusAnnotations, ProductAnnotations,
};
use hawsepipe_controller::declared::reference::tables;
use hawsepipe_controller::declared::{Annotations, ConfigSettings, Declared, Spec};

use super::f5::is_only_f5s;
use super::flags::Flags;

/// Everything above this line of a page is written by hand, and everything below it is generated.
const MARKER: &str =
    "<!-- Generated from here on: UPDATE_DOCS=1 cargo test --workspace --lib reference -->\n";

#[track_caller]
fn assert_current(name: &str, tables: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(name);
    let page = fs::read_to_string(&path).unwrap();
    let (introduction, generated) = page.split_once(MARKER).expect("the page has the marker");
    if env::var_os("UPDATE_DOCS").is_some_and(|value| value == "1") {
        fs::write(path, [introduction, MARKER, tables].concat()).unwrap();
    } else {
        let is_current = generated == tables;
        assert!(
            is_current,
            "docs/{name} is stale: UPDATE_DOCS=1 cargo test --workspace --lib reference"
        );
    }
}

#[test]
fn the_page_of_annotations_is_current() {
    assert_current("annotations.md", &tables(Annotations::SPECS, "", true));
}

#[test]
fn the_page_of_settings_is_current() {
    assert_current("settings.md", &tables(ConfigSettings::SPECS, "", false));
}

#[test]
fn the_page_of_flags_is_current() {
    assert_current("flags.md", &tables(&flags(false), "--", false));
}

fn flags(of_f5: bool) -> Vec<Spec> {
    Flags::SPECS.iter().filter(|spec| is_only_f5s(spec) == of_f5).copied().collect()
}

#[test]
fn the_reference_for_f5_is_current() {
    let all = [
        tables(F5Annotations::SPECS, "nginx.org/", false),
        tables(PlusAnnotations::SPECS, "nginx.com/", false),
        tables(ProductAnnotations::SPECS, "", false),
        tables(F5Settings::SPECS, "", false).replace("\n## ", "\n## Settings: "),
        tables(&flags(true), "-", false),
    ];
    assert_current("f5-reference.md", &all.concat());
}
