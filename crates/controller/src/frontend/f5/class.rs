//! Which Ingresses and custom resources this front end serves.

use crate::Options;
use crate::objects::f5::CONTROLLER;
use crate::objects::{Ingress, Name, Objects};

/// Whether `ingress` is served in F5's dialect. There the annotation wins over the field.
pub(crate) fn takes(ingress: &Ingress, objects: &Objects, options: &Options) -> bool {
    let class = ingress.annotated_class().or(ingress.class.as_deref());
    class.is_some_and(|class| serves(class, objects, options))
        && options.watches(ingress.name.namespace(), objects)
}

/// Whether the custom resource called `name`, with this `ingressClassName`, is served.
pub(super) fn takes_resource(
    name: &Name,
    class: &str,
    objects: &Objects,
    options: &Options,
) -> bool {
    (class.is_empty() || class == options.ingress_class || serves(class, objects, options))
        && options.watches(name.namespace(), objects)
}

/// A pod that replaces ingress-nginx may run beside F5's controller, so it takes that
/// controller's classes only if a flag asks for F5's objects.
fn serves(class: &str, objects: &Objects, options: &Options) -> bool {
    let is_f5s = || objects.class(&Name::new("", class)).map(|it| it.controller == CONTROLLER);
    if options.f5.is_replaced {
        return class == options.ingress_class && is_f5s().unwrap_or(true);
    }
    let is_asked =
        options.f5.custom_resources || options.standalone || options.controller_class == CONTROLLER;
    is_asked && is_f5s().unwrap_or(false)
}

/// Why a pod that replaces F5's controller cannot start, if its IngressClass is not F5's. Another
/// controller's Ingresses would be served without the access control in their annotations.
pub(crate) fn fault(objects: &Objects, options: &Options) -> Option<String> {
    let name = Some(&options.ingress_class).filter(|_| options.f5.is_replaced)?;
    match objects.class(&Name::new("", name)) {
        Some(class) if class.controller != CONTROLLER => Some(format!(
            "the IngressClass {name:?} has the controller {:?}, and -nginx-configmaps needs {CONTROLLER}",
            class.controller
        )),
        None if !options.standalone => Some(format!("the IngressClass {name:?} does not exist")),
        _ => None,
    }
}
