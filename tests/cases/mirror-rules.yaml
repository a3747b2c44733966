# The finer points of mirroring.

- name: mirroring-sends-only-the-clients-headers
  why: The copy has the whole body and none of the added headers, and its Host has no port.
  backends: {app: {}, shadow: {status: 500}}
  ingresses:
    web: &mirrored {annotations: {mirror-target: "http://{svc:shadow}$request_uri"}}
  steps:
    - request: {url: "http://{host}/a%2Fb?x=1", method: PUT, body_size: 300000, headers: {X-Team: blue}}
      expect:
        status: 200
        upstream: {body_size: 300000}
        seen:
          shadow:
            count: 1
            method: PUT
            target: "/a%2Fb?x=1"
            body_size: 300000
            headers: {Host: {regex: '^[\d.]+$'}, X-Team: blue, X-Forwarded-For: null, X-Real-IP: null, X-Request-ID: null}

- name: mirroring-to-each-form-of-target
  why: A fixed path gets the client's query, no path means the original, and a slash is doubled.
  backends: {app: {}, shadow: {}}
  ingresses:
    fixed: {annotations: {mirror-target: "http://{svc:shadow}/sink"}, rules: [{path: /fixed}]}
    bare: {annotations: {mirror-target: "http://{svc:shadow}"}, rules: [{path: /bare}]}
    doubled: {annotations: {mirror-target: "http://{svc:shadow}/$request_uri"}, rules: [{path: /doubled}]}
  steps:
    - {request: {url: "http://{host}/fixed/a?x=1"}, expect: {seen: {shadow: {target: "/sink?x=1"}}}}
    - {request: {url: "http://{host}/bare/a?x=1"}, expect: {seen: {shadow: {target: "/bare/a?x=1"}}}}
    - {request: {url: "http://{host}/doubled?x=1"}, expect: {seen: {shadow: {target: "//doubled?x=1"}}}}

- name: mirroring-without-the-body-announces-none
  why: A length without its body would leave the mirror waiting.
  backends: {app: {}, shadow: {}}
  ingresses:
    web: {annotations: {mirror-target: "http://{svc:shadow}$request_uri", mirror-request-body: "off"}}
  steps:
    - request: {url: "http://{host}/", method: POST, body: hello}
      expect:
        upstream: {body: hello}
        seen: {shadow: {method: POST, body_size: 0, headers: {Content-Length: null}}}

- name: mirroring-the-body-forces-buffering
  why: Both requests get a length, though the route asks for streaming.
  backends: {app: {}, shadow: {}}
  ingresses:
    web: {annotations: {mirror-target: "http://{svc:shadow}$request_uri", proxy-request-buffering: "off"}}
  steps:
    - request: {url: "http://{host}/", method: POST, body_size: 50000, chunked: true}
      expect:
        upstream: &whole {body_size: 50000, headers: {Content-Length: 50000, Transfer-Encoding: null}}
        seen: {shadow: *whole}

- name: mirroring-over-tls-is-unverified
  why: The mirror's certificate is from an unknown authority and for another name.
  backends: {app: {}, shadow: {protocol: https}}
  ingresses:
    web: {annotations: {mirror-target: "https://{svc:shadow}$request_uri"}}
  steps:
    - {request: {url: "http://{host}/a"}, expect: {backend: app, seen: {shadow: {target: /a}}}}

- name: mirroring-happens-once-however-many-attempts
  why: It is the request that is copied, and not each attempt.
  backends: {app: {status: 503}, shadow: {}}
  ingresses:
    web: {annotations: {mirror-target: "http://{svc:shadow}$request_uri", proxy-next-upstream: http_503}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 503, seen: {app: {count: 3}, shadow: {count: 1}}}}

- name: mirroring-skips-what-the-proxy-answers
  why: Redirects, the body limit and the lack of endpoints all come first.
  backends: {app: {}, empty: {pods: 0}, shadow: {}}
  ingresses:
    web:
      annotations: {mirror-target: "http://{svc:shadow}$request_uri", force-ssl-redirect: "true", proxy-body-size: "10"}
      rules: [{path: /}, {path: /empty, backend: empty}]
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 308, seen: {shadow: null}}}
    - {request: {url: "https://{host}/empty"}, expect: {status: 503, seen: {shadow: null}}}
    - request: {url: "https://{host}/", method: POST, body_size: 11, chunked: true}
      expect: {status: 413, seen: {shadow: null}}

- name: mirroring-never-waits-for-the-mirror
  why: The client is answered although the mirror thinks for longer than any test waits.
  backends: {app: {}, shadow: {delay: 600}}
  ingresses: {web: *mirrored}
  steps:
    - request: {url: "http://{host}/", repeat: 3}
      expect: {status: 200, backend: app, seen: {shadow: {count: 3}}}

- name: mirroring-ignores-an-invalid-target
  why: The Ingress is served without copies.
  backends: {app: {}, shadow: {}}
  ingresses:
    web: {annotations: {mirror-target: "ftp://{svc:shadow}$request_uri"}}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 200, backend: app, seen: {shadow: null}}}

- name: mirroring-to-an-unknown-name-breaks-nothing
  why: The route is served, and so are later changes.
  needs_cluster: the name is looked up in DNS
  ingresses:
    web: {annotations: {mirror-target: "http://nowhere.{ns}.svc.cluster.local/sink"}, rules: [{path: /web}]}
  steps:
    - {request: {url: "http://{host}/web"}, expect: &served {status: 200, backend: app}}
    - ingresses: {later: {rules: [{path: /later}]}}
    - {request: {url: "http://{host}/later"}, expect: *served}
