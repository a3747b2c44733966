//! Pods, their workloads and Nodes, with only the fields that are read.
//!
//! The decoders of the whole types would add megabytes to the binary.

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1::{self as core, Container, NodeAddress, PodIP};
use k8s_openapi::{Metadata, Resource};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

/// Declares a kind that is found where `$whole` is.
macro_rules! kind {
    ($name:ident for $whole:ty { $($field:ident: $type:ty),* }) => {
        #[derive(Debug, Clone, Default, Deserialize)]
        #[serde(default)]
        pub(crate) struct $name {
            pub(crate) metadata: ObjectMeta,
            $(pub(crate) $field: $type),*
        }

        impl Resource for $name {
            const API_VERSION: &str = <$whole>::API_VERSION;
            const GROUP: &str = <$whole>::GROUP;
            const KIND: &str = <$whole>::KIND;
            const VERSION: &str = <$whole>::VERSION;
            const URL_PATH_SEGMENT: &str = <$whole>::URL_PATH_SEGMENT;
            type Scope = <$whole as Resource>::Scope;
        }

        impl Metadata for $name {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

kind!(Pod for core::Pod { spec: PodSpec, status: PodStatus });
kind!(Node for core::Node { status: NodeStatus });
kind!(Deployment for apps::Deployment { spec: WorkloadSpec });
kind!(DaemonSet for apps::DaemonSet { spec: WorkloadSpec });

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    pub(crate) node_name: Option<String>,
    pub(crate) host_network: bool,
    pub(crate) containers: Vec<Container>,
    pub(crate) init_containers: Vec<Container>,
    pub(crate) volumes: Vec<Value>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodStatus {
    phase: String,
    conditions: Vec<PodCondition>,
    #[serde(rename = "podIPs")]
    pub(crate) addresses: Vec<PodIP>,
}

#[derive(Debug, Clone, Deserialize)]
struct PodCondition {
    r#type: String,
    status: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeStatus {
    pub(crate) addresses: Vec<NodeAddress>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct WorkloadSpec {
    pub(crate) replicas: Option<i32>,
    pub(crate) template: Pod,
}

impl Pod {
    pub(crate) fn is_running(&self) -> bool {
        self.status.phase == "Running"
    }

    pub(crate) fn has_finished(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }

    pub(crate) fn is_ready(&self) -> bool {
        let mut conditions = self.status.conditions.iter();
        self.is_running() && conditions.any(|it| it.r#type == "Ready" && it.status == "True")
    }
}
