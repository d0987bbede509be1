"""PHP packages."""

from stallguard.channels.search import Search
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream

PACKAGIST = Upstream(
    "composer",
    public=("https://repo.packagist.org", "https://packagist.org"),
    mirrors=(
        "https://mirrors.aliyun.com/composer/",
        "https://mirrors.tencent.com/composer/",
        "https://mirrors.huaweicloud.com/repository/php/",
    ),
    sample="packages.json",
)
_SETTINGS = Search(
    "COMPOSER_",
    ("composer.json", "auth.json", "$COMPOSER_HOME/config.json", "~/.composer/config.json"),
    extra=r'repository.*|.*"repositories"(?s:.*)',
    secret=r'auth=|.*"(?:http-basic|bearer)"',
)
_COMPOSER = Syntax(
    downloads="""install, i, update, u, upgrade, require, r, req, create-project, reinstall,
            self-update, selfupdate, global require, global update, global install""",
    builds="remove, outdated, search, audit",
    valued="-d -s --working-dir --stability --with",
    idle="-h -V",
    offline="COMPOSER_DISABLE_NETWORK",
    source="--repository --repository-url",
)

CHANNEL = Channel(
    "composer",
    tools=(
        Tool(
            "composer",
            _COMPOSER,
            sources=lambda context: _SETTINGS.sources(context, PACKAGIST, None),
        ),
    ),
    upstreams=(PACKAGIST,),
)
