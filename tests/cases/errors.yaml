# default-backend and custom-http-errors.

- name: error-backend-stands-in-for-an-empty-service
  why: It gets the request as it is, and only while the Service has no endpoints.
  backends: {app: {pods: 0}, sorry: {status: 503, body: maintenance}}
  ingresses:
    web:
      annotations: {default-backend: sorry}
      rules: [{path: /shop}]
  steps:
    - request: {url: "http://{host}/shop/cart?x=1"}
      expect:
        status: 503
        body: maintenance
        upstream: {target: "/shop/cart?x=1", headers: {X-Code: "503", X-Service-Name: app}}
    - request: {url: "http://{host}/unmatched"}
      expect: {status: 404, backend: none}
    - backends: {app: {pods: 1}}
    - request: {url: "http://{host}/shop/cart"}
      expect: {status: 200, backend: app}

- name: error-listed-status-is-intercepted
  why: The error backend is asked for / and told the rest in headers; other statuses pass.
  backends: {app: {status: 404}, broken: {status: 500}, pages: {status: 404, body: "a nicer page"}}
  ingresses:
    web:
      annotations: {custom-http-errors: "404, 503", default-backend: pages}
      rules: [{path: /}, {path: /broken, backend: broken}]
  steps:
    - request: {url: "http://{host}/a/b?x=1", headers: {Accept: application/json, X-Request-ID: abc}}
      expect:
        status: 404
        backend: pages
        body: a nicer page
        upstream:
          target: "/?x=1"
          headers:
            Host: "{host}"
            X-Code: "404"
            X-Format: application/json
            X-Original-URI: "/a/b?x=1"
            X-Namespace: "{ns}"
            X-Ingress-Name: web
            X-Service-Name: app
            X-Service-Port: "80"
            X-Request-ID: abc
    - request: {url: "http://{host}/broken"}
      expect: {status: 500, backend: broken}

- name: error-backend-decides-the-status
  why: The controller's own 502 is intercepted too, and the client gets the error backend's status.
  backends: {app: {dead: 1}, pages: {}}
  ingresses:
    web:
      annotations: {custom-http-errors: "502", default-backend: pages}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/x"}
      expect: {status: 200, backend: pages, upstream: {headers: {X-Code: "502"}}}

- name: error-interception-of-backends-switched-off
  why: The backend's own errors pass, and the controller's still go to the error backend.
  backends: {app: {status: 502, body: own}, down: {dead: 1}, pages: {status: 502}}
  ingresses:
    web:
      annotations: {custom-http-errors: "502", default-backend: pages, disable-proxy-intercept-errors: "true"}
      rules: [{path: /}, {path: /down, backend: down}]
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 502, backend: app, body: own}
    - request: {url: "http://{host}/down"}
      expect: {status: 502, backend: pages}

- name: error-list-in-the-settings
  why: The global list uses the global default backend, and an Ingress's own list replaces it.
  settings: {custom-http-errors: "500,503"}
  flags: ["--default-backend-service={ns}/pages"]
  backends: {app: {status: 500}, empty: {pods: 0}, pages: {status: 503}}
  ingresses:
    web: {rules: [{path: /}, {path: /empty, backend: empty}]}
    own:
      annotations: {custom-http-errors: "418"}
      rules: [{path: /own}]
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 503, backend: pages, upstream: {headers: {X-Code: "500"}}}
    - request: {url: "http://{host}/empty"}
      expect: {backend: pages, upstream: {target: /, headers: {X-Code: "503", X-Original-URI: /empty}}}
    - request: {url: "http://{host}/own"}
      expect: {status: 500, backend: app}
