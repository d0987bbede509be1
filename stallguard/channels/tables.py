"""The tools that we know, one table a channel. `Tool` explains the columns."""

from stallguard.channels import refine
from stallguard.channels.tool import Tool

_GIT = Tool(
    "git",
    downloads="""clone, fetch, pull, ls-remote, submodule update, submodule add, remote update,
        remote add -f|--fetch, archive --remote, subtree add, subtree pull, lfs pull, lfs fetch,
        lfs clone, svn clone, svn fetch""",
    builds="remote show *, remote prune, sparse-checkout, submodule update -N|--no-fetch",
    # A pull ends in a merge, a rebase or a checkout, which must not be left half done.
    writes="""push, send-pack, send-email, lfs push, subtree push, svn dcommit, commit, merge,
        rebase, checkout, switch, reset, stash, am""",
    local="""clone -h, fetch -h, pull -h, submodule update -h, ls-remote --get-url,
        submodule foreach""",
    valued="""-C -c -b -o -u -j -s -X -P -m --git-dir --work-tree --namespace --config-env --branch
        --origin --upload-pack --depth --deepen --shallow-since --shallow-exclude --reference
        --reference-if-able --separate-git-dir --template --config --jobs --filter --bundle-uri
        --server-option --revision --ref-format --refmap --negotiation-tip --strategy --name --sort
        --strategy-option --remote --prefix --format --output --message --include --exclude""",
    idle="",
    refine=refine.repository,
)
GIT = (
    _GIT,
    Tool(
        "git-lfs",
        downloads="pull, fetch, clone",
        builds="smudge, filter-process",
        writes="push, pre-push",
        valued="-I -X --include --exclude",
    ),
    Tool(
        "gh",
        downloads="""repo clone, gist clone, release download, run download, pr checkout,
            extension install, extension upgrade, ext install""",
        writes="release create, release upload, repo create, repo fork, repo sync, pr create",
        valued="""-R -p -D -O -A -n -u -b --repo --pattern --dir --output --archive --name --branch
            --upstream-remote-name --depth --pin""",
    ),
)

_NPM_VALUED = """-C -w -p -c --prefix --workspace --loglevel --cache --userconfig --globalconfig
    --tag --omit --include --only --before --scope --otp --proxy --https-proxy --noproxy --package
    --call --install-strategy --fetch-timeout --fetch-retries --maxsockets --cpu --os --libc
    --location --cafile --script-shell --save-prefix --replace-registry-host"""
_NPM = Tool(
    "npm",
    downloads="""install, i, in, ins, inst, insta, instal, isnt, isnta, isntal, isntall, add, ci,
        clean-install, ic, install-clean, isntall-clean, update, up, upgrade, udpate, cache add""",
    runs="""create *, init *, innit *, install-test, it, install-ci-test, cit, sit,
        exec -y|--yes|-p|--package, x -y|--yes|-p|--package""",
    builds="""view, v, info, show, search, outdated, audit, ping, doctor, dedupe, ddp, link, ln,
        pack, rebuild, uninstall, remove, rm, prune""",
    launches="exec, x",
    writes="publish, unpublish, deprecate, dist-tag, owner, access",
    valued=_NPM_VALUED,
    idle="-h -v --offline --no --no-install",
    offline="npm_config_offline",
    source="--registry npm_config_registry",
    refine=refine.node_package,
)
_PNPM = _NPM.but(
    "pnpm",
    downloads="""install, i, add, update, up, upgrade, fetch, store add, env use, env add,
        self-update""",
    runs="dlx, create, install-test, it",
    builds="outdated, audit, dedupe, import, deploy, remove, rm, view, info",
    launches="",
    valued="""-C -F --dir --filter --filter-prod --store-dir --virtual-store-dir --lockfile-dir
        --reporter --loglevel --package --network-concurrency --workspace-concurrency --prefix""",
    source="--registry pnpm_config_registry npm_config_registry",
)
_BUN = _NPM.but(
    "bun",
    downloads="install, i, add, a, update, ci, upgrade",
    runs="create, c, x -p|--package",
    builds="outdated, audit, remove, rm, info",
    launches="x",
    valued="-c -F -p --cwd --config --filter --backend --cache-dir --package --omit",
    source="--registry BUN_CONFIG_REGISTRY npm_config_registry",
)
_RUNNER = {"downloads": "", "builds": "", "writes": ""}
NPM = (
    _NPM,
    _NPM.but("npx", **_RUNNER, runs="* -y|--yes|-p|--package, . -p|--package", launches="*"),
    _PNPM,
    _PNPM.but("pnpx", **_RUNNER, runs="*"),
    _NPM.but(
        "yarn yarnpkg",
        downloads="""., install, add, up, upgrade, global add, global upgrade, workspace * add,
            workspace * upgrade, workspace * up, workspace * install, workspaces focus,
            set version, policies set-version, plugin import""",
        runs="dlx, create",
        builds="info, outdated, audit, dedupe, remove, upgrade-interactive, npm info, npm audit",
        launches="",
        writes="publish, npm publish",
        valued="""-p --cwd --cache-folder --modules-folder --global-folder --network-timeout --mutex
            --network-concurrency --proxy --https-proxy --mode --package --use-yarnrc""",
        source="--registry YARN_NPM_REGISTRY_SERVER YARN_REGISTRY npm_config_registry",
    ),
    _BUN,
    _BUN.but("bunx", **_RUNNER, runs="* -p|--package", launches="*"),
)

_PIP_VALUED = """-r -c -e -t -d -w -C --requirement --constraint --editable --target --dest --prefix
    --root --src --wheel-dir --config-settings --python --python-version --platform --abi --group
    --implementation --upgrade-strategy --no-binary --only-binary --progress-bar --report --log
    --proxy --retries --timeout --default-timeout --trusted-host --cert --client-cert --cache-dir
    --exists-action --use-feature --use-deprecated --keyring-provider --root-user-action
    --resume-retries --global-option"""
_UV = Tool(
    "uv",
    downloads="""sync, add, lock, pip install, pip sync, pip compile, tool install, tool upgrade,
        python install, python upgrade, self update""",
    runs="tool run *, run --with|--with-requirements",
    builds="venv, build, remove, export, tree, pip list --outdated",
    launches="run",
    writes="publish",
    local="add --frozen, lock --check-exists",
    valued=f"""{_PIP_VALUED} -p -o -P --directory --project --config-file --color --from --with
        --with-requirements --with-editable --extra --package --output-file --upgrade-package
        --index-strategy --resolution --prerelease --exclude-newer --link-mode --optional --env-file
        --python-platform --python-preference --allow-insecure-host --no-group --only-group
        --override --torch-backend --tag --branch --rev""",
    idle="-h -V --offline",
    offline="UV_OFFLINE",
    source="--default-index -i --index-url UV_DEFAULT_INDEX UV_INDEX_URL",
    extra="--index --extra-index-url -f --find-links",
    refine=refine.packages,
)
PIP = (
    Tool(
        "pip",
        downloads="install, download, wheel, lock",
        builds="index, list -o|--outdated|-u|--uptodate",
        writes="uninstall",
        valued=_PIP_VALUED,
        idle="-h -V",
        offline="PIP_NO_INDEX",
        source="-i --index-url --pypi-url PIP_INDEX_URL",
        extra="--extra-index-url -f --find-links",
        refine=refine.packages,
    ),
    _UV,
    _UV.but("uvx", **_RUNNER, runs="*", launches="", local=""),
    Tool(
        "poetry",
        downloads="install, add, update, lock, sync, self add, self update, python install",
        builds="build, remove, search, show -o|--outdated|-l|--latest",
        launches="run",
        writes="publish",
        local="lock --check",
        valued="""-C -P -G -E --directory --project --group --extras --with --without --only
            --source""",
        idle="-h -V",
    ),
    Tool(
        "pdm",
        downloads="install, add, update, lock, sync, self add, self update, python install",
        builds="build, remove, search, outdated",
        launches="run",
        writes="publish",
        local="lock --check",
        valued="-c -p -G -L --config --project --group --lockfile --without",
        idle="-h -V",
        source="PDM_PYPI_URL",
    ),
    Tool(
        "pipx",
        downloads="install, install-all, inject, upgrade, upgrade-all, reinstall, reinstall-all",
        runs="run *",
        valued="--python --spec --pip-args --suffix --preinstall",
        source="-i --index-url PIP_INDEX_URL",
        refine=refine.packages,
    ),
    Tool(
        "pipenv",
        downloads="install, sync, lock, update, upgrade",
        launches="run",
        valued="-r -e --python --requirements --editable --categories",
        source="--pypi-mirror -i --index PIPENV_PYPI_MIRROR",
    ),
    Tool("twine", writes="upload"),
)

CARGO = (
    Tool(
        "cargo",
        downloads="fetch, install, add, update, vendor, generate-lockfile, binstall",
        builds="""build, b, check, c, test, t, run, r, bench, doc, d, clippy, fix, rustc, tree,
            metadata, package, search, info, nextest, install --path""",
        writes="publish, yank, owner",
        local="install --list, add --path",
        valued="""-C -Z -p -F -j --config --color --manifest-path --package --features --jobs --path
            --version --vers --branch --tag --rev --root --target --target-dir --profile --bin
            --example --registry --rename --precise""",
        idle="-h -V --offline --frozen",
        offline="CARGO_NET_OFFLINE",
        source="--git --index",
    ),
    Tool(
        "rustup",
        downloads="""install, update, upgrade, up, toolchain install, toolchain add, target add,
            toolchain update, target install, component add, self update""",
        builds="default *, check, override set",
        launches="run *",
        valued="-c -t --component --target --toolchain --profile",
        idle="-h -V",
        source="RUSTUP_DIST_SERVER",
    ),
)

GO = (
    Tool(
        "go",
        downloads="get, mod download, mod tidy, mod vendor, work sync, work vendor",
        builds="install, build, test, vet, list, generate, tool, mod graph, mod why",
        launches="run",
        valued="-C -o -p -tags -ldflags -gcflags -mod -modfile -go -compat -exec",
        idle="-h -help",
        offline="GOPROXY=off",
        source="GOPROXY",
        style="long",
        refine=refine.go_package,
    ),
)

_CMDLET_VALUED = """
    -uri -outfile -method -body -infile -form -headers -contenttype -useragent -proxy
    -credential -proxycredential -timeoutsec -websession -sessionvariable -maximumredirection -token
    -maximumretrycount -retryintervalsec -authentication -certificate -erroraction -ea -sslprotocol
    -connectiontimeoutseconds -operationtimeoutseconds -outvariable -errorvariable"""
HTTP = (
    Tool(
        "curl",
        downloads="*, .",
        valued=f"""{refine.CURL_SENDS} -A -b -c -C -D -e -E -H -K -m -o -P -r -t -u -U -w -x -X
            -y -Y -z --url --user-agent --cookie --cookie-jar --continue-at --dump-header --referer
            --header --config --max-time --output --output-dir --range --user --proxy-user --proxy
            --write-out --request --speed-time --speed-limit --time-cond --connect-timeout --retry
            --retry-delay --retry-max-time --limit-rate --max-redirs --max-filesize --cacert --key
            --capath --resolve --connect-to --interface --noproxy --preproxy --socks4 --socks4a
            --socks5 --socks5-hostname --proxy-header --proto --proto-redir --proto-default
            --pass --tls-max --ciphers --oauth2-bearer --aws-sigv4 --netrc-file --dns-servers
            --doh-url
            --etag-save --etag-compare --stderr --trace --trace-ascii --url-query
            --keepalive-time --cert --cert-type --key-type --pinnedpubkey --variable
            --parallel-max""",
        idle="-h -V -M --manual --unix-socket --abstract-unix-socket",
        refine=refine.request,
    ),
    Tool(
        "wget wget2",
        downloads="*, .",
        valued="""-O -o -a -P -i -e -t -T -w -U -l -A -R -D -I -X -Q -B -n --output-document --tries
            --output-file --append-output --directory-prefix --input-file --execute --timeout --wait
            --user-agent --level --accept --reject --domains --header --user --password --referer
            --http-user --http-password --proxy-user --proxy-password --limit-rate --waitretry
            --read-timeout --connect-timeout --dns-timeout --load-cookies --save-cookies --cut-dirs
            --ca-certificate --certificate --private-key --progress --method --post-data --post-file
            --body-data --body-file --bind-address --quota --base""",
        idle="-h -V",
        refine=refine.wget,
    ),
    Tool(
        "aria2c",
        downloads="*, .",
        valued="""-d -o -i -l -j -x -s -k -m -t -U -T -M --dir --out --input-file --log --split
            --max-connection-per-server --min-split-size --header --all-proxy --user-agent --referer
            --max-tries --timeout --checksum --http-user --http-passwd --conf-path""",
        idle="-h -v -S --show-files --enable-rpc",
        refine=refine.fetch,
    ),
    Tool(
        "invoke-webrequest iwr invoke-restmethod irm",
        downloads="*, .",
        valued=_CMDLET_VALUED,
        idle="-?",
        style="cmdlet",
        refine=refine.request,
    ),
    Tool(
        "start-bitstransfer",
        downloads="*, .",
        valued="""-source -destination -transfertype -displayname -description -priority -credential
            -authentication -proxylist -proxyusage -retryinterval -retrytimeout -erroraction""",
        idle="-? -whatif",
        style="cmdlet",
        refine=refine.bits,
    ),
)

CONDA = (
    Tool(
        "conda mamba micromamba",
        downloads="""install, update, upgrade, create *, create -f|--file, env create, env update,
            self-update""",
        builds="create, create --clone, search, repoquery, build",
        launches="run",
        valued="""-n -p -f -r --name --prefix --file --root-prefix --clone --solver --repodata-fn
            --revision --rc-file --cwd --platform --subdir""",
        idle="-h -V --offline",
        offline="CONDA_OFFLINE MAMBA_OFFLINE",
        source="-c --channel",
        refine=refine.packages,
    ),
)

HUGGINGFACE = (
    Tool(
        "hf huggingface-cli",
        downloads="download",
        writes="upload, upload-large-folder, repo, repo-files",
        valued="""--repo-type --revision --include --exclude --cache-dir --local-dir --token
            --max-workers --local-dir-use-symlinks""",
        offline="HF_HUB_OFFLINE",
        source="HF_ENDPOINT",
    ),
)

_DOCKER_VALUED = """-H -c -l -f -p --host --context --config --log-level --platform --file --profile
    --project-name --project-directory --env-file --policy --progress --parallel --ansi --arch --os
    --authfile --creds --namespace --connection --tlscacert --tlscert --tlskey"""
DOCKER = (
    Tool(
        "docker podman nerdctl buildah",
        downloads="pull, image pull, compose pull",
        builds="""build, run, create, buildx build, buildx bake, image build, container run,
            compose up, compose build, compose run, compose create, manifest inspect, search""",
        writes="push, image push, compose push, manifest push, buildx build --push, build --push",
        valued=_DOCKER_VALUED,
        refine=refine.image,
    ),
    Tool(
        "docker-compose podman-compose",
        downloads="pull",
        builds="up, build, run, create",
        writes="push",
        valued=_DOCKER_VALUED,
    ),
)

APT = (
    Tool(
        "apt apt-get aptitude",
        downloads="""install, reinstall, update, upgrade, dist-upgrade, full-upgrade, safe-upgrade,
            download, source, build-dep, satisfy""",
        writes="remove, purge, autoremove, autopurge",
        valued="-o -c -t -a --option --config-file --target-release --host-architecture",
        idle="-h -v -s --simulate --dry-run --just-print --no-act --print-uris --no-download",
        refine=refine.packages,
    ),
    Tool(
        "dpkg dpkg-reconfigure dpkg-preconfigure",
        writes="*, .",
        local=". --print-foreign-architectures",
    ),
)

MAVEN = (
    Tool(
        "mvn mvnw mvnd",
        builds="*",
        valued="""-f -s -gs -t -P -pl -rf -T -l -D -b --file --settings --global-settings --projects
            --activate-profiles --resume-from --threads --log-file --define""",
        idle="-h -v -o --offline",
        style="long",
        refine=refine.goals,
    ),
    Tool(
        "gradle gradlew",
        builds="*",
        valued="-p -b -x -I -g -D -P --project-dir --exclude-task --init-script --tests --console",
        idle="-h -v --offline",
        refine=refine.goals,
    ),
)

GEM = (
    Tool(
        "gem",
        downloads="install, i, update, fetch",
        builds="outdated, search",
        writes="push, yank",
        valued="-v -i -n -p --version --install-dir --bindir --platform --http-proxy --config-file",
        idle="-h -l --local",
        source="-s --source",
        refine=refine.packages,
    ),
    Tool(
        "bundle bundler",
        downloads="., install, i, update, add, lock, cache, package",
        builds="outdated",
        launches="exec",
        valued="-j -r -g --jobs --retry --path --gemfile --without --with --group",
        idle="-h -v --local",
        source="--source",
    ),
)

COMPOSER = (
    Tool(
        "composer",
        downloads="""install, i, update, u, upgrade, require, r, req, create-project, reinstall,
            self-update, selfupdate, global require, global update, global install""",
        builds="remove, outdated, search, audit",
        valued="-d -s --working-dir --stability --with",
        idle="-h -V",
        offline="COMPOSER_DISABLE_NETWORK",
        source="--repository --repository-url",
    ),
)

BREW = (
    Tool(
        "brew",
        downloads="install, reinstall, upgrade, update, fetch, tap *, bundle, cask install",
        builds="search, outdated",
        local="bundle dump, bundle list, bundle check, bundle cleanup, bundle exec, bundle edit",
        valued="--file --appdir --cc",
        idle="-h -n --dry-run",
        source="HOMEBREW_BOTTLE_DOMAIN",
    ),
)

# These belong to no channel. They are here because an abort beside them could cut an upload short.
UNCHANNELLED = (
    Tool("scp sftp rsync rclone rpm ossutil coscmd s3cmd gsutil azcopy", writes="*"),
    Tool("aws", writes="s3"),
)

TABLES = {
    "git": GIT,
    "npm": NPM,
    "pip": PIP,
    "cargo": CARGO,
    "go": GO,
    "http": HTTP,
    "conda": CONDA,
    "huggingface": HUGGINGFACE,
    "docker": DOCKER,
    "apt": APT,
    "maven": MAVEN,
    "gem": GEM,
    "composer": COMPOSER,
    "brew": BREW,
    None: UNCHANNELLED,
}
TOOLS = {
    name: (channel, tool)
    for channel, table in TABLES.items()
    for tool in table
    for name in tool.names.split()
}
