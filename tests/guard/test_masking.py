import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallguard.redact import mask

PLACES = [
    "git clone https://me:{}@a.test/b.git",
    "git clone https://{}@a.test/b.git",
    "git clone https://me:a/b@{}@a.test/b.git",
    "pip install -i 'https://me:{}@a.test:8443/simple' x",
    "curl me:{}@a.test/x",
    "HTTPS_PROXY=http://me:{}@10.0.0.1:3128 npm ci",
    "curl 'https://a.test/x?v=1&access_token={}&b=2'",
    "curl 'https://a.test/x?X-Amz-Signature={}'",
    "curl https://a.test/x?OSSAccessKeyId={}",
    "curl https://a.test/x?apikey={}",
    "curl -H 'Authorization: Bearer {}' a.test",
    'curl -H "PRIVATE-TOKEN: {}" a.test',
    "curl -H X-Api-Key:{} a.test",
    "curl -H 'X-JFrog-Art-Api: {}' a.test",
    "curl -H 'Cookie: a=b; wps_sid={}' a.test",
    "wget --header='Authorization: token {}' a.test",
    "git -c http.extraHeader='Authorization: Basic {}' fetch",
    "curl -u me:{} a.test",
    "curl -sSLu 'me:{}' a.test",
    "curl -ume:{} a.test",
    "curl --proxy-user me:{} a.test",
    "curl -b 'id={}' a.test",
    "curl --oauth2-bearer {} a.test",
    """curl -d '{{"password": "{}"}}' a.test""",
    "wget --http-password={} a.test",
    "wget --password 'a {}' a.test",
    "hf download a/b --token {}",
    "HF_TOKEN={} hf download a/b",
    'export AWS_SECRET_ACCESS_KEY="a {}"; ls',
    "PGPASSWORD={} psql",
    "npm ci --//a.test/:_authToken={}",
    "npm config set //a.test/:_authToken {}",
    "mvn -Drepo.password={} package",
    "docker login -u me -p {} a.test",
    "podman pull --creds me:{} a.test/b",
    "sshpass -p {} git pull",
    "conda install -c https://a.test/t/ab-{}/c x",
    "$env:GH_TOKEN = '{}'; gh repo clone a/b",
    "$env:GH_TOKEN='{}'; gh repo clone a/b",
    "iwr a.test -Headers @{{Authorization = 'Bearer {}'}}",
    "iwr a.test -Headers @{{'X-Api-Key'='{}'}}",
    "echo ghp_abcdefgh{}",
]


@pytest.mark.parametrize("place", PLACES)
@settings(max_examples=10)
@given(secret=st.from_regex(r"Zq[A-Za-z0-9]{8,40}", fullmatch=True))
def test_a_secret_is_hidden(place, secret):
    masked = mask(place.format(secret))
    assert secret[:6] not in masked
    assert masked.startswith(place[:3])
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "line",
    [
        "git clone git@github.com:a/b.git",
        "git clone ssh://git@a.test:2222/b.git",
        "git push -u origin HEAD:main",
        "git clone -b v1 https://a.test/b",
        "pip install tokenizers==0.19 keyring secret==1 token>=2 'a @ https://a.test/a.whl'",
        "pip install git+https://a.test/b.git@main",
        "npm i @types/node jsonwebtoken@9 auth@1.2.3 a@npm:b@1.0.0-beta.next",
        "curl https://a.test:8443/@scope/name?page=2",
        "docker pull a.test:5000/auth:1.0 b:1@sha256:abc",
        "sudo -u bob mkdir -p keys",
        "TOKENIZERS_PARALLELISM=false HF_HUB_DISABLE_IMPLICIT_TOKEN=1 hf download a/b",
        "git -c credential.helper= clone https://a.test/b",
        "git -c credential.helper=store fetch",
        "go get a.test/auth/token@v1",
        "pip install sk-learn-extras-for-everyone",
    ],
)
def test_ordinary_text_is_kept(line):
    assert mask(line) == line


def test_a_quoted_assignment_is_hidden_only_up_to_its_quote():
    assert (
        mask('env "npm_config__authToken=a b" npm i x') == 'env "npm_config__authToken=***" npm i x'
    )
    assert mask("A_TOKEN='' yarn") == "A_TOKEN='' yarn"
