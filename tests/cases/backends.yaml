# Services, endpoints and fallbacks.

- name: backend-pods-share-the-traffic
  why: Requests go straight to the pods, and to all of them.
  backends: {app: {pods: 3}}
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/", repeat: 60}
      expect: {status: 200, pods: 3, upstream: {via: pod}}

- name: backend-port-by-name-number-or-target
  why: The Ingress may give the Service port's name, its number, or its targetPort.
  backends: {app: {port: 3000}}
  ingresses:
    web:
      rules:
        - {path: /name, port: http}
        - {path: /number, port: 3000}
        - {path: /target, port: 8080}
        - {path: /wrong, port: 81}
  steps:
    - request: {url: "http://{host}/name"}
      expect: {status: 200, backend: app}
    - request: {url: "http://{host}/number"}
      expect: {status: 200, backend: app}
    - request: {url: "http://{host}/target"}
      expect: {status: 200, backend: app}
    - request: {url: "http://{host}/wrong"}
      expect: {status: 503, backend: none}

- name: backend-without-endpoints-is-503
  why: An empty or missing Service keeps its route, and harms no other.
  backends: {app: {}, empty: {pods: 0}}
  ingresses:
    web: {rules: [{path: /}, {path: /empty, backend: empty}, {path: /missing, backend: missing}]}
  steps:
    - request: {url: "http://{host}/empty"}
      expect: {status: 503, backend: none}
    - request: {url: "http://{host}/missing"}
      expect: {status: 503, backend: none}
    - request: {url: "http://{host}/"}
      expect: {status: 200, backend: app}

- name: backend-follows-scaling
  why: Added pods get traffic, and removed pods get none although they still answer.
  backends: {app: {pods: 0}}
  ingresses:
    web: {rules: [{path: /}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 503, backend: none}
    - backends: {app: {pods: 3}}
    - request: {url: "http://{host}/", repeat: 60}
      expect: {status: 200, pods: 3}
    - backends: {app: {pods: 1}}
    - request: {url: "http://{host}/", repeat: 30}
      expect: {status: 200, pods: 1}
    - backends: {app: {pods: 0}}
    - request: {url: "http://{host}/"}
      expect: {status: 503, backend: none}

- name: backend-service-arrives-late
  why: An Ingress may be applied before its Service, and outlive it.
  ingresses:
    web: {rules: [{backend: late}]}
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 503, backend: none}
    - backends: {late: {}}
    - request: {url: "http://{host}/"}
      expect: {status: 200, backend: late}
    - backends: {late: null}
    - request: {url: "http://{host}/"}
      expect: {status: 503, backend: none}

- name: backend-only-ready-endpoints-count
  why: >-
    An endpoint that is not ready is never tried (503), even while it is serving; one without
    conditions is (502, since nothing listens there).
  backends: {draining: {pods: 0}, bare: {pods: 0}}
  objects:
    - apiVersion: discovery.k8s.io/v1
      kind: EndpointSlice
      metadata: {name: draining-2, labels: {kubernetes.io/service-name: draining}}
      addressType: IPv4
      ports: [{name: http, port: 1}]
      endpoints:
        - {addresses: [10.244.199.1], conditions: {ready: false, serving: true, terminating: true}}
    - apiVersion: discovery.k8s.io/v1
      kind: EndpointSlice
      metadata: {name: bare-2, labels: {kubernetes.io/service-name: bare}}
      addressType: IPv4
      ports: [{name: http, port: 1}]
      endpoints: [{addresses: [10.244.199.2]}]
  ingresses:
    web: {rules: [{path: /draining, backend: draining}, {path: /bare, backend: bare}]}
  steps:
    - request: {url: "http://{host}/draining"}
      expect: {status: 503, backend: none}
    - request: {url: "http://{host}/bare"}
      expect: {status: 502, backend: none}

- name: backend-refusing-pod-is-passed-over
  why: By default a refused connection is retried on another pod; with none left the answer is 502.
  backends: {app: {pods: 2, dead: 1}, down: {pods: 2, dead: 2}}
  ingresses:
    web: {rules: [{path: /}, {path: /down, backend: down}]}
  steps:
    - request: {url: "http://{host}/", repeat: 20}
      expect: {status: 200, pods: 1}
    - request: {url: "http://{host}/down"}
      expect: {status: 502, backend: none}

- name: backend-external-name
  why: The name is resolved, the port is the Ingress's, and Host stays the client's.
  needs_cluster: names are resolved through DNS
  objects:
    - apiVersion: v1
      kind: Service
      metadata: {name: outside}
      spec: {type: ExternalName, externalName: "{svc:app}"}
    - apiVersion: v1
      kind: Service
      metadata: {name: nowhere}
      spec: {type: ExternalName, externalName: "{svc:absent}"}
  ingresses:
    web: {rules: [{path: /, backend: outside}, {path: /nowhere, backend: nowhere}]}
  steps:
    - request: {url: "http://{host}/x"}
      expect: {status: 200, backend: app, upstream: {target: /x, headers: {Host: "{host}"}}}
    - request: {url: "http://{host}/nowhere"}
      expect: {status: 503, backend: none}

- name: backend-service-upstream-uses-cluster-ip
  why: Service meshes need the connection to go to the Service, not to a pod.
  backends: {app: {port: 18080}}
  ingresses:
    web:
      annotations: {service-upstream: "true"}
      rules: [{path: /}, {path: /named, port: http}]
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 200, upstream: {via: service}}
    - request: {url: "http://{host}/named"}
      expect: {status: 200, upstream: {via: service}}

- name: backend-default-of-an-ingress-with-rules
  why: It takes the unmatched paths of its own hosts, and no other host.
  backends: {app: {}, rest: {}, empty: {pods: 0}}
  ingresses:
    web: {default: rest, rules: [{path: /app}, {path: /empty, backend: empty}]}
  steps:
    - request: {url: "http://{host}/app"}
      expect: {status: 200, backend: app}
    - request: {url: "http://{host}/else?x=1"}
      expect: {status: 200, backend: rest, upstream: {target: "/else?x=1"}}
    - request: {url: "http://{host}/empty"}
      expect: {status: 503, backend: none}
    - request: {url: "http://unknown.{host}/"}
      expect: {status: 404, backend: none}

- name: backend-default-of-an-ingress-without-rules
  why: It takes unknown hosts, and not the unmatched paths of known ones.
  backends: {app: {}, rest: {}}
  ingresses:
    rest: {default: rest}
    web: {rules: [{path: /app}]}
  steps:
    - request: {url: "http://unknown.{host}/a/b", method: POST, body: hello}
      expect: {status: 200, backend: rest, upstream: {method: POST, target: /a/b, body: hello}}
    - request: {url: "http://{host}/else"}
      expect: {status: 404, backend: none}

- name: backend-global-default
  why: --default-backend-service replaces the built-in 404, and not the 503.
  flags: ["--default-backend-service={ns}/rest"]
  backends: {app: {}, rest: {status: 404, body: "not here"}, empty: {pods: 0}}
  ingresses:
    web: {rules: [{path: /app}, {path: /empty, backend: empty}]}
  steps:
    - request: {url: "http://unknown.{host}/a"}
      expect: {status: 404, backend: rest, body: "not here"}
    - request: {url: "http://{host}/else"}
      expect: {status: 404, backend: rest, upstream: {target: /else}}
    - request: {url: "http://{host}/empty"}
      expect: {status: 503, backend: none}
