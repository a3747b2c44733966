# Redirects that the proxy makes itself.

- name: redirect-forced-without-certificate
  why: force-ssl-redirect needs no spec.tls, and wins over ssl-redirect.
  ingresses:
    web:
      annotations: {force-ssl-redirect: "true", ssl-redirect: "false"}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/a?b=c"}
      expect: {status: 308, backend: none, headers: {Location: "https://{host}/a?b=c"}}
    - request: {url: "https://{host}/a"}
      expect: {status: 200, backend: app}

- name: redirect-forced-behind-a-balancer
  why: With forwarded headers, only what came to the balancer in plain HTTP is redirected.
  settings: {use-forwarded-headers: "true"}
  ingresses:
    web:
      annotations: {force-ssl-redirect: "true"}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/a", headers: {X-Forwarded-Proto: https}}
      expect: {status: 200, backend: app}
    - request: {url: "http://{host}/a", headers: {X-Forwarded-Proto: http, X-Forwarded-Host: "public.example:80"}}
      expect: {status: 308, headers: {Location: "https://public.example/a"}}

- name: redirect-to-https-drops-the-final-slash
  why: One final slash is dropped unless preserve-trailing-slash is on.
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {site: ["{host}"]}, rules: [{path: /}]}
    kept:
      annotations: {preserve-trailing-slash: "true"}
      rules: [{path: /kept}]
  steps:
    - request: {url: "http://{host}/docs/"}
      expect: {status: 308, headers: {Location: "https://{host}/docs"}}
    - request: {url: "http://{host}/docs/?x=1"}
      expect: {status: 308, headers: {Location: "https://{host}/docs/?x=1"}}
    - request: {url: "http://{host}/kept/"}
      expect: {status: 308, headers: {Location: "https://{host}/kept/"}}

- name: redirect-permanent
  why: The Location is the value alone, and the backend need not exist.
  ingresses:
    web:
      annotations: {permanent-redirect: "https://new.example/start?from=old"}
      rules: [{backend: missing}]
  steps:
    - request: {url: "http://{host}/a/b?x=1"}
      expect: {status: 301, backend: none, headers: {Location: "https://new.example/start?from=old"}}

- name: redirect-codes
  why: A code outside the allowed range falls back, and temporal wins over permanent.
  ingresses:
    web: {rules: [{path: /}]}
    permanent:
      annotations: {permanent-redirect: "https://p.example/", permanent-redirect-code: "308"}
      rules: [{path: /permanent}]
    odd:
      annotations: {permanent-redirect: "https://p.example/", permanent-redirect-code: "200"}
      rules: [{path: /odd}]
    both:
      annotations: {permanent-redirect: "https://p.example/", temporal-redirect: "https://t.example/"}
      rules: [{path: /both}]
    temporal:
      annotations: {temporal-redirect: "https://t.example/", temporal-redirect-code: "307"}
      rules: [{path: /temporal}]
  steps:
    - request: {url: "http://{host}/permanent"}
      expect: {status: 308, headers: {Location: "https://p.example/"}}
    - request: {url: "http://{host}/odd"}
      expect: {status: 301, headers: {Location: "https://p.example/"}}
    - request: {url: "http://{host}/both"}
      expect: {status: 302, headers: {Location: "https://t.example/"}}
    - request: {url: "http://{host}/temporal"}
      expect: {status: 307, headers: {Location: "https://t.example/"}}
    - request: {url: "http://{host}/else"}
      expect: {status: 200, backend: app}

- name: redirect-comes-first-and-covers-the-fallback
  why: It precedes the HTTPS redirect, and the oldest Ingress's redirect takes unmatched paths too.
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    web:
      annotations: {permanent-redirect: "https://new.example/"}
      tls: {site: ["{host}"]}
      rules: [{path: /old}]
  steps:
    - request: {url: "http://{host}/old"}
      expect: {status: 301, headers: {Location: "https://new.example/"}}
    - request: {url: "https://{host}/unmatched"}
      expect: {status: 301, headers: {Location: "https://new.example/"}}

- name: redirect-with-request-uri
  why: With validation off, a redirect can carry the path and query along.
  flags: [--enable-annotation-validation=false]
  ingresses:
    web:
      annotations: {permanent-redirect: "https://new.example$request_uri"}
      rules: [{path: /}]
  steps:
    - request: {url: "http://{host}/a%20b/?x=1"}
      expect: {status: 301, headers: {Location: "https://new.example/a%20b/?x=1"}}

- name: redirect-app-root
  why: Only / is redirected, without its query, whichever Ingress of the host asks for it.
  ingresses:
    web: {rules: [{path: /}]}
    console:
      annotations: {app-root: /console/home}
      rules: [{path: /console}]
  steps:
    - request: {url: "http://{host}/?x=1"}
      expect: {status: 302, backend: none, headers: {Location: "http://{host}/console/home"}}
    - request: {url: "https://{host}/", headers: {Host: "{host}:8443"}}
      expect: {status: 302, headers: {Location: "https://{host}:8443/console/home"}}
    - request: {url: "http://{host}/index.html"}
      expect: {status: 200, backend: app}

- name: redirect-from-www
  why: The www twin keeps the scheme and target, and gets the certificate that covers it.
  secrets: {site: {tls: ["{host}", "www.{host}"]}}
  ingresses:
    web:
      annotations: {from-to-www-redirect: "true"}
      tls: {site: ["{host}", "www.{host}"]}
      rules: [{path: /}]
  steps:
    - request: {url: "https://www.{host}/a?b=c"}
      expect:
        status: 308
        certificate: site
        headers: {Location: {regex: '^https://{host}(:443)?/a\?b=c$'}}
    - request: {url: "http://www.{host}/a"}
      expect: {status: 308, headers: {Location: {regex: "^http://{host}(:80)?/a$"}}}
    - request: {url: "https://{host}/a"}
      expect: {status: 200, backend: app}

- name: redirect-to-www-unless-the-twin-is-a-host
  why: A www host claims its bare name, but never one that a rule has.
  backends: {app: {}, bare: {}}
  ingresses:
    web:
      annotations: {from-to-www-redirect: "true"}
      rules: [{host: "www.a.{host}"}, {host: "www.b.{host}"}]
    bare: {rules: [{host: "b.{host}", backend: bare}]}
  steps:
    - request: {url: "http://a.{host}/x"}
      expect: {status: 308, headers: {Location: {regex: "^http://www.a.{host}(:80)?/x$"}}}
    - request: {url: "http://b.{host}/x"}
      expect: {status: 200, backend: bare}

- name: redirect-relative
  why: relative-redirects leaves the scheme and host out of the controller's own Location.
  ingresses:
    web:
      annotations: {relative-redirects: "true"}
      rules: [{path: /docs/}]
  steps:
    - request: {url: "http://{host}/docs?x=1"}
      expect: {status: 301, headers: {Location: "/docs/?x=1"}}
