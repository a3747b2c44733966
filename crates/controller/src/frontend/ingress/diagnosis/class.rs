//! Ingresses that no controller serves, as far as this one can tell.

use crate::Options;
use crate::finding::{Cause, Findings};
use crate::frontend::f5;
use crate::frontend::ingress::class::Selector;
use crate::objects::{Ingress, Kind, Name, Objects, spelling};

const CONSEQUENCE: &str = "this controller does not serve the Ingress";

/// Reports an Ingress that is not ours, unless it could be another controller's.
pub(crate) fn examine(
    ingress: &Ingress,
    objects: &Objects,
    options: &Options,
    findings: &mut Findings,
) {
    let mut selector = Selector::new(objects, options);
    if objects.is_forbidden(Kind::IngressClass)
        || !selector.watches(ingress)
        || selector.is_ours(ingress)
        || f5::class::takes(ingress, objects, options)
    {
        return;
    }
    // Files need not have the IngressClasses, so there only a near miss of our own name counts.
    let knows_all_classes = !options.standalone;
    let Some(class) = ingress.class_name() else {
        if knows_all_classes && objects.class_names().all(|name| selector.serves_class(name)) {
            findings.warn("ingressClassName", "", Cause::NoClass, CONSEQUENCE);
        }
        return;
    };
    let name = Name::new("", class);
    if objects.class(&name).is_some() {
        return;
    }
    // The annotation needs no IngressClass either.
    let is_annotation = ingress.class.is_none();
    let needs_object = knows_all_classes && !is_annotation;
    let nearest = if needs_object {
        spelling::nearest(class, objects.names_around(Kind::IngressClass, &name))
    } else {
        spelling::nearest(class, [&*options.ingress_class])
    };
    if needs_object || nearest.is_some() {
        let field = if is_annotation { "kubernetes.io/ingress.class" } else { "ingressClassName" };
        findings.warn(field, class, Cause::NoSuchClass { nearest }, CONSEQUENCE);
    }
}
