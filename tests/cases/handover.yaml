# X-Accel-Redirect, by which a backend hands a request over to another route.

- name: handover-is-a-get-with-the-clients-headers
  why: The first answer and the client's body are discarded, and the new target has its own query.
  backends: {app: {status: 403, body: hidden, headers: {X-Accel-Redirect: "/files/a%20b?v=2", X-First: "1"}}, files: {}}
  ingresses:
    web: {rules: [{path: /}, {path: /files, backend: files}]}
  steps:
    - request: {url: "http://{host}/export?id=7", method: POST, body: order, headers: {Range: bytes=0-9}}
      expect:
        status: 200
        backend: files
        headers: {X-First: null}
        upstream: {method: GET, target: "/files/a%20b?v=2", body_size: 0, headers: {Host: "{host}", Range: bytes=0-9}}
        seen: {app: {method: POST, body: order, count: 1}}

- name: handover-takes-the-new-routes-annotations
  why: The route may be another Ingress's, whose rewrite and Host then apply in place of the first's.
  backends: {app: {headers: {X-Accel-Redirect: /files/report.pdf}}, files: {}}
  ingresses:
    web: {annotations: {upstream-vhost: app.example}}
    files:
      annotations: {rewrite-target: /bucket/$1}
      rules: [{path: "/files/(.*)", type: ImplementationSpecific, backend: files}]
  steps:
    - request: {url: "http://{host}/download"}
      expect: {backend: files, upstream: {target: /bucket/report.pdf, headers: {Host: "{host}"}}}

- name: handover-stays-on-its-host
  why: A path that only another host has goes to this host's fallback.
  backends: {app: {headers: {X-Accel-Redirect: /files/report.pdf}}, files: {}}
  ingresses:
    web: {rules: [{path: /download}, {host: "other.{host}", path: /files, backend: files}]}
  steps:
    - {request: {url: "http://{host}/download"}, expect: {status: 404, backend: none, seen: {files: null}}}

- name: handover-does-not-climb
  why: The backend has allowed /files/ada, and the rest of the path may be the client's text.
  backends: {app: {headers: {X-Accel-Redirect: /files/ada/%2e./bob/x}}, files: {}}
  ingresses:
    web: {rules: [{path: /}, {path: /files, backend: files}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 404, backend: none, seen: {files: null}}}

- name: handover-in-a-circle-ends-with-500
  why: There are at most ten rounds.
  backends: {app: {headers: {X-Accel-Redirect: /again}}}
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 500, backend: none, seen: {app: {count: [10, 11]}}}

- name: handover-is-not-the-clients-to-ask-for
  why: In a request it is a header like any other.
  backends: {app: {}, files: {}}
  ingresses:
    web: {rules: [{path: /}, {path: /files, backend: files}]}
  steps:
    - request: {url: "http://{host}/", headers: {X-Accel-Redirect: /files/secret}}
      expect: {status: 200, backend: app, seen: {files: null}}

- name: handover-keeps-what-describes-the-download
  why: Its name, its cookies and every line of its caching rules come from the first backend.
  backends:
    app:
      headers:
        X-Accel-Redirect: /files/7
        Content-Disposition: attachment; filename=report.pdf
        Set-Cookie: [a=1, b=2]
        Cache-Control: [private, max-age=60]
    files: {}
  ingresses:
    web: {rules: [{path: /}, {path: /files, backend: files}]}
  steps:
    - request: {url: "http://{host}/download"}
      expect:
        backend: files
        headers:
          Content-Disposition: attachment; filename=report.pdf
          Set-Cookie: [a=1, b=2]
          Cache-Control: private, max-age=60

- name: handover-forgets-the-first-routes-prefix
  why: The second route has no rewrite, and so no X-Forwarded-Prefix.
  backends: {app: {headers: {X-Accel-Redirect: /files/7}}, files: {}}
  ingresses:
    files: {rules: [{path: /files, backend: files}]}
    web: {annotations: {rewrite-target: /, x-forwarded-prefix: /app}, rules: [{path: /app}]}
  steps:
    - request: {url: "http://{host}/app"}
      expect: {backend: files, upstream: {target: /files/7, headers: {X-Forwarded-Prefix: null}}}
