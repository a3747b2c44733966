# The finer points of rewrite-target and x-forwarded-prefix.

- name: rewriting-with-a-lookahead
  why: What the lookahead excludes goes to a shorter path, and is not rewritten.
  backends: {app: {}, other: {}}
  ingresses:
    other: {rules: [{backend: other}]}
    web:
      annotations: {rewrite-target: /site/$1}
      rules: [{path: "/(?!admin)(.*)", type: ImplementationSpecific}]
  steps:
    - {request: {url: "http://{host}/news"}, expect: {backend: app, upstream: {target: /site/news}}}
    - {request: {url: "http://{host}/Admin/x"}, expect: {backend: other, upstream: {target: /Admin/x}}}

- name: rewriting-leaves-absent-groups-and-a-lone-question-mark-out
  why: A group that took no part, or does not exist, is empty; so is a query that is only its mark.
  ingresses:
    web:
      annotations: {rewrite-target: /to$1$2$9}
      rules: [{path: "/from(/a)?(/b)?", type: ImplementationSpecific}]
  steps:
    - {request: {url: "http://{host}/from/b"}, expect: {upstream: {target: /to/b}}}
    - {request: {url: "http://{host}/from/a?"}, expect: {upstream: {target: /to/a}}}

- name: rewriting-escapes-exactly-what-nginx-escapes
  why: Punctuation arrives decoded; controls, high bytes and delimiters arrive in upper-case hex.
  ingresses:
    web:
      annotations: {rewrite-target: /$1}
      rules: [{path: "/f/([^Z]*)", type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/f/%21%24%26%27%28%29%2a%2b%2c%3a%3b%3d%5b%5d%7e"}
      expect: {upstream: {target: "/!$&'()*+,:;=[]~"}}
    - request: {url: "http://{host}/f/%22%3c%3e%5c%5e%60%7b%7c%7d%7f%ff"}
      expect: {upstream: {target: "/%22%3C%3E%5C%5E%60%7B%7C%7D%7F%FF"}}
    - request: {url: "http://{host}/f/a%0d%0aX-Extra:%201"}
      expect: {upstream: {target: "/a%0D%0AX-Extra:%201", headers: {X-Extra: null}}}
    - request: {url: "http://{host}/f/%252F"}
      expect: {upstream: {target: "/%252F"}}

- name: rewriting-to-the-routes-own-path
  why: The host stays plain. An Exact route is left alone, and a Prefix loses what follows it.
  backends: {app: {}, root: {}}
  ingresses:
    root: {annotations: {rewrite-target: /}, rules: [{backend: root}]}
    exact: {annotations: {rewrite-target: /exact}, rules: [{path: /exact, type: Exact}]}
    prefix: {annotations: {rewrite-target: /foo}, rules: [{path: /foo}]}
  steps:
    - {request: {url: "http://{host}/%65xact"}, expect: {backend: app, upstream: {target: "/%65xact"}}}
    - {request: {url: "http://{host}/foo/x?a=1"}, expect: {backend: app, upstream: {target: "/foo?a=1"}}}
    - {request: {url: "http://{host}/foobar"}, expect: {backend: root, upstream: {target: /foobar}}}

- name: rewriting-reaches-a-hosts-fallback-but-not-the-catch-alls
  why: A fallback has its Ingress's annotations, and its path has no groups.
  backends: {app: {}, rest: {}, any: {}}
  ingresses:
    web:
      annotations: {rewrite-target: /v1/$1}
      default: rest
      rules: [{path: "/api/(.*)", type: ImplementationSpecific}]
    catch-all: {annotations: {rewrite-target: /v1/$1}, default: any}
  steps:
    - {request: {url: "http://{host}/else?a=1"}, expect: {backend: rest, upstream: {target: "/v1/?a=1"}}}
    - {request: {url: "http://unknown.{host}/else"}, expect: {backend: any, upstream: {target: /else}}}

- name: rewriting-always-gives-a-leading-slash
  why: Neither an empty result nor one without its slash is a request target.
  ingresses:
    web:
      annotations: {rewrite-target: $1}
      rules: [{path: "/api/(.*)", type: ImplementationSpecific}]
  steps:
    - {request: {url: "http://{host}/api/?a=1"}, expect: {status: 200, upstream: {target: "/?a=1"}}}
    - {request: {url: "http://{host}/api/users"}, expect: {status: 200, upstream: {target: /users}}}

- name: rewriting-refuses-a-result-that-climbs
  why: A capture must not lead out of the folder that the target names; dots in a name are harmless.
  ingresses:
    web:
      annotations: {rewrite-target: /public/$1}
      rules: [{path: "/static(.*)", type: ImplementationSpecific}]
  steps:
    - {request: {url: "http://{host}/static../secret"}, expect: {status: 400, seen: {app: null}}}
    - {request: {url: "http://{host}/static%2e%2e"}, expect: {status: 400, backend: none}}
    - {request: {url: "http://{host}/static..a/b.."}, expect: {upstream: {target: /public/..a/b..}}}

- name: rewriting-to-a-url-escapes-its-captures
  why: A decoded capture must not start a query, a fragment or a header.
  ingresses:
    web:
      annotations: {rewrite-target: "https://new.example/$1"}
      rules: [{path: "/old/([^Z]*)", type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/old/what%3f%23a%20b?x=%2f"}
      expect: {status: 302, headers: {Location: "https://new.example/what%3F%23a%20b?x=%2f"}}
    - request: {url: "http://{host}/old/a%0d%0aX-Extra:1"}
      expect: {status: 302, headers: {Location: "https://new.example/a%0D%0AX-Extra:1", X-Extra: null}}

- name: rewriting-to-the-clients-scheme-redirects
  why: A target that starts with $scheme is a URL too, and needs no working backend.
  ingresses:
    web:
      annotations: {rewrite-target: "$scheme://new.$host/$1"}
      rules: [{path: "/old/(.*)", type: ImplementationSpecific, backend: missing}]
  steps:
    - {request: {url: "http://{host}/old/a"}, expect: {status: 302, headers: {Location: "http://new.{host}/a"}}}
    - {request: {url: "https://{host}/old/a"}, expect: {status: 302, headers: {Location: "https://new.{host}/a"}}}

- name: rewriting-expands-variables
  why: The label under a wildcard host, and the route's names, can become part of the path.
  ingresses:
    web:
      annotations: {rewrite-target: /$ingress_name/$subdomain/$1}
      rules: [{host: "*.{host}", path: "/(.*)", type: ImplementationSpecific}]
  steps:
    - {request: {url: "http://ada.{host}/posts"}, expect: {upstream: {target: /web/ada/posts}}}

- name: rewriting-the-query-needs-validation-off
  why: The client's query follows the target's, unless the target ends in a question mark.
  flags: [--enable-annotation-validation=false]
  ingresses:
    joined:
      annotations: {rewrite-target: "/index.php?page=$1"}
      rules: [{path: "/joined/(.*)", type: ImplementationSpecific}]
    alone:
      annotations: {rewrite-target: "/index.php?page=$1?"}
      rules: [{path: "/alone/(.*)", type: ImplementationSpecific}]
    dropped: {annotations: {rewrite-target: "/bare?"}, rules: [{path: /dropped}]}
  steps:
    - {request: {url: "http://{host}/joined/a"}, expect: {upstream: {target: "/index.php?page=a"}}}
    - {request: {url: "http://{host}/joined/a?x=1"}, expect: {upstream: {target: "/index.php?page=a&x=1"}}}
    - {request: {url: "http://{host}/alone/a?x=1"}, expect: {upstream: {target: "/index.php?page=a"}}}
    - {request: {url: "http://{host}/dropped?x=1"}, expect: {upstream: {target: /bare}}}

- name: rewriting-with-invalid-values
  why: A bad target is ignored and leaves the host plain; a bad prefix rejects its Ingress alone.
  ingresses:
    target: {annotations: {rewrite-target: "/new?a=1"}, rules: [{path: /target}]}
    prefix: {annotations: {rewrite-target: /new, x-forwarded-prefix: "/a;b"}, rules: [{path: /prefix}]}
  steps:
    - {request: {url: "http://{host}/target/x"}, expect: {upstream: {target: /target/x}}}
    - {request: {url: "http://{host}/TARGET"}, expect: {status: 404, backend: none}}
    - {request: {url: "http://{host}/prefix"}, expect: {status: 404, backend: none}}

- name: rewriting-shows-in-no-response
  why: The HTTPS redirect has the target as received, and Location and cookies pass as they are.
  backends: {app: {status: 302, headers: {Location: /login, Set-Cookie: "a=1; Path=/"}}}
  ingresses:
    web:
      annotations: {rewrite-target: /$1, force-ssl-redirect: "true"}
      rules: [{path: "/app/(.*)", type: ImplementationSpecific}]
  steps:
    - request: {url: "http://{host}/app/a%2Fb"}
      expect: {status: 308, headers: {Location: "https://{host}/app/a%2Fb"}}
    - request: {url: "https://{host}/app/a"}
      expect: {status: 302, headers: {Location: /login, Set-Cookie: "a=1; Path=/"}, upstream: {target: /a}}

- name: rewriting-gives-up-on-a-pattern-that-backtracks-without-end
  why: The work on one path is bounded, and the route goes on serving other paths.
  ingresses:
    web:
      annotations: {rewrite-target: /found}
      rules: [{path: "/((?!x)a|(?!y)a)*b", type: ImplementationSpecific}]
  steps:
    - {request: {url: "http://{host}/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}, expect: {status: 500}}
    - {request: {url: "http://{host}/aab"}, expect: {status: 200, upstream: {target: /found}}}

- name: rewriting-is-not-needed-for-captures
  why: The groups of a regex path serve the other annotations too.
  flags: [--enable-annotation-validation=false]
  ingresses:
    vhost:
      annotations: {use-regex: "true", upstream-vhost: $1.example}
      rules: [{path: "/site/([a-z]+)", type: ImplementationSpecific}]
    moved:
      annotations: {use-regex: "true", permanent-redirect: "https://new.example/$1"}
      rules: [{path: "/old/(.*)", type: ImplementationSpecific}]
  steps:
    - {request: {url: "http://{host}/site/ada"}, expect: {upstream: {headers: {Host: ada.example}}}}
    - {request: {url: "http://{host}/old/a%20b"}, expect: {headers: {Location: "https://new.example/a%20b"}}}
