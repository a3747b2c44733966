# Copies of requests.

- name: mirror-copies-the-request
  why: The copy has the method, target, headers and body, and its answer is disregarded.
  needs_cluster: the mirror is named through DNS
  backends: {app: {}, shadow: {status: 500}}
  ingresses:
    web:
      annotations: {mirror-target: "http://{svc:shadow}$request_uri"}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/orders?x=1", method: POST, body: hello, headers: {X-Team: blue}}
      expect:
        status: 200
        backend: app
        upstream: {body: hello}
        seen:
          shadow: {method: POST, target: "/orders?x=1", body: hello, headers: {Host: "{svc:shadow}", X-Team: blue}}

- name: mirror-host-and-original-path
  why: mirror-host sets the copy's Host, and a rewrite does not reach the copy.
  backends: {app: {}, shadow: {}}
  ingresses:
    web:
      annotations:
        mirror-target: "http://{svc:shadow}/copy$request_uri"
        mirror-host: staging.example
        rewrite-target: /$1
      rules: [{path: "/api/(.*)", type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/api/users"}
      expect:
        upstream: {target: /users, headers: {Host: "{host}"}}
        seen: {shadow: {target: /copy/api/users, headers: {Host: staging.example}}}

- name: mirror-failure-is-invisible
  why: A mirror that refuses connections costs the client nothing.
  backends: {app: {}, shadow: {dead: 1}}
  ingresses:
    web:
      annotations: {mirror-target: "http://{svc:shadow}$request_uri"}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/", method: POST, body_size: 50000, repeat: 5}
      expect: {status: 200, backend: app, upstream: {body_size: 50000}}
