# Where a request's host comes from, and the precedence among hosts and aliases.

- name: name-malformed-is-refused
  why: An empty or malformed Host is refused, and does not fall to the catch-all.
  ingresses:
    any: {rules: [{host: ""}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: &app {status: 200, backend: app}}
    - {request: {url: "http://{host}/", headers: {Host: ""}}, expect: &refused {status: 400, backend: none}}
    - {request: {url: "http://{host}/", headers: {Host: a..b}}, expect: *refused}
    - {request: {url: "http://{host}/", headers: {Host: a/b}}, expect: *refused}
    - {request: {url: "http://{host}/", headers: {Host: a b}}, expect: *refused}
    - {request: {url: "http://{host}/", headers: {Host: "[2001:db8::1]:8080"}}, expect: *app}

- name: name-absent-in-http-1-0-goes-to-the-catch-all
  why: There is no name to redirect such a request to, so it is never sent to https://_/.
  ingresses:
    any: {rules: [{host: ""}]}
    forced: {annotations: {force-ssl-redirect: "true"}, rules: [{host: "", path: /forced}]}
  steps:
    - {raw: "GET / HTTP/1.0\r\n\r\n", expect: {status: 200, upstream: {version: HTTP/1.1}}}
    - raw: "GET /forced HTTP/1.0\r\n\r\n"
      expect: {headers: {Location: null}}

- name: name-in-an-absolute-target-replaces-host
  why: The route and the backend must agree on one name.
  backends: {app: {}, other: {}}
  ingresses:
    web: {rules: [{}, {host: "other.{host}", backend: other}]}
  steps:
    - raw: "GET http://{host}/page HTTP/1.1\r\nHost: other.{host}\r\n\r\n"
      expect:
        backend: app
        upstream: {target: /page, headers: {Host: "{host}", X-Forwarded-Host: "{host}"}}

- name: name-is-never-taken-from-x-forwarded-host
  why: Even when that header is believed, it does not choose the route.
  settings: {use-forwarded-headers: "true"}
  backends: {app: {}, other: {}}
  ingresses:
    web: {rules: [{}, {host: "other.{host}", backend: other}]}
  steps:
    - {request: {url: "http://{host}/", headers: {X-Forwarded-Host: "other.{host}"}}, expect: *app}

- name: name-alias-forms
  why: A leading dot adds the bare name, a star may stand last, and a tilde starts a regex.
  ingresses:
    web: {annotations: {server-alias: '.dot.test, www.shop.*, ~^pr-\d+\.review\.test$'}}
  steps:
    - {request: {url: "http://dot.test/"}, expect: *app}
    - {request: {url: "http://a.b.dot.test/"}, expect: *app}
    - {request: {url: "http://www.shop.co.test/"}, expect: *app}
    - {request: {url: "http://pr-12.review.test/"}, expect: *app}
    - {request: {url: "http://pr-x.review.test/"}, expect: &unknown {status: 404, backend: none}}
    - {request: {url: "http://notdot.test/"}, expect: *unknown}

- name: name-precedence-among-wildcards
  why: The longest leading-star alias wins, then a trailing-star alias, then a wildcard rule host.
  backends: {rule: {}, trailing: {}, short: {}, long: {}}
  ingresses:
    rule: {rules: [{host: "*.us.shop.test", backend: rule}, {host: "*.other.test", backend: rule}]}
    trailing: {annotations: {server-alias: "www.*"}, rules: [{host: "a.{host}", backend: trailing}]}
    short: {annotations: {server-alias: "*.shop.test"}, rules: [{host: "b.{host}", backend: short}]}
    long: {annotations: {server-alias: "*.eu.shop.test"}, rules: [{host: "c.{host}", backend: long}]}
  steps:
    - {request: {url: "http://www.eu.shop.test/"}, expect: {backend: long}}
    - {request: {url: "http://www.us.shop.test/"}, expect: {backend: short}}
    - {request: {url: "http://www.other.test/"}, expect: {backend: trailing}}
    - {request: {url: "http://api.other.test/"}, expect: {backend: rule}}

- name: name-contested-aliases
  why: A host has the aliases of its oldest Ingress, and a shared alias goes to the first host by name.
  backends: {a: {}, z: {}}
  ingresses:
    z-old: {annotations: {server-alias: "shared.test, old.test"}, rules: [{host: "z.{host}", backend: z}]}
    z-new: {annotations: {server-alias: new.test}, rules: [{host: "z.{host}", path: /new, backend: z}]}
    a: {annotations: {server-alias: shared.test}, rules: [{host: "a.{host}", backend: a}]}
  steps:
    - {request: {url: "http://shared.test/"}, expect: {backend: a}}
    - {request: {url: "http://old.test/"}, expect: {backend: z}}
    - {request: {url: "http://new.test/"}, expect: *unknown}

- name: name-wildcard-label-is-a-word
  why: The label under a wildcard rule host consists of letters, digits, underscores and hyphens.
  ingresses:
    web: {rules: [{host: "*.{host}"}]}
  steps:
    - {request: {url: "http://A_b-1.{host}/"}, expect: *app}
    - {request: {url: "http://a~b.{host}/"}, expect: {status: [400, 404], backend: none}}

- name: name-unknown-answers-the-health-check-path
  why: The flag moves the probe's path, and the probe wins over a rule without a host.
  flags: [--health-check-path=/ping]
  ingresses:
    any: {rules: [{host: ""}]}
  steps:
    - {request: {url: "http://{host}/ping/more"}, expect: {status: 200, backend: none, body_size: 0}}
    - {request: {url: "http://{host}/healthz"}, expect: *app}
