//! Which Ingresses are ours to serve.

use crate::Options;
use crate::frontend::f5;
use crate::objects::{Ingress, Kind, Name, Objects};

pub(crate) struct Selector<'a> {
    objects: &'a Objects,
    options: &'a Options,
    /// The last class that was looked up, and whether it is ours. Most Ingresses name the same one.
    last: Option<(&'a str, bool)>,
}

impl<'a> Selector<'a> {
    pub(crate) fn new(objects: &'a Objects, options: &'a Options) -> Self {
        Self { objects, options, last: None }
    }

    /// Whether `--watch-namespace-selector`, if it is given, takes in the Ingress's namespace.
    pub(crate) fn watches(&self, ingress: &Ingress) -> bool {
        self.options.watches(ingress.name.namespace(), self.objects)
    }

    pub(crate) fn is_ours(&mut self, ingress: &'a Ingress) -> bool {
        if !self.watches(ingress)
            || self.options.f5.is_replaced
            || f5::class::takes(ingress, self.objects, self.options)
        {
            return false;
        }
        let class =
            ingress.class.as_deref().filter(|_| !self.objects.is_forbidden(Kind::IngressClass));
        match (class, ingress.annotated_class()) {
            (Some(class), _) => self.serves_class(class),
            (None, Some(annotation)) => annotation == self.options.ingress_class,
            (None, None) => self.options.without_class,
        }
    }

    pub(crate) fn serves_class(&mut self, name: &'a str) -> bool {
        if let Some((_, verdict)) = self.last.filter(|(last, _)| *last == name) {
            return verdict;
        }
        let has_our_name = name == self.options.ingress_class;
        let verdict = match self.objects.class(&Name::new("", name)) {
            Some(class) => {
                class.controller == self.options.controller_class
                    || (self.options.class_by_name && has_our_name)
            }
            None => self.options.standalone && has_our_name,
        };
        self.last = Some((name, verdict));
        verdict
    }
}
