# Canary Ingresses.

- name: canary-weight-splits-traffic
  why: The weight is a percentage, drawn for each request.
  backends: {app: {}, canary: {}}
  ingresses:
    web: {rules: [{path: /}]}
    canary:
      annotations: {canary: "true", canary-weight: "30"}
      rules: [{backend: canary}]
  steps:
    - request: {url: "http://{host}/", repeat: 400}
      expect: {status: 200, share: {canary: [0.18, 0.42]}}

- name: canary-rollout-from-0-to-100
  why: Rollout tools change only the weight, and delete the canary at the end.
  backends: {app: {}, canary: {}}
  ingresses:
    web: {rules: [{path: /}]}
    canary:
      annotations: {canary: "true", canary-weight: "0"}
      rules: [{backend: canary}]
  steps:
    - request: {url: "http://{host}/", repeat: 50}
      expect: {status: 200, backend: app}
    - ingresses:
        canary:
          annotations: {canary: "true", canary-weight: "100"}
          rules: [{backend: canary}]
    - request: {url: "http://{host}/", repeat: 50}
      expect: {status: 200, backend: canary}
    - ingresses: {canary: null}
    - request: {url: "http://{host}/", repeat: 20}
      expect: {status: 200, backend: app}

- name: canary-weight-total
  why: The total replaces 100 as the denominator.
  backends: {app: {}, canary: {}}
  ingresses:
    web: {rules: [{path: /}]}
    canary:
      annotations: {canary: "true", canary-weight: "200", canary-weight-total: "1000"}
      rules: [{backend: canary}]
  steps:
    - request: {url: "http://{host}/", repeat: 300}
      expect: {status: 200, share: {canary: [0.08, 0.33]}}

- name: canary-by-header
  why: Only the exact word always selects the canary.
  backends: {app: {}, canary: {}}
  ingresses:
    web: {rules: [{path: /}]}
    canary:
      annotations: {canary: "true", canary-by-header: X-Canary}
      rules: [{backend: canary}]
  steps:
    - request: {url: "http://{host}/", headers: {x-canary: always}}
      expect: {status: 200, backend: canary}
    - request: {url: "http://{host}/", headers: {X-Canary: Always}}
      expect: {status: 200, backend: app}
    - request: {url: "http://{host}/"}
      expect: {status: 200, backend: app}

- name: canary-by-header-value
  why: A value must be equal, and takes the meaning from always and from a pattern.
  backends: {app: {}, canary: {}}
  ingresses:
    web: {rules: [{path: /}]}
    canary:
      annotations:
        canary: "true"
        canary-by-header: X-Version
        canary-by-header-value: v2
        canary-by-header-pattern: "^v.*"
      rules: [{backend: canary}]
  steps:
    - request: {url: "http://{host}/", headers: {X-Version: v2}}
      expect: {backend: canary}
    - request: {url: "http://{host}/", headers: {X-Version: v21}}
      expect: {backend: app}
    - request: {url: "http://{host}/", headers: {X-Version: always}}
      expect: {backend: app}

- name: canary-by-header-pattern
  why: A pattern is not anchored and is case-sensitive.
  backends: {app: {}, canary: {}}
  ingresses:
    web: {rules: [{path: /}]}
    canary:
      annotations: {canary: "true", canary-by-header: User-Agent, canary-by-header-pattern: "Android|iPhone"}
      rules: [{backend: canary}]
  steps:
    - request: {url: "http://{host}/", headers: {User-Agent: "Mozilla/5.0 (iPhone; CPU)"}}
      expect: {backend: canary}
    - request: {url: "http://{host}/", headers: {User-Agent: android}}
      expect: {backend: app}

- name: canary-by-cookie
  why: The named cookie selects the canary with the value always.
  backends: {app: {}, canary: {}}
  ingresses:
    web: {rules: [{path: /}]}
    canary:
      annotations: {canary: "true", canary-by-cookie: beta}
      rules: [{backend: canary}]
  steps:
    - request: {url: "http://{host}/", headers: {Cookie: "a=1; beta=always; z=2"}}
      expect: {backend: canary}
    - request: {url: "http://{host}/", headers: {Cookie: "beta=yes"}}
      expect: {backend: app}
    - request: {url: "http://{host}/", headers: {Cookie: "not-beta=always"}}
      expect: {backend: app}

- name: canary-header-then-cookie-then-weight
  why: The first rule that decides wins, and a value without meaning passes to the next.
  backends: {app: {}, canary: {}}
  ingresses:
    web: {rules: [{path: /}]}
    canary:
      annotations: {canary: "true", canary-by-header: X-Canary, canary-by-cookie: beta, canary-weight: "100"}
      rules: [{backend: canary}]
  steps:
    - request: {url: "http://{host}/", headers: {X-Canary: never, Cookie: beta=always}}
      expect: {backend: app}
    - request: {url: "http://{host}/", headers: {X-Canary: always, Cookie: beta=never}}
      expect: {backend: canary}
    - request: {url: "http://{host}/", headers: {X-Canary: maybe, Cookie: beta=never}}
      expect: {backend: app}
    - request: {url: "http://{host}/", headers: {X-Canary: maybe, Cookie: beta=maybe}}
      expect: {backend: canary}

- name: canary-needs-a-primary
  why: A canary serves nothing alone, and attaches to a primary that arrives later.
  backends: {app: {}, canary: {}}
  ingresses:
    canary:
      annotations: {canary: "true", canary-by-header: X-Canary}
      rules: [{backend: canary}]
  steps:
    - request: {url: "http://{host}/", headers: {X-Canary: always}}
      expect: {status: 404, backend: none}
    - ingresses:
        web: {rules: [{path: /}]}
    - request: {url: "http://{host}/", headers: {X-Canary: always}}
      expect: {status: 200, backend: canary}
    - request: {url: "http://{host}/"}
      expect: {status: 200, backend: app}

- name: canary-without-endpoints-gets-nothing
  why: While the canary has no pods, the primary takes its share.
  backends: {app: {}, canary: {pods: 0}}
  ingresses:
    web: {rules: [{path: /}]}
    canary:
      annotations: {canary: "true", canary-weight: "100", canary-by-header: X-Canary}
      rules: [{backend: canary}]
  steps:
    - request: {url: "http://{host}/", headers: {X-Canary: always}, repeat: 10}
      expect: {status: 200, backend: app}

- name: canary-follows-the-primary-backend
  why: Every route to the primary's Service is split, and no route to another Service.
  backends: {app: {}, other: {}, canary: {}}
  ingresses:
    web: {rules: [{path: /a}, {path: /b}, {path: /c, backend: other}]}
    canary:
      annotations: {canary: "true", canary-weight: "100"}
      rules: [{path: /a, backend: canary}]
  steps:
    - request: {url: "http://{host}/a"}
      expect: {backend: canary}
    - request: {url: "http://{host}/b"}
      expect: {backend: canary}
    - request: {url: "http://{host}/c"}
      expect: {backend: other}

- name: canary-uses-the-primarys-tls-and-redirect
  why: The canary's own certificate and ssl-redirect are not read.
  backends: {app: {}, canary: {}}
  secrets: {site: {tls: ["{host}"]}, unused: {tls: ["{host}"]}}
  ingresses:
    canary:
      annotations: {canary: "true", canary-weight: "100", ssl-redirect: "false"}
      tls: {unused: ["{host}"]}
      rules: [{backend: canary}]
    web: {tls: {site: ["{host}"]}, rules: [{path: /}]}
  steps:
    - request: {url: "https://{host}/x"}
      expect: {status: 200, backend: canary, certificate: site}
    - request: {url: "http://{host}/x"}
      expect: {status: 308, backend: none}

- name: canary-annotations-need-the-switch
  why: Without canary set to true the Ingress is an ordinary one, and loses the path to the older.
  backends: {app: {}, canary: {}}
  ingresses:
    web: {rules: [{path: /}]}
    canary:
      annotations: {canary: "false", canary-weight: "100"}
      rules: [{backend: canary}, {path: /own, backend: canary}]
  steps:
    - request: {url: "http://{host}/", repeat: 10}
      expect: {backend: app}
    - request: {url: "http://{host}/own"}
      expect: {backend: canary}
