# Sticky sessions.

- name: affinity-cookie-keeps-one-pod
  why: The cookie is set once and then holds the client; clients without it are spread.
  backends: {app: {pods: 3}}
  ingresses:
    web:
      annotations: {affinity: cookie}
      rules: [{path: /shop}]
  steps:
    - request: {url: "http://{host}/shop/cart", repeat: 90}
      expect:
        pods: 3
        headers: {Set-Cookie: {regex: "^INGRESSCOOKIE=[^;]+; Path=/shop; HttpOnly$"}}
    - request: {url: "http://{host}/shop/cart", cookies: true, repeat: 20}
      expect: {status: 200, pods: 1}
    - request: {url: "http://{host}/shop/cart", cookies: true}
      expect: {headers: {Set-Cookie: null}, upstream: {headers: {Cookie: {regex: "^INGRESSCOOKIE="}}}}

- name: affinity-cookie-attributes
  why: Each annotation becomes one attribute, and the backend's own cookie survives.
  backends: {app: {headers: {Set-Cookie: own=1}}}
  ingresses:
    web:
      annotations:
        affinity: cookie
        session-cookie-name: route
        session-cookie-expires: "172800"
        session-cookie-max-age: "172800"
        session-cookie-domain: "{host}"
        session-cookie-path: /
        session-cookie-secure: "true"
        session-cookie-samesite: Strict
      rules: [{path: /shop}]
  steps:
    - request: {url: "http://{host}/shop"}
      expect:
        headers:
          Set-Cookie:
            regex: "^route=[^;]+; Expires=[^;]+ GMT; Max-Age=172800; Domain={host}; Path=/; Secure; HttpOnly; SameSite=Strict$"
    - request: {url: "http://{host}/shop"}
      expect: {headers: {Set-Cookie: own=1}}

- name: affinity-cookie-is-secure-over-tls
  why: Secure follows the connection even when the annotation says false.
  ingresses:
    web:
      annotations: {affinity: cookie, session-cookie-secure: "false"}
      rules: [{path: /}]
  steps:
    - request: {url: "https://{host}/"}
      expect: {headers: {Set-Cookie: {regex: "; Path=/; Secure; HttpOnly$"}}}
    - request: {url: "http://{host}/"}
      expect: {headers: {Set-Cookie: {regex: "; Path=/; HttpOnly$"}}}

- name: affinity-samesite-none-spares-old-browsers
  why: Browsers that reject SameSite=None get the cookie without it.
  ingresses:
    web:
      annotations:
        affinity: cookie
        session-cookie-samesite: None
        session-cookie-conditional-samesite-none: "true"
      rules: [{path: /}]
  steps:
    - request: {url: "https://{host}/", headers: {User-Agent: Mozilla/5.0 Chrome/120.0}}
      expect: {headers: {Set-Cookie: {regex: "; HttpOnly; SameSite=None$"}}}
    - request: {url: "https://{host}/", headers: {User-Agent: Mozilla/5.0 Chrome/62.0}}
      expect: {headers: {Set-Cookie: {regex: "; HttpOnly$"}}}

- name: affinity-persistent-stays-with-its-pod
  why: New pods take no session, and by default a session fails with its pod.
  ingresses:
    web:
      annotations: {affinity: cookie, affinity-mode: persistent}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/", cookies: true}
      expect: {status: 200}
    - backends: {app: {pods: 6, dead: 1}}
    - request: {url: "http://{host}/", cookies: true, repeat: 3}
      expect: {status: 502, backend: none}

- name: affinity-changes-on-failure
  why: On request, a session whose pod fails moves to another and stays there.
  ingresses:
    web:
      annotations: {affinity: cookie, affinity-mode: persistent, session-cookie-change-on-failure: "true"}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/", cookies: true}
      expect: {status: 200}
    - backends: {app: {pods: 4, dead: 1}}
    - request: {url: "http://{host}/", cookies: true}
      expect: {status: 200, headers: {Set-Cookie: {regex: "^INGRESSCOOKIE="}}}
    - request: {url: "http://{host}/", cookies: true, repeat: 20}
      expect: {status: 200, pods: 1, headers: {Set-Cookie: null}}

- name: affinity-foreign-cookie
  why: Balanced mode hashes whatever it is given; persistent mode replaces what names no pod.
  backends: {app: {pods: 3}, strict: {pods: 3}}
  ingresses:
    balanced:
      annotations: {affinity: cookie}
      rules: [{path: /balanced}]
    persistent:
      annotations: {affinity: cookie, affinity-mode: persistent}
      rules: [{path: /persistent, backend: strict}]
  steps:
    - request: {url: "http://{host}/balanced", headers: {Cookie: INGRESSCOOKIE=1700000000.123.31.4711}, repeat: 20}
      expect: {status: 200, pods: 1, headers: {Set-Cookie: null}}
    - request: {url: "http://{host}/persistent", headers: {Cookie: INGRESSCOOKIE=gone}}
      expect: {status: 200, headers: {Set-Cookie: {regex: '^INGRESSCOOKIE=[0-9a-f]{32}\|[0-9a-f]{32};'}}}

- name: affinity-holds-a-client-on-the-canary
  why: The canary inherits the primary's affinity, and the cookie outranks the canary's rules.
  backends: {app: {pods: 2}, canary: {pods: 2}}
  ingresses:
    web:
      annotations: {affinity: cookie}
      rules: [{path: /}]
    canary:
      annotations: {canary: "true", canary-by-header: X-Canary}
      rules: [{backend: canary}]
  steps:
    - request: {url: "http://{host}/", cookies: true, headers: {X-Canary: always}}
      expect: {backend: canary, headers: {Set-Cookie: {regex: "^INGRESSCOOKIE="}}}
    - request: {url: "http://{host}/", cookies: true, headers: {X-Canary: never}, repeat: 20}
      expect: {backend: canary, pods: 1}
