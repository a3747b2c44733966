# The finer points of matching paths, on plain hosts and on regex hosts.

- name: match-decodes-each-escape-once
  why: An escaped slash or dot counts, a doubly escaped one does not, and ; and \ are ordinary.
  backends: {app: {}, api: {}}
  ingresses:
    web: {rules: [{path: /}, {path: /api/v1, backend: api}]}
  steps:
    - {request: {url: "http://{host}/api%2Fv1"}, expect: {backend: api, upstream: {target: "/api%2Fv1"}}}
    - {request: {url: "http://{host}/x/%2e%2E/api/v1"}, expect: {backend: api}}
    - {request: {url: "http://{host}/api%252Fv1"}, expect: &app {status: 200, backend: app}}
    - {request: {url: "http://{host}/api/v1;a"}, expect: *app}
    - {request: {url: "http://{host}/api%5Cv1"}, expect: *app}

- name: match-refuses-paths-without-a-meaning
  why: A NUL, half an escape and a climb above the root have no normal form.
  ingresses: {web: {}}
  steps:
    - {request: {url: "http://{host}/a/.."}, expect: *app}
    - {request: {url: "http://{host}/a%00"}, expect: &refused {status: 400, backend: none}}
    - {request: {url: "http://{host}/a%2"}, expect: *refused}
    - {request: {url: "http://{host}/a/%2e%2e/%2e%2e/b"}, expect: *refused}

- name: match-braces-and-stars-are-literal
  why: On a plain host no character of a path is a wildcard.
  ingresses:
    web: {rules: [{path: "/user/{id}", type: ImplementationSpecific}, {path: "/all/*", type: ImplementationSpecific}]}
  steps:
    - {request: {url: "http://{host}/user/%7Bid%7D/x"}, expect: *app}
    - {request: {url: "http://{host}/all/*"}, expect: *app}
    - {request: {url: "http://{host}/user/7"}, expect: &unknown {status: 404, backend: none}}
    - {request: {url: "http://{host}/all/x"}, expect: *unknown}

- name: match-empty-path-is-the-root
  why: ImplementationSpecific may leave the path out.
  ingresses:
    web: {rules: [{path: "", type: ImplementationSpecific}]}
  steps:
    - {request: {url: "http://{host}/anything"}, expect: *app}

- name: match-prefix-with-and-without-a-final-slash
  why: Both may exist; the bare path goes to the first and all below it to the second.
  backends: {bare: {}, below: {}}
  ingresses:
    web: {rules: [{path: /foo, backend: bare}, {path: /foo/, backend: below}]}
  steps:
    - {request: {url: "http://{host}/foo"}, expect: {status: 200, backend: bare}}
    - {request: {url: "http://{host}/foo/"}, expect: {status: 200, backend: below}}
    - {request: {url: "http://{host}/foo/x"}, expect: {status: 200, backend: below}}

- name: match-final-slash-redirect-keeps-the-scheme
  why: The 301 has the connection's scheme and no port, and comes before the HTTPS redirect.
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {site: ["{host}"]}, rules: [{path: /docs/}]}
  steps:
    - request: {url: "https://{host}/docs", headers: {Host: "{host}:8443"}}
      expect: {status: 301, headers: {Location: "https://{host}/docs/"}}
    - request: {url: "http://{host}/docs"}
      expect: {status: 301, headers: {Location: "http://{host}/docs/"}}

- name: match-first-of-equal-rules
  why: Within one Ingress a repeated path goes to its first rule.
  backends: {app: {}, second: {}}
  ingresses:
    web: {rules: [{path: /a}, {path: /a, type: ImplementationSpecific, backend: second}]}
  steps:
    - {request: {url: "http://{host}/a"}, expect: *app}

- name: match-regex-host-has-no-final-slash-redirect
  why: On a regex host a path with a final slash is just another regex.
  ingresses:
    web: {annotations: &regex {use-regex: "true"}, rules: [{path: /docs/}]}
  steps:
    - {request: {url: "http://{host}/docs/"}, expect: *app}
    - {request: {url: "http://{host}/docs"}, expect: *unknown}

- name: match-regex-equal-lengths-in-descending-byte-order
  why: Of two texts of one length the greater is tried first, whichever is older.
  backends: {app: {}, dot: {}}
  ingresses:
    dot: {annotations: *regex, rules: [{path: /a., type: ImplementationSpecific, backend: dot}]}
    web: {annotations: *regex, rules: [{path: /ab}]}
  steps:
    - {request: {url: "http://{host}/ab"}, expect: *app}
    - {request: {url: "http://{host}/ac"}, expect: {backend: dot}}

- name: match-regex-host-splits-a-plain-prefix-from-its-exact-twin
  why: Beside Exact /foo, a Prefix /foo without regex annotations is tried only as /foo/.
  backends: {app: {}, exact: {}}
  ingresses:
    web: {rules: [{path: /foo}, {path: /foo, type: Exact, backend: exact}]}
    regex: {annotations: *regex, rules: [{path: /r}]}
  steps:
    - {request: {url: "http://{host}/foo/x"}, expect: *app}
    - {request: {url: "http://{host}/foo"}, expect: {backend: exact}}
    - {request: {url: "http://{host}/foobar"}, expect: {backend: exact}}

- name: match-regex-exact-root-ranks-before-the-fallback
  why: Behind the fallback it could never match.
  ingresses:
    web: {annotations: *regex, rules: [{path: /, type: Exact}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: *app}

- name: match-regex-that-does-not-compile-rejects-its-ingress-alone
  why: Its other paths are not served, and it does not make the host a regex host.
  ingresses:
    broken: {annotations: *regex, rules: [{path: "/a(", type: ImplementationSpecific}, {path: /sound}]}
    web: {rules: [{path: /web}]}
  steps:
    - {request: {url: "http://{host}/web"}, expect: *app}
    - {request: {url: "http://{host}/sound"}, expect: *unknown}
    - {request: {url: "http://{host}/WEB"}, expect: *unknown}

- name: match-regex-is-pcre-on-bytes
  why: A lone brace is literal, and a dot is one byte whether or not the path is UTF-8.
  ingresses:
    web:
      annotations: *regex
      rules:
        - {path: "/user/{id}", type: ImplementationSpecific}
        - {path: '/(?:v\d{2})/.+?x$', type: ImplementationSpecific}
        - {path: "/byte/.$", type: ImplementationSpecific}
  steps:
    - {request: {url: "http://{host}/user/%7Bid%7D"}, expect: *app}
    - {request: {url: "http://{host}/v12/box"}, expect: *app}
    - {request: {url: "http://{host}/byte/%FF"}, expect: *app}
    - {request: {url: "http://{host}/byte/%C3%A9"}, expect: *unknown}

- name: match-regex-of-a-canary-does-not-spread
  why: A canary's use-regex leaves the host plain.
  backends: {app: {}, canary: {}}
  ingresses:
    web: {rules: [{path: /foo}]}
    canary: {annotations: {canary: "true", use-regex: "true"}, rules: [{path: /foo, backend: canary}]}
  steps:
    - {request: {url: "http://{host}/foo"}, expect: *app}
    - {request: {url: "http://{host}/foobar"}, expect: *unknown}
