"""Firewall rules for the training, which score requests as the Core Rule Set does."""

from itertools import cycle, islice

TARGETS = (
    "ARGS|ARGS_NAMES|REQUEST_COOKIES|!REQUEST_COOKIES:/^_tracking/|REQUEST_COOKIES_NAMES|XML:/*",
    "ARGS|REQUEST_HEADERS:User-Agent|REQUEST_HEADERS:Referer|REQUEST_FILENAME",
    "REQUEST_URI|REQUEST_HEADERS|!REQUEST_HEADERS:Referer",
)
TRANSFORMATIONS = (
    "t:urlDecodeUni",
    "t:urlDecodeUni,t:lowercase",
    "t:utf8toUnicode,t:urlDecodeUni,t:htmlEntityDecode,t:jsDecode,t:cssDecode,t:removeNulls",
    "t:cmdLine,t:normalizePath",
    "t:compressWhitespace,t:replaceComments",
)
OPERATORS = (
    r"@rx (?i)\b(?:drop|alter)\s+table{number}\b",
    r"@rx <widget{number}[^>]*>",
    r"@rx (?:^|[;|&])\s*(?:run|fetch)-{number}",
    r"@rx [a-z]+[0-9]?_{number}[a-z]",
    "@pm secret-{number} backup-{number} private-{number}",
    r"@rx (?i)[a-z]+\W+(?:[aeiou]\w*\s*)+\(\)",
    "@contains ../{number}",
)
RULES = 84
SCORING = "block,capture,msg:'Suspicious',setvar:tx.score=+%{tx.weight}"


def snippet() -> str:
    """Return the value of `modsecurity-snippet`."""
    lines = [
        "Include /etc/nginx/modsecurity/modsecurity.conf",
        "SecRuleEngine On",
        'SecDefaultAction "phase:2,log,pass"',
        'SecAction "id:1,phase:1,pass,nolog,setvar:tx.score=0,setvar:tx.weight=5"',
        'SecRule &TX:level "@eq 0" "id:2,phase:1,pass,nolog,setvar:tx.level=1"',
        'SecRule REQUEST_METHOD "!@within GET HEAD POST" "id:3,phase:1,deny"',
        r'SecRule REQUEST_HEADERS:Content-Length "!@rx ^\d+$" "id:4,phase:1,deny"',
        f'SecRule ARGS|REQUEST_HEADERS "@validateByteRange 1-255" "id:5,phase:2,{SCORING}"',
        f'SecRule {TARGETS[0]} "@detectSQLi" "id:6,phase:2,t:urlDecodeUni,{SCORING}"',
        f'SecRule {TARGETS[1]} "@detectXSS" "id:7,phase:2,t:urlDecodeUni,{SCORING}"',
    ]
    parts = zip(cycle(TARGETS), cycle(TRANSFORMATIONS), cycle(OPERATORS))
    for number, (targets, transformations, operator) in enumerate(islice(parts, RULES), 100):
        actions = f"id:{number},phase:2,t:none,{transformations},{SCORING}"
        lines.append(f'SecRule {targets} "{operator.format(number=number)}" "{actions}"')
    lines += [
        'SecRule TX:level "@lt 2" "id:8,phase:2,pass,nolog,skipAfter:END"',
        f'SecRule ARGS "@rx ." "id:9,phase:2,{SCORING}"',
        "SecMarker END",
        'SecRule TX:score "@ge %{tx.weight}" "id:10,phase:2,deny"',
    ]
    return "\n".join(lines)
