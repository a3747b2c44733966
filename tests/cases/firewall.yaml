- name: firewall-inspects-every-kind-of-body
  why: The recommended settings select a parser by the body's type, and refuse what it cannot parse.
  settings: &snippets {allow-snippet-annotations: "true", annotations-risk-level: Critical}
  ingresses:
    web:
      annotations:
        enable-modsecurity: "true"
        modsecurity-snippet: |
          Include /etc/nginx/modsecurity/modsecurity.conf
          SecRuleEngine On
          SecRule ARGS|FILES|XML:/* "@streq bad" "id:1,phase:2,t:lowercase,deny,status:406"
  steps:
    - request: {url: "http://{host}/?a=good"}
      expect: {status: 200, backend: app}
    - request: {url: "http://{host}/?a=%42ad"}
      expect: {status: 406, backend: none}
    - request: {url: "http://{host}/", method: POST, headers: {Content-Type: application/x-www-form-urlencoded}, body: a=bad}
      expect: {status: 406}
    - request: {url: "http://{host}/", method: POST, headers: {Content-Type: application/json}, body: '{"a": ["\u0062ad"]}', chunked: true}
      expect: {status: 406}
    - request: {url: "http://{host}/", method: POST, headers: {Content-Type: text/xml}, body: "<a>b<b/>ad</a>"}
      expect: {status: 406}
    - request:
        url: "http://{host}/"
        method: POST
        headers: {Content-Type: multipart/form-data; boundary=b}
        body: "--b\r\nContent-Disposition: form-data; name=f; filename=bad\r\n\r\nx\r\n--b--\r\n"
      expect: {status: 406}
    - request: {url: "http://{host}/", method: POST, headers: {Content-Type: application/json}, body: '{"a":'}
      expect: {status: 400}
    - request: {url: "http://{host}/", method: POST, headers: {Content-Type: application/json}, body: '{"a": 1}'}
      expect: {status: 200, upstream: {body: '{"a": 1}'}}

- name: firewall-of-the-settings-covers-every-route-that-does-not-opt-out
  why: An Ingress's snippet comes first, so its engine and its exclusions win over the settings'.
  settings:
    allow-snippet-annotations: "true"
    annotations-risk-level: Critical
    enable-modsecurity: "true"
    modsecurity-snippet: |
      SecRuleEngine On
      SecRule ARGS "@streq bad" "id:1,phase:1,deny"
  ingresses:
    web: {rules: [{path: /web}]}
    opted-out: {annotations: {enable-modsecurity: "false"}, rules: [{path: /out}]}
    detecting: {annotations: {modsecurity-snippet: SecRuleEngine DetectionOnly}, rules: [{path: /detect}]}
    excluding: {annotations: {modsecurity-snippet: "SecRuleUpdateTargetById 1 !ARGS:a"}, rules: [{path: /exclude}]}
  steps:
    - request: {url: "http://{host}/web?a=bad"}
      expect: {status: 403}
    - request: {url: "http://{host}/unclaimed?a=bad"}
      expect: {status: 403}
    - request: {url: "http://{host}/out?a=bad"}
      expect: {status: 200}
    - request: {url: "http://{host}/detect?a=bad"}
      expect: {status: 200}
    - request: {url: "http://{host}/exclude?a=bad"}
      expect: {status: 200}
    - request: {url: "http://{host}/exclude?b=bad"}
      expect: {status: 403}

- name: firewall-of-the-settings-is-not-lost-with-a-rejected-ingress
  why: Its paths would fall to a wider route, which may opt out. A firewall that only detects is no guard.
  settings: {enable-modsecurity: "true", modsecurity-snippet: SecRuleEngine On}
  ingresses:
    open: {annotations: {enable-modsecurity: "false"}}
    rejected: {rules: [{path: /admin}, {path: no-slash}]}
  steps:
    - {request: {url: "http://{host}/admin"}, expect: {status: 503}}
    - {request: {url: "http://{host}/other"}, expect: {status: 200}}
    - settings: {enable-modsecurity: "true"}
    - {request: {url: "http://{host}/admin"}, expect: {status: 200}}

- name: firewall-runs-before-redirects-and-passwords
  why: In nginx, phase 1 comes before the rewrite directives, and phase 2 before the access checks.
  settings: *snippets
  secrets: {users: {data: {auth: "ada:{PLAIN}secret"}}}
  ingresses:
    web:
      annotations:
        auth-type: basic
        auth-secret: users
        enable-modsecurity: "true"
        modsecurity-snippet: &two-phases |
          SecRuleEngine On
          SecRule ARGS:early "@unconditionalMatch" "id:1,phase:1,deny"
          SecRule ARGS:late "@unconditionalMatch" "id:2,phase:2,redirect:/sorry"
    moved:
      annotations: {permanent-redirect: "https://example.com/", enable-modsecurity: "true", modsecurity-snippet: *two-phases}
      rules: [{path: /moved}]
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 401}
    - request: {url: "http://{host}/?late"}
      expect: {status: 302, headers: {Location: /sorry}}
    - request: {url: "http://{host}/moved?early"}
      expect: {status: 403}

- name: firewall-answers-in-place-of-a-response-that-leaks
  why: The response is held until phase 4 has run.
  settings: *snippets
  backends:
    app: {headers: {Content-Type: text/html}, body: Stack trace}
    fine: {headers: {Content-Type: text/html}, body_size: 700000}
  ingresses:
    web:
      annotations:
        enable-modsecurity: "true"
        modsecurity-snippet: |
          Include /etc/nginx/modsecurity/modsecurity.conf
          SecRuleEngine On
          SecRule RESPONSE_BODY "@pm trace" "id:1,phase:4,deny"
      rules: [{}, {path: /fine, backend: fine}]
  steps:
    - request: {url: "http://{host}/"}
      expect: {status: 403}
    - request: {url: "http://{host}/fine"}
      expect: {status: 200, body_size: 700000}
    - request: {url: "http://{host}/fine", method: HEAD}
      expect: {status: 200, headers: {Content-Length: "700000"}}

- name: firewall-lets-a-websocket-through
  why: Only the handshake is inspected.
  settings: {enable-modsecurity: "true", modsecurity-snippet: "SecRuleEngine On\nSecResponseBodyAccess On\nSecRule RESPONSE_BODY . id:1,phase:4,deny"}
  backends: {app: {protocol: websocket}}
  ingresses: {web: {}}
  steps:
    - request: {url: "http://{host}/", websocket: hello}
      expect: {status: 101}

- name: firewall-that-cannot-be-run-closes-only-routes-that-it-would-block
  why: Without the rule files, or with a rule that is not supported, a route must not be left open.
  flags: [--owasp-crs-directory=/nonexistent]
  settings: *snippets
  ingresses:
    no-files:
      annotations: {enable-modsecurity: "true", enable-owasp-core-rules: "true", modsecurity-snippet: SecRuleEngine On}
      rules: [{path: /no-files}]
    outside:
      annotations: {enable-modsecurity: "true", modsecurity-snippet: "SecRuleEngine On\nInclude /etc/passwd"}
      rules: [{path: /outside}]
    detecting:
      annotations: {enable-modsecurity: "true", enable-owasp-core-rules: "true"}
      rules: [{path: /detect}]
    switched-off:
      annotations: {modsecurity-snippet: "SecRuleEngine On\nInclude /etc/passwd"}
      rules: [{path: /off}]
  steps:
    - request: {url: "http://{host}/no-files"}
      expect: {status: 503}
    - request: {url: "http://{host}/outside"}
      expect: {status: 503}
    - request: {url: "http://{host}/detect"}
      expect: {status: 200}
    - request: {url: "http://{host}/off"}
      expect: {status: 200}
    - settings: {allow-snippet-annotations: "true", annotations-risk-level: Critical, ignore-modsecurity: "true"}
    - request: {url: "http://{host}/outside"}
      expect: {status: 200}

- name: firewall-is-not-lost-to-a-spelling-or-a-missing-file
  why: A route that opts out takes no lookalike path, and a file that cannot be read may turn the engine on.
  settings:
    allow-snippet-annotations: "true"
    annotations-risk-level: Critical
    enable-modsecurity: "true"
    modsecurity-snippet: |
      SecRuleEngine On
      SecRule ARGS "@streq bad" "id:1,phase:1,deny"
  ingresses:
    admin: {rules: [{path: /admin}]}
    open: {annotations: {enable-modsecurity: "false"}, rules: [{path: /}]}
    misspelt: {annotations: {enable-modsecurty: "true"}, rules: [{path: /misspelt}]}
    missing:
      annotations:
        enable-modsecurity: "true"
        modsecurity-snippet: |
          Include /etc/nginx/modsecurity/modsecurity.conf
          Include /etc/nginx/custom/block.conf
      rules: [{path: /missing}]
  steps:
    - {request: {url: "http://{host}/other?a=bad"}, expect: {status: 200}}
    - {request: {url: "http://{host}/ADMIN?a=bad"}, expect: {status: 403}}
    - {request: {url: "http://{host}/misspelt"}, expect: {status: 503}}
    - {request: {url: "http://{host}/missing"}, expect: {status: 503}}
