# What is spoken to the backend.

- name: protocol-https-is-unverified
  why: The backend's certificate is from an unknown CA, and no server name is sent.
  backends: {app: {protocol: https}}
  ingresses:
    web:
      annotations: {backend-protocol: HTTPS}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/x"}
      expect:
        status: 200
        upstream: {version: HTTP/1.1, sni: null, headers: {Host: "{host}", X-Forwarded-Proto: http}}

- name: protocol-auto-http-follows-the-client
  why: The backend is spoken to in TLS exactly when the client used TLS.
  backends: {app: {}, secure: {protocol: https}}
  ingresses:
    web:
      annotations: {backend-protocol: AUTO_HTTP}
      rules: [{path: /plain}, {path: /secure, backend: secure}]
  steps:
    - request: {url: "http://{host}/plain"}
      expect: {status: 200, backend: app}
    - request: {url: "https://{host}/secure"}
      expect: {status: 200, backend: secure}

- name: protocol-grpc
  why: The message, the metadata and the trailers all pass, in clear and over TLS.
  backends: {app: {protocol: grpc}, secure: {protocol: grpcs}}
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    clear:
      annotations: {backend-protocol: GRPC}
      tls: {site: ["{host}"]}
      rules: [{path: /shop.Cart}]
    secure:
      annotations: {backend-protocol: GRPCS}
      rules: [{path: /shop.Pay, backend: secure}]
  steps:
    - request: {url: "https://{host}/shop.Cart/Add", grpc: true, body: hello, headers: {x-tenant: acme}}
      expect:
        backend: app
        upstream:
          version: HTTP/2
          target: /shop.Cart/Add
          headers: {Host: "{host}", te: trailers, x-tenant: acme, X-Forwarded-Proto: https}
    - request: {url: "https://{host}/shop.Pay/Charge", grpc: true, body_size: 200000}
      expect: {backend: secure}

- name: protocol-grpc-carries-plain-requests
  why: GRPC is also the way to reach a backend that speaks only h2c.
  backends: {app: {protocol: h2c}}
  ingresses:
    web:
      annotations: {backend-protocol: GRPC}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/a?b=c"}
      expect: {status: 200, upstream: {version: HTTP/2, method: GET, target: "/a?b=c"}}

- name: protocol-websocket-needs-no-annotation
  why: An upgrade becomes a tunnel, on both listeners.
  backends: {app: {protocol: websocket}}
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/ws?room=1", websocket: hello}
      expect:
        backend: app
        upstream:
          target: "/ws?room=1"
          headers: {Upgrade: websocket, Connection: {regex: "(?i)^upgrade$"}, X-Forwarded-Proto: http}
    - request: {url: "https://{host}/ws", websocket: hello}
      expect: {backend: app, upstream: {headers: {X-Forwarded-Proto: https}}}

- name: protocol-old-http-towards-the-backend
  why: The version and the Connection header can be pinned for backends that need it.
  ingresses:
    web:
      annotations: {proxy-http-version: "1.0", connection-proxy-header: close}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/", repeat: 3}
      expect: {status: 200, upstream: {version: HTTP/1.0, headers: {Connection: close}}}

- name: protocol-accel-redirect
  why: A backend can hand the request over to another route of the host.
  backends: {app: {headers: {X-Accel-Redirect: /files/report.pdf}}, files: {body: the report}}
  ingresses:
    web: {rules: [{path: /}, {path: /files, backend: files}]}
  steps:
    - request: {url: "http://{host}/download/7"}
      expect:
        status: 200
        backend: files
        body: the report
        headers: {X-Accel-Redirect: null}
        upstream: {method: GET, target: /files/report.pdf}
