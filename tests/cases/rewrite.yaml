# Changing the path, Host, Location and cookies.

- name: rewrite-strips-a-prefix
  why: This is the idiom from the documentation; the query is left alone.
  ingresses:
    web:
      annotations: {rewrite-target: /$2, use-regex: "true"}
      rules: [{path: "/api(/|$)(.*)", type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/api/users?page=2&q=a%20b+c"}
      expect: {status: 200, upstream: {target: "/users?page=2&q=a%20b+c"}}
    - request: {url: "http://{host}/api"}
      expect: {status: 200, upstream: {target: /}}
    - request: {url: "http://{host}/API/Users/"}
      expect: {status: 200, upstream: {target: /Users/}}
    - request: {url: "http://{host}/apiary"}
      expect: {status: 404, backend: none}

- name: rewrite-replaces-the-whole-path
  why: Without a capture, the rest of the path is lost.
  ingresses:
    web:
      annotations: {rewrite-target: /new}
      rules: [{path: /old}]
  steps:
    - request: {url: "http://{host}/old/a/b?x=1"}
      expect: {status: 200, upstream: {target: "/new?x=1"}}
    - request: {url: "http://{host}/older"}
      expect: {status: 200, upstream: {target: /new}}

- name: rewrite-implies-regex-for-the-host
  why: A rewrite needs no use-regex, and changes how a neighbour's paths match, but not what it gets.
  backends: {app: {}, other: {}}
  ingresses:
    other: {rules: [{path: /status, type: Exact, backend: other}]}
    web:
      annotations: {rewrite-target: /$2/by/$1}
      rules: [{path: "/u/([^/]+)/(.*)", type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/u/ada/posts"}
      expect: {backend: app, upstream: {target: /posts/by/ada}}
    - request: {url: "http://{host}/Status/x"}
      expect: {backend: other, upstream: {target: /Status/x}}

- name: rewrite-root-to-root-does-nothing
  why: Countless manifests carry this pair, and their paths arrive whole.
  ingresses:
    web:
      annotations: {rewrite-target: /}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/a/b%2Fc?x=1"}
      expect: {status: 200, upstream: {target: "/a/b%2Fc?x=1"}}

- name: rewrite-decodes-and-encodes-again
  why: Captures come from the normalised path, and only what must be escaped is escaped again.
  ingresses:
    web:
      annotations: {rewrite-target: /$1}
      rules: [{path: "/files/(.*)", type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/files/a%20b/%c3%a9"}
      expect: {upstream: {target: "/a%20b/%C3%A9"}}
    - request: {url: "http://{host}/files/a%2Fb%40c+d"}
      expect: {upstream: {target: "/a/b@c+d"}}
    - request: {url: "http://{host}/files/what%3F%23100%25?x=%2F"}
      expect: {upstream: {target: "/what%3F%23100%25?x=%2F"}}
    - request: {url: "http://{host}/files//a/./b/../c"}
      expect: {upstream: {target: /a/c}}

- name: rewrite-to-a-url-redirects
  why: An absolute target is the way to redirect and keep the path.
  ingresses:
    web:
      annotations: {rewrite-target: "https://new.example/docs/$1"}
      rules: [{path: "/manual/(.*)", type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/manual/intro?lang=en"}
      expect: {status: 302, backend: none, headers: {Location: "https://new.example/docs/intro?lang=en"}}

- name: rewrite-x-forwarded-prefix
  why: The header may use captures, and is sent only where there is a rewrite.
  ingresses:
    web:
      annotations: {rewrite-target: /$2, x-forwarded-prefix: /t/$1}
      rules: [{path: "/t/([a-z]+)/(.*)", type: ImplementationSpecific}]
    plain:
      annotations: {x-forwarded-prefix: /plain}
      rules: [{path: /plain}]
  steps:
    - request: {url: "http://{host}/t/acme/home", headers: {X-Forwarded-Prefix: /claimed}}
      expect: {upstream: {target: /home, headers: {X-Forwarded-Prefix: /t/acme}}}
    - request: {url: "http://{host}/plain"}
      expect: {upstream: {headers: {X-Forwarded-Prefix: null}}}

- name: rewrite-canary-takes-the-primarys-target
  why: The primary's annotations shape the request, and the canary's are not read.
  backends: {app: {}, canary: {}}
  ingresses:
    web:
      annotations: {rewrite-target: /primary/$1}
      rules: [{path: "/api/(.*)", type: ImplementationSpecific}]
    canary:
      annotations: {canary: "true", canary-weight: "100", rewrite-target: /canary/$1}
      rules: [{path: "/api/(.*)", type: ImplementationSpecific, backend: canary}]
  steps:
    - request: {url: "http://{host}/api/x"}
      expect: {backend: canary, upstream: {target: /primary/x}}

- name: rewrite-upstream-vhost
  why: Only Host changes, and variables name the route's Service.
  ingresses:
    fixed:
      annotations: {upstream-vhost: "inner.example:8080"}
      rules: [{path: /fixed}]
    mesh:
      annotations: {upstream-vhost: "$service_name.$namespace.svc.cluster.local:$service_port"}
      rules: [{path: /mesh}]
  steps:
    - request: {url: "http://{host}/fixed"}
      expect: {upstream: {headers: {Host: "inner.example:8080", X-Forwarded-Host: "{host}"}}}
    - request: {url: "http://{host}/mesh"}
      expect: {upstream: {headers: {Host: "{svc:app}:80"}}}

- name: rewrite-location-of-responses
  why: A Location that starts with proxy-redirect-from has that part replaced; others pass.
  backends:
    app: {status: 302, headers: {Location: "http://inner:8080/login?next=1"}}
    away: {status: 302, headers: {Location: "http://idp.example/login"}}
  ingresses:
    web:
      annotations: {proxy-redirect-from: "http://inner:8080/", proxy-redirect-to: "https://{host}/app/"}
      rules: [{path: /app}, {path: /away, backend: away}]
  steps:
    - request: {url: "http://{host}/app"}
      expect: {status: 302, headers: {Location: "https://{host}/app/login?next=1"}}
    - request: {url: "http://{host}/away"}
      expect: {status: 302, headers: {Location: "http://idp.example/login"}}

- name: rewrite-cookie-domain-and-path
  why: Each cookie is treated by itself.
  backends:
    app:
      headers:
        Set-Cookie: ["a=1; Domain=inner.local; Path=/account; HttpOnly", "b=2; Domain=other.local"]
  ingresses:
    web:
      annotations: {proxy-cookie-domain: "inner.local {host}", proxy-cookie-path: / /app/}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/"}
      expect:
        headers:
          Set-Cookie: ["a=1; Domain={host}; Path=/app/account; HttpOnly", "b=2; Domain=other.local"]
