# The finer points of what a canary attaches to, and of when it is chosen.

- name: canary-serves-while-the-primary-has-no-endpoints
  why: Only the requests that the rules leave to the primary get 503.
  backends: {app: {pods: 0}, canary: {}}
  ingresses:
    web: {}
    canary: {annotations: {canary: "true", canary-by-header: X-Canary}, rules: [{backend: canary}]}
  steps:
    - {request: {url: "http://{host}/", headers: {X-Canary: always}}, expect: &canary {status: 200, backend: canary}}
    - {request: {url: "http://{host}/"}, expect: {status: 503, backend: none}}

- name: canary-path-without-a-primary-spoils-no-other
  why: Each of its paths attaches by itself.
  backends: &both {app: {}, canary: {}}
  ingresses:
    web: {rules: [{path: /a}]}
    canary:
      annotations: &all {canary: "true", canary-weight: "100"}
      rules: [{path: /orphan, backend: canary}, {path: /a, backend: canary}]
  steps:
    - {request: {url: "http://{host}/a"}, expect: *canary}
    - {request: {url: "http://{host}/orphan"}, expect: {status: 404, backend: none}}

- name: canary-backend-may-serve-an-ordinary-ingress-too
  why: Both uses work, whichever is older.
  backends: *both
  ingresses:
    older: {rules: [{host: "older.{host}", backend: canary}]}
    web: {}
    canary: {annotations: *all, rules: [{backend: canary}]}
    younger: {rules: [{host: "younger.{host}", backend: canary}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: *canary}
    - {request: {url: "http://older.{host}/"}, expect: *canary}
    - {request: {url: "http://younger.{host}/"}, expect: *canary}

- name: canary-needs-the-same-path-text-and-type
  why: A path that merely overlaps the primary's does nothing.
  backends: *both
  ingresses:
    web: {rules: [{path: /a}]}
    canary: {annotations: *all, rules: [{path: /a, type: Exact, backend: canary}, {path: /a/b, backend: canary}]}
  steps:
    - {request: {url: "http://{host}/a"}, expect: &app {status: 200, backend: app}}
    - {request: {url: "http://{host}/a/b"}, expect: *app}

- name: canary-splits-its-backend-on-other-hosts
  why: It attaches to the backend, in which a port by name is another backend than by number.
  backends: *both
  ingresses:
    web: {rules: [{}, {host: "other.{host}"}, {host: "named.{host}", port: http}]}
    canary: {annotations: *all, rules: [{backend: canary}]}
  steps:
    - {request: {url: "http://other.{host}/"}, expect: *canary}
    - {request: {url: "http://named.{host}/"}, expect: *app}

- name: canary-is-the-oldest-of-several
  why: A younger one gets nothing until the older goes.
  backends: {app: {}, canary: {}, younger: {}}
  ingresses:
    web: {}
    older: {annotations: {canary: "true", canary-weight: "0"}, rules: [{backend: canary}]}
    younger: {annotations: *all, rules: [{backend: younger}]}
  steps:
    - {request: {url: "http://{host}/", repeat: 5}, expect: *app}
    - ingresses: {older: null}
    - {request: {url: "http://{host}/"}, expect: {backend: younger}}

- name: canary-of-the-primarys-own-backend-does-nothing
  why: It does not even take the backend's one place for a canary.
  backends: *both
  ingresses:
    web: {}
    itself: {annotations: *all}
    canary: {annotations: *all, rules: [{backend: canary}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: *canary}

- name: canary-default-backend-attaches-to-the-catch-all
  why: This splits the traffic of an Ingress without rules.
  backends: *both
  ingresses:
    web: {default: app}
    canary: {annotations: *all, default: canary}
  steps:
    - {request: {url: "http://{host}/"}, expect: *canary}

- name: canary-pattern-that-does-not-compile-means-primary
  why: Such a pattern decides whenever its header is present.
  backends: *both
  ingresses:
    web: {}
    canary:
      annotations: {<<: *all, canary-by-header: X-Version, canary-by-header-pattern: "v(2"}
      rules: [{backend: canary}]
  steps:
    - {request: {url: "http://{host}/", headers: {X-Version: v2}}, expect: *app}
    - {request: {url: "http://{host}/"}, expect: *canary}

- name: canary-weight-total-is-at-least-100
  why: A total of 50 counts as 100, so a weight of 50 is half and not all.
  backends: *both
  ingresses:
    web: {}
    canary:
      annotations: {canary: "true", canary-weight: "50", canary-weight-total: "50"}
      rules: [{backend: canary}]
  steps:
    - {request: {url: "http://{host}/", repeat: 300}, expect: {status: 200, share: {canary: [0.35, 0.65]}}}

- name: canary-invalid-weight-is-zero
  why: A percent sign makes the value invalid.
  backends: *both
  ingresses:
    web: {}
    canary: {annotations: {canary: "true", canary-weight: "100%"}, rules: [{backend: canary}]}
  steps:
    - {request: {url: "http://{host}/", repeat: 10}, expect: *app}

- name: canary-failure-is-not-retried-on-the-primary
  why: A retry stays within the chosen backend.
  backends: {app: {}, canary: {dead: 1}}
  ingresses:
    web: {}
    canary: {annotations: *all, rules: [{backend: canary}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 502, seen: {app: null}}}
