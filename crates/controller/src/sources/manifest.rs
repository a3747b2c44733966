//! Reading Kubernetes manifests, in YAML or JSON.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use serde::de::{self, Deserialize, DeserializeOwned};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::stray_text;
use crate::objects::workload::Pod;
use crate::objects::{Definition, Kind, Name, Object, Reduce};

/// The largest file. 50,000 Ingresses with their Services take about a third of it.
const MAX_BYTES: usize = 128 << 20;

/// A file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {}", path.display(), fault.line.map(|line| format!(":{line}")).unwrap_or_default(), fault.cause)]
pub struct BadFile {
    path: PathBuf,
    fault: Fault,
}

/// What is wrong with a manifest, and where.
#[derive(Debug, PartialEq, Eq)]
pub struct Fault {
    /// The line, counted from 1.
    pub line: Option<u64>,
    /// The cause.
    pub cause: String,
}

/// What a manifest holds.
#[derive(Default)]
pub(super) struct Content {
    pub(super) objects: Vec<(Name, Object)>,
    /// It also has objects that routing does not read, such as Deployments.
    pub(super) has_other_kinds: bool,
}

/// Reads the objects of a file.
pub fn read(path: &Path) -> Result<Vec<(Name, Object)>, BadFile> {
    read_from(path, std::fs::File::open(path)).map(|content| content.objects)
}

/// Reads the objects of any input, which errors call `path`.
pub(super) fn read_from(
    path: &Path,
    input: std::io::Result<impl Read>,
) -> Result<Content, BadFile> {
    let mut bytes = Vec::new();
    let read = input.and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    let objects = match read {
        Ok(0..=MAX_BYTES) => parse_or_explain(&bytes),
        Ok(_) => {
            Err(Fault { line: None, cause: format!("it is larger than {} MiB", MAX_BYTES >> 20) })
        }
        Err(error) => Err(Fault { line: None, cause: error.to_string() }),
    };
    objects.map_err(|fault| BadFile { path: path.to_owned(), fault })
}

/// Reads the objects of any number of documents and lists. Other kinds are passed over.
pub fn parse(bytes: &[u8]) -> Result<Vec<(Name, Object)>, Fault> {
    parse_or_explain(bytes).map(|content| content.objects)
}

fn parse_or_explain(bytes: &[u8]) -> Result<Content, Fault> {
    parse_content(bytes)
        .map_err(|fault| stray_text::explain(bytes, fault, |text| parse_content(text).err()))
}

fn parse_content(bytes: &[u8]) -> Result<Content, Fault> {
    let mut content = Content::default();
    for (index, document) in documents::<Value>(&mut &*bytes).enumerate() {
        collect(document?, &mut content).map_err(|InvalidValue { path, cause }| Fault {
            line: line_of(bytes, index, &path),
            cause: if path.is_empty() { cause } else { format!("{}: {cause}", path.join(".")) },
        })?;
    }
    Ok(content)
}

fn documents<'a, T: DeserializeOwned + 'a>(
    bytes: &'a mut &[u8],
) -> impl Iterator<Item = Result<T, Fault>> + 'a {
    // The file's size bounds all but the expansion of aliases and the depth, which keep their limits.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_documents: MAX_BYTES,
            max_events: MAX_BYTES,
            max_nodes: MAX_BYTES,
            max_total_scalar_bytes: MAX_BYTES,
        },
    };
    serde_saphyr::read_with_options(bytes, options).map(|document| {
        document.map_err(|error| Fault {
            line: error.location().map(|location| location.line()),
            cause: error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
        })
    })
}

/// A value that does not fit the place where it stands in its document.
struct InvalidValue {
    path: Vec<String>,
    cause: String,
}

impl InvalidValue {
    fn at(path: &str, cause: impl fmt::Display) -> Self {
        let path = path.split(['.', '[', ']']).filter(|step| !step.is_empty() && *step != "?");
        Self { path: path.map(str::to_owned).collect(), cause: cause.to_string() }
    }
}

fn collect(mut document: Value, content: &mut Content) -> Result<(), InvalidValue> {
    let kind = match document.get("kind") {
        Some(Value::String(kind)) => kind.to_ascii_lowercase(),
        _ if document.is_null() => return Ok(()),
        _ => return Err(InvalidValue::at("", "this is no Kubernetes object: it has no kind")),
    };
    if let (Some(item_kind), Some(Value::Array(items))) =
        (kind.strip_suffix("list"), document.get_mut("items"))
    {
        for (index, mut item) in std::mem::take(items).into_iter().enumerate() {
            // The API server's own lists name the kind once.
            if let Some(item) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
                item.entry("kind").or_insert_with(|| item_kind.into());
            }
            collect(item, content).map_err(|mut invalid| {
                invalid.path.splice(..0, ["items".to_owned(), index.to_string()]);
                invalid
            })?;
        }
        return Ok(());
    }
    let api_version = document.get("apiVersion").and_then(Value::as_str);
    let object = match kind.as_str() {
        _ if let Some(definition) = Definition::find(&kind, api_version) => {
            Some(decode_custom(definition, document)?)
        }
        "namespace" => {
            quote_scalars(document.pointer_mut("/metadata/labels"));
            let name = document.pointer("/metadata/name").and_then(Value::as_str);
            name.map(|name| (Name::new("", name), Object::labels_of(&document)))
        }
        "ingress" => decode::<Ingress>(document)?,
        "ingressclass" => decode::<IngressClass>(document)?,
        "service" => decode::<Service>(document)?,
        "endpointslice" => decode::<EndpointSlice>(document)?,
        "secret" => decode::<Secret>(document)?,
        "configmap" => decode::<ConfigMap>(document)?,
        // Few configurations read Pods, so a fault in one must not cost the whole file.
        "pod" => decode::<Pod>(document).ok().flatten(),
        _ if is_misspelt(&kind, &document) => {
            return Err(InvalidValue::at("kind", format_args!("there is no kind {kind:?}")));
        }
        _ => None,
    };
    content.has_other_kinds |= object.is_none();
    content.objects.extend(object);
    Ok(())
}

/// An unknown kind is passed over, unless no kind could be named so, or it was meant for an Ingress.
fn is_misspelt(kind: &str, document: &Value) -> bool {
    let version = document.get("apiVersion").and_then(Value::as_str).unwrap_or_default();
    !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        || (version.starts_with("networking.k8s.io/") && document.pointer("/spec/rules").is_some())
}

/// `None` for a namesake of another API group, such as Knative's Service.
fn decode<K: Reduce>(mut document: Value) -> Result<Option<(Name, Object)>, InvalidValue> {
    let Some(fields) = document.as_object_mut() else { return Ok(None) };
    fields.remove("kind");
    let wanted = K::api_version(&());
    if let Some(Value::String(version)) =
        fields.remove("apiVersion").filter(|version| *version != *wanted)
    {
        let group = version.split_once('/').map_or("", |(group, _)| group);
        if !version.eq_ignore_ascii_case(&wanted) {
            let is_misspelt = ["", "extensions", &K::group(&())].contains(&group);
            let cause = format!("{version:?} is not served (write {wanted})");
            return if is_misspelt { Err(InvalidValue::at("apiVersion", cause)) } else { Ok(None) };
        }
    }
    for map in ["/metadata/annotations", "/metadata/labels", "/data", "/stringData"] {
        quote_scalars(document.pointer_mut(map));
    }
    let mut unknown = None;
    // As kubectl does: a misplaced `annotations` would drop an Ingress's guards. The other kinds
    // gain fields with each release of Kubernetes, so only a garbled name is a fault there.
    let mut note_unknown = |path: serde_ignored::Path<'_>| {
        let path = path.to_string();
        if K::KIND == Kind::Ingress || stray_text::is_in_key(&path) {
            unknown.get_or_insert(path);
        }
    };
    let object: K = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(
        document,
        &mut note_unknown,
    ))
    .map_err(|error| match K::KIND {
        Kind::Secret => InvalidValue::at(
            &error.path().to_string(),
            "this is not valid in a Secret (data holds base64)",
        ),
        _ => InvalidValue::at(&error.path().to_string(), error.inner()),
    })?;
    if let Some(path) = unknown {
        let owner = if K::KIND == Kind::Ingress { "an Ingress" } else { "this kind" };
        return Err(InvalidValue::at(&path, format_args!("{owner} has no such field")));
    }
    if object.meta().name.as_ref().is_none_or(String::is_empty) {
        return Err(InvalidValue::at("metadata.name", "it is missing"));
    }
    Ok(Some(object.into_entry()))
}

/// As for an Ingress, an unknown field is a fault: a misplaced `filters` would drop a guard.
fn decode_custom(
    definition: &Definition,
    mut document: Value,
) -> Result<(Name, Object), InvalidValue> {
    let is_served = |written: &str| {
        let version = written.split_once('/').map_or("", |(_, version)| version);
        definition.versions.iter().any(|served| served.eq_ignore_ascii_case(version))
    };
    if let Some(written) =
        document.get("apiVersion").and_then(Value::as_str).filter(|it| !is_served(it))
    {
        let cause = format!("{written:?} is not served (write {})", definition.api_version());
        return Err(InvalidValue::at("apiVersion", cause));
    }
    for map in ["/metadata/annotations", "/metadata/labels"] {
        quote_scalars(document.pointer_mut(map));
    }
    let mut unknown = None;
    let reduced = definition.reduce(document, &mut |path| _ = unknown.get_or_insert(path));
    match (reduced, unknown) {
        (_, Some(path)) => {
            Err(InvalidValue::at(&path, format_args!("{} has no such field", definition.name)))
        }
        (Err(error), _) => Err(InvalidValue::at(&error.path().to_string(), error.inner())),
        (Ok((name, _)), _) if name.name().is_empty() => {
            Err(InvalidValue::at("metadata.name", "it is missing"))
        }
        (Ok(entry), _) => Ok(entry),
    }
}

/// Lets `canary-weight: 20` mean `"20"`.
fn quote_scalars(map: Option<&mut Value>) {
    for value in map.and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut()) {
        match value {
            Value::Bool(_) | Value::Number(_) => *value = value.to_string().into(),
            Value::Null => *value = "".into(),
            _ => {}
        }
    }
}

/// The line of the deepest part of `path` that exists. Lines are kept only on this second reading.
fn line_of(bytes: &[u8], document: usize, path: &[String]) -> Option<u64> {
    let mut node = documents::<Spanned<Outline>>(&mut &*bytes).nth(document)?.ok()?;
    for step in path {
        match node.value.0.iter().position(|(key, _)| key == step) {
            Some(index) => node = node.value.0.swap_remove(index).1,
            None => break,
        }
    }
    Some(node.referenced.line())
}

/// The children of a YAML node by key or index, with their places.
#[derive(Default)]
struct Outline(Vec<(String, Spanned<Outline>)>);

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! leaves {
    ($($visit:ident($($scalar:ty)?))*) => {$(
        fn $visit<E: de::Error>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> de::Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    leaves! { visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str) visit_unit() visit_none() }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.push((self.0.len().to_string(), item));
        }
        Ok(self)
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVICE: &str =
        "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\nspec:\n  ports:\n    - port: 80\n";

    fn fault(text: &str) -> (u64, String) {
        let fault = parse(text.as_bytes()).unwrap_err();
        (fault.line.unwrap(), fault.cause)
    }

    #[test]
    fn files_as_people_save_them_read_alike() {
        let clean = parse(SERVICE.as_bytes()).unwrap();
        assert_eq!(clean.len(), 1);
        let utf16 =
            format!("\u{feff}{SERVICE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for variant in [
            format!("\u{feff}{}", SERVICE.replace('\n', "\r\n")).into_bytes(),
            format!("---\n# nothing\n---\n{SERVICE}...\n---\n").into_bytes(),
            SERVICE.replace("Service", "service").into_bytes(),
            format!("{SERVICE}---\n{}", SERVICE.replace("v1", "serving.knative.dev/v1")).into_bytes(),
            br#"{"kind": "ServiceList", "items": [{"metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}}]}"#.to_vec(),
            utf16,
        ] {
            assert_eq!(parse(&variant).unwrap(), clean, "{}", String::from_utf8_lossy(&variant));
        }
    }

    #[test]
    fn a_fault_names_its_line_and_cause() {
        let (line, cause) = fault(&format!("{SERVICE}---\n{}", SERVICE.replace("80", "eighty")));
        assert_eq!(line, 15);
        assert!(cause.starts_with("spec.ports.0.port: invalid type"), "{cause}");
        assert_eq!(fault("kind: Service\nmetadata:\n  name: a\n   b: c\n").0, 4);
        assert_eq!(
            fault("kind: Ingress\nmetadata:\n  name: a\n  anotations: {a: b}\n"),
            (4, "metadata.anotations: an Ingress has no such field".into())
        );
        assert!(
            fault("apiVersion: extensions/v1beta1\nkind: Ingress\n")
                .1
                .contains("write networking.k8s.io/v1")
        );
    }

    #[test]
    fn a_no_break_space_is_named_where_it_is_the_cause() {
        for kind in ["Ingress", "Service"] {
            for metadata in
                ["\u{a0}\u{a0}name: a", "  name:\u{a0}a", "  name: a\n \u{a0}labels: {}"]
            {
                let (line, cause) = fault(&format!("kind: {kind}\nmetadata:\n{metadata}\n"));
                assert_eq!(line, 2 + metadata.lines().count() as u64, "{metadata:?}");
                assert!(cause.contains("no-break space (U+00A0)"), "{metadata:?}: {cause}");
            }
        }
        let harmless = "kind: Ingress\nmetadata:\n  name: a\n  labels: {a: b\u{a0}c}\n";
        assert!(parse(harmless.as_bytes()).is_ok());
        assert!(fault(&format!("{harmless}spek: {{}}\n")).1.contains("no such field"));
    }

    #[test]
    fn a_comment_in_json_is_named_where_it_is_the_cause() {
        let json = |kind: &str, line: &str| {
            format!(
                "{{\"kind\": \"{kind}\", \"metadata\": {{\"name\": \"a//b\"}},\n{line}\n\"spec\": {{}}}}"
            )
        };
        for kind in ["Ingress", "Service"] {
            for comment in ["// the rules", "/* the rules */", "// see: below"] {
                let (line, cause) = fault(&json(kind, comment));
                assert_eq!((line, cause.contains("JSON has no comments")), (2, true), "{cause}");
            }
        }
        assert!(fault(&json("Ingress", "\"spek\": {},")).1.contains("no such field"));
    }

    #[test]
    fn a_fault_in_a_secret_does_not_quote_it() {
        assert!(fault("kind: Service.\n").1.contains("there is no kind"));
        let misspelt = "apiVersion: networking.k8s.io/v1\nkind: Ingres\nspec: {rules: []}\n";
        assert_eq!(fault(misspelt).0, 2);
        let (line, cause) = fault("kind: Secret\nmetadata: {name: a}\ndata: hunter2\n");
        assert_eq!((line, cause.contains("hunter2")), (3, false));
    }

    #[test]
    fn aliases_cannot_blow_up() {
        let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
        assert!(
            parse(
                format!("kind: Other\na0: &a0 x\n{}", levels.collect::<Vec<_>>().concat())
                    .as_bytes()
            )
            .is_err()
        );
    }
}
