"""The one rule for what looks secret. Such a file is sent only if the user names it."""

import re
from pathlib import PurePath

# What people add to a name without changing what the file is: "prod.env.bak", "cookie (1).txt".
QUALIFIER = re.compile(
    r"""
    [-_. ]+ ( bak | backup | old | orig | save | copy | new | local | dev | development | test
            | stage | staging | prod | production | \d+ ) (?= [-_. ~] | $ )
    | [-_ ]* ( 副本 | 备份 | [(（] \d+ [)）] | ~ | \d+ (?= \. | $ ) (?<! \.p8 ) (?<! \.p12 ) )
    """,
    re.VERBOSE,
)
DATA_SUFFIX = r"(\.(json|ya?ml|toml|ini|cfg|conf|properties|xml|[ct]sv|txt|md|xlsx?|docx?|pdf|enc))"
SECRET_NAME = re.compile(
    rf"""
    ( id_(rsa|dsa|ecdsa|ed25519).* | client_secret_.*\.json | _netrc | htpasswd | kubeconfig
    | env | tokens | key | pwd
    | .*\.(pem|key|ppk|p8|p12|pfx|jks|keystore|kdbx|gpg|env|ovpn|kubeconfig|tfstate|tfvars|har)
    | service[-_]?account[^.]*
    | (.*[-_. ])? (credentials?|secrets?|token|cookies?|passwords?|passwd)
    | (credentials|secrets|cookies|passwords) [-_. ] .* {DATA_SUFFIX}
    | .* (api|access|secret|private) [-_ ]? keys?
    | .* (密码|密碼|密钥|秘钥|私钥|口令|令牌|凭据|账密) (?! 学 ) [^.]*
    ) {DATA_SUFFIX}*
    """,
    re.VERBOSE,
)
SECRET_FOLDERS = {"secrets", "credentials"}
DATA_FILE_NAME = re.compile(rf"[^.]*{DATA_SUFFIX}*")

# Each starts with plain text, which lets the search skip quickly through a long file.
TOKEN_FORMATS = (
    # The header and the start of the key's body, so that code which only mentions one passes.
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY( BLOCK)?-----(\s|\\[rn]){0,80}[\w+/:-]",
    r"PuTTY-User-Key-File-\d: ssh",
    r'"wps_sid": \[\s*"V02S',  # What `lingxi login` stores.
    r"V02S[\w=+/%-]{16}",  # A WPS cookie.
    r"lx-(?<![\w-]lx-)[\w-]{32}(?![\w-])",  # The key of `lingxi serve`.
    r"sk-(?<![a-zA-Z0-9]sk-)([\w-]{0,60}[A-Za-z0-9]{20}|(proj|ant)-[\w-]{32})",  # Most model APIs.
    r"gsk_[A-Za-z0-9]{30}",  # Groq.
    r"xai-[A-Za-z0-9]{30}",
    r"bce-v3/ALTAK-[A-Za-z0-9]{12}",  # Baidu Cloud.
    r"k_live_[A-Za-z0-9]{20}",  # Stripe.
    r"gh[pousr]_[A-Za-z0-9]{30}",
    r"github_pat_\w{30}",
    r"glpat-[\w-]{20}",
    r"hf_[A-Za-z0-9]{30}",
    r"npm_[A-Za-z0-9]{30}",
    r"pypi-AgE[\w-]{30}",
    r"xox[abprs]-\d[\w-]{10}",  # Slack.
    r"A(?<![\w+/]A)(KIA|SIA)[A-Z0-9]{16}(?![\w+/])",  # AWS.
    r"AIza(?<![\w+/]AIza)[\w-]{35}",  # Google.
    r"LTAI(?<![\w+/]LTAI)[A-Za-z0-9]{12}",  # Alibaba Cloud.
    r"AKID(?<![\w+/]AKID)[A-Za-z0-9]{28}",  # Tencent Cloud.
    r"eyJ(?<![\w-]eyJ)[\w-]{10,500}\.eyJ[\w-]{10,4000}\.[\w-]{20}",  # A JSON Web Token.
    r"hooks\.slack\.com/services/[\w/]{30}",
    r"/bot/v2/hook/[0-9a-f-]{36}",  # Feishu.
    r"/webhook/send\?key=[0-9a-f-]{36}",  # WeCom.
    r"://[\w.-]{0,64}:(?=[^\s@/]{0,64}\d)[^\s@/:${<]{6,64}@(?!localhost|127\.|example\.)",
)
# A setting such as `API_KEY = "…"` or `Bearer …`, whose value looks random.
SETTINGS = (
    *(f"{kind}[-_ ]?key" for kind in ("api", "app", "access", "account", "secret")),
    *("secret", "token", "password", "bearer", "密钥", "秘钥"),
)
RANDOM_VALUE = r"""
    (?: :\ ?str )? [ \t"'\]:：=>,]{1,40}
    (?: (?= [a-z+/]{0,40} \d ) (?= [\d+/]{0,40} [a-z] ) [a-z0-9+/]{20,200}
      | (?= (?: [a-z+/_~-]{0,20} \d+ [a-z] ){3} ) [\w+/~-]{24,200}  # Letters and digits in turn.
      | [0-9a-f]{8} - [0-9a-f-]{27}
    ) (?! [\w+/(] )
"""
# In capitals only, because a "key" or a short "password" is common in data and in tests.
CONSTANTS = (
    f"KEY(?ix:{RANDOM_VALUE})",
    r"""PASSWORD["']? ?[:=] ?["'](?=[^\s"']{0,64}\d)[^\s"']{8,64}["']""",
)
PLACEHOLDER = re.compile("xxxx|your|example|insecure", re.IGNORECASE)


def is_private(relative_path: PurePath, text: str = "") -> bool:
    """Whether it is a dot file, is in a dot folder, or looks secret by its name or its `text`."""
    parts = [part.lower() for part in relative_path.parts]
    name = QUALIFIER.sub("", parts[-1])
    return bool(
        any(part.startswith(".") for part in parts)
        or SECRET_NAME.fullmatch(parts[-1])
        or SECRET_NAME.fullmatch(name)
        or (SECRET_FOLDERS.intersection(parts[:-1]) and DATA_FILE_NAME.fullmatch(name))
        or _holds_token(text)
    )


def _holds_token(text: str) -> bool:
    lowered = text.lower()
    searches = [(pattern, text) for pattern in TOKEN_FORMATS + CONSTANTS]
    searches += [(f"{setting}(?x:{RANDOM_VALUE})", lowered) for setting in SETTINGS]
    tokens = (found[0] for search in searches for found in re.finditer(*search, flags=re.ASCII))
    return any(not PLACEHOLDER.search(token) for token in tokens)
