"""Hide credentials in text that is shown to people and agents."""

import re
from collections.abc import Collection, Mapping

_SECRET = (
    r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|creds|signature|authorization|cookie|bearer"
    r"|(?:api|access|private|license)[-_]?key"
    r"|(?<![a-z])(?<!GIT_CONFIG_)(?:key|pass|pwd|pat|auth|sig|sid|jwt|otp))"
)
# A name that ends in such a word, perhaps with a suffix: TOKEN_2, but not `tokenizers`.
_NAME = rf"{_SECRET}(?:s|id|[-_][\w-]{{1,40}})?"
_PLAIN_HEADERS = r"accept|content-|user-agent|range|referer|origin|host|cache-|if-|x-github-api"
_QUOTED = r""""(?:[^"\\]|\\.)*"?|'[^']*'?"""
_WORD = rf"""(?:{_QUOTED}|\\.|[^\s"'\\;&|])+"""

# Each pattern's one group is kept, and the rest of the match is hidden.
_PATTERNS = [
    # user:password@ in a URL, even with a slash or an @ in the password; then a lone token@.
    r"(://)[^\s/:@]*:(?!\d+/)(?:(?!://)\S)*(?=@[\w\[$])",
    r"(://)(?!git@)[^\s/?#]+(?=@)",
    r"""((?<![^\s"'=]))[\w.%-]+:(?!//)[^\s/:]+(?=@[\w-]+(?:\.[a-z][\w-]*)+(?:[:/\s"']|$))""",
    r"(/t/)[a-z]{2}-[\w-]{8,}",  # conda's tokens stand in the path.
    r"""([?&](?:code|session|sessionid|ticket|hmac|policy)=)[^\s&"']+""",
    rf"""([?&][\w.-]{{0,40}}?{_NAME}=)[^\s&"']+""",
    # A header or a JSON member, up to the quote that closes it.
    rf"""((?<!\S)(?:(?-i:-H) ?|--header[ =])["'](?!{_PLAIN_HEADERS})[\w-]+: ?)[^"'\n]+""",
    rf"""({_NAME}\\?["']?: ?\\?["'])[^"'\n]+""",
    rf"""((?:["'=]|-H ?)[\w-]{{0,40}}?{_NAME}: ?)(?![\s/])[^"'\n]+""",
    r"""(\b(?:bearer|authorization: ?(?:basic |token )?) ?)(?!bearer)[\w.~+/=-]{6,}""",
    # An assignment that is quoted as a whole, and then any other.
    rf"""((?<!\S)["'][^\s"'=]{{0,200}}?{_NAME}=)[^"'\n]+(?=["'](?!\S))""",
    rf"""({_NAME}["']?(?: = |=(?!=)))(?!\*\*\*|(?:[01]|true|false|'')(?!\S)){_WORD}""",
    rf"((?:config set \S{{0,200}}|:_){_SECRET} +){_WORD}",
    rf"((?<!\S)--?(?:[a-z]+-){{0,3}}{_SECRET} +)(?!-){_WORD}",
    rf"""((?<!\S)(?:-[a-z]{{0,8}}u *|--(?:proxy-)?user[ =]+))(?=["']?[^\s:]*:(?!//)){_WORD}""",
    rf"""((?<!\S)(?-i:-b) +)(?=["']?[^\s=]+=){_WORD}""",
    rf"(\b(?:login|sshpass|mysql)\b[^\n;&|]{{0,200}}? (?-i:-p) ?)(?!-){_WORD}",
    r"()\b(?-i:(?:gh[pousr]_|github_pat_|glpat-|pypi-Ag|sk-(?=[\w-]{0,99}\d)|xox[a-z]-|eyJ)"
    r"[\w.-]{16,}"
    r"|(?:hf|npm)_[A-Za-z0-9]{20,}|A[KS]IA[A-Z0-9]{16})",
]

_VARIABLE = rf"(?i){_NAME}$"
_ASSIGNED = r"""\b(\w+) ?= ?["']?([^\s"';&|]+)"""
# A value worth hiding. Not a path, as in PWD, nor a short word, as in POSTGRES_PASSWORD=postgres.
_OPAQUE = r"(?![/~.$]|[A-Za-z]:[/\\]|\w+://)\S{12,}"


def secrets_of(command: object, env: Mapping[str, str]) -> set[str]:
    """The values of variables with secret-looking names. No pattern could find those in text."""
    assigned = re.findall(_ASSIGNED, command) if isinstance(command, str) else []
    return {
        value
        for name, value in (*env.items(), *assigned)
        if re.fullmatch(_OPAQUE, value) and re.search(_VARIABLE, name)
    }


def mask(text: str, secrets: Collection[str] = ()) -> str:
    """The text with `***` in place of each password, token and cookie that is recognised."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    for pattern in _PATTERNS:
        text = re.sub(pattern, r"\1***", text, flags=re.IGNORECASE)
    return text
