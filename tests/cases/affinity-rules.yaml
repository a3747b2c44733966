# The finer points of cookie affinity, alone and with canaries.

- name: session-wins-over-a-hash
  why: New sessions are spread, though every request has the same key.
  backends: {app: {pods: 3}}
  ingresses:
    web: {annotations: {affinity: cookie, upstream-hash-by: $host}}
  steps:
    - request: {url: "http://{host}/", repeat: 90}
      expect: {pods: 3, headers: {Set-Cookie: {regex: '^INGRESSCOOKIE=\d+\.\d+\.\d+\.\d+\|[0-9a-f]{32};'}}}

- name: session-annotations-need-the-switch
  why: Without affinity set to cookie, nothing is set and a cookie holds nobody.
  backends: {app: {pods: 3}}
  ingresses:
    web: {annotations: {affinity: "true", session-cookie-name: route}}
  steps:
    - request: {url: "http://{host}/", headers: {Cookie: route=1}, repeat: 12}
      expect: {status: 200, pods: 3, headers: {Set-Cookie: null}}

- name: session-invalid-attributes-are-left-out
  why: The cookie is still set, with its default name and none of them.
  ingresses:
    web:
      annotations:
        affinity: cookie
        session-cookie-name: "a;b"
        session-cookie-samesite: lax
        session-cookie-max-age: 2d
        session-cookie-expires: 2d
  steps:
    - request: {url: "http://{host}/"}
      expect: {headers: {Set-Cookie: {regex: "^INGRESSCOOKIE=[^;]+; Path=/; HttpOnly$"}}}

- name: session-expires-in-the-old-date-format
  why: The date has dashes and a year of two digits.
  ingresses:
    web: {annotations: {affinity: cookie, session-cookie-expires: "60"}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {headers: {Set-Cookie: {regex: '; Expires=\w{3}, \d\d-\w{3}-\d\d \d\d:\d\d:\d\d GMT; Path=/;'}}}

- name: session-path-of-a-regex-is-the-regex
  why: The default is the route's path as written, even where no browser would send it back.
  ingresses:
    web:
      annotations: {affinity: cookie, use-regex: "true"}
      rules: [{path: "/shop/.*", type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/shop/cart"}
      expect: {headers: {Set-Cookie: {regex: '; Path=/shop/\.\*; HttpOnly$'}}}

- name: session-samesite-none-spares-old-apple-browsers
  why: On macOS 10.14 it is Safari that rejects it, and not Chrome, which also says Safari.
  ingresses:
    web:
      annotations: {affinity: cookie, session-cookie-samesite: None, session-cookie-conditional-samesite-none: "true"}
  steps:
    - request: {url: "https://{host}/", headers: {User-Agent: "Mozilla/5.0 (iPhone; CPU iPhone OS 12_4)"}}
      expect: &without {headers: {Set-Cookie: {regex: "; HttpOnly$"}}}
    - request: {url: "https://{host}/", headers: {User-Agent: "(Macintosh; Intel Mac OS X 10_14_6) Safari/605"}}
      expect: *without
    - request: {url: "https://{host}/", headers: {User-Agent: "(Macintosh; Intel Mac OS X 10_14_6) Chrome/99 Safari/537"}}
      expect: {headers: {Set-Cookie: {regex: "; SameSite=None$"}}}

- name: session-is-honoured-by-routes-that-do-not-set-it
  why: Affinity belongs to the backend, but only the routes that ask for it set the cookie.
  backends: {app: {pods: 3}}
  ingresses:
    silent: {rules: [{path: /silent}]}
    asking: {annotations: {affinity: cookie, session-cookie-name: route}, rules: [{path: /asking}]}
  steps:
    - {request: {url: "http://{host}/silent", repeat: 90}, expect: {pods: 3, headers: {Set-Cookie: null}}}
    - {request: {url: "http://{host}/asking", cookies: true}, expect: {headers: {Set-Cookie: {regex: "^route="}}}}
    - {request: {url: "http://{host}/silent", cookies: true, repeat: 20}, expect: {status: 200, pods: 1}}

- name: session-attributes-are-each-routes-own
  why: Where several Ingresses of one backend ask, none overrides another.
  ingresses:
    old: {annotations: {affinity: cookie, session-cookie-name: old, session-cookie-max-age: "60"}, rules: [{path: /old}]}
    young: {annotations: {affinity: cookie, session-cookie-name: young}, rules: [{path: /young}]}
  steps:
    - request: {url: "http://{host}/old"}
      expect: {headers: {Set-Cookie: [{regex: "^old=[^;]+; Max-Age=60; Path=/old; HttpOnly$"}]}}
    - request: {url: "http://{host}/young"}
      expect: {headers: {Set-Cookie: [{regex: "^young=[^;]+; Path=/young; HttpOnly$"}]}}

- name: session-is-not-given-by-a-default-backend
  why: A spec.defaultBackend gets no affinity by itself.
  backends: {app: {}, rest: {pods: 3}}
  ingresses:
    web: {annotations: {affinity: cookie}, default: rest, rules: [{path: /shop}]}
  steps:
    - request: {url: "http://{host}/else", repeat: 12}
      expect: {backend: rest, pods: 3, headers: {Set-Cookie: null}}

- name: session-begins-on-a-pod-that-answers
  why: Without a cookie a retry takes another pod, and the one cookie that is set names the last.
  backends: {app: {pods: 3, dead: 2}, strict: {pods: 3, dead: 2}}
  ingresses:
    balanced: {annotations: {affinity: cookie, session-cookie-name: balanced}}
    persistent:
      annotations: {affinity: cookie, affinity-mode: persistent}
      rules: [{path: /persistent, backend: strict}]
  steps:
    - request: {url: "http://{host}/", repeat: 20}
      expect: {status: 200, headers: {Set-Cookie: [{regex: "^balanced="}]}}
    - {request: &balanced {url: "http://{host}/", cookies: true}, expect: {status: 200}}
    - {request: *balanced, expect: &held {status: 200, headers: {Set-Cookie: null}}}
    - {request: &persistent {url: "http://{host}/persistent", cookies: true}, expect: {status: 200}}
    - {request: *persistent, expect: *held}

- name: session-sends-every-attempt-to-its-pod
  why: Only session-cookie-change-on-failure lets a retry leave the cookie's pod.
  backends: {app: {pods: 3, status: 503}}
  ingresses:
    web: {annotations: {affinity: cookie, proxy-next-upstream: http_503}}
  steps:
    - request: &session {url: "http://{host}/", headers: {Cookie: INGRESSCOOKIE=abc}}
      expect: {status: 503, headers: {Set-Cookie: null}, seen: {app: {count: 3, pods: 1}}}
    - ingresses:
        web: {annotations: {affinity: cookie, proxy-next-upstream: http_503, session-cookie-change-on-failure: "true"}}
    - request: *session
      expect: {status: 503, headers: {Set-Cookie: [{regex: "^INGRESSCOOKIE="}]}, seen: {app: {count: 3, pods: 3}}}

- name: session-holds-a-client-on-the-primary
  why: The primary's cookie outranks both the canary's header and its weight.
  backends: {app: {}, canary: {}}
  ingresses:
    web: &sticky {annotations: {affinity: cookie}}
    canary:
      annotations: {canary: "true", canary-by-header: X-Canary, canary-weight: "100"}
      rules: [{backend: canary}]
  steps:
    - {request: &never {url: "http://{host}/", cookies: true, headers: {X-Canary: never}}, expect: {backend: app}}
    - {request: &always {url: "http://{host}/", cookies: true, headers: {X-Canary: always}}, expect: {backend: app}}
    - {request: &visit {url: "http://{host}/", cookies: true}, expect: {backend: app}}
    - {request: {url: "http://{host}/"}, expect: {backend: canary}}

- name: session-on-a-canary-outlasts-its-weight-but-not-its-pods
  why: Weight 0 only stops new sessions, and a canary without endpoints gives its clients back.
  backends: {app: {}, canary: {}}
  ingresses:
    web: *sticky
    canary: {annotations: {canary: "true", canary-weight: "100"}, rules: [{backend: canary}]}
  steps:
    - {request: *visit, expect: {backend: canary}}
    - ingresses: {canary: {annotations: {canary: "true", canary-weight: "0"}, rules: [{backend: canary}]}}
    - {request: *visit, expect: {backend: canary, headers: {Set-Cookie: null}}}
    - {request: {url: "http://{host}/"}, expect: {backend: app}}
    - backends: {canary: {pods: 0}}
    - {request: *visit, expect: {status: 200, backend: app}}

- name: session-on-a-canary-has-the-primarys-attributes
  why: The canary's own affinity annotations are not read.
  backends: {app: {}, canary: {}}
  ingresses:
    web: {annotations: {affinity: cookie, session-cookie-name: route, session-cookie-max-age: "60"}}
    canary:
      annotations: {canary: "true", canary-weight: "100", affinity: cookie, session-cookie-name: own}
      rules: [{backend: canary}]
  steps:
    - request: {url: "http://{host}/"}
      expect: {backend: canary, headers: {Set-Cookie: [{regex: "^route=[^;]+; Max-Age=60; Path=/; HttpOnly$"}]}}
    - ingresses: {web: {}}
    - {request: {url: "http://{host}/"}, expect: {backend: canary, headers: {Set-Cookie: null}}}

- name: session-without-a-tag-leaves-the-side-open
  why: The key alone picks a pod, and the canary's rules pick the side.
  backends: {app: {pods: 3}, canary: {pods: 3}}
  ingresses:
    web: *sticky
    canary: &by-header {annotations: {canary: "true", canary-by-header: X-Canary}, rules: [{backend: canary}]}
  steps:
    - request: {url: "http://{host}/", headers: {Cookie: INGRESSCOOKIE=abc, X-Canary: always}, repeat: 12}
      expect: {backend: canary, pods: 1}
    - request: {url: "http://{host}/", headers: {Cookie: INGRESSCOOKIE=abc}, repeat: 12}
      expect: {backend: app, pods: 1}

- name: session-on-a-legacy-canary-is-not-kept
  why: It sets no cookie, and one that it set earlier holds nobody.
  backends: {app: {}, canary: {pods: 3}}
  ingresses: {web: *sticky, canary: *by-header}
  steps:
    - {request: *always, expect: {backend: canary, headers: {Set-Cookie: {regex: "^INGRESSCOOKIE="}}}}
    - ingresses:
        canary:
          annotations: {canary: "true", canary-by-header: X-Canary, affinity-canary-behavior: legacy}
          rules: [{backend: canary}]
    - {request: *never, expect: {backend: app}}
    - request: {url: "http://{host}/", headers: {X-Canary: always}, repeat: 12}
      expect: {backend: canary, pods: 3, headers: {Set-Cookie: null}}

- name: session-on-the-primary-outranks-a-legacy-canary
  why: legacy concerns only the canary's side.
  backends: {app: {}, canary: {}}
  ingresses:
    web: *sticky
    canary:
      annotations: {canary: "true", canary-by-header: X-Canary, affinity-canary-behavior: legacy}
      rules: [{backend: canary}]
  steps:
    - {request: *never, expect: {backend: app}}
    - {request: *always, expect: {backend: app}}
