# Choosing Ingresses and hosts.

- name: host-chooses-backend
  why: Each host has its own routes, and an unknown host gets the controller's 404.
  backends: {app: {}, other: {}}
  ingresses:
    web: {rules: [{path: /}, {host: "other.{host}", backend: other}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, backend: app}
    - request: {url: "http://other.{host}/"}
      expect: {status: 200, backend: other}
    - request: {url: "http://unknown.{host}/"}
      expect: {status: 404, backend: none}

- name: host-ignores-case-port-and-final-dot
  why: These spell the same host, and the backend sees the spelling that the client used.
  ingresses:
    web: {rules: [{host: "shop.{host}"}]}
  steps:
    - request: {url: "http://SHOP.{host}/"}
      expect: {status: 200, upstream: {headers: {Host: "SHOP.{host}"}}}
    - request: {url: "http://shop.{host}/", headers: {Host: "shop.{host}:8080"}}
      expect: {status: 200, upstream: {headers: {Host: "shop.{host}:8080"}}}
    - request: {url: "http://shop.{host}./"}
      expect: {status: 200, upstream: {headers: {Host: "shop.{host}."}}}

- name: host-wildcard-covers-one-label
  why: A wildcard covers neither the bare name nor two labels.
  ingresses:
    web: {rules: [{host: "*.{host}"}]}
  steps:
    - request: {url: "http://team-1.{host}/"}
      expect: {status: 200, backend: app, upstream: {headers: {Host: "team-1.{host}"}}}
    - request: {url: "http://{host}/"}
      expect: {status: 404, backend: none}
    - request: {url: "http://a.b.{host}/"}
      expect: {status: 404, backend: none}

- name: host-exact-hides-wildcard
  why: An exact host wins over an older wildcard, even for paths that only the wildcard has.
  backends: {app: {}, exact: {}}
  ingresses:
    wild: {rules: [{host: "*.{host}"}]}
    exact: {rules: [{host: "api.{host}", path: /v1, backend: exact}]}
  steps:
    - request: {url: "http://api.{host}/v1"}
      expect: {status: 200, backend: exact}
    - request: {url: "http://api.{host}/other"}
      expect: {status: 404, backend: none}
    - request: {url: "http://www.{host}/v1"}
      expect: {status: 200, backend: app}

- name: host-catch-all-serves-unknown-hosts-only
  why: Rules without a host take addresses and unknown names, not the leftovers of a known host.
  backends: {app: {}, any: {}}
  ingresses:
    web: {rules: [{path: /app}]}
    any: {rules: [{host: "", backend: any}]}
  steps:
    - request: {url: "http://unknown.{host}/app"}
      expect: {status: 200, backend: any}
    - request: {url: "http://{host}/", headers: {Host: 192.0.2.10}}
      expect: {status: 200, backend: any}
    - request: {url: "http://{host}/app"}
      expect: {status: 200, backend: app}
    - request: {url: "http://{host}/other"}
      expect: {status: 404, backend: none}

- name: host-unknown-answers-healthz
  why: Cloud load balancers probe /healthz on the traffic port; a named host keeps that path.
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/healthz", headers: {Host: 192.0.2.10}}
      expect: {status: 200, backend: none}
    - request: {url: "http://{host}/healthz"}
      expect: {status: 200, backend: app}

- name: host-alias-covers-every-route
  why: An alias names the whole host, including the paths of other Ingresses.
  backends: {app: {}, api: {}}
  ingresses:
    web:
      annotations: {server-alias: "one.{host}, two.{host}"}
      rules: [{path: /}]
    api: {rules: [{path: /api, backend: api}]}
  steps:
    - request: {url: "http://one.{host}/"}
      expect: {status: 200, backend: app, upstream: {headers: {Host: "one.{host}"}}}
    - request: {url: "http://two.{host}/api"}
      expect: {status: 200, backend: api}
    - request: {url: "http://three.{host}/"}
      expect: {status: 404, backend: none}

- name: host-alias-wildcard-yields-to-real-host
  why: A wildcard alias covers any depth, and no alias takes a name that a rule has.
  backends: {app: {}, real: {}}
  ingresses:
    web:
      annotations: {server-alias: "*.{host},real.{host}"}
      rules: [{path: /}]
    real: {rules: [{host: "real.{host}", backend: real}]}
  steps:
    - request: {url: "http://a.b.{host}/"}
      expect: {status: 200, backend: app}
    - request: {url: "http://real.{host}/"}
      expect: {status: 200, backend: real}

- name: host-comes-and-goes
  why: Changing and deleting an Ingress takes effect without a restart.
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, backend: app}
    - ingresses:
        web: {rules: [{host: "new.{host}"}]}
    - request: {url: "http://{host}/"}
      expect: {status: 404, backend: none}
    - request: {url: "http://new.{host}/"}
      expect: {status: 200, backend: app}
    - ingresses: {web: null}
    - request: {url: "http://new.{host}/"}
      expect: {status: 404, backend: none}

- name: class-of-another-controller-is-ignored
  why: Only a class that exists and names this controller counts; no class at all does not.
  objects:
    - apiVersion: networking.k8s.io/v1
      kind: IngressClass
      metadata: {name: "{ns}-foreign"}
      spec: {controller: example.test/someone-else}
  ingresses:
    ours: {rules: [{path: /ours}]}
    foreign: {class: "{ns}-foreign", rules: [{path: /foreign}]}
    missing: {class: "{ns}-missing", rules: [{path: /missing}]}
    classless: {class: null, rules: [{path: /classless}]}
  steps:
    - request: {url: "http://{host}/ours"}
      expect: {status: 200, backend: app}
    - request: {url: "http://{host}/foreign"}
      expect: {status: 404, backend: none}
    - request: {url: "http://{host}/missing"}
      expect: {status: 404, backend: none}
    - request: {url: "http://{host}/classless"}
      expect: {status: 404, backend: none}

- name: class-by-legacy-annotation
  why: The old annotation is compared with --ingress-class.
  ingresses:
    ours:
      annotations: {kubernetes.io/ingress.class: "{class}"}
      rules: [{path: /ours}]
    foreign:
      annotations: {kubernetes.io/ingress.class: someone-else}
      rules: [{path: /foreign}]
  steps:
    - request: {url: "http://{host}/ours"}
      expect: {status: 200, backend: app}
    - request: {url: "http://{host}/foreign"}
      expect: {status: 404, backend: none}

- name: class-change-withdraws-ingress
  why: Moving an Ingress to another class is how a migration hands it over, and back.
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, backend: app}
    - ingresses:
        web: {class: "{ns}-elsewhere", rules: [{path: /}]}
    - request: {url: "http://{host}/"}
      expect: {status: 404, backend: none}
    - ingresses:
        web: {rules: [{path: /}]}
    - request: {url: "http://{host}/"}
      expect: {status: 200, backend: app}

- name: class-absent-is-served-on-request
  why: --watch-ingress-without-class adds the Ingresses without a class, and no others.
  flags: [--watch-ingress-without-class]
  ingresses:
    classless: {class: null, rules: [{path: /classless}]}
    foreign: {class: "{ns}-foreign", rules: [{path: /foreign}]}
  steps:
    - request: {url: "http://{host}/classless"}
      expect: {status: 200, backend: app}
    - request: {url: "http://{host}/foreign"}
      expect: {status: 404, backend: none}
