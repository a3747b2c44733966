# Merging Ingresses on one host, and the requests that no rule matches.

- name: fallback-belongs-to-the-oldest-ingress
  why: The default backend of a younger Ingress is unused until the older one goes.
  backends: {app: {}, rest: {}}
  ingresses:
    older: {rules: [{path: /a}]}
    younger: {default: rest, rules: [{path: /b}]}
  steps:
    - {request: {url: "http://{host}/else"}, expect: &unknown {status: 404, backend: none}}
    - ingresses: {older: null}
    - {request: {url: "http://{host}/else"}, expect: &rest {status: 200, backend: rest}}

- name: fallback-is-claimed-by-a-rule-without-paths
  why: Naming the host is enough.
  backends: {rest: {}}
  objects:
    - apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {name: web}
      spec:
        ingressClassName: "{class}"
        defaultBackend: {service: {name: rest, port: {number: 80}}}
        rules: [{host: "{host}"}]
  steps:
    - {request: {url: "http://{host}/else"}, expect: *rest}
    - {request: {url: "http://unknown.{host}/"}, expect: *unknown}

- name: fallback-carries-the-annotations-of-its-ingress
  why: Unmatched paths get the oldest Ingress's treatment, and a younger one's routes do not.
  ingresses:
    older: {annotations: {force-ssl-redirect: "true"}, rules: [{path: /a}]}
    younger: {rules: [{path: /b}]}
  steps:
    - {request: {url: "http://{host}/else"}, expect: {status: 308}}
    - {request: {url: "http://{host}/b"}, expect: &app {status: 200, backend: app}}

- name: fallback-of-the-catch-all-is-not-redirected
  why: It is the oldest Ingress without rules, with all its annotations but rewrites and redirects.
  backends: {rest: {}, younger: {}}
  ingresses:
    rest: {default: rest, annotations: {force-ssl-redirect: "true", proxy-body-size: "10"}}
    younger: {default: younger}
  steps:
    - {request: {url: "http://{host}/"}, expect: *rest}
    - {request: {url: "http://{host}/", method: POST, body_size: 11}, expect: {status: 413}}

- name: fallback-global-default-without-endpoints-is-a-404-page
  why: The built-in page, titled with its status, stands in while that Service has no pods.
  flags: ["--default-backend-service={ns}/rest"]
  backends: {rest: {pods: 0}}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 404, headers: {Content-Type: {regex: ^text/html}}, body: {regex: "<title>404 Not Found</title>"}}
    - backends: {rest: {}}
    - {request: {url: "http://{host}/"}, expect: *rest}

- name: merging-crosses-namespaces-and-services-do-not
  why: Another namespace may add paths to a host, and reaches only its own Services.
  ingresses: {web: {}}
  objects:
    - apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {name: web, namespace: "{ns}-other"}
      spec:
        ingressClassName: "{class}"
        rules:
          - host: "{host}"
            http: {paths: [{path: /other, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}]}
  steps:
    - {request: {url: "http://{host}/"}, expect: *app}
    - {request: {url: "http://{host}/other"}, expect: {status: 503, backend: none}}

- name: merging-skips-resource-backends
  why: Such a path is left out, and the rest of its Ingress is served.
  objects:
    - apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {name: web}
      spec:
        ingressClassName: "{class}"
        rules:
          - host: "{host}"
            http:
              paths:
                - {path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}
                - {path: /icons, pathType: Prefix, backend: {resource: {apiGroup: example.test, kind: Bucket, name: icons}}}
  steps:
    - {request: {url: "http://{host}/icons/a.png"}, expect: *app}
