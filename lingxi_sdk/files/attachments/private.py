"""Which files are never sent unless the user names them one by one."""

import re
from pathlib import PurePath

KEY_FILE_NAME = re.compile(
    r"""
    id_(rsa|dsa|ecdsa|ed25519).*
    | .*\.(pem|key|ppk|p8|p12|pfx|jks|keystore|kdbx|gpg|env|ovpn|kubeconfig|tfstate|tfvars)
    | ( credentials? | secrets? | tokens? | cookies | passwords? | client[-_]secrets?[^.]*
      | service[-_]?account[^.]* | [^.]*(api|access|secret|private)[-_]?keys? )
      (\.(json|ya?ml|toml|ini|cfg|conf|csv|txt))?
    | client_secret_.*\.json
    | _netrc | kubeconfig
    """,
    re.IGNORECASE | re.VERBOSE,
)
# The header and then the start of the key's body, so that code which only mentions one passes.
PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY( BLOCK)?-----(\s|\\[rn]){0,80}[\w+/:-]"
    r"|PuTTY-User-Key-File-\d: ssh"
    r'|"wps_sid": \[\s*"V02S'  # What `lingxi login` stores.
)


def is_private(relative_path: PurePath, text: str = "") -> bool:
    """Whether it is a dot file, lies in a dot folder, or holds a key by its name or its `text`."""
    return bool(
        any(part.startswith(".") for part in relative_path.parts)
        or KEY_FILE_NAME.fullmatch(relative_path.name)
        or PRIVATE_KEY.search(text)
    )
