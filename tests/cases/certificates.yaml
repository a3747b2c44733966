# The finer points of choosing a certificate, of the HTTPS redirect and of HSTS.

- name: certificate-of-the-first-item-that-lists-the-host
  why: That item decides, even where its Secret is missing and a later one would fit.
  secrets: {fits: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {missing: ["{host}"], fits: ["{host}"]}}
  steps:
    - {request: {url: "https://{host}/"}, expect: {status: 200, certificate: none}}

- name: certificate-is-decided-by-the-oldest-ingress-with-any-tls
  why: It decides for all of its rule hosts, even those that it has no certificate for.
  secrets: {other: {tls: ["other.{host}"]}, site: {tls: ["{host}"]}}
  ingresses:
    older: {tls: {other: ["other.{host}"]}, rules: [{path: /a}]}
    younger: {tls: {site: ["{host}"]}, rules: [{path: /b}]}
  steps:
    - {request: {url: "https://{host}/b"}, expect: {status: 200, certificate: none}}

- name: certificate-needs-a-rule-host
  why: A name that appears only in spec.tls gets no certificate and no redirect.
  secrets: {site: {tls: ["{host}", "listed.{host}"]}}
  ingresses:
    web: {tls: {site: ["{host}", "listed.{host}"]}}
  steps:
    - {request: {url: "https://listed.{host}/"}, expect: {status: 404, certificate: none}}
    - {request: {url: "http://listed.{host}/"}, expect: {status: 404}}

- name: certificate-serves-the-aliases-that-it-covers
  why: An alias that it does not cover has no entry, and so is not redirected.
  secrets: {site: {tls: ["{host}", "covered.{host}"]}}
  ingresses:
    web: {annotations: {server-alias: "covered.{host},bare.{host}"}, tls: {site: ["{host}"]}}
  steps:
    - {request: {url: "https://covered.{host}/"}, expect: {status: 200, certificate: site}}
    - {request: {url: "http://covered.{host}/"}, expect: {status: 308}}
    - {request: {url: "https://bare.{host}/"}, expect: {status: 200, certificate: none}}
    - {request: {url: "http://bare.{host}/"}, expect: &app {status: 200, backend: app}}

- name: certificate-of-a-wildcard-host-reaches-hosts-below-it
  why: A host without tls gets the wildcard's certificate, and is redirected.
  secrets: {wild: {tls: ["*.{host}"]}}
  ingresses:
    wild: {tls: {wild: ["*.{host}"]}, rules: [{host: "*.{host}"}]}
    plain: {rules: [{host: "plain.{host}"}]}
  steps:
    - {request: {url: "https://plain.{host}/"}, expect: {status: 200, certificate: wild}}
    - {request: {url: "http://plain.{host}/"}, expect: {status: 308}}

- name: certificate-goes-with-its-secret
  why: Once the Secret is deleted, the default certificate is served.
  secrets: {site: {tls: ["{host}"]}}
  ingresses: {web: {tls: {site: ["{host}"]}}}
  steps:
    - {request: {url: "https://{host}/"}, expect: {certificate: site}}
    - secrets: {site: null}
    - {request: {url: "https://{host}/"}, expect: {status: 200, certificate: none}}

- name: certificate-reject-handshake-for-unknown-names
  why: Only handshakes that would land on the catch-all fail.
  settings: {ssl-reject-handshake: "true"}
  ingresses: {web: {}}
  steps:
    - {request: {url: "https://{host}/"}, expect: *app}
    - {request: {url: "https://unknown.{host}/"}, expect: {closed: true}}
    - {request: {url: "https://192.0.2.10/"}, expect: {closed: true}}

- name: https-redirect-drops-one-final-slash
  why: Only a slash that ends the whole target goes, and preserve-trailing-slash keeps it.
  ingresses:
    web: {annotations: {force-ssl-redirect: "true", ssl-redirect: "false"}}
    kept: {annotations: {force-ssl-redirect: "true", preserve-trailing-slash: "true"}, rules: [{path: /kept}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: {status: 308, headers: {Location: "https://{host}"}}}
    - {request: {url: "http://{host}/a/"}, expect: {headers: {Location: "https://{host}/a"}}}
    - {request: {url: "http://{host}/a/?x=1"}, expect: {headers: {Location: "https://{host}/a/?x=1"}}}
    - {request: {url: "http://{host}/kept/"}, expect: {headers: {Location: "https://{host}/kept/"}}}

- name: https-redirect-follows-its-settings
  why: The status, the exempt rule paths and the default of ssl-redirect are all settings.
  settings: {http-redirect-code: "301", no-tls-redirect-locations: "/open,/also"}
  secrets: {site: {tls: ["{host}"]}}
  ingresses:
    web: {tls: {site: ["{host}"]}}
    forced: {annotations: {force-ssl-redirect: "true"}, rules: [{path: /also/this}]}
  steps:
    - {request: {url: "http://{host}/a"}, expect: {status: 301}}
    - {request: {url: "http://{host}/also/this"}, expect: *app}
    - settings: {ssl-redirect: "false"}
    - {request: {url: "http://{host}/a"}, expect: *app}

- name: https-redirect-comes-after-413-and-before-503
  why: An announced length is checked first, and a redirect needs no working backend.
  backends: {app: {pods: 0}}
  ingresses:
    web: {annotations: {force-ssl-redirect: "true", proxy-body-size: "10"}}
  steps:
    - {request: {url: "http://{host}/", method: POST, body_size: 11}, expect: {status: 413}}
    - {request: {url: "http://{host}/", method: POST, body_size: 10}, expect: {status: 308}}

- name: hsts-follows-its-settings
  why: Each part of the header is a setting, and with hsts off the backend's own passes.
  settings: {hsts-max-age: "600", hsts-include-subdomains: "false", hsts-preload: "true"}
  backends: {app: {headers: {Strict-Transport-Security: max-age=5}}}
  ingresses: {web: {}}
  steps:
    - {request: {url: "https://{host}/"}, expect: {headers: {Strict-Transport-Security: "max-age=600; preload"}}}
    - settings: {hsts: "false"}
    - {request: {url: "https://{host}/"}, expect: {headers: {Strict-Transport-Security: max-age=5}}}
