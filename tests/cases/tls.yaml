# Certificates, the HTTPS redirect and HSTS.

- name: tls-certificate-follows-sni
  why: Each host is served its own certificate, whatever the case of the name.
  secrets: {one: {tls: ["one.{host}"]}, two: {tls: ["two.{host}"]}}
  ingresses:
    web:
      tls: {one: ["one.{host}"], two: ["two.{host}"]}
      rules: [{host: "one.{host}"}, {host: "two.{host}"}]
  steps:
    - request: {url: "https://one.{host}/"}
      expect: {status: 200, backend: app, certificate: one}
    - request: {url: "https://TWO.{host}/"}
      expect: {status: 200, backend: app, certificate: two}

- name: tls-host-is-redirected-to-https
  why: A host with TLS answers plain requests with a 308 that keeps the target and drops the port.
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {site: ["{host}"]}, rules: [{path: /app}]}
  steps:
    - request: {url: "http://{host}/app/a%20b?x=1"}
      expect: {status: 308, backend: none, headers: {Location: "https://{host}/app/a%20b?x=1"}}
    - request: {url: "http://{host}/app", method: POST, body: x, headers: {Host: "{host}:8080"}}
      expect: {status: 308, backend: none, headers: {Location: "https://{host}/app"}}
    - request: {url: "http://{host}/unmatched"}
      expect: {status: 308, headers: {Location: "https://{host}/unmatched"}}
    - request: {url: "http://{host}/app", headers: {X-Forwarded-Proto: https}}
      expect: {status: 308, backend: none}

- name: tls-redirect-is-decided-per-ingress
  why: The certificate belongs to the host, and each Ingress on it may opt out of the redirect.
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    inherits: {rules: [{path: /inherits}]}
    owner: {tls: {site: ["{host}"]}, rules: [{path: /}]}
    open:
      annotations: {ssl-redirect: "false"}
      rules: [{path: /open}]
  steps:
    - request: {url: "http://{host}/inherits"}
      expect: {status: 308, backend: none}
    - request: {url: "http://{host}/open"}
      expect: {status: 200, backend: app, headers: {Strict-Transport-Security: null}}
    - request: {url: "https://{host}/open"}
      expect: {status: 200, backend: app, certificate: site}

- name: tls-acme-challenge-route-is-not-redirected
  why: A solver's Ingress must answer in plain HTTP; the exemption follows the rule's path.
  backends: {app: {}, solver: {}}
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {site: ["{host}"]}, rules: [{path: /}]}
    solver:
      rules: [{path: /.well-known/acme-challenge/token1, type: ImplementationSpecific, backend: solver}]
  steps:
    - request: {url: "http://{host}/.well-known/acme-challenge/token1"}
      expect: {status: 200, backend: solver}
    - request: {url: "http://{host}/.well-known/acme-challenge/token2"}
      expect: {status: 308, backend: none}

- name: tls-every-host-answers-on-https
  why: A host without TLS is served on both ports, with the default certificate and no redirect.
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, backend: app}
    - request: {url: "https://{host}/"}
      expect: {status: 200, backend: app, certificate: none}
    - request: {url: "https://unknown.{host}/"}
      expect: {status: 404, backend: none, certificate: none}

- name: tls-wildcard-certificate
  why: A wildcard serves a wildcard rule, and an exact rule that spec.tls does not list.
  secrets: {wild: {tls: ["*.a.{host}", "*.b.{host}"]}}
  ingresses:
    web:
      tls: {wild: ["*.a.{host}", "*.b.{host}"]}
      rules: [{host: "*.a.{host}"}, {host: "shop.b.{host}"}]
  steps:
    - request: {url: "https://any.a.{host}/"}
      expect: {status: 200, certificate: wild}
    - request: {url: "http://any.a.{host}/x"}
      expect: {status: 308, headers: {Location: "https://any.a.{host}/x"}}
    - request: {url: "https://shop.b.{host}/"}
      expect: {status: 200, certificate: wild}

- name: tls-unusable-secret-gives-default-certificate
  why: A certificate for another name, or a broken Secret, is not served; the routes are.
  secrets:
    wrong: {tls: ["elsewhere.{host}"]}
    broken: {data: {tls.crt: not a certificate, tls.key: not a key}}
  ingresses:
    web:
      tls: {wrong: ["wrong.{host}"], broken: ["broken.{host}"]}
      rules: [{host: "wrong.{host}"}, {host: "broken.{host}"}]
  steps:
    - request: {url: "https://wrong.{host}/"}
      expect: {status: 200, backend: app, certificate: none}
    - request: {url: "https://broken.{host}/"}
      expect: {status: 200, backend: app, certificate: none}
    - request: {url: "http://broken.{host}/x"}
      expect: {status: 308, backend: none}

- name: tls-secret-is-issued-and-renewed
  why: The Secret usually appears after the Ingress, and is replaced every few months.
  ingresses:
    web: {tls: {site: ["{host}"]}, rules: [{path: /}]}
  steps:
    - request: {url: "https://{host}/"}
      expect: {status: 200, backend: app, certificate: none}
    - secrets: {site: {tls: ["{host}"]}}
    - request: {url: "https://{host}/"}
      expect: {status: 200, certificate: site}
    - secrets: {site: {tls: ["{host}", "www.{host}"]}}
    - request: {url: "https://{host}/"}
      expect: {status: 200, certificate: site}

- name: tls-oldest-certificate-wins
  why: Two Ingresses offer a certificate for one host.
  secrets: {older: {tls: ["{host}"]}, newer: {tls: ["{host}"]}}
  ingresses:
    older: {tls: {older: ["{host}"]}, rules: [{path: /a}]}
    newer: {tls: {newer: ["{host}"]}, rules: [{path: /b}]}
  steps:
    - request: {url: "https://{host}/b", repeat: 5}
      expect: {status: 200, certificate: older}

- name: tls-host-header-routes-despite-sni
  why: Browsers reuse a connection for another name, and CDNs send a name of their own as SNI.
  backends: {app: {}, other: {}}
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {site: ["{host}"]}, rules: [{path: /}]}
    other: {rules: [{host: "other.{host}", backend: other}]}
  steps:
    - request: {url: "https://{host}/", headers: {Host: "other.{host}"}}
      expect: {status: 200, backend: other, certificate: site}

- name: tls-hsts-by-default
  why: Every TLS response carries HSTS, in place of the backend's own.
  backends: {app: {headers: {Strict-Transport-Security: max-age=5}}, empty: {pods: 0}}
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {site: ["{host}"]}, rules: [{path: /}, {path: /empty, backend: empty}]}
  steps:
    - request: {url: "https://{host}/"}
      expect: {status: 200, headers: {Strict-Transport-Security: "max-age=31536000; includeSubDomains"}}
    - request: {url: "https://{host}/empty"}
      expect: {status: 503, headers: {Strict-Transport-Security: "max-age=31536000; includeSubDomains"}}
    - request: {url: "http://{host}/x"}
      expect: {status: 308, headers: {Strict-Transport-Security: null}}

- name: tls-offers-http2
  why: HTTP/2 from the client becomes HTTP/1.1 to the backend, with the cookies in one header.
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {site: ["{host}"]}, rules: [{path: /}]}
  steps:
    - request: {url: "https://{host}/a?b=c", http2: true, method: POST, body: hello, headers: {Cookie: [a=1, b=2]}}
      expect:
        status: 200
        version: HTTP/2
        upstream:
          {version: HTTP/1.1, target: "/a?b=c", body: hello, headers: {Host: "{host}", Cookie: ["a=1; b=2"]}}

- name: tls-default-certificate-flag
  why: It serves every name without a certificate; only hosts with spec.tls are redirected.
  flags: ["--default-ssl-certificate={ns}/fallback"]
  secrets: {fallback: {tls: ["*.{host}"]}}
  ingresses:
    listed: {tls: {"": ["listed.{host}"]}, rules: [{host: "listed.{host}"}]}
    plain: {rules: [{host: "plain.{host}"}]}
  steps:
    - request: {url: "https://listed.{host}/"}
      expect: {status: 200, certificate: fallback}
    - request: {url: "http://listed.{host}/x"}
      expect: {status: 308, backend: none}
    - request: {url: "https://plain.{host}/"}
      expect: {status: 200, certificate: fallback}
    - request: {url: "http://plain.{host}/x"}
      expect: {status: 200, backend: app}
    - request: {url: "https://192.0.2.10/"}
      expect: {status: 404, certificate: fallback}
