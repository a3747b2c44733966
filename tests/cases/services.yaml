# The finer points of ExternalName Services and of service-upstream.

- name: service-upstream-as-a-setting
  why: The setting is the default of the annotation.
  settings: {service-upstream: "true"}
  backends: {app: {port: 18080}, direct: {port: 18080}}
  ingresses:
    web: {}
    direct: {annotations: {service-upstream: "false"}, rules: [{path: /direct, backend: direct}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: {upstream: {via: service}}}
    - {request: {url: "http://{host}/direct"}, expect: {upstream: {via: pod}}}

- name: service-upstream-on-a-privileged-port
  why: The connection goes to the cluster IP that the API server recorded, and to the Service's port.
  needs_cluster: the Service listens on port 80
  ingresses:
    web: {annotations: {service-upstream: "true"}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 200, upstream: {via: service}}}

- name: service-external-name-is-searched-unless-absolute
  why: A name is completed from the search list of resolv.conf, but not if it ends in a dot.
  needs_cluster: names are resolved through DNS
  objects:
    - {apiVersion: v1, kind: Service, metadata: {name: short}, spec: {type: ExternalName, externalName: "app.{ns}"}}
    - {apiVersion: v1, kind: Service, metadata: {name: absolute}, spec: {type: ExternalName, externalName: "app.{ns}."}}
  ingresses:
    web: {rules: [{path: /short, backend: short}, {path: /absolute, backend: absolute}]}
  steps:
    - {request: {url: "http://{host}/short"}, expect: {status: 200, backend: app}}
    - {request: {url: "http://{host}/absolute"}, expect: &unavailable {status: 503, backend: none}}

- name: service-external-name-is-never-the-proxys-own-host
  why: In a cluster a tenant must not reach what listens on the proxy's loopback.
  needs_cluster: with --manifests, loopback addresses are allowed
  objects:
    - {apiVersion: v1, kind: Service, metadata: {name: outside}, spec: {type: ExternalName, externalName: "{svc:app}"}}
    - {apiVersion: v1, kind: Service, metadata: {name: named}, spec: {type: ExternalName, externalName: localhost}}
    - {apiVersion: v1, kind: Service, metadata: {name: literal}, spec: {type: ExternalName, externalName: 127.0.0.1}}
  ingresses:
    web: {rules: [{backend: outside}, {path: /named, backend: named}, {path: /literal, backend: literal}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 200, backend: app}}
    - {request: {url: "http://{host}/named"}, expect: *unavailable}
    - {request: {url: "http://{host}/literal"}, expect: *unavailable}
