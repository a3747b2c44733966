# The finer points of default-backend and custom-http-errors.

- name: standing-in-keeps-the-request-and-names-the-route
  why: The stand-in gets what the backend would have, rewritten and with the usual headers.
  backends: {app: {pods: 0}, sorry: {}}
  ingresses:
    web:
      annotations: {default-backend: sorry, rewrite-target: /$1}
      rules: [{path: "/shop/(.*)", type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/shop/cart", method: POST, body: order, headers: {Accept: text/html, X-Code: 200}}
      expect:
        backend: sorry
        upstream:
          method: POST
          target: /cart
          body: order
          headers:
            X-Code: 503
            X-Format: text/html
            X-Namespace: "{ns}"
            X-Ingress-Name: web
            X-Service-Name: app
            X-Service-Port: 80
            X-Forwarded-Proto: http

- name: standing-in-follows-the-endpoints-of-both
  why: It serves a missing Service too, but not refused connections, and not without pods of its own.
  backends: {app: {dead: 1}, sorry: {port: 9000}}
  ingresses:
    web: {annotations: {default-backend: sorry}, rules: [{path: /}, {path: /missing, backend: missing}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 502, backend: none}}
    - {request: {url: "http://{host}/missing"}, expect: {status: 200, backend: sorry}}
    - backends: {app: {pods: 0}}
    - {request: {url: "http://{host}/"}, expect: {status: 200, backend: sorry}}
    - backends: {sorry: {port: 9000, pods: 0}}
    - {request: {url: "http://{host}/"}, expect: {status: 503, backend: none}}

- name: intercepting-without-an-error-backend-gives-404
  why: The built-in default backend answers, with its own status.
  backends: {app: {status: 503}}
  ingresses:
    web: {annotations: {custom-http-errors: "503"}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 404, backend: none}}

- name: intercepting-passes-the-method-and-body-on
  why: Of the forwarded headers only three are added, and an empty X-Format is left out.
  backends: {app: {status: 500, headers: {X-First: "1"}}, pages: {status: 500}}
  ingresses:
    web:
      annotations: {custom-http-errors: "500", default-backend: pages, upstream-vhost: inner.example, rewrite-target: /new}
  steps:
    - request: {url: "http://{host}/a", method: POST, body_size: 100000, headers: {X-Team: blue, X-Code: 200}}
      expect:
        status: 500
        backend: pages
        headers: {X-First: null}
        upstream:
          method: POST
          target: /
          body_size: 100000
          headers:
            Host: "{host}"
            X-Team: blue
            X-Code: 500
            X-Original-URI: /a
            X-Format: null
            X-Forwarded-For: 10.244.200.1
            X-Request-ID: {regex: "^[0-9a-f]{32}$"}
            X-Forwarded-Proto: null
            X-Real-IP: null
        seen: {app: {count: 1}, pages: {count: 1}}

- name: intercepting-413-sends-no-body
  why: A body that was refused is not passed on, whether or not its length was announced.
  backends: {app: {}, pages: {status: 413}}
  ingresses:
    web: {annotations: {custom-http-errors: "413", default-backend: pages, proxy-body-size: "10"}}
  steps:
    - request: {url: "http://{host}/", method: POST, body_size: 11}
      expect: &refused {status: 413, backend: pages, upstream: {body_size: 0, headers: {X-Code: 413}}}
    - {request: {url: "http://{host}/", method: POST, body_size: 11, chunked: true}, expect: *refused}

- name: intercepting-speaks-plain-http
  why: The route's backend-protocol is not the error backend's.
  backends: {app: {protocol: https, status: 500}, pages: {}}
  ingresses:
    web: {annotations: {custom-http-errors: "500", default-backend: pages, backend-protocol: HTTPS}}
  steps:
    - {request: {url: "https://{host}/"}, expect: {status: 200, backend: pages}}

- name: intercepting-spares-the-statuses-of-grpc-backends
  why: The proxy's own errors on such a route are still intercepted.
  backends: {app: {protocol: h2c, status: 502}, down: {dead: 1}, pages: {}}
  ingresses:
    web:
      annotations: {custom-http-errors: "502", default-backend: pages, backend-protocol: GRPC}
      rules: [{path: /}, {path: /down, backend: down}]
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 502, backend: app}}
    - {request: {url: "http://{host}/down"}, expect: {backend: pages, upstream: {version: HTTP/1.1}}}

- name: intercepting-happens-once-and-after-the-retries
  why: When the error backend fails too, the client gets the proxy's own 502.
  backends: {app: {status: 502}, pages: {dead: 1}}
  ingresses:
    web: {annotations: {custom-http-errors: "502", default-backend: pages, proxy-next-upstream: error http_502}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 502, backend: none, seen: {app: {count: 3}}}}

- name: intercepting-uses-default-backend-only-with-its-own-list
  why: The setting's list goes to the global default backend, as does a list whose Service is unusable.
  settings: {custom-http-errors: "500"}
  flags: ["--default-backend-service={ns}/global"]
  backends: {app: {status: 500}, global: {}, own: {}, empty: {pods: 0}}
  ingresses:
    no-list: {annotations: {default-backend: own}, rules: [{path: /no-list}]}
    list: {annotations: {default-backend: own, custom-http-errors: "500"}, rules: [{path: /list}]}
    empty: {annotations: {default-backend: empty, custom-http-errors: "500"}, rules: [{path: /empty}]}
    missing: {annotations: {default-backend: missing, custom-http-errors: "500"}, rules: [{path: /missing}]}
  steps:
    - {request: {url: "http://{host}/no-list"}, expect: &global {backend: global, upstream: {headers: {X-Code: 500}}}}
    - {request: {url: "http://{host}/list"}, expect: {backend: own}}
    - {request: {url: "http://{host}/empty"}, expect: *global}
    - {request: {url: "http://{host}/missing"}, expect: *global}

- name: intercepting-by-the-setting-can-be-switched-off
  why: The annotation wins over the setting's list, and the setting of its name does the same for all.
  settings: {custom-http-errors: "302,502"}
  flags: ["--default-backend-service={ns}/global"]
  backends: {app: {status: 502}, moved: {status: 302}, down: {dead: 1}, global: {}}
  ingresses:
    web: {rules: [{path: /}, {path: /moved, backend: moved}, {path: /down, backend: down}]}
    own: {annotations: {disable-proxy-intercept-errors: "true"}, rules: [{path: /own}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: {backend: global}}
    - {request: {url: "http://{host}/moved"}, expect: {backend: global}}
    - {request: {url: "http://{host}/own"}, expect: &passed {status: 502, backend: app}}
    - settings: {custom-http-errors: "502", disable-proxy-intercept-errors: "true"}
    - {request: {url: "http://{host}/"}, expect: *passed}
    - {request: {url: "http://{host}/down"}, expect: {backend: global}}

- name: intercepting-with-invalid-values
  why: A status below 400, or a name that no Service can have, rejects that Ingress alone.
  ingresses:
    web: {rules: [{path: /web}]}
    status: {annotations: {custom-http-errors: "302"}, rules: [{path: /status}]}
    name: {annotations: {default-backend: other/pages}, rules: [{path: /name}]}
  steps:
    - {request: {url: "http://{host}/web"}, expect: {status: 200, backend: app}}
    - {request: {url: "http://{host}/status"}, expect: &unknown {status: 404, backend: none}}
    - {request: {url: "http://{host}/name"}, expect: *unknown}

- name: intercepting-reaches-unmatched-paths-and-the-canary
  why: The fallback and the canary both have the annotations of the route's Ingress.
  backends: {app: {}, canary: {status: 404}, pages: {status: 404}}
  ingresses:
    web: {annotations: {custom-http-errors: "404", default-backend: pages}, rules: [{path: /shop}]}
    canary: {annotations: {canary: "true", canary-weight: "100"}, rules: [{path: /shop, backend: canary}]}
  steps:
    - {request: {url: "http://{host}/unmatched"}, expect: {status: 404, backend: pages}}
    - {request: {url: "http://{host}/shop"}, expect: {backend: pages, seen: {canary: {count: 1}}}}
