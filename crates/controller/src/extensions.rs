//! Code that an operator has added to ingress-nginx as files: a template, Lua plugins, modules.
//! None of it runs here, and any of it may hold a guard.

use std::path::Path;

/// Where ingress-nginx's image looks for each kind.
const FOLDERS: [(&str, &str); 4] = [
    ("/etc/nginx/template", "a template"),
    ("/etc/nginx/lua", "Lua code"),
    ("/etc/nginx/modules", "modules"),
    ("/modules_mount", "modules"),
];

/// Says that `what` is not run, worded to follow the name of a setting or a folder.
pub(crate) fn not_run(what: &str) -> String {
    format!("gives ingress-nginx {what}, which hawsepipe does not run")
}

/// The consequence that is reported after a [`not_run`] message.
pub(crate) const CONSEQUENCE: &str = "any guard in there is not applied";

/// The warning about a volume that is mounted at `path`, if it extends ingress-nginx.
pub fn about_mount(path: &str) -> Option<String> {
    let (_, what) = FOLDERS.iter().find(|(folder, _)| Path::new(path).starts_with(folder))?;
    Some(format!("{}; {CONSEQUENCE}", not_run(what)))
}

/// Each of ingress-nginx's extension folders that is not empty below `root`, with its warning.
pub fn found_below(root: &Path) -> impl Iterator<Item = (&'static str, String)> {
    let is_filled = |folder: &str| {
        root.join(folder.trim_start_matches('/')).read_dir().is_ok_and(|mut it| it.next().is_some())
    };
    let filled = FOLDERS.into_iter().filter(move |(folder, _)| is_filled(folder));
    filled.filter_map(|(folder, _)| Some((folder, about_mount(folder)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mounts_are_known_by_whole_segments() {
        assert!(about_mount("/etc/nginx/lua/plugins/groups").unwrap().contains("Lua code"));
        assert_eq!(["/etc/nginx/luajit", "/usr/local/certificates"].map(about_mount), [None, None]);
    }

    #[test]
    fn only_folders_with_content_count() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["modules_mount", "etc/nginx/template"] {
            std::fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        std::fs::write(root.path().join("etc/nginx/template/nginx.tmpl"), "").unwrap();
        let found: Vec<_> = found_below(root.path()).map(|(folder, _)| folder).collect();
        assert_eq!(found, ["/etc/nginx/template"]);
    }
}
